"""What the text and the page both say of a drain."""

from collections.abc import Iterator

from webhook.model.paths import count, listed
from webhook.scheduling.report.disruption import risks
from webhook.scheduling.report.disruption.drain import DrainReport, NodeReport, PodAtRisk, PodReport
from webhook.scheduling.report.disruption.finalizer_words import FINALIZER
from webhook.scheduling.simulate.scenarios.drain import DRAINS, HANGS, HELD, LOST, MOVES, PENDING, STAYS, STRANDS
from webhook.scheduling.simulate.verdict.outcome import UNKNOWN
from webhook.scheduling.simulate.work import Certainty

VERDICTS = (HANGS, STRANDS, UNKNOWN, DRAINS)  # the worst first
NOT_REACHED = "not reached"
TROUBLES = {HELD: "is held by a budget", PENDING: "has no place", UNKNOWN: "may have no place"}
_BY_FINALIZER = {HELD: "is held by a finalizer", UNKNOWN: "may be held by a finalizer"}
_RISKS = {
    risks.OTHER_ORDER: "may fare otherwise in another order",
    risks.OPERATOR: "depends on its operator",
    risks.WEBHOOK: "may be held at admission",
    risks.RETURNS: "may come back to the node",
    risks.BUDGET: "may be held by a budget",
}


def trouble(pod: PodReport) -> str:
    is_finalizer = any(reason.kind == FINALIZER for reason in pod.reasons)
    return f"{pod.workload} {(_BY_FINALIZER if is_finalizer else TROUBLES)[pod.outcome]}"


def risk(pod: PodAtRisk) -> str:
    return f"{pod.workload} {_RISKS[pod.reasons[0].kind]}"


def troubled(node: NodeReport) -> list[PodReport]:
    """The worst first."""
    pods = [pod for pod in node.pods if pod.outcome in TROUBLES]
    return sorted(pods, key=lambda pod: list(TROUBLES).index(pod.outcome))


def remarks(node: NodeReport) -> list[str]:
    """What belongs to no one pod, and is no reason for the verdict."""
    said = [f"node pool {pool} must add {count(nodes, 'node')}" for pool, nodes in node.scale_up.items()]
    if node.other_verdicts:
        cause = "".join(f"{risk(pod)}, so " for pod in node.pods_at_risk[:1])
        said.append(f"{cause}it may also end as: {', '.join(node.other_verdicts)}")
    return said


def upgrade(report: DrainReport) -> Iterator[str]:
    if (rolling := report.upgrade) is None:
        return
    start = f"With a surge of {rolling.surge:,}, the upgrade"
    if rolling.stops_at:
        total = len(report.nodes) + len(rolling.not_reached)
        yield f"{start} stops at {rolling.stops_at}, node {len(report.nodes):,} of {total:,}."
    elif any(node.verdict == UNKNOWN for node in report.nodes):
        yield f"{start} ends as far as can be told, but something that is not known could stop it."
        return
    elif risky := [node.name for node in report.nodes if HANGS in node.other_verdicts]:
        yield f"{start} is likely to end, but it may stop at {listed(risky)}."
        return
    elif any(node.certainty == Certainty.UNEXAMINED for node in report.nodes):
        yield f"{start} is likely to end, but no other order was tried."
    else:
        stranded = any(node.verdict == STRANDS for node in report.nodes)
        yield f"{start} ends{', and leaves pods Pending' if stranded else ''}."
    if rolling.least_surge is None:
        yield "No surge lets it end."
    elif rolling.surge or rolling.least_surge:
        yield f"The least surge that lets it end is {rolling.least_surge:,}."


def costs(report: DrainReport) -> Iterator[str]:
    """With the flag that kubectl asks for before it does such a thing."""
    lost, emptied, preempted, staying = [], [], [], 0
    for node in report.nodes:
        for pod in node.pods:
            if pod.outcome == STAYS:
                staying += 1
            elif pod.outcome == LOST:
                lost.append(pod)
            elif pod.preempted_for and pod.outcome == MOVES:
                preempted.append(pod)
            if pod.loses_empty_dir:
                emptied.append(pod)
    if bare := [pod for pod in lost if not pod.reasons]:
        yield f"Lost, with no controller (--force): {_by_workload(bare)}"
    if failing := [pod for pod in lost if pod.reasons]:
        yield f"Lost, since the eviction makes its Job fail (backoffLimit): {_by_workload(failing)}"
    if emptied:
        yield f"emptyDir data is lost (--delete-emptydir-data): {_by_workload(emptied)}"
    if preempted:
        yield f"Preempted on other nodes, and placed again: {_by_workload(preempted)}"
    if staying:
        yield f"Left on their nodes (--ignore-daemonsets): {count(staying, 'pod')}"


def _by_workload(pods: list[PodReport]) -> str:
    names: dict[str, set[str]] = {}
    for pod in pods:
        names.setdefault(str(pod.workload), set()).add(pod.name)
    return listed(
        [key if key.startswith("Pod ") else f"{count(len(own), 'pod')} of {key}" for key, own in names.items()]
    )
