"""Bad files, a dead worker and a log that nobody reads."""

import json
import os
import pty
import socket
import subprocess
from datetime import UTC, datetime

import pytest

from tests.support.objects import pod, repels, review, volume
from tests.support.process import BERTH, free_port, until
from tests.support.server import Server
from webhook.atomic import replace_files
from webhook.model.labels import ZONE
from webhook.server import policy_watch
from webhook.server.process.master import listen
from webhook.server.service import Service
from webhook.server.settings import Settings
from webhook.tls import folder

HARMFUL = pod(affinity=repels("web", ZONE, namespaceSelector={}))
TAGS = "bool int float timestamp binary null str seq map set omap pairs merge value python/name:os.system"
WIDGET = "customResources: [{group: a.io, kind: W, plural: ws, paths: {spec: podSpec}, placeholder: '%s'}]"
BAD_POLICIES = {
    "a wrong tag": "controllerChildren: !!bool maybe",
    "an empty number": 'hardPodAffinityWeight: !!int ""',
    "no such day": "helpUrl: 2020-13-45",
    "a date as a key": "nodeTopologyKeys: {2020-01-01: a}",
    "a number too long to print": "hardPodAffinityWeight: 0x" + "f" * 5000,
    "a set": "rules: !!set {a, b}",
    "a merge of text": "<<: a",
    "half a character": 'helpUrl: "https://\\ud800"',
    "no such character": 'helpUrl: "\\UFFFFFFFF"',
    "not text": "\x00\x01",
    "a pattern that never ends": WIDGET % "(.*)*(.*)*!",
    **{
        f"!!{tag} {value}": f"rules: [!!{tag} {value}]"
        for tag in TAGS.split()
        for value in ("x", "''", "[x]", "{x: y}")
    },
}


@pytest.mark.parametrize("text", BAD_POLICIES.values(), ids=BAD_POLICIES)
def test_no_content_of_the_policy_file_costs_the_last_good_policy(tmp_path, monkeypatch, capfd, text):
    monkeypatch.setattr(policy_watch, "CPU_SECONDS", 0.5)
    path = tmp_path / "policy.yaml"
    path.write_text("controllerChildren: deny")
    service = Service(Settings(policy=str(path)))
    path.write_text(text)
    service.tick()
    service.tick()
    assert service.policy.strict_controllers
    logged = json.loads(capfd.readouterr().err)
    assert logged["message"].startswith("policy not reloaded")
    assert str(path) in logged["error"]


@pytest.mark.slow
def test_a_dead_workers_successor_goes_on_with_the_last_good_files(tmp_path):
    cluster = {"name": "c", "cluster": {"server": f"https://127.0.0.1:{free_port()}"}}
    context = {"name": "c", "context": {"cluster": "c"}}
    kubeconfig = json.dumps({"clusters": [cluster], "contexts": [context], "current-context": "c"})
    (tmp_path / "kubeconfig").write_text(kubeconfig)
    with Server(tmp_path, "--kubeconfig", tmp_path / "kubeconfig", "--no-attach-limits") as server:
        replace_files({server.policy: b"mode: warning"})
        renewed = folder.renew(tmp_path, ["127.0.0.1", "renewed"], datetime.now(UTC))
        until(lambda: server.admit("/validate", HARMFUL)["allowed"], "the new policy")
        until(lambda: server.certificate() == renewed.certificate_pem.decode(), "the new pair")
        for name in ("policy.yaml", "tls.crt", "kubeconfig"):
            replace_files({tmp_path / name: b"controllerChildren: !!bool maybe"})
        server.worker().kill()
        server.process.wait_until(lambda: server.logged("credentials not loaded"), "a successor")

        server.process.wait_until(lambda: server.answers("/healthz"), "it to answer")
        assert server.admit("/validate", HARMFUL)["warnings"]
        assert server.certificate() == renewed.certificate_pem.decode()
        assert server.http.post(server.url + "/mutate", json=review(volume())).status_code == 503
        assert not server.answers("/readyz")
        replace_files({tmp_path / "kubeconfig": kubeconfig.encode()})
        until(lambda: server.answers("/readyz"), "it to take the mended kubeconfig")
        assert server.admit("/mutate", volume())["allowed"]


@pytest.mark.slow
def test_a_terminal_that_nobody_reads_loses_whole_lines_and_each_is_counted(tmp_path):
    server, (reader, writer) = Server(tmp_path), pty.openpty()
    process = subprocess.Popen([*BERTH, "serve", *map(str, server.flags)], stderr=writer)
    try:
        until(lambda: server.answers("/readyz"), "berth")
        for _ in range(150):
            assert not server.admit("/validate", HARMFUL, name="n" * 253, user="u" * 253)["allowed"]
        dropped = server.metric("berth_log_lines_dropped_total")
        log = b""
        while b'"last"' not in log or not log.endswith(b"\n"):
            log += os.read(reader, 1 << 20)
            if b'"last"' not in log:
                server.admit("/validate", HARMFUL, name="last")
        names = [json.loads(line).get("name") for line in log.splitlines()]
        assert 0 < dropped == 150 - names.count("n" * 253)
    finally:
        server.http.close()
        process.terminate()
        process.wait(60)
    assert os.get_blocking(writer)


def reached(port):
    def answers(family, address):
        with socket.socket(family) as probe:
            return probe.connect_ex((address, port)) == 0

    return answers(socket.AF_INET, "127.0.0.1"), answers(socket.AF_INET6, "::1")


@pytest.mark.parametrize(
    ("host", "has_ipv6", "expected"),
    [
        ("", True, (True, True)),
        ("", False, (True, False)),
        ("127.0.0.1", True, (True, False)),
        ("[::1]", True, (False, True)),
    ],
)
def test_the_families_that_an_address_listens_on(monkeypatch, host, has_ipv6, expected):
    if not socket.has_dualstack_ipv6():
        pytest.skip("this host has no IPv6")
    monkeypatch.setattr(socket, "has_dualstack_ipv6", lambda: has_ipv6)
    port = free_port()
    with listen(f"{host}:{port}"):
        assert reached(port) == expected
