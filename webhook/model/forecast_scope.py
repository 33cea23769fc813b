"""Decides which requests get a forecast at admission, for both the webhook's match conditions and the server.

A warning goes to whoever made the request, so what Kubernetes' own components write gets none.
"""

from collections.abc import Sequence

KUBELETS = "system:nodes"  # a group
KUBE_SYSTEM = "system:serviceaccount:kube-system:"
CONTROLLER_SUFFIX = "-controller"  # The names of most of the controller managers' service accounts end like this.
OTHER_COMPONENTS = (
    "system:apiserver",
    "system:cloud-controller-manager",
    "system:kube-controller-manager",
    "system:kube-scheduler",
    f"{KUBE_SYSTEM}cloud-controller-manager",
    f"{KUBE_SYSTEM}cloud-provider",
    f"{KUBE_SYSTEM}generic-garbage-collector",
    f"{KUBE_SYSTEM}persistent-volume-binder",
    f"{KUBE_SYSTEM}pod-garbage-collector",
)

# One of these that has an owner was made by a program, and was judged in the owner's template if it can be.
CHILDREN = ("Pod", "ReplicaSet", "Job", "PersistentVolumeClaim", "PodDisruptionBudget")

# Beside workloads, these kinds and operations can bring trouble.
CHANGES = {
    "PersistentVolumeClaim": ("CREATE",),
    "PodDisruptionBudget": ("CREATE", "UPDATE"),
    "ResourceQuota": ("CREATE", "UPDATE"),
    "LimitRange": ("CREATE", "UPDATE", "DELETE"),
    "PriorityClass": ("DELETE",),
    "RuntimeClass": ("UPDATE", "DELETE"),
    "StorageClass": ("DELETE",),
    "NodePool": ("UPDATE", "DELETE"),
    "Node": ("UPDATE",),
}
SCALED_KINDS = ("Deployment", "StatefulSet", "ReplicaSet")  # a budget is judged by the scale of these


def is_component(username: str, groups: Sequence[str]) -> bool:
    is_controller = username.startswith(KUBE_SYSTEM) and username.endswith(CONTROLLER_SUFFIX)
    return is_controller or username in OTHER_COMPONENTS or KUBELETS in groups
