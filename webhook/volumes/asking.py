"""Which volumes are looked up in their cloud, and what an answer with no zone rules out."""

from webhook.model import labels
from webhook.model.disks import Disk, cloud_disk
from webhook.model.findings import Problem
from webhook.model.paths import Obj, mapping, show
from webhook.volumes.place import annotation, labels_of, volume_zones
from webhook.volumes.topology import SEPARATOR, locate

_PROVISIONED_BY = "pv.kubernetes.io/provisioned-by"
_PLACEHOLDER = "placeholder-for-provisioning"
_PAIRS = ((labels.ZONE, labels.REGION), (labels.BETA_ZONE, labels.BETA_REGION))


def disk_to_look_up(volume: Obj, provider: str) -> Disk | None:
    disk = cloud_disk(mapping(volume.get("spec")))
    # With no id the API server refuses the volume, and says so better.
    if disk is None or disk.driver.provider != provider or disk.id in ("", _PLACEHOLDER):
        return None
    labelled = any(all(labels_of(volume).get(key) for key in pair) for pair in _PAIRS)
    # A provisioner knows where it put the disk, and must not wait on the cloud to say so.
    return None if annotation(volume, _PROVISIONED_BY) and (labelled or not disk.in_tree) else disk


def zoneless_conflicts(volume: Obj) -> list[Problem]:
    """For a disk that attaches only to nodes in no zone. Bare digits are such nodes' fault domains."""
    zones = volume_zones(volume)
    if not zones or any(zone.isdigit() for zone in zones):
        return []
    by_label = locate(volume).topology.zones
    path, subject = (("metadata", "labels"), "label") if by_label else (("spec", "nodeAffinity"), "affinity")
    message = f"the {subject}'s zone {show(SEPARATOR.join(zones))} contradicts the cloud, which says that it is in none"
    return [Problem(path, message, [zones, ()])]
