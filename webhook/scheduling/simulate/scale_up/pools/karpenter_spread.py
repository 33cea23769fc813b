"""Counts topology spread as Karpenter does (pkg/controllers/provisioning/scheduling/topology.go, topologygroup.go).

The scheduler counts only the domains that have a node. Karpenter also counts every domain that any of its pools could
make, even a pool that the pod cannot use, and adds a node only where the skew among all of those allows. So with
`nodeTaintsPolicy: Honor` the scheduler forgets a zone whose nodes are down, while Karpenter keeps waiting for it.
"""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from webhook.model.labels import HOSTNAME
from webhook.model.paths import listed
from webhook.model.selectors import Labels
from webhook.policy.scheduling import Taint
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.state.spreads import Spread, spreads_of
from webhook.scheduling.state.templates import TemplateInfo


class PoolDomains(NamedTuple):
    """Holds the values that one pool's nodes can have for each key."""

    values: Mapping[str, set[str]]
    taints: tuple[Taint, ...]


class SpreadLimit(NamedTuple):
    """Holds one spread constraint, with the matching pods in each domain that Karpenter counts."""

    spread: Spread
    counts: Counter[str]
    most: int  # A domain that holds more matching pods than this gets no node.

    def why_not(self, chosen: Labels) -> str:
        key, counts = self.spread.term.key, self.counts
        if key not in chosen or counts[chosen[key]] <= self.most:
            return ""
        shown = listed([f"{value}: {counts[value]}" for value in sorted(counts, key=lambda v: (counts[v], v))], 6)
        return (
            f"Karpenter counts every {key} that any of its pools has, with or without a working node, and within "
            f"maxSkew {self.spread.max_skew} this pool can add a node in none of them; matching pods by domain: {shown}"
        )


def spread_limits(cycle: CycleState, pools: Sequence[PoolDomains]) -> Iterator[SpreadLimit]:
    state, template, nodes = cycle.state, cycle.template, cycle.state.nodes
    for spread in template.parsed(spreads_of):
        if (key := spread.term.key) == HOSTNAME:  # a new node is an empty domain
            continue
        counted = nodes.with_key(key) & (template.selected_nodes(nodes) if spread.honors_affinity else nodes.all)
        counted &= template.tolerated_nodes(nodes) if spread.honors_taints else nodes.all
        counts = Counter({value: 0 for value, domain in nodes.labels.get(key, {}).items() if domain & counted})
        for pool in pools:
            if not spread.honors_taints or all(map(template.tolerates, pool.taints)):
                counts.update(dict.fromkeys(pool.values.get(key, ()), 0))
        for other in state.selected_templates(spread.term):
            if not other.terminating:
                counts.update(node.labels[key] for node in state.hosts_of(other) if node.bit & counted)
        counts = Counter({value: pods for value, pods in counts.items() if _allows(template, key, value)})
        least = min(counts.values()) if len(counts) >= spread.min_domains else 0
        yield SpreadLimit(spread, counts, least + spread.max_skew - state.selects(spread.term, template))


def _allows(template: TemplateInfo, key: str, value: str) -> bool:
    """Says whether the pod allows a domain. Only what it asks of this very key takes a domain out of the count."""
    terms = [term.expressions for term in template.node_terms or ()] or [()]
    selector = [requirement for _, requirement in template.node_selector]
    return any(all(r.accepts(value) for r in (*selector, *term) if r.key == key) for term in terms)
