"""Finds tolerations that the API server refuses, and those that undo a cordon."""

from typing import Any

from webhook.model.annotations import MIRROR_POD
from webhook.model.findings import ERROR, WARNING, Problem
from webhook.model.labels import CORDON_TAINT
from webhook.model.owners import controller_of
from webhook.model.paths import Obj, Path, dig, show, text
from webhook.model.products.budget_operators import is_made_for_its_node
from webhook.model.products.node_agents import runs_on_every_node
from webhook.model.selectors import parse_plain_int
from webhook.model.sites import Site, is_validated
from webhook.policy import Policy
from webhook.rules.rule import REFUSED, Rule
from webhook.rules.syntax import Validator

_OPERATORS, _COMPARISONS = ("", "Equal", "Exists"), ("Gt", "Lt")
_GATE = "the feature gate TaintTolerationComparisonOperators"
_EFFECTS = ("", "NoSchedule", "PreferNoSchedule", "NoExecute")
# The API server adds these two to nearly every pod, so they are not worth validating each time.
_DEFAULTS = [
    {"key": f"node.kubernetes.io/{state}", "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for state in ("not-ready", "unreachable")
]


def invalid(site: Site, policy: Policy) -> list[Problem]:
    part = site.parts["tolerations"]
    if part.value == _DEFAULTS:
        return []
    check = Validator()
    for toleration, at in check.mappings(part.value, part.path):
        if toleration not in _DEFAULTS:
            _toleration(check, site, toleration, at)
    return check.problems


def _toleration(check: Validator, site: Site, toleration: Obj, path: Path) -> None:
    key, value, at_operator = toleration.get("key"), toleration.get("value"), (*path, "operator")
    operator = _operator(check, site, toleration.get("operator"), at_operator)
    if key not in (None, ""):
        check.label_key(key, (*path, "key"))
    elif operator not in (None, "Exists"):
        remedy = "Give a key, or use operator: Exists to tolerate every taint."
        check.report(at_operator, f"must be Exists when the key is empty, not {show(operator)}", toleration, remedy)
    if operator in ("", "Equal"):
        check.label_value(value, (*path, "value"), at_operator)
    elif operator in _COMPARISONS:
        number = check.string(value, (*path, "value"))
        if number is not None and parse_plain_int(number) is None:
            message = f"must be a whole number when the operator is {operator}, not {show(number)}"
            check.report((*path, "value"), message, number, "Give a quoted whole number, with no leading zero.")
    elif check.string(value, (*path, "value")) and operator == "Exists":
        message = f"the value {show(value)} must be empty when the operator is Exists"
        check.report((*path, "value"), message, toleration, "Remove the value, or use operator: Equal.", at_operator)
    effect = check.one_of(toleration.get("effect"), (*path, "effect"), _EFFECTS, "taint effect")
    if toleration.get("tolerationSeconds") is not None:
        check.integer(toleration["tolerationSeconds"], (*path, "tolerationSeconds"), 64)
        if effect not in (None, "NoExecute"):
            message = f"must be NoExecute when tolerationSeconds is set, not {show(effect)}"
            check.report((*path, "effect"), message, toleration, "Use NoExecute, or remove tolerationSeconds.")


def _operator(check: Validator, site: Site, operator: Any, path: Path) -> str | None:
    """Returns the operator, or reports it and returns None if the API server refuses it."""
    if operator not in _COMPARISONS:
        return check.one_of(operator, path, _OPERATORS, "toleration operator")
    if not site.features.may_compare_tolerations:
        remedy = f"Use Equal or Exists. {operator} needs Kubernetes 1.35 or later, with {_GATE}."
        check.report(path, f"{show(operator)} is not a valid toleration operator", operator, remedy)
        return None
    # If the API server has stored it, the gate is evidently on.
    if not (site.stored and is_validated(site.kind, site.features)):
        message = f"{show(operator)} is refused unless {_GATE} is on, and it is off by default"
        check.report(path, message, operator, "Check that the cluster has the gate on, or use Equal or Exists.")
        check.problems[-1] = check.problems[-1]._replace(mild=True)
    return str(operator)


def cordon_tolerated(site: Site, policy: Policy) -> list[Problem]:
    part = site.parts["tolerations"]
    if part.value == _DEFAULTS:
        return []
    found = next((item for item in part.items() if _covers_cordon(item.value)), None)
    if found is None or not _is_drained(site):
        return []
    tolerated = (
        CORDON_TAINT if found.value.get("key") else f"every taint with the effect NoSchedule, {CORDON_TAINT} too"
    )
    message = f"it tolerates {tolerated}, so a pod may be put on a node that is being drained"
    return [Problem(found.path, message, found.value)]


def _covers_cordon(toleration: Any) -> bool:
    if not isinstance(toleration, dict) or toleration.get("effect") not in (None, "", "NoSchedule"):
        return False
    key, operator = toleration.get("key") or "", toleration.get("operator") or "Equal"
    if operator == "Exists":
        return key in ("", CORDON_TAINT)
    return operator == "Equal" and key == CORDON_TAINT and not toleration.get("value")


def _is_drained(site: Site) -> bool:
    """Says whether the site's pods are known to be meant to leave a drained node.

    Helm values and an operator's settings may be for a DaemonSet, so they do not count.
    """
    kind, metadata = site.kind, site.obj.get("metadata")
    if not kind.kind or not kind.runs_pods or kind.kind == "ControllerRevision" or runs_on_every_node(site):
        return False
    owner = controller_of(metadata)
    is_static = (owner and owner.kind == "Node") or text(dig(metadata, "annotations", MIRROR_POD))
    return not (is_static or is_made_for_its_node(owner))


CORDON = Rule(
    "tolerates-cordon",
    WARNING,
    f"Anything but a DaemonSet or a static pod tolerates {CORDON_TAINT}, by its key or by tolerating every taint. An "
    "evicted pod's replacement may then land on the node that is being drained, and a drain that waits for an empty "
    "node never ends.",
    "Tolerate only the taints that the pods need, each by its key.",
    order=205,
    on_site=cordon_tolerated,
    roles=frozenset({"tolerations"}),
)

INVALID = Rule(
    "toleration-invalid",
    ERROR,
    f"A toleration is malformed. {REFUSED}",
    "Correct the toleration as the message says.",
    order=40,
    on_site=invalid,
    roles=frozenset({"tolerations"}),
    is_syntax=True,
)
