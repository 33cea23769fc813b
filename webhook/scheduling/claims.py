"""What a pod's volumes ask of its node: bound volumes' places, and for unbound claims a volume to be had there."""

from collections.abc import Hashable, Mapping
from typing import Any, NamedTuple

from webhook.model.amounts import parse_amount
from webhook.model.cluster import Key
from webhook.model.paths import Obj, Path, compact, dig, mapping, sequence, show, text
from webhook.model.selectors import NodeTerm, matches, parse_label_selector, parse_node_term
from webhook.model.trim import BIND_COMPLETED, SELECTED_NODE
from webhook.scheduling import disks
from webhook.scheduling.faults import Refused
from webhook.scheduling.index import Offer, affinity_of, class_of
from webhook.scheduling.mounts import Mount
from webhook.scheduling.nodes import Host, Mask, union
from webhook.scheduling.pod import Check, Doubt, Pod
from webhook.scheduling.scene import Scene

_NO_PROVISIONER = ("", "kubernetes.io/no-provisioner")
_MISSING = "claim {} is neither in the snapshot nor in the input"


class Supply:
    """Where one sort of claim can get a volume: one of those on offer, or a new one."""

    def __init__(self, storage_class: str, offers: list[tuple[Offer, Mask]], provisioned: Mask, dynamic: bool) -> None:
        self.storage_class, self.provisioned, self.dynamic = storage_class, provisioned, dynamic
        self.by_mask: dict[Mask, list[tuple[int, str, Mask]]] = {}  # size, name, nodes; the smallest first
        for offer, mask in sorted(offers, key=lambda entry: entry[0][:2]):
            self.by_mask.setdefault(mask, []).append((offer.size, offer.name, mask))
        self._wide = [mask for mask in self.by_mask if mask & (mask - 1)]
        self.mask = provisioned | union(self.by_mask)

    def on(self, host: Host) -> list[tuple[int, str, Mask]]:
        masks = [host.bit, *(mask for mask in self._wide if mask & host.bit)]
        return sorted(offer for mask in masks for offer in self.by_mask.get(mask, ()))

    @property
    def tangled(self) -> bool:
        """Whether it matters which of a node's volumes is taken."""
        return sum(mask.bit_count() for mask in self.by_mask) > union(self.by_mask).bit_count()


class Unbound(NamedTuple):
    key: Key
    path: Path
    size: int
    supply: Supply
    private: bool  # no other replica has this claim


class Member:
    """One replica, with what its volumes ask."""

    def __init__(self, name: str, mounts: tuple[Mount, ...], mask: Mask) -> None:
        self.name, self.mounts = name, mounts
        self.mask = mask  # the nodes that pass `checks`
        self.checks: list[Check] = []
        self.unbound: list[Unbound] = []  # the smallest first, as the scheduler matches them
        self.sole: list[tuple[Key, Path]] = []  # ReadWriteOncePod claims
        self.disks: list[tuple[disks.Attachment, Path]] = []
        self.places: list[tuple[NodeTerm, ...]] = []  # each must be met, also by a node that does not exist yet
        self.made: dict[Key, Obj] = {}
        self.doubts: list[Doubt] = []
        self.notes: list[str] = []

    def shape(self) -> Hashable:
        """Members of one shape can stand in for each other."""
        if not self.mounts:
            return self.mask
        claims = tuple((claim.supply, claim.size) for claim in self.unbound)
        return self.mask, claims, tuple(disk.driver for disk, _ in self.disks), tuple(self.sole)

    def require(self, check: Check) -> None:
        self.checks.append(check)
        self.mask &= check.passes


class Claims:
    """Makes the members of one workload."""

    def __init__(self, scene: Scene, pod: Pod) -> None:
        self._scene, self._pod = scene, pod
        self._supplies: dict[str, Supply] = {}

    def member(self, name: str, templates: Mapping[str, tuple[Path, Obj]]) -> Member:
        """`templates` are a StatefulSet's, by volume name. They take the place of the pod's own volumes."""
        pod, volumes = self._pod, sequence(self._pod.spec.get("volumes"))
        uses: list[tuple[Mount, Path, Obj | None]] = [
            (Mount("persistentVolumeClaim", f"{volume}-{name}", -1, {}), path, template)
            for volume, (path, template) in templates.items()
        ]
        for mount in pod.mounts:
            if text(volumes[mount.position].get("name")) not in templates:
                template = mapping(mount.raw.get("volumeClaimTemplate")) if mount.source == "ephemeral" else None
                uses.append((mount, (*pod.path, "volumes", mount.position), template))
        member = Member(name, tuple(use[0] for use in uses), self._scene.nodes.all)
        seen = set()
        for mount, path, template in () if pod.bypasses else uses:
            claim = mount.claim(name)
            if mount.source not in ("persistentVolumeClaim", "ephemeral"):
                member.disks += [(disk, path) for disk in disks.of_source({mount.source: mount.raw})]
            elif claim not in seen:
                seen.add(claim)
                self._claim(member, (pod.group.namespace, claim), path, template)
        member.unbound.sort(key=lambda unbound: unbound.size)
        return member

    def _claim(self, member: Member, key: Key, path: Path, template: Obj | None) -> None:
        scene, name = self._scene, show(key[1])
        stored = scene.cluster.objects("PersistentVolumeClaim").get(key)
        claim = stored or (scene.claim(key) if template is None else template)
        if claim is None:
            self._lacks(member, path, "PersistentVolumeClaim", _MISSING.format(name))
            return
        if stored is None and scene.hides_claim(key):
            self._lacks(member, path, "PersistentVolumeClaim", f"claim {name} may be bound already")
            return
        if stored is None and template is not None:
            member.made[key] = template
        if dig(claim, "metadata", "deletionTimestamp") or dig(claim, "status", "phase") == "Lost":
            member.require(Check("claim", path, 0, f"claim {name} is being deleted, or has lost its volume"))
            return
        if "ReadWriteOncePod" in sequence(dig(claim, "spec", "accessModes")):
            member.sole.append((key, path))
        member.disks += [(disk, path) for disk in disks.of_claim(scene, key, claim)]
        waiting = stored is not None and key not in scene.new_claims
        if volume := text(dig(claim, "spec", "volumeName")):
            done = dig(claim, "metadata", "annotations", BIND_COMPLETED) is not None
            if waiting and not done and dig(claim, "status", "phase") == "Pending":
                self._waits(member, path, name)
            self._bound(member, key, path, volume)
        else:
            self._unbound(member, key, path, claim, waiting, private=template is not None)

    def _lacks(self, member: Member, path: Path, kind: str, message: str) -> None:
        if self._scene.complete(kind):
            member.require(Check("claim", path, 0, message))
        else:
            member.doubts.append(Doubt(path, f"{message}, and the snapshot does not list the kind {kind}"))

    def _waits(self, member: Member, path: Path, name: str) -> None:
        message = f"claim {name} is not bound yet, and the scheduler waits until it is; see the claim's events"
        member.checks.append(Check("waiting", path, 0, message))
        member.doubts.append(Doubt(path, message))

    def _bound(self, member: Member, key: Key, path: Path, name: str) -> None:
        scene, volume = self._scene, self._scene.volume(name)
        if volume is None:
            self._lacks(member, path, "PersistentVolume", f"volume {show(name)} of claim {show(key[1])} is not found")
            return
        member.require(Check("volume-affinity", path, disks.reach(scene, volume, affinity_of(volume)), (key, volume)))
        member.require(Check("volume-zone", path, disks.zone_mask(scene.nodes, volume), (key, volume)))
        member.places += disks.places(volume)

    def _unbound(self, member: Member, key: Key, path: Path, claim: Obj, waiting: bool, *, private: bool) -> None:
        scene, name, size = self._scene, show(key[1]), _size(claim, path)
        class_name = scene.class_name(claim)
        storage_class = scene.cluster.get("StorageClass", class_name)
        if storage_class is None and class_of(claim) != "" and not scene.complete("StorageClass"):
            what = f"StorageClass {show(class_name)}" if class_name else "the default StorageClass"
            member.doubts.append(Doubt(path, f"claim {name} needs {what}, which is not in the snapshot"))
            return
        chosen = text(dig(claim, "metadata", "annotations", SELECTED_NODE))
        supply = self._supply(key, claim, size, class_name, storage_class or {}, chosen)
        if not supply.dynamic and not supply.by_mask and not scene.complete("PersistentVolume"):
            lacking = "has no provisioner" if storage_class or not class_name else "does not exist"
            message = f"claim {name} needs a free PersistentVolume, since StorageClass {show(class_name)} {lacking}"
            member.doubts.append(Doubt(path, f"{message}, and the snapshot lists none"))
            return
        if dig(storage_class, "volumeBindingMode") != "WaitForFirstConsumer" and supply.mask:
            self._immediate(member, path, name, supply, waiting)
        if chosen:
            member.require(Check("selected-node", path, scene.nodes.named(chosen), (key, chosen)))
        member.unbound.append(Unbound(key, path, size, supply, private))
        member.mask &= supply.mask
        if not supply.dynamic:
            offers = scene.index.offers.get(class_name, {})
            firsts = [offers[found[0][1]].terms for found in supply.by_mask.values()]
            if None not in firsts:
                member.places.append(tuple(term for terms in firsts for term in terms or ()))
        elif terms := _topologies(storage_class):
            member.places.append(terms)

    def _immediate(self, member: Member, path: Path, name: str, supply: Supply, waiting: bool) -> None:
        if waiting:
            self._waits(member, path, name)
        elif supply.mask & ~self._pod.selected or self._pod.spreads or self._pod.terms.anti:
            member.notes.append(
                f"StorageClass {show(supply.storage_class)} binds at once, with no regard to the pod, so a volume may "
                "land where the pod cannot go. volumeBindingMode: WaitForFirstConsumer avoids that."
            )

    def _supply(self, key: Key, claim: Obj, size: int, class_name: str, storage_class: Obj, chosen: str) -> Supply:
        scene = self._scene
        offers = {} if chosen else scene.index.offers.get(class_name, {})
        spec = mapping(claim.get("spec"))
        reserved = [o for o in scene.index.reserved.get(key, {}).values() if _suits(o, spec, size, reserved=True)]
        uids = (None, "", dig(claim, "metadata", "uid"))  # another uid is an earlier claim of the same name
        if reserved := [o for o in reserved if o.name in offers and dig(o.obj, "spec", "claimRef", "uid") in uids]:
            return Supply(class_name, [self._located(reserved[0])], *self._provisioned(storage_class, size))
        mark = compact([class_name, spec, chosen])
        if mark not in self._supplies:
            free = [self._located(offer) for offer in offers.values() if _suits(offer, spec, size, reserved=False)]
            self._supplies[mark] = Supply(class_name, free, *self._provisioned(storage_class, size))
        return self._supplies[mark]

    def _located(self, offer: Offer) -> tuple[Offer, Mask]:
        nodes = self._scene.nodes
        return offer, nodes.all if offer.terms is None else nodes.matching(offer.terms, by_name=False)

    def _provisioned(self, storage_class: Obj, size: int) -> tuple[Mask, bool]:
        scene, provisioner = self._scene, text(storage_class.get("provisioner"))
        if provisioner in _NO_PROVISIONER:
            return 0, False
        terms = _topologies(storage_class)
        mask = scene.nodes.matching(terms) if terms else scene.nodes.all
        tracked = dig(scene.cluster.get("CSIDriver", provisioner), "spec", "storageCapacity") is True
        if tracked and scene.listed("CSIStorageCapacity"):
            mask &= union(
                scene.nodes.selected(parse_label_selector(capacity.get("nodeTopology")))
                for capacity in scene.cluster.objects("CSIStorageCapacity").values()
                if capacity.get("storageClassName") == dig(storage_class, "metadata", "name")
                and (parse_amount(capacity.get("maximumVolumeSize", capacity.get("capacity"))) or 0) >= size
            )
        return mask, True


def _size(claim: Obj, path: Path) -> int:
    written = dig(claim, "spec", "resources", "requests", "storage")
    size = parse_amount(written)
    if size is None:
        raise Refused(path, f"the claim's size {show(written)} is not a quantity such as 10Gi")
    return size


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
