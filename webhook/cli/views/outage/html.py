"""`berth outage --format html`. No node is in two of the outages, so one picture shows them all."""

from collections.abc import Sequence
from typing import NamedTuple

from webhook.cli.views.outage import words
from webhook.cli.views.page import Page, Pod
from webhook.model.paths import count, listed, printable
from webhook.scheduling.report.disruption.outage import OutageReport, WorkloadReport
from webhook.scheduling.simulate.scenarios.outage import DEGRADED, DOWN, RECOVERS
from webhook.scheduling.simulate.verdict.outcome import UNKNOWN
from webhook.scheduling.state.cluster_state import ClusterState

_UP = "stays up"
_WORDS = {
    "command": "outage",
    "counted": "workloads",
    "verdicts": {
        DOWN: "None of its replicas runs",
        DEGRADED: "Only some replicas run",
        UNKNOWN: "What decides it is not known",
        RECOVERS: "All replicas run again",
        _UP: "",
    },
    "outcomes": words.VERDICTS,
    "aboutNodes": "A node that goes down has the worst verdict of the workloads that it runs.",
    "workloadColumns": ["Without", "Replicas", "Surviving", "Running", "Certainty"],
    "podsTitle": "Pods that stop",
}


class _Loss(NamedTuple):
    pod: Pod
    workload: WorkloadReport
    causes: list[int]
    preempted: bool  # while its own node is up


def report(outages: Sequence[OutageReport], notes: Sequence[str], state: ClusterState) -> str:
    page, losses = Page(state), dict[str, list[_Loss]]()  # by node, the worst first
    dead = {outage.name: set(outage.nodes) for outage in outages}
    for outage, workload in words.worst_first(outages):
        causes = (
            [page.cause(f"{workload.key}, without {outage.name}", workload.reasons, workload.fixes)]
            if workload.reasons
            else []
        )
        cells = [
            outage.name,
            *(f"{number:,}" for number in (workload.replicas, workload.surviving, workload.running)),
            words.certainty(workload),
        ]
        remarks = words.remarks(workload)
        number = page.workload(
            workload.key, workload.verdict, cells=cells, causes=causes, at_risk=workload.at_risk, remarks=remarks
        )
        for pod in workload.lost:
            entry: Pod = printable(pod.name), number, workload.verdict
            if preempted := pod.node not in dead[outage.name]:
                entry = *entry[:3], printable(f"preempted when {outage.name} is lost")
            losses.setdefault(pod.node, []).append(_Loss(entry, workload, causes, preempted))
    down = {name for outage in outages for name in outage.nodes}
    at_best = RECOVERS if state.listed("Pod") else UNKNOWN
    for name in state.nodes.by_name:
        _add_node(page, name, losses.get(name, []), at_best if name in down else _UP)
    return page.html(
        _WORDS,
        title=f"Losing {outages[0].name}" if len(outages) == 1 else f"Losing each of {len(outages):,} zones in turn",
        findings=[line for outage in outages for line in words.room(outage)],
        notes=[*words.notes(outages), *notes],
    )


def _add_node(page: Page, name: str, losses: list[_Loss], at_best: str) -> None:
    own = [loss for loss in losses if not loss.preempted]
    keys = dict.fromkeys(loss.workload.key for loss in own if loss.workload.verdict != RECOVERS)
    page.node(
        name,
        own[0].workload.verdict if own else at_best,
        summary=listed([f"{key.namespace}/{key.name}" for key in keys], 1) or (count(len(own), "pod") if own else ""),
        pods=[loss.pod for loss in losses],
        causes=[number for loss in losses if loss.workload.verdict != RECOVERS for number in loss.causes],
        at_risk=any(loss.workload.at_risk for loss in own),
    )
