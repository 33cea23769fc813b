"""What some platforms need: IPv6, the host's network, and a log collector that may stall."""

import socket

import pytest
import yaml

from tests.support.objects import node, pod
from tests.support.process import berth
from tests.support.server import Server, unread_log
from tests.support.traffic import HARMFUL


@pytest.mark.skipif(not socket.has_dualstack_ipv6(), reason="this host has no IPv6")
def test_berth_is_called_over_ipv6_and_goes_on_denying_while_nobody_reads_its_log(plane, tmp_path):
    with unread_log(tmp_path), Server(tmp_path, ipv6=True) as server:
        server.register(plane)
        wordy = {**HARMFUL, "metadata": {"name": "n" * 253}}
        for _ in range(150):
            assert "denied the request" in plane.post(wordy, dry_run=True).text
        assert 0 < server.metric("berth_log_lines_dropped_total") < 150
        assert server.certificate()  # over IPv4


def test_on_the_host_network_an_update_needs_no_spare_node(plane):
    printed = berth("manifests", "--host-network", "--port", 10260).stdout
    assert plane.kubectl("apply", "-f", "-", stdin=printed).stderr == ""  # no warning from Pod Security
    deployment, _ = [obj for obj in yaml.safe_load_all(printed) if obj["kind"] == "Deployment"]
    stored = plane.create(
        {**pod(namespace="berth-system"), "spec": deployment["spec"]["template"]["spec"]}, dry_run=True
    )
    (container,) = stored["spec"]["containers"]
    assert (container["ports"][0]["hostPort"], "--bind=:10260" in container["args"]) == (10260, True)
    for name in ("n1", "n2"):
        plane.create(node(name))
    checked = berth("audit", "--kubeconfig", plane.kubeconfig, "--fail-on", "warning")
    assert checked.returncode == 0, checked.stdout
    plane.patch(deployment, {"spec": {"strategy": {"rollingUpdate": {"maxUnavailable": 0, "maxSurge": 1}}}})
    assert "rollout-deadlock" in berth("audit", "--kubeconfig", plane.kubeconfig).stdout
