"""Finds node selectors that the API server refuses."""

import re
from typing import Any

from webhook.model import labels
from webhook.model.findings import ERROR, Problem
from webhook.model.paths import Obj, Path, compact, show
from webhook.model.selectors import NODE_NAME, NODE_OPERATORS
from webhook.model.sites import PREFERRED, REQUIRED, Site, Term
from webhook.policy import Policy
from webhook.rules import karpenter
from webhook.rules.rule import REFUSED, Rule
from webhook.rules.syntax import Validator

_NAMES_SHOWN = 5
_SEPARATORS = re.compile(r"[\s,]+")
_MOST_NAMES = 50_000  # split from one value; a split cannot be interrupted


def invalid(site: Site, policy: Policy) -> list[Problem]:
    if site.location.term == "node-pool":
        return karpenter.invalid(site)
    check, parts = Validator(), site.parts
    for part in site.mistyped:
        check.mapping(part.value, part.path)
    if "nodeSelector" in parts:
        check.label_map(parts["nodeSelector"].value, parts["nodeSelector"].path)
    if "affinity" in parts:
        check.mapping(parts["affinity"].value, parts["affinity"].path)
    if "nodeAffinity" in parts:
        _node_affinity(check, parts["nodeAffinity"].value, parts["nodeAffinity"].path)
    if site.location.term == "preferred":
        check.weight(site.spec, site.path)
    if site.is_volume:
        _volume_affinity(check, site.spec, (*site.path, "nodeAffinity"))
    for terms in (site.required_terms, site.preferred_terms):
        for term in terms:
            if not term.parsed.parsable:  # parsing has checked all the rest
                _term(
                    check, term, check_values=terms is site.required_terms and site.features.validates_required_values
                )
    return check.problems


def _node_affinity(check: Validator, value: Any, path: Path) -> None:
    affinity = check.mapping(value, path) or {}
    if affinity.get(REQUIRED) is not None:
        _node_selector(check, affinity[REQUIRED], (*path, REQUIRED))
    for weighted, at in check.mappings(affinity.get(PREFERRED), (*path, PREFERRED)):
        check.weight(weighted, at)


def _volume_affinity(check: Validator, spec: Obj, path: Path) -> None:
    if spec.get("nodeAffinity") is None:
        if spec.get("local") is not None:
            check.report(path, "a local volume requires node affinity", None, f"Select its node by {labels.HOSTNAME}.")
        return
    affinity = check.mapping(spec["nodeAffinity"], path)
    if affinity is None:
        return
    if affinity.get("required") is None:
        remedy = "A volume's terms go under required.nodeSelectorTerms."
        check.report((*path, "required"), "must specify required node constraints", None, remedy)
    else:
        _node_selector(check, affinity["required"], (*path, "required"))


def _node_selector(check: Validator, value: Any, path: Path) -> None:
    selector = check.mapping(value, path)
    if selector is None:
        return
    at = (*path, "nodeSelectorTerms")
    if check.items(selector.get("nodeSelectorTerms"), at) == []:
        check.report(at, "must have at least one node selector term", [], f"Add a term, or remove {path[-1]}.")


def _term(check: Validator, found: Term, *, check_values: bool) -> None:
    path, expressions = found.path, found.parsed.expressions
    term = check.mapping(found.value, path) or {}
    if not expressions or not all(r.well_formed and not r.bad_values for r in expressions):
        for item, at in check.mappings(term.get("matchExpressions"), (*path, "matchExpressions")):
            check.requirement(item, at, NODE_OPERATORS, check_values=check_values)
    if "matchFields" in term:
        for item, at in check.mappings(term["matchFields"], (*path, "matchFields")):
            _field_requirement(check, item, at)


def _field_requirement(check: Validator, item: Obj, path: Path) -> None:
    key = check.string(item.get("key"), (*path, "key"))
    if key is not None and key != NODE_NAME:
        remedy = f"The only field is {NODE_NAME}. Select labels with matchExpressions."
        check.report((*path, "key"), f"{show(key)} is not a valid node field selector key", key, remedy)
    operator = check.one_of(item.get("operator"), (*path, "operator"), ("In", "NotIn"), "node field selector operator")
    raw, at = item.get("values"), (*path, "values")
    values = check.strings(raw, at)
    names = [name for value, _ in values for name in _SEPARATORS.split(value, _MOST_NAMES) if name]
    split = _one_name_each(operator or "In", names) if len(names) > 1 else ""
    if operator and (raw is None or (isinstance(raw, list) and len(raw) != 1)):
        message = f"must be only one value for a node field selector, not {show(raw or [])}"
        check.report(at, message, item, split or "Give exactly one node name.")
    for value, value_at in values if key == NODE_NAME else ():
        if not labels.is_subdomain(value):
            remedy = split or "Use the node's name: lowercase letters, digits, '-' and '.'."
            check.report(value_at, f"{show(value)} is not a valid node name for a node field selector", value, remedy)


def _one_name_each(operator: str, names: list[str]) -> str:
    each = [{"key": NODE_NAME, "operator": operator, "values": [name[:253]]} for name in names[:_NAMES_SHOWN]]
    more = f" and so on for all {len(names)} names" if len(names) > _NAMES_SHOWN else ""
    if operator == "In":
        terms = [{"matchFields": [requirement]} for requirement in each]
        return f"Write one term per name, since terms are ORed: nodeSelectorTerms: {compact(terms)}{more}"
    # ORed exclusions would exclude nothing.
    return f"Write one requirement per name in the same term, where they are ANDed: matchFields: {compact(each)}{more}"


INVALID = Rule(
    "node-selector-invalid",
    ERROR,
    f"A nodeSelector, node selector term, weight or volume nodeAffinity is malformed. {REFUSED}",
    "Correct the field as the message says.",
    order=10,
    on_site=invalid,
    is_syntax=True,
)
