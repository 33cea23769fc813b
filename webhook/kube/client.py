"""Plain JSON over the `kubernetes` client. Its typed models are slow, and drop fields that they do not know."""

from collections.abc import Iterator, Mapping
from typing import Any

import msgspec
import urllib3
from kubernetes import client, config

from webhook.errors import BerthError
from webhook.model.paths import Obj, dig, text

_PAGE = 250  # small enough that decoding one page does not hold up admission requests
_CONNECT_SECONDS = 5


class ApiError(BerthError):
    """`status` is the HTTP status, or 0 where the API server gave no answer."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(message)
        self.status = status


class Api:
    def __init__(self, kubeconfig: str | None = None, *, in_cluster: bool = False) -> None:
        """With neither argument, use $KUBECONFIG or ~/.kube/config, as kubectl does."""
        configuration = client.Configuration()
        try:
            if in_cluster:
                config.load_incluster_config(configuration)
            else:
                config.load_kube_config(kubeconfig, client_configuration=configuration, persist_config=False)
        except Exception as error:  # the loader raises whatever a malformed file happens to cause
            source = "the pod's service account" if in_cluster else f"kubeconfig {kubeconfig or '(default)'}"
            raise ApiError(f"cannot load {source}: {error}") from None
        configuration.retries = False  # callers own their deadlines
        configuration.connection_pool_maxsize = 32  # each watch holds one
        self._client = client.ApiClient(configuration)

    def get(self, path: str, query: Mapping[str, str] | None = None, *, timeout: float = 60) -> Obj:
        return self._decode(path, self._open("GET", path, query, None, timeout))

    def send(self, method: str, path: str, body: Obj, *, timeout: float = 10) -> Obj:
        return self._decode(path, self._open(method, path, None, body, timeout))

    def pages(self, path: str, query: Mapping[str, str] | None = None) -> Iterator[Obj]:
        """One consistent list, a page at a time. Items of built-in kinds carry no apiVersion or kind."""
        token = ""
        while True:
            page = self.get(path, {**(query or {}), "limit": str(_PAGE), **({"continue": token} if token else {})})
            yield page
            token = text(dig(page, "metadata", "continue"))
            if not token:
                return

    def events(self, path: str, query: Mapping[str, str], version: str, seconds: int) -> Iterator[Obj]:
        """Watch from `version` until the server ends the watch, after about `seconds`."""
        watch = {"watch": "1", "allowWatchBookmarks": "1", "resourceVersion": version, "timeoutSeconds": str(seconds)}
        response = self._open("GET", path, {**query, **watch}, None, seconds + 15)
        try:
            rest = b""
            for chunk in response.stream(None):
                *lines, rest = (rest + chunk).split(b"\n")
                for line in filter(None, lines):
                    event: Obj = msgspec.json.decode(line)
                    if event["type"] == "ERROR":
                        raise ApiError(f"watch {path}: {dig(event, 'object', 'message')}", dig(event, "object", "code"))
                    yield event
        except (urllib3.exceptions.HTTPError, OSError, msgspec.DecodeError) as error:
            raise ApiError(f"watch {path}: {error}") from None
        finally:
            response.close()
            response.release_conn()

    def _open(self, method: str, path: str, query: Mapping[str, str] | None, body: Obj | None, timeout: float) -> Any:
        request = self._client.param_serialize(
            method,
            path,
            query_params=list((query or {}).items()),
            header_params={"Accept": "application/json", "Content-Type": "application/json"},
            auth_settings=["BearerToken"],
        )
        try:
            limits = (min(timeout, _CONNECT_SECONDS), timeout)
            response = self._client.call_api(*request[:3], body=body, _request_timeout=limits).response
        except (urllib3.exceptions.HTTPError, OSError, client.ApiException) as error:
            raise ApiError(f"cannot reach the API server at {self._client.configuration.host}: {error}") from None
        if response.status >= 300:
            try:
                reason = text(self._decode(path, response).get("message"))
            except ApiError:
                reason = response.reason
            raise ApiError(f"{method} {path}: {response.status} {reason}", response.status)
        return response

    @staticmethod
    def _decode(path: str, response: Any) -> Obj:
        try:
            return msgspec.json.decode(response.data, type=dict)
        except (urllib3.exceptions.HTTPError, OSError, msgspec.DecodeError) as error:
            raise ApiError(f"unreadable answer for {path}: {error}") from None
