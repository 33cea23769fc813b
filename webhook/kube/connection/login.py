"""Loads a context's cluster and credentials through the `kubernetes` package."""

import base64
import os
import threading
from contextlib import suppress

import msgspec
from kubernetes.config.kube_config import ConfigNode, FileOrData, KubeConfigLoader
from requests.utils import DEFAULT_CA_BUNDLE_PATH

from webhook.errors import BerthError
from webhook.kube.connection.context import Credential, Endpoint, Impersonation, KubeContext, next_reread
from webhook.kube.connection.exec_plugin import ExecPlugin
from webhook.model.paths import Obj, dig, mapping, sequence, show


class Login(KubeConfigLoader):  # type: ignore[misc]
    """The package's loader, for one context. It is given no `config_persister`, so it never writes to a kubeconfig.

    `load_and_set` is never called. It leaves private keys in temporary files, and when a credential plugin fails it
    logs the plugin's output and carries on as an anonymous user.
    """

    _user: ConfigNode

    def context(self) -> KubeContext:
        self._user = self._user or ConfigNode("", {})
        user = self._user.value
        for key in ("token", "tokenFile", "username", "password"):
            if not isinstance(user.get(key, ""), str):
                raise BerthError(f"its {key} is not a string")
        if "username" in user or "password" in user:  # the package needs both, and would send Latin-1 and not UTF-8
            user |= {key: user.get(key, "").encode().decode("latin-1") for key in ("username", "password")}
        endpoint, impersonation = msgspec.convert(self._cluster.value, Endpoint), msgspec.convert(user, Impersonation)
        ca_file = "" if "certificate-authority-data" in self._cluster else endpoint.certificate_authority
        endpoint.certificate_authority = ca_file and os.path.join(self._get_base_path(self._cluster.path), ca_file)
        authority = None if endpoint.insecure_skip_tls_verify else self._read(self._cluster, "certificate-authority")
        folder = self._get_base_path(self._user.path)
        self._plugin = ExecPlugin(user["exec"], folder, self._cluster_info) if "exec" in user else None
        name, names = self.current_context["name"], self.current_context["context"]
        return KubeContext(name, names["cluster"], names["namespace"], endpoint, authority, impersonation, self._log_in)

    def _log_in(self, timeout: float, refused: bool) -> Credential:
        """Tries the ways to log in in kubectl's order, which is not the package's."""
        user, self.token = self._user, ""
        certificate = self._read(user, "client-certificate")
        pair = b"" if certificate is None else b"\n".join([certificate, self._read(user, "client-key") or b""])
        if not (self._load_token_file() or self._load_user_token() or self._load_user_pass_token()):
            if "auth-provider" in user:
                self._load_oidc_token(timeout, refused)
            elif self._plugin and not pair:
                return self._plugin.log_in(timeout)
        return Credential(self.token, pair, next_reread())

    def _load_token_file(self) -> bool:
        """A file is newer than a token beside it, so kubectl falls back on the token only if the file fails."""
        try:
            token = (self._read(self._user, "tokenFile") or b"").decode("latin-1").strip()
        except BerthError:
            if "token" in self._user:
                return False
            raise
        if token or ("tokenFile" in self._user and "token" not in self._user):
            self.token = f"Bearer {token}"
        return bool(self.token)

    def _load_oidc_token(self, timeout: float, refused: bool) -> None:
        """Renews the token only once it is refused, since a refresh token may work only once and berth stores none."""
        provider = mapping(self._user.value["auth-provider"])
        if (name := provider.get("name", "")) != "oidc":  # for `gcp`, the package would look for Google's credentials
            raise BerthError(f"kubectl no longer has the auth-provider {show(name)}; use an exec plugin")
        # Given no CA, the package would not check the issuer's certificate at all.
        defaults = {"idp-certificate-authority": DEFAULT_CA_BUNDLE_PATH, "client-secret": ""}
        config = provider["config"] = defaults | mapping(provider.get("config"))
        if refused:
            config.pop("id-token", None)

        def renew() -> None:
            with suppress(Exception):
                self._refresh_oidc(self._user["auth-provider"])

        if "id-token" not in config:
            renewal = threading.Thread(target=renew, daemon=True)  # the package sets no timeout
            renewal.start()
            renewal.join(timeout)
        if "id-token" not in config:
            raise BerthError("its oidc id-token is not accepted, and the issuer gave no new one; log in again")
        self.token = f"Bearer {config['id-token']}"

    def _cluster_info(self) -> Obj:
        """Returns what kubectl tells a plugin about the cluster. The package would pass the entry as it is written."""
        cluster, keys = self._cluster.value, ("server", "tls-server-name", "insecure-skip-tls-verify", "proxy-url")
        info = {key: cluster[key] for key in keys if cluster.get(key)}
        if authority := self._read(self._cluster, "certificate-authority"):
            info["certificate-authority-data"] = base64.b64encode(authority).decode()
        extensions = {str(dig(item, "name")): dig(item, "extension") for item in sequence(cluster.get("extensions"))}
        return info | {"config": extensions.get("client.authentication.k8s.io/exec")}

    def _read(self, entry: ConfigNode, key: str) -> bytes | None:
        """Returns the data under `key`-data, else the contents of the file under `key`, else None."""
        try:
            encoded = FileOrData(entry, key, file_base_path=self._get_base_path(entry.path)).as_data()
            return None if encoded is None else base64.b64decode(encoded)
        except (OSError, ValueError, TypeError) as error:
            if f"{key}-data" in entry:
                raise BerthError(f"its {key}-data is not base64") from None
            # The path is not shown, since it may be a credential that was put under the wrong key.
            cause = getattr(error, "strerror", "it is not text")
            raise BerthError(f"cannot read the file that its {key} names: {cause}") from None
