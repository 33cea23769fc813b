"""Judges one workload. Its pods are placed, then may preempt, then may get new nodes, all within its quota."""

from collections.abc import Sequence
from contextlib import nullcontext
from enum import Enum
from functools import partial

from webhook.model.paths import count, show
from webhook.model.sites import PREFERRED
from webhook.scheduling.admission import resource_quota
from webhook.scheduling.controllers.pod import Pod
from webhook.scheduling.controllers.workload import Workload
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.placement import Placement, place_all
from webhook.scheduling.placement.greedy import PlacementOptions
from webhook.scheduling.profiles import new_cycle, running_profile_for
from webhook.scheduling.simulate.baseline import Baseline, uncertainties_of
from webhook.scheduling.simulate.budgets import BudgetHealth
from webhook.scheduling.simulate.choices import BestCase, Choices
from webhook.scheduling.simulate.preemption import CANDIDATES, Preemptor
from webhook.scheduling.simulate.scale_up.from_pools import from_pools
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.simulate.verdict.outcome import (
    ANY_NODE,
    BLOCKED,
    FITS,
    NEVER,
    NO_ROOM,
    PREEMPTS,
    QUOTA,
    SCALE_UP,
    Outcome,
    Planned,
)
from webhook.scheduling.simulate.verdict.shortfall import blocked_or_never
from webhook.scheduling.simulate.work import Ask, Certainty
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.single_node_disks import attached_to, single_node_disks
from webhook.scheduling.state.templates import TemplateInfo


class Depth(Enum):
    """Says how far to go with a workload that does not fit as things are."""

    VERDICT = "all the way"
    WHETHER = "no further: it is called blocked"
    HOW_MANY = "the same, and `placeable` is the most that fit"


def judge(
    state: ClusterState,
    workload: Workload,
    ask: Ask,
    planned: Sequence[Planned] = (),
    *,
    realistic: bool = False,
    depth: Depth = Depth.VERDICT,
) -> Outcome:
    """Returns the likely outcome, and leaves the state as it was. Raises Refused.

    `realistic` makes the placement one that other workloads can be judged against.
    """
    template = workload.template(state)
    pods, own = workload.pods(state, template), workload.own_pods(state)
    start, running = _start(state, template, own), state.on_nodes(own)
    cycle = new_cycle(start.fork(), template)
    if isinstance(workload, Pod) and workload.admitted and template.node_name and running:  # no filter is asked again
        placed = {pod: cycle.place(pod, state.nodes.by_name[running[0].node]) for pod in pods}
        return Outcome(workload, state, start, planned, pods, own, Placement(cycle, placed, [], 1), ask)
    # Members that run already may have come in any order. The order matters only if the members differ in where they
    # may go, and placing one can open a node for another.
    ordered = workload.starts_in_order and not running and cycle.opens_nodes and len(set(map(cycle.pinned, pods))) > 1
    options = PlacementOptions(_current_nodes(state, pods, running), ordered, realistic, depth is Depth.WHETHER)
    outcome = Outcome(workload, state, start, planned, pods, own, place_all(cycle, pods, options), ask)
    outcome = _scheduled(outcome, options, depth)
    if outcome.verdict == FITS and pods and (template.has_mounts or template.spec.get("runtimeClassName")):
        outcome = _started(outcome, options, depth)
    return outcome if template.stored else _within_quota(outcome)


def competing(baseline: Baseline, choices: Choices, cycle: CycleState) -> Simulation:
    """Returns a play for pods of the cycle's template, in which the Pending pods that can preempt now do so too."""
    simulation = Simulation(baseline, choices)
    simulation.replaces_victims, simulation.queue.profiles = choices.ends_slowly, {cycle.template: cycle.profile}

    def can_preempt(pod: PodInfo) -> bool:
        preemptor = Preemptor(BudgetHealth(baseline.budgets), BestCase())
        return preemptor.choose(baseline.cycle(pod.template), pod, -1, lambda _: nullcontext()) is not None

    state = baseline.state
    for template, pods in baseline.pending.items():
        if state.can_preempt(template) and state.memo(("preempts", template), partial(can_preempt, pods[0])):
            simulation.queue.retry([template])
    return simulation


def candidates_for(pods: int) -> int:
    """Returns how many nodes each preemption compares. With many pods, the later ones take what the first pass over."""
    return max(3, 5 * CANDIDATES // max(5, pods))


def _start(state: ClusterState, template: TemplateInfo, own: list[PodInfo]) -> ClusterState:
    """Returns the state to place a workload on.

    Its own pods are gone, and pods of lower priority are Pending again if they were only assumed to have a node.
    """
    start = state.without(own)
    for pod in state.assumed:
        if pod.template.priority < template.priority and pod in start.pods:
            start.remove_pod(pod)
            start.add_pod(pod.on(""))
    return start


def _scheduled(outcome: Outcome, options: PlacementOptions, depth: Depth) -> Outcome:
    pods, state = outcome.pods, outcome.state
    uncertainties = tuple(dict.fromkeys(uncertainties_of(outcome.now.cycle, pods)))
    if (pods or not state.nodes.all) and any(doubt.total for doubt in uncertainties) and not outcome.workload.ended:
        return outcome.unknown(*uncertainties)
    if pods and (fault := _scoring_fault(outcome)):
        return outcome._replace(verdict=NEVER, cause=ANY_NODE, uncertainties=(fault,))
    if outcome.now.left and depth is not Depth.VERDICT:
        return outcome._replace(verdict=BLOCKED, cause=NO_ROOM)
    proven_short = outcome.now.proven_short
    if outcome.now.left and outcome.workload.may_preempt and state.can_preempt(outcome.template):
        outcome = _preempting(outcome)
    if not outcome.now.left:
        return outcome.unknown(*uncertainties) if uncertainties and pods else outcome
    outcome = blocked_or_never(outcome, options._replace(realistic=False), proven_short)
    return outcome if outcome.cause == ANY_NODE else _scaling_up(outcome)


def _preempting(outcome: Outcome) -> Outcome:
    now, template = outcome.now, outcome.template
    baseline = Baseline(now.cycle.state, least_priority=template.priority + 1)
    if outcome.ask.details:
        simulation = competing(baseline, Choices(candidates_for(len(now.left))), now.cycle)
    else:
        simulation = Simulation(baseline, BestCase(), alone=True)
        simulation.queue.profiles = {template: now.cycle.profile}
    wanted = dict(zip(now.left, simulation.submit(now.left), strict=True))
    simulation.settle(scales_up=False)
    if not simulation.preempted:
        return outcome
    placed = {pod: new.pod for pod, new in wanted.items() if new.pod.node and simulation.latest(new) is new}
    left = [pod for pod in now.left if pod not in placed]
    for pod in left:
        if pod in simulation.state.pods:
            simulation.state.remove_pod(pod)
    cycle = CycleState(simulation.state, template, now.cycle.profile)
    cycle.added.update(pod.node for pod in (*now.placed.values(), *placed.values()))
    preemptions = [done.preemption for done in simulation.preempted if done.preemptor.pod.template is template]
    return outcome._replace(
        now=now._replace(cycle=cycle, placed=now.placed | placed, left=left),
        preemptions=preemptions,
        overtaken_by=[other.pod for other in simulation.retried() if other.pod.node],
        cause=PREEMPTS if preemptions and not left else "",
        certainty=Certainty.UNEXAMINED if simulation.choices.had_choices or now.placed else Certainty.PROVEN,
    )


def _scaling_up(outcome: Outcome) -> Outcome:
    added, refusals = from_pools(outcome.now.cycle, outcome.now.left)
    if added:
        can = "may" if added.guesses else "can"
        pools = " and ".join(
            f"node pool {show(name)} {can} add {count(n, 'node')}" for name, n in added.by_pool().items()
        )
        doubts = [f"it is not known {guess}" for guess in added.guesses[:3]]
        messages = ["; ".join([f"no node has a place now, but {pools}", *doubts[:1]]), *doubts[1:]]
        uncertainties = tuple(Uncertainty(outcome.template.path, message) for message in messages)
        return outcome.unknown(*uncertainties)._replace(cause=SCALE_UP, scale_up=added, pool_refusals=refusals)
    outcome = outcome._replace(pool_refusals=refusals)
    if outcome.verdict == NEVER and outcome.emptied and from_pools(outcome.emptied.cycle, outcome.emptied.left)[0]:
        return outcome._replace(verdict=BLOCKED, cause=NO_ROOM, emptied=None)
    return outcome


def _started(outcome: Outcome, options: PlacementOptions, depth: Depth) -> Outcome:
    """Checks that pods which the scheduler has placed can also start there, with their drivers and their disks."""
    start, template, pods = outcome.start, outcome.template, outcome.pods
    disks = [use for use in single_node_disks(start, pods[0]) if len(pods) > 1 or attached_to(start, use)]
    cycle = CycleState(start.fork(), template, running_profile_for(template))
    if not disks and not outcome.now.cycle.eligible & outcome.now.cycle.pinned(pods[0]) & ~cycle.pinned(pods[0]):
        return outcome
    together = _scheduled(
        outcome._replace(now=place_all(cycle, pods, options), cause="", preemptions=()), options, depth
    )
    if together.verdict != FITS:
        return together
    if not disks:
        return together._replace(at_risk=True, certainty=Certainty.UNEXAMINED)
    plain, first = new_cycle(start.fork(), template), together.now.placed[pods[0]]
    if not attached_to(start, disks[0]):
        plain.add_pod(first)
    if next(plain.feasible(pods[-1], ~start.nodes.named(first.node)), None) is None:
        return together
    message = (
        f"claim {show(disks[0].key[1])} is ReadWriteOnce, so all of its pods must share a node. The scheduler does not "
        "see to that, and a pod on a second node waits for ever with a Multi-Attach error"
    )
    return together.unknown(Uncertainty(disks[0].path, message))._replace(shared_disk=disks[0])


def _within_quota(outcome: Outcome) -> Outcome:
    objects = outcome.workload.new_objects(outcome.state)
    shortage = resource_quota.shortage(outcome.start, outcome.pods, objects)
    if shortage is None:
        return outcome
    # A quota that was lowered ends no pod.
    usage = outcome.template.parsed(resource_quota.usage_of)
    existing = sum(pod.template.parsed(resource_quota.usage_of) == usage for pod in outcome.own if not pod.terminating)
    if existing >= len(outcome.pods):
        return outcome
    outcome = outcome._replace(quota=shortage._replace(allowed=max(shortage.allowed, existing)))
    if outcome.verdict == NEVER:
        return outcome
    verdict = NEVER if shortage.hopeless else BLOCKED
    return outcome._replace(verdict=verdict, cause=QUOTA, emptied=None, scale_up=None, preemptions=())


def _current_nodes(state: ClusterState, pods: list[PodInfo], running: list[PodInfo]) -> dict[str, NodeInfo]:
    """Returns each replica's current node, which is that of the running pod of its name, or else of any other."""
    names, nodes = {pod.name for pod in pods}, state.nodes.by_name
    found = {pod.name: nodes[pod.node] for pod in running if pod.name in names}
    others = (nodes[pod.node] for pod in running if pod.name not in names)
    return found | dict(zip((pod.name for pod in pods if pod.name not in found), others, strict=False))


def _scoring_fault(outcome: Outcome) -> Uncertainty | None:
    template = outcome.template
    for i, (term, _) in enumerate(template.preferred_node_terms):
        if not term.parsable and not template.daemon:
            feasible = new_cycle(outcome.start, template).feasible(outcome.pods[0])
            if next(feasible, None) and next(feasible, None):
                message = (
                    "the scheduler cannot parse this preferred term, and fails whenever it has nodes to choose from"
                )
                return Uncertainty((*template.path, "affinity", "nodeAffinity", PREFERRED, i), message)
    return None
