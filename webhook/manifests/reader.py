"""Reads Kubernetes objects from files, folders and standard input, as kubectl would send them, with their lines."""

import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from typing import Any, BinaryIO, NamedTuple

from webhook.manifests import files, json_stream, yaml_stream
from webhook.manifests.buffer import Buffer
from webhook.manifests.source import DocumentSource, Duplicate, Parsed, ParseError
from webhook.model.paths import Obj, Path, printable, text

STDIN_NAME = "<stdin>"
_LONGEST_EXCERPT = 200


class Document:
    """Holds one object, or any value if it comes from `parse_documents`. Nothing in `obj` is shared."""

    __slots__ = ("_path", "_source", "file", "obj")

    def __init__(self, obj: Obj, file: str, source: DocumentSource, path: Path = ()) -> None:
        self.obj, self.file, self._source, self._path = obj, file, source, path

    def line(self, path: Path = ()) -> int:
        """Returns the line of a key or an item. For a missing one, it is the line of its nearest ancestor."""
        return self._source.line((*self._path, *path))

    def excerpt(self, line: int) -> str:
        """Returns the text of a line, or nothing for a very long one, such as a whole object in JSON."""
        rows, index = _rows(self._source.text), line - self._source.first_line
        return rows[index] if 0 <= index < len(rows) and len(rows[index]) <= _LONGEST_EXCERPT else ""

    @property
    def template(self) -> str:
        """Holds the name of the chart's file, which `helm template` puts in a comment above each object."""
        start = self._source.text[:500]
        found = re.search(r"^# Source: (.+)", start, re.MULTILINE) if "# Source: " in start else None
        return found[1].strip() if found else ""

    def mentions(self, word: str) -> bool:
        """Says whether the object may have the word. The objects of a list share one text, which is not searched."""
        content = self._source.text
        return bool(self._path) or (word[0] in content and word in content)  # one character is found ten times as fast

    def duplicates(self) -> list[Duplicate]:
        """Returns the values that were lost because their key appears again."""
        return _duplicates_under(self._source, self._path)


class Skipped(NamedTuple):
    """Marks a document that is not a Kubernetes object. An empty document yields nothing at all."""

    file: str


class Unreadable(NamedTuple):
    file: str
    line: int  # 0 where the file could not be opened
    message: str

    def __str__(self) -> str:
        return printable(f"{self.file}:{self.line}: {self.message}" if self.line else f"{self.file}: {self.message}")


FileEntry = Document | Skipped | Unreadable


def read(paths: Sequence[str], exclude: Sequence[str] = ()) -> Iterator[FileEntry]:
    """Yields everything under the paths, in order and a document at a time. `-` is standard input."""
    for found in files.find(paths, exclude):
        yield from read_file(found)


def read_file(path: str | OSError) -> Iterator[FileEntry]:
    """Yields what is in one of the files that `files.find` has found, or the error that it gave instead."""
    if isinstance(path, OSError):
        yield Unreadable(path.filename, 0, f"cannot read it: {path.strerror}")
        return
    try:
        if path != files.STDIN:
            with open(path, "rb") as file:
                yield from read_stream(file, path)
        elif sys.stdin is None:
            yield Unreadable(STDIN_NAME, 0, "cannot read it: it is closed")
        else:
            yield from read_stream(sys.stdin.buffer, STDIN_NAME)
    except OSError as error:
        yield Unreadable(path, 0, f"cannot read it: {error.strerror}")


def read_stream(file: BinaryIO, name: str) -> Iterator[FileEntry]:
    try:
        yield from entries_of(json_stream.values(Buffer(file)), name)
    except ParseError as error:
        yield Unreadable(name, error.line, error.message)


def read_text(path: str) -> str:
    """Returns the whole file, decoded. Raises OSError or ParseError."""
    with open(path, "rb") as file:
        return Buffer(file).take_all()


def parse_documents(content: str, name: str, first_line: int = 1) -> list[Document]:
    """Parses any YAML, such as Helm values or a JSON patch, and unwraps no list. Raises ParseError."""
    return [
        Document(parsed.value, name, parsed.source)
        for parsed in yaml_stream.whole(content, first_line)
        if parsed.value is not None
    ]


def objects_in(content: str, name: str, first_line: int = 1) -> Iterator[FileEntry]:
    try:
        yield from entries_of(yaml_stream.whole(content, first_line), name)
    except ParseError as error:
        yield Unreadable(name, error.line, error.message)


@lru_cache(maxsize=1)
def _rows(content: str) -> list[str]:
    return content.split("\n")


def _duplicates_under(source: DocumentSource, path: Path) -> list[Duplicate]:
    return _duplicates_by_holder(source, len(path)).get(path, []) if source.duplicates() else []


@lru_cache(maxsize=4)  # the objects of a list share their source
def _duplicates_by_holder(source: DocumentSource, depth: int) -> dict[Path, list[Duplicate]]:
    grouped: dict[Path, list[Duplicate]] = {}
    for duplicate in source.duplicates():
        if len(duplicate.path) > depth:
            grouped.setdefault(duplicate.path[:depth], []).append(duplicate._replace(path=duplicate.path[depth:]))
    return grouped


def entries_of(values: Iterable[Parsed | ParseError], file: str) -> Iterator[FileEntry]:
    waiting: list[Parsed] = []  # items that need their list's type, which may come after them
    streamed = False
    for parsed in values:
        if isinstance(parsed, ParseError):
            waiting, streamed = [], False
            yield Unreadable(file, parsed.line, parsed.message)
        elif parsed.item and (waiting or not _is_object(parsed.value)):
            waiting.append(parsed)
        elif parsed.item:
            streamed = True
            yield from _unwrap(parsed.value, file, parsed.source, parsed.path)
        elif waiting or streamed:
            yield from _items(parsed, waiting, file, streamed=streamed)
            waiting, streamed = [], False
        elif parsed.value is not None:
            yield from _unwrap(parsed.value, file, parsed.source, parsed.path)


def _unwrap(value: Any, file: str, source: DocumentSource, path: Path) -> Iterator[FileEntry]:
    if isinstance(value, list):
        items = [Parsed(item, source, (*path, i)) for i, item in enumerate(value)]
        yield from _items(Parsed(value, source, path), items, file)
    elif isinstance(value, dict) and isinstance(value.get("items"), list):
        if any(lost.path == ("items",) and lost.value for lost in _duplicates_under(source, path)):
            yield Unreadable(
                file, source.line((*path, "items")), "a second `items` discards the first; put --- between"
            )
        items = [Parsed(item, source, (*path, "items", i)) for i, item in enumerate(value["items"])]
        yield from _items(Parsed(value, source, path), items, file)
    elif _is_list(value):
        if value.get("items"):
            yield Unreadable(file, source.line((*path, "items")), "the items of a List must be a list")
    elif _is_object(value):
        yield Document(value, file, source, path)
    else:
        yield Skipped(file)


def _items(container: Parsed, items: list[Parsed], file: str, *, streamed: bool = False) -> Iterator[FileEntry]:
    """Yields the objects among some items, whatever holds them. `streamed` says that some were yielded already."""
    holder = container.value
    if _is_list(holder):
        typed = {"apiVersion": holder.get("apiVersion"), "kind": holder["kind"].removesuffix("List")}
        for value, source, path, _ in items:
            if typed["kind"] and isinstance(value, dict) and not _is_object(value):
                value = {**typed, **value}
            if value is not None:
                yield from _unwrap(value, file, source, path)
        return
    objects = [item for item in items if _is_object(item.value)]
    for value, source, path, _ in objects:
        yield from _unwrap(value, file, source, path)
    others = [item.value for item in items if not _is_object(item.value)]
    if _is_object(holder):
        yield Document({**holder, "items": others}, file, container.source, container.path)
    elif others or not (objects or streamed):
        yield Skipped(file)


def _is_list(value: Any) -> bool:
    kind = text(value.get("kind")) if isinstance(value, dict) else ""
    return kind == "List" or (kind.endswith("List") and "items" in value)


def _is_object(value: Any) -> bool:
    return isinstance(value, dict) and bool(text(value.get("apiVersion")) and text(value.get("kind")))
