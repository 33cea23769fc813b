"""Nodes are relabelled under running pods. Nothing breaks yet, and the monitor tells of it."""

from contextlib import closing

from tests.support.explaining import nodes_in
from tests.support.monitoring import MonitorInstall, Prometheus
from tests.support.objects import deployment
from tests.support.played.kubelet import Kubelet
from tests.support.process import until
from tools.demo import show

WEB = deployment(replicas=2, nodeSelector={"pool": "app"})
ALERT = "BerthWorkloadUnschedulable"


def play(plane, directory):
    install = MonitorInstall(plane, directory)
    install.apply()
    (monitor,) = install.scale_up(1, "--interval=0.5")
    try:
        with Prometheus(directory, monitor.port) as prometheus, closing(Kubelet(plane)):
            plane.start_scheduler()
            plane.start_controllers("deployment-controller", "replicaset-controller")
            for obj in (*nodes_in("abc", labels={"pool": "app"}), WEB):
                plane.create(obj)
            until(lambda: plane.get(WEB)["status"].get("readyReplicas") == 2, "two ready pods")
            prometheus.wait_scraped()
            relabel(plane, monitor, prometheus)
    finally:
        monitor.process.stop()


def relabel(plane, monitor, prometheus):
    print("\n# The nodes are relabelled. The pods go on running, and none of them could be replaced")
    show(plane, "label", "nodes", "--all", "--overwrite", "pool=general")
    show(plane, "get", "deployment", "web")

    print("\n# The monitor has a gauge for it, and writes an Event")
    until(lambda: plane.list("v1", "Event", fieldSelector="source=berth-monitor"), "the Event")
    print(f"$ curl -s http://127.0.0.1:{monitor.port}/metrics | grep ^berth_finding")
    print(*(line for line in monitor.get("/metrics").text.splitlines() if line.startswith("berth_finding")), sep="\n")
    show(plane, "events", "--for=deployment/web", "--types=Warning")

    print("\n# Prometheus fires the shipped alert, which here waits for one second and not for 15 minutes")
    (alert,) = until(lambda: prometheus.firing(ALERT), "the alert")
    print(f"{ALERT} is firing: {alert['annotations']['summary']}")

    print("\n# The label is restored")
    show(plane, "label", "nodes", "--all", "--overwrite", "pool=app")
    until(lambda: not prometheus.firing(ALERT), "the alert to end")
    print(f"{ALERT} is resolved")
