"""Cut cluster objects down to the fields that placement reads. What is left holds no secret."""

from collections.abc import Callable
from typing import Any, NamedTuple

from webhook.model.disks import DRIVERS
from webhook.model.labels import LEGACY_AFFINITY
from webhook.model.paths import Obj, dig

# A mapping keeps its keys, True keeps all below, and a list applies the shape to each item.
Shape = dict[str, Any]

LIMITS_CONFIG_MAP = ("kube-system", "berth-volume-limits")  # the only ConfigMap that a snapshot holds
SELECTED_NODE = "volume.kubernetes.io/selected-node"
BIND_COMPLETED = "pv.kubernetes.io/bind-completed"
BETA_CLASS = "volume.beta.kubernetes.io/storage-class"
DEFAULT_CLASS = ("storageclass.kubernetes.io/is-default-class", "storageclass.beta.kubernetes.io/is-default-class")
MIGRATED_PLUGINS = "storage.alpha.kubernetes.io/migrated-plugins"


class Only(NamedTuple):
    """Keep the keys of a mapping, or the items of a list, that pass a test."""

    test: Callable[[Any], bool]
    shape: Any = True


def _keep(*keys: str) -> Shape:
    return dict.fromkeys(keys, True)


def _metadata(*annotations: str) -> Shape:
    kept = _keep("name", "namespace", "labels", "deletionTimestamp")
    return {**kept, "annotations": _keep(*annotations)} if annotations else kept


_OWNED = {"uid": True, "ownerReferences": _keep("apiVersion", "kind", "name", "uid", "controller")}
_RESOURCES = _keep("requests", "limits")
_DISKS: Shape = {
    **{driver.in_tree: _keep(driver.id_field, "readOnly") for driver in DRIVERS},
    "portworxVolume": _keep("volumeID"),
}
_CLAIM = {
    "metadata": {
        **_metadata(),
        **_OWNED,
        "annotations": Only(
            lambda key: key in (SELECTED_NODE, BIND_COMPLETED, BETA_CLASS) or str(key).startswith("berth.internal/")
        ),
    },
    "spec": {
        **_keep("volumeName", "selector", "storageClassName", "volumeAttributesClassName", "accessModes", "volumeMode"),
        "resources": _RESOURCES,
    },
}
_CONTAINER = {
    **_keep("name", "restartPolicy"),
    "resources": _RESOURCES,
    "ports": _keep("containerPort", "hostPort", "hostIP", "protocol"),
}
_POD_SPEC = {
    **_keep("nodeName", "nodeSelector", "affinity", "tolerations", "topologySpreadConstraints", "hostNetwork"),
    **_keep("schedulerName", "schedulingGates", "priority", "priorityClassName", "runtimeClassName", "overhead"),
    "resources": _RESOURCES,
    "resourceClaims": _keep("name"),
    "containers": _CONTAINER,
    "initContainers": _CONTAINER,
    "volumes": {
        **_keep("name", "persistentVolumeClaim"),
        **_DISKS,
        "ephemeral": {"volumeClaimTemplate": _CLAIM},
        "iscsi": _keep("iqn", "readOnly"),
        "rbd": _keep("monitors", "pool", "image", "readOnly"),
    },
}
_CONTAINER_STATUS = {**_keep("name", "allocatedResources"), "resources": _keep("requests")}  # after a resize in place
_POD_METADATA = {**_metadata(LEGACY_AFFINITY), **_OWNED}
_TEMPLATE = {"metadata": _metadata(LEGACY_AFFINITY), "spec": _POD_SPEC}
_JOB_SPEC = {**_keep("selector", "parallelism", "completions", "completionMode", "suspend"), "template": _TEMPLATE}


def _workload(*fields: str, **shaped: Shape) -> Shape:
    spec = {**_keep("replicas", "selector", *fields), "template": _TEMPLATE, **shaped}
    return {"metadata": _POD_METADATA, "spec": spec}


# group, kind, shape
_KINDS: tuple[tuple[str, str, Shape], ...] = (
    ("", "Namespace", {"metadata": _metadata()}),
    (
        "",
        "Node",
        {
            "metadata": _metadata(),
            "spec": _keep("unschedulable", "taints"),
            "status": {"allocatable": True, "capacity": True, "conditions": _keep("type", "status")},
        },
    ),
    (
        "",
        "Pod",
        {
            "metadata": _POD_METADATA,
            "spec": _POD_SPEC,
            "status": {
                "phase": True,
                "conditions": Only(lambda item: dig(item, "type") == "PodResizePending", _keep("type", "reason")),
                "containerStatuses": Only(
                    lambda item: dig(item, "resources", "requests") is not None, _CONTAINER_STATUS
                ),
                "initContainerStatuses": Only(
                    lambda item: dig(item, "resources", "requests") is not None, _CONTAINER_STATUS
                ),
            },
        },
    ),
    ("", "PodTemplate", {"metadata": _POD_METADATA, "template": _TEMPLATE}),
    ("", "ReplicationController", _workload()),
    ("apps", "ReplicaSet", _workload()),
    ("apps", "Deployment", _workload("strategy")),
    (
        "apps",
        "StatefulSet",
        _workload("updateStrategy", "podManagementPolicy", "ordinals", volumeClaimTemplates=_CLAIM),
    ),
    ("apps", "DaemonSet", _workload("updateStrategy")),
    (
        "batch",
        "Job",
        {"metadata": _POD_METADATA, "spec": _JOB_SPEC, "status": {"conditions": _keep("type", "status")}},
    ),
    ("batch", "CronJob", {"metadata": _POD_METADATA, "spec": {"suspend": True, "jobTemplate": {"spec": _JOB_SPEC}}}),
    ("", "LimitRange", {"metadata": _metadata(), "spec": _keep("limits")}),
    ("node.k8s.io", "RuntimeClass", {"metadata": _metadata(), **_keep("overhead", "scheduling")}),
    (
        "",
        "PersistentVolume",
        {
            "metadata": {**_metadata(BETA_CLASS), "uid": True},
            "spec": {
                **_keep("capacity", "accessModes", "volumeMode", "storageClassName", "volumeAttributesClassName"),
                **_DISKS,
                "nodeAffinity": True,
                "claimRef": _keep("namespace", "name", "uid"),
                "csi": _keep("driver", "volumeHandle"),
                "local": _keep("path"),
                "azureFile": _keep("shareName"),
            },
            "status": _keep("phase"),
        },
    ),
    ("", "PersistentVolumeClaim", {**_CLAIM, "status": _keep("phase")}),
    (
        "storage.k8s.io",
        "StorageClass",
        {
            "metadata": {**_metadata(*DEFAULT_CLASS), "creationTimestamp": True},  # the newest default wins
            **_keep("provisioner", "volumeBindingMode", "allowedTopologies"),
        },
    ),
    ("storage.k8s.io", "CSINode", {"metadata": _metadata(MIGRATED_PLUGINS), "spec": _keep("drivers")}),
    ("storage.k8s.io", "CSIDriver", {"metadata": _metadata(), "spec": _keep("storageCapacity", "attachRequired")}),
    (
        "storage.k8s.io",
        "CSIStorageCapacity",
        {"metadata": _metadata(), **_keep("storageClassName", "nodeTopology", "capacity", "maximumVolumeSize")},
    ),
    (
        "storage.k8s.io",
        "VolumeAttachment",
        {
            "metadata": _metadata(),
            "spec": {
                **_keep("attacher", "nodeName"),
                "source": {"persistentVolumeName": True, "inlineVolumeSpec": {"csi": _keep("driver", "volumeHandle")}},
            },
            "status": _keep("attached"),
        },
    ),
    (
        "karpenter.sh",
        "NodePool",
        {
            "metadata": _metadata(),
            "spec": {"template": {"metadata": _keep("labels"), "spec": _keep("requirements", "taints")}},
        },
    ),
)

SHAPES: dict[str, Shape] = {kind: shape for _, kind, shape in _KINDS}
# A Cluster files objects by bare kind, so a custom resource of the same name must be told apart before it goes in.
GROUPS: dict[str, str] = {**{kind: group for group, kind, _ in _KINDS}, "ConfigMap": ""}
CLUSTER_SCOPED = frozenset(
    "Namespace Node RuntimeClass PersistentVolume StorageClass CSINode CSIDriver VolumeAttachment NodePool".split()  # noqa: SIM905
)


def trim(kind: str, obj: Obj) -> Obj:
    """A kind with no shape is kept whole. Otherwise apiVersion and kind go too."""
    trimmed: Obj = _cut(obj, SHAPES.get(kind, True))
    return trimmed


def _cut(value: Any, shape: Any) -> Any:
    if shape is True:
        return value
    if isinstance(shape, Only):
        if isinstance(value, dict):
            return {key: _cut(inner, shape.shape) for key, inner in value.items() if shape.test(key)}
        return [_cut(item, shape.shape) for item in value if shape.test(item)] if isinstance(value, list) else value
    if isinstance(value, list):
        return [_cut(item, shape) for item in value]
    if isinstance(value, dict):
        return {key: _cut(value[key], inner) for key, inner in shape.items() if key in value}
    return value
