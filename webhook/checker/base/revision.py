"""Compares the working tree with a commit, and makes a copy of that commit's files."""

import hashlib
import os
import shutil
import stat
from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from functools import cached_property

from webhook.checker.base.git import LINK, SUBMODULE, Git, TreeEntry
from webhook.errors import BerthError
from webhook.manifests import files
from webhook.manifests.boundary import CHART_FILE, is_checkout, is_inside
from webhook.model.paths import printable

_DEPENDENCY_FILES = (CHART_FILE, "Chart.lock", "requirements.yaml", "requirements.lock")


class Revision:
    """Paths are absolute, and those of the working tree. A file is compared only when something asks about it."""

    def __init__(self, git: Git, commit: str) -> None:
        self.git, self.top = git, git.top
        self._stored: dict[str, tuple[Git, TreeEntry]] = {}
        self._listed: set[str] = set()  # in the working tree
        self._add(git, commit)
        self._paths = sorted({*self._stored, *self._listed})
        self._same: dict[str, bool] = {}
        self._changed: dict[str, bool] = {}
        self._built = set(filter(self._is_built_dependency, self._packaged_charts()))
        self.has_changed_links = any(
            not self._is_same(path) for path, (_, entry) in self._stored.items() if entry.mode == LINK
        )

    def has(self, path: str) -> bool:
        """Says whether the commit has this file or folder."""
        return any(map(self._stored.__contains__, self._under(path)))

    def folders_with(self, names: tuple[str, ...]) -> set[str]:
        return {os.path.dirname(path) for path in self._stored if path.rpartition("/")[2] in names}

    def is_changed(self, path: str) -> bool:
        """Says whether a file, or anything in a folder, was edited, added or deleted. The path may be missing."""
        if path not in self._changed:
            under = list(self._under(path))
            # What is not listed can only lie in an untracked folder, or behind a link.
            self._changed[path] = not all(map(self._is_same, under)) if under else os.path.lexists(path)
        return self._changed[path]

    def earlier_name(self, path: str) -> str:
        """Finds the deleted file or folder that a new one was renamed from, by equal files or else by its last name."""
        suffixes = (
            [""] if os.path.isfile(path) else [f.removeprefix(path) for f in files.find([path]) if type(f) is str]
        )
        equal: dict[str, int] = {}
        for gone in self._deleted:
            for suffix in filter(gone.endswith, suffixes):
                if not os.path.lexists(name := gone.removesuffix(suffix)):
                    equal[name] = equal.get(name, 0) + _has_blob(path + suffix, self._stored[gone][1])
        scores = {name: (same, os.path.basename(name) == os.path.basename(path)) for name, same in equal.items()}
        return max((name for name in scores if any(scores[name])), key=scores.__getitem__, default="")

    @cached_property
    def _deleted(self) -> list[str]:
        return [path for path in self._stored if files.is_manifest_name(path) and not os.path.lexists(path)]

    def copy_to(self, root: str, is_wanted: Callable[[str], bool]) -> None:
        """Writes each wanted file of the commit to its own path below `root`.

        Links come last, so that nothing is written through one. Git's ignores are left out, since all here is tracked.
        """
        wanted = {
            path: stored
            for path, stored in self._stored.items()
            if (stored[1].mode == LINK or is_wanted(path)) and not path.endswith("/.gitignore")
        }
        same = [path for path, (_, entry) in wanted.items() if entry.mode != LINK and self._is_same(path)]
        links = {}
        try:
            for folder in {*map(os.path.dirname, (*wanted, *self._built)), os.path.join(self.top, ".git")}:
                os.makedirs(root + folder, exist_ok=True)
            for path in (*same, *self._built):
                shutil.copyfile(path, root + path)
            for path, data in self._contents(wanted.keys() - same):
                if wanted[path][1].mode == LINK:
                    links[path] = os.fsdecode(data)
                else:
                    with open(root + path, "wb") as file:
                        file.write(data)
            for path, target in links.items():
                with suppress(FileExistsError, FileNotFoundError, ValueError):  # no checkout could make it either
                    os.symlink(root + target if is_inside(target, self.top) else target, root + path)
        except OSError as error:
            raise BerthError(printable(f"--base: cannot copy that revision to {root}: {error.strerror}")) from None

    def _add(self, git: Git, commit: str) -> None:
        names, absent = git.working_names()
        prefix = os.path.join(git.top, "")
        self._listed.update(prefix + name for name in names)
        for name, entry in git.tree(commit).items():
            path = prefix + name
            if entry.mode != SUBMODULE:
                self._stored |= {} if name in absent else {path: (git, entry)}
            elif not is_checkout(path):  # it is empty on both sides
                self._listed.discard(path)
            elif os.path.realpath(path) == path and Git(path).commit(entry.id):  # or else all of it counts as new
                self._listed.discard(path)
                self._add(Git(path), entry.id)

    def _under(self, path: str) -> Iterator[str]:
        if path in self._stored or path in self._listed:
            yield path
        start = path.removesuffix("/") + "/"
        yield from self._paths[bisect_left(self._paths, start) : bisect_left(self._paths, start[:-1] + "0")]

    def _contents(self, paths: Iterable[str]) -> Iterator[tuple[str, bytes]]:
        by_git: dict[Git, list[str]] = {}
        for path in paths:
            by_git.setdefault(self._stored[path][0], []).append(path)
        for git, own in by_git.items():
            yield from zip(own, git.blobs([self._stored[path][1].id for path in own]), strict=True)

    def _is_same(self, path: str) -> bool:
        if path not in self._same:
            if path in self._stored:
                self._same[path] = _has_blob(path, self._stored[path][1])
            else:
                inside = [os.path.join(path, name) for name in os.listdir(path)] if _is_folder(path) else [path]
                self._same[path] = self._built.issuperset(inside)
        return self._same[path]

    def _packaged_charts(self) -> Iterator[str]:
        for chart in self.folders_with((CHART_FILE,)):
            folder = os.path.join(chart, "charts")
            if _is_folder(folder) and os.path.realpath(folder) == folder:
                yield from (os.path.join(folder, name) for name in os.listdir(folder) if name.endswith(".tgz"))

    def _is_built_dependency(self, path: str) -> bool:
        """`helm dependency build` would have given the commit this same archive, if it asks for the same."""
        asking = [os.path.join(os.path.dirname(os.path.dirname(path)), name) for name in _DEPENDENCY_FILES]
        if path in self._stored or os.path.islink(path) or not os.path.isfile(path):
            return False
        for file in filter(self._stored.__contains__, asking):
            if os.path.islink(file) or not self._is_same(file):
                return False
            with open(file, "rb") as stream:
                if b"file://" in stream.read():  # which is built from the working tree
                    return False
        return self.git.ignores(os.path.relpath(path, self.top))


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _has_blob(path: str, entry: TreeEntry) -> bool:
    """Hashes the file as Git does, but with no filter. One that Git would convert counts as changed."""
    try:
        status = os.lstat(path)
        digest = hashlib.sha1(usedforsecurity=False) if len(entry.id) == 40 else hashlib.sha256()
        digest.update(b"blob %d\0" % status.st_size)
        if entry.mode == LINK:
            digest.update(os.fsencode(os.readlink(path)))
        elif stat.S_ISREG(status.st_mode):
            with open(path, "rb", buffering=0) as file:
                while block := file.read(1 << 16):
                    digest.update(block)
        else:
            return False
    except OSError:
        return False
    return digest.hexdigest() == entry.id
