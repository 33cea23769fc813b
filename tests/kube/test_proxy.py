"""The choice of a proxy, by the rules of Go's httpproxy package. Nothing is sent."""

import pytest
from urllib3.util import parse_url

from webhook.kube.connection.proxy import proxy_for

GATE = parse_url("http://gate.example:3128")


@pytest.fixture(autouse=True)
def environment(monkeypatch):
    monkeypatch.setenv("HTTPS_PROXY", "gate.example:3128")
    for name in ("NO_PROXY", "no_proxy", "HTTP_PROXY", "http_proxy"):
        monkeypatch.delenv(name, raising=False)


# NO_PROXY; then the servers that it covers, and some that it does not.
ENTRIES = {
    "": ("127.0.0.1:6443 127.8.8.8 localhost:6443 [::1]:6443", "api.example"),
    "*": ("api.example 10.0.0.1 [fd00::1]", ""),
    "other, * ": ("api.example", ""),
    "corp.example": ("corp.example API.corp.example:6443", "mycorp.example corp.example.net"),
    ".corp.example": ("api.corp.example", "corp.example"),
    "other,*.CORP.example": ("api.corp.example a.b.corp.example:6443", "corp.example mycorp.example"),
    "*corp.example,api.*": ("", "mycorp.example api.corp.example"),
    "*.corp.example:6443": ("api.corp.example:6443", "api.corp.example"),
    "api.example:443": ("api.example api.example:443", "api.example:6443"),
    "bücher.example": ("api.bücher.example xn--bcher-kva.example", "bucher.example"),
    "10.96.0.1/12": ("10.96.0.1:443 10.111.0.9 [::ffff:10.96.0.1]", "10.1.0.1 [fd00::1] api.example"),
    "10.0.0.1,10.0.0.2:6443": ("10.0.0.1:6443 10.0.0.2:6443", "10.0.0.2 110.0.0.1"),
    ".0.1": ("", "10.0.0.1"),
    "fd00:10:96::/112": ("[fd00:10:96::1]:443 [FD00:10:96:0::ffff]", "[fd00:10:97::1] 10.96.0.1"),
    "fd00:0::1,[fd00::2]:6443": ("[fd00::1]:6443 [fd00::2]:6443", "[fd00::2] [fd00::3]"),
    ",:443,10.0.0.0/99,a..b": ("", "api.example 10.0.0.1"),
}


@pytest.mark.parametrize(("no_proxy", "direct", "proxied"), [(key, *row) for key, row in ENTRIES.items()], ids=ENTRIES)
def test_no_proxy(monkeypatch, no_proxy, direct, proxied):
    monkeypatch.setenv("NO_PROXY", no_proxy)
    expected = dict.fromkeys(direct.split()) | dict.fromkeys(proxied.split(), GATE)
    assert {server: proxy_for(parse_url(f"https://{server}"), "") for server in expected} == expected


def test_the_variable_in_capitals_comes_first(monkeypatch):
    monkeypatch.setenv("no_proxy", "api.example")
    assert proxy_for(parse_url("https://api.example"), "") is None
    monkeypatch.setenv("NO_PROXY", "other.example")
    assert proxy_for(parse_url("https://api.example"), "") == GATE


def test_the_kubeconfigs_proxy_comes_before_the_environment(monkeypatch):
    monkeypatch.setenv("NO_PROXY", "*")
    assert proxy_for(parse_url("https://api.example"), "socks5://own.example:1") == parse_url("socks5://own.example:1")


def test_https_proxy_is_not_used_for_http():
    assert proxy_for(parse_url("http://api.example"), "") is None
