"""The cluster as the monitor's watches have it: when it changed, and whether it is current enough to ask about."""

import gc
import json
from datetime import UTC, datetime

from webhook.kube.watch import ClusterWatch
from webhook.model.cluster import Cluster
from webhook.model.paths import Obj
from webhook.model.resources import AUTOSCALER_STATUS, MONITORED_KINDS, RESOURCES, SNAPSHOT_FORMAT

FORBIDDEN, FAILING = "forbidden", "failing"
_ESSENTIAL = ("Node", "Pod")  # without these, every answer would be empty
_GRACE_SECONDS = 60  # for the watch of another kind to come back, before the questions go on without it


class WatchedCluster:
    """The watches run on threads of their own. Only `refresh`, on the main thread, sets the public fields."""

    def __init__(self, watch: ClusterWatch) -> None:
        self._watch = watch
        self.is_current = False
        self.unreadable: dict[str, str] = {}  # kinds, each FORBIDDEN or FAILING
        self._has_changed = self._was_ever_current = False
        self._ever_read: set[str] = set()
        self._unreadable_since: dict[str, float] = {}
        self._left_out: set[str] = set()
        watch.cluster.listen(self._on_change)
        for kind in MONITORED_KINDS:
            watch.follow(kind)

    def refresh(self, now: float) -> bool:
        """Returns whether anything that an answer rests on has changed since the last call."""
        watch, withheld = self._watch, self._watch.cluster.withheld
        behind = {kind for kind in MONITORED_KINDS if not watch.current(kind)}
        self._ever_read.update(kind for kind in MONITORED_KINDS if kind not in behind)
        self.unreadable = {kind: FORBIDDEN if kind in withheld else FAILING for kind in behind if watch.tried(kind)}
        # After an outage the watches come back one by one, so the grace starts once nodes and pods are back.
        since = self._unreadable_since if behind.isdisjoint(_ESSENTIAL) else {}
        self._unreadable_since = {kind: since.get(kind, now) for kind in self.unreadable}
        self.is_current = behind.isdisjoint(_ESSENTIAL) and all(self._has_given_up_on(kind, now) for kind in behind)
        has_changed = self._has_changed
        if has_changed:
            self._has_changed = False
        if self.is_current and behind != self._left_out:
            self._left_out, has_changed = behind, True
        if self.is_current and not self._was_ever_current:
            self._was_ever_current = True
            gc.freeze()  # a full collection would write to every object, and so copy the pages that a fork shares
        return has_changed

    def as_snapshot(self) -> Cluster:
        """Returns the cluster as `berth snapshot` would read it. This changes the objects, so only a fork calls it."""
        cluster = self._watch.cluster
        cluster.format, cluster.withheld = SNAPSHOT_FORMAT, set(self._left_out)
        cluster.read_at = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        for row in RESOURCES.values():
            type_ = {"apiVersion": row.api_version, "kind": row.kind}
            for obj in cluster.objects(row.kind).values():
                obj.update(type_)
        return cluster

    def _has_given_up_on(self, kind: str, now: float) -> bool:
        if self.unreadable.get(kind) == FORBIDDEN and kind not in self._ever_read:
            return True
        return now - self._unreadable_since.get(kind, now) >= _GRACE_SECONDS

    def _on_change(self, kind: str, old: Obj | None, new: Obj | None) -> None:
        if not (kind == AUTOSCALER_STATUS and old and new and _without_time(old) == _without_time(new)):
            self._has_changed = True


def _without_time(status: Obj) -> Obj:
    """cluster-autoscaler writes the time into its status every ten seconds."""
    return {**json.loads(status["data"]["status"]), "time": None}
