"""Finds pods that need one disk at the same time, and may get different nodes.

A ReadWriteOnce disk is attached to one node at a time, and the scheduler does not take that into account. The second
pod is scheduled, and then waits with a Multi-Attach error.
"""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple, Self

from webhook.model import annotations, labels
from webhook.model.budgets import REPLICATED, parse_pod_amount
from webhook.model.cluster import Cluster, key_of
from webhook.model.fields import DISKS
from webhook.model.findings import WARNING, Problem
from webhook.model.kinds import VOLUME
from webhook.model.paths import Obj, Path, dig, mapping, sequence, show, text
from webhook.model.selectors import NODE_NAME, parse_label_selector
from webhook.model.sites import Part, Site, find_sites
from webhook.rules.inventory import Scope, WorkloadInventory, WorkloadRecord, nearest
from webhook.rules.rule import Collector, Locate, Rule

_TYPES = frozenset({("", "PersistentVolumeClaim"), ("", "PersistentVolume"), ("storage.k8s.io", "StorageClass")})

# By the name of a class or a driver: storage that lies on one node, which its pods follow, or that is never attached.
_NOT_ATTACHED = re.compile(r"local|host-?path|lvm|zfs|nfs|efs|cephfs|smb|file|no-provisioner", re.IGNORECASE).search
_ONE_POD = "ReadWriteOncePod"


class ClaimMount(NamedTuple):
    workload: WorkloadRecord
    claim: str
    path: Path
    on_one_node: bool
    overlaps: bool  # in an update, the old pod stays until the new one is ready


class _WrittenClaim(NamedTuple):
    scope: Scope
    modes: frozenset[str]
    storage_class: str | None  # None asks for the default one
    volume: str


class StorageRecords:
    """Remembers the input's claims, and whether the volumes and classes behind them attach to a node."""

    def __init__(self) -> None:
        self._claims: dict[tuple[str, str], list[_WrittenClaim]] = {}
        self._volumes: dict[str, bool] = {}
        self._classes: dict[str | None, bool] = {}

    def add(self, obj: Obj, scope: Scope) -> None:
        name, spec = text(dig(obj, "metadata", "name")), mapping(obj.get("spec"))
        if obj["kind"] == "PersistentVolumeClaim":
            modes, named = frozenset(map(text, sequence(spec.get("accessModes")))), spec.get("storageClassName")
            claim = _WrittenClaim(scope, modes, None if named is None else text(named), text(spec.get("volumeName")))
            self._claims.setdefault((scope.namespace or "default", name), []).append(claim)
        elif obj["kind"] == "PersistentVolume":
            self._volumes[name] = _is_attached(obj)
            self._classes.setdefault(text(spec.get("storageClassName")), self._volumes[name])
        else:
            self._classes[name] = not _NOT_ATTACHED(text(obj.get("provisioner")))
            if "true" in (dig(obj, "metadata", "annotations", key) for key in annotations.DEFAULT_CLASS):
                self._classes[None] = self._classes[name]

    def absorb(self, other: "StorageRecords") -> None:
        for key, claims in other._claims.items():
            self._claims.setdefault(key, []).extend(claims)
        self._volumes |= other._volumes
        self._classes |= other._classes

    def fall_back_on(self, stored: "StorageRecords") -> None:
        self._claims = stored._claims | self._claims
        self._volumes = stored._volumes | self._volumes
        self._classes = stored._classes | self._classes

    def limiting_mode(self, mount: ClaimMount) -> str:
        """Returns the access mode that keeps the workload's pods from sharing the claim, or an empty string."""
        scope = mount.workload.scope
        claims = nearest(scope, self._claims.get((scope.namespace or "default", mount.claim), ()))
        if claims and all(claim.modes == {_ONE_POD} for claim in claims):
            return _ONE_POD
        is_disk = bool(claims) and all(c.modes == {"ReadWriteOnce"} and self._is_attached(c) for c in claims)
        return "ReadWriteOnce" if is_disk and not mount.on_one_node else ""

    def _is_attached(self, claim: _WrittenClaim) -> bool:
        if claim.volume in self._volumes:
            return self._volumes[claim.volume]
        return self._classes.get(claim.storage_class, not _NOT_ATTACHED(claim.storage_class or ""))


class SharedDiskCollector(Collector):
    def __init__(self) -> None:
        self._mounts: list[tuple[ClaimMount, Any]] = []
        self._storage = StorageRecords()

    def add_site(
        self, site: Site, workload: WorkloadRecord, locate: Locate, is_patch: bool, refused: set[Path]
    ) -> None:
        self._mounts += [(mount, locate(mount.path)) for mount in _mounts(site, workload)]

    def add_object(self, obj: Obj, scope: Scope, name: str, locate: Locate, is_patch: bool) -> None:
        if not is_patch:
            self._storage.add(obj, scope)

    def add_stored(self, cluster: Cluster) -> None:
        stored = StorageRecords()
        for _, kind in sorted(_TYPES):
            for obj in cluster.objects(kind).values():
                stored.add({"kind": kind, **obj}, Scope(key_of(obj)[0]))
        self._storage.fall_back_on(stored)

    def absorb(self, later: Self) -> None:
        self._mounts += later._mounts
        self._storage.absorb(later._storage)

    def problems(self, inventory: WorkloadInventory) -> Iterator[tuple[Any, Problem]]:
        reported = None  # one change mends all of a workload's claims
        for mount, place in self._mounts:
            if (problem := _problem(mount, self._storage, inventory)) and mount.workload is not reported:
                reported = mount.workload
                yield place, problem


def _mounts(site: Site, workload: WorkloadRecord) -> Iterator[ClaimMount]:
    if not workload.is_counted or not (
        site.kind.kind == "DaemonSet" or (site.kind.group, site.kind.kind) in REPLICATED
    ):
        return
    for volume in Part(site.path, site.spec).child("volumes").items():
        claim = volume.child("persistentVolumeClaim", "claimName")
        if text(claim.value) and dig(volume.value, "name") not in _from_templates(site.obj):
            yield ClaimMount(workload, claim.value, claim.path, _is_on_one_node(site), _overlaps(site.obj))


def _problem(mount: ClaimMount, storage: StorageRecords, inventory: WorkloadInventory) -> Problem | None:
    workload, mode = mount.workload, storage.limiting_mode(mount)
    if not mode or workload.replicas == 0:
        return None
    claim = f"the {mode} claim {show(mount.claim)}"
    waits = "stays Pending" if mode == _ONE_POD else "waits for the disk if it gets another node"
    autoscaler = inventory.autoscaler(workload)
    most = autoscaler.max_replicas if autoscaler else workload.replicas
    if workload.kind == "DaemonSet" or (most or 0) > 1:
        pods = "the pods of a DaemonSet" if most is None else f"{'up to ' if autoscaler else ''}{most} replicas"
        remedy = "Give each pod a claim of its own, with volumeClaimTemplates in a StatefulSet, or use ReadWriteMany."
        return Problem(mount.path, f"{pods} share {claim}, and each but the first {waits}", mount.claim, remedy)
    if most == 1 and mount.overlaps:
        message = f"in a rolling update the old pod keeps {claim} until the new one is ready, and the new one {waits}"
        return Problem(mount.path, message, mount.claim, "Set spec.strategy.type to Recreate.")
    return None


def _from_templates(obj: Obj) -> list[str]:
    """Returns the names of a StatefulSet's claim templates, each of which replaces the volume of that name."""
    return [text(dig(claim, "metadata", "name")) for claim in sequence(dig(obj, "spec", "volumeClaimTemplates"))]


def _overlaps(obj: Obj) -> bool:
    """Says whether an update of one replica keeps the old pod until the new one is ready.

    maxUnavailable rounds down, and counts as 1 if maxSurge is 0 as well.
    """
    if (obj["apiVersion"], obj["kind"]) != ("apps/v1", "Deployment"):
        return False
    if dig(obj, "spec", "strategy", "type") not in (None, "", "RollingUpdate"):
        return False
    written = (dig(obj, "spec", "strategy", "rollingUpdate", key) for key in ("maxSurge", "maxUnavailable"))
    surge, unavailable = (parse_pod_amount("25%" if value is None else value) for value in written)
    return bool(surge and unavailable and surge.of(1) > 0 and unavailable.of(1, round_up=False) == 0)


def _is_on_one_node(site: Site) -> bool:
    if site.spec.get("nodeName") or labels.HOSTNAME in mapping(site.spec.get("nodeSelector")):
        return True
    for _, term in site.pod_terms("podAffinity", preferred=False):
        # The pod must run beside its own replicas, or beside another pod that has the disk.
        if dig(term, "topologyKey") == labels.HOSTNAME and parse_label_selector(term.get("labelSelector")) is not None:
            return True
    return _names_one_node(site)


def _names_one_node(site: Site) -> bool:
    pins = [
        [r.values for r in term.parsed.expressions + term.parsed.fields if r.operator == "In" and _is_node_key(r.key)]
        for term in site.required_terms
    ]
    return bool(pins) and all(pins) and len({name for pin in pins for name in min(pin, key=len)}) == 1


def _is_node_key(key: str) -> bool:
    """Says whether a key names one node. Local storage drivers have their own, such as `topology.topolvm.io/node`."""
    return key == NODE_NAME or key.endswith(("/hostname", "/node", "/nodename"))


def _is_attached(volume: Obj) -> bool:
    spec = mapping(volume.get("spec"))
    if any(map(_names_one_node, find_sites(volume, VOLUME))):
        return False
    if "csi" in spec:
        return not _NOT_ATTACHED(text(dig(spec, "csi", "driver")))
    return not spec.keys().isdisjoint((*DISKS, "iscsi", "rbd", "fc"))


SHARED = Rule(
    "read-write-once-shared",
    WARNING,
    "Replicas, or the old and the new pod of a rolling update, share a ReadWriteOnce disk and may get different "
    "nodes. The second then waits for the disk for ever. Only `berth check` and `berth audit` look for this.",
    "Use the strategy Recreate for one replica, and a StatefulSet's volumeClaimTemplates for several.",
    order=210,
    collector=SharedDiskCollector,
    types=_TYPES,
)
