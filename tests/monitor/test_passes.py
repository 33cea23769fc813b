"""When a question is asked, and what a pass that goes wrong leaves. The clock is the tests' own."""

import os
import signal
import time

import pytest

from tests.support.process import until
from webhook.monitor import passes as module
from webhook.monitor.passes import FAILURE, SUCCESS, Passes
from webhook.monitor.questions import AUDIT, DRAIN, OUTAGE, Troubles

pytestmark = pytest.mark.filterwarnings("ignore:.*fork:DeprecationWarning")


def answering(value):
    return lambda _: Troubles({("x",): value})


def finish(passes, now):
    ended = passes.outcomes.total()
    until(lambda: passes.step(now, None) or passes.outcomes.total() > ended, "the pass to end")


def answered(question=AUDIT, seconds=1):
    passes = Passes(question, interval=10)
    passes.step(0, answering(1))
    finish(passes, seconds)
    return passes


def first_start(passes, changes):
    """Steps from the second 100 on, and returns when the next pass began."""
    for now in range(100, 200):
        if now in changes:
            passes.changed(now)
        passes.step(now, answering(2))
        if passes._child:
            finish(passes, now)
            return passes.last.asked_at
    return None


def test_while_nothing_changes_the_answer_holds_and_nothing_is_asked():
    passes = answered()
    assert first_start(passes, ()) is None
    assert (passes.last.asked_at, passes.last.held_at) == (0, 199)


@pytest.mark.parametrize(("changes", "start"), [([100], 101), ([100, 101, 102], 103), (range(200), 110)])
def test_changes_settle_for_a_second_and_are_never_waited_for_longer_than_the_interval(changes, start):
    assert first_start(answered(), changes) == start


@pytest.mark.parametrize(("question", "seconds", "start"), [(AUDIT, 60, 120), (DRAIN, 30, 150), (AUDIT, 99, 198)])
def test_a_costly_pass_is_followed_by_a_long_pause(question, seconds, start, monkeypatch):
    monkeypatch.setattr(time, "process_time", lambda: seconds)
    assert first_start(answered(question, seconds), [100]) == start


def test_passes_begin_an_interval_apart():
    passes = answered()
    passes.changed(2)
    passes.step(9, answering(2))
    assert passes._child is None
    passes.step(10, answering(2))
    finish(passes, 11)
    assert passes.last.asked_at == 10


def test_an_answer_grows_old_while_the_cluster_is_not_current():
    passes = answered()
    passes.step(500, None)
    assert passes.last.held_at == 0


FAULTS = {
    "an exception": (lambda _: {}["key"], "KeyError('key') at test_passes.py"),
    "no memory": (lambda _: os.kill(os.getpid(), signal.SIGKILL), "lack of memory"),
    "no end": (lambda _: time.sleep(60), "not done after 1 s"),
}


@pytest.mark.slow
@pytest.mark.parametrize(("ask", "cause"), FAULTS.values(), ids=FAULTS)
def test_a_failed_pass_keeps_the_old_answer_and_its_age_and_is_tried_again(ask, cause, monkeypatch, capfd):
    monkeypatch.setattr(module, "TIME_LIMIT", 1)
    passes = answered()
    passes.changed(50)
    passes.step(60, ask)
    finish(passes, 61)
    passes.step(62, answering(2))
    assert (passes.last.answer.series, passes.last.held_at) == ({("x",): 1}, 0)
    assert passes.outcomes == {SUCCESS: 1, FAILURE: 1}
    assert cause in capfd.readouterr().err
    assert first_start(passes, ()) == 100


def test_a_pass_that_hangs_holds_up_no_other_and_ends_with_the_monitor():
    slow = Passes(DRAIN, interval=10)
    slow.step(0, lambda _: time.sleep(600))
    for question, start in ((AUDIT, 1), (OUTAGE, 120)):  # an outage waits a while for its turn
        other = Passes(question, interval=10)
        for now in range(1, start + 1):
            other.step(now, answering(1), [slow, other])
        finish(other, 121)
        assert other.last.asked_at == start
    slow.step(121, None)
    assert slow.last is None
    slow.stop()
    assert slow._child._process.exitcode == -signal.SIGKILL
