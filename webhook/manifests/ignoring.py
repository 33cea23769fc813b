"""Reads files of patterns in the style of .gitignore."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

from webhook.manifests.boundary import ancestors, folders_up, is_checkout, is_inside

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_LARGEST = 1 << 18  # So many bytes are read of one file of patterns.
_MOST_STARS = 3  # One pattern may have so many. The time to match grows with this power of a path's length.


class IgnoreRules(NamedTuple):
    """Holds the patterns that apply in a folder, from it and the folders above. The nearest match decides."""

    layers: tuple[tuple[str, "GitIgnoreSpec"], ...] = ()

    def with_file(self, folder: str, name: str) -> "IgnoreRules":
        """Adds the folder's file of this name, if it has one. As in Git, a link does not count."""
        path = os.path.join(folder, name)
        if os.path.isfile(path) and not os.path.islink(path):
            with suppress(OSError), open(path, encoding="utf-8-sig", errors="surrogateescape") as file:
                return self.with_patterns(folder, file.read(_LARGEST).splitlines())
        return self

    def with_patterns(self, folder: str, lines: Iterable[str]) -> "IgnoreRules":
        from pathspec import GitIgnoreSpec  # it takes longer to import than a small check takes

        patterns: list[Any] = []
        for line in lines:
            if len(re.findall(r"\*+", line)) <= _MOST_STARS:
                with suppress(ValueError, re.error):  # Git passes over a malformed pattern too
                    patterns += GitIgnoreSpec.from_lines([line]).patterns
        return IgnoreRules(((os.path.join(folder, ""), GitIgnoreSpec(patterns)), *self.layers))

    def matches(self, path: str, *, is_folder: bool) -> bool:
        for folder, patterns in self.layers:
            verdict = patterns.check_file(path.removeprefix(folder) + "/" * is_folder).include
            if verdict is not None:
                return verdict
        return False


class GitIgnored:
    """Says what Git ignores under one folder. Paths are absolute.

    A file that Git tracks is never ignored, so a change cannot hide a manifest by listing it in .gitignore.
    """

    def __init__(self, folder: str) -> None:
        above = list(folders_up(folder))
        self._top = above[-1] if is_checkout(above[-1]) else ""
        if not self._top:
            above = [parent for parent in above if is_inside(parent, os.getcwd())]
        self.rules_above = IgnoreRules()
        for parent in reversed(above[1:]):
            self.rules_above = self.rules_above.with_file(parent, ".gitignore")

    def may_be_tracked(self, path: str) -> bool:
        """Says whether Git may track a file, or anything in a folder."""
        return self._tracked is None or any(place in self._tracked for place in (path, *self._submodules(path)))

    def _submodules(self, path: str) -> list[str]:
        return [folder for folder in ancestors(path) if is_inside(folder, self._top) and is_checkout(folder)][:-1]

    @cached_property
    def _tracked(self) -> set[str] | None:
        """Holds the tracked files and the folders above them, or None where Git cannot be asked."""
        git_folder = os.path.join(self._top, ".git")
        if not self._top or (os.path.isdir(git_folder) and not os.path.exists(os.path.join(git_folder, "index"))):
            return set()
        import subprocess

        command = ["git", "-c", "core.fsmonitor=false", "ls-files", "-z"]
        try:
            listed = subprocess.run(command, cwd=self._top, capture_output=True, check=True, timeout=60).stdout
        except (OSError, subprocess.SubprocessError):
            return None
        tracked: set[str] = set()
        for name in filter(None, listed.split(b"\0")):
            path = os.path.join(self._top, os.fsdecode(name))
            while path not in tracked and path != self._top:
                tracked.add(path)
                path = os.path.dirname(path)
        return tracked
