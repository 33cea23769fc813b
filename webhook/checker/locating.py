"""Turns what a rule found in an object into a result with a file and a line."""

import json
import marshal
from collections.abc import Callable, Hashable
from functools import partial
from typing import Any, NamedTuple

from webhook.checker.excerpts import safe_excerpt
from webhook.checker.results import Finding, Result
from webhook.model import findings
from webhook.model.kinds import Kind
from webhook.model.paths import Path, dig, text, value_at
from webhook.render.entries import Manifest
from webhook.render.located import Position, existing
from webhook.rules.checks.running_workloads import HARMS_RUNNING_WORKLOAD
from webhook.rules.inventory import Scope
from webhook.rules.placement_schema import HEADINGS

ObjectNames = tuple[str, str, str]  # kind, namespace, name


class Subject(NamedTuple):
    """What findings are about: an object, or a chart's values."""

    order: int
    manifest: Manifest
    kind: Kind | None
    names: ObjectNames
    default_namespace: str  # what it would have if it were read from its own file and named none
    is_rendered: bool  # or in some other way part of a render, so that its findings may come up again

    @property
    def namespace(self) -> str:
        return self.names[1]

    @property
    def scope(self) -> Scope:
        render = self.manifest.render
        return Scope(self.namespace, render.file if render else self.manifest.file, render.number if render else 0)


class FindingPlace(NamedTuple):
    """All that a result needs of its subject, so that a finding can be made when the document is gone."""

    order: int
    names: ObjectNames
    api_version: str
    uid: str
    via: str
    asked_by: str
    file: str
    line: int
    excerpt: str
    written_names: ObjectNames
    written_path: Path
    written_value: Any
    is_rendered: bool
    is_whole_block: bool


Later = bytes | Callable[[], FindingPlace]  # a FindingPlace that is packed small, or a function that finds it


def place_of(subject: Subject, path: Path, *, key: bool = False, position: Position | None = None) -> FindingPlace:
    manifest = subject.manifest
    position = position or manifest.locate(path, key=key)
    names, written_path, value = subject.names, path, value_at(manifest.obj, path)
    if subject.is_rendered:
        names, written_path, value = _as_written(subject, path, position)
    return FindingPlace(
        subject.order,
        subject.names,
        text(dig(manifest.obj, "apiVersion")),
        text(dig(manifest.obj, "metadata", "uid")),
        manifest.via,
        manifest.render.file if manifest.render else "",
        position.file,
        position.line,
        position.excerpt and safe_excerpt(position.excerpt, manifest.obj, path, position.path),
        names,
        written_path,
        value,
        subject.is_rendered,
        position.is_whole_block,
    )


def _as_written(subject: Subject, path: Path, position: Position) -> tuple[ObjectNames, Path, Any]:
    """Returns the object's names, and the field's path and value, as the field's own file has them.

    A baseline must not depend on which overlay comes first, or on whether the file was rendered at all.
    """
    applied, nobody = subject.manifest.obj, ("", "", "")
    if position.is_whole_block:  # so that all of its fields are one finding
        return nobody, (), None
    if position.document is None:  # a template, in which the index of an item varies with the values
        keys = tuple(step for step in path if isinstance(step, str))
        if position.is_fetched:  # one line stands for all the objects of a download
            return (subject.names[0], "", subject.names[2]), keys, value_at(applied, path)
        return nobody if position.line else (subject.names[0], "", ""), keys, value_at(applied, path)
    obj, written_path = position.document.obj, position.path
    if existing(obj, written_path) == written_path:  # the position of a missing field is its ancestor's
        written_path += path[len(existing(applied, path)) :]
    is_object = text(dig(obj, "apiVersion")) and text(dig(obj, "kind"))
    return names_of(obj, subject.default_namespace) if is_object else nobody, written_path, value_at(obj, written_path)


def place_for_later(subject: Subject, path: Path) -> Later:
    """A plain file's document is soon let go. A render is kept anyway, and to find a place in it may take helm."""
    if subject.manifest.render:
        return partial(place_of, subject, path)
    fields: Any = tuple(place_of(subject, path))
    return marshal.dumps(fields, 2)


def place_from(later: Later) -> FindingPlace:
    return FindingPlace(*marshal.loads(later)) if isinstance(later, bytes) else later()


def names_of(obj: Any, namespace: str) -> ObjectNames:
    metadata = obj.get("metadata")
    name = text(dig(metadata, "name")) or text(dig(metadata, "generateName"))
    return obj["kind"], text(dig(metadata, "namespace")) or namespace, name


def is_about_key(found: findings.RuleFinding) -> bool:
    """Says whether the field's name is what offends. The rules on syntax give the field's name, then the value."""
    offender = found.value[-1] if isinstance(found.value, list) and found.value else found.value
    return bool(found.path) and isinstance(offender, str) and offender == found.path[-1]


def result_at(place: FindingPlace, found: findings.RuleFinding) -> Result:
    from hashlib import sha256  # a clean run never needs it

    finding = Finding(
        found.rule, found.severity, place.file, place.line, *place.names, found.field, found.message, found.remedy
    )
    # Baselines store this, so it is made of the user's own text alone, never of a message, and must not change.
    offence = [[step for step in place.written_path if isinstance(step, str)], place.written_value]
    if found.rule == HARMS_RUNNING_WORKLOAD.name:  # one field may harm several, and each is a finding of its own
        offence.append(found.value)
    fingerprint = sha256(json.dumps(offence, sort_keys=True).encode()).hexdigest()[:16]
    mistake: tuple[Hashable, ...] | None = None
    if place.is_rendered:
        # One line may reach several fields, by an alias or as a value that the chart uses twice.
        start = max((i for i, step in enumerate(place.written_path) if step in HEADINGS), default=0)
        mistake = place.file, place.line or fingerprint, place.written_names, place.written_path[start:], found.rule
        if found.rule == HARMS_RUNNING_WORKLOAD.name:
            mistake = *mistake, found.value
    return Result(
        finding.with_via(place.via),
        fingerprint,
        place.written_names,
        place.order,
        place.excerpt,
        place.api_version,
        place.uid,
        place.asked_by,
        mistake,
        place.is_whole_block,
        found.value if isinstance(found.value, str) else "",
        found.extent,
    )
