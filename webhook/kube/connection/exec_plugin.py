"""Runs a credential plugin, by the protocol client.authentication.k8s.io."""

import json
import math
import os
import re
import subprocess
from collections.abc import Callable
from datetime import datetime
from typing import Literal

import msgspec
from kubernetes.config.exec_provider import ExecProvider
from kubernetes.config.kube_config import ConfigNode

from webhook.errors import BerthError
from webhook.kube.connection.context import Credential
from webhook.model.paths import Obj, show

_VERSIONS = ("client.authentication.k8s.io/v1", "client.authentication.k8s.io/v1beta1")


class _Variable(msgspec.Struct):
    name: str
    value: str = ""


class _Exec(msgspec.Struct, rename="camel"):
    command: str
    api_version: str
    args: list[str] = msgspec.field(default_factory=list)
    env: list[_Variable] = msgspec.field(default_factory=list)
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: Literal["Never", "IfAvailable", "Always"] = "IfAvailable"


class _Status(msgspec.Struct, rename="camel"):
    token: str = ""
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: datetime | None = None


class _ExecCredential(msgspec.Struct, rename="camel"):
    status: _Status
    api_version: str = ""


class ExecPlugin(ExecProvider):  # type: ignore[misc]
    """The package builds the plugin's command line and environment, and berth starts it.

    The package's own `run` sets no timeout, lets the plugin consume manifests from standard input, and hides a login
    prompt whenever standard output is redirected, as it is in `berth snapshot > cluster.json`.
    """

    def __init__(self, config: Obj, folder: str, cluster_info: Callable[[], Obj]) -> None:
        self._config = checked = msgspec.convert(config, _Exec)
        if os.sep in checked.command:  # a bare name is looked up in PATH
            checked.command = os.path.join(folder, checked.command)
        super().__init__(ConfigNode("", msgspec.to_builtins(checked)), None, cluster_info)
        self._name = f"its credential plugin {show(os.path.basename(checked.command))}"

    def log_in(self, timeout: float) -> Credential:
        if self.api_version not in _VERSIONS:
            raise BerthError(f"{self._name} has apiVersion {show(self.api_version)}, not {' or '.join(_VERSIONS)}")
        try:
            answer = msgspec.json.decode(self._output(timeout), type=_ExecCredential)
        except msgspec.DecodeError as error:  # gives a place and a type, never the text
            raise BerthError(f"{self._name} did not print an ExecCredential: {error}") from None
        if answer.api_version not in ("", self.api_version):
            raise BerthError(f"{self._name} did not answer in {self.api_version}, which the kubeconfig gives")
        status = answer.status
        pair = "\n".join(filter(None, (status.client_certificate_data, status.client_key_data))).encode()
        if not status.token and not pair:
            raise BerthError(f"{self._name} gave neither a token nor a client certificate")
        expires = status.expiration_timestamp.timestamp() if status.expiration_timestamp else math.inf
        return Credential(status.token and f"Bearer {status.token}", pair, expires)

    def _output(self, timeout: float) -> str:
        mode = self._config.interactive_mode
        interactive = mode != "Never" and os.isatty(0)
        if mode == "Always" and not interactive:
            raise BerthError(f"{self._name} needs a terminal on standard input")
        spec = {"interactive": interactive, **({"cluster": self.cluster()} if self.cluster else {})}
        request = json.dumps({"apiVersion": self.api_version, "kind": "ExecCredential", "spec": spec})
        attended = interactive or os.isatty(2)  # someone is there to see a prompt, and may take a while to log in
        try:
            done = subprocess.run(
                self.args,
                env={**self.env, "KUBERNETES_EXEC_INFO": request},
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                stderr=None if attended else subprocess.PIPE,
                timeout=None if attended else timeout,
                encoding="utf-8",
                errors="replace",
            )
        except OSError as error:
            hint = " ".join(self._config.install_hint.split())
            raise BerthError(f"cannot run {self._name}: {error.strerror}" + (f". {hint}" if hint else "")) from None
        except ValueError:
            raise BerthError(f"cannot run {self._name}: its args or env hold a character that is not allowed") from None
        except subprocess.TimeoutExpired:
            raise BerthError(f"{self._name} gave no answer in {timeout:.0f} s") from None
        if done.returncode:
            # The last line is usually the cause. It loses each long word that the plugin was given, or printed.
            cause = (done.stderr or "").strip().rpartition("\n")[2]
            secrets = [done.stdout, *self._config.args, *(variable.value for variable in self._config.env)]
            for word in re.findall(r"[\w.+/~-]{8,}", " ".join(secrets)):
                cause = cause.replace(word, "***")
            raise BerthError(f"{self._name} failed with status {done.returncode}" + (cause and f": {cause[:300]}"))
        return done.stdout
