"""The watched cluster, indexed for forecasts."""

import gc
import threading
import time
from typing import TYPE_CHECKING

from webhook import log
from webhook.errors import BerthError
from webhook.model.cluster import key_of
from webhook.model.paths import Obj
from webhook.model.resources import AUTOSCALER_STATUS, FORECAST, FORECAST_IF_ALLOWED, kinds_for
from webhook.model.versions import Version, features_of
from webhook.scheduling.state.index import ClusterIndex

if TYPE_CHECKING:
    from webhook.kube.watch import ClusterWatch

_NEEDED, _OPTIONAL = kinds_for(FORECAST), (*kinds_for(FORECAST_IF_ALLOWED), AUTOSCALER_STATUS)
_BETWEEN_FREEZES = 2_000  # changed objects


class WatchedIndex:
    def __init__(self, watch: "ClusterWatch") -> None:
        """Starts the watches."""
        self.watch = watch
        self.revision = 0  # rises with each change to anything but a pod
        self._index: ClusterIndex | None = None
        self._indexed = False
        self._versions_asked: list[Version | None] = []  # the latest last
        self._unfrozen = 0
        watch.cluster.listen(self._changed)
        for kind in (*_NEEDED, *_OPTIONAL):
            watch.follow(kind, logs_refusal=False)

    def prepare(self, version: Version | None) -> None:
        """Indexes the cluster for its version, unless that has been done."""
        if self._versions_asked and self._versions_asked[-1] == version:
            return
        self._versions_asked.append(version)
        self._index, self._indexed = None, False
        threading.Thread(target=self._catch_up, args=(version,), daemon=True).start()

    def current(self) -> ClusterIndex | None:
        """Returns None unless every kind that may be read has been listed, and its watch is sound."""
        allowed = [kind for kind in _OPTIONAL if kind not in self.watch.cluster.withheld]
        return self._index if self._indexed and self.watch.current(*_NEEDED, *allowed) else None

    def forbidden(self) -> list[str]:
        """Returns the kinds that may not be listed, once every kind has been asked for."""
        kinds = (*_NEEDED, *_OPTIONAL)
        return [kind for kind in kinds if kind in self.watch.cluster.withheld] if self.watch.tried(*kinds) else []

    def lacks_rights(self) -> bool:
        """Says whether a kind is forbidden that no forecast can do without."""
        return not self.watch.cluster.withheld.isdisjoint(_NEEDED)

    def tick(self) -> None:
        """Hides the cluster from the garbage collector, whose search through it would stall every request."""
        if self._unfrozen > _BETWEEN_FREEZES:
            self._unfrozen = 0
            gc.collect()
            gc.freeze()

    def _catch_up(self, asked: Version | None) -> None:
        """Another feature's watches may have filled the cluster before."""
        index = ClusterIndex(self.watch.cluster, features_of(asked))
        if self._versions_asked[-1] != asked:  # it has changed again
            return
        self._index = index
        for _ in index.fill(_leave_out):
            self._unfrozen += _BETWEEN_FREEZES // 4
            time.sleep(0.001)
        self._indexed = self._index is index or self._indexed

    def _changed(self, kind: str, old: Obj | None, new: Obj | None) -> None:
        self._unfrozen += 1
        if kind != "Pod":
            self.revision += 1
        try:
            if self._index is not None:
                self._index.update(kind, key_of(new or old or {}), new)
        except BerthError as error:  # raised here, it would stop a watch that other features share
            _leave_out(error)


def _leave_out(error: BerthError) -> None:
    log.event("warning", "object left out of forecasts", error=str(error))
