"""Models the DaemonSet controller."""

from webhook.model.paths import dig, mapping
from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.controllers.workload import RollingUpdate, Workload
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NOT_READY, UNREACHABLE, UNSCHEDULABLE, NodeIndex, NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo
from webhook.scheduling.state.terms import NO_TERMS

_STRATEGY = ("spec", "updateStrategy")
_PRESSURES = tuple(f"node.kubernetes.io/{what}-pressure" for what in ("disk", "memory", "pid"))


class DaemonSet(Workload):
    """Asks for one pod on each node that its selectors and tolerations allow, and ties the pod to that node."""

    count_field = ""
    has_named_pods = True

    def replicas(self) -> int:
        """Returns 0, because a DaemonSet has no count of its own. The nodes decide."""
        return 0

    def rolling_update(self, replicas: int) -> RollingUpdate | None:
        if dig(self.obj, *_STRATEGY, "type") not in (None, "", "RollingUpdate"):
            return None
        at = (*_STRATEGY, "rollingUpdate")
        surge, surge_written = self.number_or_percent((*at, "maxSurge"), 0, replicas, up=True)
        unavailable, written = self.number_or_percent((*at, "maxUnavailable"), 1, replicas, up=True)
        return RollingUpdate(_STRATEGY, surge, unavailable, (surge_written, written)) if surge else None

    def pods(self, state: ClusterState, template: TemplateInfo, suffix: str = "") -> list[PodInfo]:
        return self.pods_for(template, state.nodes.names(self.wanted_nodes(state)), suffix)

    def wanted_nodes(self, state: ClusterState) -> NodeSet:
        """Returns the nodes for which the controller makes pods. It ignores what admission later adds to them."""
        draft = Draft(self.namespace, {}, mapping(self.pod_spec), self.path, None)
        self._prepare(draft)
        return wanted_nodes(state.nodes, TemplateInfo(self.namespace, {}, draft.spec, None, {}, NO_TERMS))

    def pods_for(self, template: TemplateInfo, nodes: list[str], suffix: str = "") -> list[PodInfo]:
        pods = self._pods_named(template, [f"{self.name}-{node}{suffix}" for node in nodes])
        for pod, node in zip(pods, nodes, strict=True):
            pod.only_node = node
        return pods

    def _with_own_labels(self, labels: dict[str, str], revision: str) -> dict[str, str]:
        return {**labels, "controller-revision-hash": revision}

    def _prepare(self, draft: Draft) -> None:
        keys = [*_PRESSURES, UNSCHEDULABLE.key]
        if draft.spec.get("hostNetwork") is True:
            keys.append("node.kubernetes.io/network-unavailable")
        draft.tolerate(*({"key": key, "operator": "Exists", "effect": "NoExecute"} for key in (NOT_READY, UNREACHABLE)))
        draft.tolerate(*({"key": key, "operator": "Exists", "effect": "NoSchedule"} for key in keys))


def wanted_nodes(nodes: NodeIndex, template: TemplateInfo) -> NodeSet:
    named = nodes.named(template.node_name) if template.node_name else nodes.all
    return named & template.selected_nodes(nodes) & template.tolerated_nodes(nodes)
