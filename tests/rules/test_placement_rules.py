"""Each row is an input and exactly what it draws. The `*-invalid` rules also meet the real API server in e2e/."""

import json

import pytest

from tests.support.objects import deployment, expr, pod, pod_spec, preferred, repels, required, term, volume
from tests.support.placement_fuzz import KINDS, workload
from webhook import engine
from webhook.model.kinds import group_kind
from webhook.model.labels import BETA_ZONE, HOSTNAME, LEGACY_AFFINITY, NAMESPACE_NAME, ZONE
from webhook.model.sites import PREFERRED, REQUIRED
from webhook.policy import Policy, parse_policy
from webhook.rules.catalog import RULES

TERMS = f"spec.affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms"
PREFERENCE = f"spec.affinity.nodeAffinity.{PREFERRED}[0].preference"
ANTI = f"spec.affinity.podAntiAffinity.{REQUIRED}[0]"
VOLUME_TERMS = "spec.nodeAffinity.required.nodeSelectorTerms"
SOUND = term(expr("disk", "In", "ssd"))


def findings(obj, policy=None):
    policy = policy or Policy()
    return engine.evaluate(obj, policy.manifests.kinds[group_kind(obj)], policy, engine.Context())


def names(*requirements):
    return {"matchFields": [expr("metadata.name", *requirement) for requirement in requirements]}


def needs(*terms, **spec):
    return pod(affinity=required(*terms), **spec)


def fence(selector, key=ZONE, **more):
    return pod(affinity=repels("web", key, namespaceSelector=selector, **more))


def annotated(value):
    obj = pod()
    obj["metadata"]["annotations"] = {LEGACY_AFFINITY: value}
    return obj


UNSATISFIABLE = [("node-selector-unsatisfiable", "error", f"{TERMS}[0]")]
FENCE = [("anti-affinity-all-namespaces", "error", f"{ANTI}.topologyKey")]
UNPARSABLE = f"{PREFERENCE}.matchExpressions[0].values[0]"
BAD_PREFERENCE = preferred(term(expr("cores", "Gt", "abc")))
SPREAD = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule"}


def dead(index):
    return "node-selector-dead-term", "warning", f"{TERMS}[{index}]"


def invalid(field):
    return "node-selector-invalid", "error", field


ROWS = {
    "no placement": (pod(), []),
    "a daemon pod's name term": (needs(names(("In", "n1"))), []),
    "every fault of a field requirement": (
        needs({"matchFields": [expr("spec.x", "Exists"), expr("metadata.name", "In", "a", "B")]}),
        [
            invalid(f"{TERMS}[0].matchFields[0].key"),
            invalid(f"{TERMS}[0].matchFields[0].operator"),
            invalid(f"{TERMS}[0].matchFields[1].values"),
            invalid(f"{TERMS}[0].matchFields[1].values[1]"),
        ],
    ),
    "no terms": (needs(), [invalid(TERMS)]),
    "an unquoted boolean": (pod(nodeSelector={"gpu": True}), [invalid("spec.nodeSelector.gpu")]),
    "a spec that is no mapping": ({**pod(), "spec": "x"}, [invalid("spec")]),
    "an empty topology key": (
        pod(affinity=repels("a", "")),
        [("pod-affinity-invalid", "error", f"{ANTI}.topologyKey")],
    ),
    "no skew": (
        pod(topologySpreadConstraints=[{**SPREAD, "maxSkew": 0}]),
        [("topology-spread-invalid", "error", "spec.topologySpreadConstraints[0].maxSkew")],
    ),
    "a toleration of nothing": (
        pod(tolerations=[{}]),
        [("toleration-invalid", "error", "spec.tolerations[0].operator")],
    ),
    "disjoint sets": (needs(term(expr("a", "In", "1"), expr("a", "In", "2"))), UNSATISFIABLE),
    "overlapping sets": (needs(term(expr("a", "In", "1", "2"), expr("a", "In", "2"))), []),
    "In emptied by NotIn": (needs(term(expr("a", "In", "1"), expr("a", "NotIn", "1", "2"))), UNSATISFIABLE),
    "Exists with DoesNotExist": (needs(term(expr("a", "Exists"), expr("a", "DoesNotExist"))), UNSATISFIABLE),
    "NotIn with DoesNotExist": (needs(term(expr("a", "NotIn", "1"), expr("a", "DoesNotExist"))), []),
    "an empty range": (needs(term(expr("a", "Gt", "4"), expr("a", "Lt", "5"))), UNSATISFIABLE),
    "05 is in range": (needs(term(expr("a", "Gt", "4"), expr("a", "Lt", "6"), expr("a", "NotIn", "5"))), []),
    "no label is negative": (needs(term(expr("a", "Lt", "0"))), UNSATISFIABLE),
    "a bound that only Python reads": (needs(term(expr("a", "Gt", "1_0"))), UNSATISFIABLE),
    "two names": (needs(names(("In", "a"), ("In", "b"))), UNSATISFIABLE),
    "two names excluded": (needs(names(("NotIn", "a"), ("NotIn", "b"))), []),
    "a clash with nodeSelector": (needs(SOUND, nodeSelector={"disk": "hdd"}), UNSATISFIABLE),
    "the only term is empty": (needs({}), [dead(0)]),
    "an empty and a sound term": (needs(SOUND, None), [dead(1)]),
    "an unparsable and a sound term": (needs(term(expr("a", "Gt", "x")), SOUND), [dead(0)]),
    "an impossible and an empty term": (needs(term(expr("a", "Lt", "0")), {}), [*UNSATISFIABLE, dead(1)]),
    "an invalid term hides no other": (
        needs(term(expr("a", "in", "x")), term(expr("a", "Lt", "0"))),
        [invalid(f"{TERMS}[0].matchExpressions[0].operator"), dead(1)],
    ),
    "ORed exclusions": (
        needs(term(expr("a", "NotIn", "1")), term(expr("a", "NotIn", "2"))),
        [("node-selector-excludes-nothing", "warning", f"{TERMS}[1]")],
    ),
    "ORed exclusions that overlap": (needs(term(expr("a", "NotIn", "1")), term(expr("a", "NotIn", "1", "2"))), []),
    "a preferred bound": (pod(affinity=BAD_PREFERENCE), [("preferred-term-unparsable", "error", UNPARSABLE)]),
    "a preferred value": (
        pod(affinity=preferred(term(expr("a", "In", "a b")))),
        [("preferred-term-unparsable", "error", UNPARSABLE)],
    ),
    "a preferred bound on a pinned pod": (
        pod(affinity={"nodeAffinity": BAD_PREFERENCE["nodeAffinity"] | required(names(("In", "n1")))["nodeAffinity"]}),
        [("preferred-term-unparsable", "warning", UNPARSABLE)],
    ),
    "a preferred bound on a DaemonSet": (
        workload("DaemonSet", pod_spec(affinity=BAD_PREFERENCE), {"app": "web"}),
        [("preferred-term-unparsable", "warning", UNPARSABLE.replace("spec.", "spec.template.spec.", 1))],
    ),
    "all namespaces": (fence({}), FENCE),
    "all namespaces, beside named ones": (fence({}, namespaces=["a"]), FENCE),
    "empty matchLabels": (fence({"matchLabels": {}, "matchExpressions": None}), FENCE),
    "all but one": (fence(term(expr(NAMESPACE_NAME, "NotIn", "kube-system"))), FENCE),
    "all that have a name": (fence(term(expr(NAMESPACE_NAME, "Exists"), expr("x", "DoesNotExist"))), FENCE),
    "all that have no name": (fence(term(expr(NAMESPACE_NAME, "DoesNotExist"))), []),
    "those with a label": (fence(term(expr("team", "Exists"), expr("x", "NotIn", "y"))), []),
    "a team's": (fence({"matchLabels": {"team": "a"}}), []),
    "its own": (fence(None, namespaces=[]), []),
    "all namespaces on one node": (fence({}, HOSTNAME), []),
    "all namespaces, preferred": (
        pod(
            affinity={
                "podAntiAffinity": {
                    PREFERRED: [{"weight": 1, "podAffinityTerm": {"topologyKey": ZONE, "namespaceSelector": {}}}]
                }
            }
        ),
        [],
    ),
    "a pod's label key clash": (
        pod(affinity=repels("web", HOSTNAME, matchLabelKeys=["app"])),
        [("pod-affinity-invalid", "error", f"{ANTI}[0]")],
    ),
    "a template's label key clash": (
        deployment(affinity=repels("web", HOSTNAME, matchLabelKeys=["app"])),
        [("match-label-keys-clash", "warning", f"spec.template.{ANTI}.matchLabelKeys[0]")],
    ),
    "beta keys": (
        pod(nodeSelector={"beta.kubernetes.io/os": "linux"}, affinity=repels("a", BETA_ZONE)),
        [
            ("deprecated-topology-label", "warning", "spec.nodeSelector.beta.kubernetes.io/os"),
            ("deprecated-topology-label", "warning", f"{ANTI}.topologyKey"),
        ],
    ),
    "a value that the label never has": (
        pod(nodeSelector={"kubernetes.io/arch": "x86_64"}),
        [("well-known-label-misspelt", "warning", "spec.nodeSelector.kubernetes.io/arch")],
    ),
    "beta or GA": (needs(term(expr(BETA_ZONE, "In", "a")), term(expr(ZONE, "In", "a"))), []),
    "the old annotation": (
        annotated("{"),
        [("legacy-affinity-annotation", "warning", f"metadata.annotations.{LEGACY_AFFINITY}")],
    ),
    "a volume's names pin nothing, and so cannot clash": (
        volume(terms=[names(("In", "a"), ("In", "b"))]),
        [("volume-match-fields-ignored", "warning", f"{VOLUME_TERMS}[0].matchFields")],
    ),
    "a volume in the wrong zone": (
        volume(labels={ZONE: "a"}, terms=[term(expr(ZONE, "In", "b"))]),
        [("volume-topology-conflict", "error", "spec.nodeAffinity")],
    ),
    "every taint": (
        pod(tolerations=[{"operator": "Exists"}]),
        [("tolerates-cordon", "warning", "spec.tolerations[0]")],
    ),
    "a Rollout": (
        {**deployment(affinity=required()), "apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"},
        [invalid(f"spec.template.{TERMS}")],
    ),
}


@pytest.mark.parametrize(("obj", "expected"), ROWS.values(), ids=ROWS)
def test_findings(obj, expected):
    assert [(f.rule, f.severity, f.field) for f in findings(obj)] == expected


def test_every_rule_has_a_row():
    by_version = {"field-dropped"}  # in test_versions.py
    with_rows = {rule for _, expected in ROWS.values() for rule, _, _ in expected}
    assert with_rows | by_version == {name for name, rule in RULES.items() if rule.on_site}


@pytest.mark.parametrize("kind", sorted(set(KINDS) - {"PersistentVolume"}))
def test_every_workload_kind_is_read(kind):
    obj = workload(kind, pod_spec(affinity=repels("web", ZONE, namespaceSelector={})), {"app": "web"})
    assert [f.rule for f in findings(obj)] == ["anti-affinity-all-namespaces"]


@pytest.mark.parametrize("values", [("a", "b"), ("a, b",)])
def test_several_names_become_one_term_each(values):
    (finding,) = findings(needs(names(("In", *values))))
    assert "node field selector" in finding.message
    assert json.loads(finding.remedy.split("nodeSelectorTerms: ")[1]) == [names(("In", "a")), names(("In", "b"))]


def test_several_excluded_names_stay_in_one_term():
    (finding,) = findings(needs(names(("NotIn", "a", "b"))))
    assert {"matchFields": json.loads(finding.remedy.split("matchFields: ")[1])} == names(
        ("NotIn", "a"), ("NotIn", "b")
    )


@pytest.mark.parametrize(
    ("old", "new", "verdict"),
    [
        (repels("a", ZONE, namespaces=[]), repels("a", ZONE, namespaceSelector={}), "denied by anti-affinity-all"),
        (repels("a", HOSTNAME, namespaces=[]), repels("a", HOSTNAME, namespaceSelector={}), "admitted"),
        (repels("a", ZONE), repels("a", ZONE), "admitted"),
    ],
)
def test_the_old_annotation_is_converted(old, new, verdict):
    (finding,) = findings(annotated(json.dumps(old)))
    assert f"would be {verdict}" in finding.remedy
    assert json.loads(finding.remedy.split("spec.affinity: ")[1]) == new


def test_node_topology_keys_replace_the_default():
    policy = parse_policy({"nodeTopologyKeys": ["example.com/host"]})
    assert not findings(fence({}, "example.com/host"), policy)
    assert findings(fence({}, HOSTNAME), policy)
