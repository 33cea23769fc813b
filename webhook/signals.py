"""Ends child programs and removes temporary files as soon as berth is told to stop.

A cancelled CI job gets SIGINT or SIGTERM, and is killed a few seconds later. Python would answer SIGTERM by dying on
the spot, and SIGINT by waiting for its threads, and so for the programs that they run.
"""

import signal
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)

_cleanups: dict[object, Callable[[], None]] = {}
_stopping = False


@contextmanager
def cleaning_up_on_signals() -> Iterator[None]:
    """Runs the registered cleanups on a signal, then raises KeyboardInterrupt for SIGINT and SystemExit for the others.

    A signal that the program ignores or handles itself is left as it is.
    """
    global _stopping
    _stopping = False
    replaced = {}
    with suppress(ValueError):  # only the main thread may set a handler
        for number in _SIGNALS:
            if signal.getsignal(number) in (signal.SIG_DFL, signal.default_int_handler):
                replaced[number] = signal.signal(number, _stop)
    try:
        yield
    finally:
        for number, handler in replaced.items():
            signal.signal(number, handler)


@contextmanager
def cleanup(action: Callable[[], None]) -> Iterator[None]:
    """Runs the action when the block ends, and also at once on a signal, whichever thread the block is in."""
    _cleanups[key := object()] = action
    try:
        raise_if_stopping()
        yield
    finally:
        action()
        del _cleanups[key]


def raise_if_stopping() -> None:
    """Ends the work of a thread, which gets no exception from a signal."""
    if _stopping:
        raise KeyboardInterrupt


def _stop(number: int, _frame: object) -> None:
    global _stopping
    if _stopping:  # a second signal must not cut the cleanup short
        return
    _stopping = True
    for action in reversed(list(_cleanups.values())):
        action()
    raise KeyboardInterrupt if number == signal.SIGINT else SystemExit(128 + number)
