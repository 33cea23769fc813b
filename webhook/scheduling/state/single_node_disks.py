"""The claims whose disk can be attached to only one node at a time, and where their pods are."""

from webhook.model.disks import attachment_of
from webhook.model.paths import dig, mapping, sequence, text
from webhook.scheduling.state.claims import ClaimUse, class_name, usable_claims
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet, union
from webhook.scheduling.state.pods import PodInfo


def single_node_disks(state: ClusterState, pod: PodInfo) -> list[ClaimUse]:
    """The pod's claims that other pods may have too, and whose volume can be attached to only one node."""
    return [use for use in usable_claims(state, pod) if not use.private and _attaches_once(state, use)]


def users_of(state: ClusterState, use: ClaimUse) -> list[PodInfo]:
    """Returns the pods that keep the disk on their node. On an unreachable node, a terminating pod never ends."""
    users, nodes = state.on_nodes(state.pods.using(use.key)), state.nodes
    return [pod for pod in users if not pod.terminating or nodes.named(pod.node) & nodes.unreachable]


def attached_to(state: ClusterState, use: ClaimUse) -> NodeSet:
    return union(state.nodes.named(pod.node) for pod in users_of(state, use))


def _attaches_once(state: ClusterState, use: ClaimUse) -> bool:
    volume = state.get("PersistentVolume", use.volume_name)
    modes = sequence(dig(volume, "spec", "accessModes")) if volume else use.access_modes
    if "ReadWriteOnce" not in modes or "ReadWriteMany" in modes or "ReadOnlyMany" in modes:
        return False
    if volume:
        disk = attachment_of(mapping(volume.get("spec")))
        driver = disk.driver if disk else ""
    else:
        driver = text(dig(state.get("StorageClass", class_name(state, use.obj or {})), "provisioner"))
        # A name with a slash is no CSI driver's. Of those, only Kubernetes' own make disks that are attached.
        if "/" in driver and (not driver.startswith("kubernetes.io/") or driver.endswith("no-provisioner")):
            driver = ""
    return bool(driver) and dig(state.get("CSIDriver", driver), "spec", "attachRequired") is not False


def unattached_pods(state: ClusterState) -> list[PodInfo]:
    """Returns the pods that have a node and cannot start there, because another node has their disk."""
    sharing = (pod for template in state.pods.templates() if template.has_mounts for pod in state.pods.of(template))
    return [
        pod
        for pod in sharing
        if pod.bound and not pod.terminating and not has_started(pod)
        if any(
            other.node != pod.node and has_started(other)
            for use in single_node_disks(state, pod)
            for other in users_of(state, use)
        )
    ]


def has_started(pod: PodInfo) -> bool:
    return bool(dig(pod.obj, "status", "phase") != "Pending")
