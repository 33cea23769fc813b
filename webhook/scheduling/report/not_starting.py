"""Explains why a pod that has a node is still Pending, where that is a matter of placement."""

from webhook.model.labels import OS
from webhook.model.paths import listed, printable, show
from webhook.scheduling.controllers.stored_pods import StoredPods
from webhook.scheduling.errors import Refused
from webhook.scheduling.framework.add_ons import waiting_reason
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.profiles import running_profile_for
from webhook.scheduling.report.fixes import Fix, checked
from webhook.scheduling.report.operating_systems import mixed_systems
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.simulate.verdict.judge import judge
from webhook.scheduling.simulate.work import Ask
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.single_node_disks import single_node_disks, users_of


def not_starting(state: ClusterState, pod: PodInfo, ask: Ask) -> tuple[Reason, list[Fix]]:
    """Returns why a pod does not start on its node, and any fixes.

    The reason's kind is `bound` if berth finds nothing.
    """
    try:
        if found := _disk_elsewhere(state, pod) or _node_lacks_something(state, pod, ask):
            return found
    except Refused:  # it was written by hand, and could not have been stored
        pass
    waits = f", and waits with {reason}" if (reason := waiting_reason(pod)) else ""
    message = f"it has node {pod.node}{waits}; see `kubectl describe pod` for images, mounts and the like"
    return Reason("bound", ("spec", "nodeName"), printable(f"not a matter of placement: {message}")), []


def _disk_elsewhere(state: ClusterState, pod: PodInfo) -> tuple[Reason, list[Fix]] | None:
    for use in single_node_disks(state, pod):
        claim, users = show(use.key[1]), {other.node for other in users_of(state, use)} - {pod.node}
        if holders := sorted(users | (state.storage.nodes_attached_to(use.volume_name) - {pod.node})):
            why = "is in use on" if users else "is still attached to"
            message = f"it has node {pod.node}, but the disk of its ReadWriteOnce claim {claim} {why} {listed(holders)}"
            advice = "no pod there uses it; see the VolumeAttachment's status, and the CSI driver's log"
            return Reason("multi-attach", use.path, printable(message), details=() if users else (advice,)), []
    return None


def _node_lacks_something(state: ClusterState, pod: PodInfo, ask: Ask) -> tuple[Reason, list[Fix]] | None:
    if (node := state.nodes.by_name.get(pod.node)) is None:
        return None
    start = f"it has node {node.name}"
    if (system := node.labels.get(OS, "linux")) != "linux":
        outcome = judge(state, StoredPods(state, [pod]), ask)
        if (mixed := mixed_systems(outcome)) and mixed[1].changes[0][1] != system:
            reason, edit = mixed
            message = printable(f"{start}, which runs {system}: {reason.message}")
            return reason._replace(message=message), list(checked(outcome, edit))
    for constraint in CycleState(state.without([pod]), pod.template, running_profile_for(pod.template)).constraints(
        pod
    ):
        if constraint.kind in ("csi-driver", "runtime-handler") and not constraint.passes & node.bit:
            return Reason(constraint.kind, constraint.path, printable(f"{start}, but {constraint.message}")), []
    return None
