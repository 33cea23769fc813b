"""berth finds a real cluster's version, and follows what later versions do where 1.34 has a feature gate for it."""

import json

import pytest

from tests.support.control_plane import ControlPlane
from tests.support.explaining import mounting, stateful_set
from tests.support.generated import CSI, bound, csi_node, named
from tests.support.objects import deployment, expr, node, pod, required, term, volume
from tests.support.process import OLDEST, berth, until
from tests.support.server import Server
from webhook.model.labels import HOSTNAME, ZONE
from webhook.model.sites import REQUIRED
from webhook.render.helm.capabilities import builtin_api_versions

GATES = "--feature-gates=DRAExtendedResource=true,PodTopologyLabelsAdmission=true,MutableCSINodeAllocatableCount=true"
DRA, GPU = "resource.k8s.io/v1", "example.com/gpu"


def test_the_webhook_and_audit_follow_the_oldest_api_server(tmp_path):
    dead_term = deployment(affinity=required(term(expr("pool", "In", "a b")), term(expr(ZONE, "In", "a"))))
    no_pods = stateful_set(tolerations=[{"key": "k", "operator": "Exists", "value": "v"}])
    with ControlPlane(tmp_path / "plane", version=OLDEST) as plane:
        plane.create(node("n1", "a"))
        assert plane.post(no_pods, dry_run=True).ok
        with Server(tmp_path, "--kubeconfig", plane.kubeconfig) as server:
            server.register(plane)
            until(lambda: "[toleration-invalid]" in plane.post(no_pods, dry_run=True).text, "berth to deny it")
            assert "[node-selector-dead-term]" in plane.kubectl("apply", "-f", "-", stdin=dead_term).stderr
        report = json.loads(berth("audit", "--kubeconfig", plane.kubeconfig, "-o", "json").stdout)
    assert [finding["rule"] for finding in report["findings"]] == ["node-selector-dead-term"]


def test_the_api_server_gives_an_object_its_uid_before_the_webhook_sees_it(tmp_path, plane):
    """By that the webhook knows that it has been validated. Here the policy's version is out of date."""
    keyed = {"labelSelector": term(expr("track", "Exists")), "matchLabelKeys": ["track"]}
    newer = deployment(
        topologySpreadConstraints=[{"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": "DoNotSchedule", **keyed}]
    )
    with Server(tmp_path, policy='kubernetesVersion: "1.33"') as server:
        assert not server.admit("/validate", newer)["allowed"]
        server.register(plane)
        assert "[topology-spread-invalid]" in plane.kubectl("apply", "-f", "-", stdin=newer).stderr


@pytest.fixture(scope="module")
def gated(tmp_path_factory):
    with ControlPlane(tmp_path_factory.mktemp("plane"), GATES) as plane:
        plane.create(node("n1", "a"))
        plane.start_scheduler(GATES)
        yield plane


def verdicts(plane, version, *pods):
    flags = ["--kubeconfig", plane.kubeconfig, "--kube-version", version, "-o", "json"]
    done = berth("explain", "-", *flags, stdin="\n".join(map(json.dumps, pods)))
    return [workload["verdict"] for workload in json.loads(done.stdout)["workloads"]]


def test_a_device_class_serves_a_resource_that_no_node_lists(gated):
    def wanting(name, resource):
        return pod(name, containers=[{"name": "app", "image": "app", "resources": {"limits": {resource: "1"}}}])

    pool, devices = {"name": "n1", "generation": 1, "resourceSliceCount": 1}, [{"name": "g0"}]
    gated.create(named(DRA, "DeviceClass", "gpu", spec={"extendedResourceName": GPU}))
    spec = {"driver": "gpu.example.com", "nodeName": "n1", "pool": pool, "devices": devices}
    gated.create(named(DRA, "ResourceSlice", "gpus", spec=spec))
    served, unserved = wanting("served", GPU), wanting("unserved", "example.com/tpu")
    assert verdicts(gated, "1.36", served, unserved) == ["unknown", "never"]
    for entry in (served, unserved):
        gated.create(entry)
    until(lambda: gated.node_of(served), "the pod to get a device")
    assert gated.node_of(unserved) is None


def test_binding_labels_a_pod_with_its_zone(gated):
    partner = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "db", ZONE: "a"}}}
    pods = [pod("db"), pod("follower", affinity={"podAffinity": {REQUIRED: [partner]}})]
    assert verdicts(gated, "1.35", *pods) == ["fits", "unknown"]
    for entry in pods:
        gated.create(entry)
        until(lambda entry=entry: gated.node_of(entry), "the pod to be bound", 20)


def test_an_attach_limit_falls_to_zero_and_recovers(gated):
    def set_count(count):
        gated.patch(csi_node("n1", {}), {"spec": csi_node("n1", {CSI: count})["spec"]})

    user = pod("user", **mounting("data"))
    for obj in (csi_node("n1", {CSI: 0}), *bound("data", volume())):
        gated.create(obj)
    assert verdicts(gated, "1.35", user) == ["never"]
    gated.create(user)
    assert gated.node_of(user) is None
    set_count(1)
    assert verdicts(gated, "1.35", user) == ["fits"]
    until(lambda: gated.node_of(user), "the pod to be bound", 20)


def test_charts_are_told_the_kinds_that_the_api_server_serves(each_plane):
    def get(path):
        return each_plane.http.get(each_plane.url + path).json()

    versions = ["v1", *(entry["groupVersion"] for group in get("/apis")["groups"] for entry in group["versions"])]
    served = {
        name
        for version in versions
        for resource in get("/api/v1" if version == "v1" else f"/apis/{version}")["resources"]
        for name in (version, f"{version}/{resource['kind']}")
    }
    assert builtin_api_versions(int(each_plane.version.removeprefix("1."))) == served
