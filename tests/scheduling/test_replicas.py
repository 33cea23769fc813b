import pytest

from tests.support.explaining import (
    autoscaler,
    beside,
    deployed,
    nodes_in,
    one,
    priority_class,
    quota,
    rolling,
    spread,
    wants,
    with_spec,
)
from tests.support.objects import deployment, pod
from webhook.forecast import MAX
from webhook.model.labels import ZONE

TWO = nodes_in("ab")
WEB = deployment(replicas=3, **wants(cpu="2"))  # four fit on a node
UNSET = with_spec(WEB, replicas=None)
# name: the workload, the cluster, --replicas, the replicas judged, the verdict
CASES = {
    "one by default": (UNSET, [], None, 1, "fits"),
    "its live count": (UNSET, deployed(WEB, "n1", "n1", "n2"), None, 3, "fits"),
    "its autoscaler's minimum": (UNSET, [autoscaler(6, 40)], None, 6, "fits"),
    "which may not fit": (UNSET, [autoscaler(9, 40)], None, 9, "never"),
    "a live count above the minimum": (UNSET, [autoscaler(2, 40), *deployed(WEB, "n1", "n1", "n2")], None, 3, "fits"),
    "brought down to the maximum": (with_spec(WEB, replicas=20), [autoscaler(1, 5)], None, 5, "fits"),
    "an autoscaler leaves 0 alone": (with_spec(WEB, replicas=0), [autoscaler(2, 5)], None, 0, "fits"),
    "another workload's autoscaler": (UNSET, [autoscaler(6, 40, "api")], None, 1, "fits"),
    "a number": (WEB, [autoscaler(1, 5)], 9, 9, "never"),
    "the most": (WEB, [], MAX, 8, "fits"),
    "the most within a quota": (WEB, [quota({"pods": 5})], MAX, 5, "fits"),
    "the most without preempting": (
        deployment(priorityClassName="high", **wants(cpu="2")),
        [priority_class("high", 9), pod("hog", nodeName="n1", **wants(cpu="8"))],
        MAX,
        4,
        "fits",
    ),
}


@pytest.mark.parametrize(("workload", "objects", "flag", "replicas", "verdict"), CASES.values(), ids=CASES)
def test_how_many(workload, objects, flag, replicas, verdict):
    found = one(workload, [*TWO, *objects], replicas=flag)
    assert (found.replicas, found.verdict) == (replicas, verdict)
    assert verdict != "fits" or found.placeable == replicas


@pytest.mark.parametrize(("most", "placeable"), [(5, 5), (40, 8)])
def test_whether_the_maximum_fits(most, placeable):
    found = one(UNSET, [*TWO, autoscaler(2, most)])
    assert (found.verdict, found.autoscaler.placeable) == ("fits", placeable)


@pytest.mark.parametrize(("hosts", "may_end"), [(("n1", "n2"), True), (("n2", "n2"), False), ((), False)])
def test_an_old_pod_can_let_one_update_end_that_would_not_fit_on_its_own(hosts, may_end):
    web = rolling(deployment(replicas=2, **spread(ZONE), **beside("db", ZONE)), 1, 1)
    others = [pod("db", labels={"app": "db"}, nodeName="n2"), *deployed(deployment(replicas=2), *hosts)]
    found = one(web, [*TWO, *others])
    assert found.verdict == "never"
    assert any("may still end" in note for note in found.notes) == may_end


@pytest.mark.parametrize(
    ("cpu", "priority", "rollout"), [("8", 0, "may-hang"), ("9", 0, "finishes"), ("8", -1, "finishes")]
)
def test_a_pending_pod_may_take_the_room_that_an_old_pod_leaves(cpu, priority, rollout):
    web = rolling(deployment(replicas=2, **wants(cpu="8")), 0, 1)
    waiting = {
        **pod("next", labels={"app": "next"}, priority=priority, **wants(cpu=cpu)),
        "status": {"phase": "Pending"},
    }
    found = one(web, [*TWO, *deployed(web, "n1", "n2"), waiting])
    assert found.rollout == rollout
    assert not any("Recreate" in fix.says for fix in found.fixes)
