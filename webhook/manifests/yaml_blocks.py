"""Parses everyday block YAML quickly. That has one key or item to a row, and no anchors, tags or repeated keys.

Manifests repeat most of their rows, so each distinct row is parsed once. That is several times faster than building
values from libyaml's events, and saves importing PyYAML. Whatever is in the least unusual, every error included,
is left to libyaml; a differential test holds the two together.
"""

import json
import marshal
import re
from collections.abc import Iterator
from itertools import islice
from operator import length_hint
from typing import Any, cast

from webhook.manifests.scalars import key_text, resolve
from webhook.manifests.source import MAX_DEPTH
from webhook.model.paths import Path

_QUOTED = r"""'(?:[^']|'')*+'|"(?:[^"\\]|\\["\\nt])*+\""""
_PLAIN = r"""(?:[^-?:,\[\]{}#&*!|>'"%@` ]|-(?=[^ ]))(?:[^: ]++|:(?=[^ ])| ++(?=[^#:]|:[^ ]))*+"""
_ROW = re.compile(rf"( *+)(-(?: ++|$))?+(?:({_QUOTED}|{_PLAIN}):(?: ++|$))?+(?:({_PLAIN})$|(.*))").match
_REST = re.compile(rf"({_QUOTED}|{_PLAIN}|[|>]-?|[\[{{].*[\]}}])(?: +#.*| *)").fullmatch
_SIMPLE = re.compile(r'([\w/][\w/.=@+-]*+(?::[\w/.=@+-]++)*+)|"([ !#-\[\]-~]*+)"', re.ASCII).fullmatch
_ENDS = {"'": re.compile(r"(?:[^']|'')*+'").match, '"': re.compile(r'(?:[^"\\]|\\.)*+"').match}  # finds a closing quote
_WHOLLY_QUOTED = re.compile(_QUOTED).fullmatch
_FLOW_TOKEN = rf" *+({_QUOTED}|[\[\]{{}},]|: |-?[\w./][\w./=-]*+)"
_FLOW_DEPTH = 20
_DEEPEST = MAX_DEPTH - _FLOW_DEPTH - 3
_ASCII_TEXT = b"\t\n" + bytes(range(32, 127))
_REMEMBERED = 30_000  # rows

# What follows a row's key or dash. _OTHER is unusual, unless the row turns out to go on with an unquoted string.
_WORDS, _SCALAR, _NOTHING, _FLOW, _BLOCK, _OPEN_QUOTE, _OTHER = range(7)

# Indent (-1 for a blank row), the width of its dash, key, what follows, value.
_Row = tuple[int, int, str | None, int, Any]
_BLANK: _Row = (-1, 0, None, _NOTHING, None)
_rows: dict[str, _Row] = {}


class Unusual(Exception):
    pass


class Positions:
    """Finds where the keys and items of a document are. `load` notes that only when it is asked to."""

    def __init__(self, text: str) -> None:
        self._rows: dict[tuple[int, str | int], int] = {}
        self._value = load(text, self._rows)
        self._first = min(self._rows.values(), default=0)

    def row(self, path: Path) -> int:
        """Returns the row of a key or an item, counted from 0. A flow collection is all on the row of its key."""
        value, row = self._value, self._first
        for step in path:
            if (id(value), step) not in self._rows:
                break
            value, row = value[step], self._rows[id(value), step]
        return row


def load(text: str, positions: dict[tuple[int, str | int], int] | None = None) -> Any:  # noqa: C901
    """Parses one document, and raises Unusual rather than guess. This is the hot loop, so it calls little."""
    rows = text.split("\n")
    rest: Any = iter(rows)  # a value of several rows moves it on, and it tells where the loop is
    root: list[Any] = [None]
    node: Any = root  # the collection that is being filled, and the column of its keys or dashes
    column, in_list = -1, True
    above: list[tuple[Any, int, bool]] = []
    slot: Any = -1  # where in `node` the last value went
    follows = _NOTHING
    known = _rows.get
    for row in rest:
        indent, dash, key, kind, value = known(row) or _learn(row)
        if indent != column or dash or in_list:
            if indent < 0:
                continue
            if indent > column or (dash and not in_list and indent == column):
                if follows != _NOTHING:
                    if follows != _WORDS:
                        raise Unusual
                    node[slot] = _folded(rows, rest, column)
                    continue
                if len(above) > _DEEPEST:
                    raise Unusual
                above.append((node, column, in_list))
                node[slot] = node = [] if dash else {}
                column, in_list = indent, dash > 0
            else:
                while indent < column or (in_list and not dash and indent == column):
                    node, column, in_list = above.pop()
                if indent != column or in_list != (dash > 0):
                    raise Unusual
            if dash:
                if positions is not None:
                    positions[id(node), len(node)] = _index(rows, rest)
                node.append(None if key is None else {})
                if key is not None:
                    above.append((node, column, True))
                    node, column, in_list = node[-1], indent + dash, False
        if key is None:
            if not dash:
                raise Unusual
            slot = -1
        elif (slot := key) in node:
            raise Unusual
        if positions is not None:
            positions[id(node), slot] = _index(rows, rest)
        node[slot] = value if kind <= _NOTHING else _longer_value(kind, value, rows, rest, column)
        follows = kind
    return root[0]


def _index(rows: list[str], rest: Any) -> int:
    """Returns the index of the row that was last taken from `rest`."""
    return len(rows) - length_hint(rest) - 1


def _skip(rest: Iterator[str], count: int) -> None:
    next(islice(rest, count, count), None)


def _longer_value(kind: int, start: Any, rows: list[str], rest: Iterator[str], column: int) -> Any:
    if kind == _FLOW:
        return marshal.loads(start)
    if kind == _BLOCK:
        return _block(rows, rest, column, start)
    if kind == _OPEN_QUOTE:
        return _quoted(rows, rest, column, start)
    raise Unusual


def _learn(row: str) -> _Row:
    """Parses a new row and remembers it. Most new rows are a known key with a simple value."""
    parsed: _Row
    head, _, rest = row.partition(": ")
    simple = _SIMPLE(rest) if "#" not in head else None
    if simple and (known := _rows.get(head + ":") or _learn(head + ":"))[2] is not None and known[3] == _NOTHING:
        words = simple[1]
        parsed = known[0], known[1], known[2], _WORDS if words else _SCALAR, resolve(words) if words else simple[2]
    else:
        parsed = _parse_row(row)
    if len(row) < 200:
        if len(_rows) >= _REMEMBERED:
            _rows.clear()
        _rows[row] = parsed
    return parsed


def _parse_row(row: str) -> _Row:
    match = _ROW(row) if row.isprintable() else None
    if match is None:
        raise Unusual
    spaces, dash, key, words, rest = match.groups("")
    if row.startswith(("---", "...")):
        if row.split(" #")[0].rstrip() != "---":
            raise Unusual
        return _BLANK
    if len(key) > 1000 or key == "<<":
        raise Unusual
    kind, value = (_WORDS, resolve(words)) if words else _parse_rest(rest)
    if dash or key or kind != _NOTHING:
        return len(spaces), len(dash), key_text(_scalar(key)) if key else None, kind, value
    return _BLANK


def _parse_rest(rest: str) -> tuple[int, Any]:
    if not rest or rest[0] == "#":
        return _NOTHING, None
    match = _REST(rest)
    if match is None:
        is_open = rest[0] in _ENDS and not _ENDS[rest[0]](rest[1:])
        return _OPEN_QUOTE if is_open else _OTHER, rest
    text = match[1]
    if text[0] in "[{":
        try:
            return _FLOW, marshal.dumps(_flow(text))  # It is kept serialised, so that each use gets its own copy.
        except Unusual:
            return _OTHER, rest
    return (_BLOCK, text) if text[0] in "|>" else (_SCALAR, _scalar(text))


def _scalar(text: str) -> Any:
    if text[0] == "'":
        return text[1:-1].replace("''", "'")
    if text[0] == '"':
        return json.loads(text) if "\\" in text else text[1:-1]
    return resolve(text)


def _flow(text: str) -> Any:
    if text in ("[]", "{}"):
        return [] if text == "[]" else {}
    pieces = re.split(_FLOW_TOKEN, text) if len(text) < 1000 else ["too long"]
    if any(pieces[::2]):
        raise Unusual
    tokens = ["", "", *pieces[-2::-2]]  # a stack, over two marks for the end
    value = _flow_value(tokens, 0)
    if tokens.pop():
        raise Unusual
    return value


def _flow_value(tokens: list[str], depth: int) -> Any:
    token = tokens.pop()
    if depth > _FLOW_DEPTH or token in ("", "]", "}", ",", ": "):
        raise Unusual
    if token not in ("[", "{"):
        return _scalar(token)
    closer = "]" if token == "[" else "}"
    members: dict[Any, Any] = {}
    while tokens[-1] != closer:
        if members and tokens.pop() != ",":
            raise Unusual
        key: Any = len(members)
        if token == "{":
            key = _flow_value(tokens, depth + 1)
            if isinstance(key, dict | list) or tokens.pop() != ": " or (key := key_text(key)) in members:
                raise Unusual
        members[key] = _flow_value(tokens, depth + 1)
    tokens.pop()
    return members if token == "{" else list(members.values())


def _block(rows: list[str], rest: Iterator[str], column: int, header: str) -> str:
    """Returns the scalar under a `|` or `>`, and skips its rows. A CRD has thousands of these."""
    last = len(rows)
    start = end = last - length_hint(rest)
    while end < last and not rows[end]:
        end += 1
    first = rows[end] if end < last else ""
    width = len(first) - len(first.lstrip(" "))
    if width <= column or width == len(first) or first[width] == "\t":
        raise Unusual
    margin, body = first[:width], [""] * (end - start)
    while end < last and ((row := rows[end]).startswith(margin) or not row.strip(" ")):
        body.append(row[width:])
        end += 1
    _skip(rest, end - start)
    text = "\n".join(body)
    if (end == last and body[-1]) or not _is_text(text):
        raise Unusual
    text = text.rstrip("\n")
    if header[0] == ">":
        if not body[0] or "\n\n" in text or "\n " in text or "\n\t" in text:
            raise Unusual
        text = text.replace("\n", " ")
    return text if header[-1] == "-" else text + "\n"


def _is_text(text: str) -> bool:
    """Says whether the text is printable, apart from line ends and tabs."""
    if text.isascii():
        return not text.encode().translate(None, _ASCII_TEXT)
    return text.replace("\n", "").replace("\t", "").isprintable()


def _folded(rows: list[str], rest: Iterator[str], column: int) -> str:
    """Joins an unquoted string that goes on in the current row, as kubectl wraps long ones, and skips its rows."""
    index = end = _index(rows, rest)
    first, margin = _ROW(rows[index - 1]), " " * (column + 1)
    while end < len(rows) and rows[end].startswith(margin):
        end += 1
    more = [row.lstrip(" ") for row in rows[index:end]]
    if not (first and first[4] and more and all(more)):
        raise Unusual
    text = " ".join([first[4], *more])
    if not text.isprintable() or ": " in text or " #" in text or text.endswith(":") or " \n" in "\n".join([*more, ""]):
        raise Unusual
    _skip(rest, len(more) - 1)
    return text


def _quoted(rows: list[str], rest: Iterator[str], column: int, first: str) -> str:
    """Joins a quoted string of several rows, as the descriptions in a CRD are written, and skips its rows."""
    quote, pieces, margin = first[0], [first.rstrip(" ")], " " * (column + 1)
    ends = _ENDS[quote]
    for row in rest:
        words = row.strip(" ")
        if words and not row.startswith(margin):
            break
        pieces.append(words)
        if quote in words and ends(words):
            # A line end stands for a space, and each empty row for a line end.
            text = re.sub(r"\n(\n*)", lambda breaks: breaks[1] or " ", "\n".join(pieces))
            is_escaped = quote == '"' and any(piece.endswith("\\") for piece in pieces)
            if is_escaped or not text.replace("\n", "").isprintable() or not _WHOLLY_QUOTED(text):
                break
            return text[1:-1].replace("''", "'") if quote == "'" else cast(str, json.loads(text, strict=False))
    raise Unusual
