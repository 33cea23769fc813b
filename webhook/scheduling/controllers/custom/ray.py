"""Reads KubeRay's kinds (controllers/ray/common/pod.go and utils/util.go)."""

import re
from collections.abc import Iterator

from webhook.model.owners import Owner
from webhook.model.paths import Path, mapping, show
from webhook.scheduling.controllers.custom.resource import POD_SPEC, CustomResource, Pods
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.state.templates import TemplateInfo

_CLUSTER, _TYPE, _GROUP = "ray.io/cluster", "ray.io/node-type", "ray.io/group"
_UNKNOWN_LABELS = ("ray.io/", "app.kubernetes.io/name", "app.kubernetes.io/created-by")
_BATCH_SCHEDULER_LABELS = ("ray.io/scheduler-name", "ray.io/gang-scheduling-enabled", "volcano.sh/queue-name")
_AUTOSCALER = {"cpu": "500m", "memory": "512Mi"}
_SUBMITTER = {"requests": {"cpu": "500m", "memory": "200Mi"}, "limits": {"cpu": "1", "memory": "1Gi"}}


def cluster(resource: CustomResource) -> Iterator[Pods]:
    for pods in _cluster(resource, ("spec",), re.escape(resource.name)):
        pods.labels = {**pods.labels, _CLUSTER: resource.name}
        if resource.get("spec", "suspend") is True:
            pods.count, pods.count_field = 0, ""
            pods.notes.append("It is suspended, so it runs no pods.")
        yield pods


def service(resource: CustomResource) -> Iterator[Pods]:
    for pods in _cluster(resource, ("spec", "rayClusterConfig"), _generated(resource)):
        if resource.get("spec", "upgradeStrategy", "type") != "None":
            pods.notes.append("An upgrade starts a second Ray cluster beside this one, which needs as much room again.")
        yield pods


def job(resource: CustomResource) -> Iterator[Pods]:
    found: list[Pods] = []
    if not resource.get("spec", "clusterSelector"):  # With a clusterSelector, it runs on an existing cluster.
        found += _cluster(resource, ("spec", "rayClusterSpec"), _generated(resource))
    if resource.get("spec", "submissionMode") in (None, "K8sJobMode"):
        found.append(_submitter(resource))
    for pods in found:
        pods.suspended = resource.get("spec", "suspend") is True
        pods.ended = resource.get("status", "jobDeploymentStatus") in ("Complete", "Failed")
        yield pods


def _generated(resource: CustomResource) -> str:
    """Returns a pattern for the name of the RayCluster that the operator makes for this resource."""
    return re.escape(resource.name) + "(-raycluster)?-[a-z0-9]{5}"


def _cluster(resource: CustomResource, spec: Path, cluster_name: str) -> Iterator[Pods]:
    autoscales = resource.get(*spec, "enableInTreeAutoscaling") is True
    head = _group(resource, (*spec, "headGroupSpec"), cluster_name, "head", "headgroup")
    if autoscales:
        sidecar = {"name": "autoscaler", "resources": {"requests": _AUTOSCALER, "limits": _AUTOSCALER}}
        added = head.add((*POD_SPEC, "containers"), sidecar, (*spec, "enableInTreeAutoscaling"))
        if resource.get(*spec, "autoscalerOptions", "resources") is not None:
            resource.copy(head, (*added, "resources"), (*spec, "autoscalerOptions", "resources"))
    yield head
    for at in resource.items(*spec, "workerGroupSpecs"):
        pods = _group(resource, at, cluster_name, "worker", resource.text(*at, "groupName"))
        resource.copy_count(pods, (*at, "replicas"), default=0)
        least, most = resource.number((*at, "minReplicas"), 0), resource.number((*at, "maxReplicas"), 2**31)
        hosts = 0 if resource.get(*at, "suspend") is True else resource.number((*at, "numOfHosts"), 1)
        count = (least if pods.count < least else min(pods.count, most)) * hosts
        if count != pods.count or hosts != 1 or autoscales:
            pods.count, pods.count_field = count, ""
        if autoscales:
            pods.notes.append("Ray's autoscaler may ask for more workers, up to maxReplicas. Those are not placed.")
        yield pods


def _group(resource: CustomResource, at: Path, cluster_name: str, node_type: str, group: str) -> Pods:
    def is_own(template: TemplateInfo) -> bool:
        labels = template.labels
        is_of_group = labels.get(_TYPE) == "head" if node_type == "head" else labels.get(_GROUP) == group
        return is_of_group and bool(re.fullmatch(cluster_name, labels.get(_CLUSTER, "")))

    owner = Owner("ray.io", "RayCluster", resource.name)
    pods = Pods(at, owner, is_own, "head" if node_type == "head" else group, unknown_labels=_UNKNOWN_LABELS)
    given = {key: value for key, value in mapping(resource.get(*at, "labels")).items() if isinstance(value, str)}
    pods.labels = {"ray.io/is-ray-node": "yes", **given, _TYPE: node_type, _GROUP: group}
    resource.copy_template(pods, (*at, "template"))
    for label in _BATCH_SCHEDULER_LABELS:
        if resource.get("metadata", "labels", label) is not None:
            message = f"the label {show(label)} asks for a batch scheduler, and only the default one is modelled"
            pods.uncertainties.append(Uncertainty(("metadata", "labels", label), message, total=True))
    return pods


def _submitter(resource: CustomResource) -> Pods:
    owner, at = Owner("batch", "Job", resource.name), ("spec", "submitterPodTemplate")
    pods = Pods(("spec",), owner, resource.owned_by(owner), "submitter")
    if resource.get(*at) is None:
        pods.put(POD_SPEC, {"containers": [{"name": "ray-job-submitter", "resources": _SUBMITTER}]}, pods.at)
    else:
        resource.copy_template(pods, at)
    return pods
