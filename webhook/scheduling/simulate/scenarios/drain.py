"""Drains nodes as `kubectl drain` does, or replaces them one at a time as an upgrade does."""

from collections.abc import Callable, Sequence
from operator import attrgetter
from typing import NamedTuple

from webhook.scheduling.simulate import budgets
from webhook.scheduling.simulate.drain_filters import (
    ending_with_finalizers,
    foreign_finalizers,
    is_evicted,
    is_overdue,
    stays_with_node,
)
from webhook.scheduling.simulate.eviction import RefusedEviction
from webhook.scheduling.simulate.operators import Operators, Reliance
from webhook.scheduling.simulate.scale_up.new_nodes import copy_of
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.simulate.verdict.outcome import UNKNOWN
from webhook.scheduling.simulate.wanted import WantedPod
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import union
from webhook.scheduling.state.pods import PodInfo

DRAINS, STRANDS, HANGS = "drains", "strands", "hangs"
MOVES, PENDING, HELD, LOST, STAYS = "moves", "pending", "held", "lost", "stays"


class PodOutcome(NamedTuple):
    """Records what becomes of one pod in a drain."""

    pod: PodInfo
    outcome: str
    refusal: RefusedEviction | None = None
    successor: WantedPod | None = None
    # If this is set, the pod is on another node, and makes way for the preemptor's successor.
    preemptor: PodInfo | None = None
    finalizers: tuple[str, ...] = ()  # If there are any, they are why the pod is held or unknown.
    relies_on: Reliance | None = None


class NodeDrain(NamedTuple):
    """Records what becomes of one node's pods."""

    name: str
    verdict: str
    pods: list[PodOutcome]


Script = Callable[[Simulation], list[NodeDrain]]  # it plays one or more drains


def drain(simulation: Simulation, names: Sequence[str]) -> list[NodeDrain]:
    """Cordons all the nodes, and drains them in turn. If one hangs, the rest are played as if kubectl had timed out."""
    simulation.include_unattached()
    simulation.cordon(union(map(simulation.state.nodes.named, names)))
    return [evictions.result() for evictions in [Evictions(simulation, name) for name in names]]


def upgrade(
    simulation: Simulation, names: Sequence[str], surge: int, progress: Callable[[int], None]
) -> list[NodeDrain]:
    """Drains each node and replaces it by an empty one like it, until a drain hangs.

    `surge` is how many of the replacements are there ahead of time. With none, a node's comes only once it has gone.
    """
    nodes, done, added = simulation.state.nodes, [], 0
    simulation.include_unattached()
    copies = [copy_of(nodes, nodes.by_name[name]) for name in names]

    def add(until: int) -> None:
        nonlocal added
        if copies[added:until]:
            simulation.add_nodes(copies[added:until])
            added = until
        simulation.settle()

    for position, name in enumerate(names):
        progress(position)
        add(position + surge)
        simulation.cordon(nodes.named(name))
        done.append(Evictions(simulation, name))
        if done[-1].hangs:
            break
        done[-1].delete_returned()
        for wanted in simulation.waiting():
            wanted.outwaited_its_node = True
        simulation.remove_nodes(nodes.named(name))
        add(position + 1)
    return [evictions.result() for evictions in done]


def pods_to_drain(state: ClusterState, name: str) -> list[PodInfo]:
    """Returns a node's pods, apart from those that are terminating and so need no eviction."""
    return sorted((pod for pod in state.pods.on(name) if not pod.terminating), key=attrgetter("key"))


def verdict_of(state: ClusterState, pods: Sequence[PodOutcome]) -> str:
    outcomes = {pod.outcome for pod in pods}
    if HELD in outcomes:
        return HANGS
    unseen = budgets_unseen(state, pods)
    # A list made by kubectl cannot show that it has no budgets. It does show a replacement with nowhere to go.
    if PENDING in outcomes and not (unseen and state.cluster.format):
        return STRANDS
    return UNKNOWN if unseen or UNKNOWN in outcomes or not state.listed("Pod") else DRAINS


def awaits_kubelet(state: ClusterState, name: str) -> bool:
    """Says whether the node is unreachable, and has pods whose end kubectl would wait for."""
    is_silent = state.nodes.unreachable & state.nodes.named(name)
    return bool(is_silent) and any(is_evicted(state, pod) for pod in state.pods.on(name))


def budgets_unseen(state: ClusterState, pods: Sequence[PodOutcome]) -> bool:
    if state.listed(budgets.KIND):
        return False
    leaving = (drained.pod for drained in pods if drained.outcome != STAYS or is_evicted(state, drained.pod))
    return any(not state.listed(budgets.KIND, pod.template.namespace) for pod in leaving)


class Evictions:
    """Evicts the pods of a cordoned node. kubectl asks again and again, so a pod is held only once nothing moves."""

    def __init__(self, simulation: Simulation, name: str) -> None:
        self._simulation, self._name = simulation, name
        self._pods = pods_to_drain(simulation.state, name)
        self._successors: dict[PodInfo, WantedPod | None] = {}
        self._refusals: dict[PodInfo, RefusedEviction] = {}
        self._operators, state = Operators(simulation), simulation.state
        self._left = simulation.choices.order([pod for pod in self._pods if is_evicted(state, pod)])
        self._ending = {pod: HELD if is_overdue(state, pod) else UNKNOWN for pod in ending_with_finalizers(state, name)}
        earlier = len(simulation.preempted)
        self._end_terminating_pods()
        while self._evict_all_that_may_go() | simulation.settle():
            pass
        self._preempted = simulation.preempted[earlier:]

    @property
    def hangs(self) -> bool:
        return bool(self._left) or HELD in self._ending.values()

    def delete_returned(self) -> None:
        """Deletes the pods that have come back, and follows their next successors instead."""
        origins = {self._simulation.latest(new).pod: pod for pod, new in self._successors.items() if new}
        for pod, successor in delete_remaining(self._simulation, self._name).items():
            self._successors[origins.get(pod, pod)] = successor

    def result(self) -> NodeDrain:
        simulation, pods = self._simulation, list(map(self._told, self._pods))
        pods += [PodOutcome(pod, outcome, finalizers=foreign_finalizers(pod)) for pod, outcome in self._ending.items()]
        for preemptor, _, successors in self._preempted:
            for victim, successor in successors.items():
                if (
                    victim in simulation.baseline.state.pods and not victim.terminating
                ):  # Any other victim is reported as some pod's successor.
                    is_lost = not victim.template.owner or simulation.controllers.has_failed(victim.template)
                    last = successor and simulation.latest(successor)
                    cause = preemptor.predecessor or preemptor.pod
                    pods.append(PodOutcome(victim, LOST if is_lost else _outcome(last), None, last, cause))
        verdict = verdict_of(simulation.state, pods)
        if verdict == DRAINS and awaits_kubelet(simulation.baseline.state, self._name):
            verdict = UNKNOWN
        return NodeDrain(self._name, verdict, pods)

    def _end_terminating_pods(self) -> None:
        for pod in list(self._simulation.state.pods.on(self._name)):
            if pod.terminating and self._ending.get(pod) != HELD:
                self._simulation.queue.delete_pod(pod)

    def _evict_all_that_may_go(self) -> bool:
        simulation, before = self._simulation, len(self._left)
        for pod in list(self._left):
            if pod not in simulation.state.pods:  # it was preempted by a pod that tolerates the cordon
                self._successors[pod] = next(p.successors[pod] for p in simulation.preempted if pod in p.successors)
            elif refusal := self._operators.refusal_of(pod):
                self._refusals[pod] = refusal
                continue
            elif not stays_with_node(simulation.state, pod):
                self._successors[pod] = simulation.delete(pod, replace=not pod.template.daemon)
            self._left.remove(pod)
            if simulation.choices.one_at_a_time:
                simulation.run()
        return len(self._left) < before

    def _told(self, pod: PodInfo) -> PodOutcome:
        drained, finalizers = self._outcome_of(pod), foreign_finalizers(pod)
        if finalizers and drained.outcome in (MOVES, LOST, STAYS) and is_evicted(self._simulation.state, pod):
            drained = drained._replace(outcome=UNKNOWN, finalizers=finalizers)
        reliance = self._operators.relied_on.get(pod)
        return drained._replace(relies_on=reliance) if reliance else drained

    def _outcome_of(self, pod: PodInfo) -> PodOutcome:
        if pod in self._left:
            return PodOutcome(pod, HELD, self._refusals[pod])
        if stays_with_node(self._simulation.state, pod):
            return PodOutcome(pod, STAYS)
        if (successor := self._successors[pod]) is None or self._simulation.controllers.has_failed(pod.template):
            return PodOutcome(pod, LOST)
        # In an upgrade a successor may be evicted in its turn, which is reported with that later node.
        last = self._simulation.or_stand_in(successor)
        is_no_worse = last.unattached and pod in self._simulation.baseline.unattached
        return PodOutcome(pod, MOVES if is_no_worse else _outcome(last), None, last)


def delete_remaining(simulation: Simulation, name: str) -> dict[PodInfo, WantedPod | None]:
    """Deletes the pods that tolerate the cordon and are on a drained node, and returns their successors.

    The caller removes the node before it lets the successors be scheduled, or they could come back once more.
    """
    state = simulation.state
    successors = {pod: simulation.delete(pod) for pod in pods_to_drain(state, name) if not stays_with_node(state, pod)}
    for pod in [pod for pod in state.pods.on(name) if pod in simulation.queue.terminating]:
        simulation.queue.delete_pod(pod)
    return successors


def _outcome(successor: WantedPod | None) -> str:
    if successor is None:  # a DaemonSet's pod that was preempted
        return PENDING
    return UNKNOWN if successor.uncertainty else MOVES if successor.runs else PENDING
