"""Volumes that are on offer, attach limits and VolumeAttachments, indexed."""

from collections.abc import Mapping
from typing import NamedTuple

from webhook.model.annotations import MIGRATED_PLUGINS
from webhook.model.cluster import Key, claim_ref
from webhook.model.paths import Obj, dig, mapping, sequence, text
from webhook.model.selectors import NodeTerm
from webhook.model.storage import VolumeSpec, class_of
from webhook.scheduling.state.copy_on_write import CopyOnWrite, replaced_whole
from webhook.volumes.topology import terms_of


class Offer(NamedTuple):
    """A volume that is not bound yet."""

    name: str
    storage_class: str
    spec: VolumeSpec
    terms: tuple[NodeTerm, ...] | None  # None where it has no affinity
    obj: Obj


class CSINodeInfo(NamedTuple):
    """What a node's CSINode says."""

    drivers: Mapping[str, int | None] = {}  # each with its attach limit
    migrated: frozenset[str] = frozenset()  # the in-tree plugins whose volumes are their CSI driver's there


_NO_CSI_NODE = CSINodeInfo()


class StorageIndex:
    """In each `put_` method, None removes the object."""

    __slots__ = ("_attached_to", "_attachments", "_by_class", "_csi_nodes", "_offers", "_reserved")

    def __init__(self) -> None:
        self._offers: CopyOnWrite[str, Offer | None] = CopyOnWrite(replaced_whole)
        self._by_class: CopyOnWrite[str, dict[str, Offer]] = CopyOnWrite(dict)
        self._reserved: CopyOnWrite[Key, dict[str, Offer]] = CopyOnWrite(dict)
        self._csi_nodes: CopyOnWrite[str, CSINodeInfo | None] = CopyOnWrite(replaced_whole)
        self._attached_to: CopyOnWrite[str, str | None] = CopyOnWrite(replaced_whole)
        self._attachments: CopyOnWrite[str, dict[str, Obj]] = CopyOnWrite(dict)

    def fork(self) -> "StorageIndex":
        other = object.__new__(StorageIndex)
        for name in self.__slots__:
            setattr(other, name, getattr(self, name).fork())
        return other

    def offer(self, name: str) -> Offer | None:
        return self._offers.read(name)

    def offers(self, storage_class: str) -> Mapping[str, Offer]:
        return self._by_class.read(storage_class) or {}

    def reserved(self, claim: Key) -> Mapping[str, Offer]:
        """The offers whose claimRef names a claim."""
        return self._reserved.read(claim) or {}

    def csi_node(self, node: str) -> CSINodeInfo:
        return self._csi_nodes.read(node) or _NO_CSI_NODE

    def has_csi_node(self, node: str) -> bool:
        return self.csi_node(node) is not _NO_CSI_NODE

    def attachments(self, node: str) -> Mapping[str, Obj]:
        """The spec of each of a node's VolumeAttachments, by name."""
        return self._attachments.read(node) or {}

    def nodes_attached_to(self, volume: str) -> set[str]:
        """Returns the nodes that have a VolumeAttachment of a volume. It looks at every one of them."""
        on_nodes = self._attachments.entries().items()
        return {
            node
            for node, specs in on_nodes
            for spec in specs.values()
            if dig(spec, "source", "persistentVolumeName") == volume
        }

    def put_volume(self, name: str, volume: Obj | None) -> None:
        if old := self._offers.read(name):
            self._offers[name] = None
            self._offers.prune(name)
            del self._by_class[old.storage_class][name]
            self._by_class.prune(old.storage_class)
            self._reserved[claim_ref(old.obj)].pop(name, None)
            self._reserved.prune(claim_ref(old.obj))
        if volume is None or dig(volume, "status", "phase") == "Bound":
            return
        offer = Offer(name, class_of(volume) or "", VolumeSpec.of_volume(volume), affinity_of(volume), volume)
        self._offers[name] = self._by_class[offer.storage_class][name] = offer
        if any(claim := claim_ref(volume)):
            self._reserved[claim][name] = offer

    def put_csi_node(self, name: str, obj: Obj | None) -> None:
        drivers = {}
        for driver in sequence(dig(obj, "spec", "drivers")):
            count = dig(driver, "allocatable", "count")
            drivers[text(driver.get("name"))] = count if type(count) is int else None
        migrated = frozenset(filter(None, text(dig(obj, "metadata", "annotations", MIGRATED_PLUGINS)).split(",")))
        self._csi_nodes[name] = None if obj is None else CSINodeInfo(drivers, migrated)
        self._csi_nodes.prune(name)

    def copy_csi_node(self, name: str, to: str) -> None:
        self._csi_nodes[to] = self.csi_node(name)

    def put_attachment(self, name: str, attachment: Obj | None) -> None:
        if (node := self._attached_to.read(name)) is not None:
            self._attached_to[name] = None
            self._attached_to.prune(name)
            del self._attachments[node][name]
            self._attachments.prune(node)
        if attachment is not None:
            spec = mapping(attachment.get("spec"))
            self._attached_to[name] = node = text(spec.get("nodeName"))
            self._attachments[node][name] = spec


def affinity_of(volume: Obj) -> tuple[NodeTerm, ...] | None:
    return None if dig(volume, "spec", "nodeAffinity", "required") is None else tuple(terms_of(volume))
