"""Chooses a proxy as Go's net/http does, so that berth takes the same route as kubectl.

Python's libraries each read NO_PROXY in another way, and none of them in Go's. In Go, `corp.example` covers that name
and the names below it, and `.corp.example` or `*.corp.example` only those below. An entry may also be an IPv4 or IPv6
address or range, and may have a port.
"""

import ipaddress
import os
import re
from contextlib import suppress

import urllib3
from urllib3.util import Url, parse_url

from webhook.errors import BerthError

_Address = ipaddress.IPv4Address | ipaddress.IPv6Address
_WITH_PORT = re.compile(r"(?:\[(.*)\]|([^:]*)):([^:]*)").fullmatch


def proxy_for(server: Url, proxy_url: str) -> Url | None:
    """Returns the kubeconfig's proxy, else the environment's, which is never used for loopback."""
    source = "its proxy-url"
    if not proxy_url and not is_loopback(server):
        entries = _variable("NO_PROXY").lower().split(",")
        if not any(_excludes(entry.strip(), server) for entry in entries):
            source = f"{server.scheme}_PROXY".upper()
            proxy_url = _variable(source)
    return checked_url(proxy_url, source, ("http", "https", "socks5", "socks5h")) if proxy_url else None


def checked_url(text: str, source: str, schemes: tuple[str, ...]) -> Url:
    """Parses a URL. The error names only its `source`, since the text may hold a password."""
    with suppress(urllib3.exceptions.LocationParseError):
        url = parse_url(text if "://" in text else f"http://{text}")  # as kubectl takes it
        # An unescaped / ? or # in a password would make its start pass for the port.
        if url.scheme in schemes and url.host and ("@" not in text or url.auth):
            return url
    raise BerthError(f"{source} is not a URL with a host and one of the schemes {', '.join(schemes)}")


def is_loopback(url: Url) -> bool:
    address = _address((url.host or "").strip("[]"))
    return address.is_loopback if address else url.host == "localhost"


def _excludes(entry: str, server: Url) -> bool:
    """Says whether one entry of NO_PROXY covers the server."""
    host = (server.host or "").strip("[]")
    address = _address(host)
    if entry == "*":
        return True
    if "/" in entry:
        with suppress(ValueError):
            return address is not None and address in ipaddress.ip_network(entry, strict=False)
    if split := _WITH_PORT(entry):
        if split[3] not in ("", str(server.port or (443 if server.scheme == "https" else 80))):
            return False
        entry = split[1] or split[2] or ""
    if address or not entry:
        return address is not None and address == _address(entry)
    with suppress(UnicodeError):  # urllib3 has already encoded the server's name in this way
        entry = ".".join(label.encode("idna").decode() for label in entry.split("."))
    # `.corp.example` and `*.corp.example` cover the names below it. `corp.example` covers that name too.
    if entry.startswith((".", "*.")):
        return host.endswith(entry.removeprefix("*"))
    return f".{host}".endswith(f".{entry}")


def _address(host: str) -> _Address | None:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return None
    return getattr(address, "ipv4_mapped", None) or address


def _variable(name: str) -> str:
    return os.environ.get(name) or os.environ.get(name.lower(), "")
