"""The policy's keys for what is checked: which kinds, which files, and how they are rendered."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from webhook.model import labels
from webhook.model.custom_resources import CUSTOM
from webhook.model.kinds import BUILTIN, EACH_ITEM, EACH_VALUE, POD_SPEC, Kind, KindTable, Location, pod_spec, steps
from webhook.model.paths import Obj, printable, show
from webhook.model.sites import AFFINITY_PARTS
from webhook.policy import schema

KEYS: tuple[str, ...] = ("customResources", "ignores", "render")
_KINDS = {**BUILTIN, **CUSTOM}
_TYPES = ("podSpec", *POD_SPEC, *AFFINITY_PARTS, "nodeSelectorTerm")
_STEP = r"(?:[\w-]+|\*)(?:\[\*\])*"
PATH = rf"^{_STEP}(?:\.{_STEP})*$"
_SOUND_VALUE = '["values", {"key": "a.io/b-c_d", "values": ["1"]}]'  # as a placeholder's pattern sees one


class Ignore(NamedTuple):
    """Files have no user to exempt, so the checker has this. The webhook never reads it."""

    files: tuple[str, ...]
    rules: tuple[str, ...]  # none means all
    reason: str


class ChartValues(NamedTuple):
    """One more way to render a chart, as a deploy script would."""

    path: str
    values: tuple[str, ...]
    namespace: str
    release_name: str


class RenderPolicy(NamedTuple):
    charts: tuple[ChartValues, ...] = ()
    variables: Mapping[str, str | int | float] = {}
    timeout_seconds: int = 60  # for one render


class ManifestPolicy(NamedTuple):
    kinds: KindTable = _KINDS
    ignores: tuple[Ignore, ...] = ()
    render: RenderPolicy = RenderPolicy()


def parse(raw: Obj) -> ManifestPolicy:
    kinds = dict(_KINDS)
    for value, where in schema.entries(raw.get("customResources"), "customResources"):
        kind = _custom_resource(value, where)
        kinds[kind.group, kind.kind] = _extended(kinds.get((kind.group, kind.kind)), kind, where)
    ignores = tuple(_ignore(*entry) for entry in schema.entries(raw.get("ignores"), "ignores"))
    return ManifestPolicy(kinds, ignores, _render(raw.get("render")))


def _render(value: Any) -> RenderPolicy:
    raw = schema.section(value, "render", ("charts", "variables", "timeoutSeconds"))
    charts = tuple(_chart(*entry) for entry in schema.entries(raw.get("charts"), "render.charts"))
    variables = raw.get("variables") or {}
    if not isinstance(variables, dict):
        raise schema.PolicyError("render.variables: must map each name to its value, as in {ZONE: eu-west-1a}")
    for name, given in variables.items():
        if not isinstance(name, str) or not re.fullmatch(r"[A-Za-z_]\w*", name, re.ASCII):
            raise schema.PolicyError(f"render.variables: {show(name)} is not a name such as ZONE, without ${{ }}")
        if type(given) not in (str, int, float):
            raise schema.PolicyError(f"render.variables.{name}: must be text or a number, not {show(given)}; quote it")
    seconds = schema.integer(
        raw.get("timeoutSeconds"), "render.timeoutSeconds", RenderPolicy().timeout_seconds, 1, 3600
    )
    return RenderPolicy(charts, variables, seconds)


def _chart(value: Any, where: str) -> ChartValues:
    raw = schema.section(value, where, ("path", "values", "namespace", "releaseName"))
    names = [schema.string(raw[key], f"{where}.{key}") if key in raw else "" for key in ("namespace", "releaseName")]
    if names[0] and not labels.is_namespace(names[0]):
        raise schema.PolicyError(f"{where}.namespace: {show(names[0])} is not a valid namespace name")
    values = schema.strings(raw.get("values"), f"{where}.values")
    return ChartValues(schema.string(raw.get("path"), f"{where}.path"), values, *names)


def _ignore(value: Any, where: str) -> Ignore:
    raw = schema.section(value, where, Ignore._fields)
    if not raw.get("files"):
        raise schema.PolicyError(f"{where}.files: is required; to ignore every file, turn the rule off")
    if "rules" in raw and not raw["rules"]:  # read as "any", an emptied list would widen the ignore
        raise schema.PolicyError(f"{where}.rules: is empty; list something, or leave the key out")
    return Ignore(
        schema.strings(raw["files"], f"{where}.files"),
        schema.strings(raw.get("rules"), f"{where}.rules"),
        schema.string(raw.get("reason"), f"{where}.reason"),
    )


def _custom_resource(value: Any, where: str) -> Kind:
    raw = schema.section(value, where, ("group", "kind", "plural", "scope", "paths", "placeholder", "replicas"))
    group, kind, plural = (schema.string(raw.get(key), f"{where}.{key}") for key in ("group", "kind", "plural"))
    if "." not in group or not labels.is_subdomain(group):
        raise schema.PolicyError(f"{where}.group: {show(group)} is not a group such as example.com, with no version")
    if not labels.is_namespace(kind.lower()):
        raise schema.PolicyError(f"{where}.kind: {show(kind)} is not a kind such as Widget")
    if not labels.is_namespace(plural):
        raise schema.PolicyError(f"{where}.plural: {show(plural)} is not a lowercase resource name such as widgets")
    locations = _locations(raw.get("paths"), f"{where}.paths")
    return Kind(
        group,
        kind,
        plural,
        locations,
        placeholder=_placeholder(raw.get("placeholder"), f"{where}.placeholder"),
        namespaced=schema.choice(raw.get("scope"), f"{where}.scope", ("Namespaced", "Cluster")) == "Namespaced",
        complete=False,
        replicas=_replicas(raw.get("replicas"), locations, f"{where}.replicas"),
    )


def _extended(known: Kind | None, kind: Kind, where: str) -> Kind:
    if known is None:
        return kind
    if known.plural != kind.plural:
        raise schema.PolicyError(f"{where}.plural: the plural of {kind.kind} is {known.plural}")
    covered = {(*old.path, *keys) for old in known.locations for keys in old.fields.values()}
    added = [
        new._replace(fields=fields)
        for new in kind.locations
        if (fields := {role: keys for role, keys in new.fields.items() if (*new.path, *keys) not in covered})
    ]
    placeholder = "|".join(filter(None, (known.placeholder, kind.placeholder)))
    replicas = {**known.replicas, **kind.replicas}
    return known._replace(locations=(*known.locations, *added), placeholder=placeholder, replicas=replicas)


def _replicas(value: Any, locations: tuple[Location, ...], where: str) -> dict[tuple[str, ...], tuple[str, ...] | int]:
    if value is not None and not isinstance(value, dict):
        raise schema.PolicyError(f"{where}: must map a podSpec's path to its count, as in {{spec.pod: spec.size}}")
    found: dict[tuple[str, ...], tuple[str, ...] | int] = {}
    for written, count in (value or {}).items():
        path = steps(str(written))
        if not any(location.pod_spec and location.path == path for location in locations):
            raise schema.PolicyError(f"{where}: {show(written)} is not a podSpec among the paths")
        if type(count) is int and 0 <= count < 2**31:
            found[path] = count
        elif (
            isinstance(count, str) and _is_path(count) and not count.isdigit() and _is_one_for_each(steps(count), path)
        ):
            found[path] = steps(count)
        else:
            wanted = "a whole number without quotes, or the path of one field that shares any [*] or * with the podSpec"
            raise schema.PolicyError(f"{where}.{written}: must be {wanted}, not {show(count)}")
    return found


def _is_one_for_each(count: tuple[str, ...], pod_spec: tuple[str, ...]) -> bool:
    ends = [i + 1 for i, step in enumerate(count) if step in (EACH_ITEM, EACH_VALUE)]
    return all(end < len(count) and count[:end] == pod_spec[:end] for end in ends)


def _is_path(value: Any) -> bool:
    return isinstance(value, str) and re.fullmatch(PATH, value) is not None


def _locations(value: Any, where: str) -> tuple[Location, ...]:
    if not isinstance(value, dict) or not value:
        raise schema.PolicyError(f"{where}: must map each path to its type, as in {{spec.template.spec: podSpec}}")
    locations: list[Location] = []
    for path, name in value.items():
        if not _is_path(path):
            raise schema.PolicyError(f"{where}: {show(path)} is not a path such as spec.workers[*].pods.*.affinity")
        role = schema.choice(schema.string(name, f"{where}.{path}"), f"{where}.{path}", _TYPES)
        *parent, key = steps(path)
        if role == "podSpec":
            locations.append(pod_spec(path))
        elif key in (EACH_ITEM, EACH_VALUE) or role not in POD_SPEC:
            locations.append(Location((*parent, key), {role: ()}))
        else:
            _join(locations, tuple(parent), role, key)
    return tuple(locations)


def _join(locations: list[Location], parent: tuple[str, ...], role: str, key: str) -> None:
    """Fields side by side are for the same pods, so a nodeSelector is judged together with the affinity."""
    for i, location in enumerate(locations):
        if location.path == parent and role not in location.fields and () not in location.fields.values():
            locations[i] = location._replace(fields={**location.fields, role: (key,)})
            return
    locations.append(Location(parent, {role: (key,)}))


def _placeholder(value: Any, where: str) -> str:
    if value is None:
        return ""
    pattern = f"(?:{schema.string(value, where)})"
    try:
        re.compile(value)
        too_wide = re.search(pattern, _SOUND_VALUE)
    except (re.error, RecursionError, OverflowError) as error:
        raise schema.PolicyError(f"{where}: is not a regular expression: {printable(str(error))}") from None
    if too_wide:
        raise schema.PolicyError(f"{where}: {show(value)} also matches ordinary values, and would hide their faults")
    return pattern
