"""Cuts a YAML stream into documents, and a long List into items, so that only one is in memory at a time."""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING

from webhook.manifests import yaml_blocks
from webhook.manifests.buffer import Buffer
from webhook.manifests.source import Aliases, Duplicate, Parsed, ParseError, TooLarge
from webhook.model.paths import Path

if TYPE_CHECKING:
    from webhook.manifests.yaml_events import YamlTree

LONG_LIST = 1 << 18  # characters, beyond which a list is read an item at a time

# In every context of YAML these start a document, so no parser is needed to find them.
_SEPARATOR = re.compile(r"\n---(?=[ \t\n#])")
_DIRECTIVE_AT_END = r"(?m)^%(?:YAML|TAG) .*\n(?:#.*\n|\n)*+\Z"
_ITEMS = re.compile(r"^items: *\n(?: *(?:#.*)?\n)*+(?=( *)-[ \n])", re.MULTILINE)
_NEXT_KEY = re.compile(r"\n(?=[^\s#-]|---[ \t\n#])")
_LIST_KEY = re.compile(r"^(?:apiVersion|kind|metadata|items):", re.MULTILINE)


class YamlSource:
    def __init__(self, text: str, first_line: int, tree: "YamlTree | None" = None) -> None:
        self.text, self.first_line = text, first_line
        self._tree = tree  # None for a document that took the fast path
        self._positions: yaml_blocks.Positions | None = None

    def line(self, path: Path) -> int:
        if self._tree is None:
            self._positions = self._positions or yaml_blocks.Positions(self.text)
            return self.first_line + self._positions.row(path)
        line, children = self._tree.lines
        for step in path:
            if children is None or step not in children:
                break
            line, children = children[step]
        return line

    def duplicates(self) -> Sequence[Duplicate]:
        return self._tree.duplicates if self._tree else ()


def values(buffer: Buffer) -> Iterator[Parsed | ParseError]:
    """Yields each document, or the error that it has, so that a broken one does not hide those after it."""
    aliases = Aliases()
    while buffer.has(1):
        aliases.anchors.clear()
        try:
            yield from _document(buffer, aliases)
        except TooLarge as error:
            raise _early_fault(buffer) or error from None
        except ParseError as error:
            if error.fatal:
                raise
            yield error


def split(text: str, first_line: int = 1) -> Iterator[tuple[int, str]]:
    """Yields the number of each document's first line, with its text."""
    start = 0
    for end in (*(separator.start() + 1 for separator in _SEPARATOR.finditer(text)), len(text)):
        yield first_line, text[start:end]
        first_line, start = first_line + text.count("\n", start, end), end


def whole(text: str, first_line: int) -> Iterator[Parsed]:
    """Parses text that is in memory already. Raises ParseError."""
    aliases = Aliases()
    for line, piece in [(first_line, text)] if text.startswith("%") else split(text, first_line):
        aliases.anchors.clear()
        yield from _parse(piece, line, aliases)


def _document(buffer: Buffer, aliases: Aliases) -> Iterator[Parsed]:
    line, items = buffer.line, None
    if buffer.has(LONG_LIST) and not _SEPARATOR.search(buffer.text, buffer.start, buffer.start + LONG_LIST):
        items = _items_before(buffer, buffer.start + LONG_LIST)
    if items is None:
        length = buffer.distance_to(_SEPARATOR)
        end = buffer.start + length
        # A second `kind` may mean that `cat` has joined a list to something. As one mapping, a part would be lost.
        if found := _items_before(buffer, end):
            kinds = buffer.text.count("\nkind:", buffer.start, end) + buffer.text.startswith("kind:", buffer.start)
            items = found if kinds > 1 else None
    if items is not None:
        head = buffer.text[buffer.start : items.end()]
        if before := _first_repeat(head):
            return iter(_parse(buffer.take(before), line, aliases))
        return _list_in_pieces(buffer, len(head), items[1], aliases)
    text = piece = buffer.take(length)
    while (
        "%" in piece and (piece[0] == "%" or "\n%" in piece) and re.search(_DIRECTIVE_AT_END, piece)
    ):  # it belongs to the document after it
        text += (piece := buffer.take_through(_SEPARATOR))
    return iter(_parse(text, line, aliases))


def _items_before(buffer: Buffer, end: int) -> re.Match[str] | None:
    """Finds where a list's items start. Few documents have the word, and it is far quicker to look for that."""
    text, start = buffer.text, buffer.start
    if not text.startswith("items:", start) and not (start := text.find("\nitems:", start, end) + 1):
        return None
    return _ITEMS.search(text, start, end)


def _first_repeat(head: str) -> int:
    """Returns where a list starts that has no `---` between it and the object before it, or else 0."""
    seen = set()
    for key in _LIST_KEY.finditer(head):
        if key[0] in seen:
            return key.start()
        seen.add(key[0])
    return 0


def _list_in_pieces(buffer: Buffer, head_length: int, indent: str, aliases: Aliases) -> Iterator[Parsed]:
    line, head = buffer.line, buffer.take(head_length)
    item_end = re.compile(rf"\n(?={indent}-[ \n]|[^\s#])")
    try:
        _parse(head, line, aliases)  # This is parsed only for its anchors.
        while buffer.has(len(indent) + 2) and buffer.text.startswith((indent + "- ", indent + "-\n"), buffer.start):
            at = buffer.line
            for parsed in _parse(buffer.take_through(item_end), at, aliases):
                yield from (Parsed(item, parsed.source, (i,), item=True) for i, item in enumerate(parsed.value))
    except ParseError as error:
        error.fatal = True  # what is left of the list is no document
        raise
    gap = "\n" * (buffer.line - line - head.count("\n"))
    yield from _parse(f"{head}{indent} []{gap}{_after_items(buffer, set(_LIST_KEY.findall(head)))}", line, aliases)


def _after_items(buffer: Buffer, seen: set[str]) -> str:
    """Takes the rest of a list's own keys. A key that it has had already starts the next object."""
    pieces = []
    while buffer.has(len("apiVersion:")) or buffer.has(1):
        key = _LIST_KEY.match(buffer.text[buffer.start : buffer.start + len("apiVersion:")])
        if buffer.text.startswith("---", buffer.start) or (key and key[0] in seen):
            break
        if key:
            seen.add(key[0])
        pieces.append(buffer.take_through(_NEXT_KEY))
    return "".join(pieces)


def _early_fault(buffer: Buffer) -> ParseError | None:
    """Returns a fault near the start of a document that seems too large. A typo can hide where a list's items end."""
    start = buffer.text[buffer.start : buffer.start + LONG_LIST].rpartition("\n")[0]
    try:
        _parse(start, buffer.line, Aliases())
    except ParseError as error:
        if error.line < buffer.line + start.count("\n"):  # a fault in the last line may come of the cut
            return error
    return None


def _parse(text: str, line: int, aliases: Aliases) -> list[Parsed]:
    if text.startswith("---#"):  # kubectl cuts the stream before YAML sees it, and so asks for no space
        text = "--- " + text[3:]
    try:
        return [Parsed(yaml_blocks.load(text), YamlSource(text, line))]
    except yaml_blocks.Unusual:
        from webhook.manifests.yaml_events import load

        return [Parsed(tree.value, YamlSource(text, line, tree)) for tree in load(text, line, aliases)]
