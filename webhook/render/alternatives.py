"""Decides which objects to place on a cluster together. An app's dev and prod overlays take no room from each other."""

import os
from collections.abc import Iterator, Sequence

from webhook.errors import BerthError
from webhook.model.paths import Path, dig, printable, show, text
from webhook.model.resources import RESOURCES
from webhook.render import variables
from webhook.render.entries import Manifest, Render
from webhook.render.located import walk

_CLAIM, _AUTOSCALERS = "PersistentVolumeClaim", ("HorizontalPodAutoscaler", "ScaledObject")
# The kind of object that a field names.
_REFERENCES = {
    "claimName": _CLAIM,
    "volumeName": "PersistentVolume",
    "storageClassName": "StorageClass",
    "storageClass": "StorageClass",
    "priorityClassName": "PriorityClass",
    "runtimeClassName": "RuntimeClass",
}

Undecided = dict[Manifest, tuple[Path, str]]  # the field that leaves each one open, and why


def applied_together(manifests: Sequence[Manifest]) -> Iterator[list[Manifest]]:
    """Yields a list for the plain files and one for each render, if they have something to place.

    A workload is in one list at most. Each list starts with what its workloads may need from the others: storage
    classes, claims and the like. Left out are Helm's test pods, and what is `undecided_among` them.
    """
    undecided = undecided_among(manifests)
    by_render: dict[Render | None, list[Manifest]] = {}
    for manifest in manifests:
        if manifest not in undecided and not is_test(manifest):
            by_render.setdefault(manifest.render, []).append(manifest)
    for group in with_what_they_need(list(by_render.values())):
        if not all(map(_is_support, group)):
            yield group


def with_what_they_need(groups: Sequence[list[Manifest]]) -> list[list[Manifest]]:
    """Starts each list with the claims, classes and the like of the others. Of two with one name, the later counts."""
    shared = {_identity(manifest): manifest for group in groups for manifest in group if _is_shared(manifest)}
    owned = [set(map(_identity, group)) for group in groups]
    return [
        [*(manifest for identity, manifest in shared.items() if identity not in own), *group]
        for group, own in zip(groups, owned, strict=True)
    ]


def applied_at_once(manifests: Sequence[Manifest], paths: Sequence[str], namespace: str) -> list[Manifest]:
    """Returns the objects of all renders, for one cluster. Raises BerthError if two of them disagree on an object."""
    named = set(map(os.path.realpath, paths))
    passed_over = {
        render for render in {manifest.render for manifest in manifests} if render and _is_passed_over(render, named)
    }
    first: dict[tuple[str, str, str], Manifest] = {}
    found = []
    for manifest in manifests:
        if manifest.render in passed_over:
            continue
        kind, space, name = _identity(manifest)
        other = first.setdefault((kind, space or namespace, name), manifest)
        if other.render == manifest.render or not name:
            found.append(manifest)
        elif other.obj.get("spec", other.obj) != manifest.obj.get("spec", manifest.obj):
            both = " and from ".join(source.via or source.file for source in (other, manifest))
            advice = "they are alternatives, so give -f only the overlay, release or values file that is to be applied"
            raise BerthError(printable(f"{kind} {show(name)} comes from {both}; {advice}"))
    return found


def undecided_among(manifests: Sequence[Manifest]) -> Undecided:
    """Finds the objects whose placement depends on a variable with no known value, and those that need one of them."""
    found: Undecided = {}
    for manifest in manifests:
        if paths := variables.undecided(manifest, scheduling=True):
            found[manifest] = paths[0], variables.lack_at(manifest, paths[0])
    latest = list(found)
    while latest:  # a workload needs a claim, which needs a class
        by_kind: dict[str, list[Manifest]] = {}
        for manifest in latest:
            by_kind.setdefault(manifest.obj["kind"], []).append(manifest)
        latest = []
        for manifest in manifests:
            if manifest not in found and (need := next(_needs(manifest, by_kind), None)):
                path, needed = need
                found[manifest] = path, f"in {needed.obj['kind']} {show(_name(needed))}, {found[needed][1]}"
                latest.append(manifest)
    return found


def is_test(manifest: Manifest) -> bool:
    """Says whether Helm creates the object only for `helm test`."""
    hooks = manifest.located.text("metadata", "annotations", "helm.sh/hook").split(",")
    return manifest.render is not None and all(hook.strip().startswith("test") for hook in hooks)


def _is_passed_over(render: Render, named: set[str]) -> bool:
    """To name a chart's values.yaml is to choose its defaults over the values files beside it."""
    folder, asked_by = os.path.realpath(render.folder), os.path.realpath(render.file)
    return os.path.join(folder, "values.yaml") in named and asked_by not in (*named, os.path.join(folder, "Chart.yaml"))


def _needs(manifest: Manifest, by_kind: dict[str, list[Manifest]]) -> Iterator[tuple[Path, Manifest]]:
    """Yields the objects of `by_kind` that the manifest may need, each with the field that names it."""

    def within_reach(kind: str) -> list[Manifest]:
        is_anyones = kind in RESOURCES and not RESOURCES[kind].namespaced
        return [other for other in by_kind.get(kind, ()) if is_anyones or other.render in (manifest.render, None)]

    for other in (scaler for kind in _AUTOSCALERS for scaler in within_reach(kind)):
        kind, name = (other.located.text("spec", "scaleTargetRef", key) for key in ("kind", "name"))
        if (kind or "Deployment") == manifest.obj["kind"] and _may_be(name, _name(manifest)):
            yield ("spec", "replicas"), other
    for path, value in walk(manifest.obj):
        if path[-1:] == ("workloadRef",):
            kind, name = text(dig(value, "kind")), text(dig(value, "name"))
        else:
            kind, name = _REFERENCES.get(str(path[-1]) if path else "", ""), text(value)
        if kind and name:
            yield from ((path, other) for other in within_reach(kind) if _may_be(_name(other), name))


def _may_be(written: str, name: str) -> bool:
    """Says whether a name with variables in it may come to `name`, going by the text before and after them."""
    if not variables.is_in(written):
        return written == name
    return name.startswith(written.partition("${")[0]) and name.endswith(written.rpartition("}")[2])


def _is_support(manifest: Manifest) -> bool:
    row = RESOURCES.get(manifest.obj["kind"])
    return row is not None and row.applied and row.kind != "ScaledJob"  # which has pods of its own


def _is_shared(manifest: Manifest) -> bool:
    """A render's limits and quotas stay its own, since they could refuse the pods of its alternative."""
    kind = manifest.obj["kind"]
    return _is_support(manifest) and (manifest.render is None or kind == _CLAIM or not RESOURCES[kind].namespaced)


def _name(manifest: Manifest) -> str:
    return manifest.located.text("metadata", "name")


def _identity(manifest: Manifest) -> tuple[str, str, str]:
    return manifest.obj["kind"], manifest.located.text("metadata", "namespace"), _name(manifest)
