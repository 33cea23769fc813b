"""Finds how a stored pod differs from the template that it was made from."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from webhook.model.paths import Obj, Path, dig, mapping, sequence, text, value_at
from webhook.model.products.injectors import BY_CONTAINER
from webhook.scheduling.state.requests import container_amounts, containers

_AFFINITIES = [("affinity", role) for role in ("nodeAffinity", "podAffinity", "podAntiAffinity")]
_WHOLE_FIELDS: list[Path] = [*_AFFINITIES, ("topologySpreadConstraints",), ("runtimeClassName",), ("schedulerName",)]
_DEFAULTED = re.compile(r"([^;:]+) (request|limit) for (?:init )?container ([^;]+)")


class Mutations(NamedTuple):
    """Holds what admission did to a pod, in the fields that bear on placement."""

    containers: Sequence[tuple[str, Obj]] = ()  # each with the list that it is in
    node_selector: Mapping[str, str] = {}
    tolerations: Sequence[Obj] = ()
    resources: Mapping[str, tuple[Any, Any]] = {}  # by container: as they are written, and as they are stored
    fields: Mapping[Path, Any] = {}  # The template leaves these unset.


def mutations_between(written: Obj, stored: Obj, *, is_exact: bool) -> Mutations:
    """Returns what was added to the stored spec.

    Unless the pod is known to come from exactly this template, a difference may be that of an older revision.
    Then only known sidecars count, and tolerations, which can raise no false alarm.
    """
    own = {container.get("name"): container for _, container in containers(written)}
    injected, resources = [], {}
    for path, container in containers(stored):
        if (original := own.get(name := container.get("name"))) is None:
            injected += [(str(path[0]), container)] if is_exact or name in BY_CONTAINER else []
        elif is_exact and not are_sized_alike(original, container):
            resources[text(name)] = original.get("resources"), container.get("resources")
    tolerations = [
        toleration
        for toleration in sequence(stored.get("tolerations"))
        if toleration not in sequence(written.get("tolerations"))
        and not text(dig(toleration, "key")).startswith("node.kubernetes.io/")
    ]
    if not is_exact:
        return Mutations(injected, {}, tolerations)
    selector = mapping(stored.get("nodeSelector"))
    added = {key: value for key, value in selector.items() if key not in mapping(written.get("nodeSelector"))}
    fields = {
        path: value
        for path in _WHOLE_FIELDS
        if is_unset(value_at(written, path)) and not is_unset(value := value_at(stored, path))
    }
    return Mutations(injected, added, tolerations, resources, fields)


def is_unset(value: Any) -> bool:
    return not value or value == "default-scheduler"


def are_sized_alike(container: Obj, other: Obj) -> bool:
    if container.get("resources") == other.get("resources"):
        return True
    sides = ("requests", "limits")
    return all(container_amounts(container, side, ()) == container_amounts(other, side, ()) for side in sides)


def without_defaults(spec: Obj, annotation: str) -> Obj:
    """Returns a pod's spec without the values that LimitRanger's annotation says it set."""
    defaulted = {
        (name, f"{side}s", resource.strip())
        for resources, side, name in _DEFAULTED.findall(annotation)
        for resource in resources.split(",")
    }
    lists: dict[str, list[Obj]] = {}
    for path, container in containers(spec) if defaulted else ():
        resources = {
            side: {
                key: value
                for key, value in mapping(values).items()
                if (container.get("name"), side, key) not in defaulted
            }
            for side, values in mapping(container.get("resources")).items()
        }
        lists.setdefault(str(path[0]), []).append({**container, "resources": resources})
    return spec | lists
