"""`budget-blocks-drain`. tests/e2e/test_budgets.py holds its verdicts against the real controller."""

import pytest

from tests.support.checking import autoscaler, budget, findings, like_web, places, resource
from tests.support.holding import cnpg, kafka_budget, zalando_budget
from tests.support.objects import deployment, node, pod
from tests.support.operators import owned

ONE, THREE = deployment(replicas=1), deployment(replicas=3)
SCALED_OBJECT = {
    "apiVersion": "keda.sh/v1alpha1",
    "kind": "ScaledObject",
    "spec": {"scaleTargetRef": {"name": "web"}, "minReplicaCount": 2},
}

KRUISE_AGENT = {**like_web(deployment(), "DaemonSet"), "apiVersion": "apps.kruise.io/v1alpha1"}


def postgres(**spec):
    return resource("postgresql.cnpg.io", "Cluster", "spec", spec)


def kafka(most):
    return resource("kafka.strimzi.io", "Kafka", "spec.kafka.template.podDisruptionBudget.maxUnavailable", most)


def elastic(*node_sets, **spec):
    sets = [{"name": f"set{i}", "count": count, "config": config} for i, (count, config) in enumerate(node_sets)]
    return resource("elasticsearch.k8s.elastic.co", "Elasticsearch", "spec", {"nodeSets": sets, **spec})


ONE_MASTER = (1, {"node.roles": ["master"]}), (2, {"node": {"roles": ["data_hot", "ingest"]}})

ROWS = {
    "one CloudNativePG instance": ([postgres(instances=1)], "no replica to take over"),
    "two instances": ([postgres(instances=2)], None),
    "one instance with no budget": ([postgres(instances=1, enablePDB=False)], None),
    "one instance in maintenance": ([postgres(instances=1, nodeMaintenanceWindow={"inProgress": True})], None),
    "Kafka that lets none go": ([kafka(0)], "Strimzi makes a budget"),
    "Kafka that lets one go": ([kafka(1)], None),
    "one master among three": ([elastic(*ONE_MASTER)], "only one master node"),
    "one ingest node, in the old spelling": ([elastic((1, {}), (2, {"node.ingest": False}))], "only one ingest node"),
    "ECK's budget is off": ([elastic(*ONE_MASTER, podDisruptionBudget={})], None),
    "ECK's budget is given": ([elastic((3, {}), podDisruptionBudget={"spec": {"maxUnavailable": 0}})], "ECK makes"),
    "a lone Elasticsearch node": ([elastic((1, {}))], None),
    "three alike": ([elastic((3, None))], None),
    "Zalando's budget for critical operations": (
        [zalando_budget({"critical-operation": "true"}, maxUnavailable=0)],
        None,
    ),
    "kubectl evicts another group's DaemonSet": ([KRUISE_AGENT, budget(maxUnavailable=1)], "has no replica count"),
    "as many as there are": ([THREE, budget(minAvailable=3)], "of the 3 pods of Deployment web"),
    "none may go, whatever it selects": ([budget(maxUnavailable="0%")], "however many pods"),
    "at the autoscaler's minimum": ([THREE, autoscaler(), budget(minAvailable=1)], "at the autoscaler's minimum"),
    "two budgets": (
        [THREE, budget(minAvailable=1), budget("all", selector={}, maxUnavailable=1)],
        '"web" also selects',
    ),
    "an autoscaler keeps enough": ([ONE, autoscaler(minReplicas=2), budget(minAvailable=1)], None),
    "so does KEDA": ([ONE, SCALED_OBJECT, budget(minAvailable=1)], None),
    "its pods are not in the input": ([budget(minAvailable=1)], None),
    "another namespace": ([ONE, budget(minAvailable=1, namespace="other")], None),
    "scaled to zero": ([deployment(replicas=0), budget(maxUnavailable=0)], None),
    "a drain leaves a DaemonSet's pods": ([like_web(deployment(), "DaemonSet"), budget(maxUnavailable=0)], None),
    "a patch does not say how many": (
        [{**ONE, "spec": {"template": ONE["spec"]["template"]}}, budget(minAvailable=1)],
        None,
    ),
    "a budget with no selector": ([ONE, budget(selector=None, maxUnavailable=0)], None),
    "an empty selector before policy/v1": (
        [ONE, {**budget(selector={}, minAvailable=1), "apiVersion": "policy/v1beta1"}],
        None,
    ),
    "a budget that the API server refuses": (
        [ONE, budget(minAvailable="1"), budget("b", minAvailable=1, maxUnavailable=0)],
        None,
    ),
}


@pytest.mark.parametrize(("objects", "words"), ROWS.values(), ids=ROWS)
def test_findings(objects, words):
    assert [(f.rule, words in f.message) for f in findings(*objects)] == (
        [("budget-blocks-drain", True)] if words else []
    )


REMEDIES = {
    "a Deployment has a scale": ([THREE, budget(maxUnavailable=0)], "Use maxUnavailable: 1."),
    "its pods are not known": ([budget(maxUnavailable=0)], "If a Deployment or a StatefulSet runs"),
    "a custom resource's pod": ([owned(pod(), "example.com/v1/Db/db"), budget(minAvailable="100%")], "Let one pod go."),
    "a pod with no controller": ([pod(), budget(minAvailable=1)], "Run the pods from a Deployment"),
    "a controller owns it": (
        [ONE, owned(budget(minAvailable=1), "example.com/v1/App/shop")],
        'Change the budget or the replicas through App "shop"',
    ),
    "one of two is an operator's": (
        [THREE, budget("mine", maxUnavailable=1), owned(budget(maxUnavailable=1), "example.com/v1/App/shop")],
        'Narrow the selector of "mine"',
    ),
}


@pytest.mark.parametrize(("objects", "remedy"), REMEDIES.values(), ids=REMEDIES)
def test_an_edit_is_advised_only_where_it_works(objects, remedy):
    (finding,) = findings(*objects)
    assert finding.remedy.startswith(remedy)


@pytest.mark.parametrize(
    ("objects", "kinds"),
    [
        (cnpg("n1"), ["PodDisruptionBudget"]),
        ([*cnpg("n1"), {**postgres(instances=1), "metadata": {"name": "db", "namespace": "default"}}], ["Cluster"]),
        (cnpg("n1", "n1"), []),
        ([kafka_budget(2)], []),
    ],
)
def test_an_audit_finds_a_lone_primary_once(folder, objects, kinds):
    folder.write("c.json", {"kind": "List", "items": [node("n1"), *objects]})
    assert [finding["kind"] for finding in folder.report("audit", "--cluster", "c.json")[1]["findings"]] == kinds


def test_a_budget_is_held_against_the_nearest_copy_of_its_workload(folder):
    for name, replicas in (("dev", 1), ("prod", 3)):
        folder.write(f"{name}/web.json", deployment(replicas=replicas))
        folder.write(f"{name}/budget.json", budget(name, minAvailable=1))
    assert [file for file, _ in places(folder.report("check", ".")[1]["findings"])] == ["dev/budget.json"]


def test_an_audit_counts_each_pod_once(folder):
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "controller": True}
    replica_set = {**deployment(), "kind": "ReplicaSet"}
    replica_set["metadata"]["ownerReferences"] = [owner]
    running = pod(nodeName="n1")
    running["metadata"]["ownerReferences"] = [{**owner, "kind": "ReplicaSet"}]
    folder.write("c.json", {"kind": "List", "items": [node("n1"), ONE, replica_set, running, budget(minAvailable=1)]})
    (finding,) = folder.report("audit", "--cluster", "c.json")[1]["findings"]
    assert (finding["kind"], finding["rule"]) == ("PodDisruptionBudget", "budget-blocks-drain")
