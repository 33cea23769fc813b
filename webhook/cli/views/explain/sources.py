"""Where the fields that an explanation speaks of are written."""

from typing import NamedTuple

from webhook.render.entries import Manifest
from webhook.render.located import Position, existing
from webhook.scheduling.report.explanation import Explanation
from webhook.scheduling.report.fixes import Fix


class Explained(NamedTuple):
    explanation: Explanation
    source: Manifest | None  # None for a stored object


def position_of_fix(source: Manifest | None, fix: Fix) -> Position | None:
    """None unless it changes this manifest. In rendered output, a field that is yet to be added has no one place."""
    if source is None or not fix.path or fix.before is not source.obj:
        return None
    is_new = existing(source.obj, fix.path) != fix.path
    return None if source.render and is_new else source.locate(fix.path)


def spelled(position: Position) -> str:
    return f"{position.file}:{position.line}" if position.line else position.file
