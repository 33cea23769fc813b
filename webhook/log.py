"""The server's log: one JSON object a line, on standard error. A line that cannot be written at once is dropped."""

import json
import logging
import os
import time
import traceback
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from typing import Any

_STDERR = 2
_encode = json.JSONEncoder(default=str).encode
_unfinished = b""  # the rest of a line that was written in part

on_drop: Callable[[], object] = lambda: None  # noqa: E731


def event(level: str, message: str, **fields: Any) -> None:
    line = _encode({"time": _stamp(int(time.time())), "level": level, "message": message, **fields})
    if not _write(line.encode() + b"\n"):
        on_drop()


def fault(message: str, error: Exception, **fields: Any) -> None:
    """Logs a fault of berth's own with its place, and without its text, which may quote an object."""
    where = [f"{f.filename}:{f.lineno}" for f in traceback.extract_tb(error.__traceback__)[-5:]]
    event("error", message, **fields, error=type(error).__name__, where=where)


def _write(line: bytes) -> bool:
    """One write keeps workers' lines whole, at a tenth of the cost of `logging`."""
    global _unfinished
    try:
        while _unfinished:
            _unfinished = _unfinished[os.write(_STDERR, _unfinished) :]
        _unfinished = line[os.write(_STDERR, line) :]
    except OSError:  # a full pipe or a full disk must not fail a request
        return False
    return True


@lru_cache(maxsize=1)
def _stamp(second: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(second))


@contextmanager
def never_waiting() -> Iterator[None]:
    """Make writes to standard error fail when nobody reads it, in this process and in those that it forks."""
    with suppress(OSError):  # a terminal is opened anew, or the shell's own reads would stop waiting too
        os.dup2(os.open(os.ttyname(_STDERR), os.O_WRONLY | os.O_NOCTTY), _STDERR)
    owner, waited = os.getpid(), os.get_blocking(_STDERR)
    os.set_blocking(_STDERR, False)
    try:
        yield
    finally:
        if os.getpid() == owner:  # a child that ends shares the setting with those that go on
            os.set_blocking(_STDERR, waited)


class Handler(logging.Handler):
    """Brings libraries' records into the same format."""

    def emit(self, record: logging.LogRecord) -> None:
        event(record.levelname.lower(), self.format(record), logger=record.name)
