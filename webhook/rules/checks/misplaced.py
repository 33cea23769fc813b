"""Finds placement that is written down and has no effect. Only a file shows it, since the API server drops it."""

from collections.abc import Iterator
from itertools import takewhile
from typing import Any

from webhook.model import labels
from webhook.model.findings import ERROR, Problem
from webhook.model.kinds import Kind, Location
from webhook.model.paths import Obj, Path, dotted, mapping, printable, show, value_at
from webhook.model.sites import AFFINITY_PARTS, Part, Site, parts_at
from webhook.rules.placement_schema import (
    DISTINCTIVE,
    HEADINGS,
    LABEL_SELECTOR,
    POD_SPEC_KEYS,
    ROLES,
    ListOf,
    SchemaLevel,
    Type,
    conforms,
    has_heading,
    heading,
    meant,
    right_place,
    site_type,
)
from webhook.rules.rule import Rule

_NOT_LIVE = ("status", "managedFields")
_CONTAINERS = ("containers", "initContainers", "ephemeralContainers")
_INSIDE_OPERATOR_FIELDS = (*_CONTAINERS, "container", "script", "spec")


def problems(obj: Obj, kind: Kind, sites: list[Site]) -> list[Problem]:
    sites = [site for site in sites if not site.mistyped]
    found = [problem for site in sites for problem in _in_site(site)]
    for location in kind.locations:
        if kind.builtin or location.pod_spec or (kind.complete and location.path[-2:] == ("template", "spec")):
            found += _above(obj, kind, location, {site.path for site in sites})
    if not found:
        return found
    parts = [part for site in sites for part in site.parts.values()]
    proper = {part.path for part in parts}
    unique: dict[Path, Problem] = {}
    for problem in found:
        # With several locations, one's proper field may look stray from another.
        if problem.path not in proper and not _holds_anchor(obj, problem.path, parts):
            unique.setdefault(problem.path, problem)
    return list(unique.values())


def _holds_anchor(obj: Obj, path: Path, parts: list[Part]) -> bool:
    """Says whether a stray key only holds shared YAML.

    People keep that under a top-level key of their own, and alias it into its right place.
    """
    if path[0] in ("spec", "template", "metadata"):
        return False
    value = value_at(obj, path)
    return str(path[0]).startswith(("x-", ".", "_")) or any(value == part.value for part in parts)


def _in_site(site: Site) -> Iterator[Problem]:
    fields = site.location.fields
    top = SchemaLevel(site.path, site.spec, site_type(fields))
    for role, keys in fields.items():
        if (part := site.parts.get(role)) and not conforms(part.value, ROLES[role]):
            yield from _typed(site.kind, part, ROLES[role], (top,) if keys else ())
    if site.kind.builtin or site.location.pod_spec:
        yield from _in_core_spec(site, top)
    elif () not in fields.values():
        yield from _in_operator_spec(site, top)


def _typed(kind: Kind, part: Part, expected: Type | ListOf | None, above: tuple[SchemaLevel, ...]) -> Iterator[Problem]:
    """Finds unknown keys inside a core/v1 placement type. Another rule reports values of the wrong type."""
    if isinstance(expected, ListOf):
        for item in part.items():
            yield from _typed(kind, item, expected.item, above)
    elif expected is not None and isinstance(part.value, dict):
        levels = (SchemaLevel(part.path, part.value, expected), *above)
        for key, value in part.value.items():
            if key not in expected:
                yield from _unknown(kind, key, value, levels)
            elif expected[key] is not None:
                yield from _typed(kind, Part((*part.path, key), value), expected[key], levels)


def _unknown(kind: Kind, key: str, value: Any, levels: tuple[SchemaLevel, ...]) -> Iterator[Problem]:
    here = levels[0]
    path = (*here.path, key)
    if key.startswith("$") or value is None:  # a patch's directive; a key that sets nothing
        return
    # A lesser key may have slipped a few levels, but not from node affinity into pod affinity.
    nearby = levels if key in DISTINCTIVE or here.type is ROLES["affinity"] else tuple(takewhile(_is_inner, levels))
    place, name = right_place(key, value, nearby), meant(key, tuple(here.type))
    # A key that is right further down has lost its parent, however much it looks like one of this level.
    if name and not (place and right_place(key, value, levels[:1])):
        yield _misspelt(path, name)
    elif here.type is LABEL_SELECTOR and isinstance(value, str) and key not in levels[1].type:
        effect = "it is ignored" if here.value.keys() & here.type.keys() else "the selector matches everything"
        remedy = f"Move it under {dotted(here.path)}.matchLabels."
        yield Problem(path, f"the label {show(key)} is outside matchLabels, so {effect}", key, remedy)
    elif place:
        yield _stray(path, place)
    elif (
        known := right_place(key, value, [SchemaLevel((), None, ROLES)])
    ) or kind.builtin:  # operators add keys of their own
        message = f"{show(key)} is not a field here in Kubernetes 1.34, so it has no effect"
        # A key that means nothing anywhere may be from a later Kubernetes.
        yield Problem(path, message, key, f"The fields here are {', '.join(here.type)}.", mild=not known)


def _is_inner(level: SchemaLevel) -> bool:
    return level.type.keys().isdisjoint(HEADINGS)


def _in_core_spec(site: Site, top: SchemaLevel) -> Iterator[Problem]:
    """Finds misspelt and stray keys in a pod spec or a volume's spec."""
    spec, after_selector = site.spec, False
    for key, value in spec.items():
        path = (*site.path, key)
        if key in top.type:
            after_selector = key == "nodeSelector"
        elif key in POD_SPEC_KEYS and not site.is_volume:
            after_selector = False
            if has_heading(value):
                yield from _anywhere(path, value, top, containers=key in _CONTAINERS)
        elif value is None or key.startswith("$"):
            continue
        elif not site.is_volume and meant(key, ("nodeName",), 1):
            yield _misspelt(path, "nodeName")
        elif after_selector and _is_label(key, value) and (spec["nodeSelector"] is None or "/" in key):
            remedy = f"Indent it under {dotted(site.path)}.nodeSelector."
            yield Problem(path, f"{show(key)} is beside nodeSelector, not under it, so it has no effect", key, remedy)
        elif (name := heading(key)) or right_place(key, value, [top]):
            yield _misspelt(path, name) if name in top.type else _moved(path, name or key, value, top)
        else:
            yield from _anywhere(path, value, top)


def _in_operator_spec(site: Site, top: SchemaLevel) -> Iterator[Problem]:
    """Finds slips among an operator's own fields. Nothing is known of those, so only the plainest count."""
    fields, complete = site.location.fields, site.kind.complete
    for route in {keys[:depth] for keys in fields.values() for depth in range(len(keys))}:
        holder = Part(site.path, site.spec).child(*route)
        expected = tuple({keys[len(route)]: None for keys in fields.values() if keys[: len(route)] == route})
        # In a user's kind any other key may be a real field, unless it is evidently the child of an empty `affinity`.
        sure = complete or site.spec.get("affinity", ...) is None
        for key, value in mapping(holder.value).items():
            path = (*holder.path, key)
            if key in expected or not isinstance(value, dict | list):
                continue
            if (name := meant(key, expected, int(complete))) in HEADINGS:
                yield _misspelt(path, name)
            elif sure and key in HEADINGS and (place := _role_place(key, value, site, top)):
                yield _stray(path, place)
            elif complete and key in _INSIDE_OPERATOR_FIELDS:
                for inner in Part(path, value).items() or [Part(path, value)]:
                    yield from _directly_in(inner, top)


def _role_place(key: str, value: Any, site: Site, top: SchemaLevel) -> str:
    fields = site.location.fields
    if key in fields:
        return dotted((*site.path, *fields[key]))
    if key == "affinity":  # a wrapper where the operator has none
        inside = [part for part in AFFINITY_PARTS if part in mapping(value) and part in fields]
        return f"{dotted((*site.path, *fields[inside[0]]))}, with no affinity around it" if inside else ""
    return right_place(key, value, [top])


def _above(obj: Obj, kind: Kind, location: Location, site_paths: set[Path]) -> Iterator[Problem]:
    """Finds placement on the way down to a pod spec, such as beside `template` or in its metadata."""
    steps = location.path
    if kind.complete:
        depths = range(len(steps))
    elif len(steps) > 1 and steps[-1] == "spec":
        depths = range(len(steps) - 1, len(steps))
    else:
        return
    if kind.builtin and _is_clear(obj, steps):
        return
    expected = site_type(location.fields)
    for depth in depths:
        for holder in parts_at(obj, steps[:depth]):
            if not isinstance(holder.value, dict) or holder.path in site_paths or steps[depth] == "*":
                continue
            rest = ".".join(steps[depth:]).replace(".[", "[")
            top = SchemaLevel((*holder.path, rest), value_at(holder.value, steps[depth:]), expected)
            # Far from the template, a newer operator may well have gained a field of that name.
            yield from _directly_in(holder, top, mild=not kind.builtin and len(steps) - depth > 2)
            for key, value in holder.value.items():
                if key == "metadata" or (kind.builtin and key != steps[depth] and key not in _NOT_LIVE):
                    yield from () if heading(key) else _anywhere((*holder.path, key), value, top)
            if kind.builtin and location.pod_spec and holder.value.get("nodeName"):
                yield _stray((*holder.path, "nodeName"), f"{dotted(top.path)}.nodeName")


def _is_clear(holder: Any, steps: tuple[str, ...]) -> bool:
    for step in steps:
        if type(holder) is not dict:
            break
        if has_heading({**holder, step: None, "status": None}):
            return False
        holder = holder.get(step)
    return True


def _directly_in(holder: Part, top: SchemaLevel, *, mild: bool = False) -> Iterator[Problem]:
    for key, value in mapping(holder.value).items():
        name = heading(key) if value and isinstance(value, dict | list) else ""
        if name and (right_place(name, value, [top]) or "nodeAffinity" in top.type):
            yield _moved((*holder.path, key), name, value, top)._replace(mild=mild)


def _anywhere(path: Path, value: Any, top: SchemaLevel, *, containers: bool = False) -> Iterator[Problem]:
    """Finds placement at any depth under one of Kubernetes' own fields.

    Their free-form maps hold only strings, so a label that is called affinity is not taken for placement.
    """
    if type(value) is list:
        for i, item in enumerate(value):
            if type(item) is dict:
                if containers and item.get("nodeName"):
                    yield _stray((*path, i, "nodeName"), f"{dotted(top.path)}.nodeName")
                yield from _anywhere((*path, i), item, top)
    elif type(value) is dict:
        for key, inner in value.items():
            if type(inner) in (dict, list) and inner and key != "managedFields" and key[:1] != "$":
                if name := heading(key):
                    yield _moved((*path, key), name, inner, top)
                else:
                    yield from _anywhere((*path, key), inner, top)


def _is_label(key: str, value: Any) -> bool:
    return not isinstance(value, dict | list) and labels.is_key(key)


def _moved(path: Path, name: str, value: Any, top: SchemaLevel) -> Problem:
    if place := right_place(name, value, [top]):
        return _stray(path, place)
    message = f"{show(path[-1])} is not a field here, so it has no effect"
    return Problem(path, message, path[-1], f"Use {dotted((*top.path, next(iter(top.type))))}.")


def _stray(path: Path, place: str) -> Problem:
    message = f"{show(path[-1])} is under the wrong parent, so it has no effect; it belongs at {printable(place)}"
    return Problem(path, message, path[-1], f"Move it to {printable(place)}.")


def _misspelt(path: Path, name: str) -> Problem:
    message = f"{show(path[-1])} is not a field here, so it has no effect; did you mean {name}?"
    return Problem(path, message, path[-1], f"Rename it to {name}.")


MISPLACED = Rule(
    "misplaced-field",
    ERROR,
    "A placement field is misspelt, under the wrong parent, or discarded by a duplicate key, so it has no effect. "
    "Only `berth check` can see this: the API server drops the field before any webhook is called.",
    "Correct the spelling or the indentation.",
    order=90,
    on_manifest=problems,
)
