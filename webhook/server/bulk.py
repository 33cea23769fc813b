"""Bounds on the work that one review can ask for, since a worker answers nobody else while it runs the rules.

Ordinary placement is judged at once. Bulky placement is judged on a second thread, which Python interrupts whenever
another request is ready. Beyond MAX_VALUES it is not judged at all.
"""

import gc
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache
from itertools import chain
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar

import msgspec

from webhook.model.kinds import EACH_ITEM, EACH_VALUE, Kind
from webhook.model.labels import LEGACY_AFFINITY
from webhook.model.paths import Obj, dig

if TYPE_CHECKING:
    from gevent.threadpool import ThreadPool

T = TypeVar("T")

MAX_VALUES = 50_000  # one term for each of 5,000 nodes is 15,000
NOT_WORTH_COUNTING = 4_000  # bytes of JSON
LARGE_BODY = 100_000
_ORDINARY_VALUES, _ORDINARY_BYTES = 1_000, 64 << 10


class Size(NamedTuple):
    values: int = 0
    length: int = 0  # of the JSON

    @property
    def ordinary(self) -> bool:
        return self.values <= _ORDINARY_VALUES and self.length <= _ORDINARY_BYTES

    @property
    def too_large(self) -> bool:
        return self.values > MAX_VALUES


def size_of(obj: Obj, kind: Kind) -> Size:
    """Of the object's placement. The items of the lists that lead to it count too: the rules visit each."""
    values = length = 0
    for visited, found in _placement(obj, kind):
        encoded = msgspec.json.encode(found)
        values, length = values + visited + encoded.count(b","), length + len(encoded)
        if values > MAX_VALUES:
            break
    return Size(values, length)


def same_placement(obj: Obj, other: Obj, kind: Kind) -> bool:
    pairs = zip(_placement(obj, kind), _placement(other, kind), strict=True)
    return all(found == other_found for (_, found), (_, other_found) in pairs)


def _placement(obj: Obj, kind: Kind) -> Iterator[tuple[int, list[Any]]]:
    """For each location, how many items lead to it, and the values that the rules read there."""
    for location in kind.locations:
        visited, parents, holders = _holders(obj, location.path)
        if visited > MAX_VALUES:
            yield visited, holders
            continue
        found = [dig(holder, *keys) for keys in location.fields.values() for holder in holders]
        if location.pod_spec:
            found += [dig(parent, "metadata", "annotations", LEGACY_AFFINITY) for parent in parents]
        yield visited, [value for value in found if value is not None]


def _holders(obj: Obj, path: tuple[str, ...]) -> tuple[int, list[Any], list[Any]]:
    """The widest level on the way down a path, and the last two. It stops at one that is too wide to go through."""
    widest = 0
    parents: list[Any] = []
    level: list[Any] = [obj]
    for step in path:
        parents = level
        if step == EACH_ITEM:
            level = list(chain.from_iterable(value for value in parents if isinstance(value, list)))
        elif step == EACH_VALUE:
            level = list(chain.from_iterable(value.values() for value in parents if isinstance(value, dict)))
        else:
            level = [value[step] for value in parents if isinstance(value, dict) and step in value]
        widest = max(widest, len(level))
        if widest > MAX_VALUES:
            break
    return widest, parents, level


def in_background(work: Callable[[], T], seconds: float) -> T | None:
    """The result of pure work, or None if it is not done in time. Such work takes turns on one thread."""
    import gevent

    result: T | None = gevent.with_timeout(seconds, _thread().apply, work, timeout_value=None)
    return result


@cache
def _thread() -> "ThreadPool":
    from gevent.threadpool import ThreadPool

    return ThreadPool(1)


@contextmanager
def collector_paused() -> Iterator[None]:
    """Decoded JSON has no cycles, and searching a large object for them takes several times as long as decoding it."""
    was_running = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_running:
            gc.enable()
