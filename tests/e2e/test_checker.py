"""The checker beside the webhook and a real API server."""

import json
import re

import pytest

from tests.support.checking import findings, resource
from tests.support.objects import deployment, expr, node, pod, preferred, repels, required, term, volume
from tests.support.process import berth, until
from tests.support.server import Server
from webhook.model.labels import BETA_ZONE, HOSTNAME, LEGACY_AFFINITY, ZONE
from webhook.model.sites import PREFERRED, REQUIRED
from webhook.rules import placement_schema
from webhook.rules.catalog import RULES

FENCE = repels("other", ZONE, namespaceSelector={})
SPREAD = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", "labelSelector": {}}
POLICY = {
    "rules": {"deprecated-topology-label": "error"},
    "exemptions": [{"namespaces": ["batch"], "reason": "its own pool"}],
    "customResources": [
        {"group": "example.com", "kind": "Widget", "plural": "widgets", "paths": {"spec.where": "affinity"}}
    ],
}
CLASH = {**SPREAD, "labelSelector": {"matchLabels": {"app": "web"}}, "matchLabelKeys": ["app"]}
FIXTURES = [
    deployment(affinity=repels("web", HOSTNAME)),
    deployment(affinity=FENCE),
    deployment(affinity=FENCE, namespace="batch"),
    deployment(affinity=required({"matchFields": [expr("metadata.name", "In", "a", "b")]})),
    deployment(affinity=required(term(expr("a", "In", "b"), expr("a", "In", "c")))),
    deployment(affinity=required({}, term(expr("a", "Exists")))),
    deployment(affinity=required(term(expr("a", "NotIn", "b")), term(expr("a", "NotIn", "c")))),
    deployment(affinity=preferred(term(expr("a", "Gt", "b")))),
    deployment(topologySpreadConstraints=[CLASH]),
    pod(affinity=repels("web", "")),
    pod(topologySpreadConstraints=[{**SPREAD, "maxSkew": 0}]),
    pod(tolerations=[{"operator": "exists"}]),
    deployment(tolerations=[{"operator": "Exists"}]),
    pod(nodeSelector={BETA_ZONE: "a"}),
    pod(nodeSelector={"kubernetes.io/arch": "x86_64"}),
    {**pod(), "metadata": {"name": "web", "namespace": "default", "annotations": {LEGACY_AFFINITY: "{}"}}},
    volume(labels={ZONE: "a"}, terms=[term(expr(ZONE, "In", "b"))]),
    volume(terms=[{"matchFields": [expr("metadata.name", "In", "a")]}]),
    resource("ceph.rook.io", "CephCluster", "spec.placement.*", FENCE),
    resource("tekton.dev", "TaskRun", "spec.podTemplate.nodeSelector", {"a": "$(params.a)"}),
    resource("example.com", "Widget", "spec.where", FENCE),
]


def test_the_webhook_and_the_checker_agree(tmp_path):
    seen = set()
    with Server(tmp_path, policy=json.dumps(POLICY)) as server:
        for obj in FIXTURES:
            response, found = server.admit("/validate", obj), findings(obj, policy=POLICY)
            said = {
                "error": response.get("status", {}).get("message", ""),
                "warning": str(response.get("warnings", "")),
            }
            assert response["allowed"] == all(finding.severity != "error" for finding in found), obj
            for severity, words in said.items():
                named = {rule for rule in RULES if re.search(rf"(?<![\w/-]){rule}(?![\w-])", words)}
                assert named == {finding.rule for finding in found if finding.severity == severity}, words
            assert all(f.field in said["error"] and f.message in said["error"] for f in found if f.severity == "error")
            seen |= {finding.rule for finding in found}
    assert seen == {name for name, rule in RULES.items() if rule.on_site} - {"field-dropped"}  # which only 1.30 has


def test_the_keys_of_placement_are_the_api_servers(plane):
    schemas = plane.http.get(plane.url + "/openapi/v3/api/v1").json()["components"]["schemas"]

    def properties(schema):
        schema = schema.get("items", schema)
        reference = schema.get("allOf", [schema])[0].get("$ref")
        return schemas[reference.rpartition("/")[2]].get("properties") if reference else None

    def theirs(schema):
        inside = properties(schema)
        return inside and {key: theirs(inner) for key, inner in inside.items()}

    def ours(type_):
        type_ = type_.item if isinstance(type_, placement_schema.ListOf) else type_
        return type_ and {key: ours(inner) for key, inner in type_.items()}

    spec = schemas["io.k8s.api.core.v1.PodSpec"]["properties"]
    assert spec.keys() == placement_schema.POD_SPEC_KEYS
    for role in ("affinity", "topologySpreadConstraints", "tolerations"):
        assert ours(placement_schema.ROLES[role]) == theirs(spec[role])


@pytest.mark.parametrize("group", ["api/v1", "apis/apps/v1", "apis/batch/v1"])
def test_no_real_field_looks_like_a_misplaced_one(plane, group):
    schemas = plane.http.get(f"{plane.url}/openapi/v3/{group}").json()["components"]["schemas"]
    holders = {
        name.rpartition(".")[2]
        for name, schema in schemas.items()
        for key in schema.get("properties", ())
        if placement_schema.meant(key, placement_schema.DISTINCTIVE)
    }
    placement = {"PodSpec", "Affinity", "NodeAffinity", "PodAffinity", "PodAntiAffinity", "NodeSelector"}
    assert holders - {"PersistentVolumeSpec"} == placement


def test_the_api_server_drops_what_is_called_misplaced(plane):
    written = deployment(nodeselector={"a": "b"}, affinity={"podAntiAffinity": {}, PREFERRED: [], REQUIRED: []})
    written["spec"]["tolerations"] = [{"operator": "Exists"}]
    unknown = re.findall(r'unknown field \\"(.*?)\\"', plane.post(written, dry_run=True).headers["Warning"])
    assert sorted(finding.field for finding in findings(written)) == sorted(unknown)
    assert len(unknown) == 4


def define(plane, group, kind, version="v1"):
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    plural = kind.lower() + "s"
    spec = {"group": group, "scope": "Namespaced", "names": {"kind": kind, "plural": plural}}
    spec["versions"] = [{"name": version, "served": True, "storage": True, "schema": schema}]
    metadata = {"name": f"{plural}.{group}"}
    plane.create(
        {
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": metadata,
            "spec": spec,
        }
    )
    until(lambda: f'"{plural}"' in plane.http.get(f"{plane.url}/apis/{group}/{version}").text, f"{plural} to be served")


@pytest.fixture(scope="module")
def populated(plane):
    """A Deployment with real children, and custom resources, one outside its group's preferred version."""
    plane.start_controllers("deployment-controller", "replicaset-controller")
    plane.create(node("n1", "a"))
    spread = {**SPREAD, "matchLabelKeys": ["pod-template-hash"]}
    affinity = repels("other", ZONE, namespaceSelector={}, matchLabelKeys=["pod-template-hash"])
    plane.create(deployment(replicas=2, affinity=affinity, topologySpreadConstraints=[spread]))
    for group, kind, version, path in (
        ("argoproj.io", "Rollout", "v1alpha1", "spec.template.spec.affinity"),
        ("argoproj.io", "Workflow", "v1", "spec.affinity"),
        ("example.com", "Widget", "v1", "spec.where"),
    ):
        define(plane, group, kind, version)
        plane.create({**resource(group, kind, path, required()), "apiVersion": f"{group}/{version}"})
    until(lambda: "example.com" in plane.http.get(plane.url + "/apis").text, "discovery")
    until(lambda: len(plane.list("v1", "Pod")) == 2, "the Deployment's pods")
    (plane.dir / "policy.json").write_text(json.dumps(POLICY))
    return plane


def test_audit_of_a_live_cluster_and_of_its_dump(populated, tmp_path):
    flags = ["--policy", populated.dir / "policy.json", "--format", "json"]
    dump = tmp_path / "dump.yaml"
    kinds = "nodes,namespaces,pods,replicasets,deployments,rollouts,workflows,widgets"
    dump.write_text(populated.kubectl("get", kinds, "-A", "-o", "yaml", "--show-managed-fields").stdout)
    for source in (["--kubeconfig", populated.kubeconfig], ["--cluster", dump]):
        done = berth("audit", *source, *flags)
        assert (done.returncode, "not audited" in done.stderr) == (1, False)
        assert sorted((f["kind"], f["rule"]) for f in json.loads(done.stdout)["findings"]) == [
            ("Deployment", "anti-affinity-all-namespaces"),
            *((kind, "node-selector-invalid") for kind in ("Rollout", "Widget", "Workflow")),
        ]
    # `check` reads the same dump, and knows that a stored pod's matchLabelKeys are merged already.
    rules = {f["rule"] for f in json.loads(berth("check", dump, *flags).stdout)["findings"]}
    assert rules == {"anti-affinity-all-namespaces", "node-selector-invalid"}


def test_an_audit_that_may_not_see_everything_does_not_pass(populated):
    populated.kubectl("create", "serviceaccount", "reader")
    populated.kubectl("create", "clusterrole", "reader", "--verb=list", "--resource=nodes,deployments")
    populated.kubectl(
        "create", "clusterrolebinding", "reader", "--clusterrole=reader", "--serviceaccount=default:reader"
    )
    kubeconfig = populated.kubeconfig_for(populated.kubectl("create", "token", "reader").stdout.strip(), "reader")
    done = until(lambda: (run := berth("audit", "--kubeconfig", kubeconfig)).stdout and run, "the role to take effect")
    assert done.returncode == 2
    assert "Deployment default/web" in done.stdout
    assert "pods: not audited" in done.stderr
    assert "rollouts.argoproj.io: not audited" in done.stderr
