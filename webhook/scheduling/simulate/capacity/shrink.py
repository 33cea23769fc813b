"""Which nodes look as if they could go. This drains one after another, and takes back each drain that goes wrong."""

from collections import deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import NamedTuple

from webhook.model.paths import Obj
from webhook.scheduling.simulate.baseline import Baseline
from webhook.scheduling.simulate.capacity.orders import SmallestFirst, size_of
from webhook.scheduling.simulate.capacity.play import Phase, PlanFailure, is_harmless
from webhook.scheduling.simulate.capacity.question import CapacityQuestion, Plan, is_control_plane
from webhook.scheduling.simulate.scale_up.new_nodes import add_nodes
from webhook.scheduling.simulate.scenarios.drain import Evictions, pods_to_drain
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.simulate.work import Work
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo, union
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.volume_affinity import nodes_for

_MARGIN = 50  # one node in so many must still have room for the largest pod, or a drain counts as having had luck
_RESOURCES = ("cpu", "memory")


class ControlPlane(NamedTuple):
    """It runs the cluster."""


class BarePod(NamedTuple):
    """Nothing would make this pod again."""

    pod: PodInfo


class LastForVolume(NamedTuple):
    """No other node that stays can reach this volume's data."""

    volume: Obj


class NoRoom(NamedTuple):
    """No more than `others` nodes have this much of a resource free."""

    pod: PodInfo
    resource: str
    others: int


class HasUnplaced(NamedTuple):
    """None of the models would take this pod."""

    pod: PodInfo


class MoreNeeded(NamedTuple):
    """Nodes just like it are being added."""


class NotTried(NamedTuple):
    """The search had spent its work."""


Hold = ControlPlane | BarePod | LastForVolume | NoRoom | HasUnplaced | MoreNeeded | NotTried | PlanFailure
Ranking = Callable[[ClusterState, NodeInfo], tuple[float, ...]]


def _load(state: ClusterState, node: NodeInfo) -> tuple[float, ...]:
    sizes = [size_of(pod.template) for pod in state.pods.on(node.name) if not pod.template.permanent]
    return tuple(map(sum, zip(*sizes, strict=True))) or (0, 0)


def _by_size(state: ClusterState, node: NodeInfo) -> tuple[float, ...]:
    return *map(node.capacity, _RESOURCES), *_load(state, node)


def _by_count(state: ClusterState, node: NodeInfo) -> tuple[float, ...]:
    return sum(not pod.template.permanent for pod in state.pods.on(node.name)), *_load(state, node)


RANKINGS: Sequence[Ranking] = (_by_size, _load, _by_count)


def fixed_holds(question: CapacityQuestion) -> dict[str, Hold]:
    """Returns the nodes that stay however much room there is."""
    state, holds = question.state, dict[str, Hold]()
    for node in state.nodes.each(question.sized):
        if is_control_plane(node.labels):
            holds[node.name] = ControlPlane()
        elif bare := [pod for pod in pods_to_drain(state, node.name) if pod.template.owner is None]:
            holds[node.name] = BarePod(bare[0])
    return holds


def last_for_volumes(question: CapacityQuestion, plan: Plan) -> dict[str, Hold]:
    """Returns the nodes of the plan that must stay for data, whether or not a pod mounts it now."""
    state, holds = question.state.fork(), dict[str, Hold]()
    add_nodes(state, list({id(model): model for model in plan.add}.values()))
    leaving = union(map(state.nodes.named, plan.remove))
    for volume in state.objects("PersistentVolume") if leaving else ():
        if volume.get("spec", {}).get("claimRef") and (reach := nodes_for(state, volume)) and not reach & ~leaving:
            last = next(name for name in reversed(plan.remove) if state.nodes.named(name) & reach)
            holds[last], leaving = LastForVolume(volume), leaving & ~state.nodes.named(last)
    return holds


def in_turn(state: ClusterState, names: Sequence[str], ranking: Ranking) -> Iterator[str]:
    """Yields the nodes that are out of service, and then the best of whichever zone has the most left."""
    nodes, by_zone = state.nodes, dict[str, deque[NodeInfo]]()
    for node in sorted(map(nodes.by_name.__getitem__, names), key=lambda node: ranking(state, node)):
        if node.bit & nodes.out_of_service:
            yield node.name
        else:
            by_zone.setdefault(nodes.zone_of(node), deque()).append(node)
    while by_zone:
        zone = min(by_zone, key=lambda zone: (-len(by_zone[zone]), ranking(state, by_zone[zone][0])))
        yield by_zone[zone].popleft().name
        if not by_zone[zone]:
            del by_zone[zone]


def drain_in_turn(
    question: CapacityQuestion, state: ClusterState, names: Sequence[str], work: Work, progress: Callable[[str], None]
) -> Mapping[str, Hold]:
    """Returns what holds each of the nodes that could not go. `state` has every pod that is asked for."""
    holds, choices = dict[str, Hold](), SmallestFirst()
    margin = state.nodes.all.bit_count() // _MARGIN
    most_free = _most_free(state, margin)
    for number, name in enumerate(names, 1):
        progress(f"trying to remove {name} ({number:,} of {len(names):,})")
        pods = [pod for pod in pods_to_drain(state, name) if not pod.template.permanent]
        hold = next((NoRoom(pod, r, margin) for r in most_free for pod in pods if _asks(pod, r) > most_free[r]), None)
        if hold or not work.affords(len(pods)):
            holds[name] = hold or NotTried()
            continue
        simulation = Simulation(Baseline(state, question.baseline), choices, alone=True, preempts=False)
        simulation.has_autoscaler, choices.chosen = False, []
        simulation.cordon(state.nodes.named(name))
        drain = Evictions(simulation, name).result()
        work.spend(len(pods))
        if not is_harmless(state, drain):
            holds[name] = PlanFailure(Phase.DRAIN, simulation, simulation.waiting(), [drain])
            choices.take_back()
        else:
            state = simulation.state
            most_free = _most_free(state, margin)
    return holds


def _asks(pod: PodInfo, resource: str) -> int:
    return pod.template.requests.get(resource, 0)


def _most_free(state: ClusterState, margin: int) -> dict[str, int]:
    """Returns, for each resource, an amount that no more than `margin` nodes have more than free."""
    found = {}
    for resource in _RESOURCES if margin else ():  # in a small cluster every drain is played
        levels, found[resource], count = state.free_levels(resource), 0, 0
        for free in sorted(levels, reverse=True):
            if (count := count + (levels[free] & ~state.nodes.cordoned).bit_count()) > margin:
                found[resource] = max(0, free)
                break
    return found
