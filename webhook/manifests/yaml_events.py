"""Parses all of YAML from libyaml's events, as kubectl does, with a line for every key and item."""

import base64
import re
from typing import Any, NamedTuple

import yaml
from yaml.events import AliasEvent, CollectionEndEvent, DocumentStartEvent, MappingStartEvent, ScalarEvent

from webhook.manifests.scalars import key_text, resolve
from webhook.manifests.source import MAX_DEPTH, MAX_EXPANSION, TEMPLATE, TOO_DEEP, Aliases, Duplicate, ParseError
from webhook.model.paths import Path

_YamlLoader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
_STANDARD = "tag:yaml.org,2002:"
_RESOLVED = {_STANDARD + name for name in ("int", "float", "bool", "null")}
# A whole value in quotes, to the end of its row.
_QUOTED = re.compile(r"""(?<=[:-] ) *(?:'(?:[^']|'')*+'|"(?:[^"\\]|\\.)*+")(?: +#.*| *)$""")
_TEMPLATE_WORD = re.compile(r"\{\{[^{}\n]{0,200}?(?:\.Values|\.Release|\.Chart|\binclude \")").search

Lines = tuple[int, dict[str | int, "Lines"] | None]  # where a value starts, and its children


class YamlTree(NamedTuple):
    value: Any
    lines: Lines
    duplicates: list[Duplicate]


def load(text: str, first_line: int, aliases: Aliases) -> list[YamlTree]:
    """Parses the documents in a piece of a file."""
    builder = _Builder(text, first_line, aliases)
    try:
        return builder.documents()
    except yaml.MarkedYAMLError as error:
        marks = [mark for mark in (error.problem_mark, error.context_mark) if mark]
        lines = [min(builder.line_of[mark.line], first_line + text.rstrip("\n").count("\n")) for mark in marks]
        context = f" ({error.context}, from line {lines[-1]})" if error.context and len(set(lines)) > 1 else ""
        raise _explain(text, first_line, lines, f"not valid YAML: {error.problem}{context}") from None
    except UnicodeEncodeError:  # This happens in YAML that was a string in JSON.
        raise ParseError(first_line, "not valid YAML: it holds half of a surrogate pair") from None
    except yaml.reader.ReaderError as error:
        code = error.character if isinstance(error.character, int) else ord(error.character)
        line = first_line + text.count("\n", 0, max(text.find(chr(code)), 0))
        raise ParseError(line, f"not valid YAML: it holds the control character U+{code:04X}") from None


def _explain(text: str, first_line: int, lines: list[int], message: str) -> ParseError:
    rows = text.split("\n")
    for line in lines:
        if re.search(r"\{[{%]", _QUOTED.sub("", rows[line - first_line])):  # in a string, braces break nothing
            return ParseError(line, TEMPLATE, fatal=True)
    if word := _TEMPLATE_WORD(text):
        return ParseError(first_line + text.count("\n", 0, word.start()), TEMPLATE, fatal=True)
    return ParseError(lines[0] if lines else first_line, message)


def _line_numbers(text: str, first_line: int) -> list[int] | range:
    """Maps libyaml's line numbers to those of an editor, which does not break a line at NEL, LS or PS."""
    if text.isascii():
        return range(first_line, first_line + len(text) + 2)
    numbers = [first_line]
    for end in re.findall("[\n\x85\u2028\u2029]", text + "\n"):
        numbers.append(numbers[-1] + (end == "\n"))
    return numbers


class _Builder:
    def __init__(self, text: str, first_line: int, aliases: Aliases) -> None:
        self.line_of = _line_numbers(text, first_line)
        self._text = text
        aliases.budget += len(text)
        self._aliases, self._anchors = aliases, aliases.anchors
        self._duplicates: list[Duplicate] = []

    def documents(self) -> list[YamlTree]:
        self._next: Any = _YamlLoader(self._text).get_event
        trees = []
        while event := self._next():
            if isinstance(event, DocumentStartEvent):
                self._duplicates = []
                trees.append(YamlTree(*self._node(self._next(), ()), self._duplicates))
        return trees

    def _node(self, event: Any, path: Path) -> tuple[Any, Lines]:
        line, kind = self.line_of[event.start_mark.line], type(event)
        node: tuple[Any, Lines]
        if kind is ScalarEvent:
            node = _scalar(event, line), (line, None)
        elif kind is AliasEvent:
            if event.anchor not in self._anchors:
                # Its name is not shown: it may be a password that starts with `*`.
                raise ParseError(line, "not valid YAML: no complete anchor of this name is before this alias")
            value, lines = self._anchors[event.anchor]
            return self._copy(value, len(path), line), (line, lines[1])
        elif len(path) >= MAX_DEPTH:
            raise ParseError(line, TOO_DEEP)
        else:
            node = self._mapping(line, path) if kind is MappingStartEvent else self._sequence(line, path)
        if event.anchor:
            self._anchors[event.anchor] = node
        return node

    def _sequence(self, line: int, path: Path) -> tuple[Any, Lines]:
        items: list[Any] = []
        lines: dict[str | int, Lines] = {}
        while not isinstance(event := self._next(), CollectionEndEvent):
            item, lines[len(items)] = self._node(event, (*path, len(items)))
            items.append(item)
        return items, (line, lines)

    def _mapping(self, line: int, path: Path) -> tuple[Any, Lines]:
        values: dict[str, Any] = {}
        lines: dict[str | int, Lines] = {}
        merged: set[str] = set()  # overriding these is what a merge is for
        while not isinstance(event := self._next(), CollectionEndEvent):
            key, (at, inside) = self._node(event, (*path, ""))
            if inside is not None:
                raise _explain(self._text, self.line_of[0], [at], "not valid in Kubernetes: a key must be plain text")
            key = key_text(key)
            value, (_, inside) = self._node(self._next(), (*path, key))
            if key not in values and key != "<<":
                values[key], lines[key] = value, (at, inside)
                continue
            if key == "<<" and type(event) is ScalarEvent and (event.implicit[0] or event.tag == _STANDARD + "merge"):
                members = _merge_members(value, (at, inside))
            else:
                members = {key: (value, (at, inside))}
            for name, (member, where) in members.items():
                if name in values and name not in merged:
                    self._duplicates.append(Duplicate((*path, name), lines[name][0], values[name]))
                values[name], lines[name] = member, where
                (merged.discard if name == key else merged.add)(name)
        return values, (line, lines)

    def _copy(self, value: Any, depth: int, line: int) -> Any:
        """Copies an aliased value, so that nothing in the tree is shared and callers can change it freely."""
        self._aliases.budget -= 1 + (len(value) >> 5 if isinstance(value, str) else 0)
        if self._aliases.budget < 0:
            raise ParseError(line, f"aliases expand to more than {MAX_EXPANSION:,} values", fatal=True)
        if depth > MAX_DEPTH:
            raise ParseError(line, TOO_DEEP)
        if isinstance(value, dict):
            return {key: self._copy(item, depth + 1, line) for key, item in value.items()}
        if isinstance(value, list):
            return [self._copy(item, depth + 1, line) for item in value]
        return value


def _merge_members(value: Any, lines: Lines) -> dict[str, tuple[Any, Lines]]:
    """Returns the members that `<<` merges in.

    Of several mappings the first wins. Unlike in the YAML standard, a merge replaces the keys above it.
    """
    sources = list(zip(value, (lines[1] or {}).values(), strict=True)) if isinstance(value, list) else [(value, lines)]
    members: dict[str, tuple[Any, Lines]] = {}
    for source, (_, inside) in reversed(sources):
        if not isinstance(source, dict) or inside is None:
            raise ParseError(lines[0], "not valid YAML: << needs a mapping, or a list of mappings")
        members |= {key: (member, inside[key]) for key, member in source.items()}
    return members


def _scalar(event: Any, line: int) -> Any:
    if event.tag is None:
        return event.value if event.style else resolve(event.value)
    if event.tag == _STANDARD + "binary":
        try:
            return base64.b64decode(event.value).decode(errors="replace")
        except ValueError:
            raise ParseError(line, "not valid YAML: a !!binary value is not base64") from None
    return resolve(event.value) if event.tag in _RESOLVED else event.value
