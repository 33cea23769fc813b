"""Where the API server keeps each kind that berth reads or writes."""

from urllib.parse import quote

# kind -> API prefix, plural
_RESOURCES = {
    kind: (prefix, plural or kind.lower() + "s")
    for prefix, kinds in {
        "/api/v1": "Namespace Node Pod PodTemplate ReplicationController PersistentVolume PersistentVolumeClaim "
        "ConfigMap Secret LimitRange",
        "/apis/apps/v1": "Deployment ReplicaSet StatefulSet DaemonSet",
        "/apis/batch/v1": "Job CronJob",
        "/apis/storage.k8s.io/v1": "StorageClass:storageclasses CSINode CSIDriver VolumeAttachment "
        "CSIStorageCapacity:csistoragecapacities",
        "/apis/node.k8s.io/v1": "RuntimeClass:runtimeclasses",
        "/apis/scheduling.k8s.io/v1": "PriorityClass:priorityclasses",
        "/apis/karpenter.sh/v1": "NodePool",
        "/apis/admissionregistration.k8s.io/v1": "ValidatingWebhookConfiguration MutatingWebhookConfiguration",
    }.items()
    for kind, _, plural in (entry.partition(":") for entry in kinds.split())
}


def path_of(kind: str, name: str = "", namespace: str = "") -> str:
    prefix, plural = _RESOURCES[kind]
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    return f"{prefix}{scope}/{plural}" + (f"/{quote(name, safe='')}" if name else "")


def group_and_plural(kind: str) -> tuple[str, str]:
    """As RBAC names a kind."""
    prefix, plural = _RESOURCES[kind]
    return "" if prefix == "/api/v1" else prefix.split("/")[2], plural
