"""Workloads are stuck under the real controllers, and run once berth's first fix is applied to the real object."""

from tests.support.explaining import beside, daemon_set, quota, wants
from tests.support.generated import named
from tests.support.objects import deployment, namespace, node, pod
from tests.support.played.batch import Batch, answer, by_app, runs
from tests.support.process import until

JSON_PATCH = {"Content-Type": "application/json-patch+json"}
SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"


def case(name, *nodes, **allocatable):
    made = [
        node(f"{name}-{suffix}", labels={"case": name, "tier": suffix}, allocatable=allocatable) for suffix in nodes
    ]
    return [namespace(name), *made], {"namespace": name, "nodeSelector": {"case": name}}


def test_the_first_fix_makes_the_pods_run(plane, tmp_path):
    race, in_race = case("race", "a", cpu="1")
    full, in_full = case("full", "a", "b", pods="2")
    label, _ = case("label", "app")
    tiers, in_tiers = case("tiers", "app", "infra")
    limited, in_limited = case("limited", "a")
    tiers[0]["metadata"]["annotations"] = {SELECTOR: "tier=app"}
    defaults = {"limits": [{"type": "Container", "defaultRequest": {"cpu": "1"}}]}
    with Batch(plane, tmp_path, "deployment", "replicaset", "daemonset", "resourcequota") as batch:
        batch.create(
            [*race, pod("first", **in_race, nodeName="race-a", **wants(cpu="1"))],
            [*full, *(pod(name, **in_full, nodeName="full-a") for name in ("db", "cache"))],
            [*label, deployment(namespace="label", nodeSelector={"case": "label", "tier": "app"})],
            [*tiers, daemon_set(**in_tiers)],
            [
                *limited,
                named("v1", "LimitRange", "cpu", "limited", spec=defaults),
                quota({"cpu": "1"}, space="limited"),
            ],
        )
        batch.settle()
        plane.patch(label[1], {"metadata": {"labels": {"tier": "general"}}})
        plane.patch(deployment(namespace="label"), {"spec": {"replicas": 2}})
        batch.create([daemon_set(**in_race, **wants(cpu="500m"))], [deployment(**in_limited, replicas=2)])
        batch.create([deployment(**in_full, **beside("db"))])
        batch.settle()
        said = answer("pending", "-A", "--kubeconfig", plane.kubeconfig)["pending"]
        fixes = {stuck["namespace"]: stuck["fixes"] for stuck in said}
        assert {name: found[0]["message"].split()[:3] for name, found in fixes.items()} == {
            "race": ["raise", "its", "priority"],
            "full": ["raise", "the", "kubelet's"],
            "label": ["select", "tier=general", "instead"],
            "tiers": ["move", "it", "to"],
            "limited": ["raise", "cpu", "to"],
        }
        for stuck in said:
            url = plane.url_of({"apiVersion": "apps/v1", "kind": stuck["kind"], "metadata": stuck})
            for number, fix in reversed(list(enumerate(stuck["fixes"]))):
                params = {"dryRun": "All"} if number else {}
                response = plane.http.patch(url, json=fix["patch"], headers=JSON_PATCH, params=params)
                assert response.ok, (fix, response.text)
        plane.patch(full[1], {"status": {"allocatable": {"pods": "4"}}}, "status")
        plane.patch(quota({}, space="limited"), {"spec": {"hard": {"cpu": "2"}}})
        plane.patch(tiers[0], {"metadata": {"annotations": {SELECTOR: ""}}})
        until(lambda: plane.get(quota({}, space="limited"))["status"]["hard"] == {"cpu": "2"}, "the quota to be raised")
        for waiting in batch.kubelet.pods("tiers"):
            plane.delete({**waiting, "apiVersion": "v1", "kind": "Pod"})
        batch.come_to_rest()
        running = {name: by_app(filter(runs, batch.kubelet.pods(name)))["web"] for name in fixes}
    assert running == {"race": 1, "full": 1, "label": 2, "tiers": 2, "limited": 2}
