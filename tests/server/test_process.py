"""`berth serve` as a process: TLS, HTTP, reloads, metrics and the log."""

import json
import os
import re
import signal
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, suppress
from datetime import UTC, datetime

import psutil
import pytest
import requests
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes

from tests.support.control_plane import session
from tests.support.objects import pod, repels, review
from tests.support.process import ROOT, berth, free_port, until
from tests.support.server import Server
from webhook.atomic import replace_files
from webhook.model.labels import ZONE
from webhook.server import metrics
from webhook.server.review import MAX_BODY
from webhook.tls import issue

pytestmark = pytest.mark.slow

HARMFUL = pod(affinity=repels("web", ZONE, namespaceSelector={}))
RULE = "anti-affinity-all-namespaces"
BODY = json.dumps(review(HARMFUL)).encode()
REQUEST = b"POST /validate HTTP/1.1\r\nHost: x\r\nContent-Length: %d\r\n\r\n%s" % (len(BODY), BODY)


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with Server(tmp_path_factory.mktemp("server"), workers=2) as running:
        yield running


@pytest.fixture(scope="module", autouse=True)
def waiting(server):
    """An idle connection and three that stall. They wait out their ten seconds while the other tests run."""
    with ExitStack() as stack:
        idle, header, body = (stack.enter_context(connect(server)) for _ in range(3))
        silent = stack.enter_context(socket.create_connection(("127.0.0.1", server.port), timeout=60))
        header.sendall(REQUEST[:20])
        body.sendall(REQUEST[:-20])
        yield idle, silent, header, body


def connect(server, context=None):
    plain = socket.create_connection(("127.0.0.1", server.port), timeout=60)
    return (context or ssl.create_default_context(cafile=server.ca)).wrap_socket(plain, server_hostname="127.0.0.1")


def read_to_end(sock):
    received = b""
    with suppress(ConnectionError, ssl.SSLError):
        while data := sock.recv(65536):
            received += data
    return received


def test_the_example_request_is_denied(server):
    reply = server.http.post(server.url + "/validate", data=(ROOT / "examples/review.json").read_bytes())
    assert RULE in reply.json()["response"]["status"]["message"]


@pytest.mark.parametrize("chunked", [False, True])
def test_bodies_up_to_40_mib_are_read_whole_and_a_longer_review_is_still_denied(server, chunked):
    def post(body):
        data = (body[i : i + 60_000] for i in range(0, len(body), 60_000)) if chunked else body
        return server.http.post(server.url + "/validate", data=data)

    before = server.metric("berth_requests_total", outcome="bad-request")
    assert RULE in post(BODY.rjust(MAX_BODY)).json()["response"]["status"]["message"]
    response = post(BODY.ljust(MAX_BODY + 1)).json()["response"]
    assert (response["allowed"], response["status"]["message"]) == (False, "the body is larger than 40 MiB")
    assert post(b" " * (MAX_BODY + 1)).status_code == 413
    assert server.metric("berth_requests_total", outcome="bad-request") == before + 2
    assert server.logged("bad request")[-1]["error"] == "the body is larger than 40 MiB"


@pytest.mark.parametrize(
    ("sent", "status"),
    [
        (b"hello\r\n\r\n", b"400"),
        (b"POST /validate HTTP/1.1\r\nContent-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n", b"400"),
        (b"POST /validate HTTP/1.1\r\nContent-Length: 99999999999\r\n\r\n", b"413"),
        (b"GET /healthz HTTP/1.1\r\nX: " + b"a" * 200_000, b"431"),
        (b"POST /validate HTTP/1.1\r\nContent-Length: 5\r\nExpect: 100-continue\r\n\r\n", b"100"),
        (b"GET /%00%ff HTTP/1.0\r\n\r\n", b"404"),
    ],
    ids=range(6),
)
def test_odd_http(server, sent, status):
    with connect(server) as sock:
        sock.sendall(sent)
        assert sock.recv(65536).split()[1] == status


def test_pipelined_requests_are_all_answered(server):
    with connect(server) as sock:
        sock.sendall(REQUEST * 3 + b"GET /healthz HTTP/1.1\r\nConnection: close\r\n\r\n")
        assert read_to_end(sock).count(b"HTTP/1.1 200 OK") == 4


@pytest.mark.filterwarnings("ignore:ssl.TLSVersion")
def test_tls_below_1_2_is_refused(server):
    context = ssl.create_default_context(cafile=server.ca)
    context.set_ciphers("ALL:@SECLEVEL=0")
    context.minimum_version = context.maximum_version = ssl.TLSVersion.TLSv1_1
    with pytest.raises(ssl.SSLError, match="PROTOCOL_VERSION"):
        connect(server, context)


def test_metrics_add_up_over_workers_and_the_log_holds_no_contents(server):
    secretive = pod("line\nbreak", affinity=HARMFUL["spec"]["affinity"], nodeSelector={"token": "hunter 2"})
    before = server.metric("berth_decisions_total", rule=RULE, outcome="denied"), len(server.logged("decision"))

    def send(obj):
        with session(server.ca) as http:
            return http.post(server.url + "/validate", json=review(obj)).status_code

    with ThreadPoolExecutor(8) as pool:
        assert set(pool.map(send, [secretive, pod()] * 40)) == {200}
    assert server.metric("berth_decisions_total", rule=RULE, outcome="denied") == before[0] + 40
    lines = server.logged("decision")[before[1] :]
    assert [(line["outcome"], line["name"], line["user"]) for line in lines] == [
        ("denied", "line\nbreak", "alice")
    ] * 40
    assert "hunter" not in server.process.log.read_text()


def test_alerts_use_only_metrics_that_exist():
    declared = [m for m in vars(metrics).values() if type(m).__name__ in ("Counter", "Gauge", "Histogram")]
    names = {family.name + suffix for m in declared for family in m.describe() for suffix in ("", "_total", "_bucket")}
    groups = yaml.safe_load((ROOT / "deploy/alerts.yaml").read_text())["groups"]
    (group,) = (group for group in groups if group["name"] != "berth-monitor")  # Prometheus itself tests the monitor's
    used = {name for rule in group["rules"] for name in re.findall(r"berth_\w+", rule["expr"])}
    assert len(used) > 4
    assert used <= names


def test_the_policy_reloads_and_a_bad_one_keeps_the_last_good_one(tmp_path):
    with Server(tmp_path) as server:
        replace_files({server.policy: f"rules: {{{RULE}: audit}}".encode()})
        until(lambda: server.admit("/validate", HARMFUL) == {"uid": "uid-1", "allowed": True}, "the new policy")
        assert server.logged("decision")[-1]["outcome"] == "audited"
        for count, spoil in enumerate([lambda: replace_files({server.policy: b"rulez: {}"}), server.policy.unlink], 1):
            spoil()
            until(lambda n=count: server.metric("berth_reload_errors_total", source="policy") == n, "the complaint")
            assert server.admit("/validate", HARMFUL)["allowed"]
        assert "rulez" in server.logged("policy not reloaded")[0]["error"]


def test_a_secret_volumes_swap_is_served_and_a_torn_pair_is_not(tmp_path):
    server = Server(tmp_path)
    ca = issue.load_pair(server.ca.read_bytes(), (tmp_path / "ca.key").read_bytes())
    first, second, third = (issue.new_leaf(ca, ["127.0.0.1"], datetime.now(UTC)) for _ in range(3))

    def project(name, certificate, key):
        """As the kubelet does it."""
        (tmp_path / name).mkdir()
        (tmp_path / name / "tls.crt").write_bytes(certificate)
        (tmp_path / name / "tls.key").write_bytes(key)
        (tmp_path / "..new").symlink_to(name)
        os.replace(tmp_path / "..new", tmp_path / "..data")

    project("..1", first.certificate_pem, first.key_pem)
    for name in ("tls.crt", "tls.key"):
        (tmp_path / name).unlink()
        (tmp_path / name).symlink_to(f"..data/{name}")
    with server:
        assert server.certificate() == first.certificate_pem.decode()
        project("..2", second.certificate_pem, second.key_pem)
        until(lambda: server.certificate() == second.certificate_pem.decode(), "the new pair")
        torn = [(third.certificate_pem, second.key_pem), (third.certificate_pem[:200], third.key_pem), (b"", b"")]
        for count, (certificate, key) in enumerate(torn, 1):
            project(f"..torn{count}", certificate, key)
            until(lambda n=count: len(server.logged("certificate not reloaded")) >= n, "the complaint")
            assert server.certificate() == second.certificate_pem.decode()
        expiry = server.metric("berth_certificate_expiry_timestamp_seconds")
        assert expiry == second.certificate.not_valid_after_utc.timestamp()


def test_client_certificates_guard_the_reviews_but_not_the_probes(tmp_path):
    ours, theirs = (client_certificate(tmp_path / name) for name in ("ours", "theirs"))
    with Server(tmp_path, "--client-ca-file", tmp_path / "ours/ca.crt") as server:

        def post(route, cert):
            with session(server.ca) as http:
                return http.post(server.url + route, data=BODY, cert=cert).status_code

        assert [post(route, None) for route in ("/validate", "/mutate", "/admit")] == [403] * 3
        assert post("/validate", ours) == post("/mutate", ours) == 200
        with pytest.raises(requests.ConnectionError):
            post("/validate", theirs)


def client_certificate(directory):
    directory.mkdir()
    now = datetime.now(UTC)
    ca = issue.new_ca(now)
    leaf = issue.new_leaf(ca, ["client"], now)
    made = leaf.certificate
    builder = x509.CertificateBuilder(made.issuer, made.subject, made.public_key(), 1)
    builder = builder.not_valid_before(made.not_valid_before_utc).not_valid_after(made.not_valid_after_utc)
    client = leaf._replace(certificate=builder.sign(ca.key, hashes.SHA256()))  # without "for servers only"
    for name, data in {
        "ca.crt": ca.certificate_pem,
        "tls.crt": client.certificate_pem,
        "tls.key": leaf.key_pem,
    }.items():
        (directory / name).write_bytes(data)
    return str(directory / "tls.crt"), str(directory / "tls.key")


def test_a_request_in_flight_outlives_sigterm(tmp_path):
    with Server(tmp_path) as server, connect(server) as sock:
        sock.sendall(REQUEST[:-20])
        server.process.popen.terminate()

        def closed_to_newcomers():
            with socket.socket() as probe:
                return probe.connect_ex(("127.0.0.1", server.port)) != 0

        until(closed_to_newcomers, "the listener to close")
        sock.sendall(REQUEST[-20:])
        assert b"Connection: close" in read_to_end(sock)
        assert server.process.popen.wait(60) == 0


def test_ctrl_c_stops_it_with_no_traceback(tmp_path):
    with Server(tmp_path, workers=2) as server:
        master = psutil.Process(server.process.popen.pid)
        for process in (*master.children(), master):  # as a terminal does
            process.send_signal(signal.SIGINT)
        assert server.process.popen.wait(60) == 0
        assert "Traceback" not in server.process.log.read_text()


def test_a_mistake_at_the_start_is_one_clear_line(server, tmp_path):
    (tmp_path / "tls.crt").write_text("junk")
    (tmp_path / "policy.yaml").write_text("rulez: {}")
    good = ["--cert-dir", server.dir, "--bind", f"127.0.0.1:{free_port()}"]
    for flags, cause in [
        (["--cert-dir", tmp_path / "none"], "no certificate at"),
        (["--cert-dir", tmp_path], "tls.key is missing"),
        (["--policy", tmp_path / "policy.yaml"], "rulez"),
        (["--kubeconfig", tmp_path / "tls.crt"], "cannot load kubeconfig"),
        (["--bind", f"127.0.0.1:{server.port}"], "in use"),
        (["--cert-secret", "a/b"], "needs --cert-host"),
    ]:
        done = berth("serve", *good, *flags)
        assert (done.returncode, len(done.stderr.splitlines()), cause in done.stderr) == (2, 1, True), done.stderr


def test_stalled_handshakes_headers_and_bodies_are_timed_out_and_idle_connections_are_not(waiting):
    idle, *stalled = waiting
    assert [read_to_end(sock) for sock in stalled] == [b""] * 3
    idle.sendall(REQUEST)
    assert idle.recv(65536).startswith(b"HTTP/1.1 200")
