"""Gives the look-ups of every cloud the same deadline, retries and cache.

SDK calls run in threads of their own (greenlets in the server). A request only ever waits on an event, so it keeps its
deadline whatever an SDK or its credentials chain does.
"""

import queue
import random
import threading
import time
from collections import OrderedDict
from collections.abc import Callable
from typing import NamedTuple

from webhook.clouds.base import ERROR, TIMED_OUT, Answer, Cloud, Failure, Query
from webhook.model import labels
from webhook.model.paths import show

Observer = Callable[[str, float], None]  # is told the outcome of each attempt, and how many seconds it took


class LookupLimits(NamedTuple):
    entries: int = 1024  # in the cache
    lifetime: float = 30  # seconds in the cache: few, since a disk can be made again elsewhere under the same name
    calls: int = 32  # how many SDK calls may run at once
    attempts: int = 5
    backoff: float = 0.2  # doubles with each attempt
    patience: float = 3  # seconds until another attempt joins one whose connection may have died in silence


class _SharedLookup:
    """A look-up that is under way. It lasts until the latest deadline of the requests that share it."""

    def __init__(self, deadline: float) -> None:
        self.deadline = deadline
        self.result: Answer | Failure = Failure(TIMED_OUT)
        self.done = threading.Event()

    @property
    def seconds_left(self) -> float:
        return max(self.deadline - time.monotonic(), 0)


class Lookups:
    def __init__(self, cloud: Cloud, observe: Observer, bounds: LookupLimits | None = None) -> None:
        self._cloud, self._observe, self._bounds = cloud, observe, bounds or LookupLimits()
        self._cache: OrderedDict[Query, tuple[float, Answer]] = OrderedDict()
        self._under_way: dict[Query, _SharedLookup] = {}
        self._lock = threading.Lock()
        self._slots = threading.Semaphore(self._bounds.calls)

    def find(self, query: Query, deadline: float) -> Answer | Failure:
        """Returns an answer or a failure by `deadline`, a `time.monotonic()`. Failures are not cached."""
        with self._lock:
            cached = self._cache.get(query)
            if cached and cached[0] > time.monotonic():
                return cached[1]
            lookup = self._under_way.get(query)
            if lookup is None or not lookup.seconds_left:
                lookup = self._under_way[query] = _SharedLookup(deadline)
                threading.Thread(target=self._run, args=(query, lookup), daemon=True).start()
            lookup.deadline = max(lookup.deadline, deadline)
        lookup.done.wait(max(deadline - time.monotonic(), 0))
        return lookup.result

    def _run(self, query: Query, lookup: _SharedLookup) -> None:
        try:
            self._retry(query, lookup)
        finally:
            with self._lock:
                if self._under_way.get(query) is lookup:
                    del self._under_way[query]
                if isinstance(lookup.result, Answer):
                    self._cache[query] = (time.monotonic() + self._bounds.lifetime, lookup.result)
                    self._cache.move_to_end(query)
                    if len(self._cache) > self._bounds.entries:
                        self._cache.popitem(last=False)
            lookup.done.set()

    def _retry(self, query: Query, lookup: _SharedLookup) -> None:
        results: queue.Queue[Answer | Failure] = queue.Queue()
        started = ended = 0
        while lookup.seconds_left and ended < self._bounds.attempts:
            # While an attempt is under way, wait for its answer and not for a slot for another.
            wait = 0 if started > ended else lookup.seconds_left
            if started < self._bounds.attempts and self._slots.acquire(timeout=wait):
                threading.Thread(target=self._attempt, args=(query, results), daemon=True).start()
                started += 1
            try:
                lookup.result = result = results.get(timeout=min(self._bounds.patience, lookup.seconds_left))
            except queue.Empty:
                continue
            ended += 1
            if isinstance(result, Answer) or not result.transient:
                return
            if ended < self._bounds.attempts:
                time.sleep(min(self._bounds.backoff * 2 ** (ended - 1) * random.uniform(0.5, 1), lookup.seconds_left))

    def _attempt(self, query: Query, results: "queue.Queue[Answer | Failure]") -> None:
        started = time.monotonic()
        result: Answer | Failure
        try:
            result = _checked(self._cloud.fetch(query))
        except Failure as failure:
            result = failure
        except Exception as error:  # an SDK raises whatever an odd answer happens to cause
            result = Failure(ERROR, f"{type(error).__name__}: {error}")
        finally:
            self._slots.release()
        self._observe(result.kind if isinstance(result, Failure) else "found", time.monotonic() - started)
        results.put(result)


def _checked(answer: Answer) -> Answer:
    places = [*answer.topology.zones, *answer.topology.regions]
    for name in (*places, *(value for r in answer.driver_requires for value in r.values)):
        if (not name and name in places) or not labels.is_value(name):
            raise Failure(ERROR, f"the cloud places it in {show(name)}, which no node's label can hold")
    return answer
