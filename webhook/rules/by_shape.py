"""Finds placement where no schema says that it is: in Helm values, and in custom resources that berth does not know.

A block counts only if it has both the name and the shape of a core/v1 one. A chart or an operator may add to it, so
nothing that is left out is a fault, and every problem is mild.
"""

import re
from collections.abc import Iterator
from typing import Any

from webhook.model.findings import OFF, Problem
from webhook.model.kinds import Kind, Location
from webhook.model.paths import Obj, Path, compact, dig, mapping, show, value_at
from webhook.model.sites import AFFINITY_PARTS, PREFERRED, REQUIRED, Part, find_sites
from webhook.model.versions import features_of
from webhook.policy import Policy
from webhook.rules.catalog import site_rules
from webhook.rules.checks import misplaced
from webhook.rules.placement_schema import CONSTRAINT, HEADINGS, heading, meant
from webhook.rules.rule import IN_CHECK

_SPREAD = "topologySpreadConstraints"
_TOLERATION = ("key", "operator", "value", "effect", "tolerationSeconds")
_NOT_LABELS = {"matchLabels", "matchExpressions", "nodeSelectorTerms", "enabled", "key"}
_FILLED_IN = {"labelSelector", "topologyKey", "maxSkew", "whenUnsatisfiable", "weight"}
_PLACEHOLDER = re.compile(r"\{\{|\$[({\w]|<<|\(\(|<[\w -]+>|%[\w{(]").search
# Charts do define keys such as these.
_OWN_SPELLINGS = {"antiAffinity", "nodeSelectors", "nodeSelectorTerms", "topologySpread", "topologySpreadConstraint"}

# These describe, match or patch other objects.
_OTHER_GROUPS = re.compile(r"(?:^|\.)(?:k8s\.io|kyverno\.io|gatekeeper\.sh|kubewarden\.io|jspolicy\.com)$").search


def may_hold_placement(group: str) -> bool:
    return "." in group and not _OTHER_GROUPS(group)


def holders(value: Any, path: Path = ()) -> Iterator[Part]:
    """Yields each mapping that has a key with the name of a placement field, or nearly, cut down to those keys."""
    if isinstance(value, list):
        for i, item in enumerate(value):
            if isinstance(item, dict | list):
                yield from holders(item, (*path, i))
    elif isinstance(value, dict):
        blocks = {}
        for key, inner in value.items():
            if not inner or not isinstance(inner, dict | list):
                continue
            if path[-1:] == ("affinity",) and key == "nodeSelector":  # an `affinity` of the operator's own design
                continue
            if _has_shape(heading(key), inner):
                blocks[key] = inner
            else:
                yield from holders(inner, (*path, key))
        if blocks:
            yield Part(path, blocks)


def problems(holder: Part, policy: Policy) -> Iterator[tuple[str, Problem]]:
    """Runs the rules on the blocks whose names are spelt right, and yields each problem with its rule's name."""
    blocks = {key: value for key, value in holder.value.items() if key in HEADINGS}
    if "nodeSelector" in blocks:  # in values, null takes a label away
        blocks["nodeSelector"] = {key: value for key, value in blocks["nodeSelector"].items() if value is not None}
    fields = {key: (key,) for key in blocks if key not in mapping(blocks.get("affinity"))}
    if not fields:
        return
    obj, kind = {"spec": blocks}, Kind("", "", "", (Location(("spec",), fields),), complete=False)
    sites = list(find_sites(obj, kind, features=features_of(policy.scheduling.kubernetes_version)))
    rules = [rule for rule in site_rules(IN_CHECK, frozenset(sites[0].parts)) if rule.mode_in(policy) != OFF]
    found = [(rule.name, problem) for rule in rules for problem in rule.site_problems(sites[0], policy)]
    found += [(misplaced.MISPLACED.name, problem) for problem in misplaced.problems(obj, kind, sites)]
    for rule, problem in found:
        if not _PLACEHOLDER(compact(problem.value)) and not _may_be_filled_in(obj, problem):
            yield rule, _moved(problem, holder.path)


def misspelt_keys(holder: Part, *, surely: bool) -> Iterator[Problem]:
    """Yields a problem for each key that nearly has the name of a placement field.

    `surely` says that the chart is known not to read the key. Without it, a name that a chart might well choose is let
    pass.
    """
    for key in holder.value:
        name = heading(key)
        is_a_style = key in _OWN_SPELLINGS or "_" in key or "-" in key or key[0].isupper()
        if key != name and (surely or not is_a_style):
            effect = "the chart does not read" if surely else "no chart is likely to read"
            message = f"{effect} {show(key)}; did you mean {name}?"
            yield Problem((*holder.path, key), message, key, f"Rename it to {name}.", mild=True)


def _has_shape(name: str, value: Obj | list[Any]) -> bool:
    if isinstance(value, list):
        known = {"tolerations": _TOLERATION, _SPREAD: tuple(CONSTRAINT)}.get(name, ())
        return all(isinstance(item, dict) and not item.keys().isdisjoint(known) for item in value)
    if name == "nodeSelector":  # Some operators use this name for a label selector, or put settings beside the labels.
        return _NOT_LABELS.isdisjoint(value) and not any(isinstance(item, dict | list) for item in value.values())
    if name == "affinity":
        return any(
            isinstance(inner, dict) and _has_shape(meant(key, AFFINITY_PARTS), inner) for key, inner in value.items()
        )
    if name in AFFINITY_PARTS:  # Argo Rollouts has these keys too, with no terms under them
        terms = [inner for key, inner in value.items() if len(key) > 20 and meant(key, (REQUIRED, PREFERRED))]
        return any(isinstance(inner, list) or dig(inner, "nodeSelectorTerms") is not None for inner in terms)
    return False


def _may_be_filled_in(obj: Obj, problem: Problem) -> bool:
    path = problem.path
    holder = mapping(value_at(obj, path[:-1]))
    needed = {
        "matchLabelKeys": "labelSelector",
        "mismatchLabelKeys": "labelSelector",
        "minDomains": "whenUnsatisfiable",
    }
    key = needed.get(str(path[-1]), path[-1])
    if key in _FILLED_IN and holder.get(str(key)) in (None, ""):
        return True
    if path[1] != _SPREAD or len(path) < 3:
        return False
    # A constraint with no key is a set of defaults, in which some operators accept zeros.
    constraint = value_at(obj, path[:3])
    return dig(constraint, "topologyKey") == "" or (len(path) == 3 and not dig(constraint, "topologyKey"))


def _moved(problem: Problem, path: Path) -> Problem:
    """Moves a problem from the object that was made up for the rules back to where the block really is."""
    message, remedy = (words.replace("spec.", "") for words in (problem.message, problem.remedy))
    return problem._replace(path=(*path, *problem.path[1:]), api_path=(), message=message, remedy=remedy, mild=True)
