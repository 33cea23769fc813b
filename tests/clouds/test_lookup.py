import threading
import time
from concurrent.futures import ThreadPoolExecutor

from tests.support.process import until
from webhook.clouds import base
from webhook.clouds.base import Answer, Failure, Query
from webhook.clouds.lookup import LookupLimits, Lookups
from webhook.model.disks import Topology

FOUND = Answer(Topology(("a",), ("r",)))


class Cloud:
    """Each step is an exception to raise or an event to wait for. Past the last, it answers at once."""

    def __init__(self, *steps, **bounds):
        self.steps, self.asked, self.outcomes = list(steps), [], []
        limits = LookupLimits(**{"patience": 60, "backoff": 0.001, **bounds})
        self.lookups = Lookups(self, lambda outcome, _: self.outcomes.append(outcome), limits)

    def fetch(self, query):
        step = self.steps.pop(0) if self.steps else None
        self.asked.append(query.id)
        if isinstance(step, Exception):
            raise step
        if step:
            step.wait(60)
        return FOUND

    def find(self, disk="d", seconds=60):
        return self.lookups.find(Query(disk), time.monotonic() + seconds)


def test_the_cache_is_bounded_in_size_and_age():
    cloud = Cloud(entries=2)
    assert [cloud.find(disk) for disk in "aabcba"] == [FOUND] * 6
    assert cloud.asked == list("abca")
    cloud = Cloud(lifetime=0)
    cloud.find(), cloud.find()
    assert cloud.asked == ["d", "d"]


def test_a_failure_is_not_cached_and_every_attempt_is_counted():
    cloud = Cloud(Failure(base.NOT_FOUND), KeyError("zone"), Failure(base.THROTTLED))
    assert cloud.find().kind == "not-found"
    assert cloud.find().detail == "KeyError: 'zone'"
    assert cloud.find() == FOUND
    assert cloud.outcomes == ["not-found", "error", "throttled", "found"]


def test_requests_share_a_look_up_and_each_keeps_its_own_deadline():
    cloud = Cloud(gate := threading.Event(), lifetime=0)
    with ThreadPoolExecutor() as pool:
        patient = pool.submit(cloud.find)
        until(lambda: cloud.asked, "the first call")
        assert [cloud.find(seconds=0.02).kind for _ in range(5)] == ["silent"] * 5
        assert cloud.find("other") == FOUND
        gate.set()
        assert patient.result() == FOUND
    assert cloud.asked == ["d", "other"]


def test_a_dead_connection_does_not_use_up_the_deadline():
    cloud = Cloud(gate := threading.Event(), patience=0.01)
    assert cloud.find() == FOUND
    assert not gate.is_set()
    gate.set()


def test_a_pause_never_outlasts_the_deadline():
    cloud = Cloud(Failure(base.THROTTLED), backoff=3600)
    assert cloud.find(seconds=1).kind == "throttled"
    assert cloud.find() == FOUND


def test_calls_at_once_are_bounded():
    gate = threading.Event()
    cloud = Cloud(gate, gate, calls=2)
    with ThreadPoolExecutor() as pool:
        waiting = [pool.submit(cloud.find, disk) for disk in "ab"]
        until(lambda: len(cloud.asked) == 2, "both calls")
        assert cloud.find("c", seconds=0.05).kind == "silent"
        assert len(cloud.asked) == 2
        gate.set()
        assert [future.result() for future in waiting] == [FOUND, FOUND]
    assert cloud.find("e") == FOUND
