"""Decides whether a replica that has no place now would have one if other workloads' pods left.

`never` is proven on a fork from which those pods are gone, with only the filters that other pods can only make
stricter. DaemonSet and static pods never leave, so they stay, unless these pods could preempt them.
Required pod affinity is the one way in which a pod that is there helps, so its partners stay.
"""

from collections.abc import Iterator

from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.framework.constraints import Explains
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.framework.proofs import needs_other_pods
from webhook.scheduling.placement import Placement, place_all
from webhook.scheduling.placement.greedy import PlacementOptions
from webhook.scheduling.placement.upper_bound import UpperBound
from webhook.scheduling.simulate.scale_up.conceivable import ways_for
from webhook.scheduling.simulate.verdict.outcome import ANY_NODE, BLOCKED, NEVER, NO_ROOM, THESE_NODES, Outcome, Planned
from webhook.scheduling.state.nodes import NodeSet, union
from webhook.scheduling.state.partners import is_partner, partners_of
from webhook.scheduling.state.pods import PodInfo


def blocked_or_never(outcome: Outcome, options: PlacementOptions, proven_short: bool) -> Outcome:
    """Returns the outcome as `blocked` or `never`, or as `unknown` if neither is proven.

    `proven_short` says that no placement holds all the replicas beside the pods that are there now.
    """
    now, path = outcome.now, outcome.template.path
    tries = [place_all(cycle, outcome.pods, options) for cycle in _emptied_cycles(outcome)]
    emptied = max(tries, key=lambda placement: len(placement.placed))
    if not emptied.left and proven_short:
        if unproven := [plugin.name for plugin in now.cycle.filters if needs_other_pods(type(plugin))]:
            return outcome.unknown(Uncertainty(path, f"{unproven[0]} cannot say whether it would pass on empty nodes"))
        return outcome._replace(verdict=BLOCKED, cause=NO_ROOM)
    if not all(placement.proven_short for placement in tries):
        message = f"{len(now.placed)} replicas were placed; the search neither placed more nor ruled that out"
        return outcome.unknown(Uncertainty(path, message))
    for plugin in emptied.cycle.implementing(Explains):
        if doubt := plugin.doubt_of_failure(emptied.left[0]):
            return outcome.unknown(doubt)
    outcome = outcome._replace(emptied=emptied)
    if _fails_on_any_node(emptied):
        return outcome._replace(verdict=NEVER, cause=ANY_NODE)
    if outcome.template.terms.affinity and not outcome.template.bypasses_scheduler:
        return _with_partners(outcome)
    return outcome._replace(verdict=NEVER, cause=THESE_NODES)


def _emptied_cycle(outcome: Outcome, partner_nodes: NodeSet = 0, partner: PodInfo | None = None) -> CycleState:
    state = outcome.start.emptied()
    state.partner_nodes, state.before_emptying = partner_nodes, outcome.state
    if outcome.template.may_preempt:
        for lower in [other for other in state.pods.templates() if other.priority < outcome.template.priority]:
            for pod in list(state.pods.of(lower)):
                state.remove_pod(pod)
    profile = [plugin for plugin in outcome.now.cycle.profile if not needs_other_pods(plugin)]
    return CycleState(state, outcome.template, profile, [partner] if partner and partner not in state.pods else [])


def _emptied_cycles(outcome: Outcome) -> Iterator[CycleState]:
    partners = [] if outcome.template.bypasses_scheduler else partners_of(outcome.start, outcome.template)
    if len(partners) == 1:  # The only partner has to stay, so it keeps its room too.
        yield _emptied_cycle(outcome, partner=partners[0])
    else:
        yield _emptied_cycle(outcome, _nodes_of(outcome, partners))
    if partners and _is_own_partner(outcome):  # with them gone, the first replica may go anywhere
        yield _emptied_cycle(outcome)


def _is_own_partner(outcome: Outcome) -> bool:
    return is_partner(outcome.state, outcome.template, outcome.template)


def _nodes_of(outcome: Outcome, pods: list[PodInfo]) -> NodeSet:
    return union(outcome.state.nodes.named(pod.node) for pod in pods)


def _with_partners(outcome: Outcome) -> Outcome:
    """Settles the verdict of a workload with required affinity.

    Partners that do not run yet might go somewhere else than berth has put them.
    """
    state = outcome.state
    planned = [other for other in outcome.planned if is_partner(state, outcome.template, other.template)]
    anywhere = state.more_may_come or "Pod" in state.cluster.withheld
    if (planned or anywhere) and _might_meet(outcome, planned, anywhere):
        if planned and all(other.verdict == BLOCKED for other in planned):
            return outcome._replace(verdict=BLOCKED, cause=NO_ROOM, emptied=None)
        whose = " and ".join(str(other.template.made_for) for other in planned[:3]) or "the workload that it needs"
        message = f"its pod affinity can be met or not, depending on where the pods of {whose} go"
        return outcome.unknown(Uncertainty(outcome.template.path, message))
    exists = planned or _is_own_partner(outcome) or partners_of(state, outcome.template)
    return outcome._replace(verdict=NEVER, cause=THESE_NODES if exists else ANY_NODE)


def _might_meet(outcome: Outcome, planned: list[Planned], anywhere: bool) -> bool:
    running = [pod for pod in partners_of(outcome.start, outcome.template) if pod.obj]
    reach = outcome.state.nodes.all if anywhere else union(other.reach for other in planned)
    cycle = _emptied_cycle(outcome, reach | _nodes_of(outcome, running))
    if not anywhere and not _is_own_partner(outcome):  # each partner opens one domain at most
        domains = len(running) + sum(other.replicas for other in planned)
        key = outcome.template.terms.affinity[0].key
        if UpperBound(cycle, outcome.pods).in_best_domains(key, domains) < len(outcome.pods):
            return False
    return not place_all(cycle, outcome.pods, PlacementOptions()).proven_short


def _fails_on_any_node(emptied: Placement) -> bool:
    """Says whether the replicas would fail even if any conceivable node were added."""
    cycle, plugins = emptied.cycle, emptied.cycle.implementing(NewNodes)
    for pod in {cycle.shape(pod): pod for pod in emptied.left}.values():
        if not any(plugin.needs_more_than_a_node(pod) for plugin in plugins) and not any(ways_for(cycle, pod)):
            return True
    return any(plugin.fails_on_any_node([*emptied.left, *emptied.placed]) for plugin in plugins)
