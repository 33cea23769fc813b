"""The loop that keeps a replica's certificate files equal to the Secret."""

import fcntl
import random
import threading
import time
from datetime import UTC, datetime
from pathlib import Path

from webhook import log
from webhook.atomic import replace_files
from webhook.kube.certificates import CONFIGURATIONS, reconcile
from webhook.kube.client import Api, ApiError
from webhook.kube.watch import ClusterWatch
from webhook.model.labels import BERTH
from webhook.server import metrics
from webhook.server.settings import Settings
from webhook.tls import rotation

_CONFLICT = 409
_LEAST_PAUSE = 0.1  # seconds, so that a fight with another writer cannot flood the API server


def keep_certificates(api: Api, settings: Settings) -> None:
    """Runs for ever. One worker of a replica does the work; the others stand by for when it dies."""
    wanted = rotation.Wanted(settings.cert_hosts, settings.ca_lifetime, settings.cert_lifetime)
    interval = min(10.0, wanted.settle.total_seconds() / 3, settings.cert_lifetime.total_seconds() / 15)
    files = {rotation.KEY: Path(settings.key), rotation.CERTIFICATE: Path(settings.certificate)}
    with (files[rotation.KEY].parent / ".lock").open("w") as lock:
        while not _holds(lock.fileno()):
            time.sleep(interval)
        changed = _registration_changes(api)
        while True:
            pause = interval
            changed.clear()
            try:
                data = reconcile(api, settings.cert_secret, BERTH, wanted, datetime.now(UTC))
                if any(not path.exists() or path.read_bytes() != data[name] for name, path in files.items()):
                    replace_files({path: data[name] for name, path in files.items()})
            except Exception as error:  # the loop must outlive any fault, or the certificate would expire
                if isinstance(error, ApiError) and error.status == _CONFLICT:
                    pause = 0  # another replica was first: take what it wrote
                else:
                    metrics.RELOAD_ERRORS.labels("secret").inc()
                    log.event("error", "certificate Secret not kept up", secret=settings.cert_secret, error=str(error))
            time.sleep(_LEAST_PAUSE)
            changed.wait(pause * random.uniform(0.7, 1))


def _registration_changes(api: Api) -> threading.Event:
    """Returns an event that is set at each change, since a webhook that an apply adds has no bundle yet."""
    changed, watch = threading.Event(), ClusterWatch(api)
    watch.cluster.listen(lambda *_: changed.set())
    for kind in CONFIGURATIONS:
        watch.follow(kind, field_selector=f"metadata.name={BERTH}")
    return changed


def _holds(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
