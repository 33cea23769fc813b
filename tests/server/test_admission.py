"""Reviews in, answers out, through the Flask app."""

import copy
import json
import random

import pytest

from tests.support.objects import claim, deployment, expr, patched, pod, repels, required, review, term, volume
from tests.support.placement_fuzz import Fuzzer
from tests.support.storage import ebs_volume
from webhook import engine
from webhook.model.labels import BETA_ZONE, LEGACY_AFFINITY, REGION, ZONE
from webhook.server import review as decoding
from webhook.server.app import create_app
from webhook.server.service import Service
from webhook.server.settings import Settings

HARMFUL = pod(affinity=repels("web", ZONE, namespaceSelector={}))
ROUTES = ("/validate", "/mutate", "/admit")


@pytest.fixture(scope="module")
def client():
    return create_app(Service(Settings())).test_client()


def answer(client, route, obj, **request):
    reply = client.post(route, json=review(obj, **request))
    assert reply.status_code == 200, reply.text
    return reply.json["response"]


@pytest.mark.parametrize("version", ["v1", "v1beta1"])
def test_the_answer_is_in_the_version_of_the_question(client, version):
    assert client.post("/validate", json=review(pod(), version=version)).json == {
        "apiVersion": f"admission.k8s.io/{version}",
        "kind": "AdmissionReview",
        "response": {"uid": "uid-1", "allowed": True},
    }


def test_tolerating_the_cordon_draws_a_warning_but_not_for_a_static_pod(client):
    tolerant = pod(tolerations=[{"operator": "Exists"}])
    assert "tolerates-cordon" in answer(client, "/validate", deployment(**tolerant["spec"]))["warnings"][0]
    tolerant["metadata"]["annotations"] = {"kubernetes.io/config.mirror": "1"}
    assert "warnings" not in answer(client, "/validate", tolerant)


def test_a_denial_names_the_rule_the_field_the_value_and_the_remedy(client):
    response = answer(client, "/validate", HARMFUL)
    assert (response["allowed"], response["status"]["code"]) == (False, 403)
    for part in ("[anti-affinity-all-namespaces]", "Execution[0].topologyKey", ZONE, "Fix: Remove namespaceSelector"):
        assert part in response["status"]["message"]


def test_warnings_stay_on_one_line_and_within_the_api_servers_budget(client):
    obj = pod(affinity=required(*[{}] * 100))
    obj["metadata"]["annotations"] = {LEGACY_AFFINITY: "\x1b[31m\n"}
    warnings = answer(client, "/validate", obj)["warnings"]
    assert sum(map(len, warnings)) <= 4096
    assert warnings[-1].startswith(f"berth: and {101 - len(warnings[:-1])} more")
    del obj["spec"]["affinity"]
    (warning,) = answer(client, "/validate", obj)["warnings"]
    assert warning.isprintable()


@pytest.mark.parametrize(
    "request_fields",
    [
        {"operation": "DELETE", "object": None, "oldObject": HARMFUL},
        {"subResource": "status"},
        {"operation": "CONNECT"},
    ],
)
def test_what_writes_no_spec_is_allowed_unpatched(client, request_fields):
    for route in ROUTES:
        assert answer(client, route, HARMFUL, **request_fields) == {"uid": "uid-1", "allowed": True}


def test_admit_patches_volumes_only(client):
    disk = ebs_volume(labels={BETA_ZONE: "a"})
    stored = ebs_volume(labels={BETA_ZONE: "a", ZONE: "a"}, terms=[term(expr(ZONE, "In", "a"))])
    assert patched(disk, answer(client, "/admit", disk, dryRun=True)) == stored
    assert "patch" not in answer(client, "/admit", stored)
    assert answer(client, "/admit", claim()) == {"uid": "uid-1", "allowed": True}


def test_mutate_leaves_invalid_values_to_the_api_server_and_refuses_wrong_types(client):
    assert answer(client, "/mutate", volume(labels={ZONE: "a"}, terms=[term(expr("", "Near"))]))["allowed"]
    refusal = answer(client, "/mutate", volume(labels={ZONE: "a"}, terms="all"))["status"]["message"]
    assert "nodeSelectorTerms: must be a list" in refusal


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        (b"", "truncated"),
        (b"<xml/>", "malformed"),
        (b'{"apiVersion": "\xff"}', "not a valid AdmissionReview"),
        (b"[]", "Expected `object`"),
        ({**review(pod()), "request": None}, "$.request"),
        ({**review(pod()), "kind": "Pod"}, "expected an AdmissionReview"),
        (review(pod(), version="v2"), "admission.k8s.io/v2"),
        (review(pod(), uid=""), "uid is empty"),
        (review(pod(), uid=5), "$.request.uid"),
        (review(pod(), object=None), "object is null"),
        (review(pod(), object=[]), "$.request.object"),
        (review(pod(), operation="UPDATE"), "oldObject is null"),
        (review(pod(), operation="create"), "is not one of"),
        (b'{"x":' + b"[" * 100_000, "nested too deeply"),
    ],
    ids=range(14),
)
def test_bad_input_is_a_400_that_names_the_cause(client, body, cause):
    for route in ROUTES:
        reply = client.post(route, data=body if isinstance(body, bytes) else json.dumps(body))
        assert (reply.status_code, cause in reply.json["error"]) == (400, True), reply.text


@pytest.mark.parametrize("depth", [*range(900, 1000, 7), 20_000])
def test_deep_nesting_is_denied_so_that_failing_open_is_no_way_round(client, depth):
    body = json.dumps(review(pod(nodeSelector={"a": "@"}))).replace('"@"', "[" * depth + "]" * depth)
    assert client.post("/validate", data=body).json["response"]["allowed"] is False


def test_a_policy_file_that_is_being_written_is_not_adopted(tmp_path):
    path = tmp_path / "policy.yaml"
    path.write_text("controllerChildren: deny")
    service = Service(Settings(policy=str(path)))
    path.write_text("")
    service.tick()
    assert service.policy.strict_controllers
    service.tick()
    assert not service.policy.strict_controllers


def test_other_routes_and_methods(client):
    assert [client.get(path).status_code for path in ("/healthz", "/readyz", "/validate", "/x")] == [200, 200, 405, 404]


def test_decoding_only_placement_loses_no_finding():
    fuzzer, policy, flagged = Fuzzer(2), Service(Settings()).policy, 0
    for _ in range(1000):
        body = json.dumps(review(fuzzer.object())).encode()
        part, whole = (decoding.parse(body, 0, whole=flag) for flag in (False, True))
        kind = policy.manifests.kinds[whole.group_kind]
        expected = list(engine.problems(whole.object, kind, policy))
        assert list(engine.problems(part.object, kind, policy)) == expected
        flagged += bool(expected)
    assert flagged > 300


JUNK = [
    None,
    True,
    -1,
    1e300,
    10**30,
    "",
    "a__b",
    "\x00\n\u202e",
    "~/" * 200,
    [],
    [None],
    [[]],
    {},
    {"": {}},
    {"key": []},
]


def damage(value, chance):
    if chance.random() < 0.02:
        return copy.deepcopy(chance.choice(JUNK))
    if isinstance(value, dict):
        return {key: damage(item, chance) for key, item in value.items() if chance.random() > 0.01}
    return [damage(item, chance) for item in value] if isinstance(value, list) else value


@pytest.mark.slow
def test_fuzzed_reviews_draw_no_5xx_and_every_patch_applies(client):
    fuzzer, chance, outcomes = Fuzzer(3), random.Random(3), set()
    disk = {"awsElasticBlockStore": {"volumeID": "vol-1"}}
    for _ in range(2500):
        obj = fuzzer.object()
        if chance.random() < 0.4:
            terms = chance.choice([None, [fuzzer.node_term()], [term(expr(ZONE, "In", "a", "b")), {}]])
            obj = volume(labels={BETA_ZONE: "a__c", REGION: "r"}, terms=terms, source=disk)
        elif chance.random() < 0.1:
            obj = deployment()
            legacy = json.dumps(damage({"podAntiAffinity": fuzzer.pod_affinity()}, chance))
            obj["spec"]["template"]["metadata"]["annotations"] = {LEGACY_AFFINITY: legacy}
        sent = damage(review(obj, old=chance.choice([None, None, obj])), chance)
        for route in ("/validate", "/mutate"):
            reply = client.post(route, data=json.dumps(sent))
            assert reply.status_code in (200, 400), json.dumps(sent)
            response = reply.json.get("response", {})
            outcomes.add("patched" if "patch" in response else response.get("allowed"))
            if "patch" in response:
                again = {**sent, "request": {**sent["request"], "object": patched(sent["request"]["object"], response)}}
                assert "patch" not in client.post(route, json=again).json["response"]
    assert outcomes == {"patched", True, False, None}
