"""Where an unbound claim can get a volume: one of those on offer, or a new one."""

from functools import cached_property
from typing import Any

from webhook.model.amounts import parse_amount
from webhook.model.cluster import Key
from webhook.model.labels import HOSTNAME
from webhook.model.paths import Obj, compact, dig, mapping, sequence, text
from webhook.model.selectors import NodeTerm, matches, parse_label_selector, parse_node_term
from webhook.scheduling.index import Offer
from webhook.scheduling.nodes import Host, Mask, union
from webhook.scheduling.scene import Scene

_NO_PROVISIONER = ("", "kubernetes.io/no-provisioner")

Stock = list[tuple[int, str, Mask]]  # each volume's size, name and nodes; the smallest first


class Supply:
    def __init__(self, scene: Scene, class_name: str, offers: list[Offer], size: int) -> None:
        storage_class, nodes = scene.cluster.get("StorageClass", class_name) or {}, scene.nodes
        self.storage_class = class_name
        self.dynamic = text(storage_class.get("provisioner")) not in _NO_PROVISIONER
        self.provisioned = _provisioned(scene, storage_class, size) if self.dynamic else 0
        self.by_mask: dict[Mask, Stock] = {}
        for count, offer in enumerate(sorted(offers, key=lambda offer: (offer.size, offer.name)), 1):
            if count % 256 == 0:
                scene.tick()
            mask = nodes.all if offer.terms is None else nodes.matching(offer.terms, by_name=False)
            self.by_mask.setdefault(mask, []).append((offer.size, offer.name, mask))
        self._wide = [(mask, stock) for mask, stock in self.by_mask.items() if mask & (mask - 1)]
        # Powers of two have few different hashes, so these go by the bit's position.
        self._local = {mask.bit_length(): stock for mask, stock in self.by_mask.items() if not mask & (mask - 1)}
        self.mask = self.provisioned | union(self.by_mask)
        # What a new node would have to meet; None where any node will do.
        self.places = _topologies(storage_class) or None if self.dynamic else _unpinned(offers)

    def on(self, host: Host) -> Stock:
        stocks = [self._local.get(host.bit.bit_length(), []), *(stock for mask, stock in self._wide if mask & host.bit)]
        return sorted(volume for stock in stocks for volume in stock)

    @cached_property
    def tangled(self) -> bool:
        """Whether it matters which of a node's volumes is taken."""
        return sum(mask.bit_count() for mask in self.by_mask) > union(self.by_mask).bit_count()


class Supplies:
    """Claims that ask the same share one Supply."""

    def __init__(self, scene: Scene) -> None:
        self._scene = scene
        self._known: dict[str, Supply] = {}

    def of(self, key: Key, claim: Obj, size: int, chosen: str) -> Supply:
        """Once a node is `chosen`, the claim waits for a new volume there."""
        scene, spec = self._scene, mapping(claim.get("spec"))
        class_name = scene.class_name(claim)
        offers = {} if chosen else scene.index.offers.get(class_name, {})
        uids = (None, "", dig(claim, "metadata", "uid"))  # another uid is an earlier claim of the same name
        for offer in scene.index.reserved.get(key, {}).values():
            meant = offer.name in offers and dig(offer.obj, "spec", "claimRef", "uid") in uids
            if meant and _suits(offer, spec, size, reserved=True):
                return Supply(scene, class_name, [offer], size)
        mark = compact([class_name, spec, chosen])
        if mark not in self._known:
            scene.tick()
            free = [offer for offer in offers.values() if _suits(offer, spec, size, reserved=False)]
            self._known[mark] = Supply(scene, class_name, free, size)
        return self._known[mark]


def _provisioned(scene: Scene, storage_class: Obj, size: int) -> Mask:
    terms = _topologies(storage_class)
    mask = scene.nodes.matching(terms) if terms else scene.nodes.all
    tracked = dig(scene.cluster.get("CSIDriver", storage_class["provisioner"]), "spec", "storageCapacity") is True
    if tracked and scene.listed("CSIStorageCapacity"):
        mask &= union(
            scene.nodes.selected(parse_label_selector(capacity.get("nodeTopology")))
            for capacity in scene.cluster.objects("CSIStorageCapacity").values()
            if capacity.get("storageClassName") == dig(storage_class, "metadata", "name")
            and (parse_amount(capacity.get("maximumVolumeSize", capacity.get("capacity"))) or 0) >= size
        )
    return mask


def _unpinned(offers: list[Offer]) -> tuple[NodeTerm, ...] | None:
    if any(offer.terms is None for offer in offers):
        return None
    terms = (term for offer in offers for term in offer.terms or ())
    return tuple({term: None for term in terms if all(r[:2] != (HOSTNAME, "In") for r in term.expressions)})


def _suits(offer: Offer, claim: Obj, size: int, *, reserved: bool) -> bool:
    spec, metadata = mapping(offer.obj.get("spec")), mapping(offer.obj.get("metadata"))
    for field, default in (("volumeMode", "Filesystem"), ("volumeAttributesClassName", "")):
        if (spec.get(field) or default) != (claim.get(field) or default):
            return False
    if offer.size < size or metadata.get("deletionTimestamp"):
        return False
    if reserved:
        return True
    if spec.get("claimRef") or (dig(offer.obj, "status", "phase") or "Available") != "Available":
        return False
    selector = () if claim.get("selector") is None else parse_label_selector(claim["selector"])
    modes = sequence(spec.get("accessModes"))
    return matches(selector, mapping(metadata.get("labels"))) and all(
        m in modes for m in sequence(claim.get("accessModes"))
    )


def _topologies(storage_class: Any) -> tuple[NodeTerm, ...]:
    written = (
        sequence(dig(term, "matchLabelExpressions")) for term in sequence(dig(storage_class, "allowedTopologies"))
    )
    return tuple(
        parse_node_term({"matchExpressions": [{**mapping(raw), "operator": "In"} for raw in term]}) for term in written
    )
