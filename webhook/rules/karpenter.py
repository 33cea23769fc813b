"""Checks the requirements of a Karpenter NodePool, which are ANDed with each other and with its template's labels.

Karpenter's operators change from release to release, and a pool holds no pod, so every problem here is mild.
"""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.model import labels
from webhook.model.findings import Problem
from webhook.model.paths import Obj, Path, count, dig, listed, printable, show
from webhook.model.satisfiability import COMPARISONS, allowed_values, contradiction
from webhook.model.selectors import LABEL_OPERATORS, Requirement, parse_int, parse_label_map
from webhook.model.sites import Site
from webhook.rules.syntax import Validator


class _PoolRequirement(NamedTuple):
    path: Path
    requirement: Requirement
    min_values: int


def invalid(site: Site) -> list[Problem]:
    check = Validator()
    _entries(check, site)
    return [problem._replace(mild=True) for problem in check.problems]


def unsatisfiable(site: Site) -> Iterator[Problem]:
    by_key: dict[str, list[_PoolRequirement]] = {}
    for entry in _entries(Validator(), site):
        by_key.setdefault(entry.requirement.key, []).append(entry)
    template_labels = {r.key: r for r in parse_label_map(dig(site.spec, "metadata", "labels")) or ()}
    for key, entries in by_key.items():
        requirements = [entry.requirement for entry in entries]
        shown = listed([printable(str(requirement))[:200] for requirement in requirements], 4)
        if key in template_labels:
            requirements.append(template_labels[key])
            shown += f", and the template's label {key}: {show(template_labels[key].values[0])}"
        values, neediest = allowed_values(requirements), max(entries, key=lambda entry: entry.min_values)
        if contradiction(tuple(requirements)):
            remedy = "A pool's requirements are ANDed. Put alternatives in one values list, or in separate pools."
            yield Problem(entries[-1].path, f"no node can meet {shown}", sorted(requirements), remedy, mild=True)
        elif values is not None and len(values) < neediest.min_values:
            message = f"minValues is {neediest.min_values}, and only {count(len(values), 'value')} can meet {shown}"
            remedy = "Allow more values, or lower minValues."
            yield Problem(neediest.path, message, sorted(requirements), remedy, mild=True)


def _entries(check: Validator, site: Site) -> list[_PoolRequirement]:
    """Returns the requirements that Karpenter accepts, and reports the others to `check`."""
    part = site.parts.get("nodeSelectorTerm")
    if part is None:
        return []
    entries = []
    for item, path in check.mappings(part.value, part.path):
        reported = len(check.problems)
        entry = _entry(check, item, path)
        if len(check.problems) == reported:
            entries.append(entry)
    return entries


def _entry(check: Validator, item: Obj, path: Path) -> _PoolRequirement:
    key = check.string(item.get("key"), (*path, "key"))
    if key is not None:
        check.label_key(key, (*path, "key"))
    operator = check.one_of(item.get("operator"), (*path, "operator"), (*LABEL_OPERATORS, *COMPARISONS), "operator")
    values = check.strings(item.get("values"), (*path, "values"))
    for value, at in values:
        check.label_value(value, at)
    if operator == "In" and not item.get("values"):
        check.report((*path, "values"), "must be specified when the operator is In", item, "List at least one value.")
    if operator in COMPARISONS and (len(values) != 1 or parse_int(values[0][0]) is None):
        message = f"must be one whole number when the operator is {operator}, not {show(item.get('values') or [])}"
        check.report((*path, "values"), message, item, "Give one quoted whole number.")
    min_values = check.integer(item.get("minValues"), (*path, "minValues"))
    ga_key = labels.BETA_TO_GA.get(key or "", key or "")  # Karpenter reads a beta key as its GA one
    return _PoolRequirement(
        path, Requirement(ga_key, operator or "", tuple(value for value, _ in values)), min_values or 0
    )
