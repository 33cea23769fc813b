"""Models InterPodAffinity (interpodaffinity/filtering.go and scoring.go)."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from webhook.model.labels import HOSTNAME, NAMESPACE_NAME
from webhook.model.paths import count, listed, sequence, value_at
from webhook.model.selectors import Requirement, matches
from webhook.model.sites import PREFERRED, REQUIRED
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.framework.constraints import Case, Constraint, Explains
from webhook.scheduling.framework.counts import TopologyCounts
from webhook.scheduling.framework.edits import REMOVE, Cost, Edit
from webhook.scheduling.framework.filters import CountsPods, Filter, Scores
from webhook.scheduling.framework.handle import Handle
from webhook.scheduling.framework.near_misses import hints_for, topology_key_edits
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.framework.proofs import (
    Bounds,
    NodeKey,
    Provable,
    domain_key,
)
from webhook.scheduling.framework.wording import pods_in_words, spelled, with_hints
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo, NodeSet, union
from webhook.scheduling.state.partners import as_incoming, is_partner, partners_of
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo
from webhook.scheduling.state.terms import TOPOLOGY_LABELS, PodTerm, reads_topology_labels


class InterPodAffinity(Filter, CountsPods, Scores, Provable, Explains, NewNodes):
    """The node must share a domain with a partner, and none with a pod that repels this one or that this one repels.

    A partner is a pod that matches every required affinity term.
    """

    # Affinity does need other pods, but a state that is emptied for a proof keeps the partners.
    needs_other_pods = False
    tells_replicas_apart = False
    # A replica goes only where a partner is already, so it opens no domain that was closed.
    opens_nodes = False

    def __init__(self, cycle: Handle) -> None:
        super().__init__(cycle)
        state, template = self.state, self.template
        self.affinity = [as_incoming(state, term) for term in template.terms.affinity]
        self.anti = [as_incoming(state, term) for term in template.terms.anti]
        self._partners = [TopologyCounts(self.nodes, term.key) for term in self.affinity]
        self._avoided = [TopologyCounts(self.nodes, term.key) for term in self.anti]
        self._repelling: dict[str, TopologyCounts] = {}  # pods whose own terms select this one, by topology key
        self._affected: dict[TemplateInfo, list[TopologyCounts]] = {}
        self.is_own_partner = self.is_partner(template)
        self.own_keys = sorted({term.key for term in self.anti if state.selects(term, template)})
        self.one_per_node = bool(self.own_keys)
        self._concerned = concerned = state.pods.with_terms_for(template)
        for term in (*self.affinity[:1], *self.anti):
            concerned.update(state.pods.candidates(term))
        for number, other in enumerate(concerned, 1):
            if number % 256 == 0:
                state.tick()
            if affected := self._counts_for(other):
                hosts = state.hosts_of(other)
                for counts in affected:
                    counts.add_all(hosts)
        for counts in self._partners:
            counts.add_all(self.nodes.each(state.partner_nodes))

    @classmethod
    def applies(cls, state: ClusterState, template: TemplateInfo) -> bool:
        terms = template.terms
        return bool(terms.affinity or terms.anti) or any(t.terms.anti for t in state.pods.with_terms_for(template))

    @classmethod
    def score(cls, state: ClusterState, template: TemplateInfo, nodes: Sequence[NodeInfo]) -> list[int] | None:
        weights = _domain_weights(state, template)
        if not weights or not nodes:
            return None
        keys = {key for key, _ in weights}
        points = [sum(weights[key, node.labels.get(key)] for key in keys) for node in nodes]
        low, span = min(points), max(points) - min(points)
        return [int(100 * ((total - low) / span)) for total in points] if span else None

    def is_partner(self, other: TemplateInfo) -> bool:
        return is_partner(self.state, self.template, other)

    @property
    def awaits_first(self) -> bool:
        """Says whether the pod is the first of a group that is its own partner. Such a pod may go anywhere."""
        return self.is_own_partner and not any(counts.occupied for counts in self._partners)

    def mask(self, pod: PodInfo) -> NodeSet:
        return self.reach()

    def reach(self) -> NodeSet:
        nodes = self.nodes.all
        for counts in (*self._avoided, *self._repelling.values()):
            nodes &= ~counts.occupied
        for counts in self._partners:
            nodes &= self._near_partner(counts)
        return nodes

    def add_pod(self, pod: PodInfo, node: NodeInfo) -> None:
        for counts in self._counts_for(pod.template):
            counts.add(node, 1)

    def remove_pod(self, pod: PodInfo, node: NodeInfo) -> None:
        for counts in self._counts_for(pod.template):
            counts.add(node, -1)

    def related(self) -> Iterator[TemplateInfo]:
        for other in self._concerned:
            wide = (counts for counts in self._counts_for(other) if not self.nodes.has_one_node_each(counts.key))
            if self.is_partner(other) or any(wide):
                yield other

    def bounds(self, pods: Sequence[PodInfo]) -> Bounds:
        return Bounds(one_per_domain=self.own_keys)

    def allows(self, hosts: Sequence[NodeInfo]) -> bool:
        """Each replica must be the only pod that counts in its domain. A partner might have come after it."""
        own = self._counts_for(self.template)
        return not self.affinity and all(
            counts.counts.get(node.labels[counts.key], 0) == own.count(counts)
            for counts in (*self._avoided, *self._repelling.values())
            for node in hosts
            if counts.key in node.labels
        )

    def partitions(self, nodes: NodeSet) -> list[NodeSet] | None:
        """Returns one part for each domain, if the replicas are their own partners and so must all join the first."""
        if not self.awaits_first:
            return None
        parts: dict[tuple[str, ...], NodeSet] = {}
        for node in self.nodes.each(nodes):
            values = tuple(node.labels[term.key] for term in self.affinity)
            parts[values] = parts.get(values, 0) | node.bit
        return list(parts.values())

    def node_key(self, pods: Sequence[PodInfo]) -> NodeKey:
        keys = [*self.own_keys, *(term.key for term in self.affinity)]
        return lambda node: tuple(domain_key(self.nodes, node, key) for key in keys)

    def fails_on_any_node(self, pods: Sequence[PodInfo]) -> bool:
        """Says whether the same term is in both the affinity and the anti-affinity, which no node can meet."""
        return any(term in self.anti for term in self.affinity)

    def constraints(self, pod: PodInfo) -> Iterator[Constraint]:
        cycle, template, everything = self.cycle, self.template, self.nodes.all
        for i, (term, counts) in enumerate(zip(self.affinity, self._partners, strict=True)):
            yield _PodAffinity(cycle, template.term_path("podAffinity", i), self._near_partner(counts), self, term)
        for i, (term, counts) in enumerate(zip(self.anti, self._avoided, strict=True)):
            yield _AntiAffinity(
                cycle, template.term_path("podAntiAffinity", i), everything & ~counts.occupied, self, term
            )
        repelled = union(counts.occupied for counts in self._repelling.values())
        # Where the pod's own term says the same, its replicas' terms add nothing.
        if repelled & ~union(counts.occupied for counts in self._avoided):
            yield _Repelled(cycle, (*template.path[:-1], "metadata", "labels"), everything & ~repelled)

    def uncertainties(self, pod: PodInfo) -> Iterator[Uncertainty]:
        if not self.state.listed("Namespace") and self._reads_unknown_namespace():
            message = (
                "a namespaceSelector reads labels of namespaces, and the snapshot does not list the kind Namespace"
            )
            yield Uncertainty((*self.template.path, "affinity"), message, total=True)
        features, own = self.state.features, self.template
        written = [*own.terms.affinity, *own.terms.anti]
        if features.may_have_fixed_namespace_selector and any(map(self._reaches_more, written)):
            message = (
                "a namespaceSelector of only NotIn and DoesNotExist reaches every namespace in kube-scheduler 1.34.3, "
                "and whether this release has the fix is not known"
            )
            yield Uncertainty((*own.path, "affinity"), message, total=True)
        if features.pod_topology_labels and any(map(reads_topology_labels, written)):
            yield Uncertainty((*own.path, "affinity"), TOPOLOGY_LABELS, total=True)

    def _reaches_more(self, term: PodTerm) -> bool:
        """Says whether the scheduler's reading of the term's namespaceSelector selects a pod that it should not."""
        state, wider = self.state, as_incoming(self.state, term)
        others = (self.template, *state.pods.candidates(wider)) if wider != term else ()
        return any(state.selects(wider, other) and not state.selects(term, other) for other in others)

    def _near_partner(self, counts: TopologyCounts) -> NodeSet:
        return counts.labelled if self.awaits_first else counts.occupied

    def _counts_for(self, other: TemplateInfo) -> list[TopologyCounts]:
        if other not in self._affected:
            self._affected[other] = self._find_counts(other)
        return self._affected[other]

    def _find_counts(self, other: TemplateInfo) -> list[TopologyCounts]:
        """Returns the counts in which a pod of the other template is counted."""
        selects = self.state.selects
        found = list(self._partners) if self.is_partner(other) else []
        found += [counts for term, counts in zip(self.anti, self._avoided, strict=True) if selects(term, other)]
        for term in other.terms.anti:
            if selects(term, self.template):
                found.append(self._repelling.setdefault(term.key, TopologyCounts(self.nodes, term.key)))
        return found

    def _reads_unknown_namespace(self) -> bool:
        state, own = self.state, self.template

        def cannot_tell(term: PodTerm, other: TemplateInfo) -> bool:
            if other.namespace in term.namespaces or all(r.key == NAMESPACE_NAME for r in term.scope or ()):
                return False
            return state.get("Namespace", other.namespace) is None and matches(term.selector, other.labels)

        scoped = [term for term in (*own.terms.affinity, *own.terms.anti) if term.scope]
        if any(cannot_tell(term, other) for term in scoped for other in (own, *state.pods.candidates(term))):
            return True
        return any(cannot_tell(term, own) for other in state.pods.with_terms_for(own) for term in other.terms.anti)


def _domain_weights(state: ClusterState, template: TemplateInfo) -> Counter[tuple[str, str | None]]:
    weights: Counter[tuple[str, str | None]] = Counter()

    def add(other: TemplateInfo, key: str, weight: int) -> None:
        for pod in state.on_nodes(state.pods.of(other)):
            if (value := state.nodes.by_name[pod.node].labels.get(key)) is not None:
                weights[key, value] += weight

    for term, weight in template.terms.weighted:
        for other in state.selected_templates(as_incoming(state, term)):
            add(other, term.key, weight)
    hard = state.policy.hard_pod_affinity_weight
    for other in state.pods.with_terms_for(template):
        for term, weight in (*((term, hard) for term in other.terms.affinity), *other.terms.weighted):
            if weight and state.selects(term, template):
                add(other, term.key, weight)
    return weights


def _pods_of(term: PodTerm) -> str:
    places = sorted(term.namespaces)
    if term.scope is not None:
        places.append(f"namespaces with {spelled(term.scope)}" if term.scope else "any namespace")
    return f"with {spelled(term.selector)} in {listed(places)}"


def _in_domain_of(state: ClusterState, nodes: NodeSet, pod: PodInfo, key: str) -> bool:
    value = state.nodes.by_name[pod.node].labels.get(key)
    return value is not None and bool(state.nodes.labels[key][value] & nodes)


@dataclass(eq=False)
class _PodTerm(Constraint):
    plugin: InterPodAffinity
    term: PodTerm

    def edits(self, case: Case) -> Iterator[Edit]:
        path = self.path
        yield from topology_key_edits(self.plugin.nodes, path, self.term.key)
        if self.kind == "anti-affinity" and self.term.key != HOSTNAME:
            says = f"set topologyKey: {HOSTNAME}, to keep the pods on different nodes only"
            yield Edit(Cost.SOFTEN, says, (((*path, "topologyKey"), HOSTNAME),))
        preferred = (*path[:-2], PREFERRED)
        terms = [*sequence(value_at(case.manifest, preferred)), {"weight": 100, "podAffinityTerm": self.written(case)}]
        alone = len(value_at(case.manifest, path[:-1])) == 1
        says = f"make the {path[-3]} term preferred: move it from {REQUIRED} to {PREFERRED}"
        yield Edit(Cost.SOFTEN, says, ((path[:-1] if alone else path, REMOVE), (preferred, terms)))


class _PodAffinity(_PodTerm):
    kind, chooses_nodes = "pod-affinity", True

    def describe(self, focus: NodeSet) -> list[str]:
        plugin, term = self.plugin, self.term
        message = f"must share a {term.key} with a pod {_pods_of(term)}"
        if hints := hints_for(plugin.nodes, [Requirement(term.key, "Exists")]):
            return with_hints(message, hints)
        if plugin.awaits_first:
            return [f"{message}, and {self.failing} lack that label"]
        running = plugin.state.before_emptying or plugin.state
        if partners := {*partners_of(plugin.state, plugin.template), *partners_of(running, plugin.template)}:
            return [f"{message}: {pods_in_words(partners, self.cycle)}"]
        elsewhere = {pod.template.namespace for pod in running.selected(term._replace(scope=()))} - term.namespaces
        both = " that also meets the other terms" if len(plugin.affinity) > 1 else ""
        hint = f"; such pods run in namespace {listed(sorted(elsewhere))}" if elsewhere else ""
        hint = "; such pods run in another namespace" if hint and running.hides_other_namespaces else hint
        return [f"{message}, and there is none{both}{hint}"]


class _AntiAffinity(_PodTerm):
    kind = "anti-affinity"

    def describe(self, focus: NodeSet) -> list[str]:
        key, holders = self.term.key, pods_in_words(self._near(focus), self.cycle)
        usable = self.plugin.nodes.count_domains(key, self.cycle.eligible)
        return [
            f"may not share a {key} with a pod {_pods_of(self.term)}; in the way: {holders}",
            f"the nodes that it may use have {count(usable, 'value')} of {key}",
        ]

    def blockers(self, nodes: NodeSet, movable: Callable[[PodInfo], bool]) -> list[PodInfo]:
        return self._near(nodes & -nodes)

    def _near(self, nodes: NodeSet) -> list[PodInfo]:
        state = self.cycle.state
        return [pod for pod in state.selected(self.term) if _in_domain_of(state, nodes, pod, self.term.key)]


class _Repelled(Constraint):
    kind = "repelled"

    def describe(self, focus: NodeSet) -> list[str]:
        found = self._repellers()
        state, namespace = self.cycle.state, self.cycle.template.namespace
        terms = {
            f"{spelled(term.selector)} by {term.key}" if state.may_name(pod.template, namespace) else f"by {term.key}"
            for pod, term in found
        }
        pods = pods_in_words((pod for pod, _ in found), self.cycle)
        return [f"is kept away by the required anti-affinity ({listed(sorted(terms), 2)}) of {pods}"]

    def blockers(self, nodes: NodeSet, movable: Callable[[PodInfo], bool]) -> list[PodInfo]:
        return [
            pod for pod, term in self._repellers() if _in_domain_of(self.cycle.state, nodes & -nodes, pod, term.key)
        ]

    def _repellers(self) -> list[tuple[PodInfo, PodTerm]]:
        state, template = self.cycle.state, self.cycle.template
        return [
            (pod, term)
            for other in state.pods.with_terms_for(template)
            for term in other.terms.anti
            if state.selects(term, template)
            for pod in state.on_nodes(state.pods.of(other))
        ]
