"""Describes the cloud disks that berth knows: how a volume names one, and how nodes name its zone."""

from typing import NamedTuple

from webhook.model.paths import Obj, dig, text


class Driver(NamedTuple):
    provider: str
    csi: str
    in_tree: str  # the key in a volume's spec
    id_field: str
    zone_key: str


# Each cloud has one driver here.
DRIVERS = (
    Driver("aws", "ebs.csi.aws.com", "awsElasticBlockStore", "volumeID", "topology.ebs.csi.aws.com/zone"),
    Driver("gce", "pd.csi.storage.gke.io", "gcePersistentDisk", "pdName", "topology.gke.io/zone"),
    Driver("azure", "disk.csi.azure.com", "azureDisk", "diskURI", "topology.disk.csi.azure.com/zone"),
    Driver("openstack", "cinder.csi.openstack.org", "cinder", "volumeID", "topology.cinder.csi.openstack.org/zone"),
    Driver("vsphere", "csi.vsphere.vmware.com", "vsphereVolume", "volumePath", "topology.csi.vmware.com/zone"),
)
# EKS Auto Mode runs EBS under a name of its own. In-tree volumes are never migrated to it.
EKS_AUTO = DRIVERS[0]._replace(csi="ebs.csi.eks.amazonaws.com", zone_key="topology.ebs.csi.eks.amazonaws.com/zone")
CSI_DRIVERS = {driver.csi: driver for driver in (*DRIVERS, EKS_AUTO)}

VSPHERE_PREFIX = "topology.csi.vmware.com/"  # A tag category's name completes this to a node's label.

_PLUGINS = {
    "kubernetes.io/aws-ebs": "ebs.csi.aws.com",
    "kubernetes.io/gce-pd": "pd.csi.storage.gke.io",
    "kubernetes.io/azure-disk": "disk.csi.azure.com",
    "kubernetes.io/cinder": "cinder.csi.openstack.org",
    "kubernetes.io/vsphere-volume": "csi.vsphere.vmware.com",
    "kubernetes.io/azure-file": "file.csi.azure.com",
    "kubernetes.io/portworx-volume": "pxd.portworx.com",
}


def csi_driver(provisioner: str) -> str:
    """Returns the CSI driver that does an in-tree plugin's work. Any other name is returned as it is."""
    return _PLUGINS.get(provisioner, provisioner)


class Disk(NamedTuple):
    driver: Driver
    id: str  # as written: an in-tree id or a CSI handle
    in_tree: bool


class Topology(NamedTuple):
    """Holds the zones and regions that a disk is in. Both are sorted, and either may be empty."""

    zones: tuple[str, ...] = ()
    regions: tuple[str, ...] = ()


def cloud_disk(spec: Obj) -> Disk | None:
    """Returns the cloud disk behind a PersistentVolume's spec or a pod's inline volume, if there is one."""
    if driver := CSI_DRIVERS.get(text(dig(spec, "csi", "driver"))):
        return Disk(driver, text(spec["csi"].get("volumeHandle")), in_tree=False)
    for driver in DRIVERS:
        if isinstance(spec.get(driver.in_tree), dict):
            return Disk(driver, text(spec[driver.in_tree].get(driver.id_field)), in_tree=True)
    return None


class Attachment(NamedTuple):
    """Identifies a disk as it counts against a node's attach limit. Volumes that share a disk count once."""

    driver: str
    handle: str


def attachment_of(spec: Obj) -> Attachment | None:
    """Returns what a PersistentVolume's spec or a pod's inline volume attaches to a node.

    An in-tree disk counts under its CSI driver.
    """
    if driver := text(dig(spec, "csi", "driver")):
        return Attachment(driver, text(spec["csi"].get("volumeHandle")))
    if handle := text(dig(spec, "portworxVolume", "volumeID")):
        return Attachment(csi_driver("kubernetes.io/portworx-volume"), handle)
    disk = cloud_disk(spec)
    if disk is None:
        return None
    return Attachment(disk.driver.csi, disk.id.rpartition("/")[2] if disk.driver.provider == "aws" else disk.id)
