"""Which nodes to add for the pods that have no place."""

from collections import Counter
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.simulate.scale_up.new_nodes import NewNode, add_nodes, daemons_share
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.simulate.wanted import WantedPod
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.requests import Amounts, add_amounts, is_extended


class Helpful(NamedTuple):
    """The models of which one more node would take a pod, each by its position."""

    now: tuple[int, ...]
    in_time: tuple[int, ...]  # also those that a topology spread opens once other replicas have a place
    is_alone: bool  # the pod keeps its siblings off its node


def helpful_models(
    state: ClusterState, waiting: Sequence[WantedPod], models: Sequence[NewNode]
) -> dict[WantedPod, Helpful]:
    """Leaves out the pods that no new node would take now."""
    return {wanted: found for wanted, found in _models_for(state, waiting, models).items() if found.now}


def models_in_time(state: ClusterState, waiting: Sequence[WantedPod], models: Sequence[NewNode]) -> list[NewNode]:
    """Returns models that would take these pods if their topology spread were in balance."""
    first = {found.in_time[0] for found in _models_for(state, waiting, models).values() if found.in_time}
    return [models[position] for position in sorted(first)]


def _models_for(
    state: ClusterState, waiting: Sequence[WantedPod], models: Sequence[NewNode]
) -> dict[WantedPod, Helpful]:
    pending = [wanted for wanted in waiting if wanted.created and not wanted.pod.node]
    if not pending or not models:
        return {}
    probe, found, known = state.fork(), {}, dict[Hashable, Helpful]()
    nodes, cycle = add_nodes(probe, models), None
    for wanted in pending:
        pod = wanted.pod
        if cycle is None or cycle.template is not pod.template:
            cycle = new_cycle(probe, pod.template)
        if (key := (pod.template, pod.name if pod.mounts else "", pod.only_node)) not in known:
            reach, candidates = cycle.reach() & cycle.pinned(pod), cycle.candidates(pod)
            in_time = tuple(i for i, node in enumerate(nodes) if node.bit & reach and cycle.fits(pod, node))
            known[key] = Helpful(tuple(i for i in in_time if nodes[i].bit & candidates), in_time, cycle.one_per_node)
        found[wanted] = known[key]
    return found


def top_up(simulation: Simulation, waiting: Sequence[WantedPod], models: Sequence[NewNode]) -> list[NewNode]:
    """Adds nodes to the simulation until none would help these pods, or their siblings. Returns the nodes."""
    added: list[NewNode] = []
    owners = {(wanted.pod.template.namespace, wanted.pod.template.owner) for wanted in waiting}
    rooms = [room_of(simulation.state, model) for model in models]
    while helpful := helpful_models(simulation.state, waiting, models):
        more = [models[i] for i in _next_nodes(simulation.state, helpful, models, rooms)]
        simulation.add_nodes(more)
        simulation.choices.steps += len(helpful)
        if not simulation.settle():
            break
        added += more
        waiting = [w for w in simulation.waiting() if (w.pod.template.namespace, w.pod.template.owner) in owners]
    return added


def room_of(state: ClusterState, model: NewNode) -> Amounts:
    """Returns what a new node has left once its DaemonSets' pods run."""
    taken = daemons_share(state, model)
    return {resource: amount - taken.get(resource, 0) for resource, amount in model.allocatable.items()}


def _next_nodes(
    state: ClusterState, helpful: dict[WantedPod, Helpful], models: Sequence[NewNode], rooms: Sequence[Amounts]
) -> list[int]:
    """The pods with the least choice go first, since the others may fit beside them. It errs on the low side."""
    groups: dict[tuple[int, ...], list[WantedPod]] = {}
    for wanted, found in helpful.items():
        groups.setdefault(found.in_time, []).append(wanted)
    zones = Counter({zone: (nodes & ~state.nodes.cordoned).bit_count() for zone, nodes in state.nodes.zones().items()})
    chosen: list[int] = []

    def zone_of(i: int) -> str:
        return models[i].labels.get(state.nodes.zone_key, "")

    for usable in sorted(groups, key=lambda usable: (len(usable), usable)):
        pods = groups[usable]
        alone = Counter(wanted.pod.template.owner for wanted in pods if helpful[wanted].is_alone)
        shares = {i: max([_nodes_filled(pods, rooms[i]), *alone.values()]) for i in usable}
        asked = {resource for wanted in pods for resource in wanted.pod.template.requests}
        cost = {i: (has_unused_devices(rooms[i], asked), -(-shares[i] // 1), *_size(rooms[i])) for i in usable}
        first = min(helpful[pods[0]].now, key=lambda i: (cost[i], zones[zone_of(i)]))
        alike = [i for i in usable if cost[i] == cost[first]]
        count = int(shares[first] - sum(i in usable for i in chosen)) or int(not chosen)
        for _ in range(count):
            chosen.append(min(alike, key=lambda i: zones[zone_of(i)]) if chosen else first)
            zones[zone_of(chosen[-1])] += 1
    return chosen


def _nodes_filled(pods: Sequence[WantedPod], room: Amounts) -> float:
    """By their sum, or by the pods that each take over half a node."""
    total: Amounts = {}
    large: Counter[str] = Counter()
    for wanted in pods:
        add_amounts(total, wanted.pod.template.requests)
        large.update(name for name, amount in wanted.pod.template.requests.items() if 2 * amount > room.get(name, 0))
    return max([*(amount / room[name] for name, amount in total.items() if room.get(name)), *large.values(), 0])


def has_unused_devices(room: Amounts, asked: set[str]) -> bool:
    return any(amount and is_extended(resource) and resource not in asked for resource, amount in room.items())


def _size(room: Amounts) -> tuple[int, int]:
    return room.get("cpu", 0), room.get("memory", 0)
