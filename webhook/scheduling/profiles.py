"""Lists which plugins run, and in what order. To add a plugin, write its file and name it here."""

from collections.abc import Sequence

from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.framework.filters import Filter, Profile
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.plugins.attach_detach import AttachDetach
from webhook.scheduling.plugins.inter_pod_affinity import InterPodAffinity
from webhook.scheduling.plugins.node_affinity import NodeAffinity
from webhook.scheduling.plugins.node_name import NodeName
from webhook.scheduling.plugins.node_ports import NodePorts
from webhook.scheduling.plugins.node_resources_fit import NodeResourcesFit
from webhook.scheduling.plugins.node_software import NodeSoftware
from webhook.scheduling.plugins.node_unschedulable import NodeUnschedulable
from webhook.scheduling.plugins.node_volume_limits import NodeVolumeLimits
from webhook.scheduling.plugins.pod_os import PodOS
from webhook.scheduling.plugins.pod_topology_spread import PodTopologySpread
from webhook.scheduling.plugins.taint_toleration import TaintToleration
from webhook.scheduling.plugins.volume_binding import VolumeBinding
from webhook.scheduling.plugins.volume_restrictions import VolumeRestrictions
from webhook.scheduling.plugins.volume_zone import VolumeZone
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo

SCHEDULER: list[type[Filter]] = [
    NodeName,
    NodeAffinity,
    PodOS,
    NodeUnschedulable,
    TaintToleration,
    NodeResourcesFit,
    NodePorts,
    VolumeRestrictions,
    VolumeBinding,
    VolumeZone,
    NodeVolumeLimits,
    InterPodAffinity,
    PodTopologySpread,
]
# No scheduler sees a pod that names its node.
KUBELET: list[type[Filter]] = [
    NodeName,
    NodeAffinity,
    PodOS,
    TaintToleration,
    NodeResourcesFit,
    NodePorts,
    VolumeRestrictions,
]


def profile_for(template: TemplateInfo) -> Profile:
    return KUBELET if template.bypasses_scheduler else SCHEDULER


def running_profile_for(template: TemplateInfo) -> Profile:
    """Returns a profile that also asks what the scheduler does not: whether the pod could start on the node."""
    return [*profile_for(template), NodeSoftware, AttachDetach]


def complete_new_node(state: ClusterState, node: NodeInfo, like: NodeInfo | None) -> None:
    """Lets each plugin give a new node what else belongs to it."""
    for plugin in SCHEDULER:
        if issubclass(plugin, NewNodes):
            plugin.add_node(state, node, like)


def new_cycle(state: ClusterState, template: TemplateInfo, with_pods: Sequence[PodInfo] = ()) -> CycleState:
    """Returns a cycle with the template's usual profile. It changes `state` itself, so give it a fork."""
    return CycleState(state, template, profile_for(template), with_pods)


def asks_only_for_room(cycle: CycleState) -> bool:
    """Says whether each of its `eligible` nodes takes the pod just as long as it has the requests free."""
    return all(type(plugin) in SCHEDULER[: SCHEDULER.index(NodeResourcesFit) + 1] for plugin in cycle.filters)
