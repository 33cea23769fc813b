"""Someone who may read only part of a cluster is told what was forbidden, and never that it does not exist."""

import json
import os
import re
import subprocess
import sys
from argparse import Namespace

import pytest

from tests.e2e.test_checker import FENCE, define
from tests.support.checking import resource
from tests.support.kubeconfigs import account, endpoint, kubeconfig
from tests.support.objects import deployment, node, required
from tests.support.process import ROOT, tool, until
from webhook.cli.cluster import open_cluster
from webhook.model.kinds import BUILTIN

RBAC = "rbac.authorization.k8s.io"
WORKLOADS = [kind.plural for kind in BUILTIN.values() if kind.namespaced and kind.kind != "PodTemplate"]


def grant(plane, name, namespace, *rules):
    metadata = {"name": name, "namespace": namespace}
    rules = [{"apiGroups": ["*"], "verbs": [verb], "resources": resources} for verb, resources in rules]
    plane.create({"apiVersion": f"{RBAC}/v1", "kind": "Role", "metadata": metadata, "rules": rules})
    subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "default"}]
    binding = {"metadata": metadata, "subjects": subjects, "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name}}
    plane.create({"apiVersion": f"{RBAC}/v1", "kind": "RoleBinding", **binding})


@pytest.fixture(scope="module")
def tokens(plane):
    plane.create(node("n1"))
    define(plane, "argoproj.io", "Rollout")
    for namespace in ("shop", "bank", "mall"):
        plane.create({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": namespace}})
        plane.create(deployment(namespace=namespace, affinity=FENCE))
        rollout = resource("argoproj.io", "Rollout", "spec.template.spec.affinity", required())
        plane.create({**rollout, "metadata": {"name": "it", "namespace": namespace}})
    grant(plane, "tenant", "shop", ("list", [*WORKLOADS, "rollouts"]), ("get", ["namespaces"]))
    grant(plane, "tenant", "mall", ("list", ["deployments"]))
    grant(plane, "tenant", "bank", ("get", ["deployments"]))
    found = {"admin": plane.token, "tenant": account(plane, "tenant"), "nobody": account(plane, "nobody")}
    last, headers = plane.url_of(deployment(namespace="bank")), {"Authorization": f"Bearer {found['tenant']}"}
    until(lambda: plane.http.get(last, headers=headers).ok, "the roles to take effect")
    until(lambda: "argoproj.io" in plane.http.get(plane.url + "/apis").text, "discovery")
    return found


@pytest.fixture
def log_in(plane, tokens, folder, monkeypatch):
    def write(name):
        folder.write("config", kubeconfig(endpoint(plane), {"token": tokens[name]}, "prod", namespace="shop"))

    monkeypatch.setenv("KUBECONFIG", "config")
    return write


def test_a_cluster_records_how_far_each_kind_is_known(plane, log_in, capsys):
    log_in("tenant")
    names = [("Deployment", "bank", "web"), ("Deployment", "bank", "absent"), ("Deployment", "default", "web")]
    kinds = ["Node", "Namespace", "Deployment", "NodePool"]
    cluster = open_cluster(Namespace(), kinds, namespaces=["mall", "bank"], names=names)
    assert cluster.withheld == {"Node", "Namespace", "Deployment"}
    assert cluster.knows("NodePool")  # forbidden too, but not installed
    assert cluster.known_namespaces == {"Deployment": {"shop", "mall"}}
    assert [cluster.knows(*name) for name in names] == [True, True, False]
    assert set(cluster.objects("Deployment")) == {("shop", "web"), ("mall", "web"), ("bank", "web")}
    assert set(cluster.objects("Namespace")) == {("", "shop")}
    assert (cluster.name, cluster.version) == ("prod", plane.http.get(plane.url + "/version").json()["gitVersion"])
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\dZ", cluster.read_at)
    left_out, in_part, _ = capsys.readouterr().err.splitlines()
    assert left_out.endswith("left out: Node, Namespace")
    assert in_part.endswith('only in namespaces "mall", "shop": Deployment')


def test_a_tenants_deployment_is_found_and_its_place_is_unknown(folder, log_in):
    log_in("tenant")
    _, report = folder.report("explain", "deploy/web", "-n", "shop")
    assert [(workload["name"], workload["verdict"]) for workload in report["workloads"]] == [("web", "unknown")]


EVERYWHERE = {f"{kind} {space}" for kind in ("Deployment", "Rollout") for space in ("shop", "bank", "mall")}
SHOP = {"Deployment shop", "Rollout shop"}
AUDITS = {
    "the whole cluster, whatever the context's namespace": ("admin", [], 1, EVERYWHERE, "read context"),
    "which -A spells out": ("admin", ["-A"], 1, EVERYWHERE, "read context"),
    "one namespace": ("admin", ["-n", "shop"], 1, SHOP, "read context"),
    "an empty one": ("admin", ["-n", "default"], 0, set(), "read context"),
    "a mistyped one": ("admin", ["-n", "shpo"], 2, None, 'no namespace "shpo"'),
    "a tenant's own": ("tenant", ["-n", "shop"], 1, SHOP, "left out: Namespace, Node, PodTemplate"),
    "a tenant cannot pass the cluster": ("tenant", [], 2, {"Deployment shop"}, "in all namespaces; try -n"),
    "nor a namespace seen in part": ("tenant", ["-n", "mall"], 2, {"Deployment mall"}, "pods: not audited"),
    "no rights there": ("tenant", ["-n", "bank"], 2, None, 'nor may it read anything in namespace "bank"'),
    "no rights at all": ("nobody", [], 2, None, "is forbidden"),
}


@pytest.mark.parametrize(("user", "flags", "status", "found", "said"), AUDITS.values(), ids=AUDITS)
def test_an_audit_covers_what_was_asked_or_says_that_it_does_not(folder, log_in, user, flags, status, found, said):
    log_in(user)
    exited, out, err = folder.run("audit", "-o", "json", *flags)
    findings = {f"{finding['kind']} {finding['namespace']}" for finding in json.loads(out)["findings"]} if out else None
    assert (exited, findings, said in err) == (status, found, True), err


def test_an_audit_of_a_snapshot_keeps_to_a_namespace_and_to_what_was_allowed(folder, log_in):
    for user in ("admin", "tenant"):
        log_in(user)
        folder.write(user, folder.run("snapshot", "-o", "json")[1])
    status, report = folder.report("audit", "--cluster", "admin", "-n", "bank")
    assert (status, [finding["namespace"] for finding in report["findings"]]) == (1, ["bank"])
    status, _, err = folder.run("audit", "--cluster", "tenant")
    assert (status, "deployments: not audited" in err) == (2, True)
    assert "would replace" in folder.run("audit", "--cluster", "admin", "-n", "bank", "-o", "policyreport")[2]


def test_the_manuals_examples(plane, tokens, folder):
    for name, user in (("staging", "admin"), ("prod", "admin"), ("tenant", "tenant")):
        folder.write(name, kubeconfig(endpoint(plane), {"token": tokens[user]}, name))
    path = os.pathsep.join([os.path.dirname(sys.executable), os.path.dirname(tool("kubectl"))])
    env = {**os.environ, "PATH": path, "HOME": str(folder.path)}
    blocks = re.findall(r"```console\n(.*?)```", (ROOT / "docs/kubectl.md").read_text(), re.DOTALL)
    examples = re.findall(r"^\$ (.*)\n((?:[^$].*\n)*)", "".join(blocks), re.MULTILINE)
    assert len(examples) == "".join(blocks).count("$ ") > 0
    for command, shown in examples:
        done = subprocess.run(f"exec 2>&1; {command}", shell=True, env=env, capture_output=True, text=True)
        expected = re.escape(re.sub(r"https://\w+\.example\.com", plane.url, shown)).replace(r"\.\.\.", ".*")
        assert re.fullmatch(expected, done.stdout, re.DOTALL), done.stdout


def test_the_admin_role_may_not_list_pod_templates(plane):
    roles = {role["metadata"]["name"]: role for role in plane.list(f"{RBAC}/v1", "ClusterRole")}
    rules = [rule for name in ("admin", "edit", "view") for rule in roles[f"system:aggregate-to-{name}"]["rules"]]
    allowed = {resource for rule in rules if "list" in rule["verbs"] for resource in rule["resources"]}
    assert {*WORKLOADS, "podtemplates"} - allowed == {"podtemplates"}
