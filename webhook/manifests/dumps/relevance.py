"""Says what a file holds without parsing it, so that a damaged file which berth does not need can be skipped."""

import re
from collections.abc import Collection

from webhook.model.resources import AUTOSCALER_STATUS, LIMITS_CONFIG_MAP, RESOURCES, SNAPSHOT_KINDS

GroupKind = tuple[str, str]

SNAPSHOT_TYPES = frozenset((RESOURCES[kind].group, kind) for kind in SNAPSHOT_KINDS)
_KEPT_CONFIG_MAPS = (LIMITS_CONFIG_MAP[1], AUTOSCALER_STATUS)  # others may hold secrets

_KIND_BY_NAME = {RESOURCES[kind].plural: kind for kind in SNAPSHOT_KINDS} | {
    # troubleshoot.sh has its own names for these.
    "pvs": "PersistentVolume",
    "pvcs": "PersistentVolumeClaim",
    "resourcequota": "ResourceQuota",
}
# An object's own `kind` is followed by one of these keys. The `kind` of a reference is followed by a name.
_OWN_KIND = re.compile(
    r"""(?:apiVersion["']?: *["']?(?P<before>[\w./-]+)["',\s]*)?["']?\bkind["']?: *["']?(?P<kind>\w+)["',\s]*+"""
    r"""(?:apiVersion["']?: *["']?(?P<after>[\w./-]+)|metadata|items|spec)"""
)


def kind_named(name: str) -> str:
    """Returns the kind behind a name such as `Pods`, `storage-classes` or `core_v1_pods`, if berth reads it."""
    *qualifiers, plural = name.lower().split("_")
    plural, _, group = plural.partition(".")  # as in nodepools.karpenter.sh
    group = qualifiers[0] if len(qualifiers) == 2 else group
    kind = _KIND_BY_NAME.get(plural.replace("-", ""), "")
    return kind if kind and (not group or group == (RESOURCES[kind].group or "core")) else ""


def kind_by_path(path: str) -> str:
    """Returns the kind that a file's name, or else its folder's, says that it holds. It is empty for most files."""
    *folders, stem = ["", *path.rpartition(".")[0].split("/")]
    for above, name in ((folders[-1], stem), (folders[-2:][0], folders[-1])):
        # In a must-gather, the folder above is the API group, and other groups have their own `nodes` and `pods`.
        if (kind := kind_named(name)) and not (above.endswith(".io") and above != RESOURCES[kind].group):
            return kind
    return ""


def is_needed(path: str, content: str, types: Collection[GroupKind]) -> bool:
    """Says whether a file seems to hold any of `types`. What it says of itself comes before its name."""
    declared = _declared_types(content)
    if not declared and (kind := kind_by_path(path)):
        declared = {(RESOURCES[kind].group, kind)}
    if not any(name in content for name in _KEPT_CONFIG_MAPS):
        declared = {(group, kind) for group, kind in declared if kind != "ConfigMap"}
    return any(kind == wanted[1] and group in (None, wanted[0]) for group, kind in declared for wanted in types)


def _declared_types(content: str) -> set[tuple[str | None, str]]:
    """Returns the group, where it is seen, and the kind of each object. Those indented further are inside another."""
    lists: set[tuple[str | None, str]] = set()
    by_indent: dict[int, set[tuple[str | None, str]]] = {}
    for found in _OWN_KIND.finditer(content):
        version, kind, start = found["before"] or found["after"], found["kind"], found.start("kind")
        group = version.rpartition("/")[0] if version else None
        line = content[max(start - 200, 0) : start].rpartition("\n")[2]
        if not kind.endswith("List"):
            by_indent.setdefault(len(line) - len(line.lstrip(" \t-")), set()).add((group, kind))
        elif kind != "List":
            lists.add((group, kind.removesuffix("List")))
    return lists | (by_indent[min(by_indent)] if by_indent else set())
