"""How sure each answer says that it is."""

import pytest

from tests.support.explaining import (
    apart,
    deployed,
    nodes_in,
    one,
    priority_class,
    rolling,
    spread,
    state_with,
    wants,
)
from tests.support.objects import deployment, node, pod
from webhook.cli.views.drain import json as drain_json
from webhook.cli.views.outage import json as outage_json
from webhook.forecast import silent
from webhook.model.labels import HOSTNAME, ZONE
from webhook.scheduling.report.disruption import drain, outage
from webhook.scheduling.simulate.work import Work

THREE = nodes_in("abc")
# Whether both fit on the other two nodes depends on which goes where.
RACING = [
    node("n1", "a"),
    node("n2", "b", allocatable={"cpu": "5"}),
    node("n3", "c", allocatable={"cpu": "3"}),
    *deployed(deployment("large", **wants(cpu="5")), "n1"),
    *deployed(deployment("small", **wants(cpu="3")), "n1"),
]


@pytest.mark.parametrize(
    ("workload", "verdict", "certainty"),
    [
        pytest.param(deployment(replicas=5), "fits", "proven", id="room for all"),
        pytest.param(deployment(**wants(cpu="9")), "never", "proven", id="too large"),
        pytest.param(deployment(replicas=2, **apart(), **spread(ZONE)), "fits", "sampled", id="two constraints"),
        pytest.param(deployment(schedulerName="other"), "unknown", "unexamined", id="not modelled"),
    ],
)
def test_of_a_workload(workload, verdict, certainty):
    found = one(workload, THREE)
    assert (found.verdict, found.certainty, found.at_risk) == (verdict, certainty, False)


@pytest.mark.slow
@pytest.mark.parametrize("replicas", [3, 240, 241, 1000])
def test_a_rival_may_hang_an_update_of_any_size(replicas):
    nodes = [node(f"n{i}") for i in range(replicas)]
    web = rolling(deployment(replicas=replicas, **wants(cpu="8")), 0, 1)
    objects = [*nodes, *deployed(web, *(f"n{i}" for i in range(replicas))), pod("rival", **wants(cpu="8"))]
    found = one(web, objects)
    assert (found.rollout, found.certainty, found.at_risk) == ("may-hang", "sampled", True)


def test_a_tie_names_every_pod_that_may_be_a_victim():
    low = [pod(f"low-{i}", nodeName=f"n{i}", priority=-5, **wants(cpu="8")) for i in (1, 2)]
    kept = pod("kept", nodeName="n3", priority=2000, **wants(cpu="8"))
    found = one(pod(priorityClassName="high", **wants(cpu="8")), [*THREE, *low, kept, priority_class("high", 1000)])
    assert len(found.victims) == 1
    assert {victim.name for victim in (*found.victims, *found.other_victims)} == {"low-1", "low-2"}


def drained(objects):
    return drain_json.document(drain.together(state_with(objects), ["n1"]), [], None)["nodes"][0]


def lost(objects):
    state = state_with(objects)
    reports = outage.outages(state, [outage.OutageCase("n1", state.nodes.named("n1"))], silent)
    return outage_json.document(list(reports), [], None)["outages"][0]["workloads"][0]


def upgraded(objects):
    return drain_json.document(drain.rolling(state_with(objects), ["n1"], 0, silent), [], None)["rolling"]


@pytest.mark.parametrize("answer", [drained, lost])
def test_a_disruption_with_one_way_to_go_is_proven(answer):
    found = answer([*THREE, *deployed(deployment(nodeSelector={HOSTNAME: "n1"}), "n1")])
    assert (found["certainty"], found["atRisk"]) == ("proven", False)


@pytest.mark.parametrize("answer", [drained, lost])
def test_a_race_is_sampled_and_at_risk(answer):
    found = answer(RACING)
    assert (found["certainty"], found["atRisk"]) == ("sampled", True)


def test_with_no_work_left_nothing_is_called_safe(monkeypatch):
    roomy = [*THREE, *deployed(deployment(replicas=3, **spread(ZONE, maxSkew=3)), "n1", "n1", "n1")]
    assert upgraded(roomy)["certain"] is True
    monkeypatch.setattr(Work, "affords", lambda self, steps: False)
    assert [(found["certainty"], found["atRisk"]) for found in (drained(RACING), lost(RACING))] == [
        ("unexamined", None)
    ] * 2
    assert upgraded(roomy)["certain"] is False


def test_a_pending_replica_that_takes_an_evicted_ones_place_is_no_risk():
    objects = deployed(deployment(replicas=3, **apart(key=ZONE)), "n1", "n3", None)
    for started in objects[1:3]:  # which sets them apart from the Pending pod
        started["status"]["containerStatuses"] = [{"name": "app", "resources": {"requests": {"cpu": "0"}}}]
    found = drained([*nodes_in("aab"), *objects])
    assert (found["verdict"], found["atRisk"]) == ("drains", False)
