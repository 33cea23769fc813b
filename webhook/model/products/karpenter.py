"""Describes Karpenter's providers: the labels and resources that each knows, and what its node class decides.

The sources are pkg/apis/v1/labels.go of kubernetes-sigs/karpenter, labels.go and instancetype of the AWS and Azure
providers, and the page "Create a Node Pool for EKS Auto Mode". To add a provider, add an entry to PROVIDERS.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from webhook.model.labels import ARCH, INSTANCE_TYPE, OS, REGION, WINDOWS_BUILD, ZONE, ZONE_ID
from webhook.model.paths import Obj, dig, sequence, text
from webhook.model.products import instance_types
from webhook.model.products.instance_types import Facts, Implications
from webhook.model.selectors import Requirement

DOMAIN = "karpenter.sh"
POOL_LABEL, CAPACITY_TYPE = f"{DOMAIN}/nodepool", f"{DOMAIN}/capacity-type"
WELL_KNOWN = frozenset({POOL_LABEL, CAPACITY_TYPE, ZONE, REGION, INSTANCE_TYPE, ARCH, OS, WINDOWS_BUILD})
CAPACITY_TYPES = ("on-demand", "spot", "reserved")
PLACEMENT_SCOPE = "karpenter.azure.com/placement-scope"  # zonal or regional
AZURE_ZONES = 3  # An Azure region that has zones has this many.
RESOURCES = ("cpu", "memory", "ephemeral-storage", "pods")  # Every provider knows these.

_AKS = "kubernetes.azure.com/"
_WINDOWS_BUILDS = {"windows2019": "10.0.17763", "windows2022": "10.0.20348", "windows2025": "10.0.26100"}
_EC2_TYPE_LABELS = (
    "hypervisor encryption-in-transit-supported category capability-flex family generation size local-nvme cpu "
    "cpu-manufacturer cpu-sustained-clock-speed-mhz memory ebs-bandwidth network-bandwidth gpu-name gpu-manufacturer "
    "gpu-count gpu-memory accelerator-name accelerator-manufacturer accelerator-count"
)
_EC2_OTHER_LABELS = (
    "capacity-reservation-id capacity-reservation-type capacity-reservation-interruptible nitro-sandbox "
    "instance-nitro-enclaves-supported instance-tenancy placement-group-id placement-group-partition"
)
_AZURE_TYPE_LABELS = (
    "name family series version cpu memory networking-accelerated storage-premium-capable storage-ephemeralos-maxsize "
    "storage-ultra-ssd gpu-name gpu-manufacturer gpu-count"
)
_AKS_LABELS = "cluster mode scalesetpriority priority os-sku fips_enabled sku-cpu sku-memory"


class RootDisk(NamedTuple):
    """Says where a node class sets the size of the disk for ephemeral storage, whatever the instance type."""

    field: str
    sizes: Callable[[Obj], list[str]]  # the quantities that it may have; none where the instance type decides
    written: Callable[[int], object]  # the field's value for so many GiB


class Provider(NamedTuple):
    """Describes one cloud's part of Karpenter."""

    group: str  # This is its node class's API group, and the domain of its own labels.
    node_class: str  # the kind
    type_prefix: str  # The labels that describe an instance type, such as its `cpu` and `memory`, start like this.
    labels: frozenset[str]  # A pod may select these even if the pool does not list them.
    zone_key: str  # Karpenter reads this key of the CSI driver as the zone.
    implications: Implications
    fixed: Facts  # These hold whatever the node class is.
    of_class: Callable[[Obj], Facts]
    same_in_class: tuple[str, ...]  # where the class is not known, its nodes show what these labels are
    devices: Mapping[str, Requirement | None]  # the extended resources that it knows, and which types have each
    restricts_domain: bool = True  # it ignores a pod that selects any other label of its domain
    root_disk: RootDisk | None = None
    foreign_driver: str = ""  # a CSI driver of the same cloud, whose volumes its nodes cannot mount
    regional_zone: str = ""  # the zone label of a machine that is in none, which counts as a domain for spread

    def is_type_label(self, key: str) -> bool:
        return key in (INSTANCE_TYPE, ARCH) or key.startswith(self.type_prefix)


def _of_ec2_class(node_class: Obj) -> Facts:
    """Returns the labels that an EC2NodeClass decides.

    Its AMI family decides the operating system, and the AMIs that were found decide the architectures.
    """
    aliases = [text(dig(term, "alias")) for term in sequence(dig(node_class, "spec", "amiSelectorTerms"))]
    family = text(dig(node_class, "spec", "amiFamily")).lower() or next(filter(None, aliases), "").partition("@")[0]
    if family.startswith("windows"):
        build = {WINDOWS_BUILD: (_WINDOWS_BUILDS[family],)} if family in _WINDOWS_BUILDS else {}
        return {OS: ("windows",), ARCH: ("amd64",), **build}
    each = [
        [text(value) for r in sequence(dig(ami, "requirements")) if dig(r, "key") == ARCH for value in _values(r)]
        for ami in sequence(dig(node_class, "status", "amis"))
    ]
    arches = {ARCH: tuple(sorted({arch for of_ami in each for arch in of_ami}))} if each and all(each) else {}
    return {OS: ("linux",), **arches}


def _ec2_disks(node_class: Obj) -> list[str]:
    if dig(node_class, "spec", "instanceStorePolicy"):
        return []
    mappings = sequence(dig(node_class, "spec", "blockDeviceMappings"))
    default = "50Gi" if _of_ec2_class(node_class)[OS] == ("windows",) else "20Gi"
    return [default, *(str(size) for entry in mappings if (size := dig(entry, "ebs", "volumeSize")))]


def _values(requirement: Obj) -> list[object]:
    return sequence(requirement.get("values")) if requirement.get("operator") == "In" else []


def _of_aks_class(node_class: Obj) -> Facts:
    family = text(dig(node_class, "spec", "imageFamily")) or "Ubuntu"
    return {
        f"{_AKS}os-sku": ("Ubuntu" if family.startswith("Ubuntu") else family,),
        f"{_AKS}fips_enabled": ("true",) if dig(node_class, "spec", "fipsMode") == "FIPS" else (),
    }


def _of_os(name: str) -> Facts:
    return {WINDOWS_BUILD: ()} if name == "linux" else {ARCH: ("amd64",)}


def _of_azure_capacity(capacity_type: str) -> Facts:
    priority = ("spot",) if capacity_type == "spot" else ("regular",)
    return {f"{_AKS}scalesetpriority": priority, f"{_AKS}priority": priority}


def _keys(prefix: str, names: str) -> frozenset[str]:
    return frozenset(prefix + name for name in names.split())


def _gpus(prefix: str) -> dict[str, Requirement | None]:
    return {f"{maker}.com/gpu": Requirement(f"{prefix}gpu-manufacturer", "In", (maker,)) for maker in ("nvidia", "amd")}


def _on_ec2(group: str, node_class: str, zone_key: str) -> Provider:
    prefix = f"{group}/instance-"
    neuron = Requirement(f"{prefix}accelerator-manufacturer", "In", ("aws",))
    others = ("habana.ai/gaudi", *_keys("vpc.amazonaws.com/", "pod-eni efa PrivateIPv4Address"))
    return Provider(
        group,
        node_class,
        prefix,
        _keys(prefix, _EC2_TYPE_LABELS) | _keys(f"{group}/", _EC2_OTHER_LABELS) | {ZONE_ID},
        zone_key,
        {OS: _of_os, **instance_types.ec2(prefix)},
        {CAPACITY_TYPE: CAPACITY_TYPES, OS: ("linux", "windows"), ARCH: ("amd64", "arm64")},
        _of_ec2_class,
        (OS, WINDOWS_BUILD),
        _gpus(prefix) | dict.fromkeys(_keys("aws.amazon.com/", "neuron neuroncore"), neuron) | dict.fromkeys(others),
        root_disk=RootDisk("blockDeviceMappings", _ec2_disks, lambda size: [{"ebs": {"volumeSize": f"{size}Gi"}}]),
    )


_AWS = _on_ec2("karpenter.k8s.aws", "EC2NodeClass", "topology.ebs.csi.aws.com/zone")
_AUTO_MODE = _on_ec2("eks.amazonaws.com", "NodeClass", "topology.ebs.csi.eks.amazonaws.com/zone")._replace(
    fixed={**_AWS.fixed, OS: ("linux",), "eks.amazonaws.com/compute-type": ("auto",)},
    of_class=lambda _: {},
    same_in_class=(),
    restricts_domain=False,  # its source is not public
    root_disk=None,  # it uses an instance type's own disks where there are any
    foreign_driver="ebs.csi.aws.com",  # the user guide's page on the EBS CSI driver
)
_SKU = "karpenter.azure.com/sku-"
_AZURE = Provider(
    "karpenter.azure.com",
    "AKSNodeClass",
    _SKU,
    _keys(_SKU, _AZURE_TYPE_LABELS) | _keys(_AKS, _AKS_LABELS) | {PLACEMENT_SCOPE},
    "topology.disk.csi.azure.com/zone",
    {OS: _of_os, CAPACITY_TYPE: _of_azure_capacity, **instance_types.azure(_SKU)},
    {CAPACITY_TYPE: CAPACITY_TYPES[:2], OS: ("linux",), ARCH: ("amd64", "arm64"), f"{_AKS}mode": ("user", "system")},
    _of_aks_class,
    (f"{_AKS}os-sku", f"{_AKS}fips_enabled"),
    _gpus(_SKU),
    root_disk=RootDisk("osDiskSizeGB", lambda obj: [f"{dig(obj, 'spec', 'osDiskSizeGB') or 128}G"], lambda size: size),
    regional_zone="0",
)
PROVIDERS = (_AWS, _AUTO_MODE, _AZURE)
TYPE_PREFIXES = tuple(provider.type_prefix for provider in PROVIDERS)


def is_restricted(key: str, provider: Provider | None) -> bool:
    """Says whether Karpenter ignores a pod that requires anything of this label, even its absence."""
    domain = "." + key.rpartition("/")[0]
    if provider and provider.restricts_domain and domain.endswith(f".{provider.group}"):
        return key not in provider.labels
    return key == "kubernetes.io/hostname" or (domain.endswith(f".{DOMAIN}") and key not in WELL_KNOWN)
