"""Every change between the three ways to get certificates, while replicas of the old way still run."""

import base64
from datetime import UTC, datetime
from itertools import pairwise

import pytest

from tests.e2e.test_checker import define
from tests.support.installed import HelmInstall, Install
from tests.support.process import until
from tests.support.traffic import serving
from webhook.kube.certificates import CONFIGURATIONS, reconcile
from webhook.kube.client import Api
from webhook.tls import CA_LIFETIME, LEAF_LIFETIME, issue, rotation

HOST = "berth.berth-system.svc"
WAYS = ("own", "secret", "own", "cert-manager", "secret", "cert-manager", "own")  # each of the six changes once


@pytest.fixture
def plane(shared_plane):
    yield shared_plane
    shared_plane.reset()


def issue_secret(plane, name):
    """Returns the CA of a new Secret."""
    ca = issue.new_ca(datetime.now(UTC))
    leaf = issue.new_leaf(ca, [HOST], datetime.now(UTC))
    data = {"tls.crt": leaf.certificate_pem.decode(), "tls.key": leaf.key_pem.decode()}
    metadata = {"name": name, "namespace": Install.namespace}
    plane.create({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "stringData": data})
    return ca.certificate_pem.decode()


def play_cainjector(plane, ca):
    for kind in CONFIGURATIONS:
        (stored,) = plane.list("admissionregistration.k8s.io/v1", kind)
        assert "cert-manager.io/inject-ca-from" in stored["metadata"]["annotations"]
        for hook in stored["webhooks"]:
            hook["clientConfig"]["caBundle"] = base64.b64encode(ca.encode()).decode()
        assert plane.http.put(plane.url_of(stored), json=stored, params={"fieldManager": "cainjector"}).ok


@pytest.mark.parametrize("tool", [Install, HelmInstall])
def test_every_change(plane, tmp_path, tool):
    for kind in ("Issuer", "Certificate"):
        define(plane, "cert-manager.io", kind)
    admin, wanted = Api(str(plane.kubeconfig)), rotation.Wanted([HOST], CA_LIFETIME, LEAF_LIFETIME)
    with tool(plane, tmp_path) as install:
        (old,) = install.scale_up(1)
        cas = {"own": install.bundle(), "secret": issue_secret(plane, "mine")}
        cas["cert-manager"] = issue_secret(plane, "berth-cert-manager")
        (tmp_path / "ca.crt").write_text(cas["secret"])
        flags = {
            "secret": ["--set=tlsSecret=mine", f"--set-file=caBundle={tmp_path}/ca.crt"],
            "cert-manager": ["--set=certManager=true"],
            "own": ["--reset-values"],
        }
        if tool is Install:
            flags = {
                "secret": ["--tls-secret=mine", f"--ca-file={tmp_path}/ca.crt"],
                "cert-manager": ["--cert-manager"],
            }
        for before, way in pairwise(WAYS):
            # Helm 4 takes a field from cert-manager only by force, as the docs say.
            forced = tool is HelmInstall and (before, way) == ("cert-manager", "secret")
            install.change(*flags.get(way, ()), *["--force-conflicts"] * forced)
            if way == "cert-manager":
                play_cainjector(plane, cas[way])
            if way != "own":  # an old replica's next round, even if it had kept every right
                reconcile(admin, "berth-system/berth-tls", "berth", wanted, datetime.now(UTC))
            (new,) = install.scale_up(1)
            install.retire(old)
            old = new
            assert set(install.bundles().values()) == {cas[way]}, way
            serving(plane)


@pytest.mark.parametrize("tool", [Install, HelmInstall])
def test_a_webhook_that_an_upgrade_adds_gets_the_bundle(plane, tmp_path, tool):
    (tmp_path / "policy.yaml").write_text("mode: warning")
    warning = ["--set=policy.mode=warning"] if tool is HelmInstall else ["--policy", tmp_path / "policy.yaml"]
    with tool(plane, tmp_path, *warning) as install:
        (replica,) = install.scale_up(1)
        before = install.bundles()
        if tool is HelmInstall:
            install.retire(replica)  # the chart does it alone, so that there is no moment without one
        install.change(*(["--reset-values"] if tool is HelmInstall else []))
        assert install.bundles().keys() - before.keys() == {"anti-affinity-all-namespaces.berth.internal"}
        until(lambda: set(install.bundles().values()) == set(before.values()), "the bundle")
        if tool is HelmInstall:
            for command in (("upgrade", "berth", install.chart), ("rollback", "berth", "1")):
                install.helm(*command)
                assert set(install.bundles().values()) == set(before.values())


def test_a_bundle_that_names_no_secret_is_kept_unless_berth_issued_it(plane, tmp_path):
    admin, wanted = Api(str(plane.kubeconfig)), rotation.Wanted([HOST], CA_LIFETIME, LEAF_LIFETIME)
    with Install(plane, tmp_path) as install:
        for bundle, kept in (("not berth's", True), (issue.new_ca(datetime.now(UTC)).certificate_pem.decode(), False)):
            for kind in CONFIGURATIONS:
                (stored,) = plane.list("admissionregistration.k8s.io/v1", kind)
                for hook in stored["webhooks"]:
                    hook["clientConfig"]["caBundle"] = base64.b64encode(bundle.encode()).decode()
                plane.patch(stored, {"metadata": {"annotations": None}, "webhooks": stored["webhooks"]})
            reconcile(admin, "berth-system/berth-tls", "berth", wanted, datetime.now(UTC))
            assert (set(install.bundles().values()) == {bundle}) == kept
