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
from webhook.tls.serving import ServingPair


class Runtime:
    def __init__(self, settings: Settings) -> None:
        """Raises BerthError for bad settings. Touches no network."""
        self.service = Service(settings)
        self.app = create_app(self.service)
        self.pair = ServingPair(settings.certificate, settings.key, settings.client_ca)
        if not settings.cert_secret:  # else the files are yet to come, and until then no connection is taken
            self.pair.refresh()

    def start(self) -> None:
        gc.freeze()  # imported code is most of the heap, and scanning it would stall requests
        self.service.start()
        if self.service.settings.cert_secret and self.service.state:
            from webhook.server.upkeep import keep_certificates

            threading.Thread(
                target=keep_certificates, args=(self.service.state.api, self.service.settings), daemon=True
            ).start()

    def tick(self) -> None:
        self.service.tick()
        if self.pair.context is None and not os.path.exists(self.service.settings.certificate):
            return
        try:
            if self.pair.refresh():
                log.event("info", "certificate loaded")
        except BerthError as error:
            metrics.RELOAD_ERRORS.labels("certificate").inc()
            log.event("error", "certificate not reloaded; the last good one stays in use", error=str(error))
        metrics.CERTIFICATE_EXPIRY.set(self.pair.expires)
