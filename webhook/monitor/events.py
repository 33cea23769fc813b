"""Writes one Event on an object when a finding has appeared and lasted.

An Event's name follows from the object's uid and the rule, so the API server itself refuses a repeat after a restart.
"""

import math
import time
from collections import Counter
from dataclasses import dataclass
from datetime import UTC, datetime
from hashlib import sha256
from http import HTTPStatus

from webhook import log
from webhook.checker.results import Result
from webhook.kube.client import Api, ApiError
from webhook.kube.paths import path_of
from webhook.model.labels import MONITOR
from webhook.model.paths import Obj, count
from webhook.monitor.passes import LastAnswer, Passes
from webhook.rules.checks.forecasts import NO_ROOM, PREEMPTS_OTHERS

WRITTEN, EXISTED, FAILED = "written", "existed", "failed"
_BURST, _PER_SECOND = 25, 1
_RETRY_SECONDS = 60
_ROLLOUT_SECONDS = 30  # more for a lack of room, which any rollout may have for a moment
_LONGEST_MESSAGE = 1024  # in bytes, as events.k8s.io allows


@dataclass
class _Untold:
    results: list[Result]
    seen_at: float
    may_be_told: bool  # it was there when the monitor started, so an earlier monitor may have written its Event
    retry_at: float = -math.inf


class EventWriter:
    def __init__(self, api: Api, interval: float) -> None:
        self._api, self._lasting = api, 2 * interval
        self.outcomes = Counter({WRITTEN: 0, EXISTED: 0, FAILED: 0})
        # Both are by the Event's name. One that is told has the time from which it has been absent, if it is.
        self._untold: dict[str, _Untold] = {}
        self._told: dict[str, float] = {}
        self._asked_at: float | None = None
        self._tokens, self._refilled_at = float(_BURST), -math.inf

    def run(self, audits: Passes) -> None:
        """Has a thread of its own, since the API server may be slow."""
        while True:
            if audits.last is not None:
                self.step(audits.last, time.monotonic())
            time.sleep(0.5)

    def step(self, last: LastAnswer, now: float) -> None:
        if last.asked_at != self._asked_at:
            self._take(last)
        self._tokens, self._refilled_at = min(_BURST, self._tokens + (now - self._refilled_at) * _PER_SECOND), now
        for name, untold in reversed(list(self._untold.items())):  # news goes before a backlog
            if self._tokens < 1:
                return
            if last.held_at - untold.seen_at >= self._must_last(untold.results[0]) and now >= untold.retry_at:
                self._tokens -= 1
                self._tell(name, untold, now)

    def _take(self, last: LastAnswer) -> None:
        """A finding is new again only after it has been gone for as long as it must last."""
        found = {_name_of(results[0]): results for results in last.answer.findings.values()}
        self._told = {
            name: math.inf if name in found else min(gone_at, last.asked_at)
            for name, gone_at in self._told.items()
            if last.asked_at - gone_at < self._lasting
        }
        self._untold = {name: untold for name, untold in self._untold.items() if name in found}
        for name in sorted(found.keys() - self._told.keys()):
            first_seen = _Untold(found[name], last.asked_at, may_be_told=self._asked_at is None)
            self._untold.setdefault(name, first_seen).results = found[name]
        self._asked_at = last.asked_at

    def _must_last(self, result: Result) -> float:
        return self._lasting + _ROLLOUT_SECONDS * (result.finding.rule in (NO_ROOM.name, PREEMPTS_OTHERS.name))

    def _tell(self, name: str, untold: _Untold, now: float) -> None:
        try:
            self.outcomes[self._write(_event_for(untold.results), untold.may_be_told)] += 1
        except ApiError as error:
            self.outcomes[FAILED] += 1
            untold.retry_at = now + _RETRY_SECONDS
            log.event("warning", "Event not written", object=untold.results[0].finding.subject, error=str(error))
        else:
            del self._untold[name]
            self._told[name] = math.inf

    def _write(self, event: Obj, may_be_told: bool) -> str:
        name, namespace = event["metadata"]["name"], event["metadata"]["namespace"]
        try:
            self._api.send("POST", path_of("Event", "", namespace), event)
        except ApiError as error:
            if error.status != HTTPStatus.CONFLICT:
                raise
            if may_be_told:
                return EXISTED
            # The finding has come back while its Event is still stored.
            stored = self._api.get(path := path_of("Event", name, namespace), timeout=10)
            again = {key: event[key] for key in ("message", "lastTimestamp")}
            self._api.send("PUT", path, {**stored, **again, "count": stored.get("count", 1) + 1})
        return WRITTEN


def _name_of(result: Result) -> str:
    digest = sha256(f"{result.uid}/{result.finding.rule}".encode()).hexdigest()[:16]
    return f"{result.finding.name[:200].rstrip('.-')}.{digest}"


def _event_for(results: list[Result]) -> Obj:
    """The findings are those of one rule on one object. An object with no namespace has its Events in `default`."""
    first, now = results[0], datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
    finding = first.finding
    more = f" (and {count(len(results) - 1, 'more field')})" if len(results) > 1 else ""
    message = f"{finding.field}{more}: {finding.message}. Fix: {finding.remedy}".encode()
    if len(message) > _LONGEST_MESSAGE:
        message = message[: _LONGEST_MESSAGE - 3] + b"..."
    names = {"kind": finding.kind, "namespace": finding.namespace, "name": finding.name}
    return {
        "metadata": {"name": _name_of(first), "namespace": finding.namespace or "default"},
        "involvedObject": {"apiVersion": first.api_version, **names, "uid": first.uid},
        "type": "Warning",
        "reason": finding.rule.title().replace("-", ""),
        "message": message.decode(errors="ignore"),
        "source": {"component": MONITOR},
        "reportingComponent": MONITOR,
        "firstTimestamp": now,
        "lastTimestamp": now,
        "count": 1,
    }
