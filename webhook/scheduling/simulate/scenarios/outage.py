"""Plays nodes going silent, and the controllers settling with the Node objects still there (nodelifecycle)."""

from collections import Counter
from collections.abc import Iterator
from enum import Enum, auto
from typing import NamedTuple

from webhook.model.paths import dig
from webhook.policy.scheduling import Taint
from webhook.scheduling.controllers.ownership import WorkloadKey, key_of_workload, stored_owner
from webhook.scheduling.simulate.baseline import Baseline
from webhook.scheduling.simulate.controllers import REPLACE_AT_ONCE
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.simulate.verdict.outcome import UNKNOWN
from webhook.scheduling.simulate.wanted import WantedPod
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NOT_READY, UNREACHABLE, NodeIndex, NodeSet, union
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo

RECOVERS, DEGRADED, DOWN = "recovers", "degraded", "down"
_EVICTING = Taint(UNREACHABLE, "", "NoExecute")
_UNHEALTHY_SHARE, _LARGE_ZONE = 0.55, 50  # the controller manager's defaults


class Unreplaced(Enum):
    """Lists the reasons why a lost pod gets no successor."""

    NO_CONTROLLER = auto()
    DAEMON = auto()
    TOLERATES = auto()
    NOT_EVICTED = auto()
    STATEFUL = auto()
    JOB_WAITS = auto()
    JOB_FAILS = auto()
    OPERATOR = auto()  # An operator decides, so the pod may get one after all.
    PREEMPTED = auto()


class Loss(NamedTuple):
    """Records what an outage does to one workload."""

    key: WorkloadKey
    replicas: int
    surviving: int
    running: int
    unreplaced: list[tuple[PodInfo, Unreplaced]]  # each with the reason
    successors: list[WantedPod]

    @property
    def verdict(self) -> str:
        if any(new.uncertainty for new in self.successors) or any(
            why == Unreplaced.OPERATOR for _, why in self.unreplaced
        ):
            return UNKNOWN
        return RECOVERS if self.running >= self.replicas else DEGRADED if self.running else DOWN


class ReplicaCounts(NamedTuple):
    """Counts each workload's pods before the outage."""

    keys: dict[TemplateInfo, WorkloadKey]
    active: Counter[WorkloadKey]
    running: Counter[WorkloadKey]
    idle: set[PodInfo]  # These pods have a node, but it is unreachable already, or another node has their disk.

    @classmethod
    def of(cls, baseline: Baseline) -> "ReplicaCounts":
        state = baseline.state
        counts = cls({}, Counter(), Counter(), {*_pods_on(state, state.nodes.unreachable), *baseline.unattached})
        for template in state.pods.templates():
            if template.owner and not template.terminating and not template.ended:
                pods = state.pods.of(template)
                key = counts.keys[template] = key_of_workload(state, next(iter(pods)))
                counts.active[key] += len(pods)
                counts.running[key] += sum(pod not in counts.idle for pod in state.on_nodes(pods))
        return counts


def outage(simulation: Simulation, before: ReplicaCounts, dead: NodeSet, zone: str) -> list[Loss]:
    """Takes the dead nodes down, and returns each workload's loss.

    `zone` is the zone that is lost as a whole, if any.
    """
    state = simulation.baseline.state
    spared = _not_evicted(state.nodes, dead)
    simulation.include_unattached()
    simulation.queue.closed, simulation.lost_zone = dead, zone
    simulation.taint(dead, _EVICTING._replace(effect="NoSchedule"))
    simulation.taint(dead & ~spared, _EVICTING)
    lost: dict[WorkloadKey, list[tuple[PodInfo, Unreplaced | WantedPod]]] = {}
    for pod in _pods_on(state, dead):
        why = _why_not_replaced(state, pod.template, evicted=not spared & state.nodes.named(pod.node))
        if why in (Unreplaced.DAEMON, Unreplaced.TOLERATES, Unreplaced.NOT_EVICTED):
            simulation.stop(pod)
            successor = None
        else:
            successor = simulation.delete(pod, replace=why is None)
        key = before.keys.get(pod.template) or key_of_workload(state, pod)
        lost.setdefault(key, []).append((pod, successor or why or Unreplaced.NO_CONTROLLER))
    simulation.settle()
    for victim, successor in (pair for done in simulation.preempted for pair in done.successors.items()):
        if victim in state.pods and not victim.terminating:  # Any other victim is a successor, and is counted as one.
            key = before.keys.get(victim.template) or key_of_workload(state, victim)
            lost.setdefault(key, []).append((victim, successor or Unreplaced.PREEMPTED))
    late = Counter(
        before.keys.get(other.pod.template) for other in simulation.retried() if simulation.latest(other).runs
    )
    return [_loss(simulation, before, key, lost[key], late[key]) for key in sorted(lost)]


def _pods_on(state: ClusterState, nodes: NodeSet) -> Iterator[PodInfo]:
    """Returns the nodes' pods, sorted so that a workload's come together.

    Static pods belong to no workload, and are left out.
    """
    pods = [pod for node in state.nodes.each(nodes) for pod in state.pods.on(node.name) if not pod.terminating]
    return (pod for pod in sorted(pods, key=lambda pod: pod.key) if pod.template.daemon or not pod.template.permanent)


def _why_not_replaced(state: ClusterState, template: TemplateInfo, *, evicted: bool) -> Unreplaced | None:
    owner = template.owner
    if template.daemon:
        return Unreplaced.DAEMON
    if template.parsed(_stays_for_ever):
        return Unreplaced.TOLERATES
    if not evicted:
        return Unreplaced.NOT_EVICTED
    if owner is None or owner.kind == "StatefulSet":
        return Unreplaced.STATEFUL if owner else Unreplaced.NO_CONTROLLER
    if owner.kind not in REPLACE_AT_ONCE:
        return Unreplaced.OPERATOR
    waits = owner.kind == "Job" and dig(stored_owner(state, owner, template.namespace), "spec", "podReplacementPolicy")
    return Unreplaced.JOB_WAITS if waits == "Failed" else None


def _stays_for_ever(template: TemplateInfo) -> bool:
    """Says whether the pod is never evicted. The controller goes by the first toleration that covers the taint."""
    covering = next((toleration for toleration in template.tolerations if toleration.covers(_EVICTING)), None)
    return covering is not None and covering.seconds is None


def _not_evicted(nodes: NodeIndex, dead: NodeSet) -> NodeSet:
    """Returns the dead nodes from which nothing is evicted.

    If most of a small zone is down, or every node is, the controller suspects the network.
    """
    down = dead | union(tainted for taint, tainted in nodes.taints.items() if taint.key in (NOT_READY, UNREACHABLE))
    if down == nodes.all:
        return dead
    spared = 0
    for zone in nodes.zones().values():
        size, failed = zone.bit_count(), (zone & down).bit_count()
        if 2 < failed < size <= _LARGE_ZONE and failed >= _UNHEALTHY_SHARE * size:
            spared |= zone & dead
    return spared


def _loss(
    simulation: Simulation,
    before: ReplicaCounts,
    key: WorkloadKey,
    lost: list[tuple[PodInfo, Unreplaced | WantedPod]],
    late: int,
) -> Loss:
    state, first = simulation.baseline.state, lost[0][0]
    unreplaced = [(pod, why) for pod, why in lost if isinstance(why, Unreplaced)]
    successors = [simulation.latest(new) for _, new in lost if isinstance(new, WantedPod)]
    if first.template.owner is None:
        return Loss(key, 1, 0, 0, unreplaced, [])
    if simulation.controllers.has_failed(first.template):
        return Loss(key, before.active[key], 0, 0, [(pod, Unreplaced.JOB_FAILS) for pod, _ in lost], [])
    surviving = before.running[key] - sum(pod not in before.idle for pod, _ in lost)
    running = surviving + late + sum(new.runs and not new.uncertainty for new in successors)
    asked = None if first.template.made_for else dig(state.get(key.kind, key.name, key.namespace), "spec", "replicas")
    replicas = asked if type(asked) is int else before.active[key]
    if first.template.daemon and surviving:  # it wants no pod on a node that is down
        replicas -= sum(why == Unreplaced.DAEMON for _, why in unreplaced)
    # More than it asks for may run while it scales down or rolls.
    return Loss(key, replicas, min(surviving, replicas), min(running, replicas), unreplaced, successors)
