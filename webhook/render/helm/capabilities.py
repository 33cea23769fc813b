"""The API versions and kinds that a cluster has by default, as Helm's `.Capabilities.APIVersions` lists them.

`helm template` alone knows `policy/v1` and not `policy/v1/PodDisruptionBudget`. An install asks the cluster and learns
both, so a chart that tests for a kind would otherwise leave that object out.
"""

from functools import cache

_NEVER = 1_000
# The group and version, the first minor version of Kubernetes that serves them, the first that does not, and the kinds.
_SERVED = (
    ("v1", 0, _NEVER, "Binding ComponentStatus ConfigMap Endpoints Event Eviction LimitRange Namespace Node Pod"),
    ("v1", 0, _NEVER, "PersistentVolume PersistentVolumeClaim PodTemplate ReplicationController ResourceQuota Scale"),
    ("v1", 0, _NEVER, "Secret Service ServiceAccount TokenRequest NodeProxyOptions ServiceProxyOptions"),
    ("v1", 0, _NEVER, "PodAttachOptions PodExecOptions PodPortForwardOptions PodProxyOptions"),
    ("admissionregistration.k8s.io/v1", 0, _NEVER, "MutatingWebhookConfiguration ValidatingWebhookConfiguration"),
    ("admissionregistration.k8s.io/v1", 30, _NEVER, "ValidatingAdmissionPolicy ValidatingAdmissionPolicyBinding"),
    ("admissionregistration.k8s.io/v1", 36, _NEVER, "MutatingAdmissionPolicy MutatingAdmissionPolicyBinding"),
    ("apiextensions.k8s.io/v1", 0, _NEVER, "CustomResourceDefinition"),
    ("apiregistration.k8s.io/v1", 0, _NEVER, "APIService"),
    ("apps/v1", 0, _NEVER, "ControllerRevision DaemonSet Deployment ReplicaSet Scale StatefulSet"),
    ("authentication.k8s.io/v1", 0, _NEVER, "SelfSubjectReview TokenReview"),
    ("authorization.k8s.io/v1", 0, _NEVER, "LocalSubjectAccessReview SelfSubjectAccessReview"),
    ("authorization.k8s.io/v1", 0, _NEVER, "SelfSubjectRulesReview SubjectAccessReview"),
    ("autoscaling/v1", 0, _NEVER, "HorizontalPodAutoscaler"),
    ("autoscaling/v2", 0, _NEVER, "HorizontalPodAutoscaler"),
    ("batch/v1", 0, _NEVER, "CronJob Job"),
    ("certificates.k8s.io/v1", 0, _NEVER, "CertificateSigningRequest"),
    ("certificates.k8s.io/v1", 37, _NEVER, "ClusterTrustBundle PodCertificateRequest"),
    ("coordination.k8s.io/v1", 0, _NEVER, "Lease"),
    ("discovery.k8s.io/v1", 0, _NEVER, "EndpointSlice"),
    ("events.k8s.io/v1", 0, _NEVER, "Event"),
    ("flowcontrol.apiserver.k8s.io/v1", 29, _NEVER, "FlowSchema PriorityLevelConfiguration"),
    ("flowcontrol.apiserver.k8s.io/v1beta3", 26, 32, "FlowSchema PriorityLevelConfiguration"),
    ("networking.k8s.io/v1", 0, _NEVER, "Ingress IngressClass NetworkPolicy"),
    ("networking.k8s.io/v1", 33, _NEVER, "IPAddress ServiceCIDR"),
    ("node.k8s.io/v1", 0, _NEVER, "RuntimeClass"),
    ("policy/v1", 0, _NEVER, "PodDisruptionBudget"),
    ("rbac.authorization.k8s.io/v1", 0, _NEVER, "ClusterRole ClusterRoleBinding Role RoleBinding"),
    ("resource.k8s.io/v1", 34, _NEVER, "DeviceClass ResourceClaim ResourceClaimTemplate ResourceSlice"),
    ("resource.k8s.io/v1", 37, _NEVER, "DeviceTaintRule"),
    ("scheduling.k8s.io/v1", 0, _NEVER, "PriorityClass"),
    ("storage.k8s.io/v1", 0, _NEVER, "CSIDriver CSINode CSIStorageCapacity StorageClass VolumeAttachment"),
    ("storage.k8s.io/v1", 34, _NEVER, "VolumeAttributesClass"),
    ("storagemigration.k8s.io/v1", 37, _NEVER, "StorageVersionMigration"),
)


@cache
def builtin_api_versions(minor: int) -> frozenset[str]:
    served = [(version, kinds.split()) for version, first, removed, kinds in _SERVED if first <= minor < removed]
    return frozenset(name for version, kinds in served for name in (version, *(f"{version}/{kind}" for kind in kinds)))
