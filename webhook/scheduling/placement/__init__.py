"""Finds how many replicas fit, by greedy placement, then an upper bound, then a search. It knows no plugin."""

from collections.abc import Sequence
from typing import NamedTuple

from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.placement import search
from webhook.scheduling.placement.greedy import Placed, PlacementOptions, greedy
from webhook.scheduling.placement.upper_bound import UpperBound
from webhook.scheduling.state.nodes import NodeSet
from webhook.scheduling.state.pods import PodInfo


class Placement(NamedTuple):
    """Holds the best placement that was found, and how much better any could be."""

    cycle: CycleState  # its state has the replicas
    placed: Placed
    left: list[PodInfo]
    upper_bound: int  # no more than this many fit
    searched: bool = False  # only the search found this placement, so the scheduler may miss it

    @property
    def proven_short(self) -> bool:
        return self.upper_bound < len(self.placed) + len(self.left)


def place_all(cycle: CycleState, pods: Sequence[PodInfo], options: PlacementOptions) -> Placement:
    everywhere = cycle.state.nodes.all
    placed = greedy(cycle, pods, options, everywhere)
    # If not even one replica has a place, no other order could do better.
    most, searched = len(pods) if placed else 0, False
    if 0 < len(placed) < len(pods):
        first = len(placed)
        best, most = _improve(cycle, pods, options, _undo(cycle, placed))
        placed, searched = {pod: cycle.place(pod, node) for pod, node in best}, len(best) > first
    return Placement(cycle, placed, [pod for pod in pods if pod not in placed], most, searched)


def _improve(
    cycle: CycleState, pods: Sequence[PodInfo], options: PlacementOptions, best: search.Choices
) -> tuple[search.Choices, int]:
    """Returns the best placement that is found, and the most replicas that any placement could hold."""
    upper_bound, most = UpperBound(cycle, pods), len(best)
    bounds = sorted(((upper_bound.within(part), part) for part in _partitions(cycle)), key=lambda entry: -entry[0])
    steps = search.STEPS
    if bounds[0][0] < len(pods):  # it is settled that some replica is left out, so the search only improves the count
        steps = 0 if options.all_or_nothing else steps // 4
    searcher = search.Search(
        cycle, pods, upper_bound.caps, options.ordered, steps // (4 if options.all_or_nothing else 1)
    )
    for bound, part in bounds:
        if bound <= len(best):
            break
        if part != cycle.state.nodes.all:
            best = max(best, _undo(cycle, greedy(cycle, pods, options, part)), key=len)
        best, exact = searcher.improve(best, part, bound)
        most = max(most, len(best) if exact else bound)
    return best, most


def _undo(cycle: CycleState, placed: Placed) -> search.Choices:
    for on_node in reversed(placed.values()):
        cycle.unplace(on_node)
    return [(pod, cycle.state.nodes.by_name[on_node.node]) for pod, on_node in placed.items()]


def _partitions(cycle: CycleState) -> list[NodeSet]:
    """Returns the sets of nodes to search separately, because all replicas must end up within one of them."""
    found = (proof.partitions(cycle.reach()) for proof in cycle.proofs)
    return next(filter(None, found), [cycle.state.nodes.all])
