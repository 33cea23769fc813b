"""deploy/ and `berth manifests` are one install."""

import io
import json
import subprocess
from contextlib import redirect_stdout
from datetime import UTC, datetime

import pytest
import yaml

from tests.support.objects import expr, repels, term
from tests.support.process import ROOT, berth, tool
from tools import generate
from tools.values_schema import SAMPLES
from webhook import __version__
from webhook.cli.main import main
from webhook.tls import issue

CHART = ROOT / "deploy/helm/berth"
NO_CLUSTER = {"HOME": "/nonexistent", "KUBECONFIG": "/dev/null"}
CA = issue.new_ca(datetime.now(UTC))
RULE = "anti-affinity-all-namespaces"
POLICY = {
    "nodeTopologyKeys": ["kubernetes.io/hostname", "example.com/rack"],
    "controllerChildren": "deny",
    "helpUrl": 'https://example.com/?a=1&b="2"',
    "rules": {RULE: "warning"},
    "exemptions": [
        {"namespaces": ["batch-*", "ci-[!x]?"], "rules": [RULE], "reason": "own nodes"},
        {"users": ["a+b@example.com", "oidc|1"], "groups": ["system:masters"], "reason": "admins"},
        {"namespaces": ["old"], "rules": ["deprecated-topology-label"], "reason": "another rule"},
        {"namespaces": ["lower"], "mode": "audit", "reason": "milder than the rule"},
        {"namespaces": ["same"], "mode": "warning", "reason": "no milder"},
        {"users": ["a[b", "[]*^é]", "[!]]?", "[!]", "100%(nodeKeys)s<&>"], "reason": "odd patterns"},
    ],
    "zoneSpread": {"storageClasses": ["pool"]},
    "scheduling": {"warnAtAdmission": False},
    "customResources": [
        {"group": "example.com", "kind": "Farm", "plural": "farms", "paths": {"spec.pod": "podSpec"}},
        {"group": "argoproj.io", "kind": "Ship", "plural": "ships", "paths": {"spec.pod": "podSpec"}},
    ],
}
BY_LABEL = [
    {"namespaceSelector": {"matchLabels": {"z": "1", "a": ""}}, "reason": "two labels"},
    {"namespaceSelector": term(expr("b", "Exists")), "users": ["ci-*"], "mode": "audit", "reason": "and a user"},
    {"namespaceSelector": term({**expr("c", "DoesNotExist"), "values": []}), "reason": "one label"},
    {
        "namespaceSelector": term(expr("d", "NotIn", "1", "2")),
        "rules": ["toleration-invalid"],
        "reason": "another rule",
    },
]


def by_identity(text):
    """Objects by kind and name, with the policy parsed: its layout is the writer's own."""
    objects = {}
    for obj in filter(None, yaml.load_all(text, yaml.CSafeLoader)):
        if obj["kind"] == "ConfigMap":
            obj["data"] = {key: yaml.safe_load(value) for key, value in obj["data"].items()}
        objects[obj["kind"], obj["metadata"].get("namespace"), obj["metadata"]["name"]] = obj
    return objects


def manifests(*flags):
    with redirect_stdout(io.StringIO()) as printed:
        assert main(["manifests", *map(str, flags)]) == 0
    return by_identity(printed.getvalue())


def helm(values, namespace="berth-system"):
    command = [tool("helm"), "template", "berth", CHART, "--namespace", namespace, "--kube-version=1.34.0", "-f", "-"]
    return subprocess.run(command, input=yaml.safe_dump(values), capture_output=True, text=True, env=NO_CLUSTER)


def test_generated_files_are_current():
    for path, contents in generate.files().items():
        assert path.read_text() == contents, "run `make generate`"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("image", "suffix"),
    [
        ("berth", f":{__version__}"),
        ("registry.example.com:5000/team/berth", f":{__version__}"),
        ("registry.example.com:5000/berth:1", ""),
        ("berth@sha256:" + "0" * 64, ""),
    ],
)
def test_an_image_with_no_tag_or_digest_takes_our_version(image, suffix):
    for objects in (by_identity(helm({"image": image}).stdout), manifests("--image", image)):
        (container,) = objects["Deployment", "berth-system", "berth"]["spec"]["template"]["spec"]["containers"]
        assert container["image"] == image + suffix


def test_kustomize_base_is_the_default_install():
    built = subprocess.check_output([tool("kustomize"), "build", ROOT / "deploy/kustomize"], text=True)
    assert by_identity(built) == manifests()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "flags"),
    [
        ({}, ""),
        ({"certManager": True, "backstop": True}, "--cert-manager --backstop"),
        ({"tlsSecret": "mine", "caBundle": CA.certificate_pem.decode()}, "--tls-secret mine --ca-file {ca}"),
        ({"attachLimits": True, "certManager": True}, "--attach-limits --cert-manager"),
        ({"policy": POLICY, "backstop": True, "attachLimits": True}, "--backstop --attach-limits"),
        ({"policy": {"rules": {RULE: False}}, "backstop": True}, "--backstop"),
        ({"policy": {"nodeTopologyKeys": [], "rules": {RULE: "audit"}}, "backstop": True}, "--backstop"),
        ({"policy": {**POLICY, "rules": None}, "backstop": True}, "--backstop"),
        ({"policy": {**POLICY, "mode": "audit"}, "backstop": True}, "--backstop"),
        ({"policy": {"mode": "warning", "rules": {RULE: "off"}}, "backstop": True}, "--backstop"),
        ({"policy": {"exemptions": BY_LABEL}, "backstop": True}, "--backstop"),
        ({"policy": {"exemptions": BY_LABEL[::-1] + POLICY["exemptions"]}, "backstop": True}, "--backstop"),
        ({"policy": {"mode": "warning"}, "backstop": True}, "--backstop"),
        ({"policy": {"mode": "audit"}, "failurePolicy": "Fail"}, "--failure-policy Fail"),
        ({"policy": {"volumes": {"patch": False}}}, ""),
        ({"policy": None, "antiAffinityFailurePolicy": "Ignore"}, "--anti-affinity-failure-policy Ignore"),
        ({"cloudProvider": "aws", "certManager": True}, "--cloud-provider aws --cert-manager"),
        ({"monitor": {"enabled": False}}, "--no-monitor"),
        ({"monitor": None, "serviceMonitor": None, "prometheusRule": None, "dashboard": None}, ""),  # --reuse-values
        ({"hostNetwork": True, "port": 10260}, "--host-network --port 10260"),
        ({"cloudProvider": "gce", "cloudSecret": "gce"}, "--cloud-provider gce --cloud-secret gce"),
        (
            {"image": "x/berth:1", "replicas": 3, "excludeNamespaces": ["cni", "kube-system"]},
            "--image x/berth:1 --replicas 3 --exclude-namespace cni --exclude-namespace kube-system",
        ),
        (
            {"failurePolicy": "Fail", "volumeFailurePolicy": "Ignore"},
            "--failure-policy Fail --volume-failure-policy Ignore",
        ),
    ],
)
def test_chart_agrees_with_berth_manifests(tmp_path, values, flags):
    (tmp_path / "ca.crt").write_bytes(CA.certificate_pem + CA.key_pem)  # the key must be left behind
    (tmp_path / "policy.yaml").write_text(yaml.safe_dump(values.get("policy") or {}))
    namespace = "berth-system" if not values else "y"  # unquoted, YAML would read it as true
    flags = flags.format(ca=tmp_path / "ca.crt").split()
    ours = manifests("--namespace", namespace, "--policy", tmp_path / "policy.yaml", *flags)
    del ours["Namespace", None, namespace]  # Helm makes it with --create-namespace
    rendered = helm(values, namespace)
    assert rendered.returncode == 0, rendered.stderr
    assert by_identity(rendered.stdout) == ours


def test_chart_passes_its_extras_to_the_pod():
    extras = {
        "podLabels": {"team": "a"},
        "env": [{"name": "AWS_REGION", "value": "us-east-1"}],
        "extraArgs": ["--client-ca-file=/ca/ca.crt"],
        "extraVolumes": [{"name": "ca", "configMap": {"name": "ca"}}],
        "extraVolumeMounts": [{"name": "ca", "mountPath": "/ca"}],
        "nodeSelector": {"pool": "system"},
        "imagePullPolicy": "Always",
        "affinity": repels("web", "rack"),
        "topologySpreadConstraints": [{"topologyKey": "rack"}, {"labelSelector": term(expr("a", "Exists"))}],
        "serviceAccountAnnotations": {"role": "reader"},
    }
    objects = by_identity(helm(extras).stdout)
    template = objects["Deployment", "berth-system", "berth"]["spec"]["template"]
    (container,) = template["spec"]["containers"]
    assert template["metadata"]["labels"] == {"app.kubernetes.io/name": "berth", "team": "a"}
    assert (container["env"], container["args"][-1:]) == (extras["env"], extras["extraArgs"])
    assert container["volumeMounts"][-1:] == extras["extraVolumeMounts"]
    assert template["spec"]["volumes"][-1:] == extras["extraVolumes"]
    assert (container["imagePullPolicy"], template["spec"]["affinity"]) == ("Always", extras["affinity"])
    assert template["spec"]["topologySpreadConstraints"] == [
        {"topologyKey": "rack", "labelSelector": {"matchLabels": {"app.kubernetes.io/name": "berth"}}},
        extras["topologySpreadConstraints"][1],
    ]
    assert template["spec"]["nodeSelector"] == {"pool": "system"}
    assert objects["ServiceAccount", "berth-system", "berth"]["metadata"]["annotations"] == {"role": "reader"}


def test_the_network_policy_opens_the_pods_port_to_the_peers_that_are_named():
    def spec(**given):
        objects = by_identity(helm({"port": 10260, "networkPolicy": {"enabled": True, **given}}).stdout)
        return objects["NetworkPolicy", "berth-system", "berth"]["spec"]

    ports, peers = [{"port": 10260, "protocol": "TCP"}], [{"ipBlock": {"cidr": "192.0.2.0/28"}}]
    assert (spec()["ingress"], spec()["egress"]) == ([{"ports": ports}], [{}])
    narrow = spec(**{"from": peers, "egress": [{"to": peers}]})
    assert (narrow["ingress"], narrow["egress"]) == ([{"ports": ports, "from": peers}], [{"to": peers}])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("values", "cause"),
    [
        ({"replicaz": 3}, "replicaz"),
        ({"replicas": 1}, "replicas"),
        ({"port": 443}, "port"),
        ({"imagePullPolicy": "always"}, "imagePullPolicy"),
        ({"networkPolicy": {"enable": True}}, "enable"),
        ({"networkPolicy": {"enabled": True}, "hostNetwork": True}, "no effect"),
        ({"tlsSecret": "x"}, "go together"),
        ({"policy": {"rules": {"toleration-invalide": "error"}}}, "toleration-invalide"),
        ({"policy": {"rules": {RULE: "warn"}}}, RULE),
        ({"policy": {"kubernetesVersion": "latest"}}, "kubernetesVersion"),
        ({"policy": {"exemptions": [{"namespaces": ["a"]}]}}, "reason"),
    ],
)
def test_chart_refuses_bad_values(values, cause):
    done = helm(values)
    assert done.returncode != 0
    assert cause in done.stderr


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.stem)
def test_chart_hands_each_released_policy_on_unchanged(sample):
    rendered = helm({"policy": yaml.safe_load(sample.read_text())})
    assert rendered.returncode == 0, rendered.stderr
    policy = by_identity(rendered.stdout)["ConfigMap", "berth-system", "berth-policy"]["data"]["policy.yaml"]
    assert policy == yaml.safe_load(sample.read_text())


def test_rights_grow_only_with_features(tmp_path):
    def granted(*flags, forecasts=False):
        (tmp_path / "policy.yaml").write_text(f"scheduling: {{warnAtAdmission: {forecasts}}}")
        flags += ("--no-monitor", "--policy", tmp_path / "policy.yaml")
        roles = [obj for (kind, _, _), obj in manifests(*flags).items() if kind.endswith("Role")]
        return {(r, v) for role in roles for rule in role["rules"] for r in rule["resources"] for v in rule["verbs"]}

    def reads(*resources):
        return {(resource, verb) for resource in resources for verb in ("get", "list", "watch")}

    assert granted("--cert-manager") == reads("nodes")
    assert granted("--cert-manager", "--attach-limits") == reads("nodes", "configmaps")
    for_forecasts = granted(forecasts=True) - granted()
    assert {("pods", "watch"), ("poddisruptionbudgets", "watch"), ("deployments/scale", "get")} < for_forecasts
    assert {verb for _, verb in for_forecasts} == {"get", "list", "watch"}
    assert {resource for resource, _ in granted()} == {
        "nodes",
        "secrets",
        "validatingwebhookconfigurations",
        "mutatingwebhookconfigurations",
    }


FAILS_CLOSED = {
    "by default": ("", "", {RULE, "volume-affinity"}),
    "switched off": ("", "--anti-affinity-failure-policy Ignore", {"volume-affinity"}),
    "the rule only warns": (f"rules: {{{RULE}: warning}}", "", {"volume-affinity"}),
    "auditing": ("mode: audit", "", set()),
    "auditing, and patching": ("{mode: audit, volumes: {patch: true}}", "--failure-policy Fail", set()),
    "warning": ("mode: warning", "--failure-policy Fail", set()),
    "no patch to miss": ("volumes: {patch: false}", "", {RULE}),
}


@pytest.mark.parametrize(("policy", "flags", "closed"), FAILS_CLOSED.values(), ids=FAILS_CLOSED)
def test_what_fails_closed(tmp_path, policy, flags, closed):
    (tmp_path / "ca.crt").write_bytes(CA.certificate_pem)
    (tmp_path / "policy.yaml").write_text(policy)
    files = ("--ca-file", tmp_path / "ca.crt", "--policy", tmp_path / "policy.yaml")
    objects = manifests("--url", "https://127.0.0.1:8443", *files, *flags.split())
    assert {kind for kind, _, _ in objects} == {"ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"}
    hooks = {hook["name"].split(".")[0]: hook for obj in objects.values() for hook in obj["webhooks"]}
    assert {name for name, hook in hooks.items() if hook["failurePolicy"] == "Fail"} == closed
    assert [rule["operations"] for rule in hooks["volume-affinity"]["rules"]] == [["CREATE"]]


@pytest.mark.slow
@pytest.mark.parametrize(("most", "more"), [(19, {}), (3, {"users": ["ci"]})], ids=["by label", "by label and user"])
def test_the_most_exemptions_by_label_still_fit_into_kubectls_annotation(tmp_path, most, more):
    def policy(count):
        selectors = [{"matchLabels": {f"team-{number}": "yes"}} for number in range(count)]
        written = {"exemptions": [{"namespaceSelector": selector, "reason": "x", **more} for selector in selectors]}
        (tmp_path / "policy.yaml").write_text(yaml.safe_dump(written))
        return written

    assert helm({"policy": policy(most)}).returncode == 0
    registration = manifests("--policy", tmp_path / "policy.yaml")["ValidatingWebhookConfiguration", None, "berth"]
    stored = json.dumps(registration, separators=(",", ":"))
    assert len(stored) + 5 * sum(map(stored.count, "<>&")) < 256 * 1024  # Go writes each of these as \\u0026 or so
    for done in (helm({"policy": policy(most + 1)}), berth("manifests", "--policy", tmp_path / "policy.yaml")):
        assert done.returncode != 0
        assert "more than 20 webhooks" in done.stderr


def test_aks_is_told_to_leave_both_configurations_alone():
    configurations = [obj for (kind, _, _), obj in manifests().items() if kind.endswith("WebhookConfiguration")]
    assert [obj["metadata"]["annotations"]["admissions.enforcer/disabled"] for obj in configurations] == ["true"] * 2


def test_deleting_the_manifests_removes_the_webhooks_first():
    assert [kind for kind, _, _ in manifests()][:2] == [
        "ValidatingWebhookConfiguration",
        "MutatingWebhookConfiguration",
    ]


def test_a_shared_namespace_is_not_made_restricted():
    assert "Namespace" not in {kind for kind, _, _ in manifests("--namespace", "kube-system")}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--url https://a:1", "--ca-file"),
        ("--url http://a:1 --ca-file x", "https://"),
        ("--url https://a:1 --ca-file missing.crt", "cannot read missing.crt"),
        (f"--url https://a:1 --ca-file {ROOT / 'Makefile'}", "no PEM certificate"),
        ("--url https://a:1 --ca-file x --cert-manager", "does not go with --url"),
        ("--namespace Bad", "not a namespace"),
        ("--port 443", "from 1024"),
        ("--replicas 0", "2 or more"),
    ],
)
def test_manifests_names_the_mistake(flags, cause):
    done = berth("manifests", *flags.split())
    assert (done.returncode, done.stdout) == (2, "")
    assert cause in done.stderr
