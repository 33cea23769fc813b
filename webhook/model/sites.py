"""Placement sites: each place in an object that says where one kind of pod, or a volume, may go."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from webhook.model.kinds import EACH_ITEM, EACH_VALUE, VOLUME, Kind, Location
from webhook.model.paths import Obj, Path, dig, mapping, sequence
from webhook.model.selectors import NodeTerm, parse_node_term

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
AFFINITY_PARTS = ("nodeAffinity", "podAffinity", "podAntiAffinity")


class Part(NamedTuple):
    """A piece of an object exactly as written: it may be of any type."""

    path: Path
    value: Any

    def child(self, *keys: str) -> "Part":
        return Part((*self.path, *keys), dig(self.value, *keys))

    def items(self) -> list["Part"]:
        return [Part((*self.path, i), item) for i, item in enumerate(sequence(self.value))]


class Term(NamedTuple):
    path: Path
    value: Any
    parsed: NodeTerm


class Site:
    """The placement fields at one location, by role. Absent and null fields have no entry in `parts`."""

    def __init__(self, obj: Obj, kind: Kind, location: Location, at: Part, parent: Part, stored: bool) -> None:
        self.obj = obj
        self.kind = kind
        self.location = location
        self.path = at.path
        self.spec = mapping(at.value)
        self.metadata = parent.child("metadata") if location.pod_spec else Part((), None)
        self.stored = stored  # the API server has been over it, so a Pod's matchLabelKeys are merged
        self.parts: dict[str, Part] = {}
        self.mistyped: list[Part] = []  # on the way to the fields, where a mapping must be
        for role, keys in location.fields.items():
            self._add(role, at.child(*keys))
        if affinity := self.parts.get("affinity"):
            for role in AFFINITY_PARTS:
                self._add(role, affinity.child(role))
        if location.fills_selector and (spread := self.parts.get("topologySpreadConstraints")):
            self.parts["topologySpreadConstraints"] = _with_selectors(spread)
        self.required_terms, self.preferred_terms = self._node_terms()

    @property
    def is_volume(self) -> bool:
        return self.kind is VOLUME

    def pod_terms(self, role: str, *, preferred: bool = True) -> list[Part]:
        """The terms of "podAffinity" or "podAntiAffinity", required ones first."""
        part = self.parts.get(role)
        if part is None:
            return []
        terms = part.child(REQUIRED).items()
        if preferred:
            terms += [weighted.child("podAffinityTerm") for weighted in part.child(PREFERRED).items()]
        return terms

    def _add(self, role: str, part: Part) -> None:
        if part.value is not None:
            self.parts[role] = part

    def _node_terms(self) -> tuple[list[Term], list[Term]]:
        required: list[Part] = []
        preferred: list[Part] = []
        if part := self.parts.get("nodeAffinity"):
            required = part.child(REQUIRED, "nodeSelectorTerms").items()
            preferred = [weighted.child("preference") for weighted in part.child(PREFERRED).items()]
        elif part := self.parts.get("volumeNodeAffinity"):
            required = part.child("required", "nodeSelectorTerms").items()
        elif (part := self.parts.get("nodeSelectorTerm")) and part.value != {}:  # which here means no constraint
            required = [part]
        return _parsed(required), _parsed(preferred)


def find_sites(obj: Obj, kind: Kind, *, stored: bool = False) -> Iterator[Site]:
    root = Part((), obj)
    for location in kind.locations:
        for at, parent, sound in _walk(root, root, location.path):
            if sound and (isinstance(at.value, dict) or () in location.fields.values()):
                yield Site(obj, kind, location, at, parent, stored)
            elif location.pod_spec or kind.builtin:
                # Elsewhere another shape may be another version of the operator's API, and no fault.
                site = Site(obj, kind, location, Part(at.path, None), Part((), None), stored)
                site.mistyped.append(at)
                yield site


def parts_at(obj: Obj, path: tuple[str, ...]) -> list[Part]:
    """The values at a path that may hold wildcards."""
    root = Part((), obj)
    return [at for at, _, sound in _walk(root, root, path) if sound]


def _walk(at: Part, parent: Part, path: tuple[str, ...]) -> Iterator[tuple[Part, Part, bool]]:
    """Each value at the path with its parent; or, marked False, a value in the way that is no mapping."""
    if at.value is None:
        return
    if not path:
        yield at, parent, True
        return
    step = path[0]
    if step == EACH_ITEM:
        children = at.items()
    elif not isinstance(at.value, dict):
        yield at, parent, False
        return
    else:
        children = [at.child(key) for key in (at.value if step == EACH_VALUE else (step,))]
    for child in children:
        yield from _walk(child, at, path[1:])


def _with_selectors(spread: Part) -> Part:
    if not isinstance(spread.value, list):
        return spread
    return Part(spread.path, [{"labelSelector": {}, **c} if isinstance(c, dict) else c for c in spread.value])


def _parsed(parts: list[Part]) -> list[Term]:
    return [Term(path, value, parse_node_term(value)) for path, value in parts]
