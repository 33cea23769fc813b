"""Finds the running pods whose required placement is no longer met, which Kubernetes ignores during execution.

A pod that is terminating is given the benefit of the doubt: it still counts as a partner, and is in nobody's way.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from webhook.model.findings import Problem
from webhook.model.kinds import steps
from webhook.model.paths import Path, count, listed, printable
from webhook.model.resources import RESOURCES
from webhook.model.selectors import Requirement
from webhook.scheduling.controllers.ownership import WorkloadKey, key_of_workload, owners_of, stored_owner
from webhook.scheduling.errors import Refused
from webhook.scheduling.framework.wording import pods_named, spelled, spelled_terms
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.partners import partners_of
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import NODE_AFFINITY, TemplateInfo
from webhook.scheduling.state.terms import PodTerm


class _Unmet(NamedTuple):
    """Describes a constraint that some pods of one template do not meet."""

    path: Path  # in a pod
    wants: str  # completes "it ...", such as "needs a node with pool=app"
    pods: list[PodInfo]
    instead: Callable[[PodInfo], str] = lambda _: ""  # This says what is true instead where one of the pods runs.


def unmet_placement(state: ClusterState) -> Iterator[tuple[WorkloadKey, Problem]]:
    """Yields a problem for each workload and constraint, with the stored object on which to report it."""
    constraints, found = _Constraints(state), dict[tuple[WorkloadKey, Path, str], list[_Unmet]]()
    for template in state.pods.templates():
        if not template.terminating:
            for unmet in constraints.unmet_by(template):
                for same in [[pod] for pod in unmet.pods] if template.owner is None else [unmet.pods]:
                    identity = key_of_workload(state, same[0]), unmet.path, unmet.wants
                    found.setdefault(identity, []).append(unmet._replace(pods=same))
    holders: dict[WorkloadKey, WorkloadKey] = {}
    for workload, path, wants in sorted(found, key=lambda identity: (identity[0], str(identity[1:]))):
        by_template = found[workload, path, wants]
        pods = sorted((pod for unmet in by_template for pod in unmet.pods), key=lambda pod: pod.name)
        holder = holders.setdefault(workload, _holder(state, pods[0]))
        where = listed([f"{pod.name} on {pod.node}" for pod in pods])
        instead = next(unmet.instead(pods[0]) for unmet in by_template if pods[0] in unmet.pods)
        message = f"it {wants}, which no longer holds for {count(len(pods), 'running pod')}: {where}"
        at = (*steps(RESOURCES[holder.kind].pod_spec), *path[1:])
        yield holder, Problem(at, printable(f"{message}; {instead}" if instead else message), wants)


def _holder(state: ClusterState, pod: PodInfo) -> WorkloadKey:
    """Returns the pod's highest owner that is a stored built-in workload, or else the pod itself."""
    namespace = pod.template.namespace
    for owner in reversed(owners_of(state, pod.template)):
        if stored_owner(state, owner, namespace) and RESOURCES[owner.kind].pod_spec:
            return WorkloadKey(namespace, owner.kind, owner.name)
    return WorkloadKey(namespace, "Pod", pod.name)


class _Constraints:
    """Checks running pods against their constraints.

    It finds the pods that a term selects only once, because each member of a StatefulSet has a template of its own.
    """

    def __init__(self, state: ClusterState) -> None:
        self._state, self._nodes = state, state.nodes
        self._partners: dict[tuple[PodTerm, ...], tuple[set[PodInfo], list[Counter[str | None]]]] = {}
        self._avoided: dict[PodTerm, dict[str | None, list[PodInfo]]] = {}

    def unmet_by(self, template: TemplateInfo) -> Iterator[_Unmet]:
        if not (template.spec.get("nodeSelector") or template.spec.get("affinity")):
            return
        pods = self._state.on_nodes(self._state.pods.of(template))
        # A DaemonSet's controller removes such a pod by itself, and a static pod belongs to its node.
        if pods and not template.permanent:
            with suppress(Refused):  # the rules of syntax report it
                yield from self._on_wrong_nodes(template, pods)
        if pods and template.terms.affinity:
            yield from self._without_partners(template, pods)
        for position, term in enumerate(template.terms.anti if pods else ()):
            yield from self._beside_avoided(template, pods, position, term)

    def _on_wrong_nodes(self, template: TemplateInfo, pods: list[PodInfo]) -> Iterator[_Unmet]:
        nodes = self._nodes
        wanted = [(path, spelled((label,)), nodes.meeting(label), [label]) for path, label in template.node_selector]
        if terms := template.node_terms:
            labels = [label for term in terms for label in term.expressions]
            wanted.append((("spec", *NODE_AFFINITY), spelled_terms(terms), nodes.matching(terms), labels))
        for path, words, meeting, labels in wanted:
            if astray := [pod for pod in pods if not meeting & nodes.named(pod.node)]:
                yield _Unmet(path, f"needs a node with {words}", astray, partial(self._labels_now, labels))

    def _labels_now(self, wanted: list[Requirement], pod: PodInfo) -> str:
        node, labels = pod.node, self._nodes.by_name[pod.node].labels
        keys = dict.fromkeys(label.key for label in wanted if not self._nodes.meeting(label) & self._nodes.named(node))
        words = [f"{key}={labels[key]}" if key in labels else f"no {key}" for key in keys]
        return f"{node} has {listed(words)}" if words else ""

    def _without_partners(self, template: TemplateInfo, pods: list[PodInfo]) -> Iterator[_Unmet]:
        terms = template.terms.affinity
        if not all(map(self._sees_all_pods_of, terms)):
            return
        if terms not in self._partners:
            found = partners_of(self._state, template)
            self._partners[terms] = set(found), [Counter(self._domain(pod, term) for pod in found) for term in terms]
        partners, counts = self._partners[terms]
        for position, (term, by_domain) in enumerate(zip(terms, counts, strict=True)):
            alone = []
            for pod in pods:
                domain, is_own_partner = self._domain(pod, term), pod in partners
                is_first = is_own_partner and len(partners) == 1  # the first of its group may be anywhere
                if domain is None or not (is_first or by_domain[domain] > is_own_partner):
                    alone.append(pod)
            if alone:
                wants = f"must share a {term.key} with a pod with {spelled(term.selector)}"
                yield _Unmet(template.term_path("podAffinity", position), wants, alone)

    def _beside_avoided(
        self, template: TemplateInfo, pods: list[PodInfo], position: int, term: PodTerm
    ) -> Iterator[_Unmet]:
        if not self._knows_namespaces_of(term):
            return
        if term not in self._avoided:
            self._avoided[term] = {}
            for other in sorted(self._state.selected(term), key=lambda pod: pod.key):
                if not other.terminating and (domain := self._domain(other, term)) is not None:
                    self._avoided[term].setdefault(domain, []).append(other)

        def beside(pod: PodInfo) -> Iterator[PodInfo]:
            return (other for other in self._avoided[term].get(self._domain(pod, term), ()) if other is not pod)

        def instead(pod: PodInfo) -> str:
            other = pods_named(self._state, template, [next(beside(pod))], str)
            return f"{pod.name} shares {self._domain(pod, term)} with {other}"

        if crowded := [pod for pod in pods if any(beside(pod))]:
            wants = f"may not share a {term.key} with a pod with {spelled(term.selector)}"
            yield _Unmet(template.term_path("podAntiAffinity", position), wants, crowded, instead)

    def _domain(self, pod: PodInfo, term: PodTerm) -> str | None:
        return self._nodes.by_name[pod.node].labels.get(term.key)

    def _knows_namespaces_of(self, term: PodTerm) -> bool:
        return not term.scope or self._state.listed("Namespace")

    def _sees_all_pods_of(self, term: PodTerm) -> bool:
        """Says whether every pod that the term could select was listed. If not, a partner may exist unseen."""
        namespaces = term.namespaces if term.scope is None else [""]
        return self._knows_namespaces_of(term) and all(self._state.listed("Pod", name) for name in namespaces)
