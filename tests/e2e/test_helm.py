"""The chart, installed and upgraded by the real Helm."""

import subprocess
from datetime import UTC, datetime, timedelta

from tests.support.process import ROOT, tool
from webhook.kube.certificates import reconcile
from webhook.kube.client import Api
from webhook.tls.rotation import Wanted

WANTED = Wanted(["berth.guard.svc"], timedelta(days=3650), timedelta(days=365))


def test_an_upgrade_keeps_the_ca_and_the_injected_bundle(plane, tmp_path):
    def helm(*args, check=True):
        command = [tool("helm"), f"--kubeconfig={plane.kubeconfig}", "--namespace=guard", *args]
        done = subprocess.run(command, capture_output=True, text=True, env={"HOME": str(tmp_path)})
        assert done.returncode == 0 or not check, done.stderr
        return done

    def bundles():
        kinds = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
        configurations = [obj for kind in kinds for obj in plane.list("admissionregistration.k8s.io/v1", kind)]
        return {
            hook["name"]: hook["clientConfig"].get("caBundle") for obj in configurations for hook in obj["webhooks"]
        }

    chart = ROOT / "deploy/helm/berth"
    helm("install", "berth", chart, "--create-namespace")
    token = plane.kubectl("create", "token", "berth", "-n", "guard").stdout.strip()
    api = Api(str(plane.kubeconfig_for(token, "berth")))
    issued = reconcile(api, "guard/berth-tls", "berth", WANTED, datetime.now(UTC))
    before = bundles()
    assert None not in before.values()

    helm("upgrade", "berth", chart, "--set=attachLimits=true,backstop=true,image=berth:next")
    assert bundles() == before | {"attach-limits.berth.internal": before["volumes.berth.internal"]}
    assert reconcile(api, "guard/berth-tls", "berth", WANTED, datetime.now(UTC)) == issued
    assert set(bundles().values()) == set(before.values())

    refused = helm("upgrade", "berth", chart, "--set=policy.rules.toleration-invalide=error", check=False)
    assert (refused.returncode, "toleration-invalide" in refused.stderr) == (1, True)
    assert [stored["data"] for stored in plane.list("v1", "ConfigMap", "guard")] == [{"policy.yaml": "{}\n"}]

    helm("upgrade", "berth", chart, "--set=policy.mode=warning,hostNetwork=true,port=10260")
    assert before.keys() - bundles().keys() == {"anti-affinity-all-namespaces.berth.internal"}

    helm("uninstall", "berth")
    assert bundles() == {}
