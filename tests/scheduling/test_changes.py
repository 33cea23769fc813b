"""What a change to something else does to the workloads that run."""

import pytest

from tests.support.explaining import (
    budget,
    cluster_of,
    daemon_set,
    deployed,
    karpenter,
    nodes_in,
    priority_class,
    quota,
    spread,
    wants,
)
from tests.support.generated import named
from tests.support.objects import deployment, expr, node
from webhook.forecast import change_problems
from webhook.model.annotations import LIMIT_RANGER
from webhook.model.labels import INSTANCE_TYPE, ZONE
from webhook.policy import Policy

HARMS, BLOCKS = "harms-running-workload", "budget-blocks-drain"
APP = {"pool": "app"}
NODES = [node("n1", "a", labels=APP), node("n2", "b")]
WEB = deployment(replicas=2, nodeSelector=APP, **wants(cpu="1"))
RUNNING = [*NODES, *deployed(WEB, "n1", "n1")]
TAINT = [{"key": "dedicated", "effect": "NoSchedule"}]
POOLED = [
    node("n1", "a", labels={"karpenter.sh/nodepool": "burst", INSTANCE_TYPE: "m"}),
    *deployed(deployment(nodeSelector={ZONE: "a"}), "n1"),
    karpenter(),
]


def limit_range(**item):
    return named("v1", "LimitRange", "limits", "default", spec={"limits": [{"type": "Container", **item}]})


def runtime_class(**selector):
    return named("node.k8s.io/v1", "RuntimeClass", "kata", handler="kata", scheduling={"nodeSelector": selector})


def defaulted():
    """Its pod has a limit from a LimitRange, and its template has none."""
    _, pod = deployed(deployment(containers=[{"name": "app", "resources": {"limits": {"cpu": "2"}}}]), "n1")
    pod["metadata"]["annotations"] = {LIMIT_RANGER: "LimitRanger plugin set: cpu limit for container app"}
    return [*NODES, pod, limit_range(default={"cpu": "2"})]


# name: the cluster, what is applied, and the rules that name the Deployment web
CASES = {
    "a quota demands a limit": (RUNNING, [quota({"limits.memory": "64Gi"})], [HARMS]),
    "which a LimitRange gives": (
        RUNNING,
        [quota({"limits.memory": "64Gi"}), limit_range(default={"memory": "1Gi"})],
        [],
    ),
    "or which the workload is given too": (RUNNING, [quota({"limits.memory": "64Gi"}), WEB], []),
    "a quota below what is used": (RUNNING, [quota({"cpu": "1"})], [HARMS]),
    "a quota that is just used up": (RUNNING, [quota({"cpu": "2"})], []),
    "a quota that was too low before": ([*RUNNING, quota({"cpu": "1500m"})], [quota({"cpu": "1"})], []),
    "another namespace's quota": (RUNNING, [quota({"cpu": "1"}, space="other")], []),
    "a quota and a DaemonSet": ([*NODES, *deployed(daemon_set(), "n1", "n2")], [quota({"cpu": "9"})], [HARMS]),
    "a LimitRange's minimum": (RUNNING, [limit_range(min={"cpu": "2"})], [HARMS]),
    "a LimitRange's default is too large": (RUNNING, [limit_range(defaultRequest={"memory": "1Ti"})], [HARMS]),
    "an earlier default is not the author's": (defaulted(), [limit_range(max={"cpu": "1"})], []),
    "the one node is relabelled": (RUNNING, [node("n1", "a", labels={"pool": "general"})], [HARMS]),
    "one of two is": ([*RUNNING, node("n3", labels=APP)], [node("n1", "a", labels={"pool": "general"})], []),
    "a taint": (RUNNING, [node("n1", "a", taints=TAINT)], [HARMS]),
    "a DaemonSet needs no pod there": ([*NODES, *deployed(daemon_set(), "n1")], [node("n1", "a", taints=TAINT)], []),
    "a tainted node brings a zone": (
        [*nodes_in("ab"), *deployed(deployment(replicas=4, **spread(ZONE)), "n1", "n1", "n2", "n2")],
        [node("n3", "c", taints=TAINT)],
        [HARMS],
    ),
    "a RuntimeClass selects no node": (
        [*NODES, runtime_class(), *deployed(deployment(runtimeClassName="kata"), "n1")],
        [runtime_class(kata="true")],
        [HARMS],
    ),
    "a node pool leaves the zone": (POOLED, [karpenter(expr(ZONE, "In", "b"))], [HARMS]),
    "a node pool keeps it": (POOLED, [karpenter(expr(ZONE, "In", "a", "b"))], []),
    "a budget needs every pod": (RUNNING, [budget(minAvailable=2)], [BLOCKS]),
    "a budget with one to spare": (RUNNING, [budget(minAvailable=1)], []),
    "a budget for the replicas that come with it": (RUNNING, [budget(minAvailable=2), WEB], []),
    "a second budget": ([*RUNNING, budget(maxUnavailable=1)], [budget("all", {}, maxUnavailable=1)], [BLOCKS]),
}


@pytest.mark.parametrize(("objects", "applied", "rules"), CASES.values(), ids=CASES)
def test_a_change(objects, applied, rules):
    found = list(change_problems(applied, cluster_of(objects), Policy()))
    assert [rule for _, rule, _ in found] == rules
    assert all("web" in problem.message for _, _, problem in found)


def test_a_class_that_is_deleted():
    high = priority_class("high", 100)
    objects = [*NODES, high, *deployed(deployment(priorityClassName="high"), "n1")]
    ((position, rule, problem),) = change_problems([], cluster_of(objects), Policy(), deleted=[high])
    assert (position, rule, problem.value) == (0, HARMS, "Deployment default/web")
