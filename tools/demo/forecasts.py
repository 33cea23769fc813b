"""kubectl is warned of a workload that cannot run, and of a change that would harm one that does."""

import json

from tests.support.explaining import nodes_in, running
from tests.support.objects import deployment
from tests.support.process import until
from tests.support.server import Server
from tools.demo import show

TYPO = deployment("typo", replicas=2, nodeSelector={"pool": "apps"})


def play(plane, directory):
    (member,) = running(deployment(nodeSelector={"pool": "app"}), "n1")
    member["metadata"]["ownerReferences"][0] |= {"apiVersion": "apps/v1", "uid": "web"}
    for obj in (*nodes_in("a", labels={"pool": "app"}), member):
        plane.create(obj)
    with Server(directory, "--kubeconfig", plane.kubeconfig) as server:
        server.register(plane)
        until(lambda: server.admit("/validate", TYPO).get("warnings"), "the first forecast")
        print("\n# Warned at apply: no node has that label")
        (directory / "typo.json").write_text(json.dumps(TYPO))
        show(plane, "apply", "-f", str(directory / "typo.json"))
        print("\n# Warned of a relabel that would leave a running Deployment with no node")
        show(plane, "label", "node", "n1", "pool=general", "--overwrite", "--dry-run=server")
