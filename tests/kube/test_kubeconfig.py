"""A configuration that cannot be used is one line and status 2, with no credential in it."""

import base64
import os
import pty
import socket
import subprocess
import sys
import tempfile
from datetime import UTC, datetime

import pytest

from tests.support.kubeconfigs import kubeconfig, plugin, prints
from tests.support.process import BERTH, free_port
from webhook.errors import BerthError
from webhook.kube.client import Api
from webhook.tls import folder as tls_folder

SECRET = "hunter2hunter2"
PORT = free_port()
CLOSED = {"server": f"https://127.0.0.1:{PORT}"}
TOKEN = {"token": SECRET}
ENCODED = base64.b64encode(SECRET.encode()).decode()


def user(fields):
    return kubeconfig(CLOSED, fields)


def cluster(**fields):
    return kubeconfig(CLOSED | {key.replace("_", "-"): value for key, value in fields.items()}, TOKEN)


UNUSABLE = {
    "an empty file": ("", "has no contexts"),
    "no current context": (kubeconfig(CLOSED, TOKEN, current=False), 'no current-context; it has "it"'),
    "a current context that is gone": (user(TOKEN) | {"current-context": "old"}, 'no context "old"; it has "it"'),
    "no such cluster": (user(TOKEN) | {"clusters": None}, 'no server for cluster "it"'),
    "a cluster with no server": (cluster(server=""), 'no server for cluster "it"'),
    "no such user": (user(TOKEN) | {"users": []}, 'no user "it"'),
    "a name twice": (user(TOKEN) | {"users": [{"name": "it"}] * 2}, 'defines "it" twice'),
    "a manifest": ({"kind": "Secret", "data": {"a": SECRET}}, "$.kind"),
    "a token by itself": (SECRET, "Expected `object`"),
    "an open quote": (f'users:\n- user:\n    token: "{SECRET}', "not valid YAML at line"),
    "a token that reads as a tag": (f"users:\n- user:\n    token: !{SECRET} a", "not valid YAML at line 3"),
    "a token that reads as an alias": (f"users:\n- user:\n    token: *{SECRET}", "not valid YAML at line 3"),
    "a tag that cannot be met": (f"users:\n- user:\n    token: !!int {SECRET}", "not valid YAML"),
    "a token in a list": (user({"token": [SECRET]}), "its token is not a string"),
    "a token of two lines": (user({"token": f"{SECRET}\n{SECRET}"}), "line break"),
    "a token that is not ASCII": (user({"token": f"“{SECRET}”"}), "not ASCII"),
    "a token given as its file": (user({"tokenFile": SECRET}), "tokenFile names: No such file"),
    "an empty token file": (user({"tokenFile": "/dev/null"}), "token is empty"),
    "a key that is not base64": (user({"client-certificate-data": ENCODED, "client-key-data": SECRET}), "base64"),
    "a key that is not PEM": (user({"client-certificate-data": ENCODED, "client-key-data": ENCODED}), "PEM pair"),
    "groups with no user to act as": (user(TOKEN | {"as-groups": ["a"]}), "need `as`"),
    "a user with a line break": (user(TOKEN | {"as": "a\nb"}), "control character"),
    "a provider that kubectl has dropped": (user({"auth-provider": {"name": "gcp"}}), "use an exec plugin"),
    "a plugin with no command": (user(plugin("", command=None)), "missing required field `command`"),
    "a plugin whose args are one string": (user(plugin("", args=SECRET)), "$.args"),
    "a provider with no settings": (user({"auth-provider": {"name": "oidc"}}), "log in again"),
    "a missing plugin": (user(plugin("", command="./absent", installHint="Run\n  this.")), "directory. Run this."),
    "a plugin that fails": (user(plugin("echo a >&2; echo Log in. >&2; exit 3")), "failed with status 3: Log in."),
    "a plugin that quotes its secret": (
        user(plugin('echo "no to $KEY" >&2; exit 1', env=[{"name": "KEY", "value": SECRET}])),
        "status 1: no to ***",
    ),
    "a plugin that answers and then fails": (user(plugin(prints(token=SECRET) + "; exit 1")), "status 1"),
    "a plugin that prints a bare token": (user(plugin(f"echo {SECRET}")), "did not print an ExecCredential"),
    "a plugin with nothing to give": (user(plugin(prints())), "neither a token nor"),
    "a plugin of another version": (user(plugin(prints("v0", token=SECRET))), "did not answer in"),
    "a plugin of a version that is gone": (user(plugin("", apiVersion="a/v1alpha1")), '"a/v1alpha1", not'),
    "a plugin that needs a terminal": (user(plugin("", interactiveMode="Always")), "needs a terminal"),
    "a missing CA": (cluster(certificate_authority="absent"), "certificate-authority names: No such file"),
    "a CA that is none": (cluster(certificate_authority_data=ENCODED), "holds no PEM certificate"),
    "a server that is no URL": (cluster(server=f"https://a:{SECRET}@"), "its server is not a URL"),
    "a server that is down": (cluster(server=f"https://a:{SECRET}@127.0.0.1:{PORT}"), f"{PORT}: Connection refused"),
    "a proxy of another kind": (cluster(proxy_url=f"ftp://a:{SECRET}@127.0.0.1:{PORT}"), "proxy-url is not a URL"),
    "a proxy's password with a slash": (cluster(proxy_url=f"http://127.0.0.1:{PORT}/{SECRET}@b"), "is not a URL"),
    "an HTTP proxy that is down": (cluster(proxy_url=f"http://a:{SECRET}@127.0.0.1:{PORT}"), "through the proxy"),
    "a SOCKS proxy that is down": (cluster(proxy_url=f"socks5://a:{SECRET}@127.0.0.1:{PORT}"), "through the proxy"),
}


@pytest.mark.parametrize(("content", "cause"), UNUSABLE.values(), ids=UNUSABLE)
def test_what_cannot_be_used_is_one_line_without_the_credential(folder, content, cause):
    folder.write("config", content)
    status, out, err = folder.run("audit", "--kubeconfig", "config")
    assert (status, out, err.count("\n")) == (2, "", 1)
    assert cause in err
    assert SECRET not in err
    assert ENCODED not in err


NOWHERE = {
    "nothing at all": ("", [], "no kubeconfig at ~/.kube/config"),
    "a list of missing files": ("a:b", [], "no kubeconfig at a:b"),
    "a missing file, though KUBECONFIG has one": ("config", ["--kubeconfig", "a"], "kubeconfig a: No such file"),
    "a mistyped context": ("config", ["--context", "ti"], 'no context "ti"; it has "it"'),
}


@pytest.mark.parametrize("command", [["snapshot"], ["audit"], ["limits"], ["explain", "pod/web"]], ids=lambda c: c[0])
@pytest.mark.parametrize(("variable", "flags", "cause"), NOWHERE.values(), ids=NOWHERE)
def test_there_is_no_default_address(folder, monkeypatch, command, variable, flags, cause):
    folder.write("config", user(TOKEN))
    monkeypatch.setenv("HOME", str(folder.path))
    monkeypatch.setenv("KUBECONFIG", variable)
    monkeypatch.setattr("socket.socket.connect", lambda *_: pytest.fail("it opened a connection"))
    status, _, err = folder.run(*command, *flags)
    assert (status, cause in err) == (2, True), err


def test_a_context_does_not_go_with_a_snapshot(folder):
    assert "does not go with" in folder.run("audit", "--cluster", "a", "--context", "b")[2]


def test_no_credential_is_loaded_for_plain_http_across_a_network(folder):
    """Making a connection sends nothing, and would run the plugin."""
    folder.write("config", kubeconfig({"server": "http://api.example"}, plugin("touch ran; exit 1")))
    assert Api("config").server == "http://api.example"
    assert not (folder.path / "ran").exists()


def test_a_replica_in_a_cluster_loads_no_heavy_package(tmp_path):
    tls_folder.renew(tmp_path, ["127.0.0.1"], datetime.now(UTC))
    (tmp_path / "token").write_text(SECRET)
    program = """import sys
from webhook.kube import client, watch
from webhook.kube.connection import context
context.SERVICE_ACCOUNT = sys.argv[1]
client.Api(in_cluster=True)
print(*sys.modules)"""
    service = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(PORT)}
    printed = subprocess.check_output([sys.executable, "-c", program, tmp_path], text=True, env=os.environ | service)
    assert set(printed.split()) & {"urllib3", "kubernetes", "requests", "pydantic"} == {"urllib3"}


@pytest.mark.parametrize("source", ["kubeconfig", "plugin"])
def test_no_key_stays_in_a_temporary_file(folder, monkeypatch, source):
    tls_folder.renew(folder.path, ["127.0.0.1"], datetime.now(UTC))
    certificate, key = ((folder.path / name).read_bytes() for name in ("tls.crt", "tls.key"))
    data = {"client-certificate-data": base64.b64encode(certificate), "client-key-data": base64.b64encode(key)}
    users = {
        "kubeconfig": {name: value.decode() for name, value in data.items()},
        "plugin": plugin(prints(clientCertificateData=certificate.decode(), clientKeyData=key.decode())),
    }
    folder.write("config", user(users[source]))
    (folder.path / "tmp").mkdir()
    monkeypatch.setattr(tempfile, "tempdir", str(folder.path / "tmp"))
    assert Api("config").context.log_in(5, False).certificate == certificate + b"\n" + key
    assert os.listdir("tmp") == []


LOGINS = {
    "a password is sent as UTF-8": ({"username": "zoë", "password": "pä€"}, "zoë:pä€"),
    "a username alone is not nobody": ({"username": "ann"}, "ann:"),
    "a password comes before a plugin": ({"username": "ann", "password": "a"} | plugin("exit 1"), "ann:a"),
}


@pytest.mark.parametrize(("fields", "sent"), LOGINS.values(), ids=LOGINS)
def test_a_username_and_password(folder, fields, sent):
    folder.write("config", user(fields))
    assert Api("config").context.log_in(5, False).authorization == f"Basic {base64.b64encode(sent.encode()).decode()}"


def test_an_issuer_that_never_answers_does_not_hang_the_login(folder):
    with socket.create_server(("127.0.0.1", 0)) as silent:
        config = {"idp-issuer-url": f"https://127.0.0.1:{silent.getsockname()[1]}", "id-token": "old"}
        folder.write("config", user({"auth-provider": {"name": "oidc", "config": config}}))
        with pytest.raises(BerthError, match="log in again"):
            Api("config").context.log_in(0.1, True)


@pytest.mark.slow
def test_a_plugin_prompts_on_the_terminal_and_leaves_standard_input_alone(folder):
    """As in `helm template . | berth snapshot > file`, where only standard error is the terminal."""
    folder.write("config", user(plugin(f"echo Open this link >&2; cat > taken; {prints(token=SECRET)}")))
    screen, terminal = pty.openpty()
    command = [*BERTH, "snapshot", "--kubeconfig", "config"]
    subprocess.run(command, input=b"kind: Pod", stdout=subprocess.PIPE, stderr=terminal)
    assert b"Open this link" in os.read(screen, 4096)
    assert (folder.path / "taken").read_text() == ""
    os.close(screen)
    os.close(terminal)
