"""Parses and matches label and node selectors as the scheduler does. Parsing accepts any JSON."""

import re
from collections.abc import Mapping
from itertools import filterfalse
from typing import Any, NamedTuple

from webhook.model import labels

Labels = Mapping[str, str]

NODE_NAME = "metadata.name"
LABEL_OPERATORS = ("In", "NotIn", "Exists", "DoesNotExist")
NODE_OPERATORS = (*LABEL_OPERATORS, "Gt", "Lt")
MAX_INT64 = 2**63 - 1

new_tuple = tuple.__new__  # a NamedTuple's own constructor takes twice as long, and every request makes dozens

_INTEGER = re.compile(r"[-+]?[0-9]{1,63}").fullmatch
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]*").fullmatch


def parse_int(value: str) -> int | None:
    """Parses a base-10 int64 as Go does, which is stricter than `int`, or returns None."""
    if not _INTEGER(value):
        return None
    number = int(value)
    return number if -MAX_INT64 - 1 <= number <= MAX_INT64 else None


def parse_plain_int(value: str) -> int | None:
    """Parses a number as a toleration with Gt or Lt does, which allows no plus sign and no leading zero."""
    return parse_int(value) if _PLAIN_INTEGER(value) else None


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def accepts(self, value: str | None) -> bool:
        """Says whether a label with this value meets the requirement. None stands for a missing label."""
        operator = self.operator
        if operator == "In":
            return value in self.values
        if operator == "NotIn":
            return value not in self.values
        if operator == "Exists":
            return value is not None
        if operator == "DoesNotExist":
            return value is None
        number, bound = parse_int(value or ""), parse_int(self.values[0])
        if number is None or bound is None:
            return False
        return number > bound if operator == "Gt" else number < bound

    @property
    def well_formed(self) -> bool:
        """Says whether the key is valid, and the operator is known and has as many values as it takes."""
        if self.operator in ("In", "NotIn"):
            counted = len(self.values) > 0
        elif self.operator in ("Gt", "Lt"):
            counted = len(self.values) == 1
        else:
            counted = self.operator in LABEL_OPERATORS and not self.values
        return counted and labels.is_key(self.key)

    @property
    def bad_values(self) -> list[str]:
        """Returns the values that stop the scheduler from parsing a well-formed requirement."""
        if self.operator in ("Gt", "Lt"):
            return [v for v in self.values if not labels.is_value(v) or parse_int(v) is None]
        return list(filterfalse(labels.is_value, self.values))

    def __str__(self) -> str:
        values = f" [{', '.join(self.values)}]" if self.values else ""
        return f"{self.key} {self.operator}{values}"


Selector = tuple[Requirement, ...]  # ANDed; no requirements select everything


def matches(selector: Selector | None, found: Labels) -> bool:
    """Says whether labels meet a selector. None stands for a null or unparsable selector, and selects nothing."""
    return selector is not None and all(r.accepts(found.get(r.key)) for r in selector)


class NodeTerm(NamedTuple):
    expressions: Selector
    fields: Selector
    well_formed: bool  # right types, operators, keys and counts; label values are judged apart
    parsable: bool = False  # well formed, and no value that the scheduler fails on
    empty: bool = False

    def matches(self, found: Labels, name: str | None) -> bool:
        """Says whether a node meets the term. A volume gives no `name`, since the scheduler ignores its matchFields."""
        if not is_live(self) or not matches(self.expressions, found):
            return False
        return name is None or all(r.accepts(name) for r in self.fields)


def is_live(term: NodeTerm) -> bool:
    """Says whether a term can match a node at all. An empty or unparsable term cannot."""
    return term.parsable and not term.empty


_EMPTY_TERM = NodeTerm((), (), well_formed=True, parsable=True, empty=True)


def parse_node_term(term: Any) -> NodeTerm:
    if term is None or term == {}:
        return _EMPTY_TERM
    if not isinstance(term, dict):
        return NodeTerm((), (), False)
    expressions, fields = _requirements(term.get("matchExpressions")), _requirements(term.get("matchFields"))
    if expressions is None or fields is None:
        return NodeTerm(expressions or (), fields or (), False)
    well_formed = parsable = all(map(_is_name_requirement, fields))
    for requirement in expressions:
        well_formed = well_formed and requirement.well_formed
        parsable = parsable and well_formed and not requirement.bad_values
    return new_tuple(NodeTerm, (expressions, fields, well_formed, parsable, not expressions and not fields))


def parse_label_selector(selector: Any) -> Selector | None:
    """Returns None for null, and for anything that the scheduler could not parse."""
    if not isinstance(selector, dict):
        return None
    if not selector:
        return ()
    pairs, expressions = parse_label_map(selector.get("matchLabels")), _requirements(selector.get("matchExpressions"))
    if pairs is None or expressions is None:
        return None
    if all(r.operator in LABEL_OPERATORS and r.well_formed and not r.bad_values for r in expressions):
        return pairs + expressions
    return None


def parse_label_map(pairs: Any) -> Selector | None:
    """Parses a `nodeSelector` or `matchLabels`, or returns None if it is not a map of valid labels."""
    if pairs is None:
        return ()
    if not isinstance(pairs, dict):
        return None
    selector = []
    for key, raw in pairs.items():
        value = _string(raw)
        if value is None or not isinstance(key, str) or not labels.is_key(key) or not labels.is_value(value):
            return None
        selector.append(Requirement(key, "In", (value,)))
    return tuple(selector)


def _is_name_requirement(r: Requirement) -> bool:
    shaped = r.key == NODE_NAME and r.operator in ("In", "NotIn") and len(r.values) == 1
    return shaped and labels.is_subdomain(r.values[0])


def _requirements(items: Any) -> Selector | None:
    if items is None:
        return ()
    if not isinstance(items, list):
        return None
    parsed = []
    for item in items:
        if not isinstance(item, dict):
            return None
        key, operator, raw = item.get("key"), item.get("operator"), item.get("values")
        if not isinstance(key, str) or not isinstance(operator, str) or not (raw is None or isinstance(raw, list)):
            return None
        values: tuple[Any, ...] = tuple(map(_string, raw or ()))
        if None in values:
            return None
        parsed.append(new_tuple(Requirement, (key, operator, values)))
    return tuple(parsed)


def _string(value: Any) -> str | None:
    """Returns a string as Go decodes it, with null as the empty string, or None for any other type."""
    return "" if value is None else value if isinstance(value, str) else None
