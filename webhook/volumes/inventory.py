"""Keeps what a zone choice needs of each node, volume and claim. It is worked out when an object changes."""

from sys import intern
from typing import Any

import msgspec

from webhook.model.annotations import SELECTED_NODE
from webhook.model.cluster import Cluster, Key, claim_ref, key_of
from webhook.model.paths import Obj, dig, mapping, sequence, text
from webhook.model.selectors import Labels
from webhook.model.storage import ClaimSpec, VolumeSpec, class_of, is_available
from webhook.volumes.place import annotation, labels_of, node_zone, selected_zones, volume_zones
from webhook.volumes.zones import ClaimName

# A choice passes over tens of thousands of these. They are small, and the names that repeat are interned.


class Node(msgspec.Struct, gc=False):
    name: str
    labels: Labels
    zone: str
    usable: bool  # It is ready, schedulable and untainted.

    @classmethod
    def of(cls, node: Obj) -> "Node":
        conditions, taints = sequence(dig(node, "status", "conditions")), sequence(dig(node, "spec", "taints"))
        usable = (
            any(c.get("type") == "Ready" and c.get("status") == "True" for c in conditions)
            and not dig(node, "spec", "unschedulable")
            and not dig(node, "metadata", "deletionTimestamp")
            and all(taint.get("effect") == "PreferNoSchedule" for taint in taints)
        )
        return cls(key_of(node)[1], labels_of(node), intern(node_zone(node)), usable)


class Volume(msgspec.Struct, gc=False):
    name: str
    labels: Labels
    class_name: str
    zones: tuple[str, ...]
    claim: Key | None  # It is bound to this claim or reserved for it, and has not been released.
    reserved: bool  # Its claimRef has a name and no uid.
    offer: VolumeSpec | None  # This is None unless any claim may take the volume.

    @classmethod
    def of(cls, volume: Obj) -> "Volume":
        reference = dig(volume, "spec", "claimRef")
        return cls(
            key_of(volume)[1],
            labels_of(volume),
            intern(class_of(volume) or ""),
            tuple(map(intern, volume_zones(volume))),
            claim_ref(volume) if reference and dig(volume, "status", "phase") != "Released" else None,
            bool(reference) and not dig(reference, "uid"),
            VolumeSpec.of_volume(volume) if is_available(volume) else None,
        )


class Claim(msgspec.Struct, gc=False):
    key: Key
    namespace: str
    stem: str
    ordinal: int | None
    labels: Labels
    annotations: Obj
    class_name: str
    deleting: bool
    volume_name: str
    waits_for: ClaimSpec | None  # This is None once it has a volume or is being deleted.
    selected_zones: tuple[str, ...]
    selected_node: str

    @classmethod
    def of(cls, claim: Obj) -> "Claim":
        key, request, volume_name = key_of(claim), ClaimSpec.of(claim), text(dig(claim, "spec", "volumeName"))
        name, deleting = ClaimName.of(key[1]), bool(dig(claim, "metadata", "deletionTimestamp"))
        return cls(
            key,
            intern(key[0]),
            intern(name.stem),
            name.ordinal,
            labels_of(claim),
            mapping(dig(claim, "metadata", "annotations")),
            intern(class_of(claim) or ""),
            deleting,
            volume_name,
            None if volume_name or deleting else request,
            tuple(sorted(map(intern, selected_zones(request.selector or ())))),
            annotation(claim, SELECTED_NODE),
        )


class Inventory:
    """Holds a summary of each node, volume and claim, and keeps it current as the cluster changes."""

    def __init__(self, cluster: Cluster) -> None:
        self.nodes: dict[str, Node] = {}
        self.drivers: dict[str, tuple[str, ...]] = {}  # These are the drivers that each node's CSINode lists.
        self.volumes: dict[str, Volume] = {}
        self.claims: dict[Key, Claim] = {}
        for kind in ("Node", "CSINode", "PersistentVolume", "PersistentVolumeClaim"):
            for obj in cluster.objects(kind).values():
                self._changed(kind, None, obj)
        cluster.listen(self._changed)

    def _changed(self, kind: str, old: Obj | None, new: Obj | None) -> None:
        key = key_of(new or old or {})
        if kind == "Node":
            _set(self.nodes, key[1], Node.of(new) if new else None)
        elif kind == "CSINode":
            entries = sequence(dig(new, "spec", "drivers"))
            _set(self.drivers, key[1], tuple(intern(text(dig(entry, "name"))) for entry in entries) or None)
        elif kind == "PersistentVolume":
            _set(self.volumes, key[1], Volume.of(new) if new else None)
        elif kind == "PersistentVolumeClaim":
            _set(self.claims, key, Claim.of(new) if new else None)


def _set(table: dict[Any, Any], key: str | Key, value: object) -> None:
    if value is None:
        table.pop(key, None)
    else:
        table[key] = value
