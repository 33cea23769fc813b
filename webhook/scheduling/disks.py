"""Where a volume can be used, and which attachment slot it takes there."""

from webhook.model import labels
from webhook.model.cluster import Key
from webhook.model.disks import Attachment, attachment_of, cloud_disk, csi_driver
from webhook.model.paths import Obj, dig, mapping, text
from webhook.model.selectors import NodeTerm, Requirement
from webhook.scheduling.index import affinity_of
from webhook.scheduling.nodes import Mask, Nodes, node_term, union
from webhook.scheduling.residents import Resident
from webhook.scheduling.scene import Scene
from webhook.volumes.topology import SEPARATOR

PLACE_KEYS = (labels.ZONE, labels.REGION, labels.BETA_ZONE, labels.BETA_REGION)
# The in-tree plugins that the scheduler counts under their CSI drivers.
_PLUGINS = {
    "aws": "kubernetes.io/aws-ebs",
    "gce": "kubernetes.io/gce-pd",
    "azure": "kubernetes.io/azure-disk",
    "openstack": "kubernetes.io/cinder",
}
_CSI_NAMES = {name: csi_driver(name) for name in (*_PLUGINS.values(), "kubernetes.io/portworx-volume")}


def of_source(spec: Obj) -> list[Attachment]:
    """One or none. The scheduler does not count in-tree vSphere disks."""
    found = None if spec.get("vsphereVolume") else attachment_of(spec)
    return [found] if found else []


def of_claim(scene: Scene, key: Key, claim: Obj) -> list[Attachment]:
    if volume := scene.volume(text(dig(claim, "spec", "volumeName"))):
        return of_source(mapping(volume.get("spec")))
    provisioner = text(dig(scene.cluster.get("StorageClass", scene.class_name(claim)), "provisioner"))
    return [Attachment(_CSI_NAMES.get(provisioner, provisioner), "claim " + "/".join(key))] if provisioner else []


def of_resident(scene: Scene, resident: Resident) -> list[Attachment]:
    found = [disk for mount in resident.mounts for disk in of_source({mount.source: mount.raw})]
    for key in resident.claims():
        if claim := scene.claim(key):
            found += of_claim(scene, key, claim)
    return found


def held_on(scene: Scene, node: str) -> list[Attachment]:
    """What the node's VolumeAttachments hold."""
    found = []
    for spec in scene.index.attachments.get(node, {}).values():
        source = dig(scene.volume(text(dig(spec, "source", "persistentVolumeName"))), "spec", "csi")
        if isinstance(source, dict):
            found.append(Attachment(text(spec.get("attacher")), text(source.get("volumeHandle"))))
    return found


def reach(scene: Scene, volume: Obj, terms: tuple[NodeTerm, ...] | None) -> Mask:
    """The nodes that meet a bound volume's affinity."""
    nodes = scene.nodes
    plain = nodes.all if terms is None else nodes.matching(terms, by_name=False)
    disk = cloud_disk(mapping(volume.get("spec")))
    if disk is None or not disk.in_tree or disk.driver.provider not in ("aws", "gce", "openstack"):
        return plain
    migrated = scene.migrated(_PLUGINS[disk.driver.provider])
    translated = _translated(volume, terms, disk.driver.zone_key) if migrated else None
    return plain if translated is None else plain & ~migrated | nodes.matching(translated, by_name=False) & migrated


def _translated(volume: Obj, terms: tuple[NodeTerm, ...] | None, zone_key: str) -> list[NodeTerm] | None:
    """An in-tree volume's affinity as its CSI driver would have written it."""
    used = {r.key for term in terms or () for r in term.expressions}
    found = mapping(dig(volume, "metadata", "labels"))
    zone = next((key for keys in (used, found) for key in (labels.ZONE, labels.BETA_ZONE) if key in keys), None)
    if zone is None:
        return None
    renamed = {labels.BETA_REGION: labels.REGION} if zone == labels.BETA_ZONE else {}
    added: tuple[Requirement, ...] = ()
    if any(r.key == zone and r.values for term in terms or () for r in term.expressions):
        renamed[zone] = zone_key
    elif zone in found:
        added = (Requirement(zone_key, "In", tuple(text(found[zone]).split(SEPARATOR))),)
    return [
        node_term(*(r._replace(key=renamed.get(r.key, r.key)) for r in term.expressions), *added)
        if term.expressions or added
        else term
        for term in terms or [node_term()]
    ]


def place_labels(volume: Obj) -> list[Requirement]:
    found = mapping(dig(volume, "metadata", "labels"))
    named = [(key, tuple(piece.strip() for piece in text(found.get(key)).split(SEPARATOR))) for key in PLACE_KEYS]
    return [Requirement(key, "In", values) for key, values in named if all(values)]


def zone_mask(nodes: Nodes, volume: Obj) -> Mask:
    """The nodes that meet a bound volume's zone and region labels. A node with no such label meets them all."""
    mask = nodes.all
    for wanted in place_labels(volume):
        newer = wanted._replace(key=labels.BETA_TO_GA.get(wanted.key, wanted.key))
        mask &= nodes.meeting(wanted) | nodes.meeting(newer) & ~nodes.with_key(wanted.key)
    return mask | nodes.all & ~union(map(nodes.with_key, PLACE_KEYS))


def places(volume: Obj) -> list[tuple[NodeTerm, ...]]:
    """What a new node would have to meet for a bound volume."""
    wanted = tuple(r._replace(key=labels.BETA_TO_GA.get(r.key, r.key)) for r in place_labels(volume))
    terms = affinity_of(volume)
    found: list[tuple[NodeTerm, ...]] = [(node_term(*wanted),)] if wanted else []
    if terms is not None and not any(term.fields and not term.expressions for term in terms):
        found.append(tuple(term._replace(fields=()) for term in terms))
    return found
