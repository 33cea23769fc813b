"""Models VolumeRestrictions (volumerestrictions/volume_restrictions.go)."""

from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache

from webhook.model.cluster import Key
from webhook.model.paths import sequence, show, text
from webhook.scheduling.framework.constraints import Constraint, Explains, Stage
from webhook.scheduling.framework.handle import Handle
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.framework.proofs import (
    Bounds,
    LocalFilter,
    NodeKey,
    any_node,
)
from webhook.scheduling.framework.wording import pods_in_words
from webhook.scheduling.state.claims import ClaimUse, usable_claims
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.mounts import Mount
from webhook.scheduling.state.nodes import NodeInfo, NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo

_SHARED_IF_READ_ONLY = ("gcePersistentDisk", "iscsi", "rbd")
_RESTRICTED = (*_SHARED_IF_READ_ONLY, "awsElasticBlockStore")


class VolumeRestrictions(LocalFilter, Explains, NewNodes):
    """Some inline disks may be mounted by one pod on a node, and a ReadWriteOncePod claim by one pod anywhere."""

    def __init__(self, cycle: Handle) -> None:
        super().__init__(cycle)
        self._single_pod_claims = cache(self._find_single_pod_claims)

    @classmethod
    def applies(cls, state: ClusterState, template: TemplateInfo) -> bool:
        return template.has_mounts

    def mask(self, pod: PodInfo) -> NodeSet:
        return 0 if any(self._users(use.key) for use in self._single_pod_claims(pod)) else self.nodes.all

    def fits(self, pod: PodInfo, node: NodeInfo) -> bool:
        return not any(self.holders(mount, node) for mount in pod.mounts if mount.source in _RESTRICTED)

    def bounds(self, pods: Sequence[PodInfo]) -> Bounds:
        sharing = Counter(use.key for pod in pods for use in self._single_pod_claims(pod))
        total, first = len(pods) + 1 - max(sharing.values(), default=1), pods[0]
        if not any(mount.source in _RESTRICTED for mount in first.mounts):
            return Bounds(total)
        each = 1 if any(_clash(mount, mount) for mount in first.mounts) else len(pods)
        return Bounds(total, lambda nodes: [each if self.fits(first, node) else 0 for node in nodes])

    def pod_key(self, pod: PodInfo) -> Hashable:
        return tuple(use.key for use in self._single_pod_claims(pod))

    def node_key(self, pods: Sequence[PodInfo]) -> NodeKey:
        return any_node

    def fails_on_any_node(self, pods: Sequence[PodInfo]) -> bool:
        claims = [use.key for pod in pods for use in self._single_pod_claims(pod)]
        return len(set(claims)) < len(claims)

    def constraints(self, pod: PodInfo) -> Iterator[Constraint]:
        for mount in pod.mounts:
            if mount.source in _RESTRICTED:
                passes = self.where(lambda node, mount=mount: not self.holders(mount, node))  # type: ignore[misc]
                yield _DiskInUse(self.cycle, mount.path, passes, self, mount)
        for use in self._single_pod_claims(pod):
            users = self._users(use.key)
            yield _ClaimInUse(self.cycle, use.path, 0 if users else self.nodes.all, use.key, users)

    def holders(self, mount: Mount, node: NodeInfo) -> list[PodInfo]:
        usage = self.state.pods.usage(node.name)
        return [pod for pod in usage.pods if any(_clash(mount, other) for other in pod.mounts)] if usage.mounts else []

    def _find_single_pod_claims(self, pod: PodInfo) -> list[ClaimUse]:
        if self.template.bypasses_scheduler:
            return []
        return [use for use in usable_claims(self.state, pod) if "ReadWriteOncePod" in use.access_modes]

    def _users(self, claim: Key) -> list[PodInfo]:
        return self.state.on_nodes(self.state.pods.using(claim))


def _clash(mount: Mount, other: Mount) -> bool:
    if mount.source not in _RESTRICTED or (mount.source, mount.name) != (other.source, other.name):
        return False
    if mount.source == "rbd":
        monitors = [set(map(text, sequence(raw.get("monitors")))) for raw in (mount.raw, other.raw)]
        if monitors[0].isdisjoint(monitors[1]) or mount.raw.get("pool", "rbd") != other.raw.get("pool", "rbd"):
            return False
    return not (mount.source in _SHARED_IF_READ_ONLY and mount.raw.get("readOnly") and other.raw.get("readOnly"))


@dataclass(eq=False)
class _DiskInUse(Constraint):
    kind, stage = "disk-in-use", Stage.ROOM
    plugin: VolumeRestrictions
    mount: Mount

    def describe(self, focus: NodeSet) -> list[str]:
        pods = (pod for node in self.plugin.nodes.each(focus) for pod in self.plugin.holders(self.mount, node))
        holders = pods_in_words(pods, self.cycle)
        return [f"disk {show(self.mount.name)} cannot be shared on a node, and is mounted by {holders}"]


@dataclass(eq=False)
class _ClaimInUse(Constraint):
    kind, stage = "claim-in-use", Stage.ROOM
    claim: Key
    users: list[PodInfo]

    def describe(self, focus: NodeSet) -> list[str]:
        users = pods_in_words(self.users, self.cycle)
        return [f"claim {show(self.claim[1])} is ReadWriteOncePod, and is used by {users}"]

    def blockers(self, nodes: NodeSet, movable: Callable[[PodInfo], bool]) -> list[PodInfo]:
        return self.users
