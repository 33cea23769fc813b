import pytest

from tests.support.checking import findings, resource
from tests.support.objects import expr, required, term
from tests.support.process import ROOT
from webhook.policy import parse_policy, require_known_rules
from webhook.policy.schema import PolicyError
from webhook.policy_file import load_policy
from webhook.rules.catalog import RULES

WIDGET = {"group": "example.com", "kind": "Widget", "plural": "widgets", "paths": {"spec.template.spec": "podSpec"}}
HDD = required(term(expr("disk", "In", "hdd")))


def rules(path, value, **entry):
    policy = {"customResources": [{**WIDGET, **entry}]}
    return [finding.rule for finding in findings(resource("example.com", "Widget", path, value), policy=policy)]


@pytest.mark.parametrize(
    ("path", "type_", "value", "rule"),
    [
        ("spec.pods[*].spec", "podSpec", {"nodeSelector": {"a": 1}}, "node-selector-invalid"),
        ("spec.pods[*].spec", "podSpec", {"nodeselector": {"a": "b"}}, "misplaced-field"),
        ("spec.roles.*.where", "affinity", required(), "node-selector-invalid"),
        ("spec.roles.*", "nodeSelector", {"a": 1}, "node-selector-invalid"),
        ("spec.nodes", "nodeAffinity", required()["nodeAffinity"], "node-selector-invalid"),
        ("spec.terms[*]", "nodeSelectorTerm", term(expr("a", "In")), "node-selector-invalid"),
        ("spec.apart", "podAntiAffinity", [], "pod-affinity-invalid"),
        ("spec.spread", "topologySpreadConstraints", {}, "topology-spread-invalid"),
        ("tolerate", "tolerations", [{}], "toleration-invalid"),
    ],
)
def test_a_users_own_kind(path, type_, value, rule):
    assert rules(path, value, paths={path: type_}) == [rule]


def test_fields_side_by_side_are_judged_together():
    paths = {"spec.affinity": "affinity", "spec.nodes": "nodeSelector"}
    assert rules("spec", {"affinity": HDD, "nodes": {"disk": "ssd"}}, paths=paths) == ["node-selector-unsatisfiable"]


def test_fields_that_the_user_did_not_list_are_the_operators_own():
    assert rules("spec", {"affinity": HDD, "template": {"spec": {}}}) == []
    assert rules("spec", {"nodeAffinity": {"a": 1}, "affinity": HDD}, paths={"spec.affinity": "affinity"}) == []


def test_a_users_placeholder():
    value = {"nodeSelector": {"a": "${zone}"}}
    assert rules("spec.template.spec", value) == ["node-selector-invalid"]
    assert rules("spec.template.spec", value, placeholder=r"\$\{\w+\}") == []


def test_paths_are_added_to_a_shipped_kind_and_none_twice():
    paths = {"spec.extra": "nodeSelector", "spec.template.spec": "podSpec"}
    policy = {"customResources": [{"group": "argoproj.io", "kind": "Rollout", "plural": "rollouts", "paths": paths}]}
    spec = {"extra": {"a": 1}, "template": {"spec": {"nodeSelector": {"b": 1}}}}
    found = findings(resource("argoproj.io", "Rollout", "spec", spec), policy=policy)
    assert [finding.field for finding in found] == ["spec.extra.a", "spec.template.spec.nodeSelector.b"]


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({"plural": None}, "plural: is required"),
        ({"plural": "Widgets"}, "lowercase"),
        ({"group": "example.com/v1"}, "no version"),
        ({"group": "apps"}, "not a group"),
        ({"kind": "A b"}, "not a kind"),
        ({"paths": ["spec"]}, "must map each path"),
        ({"paths": {"spec.pods[0]": "podSpec"}}, "not a path"),
        ({"paths": {"spec": "PodSpec"}}, "did you mean podSpec"),
        ({"paths": {"spec": None}}, "is required"),
        ({"placeholder": "("}, "not a regular expression"),
        ({"placeholder": "{"}, "also matches ordinary values"),
        ({"scope": "cluster"}, "did you mean Cluster"),
        ({"group": "argoproj.io", "kind": "Rollout"}, "is rollouts"),
    ],
)
def test_a_bad_custom_resource_is_refused(change, words):
    with pytest.raises(PolicyError, match=rf"customResources\[0\].*{words}"):
        parse_policy({"customResources": [{**WIDGET, **change}]})


@pytest.mark.parametrize(
    ("ignore", "words"),
    [
        ({"files": ["a"]}, "reason: is required"),
        ({"reason": "a"}, "files: is required"),
        ({"files": "a", "reason": "a"}, "must be a list"),
        ({"files": ["a"], "reason": "a", "rules": []}, "is empty"),
        ({"files": ["a"], "reason": "a", "rules": ["misplaced"]}, "did you mean misplaced-field"),
    ],
)
def test_a_bad_ignore_is_refused(ignore, words):
    with pytest.raises(PolicyError, match=words):
        require_known_rules(parse_policy({"ignores": [ignore]}), RULES)


def test_the_stored_format_opens():
    manifests = load_policy(str(ROOT / "tests/formats/policy-manifests-0.1.yaml")).manifests
    widget = manifests.kinds["example.com", "Widget"]
    assert (widget.plural, widget.namespaced, len(widget.locations)) == ("widgets", False, 2)
    assert manifests.ignores == ((("examples",), ("node-selector-invalid",), "placeholders for the reader"),)


@pytest.mark.parametrize(
    ("render", "words"),
    [
        ({"chart": []}, "did you mean charts"),
        ({"charts": [{"values": ["a"]}]}, r"charts\[0\].path: is required"),
        ({"charts": [{"path": "a", "values": "b"}]}, "must be a list"),
        ({"charts": [{"path": "a", "namespace": "A b"}]}, "not a valid namespace"),
        ({"variables": ["A"]}, "must map each name"),
        ({"variables": {"${A}": "b"}}, "is not a name"),
        ({"variables": {"A": True}}, "quote it"),
        ({"timeoutSeconds": 0}, "from 1 to 3600"),
    ],
)
def test_a_bad_render_is_refused(render, words):
    with pytest.raises(PolicyError, match=words):
        parse_policy({"render": render})


def test_the_stored_render_opens():
    render = load_policy(str(ROOT / "tests/formats/policy-render-0.2.yaml")).manifests.render
    chart = ("charts/api", ("env/common.yaml", "env/prod.yaml"), "shop", "api")
    assert render == ((chart,), {"ZONE": "eu-west-1a", "REPLICAS": 3}, 120)
