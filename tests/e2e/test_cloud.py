"""Look-ups through `berth serve`, where the SDKs run on gevent."""

import hashlib
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

from tests.support.clouds import Compute, Ec2
from tests.support.control_plane import session
from tests.support.objects import claim, expr, node, patched, pod, review, term, volume
from tests.support.process import berth, until
from tests.support.server import Server
from tests.support.storage import EBS, EKS_AUTO, QUICK_BINDER, bound_pod, csi, csinode, mounts, provisioned
from tests.support.vcenter import Vcenter
from webhook.model.disks import DRIVERS
from webhook.model.labels import REGION, ZONE


@contextmanager
def serving(cloud, config=None, **options):
    flags = (f"--cloud-provider={cloud.provider}", f"--cloud-config={cloud.config_file(config)}")
    with Server(cloud.dir / "berth", *flags, env={**cloud.env(), "no_proxy": "*"}, **options) as server:
        yield server
        assert server.logged("internal error") == []  # and every line is JSON


@pytest.fixture(scope="module")
def ec2(tmp_path_factory):
    with Ec2(tmp_path_factory.mktemp("ec2")) as cloud:
        yield cloud


@pytest.fixture(scope="module")
def server(ec2, plane):
    with serving(ec2) as running:
        running.register(plane)
        yield running


@pytest.fixture(autouse=True)
def healthy(ec2):
    ec2.always = None
    ec2.gate.set()
    ec2.calls.clear()


def test_an_unlabelled_volume_gets_its_zone_and_its_pod_lands_there(plane, ec2, server):
    plane.start_scheduler()
    plane.start_controllers("persistentvolume-binder-controller", flags=QUICK_BINDER)
    for zone in "abc":  # the scheduler would rather use the larger nodes
        plane.create(
            node(
                zone,
                f"us-east-1{zone}",
                labels={REGION: "us-east-1"},
                allocatable={"cpu": "1" if zone == "b" else "64"},
            )
        )
    manifest = volume("orders", source=csi(ec2.add("us-east-1b")))
    for _ in range(2):
        plane.kubectl("apply", "-f", "-", stdin=manifest)
    assert plane.get(manifest)["metadata"]["labels"] == {ZONE: "us-east-1b", REGION: "us-east-1"}
    data = plane.create(claim("orders", volumeName="orders"))
    until(lambda: plane.get(data)["status"]["phase"] == "Bound", "the claim to bind")
    containers = [{"name": "app", "image": "app", "resources": {"requests": {"cpu": "900m"}}}]
    made = plane.create(pod("orders", volumes=mounts("orders"), containers=containers))
    assert until(lambda: plane.get(made)["spec"].get("nodeName"), "the pod to land") == "b"
    assert len(ec2.calls) == 1
    assert server.metric("berth_cloud_calls_total", provider="aws", outcome="found") >= 1

    last_resort = [{"key": "last", "effect": "PreferNoSchedule"}]
    on_outpost = {REGION: "us-east-1", "topology.ebs.csi.aws.com/outpost-id": "op-1"}
    plane.create(node("outpost", "us-east-1a", labels=on_outpost, taints=last_resort))
    sources = {"outpost": csi(ec2.add("us-east-1a", outpost="op-1")), "b": csi(ec2.add("us-east-1b"), EKS_AUTO)}
    for name, source in sources.items():
        plane.create(provisioned(volume(name, source=source), identity=False))
        made = bound_pod(plane, name)
        assert until(lambda made=made: plane.get(made)["spec"].get("nodeName"), "the pod to land") == name


@pytest.mark.parametrize("wrong", [{"labels": {ZONE: "us-east-1a"}}, {"terms": [term(expr(ZONE, "In", "us-east-1a"))]}])
def test_a_contradiction_is_denied_naming_both(plane, ec2, server, wrong):
    done = plane.kubectl("create", "-f", "-", stdin=volume(source=csi(ec2.add("us-east-1b")), **wrong), check=False)
    assert all(word in done.stderr for word in ("volume-topology-conflict", "us-east-1a", "us-east-1b"))


def test_four_failures_four_messages(ec2, server):
    def denial(timeout):
        return server.admit("/admit", volume(source=csi("vol-0abc")), timeout=timeout)["status"]["message"]

    assert denial("30s").startswith('AWS EBS volume "vol-0abc" was not found (InvalidVolume.NotFound')
    ec2.always = ec2.error("forbidden")
    assert denial("30s").startswith('berth is forbidden to read AWS EBS volume "vol-0abc" (UnauthorizedOperation')
    ec2.always = ec2.error("throttled")
    assert denial("30s").startswith('the look-up of AWS EBS volume "vol-0abc" was throttled')
    ec2.gate.clear()
    assert denial("500ms").startswith('the look-up of AWS EBS volume "vol-0abc" timed out with no answer')


def test_the_api_server_hears_of_a_silent_cloud_before_it_gives_up(plane, ec2, server):
    ec2.gate.clear()
    response = plane.http.post(
        plane.url_of(volume(), named=False), json=volume(source=csi("vol-5")), params={"timeout": "6s"}
    )
    assert 'AWS EBS volume "vol-5" timed out' in response.json()["message"]


def test_a_slow_cloud_holds_up_only_its_own_volumes(ec2, server):
    body = review(volume(source=csi(ec2.add("us-east-1c"))))
    ec2.gate.clear()
    with ThreadPoolExecutor(20) as pool:
        waiting = [
            pool.submit(session(server.ca).post, f"{server.url}/mutate?timeout=30s", json=body) for _ in range(20)
        ]
        until(lambda: ec2.calls, "the call")
        assert server.admit("/validate", pod())["allowed"]
        assert not any(future.done() for future in waiting)
        ec2.gate.set()
        assert all(future.result().json()["response"]["patch"] for future in waiting)
    assert len(ec2.calls) <= 5  # one look-up, which tries again every few seconds


def test_a_provisioned_volume_is_not_looked_up(ec2, server):
    made = provisioned(volume(source=csi("vol-1"), terms=[term(expr(ZONE, "In", "us-east-1a"))]))
    assert server.admit("/mutate", made) == {"uid": "uid-1", "allowed": True}
    assert ec2.calls == []


def test_the_policy_can_admit_a_failed_look_up(ec2, server):
    made = volume(labels={ZONE: "us-east-1a"}, source=csi("vol-0abc"))
    server.policy.write_text("volumes: {onLookupFailure: warn}")
    try:
        response = until(lambda: (r := server.admit("/mutate", made))["allowed"] and r, "the policy to be reloaded")
    finally:
        server.policy.write_text("")
        until(lambda: not server.admit("/mutate", made)["allowed"], "the policy to be restored")
    assert response["warnings"][0].startswith('berth: admitted unchecked: AWS EBS volume "vol-0abc" was not found')
    assert "nodeAffinity" in patched(made, response)["spec"]


def test_with_no_provider_and_no_cluster_nothing_is_asked(ec2, tmp_path):
    policy = "zoneSpread: {storageClasses: [pool]}"
    with Server(tmp_path, policy=policy, env={**ec2.env(), "AWS_REGION": "us-east-1", "KUBE_MAX_PD_VOLS": "1"}) as bare:
        for obj in (volume(source=csi("vol-0abc")), claim(storageClassName="pool"), csinode("n", {EBS: 26})):
            response = bare.admit("/mutate", obj)
            assert (response["allowed"], response.get("patch")) == (True, None)
    assert ec2.calls == []


@pytest.mark.parametrize(
    ("kind", "where", "zone"),
    [
        (Compute, ("us-central1-c", "us-central1-b"), "us-central1-b__us-central1-c"),
        (Vcenter, ("shared",), "a__b"),
    ],
)
def test_gce_and_vsphere_in_tree_and_csi(tmp_path, kind, where, zone):
    driver = next(driver for driver in DRIVERS if driver.provider == kind.provider)
    with kind(tmp_path) as cloud:
        disk, config = cloud.add(*where), None
        if kind is Vcenter:
            certificate = ssl.PEM_cert_to_DER_cert((tmp_path / "tls.crt").read_text())
            config = cloud.config(f"thumbprint = {hashlib.sha256(certificate).hexdigest()}")
        with serving(cloud, config) as running:
            in_tree = {driver.in_tree: {driver.id_field: "data" if kind is Compute else disk}}
            for made in (volume(source=csi(disk, driver.csi)), volume(source=in_tree)):
                response = running.admit("/admit", made, timeout="30s")
                assert response["allowed"], response
                if kind is Vcenter:  # its nodes may carry any key, and this berth sees none
                    assert ("patch" in response, 'zone "a" or "b"' in response["warnings"][0]) == (False, True)
                else:
                    assert patched(made, response)["metadata"]["labels"][ZONE] == zone


def test_a_bad_cloud_config_is_one_line_at_start_up(server, tmp_path):
    (tmp_path / "conf").write_text("oops")
    done = berth("serve", "--cert-dir", server.dir, "--cloud-provider=gce", "--cloud-config", tmp_path / "conf")
    assert done.returncode == 2
    assert (
        done.stderr
        == f"berth serve: cloud config {tmp_path}/conf: line 1: expected [Section], or key = value below one\n"
    )
