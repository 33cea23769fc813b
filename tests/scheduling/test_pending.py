import pytest

from tests.support.explaining import apart, deployed, fixes_of, nodes_in, quota, state_with, wants
from tests.support.objects import deployment, node, pod
from webhook.forecast import Forecast
from webhook.policy import Policy

TWO = nodes_in("ab")


def stuck(state, namespace):
    return Forecast(state, [], Policy(), "default").stuck(namespace)


def mid_update():
    """Two old pods run, one to a node, and the new one has no place."""
    workload, *old = deployed(deployment(replicas=2, **apart()), "n1", "n2")
    _, new = deployed(workload, None)
    new["metadata"] |= {"name": "web-def34-0", "labels": {"app": "web", "pod-template-hash": "def34"}}
    new["metadata"]["ownerReferences"][0]["name"] = "web-def34"
    return [workload, *old, new]


# name: what is on the two nodes; the verdict, Pending pods and missing pods; words of the first reason and fix
CASES = {
    "a label that no node has": (
        deployed(deployment(replicas=2, nodeSelector={"disk": "ssd"}), None, None),
        "never",
        2,
        0,
        "disk=ssd",
        "disk",
    ),
    "no room now": (
        [*deployed(deployment(**wants(cpu="5")), None), *(pod(n, nodeName=n, **wants(cpu="5")) for n in ("n1", "n2"))],
        "blocked",
        1,
        0,
        "cpu",
        "",
    ),
    "its own replicas": (
        deployed(deployment(replicas=3, **apart()), "n1", "n2", None),
        "never",
        1,
        0,
        "may not share",
        "",
    ),
    "a cordon": (
        [node("n1", unschedulable=True), node("n2", unschedulable=True), *deployed(deployment(), None)],
        "never",
        1,
        0,
        "cordon",
        "uncordon",
    ),
    "a stuck rollout": (mid_update(), "blocked", 1, 0, "the rolling update of 2 pods hangs", "maxUnavailable: 1"),
    "a quota": (
        [*deployed(deployment(replicas=3), "n1"), quota({"pods": 1})],
        "never",
        0,
        2,
        "ResourceQuota",
        "raise pods to 3",
    ),
    "a missing class": (
        [deployment(replicas=2, priorityClassName="gone")],
        "never",
        0,
        2,
        "does not exist",
        "create the PriorityClass",
    ),
    "a template that is not valid": ([deployment(tolerations=[{"operator": "Sometimes"}])], "never", 0, 1, "", ""),
    "it has a node": (
        [{**pod(nodeName="n1"), "status": {"phase": "Pending"}}],
        "fits",
        1,
        0,
        "not a matter of placement",
        "",
    ),
    "about to be scheduled": (deployed(deployment(), None), "fits", 1, 0, "it has a place now", ""),
    "a scheduling gate": (deployed(deployment(schedulingGates=[{"name": "wait"}]), None), "unknown", 1, 0, "gate", ""),
}


@pytest.mark.parametrize(("objects", "verdict", "pods", "missing", "reason", "fix"), CASES.values(), ids=CASES)
def test_what_is_stuck(objects, verdict, pods, missing, reason, fix):
    (found,) = stuck(state_with([*TWO, *objects]), "default")
    assert (found.key.name, found.verdict, len(found.pods), found.missing) == ("web", verdict, pods, missing)
    assert reason in found.reasons[0].message
    assert fix in next(iter(fixes_of(found)), "")


def test_what_runs_or_is_elsewhere_is_left_out():
    state = state_with([*TWO, *deployed(deployment(), "n1"), pod("far", namespace="lab", nodeSelector={"a": "b"})])
    assert stuck(state, "default") == []
    assert [entry.key.name for entry in stuck(state, None)] == ["far"]
