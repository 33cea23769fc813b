"""Reads the node groups in cluster-autoscaler's status, and tells which nodes are in each.

A group's name is the cloud's own (`Id` in cloudprovider/*). The status says nothing of its labels, taints or size.
"""

import json
import re
from typing import NamedTuple

from webhook.model.paths import Obj, dig, sequence, text
from webhook.model.selectors import Labels

EXPENDABLE_BELOW = -10  # the default of --expendable-pods-priority-cutoff
GKE_POOL, AKS_POOL = "cloud.google.com/gke-nodepool", "kubernetes.azure.com/agentpool"
COMPUTE_CLASS = "cloud.google.com/compute-class"
AUTOPILOT_PREFIX = "gk3-"  # The names of Autopilot's nodes and groups start like this.
AUTO_CREATED_PREFIX = "nap-"  # The names of the node pools that GKE creates by itself start like this.
# This maps each label that names a node's group to the pattern of the group's own name.
GROUP_LABELS = {
    "eks.amazonaws.com/nodegroup": "eks-{}-[0-9a-f]{{8}}(-[0-9a-f]+){{4}}",
    "alpha.eksctl.io/nodegroup-name": "eksctl-.+-nodegroup-{}-NodeGroup-[^-]+",
    "kops.k8s.io/instancegroup": r"{}\..+",
    AKS_POOL: "aks-{}-[0-9]+-vmss",
    "agentpool": "aks-{}-[0-9]+-vmss",
    GKE_POOL: "{}",
    "doks.digitalocean.com/node-pool-id": "{}",
    "hcloud/node-group": "{}",
}
_NAME, _NAME_LABELS = "cluster-autoscaler", ("app.kubernetes.io/name", "app", "k8s-app")
_GCE_GROUP = re.compile(r"zones/([^/]+)/instanceGroups/(.+)").fullmatch


class NodeGroupStatus(NamedTuple):
    """Holds one node group as the status lists it."""

    name: str  # without the path that GCE and Cluster API put before it
    zone: str  # This is empty unless the name includes it.
    target: int  # the size that it has asked the cloud for
    registered: int
    max_size: int | None
    trouble: str  # why it is not being scaled up at present

    def has(self, node_name: str, labels: Labels) -> bool:
        """Says whether a node is in this group, going by the clouds' naming conventions."""
        if stem_of(node_name) == self.name.removesuffix("-grp") != "":
            return True
        return any(
            value == self.name or re.fullmatch(pattern.format(re.escape(value)), self.name)
            for key, pattern in GROUP_LABELS.items()
            if (value := labels.get(key)) and value in self.name
        )


class Status(NamedTuple):
    time: str  # as Go prints it
    is_unhealthy: bool  # so many nodes are not ready that it has stopped scaling
    groups: list[NodeGroupStatus]


def stem_of(node_name: str) -> str:
    """Returns the part of a node's name that GKE and AKS take from its group. It is empty for other nodes."""
    if node_name.startswith(("gke-", AUTOPILOT_PREFIX)):
        return node_name.rpartition("-")[0]
    before, scale_set, _ = node_name.rpartition("-vmss")
    return before + scale_set


def status_of(config_map: Obj) -> Status:
    """Reads a ConfigMap that has been through `webhook.autoscaler_status`."""
    status = json.loads(config_map["data"]["status"])
    is_unhealthy = dig(status, "clusterWide", "health", "status") == "Unhealthy"
    return Status(status["time"], is_unhealthy, list(map(_group, sequence(status["nodeGroups"]))))


def with_max_size(config_map: Obj, position: int, size: int) -> Obj:
    """Returns the ConfigMap as it would be once the group at this position had another maximum."""
    status = json.loads(config_map["data"]["status"])
    status["nodeGroups"][position]["health"]["maxSize"] = size
    return {**config_map, "data": {"status": json.dumps(status)}}


def marks_its_pod(key: str, value: str) -> bool:
    """Says whether a pod with this label is cluster-autoscaler's.

    The official chart names it after the cloud, as in aws-cluster-autoscaler. OpenShift has a label of that name.
    """
    return key == _NAME or (key in _NAME_LABELS and value.endswith(_NAME))


def _group(written: Obj) -> NodeGroupStatus:
    health, scale_up, on_gce = written["health"], written["scaleUp"], _GCE_GROUP(written["name"])
    target, registered = health["cloudProviderTarget"], dig(health, "nodeCounts", "registered", "total")
    trouble = "is unhealthy" if "Unhealthy" in (health["status"], scale_up["status"]) else ""
    if scale_up["status"] == "Backoff":
        code = text(dig(scale_up, "backoffInfo", "errorCode"))
        trouble = f"is in backoff after a failed scale-up{f' ({code})' if code else ''}"
    name, zone = written["name"].rpartition("/")[2], on_gce[1] if on_gce else ""
    target = (registered or 0) if target is None else target
    return NodeGroupStatus(name, zone, target, target if registered is None else registered, health["maxSize"], trouble)
