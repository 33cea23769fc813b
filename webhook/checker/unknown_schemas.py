"""Judges placement by its shape: that of Helm values, and of custom resources that berth does not know."""

from collections.abc import Iterator
from typing import Any

from webhook.model.findings import Problem
from webhook.model.paths import Obj
from webhook.model.sites import Part
from webhook.policy import Policy
from webhook.render.entries import Values
from webhook.render.located import walk
from webhook.rules import by_shape
from webhook.rules.checks import misplaced
from webhook.rules.placement_schema import HEADINGS


def in_custom_resource(obj: Obj, policy: Policy) -> Iterator[tuple[str, Problem]]:
    for holder in by_shape.holders({key: value for key, value in obj.items() if key not in ("metadata", "status")}):
        yield from by_shape.problems(holder, policy)


def in_values(values: Values, policy: Policy) -> Iterator[tuple[str, Problem]]:
    holders = list(by_shape.holders(values.located.value))
    if not holders:
        return
    came_out = [block for path, block in walk(list(values.rendered)) if path and path[-1] in HEADINGS]
    words = _words(came_out)
    for holder in holders:
        for problem in by_shape.misspelt_keys(holder, surely=values.complete):
            if not (values.mentions and values.mentions(problem.value)):
                yield misplaced.MISPLACED.name, problem
        # A block that the chart has reworked, as by quoting its values, is judged only as it came out.
        blocks = {
            key: block for key, block in holder.value.items() if not words or block in came_out or _words(block) - words
        }
        yield from by_shape.problems(Part(holder.path, blocks), policy)


def _words(block: Any) -> set[str]:
    """Returns a block's scalars as text, however the chart may quote them, except those that the chart is to expand."""
    scalars = (
        str(value).lower() for _, value in walk(block) if value is not None and not isinstance(value, dict | list)
    )
    return {word for word in scalars if "{{" not in word}
