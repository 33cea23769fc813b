"""Moves what is found in a downloaded chart or base to the line of the repository that names it.

Nobody edits the cache, and its paths differ from one machine to the next, so no report or baseline may hold them.
"""

from collections.abc import Mapping
from functools import partial

from webhook.manifests.reader import Unreadable
from webhook.model.paths import Path
from webhook.render.entries import FAILED, InputEntry, Manifest, Unchecked, Values
from webhook.render.located import LocatedValue, Locator, Position
from webhook.render.remote.cache import Cache


class Relocator:
    """`named_by` has what names each entry of the cache. `asked_by` is where all else goes, such as the release."""

    def __init__(self, cache: Cache, named_by: Mapping[str, LocatedValue], asked_by: LocatedValue) -> None:
        self._cache, self._named_by, self._asked_by = cache, named_by, asked_by

    def moved(self, entry: InputEntry) -> InputEntry:
        if isinstance(entry, Manifest):
            entry.relocate(partial(self._locate, entry.locator), self._cache.entry_of)
            entry.overwritten = [
                found._replace(before=self._value(found.before), label=self._value(found.label))
                for found in entry.overwritten
            ]
        elif isinstance(entry, Values):
            return entry._replace(located=self._value(entry.located))
        elif isinstance(entry, Unchecked | Unreadable):
            file, _, words = entry[:3]
            if self._cache.entry_of(file):
                home, group = self._home(file), entry.group if isinstance(entry, Unchecked) else FAILED
                return Unchecked(home.file, home.line, self._cache.with_addresses(f"{file}: {words}"), group)
            if isinstance(entry, Unchecked):
                return entry._replace(reason=self._cache.with_addresses(words))
        return entry

    def _value(self, value: LocatedValue) -> LocatedValue:
        return value._replace(locator=partial(self._locate, value.locator))

    def _locate(self, locator: Locator, path: Path, key: bool) -> Position:
        position = locator(path, key)
        if not self._cache.entry_of(position.file):
            return position
        home = self._home(position.file)
        return Position(home.file, home.line, is_fetched=True)

    def _home(self, file: str) -> Position:
        """A downloaded base may be named by another, and so on."""
        for _ in self._named_by:
            if not (where := self._named_by.get(self._cache.entry_of(file))):
                break
            if not self._cache.entry_of(file := (position := where.locate()).file):
                return position
        return self._asked_by.locate()
