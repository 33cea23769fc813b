"""Operators' budgets, finalizers, webhooks and other DaemonSets. tests/e2e/test_drain_holds.py replays some."""

import json

import pytest

from tests.support.disrupting import snapshot
from tests.support.explaining import budget, cluster_of, daemon_set, deployed, mounting, nodes_in, state_with, wants
from tests.support.generated import bound
from tests.support.holding import (
    KAFKA,
    admission_policy,
    brokers,
    cnpg,
    kafka_budget,
    longhorn,
    member,
    virtual_machine,
    webhook,
    with_metadata,
    zalando,
)
from tests.support.objects import deployment, namespace, pod, volume
from tests.support.operators import owned
from webhook.forecast import silent, state_of
from webhook.install.options import Options
from webhook.install.registration import configurations
from webhook.model.eviction_hooks import HOOK_KINDS
from webhook.model.labels import HOSTNAME
from webhook.model.resources import SNAPSHOT_KINDS
from webhook.policy import Policy
from webhook.scheduling.report.disruption.drain import rolling, together
from webhook.scheduling.simulate.baseline import Baseline
from webhook.scheduling.simulate.choices import RandomChoices
from webhook.scheduling.simulate.scenarios.drain import drain
from webhook.scheduling.simulate.scenarios.sure_drain import SureDrains
from webhook.scheduling.simulate.simulation import Simulation

NODES = nodes_in("aaaa")
WEB, WEB_POD = ONE = deployed(deployment(), "n1")
APP, KRUISE = "example.com/v1/App/shop", "apps.kruise.io/v1alpha1/DaemonSet/web"
CUSTOM = [member(f"web-{i}", APP, host, {"app": "web"}) for i, host in enumerate(("n1", "n2"))]
CLEANER = webhook("strimzi-drain-cleaner", failurePolicy="Ignore")
BROKERS = brokers("n1", "n2", "n3")
DISK = bound("disk", volume(source={"csi": {"driver": "driver.longhorn.io", "volumeHandle": "disk"}}))
EVERYWHERE = {"tolerations": [{"operator": "Exists"}]}
DELETED = {"deletionTimestamp": "2026-01-31T09:30:00Z"}
KEPT = {"finalizers": ["example.com/keep"]}


def unready(obj):
    return {**obj, "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "False"}]}}


def ended(obj):
    return {**obj, "status": {"phase": "Succeeded"}}


def with_status(obj, **status):
    return {**obj, "status": status}


def last_replica_unready(objects):
    return [unready(obj) if obj["metadata"]["name"] == "db-2" else obj for obj in objects]


SYNC_FAILED = {
    "expectedPods": 2,
    "conditions": [{"type": "DisruptionAllowed", "status": "False", "reason": "SyncFailed"}],
}
ELASTIC = "elasticsearch.k8s.elastic.co/v1/Elasticsearch/logs"
# name: the objects, the verdict on n1, its pods' outcomes, the kinds of its risks, and words of some reason
CASES = {
    "CloudNativePG switches over": (cnpg("n1", "n2", "n3"), "drains", "moves", "operator", "normally switches over"),
    "with two instances too": (cnpg("n1", "n2"), "drains", "moves", "operator", "managed by CloudNativePG"),
    "after a replica has left the node": (cnpg("n1", "n1"), "drains", "moves moves", "operator", ""),
    "a replica needs no operator": (cnpg("n2", "n1", "n3"), "drains", "moves", "", ""),
    "one instance": (cnpg("n1"), "hangs", "held", "", "spec.enablePDB: false"),
    "the old primary is then the last replica": (
        last_replica_unready(cnpg("n1", "n2", "n3")),
        "hangs",
        "held",
        "",
        'PodDisruptionBudget "db" ',
    ),
    "Zalando switches over": (zalando("n1", "n2"), "drains", "moves", "operator", "Zalando"),
    "and restarts a lone instance": (zalando("n1"), "drains", "moves", "operator", "node_readiness_label"),
    "but needs a ready replica": (
        [zalando("n1", "n2")[0], unready(zalando("n1", "n2")[1]), zalando("n1")[1]],
        "hangs",
        "held",
        "",
        "patronictl",
    ),
    "Longhorn deletes its budget": (longhorn("n1"), "drains", "stays", "operator", "last healthy replica"),
    "once the volumes have left": (
        [*longhorn("n1"), *DISK, *deployed(deployment(**mounting("disk")), "n1")],
        "drains",
        "stays moves",
        "operator",
        "",
    ),
    "which a DaemonSet's never does": (
        [*longhorn("n1"), *DISK, *deployed(daemon_set(**mounting("disk")), "n1")],
        "hangs",
        "held stays",
        "",
        "Longhorn",
    ),
    "ECK": ([*ONE, owned(budget(minAvailable=1), ELASTIC)], "hangs", "held", "", "only while Elasticsearch is green"),
    "Strimzi": ([*BROKERS, kafka_budget(3)], "hangs", "held", "", 'Strimzi, for Kafka "bus"'),
    "Strimzi lets one go": ([*BROKERS, kafka_budget(2)], "drains", "moves", "", ""),
    "the Drain Cleaner": ([*BROKERS, kafka_budget(2), CLEANER], "drains", "moves", "webhook", "drain again"),
    "in its legacy mode": ([*BROKERS, kafka_budget(3), CLEANER], "drains", "moves", "webhook", ""),
    "while a broker is down": ([*BROKERS[:2], unready(BROKERS[2]), kafka_budget(2), CLEANER], "hangs", "held", "", ""),
    "it lets other pods go": ([*ONE, CLEANER], "drains", "moves", "", ""),
    "unless it fails closed": ([*ONE, webhook("drain-cleaner")], "drains", "moves", "webhook", "failurePolicy is Fail"),
    "a virtual machine migrates": (virtual_machine("n1"), "drains", "moves", "webhook", "live migration"),
    "only if it has a node": (
        virtual_machine("n1", nodeSelector={HOSTNAME: "n1"}),
        "hangs",
        "held",
        "",
        "evictionStrategy",
    ),
    "and shared volumes": ([*DISK, *virtual_machine("n1", **mounting("disk"))], "hangs", "held", "", "ReadWriteMany"),
    "KubeVirt lets other pods go": ([*ONE, *virtual_machine("n2")], "drains", "moves", "", ""),
    "another operator": ([*ONE, owned(budget(minAvailable=1), APP)], "hangs", "held", "", 'through App "shop"'),
    "an owner that may have no scale": ([*CUSTOM, budget(minAvailable=2)], "hangs", "held", "", "App.example.com has"),
    "and that has none": (
        [*CUSTOM, with_status(budget(maxUnavailable=1), **SYNC_FAILED)],
        "hangs",
        "held",
        "",
        "no controller with a count",
    ),
    "and that no status speaks of": ([*CUSTOM, budget(maxUnavailable=1)], "drains", "moves", "budget", "can count"),
    "and that has one": ([*CUSTOM, with_status(budget(maxUnavailable=1), expectedPods=2)], "drains", "moves", "", ""),
    "a finalizer": ([WEB, with_metadata(WEB_POD, **KEPT)], "unknown", "unknown", "", "example.com/keep"),
    "on a finished pod": ([ended(with_metadata(WEB_POD, **KEPT))], "unknown", "unknown", "", "example.com/keep"),
    "Kubernetes' own": (
        [with_metadata(WEB_POD, **DELETED, finalizers=["batch.kubernetes.io/job-tracking", "foregroundDeletion"])],
        "drains",
        "",
        "",
        "",
    ),
    "on a pod that kubectl skips": (
        [with_metadata(deployed(daemon_set(), "n1")[1], **DELETED, **KEPT)],
        "drains",
        "",
        "",
        "",
    ),
    "another group's DaemonSet": ([member("web", KRUISE, "n1", **EVERYWHERE)], "drains", "stays", "", ""),
    "under a budget": ([member("web", KRUISE, "n1"), budget(minAvailable=1)], "hangs", "held", "", "--pod-selector"),
    "a DaemonSet that is gone": (
        [with_metadata(member("web", "DaemonSet/web", "n1"), uid="1")],
        "drains",
        "lost",
        "",
        "",
    ),
    "a webhook": ([*ONE, webhook(failurePolicy="Ignore")], "drains", "moves", "webhook", '"guard.example.com"'),
    "with conditions": (
        [*ONE, webhook(matchConditions=[{"name": "a", "expression": "true"}])],
        "drains",
        "moves",
        "webhook",
        "matchConditions",
    ),
    "a policy": ([*ONE, *admission_policy()], "drains", "moves", "webhook", 'ValidatingAdmissionPolicy "guard"'),
    "is not asked about a skipped pod": ([*deployed(daemon_set(), "n1"), webhook()], "drains", "stays", "", ""),
    "labels that were not read": (
        [*ONE, webhook(namespaceSelector={"matchLabels": {"a": "b"}})],
        "drains",
        "moves",
        "webhook",
        "",
    ),
    "and that were": (
        [*ONE, namespace("default"), webhook(namespaceSelector={"matchLabels": {"a": "b"}})],
        "drains",
        "moves",
        "",
        "",
    ),
    "berth's own webhooks": ([*ONE, *configurations(Options(url="https://berth.example"))], "drains", "moves", "", ""),
    "a pod that tolerates the cordon": (
        deployed(deployment(**EVERYWHERE), "n1"),
        "drains",
        "moves",
        "tolerates-cordon",
        "on the cordoned node again",
    ),
    "and no longer selects the node": (
        deployed(deployment(**EVERYWHERE, nodeSelector={HOSTNAME: "n2"}), "n1"),
        "drains",
        "moves",
        "",
        "",
    ),
    "and is not replaced": ([pod(nodeName="n1", **EVERYWHERE)], "drains", "lost", "", ""),
}


def drained(objects, *names):
    return together(state_with([*NODES, *objects]), names or ["n1"]).nodes


def words_of(found):
    reasons = [reason for drained in (*found.pods, *found.pods_at_risk) for reason in drained.reasons]
    return " ".join(line for reason in reasons for line in (reason.message, *reason.details))


@pytest.mark.parametrize(("objects", "verdict", "outcomes", "risks", "words"), CASES.values(), ids=CASES)
def test_verdicts(objects, verdict, outcomes, risks, words):
    (found,) = drained(objects)
    assert (found.verdict, [drained.outcome for drained in found.pods]) == (verdict, outcomes.split())
    assert [reason.kind for risky in found.pods_at_risk for reason in risky.reasons] == risks.split()
    assert found.other_verdicts == ["hangs"] * bool(risks)
    assert not (risks and found.certainty == "proven")
    assert words in words_of(found)
    assert found.fixes == []


@pytest.mark.parametrize("objects", [case[0] for case in CASES.values()], ids=CASES)
def test_the_proof_heeds_them_or_declines(objects):
    baseline = Baseline(state_with([*NODES, *objects]))
    plays = [drain(Simulation(baseline, RandomChoices(seed)), ["n1"])[0] for seed in range(4)]
    plays += filter(None, [SureDrains(baseline).of("n1")])
    assert len({(play.verdict, *(drained[:2] for drained in play.pods)) for play in plays}) == 1


@pytest.mark.parametrize("state", [lambda obj: obj, ended], ids=["terminating", "finished"])
@pytest.mark.parametrize(("read_at", "verdict"), [("09:30:30", "unknown"), ("09:40:00", "hangs")])
def test_a_finalizer_is_given_time(state, read_at, verdict):
    finalizers = ["batch.kubernetes.io/job-tracking", "example.com/keep"]
    cluster = cluster_of([*NODES, state(with_metadata(WEB_POD, **DELETED, finalizers=finalizers))])
    cluster.read_at = f"2026-01-31T{read_at}Z"
    (found,) = together(state_of(cluster, Policy()), ["n1"]).nodes
    assert found.verdict == verdict
    assert [fix.after["metadata"]["finalizers"] for fix in found.fixes] == [finalizers[:1]] * (verdict == "hangs")
    assert rolling(state_of(cluster, Policy()), ["n1", "n2"], 0, silent).upgrade.stops_at == "n1" * (verdict == "hangs")


def test_no_switchover_goes_to_a_cordoned_node():
    pinned = cnpg("n1", "n2")
    assert [found.verdict for found in drained(pinned, "n1", "n2")] == ["hangs", "drains"]
    assert [found.verdict for found in drained(pinned, "n2", "n1")] == ["drains", "drains"]


def test_the_primary_moves_on_through_an_upgrade():
    report = rolling(state_with([*NODES, *cnpg("n1", "n2", "n3")]), ["n1", "n2"], 1, silent)
    assert [risky.name for risky in report.nodes[0].pods_at_risk] == ["db-0"]
    assert "db-1" in [risky.name for risky in report.nodes[1].pods_at_risk]
    assert (report.upgrade.stops_at, report.upgrade.is_certain) == ("", False)


def test_a_pod_that_came_back_goes_with_its_node():
    large = deployed(deployment(**EVERYWHERE, **wants(cpu="8")), "n1")
    report = rolling(state_with([NODES[0], *large]), ["n1"], 0, silent)
    assert report.nodes[0].verdict == "drains"
    assert report.notes == ["These stay Pending until the next new node is there: default/web-abc12-0."]


FIXES = {
    "only a person's budget is removed": (
        [*ONE, budget("mine", {}, maxUnavailable=1), owned(budget(maxUnavailable=1), APP)],
        ['delete PodDisruptionBudget "mine"'],
    ),
    "an operator's Deployment is not scaled": (
        [owned(WEB, APP), WEB_POD, budget(minAvailable=1)],
        ["set maxUnavailable: 1"],
    ),
    "a person's budget for an operator's pods": (
        [
            *deployed(deployment(), "n1")[:1],
            with_metadata(WEB_POD, labels=KAFKA),
            budget("b", {"matchLabels": KAFKA}, maxUnavailable=0),
        ],
        ["set maxUnavailable: 1"],
    ),
}


@pytest.mark.parametrize(("objects", "starts"), FIXES.values(), ids=FIXES)
def test_fixes(objects, starts):
    (found,) = drained(objects)
    assert [fix.says[: len(start)] for fix, start in zip(found.fixes, starts, strict=True)] == starts


def test_a_manifest_does_not_take_a_budget_from_its_operator(folder):
    folder.write("c.json", snapshot([*NODES, *ONE, owned(budget(minAvailable=1), APP)]))
    folder.write("budget.json", budget(maxUnavailable=1))
    (found,) = folder.report("drain", "n1", "--cluster", "c.json", "-f", "budget.json")[1]["nodes"]
    assert "would undo the change" in found["podsAtRisk"][0]["reasons"][0]["message"]


def test_an_old_snapshot_knows_an_operators_budget_by_its_selector():
    primary, its_budget = cnpg("n1")
    cluster = cluster_of([*NODES, primary, with_metadata(its_budget, ownerReferences=[])])
    cluster.format = 2
    report = together(state_of(cluster, Policy()), ["n1"])
    assert "managed by CloudNativePG" in words_of(report.nodes[0])
    assert "too old to show finalizers" in report.notes[0]


def test_webhooks_that_were_not_read_are_noted():
    known = [kind for kind in SNAPSHOT_KINDS if kind != HOOK_KINDS[0]]
    report = together(state_with([*NODES, *ONE], known=known), ["n1"])
    assert (report.nodes[0].verdict, report.notes[0].endswith(f"not read: {HOOK_KINDS[0]}.")) == ("drains", True)


def test_gatekeeper_gets_a_note_and_puts_no_node_at_risk():
    report = together(state_with([*NODES, *ONE, webhook("validation.gatekeeper.sh", failurePolicy="Ignore")]), ["n1"])
    assert (report.nodes[0].certainty, len(report.notes)) == ("proven", 1)


def test_a_snapshot_keeps_no_address_and_no_expression():
    client = {"url": "https://user:hunter2@guard.example", "caBundle": "aHVudGVyMg=="}
    guard = webhook(clientConfig=client, matchConditions=[{"name": "a", "expression": "'hunter2' != ''"}])
    other = webhook("other", rule={"resources": ["pods"]})
    saved = snapshot([guard, other, *admission_policy()])
    assert not any(word in saved for word in ("hunter2", "clientConfig", "expression"))
    assert [len(item["webhooks"]) for item in json.loads(saved)["items"] if "webhooks" in item] == [1, 0]
