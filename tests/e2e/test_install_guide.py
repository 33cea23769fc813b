"""The install guide's helm and kubectl commands print what it shows, and so does the README's `kubectl apply`."""

from tests.support import manual, shop
from tests.support.installed import HelmInstall
from tests.support.process import ROOT, until
from tests.support.traffic import HARMFUL

GUIDE = ROOT / "docs/guides/install.md"


class InstalledByTheReader(HelmInstall):
    def apply(self):
        self.yaml = self.helm("get", "manifest", "berth").stdout

    def start(self):
        """Plays the kubelet and the Deployment's controller."""
        self.scale_up(1)
        stored = self.plane.get(self.object("Deployment"))
        counts = dict.fromkeys(("replicas", "updatedReplicas", "readyReplicas", "availableReplicas"), 2)
        status = {"observedGeneration": stored["metadata"]["generation"], **counts}
        self.plane.patch(stored, {"status": status}, "status")
        until(lambda: self.plane.post(HARMFUL, dry_run=True).ok and '"audited"' in self.log(), "an audited request")

    def log(self):
        return (self.replicas[0].dir / "log").read_text()

    def deliver_policy(self):
        self.apply()
        (self.replicas[0].dir / "policy/policy.yaml").write_text(self.object("ConfigMap")["data"]["policy.yaml"])


def test_from_audit_to_warning_to_enforcing(plane, tmp_path):
    def follow(command, shown):
        (printed,) = manual.run([command], tmp_path, plane.kubeconfig)
        print(f"$ {command}\n{printed}")
        return manual.matches(shown, printed)

    manual.checkout(tmp_path)
    for obj in shop.objects():
        if obj["kind"] == "Node" or (obj["kind"], obj["metadata"]["name"]) == ("Namespace", "shop"):
            plane.create(obj)
    pages = [GUIDE, *(page for page in manual.PAGES if page != GUIDE)]
    blocks = [block for page in pages for _, block in manual.blocks(page) if manual.needs_a_cluster(block)]
    first, *rest = (example for block in blocks for example in manual.examples(block))
    assert follow(*first)
    with InstalledByTheReader(plane, tmp_path) as install:
        install.start()
        for command, shown in rest:
            if command.startswith("helm"):
                assert follow(command, shown)
                install.deliver_policy()
            else:  # a new policy takes a moment
                until(lambda example=(command, shown): follow(*example), command)
    assert install.helm("history", "berth").stdout.count("Upgrade complete") == 2
