"""Warnings at `kubectl apply`, and the commands that read a live cluster."""

import json

import pytest

from tests.support.autoscaling import group, status_map
from tests.support.explaining import apart, beside, mounting, nodes_in, running, wants, with_spec
from tests.support.generated import named
from tests.support.objects import deployment, node, pod
from tests.support.process import berth, free_port, until
from tests.support.server import Server
from tests.support.traffic import HARMFUL

ON = "scheduling: {budgetMilliseconds: 4000}\n"
HOPELESS = deployment(nodeSelector={"disk": "SSD"})


@pytest.fixture(scope="module", autouse=True)
def nodes(plane):
    for obj in nodes_in("aab", labels={"disk": "ssd"}):
        plane.create(obj)


def warnings(server, obj, **request):
    response = server.admit("/validate", obj, **request)
    assert response["allowed"]
    return "\n".join(response.get("warnings", ()))


@pytest.fixture(scope="module")
def server(plane, nodes, tmp_path_factory):
    with Server(tmp_path_factory.mktemp("berth"), "--kubeconfig", plane.kubeconfig, policy=ON) as started:
        until(lambda: warnings(started, HOPELESS), "the state to be synced")
        yield started


def test_kubectl_shows_both_warnings_and_the_objects_are_stored(plane, server):
    server.register(plane)
    try:
        done = plane.kubectl("apply", "-f", "-", stdin=deployment("four", replicas=4, **apart("four")))
        assert "[unschedulable]" in done.stderr
        assert "3 of 4 fit" in done.stderr
        done = plane.kubectl("apply", "-f", "-", stdin=deployment("four", replicas=3, **apart("four")))
        assert "[rollout-deadlock]" in done.stderr
        assert "maxUnavailable: 1" in done.stderr
        assert plane.get(deployment("four"))["spec"]["replicas"] == 3
        assert not plane.kubectl("apply", "-f", "-", stdin=deployment("fine", replicas=2)).stderr
    finally:
        plane.kubectl("delete", "validatingwebhookconfigurations,mutatingwebhookconfigurations,deployments", "--all")


def test_warnings_follow_the_cluster(plane, server):
    wanted, extra = deployment(nodeSelector={"pool": "new"}), node("extra", labels={"pool": "new"})
    assert "[unschedulable]" in warnings(server, wanted)
    plane.create(extra)
    until(lambda: not warnings(server, wanted), "the new node to be seen")
    plane.delete(extra)
    until(lambda: warnings(server, wanted), "the node to be missed")


def test_no_warning_while_cluster_autoscaler_may_add_the_node(plane, server):
    wanted = deployment(replicas=4, **apart())
    plane.create(config_map := status_map(json.dumps({"nodeGroups": [group("workers", 3, 4)]})))
    until(lambda: "[unschedulable]" not in warnings(server, wanted), "the status to be seen")
    assert "[unschedulable]" in warnings(server, HOPELESS)
    done = berth("explain", "-", "--kubeconfig", plane.kubeconfig, "--format", "json", stdin=json.dumps(wanted))
    assert json.loads(done.stdout)["workloads"][0]["scaleUp"] == [{"pool": "workers", "nodes": 1}]
    plane.delete(config_map)
    until(lambda: "[unschedulable]" in warnings(server, wanted), "the status to be missed")


@pytest.mark.parametrize(
    ("obj", "request_fields"),
    [
        pytest.param(deployment(**mounting("next-in-the-file")), {}, id="a claim may come next"),
        pytest.param(deployment(**beside("next-in-the-file")), {}, id="so may a partner"),
        pytest.param(running(HOPELESS, "")[0], {}, id="a controller's pod"),
        pytest.param(HOPELESS, {"old": HOPELESS}, id="an update that leaves the spec alone"),
    ],
)
def test_silence(server, obj, request_fields):
    assert warnings(server, obj, **request_fields) == ""


def test_a_spent_budget_is_silent_logged_and_counted(server):
    assert warnings(server, HOPELESS, timeout="0.001ms") == ""
    until(lambda: server.logged("forecast out of time"), "the log line")
    assert server.metric("berth_forecasts_total", outcome="out-of-time") == 1


def test_a_toleration_that_a_webhook_gave_the_running_pods_is_counted_on_and_one_that_is_removed_is_not(plane, server):
    toleration = {"key": "team", "value": "a", "effect": "NoSchedule"}
    bare = deployment("given", nodeSelector={"team": "a"})
    tolerant = deployment("given", nodeSelector={"team": "a"}, tolerations=[toleration])
    (member,) = running(tolerant, "team")
    member["metadata"]["ownerReferences"][0] |= {"apiVersion": "apps/v1", "uid": "1"}
    for obj in (made := (node("team", labels={"team": "a"}, taints=[toleration]), member)):
        plane.create(obj)
    until(lambda: not warnings(server, with_spec(bare, replicas=2), old=bare), "the pod to be seen")
    assert "does not tolerate" in warnings(server, bare, old=tolerant)
    for obj in made:
        plane.delete(obj)


def test_it_can_be_off_and_may_deny_but_never_a_scale_down(plane, tmp_path):
    with Server(tmp_path, "--kubeconfig", plane.kubeconfig, policy="scheduling: {warnAtAdmission: false}") as server:
        assert warnings(server, HOPELESS) == ""
        server.policy.write_text(ON + "rules: {unschedulable: error}")
        until(lambda: not server.admit("/validate", HOPELESS)["allowed"], "the new policy")
        five, four = (deployment(replicas=count, **apart()) for count in (5, 4))
        assert "[unschedulable]" in warnings(server, four, old=five)
        assert not server.admit("/validate", five, old=four)["allowed"]


def test_it_is_silent_while_nothing_is_synced(plane, tmp_path):
    config = json.loads(plane.kubeconfig.read_text())
    config["clusters"][0]["cluster"]["server"] = f"https://127.0.0.1:{free_port()}"
    (tmp_path / "kubeconfig").write_text(json.dumps(config))
    server = Server(tmp_path, "--kubeconfig", tmp_path / "kubeconfig", policy=ON)
    server.start(wait_for="/healthz")
    try:
        assert warnings(server, HOPELESS) == ""
        assert server.metric("berth_forecasts_total", outcome="stale") == 1
    finally:
        server.stop()


def test_without_the_rights_it_enforces_and_says_once_what_it_cannot_forecast(plane, tmp_path):
    plane.kubectl("create", "serviceaccount", "older")
    plane.kubectl("create", "clusterrole", "older", "--verb=get,list,watch", "--resource=nodes")
    plane.kubectl("create", "clusterrolebinding", "older", "--clusterrole=older", "--serviceaccount=default:older")
    kubeconfig = plane.kubeconfig_for(plane.kubectl("create", "token", "older").stdout.strip(), "older")
    with Server(tmp_path, "--kubeconfig", kubeconfig, "--no-attach-limits", workers=2) as server:
        until(lambda: server.logged("no forecasts"), "the log line")
        assert warnings(server, HOPELESS) == ""
        assert not server.admit("/validate", HARMFUL)["allowed"]
        until(lambda: warnings(server, HOPELESS) or server.metric("berth_forecasts_total", outcome="forbidden"), "it")
    (said,) = server.logged("no forecasts")
    assert "Pod" in said["kinds"]
    assert not server.logged("watch forbidden")


def test_without_a_cluster_it_says_so_once(tmp_path):
    with Server(tmp_path, workers=2) as server:
        assert warnings(server, HOPELESS) == ""
    assert len(server.logged("no forecasts")) == 1


def test_a_pending_pod_is_explained_by_name(plane):
    plane.create(pod("hog", namespace="kube-public", nodeName="n3", **wants(cpu="7")))
    plane.create(pod("stuck", namespace="kube-public", nodeSelector={"kubernetes.io/hostname": "n3"}, **wants(cpu="2")))
    done = berth("explain", "pod/stuck", "-n", "kube-public", "--kubeconfig", plane.kubeconfig)
    assert done.returncode == 1
    assert "blocked: 0 of 1 fit now" in done.stdout
    assert "the rest taken by pod kube-public/hog (7)" in done.stdout
    done = berth("explain", "pod/stuck", "--kubeconfig", plane.kubeconfig)
    assert done.returncode == 2
    assert 'there is one in "kube-public"' in done.stderr


def test_a_snapshot_holds_no_secret_and_audits_as_the_cluster_does(plane, tmp_path):
    leaky = deployment("leaky", replicas=4, **apart("leaky"))
    leaky["metadata"]["annotations"] = {"note": "hunter2"}
    container = {"env": [{"name": "PASSWORD", "value": "hunter2"}], "args": ["--token=hunter2"], "image": "hunter2"}
    leaky["spec"]["template"]["spec"]["containers"][0] |= container
    limits = named("v1", "ConfigMap", "berth-volume-limits", "kube-system", data={"limits.yaml": "[]", "x": "hunter2"})
    others = [named("v1", "ConfigMap", "other", data={"a": "hunter2"}), named("v1", "Secret", "hunter2")]
    for obj in (leaky, limits, *others, pod("leaky", containers=[{"name": "app", **container}])):
        plane.kubectl("apply", "-f", "-", stdin=obj)  # which also copies all of it into an annotation
    done = berth("snapshot", "--kubeconfig", plane.kubeconfig)
    assert (done.returncode, done.stderr) == (0, f'berth: read context "local" ({plane.url})\n')
    assert "hunter2" not in done.stdout
    assert "limits.yaml" in done.stdout
    again = berth("snapshot", env={"KUBECONFIG": str(plane.kubeconfig)})
    assert done.stdout.splitlines()[1:] == again.stdout.splitlines()[1:]  # the first line has the time
    (tmp_path / "cluster.json").write_text(done.stdout)
    for source in (("--cluster", tmp_path / "cluster.json"), ("--kubeconfig", plane.kubeconfig)):
        findings = json.loads(berth("audit", *source, "--format", "json").stdout)["findings"]
        assert [(f["rule"], f["name"]) for f in findings] == [("no-room", "stuck"), ("unschedulable", "leaky")]


def test_a_reader_of_nodes_alone_gets_a_snapshot_that_says_what_is_missing(plane, tmp_path):
    plane.kubectl("create", "serviceaccount", "viewer")
    plane.kubectl("create", "clusterrole", "nodes", "--verb=list", "--resource=nodes")
    plane.kubectl("create", "clusterrolebinding", "nodes", "--clusterrole=nodes", "--serviceaccount=default:viewer")
    kubeconfig = plane.kubeconfig_for(plane.kubectl("create", "token", "viewer").stdout.strip(), "viewer")
    done = until(lambda: (run := berth("snapshot", "--kubeconfig", kubeconfig)).returncode == 0 and run, "the role")
    assert "not allowed to read" in done.stderr
    (tmp_path / "cluster.json").write_text(done.stdout)
    inputs = json.dumps([deployment("plain"), HOPELESS])
    done = berth("explain", "-", "--cluster", tmp_path / "cluster.json", "--format", "json", stdin=inputs)
    assert [said["verdict"] for said in json.loads(done.stdout)["workloads"]] == ["unknown", "never"]
