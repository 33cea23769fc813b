"""The shipped install under faults. Every hook that validates fails closed here, so that no lost request can hide."""

import socket
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager

import psutil
import pytest
import requests
from cryptography import x509

from tests.support.control_plane import ControlPlane, session
from tests.support.installed import Install
from tests.support.objects import claim, node, pod, repels, volume
from tests.support.process import until
from webhook.model.labels import HOSTNAME, INSTANCE_TYPE, ZONE

CHECKED = pod(affinity=repels("web", HOSTNAME))
HARMFUL = pod(affinity=repels("web", ZONE, namespaceSelector={}))
SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "berth-tls", "namespace": "berth-system"}}


def create(plane, obj=CHECKED):
    with session(plane.dir / "ca.crt") as http:
        url, headers = plane.url_of(obj, named=False), plane.http.headers
        return http.post(url, json=obj, params={"dryRun": "All"}, headers=headers, timeout=60)


def burst(plane, count):
    """The failures among so many creates at once."""
    with ThreadPoolExecutor(count) as pool:
        return [answer.text for answer in pool.map(lambda _: create(plane), range(count)) if not answer.ok]


@contextmanager
def steady_creates(plane):
    """Fails if one create inside the block does."""
    done = threading.Event()

    def stream():
        answers = []
        while not done.wait(0.02) or len(answers) < 10:
            answers.append(create(plane))
        return [answer.text for answer in answers if not answer.ok]

    with ThreadPoolExecutor(3) as pool:
        streams = [pool.submit(stream) for _ in range(3)]
        try:
            yield
        finally:
            done.set()
    assert [failure for one in streams for failure in one.result()] == []


def serving(plane):
    def denied():
        try:
            return "[anti-affinity-all-namespaces]" in create(plane, HARMFUL).text
        except requests.RequestException:
            return False

    until(denied, "berth to be called")


@pytest.fixture(scope="module")
def install(plane, tmp_path_factory):
    directory = tmp_path_factory.mktemp("install")
    (directory / "policy.yaml").write_text("zoneSpread: {storageClasses: [pool]}\nscheduling: {warnAtAdmission: true}")
    flags = ("--failure-policy", "Fail", "--attach-limits", "--policy", directory / "policy.yaml")
    with Install(plane, directory, *flags) as running:
        running.scale_up(2)
        serving(plane)
        yield running


def certificate_of(replica):
    with replica.connect() as sock:
        return x509.load_der_x509_certificate(sock.getpeercert(binary_form=True))


def test_a_cold_burst_of_100_creates(plane, install):
    assert burst(plane, 100) == []


def test_replicas_that_start_at_once_agree_on_one_ca(install):
    assert len({certificate_of(replica) for replica in install.endpoints}) == 1
    assert install.bundle().count("BEGIN") == 1


def test_the_service_account_has_every_right_that_berth_uses_and_few_others(plane, install):
    for replica in install.replicas:
        until(lambda r=replica: b'kind="Pod"' in r.get("/metrics"), "the watches to start")
        assert "403" not in "".join(line for line in replica.process.log.open() if '"error"' in line)
    for action in (
        "list secrets -n berth-system",
        "get secrets/berth-tls",
        "list configmaps -n kube-system",
        "patch nodes",
    ):
        asked = plane.kubectl(
            "auth", "can-i", *action.split(), "--as=system:serviceaccount:berth-system:berth", check=False
        )
        assert asked.stdout == "no\n"


def test_the_pod_meets_the_restricted_level(plane, install):
    assert install.applied.stderr == ""
    template = install.object("Deployment")["spec"]["template"]
    assert plane.post({**pod(namespace="berth-system"), "spec": template["spec"]}, dry_run=True).ok
    assert "PodSecurity" in plane.post(pod(namespace="berth-system"), dry_run=True).text


def test_installing_again_changes_nothing(plane, install):
    objects = [
        SECRET,
        *map(install.object, ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration", "Deployment")),
    ]

    def contents():
        return [(obj["metadata"].get("generation"), {**obj, "metadata": None}) for obj in map(plane.get, objects)]

    before = contents()
    install.apply()
    assert contents() == before


def test_60_stalled_connections(plane, install):
    with steady_creates(plane), ExitStack() as stack:
        for replica in install.endpoints:
            for _ in range(20):
                stack.enter_context(socket.create_connection(("127.0.0.1", replica.port)))
                stack.enter_context(replica.connect())
                stack.enter_context(replica.connect()).sendall(b"POST /validate HTTP/1.1\r\nContent-Length: 9\r\n\r\n{")
        assert burst(plane, 40) == []


def test_a_rolling_restart(plane, install):
    with steady_creates(plane):
        for old in list(install.endpoints):
            assert burst(plane, 30) == []  # leaves idle connections behind, as a busy API server has
            install.scale_up(1)
            install.endpoints.remove(old)
            time.sleep(1)  # the preStop delay
            old.process.stop()
            assert old.process.popen.returncode == 0
        assert burst(plane, 30) == []


def limit_of_a_new_node(plane, name):
    plane.create(node(name, labels={INSTANCE_TYPE: "small"}))
    driver = {"name": "ebs.csi.aws.com", "nodeID": name, "allocatable": {"count": 25}}
    csi_node = {
        "apiVersion": "storage.k8s.io/v1",
        "kind": "CSINode",
        "metadata": {"name": name},
        "spec": {"drivers": [driver]},
    }
    return lambda: plane.create(csi_node, dry_run=True)["spec"]["drivers"][0]["allocatable"]["count"]


def set_limit(plane, count):
    metadata = {"name": "berth-volume-limits", "namespace": "kube-system"}
    data = {"limits.yaml": f"- {{driver: ebs.csi.aws.com, instanceType: small, count: {count}}}"}
    plane.kubectl(
        "apply", "-f", "-", stdin={"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
    )


def test_service_and_watches_recover_from_a_killed_worker(plane, install):
    for replica in install.endpoints:
        (worker,) = psutil.Process(replica.process.popen.pid).children()
        worker.kill()
    for replica in install.endpoints:
        replica.wait_ready()
    set_limit(plane, 7)
    limit = limit_of_a_new_node(plane, "after-kill")
    until(lambda: limit() == 7, "the new limit")
    assert burst(plane, 30) == []


def test_service_and_watches_recover_from_an_api_server_restart(plane, install):
    plane.api_server.kill()
    plane.start_api_server()
    serving(plane)
    set_limit(plane, 5)
    limit = limit_of_a_new_node(plane, "after-restart")
    until(lambda: limit() == 5, "the new limit")
    assert burst(plane, 30) == []


def test_leaf_renewal_and_ca_rotation(tmp_path):
    with ControlPlane(tmp_path / "plane") as plane, Install(plane, tmp_path, "--failure-policy", "Fail") as install:
        replicas = install.scale_up(2, "--ca-lifetime=54s", "--cert-lifetime=24s")
        serving(plane)
        first = certificate_of(replicas[0])
        seen = {first}

        def rotated():
            # More at once than the API server keeps open, so that it shakes hands anew.
            assert burst(plane, 35) == []
            now = {certificate_of(replica) for replica in replicas}
            seen.update(now)
            time.sleep(0.5)
            return all(leaf.issuer != first.issuer for leaf in now) and install.bundle().count("BEGIN") == 1

        with steady_creates(plane):
            until(rotated, "the old CA to leave the bundle", 120)
        assert len([leaf for leaf in seen if leaf.issuer == first.issuer]) >= 2


def test_with_berth_down_the_cluster_goes_on(tmp_path):
    (tmp_path / "policy.yaml").write_text("zoneSpread: {storageClasses: [pool]}")
    with ControlPlane(tmp_path / "plane") as plane:
        plane.start_scheduler()
        plane.start_controllers("persistentvolume-binder-controller", flags=["--pvclaimbinder-sync-period=1s"])
        plane.create(volume("existing", labels={ZONE: "a"}))
        with Install(plane, tmp_path, "--attach-limits", "--backstop", "--policy", tmp_path / "policy.yaml"):
            new_volume = volume("new", labels={ZONE: "a"})
            until(lambda: "failed calling webhook" in plane.post(new_volume, dry_run=True).text, "the registration")
            until(lambda: "ValidatingAdmissionPolicy" in plane.post(HARMFUL, dry_run=True).text, "the backstop")
            assert limit_of_a_new_node(plane, "n1")() == 25
            plane.create(claim(volumeName="existing"))
            user = plane.create(
                pod(
                    affinity=CHECKED["spec"]["affinity"],
                    volumes=[{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}],
                )
            )
            until(lambda: plane.get(user)["spec"].get("nodeName"), "the pod to be scheduled")

            off = "validatingwebhookconfiguration,mutatingwebhookconfiguration,validatingadmissionpolicybinding"
            plane.kubectl("delete", off, "berth", "--ignore-not-found")  # the command in the docs
            harmful = pod("harmful", affinity=HARMFUL["spec"]["affinity"])
            until(lambda: all(plane.post(obj, dry_run=True).ok for obj in (new_volume, harmful)), "berth to be off")
