"""The volumes of a pod that matter to the scheduler: claims, and disks that are named inline."""

from typing import Any, NamedTuple

from webhook.model.disks import DRIVERS
from webhook.model.paths import Obj, mapping, sequence, text

_INLINE = {driver.in_tree: driver.id_field for driver in DRIVERS} | {
    "iscsi": "iqn",
    "rbd": "image",
    "portworxVolume": "volumeID",
}


class Mount(NamedTuple):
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
