"""Bounds how many replicas fit. The bound may be too high and is never too low, so falling short is a proof.

The argument. Each step below is true of every placement, in whatever order it was made, so their least is too.

1. No replica goes outside `cycle.reach()`, and no node takes more than its cap, the least of the filters' `per_node`.
2. A set of nodes takes no more than the sum of its caps, than its number of domains where replicas repel each other,
   than the filters' `within`, or than the number of replicas that their volumes allow there. That is its room.
3. Under a spread constraint the emptiest domain can never hold more than `top - maxSkew`, the least over all domains of
   count plus room. Counts only rise, and a replica went to a domain only while that left it at most maxSkew above the
   emptiest. So no domain that takes a replica ends above `top`. With fewer domains than minDomains, `top` is maxSkew.
4. What one constraint allows a domain also caps each node in it, which may tighten the others.
5. With a second constraint over single nodes, try each count at which the emptiest node could end. Every node must be
   raised to that count and none may exceed it by more than maxSkew. Take the best count that the others allow.

An example: six replicas, one to a node, maxSkew 1 over zones. Zone a has one node and zone b has four. The rooms are
1 and 4, so top is 1 + 1, and the zones take at most 1 and 2. The bound is 3, though there are five nodes.

A filter that gives no bounds is simply left out of all this, which can only raise the result.
"""

from collections import Counter
from collections.abc import Iterable, Sequence

from webhook.scheduling.framework.counts import SpreadCounts
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.state.nodes import NodeInfo, NodeSet, union
from webhook.scheduling.state.pods import PodInfo

Caps = dict[NodeInfo, int]


class UpperBound:
    """Works out the bound for some pods on a cycle as it stands."""

    def __init__(self, cycle: CycleState, pods: Sequence[PodInfo]) -> None:
        self._state, self._replicas = cycle.state, len(pods)
        self._bounds = [proof.bounds(pods) for proof in cycle.proofs]
        self._pinned = Counter(map(cycle.pinned, pods))
        self._keys = [key for bounds in self._bounds for key in bounds.one_per_domain]
        self._within = [bounds.within for bounds in self._bounds if bounds.within]
        self._spreads = [spread for bounds in self._bounds for spread in bounds.spreads]
        self.caps = self._node_caps(cycle.reach() & union(self._pinned))

    def within(self, nodes: NodeSet) -> int:
        self._state.tick()
        caps = {node: self.caps[node] for node in self._state.nodes.each(nodes) if node in self.caps}
        total = min(self._most(caps), self._by_pinned(caps), *(bounds.total for bounds in self._bounds))
        for spread in self._spreads:
            if spread.by_node and len(self._spreads) > 1:
                total = min(total, max(self._at_level(caps, spread, level) for level in self._levels(caps, spread)))
        return total

    def in_best_domains(self, key: str, domains: int) -> int:
        """Returns the bound if only so many domains of a key may be used, whichever they are."""
        return sum(sorted(map(self._room, _by_domain(self.caps, key).values()), reverse=True)[:domains])

    def _node_caps(self, reach: NodeSet) -> Caps:
        nodes = list(self._state.nodes.each(reach))
        most = [self._replicas] * len(nodes)
        for key in self._keys:
            most = [1 if key in node.labels else cap for node, cap in zip(nodes, most, strict=True)]
        for bounds in self._bounds:
            if bounds.per_node:
                most = list(map(min, most, bounds.per_node(nodes)))
        return {node: cap for node, cap in zip(nodes, most, strict=True) if cap > 0}

    def _most(self, caps: Caps) -> int:
        for spread in (*self._spreads, *self._spreads[:-1]):  # step 4
            limits = self._limits(caps, spread)
            caps = {node: min(cap, limits[node.labels[spread.key]]) for node, cap in caps.items()}
        return min([self._room(caps), *(sum(self._limits(caps, spread).values()) for spread in self._spreads)])

    def _room(self, caps: Caps) -> int:
        """Returns the room of a set of nodes (step 2). For a single node, little beyond its cap is worth the time."""
        most, several = sum(caps.values()), len(caps) > 1
        if several:
            for key in self._keys:
                unlabelled = sum(cap for node, cap in caps.items() if key not in node.labels)
                domains = {node.labels[key] for node, cap in caps.items() if cap and key in node.labels}
                most = min(most, unlabelled + len(domains))
        if len(self._pinned) > 1 or self._within:
            nodes = union(node.bit for node in caps)
            if several:
                most = min([most, *(within(nodes) for within in self._within)])
            if several or len(self._pinned) < 50:
                most = min(most, sum(count for pinned, count in self._pinned.items() if pinned & nodes))
        return most

    def _by_pinned(self, caps: Caps) -> int:
        """Returns the bound that follows from replicas that are tied to the same nodes competing for those alone."""
        if len(self._pinned) == 1:
            return self._replicas
        each, nodes = self._state.nodes.each, union(node.bit for node in caps)
        return sum(
            min(count, self._room({node: caps[node] for node in each(pinned & nodes)}))
            for pinned, count in self._pinned.items()
        )

    def _limits(self, caps: Caps, spread: SpreadCounts) -> dict[str, int]:
        """Returns how many replicas each domain of a spread can take (step 3)."""
        self._state.tick()
        parts = _by_domain(caps, spread.key)
        rooms = {value: self._room(part) if len(part) > 1 else sum(part.values()) for value, part in parts.items()}
        count = spread.counts.get
        emptiest = 0 if spread.too_few else min(count(value, 0) + rooms.get(value, 0) for value in spread.domains)
        top = emptiest + spread.max_skew
        return {value: max(0, min(room, top - count(value, 0))) for value, room in rooms.items()}

    def _levels(self, caps: Caps, spread: SpreadCounts) -> Iterable[int]:
        """Returns the counts at which the emptiest node could end (step 5)."""
        if spread.too_few:
            return [0]
        by_value = {node.labels[spread.key]: cap for node, cap in caps.items()}
        highest = min(spread.counts.get(value, 0) + by_value.get(value, 0) for value in spread.domains)
        mean = (sum(spread.counts.values()) + self._replicas) // len(spread.domains)
        return range(spread.least, min(highest, mean) + 1)

    def _at_level(self, caps: Caps, spread: SpreadCounts, level: int) -> int:
        short = {node: level - spread.counts.get(node.labels[spread.key], 0) for node in caps}
        caps = {node: max(0, min(cap, short[node] + spread.max_skew)) for node, cap in caps.items()}
        for other in self._spreads:
            needed: Counter[str] = Counter()
            for node, lacking in short.items():
                needed[node.labels[other.key]] += max(0, lacking)
            limits = self._limits(caps, other)
            if any(count > limits[value] for value, count in needed.items()):
                return 0
        return self._most(caps)


def _by_domain(caps: Caps, key: str) -> dict[str, Caps]:
    parts: dict[str, Caps] = {}
    for node, cap in caps.items():
        parts.setdefault(node.labels[key], {})[node] = cap
    return parts
