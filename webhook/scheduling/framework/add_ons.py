"""Says where an add-on's pods are, for a node that the add-on has not made usable."""

from webhook.model.paths import dig, sequence, text
from webhook.model.products.add_ons import AddOn
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet
from webhook.scheduling.state.pods import PodInfo


def whereabouts(state: ClusterState, add_on: AddOn, nodes: NodeSet) -> str:
    """Names the add-on's pod whose log or events would tell the most about these nodes."""
    if not state.listed("Pod") or state.hides_other_namespaces:
        return f"see whether {add_on.name} runs"
    pods = state.memo(add_on, lambda: _pods_of(state, add_on), lasting=True)
    near = [pod for pod in pods if not pod.template.daemon or nodes & state.nodes.named(pod.node or pod.only_node)]
    if not near:
        return f"no pod of {add_on.name} runs {'there' if pods else 'in the cluster, as far as their names tell'}"
    pod = min(near, key=lambda candidate: (bool(candidate.node), not waiting_reason(candidate), candidate.key))
    if not pod.node:
        return f"{add_on.name} has no node: {pod} is Pending itself"
    if reason := waiting_reason(pod):
        return f"{add_on.name} is not running: {pod} on {pod.node} waits with {reason}"
    return f"{add_on.name} is there as {pod} on {pod.node}, so read its log"


def waiting_reason(pod: PodInfo) -> str:
    """Returns the kubelet's word for why a container does not run, such as ImagePullBackOff."""
    statuses = (sequence(dig(pod.obj, "status", field)) for field in ("initContainerStatuses", "containerStatuses"))
    reasons = (text(dig(status, "state", "waiting", "reason")) for listed in statuses for status in listed)
    return next(filter(None, reasons), "")


def _pods_of(state: ClusterState, add_on: AddOn) -> list[PodInfo]:
    stored = state.index.pods
    examples = (next(iter(stored.of(template))) for template in stored.templates() if not template.ended)
    own = [pod.template for pod in examples if any(word in pod.name for word in add_on.pod_names)]
    return [pod for template in own for pod in stored.of(template)]
