"""Holds the connections to a context's API server, and puts the user's credentials on each request."""

import re
import ssl
import tempfile
from http.client import IncompleteRead
from typing import Any
from urllib.parse import unquote

import urllib3

from webhook import __version__
from webhook.errors import BerthError
from webhook.kube.connection.context import Credential, KubeContext
from webhook.kube.connection.credentials import Credentials, impersonation_headers
from webhook.kube.connection.proxy import checked_url, is_loopback, proxy_for

_CONNECT_SECONDS = 5
_LOGIN_SECONDS = 60
_CONNECTIONS = 64  # each watch holds one
_HEADERS = {"Accept": "application/json", "Content-Type": "application/json", "User-Agent": f"berth/{__version__}"}
_RESETS = (ConnectionResetError, ConnectionAbortedError, BrokenPipeError, ssl.SSLEOFError, IncompleteRead)


class ConnectionLost(BerthError):
    """The connection was reset or closed before the whole answer came. The server may have acted on the request."""


class Transport:
    def __init__(self, context: KubeContext) -> None:
        """Raises BerthError for a context that cannot be used. Runs its credential plugin, and sends nothing."""
        self._context = context
        server = checked_url(context.endpoint.server, "its server", ("https", "http"))
        self.server = server._replace(auth=None, query=None, fragment=None).url.rstrip("/")
        self._proxy = proxy_for(server, context.endpoint.proxy_url)
        self._headers = [*_HEADERS.items(), *impersonation_headers(context.impersonation)]
        # Credentials never cross a network in the clear.
        private = server.scheme == "https" or (is_loopback(server) and not self._proxy)
        self._credentials = Credentials(context.log_in if private else lambda *_: Credential())
        self._credential = self._credentials.current(_LOGIN_SECONDS)
        self._pool = self._new_pool(self._credential.certificate)

    def request(
        self, method: str, target: str, body: bytes | None, timeout: float, *, stream: bool = False
    ) -> urllib3.BaseHTTPResponse:
        """Returns the response, or raises BerthError if there is none. With `stream`, its body is left unread."""
        credential = self._credentials.current(timeout)
        response = self._send(method, target, body, timeout, credential, stream)
        if response.status == 401:  # it may have expired early, or been replaced on disk
            renewed = self._credentials.current(timeout, refused=credential)
            if (renewed.authorization, renewed.certificate) != (credential.authorization, credential.certificate):
                response.drain_conn()
                return self._send(method, target, body, timeout, renewed, stream)
        return response

    def redacted(self, message: str) -> str:
        """Removes the token from a server's message, since a gateway's refusal may quote the request."""
        token = self._credential.authorization.partition(" ")[2]
        return re.sub(rf"(?<!\w){re.escape(token)}(?!\w)", "***", message) if token else message

    def _send(
        self, method: str, target: str, body: bytes | None, timeout: float, credential: Credential, stream: bool
    ) -> urllib3.BaseHTTPResponse:
        if credential.certificate != self._credential.certificate:  # open connections were made with the old one
            self._pool = self._new_pool(credential.certificate)
        self._credential = credential
        headers = urllib3.HTTPHeaderDict(self._headers)
        if credential.authorization:
            headers["Authorization"] = credential.authorization
        try:
            return self._pool.urlopen(
                method,
                self.server + target,
                body=body,
                headers=headers,
                timeout=urllib3.Timeout(connect=min(timeout, _CONNECT_SECONDS), read=timeout),
                retries=False,  # callers own their deadlines
                redirect=False,
                preload_content=not stream,
            )
        except (urllib3.exceptions.HTTPError, OSError) as error:
            route = f" through the proxy {self._proxy.netloc}" if self._proxy else ""
            cause = _cause(error)
            failure = ConnectionLost if isinstance(cause, _RESETS) else BerthError
            raise failure(f"cannot reach the API server at {self.server}{route}: {_describe(cause)}") from None

    def _new_pool(self, certificate: bytes) -> urllib3.PoolManager:
        endpoint, proxy = self._context.endpoint, self._proxy
        tls = _tls(self._context, certificate)
        options: dict[str, Any] = {"maxsize": _CONNECTIONS, "ssl_context": tls, "cert_reqs": tls.verify_mode}
        options["server_hostname"] = endpoint.tls_server_name or None
        if endpoint.insecure_skip_tls_verify:
            urllib3.disable_warnings(urllib3.exceptions.InsecureRequestWarning)  # or it warns at every request
        else:
            options["ca_certs"] = endpoint.certificate_authority or None  # read for each connection, as it may rotate
        if proxy is None:
            return urllib3.PoolManager(**options)
        address, login = f"{proxy.scheme}://{proxy.netloc}", unquote(proxy.auth or "")
        if proxy.scheme in ("http", "https"):
            headers = urllib3.make_headers(proxy_basic_auth=login.encode().decode("latin-1") or None)
            return urllib3.ProxyManager(address, proxy_headers=headers, proxy_ssl_context=tls, **options)
        from urllib3.contrib.socks import SOCKSProxyManager

        username, _, password = login.partition(":")
        # As for kubectl, the proxy resolves the server's name.
        return SOCKSProxyManager(f"socks5h://{proxy.netloc}", username or None, password or None, **options)


def _tls(context: KubeContext, certificate: bytes) -> ssl.SSLContext:
    # Not the default context, which from Python 3.13 refuses CAs that many clusters have and that kubectl accepts.
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    tls.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
    if context.endpoint.insecure_skip_tls_verify:
        tls.check_hostname, tls.verify_mode = False, ssl.CERT_NONE
    elif context.authority is not None:
        try:
            tls.load_verify_locations(cadata=context.authority.decode("ascii", "ignore"))
        except (ssl.SSLError, ValueError):
            raise BerthError("its certificate-authority holds no PEM certificate") from None
    else:
        tls.load_default_certs()
    if certificate:
        with tempfile.NamedTemporaryFile(buffering=0) as file:  # ssl reads a key only from a file; it goes at once
            file.write(certificate)
            try:
                tls.load_cert_chain(file.name, password=b"")  # without one, OpenSSL would prompt for it
            except ssl.SSLError:
                raise BerthError("its client certificate and key are not a matching, unencrypted PEM pair") from None
    return tls


def _cause(error: BaseException) -> BaseException:
    """Returns the error of the operating system, OpenSSL or http.client, without urllib3's wrapping."""
    while not isinstance(error, OSError | IncompleteRead) and (inner := error.__cause__ or error.__context__):
        error = inner
    return error


def _describe(error: BaseException) -> str:
    if isinstance(error, ssl.SSLCertVerificationError):
        return f"its certificate is not trusted: {error.verify_message}"
    if isinstance(error, IncompleteRead):
        return "its answer broke off"
    return getattr(error, "strerror", None) or str(error)
