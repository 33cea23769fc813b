"""Builds what `berth outage` says of each workload."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from webhook.model.paths import count, listed, printable
from webhook.scheduling.controllers.ownership import WorkloadKey
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.framework.edits import Cost, Edit
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.report.disruption import members
from webhook.scheduling.report.disruption.stranded import JOB_FAILS, why_stranded
from webhook.scheduling.report.explanation import FIXES
from webhook.scheduling.report.fixes import Fix
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.report.remedies import adding
from webhook.scheduling.simulate.baseline import Baseline
from webhook.scheduling.simulate.choices import Choices
from webhook.scheduling.simulate.scale_up import scale_up
from webhook.scheduling.simulate.scale_up.new_nodes import LikeExistingNodes, NewNode
from webhook.scheduling.simulate.scenarios.outage import RECOVERS, Loss, ReplicaCounts, Unreplaced, outage
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.simulate.verdict.outcome import UNKNOWN
from webhook.scheduling.simulate.wanted import WantedPod
from webhook.scheduling.simulate.work import STEPS, Certainty, OtherOrders, Work
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo

_STEPS_OF_FIXES = 200  # for one workload
_STEPS_OF_NODES = 100  # to find the nodes that one template lacks
_WHY = {
    Unreplaced.NO_CONTROLLER: "it has no controller, so nothing makes it again",
    Unreplaced.DAEMON: "a DaemonSet's pod is not replaced, and its node needs none while it is down: {pods}",
    Unreplaced.TOLERATES: "it tolerates node.kubernetes.io/unreachable for ever, so it is never evicted: {pods}",
    Unreplaced.NOT_EVICTED: (
        "with every node down, or most of a zone of at most 50, the node controller evicts nothing from them: {pods}"
    ),
    Unreplaced.STATEFUL: "a StatefulSet does not replace a member while its node is only unreachable: {pods}",
    Unreplaced.JOB_WAITS: "with podReplacementPolicy: Failed, the Job waits for pods that never finish ending: {pods}",
    Unreplaced.JOB_FAILS: f"{JOB_FAILS}: {{pods}}",
    Unreplaced.OPERATOR: "its operator decides whether to replace a pod that never finishes ending: {pods}",
    Unreplaced.PREEMPTED: "it is preempted by another workload's pod, and not made again elsewhere: {pods}",
}


class WorkloadReport(NamedTuple):
    """Holds a workload's likely outcome, and the range that Kubernetes' own choices were seen to give."""

    key: WorkloadKey
    verdict: str
    replicas: int
    surviving: int
    running: int
    running_range: tuple[int, int]
    lost: list[PodInfo]
    reasons: list[Reason]
    fixes: list[Fix]
    loses_majority: bool
    certainty: Certainty

    @property
    def at_risk(self) -> bool:
        return self.running_range[0] != self.running_range[1]


class OutageReport(NamedTuple):
    """Reports on one set of nodes going down."""

    name: str
    nodes: list[str]
    workloads: list[WorkloadReport]
    fixes: list[Fix]  # These are for all the workloads together.
    scale_up: dict[str, int]
    notes: list[str]
    orders_tried: int  # The likely order is not counted.


class OutageCase(NamedTuple):
    """Describes an outage to play."""

    name: str
    nodes: NodeSet
    zone: str = ""  # This is set if the nodes are a whole zone.


def outages(
    state: ClusterState, cases: Sequence[OutageCase], progress: Callable[[str], None]
) -> Iterator[OutageReport]:
    """Yields a report on each outage. Each has its own budget of work, so asking for others does not change it."""
    baseline = Baseline(state, many_plays=True)
    before = ReplicaCounts.of(baseline)
    return (_outage(baseline, before, case, progress) for case in cases)


def _outage(
    baseline: Baseline, before: ReplicaCounts, case: OutageCase, progress: Callable[[str], None]
) -> OutageReport:
    progress(f"losing {case.name}")
    likely = Simulation(baseline, Choices())
    losses = outage(likely, before, case.nodes, case.zone)
    seen = {loss.key: [loss.running] for loss in losses}
    # Two other orders are tried for an outage of up to 30,000 pods, and more only for a small one.
    orders = OtherOrders(Work(3 * STEPS, questions=10), likely.choices.steps, had_choices=likely.choices.had_choices)
    for choices in orders:
        progress(f"losing {case.name}, in another order ({orders.tried})")
        others = {loss.key: loss for loss in outage(Simulation(baseline, choices), before, case.nodes, case.zone)}
        # One that loses a pod only in some plays, to preemption, is listed as it is likely to fare.
        losses += [_unharmed(before, loss) for key, loss in others.items() if key not in seen]
        for key in others.keys() | seen.keys():
            running = others[key].running if key in others else before.running[key]
            seen.setdefault(key, [before.running[key]]).append(running)
    # Where nothing is replaced, a workload's count can change only through preemption or its own waiting pods.
    waiting = [*likely.retried(), *(new for loss in losses for new in loss.successors)]
    is_still = not any(baseline.state.can_preempt(new.pod.template) for new in waiting)
    workloads, work, unfixed = [], Work(), 0
    for number, loss in enumerate(sorted(losses, key=lambda loss: loss.key), 1):
        progress(f"losing {case.name}: {loss.key} ({number:,} of {len(losses):,})")
        fixed = loss.verdict != RECOVERS and work.affords(_STEPS_OF_FIXES)
        work.spend(_STEPS_OF_FIXES * fixed)
        unfixed += loss.verdict != RECOVERS and not fixed
        absent = loss.replicas - before.running[loss.key] if loss.key.kind != "Pod" else 0
        certainty = Certainty.PROVEN if is_still and not loss.successors and absent <= 0 else orders.certainty
        workloads.append(_workload(likely, loss, seen[loss.key], absent, certainty, fixed=fixed))
    added = Counter(node.pool for loss in losses for new in loss.successors for node in new.new_nodes)
    fixes, notes = _more_nodes(likely), []
    if unexamined := sum(workload.certainty == Certainty.UNEXAMINED for workload in workloads):
        notes.append(
            f"So many pods move that no other order was tried, so {count(unexamined, 'workload')} may fare worse."
        )
    if unfixed:
        notes.append(f"No fixes were tried for the last {count(unfixed, 'workload')} in trouble.")
    if fixes is None:
        notes.append("So many workloads lack a place that the nodes to add were not counted.")
    names = baseline.state.nodes.names(case.nodes)
    return OutageReport(case.name, names, workloads, fixes or [], dict(added), notes, orders.tried)


def _unharmed(before: ReplicaCounts, loss: Loss) -> Loss:
    running = before.running[loss.key] or 1
    return Loss(loss.key, loss.replicas, running, running, [], [])


def _workload(
    simulation: Simulation, loss: Loss, seen: list[int], absent: int, certainty: Certainty, *, fixed: bool
) -> WorkloadReport:
    reasons: list[Reason] = []
    fixes: list[Fix] = []
    majority = members.loses_majority(loss)
    if majority:
        reasons.append(members.majority_reason(simulation, loss))
    waiting: dict[TemplateInfo, list[WantedPod]] = {}
    for new in loss.successors:
        if not new.runs or new.uncertainty:
            waiting.setdefault(new.pod.template, []).append(new)
    for successors in islice(waiting.values(), 2):
        stranded = why_stranded(simulation, successors, simulation.queue.closed)
        reasons += _past_the_outage(stranded.reasons)
        if fixed:
            fixes += islice(stranded.fixes, FIXES)
    for why in Unreplaced:
        if names := [pod.name for pod, cause in loss.unreplaced if cause is why]:
            reasons.append(Reason("unreplaced", (), printable(_WHY[why].format(pods=listed(names)))))
    if stateful := [pod for pod, why in loss.unreplaced if why is Unreplaced.STATEFUL]:
        reasons += members.pinned_reasons(simulation, stateful)
        if fixed:
            fixes += members.fixes(simulation, loss, stateful)
    lost = [*(pod for pod, _ in loss.unreplaced), *(new.predecessor or new.pod for new in loss.successors)]
    if loss.verdict != RECOVERS and absent > 0:
        message = f"{absent:,} of its {count(loss.replicas, 'pod')} did not run beforehand either; see `berth pending`"
        reasons.append(Reason("beforehand", ("spec", "replicas"), message))
    verdict = loss.verdict
    if not simulation.state.listed("Pod"):
        verdict = UNKNOWN
        reasons.insert(
            0, Reason("uncertainty", (), "not every pod was read, so the room on the other nodes is not known")
        )
    if verdict == UNKNOWN:
        certainty = Certainty.UNEXAMINED
    counts = loss.replicas, loss.surviving, loss.running
    return WorkloadReport(
        loss.key, verdict, *counts, (min(seen), max(seen)), lost, reasons, fixes[:FIXES], majority, certainty
    )


def _past_the_outage(reasons: list[Reason]) -> list[Reason]:
    """Drops the reasons that only say that nodes are tainted, as the dead ones are. The first reason is always kept."""
    first, *rest = reasons
    return [first, *(reason for reason in rest if reason.kind != "taint" or reason.aside)]


def _more_nodes(simulation: Simulation) -> list[Fix] | None:
    """Returns a fix that adds nodes for all the pods that more nodes can help, or None if that is too much work."""
    pending: dict[TemplateInfo, list[PodInfo]] = {}
    for new in simulation.waiting():
        if new.created and new.predecessor and not new.pod.node:
            pending.setdefault(new.pod.template, []).append(new.pod)
    if not Work().affords(_STEPS_OF_NODES * len(pending)):
        return None
    state, nodes, helped = simulation.state.fork(), list[NewNode](), 0
    for template, pods in sorted(pending.items(), key=lambda entry: -entry[0].requests.get("cpu", 0)):
        cycle = new_cycle(state, template)
        left = [pod for pod in pods if not _place(cycle, pod, ~simulation.queue.closed)]
        added = scale_up(cycle, left, LikeExistingNodes(simulation.queue.closed))
        state, helped = added.cycle.state, helped + len(pods) - len(added.left)
        nodes += added.nodes
    if not nodes:
        return []
    says = f"{adding(nodes, state.nodes.zone_key)}, for {count(helped, 'pod')} that the other nodes have no place for"
    return [Fix((Edit(Cost.ADD_NODES, says),), {}, {})]


def _place(cycle: CycleState, pod: PodInfo, within: NodeSet) -> PodInfo | None:
    node = next(cycle.feasible(pod, within), None)
    return cycle.place(pod, node) if node else None
