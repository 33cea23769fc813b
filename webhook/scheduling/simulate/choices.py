"""Makes the choices that Kubernetes leaves open: the order of events, and which of the passing nodes a pod gets.

Every race is one of these choices. A play of a scenario has one Choices, which also counts that play's steps.
"""

import random
from collections.abc import Sequence
from itertools import islice
from typing import TypeVar

from webhook.scheduling.framework.cycle import CycleState, rank
from webhook.scheduling.placement.greedy import free_share, load_bands
from webhook.scheduling.state.nodes import NodeInfo, NodeSet, union
from webhook.scheduling.state.pods import PodInfo

T = TypeVar("T")

_FEW = 24  # Up to this many candidates, every node is scored.
_SAMPLED = 8


class Choices:
    """Makes the likely choices, which are the pods in the order given and the node that would score highest."""

    one_at_a_time = True  # each pod's successor is scheduled before the next pod goes
    ends_slowly = False  # a deleted pod stays Terminating until nothing else can happen
    backs_off = False  # a pod that has failed before is tried only after all others, whatever its priority
    in_a_row = False  # a workload's waiting pods are all tried before the next workload's, and do not take turns
    exact_victims = True  # If this is false, any victims that make room will do.

    def __init__(self, candidates: int = 20) -> None:
        self.candidates = candidates  # the most nodes that preemption compares
        self.steps = 0
        self.had_choices = False  # whether another play could go differently
        self._used: NodeSet = 0

    def order(self, items: Sequence[T]) -> list[T]:
        self.had_choices |= len(items) > 1
        return self.shuffled(items)

    def shuffled(self, items: Sequence[T]) -> list[T]:
        """Orders the items without recording a choice, for a caller that can tell whether the order mattered."""
        return list(items)

    def one_of(self, items: Sequence[T]) -> T:
        self.had_choices |= len(items) > 1
        return items[0]

    def turn(self, was_pending: bool) -> float:
        """Returns a pod's turn in the queue.

        Among pods of one priority the lowest goes first, and ties go by arrival.
        """
        return was_pending

    def node(self, cycle: CycleState, pod: PodInfo, within: NodeSet) -> NodeInfo | None:
        candidates, state = cycle.candidates(pod) & within, cycle.state
        if candidates.bit_count() <= _FEW:
            nodes = list(cycle.feasible(pod, candidates))
            self.had_choices |= len(nodes) > 1
            return self._best(cycle, nodes)
        # The loads are worked out once and kept, which is near enough for a preference.
        bands = state.memo("load bands", lambda: load_bands(state, state.nodes.all), lasting=True)
        return self._in_rounds(cycle, pod, candidates, [state.new_nodes, *bands, -1])

    def _in_rounds(self, cycle: CycleState, pod: PodInfo, nodes: NodeSet, preferred: list[NodeSet]) -> NodeInfo | None:
        """Returns the first node that passes, going by the `preferred` sets, and using each node once in a round."""
        for part in (nodes & ~self._used, nodes & self._used):
            for band in preferred:
                if part & band and (node := next(cycle.feasible(pod, part & band), None)):
                    self._used, self.had_choices = self._used | node.bit, self.had_choices or nodes != node.bit
                    return node
                part &= ~band
            self._used &= ~nodes
        return None

    def _best(self, cycle: CycleState, nodes: list[NodeInfo]) -> NodeInfo | None:
        """Returns the best-scoring node.

        The default scheduler also spreads a workload's pods, with twice the load's weight.
        """
        if len(nodes) < 2:
            return next(iter(nodes), None)
        state = cycle.state
        taken = {pod.node for pod in state.pods.of(cycle.template)}
        scores = rank(state, cycle.template, cycle.profile, union(node.bit for node in nodes))
        return max(scores, key=lambda s: s.total + 100 * free_share(state, s.node) - 100 * (s.node.name in taken)).node


class BestCase(Choices):
    """Makes quick choices that favour the script's pods. It takes any victims, and the `preferred` nodes first."""

    exact_victims = False

    def __init__(self, preferred: NodeSet = 0) -> None:
        super().__init__(candidates=1)
        self._preferred = preferred

    def node(self, cycle: CycleState, pod: PodInfo, within: NodeSet) -> NodeInfo | None:
        candidates = cycle.candidates(pod) & within
        node = next(cycle.feasible(pod, candidates & self._preferred), None) if self._preferred else None
        self.had_choices |= node is not None and candidates != node.bit
        return node or self._in_rounds(cycle, pod, candidates, [-1])


class RandomChoices(Choices):
    """Makes any choice that Kubernetes could. The choices are seeded, so that a report is the same on every machine.

    The first two seeds between them differ from the likely choices in every way.
    """

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._random = random.Random(seed)
        self.one_at_a_time, self.ends_slowly, self.backs_off = seed % 2 == 0, seed % 4 in (1, 2), seed % 3 == 1
        self._pending_first = seed % 6 == 0
        self._style = seed % 5  # Some plays fill the fullest or the emptiest node, which chance seldom does for long.

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return self._random.sample(items, len(items)) if len(items) > 1 else list(items)

    def one_of(self, items: Sequence[T]) -> T:
        return self._random.choice(items)

    def turn(self, was_pending: bool) -> float:
        return self._random.random() - (was_pending and self._pending_first)

    def node(self, cycle: CycleState, pod: PodInfo, within: NodeSet) -> NodeInfo | None:
        start = self._random.randrange(cycle.state.nodes.all.bit_length() or 1)
        # The first node after a random one would favour those that follow a run of failing nodes, so a few are taken.
        nodes = [*islice(cycle.feasible(pod, within >> start << start), _SAMPLED)]
        nodes += islice(cycle.feasible(pod, within & ((1 << start) - 1)), _SAMPLED - len(nodes))
        if not nodes or self._style > 1:
            return self._random.choice(nodes) if nodes else None
        return (min, max)[self._style](self.order(nodes), key=lambda node: free_share(cycle.state, node))
