"""Decides which volumes are patched and looked up, and what it rules out when the cloud says that a disk has no zone.

`install/volume_conditions.py` tells the API server the same, so that the others never wait for berth.
"""

from webhook.model import labels
from webhook.model.disks import Disk, cloud_disk
from webhook.model.findings import Problem
from webhook.model.paths import Obj, dig, mapping, show
from webhook.volumes.place import annotation, labels_of, volume_zones
from webhook.volumes.topology import SEPARATOR, by_labels

PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"  # the vendors' templates for hand-written volumes carry it too
PROVISIONER_IDENTITY = "storage.kubernetes.io/csiProvisionerIdentity"
# A handle that starts like this names a device that every node has, or a file share, and so has no zone.
HANDLES_IN_NO_ZONE = {"ebs.csi.aws.com": "local-ebs://", "csi.vsphere.vmware.com": "file:"}

_PLACEHOLDER = "placeholder-for-provisioning"
_PAIRS = ((labels.ZONE, labels.REGION), (labels.BETA_ZONE, labels.BETA_REGION))


def is_provisioned(volume: Obj) -> bool:
    """Says whether a provisioner made the volume. An in-tree one has no attributes, but it names its claim's uid."""
    spec = mapping(volume.get("spec"))
    if spec.get("csi") is not None:
        return PROVISIONER_IDENTITY in mapping(dig(spec, "csi", "volumeAttributes"))
    annotated = PROVISIONED_BY in mapping(dig(volume, "metadata", "annotations"))
    return annotated and bool(dig(spec, "claimRef", "uid")) and spec.get("nodeAffinity") is not None


def is_left_alone(volume: Obj) -> bool:
    """Says whether the volume needs no patch, because it is in no zone or its provisioner has given it affinity."""
    disk = cloud_disk(mapping(volume.get("spec")))
    if disk and not disk.in_tree and disk.id.startswith(HANDLES_IN_NO_ZONE.get(disk.driver.csi, ())):
        return True
    return is_provisioned(volume) and dig(volume, "spec", "nodeAffinity") is not None


def disk_to_look_up(volume: Obj, provider: str) -> Disk | None:
    disk = cloud_disk(mapping(volume.get("spec")))
    # With no id the API server refuses the volume, and says so better.
    if disk is None or disk.driver.provider != provider or disk.id in ("", _PLACEHOLDER):
        return None
    # A provisioner knows where it put the disk, and must not wait on the cloud to say so.
    if is_left_alone(volume) or is_provisioned(volume):
        return None
    # Kubernetes' own labeller trusted such an in-tree volume.
    labelled = any(all(labels_of(volume).get(key) for key in pair) for pair in _PAIRS)
    return None if disk.in_tree and labelled and annotation(volume, PROVISIONED_BY) else disk


def zoneless_conflicts(volume: Obj) -> list[Problem]:
    """Returns a conflict if the volume names a zone, though its disk attaches only to nodes that are in none.

    A zone of bare digits is the fault domain of such a node, and is no conflict.
    """
    zones = volume_zones(volume)
    if not zones or any(zone.isdigit() for zone in zones):
        return []
    by_label = by_labels(volume).topology.zones
    path, subject = (("metadata", "labels"), "label") if by_label else (("spec", "nodeAffinity"), "affinity")
    message = f"the {subject}'s zone {show(SEPARATOR.join(zones))} contradicts the cloud, which says that it is in none"
    return [Problem(path, message, [zones, ()])]
