"""Lists how many disks each machine type can attach, for nodes where neither a driver nor an admin gives a number.

A row is a regular expression for the whole type, in lower case, and a limit. The first row that matches wins.
A mapping is a limit by size, which is the expression's group: each key means "up to this size", and the last key also
covers larger ones. A type that matches no row has no figure.
"""

from typing import NamedTuple

from webhook.model.disks import EKS_AUTO

Row = tuple[str, int | dict[int, int]]


class Table(NamedTuple):
    sources: tuple[str, ...]
    reserved: int  # So many of each figure's slots are never free for volumes.
    rows: tuple[Row, ...]


_DEDICATED = r"(?:[cmr](?:7a|7i|8|9g)|i7i|i8g|x8|g6|gr6|g7|f2|u7i)[\w-]*"
_SIZE = r"\.(\d*)(?:xlarge|large|medium)"  # A size with no number is the smallest.

AWS = Table(
    sources=("https://github.com/kubernetes-sigs/aws-ebs-csi-driver/tree/master/pkg/cloud/limits",),
    # The root disk takes one slot. Where slots are shared, each network interface after the first takes another.
    reserved=1,
    rows=(
        # Not Nitro
        (r"(?:c[134]|d2|f1|h1|i[23]|m[1-4]|p3|r[34]|t[12]|x1e?)\.(?!metal).*", 39),
        # Dedicated slots
        (r"hpc[78]a\..*", 27),
        (r"p4de?\..*", 28),
        (r"(?:p5|p6|trn2)[\w-]*" + _SIZE, {12: 32, 48: 64}),
        (r"(?:m8azn|x8aedz)" + _SIZE, {6: 32, 12: 64, 24: 128}),
        (r"[cmr]8gn\.48xlarge", 64),
        (r"[cmr]8gn\.metal.*", 39),
        (r"[cmr]8gb\.metal-48xl", 78),
        (r"(?:[cmr]8a\.metal-24|[cmrx]8i\.metal-48|x8aedz\.metal-12)xl", 64),
        (r"[cmr]8i(?:d|d?[bn])\.metal-48xl", 64),
        (r"[cmr]8id?[bn]\.metal-96xl", 78),
        (r"x8aedz\.metal-24xl", 79),
        (_DEDICATED + r"\.metal-(\d+)xl", {24: 39, 96: 79}),
        (_DEDICATED + _SIZE, {12: 32, 18: 48, 24: 64, 32: 88, 48: 128}),
        # Slots shared with network interfaces, local disks and accelerators
        (r"mac1\..*", 16),
        (r"(?:mac2[\w-]*|mac-m4max|mac-m3ultra)\..*", 10),
        (r".*\.metal", 31),
        (r"d3" + _SIZE, {1: 24, 2: 21, 4: 15, 8: 3}),
        (r"d3en" + _SIZE, {1: 25, 2: 23, 4: 19, 6: 15, 8: 11, 12: 3}),
        (r"c5ad" + _SIZE, {2: 26, 24: 25}),
        (r"c5d" + _SIZE, {9: 26, 18: 25, 24: 23}),
        (r"[mr]5(?:ad|d|dn)" + _SIZE, {2: 26, 12: 25, 24: 23}),
        (r"(?:[cmr][67]gd|x2gd|g5g)" + _SIZE, {8: 26, 16: 25}),
        (r"(?:[cmr]6idn?|hpc6id)" + _SIZE, {8: 26, 16: 25, 32: 23}),
        (r"x2ie?dn" + _SIZE, {16: 26, 32: 25}),
        (r"z1d" + _SIZE, {6: 26, 12: 25}),
        (r"i3en\.3xlarge", 26),
        (r"i3en" + _SIZE, {1: 26, 6: 25, 12: 23, 24: 19}),
        (r"i4i" + _SIZE, {4: 26, 8: 25, 12: 24, 16: 23, 24: 21, 32: 19}),
        (r"(?:i4g|im4gn)" + _SIZE, {4: 26, 8: 25, 16: 23}),
        (r"is4gen" + _SIZE, {2: 26, 4: 25, 8: 23}),
        (r"g4ad" + _SIZE, {4: 25, 8: 24, 16: 21}),
        (r"(?:g4dn|g5)" + _SIZE, {8: 25, 12: 22, 16: 25, 24: 22, 48: 9}),
        (r"inf1" + _SIZE, {2: 26, 6: 23, 24: 11}),
        (r"inf2" + _SIZE, {8: 26, 48: 28}),
        (r"trn1n?" + _SIZE, {2: 25, 32: 28}),
        (r"vt1\.3xlarge", 25),
        (r"vt1\.6xlarge", 23),
        (r"dl1\..*", 28),
        (r"dl2q\..*", 19),
        (r"p3dn\..*", 17),
        (r".*", 27),
    ),
)

_CPUS = r"-[a-z]+-(\d+)(?:-.*)?"
GCE_SHARED_CORE = r"f1-micro|g1-small|e2-(?:micro|small|medium)"
# On any type but the shared-core ones, this node label replaces the table's figure.
GCE_OVERRIDE_LABEL, GCE_MOST = "node-restriction.kubernetes.io/gke-volume-attach-limit-override", 127

GCE = Table(
    sources=("https://github.com/kubernetes-sigs/gcp-compute-persistent-disk-csi-driver/tree/master/pkg/constants",),
    reserved=0,  # the boot disk is already deducted
    rows=(
        (GCE_SHARED_CORE, 15),
        (r"c3-.*-metal", 15),
        (r"c4" + _CPUS, {2: 7, 4: 15, 24: 31, 48: 63, 96: 127}),
        (r"c4d" + _CPUS, {2: 3, 4: 7, 8: 15, 96: 31, 192: 63, 384: 127}),
        (r"c4a" + _CPUS, {2: 7, 8: 15, 48: 31, 72: 63}),
        (r"n4[ad]?" + _CPUS, {8: 15, 80: 31}),
        (r"x4-.*", 39),
        (r"a4x-.*-metal", 31),
        (r"a4x-[a-z]+-(\d+)g(?:-.*)?", {1: 63, 2: 127}),
        (r".*", GCE_MOST),
    ),
)


def _azure(series: str, variants: str, suffix: str, *figures: dict[int, int]) -> tuple[Row, ...]:
    """Rows for exactly these sizes, such as Standard_D4ds_v5: series `d`, size 4, variant `ds`, suffix `_v5`.

    Azure's figures follow no rule from one series to the next, so nothing is inferred. A size with fewer active
    cores, such as E8-4s, keeps its parent's disks.
    """
    return tuple(
        (rf"standard_(?:{series}){size}(?:-\d+)?(?:{variants}){suffix}", disks)
        for by_size in figures
        for size, disks in by_size.items()
    )


_UP_TO_32 = {2: 4, 4: 8, 8: 16, 16: 32, 32: 32}
_LARGE_32 = {48: 32, 64: 32}
_V6 = {2: 8, 4: 12, 8: 24, 16: 48, 32: 64, 48: 64, 64: 64, 96: 64}
_V7 = _V6 | {2: 10, 8: 26, 128: 64}

AZURE = Table(
    sources=(
        "https://github.com/kubernetes-sigs/azuredisk-csi-driver/blob/master/pkg/azuredisk/azure_dd_max_disk_count.go",
    ),
    reserved=0,  # data disks only
    rows=(
        # General purpose, and for memory
        *_azure("d|e", "|s", "_v3", _UP_TO_32, _LARGE_32),
        *_azure("d|e", "|s|d|ds|a|as", "_v4", _UP_TO_32, _LARGE_32),
        *_azure("d|e", "|s|d|ds|as|ads|ps|pds", "_v5", _UP_TO_32, _LARGE_32, {96: 32}),
        *_azure("d", "ls|lds|als|alds|pls|plds", "_v5", _UP_TO_32, _LARGE_32, {96: 32}),
        *_azure("d|e", "as|ads", "_v6", _UP_TO_32, _LARGE_32, {96: 32}),
        *_azure("d", "als|alds", "_v6", _UP_TO_32, _LARGE_32, {96: 32}),
        *_azure("d|e", "s|ds|ps|pds", "_v6", _V6),
        *_azure("d", "ls|lds|pls|plds", "_v6", _V6),
        *_azure("d|e", "s|ds|as|ads", "_v7", _V7),
        *_azure("d", "ls|lds|als|alds", "_v7", _V7),
        *_azure("e", "|s", "_v3", {20: 32}),
        *_azure("e", "|s|d|ds|a|as", "_v4", {20: 32}),
        *_azure("e", "|s|d|ds|as|ads|ps|pds", "_v5", {20: 32}),
        *_azure("e", "s|ds", "_v[67]", {20: 48}),
        *_azure("ds?", "", "_v2(?:_promo)?", {1: 4, 2: 8, 3: 16, 4: 32, 5: 64, 11: 8, 12: 16, 13: 32, 14: 64, 15: 64}),
        # Small and burstable
        *_azure("a", "|m", "_v2", {2: 4, 4: 8, 8: 16}),
        *_azure("b", "s|ls", "", {1: 2}),
        *_azure("b", "s", "", {2: 4}),
        *_azure("b", "ms", "", {1: 2, 2: 4, 4: 8, 8: 16, 12: 16, 16: 32, 20: 32}),
        *_azure("b", "s|ls|as|als|ps|pls", "_v2", _UP_TO_32),
        *_azure("b", "ts|ats|pts", "_v2", {2: 4}),
        # For compute, and for storage
        *_azure("f", "s", "_v2", _UP_TO_32, _LARGE_32, {72: 32}),
        *_azure("l", "s", "_v[23]", {8: 16, 16: 32, 32: 32, 80: 32}, _LARGE_32),
        # With GPUs
        *_azure("nc", "s", "_v[23]", {6: 12, 12: 24, 24: 32}),
        *_azure("nc", "as", "_t4_v3", {4: 8, 8: 16, 16: 32, 64: 32}),
        *_azure("nc", "ads", "_a100_v4", {24: 8, 48: 16, 96: 32}),
        *_azure("nc", "ads", "_h100_v5", {40: 8}),
        *_azure("nv", "ads", "_a10_v5", {6: 4, 12: 8, 18: 16, 36: 32, 72: 32}),
    ),
)

TABLES = {"ebs.csi.aws.com": AWS, EKS_AUTO.csi: AWS, "pd.csi.storage.gke.io": GCE, "disk.csi.azure.com": AZURE}
