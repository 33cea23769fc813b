"""Finds placement that a duplicate key discards, for `misplaced-field`. kubectl keeps only the last value."""

from collections.abc import Iterator, Sequence
from typing import Any

from webhook.model.findings import Problem
from webhook.model.kinds import Kind
from webhook.model.paths import Obj, Path, dotted, show, value_at
from webhook.model.sites import Part, find_sites


def problems(obj: Obj, kinds: Sequence[Kind], repeats: Sequence[tuple[Path, int, Any]]) -> Iterator[Problem]:
    """Yields a problem for each repeat that loses placement.

    A repeat is a key's path, with the line and the value that it replaced.
    """
    two_objects = any(path == ("kind",) for path, _, _ in repeats)
    for path, line, value in repeats:
        if lost := next((setting for kind in kinds for setting in _discarded(obj, kind, path, value)), None):
            what = f"the value {show(value)}" if lost == path else f"the {dotted(lost[len(path) :])} under it"
            where = f"on line {line}" if line else "above"  # a chart's output has no lines worth naming
            remedy = "Put --- between the two objects." if two_objects else "Merge the two, or remove one."
            yield Problem(path, f"the duplicate key {show(path[-1])} discards {what} {where}", value, remedy)


def _discarded(obj: Obj, kind: Kind, path: Path, value: Any) -> Iterator[Path]:
    """Yields the paths of the placement settings that are in the replaced value, and not in the final object."""
    alone = value
    for step in reversed(path):
        alone = [*[None] * step, alone] if isinstance(step, int) else {step: alone}
    for site in find_sites(alone, kind):
        pinned = [Part(site.path, site.spec).child("nodeName")] if site.location.pod_spec else []
        for part in (*site.parts.values(), *pinned):
            setting = Part(path, value) if part.value and len(path) > len(part.path) else part
            if setting.value not in (None, {}, []) and setting.value != value_at(obj, setting.path):
                yield setting.path
