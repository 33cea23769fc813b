"""What admission adds to pods counts in forecasts, is named, and is where the fix is aimed."""

import jsonpatch
import pytest

from tests.support.explaining import daemon_set, fixes_of, one, quota, state_with, wants
from tests.support.generated import named
from tests.support.objects import deployment, expr, namespace, node, pod, required
from tests.support.owned import admitted, the_one_stuck, words_of
from webhook.cli.views.reasons import fix_json
from webhook.model.annotations import TEMPLATE_GENERATION
from webhook.model.messages import without_secrets
from webhook.scheduling.report.disruption.drain import together

NODES = [node("n1", labels={"tier": "app"}), node("n2")]
WEB = deployment(replicas=2, **wants(cpu="1"))
MAIN = WEB["spec"]["template"]["spec"]["containers"]
SELECTOR = "scheduler.alpha.kubernetes.io/node-selector"
RESERVED = [node("n1", taints=[{"key": "reserved", "effect": "NoSchedule"}])]


def sidecar(name, cpu="7500m"):
    return {"containers": [{"name": name, "resources": {"requests": {"cpu": cpu}}}, *MAIN]}


def annotated(obj, **annotations):
    return {**obj, "metadata": {**obj["metadata"], "annotations": annotations}}


def with_pod_annotations(annotations):
    template = WEB["spec"]["template"]
    return {**WEB, "spec": {**WEB["spec"], "template": annotated(template, **annotations)}}


def vpa(cpu, **spec):
    target = {"containerRecommendations": [{"containerName": "app", "target": {"cpu": cpu}}]}
    spec["targetRef"] = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    kind = "autoscaling.k8s.io/v1", "VerticalPodAutoscaler"
    return named(*kind, "sizer", "default", spec=spec, status={"recommendation": target})


def selecting(value):
    return annotated(namespace("default"), **{SELECTOR: value})


MESHED = [*NODES, namespace("default", {"istio-injection": "enabled"}), pod("peer", **sidecar("istio-proxy"))]
# name: the manifest, the cluster, the verdict, and words of a reason
CASES = {
    "its own pods have a sidecar": (WEB, [*NODES, *admitted(WEB, "n1", **sidecar("shipper"))], "never", "shipper"),
    "a pod of an older revision has one": (WEB, [*NODES, *admitted(WEB, "n1", **sidecar("shipper"))[::2]], "fits", ""),
    "the namespace's pods have Istio's": (WEB, MESHED, "never", "added by Istio"),
    "it opts out": (with_pod_annotations({"sidecar.istio.io/inject": "false"}), MESHED, "fits", ""),
    "it sizes the sidecar": (with_pod_annotations({"sidecar.istio.io/proxyCPU": "100m"}), MESHED, "fits", ""),
    "a webhook adds a selector": (
        WEB,
        [*NODES, *admitted(WEB, None, nodeSelector={"tier": "gone"})],
        "never",
        "a mutating webhook",
    ),
    "a webhook adds a toleration": (
        WEB,
        [*RESERVED, *admitted(WEB, "n1", tolerations=[{"key": "reserved", "operator": "Exists"}])],
        "fits",
        "",
    ),
    "the namespace's selector": (WEB, [*NODES, selecting("tier=gone")], "never", SELECTOR),
    "which its pods show to be unused": (WEB, [*NODES, selecting("tier=gone"), pod("peer", nodeName="n1")], "fits", ""),
    "which conflicts": (deployment(nodeSelector={"tier": "db"}), [*NODES, selecting("tier=app")], "never", "conflicts"),
    "a recommendation": (WEB, [*NODES, vpa("9")], "never", 'VerticalPodAutoscaler "sizer"'),
    "which is only advice": (WEB, [*NODES, vpa("9", updatePolicy={"updateMode": "Off"})], "fits", ""),
    "which is capped": (
        WEB,
        [*NODES, vpa("9", resourcePolicy={"containerPolicies": [{"containerName": "*", "maxAllowed": {"cpu": 2}}]})],
        "fits",
        "",
    ),
}


@pytest.mark.parametrize(("workload", "objects", "verdict", "words"), CASES.values(), ids=CASES)
def test_forecasts(workload, objects, verdict, words):
    found = one(workload, objects)
    assert found.verdict == verdict
    assert words in words_of(found)
    for fix in found.fixes:
        assert not fix.says.startswith("remove")
        jsonpatch.apply_patch(workload, fix_json(fix)["patch"])


def test_a_recommendation_is_capped_at_its_source_and_strands_a_drain():
    objects = [*NODES, vpa("9"), *admitted(WEB, "n1", "n1")]
    assert "maxAllowed" in fixes_of(one(WEB, objects))[0]
    assert together(state_with(objects), ["n1"]).nodes[0].verdict == "strands"


def test_a_daemon_sets_controller_does_not_know_the_namespaces_selector():
    found = one(daemon_set(), [*NODES, selecting("tier=app")])
    assert (found.verdict, found.placeable, found.replicas) == ("never", 1, 2)


def test_a_daemon_set_is_told_to_select_what_a_webhook_selects_for_its_pods():
    stored = annotated(daemon_set(), **{TEMPLATE_GENERATION: "1"})
    owner, *pods = admitted(stored, "n1", "n2", nodeSelector={"tier": "app"})
    for each in pods:
        each["metadata"]["labels"] = {**each["metadata"]["labels"], "pod-template-generation": "1"}
    pinned = required({"matchFields": [expr("metadata.name", "In", pods[1]["spec"].pop("nodeName"))]})
    pods[1] |= {"spec": {**pods[1]["spec"], "affinity": pinned}, "status": {"phase": "Pending"}}
    (fix,) = the_one_stuck([*NODES, owner, *pods]).fixes
    assert fix.after["spec"]["template"]["spec"]["nodeSelector"] == {"tier": "app"}


def test_a_sidecar_fills_a_quota():
    web = deployment(replicas=3, **wants(cpu="1"))
    pods = admitted(web, "n1", "n1", **sidecar("istio-proxy", "1"))
    stuck = the_one_stuck([*NODES, quota({"cpu": "4", "requests.cpu": "5"}), *pods])
    assert (stuck.verdict, stuck.cause, stuck.missing) == ("never", "quota", 1)
    assert "each pod needs 2 " in words_of(stuck)
    assert fixes_of(stuck)[0] == 'raise cpu to 6 and requests.cpu to 6 in ResourceQuota "team"'


def failing(message):
    condition = {"type": "ReplicaFailure", "status": "True", "message": message}
    return {**admitted(WEB)[0], "status": {"conditions": [condition]}}


def test_a_controllers_failure_is_quoted_and_outweighs_a_fit():
    stored = failing('pods "web-1" is forbidden: violates PodSecurity "restricted:latest": privileged')
    found, stuck = one(stored, [*NODES, stored]), the_one_stuck([*NODES, stored])
    assert (found.verdict, stuck.verdict) == ("unknown", "unknown")
    assert 'violates PodSecurity "restricted:latest"' in words_of(found) == words_of(stuck)
    edited = one(deployment(replicas=2), [*NODES, stored])
    assert (edited.verdict, any("stuck now" in note for note in edited.notes)) == ("fits", True)


def test_the_schedulers_refusal_outweighs_a_fit():
    objects = admitted(deployment(), None)
    message = "0/2 nodes are available: 2 Insufficient example.com/licence. preemption: not helpful"
    objects[-1]["status"]["conditions"] = [{"type": "PodScheduled", "status": "False", "message": message}]
    stuck = the_one_stuck([*NODES, *objects])
    assert (stuck.verdict, words_of(stuck).endswith("Insufficient example.com/licence")) == ("unknown", True)


@pytest.mark.parametrize(
    ("message", "kept"),
    [
        ('admission webhook "a.b" denied the request: TOKEN=hunter2', 'admission webhook "a.b" denied the request'),
        ('Pod "a" is invalid: spec.containers[0].env[0].value: "hunter2"', ""),
        ('pods "a" is forbidden: exceeded quota: q, requested: pods=1', "exceeded quota: q, requested: pods=1"),
    ],
)
def test_a_message_is_kept_only_as_far_as_it_holds_no_secret(message, kept):
    assert without_secrets(message) == without_secrets(kept) == kept
