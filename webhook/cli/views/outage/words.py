"""What the text and the page both say of an outage."""

from collections import Counter
from collections.abc import Iterator, Sequence

from webhook.model.paths import count
from webhook.scheduling.report.disruption.outage import OutageReport, WorkloadReport
from webhook.scheduling.simulate.scenarios.outage import DEGRADED, DOWN, RECOVERS
from webhook.scheduling.simulate.verdict.outcome import UNKNOWN

VERDICTS = (DOWN, DEGRADED, UNKNOWN, RECOVERS)  # the worst first


def worst_first(outages: Sequence[OutageReport]) -> list[tuple[OutageReport, WorkloadReport]]:
    def rank(entry: tuple[OutageReport, WorkloadReport]) -> tuple[object, ...]:
        workload = entry[1]
        left = workload.running / max(1, workload.replicas)
        return VERDICTS.index(workload.verdict), not workload.loses_majority, not remarks(workload), left, workload.key

    return sorted(((outage, workload) for outage in outages for workload in outage.workloads), key=rank)


def by_harm(outages: Sequence[OutageReport]) -> list[OutageReport]:
    """The worst first."""
    return sorted(outages, key=lambda outage: harm(outage.workloads), reverse=True)


def harm(workloads: Sequence[WorkloadReport]) -> tuple[int, ...]:
    """Counts what befalls them, the gravest first, so that more harm compares as greater.

    A set that loses its majority serves no better than one that is down.
    """
    counts = Counter(workload.verdict for workload in workloads)
    stopped = sum(workload.verdict == DOWN or workload.loses_majority for workload in workloads)
    missing = sum(max(0, workload.replicas - workload.running) for workload in workloads)
    remarked = sum(bool(remarks(workload)) for workload in workloads)
    return stopped, counts[DOWN] + counts[DEGRADED], counts[UNKNOWN], missing, remarked, counts[RECOVERS]


def certainty(workload: WorkloadReport) -> str:
    return "" if workload.verdict == UNKNOWN else workload.certainty


def remarks(workload: WorkloadReport) -> list[str]:
    said = ["loses its majority"] if workload.loses_majority else []
    if workload.at_risk:
        said.append("at risk: {:,} to {:,} may run".format(*workload.running_range))
    if workload.running and not workload.surviving:
        said.append("stops until it is replaced")
    return said


def totals(outage: OutageReport, *, complete: bool) -> str:
    """It is `complete` if every pod of the cluster was read."""
    counts = Counter(workload.verdict for workload in outage.workloads)
    said = ", ".join(f"{counts[verdict]:,} {verdict}" for verdict in VERDICTS if counts[verdict])
    nothing = "no workload loses a pod" if complete else "unknown, since not every pod was read"
    return f"Without {outage.name} ({count(len(outage.nodes), 'node')}): {said or nothing}"


def room(outage: OutageReport) -> Iterator[str]:
    for fix in outage.fixes:
        yield f"Without {outage.name}, the other nodes lack the room. Fix: {fix.says}."
    for pool, nodes in outage.scale_up.items():
        yield f"Without {outage.name}, node pool {pool} must add {count(nodes, 'node')}."


def notes(outages: Sequence[OutageReport]) -> Iterator[str]:
    """One that every outage has is said once."""
    names: dict[str, list[str]] = {}
    for outage in outages:
        for note in outage.notes:
            names.setdefault(note, []).append(outage.name)
    for note, own in names.items():
        yield note if len(own) == len(outages) else f"{', '.join(own)}: {note}"
