import random

import pytest

from tests.support.explaining import (
    apart,
    budget,
    daemon_set,
    deployed,
    disks,
    fixes_of,
    job,
    karpenter,
    nodes_in,
    priority_class,
    quota,
    spread,
    state_with,
    stateful_set,
    wants,
    with_spec,
)
from tests.support.objects import deployment, expr, node, pod
from tests.support.played.cases import PRIORITIES, Case, priority_classes
from webhook.errors import BerthError
from webhook.forecast import silent
from webhook.model.labels import INSTANCE_TYPE, ZONE
from webhook.model.resources import SNAPSHOT_KINDS
from webhook.scheduling.report.disruption.drain import each_on_its_own, rolling, together
from webhook.scheduling.simulate.baseline import Baseline
from webhook.scheduling.simulate.choices import RandomChoices
from webhook.scheduling.simulate.scenarios.drain import drain
from webhook.scheduling.simulate.scenarios.sure_drain import SureDrains
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.state.nodes import UNREACHABLE

THREE = nodes_in("aab")
ONE = deployed(deployment(), "n1")
PAIR = deployed(deployment(replicas=2), "n1", "n1")
ONE_EACH = deployed(deployment(replicas=3, **apart()), "n1", "n2", "n3")
LARGE = deployed(deployment(replicas=2, **wants(cpu="4")), "n1", "n1")
PARALLEL = with_spec(stateful_set(replicas=3), podManagementPolicy="Parallel")


def hog(host, cpu="8", **spec):
    return pod(f"hog-{host}", nodeName=host, **wants(cpu=cpu), **spec)


def unready(objects):
    """The first pod."""
    workload, first, *rest = objects
    return [
        workload,
        {**first, "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}},
        *rest,
    ]


def without_first_pod(objects):
    return [objects[0], *objects[2:]]


def drained(objects, *names, **known):
    return together(state_with(objects, **known), names or ["n1"]).nodes


MIRROR = pod("etcd", nodeName="n1")
MIRROR["metadata"]["annotations"] = {"kubernetes.io/config.mirror": "1"}
POOLED = [node(f"n{i}", "a", labels={"karpenter.sh/nodepool": "burst", INSTANCE_TYPE: "m"}) for i in (1, 2, 3)]
# name: what is on the three nodes, the verdict on n1, each pod's outcome, words of a reason and of the first fix
CASES = {
    "nothing": ([], "drains", "", "", ""),
    "a replica": (ONE, "drains", "moves", "", ""),
    "no controller": ([pod(nodeName="n1")], "drains", "lost", "", ""),
    "a DaemonSet's and a mirror pod": (
        [*deployed(daemon_set(), "n1"), MIRROR, budget(maxUnavailable=0)],
        "drains",
        "stays stays",
        "",
        "",
    ),
    "one at a time": ([*PAIR, budget(maxUnavailable=1)], "drains", "moves moves", "", ""),
    "a lone replica": (
        [*ONE, budget(minAvailable=1)],
        "hangs",
        "held",
        "needs 1 healthy pod, and has 1",
        "run 2 replicas",
    ),
    "maxUnavailable 0": (
        [*PAIR, budget(maxUnavailable=0)],
        "hangs",
        "held held",
        "allows no eviction",
        "set maxUnavailable: 1",
    ),
    "minAvailable rounds up": (
        [*PAIR, budget(minAvailable="51%")],
        "hangs",
        "held held",
        "needs 2",
        "maxUnavailable: 1",
    ),
    "and so does maxUnavailable": ([*PAIR, budget(maxUnavailable="1%")], "drains", "moves moves", "", ""),
    "two budgets": (
        [*ONE, budget(maxUnavailable=1), budget("all", {}, maxUnavailable=1)],
        "hangs",
        "held",
        "more than one",
        "delete PodDisruptionBudget",
    ),
    "a Job has no scale": (
        [*deployed(job(), "n1"), budget(maxUnavailable=1)],
        "hangs",
        "held",
        "no controller with a count",
        "minAvailable: 0",
    ),
    "a lone pod that crashes": (
        [*unready(ONE), budget(maxUnavailable=1)],
        "hangs",
        "held",
        "is not ready",
        "AlwaysAllow",
    ),
    "under AlwaysAllow": (
        [*unready(ONE), budget(maxUnavailable=1, unhealthyPodEvictionPolicy="AlwaysAllow")],
        "drains",
        "moves",
        "",
        "",
    ),
    "beside enough that are ready": (
        [*unready(deployed(deployment(replicas=2), "n1", "n2")), budget(minAvailable=1)],
        "drains",
        "moves",
        "",
        "",
    ),
    "no other host": (ONE_EACH, "strands", "pending", "may not share", "add a node"),
    "no room": ([*LARGE, hog("n2"), hog("n3")], "strands", "pending pending", "cpu", "add a node"),
    "the budget never refills": (
        [*LARGE, hog("n2"), hog("n3"), budget(maxUnavailable=1)],
        "hangs",
        "pending held",
        "does not run",
        "add a node",
    ),
    "a cordoned zone is still a domain": (
        [node("n2", "b"), node("n3", "c"), *deployed(deployment(replicas=3, **spread(ZONE)), "n1", "n2", "n3")],
        *("strands", "pending", "maxSkew", "nodeTaintsPolicy: Honor"),
    ),
    "its disk has another node": (
        [*deployed(stateful_set(storage_class=""), "n1"), *disks("a")],
        "drains",
        "moves",
        "",
        "",
    ),
    "its disk has none": (
        [node("n1", "c"), *deployed(stateful_set(storage_class=""), "n1"), *disks("c")],
        "strands",
        "pending",
        "",
        "in zone c",
    ),
    "an earlier member is not ready": (
        unready(deployed(stateful_set(replicas=2), "n2", "n1")),
        "strands",
        "pending",
        "web-0 is not ready",
        "",
    ),
    "a full quota": ([*PAIR, quota({"pods": 2})], "drains", "moves moves", "", ""),
    "an earlier member takes the quota": (
        [*without_first_pod(deployed(PARALLEL, "n2", "n2", "n1")), quota({"pods": 2})],
        "strands",
        "pending",
        "ResourceQuota",
        "raise pods to 3",
    ),
    "a quota that was lowered": (
        [*PAIR, quota({"pods": 1})],
        "strands",
        "pending moves",
        "ResourceQuota",
        "raise pods to 2",
    ),
    "a Pending replica runs in its place": (
        [
            node("n3", "a"),
            *deployed(deployment(replicas=2, **apart(key=ZONE)), "n1", None),
            quota({"pods": 1}),
        ],
        "drains",
        "moves",
        "",
        "",
    ),
    "a budget forgets a workload that has no pod": (
        [
            *deployed(deployment("api", priorityClassName="gone"), "n1"),
            *ONE,
            *deployed(deployment("db"), "n2"),
            budget("all", {}, maxUnavailable=1),
        ],
        "strands",
        "pending moves",
        "does not exist",
        "",
    ),
    "the cordon hides a pod from the spread, and a Pending one refills the budget": (
        [
            *deployed(
                deployment(replicas=4, **wants(cpu="1"), **spread(ZONE, nodeTaintsPolicy="Honor")),
                "n1",
                "n2",
                "n3",
                None,
            ),
            hog("n3", "7"),
            budget(maxUnavailable=1),
        ],
        "drains",
        "moves",
        "",
        "",
    ),
    "its class has gone": (
        deployed(deployment(priorityClassName="gone"), "n1"),
        "strands",
        "pending",
        "does not exist",
        "",
    ),
    "it preempts": (
        [
            priority_class("high", 9),
            *deployed(deployment(priority=9, priorityClassName="high", **wants(cpu="8")), "n1"),
            hog("n2"),
            hog("n3", priority=9),
        ],
        *("drains", "moves lost", "", ""),
    ),
    "a pool adds a node": ([*POOLED, *ONE_EACH, karpenter(expr(INSTANCE_TYPE, "In", "m"))], "drains", "moves", "", ""),
    "a pool at its limit": (
        [*POOLED, *ONE_EACH, karpenter(expr(INSTANCE_TYPE, "In", "m"), limits={"cpu": 24})],
        "strands",
        "pending",
        "limit",
        "raise limits.cpu",
    ),
    "it is unreachable": (
        [node("n1", "a", taints=[{"key": UNREACHABLE, "effect": "NoSchedule"}]), *ONE],
        "unknown",
        "moves",
        "no kubelet",
        "",
    ),
    "another scheduler": (deployed(deployment(schedulerName="volcano"), "n1"), "unknown", "unknown", "volcano", ""),
}


@pytest.mark.parametrize(("objects", "verdict", "outcomes", "reason", "fix"), CASES.values(), ids=CASES)
def test_one_node(objects, verdict, outcomes, reason, fix):
    (found,) = drained([*THREE, *objects])
    assert (found.verdict, found.other_verdicts) == (verdict, [])
    assert sorted(pod.outcome for pod in found.pods) == sorted(outcomes.split())
    reasons = [reason.message for holder in (found, *found.pods) for reason in holder.reasons]
    assert any(reason in message for message in reasons) if verdict != "drains" else reasons == []
    assert fix in next(iter(fixes_of(found)), "")
    assert each_on_its_own(state_with([*THREE, *objects]), silent).nodes[0].verdict == verdict


def test_nodes_that_are_drained_together_are_all_cordoned_first():
    members = deployed(with_spec(stateful_set(replicas=3, **apart()), podManagementPolicy="Parallel"), "n1", "n2", "n3")
    first, second = drained([*THREE, *members, budget(maxUnavailable=1)], "n1", "n2")
    assert (first.verdict, second.verdict) == ("strands", "hangs")
    assert "add 2 nodes" in fixes_of(second)[0]


IGNORED = {"rules": [{"action": "Ignore", "onPodConditions": [{"type": "DisruptionTarget"}]}]}


@pytest.mark.parametrize(
    ("spec", "outcome"),
    [
        ({"backoffLimit": 1}, "moves"),
        ({"backoffLimit": 0}, "lost"),
        ({"backoffLimit": 0, "podFailurePolicy": IGNORED}, "moves"),
    ],
)
def test_an_eviction_counts_against_a_jobs_backoff_limit(spec, outcome):
    (found,) = each_on_its_own(state_with([*THREE, *deployed(with_spec(job(), **spec), "n1")]), silent).nodes[0].pods
    assert (found.outcome, bool(found.reasons)) == (outcome, outcome == "lost")


def test_empty_dir_data_is_lost():
    (found,) = drained([*THREE, *deployed(deployment(volumes=[{"name": "tmp", "emptyDir": {}}]), "n1")])
    assert [pod.loses_empty_dir for pod in found.pods] == [True]


# name: what is on the three nodes
AT_RISK = {
    "the small pod may take the large one's node": [
        *deployed(deployment(**wants(cpu="5")), "n1"),
        *deployed(deployment("api", **wants(cpu="2")), "n1"),
        hog("n2", "2"),
        hog("n3", "6"),
    ],
    "the cordon frees a Pending pod, which repels": [
        node("n1", "c"),
        node("n3", "a"),
        *deployed(deployment(**apart("api")), "n1"),
        *deployed(deployment("api", replicas=3, **spread(ZONE, app="api", nodeTaintsPolicy="Honor")), "n2", None, None),
    ],
    "a member of the same batch waits for the quota": [
        *(entry for entry in deployed(PARALLEL, "n2", "n2", "n1") if entry["metadata"]["name"] != "web-1"),
        quota({"pods": 2}),
    ],
    "a victim's replacement may keep it out again": [
        node("n1", "b"),
        node("n3", "a"),
        priority_class("high", 9),
        *deployed(deployment(priority=9, priorityClassName="high", **wants(cpu="8"), **apart("api", ZONE)), "n1"),
        *deployed(deployment("api", **wants(cpu="1")), "n2"),
        hog("n3", "4", priority=9),
        node("n4", "c"),
        hog("n4", "4", priority=9),
    ],
    "another workload waits for the quota": [*ONE, deployment("api"), quota({"pods": 1})],
}


@pytest.mark.parametrize("objects", AT_RISK.values(), ids=AT_RISK)
def test_where_kubernetes_own_choices_decide(objects):
    (found,) = drained([*THREE, *objects])
    assert {found.verdict, *found.other_verdicts} == {"drains", "strands"}


@pytest.mark.parametrize(
    ("wanted", "stored", "overlap", "verdicts"),
    [
        (2, 1, True, ["hangs", "drains"]),
        (1, 0, True, ["drains", "hangs"]),
        (2, 0, True, ["hangs"]),
        (2, 1, False, ["hangs"]),
    ],
)
def test_a_budget_that_shares_a_pod_may_have_a_stale_status(wanted, stored, overlap, verdicts):
    both = {**budget("all", {}, minAvailable=wanted), "status": {"disruptionsAllowed": stored}}
    objects = [*THREE, *ONE, *deployed(deployment("api"), "n2"), both, *[budget("api", minAvailable=0)] * overlap]
    for found in (drained(objects)[0], each_on_its_own(state_with(objects), silent).nodes[0]):
        assert [found.verdict, *found.other_verdicts] == verdicts


@pytest.mark.parametrize(("objects", "verdict"), [(ONE, "unknown"), (deployed(daemon_set(), "n1"), "drains")])
def test_budgets_that_are_not_listed_matter_only_where_one_could_hold_a_pod(objects, verdict):
    (found,) = drained([*THREE, *objects], known=[kind for kind in SNAPSHOT_KINDS if kind != "PodDisruptionBudget"])
    assert found.verdict == verdict
    assert any("PodDisruptionBudget" in reason.message for reason in found.reasons) == (verdict == "unknown")


FULL = deployed(deployment(replicas=6, **wants(cpu="4")), *["n1", "n2", "n3"] * 2)
# name: what is on the three nodes, the surge, where it stops, the least surge
UPGRADES = {
    "room to spare": ([*PAIR, budget(maxUnavailable=1)], 0, "", 0),
    "a pod waits for the new node": ([*ONE_EACH, budget(maxUnavailable=1)], 0, "", 0),
    "full nodes": ([*FULL, budget(maxUnavailable=1)], 0, "n1", 1),
    "full nodes and a surge": ([*FULL, budget(maxUnavailable=1)], 1, "", 1),
    "no surge helps": ([*deployed(deployment(), "n2"), budget(minAvailable=1)], 2, "n2", None),
}


@pytest.mark.parametrize(("objects", "surge", "stops_at", "least"), UPGRADES.values(), ids=UPGRADES)
def test_an_upgrade(objects, surge, stops_at, least):
    found = rolling(state_with([*THREE, *objects]), ["n1", "n2", "n3"], surge, silent)
    assert (found.upgrade.stops_at, found.upgrade.least_surge) == (stops_at, least)
    assert [node.verdict for node in found.nodes if node.name != stops_at] == ["drains"] * (
        len(found.nodes) - bool(stops_at)
    )


def test_the_least_surge_is_the_least():
    """The one node of zone b comes sixth, and the first node's pod can go only to its replacement."""
    nodes = [*nodes_in("aaaaab"), *(node(f"m{i}", "a") for i in range(4))]
    pinned = deployed(deployment(replicas=2, nodeSelector={ZONE: "b"}, **wants(cpu="4")), "n1", "n1")
    found = rolling(
        state_with([*nodes, *pinned, hog("n6"), budget(maxUnavailable=1)]),
        [node["metadata"]["name"] for node in nodes],
        0,
        silent,
    )
    assert found.upgrade.least_surge == 6


def test_a_pod_that_waits_for_the_new_node_is_named():
    assert "default/web-abc12-0" in rolling(state_with([*THREE, *ONE_EACH]), ["n1"], 0, silent).notes[0]


def test_a_stored_pod_that_makes_no_sense_is_named():
    with pytest.raises(BerthError, match="Pod default/web-abc12-0"):
        drained([*THREE, *deployed(deployment(nodeSelector={"spot": True}), "n1")])


@pytest.mark.slow
def test_the_proof_agrees_with_every_play():
    proven = 0
    for seed in range(200):
        case, apps = Case(seed, nodes=(5, 8)), ("web", "db", "api")
        objects = [*priority_classes(), *case.objects, case.budget("one", apps)]
        for i, app in enumerate(apps):
            *volumes, workload = case.workload(app, apps[:i])
            if workload["kind"] in ("Deployment", "StatefulSet"):
                hosts = random.Random(seed + i).choices(case.node_names(), k=workload["spec"]["replicas"])
                spec = workload["spec"]["template"]["spec"]
                spec["priority"] = PRIORITIES.get(spec.get("priorityClassName"), 0)
                objects += [*volumes, *deployed(workload, *hosts)]
        baseline = Baseline(state_with(objects))
        sure = SureDrains(baseline)
        for found in filter(None, map(sure.of, case.node_names())):
            proven += bool(found.pods)
            for run in range(4):
                (played,) = drain(Simulation(baseline, RandomChoices(run)), [found.name])
                assert [told[:2] for told in played.pods] == [told[:2] for told in found.pods], (seed, found.name)
    assert proven > 50
