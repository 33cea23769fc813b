"""Admission of a PersistentVolumeClaim: pin it to a zone. A claim is never denied."""

import time
from operator import countOf, itemgetter

from webhook.kube.watch import ClusterWatch
from webhook.model.cluster import Key, key_of
from webhook.model.findings import AUDIT
from webhook.model.paths import Obj, show
from webhook.model.resources import ZONE_SPREAD, kinds_for, trim
from webhook.model.storage import class_of
from webhook.policy import Policy
from webhook.server.fresh import Fresh
from webhook.server.review import Request
from webhook.server.verdict import ALLOW, Verdict, diff, withhold
from webhook.volumes import spread
from webhook.volumes.inventory import Inventory

FEATURE = "zone-spread"
_CLAIM, _VOLUME = "PersistentVolumeClaim", "PersistentVolume"
_KINDS = kinds_for(ZONE_SPREAD)
_REMEMBERED_SECONDS = 5  # a claim that is not stored by then was refused after us
_MOST_LISTED = 500  # objects that one review reads afresh; more would hold the worker too long
_WATCH_LAG_SECONDS = 0.1  # waited for instead


class ZoneSpread:
    def __init__(self, state: ClusterWatch) -> None:
        self._state = state
        self._admitted: dict[Key, tuple[float, Obj]] = {}  # by this worker, and not yet seen by its watch
        self._inventory: Inventory | None = None
        state.cluster.listen(self._forget)

    def prepare(self) -> None:
        self._inventory = self._inventory or Inventory(self._state.cluster)
        for kind in _KINDS:
            self._state.follow(kind)

    def ready(self) -> bool:
        return self._state.synced(*_KINDS)

    def admit(self, request: Request, policy: Policy) -> Verdict:
        claim, name = request.object, class_of(request.object) or ""
        if request.old is not None:
            patch = diff(claim, spread.on_update(claim, request.old))
            return Verdict(patch=patch, feature=FEATURE) if patch else ALLOW
        if name not in policy.volumes.spread_classes or not spread.is_open(claim):
            return ALLOW
        if not isinstance(claim.get("metadata"), dict):
            return ALLOW
        verdict = self._pin(request, name, policy)
        return withhold(verdict) if policy.mode == AUDIT else verdict

    def _pin(self, request: Request, name: str, policy: Policy) -> Verdict:
        """`name` is that of the claim's class."""
        claim = request.object
        fresh = Fresh(self._state.api, request.deadline)
        storage_class = self._state.cluster.get("StorageClass", name) or fresh.get("StorageClass", name)
        if storage_class and spread.binds_late(storage_class):
            return ALLOW
        if storage_class is None or not self.ready():
            note = f"claim {show(request.name)} is not pinned to a zone: berth has not been able to read the cluster"
            return Verdict(notes=[note], feature=FEATURE)
        claim = {**claim, "metadata": {**claim["metadata"], "namespace": request.namespace}}
        choice = self._choose(claim, storage_class, fresh, request.uid, policy.volumes.beta_keys)
        if not request.dry_run and policy.mode != AUDIT:
            self._remember(choice.claim)
        return Verdict(patch=diff(claim, choice.claim), notes=[choice.note] if choice.note else [], feature=FEATURE)

    def _choose(self, claim: Obj, storage_class: Obj, fresh: Fresh, uid: str, beta_keys: bool) -> spread.Choice:
        cluster, namespace = self._state.cluster, key_of(claim)[0]
        # Another worker may have admitted a sibling a millisecond ago.
        listed = self._listed(fresh, _CLAIM, namespace)

        def choose(volumes: list[Obj]) -> spread.Choice:
            view = spread.View(cluster, storage_class, [*self._remembered(), *listed], volumes, self._inventory)
            return spread.choose(claim, view, seed=uid.replace("-", ""), beta_keys=beta_keys)

        choice = choose([])
        # The pool may have been applied a moment before its claims.
        return choose(self._listed(fresh, _VOLUME)) if choice.pool_short else choice

    def _listed(self, fresh: Fresh, kind: str, namespace: str = "") -> list[Obj]:
        """The stored objects that the watch has not yet seen as they are."""
        watched = self._state.cluster.objects(kind)
        if countOf(map(itemgetter(0), watched), namespace) > _MOST_LISTED:
            time.sleep(_WATCH_LAG_SECONDS)
            return []
        return [obj for obj in fresh.list(kind, namespace) or () if obj != watched.get(key_of(obj))]

    def _remembered(self) -> list[Obj]:
        now = time.monotonic()
        self._admitted = {key: entry for key, entry in self._admitted.items() if entry[0] > now}
        return [claim for _, claim in self._admitted.values()]

    def _remember(self, claim: Obj) -> None:
        namespace, name = key_of(claim)
        if name and not self._state.cluster.get(_CLAIM, name, namespace):
            self._admitted[namespace, name] = (time.monotonic() + _REMEMBERED_SECONDS, trim(_CLAIM, claim))

    def _forget(self, kind: str, old: Obj | None, new: Obj | None) -> None:
        if kind == _CLAIM and new:
            self._admitted.pop(key_of(new), None)
