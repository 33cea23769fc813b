"""The shipped install under faults. Every hook that validates fails closed here, so that no lost request can hide."""

import socket
import time
from contextlib import ExitStack

import psutil
import pytest

from tests.support.installed import Install
from tests.support.objects import pod
from tests.support.process import until
from tests.support.traffic import burst, certificate_of, limit_of_a_new_node, serving, steady_creates

SECRET = {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "berth-tls", "namespace": "berth-system"}}


@pytest.fixture(scope="module")
def install(plane, tmp_path_factory):
    directory = tmp_path_factory.mktemp("install")
    (directory / "policy.yaml").write_text("zoneSpread: {storageClasses: [pool]}")
    flags = ("--failure-policy", "Fail", "--attach-limits", "--policy", directory / "policy.yaml")
    with Install(plane, directory, *flags) as running:
        running.scale_up(2)
        serving(plane)
        yield running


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


def set_limit(plane, count):
    metadata = {"name": "berth-volume-limits", "namespace": "kube-system"}
    data = {"limits.yaml": f"- {{driver: ebs.csi.aws.com, instanceType: small, count: {count}}}"}
    plane.kubectl(
        "apply", "-f", "-", stdin={"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}
    )


def test_service_and_watches_recover_from_a_worker_that_is_killed_while_its_policy_is_bad(plane, install):
    for replica in install.endpoints:
        (replica.dir / "policy/policy.yaml").write_text("controllerChildren: !!bool maybe")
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
