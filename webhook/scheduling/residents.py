"""The pods that are on nodes, indexed by label, by their affinity terms and by claim."""

from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, TypeVar

import msgspec

from webhook.model.cluster import Key
from webhook.model.paths import Obj, dig, sequence, text
from webhook.model.selectors import Labels
from webhook.scheduling.load import Load, load_of
from webhook.scheduling.mounts import Mount, mounts_of
from webhook.scheduling.nodes import Host, Nodes, labels_of
from webhook.scheduling.terms import NO_TERMS, PodTerm, Terms, terms_of

T = TypeVar("T")

ENDED = ("Succeeded", "Failed")
_CACHED = 20_000
_fingerprint = msgspec.json.Encoder().encode


class Group:
    """The pods of one namespace that have the same labels. Selectors are matched once for them all."""

    __slots__ = ("labels", "namespace", "pods")

    def __init__(self, namespace: str, labels: Labels) -> None:
        self.namespace, self.labels = namespace, labels
        self.pods: set[Resident] = set()


class Resident:
    __slots__ = ("group", "host", "load", "metadata", "mounts", "name", "planned", "terms")

    def __init__(
        self, name: str, group: Group, host: Host, load: Load, terms: Terms, mounts: tuple[Mount, ...], metadata: Obj
    ) -> None:
        self.name, self.group, self.host, self.load, self.terms = name, group, host, load, terms
        self.mounts, self.metadata = mounts, metadata
        self.planned = ""  # for a pod that does not exist yet, its workload, as Kind/name

    @property
    def leaving(self) -> bool:
        return self.metadata.get("deletionTimestamp") is not None

    def claims(self) -> list[Key]:
        return [(self.group.namespace, claim) for mount in self.mounts if (claim := mount.claim(self.name))]

    def __str__(self) -> str:
        namespace = self.group.namespace
        return f"a pod of {self.planned} in {namespace}" if self.planned else f"pod {namespace}/{self.name}"


Label = tuple[str, str]


class Residents:
    def __init__(self, nodes: Nodes) -> None:
        self.stored: dict[Key, Resident] = {}
        self.users: dict[Key, set[Resident]] = {}  # by claim
        self._nodes = nodes
        self._groups: dict[str, dict[tuple[Label, ...], Group]] = {}  # by namespace
        self._by_label: dict[Label, set[Group]] = {}
        # Each term is filed under the labels that a pod needs one of to be selected; None is for the other terms.
        self._holders: dict[Label | None, dict[PodTerm, set[int]]] = {}
        self._filed: dict[int, set[Resident]] = {}  # by the identity of their terms, which replicas share
        # Lists are sorted by name, so a pod is usually just like the one before it.
        self._last: object = None
        self._parts = Group("", {}), Load((), ()), NO_TERMS
        self._loads: dict[bytes, Load] = {}
        self._terms: dict[bytes, Terms] = {}

    def put(self, key: Key, pod: Obj | None) -> None:
        """None removes the pod. This runs for every pod of a cluster, hence the caches."""
        if key in self.stored:
            self.remove(self.stored[key])
        if pod is None:
            return
        spec, status, metadata = pod.get("spec") or {}, pod.get("status") or {}, pod["metadata"]
        node = spec.get("nodeName")
        if not node or status.get("phase") in ENDED:
            return
        labels, bare = metadata.get("labels") or {}, {**spec, "nodeName": None, "volumes": None}
        if (marks := (key[0], labels, status, bare)) != self._last or not self._parts[0].pods:
            load = self._load(spec, status)
            group = self.group(key[0], labels)
            terms = self._parsed(spec["affinity"], group) if spec.get("affinity") else NO_TERMS
            self._last, self._parts = marks, (group, load, terms)
        group, load, terms = self._parts
        host = self._nodes.hosts.get(node) or self._nodes.hosts.setdefault(node, Host(node))
        mounts = mounts_of(spec["volumes"]) if "volumes" in spec else ()
        resident = self.stored[key] = Resident(key[1], group, host, load, terms, mounts, metadata)
        self.add(resident)

    def group(self, namespace: str, labels: Labels) -> Group:
        groups = self._groups.get(namespace) or self._groups.setdefault(namespace, {})
        pairs = tuple(labels.items())
        group = groups.get(pairs)
        if group is None:
            group = groups[pairs] = Group(namespace, labels_of({"labels": labels}))
            for pair in pairs:
                self._by_label.setdefault(pair, set()).add(group)
        return group

    def add(self, resident: Resident) -> None:
        """Its group must come from `group`."""
        host, used = resident.host, resident.host.used
        resident.group.pods.add(resident)
        host.pods.add(resident)
        for resource, amount in resident.load.requests:
            used[resource] = used.get(resource, 0) + amount
        if resident.mounts or resident.load.ports:
            host.special.add(resident)
            host.mounts += len(resident.mounts)
            for claim in resident.claims():
                self.users.setdefault(claim, set()).add(resident)
        if resident.terms is not NO_TERMS:
            mark = id(resident.terms)
            for anchor, term in () if mark in self._filed else _filings(resident.terms):
                self._holders.setdefault(anchor, {}).setdefault(term, set()).add(mark)
            self._filed.setdefault(mark, set()).add(resident)

    def remove(self, resident: Resident) -> None:
        host, group = resident.host, resident.group
        if not resident.planned:
            del self.stored[group.namespace, resident.name]
        host.pods.remove(resident)
        host.special.discard(resident)
        host.mounts -= len(resident.mounts)
        self._nodes.forget(host)
        for resource, amount in resident.load.requests:
            host.used[resource] -= amount
        for claim in resident.claims():
            _discard(self.users, claim, resident)
        mark = id(resident.terms)
        _discard(self._filed, mark, resident)
        for anchor, term in () if mark in self._filed else _filings(resident.terms):
            _discard(self._holders.get(anchor, {}), term, mark)
            if not self._holders.get(anchor):
                self._holders.pop(anchor, None)
        group.pods.remove(resident)
        if not group.pods:
            pairs = tuple(group.labels.items())
            self._groups[group.namespace].pop(pairs, None)
            if not self._groups[group.namespace]:
                del self._groups[group.namespace]
            for pair in pairs:
                _discard(self._by_label, pair, group)

    def candidates(self, term: PodTerm) -> Iterable[Group]:
        """A few more groups than the term selects, found by its rarest label or by its namespaces."""
        if term.selector is None:
            return ()
        spaces = term.namespaces if term.scope is None else self._groups
        options: list[list[Any]] = [[self._groups.get(namespace, {}).values() for namespace in spaces]]
        for key, operator, values in term.selector:
            if operator == "In":
                options.append([self._by_label.get((key, value), ()) for value in set(values)])
        return (group for part in min(options, key=lambda parts: sum(map(len, parts))) for group in part)

    def holders(self, labels: Labels) -> Iterator[tuple[PodTerm, Iterator[Resident]]]:
        """Every term that might select a pod with these labels, with the pods that have it."""
        for anchor in (None, *labels.items()):
            for term, marks in self._holders.get(anchor, {}).items():
                yield term, chain.from_iterable(map(self._filed.__getitem__, marks))

    def _load(self, spec: Obj, status: Obj) -> Load:
        get, state = spec.get, status.get("containerStatuses") or status.get("initContainerStatuses")
        parts = get("containers"), get("initContainers"), get("overhead"), get("resources"), get("hostNetwork")
        mark = _fingerprint((parts, state and status))
        return self._loads.get(mark) or _remember(self._loads, mark, load_of(spec, status))

    def _parsed(self, affinity: Obj, group: Group) -> Terms:
        parts = {role: affinity.get(role) for role in ("podAffinity", "podAntiAffinity")}
        if not any(parts.values()):
            return NO_TERMS
        mark = _fingerprint((parts, group.namespace))
        if b"atchLabelKeys" in mark:
            mark += _fingerprint(group.labels)
        known = self._terms.get(mark)
        return known or _remember(self._terms, mark, terms_of(parts, group.namespace, group.labels, stored=True))


def _remember(cache: dict[bytes, T], mark: bytes, value: T) -> T:
    if len(cache) >= _CACHED:
        cache.clear()
    cache[mark] = value
    return value


def _filings(terms: Terms) -> Iterator[tuple[Label | None, PodTerm]]:
    for term in terms.every():
        listed = [r for r in term.selector or () if r.operator == "In"]
        if listed:
            yield from (((listed[-1].key, value), term) for value in listed[-1].values)
        elif term.selector is not None:
            yield None, term


def _discard(index: dict[Any, set[Any]], key: Any, item: Any) -> None:
    items = index.get(key)
    if items is not None:
        items.discard(item)
        if not items:
            del index[key]


def controller_of(metadata: Any) -> tuple[str, str] | None:
    """The kind and name of an object's controller."""
    owners = [owner for owner in sequence(dig(metadata, "ownerReferences")) if isinstance(owner, dict)]
    for owner in sorted(owners, key=lambda owner: owner.get("controller") is not True):
        return text(owner.get("kind")), text(owner.get("name"))
    return None
