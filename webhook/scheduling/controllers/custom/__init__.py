"""Turns custom resources into workloads.

A module for each operator reads a resource into `Pods`, one for each template. Each becomes a `Group`, which the
engine judges like any workload. What it says is then put back in terms of the resource's own fields.
"""

from collections.abc import Sequence

from webhook.model.kinds import Kind
from webhook.model.paths import Obj
from webhook.scheduling.controllers.custom import (
    argo,
    cloudnative_pg,
    elastic,
    from_policy,
    job_set,
    kruise,
    leader_worker_set,
    ray,
    scaled_job,
)
from webhook.scheduling.controllers.custom.group import Group, group_of
from webhook.scheduling.controllers.custom.resource import CustomResource, NotPlain, Reader
from webhook.scheduling.state.cluster_state import ClusterState

_READERS: dict[tuple[str, str], Reader] = {
    ("argoproj.io", "Rollout"): argo.rollout,
    ("apps.kruise.io", "CloneSet"): kruise.clone_set,
    ("apps.kruise.io", "StatefulSet"): kruise.stateful_set,
    ("apps.kruise.io", "DaemonSet"): kruise.daemon_set,
    ("elasticsearch.k8s.elastic.co", "Elasticsearch"): elastic.elasticsearch,
    ("kibana.k8s.elastic.co", "Kibana"): elastic.kibana,
    ("jobset.x-k8s.io", "JobSet"): job_set.job_set,
    ("keda.sh", "ScaledJob"): scaled_job.scaled_job,
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): leader_worker_set.leader_worker_set,
    ("postgresql.cnpg.io", "Cluster"): cloudnative_pg.cluster,
    ("postgresql.cnpg.io", "Pooler"): cloudnative_pg.pooler,
    ("ray.io", "RayCluster"): ray.cluster,
    ("ray.io", "RayJob"): ray.job,
    ("ray.io", "RayService"): ray.service,
}


def reader_of(kind: Kind) -> Reader | None:
    """Returns the reader of a kind, or None if only its operator knows what pods come of it."""
    if (kind.group, kind.kind) in _READERS:
        return _READERS[kind.group, kind.kind]
    is_the_users = bool(kind.replicas) or not kind.complete
    return from_policy.read if is_the_users and any(location.pod_spec for location in kind.locations) else None


def groups_of(obj: Obj, kind: Kind, namespace: str, state: ClusterState, inputs: Sequence[Obj]) -> list[Group]:
    """Returns a workload for each of a resource's pod templates, or raises NotPlain.

    `inputs` are the objects that are applied with it.
    """
    if (reader := reader_of(kind)) is None:
        raise NotPlain(("spec",), f"an operator decides the pods of this {kind.kind}, and berth does not model it")
    resource = CustomResource(obj, kind, namespace, state, inputs, reader)
    if not (found := resource.read()):
        raise NotPlain(("spec",), "it has no pod template; if this is a patch, explain the built manifest")
    return [group_of(resource, found, index) for index in range(len(found))]
