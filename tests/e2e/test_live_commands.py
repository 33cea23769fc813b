"""`pending`, `drain` and `outage` on the example cluster in a real API server, with all rights and with fewer."""

import pytest

from tests.support import shop
from tests.support.gateways import gateway
from tests.support.kubeconfigs import account, endpoint, kubeconfig
from tests.support.process import until
from webhook.model.resources import RESOURCES

RBAC = "rbac.authorization.k8s.io"
COMMANDS = (["pending", "-A"], ["drain"], ["drain", "--rolling", "-l", "pool=db"], ["outage"])


@pytest.fixture(scope="module", autouse=True)
def _shop(plane):
    for obj in shop.objects():
        if obj["metadata"]["name"] not in ("default", "kube-system"):
            plane.create(obj)
        if "status" in obj:
            plane.patch(obj, {"status": obj["status"]}, "status")


@pytest.fixture
def without(plane, folder):
    """The flag for a user who may list all but one resource, and that one only in the namespace shop."""

    def log_in(resource):
        name, others = f"no-{resource}", [entry.plural for entry in RESOURCES.values() if entry.plural != resource]
        for kind, resources in (("ClusterRole", others), ("Role", [resource])):
            metadata = {"name": name, **({"namespace": "shop"} if kind == "Role" else {})}
            common = {"apiVersion": f"{RBAC}/v1", "metadata": metadata}
            rule = {"apiGroups": ["*"], "verbs": ["get", "list"], "resources": resources}
            plane.create({**common, "kind": kind, "rules": [rule]})
            subject = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
            role = {"apiGroup": RBAC, "kind": kind, "name": name}
            plane.create({**common, "kind": f"{kind}Binding", "subjects": [subject], "roleRef": role})
        token = account(plane, name)
        url, headers = f"{plane.url}/api/v1/namespaces/shop/pods", {"Authorization": f"Bearer {token}"}
        until(lambda: plane.http.get(url, headers=headers).ok, "the roles to take effect")
        folder.write(name, kubeconfig(endpoint(plane), {"token": token}, namespace="shop"))
        return f"--kubeconfig={name}"

    return log_in


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
def test_a_live_run_only_reads_and_says_what_the_snapshot_says(plane, folder, command):
    requests = []
    with gateway(plane, lambda request: requests.append(request.command)) as between:
        folder.write("config", kubeconfig(endpoint(plane, between.url), {"token": plane.token}))
        status, out, err = folder.run(*command, "--kubeconfig", "config")
    assert (status, out) == folder.run(*command, "--cluster", shop.SNAPSHOT)[:2]
    assert err == f'berth: read context "it" ({between.url})\n'
    assert set(requests) == {"GET"}


def test_budgets_that_may_not_be_listed_give_unknown(folder, without):
    status, report = folder.report("drain", without("poddisruptionbudgets"))
    nodes = {node["name"]: node for node in report["nodes"]}
    # Their pods: one that a budget in shop holds; only shop's; one of another namespace.
    assert [nodes[name]["verdict"] for name in ("app-b2", "app-b1", "app-a1")] == ["hangs", "drains", "unknown"]
    assert (status, "may not be listed" in nodes["app-a1"]["reasons"][0]["message"]) == (1, True)


def test_pods_that_may_be_listed_in_one_namespace(folder, without):
    user = without("pods")
    assert {node["verdict"] for node in folder.report("drain", user)[1]["nodes"]} == {"hangs", "unknown"}
    out = folder.run("outage", "db-a1", user)[1]
    assert "other workloads may lose pods too.\nWithout db-a1 (1 node): unknown" in out
    assert [entry["name"] for entry in folder.report("pending", user)[1]["pending"]] == ["search"]
    status, _, err = folder.run("pending", "-A", user)
    assert (status, err.endswith("forbidden: not allowed to list pods in all namespaces\n")) == (2, True)


def test_nodes_that_may_not_be_listed(folder, without):
    user = without("nodes")
    for command in ("drain", "outage"):
        status, _, err = folder.run(command, user)
        assert (status, err.endswith("forbidden: not allowed to list nodes\n")) == (2, True)
    assert [entry["verdict"] for entry in folder.report("pending", user)[1]["pending"]] == ["unknown"]
