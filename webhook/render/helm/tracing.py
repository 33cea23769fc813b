"""Finds where a field of a chart's output is written, by trying and never by guessing.

The same text may stand in several values and in a template's unused branch, so a likeness proves nothing. Instead the
chart is rendered again with a different mark on every candidate, and the mark that comes out in the field names its
source. Keys are tried first: each `effect:` in a template is renamed `effect-berth-N:`, and each in the values gets a
copy under such a name. If a template writes the key, the scalars among the values that equal the field are tried next.
Where no mark comes out, the answer is the template, with no line.
"""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple

from webhook.manifests.reader import Document
from webhook.model.paths import Path, mapping, value_at
from webhook.render.errors import RenderError
from webhook.render.helm.template import ChartRelease, template
from webhook.render.jobs import is_checked
from webhook.render.layers import Layer, last_to_write, merged
from webhook.render.located import Position, existing, walk
from webhook.render.workspace import Workspace
from webhook.rules.placement_schema import HEADINGS

_HELM_ROOT = {"Release", "Values"}  # keys of what a template knows as `$`
_PRINTS = re.compile(r"\{\{-?\s*(?!\s|-|if\b|with\b|range\b|end\b|else\b|/\*)").search
_MARK = "-berth-"
_FRAME = ("apiVersion", "kind", "metadata", "spec", "template")  # with these renamed, no object could be found again


class _KeyOrigin(NamedTuple):
    """A place where a key is written: among the values, in a row of one of their strings, or in a row of a template."""

    values_path: Path = ()
    template: str = ""
    rows: Sequence[str] = ()
    row: int = 0


class HelmTracer:
    """Traces the fields of one render. An object is known by its index in `documents`."""

    def __init__(
        self, workspace: Workspace, release: ChartRelease, layers: list[Layer], documents: list[Document]
    ) -> None:
        self._workspace, self._release, self._layers, self._documents = workspace, release, layers, documents
        self._time_limit = workspace.new_time_limit()  # for all of its further runs together
        self._by_key: dict[str, tuple[list[_KeyOrigin], list[Any]]] = {}
        self._by_value: dict[str, tuple[dict[str, Path], list[Any]]] = {}

    def template_of(self, index: int) -> str:
        return self._release.chart.template_file(self._documents[index].template)

    def locate(self, index: int, path: Path, key: bool) -> Position:
        obj = self._documents[index].obj
        path = existing(obj, path)
        if all(step in _FRAME for step in path):
            return self._start(index)
        found = self._misplaced_block(index, path) or self._field(index, path, key)
        return found or Position(self._workspace.shown(self.template_of(index)))

    def _misplaced_block(self, index: int, path: Path) -> Position | None:
        """Finds the template's line if the field is one of many that it has put in the wrong place, as a block.

        That is so where it prints more than it means to, as with `toYaml $`, or indents a block too little.
        """
        obj = self._documents[index].obj
        for depth, step in enumerate(path[:-1], 1):
            block = mapping(value_at(obj, path[:depth]))
            if step in HEADINGS and len(block) > 1 and (block.keys() >= _HELM_ROOT or step in block):
                inner = None if block.keys() >= _HELM_ROOT else self._key_source(index, (*path[:depth], step))
                if inner is None or (not inner.rows and inner.values_path[-2:-1] != (step,)):
                    return self._action_under(index, path[:depth])
        siblings = mapping(value_at(obj, path[:-1]))
        for empty in (name for name in HEADINGS if name in siblings and siblings[name] is None and name != path[-1]):
            source = self._key_source(index, path)
            if source and not source.rows and source.values_path[-2:-1] == (empty,):
                return self._action_under(index, (*path[:-1], empty))
        return None

    def _action_under(self, index: int, path: Path) -> Position | None:
        """Returns the line that prints the value of a key, if a template writes that key."""
        source = self._key_source(index, path)
        if source is None or not source.template:
            return None
        rows = range(source.row, min(source.row + 3, len(source.rows)))
        row = next((row for row in rows if _PRINTS(source.rows[row])), source.row)
        return self._position(source._replace(row=row))._replace(is_whole_block=True)

    def _field(self, index: int, path: Path, key: bool) -> Position | None:
        value = value_at(self._documents[index].obj, path)
        first_key = _first_key(value)
        if isinstance(path[-1], int) and isinstance(value, dict) and value:
            # An item has no key of its own, and starts where its first key does.
            source = self._key_source(index, (*path, *first_key))
            return source and self._position(source, leave_out=1)
        depth = max(i for i, step in enumerate(path) if isinstance(step, str)) + 1
        source = self._key_source(index, path[:depth])
        if source and not source.rows:
            return self._in_values((*source.values_path, *path[depth:]))
        if not key and first_key:
            inner = self._key_source(index, (*path, *first_key))
            if inner and not inner.rows and len(inner.values_path) > len(first_key):
                return self._position(inner, leave_out=len(first_key))
        elif not key and (values_path := self._value_source(index, path, value)):
            return self._in_values(values_path)
        if source and depth < len(path):
            source = _item_row(source, path[-1], value)
        return source and self._position(source)

    def _key_source(self, index: int, path: Path) -> _KeyOrigin | None:
        key = str(path[-1])
        if key not in self._by_key:
            self._by_key[key] = self._mark_keys(key)
        sources, objects = self._by_key[key]
        came_out = mapping(value_at(objects[index], path[:-1]))
        found = [source for number, source in enumerate(sources) if f"{key}{_MARK}{number}" in came_out]
        if len(found) > 1 and not any(source.rows for source in found):
            # The chart has merged several values, and the one that prevailed is equal to the field.
            value, values = value_at(self._documents[index].obj, path), merged(self._layers, "").value
            found = [source for source in found if value_at(values, source.values_path) == value]
            found.sort(key=lambda source: last_to_write(self._layers, source.values_path))
        return found[-1] if found else None

    def _mark_keys(self, key: str) -> tuple[list[_KeyOrigin], list[Any]]:
        sources: list[_KeyOrigin] = []
        written = re.compile(rf"""(?<![\w./-]){re.escape(key)}(?=["']?:(?:\s|$))""")

        def marked(text: str, source: _KeyOrigin) -> str:
            rows = text.split("\n")

            def mark(found: re.Match[str]) -> str:
                sources.append(source._replace(rows=rows, row=text.count("\n", 0, found.start())))
                return f"{key}{_MARK}{len(sources) - 1}"

            return written.sub(mark, text)

        values = self._copy_of_values()
        for path, value in list(walk(values)):
            if isinstance(value, str) and written.search(value):
                value_at(values, path[:-1])[path[-1]] = marked(value, _KeyOrigin(path))
            elif isinstance(value, dict) and value.get(key) is not None:
                value[f"{key}{_MARK}{len(sources)}"] = value[key]
                sources.append(_KeyOrigin((*path, key)))
        edited = {}
        for _, chart in self._release.chart.family():
            for file in chart.templates:
                with suppress(RenderError):
                    if file not in edited and written.search(text := self._workspace.text(file)):
                        edited[file] = marked(text, _KeyOrigin(template=file))
        return sources, self._render_again(values, edited)

    def _value_source(self, index: int, path: Path, value: Any) -> Path:
        if type(value) not in (str, int):
            return ()
        if repr(value) not in self._by_value:
            values, marks = self._copy_of_values(), dict[str, Path]()
            for at, candidate in list(walk(values)):
                # A string that came out as a number needs quotes in the template, so there it is no candidate.
                if type(candidate) in (type(value), int) and str(candidate) == str(value):
                    number = 101 + 3 * len(marks)  # small, since a template may loop that often
                    mark = f"berth{number}" if isinstance(candidate, str) else number
                    value_at(values, at[:-1])[at[-1]], marks[str(mark)] = mark, at
            self._by_value[repr(value)] = marks, self._render_again(values, {}) if marks else []
        marks, objects = self._by_value[repr(value)]
        came_out = value_at(objects, (index, *path))
        return () if came_out == value else marks.get(str(came_out), ())

    def _render_again(self, values: Any, edited: dict[str, str]) -> list[Any]:
        """Returns each object as it now comes out, or None where the marks have changed what its template makes."""
        try:
            with self._time_limit:
                output, _ = template(self._workspace, self._release, values, self._time_limit, edited)
            again = [document for document in output if is_checked(document.obj)]
        except RenderError:
            again = []
        before, after = _by_template(self._documents), _by_template(again)
        twins = {
            id(old): new.obj
            for group, olds in before.items()
            if len(olds) == len(after.get(group, ()))
            for old, new in zip(olds, after[group], strict=True)
        }
        return [twins.get(id(document)) for document in self._documents]

    def _copy_of_values(self) -> Any:
        return json.loads(json.dumps(merged(self._layers, "").value))

    def _position(self, source: _KeyOrigin, leave_out: int = 0) -> Position:
        """`leave_out` steps up from a key to what holds it."""
        if source.template:
            return Position(self._workspace.shown(source.template), source.row + 1, source.rows[source.row])
        if source.rows:
            return self._in_values(source.values_path).row(source.row, source.rows[source.row])
        return self._in_values(source.values_path[: len(source.values_path) - leave_out])

    def _in_values(self, path: Path) -> Position:
        return merged(self._layers, self._release.chart.metadata.locate().file).locate(path)

    def _start(self, index: int) -> Position:
        file = self.template_of(index)
        try:
            rows = self._workspace.text(file).split("\n")
        except RenderError:  # a packaged subchart
            rows = []
        starts = [i for i, row in enumerate(rows, 1) if row.startswith("apiVersion:")]
        if len(starts) == 1 and f"kind: {self._documents[index].obj['kind']}" in rows:
            return Position(self._workspace.shown(file), starts[0], rows[starts[0] - 1])
        return Position(self._workspace.shown(file))


def _first_key(value: Any) -> Path:
    """Returns the path to the first key inside a mapping, or inside a list of mappings. Anything else has none."""
    if isinstance(value, list) and value and isinstance(value[0], dict) and value[0]:
        return (0, *_first_key(value[0]))
    return (next(iter(value)),) if isinstance(value, dict) and value else ()


def _item_row(source: _KeyOrigin, index: str | int, value: Any) -> _KeyOrigin | None:
    """Moves from the row of a list's key to the row of a scalar in it, if the list is written out plainly."""
    for row in (source.row, source.row + 1 + int(index)):
        if row < len(source.rows) and value not in (None, "") and str(value) in source.rows[row]:
            return source._replace(row=row)
    return None


def _by_template(documents: list[Document]) -> dict[tuple[str, str], list[Document]]:
    grouped: dict[tuple[str, str], list[Document]] = {}
    for document in documents:
        grouped.setdefault((document.template, document.obj["kind"]), []).append(document)
    return grouped
