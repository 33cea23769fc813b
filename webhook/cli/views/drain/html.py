"""`berth drain --format html`."""

from collections import Counter
from collections.abc import Sequence

from webhook.cli.views.drain import words
from webhook.cli.views.page import Page, Pod
from webhook.model.paths import count, listed, printable
from webhook.scheduling.controllers.ownership import WorkloadKey
from webhook.scheduling.report.disruption.drain import DrainReport, NodeReport, PodAtRisk, PodReport
from webhook.scheduling.simulate.scenarios.drain import DRAINS, HANGS, HELD, LOST, MOVES, PENDING, STAYS, STRANDS
from webhook.scheduling.simulate.verdict.outcome import UNKNOWN
from webhook.scheduling.state.cluster_state import ClusterState

_NOT_DRAINED = "not drained"
# A pod's outcomes, the worst first, each with the verdict that it gives a node.
_VERDICTS = {HELD: HANGS, PENDING: STRANDS, UNKNOWN: UNKNOWN, LOST: DRAINS, MOVES: DRAINS, STAYS: DRAINS}
_WORDS = {
    "command": "drain",
    "counted": "nodes",
    "verdicts": {
        HANGS: "An eviction is never allowed",
        STRANDS: "A replacement stays Pending",
        UNKNOWN: "What decides it is not known",
        DRAINS: "Every replacement has a node",
        words.NOT_REACHED: "The upgrade stops before it",
        _NOT_DRAINED: "",
    },
    "outcomes": list(_VERDICTS),
    "aboutNodes": "",
    "workloadColumns": ["Pods", "Cause"],
    "podsTitle": "Pods",
}


def report(found: DrainReport, notes: Sequence[str], state: ClusterState, *, together: bool) -> str:
    page = Page(state)
    numbers = _add_workloads(page, found.nodes)
    for position, node in enumerate(found.nodes, 1):
        troubled = words.troubled(node)
        keys = [pod.workload for pod in troubled] or [pod.workload for pod in node.pods_at_risk]
        names = list(dict.fromkeys(f"{key.namespace}/{key.name}" for key in keys))
        risky = {(pod.namespace, pod.name) for pod in node.pods_at_risk}
        summary = listed(names, 1) or count(len(node.pods), "pod")
        page.node(
            node.name,
            node.verdict,
            summary=f"step {position:,}: {summary}" if found.upgrade else summary,
            pods=[_pod(pod, numbers[pod.workload], (pod.namespace, pod.name) in risky) for pod in node.pods],
            causes=[
                *(_cause(page, node, pod) for pod in troubled),
                *(_risk(page, node, pod) for pod in node.pods_at_risk),
            ],
            at_risk=bool(node.other_verdicts),
            certainty=None if node.verdict == UNKNOWN else node.certainty,
            remarks=[*(reason.message for reason in node.reasons), *words.remarks(node)],
        )
    if found.upgrade:
        for name in found.upgrade.not_reached:
            page.node(name, words.NOT_REACHED)
    page.other_nodes(_NOT_DRAINED)
    return page.html(
        _WORDS,
        title=_title(found, together),
        findings=words.upgrade(found),
        notes=[*words.costs(found), *found.notes, *notes],
    )


def _title(found: DrainReport, together: bool) -> str:
    if found.upgrade:
        return f"A rolling upgrade of {count(len(found.nodes) + len(found.upgrade.not_reached), 'node')}"
    if len(found.nodes) == 1:
        return f"Draining {found.nodes[0].name}"
    return f"Draining {len(found.nodes):,} nodes{' together' if together else ', each on its own'}"


def _cause(page: Page, node: NodeReport, pod: PodReport) -> int:
    return page.cause(words.trouble(pod), pod.reasons, pod.fixes, when=f"when {node.name} is drained")


def _risk(page: Page, node: NodeReport, pod: PodAtRisk) -> int:
    return page.cause(words.risk(pod), pod.reasons, (), when=f"when {node.name} is drained")


def _add_workloads(page: Page, nodes: Sequence[NodeReport]) -> dict[WorkloadKey, int]:
    """The worst first. Returns their numbers."""
    order = list(_VERDICTS)
    outcomes: dict[WorkloadKey, dict[str, int]] = {}  # each workload's, the worst first
    counted = Counter((pod.outcome, pod.workload) for node in nodes for pod in node.pods)
    for outcome, key in sorted(counted, key=lambda pair: (order.index(pair[0]), -counted[pair], pair[1])):
        outcomes.setdefault(key, {})[outcome] = counted[outcome, key]
    troubled: dict[WorkloadKey, list[tuple[NodeReport, PodReport]]] = {}
    risks: dict[WorkloadKey, list[int]] = {}
    for node in sorted(nodes, key=lambda node: words.VERDICTS.index(node.verdict)):
        for risky in node.pods_at_risk:
            risks.setdefault(risky.workload, []).append(_risk(page, node, risky))
        for pod in words.troubled(node):
            troubled.setdefault(pod.workload, []).append((node, pod))
    numbers = {}
    for key, counts in outcomes.items():
        worst, pods = next(iter(counts)), troubled.get(key, [])
        reasons = (reason.message for _, pod in pods for reason in pod.reasons)
        cause = next(reasons, "it has no controller" if worst == LOST else "")
        numbers[key] = page.workload(
            key,
            _VERDICTS[worst],
            outcome=worst,
            cells=[", ".join(f"{number:,} {outcome}" for outcome, number in counts.items()), cause],
            causes=[*(_cause(page, node, pod) for node, pod in pods), *risks.get(key, ())],
            at_risk=key in risks,
        )
    return numbers


def _pod(pod: PodReport, workload: int, is_at_risk: bool) -> Pod:
    entry = printable(pod.name), workload, pod.outcome
    if not (is_at_risk or pod.preempted_for or pod.loses_empty_dir or pod.outcome == LOST):
        return entry
    remarks = {
        "it puts the node at risk": is_at_risk,
        f"on another node, and preempted for {pod.preempted_for}": pod.preempted_for,
        "nothing makes it again": pod.outcome == LOST,
        "its emptyDir data is lost": pod.loses_empty_dir,
    }
    return *entry, printable("; ".join(remark for remark, applies in remarks.items() if applies))
