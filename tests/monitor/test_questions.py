"""The four answers, on clusters that stand still."""

import json

import pytest

from tests.support import shop
from tests.support.explaining import apart, budget, cluster_of, deployed, nodes_in, wants
from tests.support.objects import deployment, namespace, node, pod
from webhook.cli.main import main
from webhook.model.resources import RESOURCES, trim
from webhook.monitor import questions
from webhook.monitor.questions import AUDIT, AUDITED_KINDS, DRAIN, OUTAGE, PENDING
from webhook.policy import parse_policy

NOWHERE = {"nodeSelector": {"pool": "none"}}


def ask(question, *objects, policy=None, **known):
    return question.answer(cluster_of(objects, **known), parse_policy(policy))


def workload(entry):
    return entry["namespace"], entry["kind"], entry["name"]


def test_each_gauge_says_what_its_command_says(capsys):
    def printed(*command):
        main([*command, "--cluster", str(shop.SNAPSHOT), "-o", "json"])
        return json.loads(capsys.readouterr().out)

    by_command = {
        AUDIT: {(found["rule"], *workload(found)): 1 for found in printed("audit")["findings"]},
        PENDING: {
            (*workload(stuck), stuck["verdict"]): len(stuck["pods"]) + stuck["missing"]
            for stuck in printed("pending", "-A")["pending"]
        },
        DRAIN: {(n["name"], n["verdict"]): 1 for n in printed("drain")["nodes"] if n["verdict"] != "drains"},
        OUTAGE: {
            (outage["name"], *workload(hit), hit["verdict"]): hit["replicas"] - hit["running"]
            for outage in printed("outage")["outages"]
            for hit in outage["workloads"]
            if hit["verdict"] != "recovers"
        },
    }
    assert all(by_command.values())
    assert {question: ask(question, *shop.objects()).series for question in by_command} == by_command


POLICIES = {
    "off": ({"rules": {"unschedulable": "off"}}, False, {}),
    "audit": ({"mode": "audit"}, False, {"audit": 1}),
    "error": ({"rules": {"unschedulable": "error"}}, True, {}),
    "exempt by name": ({"exemptions": [{"namespaces": ["def*"], "reason": "x"}]}, False, {"exempt": 1}),
    "exempt by label": (
        {"exemptions": [{"namespaceSelector": {"matchLabels": {"team": "a"}}, "reason": "x"}]},
        False,
        {"exempt": 1},
    ),
    "another is exempt": ({"exemptions": [{"namespaces": ["other"], "reason": "x"}]}, True, {}),
}


@pytest.mark.parametrize(("policy", "is_shown", "suppressed"), POLICIES.values(), ids=POLICIES)
def test_modes_and_exemptions_hold(policy, is_shown, suppressed):
    found = ask(AUDIT, node("n1"), namespace("default", {"team": "a"}), deployment(**NOWHERE), policy=policy)
    assert (bool(found.series), bool(found.findings), found.suppressed) == (is_shown, is_shown, suppressed)


def test_no_finding_names_another_namespace():
    theirs = {"namespace": "secret-team"}
    objects = [
        *nodes_in("a"),
        *deployed(deployment("secret-app", **theirs, **wants(cpu="6")), "n1"),
        *deployed(deployment("db", **theirs), "n1"),
        *deployed(deployment("large", **wants(cpu="4")), None),
        *deployed(deployment("shy", **apart("db", namespaceSelector={})), "n1"),
        budget("all", selector={}, maxUnavailable=0),
    ]
    found = ask(AUDIT, *objects).findings
    assert {rule for rule, *_ in found} >= {"no-room", "placement-no-longer-holds", "budget-blocks-drain"}
    assert "secret" not in repr([results for (_, space, *_), results in found.items() if space == "default"])


def test_whatever_can_have_a_finding_keeps_its_uid():
    kinds = (*AUDITED_KINDS, "PodDisruptionBudget")
    assert [kind for kind in kinds if not trim(kind, {"metadata": {"uid": "1"}})["metadata"]] == []


def test_a_pod_that_only_waits_for_its_image_is_no_trouble():
    starting = pod("starting", nodeName="n1") | {"status": {"phase": "Pending"}}
    assert ask(PENDING, node("n1"), starting, pod("waiting")).series == {("default", "Pod", "waiting", "fits"): 1}


def test_what_is_not_known_is_not_fine():
    without_budgets = [kind for kind in RESOURCES if kind != "PodDisruptionBudget"]
    objects = [*nodes_in("ab"), node("zoneless"), *deployed(deployment(), "n1")]
    assert ask(DRAIN, *objects, known=without_budgets).series == {("n1", "unknown"): 1}
    assert ask(OUTAGE, *objects).unchecked == ["node zoneless has no zone, so no outage takes it down"]
    (why,) = ask(AUDIT, *objects, deployment("foreign", schedulerName="other")).unchecked
    assert "foreign" in why


@pytest.mark.parametrize("question", questions.QUESTIONS, ids=lambda question: question.name)
def test_an_object_that_cannot_be_read_costs_only_itself(question):
    broken = [pod("broken", nodeName="app-a1", **wants(cpu="many")), node("odd", "eu-1a", allocatable={"cpu": "?"})]
    found = ask(question, *shop.objects(), *broken)
    assert found.series == ask(question, *shop.objects()).series
    assert [why.split(" of the cluster")[0] for why in found.unchecked] == [
        "cannot use Node odd",
        "cannot use Pod default/broken",
    ]


def test_a_flood_in_one_namespace_hides_no_other(monkeypatch):
    monkeypatch.setattr(questions, "MOST_SERIES", 3)
    flood = [deployment(f"d{number}", namespace="a", **NOWHERE) for number in range(9)]
    found = ask(AUDIT, node("n1"), *flood, deployment(namespace="z", **NOWHERE))
    assert (sorted(space for _, space, *_ in found.series), found.dropped) == (["a", "a", "z"], 7)
    assert found.findings.keys() == found.series.keys()


def test_an_owners_endless_name_is_cut():
    pods = [pod(name, **NOWHERE) for name in "ab"]
    for made in pods:
        owner = {"kind": "Db", "name": "x" * 9999 + made["metadata"]["name"], "controller": True}
        made["metadata"]["ownerReferences"] = [owner]
    assert ask(PENDING, node("n1"), *pods).series == {("default", "Db", "x" * 253, "never"): 2}
