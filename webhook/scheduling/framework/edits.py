"""Defines an edit, which is one change to a manifest or to the cluster."""

from collections.abc import Callable
from enum import IntEnum
from typing import Any, NamedTuple

from webhook.model.paths import Obj, Path
from webhook.model.sites import PREFERRED
from webhook.scheduling.state.cluster_state import ClusterState

REMOVE = object()


class Cost(IntEnum):
    """Ranks a change by what it costs, or by how much of the author's intent it gives up."""

    TYPO = 0
    SETTING = 1
    RESIZE = 2
    SOFTEN = 3
    ADD_NODES = 4  # Adding nodes ranks as a SETTING instead if the lack of a node is the cause.
    DISRUPT = 5
    DROP = 6


class Edit(NamedTuple):
    """Says what to change, both in words and in a form that can be tried."""

    cost: Cost
    says: str
    changes: tuple[tuple[Path, Any], ...] = ()  # These are made to the manifest.
    apply: Callable[[ClusterState], object] | None = None  # This changes a fork of the cluster.
    scales_up: bool = False  # it works if a node pool then adds the nodes
    preempts: bool = False  # it works by letting the pods preempt others
    only_after_the_fact: bool = False  # it undoes what is being done to the nodes, or gives their data up

    def undoes(self, earlier: "Edit") -> bool:
        """Says whether this edit changes what an earlier one changed, so that the two would contradict each other."""
        paths = [(mine, theirs) for mine, _ in self.changes for theirs, _ in earlier.changes]
        overlaps = any(
            mine[: len(theirs)] == theirs[: len(mine)] for mine, theirs in paths if not _is_list(mine, theirs)
        )
        return overlaps or self.says == earlier.says

    def applies_to(self, manifest: Obj) -> bool:
        """Says whether the manifest has each field that is removed, and each item of a list on the way to a field."""
        try:
            self.edited(manifest)
        except (KeyError, IndexError, TypeError):
            return False
        return True

    def edited(self, manifest: Obj) -> Obj:
        for path, value in self.changes:
            manifest = changed(manifest, path, value)
        return manifest


def _is_list(path: Path, other: Path) -> bool:
    """Says whether both paths are one list, to which two edits may each add."""
    return path == other and path[-1] in ("tolerations", PREFERRED)


def changed(value: Any, path: Path, new: Any) -> Any:
    """Returns a copy with one value set or removed. Mappings on the way are made where they are missing."""
    if not path:
        return new
    step = path[0]
    copy: Any = list(value) if isinstance(step, int) else dict(value if isinstance(value, dict) else {})
    if new is REMOVE and len(path) == 1:
        del copy[step]
    else:
        copy[step] = changed(copy[step] if isinstance(step, int) else copy.get(step), path[1:], new)
    return copy
