"""Models PodTopologySpread (podtopologyspread/filtering.go), without its score and a profile's default constraints."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from webhook.model.paths import count, listed
from webhook.model.selectors import Requirement
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.framework.constraints import Case, Constraint, Explains
from webhook.scheduling.framework.counts import SpreadCounts
from webhook.scheduling.framework.edits import Cost, Edit
from webhook.scheduling.framework.filters import CountsPods, Filter
from webhook.scheduling.framework.handle import Handle
from webhook.scheduling.framework.near_misses import hints_for, topology_key_edits
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.framework.proofs import (
    Bounds,
    NodeKey,
    Provable,
    domain_key,
)
from webhook.scheduling.framework.wording import with_hints
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo, NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.spreads import Spread, spreads_of
from webhook.scheduling.state.templates import TemplateInfo
from webhook.scheduling.state.terms import TOPOLOGY_LABELS, reads_topology_labels


class _Counted(NamedTuple):
    spread: Spread
    counts: SpreadCounts
    selects_own: bool

    @property
    def grows(self) -> bool:
        """Says whether placing a replica raises the count.

        The scheduler counts nothing for an empty selector, though it takes the new pod to match.
        """
        return self.selects_own and bool(self.spread.term.selector)

    @property
    def allowed(self) -> NodeSet:
        return self.counts.allowed(int(self.selects_own))


class PodTopologySpread(Filter, CountsPods, Provable, Explains, NewNodes):
    """With the pod, the node's domain may hold at most maxSkew more matching pods than the emptiest domain."""

    # Others' pods can raise the emptiest domain, but `never` does not count on pods that happen to be there.
    needs_other_pods = False
    tells_replicas_apart = False

    def __init__(self, cycle: Handle) -> None:
        super().__init__(cycle)
        spreads = self.template.parsed(spreads_of)
        labelled = self.nodes.selected(tuple(Requirement(spread.term.key, "Exists") for spread in spreads))
        self._counted = [self._start(spread, labelled) for spread in spreads]
        self._affected: dict[TemplateInfo, list[SpreadCounts]] = {}
        for spread, counts, _ in self._counted:
            if spread.term.selector:
                for other in self.state.selected_templates(spread.term):
                    if not other.terminating:
                        counts.add_all(self.state.hosts_of(other))

    @classmethod
    def applies(cls, state: ClusterState, template: TemplateInfo) -> bool:
        return bool(template.hard_spreads)

    def mask(self, pod: PodInfo) -> NodeSet:
        nodes = self.nodes.all
        for counted in self._counted:
            nodes &= counted.allowed
        return nodes

    def reach(self) -> NodeSet:
        nodes = self.nodes.all
        for counted in self._counted:
            nodes &= counted.counts.labelled if counted.grows else counted.allowed
        return nodes

    def add_pod(self, pod: PodInfo, node: NodeInfo) -> None:
        self._count(pod, node, 1)

    def remove_pod(self, pod: PodInfo, node: NodeInfo) -> None:
        self._count(pod, node, -1)

    def related(self) -> Iterator[TemplateInfo]:
        for spread, _, _ in self._counted:
            yield from self.state.selected_templates(spread.term)

    def bounds(self, pods: Sequence[PodInfo]) -> Bounds:
        return Bounds(spreads=[counted.counts for counted in self._counted if counted.grows])

    def allows(self, hosts: Sequence[NodeInfo]) -> bool:
        """If the skew holds at the end, it held all along when each replica went to the emptiest of its domains."""
        nodes = self.nodes.all
        for counted in self._counted:
            nodes &= counted.counts.allowed(0) if counted.grows else counted.allowed
        return sum(counted.grows for counted in self._counted) <= 1 and all(node.bit & nodes for node in hosts)

    def node_key(self, pods: Sequence[PodInfo]) -> NodeKey:
        every = [counted.counts for counted in self._counted]
        return lambda node: tuple(
            (domain_key(self.nodes, node, counts.key), counts.counts.get(node.labels[counts.key], 0))
            for counts in every
        )

    def constraints(self, pod: PodInfo) -> Iterator[Constraint]:
        for counted in self._counted:
            yield _Skew(self.cycle, counted.spread.path, counted.allowed, counted.spread, counted.counts)

    def uncertainties(self, pod: PodInfo) -> Iterator[Uncertainty]:
        features = self.state.features
        for spread, _, _ in self._counted:
            if features.pod_topology_labels and reads_topology_labels(spread.term):
                yield Uncertainty(spread.path, TOPOLOGY_LABELS, total=True)
            if features.too_new and spread.term.selector == ():
                message = "from Kubernetes 1.38 an empty labelSelector counts every pod here; that is not modelled"
                yield Uncertainty(spread.path, message)

    def _start(self, spread: Spread, eligible: NodeSet) -> _Counted:
        if spread.honors_affinity:
            eligible &= self.template.selected_nodes(self.nodes)
        if spread.honors_taints:
            eligible &= self.template.tolerated_nodes(self.nodes)
        if self.template.daemon and spread.honors_affinity:  # each pod is tied to one node, so there is one domain
            spread = spread._replace(term=spread.term._replace(selector=None))
        counts = SpreadCounts(self.nodes, spread.term.key, eligible, spread.max_skew, spread.min_domains)
        return _Counted(spread, counts, self.state.selects(spread.term, self.template))

    def _counts_for(self, other: TemplateInfo) -> list[SpreadCounts]:
        if other not in self._affected:
            self._affected[other] = self._find_counts(other)
        return self._affected[other]

    def _find_counts(self, other: TemplateInfo) -> list[SpreadCounts]:
        selects = self.state.selects
        return [counts for spread, counts, _ in self._counted if spread.term.selector and selects(spread.term, other)]

    def _count(self, pod: PodInfo, node: NodeInfo, delta: int) -> None:
        if not pod.terminating:
            for counts in self._counts_for(pod.template):
                counts.add(node, delta)


@dataclass(eq=False)
class _Skew(Constraint):
    kind = "spread"
    spread: Spread
    counts: SpreadCounts

    def describe(self, focus: NodeSet) -> list[str]:
        spread, key, domains, held = self.spread, self.counts.key, self.counts.domains, self.counts.counts
        if not focus & self.counts.labelled:
            hints = hints_for(self.cycle.state.nodes, [Requirement(key, "Exists")])
            return with_hints(f"spreads over {key}, a label missing on {self.failing}", hints)
        values = sorted(domains, key=lambda value: (held.get(value, 0), value))
        shown = listed([f"{value}: {held.get(value, 0)}" for value in values[:6]], 6, total=len(values))
        message = f"would exceed maxSkew {spread.max_skew} over {key}; matching pods by domain: {shown}"
        if self.counts.too_few and domains:
            few = f"with {count(len(values), 'domain')} and minDomains {spread.min_domains}"
            return [f"{message}; {few}, the least counts as 0"]
        if closed := [value for value in values if not domains[value] & self.cycle.eligible]:
            return [message, f"{listed(closed)} counts as a domain, though the pod can go to no node there"]
        return [message]

    def edits(self, case: Case) -> Iterator[Edit]:
        spread, counts, nodes = self.spread, self.counts, self.cycle.state.nodes
        yield from topology_key_edits(nodes, self.path, counts.key)
        if counts.too_few and counts.domains:
            yield self._set(Cost.SETTING, "minDomains", len(counts.domains))
        if not spread.honors_taints and counts.eligible & ~self.cycle.template.tolerated_nodes(nodes):
            yield self._set(Cost.SETTING, "nodeTaintsPolicy", "Honor")
        if not spread.honors_affinity:
            yield self._set(Cost.SETTING, "nodeAffinityPolicy", "Honor")
        if counts.domains:
            yield self._set(Cost.RESIZE, "maxSkew", spread.max_skew + 1)
        soft = {**self.written(case), "whenUnsatisfiable": "ScheduleAnyway"}
        also = ", and remove minDomains" if soft.pop("minDomains", None) else ""
        yield Edit(Cost.SOFTEN, f"set whenUnsatisfiable: ScheduleAnyway{also}", ((self.path, soft),))

    def _set(self, cost: Cost, field: str, value: Any) -> Edit:
        return Edit(cost, f"set {field}: {value}", (((*self.path, field), value),))
