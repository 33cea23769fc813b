"""`budget-blocks-drain` beside the real disruption controller and the eviction API."""

import json

from tests.support.checking import budget, findings, like_web
from tests.support.objects import deployment, namespace, node, pod
from tests.support.process import berth, until
from webhook.model.budgets import parse_budget

AMOUNTS = [
    *({"minAvailable": amount} for amount in (0, 1, 2, 3, "0%", "1%", "50%", "66%", "67%", "100%")),
    *({"maxUnavailable": amount} for amount in (0, 1, "0%", "1%", "50%")),
    {},
]
DAEMONS, OTHER = like_web(deployment("agent"), "DaemonSet"), like_web(deployment("other"))
ONE, THREE = like_web(deployment()), like_web(deployment(replicas=3))

# The objects, and how many pods they make.
CASES = [
    *(([like_web(deployment(replicas=n)), budget(**amount)], n) for n in (1, 2, 3) for amount in AMOUNTS),
    *(([ONE, OTHER, budget(minAvailable=n)], 2) for n in (1, 2)),
    *(([pod(), budget(**amount)], 1) for amount in ({"maxUnavailable": 1}, {"minAvailable": 0}, {"minAvailable": 1})),
    ([THREE, pod(), budget(minAvailable=3)], 4),
    ([THREE, DAEMONS, budget(maxUnavailable=1)], 4),
    ([THREE, DAEMONS, budget(minAvailable=1)], 4),
    ([THREE, budget(maxUnavailable=1), budget("all", selector={}, maxUnavailable=1)], 3),
]


def test_a_budget_is_reported_exactly_when_no_pod_can_be_evicted(plane):
    plane.start_controllers(*(f"{name}-controller" for name in ("deployment", "replicaset", "daemonset", "disruption")))
    plane.create(node("n1"))
    for i, (objects, _) in enumerate(CASES):
        plane.create(namespace(f"case-{i}"))
        for obj in objects:
            plane.create({**obj, "metadata": {**obj["metadata"], "namespace": f"case-{i}"}})
    for i, (_, count) in enumerate(CASES):
        for made in until(
            lambda i=i, count=count: len(pods := plane.list("v1", "Pod", f"case-{i}")) == count and pods, "pods"
        ):
            plane.patch(
                made, {"status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}}, "status"
            )
    refused = []
    for i, (objects, count) in enumerate(CASES):
        stored = settled(plane, f"case-{i}", count)
        if objects[0]["kind"] == "Deployment" and len(objects) == 2:
            assert parse_budget(objects[1]).disruptions_allowed(count, count) == stored["disruptionsAllowed"], objects[
                1
            ]
        refused.append(not can_evict(plane, plane.list("v1", "Pod", f"case-{i}")[-1]))
        assert bool(findings(*objects)) == refused[-1], objects
    assert 20 < sum(refused) < len(CASES) - 20
    audited = json.loads(berth("audit", "--kubeconfig", plane.kubeconfig, "--format", "json").stdout)["findings"]
    blocked = {finding["namespace"] for finding in audited if finding["rule"] == "budget-blocks-drain"}
    assert blocked == {f"case-{i}" for i, is_refused in enumerate(refused) if is_refused}


def settled(plane, name, count):
    """The status of the namespace's budgets once the controller has seen every pod ready, or has given up."""

    def status():
        found = [entry["status"] for entry in plane.list("policy/v1", "PodDisruptionBudget", name)]
        failed = any(c["reason"] == "SyncFailed" for entry in found for c in entry.get("conditions", ()))
        # Of two budgets for a pod, it keeps only one up to date.
        return found[0] if failed or any(entry["currentHealthy"] == count for entry in found) else None

    return until(status, f"the budgets of {name}")


def can_evict(plane, victim):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": victim["metadata"]["name"]}}
    return plane.http.post(plane.url_of(victim) + "/eviction", json=eviction, params={"dryRun": "All"}).ok
