"""The server's log: one JSON object a line, on standard error."""

import json
import logging
import os
import time
from contextlib import suppress
from typing import Any

_encode = json.JSONEncoder(default=str).encode


def event(level: str, message: str, **fields: Any) -> None:
    stamp = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime())
    line = _encode({"time": stamp, "level": level, "message": message, **fields})
    # One write keeps workers' lines whole, at a tenth of the cost of `logging`. A full disk must not fail a request.
    with suppress(OSError):
        os.write(2, line.encode() + b"\n")


class Handler(logging.Handler):
    """Brings libraries' records into the same format."""

    def emit(self, record: logging.LogRecord) -> None:
        event(record.levelname.lower(), self.format(record), logger=record.name)
