"""What reaches explain, drain and outage: charts, overlays, variables and custom resources."""

import json

import jsonpatch
import pytest
import yaml

from tests.support.checking import autoscaler, budget
from tests.support.explaining import mounting, nodes_in, wants
from tests.support.objects import claim, deployment
from tests.support.operators import (
    STANDARD_CLASS,
    custom,
    elasticsearch,
    made,
    node_set,
    owned,
    ray,
    rollout,
    template,
)
from tests.support.rendering import chart, helm_release, passing_on, patch, workload
from webhook.model.labels import ZONE

CLUSTER = "--cluster", "cluster.json"
BIG = wants(cpu=5)  # one to a node
OVERLAYS = {
    "base/kustomization.yaml": "resources: [web.yaml]",
    "base/web.yaml": json.dumps(deployment(replicas=3, **BIG)),
    "dev/kustomization.yaml": "namespace: dev\nresources: [../base]",
    "prod/kustomization.yaml": "namespace: prod\nresources: [../base]",
}
TWO_VALUES = {
    **chart("api", passing_on("nodeSelector"), values="nodeSelector: {}"),
    "api/values-prod.yaml": f"nodeSelector:\n  {ZONE}: A  # <-",
}


@pytest.fixture(autouse=True)
def cluster(folder):
    def write(*more, version="v1.31.2"):
        header = {"version": 2, "serverVersion": version, "kinds": ["Pod", "PersistentVolumeClaim"]}
        items = [*nodes_in("aab"), STANDARD_CLASS, *more]
        folder.write("cluster.json", {"apiVersion": "v1", "kind": "List", "berthSnapshot": header, "items": items})

    write()
    return write


def verdicts(report):
    return [(workload["name"], workload["verdict"]) for workload in report["workloads"]]


@pytest.mark.slow
def test_a_chart_is_explained_with_each_values_file(folder):
    folder.write_all(TWO_VALUES)
    status, report = folder.report("explain", ".", *CLUSTER)
    plain, prod = report["workloads"]
    assert (status, plain["verdict"], plain["via"]) == (1, "fits", "chart api")
    assert (prod["verdict"], prod["via"]) == ("never", "chart api with values-prod.yaml")
    reason, fix = prod["reasons"][0], prod["fixes"][0]
    assert [(reason["file"], reason["line"])] == [(fix["file"], fix["line"])] == folder.marked()
    assert (fix["patch"], [step["value"] for step in fix["renderedPatch"]]) == ([], ["a"])
    text = folder.run("explain", "-f", "api/values-prod.yaml", *CLUSTER)[1]
    assert "(api/templates/deployment.yaml:1, via chart api with values-prod.yaml)" in text
    assert f"select {ZONE}=a instead of {ZONE}=A (api/values-prod.yaml:2)" in text


@pytest.mark.slow
def test_overlays_take_no_room_from_each_other_unless_both_are_applied(folder):
    folder.write_all(OVERLAYS)
    _, report = folder.report("explain", ".", *CLUSTER)
    assert [(workload["namespace"], workload["verdict"]) for workload in report["workloads"]] == [
        ("dev", "fits"),
        ("prod", "fits"),
    ]
    assert "placed on its own" in report["notes"][0]
    assert "prod/web, before anything happens: " in folder.run("outage", "-f", ".", *CLUSTER)[1]


@pytest.mark.slow
@pytest.mark.parametrize("command", ["drain", "outage"])
def test_alternatives_cannot_both_be_applied(folder, command):
    folder.write_all(TWO_VALUES)
    status, _, errors = folder.run(command, "-f", "api", *CLUSTER)
    assert (status, "comes from chart api and from chart api with values-prod.yaml" in errors) == (2, True)
    status, out, _ = folder.run(command, "-f", "api/values.yaml", *CLUSTER)
    assert (status != 2, "beforehand" in out) == (True, False)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("arguments", "minor"),
    [(["explain"], 31), (["check"], 31), (["explain", "--kube-version", "1.33"], 33), (["check", "--policy", "p"], 32)],
)
def test_helm_is_told_the_clusters_version_unless_another_is_given(folder, arguments, minor):
    folder.write_all(chart("api", "nodeSelector:\n  v: m{{ .Capabilities.KubeVersion.Minor }}"))
    folder.write("p", 'kubernetesVersion: "1.32"')
    assert f"v=m{minor}" in folder.run(*arguments, "api", *CLUSTER)[1]


def test_what_is_not_checked_is_said(folder):
    spread = custom("apps.kruise.io/v1alpha1", "WorkloadSpread", {"subsets": [{"tolerations": []}]})
    remote = helm_release(source="{kind: HelmRepository, name: far}")
    folder.write_all({"a.yaml": workload(), "b.yaml": patch(), "c.yaml": remote, "d.json": spread})
    folder.write_all({"e.json": custom("example.com/v1", "Farm", {"template": template()}), "f.yaml": "kind: Pod"})
    status, report = folder.report("explain", ".", "f.yaml", *CLUSTER)
    assert (status, verdicts(report)) == (0, [("web", "fits")])
    assert sorted(entry["file"] for entry in report["unchecked"]) == ["b.yaml", "c.yaml", "d.json", "e.json", "f.yaml"]
    assert "Not checked: b.yaml:1: Deployment/web is a fragment" in folder.run("explain", ".", *CLUSTER)[1]
    assert "Not checked: c.yaml" in "".join(folder.run("drain", "-f", ".", *CLUSTER)[1:])
    status, _, errors = folder.run("explain", "c.yaml", *CLUSTER)
    assert (status, "Not checked: c.yaml" in errors, "holds no workload" in errors) == (2, True, True)


ZONAL_CLASS = {**STANDARD_CLASS, "metadata": {"name": "zonal"}, "allowedTopologies": ["${ZONE}"]}
VARIABLES = {
    "replicas": ([deployment(replicas="${N:=1}")], "spec.replicas"),
    "a selector": ([deployment(nodeSelector={"pool": "${POOL}"})], "spec.template.spec.nodeSelector.pool"),
    "a custom resource's count": ([elasticsearch(node_set("a", "${N}"))], "spec.nodeSets[0].count"),
    "its autoscaler": ([deployment(), autoscaler(minReplicas="${N}")], "spec.replicas"),
    "the name of a claim": (
        [deployment(**mounting("web-data")), claim("${APP}-data")],
        "spec.template.spec.volumes[0].persistentVolumeClaim.claimName",
    ),
    "the class of its claim": (
        [deployment(**mounting("data")), claim(storageClassName="zonal"), ZONAL_CLASS],
        "spec.template.spec.volumes[0].persistentVolumeClaim.claimName",
    ),
}


@pytest.mark.parametrize(("objects", "field"), VARIABLES.values(), ids=VARIABLES)
def test_a_variable_that_decides_leaves_the_verdict_open(folder, objects, field):
    image = deployment("other", containers=[{"name": "app", "image": "app:${TAG}"}])
    folder.write("web.yaml", yaml.safe_dump_all([*objects, image]))
    status, report = folder.report("explain", "web.yaml", *CLUSTER)
    assert (status, verdicts(report)) == (0, [("web", "unknown"), ("other", "fits")])
    assert report["workloads"][0]["reasons"][0]["field"] == field
    assert "/web is left out" in "".join(folder.run("outage", "-f", "web.yaml", *CLUSTER)[1:])


def test_the_policy_gives_a_variable_its_value(folder):
    folder.write_all({"web.json": deployment(replicas="${N}"), "policy": "render: {variables: {N: 4}}"})
    assert folder.report("explain", "web.json", "--policy", "policy", *CLUSTER)[1]["workloads"][0]["replicas"] == 4


def test_a_resource_is_one_entry_with_its_groups(folder):
    resource = ray({}, BIG, replicas=4)
    folder.write("ray.json", resource)
    (found,) = folder.report("explain", "ray.json", *CLUSTER)[1]["workloads"]
    assert found.items() >= {"kind": "RayCluster", "verdict": "never", "replicas": 5, "placeable": 4}.items()
    assert [(group["name"], group["verdict"]) for group in found["groups"]] == [("head", "fits"), ("small", "never")]
    assert "may add more" in found["notes"][-1]
    assert "  Group small\n    never: 3 of 4 fit" in folder.run("explain", "ray.json", *CLUSTER)[1]
    (finding,) = folder.report("check", "ray.json", *CLUSTER)[1]["findings"]
    assert [finding[key] for key in ("field", "line")] == [found["reasons"][0][key] for key in ("field", "line")]
    folder.write("ray.json", jsonpatch.apply_patch(resource, found["fixes"][0]["patch"]))
    assert folder.run("explain", "ray.json", *CLUSTER)[0] == 0


@pytest.mark.parametrize(
    ("resource", "placeable", "applies"), [(rollout(**BIG), 3, True), (ray(replicas=1), 2, False)], ids=["one", "two"]
)
def test_replicas_applies_where_one_field_is_the_count(folder, resource, placeable, applies):
    folder.write("it.json", resource)
    (found,) = folder.report("explain", "it.json", "--replicas", "max", *CLUSTER)[1]["workloads"]
    assert (found["placeable"], "does not apply" not in str(found["notes"])) == (placeable, applies)


@pytest.mark.parametrize(
    ("arguments", "status", "words"),
    [
        ("deployment web", 0, "Deployment default/web\n"),
        ("deployments.v1.apps/web", 0, "Deployment default/web\n"),
        ("deploy", 2, "name the Deployment"),
        ("deploy/web -n shop", 2, 'there is one in "default"'),
        ("sts/web", 2, "the snapshot does not list the kind StatefulSet"),
        ("ro/web", 1, "Rollout default/web\n  never: 3 of 4 fit"),
        ("rollouts.argoproj.io web", 1, "Rollout default/web\n"),
        ("statefulset.apps.kruise.io/web", 2, "keeps no custom resources"),
    ],
)
def test_a_stored_workload_by_kind_and_name(folder, cluster, arguments, status, words):
    cluster(deployment(), rollout(4, **BIG))
    code, out, errors = folder.run("explain", *arguments.split(), *CLUSTER)
    assert (code, words in out + errors) == (status, True)


@pytest.mark.parametrize(("memory", "reported"), [("40Gi", "Elasticsearch"), ("1Gi", "StatefulSet")])
def test_an_audit_reports_the_resource_or_else_what_its_operator_made(folder, cluster, memory, reported):
    child = {**deployment("web-es-a", **wants(memory="40Gi")), "kind": "StatefulSet"}
    child = owned(child, "elasticsearch.k8s.elastic.co/v1/Elasticsearch/web")
    cluster(child, elasticsearch(node_set("a", 1, memory)))
    findings = folder.report("audit", *CLUSTER)[1]["findings"]
    assert [(finding["kind"], finding["rule"]) for finding in findings] == [(reported, "unschedulable")]


@pytest.mark.parametrize("applied", [False, True], ids=["running", "from a file"])
def test_a_rollouts_pods_are_replaced_and_its_budget_holds(folder, cluster, applied):
    labels = {"rollouts-pod-template-hash": "6f"}
    pods = [made(f"web-6f-{i}", "ReplicaSet/web-6f", labels, nodeName=f"n{i}", **BIG) for i in (1, 3)]
    cluster(*pods, budget(minAvailable="100%"))
    folder.write("web.json", rollout(2, **BIG))
    flags = (*CLUSTER, "-f", "web.json") if applied else CLUSTER
    (outage,) = folder.report("outage", "--zone", "b", *flags)[1]["outages"]
    assert [(workload["kind"], workload["replicas"], workload["verdict"]) for workload in outage["workloads"]] == [
        ("Rollout", 2, "recovers")
    ]
    assert folder.report("drain", "n3", *flags)[1]["nodes"][0]["verdict"] == "hangs"
