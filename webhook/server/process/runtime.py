"""Everything that one worker holds, and its upkeep."""

import gc
import os
import threading

from webhook import log
from webhook.errors import BerthError
from webhook.server import metrics
from webhook.server.app import create_app
from webhook.server.service import Service
from webhook.server.settings import Settings
from webhook.tls.issue import alternative_names
from webhook.tls.serving import ServingPair


class Runtime:
    def __init__(self, settings: Settings, *, trial: bool = False) -> None:
        """Touches no network. The trial at the server's start raises BerthError for any bad setting or file.

        A worker starts from the last good policy and certificate instead, whatever the files hold by now.
        """
        if settings.cert_hosts:
            alternative_names(settings.cert_hosts)
        self.service = Service(settings, must_connect=trial)
        self.app = create_app(self.service)
        self.pair = ServingPair(settings.certificate, settings.key, settings.client_ca, settings.last_good)
        if trial and not settings.cert_secret:  # else the files are yet to come, and until then no connection is taken
            self.pair.refresh()
            self._keep_pair()
        self._keeping_certificates = False

    def start(self) -> None:
        gc.freeze()  # imported code is most of the heap, and scanning it would stall requests
        log.on_drop = metrics.LOG_DROPS.inc
        self.service.start()
        self._refresh_certificate()

    def tick(self) -> None:
        for step in (self.service.tick, self._keep_certificates, self._refresh_certificate):
            try:
                step()
            except Exception as error:  # raised from here, it would end the worker, and then its successor
                log.fault("internal error", error)

    def _keep_certificates(self) -> None:
        settings, state = self.service.settings, self.service.state
        if settings.cert_secret and state and not self._keeping_certificates:
            from webhook.server.process.upkeep import keep_certificates

            self._keeping_certificates = True
            threading.Thread(target=keep_certificates, args=(state.api, settings), daemon=True).start()

    def _refresh_certificate(self) -> None:
        if self.pair.context is None and not os.path.exists(self.service.settings.certificate):
            return
        try:
            if self.pair.refresh():
                log.event("info", "certificate loaded")
                self._keep_pair()
        except BerthError as error:
            metrics.RELOAD_ERRORS.labels("certificate").inc()
            log.event("error", "certificate not reloaded; the last good one stays in use", error=str(error))
        metrics.CERTIFICATE_EXPIRY.set(self.pair.expires)

    def _keep_pair(self) -> None:
        try:
            self.pair.keep_copy()
        except OSError as error:
            log.event("error", "no copy of the certificate kept for the next worker", error=str(error))
