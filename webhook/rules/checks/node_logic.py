"""Finds node selectors that the API server stores and the scheduler cannot use."""

from collections.abc import Iterator

from webhook.model import labels
from webhook.model.findings import ERROR, WARNING, Problem
from webhook.model.paths import printable, show
from webhook.model.satisfiability import allowed_values, contradiction
from webhook.model.selectors import NODE_NAME, NodeTerm, Requirement, Selector, is_live, parse_label_map
from webhook.model.sites import Site, Term
from webhook.policy import Policy
from webhook.rules import karpenter
from webhook.rules.rule import NODE_TERMS, Rule

_EMPTY_REMEDY = "Add a requirement or remove the term. To allow every node, leave out the required node affinity."


def unsatisfiable(site: Site, policy: Policy) -> list[Problem]:
    if site.location.term == "node-pool":
        return list(karpenter.unsatisfiable(site))
    impossible, hopeless = _impossible_required(site)
    return impossible if hopeless else []


def dead_term(site: Site, policy: Policy) -> Iterator[Problem]:
    for term in site.required_terms:
        if term.parsed.empty:
            yield Problem(term.path, "an empty term matches no node", {}, _EMPTY_REMEDY)
    if len(site.required_terms) > 1:
        impossible, hopeless = _impossible_required(site)
        if not hopeless:
            yield from impossible
    for term in site.preferred_terms:
        if term.parsed.empty:
            yield Problem(term.path, "an empty preferred term matches no node", {})
        elif term.parsed.parsable and (problem := _impossible(term, {}, volume=False)):
            yield problem


def preferred_unparsable(site: Site, policy: Policy) -> Iterator[Problem]:
    terms = [term for term in site.preferred_terms if term.parsed.well_formed and not term.parsed.parsable]
    unscored = bool(terms) and _never_scored(site)
    effect = "this preference cannot be parsed" if unscored else "scoring fails and the pod stays Pending"
    for term in terms:
        for i, requirement in enumerate(term.parsed.expressions):
            bad = set(requirement.bad_values)
            for j, value in enumerate(requirement.values):
                if value in bad:
                    what = "a whole number" if labels.is_value(value) else "a valid label value"
                    path = (*term.path, "matchExpressions", i, "values", j)
                    yield Problem(path, f"{show(value)} is not {what}, so {effect}", value, mild=unscored)


def _impossible_required(site: Site) -> tuple[list[Problem], bool]:
    """Returns a problem for each required term that no node can meet, and whether that leaves no usable term."""
    node_selector = _node_selector(site)
    problems, hopeless = [], True
    for term in site.required_terms:
        if term.parsed.empty:
            continue
        problem = _impossible(term, node_selector, volume=site.is_volume) if _api_accepts(site, term.parsed) else None
        if problem:
            problems.append(problem)
        else:
            hopeless = False
    return problems, hopeless


def _api_accepts(site: Site, term: NodeTerm) -> bool:
    """Says whether the API server stores a term. A refused one is reported as invalid, and may match once corrected."""
    if term.parsable or not term.well_formed:
        return term.parsable
    values = (value for requirement in term.expressions for value in requirement.values)
    return not site.features.validates_required_values or all(map(labels.is_value, values))


def _impossible(term: Term, node_selector: dict[str, Requirement], *, volume: bool) -> Problem | None:
    parsed = term.parsed
    for requirement in () if parsed.parsable else parsed.expressions:
        if requirement.operator in ("Gt", "Lt") and requirement.bad_values:
            message = f"matches no node: {requirement.key} {requirement.operator} {show(requirement.values[0])} "
            return Problem(term.path, message + "needs a whole number", [requirement], "Give a quoted whole number.")
        if bad := requirement.bad_values:
            message = f"matches no node: {show(bad[0])} is not a valid label value, and Kubernetes 1.33 refuses it"
            return Problem(term.path, message, [requirement], f"Use {labels.NAME_SYNTAX}.")
    if clash := contradiction(parsed.expressions):
        return Problem(term.path, f"no node can have {_all_of(clash)}", sorted(clash))
    if not volume and (clash := contradiction(parsed.fields)):
        remedy = "Requirements in one term are ANDed. Write one term per name."
        return Problem(term.path, f"no node can have {_all_of(clash)}", sorted(clash), remedy)
    shared = {r.key: node_selector[r.key] for r in parsed.expressions if r.key in node_selector}
    if shared and (clash := contradiction((*shared.values(), *parsed.expressions))):
        pair = f"{clash[0].key}: {show(clash[0].values[0])}"
        message = f"no node can have both nodeSelector {pair} and {_all_of(clash[1:])}"
        return Problem(term.path, message, sorted(clash), "nodeSelector is ANDed with every term. Change one of them.")
    return None


def _all_of(requirements: Selector) -> str:
    listed = printable(" and ".join(map(str, requirements)))
    return listed if len(listed) <= 400 else listed[:400] + "..."


def _node_selector(site: Site) -> dict[str, Requirement]:
    part = site.parts.get("nodeSelector")
    return {r.key: r for r in parse_label_map(part.value) or ()} if part else {}


def _never_scored(site: Site) -> bool:
    """Says whether the pod has at most one node to go to. The scheduler scores only when it has several."""
    if site.kind.kind == "DaemonSet" or site.spec.get("nodeName"):
        return True
    if labels.HOSTNAME in _node_selector(site):
        return True
    terms = [term.parsed for term in site.required_terms if is_live(term.parsed)]
    for key in (NODE_NAME, labels.HOSTNAME):
        pins = [allowed_values([r for r in t.fields + t.expressions if r.key == key]) for t in terms]
        if pins and None not in pins and len({name for pin in pins for name in pin or ()}) <= 1:
            return True
    return False


UNSATISFIABLE = Rule(
    "node-selector-unsatisfiable",
    ERROR,
    "No conceivable node meets the nodeSelector and required terms. The API server stores it; pods stay Pending.",
    "Requirements in one term are ANDed. Put alternatives in one values list, or in separate terms.",
    order=60,
    on_site=unsatisfiable,
    roles=NODE_TERMS,
)

PREFERRED_UNPARSABLE = Rule(
    "preferred-term-unparsable",
    ERROR,
    "The API server stores this preferred node term, and the scheduler then fails while scoring, so the pod stays "
    "Pending. Only a warning for a DaemonSet or a pod pinned to one node, which are never scored.",
    "Use valid label values, and for Gt or Lt a whole number that is not negative.",
    order=70,
    on_site=preferred_unparsable,
    roles=NODE_TERMS,
)

DEAD_TERM = Rule(
    "node-selector-dead-term",
    WARNING,
    "A node selector term can match no node: it is empty, or impossible beside terms that are possible.",
    "Correct the term or remove it.",
    order=100,
    on_site=dead_term,
    roles=NODE_TERMS,
)
