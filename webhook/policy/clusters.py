"""The policy's `clusters`: which paths are bound for which cluster. Only the checker acts on it."""

import re
from typing import Any, NamedTuple

from webhook.model.paths import Obj, show
from webhook.policy import schema

KEYS = ("clusters",)
NAME = r"^[^\x00-\x1f\x7f]{1,253}$"


class ClusterPaths(NamedTuple):
    name: str
    snapshot: str
    paths: tuple[str, ...]


def parse(raw: Obj) -> tuple[ClusterPaths, ...]:
    found: dict[str, ClusterPaths] = {}
    for value, where in schema.entries(raw.get("clusters"), "clusters"):
        cluster = _cluster(value, where)
        if found.setdefault(cluster.name, cluster) is not cluster:
            raise schema.PolicyError(
                f"{where}.name: {show(cluster.name)} appears twice; list all its paths in one entry"
            )
    return tuple(found.values())


def _cluster(value: Any, where: str) -> ClusterPaths:
    raw = schema.section(value, where, ClusterPaths._fields)
    name = schema.string(raw.get("name"), f"{where}.name")
    if not re.fullmatch(NAME, name):
        raise schema.PolicyError(f"{where}.name: {show(name)} is not a name on one line, of at most 253 characters")
    snapshot = schema.string(raw.get("snapshot"), f"{where}.snapshot")
    if not (paths := schema.strings(raw.get("paths"), f"{where}.paths")):
        raise schema.PolicyError(f'{where}.paths: is required, as in ["apps/*/overlays/prod"]')
    return ClusterPaths(name, snapshot, paths)
