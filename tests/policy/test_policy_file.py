import pytest

from tests.support.process import ROOT
from webhook.policy import Policy
from webhook.policy.schema import PolicyError
from webhook.policy_file import load_policy, policy_from
from webhook.rules.catalog import RULES

RELEASED = ROOT / "tests/formats/policy-0.1.yaml"


def test_a_released_policy_file_opens_whole():
    policy = load_policy(str(RELEASED))
    assert [RULES[f"{name}-invalid"].mode_in(policy) for name in ("toleration", "pod-affinity")] == ["off", "audit"]
    assert policy.node_topology_keys == ("kubernetes.io/hostname", "example.com/chassis")
    assert [tuple(exemption) for exemption in policy.exemptions] == [
        ("owns its own node pool", ("anti-affinity-all-namespaces",), ("batch-*",), (), (), "exempt", ()),
        ("break glass", (), (), ("alice",), ("system:masters",), "exempt", ()),
    ]
    assert (policy.strict_controllers, policy.volumes.beta_keys) == (True, True)
    assert policy.volumes.spread_classes == ("local-pool",)
    assert (policy.scheduling.hard_pod_affinity_weight, policy.scheduling.warn_at_admission) == (10, True)


def test_the_released_keys_for_a_roll_out_open_whole():
    policy = load_policy(str(RELEASED.with_name("policy-rollout-0.2.yaml")))
    modes = {name: rule.mode_in(policy) for name, rule in RULES.items()}
    assert (set(modes.values()), modes["toleration-invalid"]) == ({"warning", "audit"}, "audit")
    assert (policy.exemptions[0].mode, policy.help_url) == ("audit", "https://wiki.example.com/placement")


def test_a_namespace_selector_opens_whole():
    (exemption,) = load_policy(str(RELEASED.with_name("policy-3.yaml"))).exemptions
    assert list(map(str, exemption.namespace_selector)) == [
        "example.com/tier In [batch]",
        "example.com/team In [data, ml]",
        "example.com/shared DoesNotExist",
    ]


def test_the_age_of_snapshots_opens():
    assert load_policy(str(RELEASED.with_name("policy-3.yaml"))).scheduling.max_snapshot_age_days == 7


def test_the_third_samples_clusters_open_whole():
    (cluster,) = load_policy(str(RELEASED.with_name("policy-3.yaml"))).clusters
    assert (cluster.name, cluster.snapshot) == ("prod", "clusters/prod.json")
    assert list(cluster.paths) == ["apps/*/overlays/prod", "platform/prod"]


def test_released_node_pools_open_whole():
    scheduling = load_policy(str(RELEASED.with_name("policy-node-pools-0.1.yaml"))).scheduling
    (pool,) = scheduling.node_pools
    assert (scheduling.budget_milliseconds, scheduling.extended_resource_toleration) == (50, True)
    assert (len(pool.labels), len(pool.taints), len(pool.allocatable), pool.max_nodes) == (2, 1, 2, 4)


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_from_windows(encoding):
    assert policy_from(RELEASED.read_text().replace("\n", "\r\n").encode(encoding), "p") == load_policy(str(RELEASED))


@pytest.mark.parametrize("text", ["", "# nothing\n", "{}", "---\nrules:\n---\n"])
def test_an_empty_file_is_the_defaults(text):
    assert policy_from(text.encode(), "p") == Policy()


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("rule: {}", 'unknown key "rule"; did you mean rules?'),
        ("rules: {toleration-invalide: error}", "did you mean toleration-invalid?"),
        ("rules: {toleration-invalid: warn}", "did you mean warning?"),
        ("rules: {toleration-invalid: on}", "unknown value true"),
        ("rules: {toleration-invalid: }", "needs a mode"),
        ("rules: {}\nrules: {}", 'line 2: key "rules" appears twice'),
        ("rules: {}\n---\nrules: {}", "line 3: a second YAML document"),
        ("- a", "must be a mapping"),
        ("rules: [", "line 1: not valid YAML"),
        ("a: \xff", "UTF-8"),
        ("[" * 5000, "nested too deeply"),
        ("rules: &a {x: *a}", "expands to more than"),
        ("nodeTopologyKeys: hostname", "nodeTopologyKeys: must be a list"),
        ("nodeTopologyKeys: [a b]", "not a label key"),
        ("exemptions: [{namespaces: [a]}]", "exemptions[0].reason: is required"),
        ("mode: off", "mode: unknown value false"),
        ("helpUrl: wiki.example.com", 'helpUrl: "wiki.example.com" is not an http://'),
        ('helpUrl: "https://a/\\n"', "is not an http://"),
        ("exemptions: [{reason: x, users: [a], mode: error}]", "exemptions[0].mode: unknown value"),
        ("exemptions: [{reason: x, users: [a], mode: }]", "needs a mode: warning or audit"),
        ("exemptions: [{reason: x, namespaceSelector: }]", "namespaceSelector: is empty, and would select every"),
        ("exemptions: [{reason: x, users: [a], namespaceSelector: {matchLabels: {}}}]", "namespaceSelector: is empty"),
        ("exemptions: [{reason: x, namespaceSelector: {tier: batch}}]", 'namespaceSelector: unknown key "tier"'),
        ("exemptions: [{reason: x, namespaceSelector: {matchLabels: {a: true}}}]", "not true; put it in quotes"),
        ("exemptions: [{reason: x, namespaceSelector: {matchLabels: {a b: c}}}]", '"a b" is not a label key'),
        ("exemptions: [{reason: x, namespaceSelector: {matchExpressions: [{key: a}]}}]", "operator: is required"),
        (
            "exemptions: [{reason: x, namespaceSelector: {matchExpressions: [{key: a, operator: NotIn}]}}]",
            "NotIn needs",
        ),
        ("exemptions: [{reason: x}]", "needs namespaces, users or groups"),
        ("exemptions: [{reason: x, users: [a], namespaces: []}]", "namespaces: is empty"),
        ("exemptions: [{reason: x, users: [a], rules: [nope]}]", 'unknown rule "nope"'),
    ],
    ids=lambda value: value[:40],
)
def test_a_mistake_is_named(text, cause):
    with pytest.raises(PolicyError, match=r"policy file p\.yaml") as raised:
        policy_from(text.encode("latin-1"), "p.yaml")
    assert cause in str(raised.value)
