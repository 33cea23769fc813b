"""Decides which pods `kubectl drain` evicts, and which it then waits for in vain (kubectl's pkg/drain)."""

from datetime import timedelta

from webhook.model.kinds import is_stored
from webhook.model.paths import dig, sequence, text
from webhook.model.products.budget_operators import is_made_for_its_node
from webhook.model.snapshot_age import parse_time
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo

# The Job controller and the garbage collector remove these.
_OWN_FINALIZERS = ("batch.kubernetes.io/job-tracking", "foregroundDeletion", "orphan")
_TIME_FOR_CLEANUP = timedelta(minutes=1)


def is_evicted(state: ClusterState, pod: PodInfo) -> bool:
    """Says whether kubectl evicts the pod.

    It skips static pods, and the unfinished pods of an existing `apps` DaemonSet.
    """
    owner = pod.template.owner
    if owner is None or owner.kind not in ("DaemonSet", "Node"):
        return True
    # An owner that was written by hand may name no group.
    return owner.kind == "DaemonSet" and (owner.group not in ("", "apps") or pod.ended or is_orphaned(state, pod))


def is_orphaned(state: ClusterState, pod: PodInfo) -> bool:
    """Says whether the pod's DaemonSet is gone.

    A file that was written by hand may just have left the DaemonSet out.
    """
    owner, namespace = pod.template.owner, pod.template.namespace
    if owner is None or owner[:2] != ("apps", "DaemonSet") or not state.listed("DaemonSet", namespace):
        return False
    return state.get("DaemonSet", owner.name, namespace) is None and is_stored(pod.obj)


def stays_with_node(state: ClusterState, pod: PodInfo) -> bool:
    """Says whether the pod needs no other node. If it is evicted, its controller makes it again there or nowhere."""
    return (pod.template.permanent or is_made_for_its_node(pod.template.owner)) and not is_orphaned(state, pod)


def foreign_finalizers(pod: PodInfo) -> tuple[str, ...]:
    """Returns the pod's finalizers that nothing in Kubernetes itself removes."""
    finalizers = pod.obj["metadata"].get("finalizers") if pod.obj else None
    return tuple(text(name) for name in sequence(finalizers) if name not in _OWN_FINALIZERS) if finalizers else ()


def ending_with_finalizers(state: ClusterState, node: str) -> list[PodInfo]:
    """Returns the node's terminating and finished pods that kubectl waits for, and that a finalizer may keep."""

    def finished_by_node() -> dict[str, list[PodInfo]]:
        found: dict[str, list[PodInfo]] = {}
        for pod in state.index.pods.on(""):
            if pod.ended and foreign_finalizers(pod):
                found.setdefault(text(dig(pod.obj, "spec", "nodeName")), []).append(pod)
        return found

    finished = state.memo("finished pods with finalizers", finished_by_node, lasting=True).get(node, ())
    terminating = (pod for pod in state.pods.on(node) if pod.terminating and foreign_finalizers(pod))
    pods = [pod for pod in (*finished, *terminating) if pod in state.pods and is_evicted(state, pod)]
    return sorted(pods, key=lambda pod: pod.key)


def is_overdue(state: ClusterState, pod: PodInfo) -> bool:
    """Says whether the pod was deleted and should be gone by now.

    Its deletionTimestamp is the end of its grace period.
    """
    due, now = parse_time(text(dig(pod.obj, "metadata", "deletionTimestamp"))), parse_time(state.cluster.read_at)
    return due is not None and (now is None or now - due > _TIME_FOR_CLEANUP)
