"""Values that know where they are written."""

import re
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple

from webhook.manifests.reader import Document, parse_documents
from webhook.model.paths import Path, mapping, sequence, text, value_at

_LITERAL_BLOCK = re.compile(r"(?:^|\s)\|[-+0-9]*(?:\s+#.*|\s*)$").search


class Position(NamedTuple):
    """Where a person would edit a field."""

    file: str
    line: int = 0  # 0 where it is not certain
    excerpt: str = ""
    document: Document | None = None  # what is written there, unless that is a template
    path: Path = ()  # of the field in that document
    is_fetched: bool = False  # the field is in a downloaded file, and this is the line that names the download
    is_whole_block: bool = False  # this line of a template puts a whole block in the wrong place

    def row(self, index: int, excerpt: str = "") -> "Position":
        """Moves to a row of the string that is written here. Only under a `|` does each row have a line of its own."""
        if not _LITERAL_BLOCK(self.excerpt):
            return self
        return self._replace(line=self.line + 1 + index, excerpt=excerpt)


# From a field's path to its position. The flag asks for the key, which a template may write apart from the value.
Locator = Callable[[Path, bool], Position]


class LocatedValue(NamedTuple):
    """A value of any type, at `path` in something that `locator` knows."""

    value: Any
    locator: Locator
    path: Path = ()

    def child(self, *steps: str | int) -> "LocatedValue":
        return LocatedValue(value_at(self.value, steps), self.locator, (*self.path, *steps))

    def items(self) -> list["LocatedValue"]:
        return [self.child(i) for i in range(len(sequence(self.value)))]

    def text(self, *steps: str) -> str:
        return text(value_at(self.value, steps))

    def locate(self, path: Path = (), *, key: bool = False) -> Position:
        return self.locator((*self.path, *path), key)

    def parsed(self) -> list["LocatedValue"]:
        """Parses this string as YAML, as for an inline patch. Raises ParseError."""
        documents = parse_documents(text(self.value), "")
        return [LocatedValue(document.obj, partial(self._locate_inside, document)) for document in documents]

    def _locate_inside(self, document: Document, path: Path, key: bool) -> Position:
        inside, outside = in_document(document, path, key), self.locate()
        if outside.line and outside.document is None and not outside.excerpt:  # the string is a whole file
            return inside._replace(file=outside.file)
        return outside.row(inside.line - 1, inside.excerpt)._replace(document=document, path=path)


def in_document(document: Document, path: Path, key: bool) -> Position:
    line = document.line(path)
    return Position(document.file, line, document.excerpt(line), document, path)


def written(document: Document) -> LocatedValue:
    return LocatedValue(document.obj, partial(in_document, document))


def placed(value: Any, position: Position) -> LocatedValue:
    """Gives the value, and everything inside it, one position."""
    return LocatedValue(value, lambda path, key: position)


def existing(value: Any, path: Path) -> Path:
    """Returns the longest start of the path that the value has."""
    for depth, step in enumerate(path):
        if not (step < len(sequence(value)) if isinstance(step, int) else step in mapping(value)):
            return path[:depth]
        value = value[step]
    return path


def walk(value: Any, path: Path = ()) -> Iterator[tuple[Path, Any]]:
    """Yields the value and everything in it, each with its path."""
    yield path, value
    if isinstance(value, dict | list):
        for step, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from walk(inner, (*path, step))
