"""The real kubectl is the judge of which cluster, user and namespace a configuration means."""

import base64
import json
import re
import socket
import struct
import subprocess
import time
from argparse import Namespace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from types import SimpleNamespace

import pytest
import yaml
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec

from tests.support.control_plane import ControlPlane
from tests.support.gateways import gateway, proxy
from tests.support.kubeconfigs import EXEC_VERSION, account, endpoint, kubeconfig, plugin, prints
from tests.support.objects import node
from tests.support.process import berth, tool
from tests.support.server import Server
from webhook.cli.cluster import connect, namespace_of
from webhook.kube import client
from webhook.kube.connection import context
from webhook.kube.paths import path_of

BETA = "client.authentication.k8s.io/v1beta1"


@pytest.fixture(scope="module")
def plane(tmp_path_factory):
    """Unlike the shared one, it takes client certificates, and its lists expire when etcd is compacted."""
    folder = tmp_path_factory.mktemp("plane")
    with ControlPlane(folder, f"--client-ca-file={folder / 'ca.crt'}", "--watch-cache=false") as running:
        yield running


@pytest.fixture(scope="module")
def world(plane):
    """Two addresses that stand for two clusters, and three users."""
    with gateway(plane, prefix="/k8s/prod") as front:
        yield SimpleNamespace(
            plane=plane,
            staging=endpoint(plane),
            prod=endpoint(plane, f"{front.url}/k8s/prod/"),
            admin={"token": plane.token},
            ann={"token": account(plane, "ann")},
            bob={"token": account(plane, "bob")},
            **certified(plane, "carol"),
        )


def certified(plane, name):
    issuer = x509.load_pem_x509_certificate((plane.dir / "ca.crt").read_bytes()).subject
    signer = serialization.load_pem_private_key((plane.dir / "ca.key").read_bytes(), None)
    key, now, day = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), timedelta(1)
    subject = x509.Name.from_rfc4514_string(f"CN={name}")
    made = x509.CertificateBuilder(issuer, subject, key.public_key(), 1, now - day, now + day)
    pem = serialization.Encoding.PEM
    return {
        "certificate": made.sign(signer, hashes.SHA256()).public_bytes(pem).decode(),
        "key": key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()).decode(),
    }


def encoded(text):
    return base64.b64encode(text.encode()).decode()


@pytest.fixture
def home(folder, monkeypatch):
    monkeypatch.setenv("HOME", str(folder.path))
    monkeypatch.setenv("KUBECONFIG", "config")
    return folder


def kubectl(*args):
    command = [tool("kubectl"), "--request-timeout=30s", *args]
    return subprocess.run(command, stdin=subprocess.DEVNULL, capture_output=True, text=True)


def who_kubectl_is(*flags):
    done = kubectl("auth", "whoami", "-o", "json", *flags)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)["status"]["userInfo"]


def who_is(api):
    review = {"apiVersion": "authentication.k8s.io/v1", "kind": "SelfSubjectReview"}
    return api.send("POST", "/apis/authentication.k8s.io/v1/selfsubjectreviews", review)["status"]["userInfo"]


def name_of(user):
    return user["username"].rpartition(":")[2]


# KUBECONFIG and flags; then the cluster, the user and the namespace that they mean.
SEARCHES = {
    "the first file's context wins": ("staging:prod", {}, "staging ann shop"),
    "in either order": ("prod:staging", {}, "prod bob default"),
    "missing, empty and repeated files are passed over": ("absent::empty:prod:staging:prod", {}, "prod bob default"),
    "so is an empty current-context": ("unset:prod", {}, "prod bob default"),
    "the first to define a name defines all of it": ("rival:staging", {}, "prod bob default"),
    "a context may take its parts from later files": ("mixed:staging:prod", {}, "prod ann 2026-01-01"),
    "--context": ("staging:prod", {"context": "prod"}, "prod bob default"),
    "-n": ("staging", {"namespace": "bank"}, "staging ann bank"),
    "--kubeconfig is not merged": ("rival", {"kubeconfig": "staging"}, "staging ann shop"),
    "the home folder's file comes last": ("", {}, "staging admin home"),
    "a file as Windows saves it": ("windows", {}, "staging ann shop"),
    "JSON with tabs": ("tabs", {}, "staging ann shop"),
}


@pytest.mark.parametrize(("variable", "flags", "meant"), SEARCHES.values(), ids=SEARCHES)
def test_the_cluster_user_and_namespace_are_kubectls(world, home, monkeypatch, variable, flags, meant):
    staging = kubeconfig(world.staging, world.ann, "staging", namespace="shop")
    home.write("staging", staging)
    home.write("prod", kubeconfig(world.prod, world.bob, "prod"))
    home.write("empty", "")
    home.write("unset", kubeconfig(world.staging, world.admin, "other", current=False))
    home.write("rival", kubeconfig(world.prod, world.bob, "staging"))
    context = "{name: mixed, context: {cluster: prod, user: staging, namespace: 2026-01-01}}"
    home.write("mixed", f"current-context: mixed\nusers: null\ncontexts:\n- {context}\n---\n")
    home.write(".kube/config", kubeconfig(world.staging, world.admin, namespace="home"))
    home.write("windows", "\ufeff" + yaml.safe_dump(staging).replace("\n", "\r\n"))
    home.write("tabs", json.dumps(staging, indent="\t"))
    monkeypatch.setenv("KUBECONFIG", variable)
    cluster, user, namespace = meant.split()
    expected = getattr(world, cluster)["server"].rstrip("/"), namespace, user

    given = [f"--{flag}={value}" for flag, value in flags.items()]
    log = kubectl("rollout", "history", "deployment/absent", "-v=6", *given).stderr
    asked = re.search(r'(https://[^\s"]+)/apis/apps/v1/namespaces/([^/]+)/deployments', log)
    assert (*asked.groups(), name_of(who_kubectl_is(*given))) == expected
    args = Namespace(**flags)
    assert (connect(args).server, namespace_of(args), name_of(who_is(connect(args)))) == expected


ACTING = {"as": "zoë", "as-uid": "7", "as-groups": ["a, b", "c"], "as-user-extra": {"example.com/why": ["x", "y"]}}
USERS = {
    "a token file that ends in a newline": (lambda w: {"tokenFile": "token"}, "ann"),
    "the file before the token": (lambda w: w.bob | {"tokenFile": "token"}, "ann"),
    "the token where the file is gone": (lambda w: w.bob | {"tokenFile": "absent"}, "bob"),
    "a certificate's files": (lambda w: {"client-certificate": "crt", "client-key": "key"}, "carol"),
    "its data": (lambda w: {"client-certificate-data": encoded(w.certificate), "client-key": "key"}, "carol"),
    "a plugin's token": (lambda w: plugin(prints(**w.ann)), "ann"),
    "a plugin's certificate": (
        lambda w: plugin(prints(clientCertificateData=w.certificate, clientKeyData=w.key)),
        "carol",
    ),
    "a plugin beside the file, as kubectl writes it": (
        lambda w: {"exec": {"apiVersion": BETA, "command": "./plugin", "args": None, "env": None}},
        "bob",
    ),
    "a token before a plugin": (lambda w: w.bob | plugin("exit 1"), "bob"),
    "a certificate before a plugin": (
        lambda w: {"client-certificate": "crt", "client-key": "key"} | plugin("exit 1"),
        "carol",
    ),
    "acting as another": (lambda w: w.admin | ACTING, "zoë"),
}


@pytest.mark.parametrize(("user", "name"), USERS.values(), ids=USERS)
def test_the_user_is_kubectls(world, home, monkeypatch, user, name):
    """Relative paths start from the kubeconfig, which is not in the working folder."""
    home.write("sub/config", kubeconfig({"server": world.plane.url, "certificate-authority": "ca"}, user(world)))
    home.write("sub/ca", (world.plane.dir / "ca.crt").read_text())
    home.write("sub/token", world.ann["token"] + "\n")
    home.write("sub/crt", world.certificate)
    home.write("sub/key", world.key)
    home.write("sub/plugin", "#!/bin/sh\n" + prints(BETA, **world.bob))
    Path("sub/plugin").chmod(0o700)
    monkeypatch.setenv("KUBECONFIG", "sub/config")
    ours = who_is(client.Api())
    assert (name_of(ours), ours) == (name, who_kubectl_is())


def test_a_plugin_is_told_what_kubectl_tells_it_and_is_run_once(world, home):
    extensions = [{"name": "client.authentication.k8s.io/exec", "extension": {"audience": "a"}}]
    script = 'echo $KUBERNETES_EXEC_INFO >> "$LOG"; ' + prints(**world.admin)
    user = plugin(script, provideClusterInfo=True, env=[{"name": "LOG", "value": "told"}])
    home.write("config", kubeconfig(world.staging | {"extensions": extensions}, user))
    who_kubectl_is()
    assert home.run("audit")[0] == 0
    theirs, ours = map(json.loads, Path("told").read_text().splitlines())
    assert (ours, ours["apiVersion"]) == (theirs, EXEC_VERSION)


def test_credentials_are_renewed_when_they_expire_or_are_refused(world, home, monkeypatch):
    home.write("config", kubeconfig(world.staging, plugin("sh answer")))
    home.write("answer", prints(**world.ann, expirationTimestamp="2020-01-01T00:00:00Z"))
    api = client.Api()
    home.write("answer", prints(**world.bob))
    assert name_of(who_is(api)) == "bob"

    home.write("config", kubeconfig(world.staging, {"tokenFile": "token"}))
    home.write("token", "revoked")
    api = client.Api()
    with pytest.raises(client.ApiError, match="does not accept its credentials"):
        who_is(api)
    monkeypatch.setattr(context, "_REREAD_SECONDS", 0)
    for name in ("ann", "bob"):
        home.write("token", getattr(world, name)["token"])
        assert name_of(who_is(api)) == name


def test_a_slow_plugin_does_not_outlast_a_requests_deadline(world, home):
    home.write("config", kubeconfig(world.staging, plugin(". ./answer")))
    home.write("answer", prints(**world.ann, expirationTimestamp="2020-01-01T00:00:00Z"))
    api = client.Api()
    home.write("answer", "exec sleep 200")
    with pytest.raises(client.ApiError, match="gave no answer"):
        api.get("/version", deadline=time.monotonic() + 0.1)


def test_an_oidc_token_is_renewed_only_once_it_is_refused(world, home):
    def issuer(request):
        if request.path.endswith("openid-configuration"):
            return 200, {}, {"token_endpoint": f"{front.url}/token"}
        if b"refresh_token=good" not in request.body:
            return 400, {}, {"error": "invalid_grant", "error_description": request.body.decode()}
        return 200, {}, {"access_token": "a", "id_token": world.bob["token"], "refresh_token": "next"}

    def configure(id_token, refresh_token):
        config = {"idp-issuer-url": front.url, "idp-certificate-authority": world.staging["certificate-authority"]}
        config |= {"client-id": "a", "id-token": id_token, "refresh-token": refresh_token}
        home.write("config", kubeconfig(world.staging, {"auth-provider": {"name": "oidc", "config": config}}))

    with gateway(world.plane, issuer) as front:
        configure(world.ann["token"], "good")
        assert (name_of(who_is(client.Api())), front.seen) == ("ann", [])
        configure("expired", "good")
        written = Path("config").read_bytes()
        assert (name_of(who_is(client.Api())), Path("config").read_bytes()) == ("bob", written)
        configure("expired", "hunter2")
        status, _, err = home.run("snapshot")
        assert (status, "log in again" in err, "hunter2" in err) == (2, True, False)


@pytest.mark.parametrize(
    "address", ["http://{}", "https://{}", "http://me:p%40ss@{}", "socks5://{}", "socks5://me:p%40ss@{}"]
)
def test_a_proxy_is_used_as_kubectl_uses_it(world, home, address):
    with proxy(world.plane, tls=address.startswith("https")) as gate:
        route = {"proxy-url": address.format(f"127.0.0.1:{gate.port}")}
        trust = {"certificate-authority-data": encoded((world.plane.dir / "ca.crt").read_text())}
        home.write("config", kubeconfig({"server": world.plane.url} | trust | route, world.admin | ACTING))
        ours, logins = who_is(client.Api()), set(gate.seen)
        gate.seen.clear()
        assert (ours, logins) == (who_kubectl_is(), set(gate.seen))
        assert len(logins) == 1


TRUST = {
    "the CA's data": (lambda ca: {"certificate-authority-data": ca}, True),
    "no CA": (lambda ca: {}, False),
    "another name than the certificate's": (
        lambda ca: {"certificate-authority-data": ca, "tls-server-name": "other"},
        False,
    ),
    "no check": (lambda ca: {"insecure-skip-tls-verify": True, "tls-server-name": "other"}, True),
}


@pytest.mark.parametrize(("cluster", "trusted"), TRUST.values(), ids=TRUST)
def test_a_server_is_trusted_if_kubectl_trusts_it(world, plane, home, cluster, trusted):
    fields = cluster(encoded((plane.dir / "ca.crt").read_text()))
    home.write("config", kubeconfig({"server": plane.url} | fields, world.admin))
    status, _, err = home.run("limits")
    assert (status == 0, kubectl("get", "--raw", "/version").returncode == 0) == (trusted, trusted)
    assert trusted or "its certificate is not trusted" in err


def test_skipping_the_certificates_check_makes_no_noise(world, plane, home):
    home.write(
        "config", kubeconfig({"server": plane.url, "insecure-skip-tls-verify": True}, plugin(prints(**world.admin)))
    )
    done = berth("snapshot")
    assert (done.returncode, done.stderr) == (0, f'berth: read context "it" ({plane.url})\n')
    with Server(home.path / "certs", "--kubeconfig", "config") as server:
        assert [event["context"] for event in server.logged("reading the cluster")] == ["it"]


def test_a_refusal_that_quotes_the_token_is_shown_without_it(world, home):
    with gateway(
        world.plane, lambda request: (401, {}, {"message": f"bad {request.headers['Authorization']}"})
    ) as front:
        home.write("config", kubeconfig(endpoint(world.plane, front.url), world.ann))
        assert home.run("snapshot")[2].endswith("does not accept its credentials: 401 bad Bearer ***\n")


def test_a_server_that_has_no_api_is_not_an_empty_cluster(world, home):
    with gateway(world.plane, prefix="/elsewhere") as front:
        home.write("config", kubeconfig(endpoint(world.plane, front.url), world.admin))
        status, _, err = home.run("audit")
    assert (status, "does not answer as a Kubernetes API server" in err) == (2, True)


# The status, Retry-After and how many times it is given; then the pauses, and the status that the caller sees.
THROTTLES = {
    "for as long as it says": (429, "3", 2, [3, 3], None),
    "a second if it does not say": (429, None, 1, [1], None),
    "until a date that has passed": (429, "Wed, 01 Jan 2020 00:00:00 GMT", 1, [0], None),
    "a server that is starting": (503, "1", 1, [1], None),
    "but not one that is broken": (500, None, 1, [], 500),
    "not for ever": (429, "1", 99, [1] * 10, 429),
    "nor past the deadline": (429, "31", 1, [], 429),
}


@pytest.mark.parametrize(("status", "after", "times", "pauses", "failure"), THROTTLES.values(), ids=THROTTLES)
def test_a_throttled_request_waits(world, home, monkeypatch, status, after, times, pauses, failure):
    slept, seen = [], None
    monkeypatch.setattr(client, "time", SimpleNamespace(monotonic=time.monotonic, sleep=slept.append))
    refusal = status, {"Retry-After": after} if after else {}, b"Too many requests, please try again later."
    with gateway(world.plane, lambda request: refusal if len(front.seen) <= times else None) as front:
        home.write("config", kubeconfig(endpoint(world.plane, front.url), world.admin))
        try:
            assert client.Api().items(path_of("Namespace"), dict, deadline=time.monotonic() + 30)
        except client.ApiError as error:
            seen = error.status
    assert (slept, seen) == (pauses, failure)


def hang_up(request, how):
    if how == "reset":
        request.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
        socket.close(request.connection.detach())
    elif how != "closed":
        framing = b"Content-Length: 99\r\n\r\n" if how == "half a body" else b"Transfer-Encoding: chunked\r\n\r\n1\r\n"
        request.wfile.write(b"HTTP/1.1 200 OK\r\n" + framing + b"{\r\n")
    raise ConnectionAbortedError


@pytest.mark.parametrize("how", ["reset", "closed", "half a body", "half the chunks"])
def test_a_read_whose_connection_is_lost_is_repeated_and_a_write_is_not(world, home, monkeypatch, how):
    monkeypatch.setattr(client, "time", SimpleNamespace(monotonic=time.monotonic, sleep=lambda seconds: None))
    with gateway(world.plane, lambda request: hang_up(request, how) if len(front.seen) <= losses else None) as front:
        home.write("config", kubeconfig(endpoint(world.plane, front.url), world.admin))
        api, losses = client.Api(), 2
        assert (api.get("/version")["major"], len(front.seen)) == ("1", 3)

        losses = 99
        for request, attempts in ((lambda: who_is(api), 1), (lambda: api.get("/version"), 11)):
            front.seen.clear()
            with pytest.raises(client.ApiError, match="cannot reach the API server"):
                request()
            assert len(front.seen) == attempts


@pytest.mark.parametrize("expiries", [1, 2], ids=["once", "every time"])
def test_a_list_that_expires_starts_again(plane, monkeypatch, expiries):
    monkeypatch.setattr(client, "_PAGE", 2)
    names = [f"n{i}" for i in range(6)]
    for name in names:
        plane.post(node(name))
    counts = []

    def after_a_page(count):
        counts.append(count)
        if len(counts) <= expiries:
            plane.delete(node(names.pop(0)))  # which that page held
            revision = plane._etcd_call("range", key="AA==")["header"]["revision"]
            plane._etcd_call("compaction", revision=revision)

    listed = client.Api(str(plane.kubeconfig)).items(path_of("Node"), dict, progress=after_a_page)
    assert [item["metadata"]["name"] for item in listed] == names
    assert counts == {1: [2, 2, 4, 5], 2: [2, 2, 4]}[expiries]
