"""A fast path for everyday block YAML: one key or item to a row, and no anchors, tags or repeated keys.

Manifests repeat most of their rows, so each distinct row is parsed once. That is several times faster than building
values from libyaml's events, and saves importing PyYAML. Whatever is in the least unusual, every error included,
is left to libyaml; a differential test holds the two together.
"""

import json
import marshal
import re
from typing import Any

from webhook.manifests.scalars import key_text, resolve
from webhook.manifests.source import MAX_DEPTH
from webhook.model.paths import Path

_QUOTED = r"""'(?:[^']|'')*+'|"(?:[^"\\]|\\["\\nt])*+\""""
_PLAIN = r"""(?:[^-?:,\[\]{}#&*!|>'"%@` ]|-(?=[^ ]))(?:[^: ]++|:(?=[^ ])| ++(?=[^#:]|:[^ ]))*+"""
_ROW = re.compile(rf"( *+)(-(?: ++|$))?+(?:({_QUOTED}|{_PLAIN}):(?: ++|$))?+(?:({_PLAIN})$|(.*))").match
_REST = re.compile(rf"({_QUOTED}|{_PLAIN}|[|>]-?|[\[{{].*[\]}}])(?: +#.*| *)").fullmatch
_SIMPLE = re.compile(r'([\w/][\w/.=@+-]*+(?::[\w/.=@+-]++)*+)|"([ !#-\[\]-~]*+)"', re.ASCII).fullmatch
_FLOW_TOKEN = rf" *+({_QUOTED}|[\[\]{{}},]|: |-?[\w./][\w./=-]*+)"
_FLOW_DEPTH = 20
_REMEMBERED = 30_000  # rows

# What follows a row's key or dash.
_WORDS, _SCALAR, _NOTHING, _FLOW, _BLOCK = range(5)

# Indent (-1 for a blank row), the width of its dash, key, what follows, value.
_Row = tuple[int, int, str | None, int, Any]
_BLANK: _Row = (-1, 0, None, _NOTHING, None)
_rows: dict[str, _Row] = {}


class Unusual(Exception):
    pass


class Positions:
    """Where the keys and items of a document are, which `load` notes only when asked."""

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
    root: list[Any] = [None]
    node: Any = root  # the collection that is being filled, and the column of its keys or dashes
    column, in_list = -1, True
    above: list[tuple[Any, int, bool]] = []
    slot: Any = -1  # where in `node` the last value went
    follows = _NOTHING
    known = _rows.get
    for index, row in enumerate(rows):
        indent, dash, key, kind, value = known(row) or _learn(row)
        if indent < 0:
            continue
        if indent > column or (dash and not in_list and indent == column):
            if follows != _NOTHING:
                node[slot] = _folded(rows, index, column)
                continue
            if len(above) > MAX_DEPTH - _FLOW_DEPTH - 3:
                raise Unusual
            above.append((node, column, in_list))
            node[slot] = node = [] if dash else {}
            column, in_list = indent, dash > 0
        elif indent < column or in_list:
            while indent < column or (in_list and not dash and indent == column):
                node, column, in_list = above.pop()
            if indent != column or in_list != (dash > 0):
                raise Unusual
        if dash:
            if positions is not None:
                positions[id(node), len(node)] = index
            node.append(None if key is None else {})
            if key is not None:
                above.append((node, column, True))
                node, column, in_list = node[-1], indent + dash, False
        elif key is None or key in node:
            raise Unusual
        if kind > _NOTHING:
            value = marshal.loads(value) if kind == _FLOW else _block(rows, index, column, value)
        slot = -1 if key is None else key
        node[slot] = value
        follows = kind
        if positions is not None:
            positions[id(node), slot] = index
    return root[0]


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
        raise Unusual
    text = match[1]
    if text[0] in "[{":
        return _FLOW, marshal.dumps(_flow(text))  # so that each use gets a copy of its own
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


def _block(rows: list[str], index: int, column: int, header: str) -> str:
    """Returns the scalar under a `|` or `>`. Its rows are blanked, so that the caller passes over them."""
    first = rows[index + 1] if index + 1 < len(rows) else ""
    width = len(first) - len(first.lstrip(" "))
    if width <= column or width == len(first):
        raise Unusual
    margin, end = first[:width], index + 2
    while end < len(rows) and (rows[end].startswith(margin) or not rows[end].strip(" ")):
        end += 1
    body = [row[width:] for row in rows[index + 1 : end]]
    if (end == len(rows) and body[-1]) or not "".join(body).isprintable():
        raise Unusual
    rows[index + 1 : end] = [""] * len(body)
    text = "\n".join(body).rstrip("\n")
    if header[0] == ">":
        if "\n\n" in text or "\n " in text:
            raise Unusual
        text = text.replace("\n", " ")
    return text if header.endswith("-") else text + "\n"


def _folded(rows: list[str], index: int, column: int) -> str:
    """Joins an unquoted string that goes on in this row, as kubectl wraps long ones, and blanks its further rows."""
    first = _ROW(rows[index - 1])
    margin, end = " " * (column + 1), index
    while end < len(rows) and rows[end].startswith(margin):
        end += 1
    more = [row.lstrip(" ") for row in rows[index:end]]
    if not (first and first[4] and more and all(more)):
        raise Unusual
    text = " ".join([first[4], *more])
    if not text.isprintable() or ": " in text or " #" in text or "  " in text or text.endswith((":", " ")):
        raise Unusual
    rows[index:end] = [""] * len(more)
    return text
