"""Works on the bytes of a file before they are parsed: takes out containers' logs, and finds the newest timestamp."""

import io
import json
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from webhook.manifests.source import ParseError

_LOGS_START = b"==== START logs for container "
_CHUNK, _OVERLAP = 1 << 16, 64
# These fields record a moment that has passed, unlike deletionTimestamp. The pattern starts with the word that they
# share, because a search for a fixed word is several times faster than one for alternatives.
_TIMESTAMP = re.compile(
    rb"Time(?:(?<=creationTime)stamp|(?<=lastTime)stamp|(?<=lastHeartbeatTime)|(?<=lastTransitionTime)|(?<=renewTime))"
    rb"""["']?: ?["']?(\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d)[.\d]*Z"""
)


def objects_only(stream: BinaryIO) -> BinaryIO:
    """Returns the file in UTF-8, without the logs that `kubectl cluster-info dump` prints between its lists."""
    encoding = json.detect_encoding(stream.read(4))
    stream.seek(0)
    if encoding != "utf-8":
        with suppress(UnicodeError):  # the parser reports that, with its line
            stream = io.BytesIO(stream.read().decode(encoding).encode())
    if any(b"\n" + _LOGS_START in chunk for chunk in _chunks(stream)):
        stream = _without_logs(stream)
    stream.seek(0)
    return stream


def newest_timestamp(stream: BinaryIO) -> str:
    """Returns a time such as 2026-01-31T09:30:00Z, or an empty string if the file has none."""
    newest: bytes = max((max(_TIMESTAMP.findall(chunk), default=b"") for chunk in _chunks(stream)), default=b"")
    return f"{newest.decode()}Z" if newest else ""


def _chunks(stream: BinaryIO) -> Iterator[bytes]:
    """Yields the file in pieces that overlap, so that no short phrase is cut in both."""
    stream.seek(0)
    chunk = b""
    while more := stream.read(_CHUNK):
        yield (chunk := chunk[-_OVERLAP:] + more)


def _without_logs(stream: BinaryIO) -> BinaryIO:
    """Leaves an empty line for each line of a log, so that line numbers stay true."""
    stream.seek(0)
    kept, end, start_line = io.BytesIO(), b"", 0
    for number, line in enumerate(stream, 1):
        if not end and line.startswith(_LOGS_START):
            end, start_line = line.rstrip().replace(b"START", b"END", 1), number
        kept.write(b"\n" if end else line)
        if end and line.rstrip().endswith(end):  # a log's last line may lack its line end
            end = b""
    if end:
        raise ParseError(start_line, "this container's log has no end, so the dump was cut short")
    return kept
