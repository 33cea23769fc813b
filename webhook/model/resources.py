"""Has one row for each kind that berth reads or writes.

The rows drive listing, trimming, the snapshot decoder, the webhook's registration and its RBAC rules, so a new kind
needs a row here and nothing else.
"""

from typing import NamedTuple

from webhook.model import annotations, fields
from webhook.model.fields import Shape, keep, metadata
from webhook.model.paths import Obj
from webhook.model.products import injectors, keda

SNAPSHOT_FORMAT = 3  # raise it when a shape gains a field, so that an older file's silence is not read as "unset"
LIMITS_CONFIG_MAP = ("kube-system", "berth-volume-limits")
# This is the only other ConfigMap that a snapshot holds. Its name stands in for a kind in `Cluster.withheld`,
# and in a Cluster that watches fill, where it must not be mixed up with the watch of the limits.
AUTOSCALER_STATUS = "cluster-autoscaler-status"

# These say which feature needs a kind.
FORECAST = "forecast"  # the webhook's warnings, which wait until they have it
# The warnings can do without it, since an older install's role does not grant it.
FORECAST_IF_ALLOWED = "forecast, if allowed"
SIMULATION = "simulation"  # explain, pending, drain and outage need it too, beside those above and the workloads.
ZONE_SPREAD, LIMITS = "zoneSpread", "limits"


class Resource(NamedTuple):
    api_version: str
    kind: str
    plural: str
    namespaced: bool
    shape: Shape | None = None  # the fields that are kept; without one, the kind is in no snapshot
    needed_by: tuple[str, ...] = ()
    pod_spec: str = ""  # This is the path of its pod spec, if it has one.
    short_name: str = ""  # as kubectl spells it
    applied: bool = False  # one among the manifests counts as part of the cluster
    other_versions: tuple[str, ...] = ()  # These have the same fields, for a cluster that does not serve `api_version`.

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]


_NAMESPACED, _CLUSTER = True, False
_TEMPLATE = "spec.template.spec"
_STORAGE, _ADMISSION = "storage.k8s.io/v1", "admissionregistration.k8s.io/v1"
_KUEUE, _OLDER_KUEUE = "kueue.x-k8s.io/v1beta2", "kueue.x-k8s.io/v1beta1"
_CONDITIONS = keep("type", "status")
_NODE_CLASS_STATUS = {"conditions": fields.conditions("Ready"), "subnets": keep("zone", "zoneID")}

_ROWS = (
    Resource(
        "v1",
        "Namespace",
        "namespaces",
        _CLUSTER,
        {"metadata": metadata(*annotations.NODE_SELECTORS, annotations.DEFAULT_TOLERATIONS, *injectors.SWITCHES)},
        (FORECAST,),
        applied=True,
    ),
    Resource(
        "v1",
        "Node",
        "nodes",
        _CLUSTER,
        {
            "metadata": metadata(annotations.DO_NOT_DISRUPT),
            "spec": keep("unschedulable", "taints"),
            "status": {
                **keep("allocatable", "capacity", "declaredFeatures"),
                "conditions": _CONDITIONS,
                "nodeInfo": keep("kubeletVersion"),
                "runtimeHandlers": keep("name"),
            },
        },
        (FORECAST, ZONE_SPREAD, LIMITS),
        applied=True,
    ),
    Resource(
        "v1",
        "Pod",
        "pods",
        _NAMESPACED,
        {"metadata": {**fields.POD_METADATA, "finalizers": True}, "spec": fields.POD_SPEC, "status": fields.POD_STATUS},
        (FORECAST, LIMITS),
        pod_spec="spec",
        short_name="po",
    ),
    Resource(
        "v1",
        "PodTemplate",
        "podtemplates",
        _NAMESPACED,
        {"metadata": fields.POD_METADATA, "template": fields.TEMPLATE},
        pod_spec="template.spec",
    ),
    Resource(
        "v1",
        "ReplicationController",
        "replicationcontrollers",
        _NAMESPACED,
        fields.workload(),
        pod_spec=_TEMPLATE,
        short_name="rc",
    ),
    Resource(
        "apps/v1", "ReplicaSet", "replicasets", _NAMESPACED, fields.workload(), pod_spec=_TEMPLATE, short_name="rs"
    ),
    Resource(
        "apps/v1",
        "Deployment",
        "deployments",
        _NAMESPACED,
        fields.workload("strategy"),
        pod_spec=_TEMPLATE,
        short_name="deploy",
    ),
    Resource(
        "apps/v1",
        "StatefulSet",
        "statefulsets",
        _NAMESPACED,
        fields.workload("updateStrategy", "podManagementPolicy", "ordinals", volumeClaimTemplates=fields.CLAIM),
        pod_spec=_TEMPLATE,
        short_name="sts",
    ),
    Resource(
        "apps/v1",
        "DaemonSet",
        "daemonsets",
        _NAMESPACED,
        fields.workload("updateStrategy"),
        pod_spec=_TEMPLATE,
        short_name="ds",
    ),
    Resource(
        "batch/v1",
        "Job",
        "jobs",
        _NAMESPACED,
        {
            "metadata": fields.POD_METADATA,
            "spec": fields.JOB_SPEC,
            "status": {"conditions": _CONDITIONS, "succeeded": True, "failed": True},
        },
        pod_spec=_TEMPLATE,
    ),
    Resource(
        "batch/v1",
        "CronJob",
        "cronjobs",
        _NAMESPACED,
        {"metadata": fields.POD_METADATA, "spec": {"suspend": True, "jobTemplate": {"spec": fields.JOB_SPEC}}},
        pod_spec="spec.jobTemplate.spec.template.spec",
        short_name="cj",
    ),
    Resource(
        "v1",
        "LimitRange",
        "limitranges",
        _NAMESPACED,
        {"metadata": metadata(), "spec": keep("limits")},
        (FORECAST,),
        applied=True,
    ),
    Resource(
        "node.k8s.io/v1",
        "RuntimeClass",
        "runtimeclasses",
        _CLUSTER,
        {"metadata": metadata(), **keep("overhead", "scheduling", "handler")},
        (FORECAST,),
        applied=True,
    ),
    Resource(
        "v1",
        "PersistentVolume",
        "persistentvolumes",
        _CLUSTER,
        {
            "metadata": {**metadata(annotations.BETA_CLASS), "uid": True},
            "spec": {
                **keep("capacity", "accessModes", "volumeMode", "storageClassName", "volumeAttributesClassName"),
                **fields.DISKS,
                "nodeAffinity": True,
                "claimRef": keep("namespace", "name", "uid"),
                "csi": keep("driver", "volumeHandle"),
                "local": keep("path"),
                "azureFile": keep("shareName"),
            },
            "status": keep("phase"),
        },
        (FORECAST, ZONE_SPREAD, LIMITS),
        applied=True,
    ),
    Resource(
        "v1",
        "PersistentVolumeClaim",
        "persistentvolumeclaims",
        _NAMESPACED,
        {**fields.CLAIM, "status": keep("phase")},
        (FORECAST, ZONE_SPREAD, LIMITS),
        applied=True,
    ),
    Resource(
        _STORAGE,
        "StorageClass",
        "storageclasses",
        _CLUSTER,
        {
            "metadata": {**metadata(*annotations.DEFAULT_CLASS), "creationTimestamp": True},  # the newest default wins
            **keep("provisioner", "volumeBindingMode", "allowedTopologies"),
        },
        (FORECAST, ZONE_SPREAD, LIMITS),
        applied=True,
    ),
    Resource(
        _STORAGE,
        "CSINode",
        "csinodes",
        _CLUSTER,
        {"metadata": metadata(annotations.MIGRATED_PLUGINS), "spec": keep("drivers")},
        (FORECAST, ZONE_SPREAD, LIMITS),
    ),
    Resource(
        _STORAGE,
        "CSIDriver",
        "csidrivers",
        _CLUSTER,
        {"metadata": metadata(), "spec": keep("storageCapacity", "attachRequired", "preventPodSchedulingIfMissing")},
        (FORECAST,),
        applied=True,
    ),
    Resource(
        _STORAGE,
        "CSIStorageCapacity",
        "csistoragecapacities",
        _NAMESPACED,
        {"metadata": metadata(), **keep("storageClassName", "nodeTopology", "capacity", "maximumVolumeSize")},
        (FORECAST,),
    ),
    Resource(
        _STORAGE,
        "VolumeAttachment",
        "volumeattachments",
        _CLUSTER,
        {
            "metadata": metadata(),
            "spec": {
                **keep("attacher", "nodeName"),
                "source": {"persistentVolumeName": True, "inlineVolumeSpec": {"csi": keep("driver", "volumeHandle")}},
            },
            "status": keep("attached"),
        },
        (FORECAST, LIMITS),
    ),
    Resource(
        "karpenter.sh/v1",
        "NodePool",
        "nodepools",
        _CLUSTER,
        {
            "metadata": {**metadata(), "uid": True},
            "spec": {
                **keep("limits", "weight", "replicas"),
                "disruption": {"budgets": keep("nodes", "reasons", "schedule", "duration")},
                "template": {
                    "metadata": keep("labels"),
                    "spec": keep("requirements", "taints", "startupTaints", "nodeClassRef", "terminationGracePeriod"),
                },
            },
            "status": {"resources": True, "conditions": keep("type", "status", "reason")},
        },
        (FORECAST,),
        applied=True,
    ),
    Resource(
        "karpenter.k8s.aws/v1",
        "EC2NodeClass",
        "ec2nodeclasses",
        _CLUSTER,
        {
            "metadata": metadata(),
            "spec": {
                **keep("amiFamily", "instanceStorePolicy"),
                "amiSelectorTerms": keep("alias"),
                "blockDeviceMappings": {"ebs": keep("volumeSize")},
            },
            "status": {**_NODE_CLASS_STATUS, "amis": keep("requirements")},
        },
        (FORECAST_IF_ALLOWED,),
        applied=True,
    ),
    Resource(
        "eks.amazonaws.com/v1",
        "NodeClass",
        "nodeclasses",
        _CLUSTER,
        {"metadata": metadata(), "status": _NODE_CLASS_STATUS},
        (FORECAST_IF_ALLOWED,),
        applied=True,
    ),
    Resource(
        "karpenter.azure.com/v1beta1",
        "AKSNodeClass",
        "aksnodeclasses",
        _CLUSTER,
        {"metadata": metadata(), "spec": keep("imageFamily", "fipsMode", "osDiskSizeGB"), "status": _NODE_CLASS_STATUS},
        (FORECAST_IF_ALLOWED,),
        applied=True,
    ),
    Resource(
        "scheduling.k8s.io/v1",
        "PriorityClass",
        "priorityclasses",
        _CLUSTER,
        {"metadata": metadata(), **keep("value", "globalDefault", "preemptionPolicy")},
        (FORECAST_IF_ALLOWED,),
        applied=True,
    ),
    Resource(
        "v1",
        "ResourceQuota",
        "resourcequotas",
        _NAMESPACED,
        {"metadata": metadata(), "spec": keep("hard", "scopes", "scopeSelector"), "status": keep("used")},
        (FORECAST_IF_ALLOWED,),
        applied=True,
    ),
    Resource(
        "policy/v1",
        "PodDisruptionBudget",
        "poddisruptionbudgets",
        _NAMESPACED,
        {
            "metadata": {**metadata(), "uid": True, "ownerReferences": fields.OWNERS},
            "spec": keep("selector", "minAvailable", "maxUnavailable", "unhealthyPodEvictionPolicy"),
            "status": {
                **keep("disruptionsAllowed", "expectedPods"),
                "conditions": fields.conditions("DisruptionAllowed"),
            },
        },
        (FORECAST_IF_ALLOWED,),
        applied=True,
    ),
    Resource(
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        "horizontalpodautoscalers",
        _NAMESPACED,
        {"metadata": metadata(), "spec": keep("scaleTargetRef", "minReplicas", "maxReplicas")},
        (FORECAST_IF_ALLOWED,),
        applied=True,
    ),
    Resource(
        "keda.sh/v1alpha1",
        keda.SCALED_OBJECT,
        "scaledobjects",
        _NAMESPACED,
        {
            "metadata": metadata(keda.PAUSED, keda.PAUSED_REPLICAS, keda.PAUSED_SCALE_OUT),
            "spec": keep("scaleTargetRef", "minReplicaCount", "maxReplicaCount", "idleReplicaCount"),
        },
        (FORECAST_IF_ALLOWED,),
        applied=True,
    ),
    Resource(
        "keda.sh/v1alpha1",
        keda.SCALED_JOB,
        "scaledjobs",
        _NAMESPACED,
        {
            "metadata": {**metadata(keda.PAUSED), "uid": True},
            "spec": {**keep("minReplicaCount", "maxReplicaCount"), "jobTargetRef": fields.JOB_SPEC},
        },
        (SIMULATION,),
        applied=True,
    ),
    Resource(
        "autoscaling.k8s.io/v1",
        "VerticalPodAutoscaler",
        "verticalpodautoscalers",
        _NAMESPACED,
        {
            "metadata": metadata(),
            "spec": keep("targetRef", "updatePolicy", "resourcePolicy"),
            "status": {"recommendation": {"containerRecommendations": keep("containerName", "target")}},
        },
        (FORECAST_IF_ALLOWED,),
        applied=True,
    ),
    Resource(
        _KUEUE,
        "LocalQueue",
        "localqueues",
        _NAMESPACED,
        {"metadata": metadata(), "spec": keep("clusterQueue", "stopPolicy")},
        (SIMULATION,),
        applied=True,
        other_versions=(_OLDER_KUEUE,),
    ),
    Resource(
        _KUEUE,
        "ClusterQueue",
        "clusterqueues",
        _CLUSTER,
        {"metadata": metadata(), "spec": keep("resourceGroups", "cohort", "cohortName", "stopPolicy")},
        (SIMULATION,),
        applied=True,
        other_versions=(_OLDER_KUEUE,),
    ),
    Resource(
        _KUEUE,
        "ResourceFlavor",
        "resourceflavors",
        _CLUSTER,
        {"metadata": metadata(), "spec": keep("nodeLabels", "nodeTaints", "tolerations")},
        (SIMULATION,),
        applied=True,
        other_versions=(_OLDER_KUEUE,),
    ),
    Resource(
        "resource.k8s.io/v1",
        "DeviceClass",
        "deviceclasses",
        _CLUSTER,
        {"metadata": metadata(), "spec": keep("extendedResourceName")},
        (FORECAST_IF_ALLOWED,),
        applied=True,
    ),
    Resource("v1", "ConfigMap", "configmaps", _NAMESPACED, {"metadata": metadata(), "data": True}, (LIMITS,)),
    Resource("v1", "Event", "events", _NAMESPACED),
    Resource("v1", "Secret", "secrets", _NAMESPACED),
    *(
        Resource(_ADMISSION, kind, f"{kind.lower()}s", _CLUSTER, fields.WEBHOOK_CONFIGURATION, (SIMULATION,))
        for kind in ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
    ),
    Resource(
        _ADMISSION,
        "ValidatingAdmissionPolicy",
        "validatingadmissionpolicies",
        _CLUSTER,
        {"metadata": metadata(), "spec": {**fields.ADMISSION_SETTINGS, "matchConstraints": fields.MATCHED_RESOURCES}},
        (SIMULATION,),
    ),
    Resource(
        _ADMISSION,
        "ValidatingAdmissionPolicyBinding",
        "validatingadmissionpolicybindings",
        _CLUSTER,
        {
            "metadata": metadata(),
            "spec": {**keep("policyName", "validationActions"), "matchResources": fields.MATCHED_RESOURCES},
        },
        (SIMULATION,),
    ),
)

# A Cluster files objects by bare kind, so a custom resource of the same name must be told apart before it goes in.
RESOURCES = {row.kind: row for row in _ROWS}
SNAPSHOT_KINDS = tuple(row.kind for row in _ROWS if row.shape)


def kinds_for(*features: str) -> tuple[str, ...]:
    return tuple(row.kind for row in _ROWS if not set(features).isdisjoint(row.needed_by))


WORKLOAD_KINDS = tuple(row.kind for row in _ROWS if row.pod_spec.startswith("spec"))
SIMULATED_KINDS = tuple(
    dict.fromkeys((*kinds_for(FORECAST, FORECAST_IF_ALLOWED, SIMULATION), *WORKLOAD_KINDS, AUTOSCALER_STATUS))
)
MONITORED_KINDS = (*SIMULATED_KINDS, "PodTemplate")


def trim(kind: str, obj: Obj) -> Obj:
    """Returns only the fields that placement reads, without apiVersion and kind. A kind with no shape stays whole."""
    row = RESOURCES.get(kind)
    trimmed: Obj = fields.cut(obj, row.shape) if row and row.shape else obj
    return trimmed
