"""`berth drain --format html`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.cli.views.basis import Basis
from webhook.cli.views.certainty import certainty_words
from webhook.cli.views.drain import words
from webhook.cli.views.page.builder import Page, short_name
from webhook.cli.views.page.parts import (
    AT_RISK,
    Legend,
    NodeEntry,
    OutcomeLabel,
    Overview,
    PodEntry,
    Tone,
    VerdictLabel,
    WorkloadEntry,
    ZoneEntry,
)
from webhook.cli.views.reasons import telling
from webhook.model.paths import count, listed
from webhook.scheduling.controllers.ownership import WorkloadKey, key_of_workload
from webhook.scheduling.report.disruption.drain import DrainReport, NodeReport, PodAtRisk, PodReport
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.simulate.scenarios.drain import (
    DRAINS,
    HANGS,
    HELD,
    LOST,
    MOVES,
    PENDING,
    STAYS,
    STRANDS,
    pods_to_drain,
)
from webhook.scheduling.simulate.verdict.outcome import UNKNOWN
from webhook.scheduling.state.cluster_state import ClusterState

_NOT_DRAINED, _LOSES = "not drained", "loses a pod"
_VERDICTS = {
    HANGS: VerdictLabel(Tone.BAD, "An eviction is never allowed", always=True),
    STRANDS: VerdictLabel(Tone.WARN, "A replacement stays Pending", always=True),
    UNKNOWN: VerdictLabel(Tone.UNKNOWN, "What decides it is not known"),
    DRAINS: VerdictLabel(Tone.GOOD, "Every replacement has a node", always=True),
    words.NOT_REACHED: VerdictLabel(Tone.IDLE, "The upgrade stops before it"),
    _NOT_DRAINED: VerdictLabel(Tone.IDLE),
    _LOSES: VerdictLabel(Tone.WARN, "Nothing makes the pod again"),
    AT_RISK: VerdictLabel(Tone.RISK, "It may also end otherwise"),
}
_OUTCOMES = {
    HELD: OutcomeLabel(Tone.BAD, HANGS),
    PENDING: OutcomeLabel(Tone.WARN, STRANDS),
    UNKNOWN: OutcomeLabel(Tone.UNKNOWN, UNKNOWN),
    LOST: OutcomeLabel(Tone.WARN, DRAINS),
    MOVES: OutcomeLabel(Tone.GOOD, DRAINS),
    STAYS: OutcomeLabel(Tone.IDLE, DRAINS),
    words.NOT_REACHED: OutcomeLabel(Tone.IDLE, words.NOT_REACHED),
}
_RANKS = {outcome: rank for rank, outcome in enumerate(_OUTCOMES)}
_HARMFUL = (HELD, PENDING, UNKNOWN, LOST)
_NO_CONTROLLER = Reason("bare-pod", (), "it has no controller, so nothing makes it again; kubectl asks for --force")


class _Entry(NamedTuple):
    pod: PodReport
    risk: PodAtRisk | None = None
    is_spared: bool = False  # it is on another node, and only some other order preempts it

    @property
    def flags(self) -> list[str]:
        return [_LOSES] * (self.pod.outcome == LOST) + [AT_RISK] * bool(self.risk)

    @property
    def reasons(self) -> Sequence[Reason]:
        return telling(self.pod.reasons) or [_NO_CONTROLLER] * (self.pod.outcome == LOST)

    @property
    def rank(self) -> tuple[int, bool]:
        return min(_RANKS[self.pod.outcome], _RANKS[MOVES]), not self.risk


def report(found: DrainReport, notes: Sequence[str], basis: Basis, state: ClusterState, *, together: bool) -> str:
    upgrade, nodes = found.upgrade, state.nodes
    about = "In the order of the upgrade." if upgrade else "The zone with the most harm comes first."
    page = Page(Legend("drain", _VERDICTS, _OUTCOMES, ["Pods", "Cause"], about), basis, state)
    entries = {node.name: _entries(node) for node in found.nodes}
    entries |= {name: _not_reached(state, name) for name in (upgrade.not_reached if upgrade else ())}
    steps = {name: step for step, name in enumerate(entries, 1)} if upgrade else {}
    numbers = _add_workloads(page, [entry for own in entries.values() for entry in own])
    pods = {name: [_pod(page, entry, numbers) for entry in own] for name, own in entries.items()}
    for node in sorted(found.nodes, key=lambda node: _harm(entries[node.name]), reverse=True):
        page.node(_node(node, entries[node.name], pods[node.name], steps.get(node.name, 0)))
    stop = steps.get(upgrade.stops_at, 0) if upgrade else 0
    for name in upgrade.not_reached if upgrade else ():
        why = f"The upgrade stops at step {stop:,}, {found.nodes[-1].name}, so this node's drain was not played."
        waiting = f"{count(len(pods[name]), 'pod')}, not tried"
        page.node(NodeEntry(name, words.NOT_REACHED, waiting, about=why, pods=pods[name], step=steps[name]))
    for name in (name for name in nodes.by_name if name not in entries):
        page.node(NodeEntry(name, _NOT_DRAINED, about="It was not chosen. Pods may move to it."))
    zones = _zones(found.nodes, entries, state)
    overview = Overview(_title(found, together), zones, list(words.upgrade(found)), stops_at=stop)
    return page.html(overview, [*words.costs(found), *found.notes, *notes])


def _title(found: DrainReport, together: bool) -> str:
    if found.upgrade:
        return f"A rolling upgrade of {count(len(found.nodes) + len(found.upgrade.not_reached), 'node')}"
    if len(found.nodes) == 1:
        return f"Draining {found.nodes[0].name}"
    return f"Draining {len(found.nodes):,} nodes{' together' if together else ', each on its own'}"


def _entries(node: NodeReport) -> list[_Entry]:
    """The worst first."""
    risks = {(pod.namespace, pod.name): pod for pod in node.pods_at_risk}
    own = [_Entry(pod, risks.pop((pod.namespace, pod.name), None)) for pod in node.pods]
    others = [_Entry(PodReport(*key, risk.workload, STAYS), risk, is_spared=True) for key, risk in risks.items()]
    return sorted([*own, *others], key=lambda entry: entry.rank)


def _not_reached(state: ClusterState, name: str) -> list[_Entry]:
    pods = pods_to_drain(state, name)
    return [_Entry(PodReport(*pod.key, key_of_workload(state, pod), words.NOT_REACHED)) for pod in pods]


def _harm(entries: Sequence[_Entry]) -> list[int]:
    """Counts the workloads with each harmful outcome, and then those at risk."""
    counts = Counter(outcome for outcome, _ in {(entry.pod.outcome, entry.pod.workload) for entry in entries})
    return [*(counts[outcome] for outcome in _HARMFUL), len({entry.pod.workload for entry in entries if entry.risk})]


def _zones(reports: Sequence[NodeReport], entries: dict[str, list[_Entry]], state: ClusterState) -> list[ZoneEntry]:
    found = []
    for zone in sorted(state.nodes.zones(), key=lambda zone: (not zone, zone)):
        own = [node for node in reports if node.zone == zone]
        counts = Counter(node.verdict for node in own)
        bar = {verdict: counts[verdict] for verdict in words.VERDICTS if counts[verdict]}
        harm = _harm([entry for node in own for entry in entries[node.name]])
        said = ", ".join(f"{n:,} {outcome}" for outcome, n in zip((*_HARMFUL, AT_RISK), harm, strict=True) if n)
        summary = ", ".join(f"{n:,} {verdict}" for verdict, n in bar.items()) or _NOT_DRAINED
        found.append(((harm, counts[UNKNOWN], bool(own)), ZoneEntry(zone, summary, bar, said and f"Workloads: {said}")))
    return [zone for _, zone in sorted(found, key=lambda pair: pair[0], reverse=True)]


def _node(node: NodeReport, entries: list[_Entry], pods: list[PodEntry], step: int) -> NodeEntry:
    at_risk = bool(node.other_verdicts)
    return NodeEntry(
        node.name,
        node.verdict,
        "; ".join(_summary(entries)) or count(len(node.pods), "pod"),
        flags=[_LOSES] * any(pod.outcome == LOST for pod in node.pods) + [AT_RISK] * at_risk,
        certainty="" if node.verdict == UNKNOWN else certainty_words(node.certainty, at_risk=at_risk),
        remarks=[*(reason.message for reason in node.reasons), *words.remarks(node)],
        pods=pods,
        step=step,
    )


def _summary(entries: list[_Entry]) -> Iterator[str]:
    pods = [entry.pod for entry in entries]
    if troubled := dict.fromkeys(pod.workload for pod in pods if pod.outcome in words.TROUBLES):
        yield listed([short_name(key) for key in troubled], 1)
    if lost := [f"{pod.namespace}/{pod.name}" for pod in pods if pod.outcome == LOST]:
        yield f"loses {listed(lost, 1)}"
    if risky := [f"{entry.risk.namespace}/{entry.risk.name}" for entry in entries if entry.risk]:
        yield f"through pod {listed(risky, 1)}"


def _add_workloads(page: Page, entries: list[_Entry]) -> dict[WorkloadKey, int]:
    """The worst first. Returns their numbers."""
    groups: dict[WorkloadKey, list[_Entry]] = {}
    for entry in sorted(entries, key=lambda entry: (entry.rank, _RANKS[entry.pod.outcome])):
        groups.setdefault(entry.pod.workload, []).append(entry)
    counts = {key: Counter(entry.pod.outcome for entry in own) for key, own in groups.items()}

    def rank(key: WorkloadKey) -> tuple[object, ...]:
        first = groups[key][0]
        return first.rank, _RANKS[first.pod.outcome], -counts[key][first.pod.outcome], key

    numbers = {}
    for key in sorted(groups, key=rank):
        first = groups[key][0]
        reasons = first.reasons or (first.risk.reasons if first.risk else ())
        cells = [
            ", ".join(f"{n:,} {outcome}" for outcome, n in counts[key].items()),
            reasons[0].message if reasons else "",
        ]
        flags = [AT_RISK] * any(entry.risk for entry in groups[key])
        worst, name = first.pod.outcome, short_name(key)
        numbers[key] = page.workload(WorkloadEntry(key.kind, name, _OUTCOMES[worst].verdict, cells, worst, flags=flags))
    return numbers


def _pod(page: Page, entry: _Entry, numbers: dict[WorkloadKey, int]) -> PodEntry:
    pod, causes = entry.pod, []
    if pod.outcome in _HARMFUL:
        title = f"{pod.workload} {'is lost' if pod.workload.kind == 'Pod' else 'loses a pod'}"
        title = title if pod.outcome == LOST else words.trouble(pod)
        causes.append(page.cause(title, _OUTCOMES[pod.outcome].tone, entry.reasons, pod.fixes))
    if entry.risk:
        causes.append(page.cause(words.risk(entry.risk), Tone.RISK, entry.risk.reasons))
    remarks = {
        "it puts the node at risk": entry.risk,
        "on another node": entry.is_spared,
        f"on another node, and preempted for {pod.preempted_for}": pod.preempted_for,
        "nothing makes it again": pod.outcome == LOST,
        "its emptyDir data is lost": pod.loses_empty_dir,
    }
    remark = "; ".join(remark for remark, applies in remarks.items() if applies)
    return PodEntry(pod.name, numbers[pod.workload], pod.outcome, causes, entry.flags, remark)
