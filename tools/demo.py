"""Start a real control plane with berth in front of it, and show kubectl being denied, warned and patched."""

import os
import shlex
import tempfile

from tests.support.control_plane import ControlPlane
from tests.support.objects import node, pod
from tests.support.process import ROOT, until
from tests.support.server import Server
from webhook.model.labels import REGION, ZONE


def main() -> None:
    os.chdir(ROOT)
    print("Starting etcd, kube-apiserver, the scheduler, the controller manager and berth on loopback...", flush=True)
    with tempfile.TemporaryDirectory() as tmp, ControlPlane(f"{tmp}/plane") as plane, Server(f"{tmp}/berth") as server:

        def kubectl(*args: str) -> None:
            done = plane.kubectl(*args, check=False)
            print(f"$ kubectl {shlex.join(args)}\n{(done.stderr + done.stdout).rstrip()}", flush=True)

        plane.start_scheduler()
        plane.start_controllers("persistentvolume-binder-controller", flags=["--pvclaimbinder-sync-period=1s"])
        server.register(plane)
        for letter in "abc":
            plane.create(node(f"node-{letter}", f"us-east-1{letter}", labels={REGION: "us-east-1"}))

        print("\n# Denied: one tenant would fence all others out of a zone")
        kubectl("apply", "-f", "examples/denied.yaml")
        print("\n# Warned: a deprecated label")
        kubectl("apply", "-f", "examples/warned.yaml")
        print("\n# Patched: the disk's labels become node affinity, and its pod follows it")
        kubectl("apply", "-f", "examples/patched.yaml")
        kubectl("get", "pv", "orders", "-o", "jsonpath={.spec.nodeAffinity}")
        until(lambda: plane.get(pod("orders"))["spec"].get("nodeName"), "the pod to be scheduled")
        kubectl("get", "pod", "orders", "-o", "custom-columns=POD:.metadata.name,NODE:.spec.nodeName")
        kubectl("get", "nodes", "-L", ZONE)


if __name__ == "__main__":
    main()
