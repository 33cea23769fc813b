import pytest

from tests.support.explaining import (
    apart,
    beside,
    daemon_set,
    deployed,
    disks,
    fixes_of,
    job,
    karpenter,
    nodes_in,
    priority_class,
    spread,
    state_with,
    stateful_set,
    wants,
    with_spec,
)
from tests.support.generated import storage_class
from tests.support.objects import deployment, expr, node, pod
from webhook.forecast import silent
from webhook.model.labels import INSTANCE_TYPE, ZONE
from webhook.scheduling.report.disruption.outage import OutageCase, outages
from webhook.scheduling.state.nodes import UNREACHABLE, union

THREE = nodes_in("abc")
HOSTS = "n1", "n2", "n3"
FULL = deployed(deployment(replicas=3, **wants(cpu="8")), *HOSTS)
POOLED = [
    node(f"n{i}", zone, labels={"karpenter.sh/nodepool": "burst", INSTANCE_TYPE: "m"})
    for i, zone in enumerate("abc", 1)
]


def without(objects, *names, zone="a"):
    state = state_with(objects)
    case = (
        OutageCase("some", union(map(state.nodes.named, names)))
        if names
        else OutageCase(zone, state.nodes.zones()[zone], zone)
    )
    return next(outages(state, [case], silent))


def owned_by(kind):
    obj = pod(nodeName="n1")
    obj["metadata"]["ownerReferences"] = [
        {"apiVersion": "example.com/v1", "kind": kind, "name": "web", "controller": True}
    ]
    return obj


# name: what is on the nodes; web's verdict, surviving and running pods without zone a; words of a reason and of a fix
CASES = {
    "plain": (deployed(deployment(replicas=3), *HOSTS), "recovers", 2, 3, "", ""),
    "all in one zone": (deployed(deployment(replicas=2), "n1", "n1"), "recovers", 0, 2, "", ""),
    "a dead zone is still a domain": (
        deployed(deployment(replicas=6, **spread(ZONE)), *HOSTS * 2),
        "degraded",
        4,
        4,
        "maxSkew",
        "nodeTaintsPolicy: Honor",
    ),
    "unless taints are honoured": (
        deployed(deployment(replicas=6, **spread(ZONE, nodeTaintsPolicy="Honor")), *HOSTS * 2),
        "recovers",
        4,
        6,
        "",
        "",
    ),
    "one to a zone": (
        deployed(deployment(replicas=3, **apart(key=ZONE)), *HOSTS),
        "degraded",
        2,
        2,
        "may not share",
        "",
    ),
    "a terminating pod still repels": (
        [
            *(node(name, zone, labels={"rack": "r"}) for name, zone in zip(HOSTS, "abc", strict=True)),
            *deployed(deployment(**apart(key="rack")), "n1"),
        ],
        *("down", 0, 0, "may not share", ""),
    ),
    "tied to the zone": (deployed(deployment(nodeSelector={ZONE: "a"}), "n1"), "down", 0, 0, "", ""),
    "the others lack the room": (FULL, "degraded", 2, 2, "cpu", "add a node like n2"),
    "a pool adds it elsewhere": ([*POOLED, *FULL, karpenter(expr(INSTANCE_TYPE, "In", "m"))], "recovers", 2, 3, "", ""),
    "but not in the dead zone": (
        [*POOLED, *FULL, karpenter(expr(INSTANCE_TYPE, "In", "m"), expr(ZONE, "In", "a"))],
        "degraded",
        2,
        2,
        "cannot help",
        "",
    ),
    "members are not replaced": (
        deployed(stateful_set(replicas=3), *HOSTS),
        "degraded",
        2,
        2,
        "does not replace",
        "out-of-service",
    ),
    "a zonal disk": (
        [*deployed(stateful_set(storage_class=""), "n1"), *disks("a")],
        "down",
        0,
        0,
        "a disk that only the dead nodes",
        "",
    ),
    "short beforehand": (deployed(deployment(replicas=3), "n1"), "degraded", 0, 1, "did not run beforehand", ""),
    "more than it asks for": (deployed(deployment(), *HOSTS), "recovers", 1, 1, "", ""),
    "a node that is down already": (
        [
            node("n2", "b", taints=[{"key": UNREACHABLE, "effect": "NoSchedule"}]),
            *deployed(deployment(replicas=3), *HOSTS),
        ],
        *("degraded", 1, 2, "did not run beforehand", ""),
    ),
    "no controller": ([pod(nodeName="n1")], "down", 0, 0, "no controller", ""),
    "tolerates it for ever": (
        deployed(deployment(tolerations=[{"key": UNREACHABLE, "operator": "Exists"}]), "n1"),
        "down",
        0,
        0,
        "never evicted",
        "",
    ),
    "a DaemonSet": (deployed(daemon_set(), *HOSTS), "recovers", 2, 2, "", ""),
    "a Job": (deployed(job(), "n1"), "recovers", 0, 1, "", ""),
    "a Job that may lose no pod": (
        deployed(with_spec(job(parallelism=2), backoffLimit=0), "n1", "n2"),
        "down",
        0,
        0,
        "its Job fails",
        "",
    ),
    "a Job that waits": (
        deployed(with_spec(job(), podReplacementPolicy="Failed"), "n1"),
        "down",
        0,
        0,
        "podReplacementPolicy",
        "",
    ),
    "an operator's own pod": ([owned_by("Database")], "unknown", 0, 0, "its operator decides", ""),
    "preempted by another's successor": (
        [
            priority_class("high", 9),
            *deployed(deployment("api", priority=9, priorityClassName="high", **wants(cpu="8")), "n1"),
            *deployed(deployment(replicas=2, **wants(cpu="8")), "n2", "n3"),
        ],
        *("degraded", 1, 1, "cpu", ""),
    ),
}


@pytest.mark.parametrize(("objects", "verdict", "surviving", "running", "reason", "fix"), CASES.values(), ids=CASES)
def test_a_zone(objects, verdict, surviving, running, reason, fix):
    (found,) = [workload for workload in without([*THREE, *objects]).workloads if workload.key.name == "web"]
    assert (found.verdict, found.surviving, found.running, found.at_risk) == (verdict, surviving, running, False)
    assert verdict == "recovers" or any(reason in entry.message for entry in found.reasons)
    assert not fix or any(fix in entry for entry in fixes_of(found))


def test_a_workload_that_loses_no_pod_is_not_listed():
    assert without([*THREE, *deployed(deployment(), "n2")]).workloads == []


@pytest.mark.parametrize(("zone", "loses"), [("a", True), ("b", False)])
def test_disks_that_are_skewed_cost_the_majority(zone, loses):
    members = deployed(stateful_set(replicas=3, storage_class="any"), "n1", "n1", "n2")
    volumes = disks("a", "a", "b")
    for obj in volumes:
        obj["spec"]["storageClassName"] = "any"
    (found,) = without([*THREE, *members, *volumes, storage_class("any")], zone=zone).workloads
    assert found.loses_majority == loses
    assert ("zone a holds 2 of its 3 members and their disks" in found.reasons[0].message) == loses
    assert any('move "web-1" to zone c' in fix for fix in fixes_of(found)) == loses


def test_how_many_nodes_the_other_zones_lack():
    api = deployed(deployment("api", replicas=3, **wants(cpu="5")), "n4", "n5", "n6")
    found = without([*nodes_in("abcabc"), *FULL, *api])
    assert fixes_of(found)[0].startswith("add 2 nodes like")


@pytest.mark.parametrize(("dead", "verdict"), [(2, "recovers"), (3, "down"), (4, "recovers")])
def test_nothing_is_evicted_where_most_but_not_all_of_a_small_zone_is_down(dead, verdict):
    found = without([*nodes_in("aaaab"), *deployed(deployment(), "n1")], *(f"n{i + 1}" for i in range(dead)))
    assert [workload.verdict for workload in found.workloads] == [verdict]


def test_two_workloads_that_want_the_last_room_are_at_risk():
    pair = [obj for name in ("web", "api") for obj in deployed(deployment(name, **wants(cpu="4")), "n1")]
    found = without([*nodes_in("ab"), *pair, pod("hog", nodeName="n2", **wants(cpu="4"))])
    assert [workload.running_range for workload in found.workloads] == [(0, 1), (0, 1)]
    assert sum(workload.running for workload in found.workloads) == 1


def test_pods_that_preempt_together_may_leave_no_room_for_a_pending_partner():
    """It cannot preempt them in its turn, since it needs one of them beside it."""
    web = deployed(deployment(replicas=2, **wants(cpu="4")), "n1", "n1")
    filler = deployed(deployment("filler", replicas=2, priority=-5, **wants(cpu="4")), "n2", "n2")
    partner = deployed(deployment("db", priority=9, **wants(cpu="4"), **beside("web", ZONE)), None)
    found = without([*nodes_in("ab"), *web, *filler, *partner])
    assert [workload.running_range for workload in found.workloads if workload.key.name == "web"] == [(1, 2)]
