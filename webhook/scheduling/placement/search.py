"""Searches depth first through every order of placement. If it ends within its steps, no better one exists.

The argument. Every placement is a sequence of steps, each putting one replica on a node that passes at that moment.
The search tries every such step but three kinds, none of which can hide a better result:

- A step that mirrors one already tried. Two replicas of one shape, or two nodes of one class that hold as many
  replicas, can be swapped, and no filter can tell. The filters say what is alike; by default nothing is.
- A step into a state that has been seen. Filters depend on where pods are, not on how they got there.
- Any step from a state whose upper bound cannot beat the best so far.

An example: two replicas that repel each other by zone and by rack, on n1 (zone a, rack a), n2 (a, b) and n3 (b, a).
Greedy takes n1, which shuts out both others, and the upper bound is 2. The three nodes are of three classes. After
n1 the bound for the rest is 0, so that branch ends. After n2, n3 passes, and 2 is reached.
"""

from collections import Counter
from collections.abc import Hashable, Sequence

from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.placement.upper_bound import Caps, UpperBound
from webhook.scheduling.state.nodes import NodeInfo, NodeSet
from webhook.scheduling.state.pods import PodInfo

# A step is about one node or replica looked at. Counting steps, and not time, gives every machine the same verdict.
STEPS = 200_000
_DEPTH = 400

Choices = list[tuple[PodInfo, NodeInfo]]


class Search:
    """Searches for a better placement. It places pods on the cycle itself, and leaves the cycle as it was."""

    def __init__(self, cycle: CycleState, pods: Sequence[PodInfo], caps: Caps, ordered: bool, steps: int) -> None:
        self._cycle, self._pods, self._caps, self._ordered, self._steps = cycle, pods, caps, ordered, steps
        self._spreads = sum(len(proof.bounds(pods[:1]).spreads) for proof in cycle.proofs)
        self._classes: dict[NodeInfo, int] = {}
        self._all_differ = False  # then what a node can take also depends on which replicas it has
        self._path: Choices = []
        self._best: Choices = []
        self._seen: set[Hashable] = set()

    def improve(self, best: Choices, within: NodeSet, bound: int) -> tuple[Choices, bool]:
        """Returns the best placement known, and whether it is proven that these nodes have no better one."""
        self._best, self._seen = best, set()
        if len(best) >= bound or (self._ordered and self._hopeless(list(self._pods), within)):
            return best, True
        if bound > _DEPTH or self._steps <= 0:
            return best, False
        self._classes = self._classes or self._classify()
        self._descend(list(self._pods), within, bound)
        complete = self._steps > 0 and not any(proof.hides_choices(self._pods) for proof in self._cycle.proofs)
        return self._best, len(self._best) >= bound or complete

    def _classify(self) -> dict[NodeInfo, int]:
        cycle = self._cycle
        keys = [key for proof in cycle.proofs if (key := proof.node_key(self._pods))]
        self._all_differ = len(keys) < len(cycle.filters)
        pinned = set(map(cycle.pinned, self._pods))
        classes: dict[Hashable, int] = {}

        def mark(node: NodeInfo) -> Hashable:
            if self._all_differ:
                return node
            return self._caps[node], *(key(node) for key in keys), *(bool(nodes & node.bit) for nodes in pinned)

        return {node: classes.setdefault(mark(node), len(classes)) for node in self._caps}

    def _hopeless(self, waiting: list[PodInfo], within: NodeSet) -> bool:
        """Says whether no continuation of the current path can beat the best placement."""
        needed = len(self._best) + 1 - len(self._path)
        rest = waiting[:needed] if self._ordered else waiting
        self._steps -= len(self._caps) * (1 + self._spreads) + len(rest)
        return len(rest) < needed or UpperBound(self._cycle, rest).within(within) < needed

    def _descend(self, waiting: list[PodInfo], within: NodeSet, bound: int) -> None:
        cycle, path, shape = self._cycle, self._path, self._cycle.shape
        cycle.state.tick()
        if len(path) > len(self._best):
            self._best = list(path)
        loads = Counter(node for _, node in path)
        state = (
            frozenset(Counter((self._classes[node], count) for node, count in loads.items()).items()),
            tuple(sorted(map(shape, waiting))),
            frozenset(Counter((shape(pod), node) for pod, node in path).items()) if self._all_differ else None,
        )
        self._steps -= 5 + len(self._pods) // 4
        if state in self._seen:
            return
        self._seen.add(state)
        if self._hopeless(waiting, within):
            return
        next_pods = waiting[:1] if self._ordered else {shape(pod): pod for pod in reversed(waiting)}.values()
        for pod in next_pods:
            tried = set()
            for node in sorted(cycle.state.nodes.each(cycle.candidates(pod) & within), key=loads.__getitem__):
                self._steps -= 1
                if self._steps <= 0 or len(self._best) >= bound:
                    return
                mark = self._classes.get(node), loads[node]
                if node in self._classes and mark not in tried and cycle.fits(pod, node):
                    tried.add(mark)
                    placed = cycle.place(pod, node)
                    path.append((pod, node))
                    self._descend([other for other in waiting if other is not pod], within, bound)
                    path.pop()
                    cycle.unplace(placed)
