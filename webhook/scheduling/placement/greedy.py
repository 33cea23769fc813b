"""Places replicas one at a time, roughly as the scheduler would."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from webhook.scheduling.framework.cycle import CycleState, rank
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo, NodeSet, union
from webhook.scheduling.state.pods import PodInfo

_LOAD_BANDS = 20

Placed = dict[PodInfo, PodInfo]  # each replica, and the same on its node


class PlacementOptions(NamedTuple):
    """Says which of the passing nodes to take, and how hard to try."""

    current_nodes: Mapping[str, NodeInfo] = {}  # where each replica runs now, by its name
    ordered: bool = False  # no replica is placed until all before it are
    realistic: bool = False  # follow the scores and the load, since other workloads must live with the choice
    all_or_nothing: bool = False  # all that is asked is whether every replica fits


def greedy(cycle: CycleState, pods: Sequence[PodInfo], options: PlacementOptions, within: NodeSet) -> Placed:
    chooser, opens_nodes = _Chooser(cycle, options, within), cycle.opens_nodes
    placed: Placed = {}
    waiting = list(pods)
    if not options.ordered:  # those that run come first, so that the ones left over are those that really are Pending
        waiting.sort(key=lambda pod: (pod.name not in options.current_nodes, cycle.pinned(pod).bit_count()))
    while waiting:
        stuck: list[PodInfo] = []
        failed: set[int] = set()  # These are the shapes of the replicas that have failed.
        for count, pod in enumerate(waiting):
            if count % 32 == 0:
                cycle.state.tick()
            if cycle.shape(pod) not in failed and (node := chooser.choose(pod)):
                placed[pod] = cycle.place(pod, node)
                if opens_nodes:
                    failed.clear()
            elif options.ordered:
                return placed
            else:
                stuck.append(pod)
                failed.add(cycle.shape(pod))
        waiting = stuck if len(stuck) < len(waiting) and opens_nodes else []
    return placed


def free_share(state: ClusterState, node: NodeInfo) -> float:
    """Returns the share of a node's CPU and memory that is free, from 0 to 1, as the LeastAllocated score does."""
    cpu, memory = (state.free(node, name) / (node.capacity(name) or 1) for name in ("cpu", "memory"))
    return max(0, (cpu + memory) / 2)


def load_bands(state: ClusterState, nodes: NodeSet) -> list[NodeSet]:
    """Returns the nodes in a few sets by their load, with the least loaded first."""
    bands = [0] * (_LOAD_BANDS + 1)
    for node in state.nodes.each(nodes):
        bands[round(_LOAD_BANDS * (1 - free_share(state, node)))] |= node.bit
    return list(filter(None, bands))


class _Chooser:
    """Chooses a node by its score, then by having no replica yet, and then by the least load."""

    def __init__(self, cycle: CycleState, options: PlacementOptions, within: NodeSet) -> None:
        self._cycle, self._options, self._within = cycle, options, within
        self._start = cycle.state.fork() if options.realistic else cycle.state
        self._full: dict[int, NodeSet] = {}  # By shape, these nodes have no room. They seldom gain any.
        self._visited: NodeSet = 0
        self._orders: tuple[list[NodeSet], list[NodeSet]] | None = None

    def choose(self, pod: PodInfo) -> NodeInfo | None:
        cycle, shape = self._cycle, self._cycle.shape(pod)
        full = self._full.get(shape, 0)
        candidates = cycle.candidates(pod) & self._within & ~full
        current = self._options.current_nodes.get(pod.name)
        if current and current.bit & candidates and cycle.fits(pod, current):
            return current
        chosen, misses = None, 0
        for part in self._in_order(candidates):
            while chosen is None and (left := part & ~full):
                node = cycle.state.nodes.first(left)
                if cycle.fits(pod, node):
                    chosen, self._visited = node, self._visited | node.bit
                else:
                    full, misses = full | node.bit, misses + 1
                    if misses % 32 == 0:
                        cycle.state.tick()
                        full |= cycle.ruled_out(pod) if misses == 32 else 0
            if chosen:
                break
        self._full[shape] = full
        return chosen

    def _in_order(self, candidates: NodeSet) -> Iterator[NodeSet]:
        plain = not self._options.realistic or not candidates & (candidates - 1)
        tiers, bands = ([candidates], [candidates]) if plain else self._preferences()
        for tier in tiers:
            if nodes := candidates & tier:
                fresh, visited = nodes & ~self._visited, nodes & self._visited
                yield from (fresh & band for band in bands)
                self._visited &= ~nodes  # each of them has a replica, so a new round begins
                yield from (visited & band for band in bands)

    def _preferences(self) -> tuple[list[NodeSet], list[NodeSet]]:
        if self._orders is None:
            cycle = self._cycle
            scores = rank(self._start, cycle.template, cycle.profile, cycle.eligible)
            tiers = [union(score.node.bit for score in same) for _, same in groupby(scores, lambda score: score.total)]
            self._orders = tiers, load_bands(cycle.state, cycle.eligible)
        return self._orders
