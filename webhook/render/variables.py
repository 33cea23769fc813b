"""Works out `${VARIABLES}`, which Flux or envsubst replaces before an object is applied."""

import re
from collections.abc import Iterator, Mapping
from functools import partial
from typing import Any, NamedTuple

from webhook.manifests.reader import parse_documents
from webhook.manifests.source import ParseError
from webhook.model.paths import Path, compact, listed, mapping, value_at
from webhook.policy import Policy
from webhook.render.entries import VARIABLE, Manifest, Unchecked
from webhook.render.located import LocatedValue, Position, placed, walk
from webhook.rules.placement_schema import HEADINGS

_ANY = re.compile(r"\$\{#?([A-Za-z_]\w*)[^}]*\}")
# The forms that are worked out: the value, or else a default. `$$` is an escape.
_SIMPLE = re.compile(r"\$\$|\$\{([A-Za-z_]\w*)(?::?[-=]([^{}]*))?\}")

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
    """Replace the variables whose values are known, and mark the fields that hold any other."""
    if variables.values:
        before, manifest.obj = manifest.located, _substituted(manifest.obj, variables)
        manifest.locator = partial(_locate, before, manifest.obj, variables)
    manifest.unknown = unknown_in(manifest.obj)


def substitute_from_policy(manifest: Manifest, policy: Policy) -> None:
    given = policy.manifests.render.variables
    substitute(manifest, Variables({name: placed(value, Position("")) for name, value in given.items()}))


def unknown_in(value: Any) -> list[Path]:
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


def _substituted(value: Any, variables: Variables) -> Any:
    if isinstance(value, dict):
        return {_replaced(key, variables): _substituted(inner, variables) for key, inner in value.items()}
    if isinstance(value, list):
        return [_substituted(item, variables) for item in value]
    if not _has_variable(value):
        return value
    replaced = _replaced(value, variables)
    if variables.retype and replaced != value and not re.search(r"\n|: | #", value):  # or kustomize has quoted it
        return _parsed(replaced)
    whole = _definition(value, variables)
    return whole.value if whole else replaced


def _replaced(text: str, variables: Variables) -> str:
    def value_of(found: re.Match[str]) -> str:
        name, default = found.groups()
        if name in variables.values:
            value = variables.values[name].value
            return (value if isinstance(value, str) else compact(value)) or default or ""
        return default if variables.complete and default is not None else found[0]

    return _SIMPLE.sub(value_of, text)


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
