import pytest

from tests.support.checking import findings
from tests.support.objects import deployment, expr, pod, repels, required, term
from webhook import engine
from webhook.model.kinds import BUILTIN, group_kind
from webhook.model.labels import HOSTNAME, REGION, ZONE
from webhook.model.sites import REQUIRED
from webhook.policy import parse_policy
from webhook.policy.exemptions import Actor

RULE = "anti-affinity-all-namespaces"
REPLICA_SETS = "system:serviceaccount:kube-system:replicaset-controller"


def fences(*keys, app="web"):
    terms = [repels(app, key, namespaceSelector={})["podAntiAffinity"][REQUIRED][0] for key in keys]
    return {"podAntiAffinity": {REQUIRED: terms}}


def severities(obj, policy=None, *, user="alice", groups=(), namespace="shop", old=None):
    context = engine.Context(namespace, Actor(user, groups), old=old)
    return [f.severity for f in engine.evaluate(obj, BUILTIN[group_kind(obj)], parse_policy(policy), context)]


@pytest.mark.parametrize(
    ("mode", "expected"), [("warning", ["warning"]), ("audit", ["audit"]), ("off", []), (False, [])]
)
def test_modes(mode, expected):
    assert severities(pod(affinity=fences(ZONE)), {"rules": {RULE: mode}}) == expected


@pytest.mark.parametrize(
    ("exemption", "covered"),
    [
        ({"namespaces": ["sh*"]}, True),
        ({"namespaces": ["sho"]}, False),
        ({"namespaces": ["shop"], "rules": ["toleration-invalid"]}, False),
        ({"users": ["alice"], "rules": [RULE]}, True),
        ({"users": ["bob"], "groups": ["ops"]}, True),
        ({"users": ["alice"], "namespaces": ["other"]}, False),
    ],
)
def test_exemptions(exemption, covered):
    policy = {"exemptions": [{**exemption, "reason": "why"}]}
    assert severities(pod(affinity=fences(ZONE)), policy, groups=("ops",)) == ["exempt" if covered else "error"]


def lowering(*modes):
    return [{"namespaces": ["shop"], "reason": "why", **({"mode": mode} if mode else {})} for mode in modes]


ROLL_OUT = {
    "the policy's mode lowers a rule": ({"mode": "warning"}, ["warning"]),
    "even one that is set to error": ({"mode": "audit", "rules": {RULE: "error"}}, ["audit"]),
    "and raises none": ({"mode": "warning", "rules": {RULE: "audit"}}, ["audit"]),
    "nor turns one on": ({"mode": "warning", "rules": {RULE: "off"}}, []),
    "an exemption's mode lowers a rule": ({"exemptions": lowering("warning")}, ["warning"]),
    "and raises none either": ({"mode": "audit", "exemptions": lowering("warning")}, ["audit"]),
    "the mildest exemption counts": ({"exemptions": lowering("warning", "audit", "warning")}, ["audit"]),
    "and one with no mode is the mildest": ({"exemptions": lowering(None, "audit")}, ["exempt"]),
}


@pytest.mark.parametrize(("policy", "expected"), ROLL_OUT.values(), ids=ROLL_OUT)
def test_modes_for_a_roll_out(policy, expected):
    assert severities(pod(affinity=fences(ZONE)), policy) == expected
    checked = findings(pod(affinity=fences(ZONE), namespace="shop"), policy=policy)
    assert [finding.severity for finding in checked] == [entry for entry in expected if entry == "warning"]


def test_the_checker_adds_the_help_address_to_errors_alone():
    obj = pod(affinity=fences(ZONE), nodeSelector={"beta.kubernetes.io/os": "linux"})
    found = findings(obj, policy={"helpUrl": "https://example.com/help"})
    assert {f.severity: f.remedy.endswith(" https://example.com/help") for f in found} == {
        "error": True,
        "warning": False,
    }


@pytest.mark.parametrize(
    ("before", "after", "expected"),
    [
        (fences(ZONE), fences(ZONE), ["warning"]),
        (fences(ZONE), fences(HOSTNAME, ZONE, app="renamed"), ["warning"]),
        (fences(ZONE), fences(REGION), ["error"]),
        (fences(ZONE), fences(REGION, ZONE), ["error", "warning"]),
        (fences(ZONE), fences(ZONE, ZONE), ["warning", "error"]),
        (repels("web", ZONE), fences(ZONE), ["error"]),
        (required(term(expr("a", "Lt", "0"))), required(term(expr("b", "Exists"), expr("a", "Lt", "0"))), ["warning"]),
        (
            required(term(expr("a", "Lt", "0")), term(expr("b", "Exists"))),
            required(term(expr("a", "Lt", "0"))),
            ["error"],
        ),
        (
            required(term(expr("a", "In", "x y"))),
            required(term(expr("a", "In", "ok", "x y", "y z"))),
            ["warning", "error"],
        ),
    ],
)
def test_an_update_is_denied_only_for_what_it_adds(before, after, expected):
    assert severities(deployment(affinity=after, replicas=9), old=deployment(affinity=before)) == expected


@pytest.mark.parametrize(
    ("user", "owner", "policy", "expected"),
    [
        (REPLICA_SETS, "ReplicaSet", None, "warning"),
        ("system:kube-controller-manager", "Job", None, "warning"),
        (REPLICA_SETS, "ReplicaSet", {"controllerChildren": "deny"}, "error"),
        ("alice", "ReplicaSet", None, "error"),
        ("system:serviceaccount:shop:replicaset-controller", "ReplicaSet", None, "error"),
        ("system:serviceaccount:kube-system:some-operator", "ReplicaSet", None, "error"),
        (REPLICA_SETS, "Unchecked", None, "error"),
    ],
)
def test_a_controllers_child_is_judged_by_who_creates_it(user, owner, policy, expected):
    child = pod(affinity=fences(ZONE))
    child["metadata"]["ownerReferences"] = [{"kind": owner, "controller": True}]
    assert severities(child, policy, user=user) == [expected]
