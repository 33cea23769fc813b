"""Parses JSON documents, streams and arrays, and reads the items of a list one at a time."""

import json
import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

from webhook.manifests import yaml_stream
from webhook.manifests.buffer import Buffer
from webhook.manifests.source import MAX_DEPTH, TOO_DEEP, Duplicate, Parsed, ParseError
from webhook.model.paths import Path

_SPACE = re.compile(r"[ \t\n]*")
_PUNCTUATION = re.compile(r"[ \t\n,:]*")


def _no_constant(name: str) -> None:
    raise ValueError(f"{name} is no JSON value")


_decode = json.JSONDecoder(parse_constant=_no_constant).raw_decode


class _NotJson(ParseError):
    pass


class JsonSource:
    def __init__(self, text: str, first_line: int) -> None:
        self.text, self.first_line = text, first_line
        self._members: dict[int, dict[str | int, tuple[int, int]]] = {}

    def line(self, path: Path) -> int:
        start = at = 0
        for step in path:
            if at not in self._members:
                self._members[at] = {key: (key_at, value_at) for key, key_at, value_at, _ in self._scan(at)}
            if step not in self._members[at]:
                break
            start, at = self._members[at][step]
        return self._line_at(start)

    def duplicates(self) -> Sequence[Duplicate]:
        return self._duplicates

    @cached_property
    def _duplicates(self) -> Sequence[Duplicate]:
        repeats: list[bool] = []
        json.loads(self.text, object_pairs_hook=lambda pairs: repeats.append(len(dict(pairs)) < len(pairs)))
        return list(self._repeats(0, ())) if any(repeats) else ()

    @cached_property
    def _line_ends(self) -> list[int]:
        return [match.start() for match in re.finditer("\n", self.text)]

    def _line_at(self, offset: int) -> int:
        return self.first_line + bisect_left(self._line_ends, offset)

    def _repeats(self, at: int, path: Path) -> Iterator[Duplicate]:
        seen: dict[str | int, tuple[int, Any]] = {}
        for key, key_at, value_at, value in self._scan(at):
            if key in seen:
                yield Duplicate((*path, key), self._line_at(seen[key][0]), seen[key][1])
            seen[key] = key_at, value
            yield from self._repeats(value_at, (*path, key))

    def _scan(self, at: int) -> Iterator[tuple[str | int, int, int, Any]]:
        """Yields the key, key offset, value offset and value of each member of the collection at this offset."""
        text, index = self.text, 0
        opener, at = text[at], at + 1
        while opener in "{[" and text[start := _skip(_PUNCTUATION, text, at)] not in "}]":
            key, at = _decode(text, start) if opener == "{" else (index, start)
            value_at = _skip(_PUNCTUATION, text, at)
            value, at = _decode(text, value_at)
            yield key, start, value_at, value
            index += 1


def values(buffer: Buffer) -> Iterator[Parsed | ParseError]:
    """Yields a file's values.

    What starts like JSON may be YAML in flow style, or JSON between `---` lines, and kubectl reads both.
    """
    while True:
        cursor = _Cursor(buffer)
        if cursor.peek() not in ("{", "["):
            yield from yaml_stream.values(buffer)
            return
        try:
            yield from cursor.document()
        except _NotJson as error:
            if cursor.committed:
                raise
            yield from _as_yaml(buffer, error if cursor.quoted_key else None)
            return


def _as_yaml(buffer: Buffer, json_error: ParseError | None) -> Iterator[Parsed | ParseError]:
    """Parses the rest as YAML.

    If the first document was meant as JSON and is not YAML either, JSON's error is given, since it helps more.
    """
    try:
        for parsed in yaml_stream.values(buffer):
            yield json_error if json_error and isinstance(parsed, ParseError) else parsed
            json_error = None
    except ParseError as error:
        raise json_error or error from None


class _Cursor:
    """Reads one top-level value. Nothing is taken from the buffer until an item, or the whole, is known to be JSON."""

    def __init__(self, buffer: Buffer) -> None:
        self._buffer = buffer
        self._offset = 0  # from the buffer's start
        self.committed = False
        self.quoted_key = False  # A quoted key shows that it was meant as JSON.

    def peek(self) -> str:
        buffer = self._buffer
        while True:
            at = _skip(_SPACE, buffer.text, buffer.start + self._offset)
            self._offset = at - buffer.start
            if at < len(buffer.text) or not buffer.more():
                return buffer.text[at : at + 1]

    def document(self) -> Iterator[Parsed]:
        line = self._buffer.line + self._buffer.text.count("\n", self._buffer.start, self._buffer.start + self._offset)
        if self.peek() == "[":
            yield from self._items()
            self._take()
            yield Parsed([], JsonSource("[]", line))
            return
        value: dict[str, Any] = {}
        for _ in self._members("}"):
            if self.peek() != '"':
                raise self._error("Expecting a key in double quotes")
            self.quoted_key = True
            key = self._value()
            self._expect(":")
            if key == "items" and self.peek() == "[":
                yield from self._items()
                value[key] = []
            else:
                value[key] = self._value()
        text = self._take().lstrip()
        yield _checked(value, json.dumps(value) if self.committed else text, line, item=False)

    def _items(self) -> Iterator[Parsed]:
        for _ in self._members("]"):
            self.peek()
            start = self._offset
            value = self._value()
            self.quoted_key = self.committed = True
            self._buffer.take(start)
            self._offset -= start
            line = self._buffer.line
            yield _checked(value, self._take(), line, item=True)

    def _members(self, closer: str) -> Iterator[None]:
        self._offset += 1
        if self.peek() != closer:
            yield
            while self.peek() == ",":
                self._offset += 1
                yield
        self._expect(closer)

    def _value(self) -> Any:
        buffer = self._buffer
        self.peek()
        while True:
            try:
                value, end = _decode(buffer.text, buffer.start + self._offset)
            except RecursionError:
                raise ParseError(self._error("").line, TOO_DEEP, fatal=True) from None
            except ValueError as error:
                if _is_cut_short(error, buffer.text) and buffer.more():
                    continue
                self._offset = getattr(error, "pos", buffer.start + self._offset) - buffer.start
                raise self._error(getattr(error, "msg", str(error)).removesuffix(" at")) from None
            # A number that the window cuts, as in `1.` or `1e+`, is still a number.
            if end + 2 < len(buffer.text) or not buffer.more():
                self._offset = end - buffer.start
                return value

    def _expect(self, character: str) -> None:
        if self.peek() != character:
            raise self._error(f"Expecting '{character}'" if character == ":" else f"Expecting ',' or '{character}'")
        self._offset += 1

    def _take(self) -> str:
        length, self._offset = self._offset, 0
        return self._buffer.take(length)

    def _error(self, message: str) -> _NotJson:
        buffer = self._buffer
        line = buffer.line + buffer.text.count("\n", buffer.start, buffer.start + self._offset)
        return _NotJson(line, f"not valid JSON: {message}", fatal=True)


def _is_cut_short(error: ValueError, text: str) -> bool:
    """Says whether more text could mend the error. A cut word or escape is reported a few characters back."""
    if not isinstance(error, json.JSONDecodeError):
        return False
    return error.msg.startswith("Unterminated string") or len(text) - error.pos < len("\\ud83d\\ude00")


def _checked(value: Any, text: str, line: int, *, item: bool) -> Parsed:
    if text.count("{") + text.count("[") > MAX_DEPTH:
        level = [value]
        for _ in range(MAX_DEPTH + 1):
            level = [v for v in level if type(v) is dict or type(v) is list]
            if not level:
                break
            level = [child for v in level for child in (v.values() if type(v) is dict else v)]
        else:
            raise ParseError(line, TOO_DEEP, fatal=True)
    return Parsed(value, JsonSource(text, line), item=item)


def _skip(pattern: re.Pattern[str], text: str, at: int) -> int:
    match = pattern.match(text, at)
    return match.end() if match else at
