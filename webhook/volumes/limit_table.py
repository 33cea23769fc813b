"""How many disks each machine type can attach: data only. It is used where no driver and no admin gives a number.

A row is a regular expression for the whole type, in lower case, and a limit. The first row that matches wins.
A mapping is a limit by size, which is the expression's group: each key means "up to this size", and the last key also
covers larger ones.
"""

from typing import NamedTuple

Row = tuple[str, int | dict[int, int]]


class Table(NamedTuple):
    sources: tuple[str, ...]
    reserved: int  # of each figure, the slots that are never free for volumes
    rows: tuple[Row, ...]


_DEDICATED = r"(?:[cmr](?:7a|7i|8|9g)|i7i|i8g|x8|g6|gr6|g7|f2|u7i)[\w-]*"
_SIZE = r"\.(\d*)(?:xlarge|large|medium)"  # no number: the smallest

AWS = Table(
    sources=("https://github.com/kubernetes-sigs/aws-ebs-csi-driver/tree/master/pkg/cloud/limits",),
    reserved=1,  # the root disk. Where slots are shared, each network interface after the first takes another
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
        (r"x8aedz\.metal-24xl", 79),
        (_DEDICATED + r"\.metal-(\d+)xl", {24: 39, 96: 79}),
        (_DEDICATED + _SIZE, {12: 32, 18: 48, 24: 64, 32: 88, 48: 128}),
        # Slots shared with network interfaces, local disks and accelerators
        (r"mac1\..*", 16),
        (r"(?:mac2[\w-]*|mac-m4max)\..*", 10),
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

_CORES = r"(\d+)(?:-\d+)?"  # a size with fewer active cores keeps its parent's disks

AZURE = Table(
    sources=(
        "https://github.com/kubernetes-sigs/azuredisk-csi-driver/blob/master/pkg/azuredisk/azure_dd_max_disk_count.go",
    ),
    reserved=0,  # data disks only
    rows=(
        (rf"standard_[de]{_CORES}[a-z]*_v[345]", {2: 4, 4: 8, 8: 16, 16: 32}),
        (rf"standard_[de]{_CORES}a[a-z]*_v6", {2: 4, 4: 8, 8: 16, 16: 32}),
        (rf"standard_[bf]{_CORES}[a-z]*_v2", {2: 4, 4: 8, 8: 16, 16: 32}),
        (rf"standard_[de]{_CORES}[a-z]*_v6", {2: 8, 4: 12, 8: 24, 20: 48, 32: 64}),
        (rf"standard_[de]{_CORES}[a-z]*_v7", {2: 10, 4: 12, 8: 26, 20: 48, 32: 64}),
        (rf"standard_ds?{_CORES}_v2(?:_promo)?", {1: 4, 2: 8, 3: 16, 4: 32, 5: 64, 11: 8, 12: 16, 13: 32, 15: 64}),
        (rf"standard_b{_CORES}ms", {1: 2, 2: 4, 4: 8, 12: 16, 20: 32}),
        (rf"standard_a{_CORES}m?_v2", {1: 2, 2: 4, 4: 8, 8: 16}),
        (r"standard_b1l?s", 2),
        (r"standard_b2s", 4),
        (r".*", 16),
    ),
)

TABLES = {"ebs.csi.aws.com": AWS, "pd.csi.storage.gke.io": GCE, "disk.csi.azure.com": AZURE}
