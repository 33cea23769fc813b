"""Models NodeVolumeLimits (nodevolumelimits/csi.go), and says where 1.30's in-tree limits could decide."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from dataclasses import dataclass
from functools import cache, partial

from webhook.model.disks import Attachment, csi_driver
from webhook.model.paths import dig, text
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.framework.constraints import Constraint, Explains, Stage
from webhook.scheduling.framework.handle import Handle
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.framework.proofs import (
    Bounds,
    LocalFilter,
    NodeKey,
    any_node,
)
from webhook.scheduling.state.attachments import disks_of, in_use, mounted_on
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import UNLIMITED, NodeInfo, NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo

# This gives each driver's resource for a node's limit on in-tree disks, and the lowest default of Kubernetes 1.30.
_IN_TREE_LIMITS = {
    csi_driver("kubernetes.io/aws-ebs"): ("attachable-volumes-aws-ebs", 25),
    csi_driver("kubernetes.io/gce-pd"): ("attachable-volumes-gce-pd", 16),
    csi_driver("kubernetes.io/azure-disk"): ("attachable-volumes-azure-disk", 16),
}


class NodeVolumeLimits(LocalFilter, Explains, NewNodes):
    """The node must be able to attach the pod's disks, under the counts in its CSINode."""

    def __init__(self, cycle: Handle) -> None:
        super().__init__(cycle)
        self._disks = cache(partial(disks_of, self.state))
        self._over_in_tree_limit = cache(self._find_over_in_tree_limit)

    @classmethod
    def applies(cls, state: ClusterState, template: TemplateInfo) -> bool:
        return template.has_mounts and state.listed("CSINode")

    @classmethod
    def add_node(cls, state: ClusterState, node: NodeInfo, like: NodeInfo | None) -> None:
        if like:
            state.storage.copy_csi_node(like.name, node.name)

    def fits(self, pod: PodInfo, node: NodeInfo) -> bool:
        return all(self._has_room(pod, disk.driver, node) for disk, _ in self._disks(pod))

    def bounds(self, pods: Sequence[PodInfo]) -> Bounds:
        """Bounds each node's replicas by the disks that every replica has to itself."""
        own = [self._distinct(pod) for pod in pods]
        users = Counter(disk for disks in own for disk in disks)
        each = [Counter(disk.driver for disk in disks if users[disk] == 1) for disks in own]
        needed = {driver: least for driver in each[0] if (least := min(counts[driver] for counts in each))}

        def most(node: NodeInfo) -> int:
            self.state.tick()
            return min(self.slots(node, driver) // count for driver, count in needed.items())

        return Bounds(per_node=partial(map, most) if needed else None)

    def pod_key(self, pod: PodInfo) -> Hashable:
        return tuple(disk.driver for disk, _ in self._disks(pod))

    def node_key(self, pods: Sequence[PodInfo]) -> NodeKey | None:
        """Treats nodes as alike if the bounds are exact, or if no node has a limit.

        The bounds are exact if every replica attaches the same number of each driver's disks, and shares none.
        """
        disks = [disk for pod in pods for disk, _ in self._disks(pod)]
        drivers = {tuple(sorted(disk.driver for disk, _ in self._disks(pod))) for pod in pods}
        if len(drivers) == 1 and len(set(disks)) == len(disks):
            return any_node
        used = {disk.driver for disk in disks}
        limited = any(self.limit(node, driver) is not None for node in self.nodes.by_name.values() for driver in used)
        return None if limited or self.state.features.filters_missing_drivers else any_node

    def constraints(self, pod: PodInfo) -> Iterator[Constraint]:
        for driver, path in {disk.driver: path for disk, path in reversed(self._disks(pod))}.items():
            yield _AttachLimit(self.cycle, path, self.where(partial(self._has_room, pod, driver)), self, driver)

    def uncertainties(self, pod: PodInfo) -> Iterator[Uncertainty]:
        if not self.state.features.in_tree_attach_limits:
            return
        needed = Counter(disk.driver for disk in self._distinct(pod))
        for disk, path in self._disks(pod):
            if disk.driver in _IN_TREE_LIMITS and (node := self._over_in_tree_limit(disk.driver, needed[disk.driver])):
                message = (
                    f"node {node} has no CSINode, so the scheduler of Kubernetes {self.state.features.modelled} "
                    "applies a limit of its own to in-tree disks there, which may be reached and is not modelled"
                )
                yield Uncertainty(path, message)

    def limit(self, node: NodeInfo, driver: str) -> int | None:
        return self.state.storage.csi_node(node.name).drivers.get(driver)

    def lacks_driver(self, node: NodeInfo, driver: str) -> bool:
        """Says whether the scheduler keeps pods off a node that lacks this driver. The driver must ask for that."""
        state = self.state
        if not state.features.filters_missing_drivers or driver in state.storage.csi_node(node.name).drivers:
            return False
        return dig(state.get("CSIDriver", driver), "spec", "preventPodSchedulingIfMissing") is True

    def slots(self, node: NodeInfo, driver: str) -> int:
        if self.lacks_driver(node, driver):
            return 0
        limit = self.limit(node, driver)
        return UNLIMITED if limit is None else limit - in_use(self.state, node.name)[driver]

    def _find_over_in_tree_limit(self, driver: str, more: int) -> str:
        """Returns a node whose in-tree limit `more` disks would exceed, if all of the driver's disks were in-tree."""
        resource, default = _IN_TREE_LIMITS[driver]
        for node in self.nodes.each(self.cycle.eligible):
            if self.state.get("CSINode", node.name) is None:
                limit = node.allocatable.get(resource, default * 1000) // 1000
                if in_use(self.state, node.name)[driver] + more > limit:
                    return text(node.name)
        return ""

    def _distinct(self, pod: PodInfo) -> set[Attachment]:
        return {disk for disk, _ in self._disks(pod)}

    def _has_room(self, pod: PodInfo, driver: str, node: NodeInfo) -> bool:
        limit, state = self.limit(node, driver), self.state
        if limit is None:
            return not self.lacks_driver(node, driver)
        if len(pod.mounts) + state.pods.usage(node.name).mounts + len(state.storage.attachments(node.name)) <= limit:
            return True  # They fit even if none of them is shared.
        new = sum(disk.driver == driver for disk in self._distinct(pod) - mounted_on(state, node.name))
        return not new or new <= self.slots(node, driver)


@dataclass(eq=False)
class _AttachLimit(Constraint):
    kind, stage = "attach-limit", Stage.ROOM_FOR_VOLUMES
    plugin: NodeVolumeLimits
    driver: str

    def describe(self, focus: NodeSet) -> list[str]:
        node = self.plugin.nodes.first(focus)
        if self.plugin.lacks_driver(node, self.driver):
            return [f"CSI driver {self.driver} does not run on {self.failing}"]
        limit = self.plugin.limit(node, self.driver) or 0
        example = (
            f"{node.name} has {limit - self.plugin.slots(node, self.driver)} of the {limit} that its CSINode allows"
        )
        return [f"too many volumes of {self.driver} on {self.failing}: {example}"]
