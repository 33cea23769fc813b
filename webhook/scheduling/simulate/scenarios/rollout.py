"""Finds whether a rolling update can finish, by playing it as the Deployment's controller does."""

from collections import Counter
from collections.abc import Sequence
from itertools import islice
from typing import NamedTuple

from webhook.scheduling.admission import resource_quota
from webhook.scheduling.admission.resource_quota import Shortage
from webhook.scheduling.controllers.deployment import Deployment
from webhook.scheduling.controllers.ownership import TEMPLATE_HASH, owners_of, stored_owner
from webhook.scheduling.controllers.workload import NEXT, RollingUpdate
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.placement import place_all
from webhook.scheduling.placement.greedy import PlacementOptions
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.simulate.baseline import Baseline, pending_by_template
from webhook.scheduling.simulate.choices import BestCase, Choices
from webhook.scheduling.simulate.requeue import has_room
from webhook.scheduling.simulate.scale_up.from_pools import from_pools
from webhook.scheduling.simulate.scale_up.pools.pool import PoolRefusal
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.simulate.verdict.judge import judge
from webhook.scheduling.simulate.verdict.outcome import BLOCKED, FITS, NEVER, Outcome
from webhook.scheduling.simulate.wanted import WantedPod
from webhook.scheduling.simulate.work import Certainty, OtherOrders, least_sure
from webhook.scheduling.state.claims import ClaimUse
from webhook.scheduling.state.nodes import union
from webhook.scheduling.state.partners import is_partner
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.ports import host_ports
from webhook.scheduling.state.single_node_disks import attached_to, single_node_disks
from webhook.scheduling.state.spreads import spreads_of

FINISHES, DEADLOCK, MAY_HANG = "finishes", "deadlock", "may-hang"
# So many old pods are searched for one whose removal helps. The other orders may find one that this misses.
_LOOKED_AT = 50


class StuckUpdate(NamedTuple):
    """Describes an update at the point where it sticks."""

    strategy: RollingUpdate
    cycle: CycleState
    pod: PodInfo  # This is the new pod that cannot run.
    updated: int = 0
    quota: Shortage | None = None  # This keeps the pod from being created.
    disk: ClaimUse | None = None  # An old pod holds this disk on another node.
    pool_refusals: Sequence[PoolRefusal] = ()
    result: str = DEADLOCK
    later: bool = False  # the update that applies the manifest ends, and this is the one after it
    has_rivals: bool = False  # Pending pods took room that old pods left


class Rollout(NamedTuple):
    certainty: Certainty = Certainty.PROVEN
    stuck: StuckUpdate | None = None


def rollout_of(outcome: Outcome) -> Rollout:
    """Plays the update from the pods that run now, and then the update after it. The replicas must fit."""
    strategy = outcome.workload.rolling_update(len(outcome.pods))
    if strategy is None or not outcome.pods:
        return Rollout()
    running = _running(outcome)
    complete = len(running) == len(outcome.pods)
    first = _update(outcome, strategy, running) if complete else Rollout()
    if first.stuck or (complete and _are_alike(outcome.now.cycle, running)):
        return first
    certainty, stuck = _update(outcome, strategy, list(outcome.now.placed.values()))
    if stuck and not stuck.quota and not stuck.disk and not running and _is_avoidable(outcome):
        return Rollout(least_sure(certainty, Certainty.SAMPLED))
    return Rollout(least_sure(first.certainty, certainty), stuck and stuck._replace(later=complete))


def despite_shortfall(outcome: Outcome) -> str:
    """Returns how an update ends although its replicas do not fit, or an empty string if the question does not arise.

    It can end only where the old pods count for the new pods' spread or affinity.
    """
    template, old = outcome.template, _running(outcome)
    strategy = outcome.workload.rolling_update(len(outcome.pods))
    if outcome.verdict not in (NEVER, BLOCKED) or not outcome.now.left or strategy is None or template.daemon:
        return ""
    if not old or not (template.hard_spreads or template.terms.affinity):
        return ""
    update, orders = _Update(outcome, strategy, old), OtherOrders(outcome.ask.work, 2 * len(outcome.pods))
    return MAY_HANG if any(update.play(choices) is None for choices in orders) else DEADLOCK


def update_behind(outcome: Outcome) -> tuple[Outcome, StuckUpdate] | None:
    """Returns the Deployment's outcome and its stuck update, if these stored pods only wait for its own old pods."""
    state, template = outcome.state, outcome.template
    owners = owners_of(state, template)
    is_deployments = owners[1:] and owners[1].kind == "Deployment"
    stored = stored_owner(state, owners[1], template.namespace) if is_deployments else None
    if stored is None or not (outcome.now.left or outcome.quota):
        return None
    deployment = Deployment({"apiVersion": "apps/v1", "kind": "Deployment", **stored}, template.namespace)
    whole = judge(state, deployment, outcome.ask)
    strategy, running = deployment.rolling_update(len(whole.pods)), _running(whole)
    updated = sum(pod.template.owner == template.owner for pod in running)
    if whole.verdict != FITS or strategy is None or updated == len(running):
        return None
    if len(running) > len(whole.pods) - strategy.unavailable:  # the controller may still remove an old pod
        return None
    pod = outcome.now.left[0] if outcome.now.left else outcome.pods[0]
    return whole, StuckUpdate(strategy, outcome.now.cycle, pod, updated, outcome.quota, None, outcome.pool_refusals)


def _running(outcome: Outcome) -> list[PodInfo]:
    return [pod for pod in outcome.state.on_nodes(outcome.own) if pod.bound and not pod.terminating]


def _update(outcome: Outcome, strategy: RollingUpdate, old: list[PodInfo]) -> Rollout:
    """Plays one update. It is a deadlock if it sticks in the best case and in every other order that is tried."""
    template, ask = outcome.template, outcome.ask
    disks = single_node_disks(outcome.start, outcome.pods[0]) if strategy.unavailable < len(old) else []
    is_plain = not template.daemon and not disks and not resource_quota.is_limited(outcome.start, template)
    update = None
    if is_plain and _are_alike(outcome.now.cycle, old):
        update = None if strategy.unavailable else _Update(outcome, strategy, old)
        if update is None or update.has_place():
            if not ask.risks:
                return Rollout(Certainty.UNEXAMINED)
            if not template.hard_spreads and not template.terms.affinity and not _has_rivals(outcome, old):
                return Rollout()
    update = update or _Update(outcome, strategy, old)
    best_case = BestCase(union(attached_to(update.baseline.state, disk) for disk in disks))
    stuck = update.play(best_case)
    if stuck and not stuck.updated and not stuck.disk and not strategy.unavailable:  # nothing was chosen on the way
        return Rollout(stuck=stuck)
    if stuck is None and not ask.risks:
        return Rollout(Certainty.UNEXAMINED)
    orders = OtherOrders(ask.work, best_case.steps + len(old))
    for choices in orders:
        other = update.play(choices)
        if (either := stuck or other) and not (stuck and other):
            return Rollout(orders.certainty, either._replace(result=MAY_HANG))
    return Rollout(orders.certainty, stuck)


def _are_alike(cycle: CycleState, old: list[PodInfo]) -> bool:
    """Says whether each old pod that goes frees exactly the room that a new one needs."""
    new, nodes = cycle.template, cycle.state.nodes
    terms = [*new.terms.affinity, *new.terms.anti, *(spread.term for spread in new.parsed(spreads_of))]
    if any(requirement.key == TEMPLATE_HASH for term in terms for requirement in term.selector or ()):
        return False
    same = all(
        (other.requests, other.terms[:2], other.parsed(host_ports))
        == (new.requests, new.terms[:2], new.parsed(host_ports))
        for other in {pod.template for pod in old}
    )
    return same and all(nodes.named(pod.node) & cycle.eligible for pod in old)


def _has_rivals(outcome: Outcome, old: list[PodInfo]) -> bool:
    """Says whether some Pending pod could have room on a node that the old pods leave."""
    start = outcome.start
    hosts = list(start.nodes.each(union(start.nodes.named(pod.node) for pod in old)))
    rivals = (template for template in pending_by_template(start) if template.priority >= _least_rival(outcome))
    return any(start.can_preempt(rival) or has_room(start, rival, node) for rival in rivals for node in hosts)


def _least_rival(outcome: Outcome) -> int:
    """Returns the least priority of a pod that could keep room from this workload. A lower one would be preempted."""
    return outcome.template.priority if outcome.template.may_preempt else outcome.start.lowest_priority


class _Update:
    """Holds the cluster with the old pods, and plays their replacement by the new ones."""

    def __init__(self, outcome: Outcome, strategy: RollingUpdate, old: list[PodInfo]) -> None:
        self._strategy, self._old, state = strategy, old, outcome.start.fork()
        self._template = outcome.workload.template(state, NEXT)
        self._new = outcome.workload.pods(state, self._template, "-next")
        for victim in () if old[0].obj else outcome.victims:  # the old pods were placed by preempting these
            state.delete_pod(victim)
        shared = set(self._new[0].claims())  # a pod's own claims go with it, and those that the replicas share stay
        for pod in outcome.now.placed.values():
            for claim in shared & pod.bindings.keys():
                state.bind(claim, pod.bindings[claim])
        for pod in old:
            state.add_pod(pod)
        self.baseline = Baseline(state, least_priority=_least_rival(outcome))

    def has_place(self) -> bool:
        return new_cycle(self.baseline.state, self._template).has_place(self._new[0])

    def play(self, choices: Choices) -> StuckUpdate | None:
        simulation = Simulation(self.baseline, choices, alone=isinstance(choices, BestCase))
        simulation.replaces_victims = choices.ends_slowly
        if self._template.daemon:  # on each node the new pod starts beside the old one
            wanted = simulation.submit(self._new)
            simulation.settle()
        else:
            wanted = self._roll(simulation)
        left = [new for new in map(simulation.latest, wanted) if not new.runs]
        # With no old pod left, it is the order of placement that failed, and the replicas are known to fit.
        is_unlucky = isinstance(choices, BestCase) and not any(pod in simulation.state.pods for pod in self._old)
        if not left or (is_unlucky and left[0].created and not left[0].unattached):
            return None
        return self._stuck(simulation, left[0], len(wanted) - len(left))

    def _roll(self, simulation: Simulation) -> list[WantedPod]:
        strategy, replicas, old = self._strategy, len(self._new), _OldPods(simulation, self._old)
        wanted, starting, unmade = list[WantedPod](), list[WantedPod](), iter(self._new)
        # At first the controller adds new pods and removes old ones at once, so either may take effect first.
        removes = simulation.choices.one_at_a_time
        while True:
            updated, before = len(wanted) - len(starting), (len(old), len(wanted), len(starting))
            if removes:
                old.remove(len(old) + updated - (replicas - strategy.unavailable), self._new[0])
            made = simulation.want(islice(unmade, max(0, replicas + strategy.surge - len(old) - len(wanted))))
            wanted += made
            starting += made
            # The controller answers each pod that starts, without waiting for terminating pods or for new nodes.
            if not simulation.run() and removes:
                simulation.settle()
            old.count_beside([new.pod for new in starting if new.runs])
            starting = [new for new in starting if not new.runs]
            if len(wanted) - len(starting) == replicas or (
                removes and before == (len(old), len(wanted), len(starting))
            ):
                return wanted
            removes = True

    def _stuck(self, simulation: Simulation, new: WantedPod, updated: int) -> StuckUpdate:
        state = simulation.state.fork()
        for wanted in simulation.queue.waiting_of(self._template):
            state.remove_pod(wanted.pod)
        cycle, quota = new_cycle(state, self._template), new.refusal if isinstance(new.refusal, Shortage) else None
        cycle.added.update(pod.node for pod in (*self._old, *state.pods.of(self._template)) if pod in state.pods)
        if quota:
            quota = resource_quota.shortage(state, [new.pod]) or quota
        refusals = [] if quota or new.unattached else from_pools(cycle, [new.pod])[1]
        has_rivals = any(other.pod.node for other in simulation.retried())
        return StuckUpdate(
            self._strategy, cycle, new.pod, updated, quota, new.unattached, refusals, has_rivals=has_rivals
        )


class _OldPods:
    """Removes old pods as the controller does, starting on the nodes that have the most of the Deployment's pods."""

    def __init__(self, simulation: Simulation, pods: list[PodInfo]) -> None:
        self._simulation, self._on_node = simulation, Counter(pod.node for pod in pods)
        self._ranks: dict[PodInfo, int] = {}
        self._by_rank: dict[int, dict[PodInfo, None]] = {}
        self._by_node: dict[str, list[PodInfo]] = {}
        for pod in simulation.choices.order(pods):
            self._by_node.setdefault(pod.node, []).append(pod)
            self._rank(pod)

    def __len__(self) -> int:
        return len(self._ranks)

    def count_beside(self, pods: list[PodInfo], delta: int = 1) -> None:
        """Records that pods of the Deployment have come to their nodes (1), or have left them (-1)."""
        for pod in pods:
            self._on_node[pod.node] += delta
        for node in dict.fromkeys(pod.node for pod in pods):
            for old in filter(self._ranks.__contains__, self._by_node.get(node, ())):
                self._forget(old)
                self._rank(old)

    def remove(self, count: int, new: PodInfo) -> None:
        simulation, removed = self._simulation, []
        for _ in range(min(count, len(self))):
            equals = list(islice(reversed(self._by_rank[max(self._by_rank)]), _LOOKED_AT))
            is_lucky = isinstance(simulation.choices, BestCase) and len(equals) > 1
            removed.append(pod := self._whose_going_helps(equals, new) if is_lucky else equals[0])
            self._forget(pod)
            if pod in simulation.state.pods:
                simulation.delete(pod, replace=False)
        self.count_beside(removed, -1)

    def _whose_going_helps(self, equals: list[PodInfo], new: PodInfo) -> PodInfo:
        cycle = self._simulation.queue.cycle(new.template)
        for pod in equals:
            cycle.remove_pod(pod)
            helps = cycle.has_place(new)
            cycle.add_pod(pod)
            if helps:
                return pod
        return equals[0]

    def _rank(self, pod: PodInfo) -> None:
        self._ranks[pod] = rank = self._on_node[pod.node]
        self._by_rank.setdefault(rank, {})[pod] = None

    def _forget(self, pod: PodInfo) -> None:
        del self._by_rank[rank := self._ranks.pop(pod)][pod]
        if not self._by_rank[rank]:
            del self._by_rank[rank]


def _is_avoidable(outcome: Outcome) -> bool:
    """Says whether the replicas could have been placed so as to leave room for one more."""
    cycle, nodes, template = outcome.now.cycle, outcome.state.nodes, outcome.template
    keys = [key for proof in cycle.proofs for key in proof.bounds(outcome.pods[:1]).one_per_domain]
    if template.daemon or not (
        len(keys) + len(template.hard_spreads) > 1 or is_partner(cycle.state, template, template)
    ):
        return False
    for key in keys:  # the usual case: no placement makes more domains
        if not cycle.eligible & ~nodes.with_key(key) and nodes.count_domains(key, cycle.eligible) <= len(outcome.pods):
            return False
    pods = [*outcome.pods, PodInfo("one-more", template, outcome.pods[0].mounts)]
    return not place_all(new_cycle(outcome.start.fork(), template), pods, PlacementOptions()).left
