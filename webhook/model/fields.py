"""Defines the fields that placement reads, as shapes. What a shape keeps holds no secret."""

from collections.abc import Callable
from typing import Any, NamedTuple

from webhook.model import annotations
from webhook.model.disks import DRIVERS
from webhook.model.eviction_hooks import covers_evictions, is_for_evictions
from webhook.model.labels import LEGACY_AFFINITY
from webhook.model.messages import without_secrets
from webhook.model.paths import dig
from webhook.model.products import injectors

# A mapping keeps its keys, True keeps all below, a function keeps what it returns, and a list applies the shape to
# each item.
Shape = dict[str, Any]


class Only(NamedTuple):
    """Keeps those keys of a mapping, or those items of a list, that pass a test."""

    test: Callable[[Any], bool]
    shape: Any = True


def cut(value: Any, shape: Any) -> Any:
    if shape is True:
        return value
    if callable(shape):
        return shape(value)
    if isinstance(shape, Only):
        if isinstance(value, dict):
            return {key: cut(inner, shape.shape) for key, inner in value.items() if shape.test(key)}
        return [cut(item, shape.shape) for item in value if shape.test(item)] if isinstance(value, list) else value
    if isinstance(value, list):
        return [cut(item, shape) for item in value]
    if isinstance(value, dict):
        return {key: cut(value[key], inner) for key, inner in shape.items() if key in value}
    return value


def keep(*keys: str) -> Shape:
    return dict.fromkeys(keys, True)


def metadata(*kept_annotations: str) -> Shape:
    kept = keep("name", "namespace", "labels", "deletionTimestamp")
    return {**kept, "annotations": keep(*kept_annotations)} if kept_annotations else kept


def conditions(*types: str) -> Only:
    """Keeps the conditions of these types, and the scheduler's refusal."""

    def is_kept(item: Any) -> bool:
        return dig(item, "type") in types or (dig(item, "type"), dig(item, "status")) == ("PodScheduled", "False")

    return Only(is_kept, {**keep("type", "status", "reason"), "message": without_secrets})


class RuleField(NamedTuple):
    """Names a field of a pod spec that a rule reads. The webhook decodes these alone, and snapshots keep them."""

    name: str
    needs_call: bool = False  # the API server may accept a value that a rule does not, so the webhook must see it


RULE_FIELDS = (
    RuleField("nodeName"),
    RuleField("nodeSelector"),
    RuleField("affinity", needs_call=True),
    RuleField("tolerations"),
    RuleField("topologySpreadConstraints", needs_call=True),
)

OWNERS = keep("apiVersion", "kind", "name", "uid", "controller")
_OWNED = {"uid": True, "ownerReferences": OWNERS}
_RESOURCES = keep("requests", "limits")
_CLAIM_ANNOTATIONS = (annotations.SELECTED_NODE, annotations.BIND_COMPLETED, annotations.BETA_CLASS)
DISKS: Shape = {
    **{driver.in_tree: keep(driver.id_field, "readOnly") for driver in DRIVERS},
    "portworxVolume": keep("volumeID"),
}
CLAIM = {
    "metadata": {
        **metadata(),
        **_OWNED,
        "annotations": Only(lambda key: key in _CLAIM_ANNOTATIONS or str(key).startswith("berth.internal/")),
    },
    "spec": {
        **keep("volumeName", "selector", "storageClassName", "volumeAttributesClassName", "accessModes", "volumeMode"),
        "resources": _RESOURCES,
    },
}
_CONTAINER = {
    **keep("name", "restartPolicy"),
    "resources": _RESOURCES,
    "restartPolicyRules": keep("action"),
    "ports": keep("containerPort", "hostPort", "hostIP", "protocol"),
}
POD_SPEC = {
    **keep(*(field.name for field in RULE_FIELDS), "hostNetwork", "hostUsers", "activeDeadlineSeconds"),
    **keep("preemptionPolicy", "schedulingGroup", "workloadRef", "os"),
    **keep("schedulerName", "schedulingGates", "priority", "priorityClassName", "runtimeClassName", "overhead"),
    "resources": _RESOURCES,
    "resourceClaims": keep("name"),
    "containers": _CONTAINER,
    "initContainers": _CONTAINER,
    "volumes": {
        **keep("name", "persistentVolumeClaim"),
        **DISKS,
        "emptyDir": keep("medium"),
        "hostPath": keep("type"),
        "ephemeral": {"volumeClaimTemplate": CLAIM},
        "iscsi": keep("iqn", "readOnly"),
        "rbd": keep("monitors", "pool", "image", "readOnly"),
    },
}
_CONTAINER_STATUS = Only(  # what a container holds after a resize in place, or why it has not started
    lambda item: dig(item, "resources", "requests") is not None or dig(item, "state", "waiting") is not None,
    {**keep("name", "allocatedResources"), "resources": keep("requests"), "state": {"waiting": keep("reason")}},
)
POD_STATUS = {
    **keep("phase", "startTime", "nominatedNodeName", "allocatedResources"),
    "resources": keep("requests"),
    "conditions": conditions("Ready", "PodResizePending"),
    "containerStatuses": _CONTAINER_STATUS,
    "initContainerStatuses": _CONTAINER_STATUS,
}
POD_METADATA = {
    **metadata(
        LEGACY_AFFINITY,
        annotations.LIMIT_RANGER,
        annotations.TEMPLATE_GENERATION,
        annotations.MIRROR_POD,
        annotations.DO_NOT_DISRUPT,
    ),
    **_OWNED,
}
TEMPLATE = {"metadata": metadata(*injectors.TEMPLATE_ANNOTATIONS, LEGACY_AFFINITY), "spec": POD_SPEC}
JOB_SPEC = {
    **keep("selector", "manualSelector", "parallelism", "completions", "completionMode", "suspend"),
    **keep("podReplacementPolicy", "scheduling", "backoffLimit", "backoffLimitPerIndex", "podFailurePolicy"),
    "template": TEMPLATE,
}

# Only what says whether a webhook or a policy is asked about an eviction is kept, and never an address or CEL.
_RULE = keep("operations", "apiGroups", "apiVersions", "resources", "resourceNames", "scope")
_SELECTORS = keep("namespaceSelector", "objectSelector")
ADMISSION_SETTINGS = {"failurePolicy": True, "matchConditions": keep("name")}
MATCHED_RESOURCES = {**_SELECTORS, "resourceRules": _RULE, "excludeResourceRules": _RULE}
WEBHOOK_CONFIGURATION = {
    "metadata": metadata(),
    "webhooks": Only(
        is_for_evictions, {"name": True, **ADMISSION_SETTINGS, **_SELECTORS, "rules": Only(covers_evictions, _RULE)}
    ),
}


def workload(*fields: str, **shaped: Shape) -> Shape:
    spec = {**keep("replicas", "selector", *fields), "template": TEMPLATE, **shaped}
    return {
        "metadata": POD_METADATA,
        "spec": spec,
        "status": {"conditions": conditions("ReplicaFailure"), "updateRevision": True},
    }
