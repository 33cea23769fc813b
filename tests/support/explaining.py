"""Workloads and small clusters for tests of scheduling."""

import copy

from tests.support.generated import bound, named
from tests.support.objects import claim, deployment, expr, node, pod, repels, term, volume
from webhook.forecast import explain, state_of
from webhook.model.cluster import Cluster
from webhook.model.labels import HOSTNAME, ZONE
from webhook.model.resources import SNAPSHOT_KINDS, trim
from webhook.model.sites import REQUIRED
from webhook.policy import parse_policy
from webhook.scheduling.controllers import workload_of
from webhook.scheduling.profiles import new_cycle


def nodes_in(zones, **more):
    """Nodes n1, n2 and so on, one for each letter, which is its zone."""
    return [node(f"n{i}", zone, **more) for i, zone in enumerate(zones, 1)]


def cluster_of(objects, known=tuple(SNAPSHOT_KINDS)):
    cluster = Cluster()
    for kind in known:
        cluster.declare(kind)
    for obj in objects:
        cluster.put(obj["kind"], {"apiVersion": obj["apiVersion"], "kind": obj["kind"], **trim(obj["kind"], obj)})
    return cluster


def state_with(objects, **known):
    return state_of(cluster_of(objects, **known), parse_policy(None))


def feasible(state, obj):
    """The names of the nodes for one new pod, by the code that places replicas."""
    workload = workload_of(obj, "default")
    template = workload.template(state)
    return sorted(entry.name for entry in new_cycle(state, template).feasible(workload.next_pod(state, template)))


def explained(inputs, objects, *, policy=None, replicas=None, **known):
    return explain(inputs, cluster_of(objects, **known), parse_policy(policy), replicas=replicas)


def one(workload, objects, **options):
    (found,) = explained([workload], objects, **options)
    return found


def wants(**requests):
    """`containers`, as a keyword for a pod spec."""
    return {"containers": [{"name": "app", "image": "app", "resources": {"requests": requests}}]}


def port(number):
    return {"containers": [{"name": "app", "image": "app", "ports": [{"containerPort": number, "hostPort": number}]}]}


def apart(app="web", key=HOSTNAME, **more):
    return {"affinity": repels(app, key, **more)}


def beside(app, key=HOSTNAME):
    return {
        "affinity": {"podAffinity": {REQUIRED: [{"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}]}}
    }


def spread(*keys, app="web", **more):
    common = {
        "maxSkew": 1,
        "whenUnsatisfiable": "DoNotSchedule",
        "labelSelector": {"matchLabels": {"app": app}},
        **more,
    }
    return {"topologySpreadConstraints": [{"topologyKey": key, **common} for key in keys]}


def mounting(*claims):
    return {"volumes": [{"name": name, "persistentVolumeClaim": {"claimName": name}} for name in claims]}


def with_spec(workload, **fields):
    return {**workload, "spec": {**workload["spec"], **fields}}


def rolling(workload, surge, unavailable):
    field = "updateStrategy" if workload["kind"] == "DaemonSet" else "strategy"
    return with_spec(workload, **{field: {"rollingUpdate": {"maxSurge": surge, "maxUnavailable": unavailable}}})


def stateful_set(name="web", *, storage_class=None, **more):
    """With a class, each member has a claim `data-NAME-N`."""
    templates = [] if storage_class is None else [claim(storageClassName=storage_class)]
    return {**with_spec(deployment(name, **more), volumeClaimTemplates=templates), "kind": "StatefulSet"}


def daemon_set(name="web", **more):
    obj = deployment(name, **more)
    del obj["spec"]["replicas"]
    return {**obj, "kind": "DaemonSet"}


def job(name="web", *, parallelism=1, completions=None, **more):
    obj = deployment(name, restartPolicy="Never", **more)
    spec = {"parallelism": parallelism, "completions": completions, "template": obj["spec"]["template"]}
    return {**obj, "apiVersion": "batch/v1", "kind": "Job", "spec": spec}


def running(workload, *hosts):
    """The pods of a workload, as its controller and the scheduler would leave them."""
    name, kind, template = workload["metadata"]["name"], workload["kind"], workload["spec"]["template"]
    owner = ("ReplicaSet", f"{name}-abc12") if kind == "Deployment" else (kind, name)
    labels = template["metadata"]["labels"] | ({"pod-template-hash": "abc12"} if kind == "Deployment" else {})
    pods = []
    for i, host in enumerate(hosts):
        spec, member = copy.deepcopy(template["spec"]), f"{owner[1]}-{i}"
        if workload["spec"].get("volumeClaimTemplates"):
            spec |= mounting(f"data-{member}")
        pods.append(pod(member, namespace=workload["metadata"]["namespace"], labels=labels, **spec, nodeName=host))
        pods[-1]["metadata"]["ownerReferences"] = [{"kind": owner[0], "name": owner[1], "controller": True}]
    return pods


def priority_class(name, value, **fields):
    return named("scheduling.k8s.io/v1", "PriorityClass", name, value=value, **fields)


def budget(name="web", selector=None, space="default", **spec):
    """By default it selects the app of its own name."""
    selector = {"matchLabels": {"app": name}} if selector is None else selector
    return named("policy/v1", "PodDisruptionBudget", name, space, spec={"selector": selector, **spec})


def quota(hard, name="team", space="default", **spec):
    return named("v1", "ResourceQuota", name, space, spec={"hard": hard, **spec})


def autoscaler(least, most, name="web"):
    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": name}
    spec = {"scaleTargetRef": target, "minReplicas": least, "maxReplicas": most}
    return named("autoscaling/v2", "HorizontalPodAutoscaler", name, "default", spec=spec)


def deployed(workload, *hosts):
    """A workload and its ready pods. A host of None leaves that pod Pending."""
    pods = running(workload, *hosts)
    for member in pods:
        ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        member["status"] = ready if member["spec"]["nodeName"] else {"phase": "Pending"}
    return [workload, *pods]


def disks(*zones, name="web"):
    """Bound claims for the members of a StatefulSet."""
    made = [volume(f"pv-{name}-{i}", terms=[term(expr(ZONE, "In", zone))]) for i, zone in enumerate(zones)]
    return [obj for i, disk in enumerate(made) for obj in bound(f"data-{name}-{i}", disk)]


def karpenter(*requirements, limits=None, **spec):
    template = {"spec": {"requirements": list(requirements), **spec}}
    return named("karpenter.sh/v1", "NodePool", "burst", spec={"template": template, "limits": limits})


def fixes_of(found):
    return [fix.says for fix in found.fixes]
