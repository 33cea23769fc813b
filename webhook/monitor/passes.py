"""Asks one question again whenever the cluster has changed, each time in a child process."""

import gc
import math
import multiprocessing
import os
import signal
import time
import traceback
from collections import Counter
from collections.abc import Callable, Sequence
from multiprocessing.connection import Connection
from typing import NamedTuple

from webhook import log
from webhook.monitor.questions import Question, Troubles

SUCCESS, FAILURE = "success", "failure"
TIME_LIMIT = 600  # seconds for one pass
_QUIET_SECONDS = 1.0  # without a change, after which the cluster counts as settled
_LONGEST_PAUSE = 300
_LONGEST_TURN = 120
_CPU_OF_A_LOST_PASS = 30  # a guess, so that a pass which runs out of memory is not tried again at once
_LONGEST_UNASKED = 3600  # a few answers depend on the time, such as whether an autoscaler still runs
_LOGGED = 20  # of the objects that a pass newly left unchecked


class LastAnswer(NamedTuple):
    """An answer with its times, which are those of `time.monotonic()`."""

    answer: Troubles
    asked_at: float
    held_at: float  # when the cluster was last known to be as the answer found it


class Passes:
    """The main thread calls `step`. Other threads may read `last`, `outcomes` and `seconds` at any time."""

    def __init__(self, question: Question, interval: float) -> None:
        self.question, self._interval = question, interval
        self.last: LastAnswer | None = None
        self.outcomes = Counter({SUCCESS: 0, FAILURE: 0})
        self.seconds = 0.0  # that the last pass took
        self._child: _Child | None = None
        self._not_before = -math.inf
        self._first_change: float | None = -math.inf  # the earliest that no pass has seen
        self._last_change = -math.inf

    def changed(self, now: float) -> None:
        self._last_change = now
        if self._first_change is None:
            self._first_change = now

    def step(self, now: float, ask: Callable[[Question], Troubles] | None, others: Sequence["Passes"] = ()) -> None:
        """Takes the answer of a pass that has ended, or starts one. `ask` is None while the cluster is not current."""
        if self._child is not None:
            if self._child.has_ended():
                self._finish(self._child, now)
        elif ask is None:
            return
        elif self._first_change is not None:
            has_settled = now - self._last_change >= _QUIET_SECONDS or now - self._first_change >= self._interval
            if has_settled and now >= self._not_before and not any(self._waits_for(other, now) for other in others):
                self._start(now, ask)
        elif self.last is not None:
            self.last = self.last._replace(held_at=now)
            if now - self.last.asked_at >= _LONGEST_UNASKED:
                self.changed(now)

    def stop(self) -> None:
        if self._child is not None:
            self._child.close()

    def _waits_for(self, other: "Passes", now: float) -> bool:
        """Questions that are not urgent take turns, since each pass takes about as much memory as the cluster."""
        if self.question.is_urgent or other.question.is_urgent or other._child is None:
            return False
        return now - other._child.started_at < _LONGEST_TURN

    def _start(self, now: float, ask: Callable[[Question], Troubles]) -> None:
        try:
            self._child, self._first_change = _Child(self.question, ask, now), None
        except OSError as error:
            self._not_before = now + self._interval
            self._fail(f"no process could be started: {error}", now)

    def _finish(self, child: "_Child", now: float) -> None:
        (result, cpu_seconds), self._child, self.seconds = child.result(), None, now - child.started_at
        # On a cluster that never rests, an urgent question takes half a core at most, and another a fifth.
        pause = min(cpu_seconds * (1 if self.question.is_urgent else 4), _LONGEST_PAUSE)
        self._not_before = max(child.started_at + self._interval, now + pause)
        if isinstance(result, str):
            self._fail(result, now)
            return
        self._log(result)
        self.last = LastAnswer(result, child.started_at, child.started_at)
        self.outcomes[SUCCESS] += 1

    def _fail(self, error: str, now: float) -> None:
        log.event("error", "pass failed; its last answer stays", question=self.question.name, error=error)
        self.outcomes[FAILURE] += 1
        self.changed(now)

    def _log(self, answer: Troubles) -> None:
        name, before = self.question.name, self.last and self.last.answer
        if before is None or before.series.keys() != answer.series.keys():
            counts = {"series": len(answer.series), "dropped": answer.dropped}
            log.event("info", "answer changed", question=name, **counts, seconds=round(self.seconds, 1))
        for why in sorted(set(answer.unchecked).difference(before.unchecked if before else ()))[:_LOGGED]:
            log.event("warning", "not checked", question=name, reason=why)


class _Child:
    """A fork has the cluster as it was at one instant. Its memory, and any fault, end with it."""

    def __init__(self, question: Question, ask: Callable[[Question], Troubles], now: float) -> None:
        self.started_at = now
        context = multiprocessing.get_context("fork")
        self._pipe, sending = context.Pipe(duplex=False)
        self._process = context.Process(target=self._answer, args=(question, ask, sending), daemon=True)
        with sending:
            self._process.start()

    def has_ended(self) -> bool:
        return self._pipe.poll()

    def result(self) -> tuple[Troubles | str, float]:
        """Returns the answer or why there is none, and the CPU time that the process took."""
        try:
            result: tuple[Troubles | str, float] = self._pipe.recv()
        except (EOFError, OSError):
            self._process.join()
            result = _cause_of_exit(self._process.exitcode), _CPU_OF_A_LOST_PASS
        self.close()
        return result

    def close(self) -> None:
        self._process.kill()
        self._process.join()
        self._pipe.close()

    def _answer(self, question: Question, ask: Callable[[Question], Troubles], sending: Connection) -> None:
        self._pipe.close()
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # a terminal sends it to the parent too, which ends this process
        signal.signal(signal.SIGALRM, signal.SIG_DFL)
        signal.alarm(TIME_LIMIT)
        os.nice(0 if question.is_urgent else 10)
        gc.freeze()
        gc.set_threshold(50_000)
        try:
            result: Troubles | str = ask(question)
        except Exception as error:
            frame = traceback.extract_tb(error.__traceback__)[-1]
            result = f"{error!r} at {os.path.basename(frame.filename)}:{frame.lineno}"
        sending.send((result, time.process_time()))


def _cause_of_exit(code: int | None) -> str:
    if code == -signal.SIGALRM:
        return f"it was not done after {TIME_LIMIT} s"
    return "it was killed, probably for lack of memory" if code == -signal.SIGKILL else f"it exited with {code}"
