"""Models what each controller makes of its object: how many pods, and with which names, labels and volumes."""

from webhook.model.kinds import group_kind
from webhook.model.paths import Obj
from webhook.scheduling.controllers.daemonset import DaemonSet
from webhook.scheduling.controllers.deployment import Deployment, ReplicaSet, ReplicationController
from webhook.scheduling.controllers.job import CronJob, Job
from webhook.scheduling.controllers.pod import Pod
from webhook.scheduling.controllers.statefulset import StatefulSet
from webhook.scheduling.controllers.workload import Workload

CONTROLLERS: dict[tuple[str, str], type[Workload]] = {
    ("", "Pod"): Pod,
    ("", "ReplicationController"): ReplicationController,
    ("apps", "ReplicaSet"): ReplicaSet,
    ("apps", "Deployment"): Deployment,
    ("apps", "StatefulSet"): StatefulSet,
    ("apps", "DaemonSet"): DaemonSet,
    ("batch", "Job"): Job,
    ("batch", "CronJob"): CronJob,
}


def workload_of(obj: Obj, namespace: str) -> Workload:
    """Returns the workload for an object of a built-in kind. `namespace` is for an object that names none."""
    return CONTROLLERS[group_kind(obj)](obj, namespace)
