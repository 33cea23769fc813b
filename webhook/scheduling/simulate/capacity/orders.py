"""The ways in which a plan may be carried out, and in which the scheduler may answer."""

from bisect import bisect_left, insort
from collections.abc import Iterable, Sequence
from typing import Any, NamedTuple, TypeVar

from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.placement.greedy import free_share
from webhook.scheduling.simulate.choices import Choices, RandomChoices
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo, NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo

T = TypeVar("T")

_FEW = 24  # among so many nodes, each is scored
_MISSES = 16  # after so many nodes without room, the rest are ruled out at once


class SmallestFirst(Choices):
    """The scheduler's own preference for the emptiest node, with the pods in the order that packs worst.

    Small pods level the nodes off, and then no node has room for a large one.
    """

    in_a_row = True

    def __init__(self) -> None:
        super().__init__()
        self._ranking: list[tuple[float, str]] = []  # the emptiest first, without the cordoned ones
        self._entries: dict[str, tuple[float, str]] = {}
        self._ranked: NodeSet = 0
        self._stale: list[str] = []
        self.chosen: list[str] = []

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return sorted(items, key=lambda item: size_of(_template_of(item)))

    def take_back(self) -> None:
        """Says that the pods which were given the `chosen` nodes are no longer there."""
        self._stale += self.chosen

    def node(self, cycle: CycleState, pod: PodInfo, within: NodeSet) -> NodeInfo | None:
        candidates = cycle.candidates(pod) & within
        scores_each = candidates.bit_count() <= _FEW or candidates & cycle.state.nodes.cordoned
        node = super().node(cycle, pod, within) if scores_each else self._emptiest(cycle, pod, candidates)
        if node:
            self._stale.append(node.name)
            self.chosen.append(node.name)
        return node

    def _emptiest(self, cycle: CycleState, pod: PodInfo, candidates: NodeSet) -> NodeInfo | None:
        nodes, misses, self.had_choices = cycle.state.nodes, 0, True
        changed = nodes.all & (nodes.all & ~nodes.cordoned ^ self._ranked)
        self._rank(cycle.state, {*self._stale, *(node.name for node in nodes.each(changed))})
        for _, name in self._ranking:
            if (node := nodes.by_name.get(name)) is None or not node.bit & candidates:
                continue
            if cycle.fits(pod, node):
                return node
            if (misses := misses + 1) == _MISSES and not (candidates := candidates & ~cycle.ruled_out(pod)):
                break
        return None

    def _rank(self, state: ClusterState, names: Iterable[str]) -> None:
        for name in names:
            if entry := self._entries.pop(name, None):
                del self._ranking[bisect_left(self._ranking, entry)]
            if (node := state.nodes.by_name.get(name)) and not node.bit & state.nodes.cordoned:
                self._entries[name] = -free_share(state, node), name
                insort(self._ranking, self._entries[name])
        self._ranked, self._stale = state.nodes.all & ~state.nodes.cordoned, []


class _Shuffled(SmallestFirst):
    """The scheduler's own preference, with the pods in any order."""

    def __init__(self, seed: int) -> None:
        super().__init__()
        self._random = RandomChoices(seed)
        self.one_at_a_time, self.ends_slowly = self._random.one_at_a_time, self._random.ends_slowly
        self.in_a_row = seed % 2 == 1

    def shuffled(self, items: Sequence[T]) -> list[T]:
        return self._random.shuffled(items)

    def turn(self, was_pending: bool) -> float:
        return self._random.turn(was_pending)


class Order(NamedTuple):
    """One way. Number 0 follows the commands that berth prints, and the next two differ from it in every respect."""

    number: int

    def choices(self) -> Choices:
        if self.number == 0:
            return SmallestFirst()
        return _Shuffled(self.number // 3) if self.number % 3 == 1 else RandomChoices(self.number)

    @property
    def cordons_first(self) -> bool:
        """Else each node is cordoned by its own drain, and until then takes pods."""
        return self.number % 4 in (0, 1)

    @property
    def deletes_each(self) -> bool:
        """Else the drained nodes stay to the end, and count as domains of a topology spread."""
        return self.number % 5 in (1, 3)

    @property
    def drains_first(self) -> bool:
        """Else the pods that are yet to come are there before the drains."""
        return self.number % 7 % 2 == 0


def size_of(template: TemplateInfo) -> tuple[int, int]:
    return template.requests.get("cpu", 0), template.requests.get("memory", 0)


def _template_of(item: Any) -> TemplateInfo:
    """For a pod, a wanted pod or a demand."""
    template: TemplateInfo = getattr(item, "pod", item).template
    return template
