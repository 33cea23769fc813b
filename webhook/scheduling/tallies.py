"""Counts of pods by topology domain, each keeping a mask current as pods come and go."""

from webhook.scheduling.nodes import Host, Mask, Nodes
from webhook.scheduling.terms import Spread


class Tally:
    """`mask` is the nodes whose domain holds a counted pod."""

    def __init__(self, nodes: Nodes, key: str) -> None:
        self.key = key
        self.labelled = nodes.with_key(key)
        self.mask: Mask = 0
        self.counts: dict[str, int] = {}
        self._domains = nodes.labels.get(key, {})

    def add(self, host: Host, delta: int) -> None:
        value = host.labels.get(self.key)
        if value is not None:
            before = self.counts.get(value, 0)
            self.counts[value] = before + delta
            if not before or not before + delta:
                self.mask ^= self._domains[value]


class Skew:
    """One spread constraint. Only `eligible` nodes make a domain count, and only their pods are counted."""

    def __init__(self, nodes: Nodes, spread: Spread, eligible: Mask, selects_own: bool) -> None:
        self.spread, self.key, self.eligible = spread, spread.term.key, eligible
        self.labelled = nodes.with_key(self.key)
        self.own = int(selects_own)
        self.grows = selects_own and bool(spread.term.selector)  # the scheduler counts nothing for an empty selector
        self.counts: dict[str, int] = {}
        self.domains = nodes.labels.get(self.key, {})
        if self.labelled & ~eligible:
            self.domains = {value: mask for value, mask in self.domains.items() if mask & eligible}
        self.too_few = len(self.domains) < spread.min_domains
        covered = self.labelled if not self.labelled & ~eligible else sum(self.domains.values())
        self._outside = self.labelled & ~covered
        self._levels: dict[int, Mask] = {0: covered} if covered else {}  # the domains' nodes, by count

    def add(self, host: Host, delta: int) -> None:
        if host.bit & self.eligible:
            value = host.labels[self.key]
            before, domain, levels = self.counts.get(value, 0), self.domains[value], self._levels
            self.counts[value] = before + delta
            levels[before + delta] = levels.get(before + delta, 0) | domain
            levels[before] ^= domain
            if not levels[before]:
                del levels[before]

    @property
    def least(self) -> int:
        return 0 if self.too_few else min(self._levels)

    @property
    def allowed(self) -> Mask:
        most, mask = self.least + self.spread.skew - self.own, self._outside
        for count, nodes in self._levels.items():
            if count <= most:
                mask |= nodes
        return mask
