"""Finds where a field of kustomize's output is written: in the last patch that sets it, or else in the base.

Mostly only one file has the field. Where several do, the tree is built again with its marks, which say what file the
object came from and which patches reached it.
"""

import posixpath
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, NamedTuple

from webhook.model.kinds import BUILTIN, group_kind
from webhook.model.paths import Obj, Path, dig, mapping, sequence, text, value_at
from webhook.model.sites import find_sites
from webhook.render.entries import Overwritten
from webhook.render.kustomize.staging import MARK, TOP, StagedBuild
from webhook.render.layers import Layer
from webhook.render.located import LocatedValue, Position, existing

_ORIGIN = "config.kubernetes.io/origin"
_FRAME = {"metadata", "spec", "template", "jobTemplate"}  # a patch has these only to reach what is under them


class ObjectHistory(NamedTuple):
    origin: str  # the staged file; nothing if a patch has replaced the annotations
    marks: list[int]


def take_history(obj: Obj) -> ObjectHistory:
    """Reads the object's origin and marks from its annotations, and removes the marks."""
    annotations = mapping(dig(obj, "metadata", "annotations"))
    marks = [key for key in annotations if key.startswith(MARK)]
    origin = re.match(r"path: (\S+)", text(annotations.get(_ORIGIN)))
    for key in marks:
        del annotations[key]
    numbers = sorted(int(mark.removeprefix(MARK)) for mark in marks)
    return ObjectHistory(posixpath.normpath(f"{TOP}/{origin[1]}") if origin else "", numbers)


class KustomizeTracer:
    """Traces one object. `history` takes a second build. `fallback` is the file to name where nothing is certain."""

    def __init__(
        self, obj: Obj, stage: StagedBuild, history: Callable[[], ObjectHistory | None], fallback: str
    ) -> None:
        self._obj, self._stage, self._history, self._fallback = obj, stage, history, fallback

    def locate(self, path: Path, key: bool) -> Position:
        path = existing(self._obj, path)
        value = value_at(self._obj, path)
        source = self._base if _FRAME.issuperset(path) else self._last_written(path)
        if source is not None and (key or isinstance(value, dict | list) or source.value in (value, None)):
            return source.locate(key=key)
        # A transformer or a replacement has set it.
        return (self._count(value) if path == ("spec", "replicas") else None) or Position(self._fallback)

    def overwritten(self) -> Iterator[Overwritten]:
        """Yields the labels that selected other pods until a label transformer gave them this workload's value."""
        kind = BUILTIN.get(group_kind(self._obj))
        if kind is None or not self._stage.selector_labels:
            return
        for site in find_sites(self._obj, kind):
            for term in site.pod_terms("podAffinity") + site.pod_terms("podAntiAffinity") + site.constraints():
                pairs = term.child("labelSelector", "matchLabels")
                for name, value in mapping(pairs.value).items():
                    labels = [given for given in self._stage.selector_labels if dig(given.value, name) == value]
                    before = self._last_written((*pairs.path, name)) if labels else None
                    if before is None or before.value in (value, None):
                        continue
                    own = self._last_written((*site.metadata.path, "labels", name))
                    if own is None or own.value != before.value:
                        yield Overwritten((*pairs.path, name), before, labels[-1].child(name))

    def _count(self, replicas: Any) -> Position | None:
        names = (self._name, self._base and self._base.text("metadata", "name"))
        entries = [entry for entry in self._stage.replicas if entry.text("name") in names]
        return entries[-1].locate(("count",)) if entries and dig(entries[-1].value, "count") == replicas else None

    def _last_written(self, path: Path) -> LocatedValue | None:
        in_base = self._base and _follow(Layer(self._base), self._obj, path)
        in_patches = [
            (mark, found)
            for mark, layers in enumerate(self._stage.marked)
            for layer in layers
            if (found := _follow(layer, self._obj, path))
        ]
        if not in_patches:
            return in_base
        if len(in_patches) == 1 and self._base and not in_base and not self._stage.has_other_writers:
            return in_patches[0][1]
        if (history := self._history()) is None:
            return None
        return next((found for mark, found in reversed(in_patches) if mark in history.marks), in_base)

    @cached_property
    def _base(self) -> LocatedValue | None:
        kind = self._obj["kind"]
        files = {name: resource for name, resource in self._stage.resources.items() if kind in resource.text}
        of_kind = {name: [obj for obj in file.objects() if obj.text("kind") == kind] for name, file in files.items()}
        named = [obj for found in of_kind.values() for obj in found if self._may_be(obj)]
        if not files or (len(named) == 1 and not self._stage.has_other_writers):
            return next(iter(named), None)
        if (history := self._history()) and history.origin in of_kind:
            found = of_kind[history.origin]
            named = found if len(found) == 1 else list(filter(self._may_be, found))
        return named[0] if len(named) == 1 else None

    def _may_be(self, written: LocatedValue) -> bool:
        """Says whether the written object may be this one, which may have been given a prefix and a suffix."""
        return written.text("metadata", "name") in self._name

    @property
    def _name(self) -> str:
        return text(dig(self._obj, "metadata", "name"))


def _follow(layer: Layer, obj: Obj, path: Path) -> LocatedValue | None:
    """Returns the field as this layer writes it, or None if it does not."""
    source, prefix = layer
    if len(prefix) > len(path):
        return None
    for depth, (written, step) in enumerate(zip(prefix, path, strict=False), 1):
        if isinstance(step, int) and depth == len(prefix) and (written == "-" or str(written).isdigit()):
            if source.value != value_at(obj, path[:depth]):  # by value, since a later operation may have moved it
                return None
        elif written != str(step):
            return None
    for depth in range(len(prefix), len(path)):
        step = path[depth]
        if isinstance(step, int):
            step = _same_item(sequence(source.value), value_at(obj, path[: depth + 1]), step, path[depth - 1])
        if step == -1 or not existing(source.value, (step,)):
            return None
        source = source.child(step)
    return source


def _same_item(written: list[Any], item: Any, index: int, list_name: str | int) -> int:
    """Returns the index of the written item that has become this one, or -1. A strategic merge joins items by a key."""
    if written[index : index + 1] == [item]:
        return index
    if item in written:
        return written.index(item)
    merge_key = "topologyKey" if list_name == "topologySpreadConstraints" else "name"
    if dig(item, merge_key) is None:
        return index
    return next((i for i, other in enumerate(written) if dig(other, merge_key) == item[merge_key]), -1)
