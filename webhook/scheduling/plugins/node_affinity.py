"""Models NodeAffinity (nodeaffinity/node_affinity.go), without a profile's addedAffinity."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from webhook.model.paths import Path, listed, value_at
from webhook.model.selectors import NodeTerm, Requirement, is_live
from webhook.scheduling.framework.constraints import Case, Constraint, Explains, Stage
from webhook.scheduling.framework.edits import REMOVE, Cost, Edit, changed
from webhook.scheduling.framework.filters import Scores
from webhook.scheduling.framework.near_misses import hints_for, near_miss, renamed_tolerations
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.framework.proofs import (
    TemplateFilter,
)
from webhook.scheduling.framework.wording import spelled, spelled_terms, with_hints
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo, NodeSet, union
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import NODE_AFFINITY, TemplateInfo


class NodeAffinity(TemplateFilter, Scores, Explains, NewNodes):
    """The node must meet the nodeSelector, and one of the required terms."""

    @classmethod
    def applies(cls, state: ClusterState, template: TemplateInfo) -> bool:
        return bool(template.node_selector or template.node_terms)

    @classmethod
    def score(cls, state: ClusterState, template: TemplateInfo, nodes: Sequence[NodeInfo]) -> list[int] | None:
        if not (preferred := template.preferred_node_terms):
            return None
        among = union(node.bit for node in nodes)
        liked: Counter[NodeInfo] = Counter()
        for term, weight in preferred:
            liked.update(dict.fromkeys(state.nodes.each(state.nodes.matching([term]) & among), weight))
        most = max([1, *liked.values()])
        return [100 * liked.get(node, 0) // most for node in nodes]

    def eligible(self) -> NodeSet:
        return self.template.selected_nodes(self.nodes)

    def constraints(self, pod: PodInfo) -> Iterator[Constraint]:
        requirements, terms = list(self.template.node_selector), self.template.node_terms
        at = (*self.template.path, *NODE_AFFINITY)
        # A lone term is judged a requirement at a time, which says more.
        if terms and len(terms) == 1 and is_live(terms[0]) and not terms[0].fields:
            expressions = (*at, "nodeSelectorTerms", 0, "matchExpressions")
            requirements += [((*expressions, i), expression) for i, expression in enumerate(terms[0].expressions)]
            terms = None
        for path, requirement in requirements:
            yield _Label(self.cycle, path, self.nodes.meeting(requirement), requirement)
        if terms:
            yield _Terms(self.cycle, at, self.nodes.matching(terms), terms)

    def node_terms(self, pod: PodInfo) -> Iterator[tuple[NodeTerm, ...]]:
        if selector := tuple(requirement for _, requirement in self.template.node_selector):
            yield (NodeTerm(selector, (), well_formed=True, parsable=True),)
        if self.template.node_terms:
            yield tuple(self.template.node_terms)


@dataclass(eq=False)
class _Label(Constraint):
    kind, stage = "node-label", Stage.NODE
    requirement: Requirement

    @property
    def by_design(self) -> bool:
        return True

    def describe(self, focus: NodeSet) -> list[str]:
        hints = hints_for(self.cycle.state.nodes, [self.requirement])
        return with_hints(f"needs a node with {spelled((self.requirement,))}", hints)

    def edits(self, case: Case) -> Iterator[Edit]:
        path = self.path
        if path[-1] == "runtimeClassName":
            return
        yield from _respelled(self, case, path, self.requirement)
        yield from _relabelled(self, case, self.requirement)
        if path[-2] == "matchExpressions" and len(value_at(case.manifest, path[:-1])) == 1:
            path = (*self.cycle.template.path, *NODE_AFFINITY)  # an empty term would match nothing
        yield Edit(Cost.DROP, f"remove the requirement {spelled((self.requirement,))}", ((path, REMOVE),))


@dataclass(eq=False)
class _Terms(Constraint):
    kind, stage = "node-affinity", Stage.NODE
    terms: list[NodeTerm]

    @property
    def by_design(self) -> bool:
        return True

    def describe(self, focus: NodeSet) -> list[str]:
        hints = hints_for(self.cycle.state.nodes, (r for term in filter(is_live, self.terms) for r in term.expressions))
        if not all(map(is_live, self.terms)):
            hints.insert(0, "a term that is empty, or that the scheduler cannot parse, matches no node")
        return with_hints(f"needs a node with {spelled_terms(self.terms)}", hints)

    def edits(self, case: Case) -> Iterator[Edit]:
        for i, term in enumerate(self.terms[:10]):
            if term.parsable:
                for j, wanted in enumerate(term.expressions):
                    path = (*self.path, "nodeSelectorTerms", i, "matchExpressions", j)
                    yield from _respelled(self, case, path, wanted)
        yield Edit(Cost.DROP, "remove the required node affinity", ((self.path, REMOVE),))


def _respelled(constraint: Constraint, case: Case, path: Path, wanted: Requirement) -> Iterator[Edit]:
    miss = near_miss(constraint.cycle.state.nodes, wanted)
    if (instead := (miss and miss.instead) or _where_it_runs(constraint, case, wanted)) is None:
        return
    says = f"select {spelled((instead,))} instead of {spelled((wanted,))}"
    changes: list[tuple[Path, Any]]
    if path[-2] == "nodeSelector":
        changes = [(path, REMOVE), ((*path[:-1], instead.key), instead.values[0])]
    elif instead.key != wanted.key:
        changes = [((*path, "key"), instead.key)]
    else:
        changes = [((*path, "values"), list(instead.values))]
    # A node's role is both a label and a taint.
    if renamed := renamed_tolerations(case.manifest, constraint.cycle.template.path, wanted.key, instead.key):
        says += ", and rename that key in the toleration too"
    yield Edit(Cost.TYPO, says, (*changes, *renamed))


def _where_it_runs(constraint: Constraint, case: Case, wanted: Requirement) -> Requirement | None:
    """Returns the requirement that all of its running pods' nodes meet, if the label has been changed under them."""
    values = {node.labels.get(wanted.key) for node in _lost_nodes(constraint, case, wanted)}
    value = values.pop() if len(values) == 1 and not constraint.cycle.eligible else None
    return wanted._replace(values=(value,)) if value else None


def _lost_nodes(constraint: Constraint, case: Case, wanted: Requirement) -> list[NodeInfo]:
    """Returns the nodes that met the requirement when its pods were scheduled there, and no longer do."""
    nodes = constraint.cycle.state.nodes
    asked = (pod for pod in case.running if wanted.operator == "In" and _requires(pod.template, wanted))
    return list(nodes.each(union(nodes.named(pod.node) for pod in asked) & ~nodes.meeting(wanted)))


def _requires(template: TemplateInfo, wanted: Requirement) -> bool:
    in_terms = (expression for term in template.node_terms or () for expression in term.expressions)
    return wanted in (*(requirement for _, requirement in template.node_selector), *in_terms)


def _relabelled(constraint: Constraint, case: Case, wanted: Requirement) -> Iterator[Edit]:
    if not (lost := _lost_nodes(constraint, case, wanted)):
        return
    nodes, value = constraint.cycle.state.nodes, lost[0].labels.get(wanted.key)
    if value and not constraint.passes:  # the whole pool was relabelled
        lost = list(nodes.each(nodes.labels[wanted.key][value]))

    def restore(state: ClusterState) -> None:
        for node in lost:
            state.replace_node(changed(node.obj, ("metadata", "labels", wanted.key), wanted.values[0]))

    says = f"restore the label {wanted.key}={wanted.values[0]} on {listed([node.name for node in lost])}"
    yield Edit(Cost.SETTING, says, apply=restore)
