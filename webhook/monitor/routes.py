"""The monitor's plain HTTP server, for probes and scrapes."""

import os
import socket
import threading
from collections.abc import Callable
from http import HTTPStatus
from http.server import ThreadingHTTPServer
from typing import Any

from prometheus_client import CollectorRegistry, MetricsHandler

from webhook.errors import BerthError


class Routes(ThreadingHTTPServer):
    def __init__(self, bind: str) -> None:
        """Takes the port at once, so that a clash is the first thing that is said."""
        host, _, port = bind.rpartition(":")
        is_dual = not host and socket.has_dualstack_ipv6()
        family = socket.AF_INET6 if is_dual or host.startswith("[") else socket.AF_INET
        super().__init__(("", 0), _Handler, bind_and_activate=False)
        self.socket.close()
        try:
            self.socket = socket.create_server((host.strip("[]"), int(port)), family=family, dualstack_ipv6=is_dual)
        except OSError as error:
            raise BerthError(f"cannot listen on {bind}: {error.strerror}") from None
        os.register_at_fork(after_in_child=self.socket.close)  # a pass that outlives the monitor must not keep the port

    def start(self, registry: CollectorRegistry, is_ready: Callable[[], bool]) -> None:
        self.RequestHandlerClass = _Handler.factory(registry)
        self.is_ready = is_ready
        threading.Thread(target=self.serve_forever, daemon=True).start()

    def handle_error(self, request: Any, client_address: Any) -> None:
        """A client that goes away is no news."""


class _Handler(MetricsHandler):
    server: Routes
    timeout = 10

    def do_GET(self) -> None:
        route = self.path.partition("?")[0]
        if route == "/metrics":
            super().do_GET()
        elif route == "/readyz" and not self.server.is_ready():
            self._say(HTTPStatus.SERVICE_UNAVAILABLE)
        else:
            self._say(HTTPStatus.OK if route in ("/healthz", "/readyz") else HTTPStatus.NOT_FOUND)

    def _say(self, status: HTTPStatus) -> None:
        self.send_response(status)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write(f"{status.phrase}\n".encode())
