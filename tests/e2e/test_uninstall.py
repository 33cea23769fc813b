"""An uninstall removes the webhooks before their server, and leaves no right and no key."""

import json
import os
import re
import subprocess

import pytest

from tests.e2e.test_certificate_changes import issue_secret
from tests.e2e.test_checker import define
from tests.e2e.test_upgrade import IS_LONG
from tests.support.installed import HelmInstall, Install
from tests.support.objects import namespace
from tests.support.process import ROOT, tool, until
from tests.support.traffic import HARMFUL, serving

WEBHOOKS = ("validatingwebhookconfigurations", "mutatingwebhookconfigurations")
KINDS = (
    *WEBHOOKS,
    *("validatingadmissionpolicies", "validatingadmissionpolicybindings", "networkpolicies", "poddisruptionbudgets"),
    *("clusterroles", "clusterrolebindings", "roles", "rolebindings", "serviceaccounts"),
    *("secrets", "configmaps", "services", "deployments"),
)
# The section's blocks of commands: for the usual install, and for the last step in a shared namespace.
SECTION = re.search(r"(?ms)^## Uninstall\n(.*?)^## ", (ROOT / "docs/install.md").read_text())[1]
BY_HAND, IN_A_SHARED_NAMESPACE = (block.splitlines() for block in re.findall(r"(?ms)^```sh\n(.*?)^```", SECTION))


@pytest.fixture
def plane(shared_plane):
    yield shared_plane
    shared_plane.reset()


def left_behind(plane):
    names = plane.kubectl("get", ",".join(KINDS), "--all-namespaces", "-o", "name").stdout.split()
    return [name for name in names if "berth" in name]


def deleted_at(plane, obj):
    """Returns the revision at which a stored object was deleted. One etcd numbers the changes of all kinds."""
    metadata = obj["metadata"]
    query = {"watch": 1, "resourceVersion": metadata["resourceVersion"], "timeoutSeconds": 20}
    query["fieldSelector"] = f"metadata.name={metadata['name']}"
    with plane.http.get(plane.url_of(obj, named=False), params=query, stream=True) as events:
        deletion = next(event for event in map(json.loads, events.iter_lines(None)) if event["type"] == "DELETED")
    return int(deletion["object"]["metadata"]["resourceVersion"])


def shell(install, lines):
    env = {"PATH": os.path.dirname(tool("kubectl")), "KUBECONFIG": str(install.plane.kubeconfig), "HOME": install.dir}
    subprocess.run(["/bin/sh", "-ec", "\n".join(lines)], env=env, check=True, timeout=120)


def by_the_manual(install):
    install.plane.start_controllers("namespace-controller")
    shell(install, BY_HAND)


def by_the_manual_in_a_shared_namespace(install):
    shell(install, [*BY_HAND[:-1], *IN_A_SHARED_NAMESPACE])
    assert install.plane.get(namespace(install.namespace))["status"]["phase"] == "Active"


def by_its_file(install):
    install.plane.start_controllers("namespace-controller")
    install.plane.kubectl("delete", "--ignore-not-found", "-f", "-", stdin=install.yaml)


WAYS = {
    "helm uninstall": (HelmInstall, lambda install: install.helm("uninstall", "berth")),
    "the manual, in a shared namespace": (Install, by_the_manual_in_a_shared_namespace),
}
if IS_LONG:  # these wait for the namespace to go
    WAYS |= {"kubectl delete -f": (Install, by_its_file), "the manual": (Install, by_the_manual)}
FLAGS = {
    HelmInstall: ["--set=backstop=true,attachLimits=true,networkPolicy.enabled=true"],
    Install: ["--backstop", "--attach-limits"],
}


@pytest.mark.parametrize(("tool", "uninstall"), WAYS.values(), ids=WAYS)
def test_nothing_is_left(plane, tmp_path, tool, uninstall):
    with tool(plane, tmp_path, *FLAGS[tool]) as install:
        install.scale_up(1)  # it runs to the end, and would issue a new CA if it still could
        serving(plane)
        assert "secret/berth-tls" in left_behind(plane)
        webhooks = [plane.get(install.object(f"{kind}WebhookConfiguration")) for kind in ("Validating", "Mutating")]
        server = [plane.get(install.object(kind)) for kind in ("Service", "Deployment")]
        uninstall(install)
        assert left_behind(plane) == []
        assert max(deleted_at(plane, obj) for obj in webhooks) < min(deleted_at(plane, obj) for obj in server)
        until(lambda: plane.post(HARMFUL, dry_run=True).ok, "the API server to let go")


def test_helm_removes_the_keys_of_cert_manager_and_of_an_earlier_install_but_not_yours(plane, tmp_path):
    def secret(name, **labels):
        issue_secret(plane, name)
        stored = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name, "namespace": Install.namespace}}
        plane.patch(stored, {"metadata": {"labels": labels}})

    def install_and_uninstall(*flags):
        install = HelmInstall(plane, tmp_path, *flags)
        assert "kubectl rollout status deployment/berth -n berth-system" in install.apply().stdout
        install.helm("uninstall", "berth")
        return left_behind(plane)

    for kind in ("Issuer", "Certificate"):
        define(plane, "cert-manager.io", kind)
    plane.create(namespace(Install.namespace))
    ours = {"app.kubernetes.io/name": "berth"}
    for name, labels in (("berth-tls", ours), ("berth-ca", {}), ("berth-cert-manager", {}), ("berth-cloud", ours)):
        secret(name, **labels)
    kept = install_and_uninstall("--set=tlsSecret=berth-tls,caBundle=any")
    assert kept == [f"secret/berth-{name}" for name in ("ca", "cert-manager", "cloud", "tls")]
    assert install_and_uninstall("--set=certManager=true") == ["secret/berth-cloud"]
