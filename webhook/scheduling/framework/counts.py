"""Counts pods by topology domain, and keeps sets of nodes current as pods come and go."""

from collections import Counter
from collections.abc import Iterable, Mapping
from functools import cached_property

from webhook.scheduling.state.nodes import NodeIndex, NodeInfo, NodeSet


class TopologyCounts:
    """Counts pods in each domain of one key. `occupied` is the nodes whose domain holds a counted pod."""

    def __init__(self, nodes: NodeIndex, key: str) -> None:
        self.key = key
        self.labelled = nodes.with_key(key)
        self.occupied: NodeSet = 0
        self.counts: dict[str, int] = {}
        self._domains = nodes.labels.get(key, {})

    def add(self, node: NodeInfo, delta: int) -> None:
        value = node.labels.get(self.key)
        if value is not None:
            before = self.counts.get(value, 0)
            self.counts[value] = before + delta
            if not before or not before + delta:
                self.occupied ^= self._domains[value]

    def add_all(self, nodes: Iterable[NodeInfo]) -> None:
        """Counts one pod for each of the nodes, which is quicker than one `add` at a time."""
        key, counts, domains, occupied = self.key, self.counts, self._domains, self.occupied
        for node in nodes:
            if (value := node.labels.get(key)) is not None:
                counts[value] = counts.get(value, 0) + 1
                occupied |= domains[value]
        self.occupied = occupied


class SpreadCounts:
    """Counts pods for one spread constraint. Only `eligible` nodes make a domain count, and only their pods count."""

    def __init__(self, nodes: NodeIndex, key: str, eligible: NodeSet, max_skew: int, min_domains: int) -> None:
        self.key, self.eligible, self.max_skew, self.min_domains = key, eligible, max_skew, min_domains
        self.labelled = nodes.with_key(key)
        self.by_node = nodes.has_one_node_each(key)
        self.counts: dict[str, int] = {}
        self._all_domains = nodes.labels.get(key, {})
        self.too_few = nodes.count_domains(key, eligible) < min_domains
        covered = nodes.domains(key, eligible)
        self._outside = self.labelled & ~covered
        self._levels: dict[int, NodeSet] = {0: covered} if covered else {}  # the domains' nodes, by count

    @cached_property
    def domains(self) -> Mapping[str, NodeSet]:
        if not self._outside:
            return self._all_domains
        return {value: nodes for value, nodes in self._all_domains.items() if nodes & self.eligible}

    def add(self, node: NodeInfo, delta: int) -> None:
        if node.bit & self.eligible:
            value = node.labels[self.key]
            before, domain, levels = self.counts.get(value, 0), self._all_domains[value], self._levels
            self.counts[value] = before + delta
            levels[before + delta] = levels.get(before + delta, 0) | domain
            levels[before] ^= domain
            if not levels[before]:
                del levels[before]

    def add_all(self, nodes: Iterable[NodeInfo]) -> None:
        """Counts one pod for each of the nodes, and moves each domain only once."""
        key, eligible = self.key, self.eligible
        counted = [node for node in nodes if node.bit & eligible]
        values = [node.labels[key] for node in counted]
        in_domain = dict(zip(values, counted, strict=True))
        for value, pods in Counter(values).items():
            self.add(in_domain[value], pods)

    @property
    def least(self) -> int:
        return 0 if self.too_few else min(self._levels)

    def allowed(self, added: int) -> NodeSet:
        """Returns the nodes whose domain can take `added` more pods within maxSkew."""
        most, allowed = self.least + self.max_skew - added, self._outside
        for count, nodes in self._levels.items():
            if count <= most:
                allowed |= nodes
        return allowed
