"""Parses a label selector as kubectl's -l takes it."""

import re

from webhook.errors import BerthError
from webhook.model.paths import show
from webhook.model.selectors import Requirement, Selector

_WORD = r"[^\s,()=!<>]"
_REQUIREMENT = re.compile(
    rf"\s*(?:!\s*(?P<absent>{_WORD}+)|(?P<key>{_WORD}+)"
    rf"(?:\s*(?P<sign>==|=|!=|<|>)\s*(?P<value>{_WORD}*)|\s+(?P<set>in|notin)\s*\((?P<values>[^()]*)\))?)\s*(?:,(?!\s*$)|$)"
)
_OPERATORS = {"=": "In", "==": "In", "!=": "NotIn", ">": "Gt", "<": "Lt", "in": "In", "notin": "NotIn"}


def parse_selector(written: str) -> Selector:
    """Parses text such as `pool=general,zone in (a, b),!spot`, or raises BerthError."""
    selector: list[Requirement] = []
    position = 0
    while position < len(written) or not selector:
        found = _REQUIREMENT.match(written, position)
        requirement = _requirement(found) if found else None
        if found is None or requirement is None or not requirement.well_formed or requirement.bad_values:
            raise BerthError(f"cannot read the selector {show(written)} from {show(written[position:])} on")
        selector.append(requirement)
        position = found.end()
    return tuple(selector)


def _requirement(found: re.Match[str]) -> Requirement:
    if found["absent"]:
        return Requirement(found["absent"], "DoesNotExist")
    if found["set"]:
        return Requirement(found["key"], _OPERATORS[found["set"]], tuple(v.strip() for v in found["values"].split(",")))
    if found["sign"]:
        return Requirement(found["key"], _OPERATORS[found["sign"]], (found["value"],))
    return Requirement(found["key"], "Exists")
