"""Sorts what is bound for one cluster into what is applied together, and the alternatives."""

import os
from collections.abc import Collection, Hashable, Iterator, Sequence
from typing import NamedTuple

from webhook.manifests.boundary import CHART_FILE
from webhook.model.kinds import group_kind
from webhook.model.paths import listed, printable
from webhook.model.resources import RESOURCES
from webhook.render.alternatives import is_test, undecided_among, with_what_they_need
from webhook.render.entries import Manifest, Render

_LIMITS = ("ResourceQuota", "LimitRange")
_Source = Render | str  # a render, or a folder of plain files


class Groups(NamedTuple):
    """Each list starts with the claims, classes and the like that its workloads may need from the others."""

    common: list[Manifest]
    alternatives: list[list[Manifest]]  # each goes with `common`, and with no other
    defaults: list[list[Manifest]]  # of charts that have been rendered with other values; each goes alone
    notes: list[str]  # which say what was kept apart


def groups_of(manifests: Sequence[Manifest], namespace: str) -> Groups:
    """Only sources that give one object different specs are alternatives. An object that two agree on counts once."""
    undecided = undecided_among(manifests)
    found: dict[_Source, list[Manifest]] = {}
    for manifest in manifests:
        if manifest not in undecided and not is_test(manifest):
            found.setdefault(manifest.render or os.path.dirname(manifest.file), []).append(manifest)
    sources = sorted(found, key=_name)  # so that the order of rendering decides nothing
    with_values = {s.folder for s in sources if isinstance(s, Render) and not _is_defaults(s)}
    defaults = [s for s in sources if isinstance(s, Render) and _is_defaults(s) and s.folder in with_values]
    givers: dict[Hashable, dict[_Source, Manifest]] = {}
    for source in (source for source in sources if source not in defaults):
        for manifest in found[source]:
            givers.setdefault(identity_of(manifest, namespace), {})[source] = manifest
    disputed = [versions for versions in givers.values() if _differ(list(versions.values()))]
    apart = {source for versions in disputed for source in versions}

    def own(source: _Source) -> list[Manifest]:
        """Leaves out what a source that is always applied has given already."""
        return [
            manifest
            for manifest in found[source]
            if next((s for s in givers[identity_of(manifest, namespace)] if s not in apart), source) == source
        ]

    alternatives = [source for source in sources if source in apart]
    common = [
        manifest for source in sources if source not in apart and source not in defaults for manifest in own(source)
    ]
    lists = with_what_they_need([*(found[source] for source in defaults), *map(own, alternatives), common])
    notes = []
    if alternatives:
        titles = listed(list(dict.fromkeys(next(iter(versions.values())).title for versions in disputed)))
        what = f"These were treated as alternatives, since they give {titles} different specs"
        notes.append(f"{what}: {listed(list(map(_name, alternatives)), 6)}. None took room from another.")
    if defaults:
        what = "These were treated as alternatives to the same charts with other values, and placed alone"
        notes.append(f"{what}: {listed(list(map(_name, defaults)), 6)}.")
    return Groups(lists[-1], lists[len(defaults) : -1], lists[: len(defaults)], list(map(printable, notes)))


def limits_on(
    common: Sequence[Manifest], alternatives: Sequence[Sequence[Manifest]], namespace: str
) -> Iterator[tuple[str, list[Manifest]]]:
    """Yields each alternative's name, with the quotas and LimitRanges that it brings into a namespace of `common`."""
    known = set(common)
    spaces = {_namespace(manifest) or namespace for manifest in common if manifest.obj["kind"] not in _LIMITS}
    for alternative in alternatives:
        own = [manifest for manifest in alternative if manifest.obj["kind"] in _LIMITS and manifest not in known]
        if limits := [manifest for manifest in own if (_namespace(manifest) or namespace) in spaces]:
            yield limits[0].via or limits[0].file, limits


def with_what_they_scale(
    chosen: Collection[Manifest], manifests: Collection[Manifest], namespace: str
) -> set[Manifest]:
    """Returns the chosen among the manifests, and the workloads that a chosen autoscaler names."""
    found = {manifest for manifest in manifests if manifest in chosen}
    names = [(manifest, manifest.located.text("spec", "scaleTargetRef", "name")) for manifest in found]
    targets = {(_namespace(scaler) or namespace, name) for scaler, name in names if name}
    return found | {m for m in manifests if targets and (_namespace(m) or namespace, _object_name(m)) in targets}


def identity_of(manifest: Manifest, namespace: str) -> Hashable:
    """Is equal for two manifests of one object. `namespace` is for one that names none."""
    space, name = _namespace(manifest), _object_name(manifest)
    row = RESOURCES.get(manifest.obj["kind"])
    space = (space or namespace) if row is None or row.namespaced else ""
    return (group_kind(manifest.obj), space, name) if name else manifest


def _namespace(manifest: Manifest) -> str:
    return manifest.located.text("metadata", "namespace")


def _object_name(manifest: Manifest) -> str:
    return manifest.located.text("metadata", "name")


def _differ(versions: list[Manifest]) -> bool:
    first, *others = (
        {key: value for key, value in manifest.obj.items() if key not in ("apiVersion", "metadata", "status")}
        for manifest in versions
    )
    return any(other != first for other in others)


def _is_defaults(render: Render) -> bool:
    return os.path.basename(render.file) == CHART_FILE


def _name(source: _Source) -> str:
    return source.via if isinstance(source, Render) else f"the files in {source or '.'}"
