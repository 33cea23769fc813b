"""`berth outage --format html`. No node is in two of the outages, so one picture shows them all."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.cli.views.basis import Basis
from webhook.cli.views.outage import words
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
from webhook.scheduling.report.disruption.outage import OutageReport, WorkloadReport
from webhook.scheduling.simulate.scenarios.outage import DEGRADED, DOWN, RECOVERS
from webhook.scheduling.simulate.verdict.outcome import UNKNOWN
from webhook.scheduling.state.cluster_state import ClusterState

_UP = "stays up"
_VERDICTS = {
    DOWN: VerdictLabel(Tone.BAD, "None of its replicas runs", "workloads", always=True),
    DEGRADED: VerdictLabel(Tone.WARN, "Only some replicas run", "workloads", always=True),
    UNKNOWN: VerdictLabel(Tone.UNKNOWN, "What decides it is not known", "workloads"),
    RECOVERS: VerdictLabel(Tone.GOOD, "All replicas run again", "workloads", always=True),
    _UP: VerdictLabel(Tone.IDLE),
    AT_RISK: VerdictLabel(Tone.RISK, "The scheduler's choices decide", "workloads"),
}
_LEGEND = Legend(
    "outage",
    _VERDICTS,
    {verdict: OutcomeLabel(_VERDICTS[verdict].tone, verdict) for verdict in words.VERDICTS},
    ["Without", "Replicas", "Surviving", "Running", "Certainty"],
    "The zone with the most harm comes first. A node has the worst verdict of its workloads.",
    pods_title="Pods that stop",
    leads_with="workloads",
)


class _Loss(NamedTuple):
    pod: PodEntry
    workload: WorkloadReport
    preempted: bool  # while its own node is up


def report(outages: Sequence[OutageReport], notes: Sequence[str], basis: Basis, state: ClusterState) -> str:
    page, ranked, complete = Page(_LEGEND, basis, state), words.by_harm(outages), state.listed("Pod")
    losses = _add_workloads(page, ranked)
    down = {name for outage in outages for name in outage.nodes}
    at_best = RECOVERS if complete else UNKNOWN
    harms = {name: words.harm(_own(own)) for name, own in losses.items()}
    for name in sorted(state.nodes.by_name, key=lambda name: harms.get(name, ()), reverse=True):
        page.node(_node(name, losses.get(name, []), at_best if name in down else _UP))
    title = f"Losing {outages[0].name}" if len(outages) == 1 else f"Losing each of {len(outages):,} zones in turn"
    findings = [*_worst(ranked, complete), *(line for outage in ranked for line in words.room(outage))]
    return page.html(Overview(title, _zones(outages, losses, state), findings), [*words.notes(outages), *notes])


def _worst(ranked: Sequence[OutageReport], complete: bool) -> Iterator[str]:
    """Names the outage that does the most harm, unless all do the same. A single one gets its totals."""
    most = words.harm(ranked[0].workloads)
    worst = [outage.name for outage in ranked if words.harm(outage.workloads) == most]
    if len(worst) < len(ranked):
        yield f"The worst to lose {'is' if len(worst) == 1 else 'are'} {listed(worst)}."
    elif len(ranked) == 1:
        yield f"{words.totals(ranked[0], complete=complete)}."


def _add_workloads(page: Page, outages: Sequence[OutageReport]) -> dict[str, list[_Loss]]:
    """Returns the losses of each node, the worst first."""
    losses: dict[str, list[_Loss]] = {}
    dead = {outage.name: set(outage.nodes) for outage in outages}
    for outage, workload in words.worst_first(outages):
        key, verdict, causes = workload.key, workload.verdict, []
        if workload.reasons:
            title = f"{key} {'is ' * (verdict != RECOVERS)}{verdict} without {outage.name}"
            causes.append(page.cause(title, _VERDICTS[verdict].tone, telling(workload.reasons), workload.fixes))
        counts = (f"{number:,}" for number in (workload.replicas, workload.surviving, workload.running))
        number = page.workload(
            WorkloadEntry(
                key.kind,
                short_name(key),
                verdict,
                [outage.name, *counts, words.certainty(workload)],
                case=outage.name if len(outages) > 1 else "",
                flags=[AT_RISK] * workload.at_risk,
                remarks=words.remarks(workload),
                causes=causes,
            )
        )
        for pod in workload.lost:
            preempted = pod.node not in dead[outage.name]
            remark = f"preempted when {outage.name} is lost" * preempted
            entry = PodEntry(pod.name, number, verdict, causes if verdict != RECOVERS else (), remark=remark)
            losses.setdefault(pod.node, []).append(_Loss(entry, workload, preempted))
    return losses


def _own(losses: Sequence[_Loss]) -> list[WorkloadReport]:
    """Returns the workloads whose pods go down with their nodes, each once."""
    return list({loss.workload.key: loss.workload for loss in losses if not loss.preempted}.values())


def _node(name: str, losses: list[_Loss], at_best: str) -> NodeEntry:
    own, stopped = _own(losses), sum(not loss.preempted for loss in losses)
    harmed = [short_name(workload.key) for workload in own if workload.verdict != RECOVERS]
    return NodeEntry(
        name,
        own[0].verdict if own else at_best,
        listed(harmed, 1) or ("" if at_best == _UP else count(stopped, "pod")),
        flags=[AT_RISK] * any(workload.at_risk for workload in own),
        pods=[loss.pod for loss in losses],
    )


def _zones(outages: Sequence[OutageReport], losses: dict[str, list[_Loss]], state: ClusterState) -> list[ZoneEntry]:
    """A zone answers for all of an outage that lies within it, and for its own nodes' workloads in a wider one."""
    found: list[tuple[tuple[int, ...], ZoneEntry]] = []
    for zone, members in sorted(state.nodes.zones().items(), key=lambda item: (not item[0], item[0])):
        names = set(state.nodes.names(members))
        outage = next((outage for outage in outages if names.intersection(outage.nodes)), None)
        if outage is None:
            found.append(((-1,), ZoneEntry(zone, _UP, {})))
            continue
        is_within = names.issuperset(outage.nodes)
        workloads = outage.workloads if is_within else _own([loss for name in names for loss in losses.get(name, ())])
        found.append((words.harm(workloads), _zone(zone, workloads, state.listed("Pod"))))
    return [zone for _, zone in sorted(found, key=lambda pair: pair[0], reverse=True)]


def _zone(name: str, workloads: Sequence[WorkloadReport], complete: bool) -> ZoneEntry:
    counts = Counter(workload.verdict for workload in workloads)
    parts = [(counts[verdict], verdict) for verdict in words.VERDICTS if counts[verdict]]
    said = [f"{n:,} {verdict}" for n, verdict in parts]
    summary = (
        f"Workloads: {', '.join(said)}" if said else "No workload loses a pod" if complete else "Not every pod was read"
    )
    majorities = sum(workload.loses_majority for workload in workloads)
    bar = {verdict: n for n, verdict in parts if verdict != RECOVERS}
    return ZoneEntry(name, summary, bar, f"{majorities:,} without a majority" if majorities else "")
