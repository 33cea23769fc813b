"""Defines what the parsers hand to the reader, and the limits that they all keep."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple, Protocol

from webhook.model.paths import Path

# Each is far above real use: etcd stores no object over 1.5 MiB, and the deepest CRDs have about 60 levels.
MAX_CHARACTERS = 64 << 20  # This limits one document, or one item of a list.
MAX_DEPTH = 200
MAX_EXPANSION = 500_000  # values that aliases add to a file, beyond one for each of its characters

TEMPLATE = "an unrendered template; render it first, as in `helm template CHART | berth check -`, or --exclude it"
TOO_DEEP = f"nested more than {MAX_DEPTH} levels deep"


class ParseError(Exception):
    """Reports a fault at a line. If it is `fatal`, the rest of the file is not worth reading."""

    def __init__(self, line: int, message: str, *, fatal: bool = False) -> None:
        super().__init__(message)
        self.line, self.message, self.fatal = line, message, fatal


class TooLarge(ParseError):
    def __init__(self, line: int) -> None:
        super().__init__(line, f"a document is larger than {MAX_CHARACTERS >> 20} MiB", fatal=True)


class Aliases:
    """Holds what outlasts one piece of a YAML file: a long list's anchors, and how much aliases may still add."""

    def __init__(self) -> None:
        self.anchors: dict[str, Any] = {}
        self.budget = MAX_EXPANSION


class Duplicate(NamedTuple):
    """Records a value that a later, equal key replaced."""

    path: Path
    line: int
    value: Any


class DocumentSource(Hashable, Protocol):
    """Holds the text of a value. Positions are worked out on demand, since few documents have findings."""

    text: str
    first_line: int

    def line(self, path: Path) -> int: ...

    def duplicates(self) -> Sequence[Duplicate]: ...


class Parsed(NamedTuple):
    value: Any
    source: DocumentSource
    path: Path = ()  # of the value within its source
    # It is an item of a long list. The list's own keys follow as the next value that is not an item.
    item: bool = False
