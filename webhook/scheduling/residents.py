"""The pods that are on nodes, indexed by label, by their affinity terms and by claim."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import msgspec

from webhook.model.cluster import Key
from webhook.model.disks import DRIVERS
from webhook.model.paths import Obj, dig, mapping, sequence, text
from webhook.model.selectors import Labels
from webhook.scheduling.load import Load, load_of
from webhook.scheduling.nodes import Host, Nodes, labels_of
from webhook.scheduling.terms import NO_TERMS, PodTerm, Terms, terms_of

T = TypeVar("T")

ENDED = ("Succeeded", "Failed")
_INLINE = {driver.in_tree: driver.id_field for driver in DRIVERS} | {
    "iscsi": "iqn",
    "rbd": "image",
    "portworxVolume": "volumeID",
}
_CACHED = 20_000
_fingerprint = msgspec.json.Encoder().encode


class Mount(NamedTuple):
    """A volume of a pod that matters to the scheduler."""

    source: str  # the key in the pod's volume
    name: str  # of the claim or the disk; for "ephemeral", of the volume
    position: int
    raw: Obj

    def claim(self, pod: str) -> str:
        """Empty for a disk that is named inline."""
        return {"persistentVolumeClaim": self.name, "ephemeral": f"{pod}-{self.name}"}.get(self.source, "")

    def clashes(self, other: "Mount") -> bool:
        """Whether two pods on one node may not both have it."""
        if self.source != other.source or self.name != other.name:
            return False
        if self.source == "rbd":
            monitors = [set(map(text, sequence(raw.get("monitors")))) for raw in (self.raw, other.raw)]
            if monitors[0].isdisjoint(monitors[1]) or self.raw.get("pool", "rbd") != other.raw.get("pool", "rbd"):
                return False
        if self.source in ("gcePersistentDisk", "iscsi", "rbd"):
            return not (self.raw.get("readOnly") and other.raw.get("readOnly"))
        return self.source == "awsElasticBlockStore"


def mounts_of(volumes: Any) -> tuple[Mount, ...]:
    found = []
    for position, volume in enumerate(sequence(volumes)):
        for source, raw in mapping(volume).items():
            if not isinstance(raw, dict):
                continue
            if source == "persistentVolumeClaim":
                found.append(Mount(source, text(raw.get("claimName")), position, raw))
            elif source == "ephemeral":
                found.append(Mount(source, text(volume.get("name")), position, raw))
            elif source in _INLINE:
                found.append(Mount(source, text(raw.get(_INLINE[source])), position, raw))
    return tuple(found)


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
        self._holders: dict[Label | None, dict[PodTerm, set[Resident]]] = {}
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
        load = self._load(spec, status)
        host = self._nodes.hosts.get(node) or self._nodes.hosts.setdefault(node, Host(node))
        group = self.group(key[0], metadata.get("labels") or {})
        terms = self._parsed(spec["affinity"], group) if spec.get("affinity") else NO_TERMS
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
            for anchor, term in _filings(resident.terms):
                self._holders.setdefault(anchor, {}).setdefault(term, set()).add(resident)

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
        for anchor, term in _filings(resident.terms):
            _discard(self._holders.get(anchor, {}), term, resident)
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

    def holders(self, labels: Labels) -> Iterator[tuple[PodTerm, set[Resident]]]:
        """Every term that might select a pod with these labels, with the pods that have it."""
        for anchor in (None, *labels.items()):
            yield from self._holders.get(anchor, {}).items()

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
