"""Works out `${VARIABLES}`, which Flux or envsubst replaces before an object is applied."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from webhook.manifests.reader import parse_documents
from webhook.manifests.source import ParseError
from webhook.model.paths import Path, compact, listed, mapping, value_at
from webhook.policy import Policy
from webhook.render import envsubst, limits
from webhook.render.entries import VARIABLE, Manifest, Unchecked
from webhook.render.errors import RenderError
from webhook.render.located import LocatedValue, Position, placed, walk
from webhook.rules.placement_schema import HEADINGS

_ANY = re.compile(r"\$\{#?([A-Za-z_]\w*)[^}]{0,1000}\}")
# The forms that stand for the value itself, if it is set.
_SIMPLE = re.compile(r"\$\{([A-Za-z_]\w*)(?::?[-=]([^{}]*))?\}")

# A variable matters where it is under one of these keys: to the rules, or also to where pods fit on a cluster.
_JUDGED = {*HEADINGS, "requirements", "replicas", "minReplicas", "minAvailable", "maxUnavailable", "accessModes"}
_SCHEDULED = {
    *_JUDGED,
    *("nodeName", "schedulerName", "priorityClassName", "runtimeClassName", "hostPort", "hostNetwork"),
    *("requests", "limits", "overhead", "hard", "parallelism", "completions", "maxSurge", "maxReplicas"),
    *("claimName", "storageClassName", "volumeName", "allowedTopologies", "taints"),
    *("capacity", "provisioner", "volumeBindingMode", "scaleTargetRef"),
    *("count", "instances", "size", "numOfHosts", "storageClass", "workloadRef"),  # in custom resources
}
# Names decide which pods make way, and which claim or class is meant. `value` is a PriorityClass's.
_SCHEDULED_PATHS = (("metadata", "namespace"), ("metadata", "name"), ("value",))


class Variables(NamedTuple):
    values: Mapping[str, LocatedValue]
    complete: bool = False  # there are no others, so a default holds wherever a name is not among these
    retype: bool = False  # Flux replaces text and then parses it, so `${A}` may become a number whatever its quotes


def substitute(manifest: Manifest, variables: Variables) -> None:
    """Replaces the variables whose values are known, and marks the fields that hold any other. Raises RenderError."""
    if (variables.values or variables.complete) and "${" in repr(manifest.obj):
        before, manifest.obj = manifest.located, _substituted(manifest.obj, variables, [limits.PARSED_FILE])
        manifest.locator = partial(_locate, before, manifest.obj, variables)
    manifest.unknown = unknown_in(manifest.obj)


def substitute_from_policy(manifest: Manifest, policy: Policy) -> None:
    given = policy.manifests.render.variables
    try:
        substitute(manifest, Variables({name: placed(value, Position("")) for name, value in given.items()}))
    except RenderError:
        manifest.unknown = unknown_in(manifest.obj)  # which lists them as unchecked


def unknown_in(value: Any) -> list[Path]:
    """Returns the paths of the values and keys that hold a variable."""
    if "${" not in repr(value):  # as in most objects, and far quicker than the walk
        return []
    return [path for path, inner in walk(value) if path and (_has_variable(inner) or _has_variable(path[-1]))]


def is_in(value: Any) -> bool:
    return _ANY.search(compact(value)) is not None


def undecided(manifest: Manifest, *, scheduling: bool) -> list[Path]:
    """Returns the unknown fields that the rules would read, and with `scheduling` those that decide where pods fit."""
    if scheduling:
        return [path for path in manifest.unknown if path in _SCHEDULED_PATHS or not _SCHEDULED.isdisjoint(path)]
    return [path for path in manifest.unknown if not _JUDGED.isdisjoint(path)]


def in_placement(manifest: Manifest) -> list[Path]:
    """Returns the unknown fields inside placement, for an object of which nothing else is read."""
    return [path for path in manifest.unknown if any(step in HEADINGS for step in path)]


def unchecked(manifest: Manifest, paths: list[Path]) -> Iterator[Unchecked]:
    for path in paths:
        yield Unchecked.at(manifest.located.child(*path), lack_at(manifest, path), VARIABLE)


def lack_at(manifest: Manifest, path: Path) -> str:
    written = f"{path[-1]} {manifest.located.child(*path).text()}"
    names = dict.fromkeys(f"${{{name}}}" for name in _ANY.findall(written))
    return f"no value is known for {listed(list(names))}; the policy's render.variables can give one"


def _has_variable(value: Any) -> bool:
    return isinstance(value, str) and "${" in value and _ANY.search(value) is not None


def _substituted(value: Any, variables: Variables, room: list[int]) -> Any:
    if isinstance(value, dict):
        return {_replaced(key, variables, room): _substituted(inner, variables, room) for key, inner in value.items()}
    if isinstance(value, list):
        return [_substituted(item, variables, room) for item in value]
    if not _has_variable(value):
        return value
    replaced = _replaced(value, variables, room)
    if variables.retype and replaced != value and not re.search(r"\n|: | #", value):  # or kustomize has quoted it
        return _parsed(replaced)
    whole = _definition(value, variables)
    return whole.value if whole else replaced


def _replaced(text: str, variables: Variables, room: list[int]) -> str:
    """`room` holds how many characters variables may still add to the object."""

    def value_of(name: str) -> str | None:
        if name not in variables.values:
            return None
        value = variables.values[name].value
        room[0] -= len(written := value if isinstance(value, str) else compact(value))
        if room[0] < 0:
            raise limits.exceeded("what its variables add", f"{limits.PARSED_FILE // limits.MIB} MiB")
        return written

    return envsubst.expand(text, value_of, complete=variables.complete) if "$" in text else text


def _parsed(text: str) -> Any:
    try:
        documents = parse_documents(f"value: {text}\n", "")
    except ParseError:
        return text
    return mapping(documents[0].obj).get("value")


def _definition(value: Any, variables: Variables) -> LocatedValue | None:
    """Returns where the variable is set, if the value is one variable and nothing more."""
    found = _SIMPLE.fullmatch(value) if isinstance(value, str) else None
    return variables.values.get(found[1]) if found else None


def _locate(before: LocatedValue, after: Any, variables: Variables, path: Path, key: bool) -> Position:
    """A wrong value is mended where its variable is set. The path is mapped back, since a key may have had one too."""
    steps: list[str | int] = []
    for depth, step in enumerate(path):
        old, new = mapping(value_at(before.value, tuple(steps))), mapping(value_at(after, path[:depth]))
        steps.append(dict(zip(new, old, strict=False)).get(step, step) if isinstance(step, str) else step)
    definition = None if key else _definition(value_at(before.value, tuple(steps)), variables)
    if definition and definition.value != "" and (position := definition.locate()).line:
        return position
    return before.locate(tuple(steps), key=key)
