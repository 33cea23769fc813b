"""Finds the files that a list of paths stands for."""

import errno
import os
from collections.abc import Callable, Iterator, Sequence

from webhook.manifests.boundary import STDIN as STDIN
from webhook.manifests.boundary import Boundary
from webhook.manifests.ignoring import GitIgnored, IgnoreRules
from webhook.model.globs import path_matches

NOT_A_FILE = "it is a pipe, a socket or a device"
_SUFFIXES = (".yaml", ".yml", ".json")
_NOT_OURS = frozenset({".git", ".hg", ".svn", ".terraform", ".tox", ".venv", "node_modules"})


class RefusedFile(OSError):
    """Stands for a file or a folder that berth will not open."""


def is_manifest_name(name: str) -> bool:
    return name.lower().endswith(_SUFFIXES) or name == "Kustomization"


def find(
    paths: Sequence[str],
    exclude: Sequence[str] = (),
    *,
    boundary: Boundary | None = None,
    wanted: Callable[[str], bool] = is_manifest_name,
    gitignore: bool = False,
) -> Iterator[str | OSError]:
    """Yields each file once, in a fixed order, and an error for what cannot or may not be read.

    `wanted` chooses among the names in a folder. A file that is named is read whatever it is called.
    """
    walk, seen = _Walk(boundary or Boundary(paths), exclude, wanted), set[str]()
    for path in paths:
        for found in walk.named(path, gitignore=gitignore):
            if len(paths) > 1 and isinstance(found, str):
                if (key := os.path.abspath(found)) in seen:
                    continue
                seen.add(key)
            yield found


def relative(path: str) -> str:
    """Spells a path as patterns, baselines and code hosts do: from the working folder, if it is inside that."""
    if os.path.isabs(path):
        path = path.removeprefix(os.path.join(os.getcwd(), ""))
    return os.path.normpath(path).replace(os.sep, "/")


def is_matched(path: str, patterns: Sequence[str]) -> bool:
    if not patterns:
        return False
    inside = relative(path)
    return any(path_matches(inside, "./" + relative(p) if os.path.isabs(p) else p) for p in patterns)


class _Walk:
    def __init__(self, boundary: Boundary, exclude: Sequence[str], wanted: Callable[[str], bool]) -> None:
        self._boundary, self._exclude, self._wanted = boundary, exclude, wanted

    def named(self, path: str, *, gitignore: bool) -> list[str | OSError]:
        if path == STDIN:
            return [path]
        if is_matched(path, self._exclude):
            return []
        if refusal := self._boundary.refusal(os.path.realpath(path)):
            return [RefusedFile(errno.EACCES, refusal, path)]
        if not os.path.isdir(path):
            return [path]
        if not gitignore:
            return list(self._under(path, None, IgnoreRules()))
        git = GitIgnored(os.path.realpath(path))
        # A folder that Git ignores, such as one of rendered output, is read when it is named.
        found = list(self._under(path, git, git.rules_above))
        return found or list(self._under(path, None, IgnoreRules()))

    def _under(self, top: str, git: GitIgnored | None, rules: IgnoreRules) -> Iterator[str | OSError]:
        """Walks a folder depth first.

        Each name is joined both to its folder as it was spelt, and to the real folder.
        """
        visited: set[str] = set()  # a link may lead back up
        waiting: list[tuple[str, str, IgnoreRules] | str | OSError] = [(top, os.path.realpath(top), rules)]
        while waiting:
            item = waiting.pop()
            if not isinstance(item, tuple):
                yield item
            elif item[1] not in visited:
                visited.add(item[1])
                try:
                    waiting += reversed(list(self._inside(*item, git)))
                except OSError as error:
                    yield error

    def _inside(
        self, folder: str, real_folder: str, rules: IgnoreRules, git: GitIgnored | None
    ) -> Iterator[tuple[str, str, IgnoreRules] | str | OSError]:
        with os.scandir(folder) as scan:
            entries = {entry.name: entry for entry in scan}
        if git and ".gitignore" in entries:
            rules = rules.with_file(real_folder, ".gitignore")
        prefix, real_prefix = "" if folder in (".", "./") else os.path.join(folder, ""), os.path.join(real_folder, "")
        for name in sorted(entries):
            entry, path, real = entries[name], prefix + name, real_prefix + name
            is_link = entry.is_symlink()
            is_folder = os.path.isdir(real) if is_link else entry.is_dir()
            if (name in _NOT_OURS if is_folder else not self._wanted(name)) or is_matched(path, self._exclude):
                continue
            if git and rules.matches(real, is_folder=is_folder and not is_link) and not git.may_be_tracked(real):
                continue
            if is_link and (refusal := self._boundary.refusal(real := os.path.realpath(real))):
                yield RefusedFile(errno.EACCES, refusal, path)
            elif is_folder:
                yield path, real, rules
            elif (is_link or not entry.is_file()) and os.path.exists(real) and not os.path.isfile(real):
                yield RefusedFile(errno.EINVAL, NOT_A_FILE, path)  # reading it might never end
            else:
                yield path  # a broken link is left to fail when it is opened


def is_in_snapshot(snapshots: list[str], paths: Sequence[str]) -> Callable[[str], bool]:
    """Returns a test for the snapshots' own files. They are made to be committed, so they may lie among manifests."""
    named = set(map(os.path.abspath, paths))
    inside = tuple(os.path.join(snapshot, "") for snapshot in map(os.path.abspath, snapshots) if snapshot not in named)
    return lambda file: (os.path.abspath(file) + os.sep).startswith(inside)
