"""Keep a Cluster current by list-and-watch."""

import random
import threading
import time
from collections.abc import Iterable, Iterator
from http import HTTPStatus

from webhook import log
from webhook.autoscaler_status import reduced_status
from webhook.kube.client import Api, ApiError
from webhook.kube.paths import path_of
from webhook.model.cluster import Cluster, Key, key_of
from webhook.model.paths import Obj
from webhook.model.resources import AUTOSCALER_STATUS, RESOURCES, trim
from webhook.model.sharing import SharedParts

_WATCH_SECONDS = 60  # a connection that died in silence is noticed this soon
_STALE_SECONDS = 90  # a sound watch is confirmed at least each time that it ends
_BETWEEN_PAUSES = 100
_MIN_BACKOFF, _MAX_BACKOFF = 0.25, 8.0
_SLOW_BACKOFF = 30.0  # for what only an administrator can change: a right, or a kind that is not installed


class ClusterWatch:
    """The Cluster has no locks: the server's threads are greenlets, which switch only at I/O or a sleep.

    Its objects share their equal parts, so none may be changed in place.
    """

    def __init__(self, api: Api) -> None:
        self.api = api
        self.cluster = Cluster()
        self._parts = SharedParts()
        self._watches: dict[str, _Watch] = {}

    def follow(self, kind: str, *, namespace: str = "", field_selector: str = "", logs_refusal: bool = True) -> None:
        """Starts to watch a kind, unless that has been done. AUTOSCALER_STATUS stands for that one ConfigMap.

        A caller that reports the forbidden kinds itself turns `logs_refusal` off.
        """
        resource = kind
        if kind == AUTOSCALER_STATUS:
            resource, namespace, field_selector = "ConfigMap", "kube-system", f"metadata.name={kind}"
        if not self._watches:
            log.event("info", "reading the cluster", server=self.api.server, context=self.api.context.name)
        if kind not in self._watches:
            query = {"fieldSelector": field_selector} if field_selector else {}
            paths = [path_of(resource, "", namespace, version) for version in ("", *RESOURCES[resource].other_versions)]
            watch = self._watches[kind] = _Watch(self.api, self.cluster, self._parts, kind, paths, query)
            threading.Thread(target=watch.run, daemon=True).start()
        self._watches[kind].logs_refusal |= logs_refusal

    def synced(self, *kinds: str) -> bool:
        """Whether each kind has been listed whole, and not been forbidden since. One that is not served has none."""
        return self.settled(*kinds) and self.cluster.withheld.isdisjoint(kinds)

    def settled(self, *kinds: str) -> bool:
        """Whether each kind is synced, or else forbidden and so in `cluster.withheld`. For kinds that are optional."""
        return all(kind in self._watches and self._watches[kind].settled for kind in kinds)

    def tried(self, *kinds: str) -> bool:
        """Whether the first attempt to list each kind is over, even if it failed."""
        return all(kind in self._watches and (self.settled(kind) or self._watches[kind].failing) for kind in kinds)

    def current(self, *kinds: str) -> bool:
        """Whether each kind is synced, and its watch has neither failed nor gone silent since."""
        return self.synced(*kinds) and not any(self._watches[kind].is_stale() for kind in kinds)

    def close(self) -> None:
        """Each watch ends when its present request does."""
        for watch in self._watches.values():
            watch.closed = True

    def ages(self) -> dict[str, float]:
        """Seconds since the API server last confirmed each kind, if only by forbidding one that was never read."""
        return {kind: time.monotonic() - watch.heard for kind, watch in self._watches.items()}


class _Watch:
    def __init__(
        self, api: Api, cluster: Cluster, parts: SharedParts, kind: str, paths: list[str], query: dict[str, str]
    ) -> None:
        self.api, self.cluster, self.kind, self.query = api, cluster, kind, query
        self._parts = parts
        self.path, self._paths = paths[0], paths  # one for each version of the kind, the newest first
        self.version = ""
        self.settled = self.closed = self.logs_refusal = False
        self.failing = False  # the last request was refused or broke off
        self.heard = time.monotonic()
        self._ever_listed = False
        self._refusal = ""  # the last that was logged

    def is_stale(self) -> bool:
        return self.failing or time.monotonic() - self.heard > _STALE_SECONDS

    def run(self) -> None:
        backoff = _MIN_BACKOFF
        while not self.closed:
            before = self.version
            try:
                if not self.version:
                    self._list_a_served_version()
                self._watch()
                backoff = _MIN_BACKOFF
            except ApiError as error:
                longest = self._interrupted(error)
                advanced = self.version != before and longest != _SLOW_BACKOFF
                backoff = _MIN_BACKOFF if advanced else min(backoff * 2, longest)
            except Exception as error:  # a watch that died would leave stale state for good
                log.event("error", "watch failed", kind=self.kind, error=repr(error))
                self.version, self.failing, backoff = "", True, _MAX_BACKOFF
            time.sleep(backoff * random.uniform(0.5, 1))

    def _interrupted(self, error: ApiError) -> float:
        """Returns the longest pause before the next try."""
        self.failing = True
        if error.status == HTTPStatus.FORBIDDEN:
            self._forbidden(error)
            return _SLOW_BACKOFF
        if error.status == HTTPStatus.NOT_FOUND:  # a kind that is not installed has no objects, until it is
            self._listed(set(self.cluster.objects(self.kind)), "")
            return _SLOW_BACKOFF
        # A restored or lagging API server says "too large" of a version that it will never reach.
        if error.status == HTTPStatus.GONE or "resource version" in str(error).lower():
            self.version = ""
        if error.status != HTTPStatus.GONE:
            log.event("warning", "watch interrupted", kind=self.kind, error=str(error))
        return _MAX_BACKOFF

    def _forbidden(self, error: ApiError) -> None:
        if (self.logs_refusal or self._ever_listed) and str(error) != self._refusal:
            self._refusal = str(error)
            log.event("warning", "watch forbidden; trying again slowly", kind=self.kind, error=str(error))
        if self.version:  # only the watch was refused: lists may still keep the kind current
            self.version = ""
            return
        # What was read before stays, as in an outage: an API server that has just started can refuse for a moment.
        self.cluster.withheld.add(self.kind)
        self.settled = True
        if not self._ever_listed:  # there is nothing that could grow stale
            self.heard = time.monotonic()

    def _list_a_served_version(self) -> None:
        for path in self._paths:
            self.path = path
            try:
                self._list()
                return
            except ApiError as error:
                if error.status != HTTPStatus.NOT_FOUND or path == self._paths[-1]:
                    raise

    def _list(self) -> None:
        unseen, version = set(self.cluster.objects(self.kind)), ""
        for page in self.api.pages(self.path, self.query):
            version = page["metadata"]["resourceVersion"]
            for item in _with_pauses(page.get("items") or ()):
                unseen.discard(key_of(item))
                self._put(item)
        self._listed(unseen, version)

    def _put(self, obj: Obj) -> None:
        kept = reduced_status(obj) if self.kind == AUTOSCALER_STATUS else trim(self.kind, obj)
        if kept != self.cluster.objects(self.kind).get(key_of(kept)):  # most events change nothing that is kept
            self._parts.share(kept)
            self.cluster.put(self.kind, kept)

    def _listed(self, gone: set[Key], version: str) -> None:
        self.cluster.remove(self.kind, gone)
        self.cluster.declare(self.kind)
        if self.kind in self.cluster.withheld:
            self.cluster.withheld.remove(self.kind)
            self._refusal = ""
            log.event("info", "watch no longer forbidden", kind=self.kind)
        self.settled = self._ever_listed = True
        self.failing = False
        self.version, self.heard = version, time.monotonic()

    def _watch(self) -> None:
        events = self.api.events(self.path, self.query, self.version, _WATCH_SECONDS)
        self.failing = False  # the API server has accepted the watch
        for event in _with_pauses(events):
            obj = event["object"]
            if event["type"] == "DELETED":
                self.cluster.remove(self.kind, [key_of(obj)])
            elif event["type"] != "BOOKMARK":
                self._put(obj)
            self.version, self.heard = obj["metadata"]["resourceVersion"], time.monotonic()
        self.heard = time.monotonic()


def _with_pauses(items: Iterable[Obj]) -> Iterator[Obj]:
    """A list, or a backlog of events, must not starve admission requests."""
    for count, item in enumerate(items, 1):
        yield item
        if count % _BETWEEN_PAUSES == 0:
            time.sleep(0.001)
