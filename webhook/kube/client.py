"""Makes requests to the API server in plain JSON. Typed models are slow, and drop fields that they do not know."""

import math
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from http import HTTPStatus
from urllib.parse import urlencode

import msgspec
import urllib3

from webhook.errors import BerthError
from webhook.kube.connection.context import KubeContext, service_account
from webhook.kube.connection.transport import ConnectionLost, Transport
from webhook.model.paths import Obj, dig, printable, sequence, text

_PAGE = 250  # small enough that decoding one page does not hold up admission requests
_RETRIES = 10  # as many as kubectl makes, after a reset connection or a Retry-After


class ApiError(BerthError):
    """A request failed. `status` is the HTTP status, or 0 where the API server gave no answer."""

    def __init__(self, message: str, status: int = 0) -> None:
        super().__init__(printable(message))
        self.status = status


class Api:
    """A client of one API server.

    In its methods, `timeout` bounds each wait in seconds. `deadline` is a `time.monotonic()` that bounds the whole
    call, with its retries and pages.
    """

    def __init__(self, kubeconfig: str | None = None, context: str | None = None, *, in_cluster: bool = False) -> None:
        """With no argument, it uses the current context of $KUBECONFIG or ~/.kube/config, as kubectl does."""
        try:
            self.context = service_account() if in_cluster else _find_context(kubeconfig, context)
        except BerthError as error:
            raise ApiError(str(error)) from None
        try:
            self._transport = Transport(self.context)
        except BerthError as error:
            raise ApiError(f"{self.context}: {error}") from None
        self.server = self._transport.server

    def get(
        self, path: str, query: Mapping[str, str] | None = None, *, timeout: float = 60, deadline: float = math.inf
    ) -> Obj:
        return _decode(path, self._open("GET", path, query, None, timeout, deadline))

    def send(self, method: str, path: str, body: Obj, *, timeout: float = 10) -> Obj:
        return _decode(path, self._open(method, path, None, msgspec.json.encode(body), timeout))

    def pages(self, path: str, query: Mapping[str, str] | None = None, *, deadline: float = math.inf) -> Iterator[Obj]:
        """Yields the pages of one consistent list. Raises ApiError 410 if it expires on the way."""
        query = {"limit": str(_PAGE), **(query or {})}
        while True:
            page = self.get(path, query, deadline=deadline)
            yield page
            query["continue"] = text(dig(page, "metadata", "continue"))
            if not query["continue"]:
                return

    def items(
        self,
        path: str,
        keep: Callable[[Obj], Obj],
        *,
        deadline: float = math.inf,
        progress: Callable[[int], None] = lambda _: None,
    ) -> list[Obj]:
        """Lists a path, and returns what `keep` makes of each item. Built-in items carry no apiVersion or kind."""

        def listed(limit: int) -> list[Obj]:
            found: list[Obj] = []
            for page in self.pages(path, {"limit": str(limit)}, deadline=deadline):
                found += map(keep, sequence(page.get("items")))
                progress(len(found))
            return found

        for _ in range(2):
            try:
                return listed(_PAGE)
            except ApiError as error:
                if error.status != HTTPStatus.GONE:
                    raise
        return listed(0)  # in one piece, which takes more memory but cannot expire

    def events(self, path: str, query: Mapping[str, str], version: str, seconds: int) -> Iterator[Obj]:
        """Yields the events after `version`, until the server ends the watch, after about `seconds`."""
        watch = {"watch": "1", "allowWatchBookmarks": "1", "resourceVersion": version, "timeoutSeconds": str(seconds)}
        return self._streamed(path, self._open("GET", path, {**query, **watch}, None, seconds + 15, stream=True))

    def _streamed(self, path: str, response: urllib3.BaseHTTPResponse) -> Iterator[Obj]:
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

    def _open(
        self,
        method: str,
        path: str,
        query: Mapping[str, str] | None,
        body: bytes | None,
        timeout: float,
        deadline: float = math.inf,
        *,
        stream: bool = False,
    ) -> urllib3.BaseHTTPResponse:
        target, retries = f"{path}?{urlencode(query)}" if query else path, 0
        while (left := deadline - time.monotonic()) > 0:
            try:
                response = self._transport.request(method, target, body, min(timeout, left), stream=stream)
            except BerthError as error:
                # A write may have been carried out, so only a read is repeated. The first repeat is at once, since
                # the usual cause is an idle connection that a load balancer has dropped.
                repeatable = isinstance(error, ConnectionLost) and method == "GET"
                failure, pause = ApiError(f"{self.context}: {error}"), min(retries / 10, 1) if repeatable else math.inf
            else:
                if response.status < 300:
                    return response
                failure, pause = self._refusal(method, path, response), _retry_after(response)
            if retries == _RETRIES or pause >= min(timeout, deadline - time.monotonic()):
                raise failure
            retries += 1
            time.sleep(pause)
        raise ApiError(f"{method} {path}: the time ran out")

    def _refusal(self, method: str, path: str, response: urllib3.BaseHTTPResponse) -> ApiError:
        reason = response.reason or ""
        with suppress(ApiError):
            reason = text(_decode(path, response).get("message")) or reason
        message = f"{response.status} {self._transport.redacted(reason)}"
        if response.status == HTTPStatus.UNAUTHORIZED:
            return ApiError(
                f"{self.context}: {self.server} does not accept its credentials: {message}", response.status
            )
        return ApiError(f"{self.context}: {method} {path}: {message}", response.status)


def _find_context(kubeconfig: str | None, name: str | None) -> KubeContext:
    from webhook.kube.connection.kubeconfig import find_context  # a replica in a cluster never pays for this import

    return find_context(kubeconfig, name)


def _retry_after(response: urllib3.BaseHTTPResponse) -> float:
    """Returns the seconds until the request may be repeated. For most refusals that is infinity."""
    throttled = response.status == HTTPStatus.TOO_MANY_REQUESTS
    if throttled or response.status >= HTTPStatus.INTERNAL_SERVER_ERROR:
        with suppress(urllib3.exceptions.InvalidHeader):
            return urllib3.Retry().parse_retry_after(response.headers.get("Retry-After", ""))
    return 1 if throttled else math.inf


def _decode(path: str, response: urllib3.BaseHTTPResponse) -> Obj:
    try:
        return msgspec.json.decode(response.data, type=dict)
    except (urllib3.exceptions.HTTPError, OSError, msgspec.DecodeError, UnicodeError) as error:
        raise ApiError(f"unreadable answer for {path}: {error}") from None
