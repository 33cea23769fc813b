"""Plays one plan in one order: nodes are added, manifests applied, nodes drained, the peak comes and a zone is lost."""

from collections import Counter
from collections.abc import Mapping, Sequence
from enum import Enum, auto

from webhook.model.cluster import Key
from webhook.policy.scheduling import Taint
from webhook.scheduling.controllers.ownership import WorkloadKey, key_of_workload
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.simulate.baseline import Baseline
from webhook.scheduling.simulate.capacity.demand import Demand
from webhook.scheduling.simulate.capacity.growth import helpful_models
from webhook.scheduling.simulate.capacity.orders import Order
from webhook.scheduling.simulate.capacity.question import CapacityQuestion, Plan
from webhook.scheduling.simulate.controllers import stateful_set_of
from webhook.scheduling.simulate.scenarios.drain import (
    MOVES,
    STAYS,
    Evictions,
    NodeDrain,
    awaits_kubelet,
    delete_remaining,
    pods_to_drain,
)
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.simulate.wanted import WantedPod
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import UNREACHABLE, NodeSet, union
from webhook.scheduling.state.pods import PodInfo

_DOWN = Taint(UNREACHABLE, "", "NoSchedule")
_LOTS = 60


class Phase(Enum):
    PENDING = auto()  # the pods that are Pending now
    APPLY = auto()
    DRAIN = auto()
    IDLE = auto()
    PEAK = auto()
    ZONE = auto()


Excused = Mapping[tuple[Phase, WorkloadKey], int]  # how many pods of a workload no node would help


class PlanFailure(Exception):
    """A play ended with pods that do not run. Nodes may be added to its simulation, but not to its `state`."""

    def __init__(
        self, phase: Phase, simulation: Simulation, waiting: Sequence[WantedPod], nodes: Sequence[NodeDrain] = ()
    ) -> None:
        self.phase, self.simulation, self.waiting = phase, simulation, waiting
        self.nodes = nodes  # those whose drain went wrong
        self.zone, self.state = simulation.lost_zone, simulation.state.fork()
        self.pods = {wanted: wanted.pod for wanted in waiting}  # as they were then

    def by_workload(self) -> dict[WorkloadKey, list[WantedPod]]:
        found: dict[WorkloadKey, list[WantedPod]] = {}
        for wanted in self.waiting:
            found.setdefault(key_of_workload(self.simulation.state, wanted.pod), []).append(wanted)
        return found


class PlanPlay:
    """Making one plays it. `failure` is None if every pod ran."""

    def __init__(self, question: CapacityQuestion, plan: Plan, order: Order, excused: Excused) -> None:
        self._question, self._plan, self._order, self._excused = question, plan, order, excused
        self.choices = order.choices()
        self.state = question.state  # as it ended, before any zone was lost
        self.placed: list[WantedPod] = []
        self.drains: list[NodeDrain] = []
        self.beyond_room: set[WorkloadKey] = set()  # no node would bring back all that they lose with some zone
        self._leaving = union(map(question.state.nodes.named, plan.remove))
        self.failure: PlanFailure | None = None
        try:
            self._play()
        except PlanFailure as failure:
            self.failure = failure.with_traceback(None)

    def _play(self) -> None:
        demands, drains_first = self._question.demands, self._order.drains_first
        self._add_nodes()
        # A manifest may make room, so one that changes running pods is always applied before the drains.
        is_late = drains_first and not any(demand.own_pods(self.state) for demand in demands.applied)
        self._demand(Phase.APPLY, () if is_late else demands.applied)
        self._demand(Phase.PEAK, () if drains_first else demands.peak)
        if self._plan.remove:
            (self._force if self._plan.is_forced else self._drain)()
        self._demand(Phase.APPLY, demands.applied if is_late else ())
        for demand in demands.idle:
            self._one_pod(demand)
        self._demand(Phase.PEAK, demands.peak if drains_first else ())
        zones = self.state.nodes.zones() if self._question.survives_zone else {}
        for zone in filter(None, zones):
            self._lose(zone, zones[zone])

    def _simulation(self) -> Simulation:
        """Each phase has a baseline of its own, since budgets count the pods that the one before has made."""
        first = self._question.baseline
        simulation = Simulation(first if self.state is first.state else Baseline(self.state, first), self.choices)
        simulation.has_autoscaler = False
        return simulation

    def _add_nodes(self) -> None:
        simulation = self._simulation()
        if self._plan.is_forced:  # what is Pending must not count on the nodes that are retired
            simulation.cordon(self._leaving)
        if self._plan.add:
            simulation.add_nodes(self._plan.add)
        simulation.queue.retry_all()
        simulation.settle()
        self.placed += simulation.retried()
        replaced = {pod.key for demand in self._question.demands.applied for pod in demand.changes(self.state)[0]}
        waiting = [wanted for wanted in simulation.waiting() if wanted.created and wanted.pod.key not in replaced]
        self._end(Phase.PENDING, simulation, waiting)

    def _demand(self, phase: Phase, demands: Sequence[Demand]) -> None:
        if not demands:
            return
        simulation = self._simulation()
        for demand in self.choices.order(demands):
            gone, made = demand.changes(simulation.state)
            for pod in gone:
                if pod.node:
                    simulation.delete(pod, replace=False)
                else:
                    simulation.queue.withdraw_pending(pod)
            if gone:
                simulation.settle()
            self.placed += simulation.want(made)
            if self.choices.one_at_a_time:
                simulation.run()
        simulation.settle()
        self._end(phase, simulation, _newly_waiting(simulation))

    def _one_pod(self, demand: Demand) -> None:
        pod = demand.next_pod(self.state)
        self.choices.steps += 1
        if not new_cycle(self.state.fork(), demand.template).has_place(pod):
            simulation, state = self._simulation(), self.state
            simulation.want([pod])
            simulation.settle()
            self._end(Phase.IDLE, simulation, _newly_waiting(simulation))
            self.state = state

    def _drain(self) -> None:
        simulation, played = self._simulation(), []
        simulation.include_unattached()
        if self._order.cordons_first:
            simulation.cordon(self._leaving)
        for name in self._plan.remove:
            node = simulation.state.nodes.named(name)
            if node & ~simulation.state.nodes.cordoned:
                simulation.cordon(node)
            played.append(Evictions(simulation, name))
            if self._order.deletes_each and not played[-1].hangs:
                played[-1].delete_returned()
                simulation.remove_nodes(node)
                simulation.settle()
        self.drains = [evictions.result() for evictions in played]
        if failed := [drain for drain in self.drains if not is_harmless(self.state, drain)]:
            raise PlanFailure(Phase.DRAIN, simulation, _newly_waiting(simulation), failed)
        self._remove_nodes(simulation)

    def _force(self) -> None:
        simulation = self._simulation()
        pods = [pod for name in self._plan.remove for pod in self.choices.order(pods_to_drain(self.state, name))]
        for lot in _in_lots([pod for pod in pods if not pod.template.permanent]):
            for pod in lot:
                if pod in simulation.state.pods:
                    simulation.delete(pod)
            if self._plan.add and self.choices.one_at_a_time:
                simulation.run()
        self._remove_nodes(simulation)

    def _remove_nodes(self, simulation: Simulation) -> None:
        simulation.settle()
        leaving = self._leaving & simulation.state.nodes.all
        for name in simulation.state.nodes.names(leaving):
            delete_remaining(simulation, name)
        simulation.remove_nodes(leaving)
        simulation.settle()
        self._end(Phase.DRAIN, simulation, _newly_waiting(simulation))

    def _lose(self, zone: str, dead: NodeSet) -> None:
        """Every pod is replaced, as happens to a StatefulSet's too once someone deletes the dead nodes' pods."""
        simulation = self._simulation()
        simulation.lost_zone = zone
        simulation.taint(dead, _DOWN)
        pods = [pod for name in self.state.nodes.names(dead) for pod in pods_to_drain(self.state, name)]
        for pod in self.choices.order([pod for pod in pods if not pod.template.permanent]):
            simulation.delete(pod)
        simulation.queue.closed = dead
        simulation.settle()
        waiting = _newly_waiting(simulation)
        models = [model for model in self._question.models if model.labels.get(self.state.nodes.zone_key) != zone]
        helped = helpful_models(simulation.state, waiting, models)
        if lacking := [w for w in helped if (Phase.ZONE, key_of_workload(self.state, w.pod)) not in self._excused]:
            raise PlanFailure(Phase.ZONE, simulation, lacking)
        self.beyond_room.update(key_of_workload(self.state, wanted.pod) for wanted in waiting)

    def _end(self, phase: Phase, simulation: Simulation, waiting: list[WantedPod]) -> None:
        leaving = set(self._plan.remove)
        waiting = [wanted for wanted in waiting if wanted.pod.only_node not in leaving]
        keys = [key_of_workload(simulation.state, wanted.pod) for wanted in waiting]
        over = {key for key, count in Counter(keys).items() if count > self._excused.get((phase, key), 0)}
        if over:
            raise PlanFailure(
                phase, simulation, [wanted for wanted, key in zip(waiting, keys, strict=True) if key in over]
            )
        self.state = simulation.state


def is_harmless(state: ClusterState, drain: NodeDrain) -> bool:
    """Budgets that were not read do not count here. They could only hold a drain, and the report says so."""
    is_known = state.listed("Pod") and not awaits_kubelet(state, drain.name)
    return is_known and all(result.outcome in (MOVES, STAYS) for result in drain.pods)


def _in_lots(pods: Sequence[PodInfo]) -> list[list[PodInfo]]:
    """Groups the pods that are deleted together, since every run in between looks at all the pods that wait.

    A StatefulSet's members are never in one lot, because they come back only in the order of their ordinals.
    """
    size, lots, last_lot = 1 + len(pods) // _LOTS, dict[int, list[PodInfo]](), dict[Key, int]()
    for number, pod in enumerate(pods):
        lot = number // size
        if key := stateful_set_of(pod):
            lot = last_lot[key] = max(lot, last_lot.get(key, -1) + 1)
        lots.setdefault(lot, []).append(pod)
    return [lots[lot] for lot in sorted(lots)]


def _newly_waiting(simulation: Simulation) -> list[WantedPod]:
    return [wanted for wanted in simulation.waiting() if not wanted.was_waiting]
