"""Finds placement sites, which are the places in an object that say where a pod or a volume may go."""

from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from webhook.model.kinds import EACH_ITEM, EACH_VALUE, VOLUME, Kind, Location
from webhook.model.paths import Obj, Path, dig, mapping, sequence
from webhook.model.selectors import NodeTerm, new_tuple, parse_node_term
from webhook.model.versions import DEFAULT_FEATURES, Features

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
AFFINITY_PARTS = ("nodeAffinity", "podAffinity", "podAntiAffinity")


class Part(NamedTuple):
    """Holds a piece of an object with its path. The value is exactly as written, and so may be of any type."""

    path: Path
    value: Any

    def child(self, *keys: str) -> "Part":
        path, value = self
        for key in keys:
            value = value.get(key) if isinstance(value, dict) else None
        return new_tuple(Part, (path + keys, value))

    def items(self) -> list["Part"]:
        path, value = self
        return [new_tuple(Part, ((*path, i), item)) for i, item in enumerate(value)] if isinstance(value, list) else []


class Term(NamedTuple):
    path: Path
    value: Any
    parsed: NodeTerm


class Site:
    """Holds the placement fields at one location, by role. Absent and null fields have no entry in `parts`."""

    def __init__(
        self, obj: Obj, kind: Kind, location: Location, at: Part, parent: Part, stored: bool, features: Features
    ) -> None:
        self.obj = obj
        self.kind = kind
        self.location = location
        self.path = at.path
        self.spec = mapping(at.value)
        self.metadata = parent.child("metadata") if location.pod_spec else Part((), None)
        self.stored = stored  # the API server has been over it, so a Pod's matchLabelKeys are merged
        self.features = features  # These belong to the Kubernetes version that it is judged by.
        self.parts: dict[str, Part] = {}
        self.mistyped: list[Part] = []  # These lie on the way to the fields, and should have been mappings.
        for role, keys in location.fields.items():
            if not keys or keys[0] in self.spec:
                part = at.child(*keys)
                if part.value is not None:
                    self.parts[role] = part
        if (affinity := self.parts.get("affinity")) and isinstance(affinity.value, dict):
            for role in AFFINITY_PARTS:
                if (value := affinity.value.get(role)) is not None:
                    self.parts[role] = new_tuple(Part, ((*affinity.path, role), value))
        if location.spread_defaults and (spread := self.parts.get("topologySpreadConstraints")):
            self.parts["topologySpreadConstraints"] = _with_defaults(spread, location.spread_defaults)
        self.required_terms, self.preferred_terms = self._node_terms()
        self._pod_terms: dict[str, tuple[list[Part], list[Part]]] = {}
        self._keys: list[tuple[Path, str]] | None = None

    @property
    def is_volume(self) -> bool:
        return self.kind is VOLUME

    def pod_terms(self, role: str, *, preferred: bool = True) -> list[Part]:
        """Returns the terms of "podAffinity" or "podAntiAffinity", with the required ones first."""
        if role not in self._pod_terms:
            part = self.parts.get(role)
            if part is None:
                return []
            weighted = part.child(PREFERRED).items() if PREFERRED in mapping(part.value) else []
            self._pod_terms[role] = part.child(REQUIRED).items(), [item.child("podAffinityTerm") for item in weighted]
        hard, soft = self._pod_terms[role]
        return hard + soft if preferred else hard[:]

    def topology_keys(self) -> list[tuple[Path, str]]:
        """Returns the topologyKey of each pod affinity term and spread constraint, with the path of its holder."""
        if self._keys is None:
            terms = self.pod_terms("podAffinity") + self.pod_terms("podAntiAffinity") + self.constraints()
            self._keys = [(path, key) for path, term in terms if isinstance(key := dig(term, "topologyKey"), str)]
        return self._keys

    def constraints(self) -> list[Part]:
        """Returns the topology spread constraints."""
        part = self.parts.get("topologySpreadConstraints")
        return part.items() if part else []

    def _node_terms(self) -> tuple[list[Term], list[Term]]:
        if part := self.parts.get("nodeAffinity"):
            required = _terms(part.child(REQUIRED, "nodeSelectorTerms"))
            if PREFERRED not in mapping(part.value):
                return required, []
            # An item of the wrong type is not also an empty term.
            weighted = [item for item in part.child(PREFERRED).items() if isinstance(item.value, dict | None)]
            return required, [_term(*item.child("preference")) for item in weighted]
        if part := self.parts.get("volumeNodeAffinity"):
            return _terms(part.child("required", "nodeSelectorTerms")), []
        if part := self.parts.get("nodeSelectorTerm"):
            if self.location.term == "preferred":
                return [], [_term(*part)]
            if self.location.term == "required" and part.value != {}:  # Here an empty term means no constraint.
                return [_term(*part)], []
        return [], []


def find_sites(obj: Obj, kind: Kind, *, stored: bool = False, features: Features = DEFAULT_FEATURES) -> Iterator[Site]:
    root = new_tuple(Part, ((), obj))
    for location in kind.locations:
        for at, parent, sound in _walk(root, root, location.path):
            if sound and (isinstance(at.value, dict) or () in location.fields.values()):
                yield Site(obj, kind, location, at, parent, stored, features)
            elif location.pod_spec or kind.builtin:
                # Elsewhere another shape may be another version of the operator's API, and no fault.
                site = Site(obj, kind, location, Part(at.path, None), Part((), None), stored, features)
                site.mistyped.append(at)
                yield site


def is_validated(kind: Kind, features: Features) -> bool:
    """Says whether the API server checks a kind's placement when it stores one, and not only in its pods."""
    return kind.builtin and (kind.kind != "StatefulSet" or features.validates_stateful_sets)


def parts_at(obj: Obj, path: tuple[str, ...]) -> list[Part]:
    """Returns the values at a path that may hold wildcards."""
    root = Part((), obj)
    return [at for at, _, sound in _walk(root, root, path) if sound]


def _walk(at: Part, parent: Part, path: tuple[str, ...]) -> list[tuple[Part, Part, bool]]:
    """Returns each value at the path with its parent and True.

    A value on the way that is not a mapping is returned with False instead.
    """
    for i, step in enumerate(path):
        if at.value is None:
            return []
        if step != EACH_ITEM and not isinstance(at.value, dict):
            return [(at, parent, False)]
        if step in (EACH_ITEM, EACH_VALUE):
            children = at.items() if step == EACH_ITEM else map(at.child, at.value)
            return [found for child in children for found in _walk(child, at, path[i + 1 :])]
        at, parent = at.child(step), at
    return [] if at.value is None else [(at, parent, True)]


def _with_defaults(spread: Part, defaults: Callable[[Obj], Obj]) -> Part:
    if not isinstance(spread.value, list):
        return spread
    return Part(spread.path, [defaults(c) if isinstance(c, dict) else c for c in spread.value])


def _terms(listed: Part) -> list[Term]:
    path = listed.path
    return [_term((*path, i), value) for i, value in enumerate(sequence(listed.value))]


def _term(path: Path, value: Any) -> Term:
    return new_tuple(Term, (path, value, parse_node_term(value)))
