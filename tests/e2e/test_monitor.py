"""The monitor with the install's own rights, against a real control plane and a real Prometheus.

The tests share one monitor, and each leaves the cluster as it found it.
"""

import re
import time
from contextlib import closing

import pytest

from tests.e2e.test_checker import define
from tests.support.explaining import budget, nodes_in
from tests.support.monitoring import ALERTS, MonitorInstall, MonitorPod, Prometheus
from tests.support.objects import deployment, expr, namespace, pod, term, volume
from tests.support.played.kubelet import Kubelet
from tests.support.process import until
from tools.dashboard import dashboard
from webhook.model.labels import BETA_ZONE

WEB = deployment(namespace="shop", replicas=2, nodeSelector={"pool": "app"})
BUDGET = budget(space="shop", maxUnavailable=0)
GAUGES = ("berth_finding", "berth_pending_pods", "berth_drain_blocked", "berth_outage_workload")
ANSWERED = "berth_monitor_last_success_timestamp_seconds"
QUICK = "--interval=0.2"


class ImpatientPod(MonitorPod):
    def program(self):
        """An API server that has just started can refuse for a moment, after which a watch would pause for 30 s."""
        python, flag, script, folder = super().program()
        patch = "from webhook.kube import watch; watch._SLOW_BACKOFF = watch._MAX_BACKOFF = 2"
        return [python, flag, f"{patch}\n{script}", folder]


@pytest.fixture(scope="module")
def install(plane, tmp_path_factory):
    install = MonitorInstall(plane, tmp_path_factory.mktemp("install"))
    install.replica_type = ImpatientPod
    install.apply()
    for obj in (namespace("shop"), *nodes_in("abc", labels={"pool": "app"}), WEB):
        plane.create(obj)
    plane.start_scheduler()
    plane.start_controllers("deployment-controller", "replicaset-controller", "disruption-controller")
    yield install
    for replica in install.replicas:
        replica.process.stop()


@pytest.fixture(scope="module")
def monitor(install):
    (monitor,) = install.scale_up(1, QUICK)
    with Prometheus(install.dir, monitor.port) as monitor.prometheus:
        with closing(Kubelet(install.plane)):
            until(lambda: install.plane.get(WEB)["status"].get("readyReplicas") == 2, "two ready pods")
        yield monitor


def caught_up(monitor):
    """Waits until each question's answer is of a later time than this call."""
    then = time.time() + 0.3
    until(lambda: min(monitor.series(ANSWERED).values()) > then, "fresh answers")
    return monitor


def wait_until_sound(monitor):
    until(lambda: not troubles(caught_up(monitor)), "every gauge to go")


def troubles(monitor):
    return {gauge: series for gauge in GAUGES if (series := monitor.series(gauge))}


def events(plane, space="shop"):
    listed = plane.list("v1", "Event", space, fieldSelector="source=berth-monitor")
    return {(event["involvedObject"]["name"], event["reason"]): event["count"] for event in listed}


def hosts(plane):
    return sorted(running["spec"]["nodeName"] for running in plane.list("v1", "Pod", "shop", labelSelector="app=web"))


def describe(plane, kind):
    return plane.kubectl("describe", kind, "-n", "shop").stdout


def test_a_sound_cluster_has_no_series_and_its_heartbeats_cause_no_pass(plane, monitor):
    wait_until_sound(monitor)
    assert monitor.series("berth_monitor_kind_unreadable") == {}
    passes = monitor.series("berth_monitor_passes_total")
    heartbeat = {"type": "Ready", "status": "True", "lastHeartbeatTime": "2026-01-01T00:00:00Z"}
    plane.patch(nodes_in("a")[0], {"status": {"conditions": [heartbeat]}}, "status")
    running = plane.list("v1", "Pod", "shop")[0]
    plane.patch(running, {"status": {"podIP": "192.0.2.1"}}, "status")
    time.sleep(0.5)
    assert caught_up(monitor).series("berth_monitor_passes_total") == passes
    assert (monitor.get("/healthz").status_code, monitor.get("/other").status_code) == (200, 404)


def test_a_finding_draws_one_event_whatever_restarts_and_another_when_it_comes_back(plane, install, monitor):
    def relabel(pool):
        plane.kubectl("label", "node", hosts(plane)[0], "--overwrite", f"pool={pool}")

    found = ("web", "PlacementNoLongerHolds")
    relabel("general")
    until(lambda: events(plane) == {found: 1}, "the Event")
    assert monitor.series("berth_finding") == {("Deployment", "web", "shop", "placement-no-longer-holds"): 1}
    assert re.search(r"Warning +PlacementNoLongerHolds .* berth-monitor .*has pool=general", describe(plane, "deploy"))

    (second,) = install.scale_up(1, QUICK)
    until(lambda: second.series("berth_monitor_events_total")["existed",], "the second monitor to find the Event")
    second.process.stop()
    assert (second.process.popen.returncode, events(plane)) == (0, {found: 1})

    relabel("app")
    wait_until_sound(monitor)
    relabel("general")
    until(lambda: events(plane) == {found: 2}, "the Event to be counted again")
    relabel("app")


def test_prometheus_has_each_trouble_in_its_own_namespace_and_answers_every_panel(plane, monitor):
    odd = 'a"b\\c\n{d}<e>é'
    stuck, bare = (
        pod("stuck", namespace="shop", nodeSelector={"pool": "none"}),
        pod("bare", namespace="shop", nodeName="n1"),
    )
    stuck["metadata"]["ownerReferences"] = [
        {"apiVersion": "x/v1", "kind": odd, "name": odd, "uid": "1", "controller": True}
    ]
    disk = volume(terms=[term(expr(BETA_ZONE, "In", "a"))])
    for obj in (BUDGET, stuck, bare, disk):
        plane.create(obj)
    prometheus = monitor.prometheus
    prometheus.wait_scraped()
    for alert in ("BerthFinding", "BerthDrainBlocked", "BerthWorkloadUnschedulable"):
        until(lambda alert=alert: prometheus.firing(alert), alert)
    (pending,) = until(lambda: prometheus.firing("BerthPodsPending"), "the alert on the pod")
    assert (pending["labels"]["namespace"], pending["labels"]["kind"], pending["labels"]["name"]) == ("shop", odd, odd)
    until(lambda: prometheus.query("berth_outage_workload"), "the outage")
    assert monitor.series("berth_drain_blocked") == {(host, "hangs"): 1 for host in hosts(plane)}

    queries = [target["expr"] for panel in dashboard()["panels"] for target in panel["targets"]]
    empty = [query for query in queries if not prometheus.query(query.replace("$namespace", "shop"))]
    assert empty == ["max by (kind, reason) (berth_monitor_kind_unreadable)"]
    selector = re.fullmatch(r"label_values\((.*), namespace\)", dashboard()["templating"]["list"][1]["query"])[1]
    assert "shop" in prometheus.api("label/namespace/values", **{"match[]": selector})
    assert {rule["health"] for group in prometheus.api("rules")["groups"] for rule in group["rules"]} == {"ok"}
    named = set(re.findall(r"berth_(?:monitor|finding|pending|drain|outage)\w*", ALERTS.read_text() + str(queries)))
    assert named <= set(re.findall(r"(?m)^# TYPE (\w+)", monitor.get("/metrics").text))

    until(lambda: "BudgetBlocksDrain" in describe(plane, "pdb"), "the budget's Event")
    until(lambda: "DeprecatedTopologyLabel" in describe(plane, "pv"), "the volume's Event")
    for obj in (BUDGET, stuck, bare, disk):
        plane.delete(obj)
    wait_until_sound(monitor)


def test_a_changed_policy_is_followed_and_a_bad_one_is_not(plane, monitor):
    policy = monitor.dir / "policy/policy.yaml"
    plane.create(BUDGET)
    until(lambda: monitor.series("berth_finding"), "the finding")
    policy.write_text("exemptions: [{namespaces: [shop], reason: moving}]")
    until(lambda: monitor.series("berth_monitor_suppressed_findings") == {("exempt",): 1}, "the exemption")
    policy.write_text("exemptions: 3")
    until(lambda: monitor.series("berth_reload_errors_total")["policy",], "the error")
    assert monitor.series("berth_finding") == {}
    policy.write_text("{}")
    plane.delete(BUDGET)


def test_a_forbidden_kind_shows_and_junk_in_a_custom_resource_stops_nothing(plane, install, monitor):
    define(plane, "kueue.x-k8s.io", "LocalQueue", "v1beta1")
    define(plane, "keda.sh", "ScaledJob", "v1alpha1")
    metadata = {"name": "odd", "namespace": "shop"}
    odd = {"apiVersion": "keda.sh/v1alpha1", "kind": "ScaledJob", "metadata": metadata, "spec": {"jobTargetRef": [7]}}
    queue = {"apiVersion": "kueue.x-k8s.io/v1beta1", "kind": "LocalQueue", "metadata": metadata, "spec": "junk"}
    role = plane.get(install.object("ClusterRole", of_monitor=True))
    rules = [rule for rule in role["rules"] if rule["apiGroups"] != ["policy"]]
    for obj in (odd, queue, {**role, "metadata": {"name": "fewer"}, "rules": rules}):
        plane.create(obj)
    plane.kubectl("create", "clusterrolebinding", "fewer", "--clusterrole=fewer", "--serviceaccount=shop:fewer")
    plane.kubectl("create", "serviceaccount", "fewer", "-n", "shop")
    limited = install.replica_type(install, install.dir / "limited", QUICK, "--no-events")
    (limited.dir / "token").write_text(plane.kubectl("create", "token", "fewer", "-n", "shop").stdout.strip())
    limited.start()
    install.replicas.append(limited)
    limited.wait_ready()
    caught_up(limited)
    assert limited.series("berth_monitor_kind_unreadable") == {("PodDisruptionBudget", "forbidden"): 1}
    assert limited.series("berth_drain_blocked") == {(host, "unknown"): 1 for host in hosts(plane)}
    limited.process.stop()
    for obj in (odd, queue):
        plane.delete(obj)


def test_through_an_outage_the_gauges_stay_and_grow_old(plane, monitor):
    plane.create(BUDGET)
    until(lambda: monitor.series("berth_finding") and monitor.series("berth_drain_blocked"), "the budget's gauges")
    before = troubles(caught_up(monitor))
    plane.api_server.kill()
    until(lambda: ("Pod", "failing") in monitor.series("berth_monitor_kind_unreadable"), "the watches to fail")
    failed_at = time.time()
    time.sleep(0.6)
    assert max(monitor.series(ANSWERED).values()) < failed_at + 0.2
    assert (troubles(monitor), monitor.get("/readyz").status_code) == (before, 200)
    plane.start_api_server()  # its caches begin now, so the watches have expired
    plane.delete(BUDGET)
    wait_until_sound(monitor)
    assert "pass failed" not in monitor.process.log.read_text()
