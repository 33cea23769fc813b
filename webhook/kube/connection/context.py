"""What berth needs to know to reach an API server, whether it comes from a kubeconfig or from a pod."""

import math
import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import msgspec

from webhook.errors import BerthError
from webhook.model.paths import show

SERVICE_ACCOUNT = "/var/run/secrets/kubernetes.io/serviceaccount"
_REREAD_SECONDS = 60  # the kubelet replaces a pod's token well before it expires


class Endpoint(msgspec.Struct, rename="kebab"):
    """The entry that a kubeconfig calls a cluster."""

    server: str
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    proxy_url: str = ""
    certificate_authority: str = ""  # a path; empty where the kubeconfig holds the certificate itself


class Impersonation(msgspec.Struct, rename="kebab"):
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, list[str]] = msgspec.field(default_factory=dict)


class Credential(NamedTuple):
    authorization: str = ""  # the value of that header
    certificate: bytes = b""  # a client certificate and its key, as PEM
    expires: float = math.inf  # the `time.time()` at which to load it again


# Takes a timeout in seconds, and whether the API server has refused the last credential.
LogIn = Callable[[float, bool], Credential]


class KubeContext(NamedTuple):
    """A context with its cluster and its user looked up. A pod's service account has neither name."""

    name: str
    cluster_name: str
    namespace: str
    endpoint: Endpoint
    authority: bytes | None  # the CA's certificates as PEM, or None to trust the system's
    impersonation: Impersonation
    log_in: LogIn

    def __repr__(self) -> str:
        return f"context {show(self.name)}" if self.name else "the pod's service account"


def next_reread() -> float:
    """Returns the time at which a credential that was just read from a file should be read again."""
    return time.time() + _REREAD_SECONDS


def service_account() -> KubeContext:
    host, port = os.environ.get("KUBERNETES_SERVICE_HOST"), os.environ.get("KUBERNETES_SERVICE_PORT")
    if not host or not port:
        raise BerthError("cannot load the pod's service account: KUBERNETES_SERVICE_HOST and _PORT are not set")
    server = f"https://[{host}]:{port}" if ":" in host else f"https://{host}:{port}"
    endpoint = Endpoint(server, certificate_authority=f"{SERVICE_ACCOUNT}/ca.crt")

    def log_in(timeout: float, refused: bool) -> Credential:
        return Credential(f"Bearer {_mounted('token').decode('latin-1')}", expires=next_reread())

    return KubeContext("", "", "default", endpoint, _mounted("ca.crt"), Impersonation(), log_in)


def _mounted(name: str) -> bytes:
    try:
        return Path(SERVICE_ACCOUNT, name).read_bytes()
    except OSError as error:
        raise BerthError(f"cannot read {error.filename}: {error.strerror}") from None
