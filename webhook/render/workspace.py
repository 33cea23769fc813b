"""What every render of one run shares: the repository's files, and the programs."""

import json
import os
import re
import shutil
import weakref
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import cache
from itertools import count
from typing import TypeVar

from webhook.manifests import files
from webhook.manifests.boundary import Boundary, ancestors, is_inside
from webhook.manifests.reader import parse_documents, read_text
from webhook.manifests.source import ParseError
from webhook.manifests.yaml_stream import split
from webhook.model.paths import show
from webhook.render import limits
from webhook.render.entries import NOT_RENDERED, REFUSED, Render
from webhook.render.errors import RenderError
from webhook.render.layers import Layer, merged
from webhook.render.limits import TimeLimit
from webhook.render.located import LocatedValue, written
from webhook.render.options import ClusterApis, ReadOptions
from webhook.render.programs import scratch_folder
from webhook.render.remote.cache import Cache

_LONGEST_PATH = 4096
_NUMBERS = count(1)  # of renders; those of two workspaces may be judged together

_Item = TypeVar("_Item")
_Done = TypeVar("_Done")


class Workspace:
    """Every file of a render is read through this, which keeps to the boundary and the limits.

    Paths are real and absolute here, and get back the user's spelling from `shown`.
    """

    def __init__(self, paths: Sequence[str], found: Sequence[str], boundary: Boundary, options: ReadOptions) -> None:
        self.options, self.boundary = options, boundary
        self.cluster = options.cluster() if options.render else ClusterApis()
        self.cache = Cache(options.cache_dir, boundary, options.download)
        self._originals: dict[str, list[str]] = {}  # for what `assemble` has made, the files or the folder behind it
        self._assembled = ExitStack()
        weakref.finalize(self, self._assembled.close)
        self.found: dict[str, str] = {}  # each file of the input, with the name that it was found by
        self._real: dict[str, str] = {}
        self._sizes: dict[str, int] = {}
        self._readable: set[str] = set()  # the boundary only grows
        self._real_folder = cache(os.path.realpath)
        for name in found:
            self.found.setdefault(self.real(name), name)
        self.named = [path for path in map(os.path.realpath, paths) if not boundary.refusal(path)]
        self._absolute = bool(paths) and all(map(os.path.isabs, paths))
        self._texts: dict[str, str] = {}
        self._documents: dict[str, list[LocatedValue]] = {}
        self._files: dict[int, str] = {}  # by the id of a document
        self._pieces: dict[str, list[tuple[int, str]]] = {}
        self.inclusions: dict[str, int] = {}  # how many kustomizations each folder is known to include, at least
        self._cwd = os.getcwd()  # a line may be looked for when another copy of the repository is being read
        self._programs = {name: shutil.which(name) for name in ("helm", "kustomize", "kubectl")}

    def real(self, file: str) -> str:
        """Does what `os.path.realpath` does, which is too slow to call for each of thousands of files."""
        if file not in self._real:
            folder, name = os.path.split(file)
            is_link = os.path.islink(file)
            self._real[file] = os.path.realpath(file) if is_link else os.path.join(self._real_folder(folder), name)
        return self._real[file]

    def shown(self, path: str) -> str:
        """Spells a path as the user would. One in the cache stays absolute, until a Relocator replaces it."""
        path = self._originals.get(path, [path])[-1]
        is_absolute = self._absolute or self.cache.entry_of(path)
        return self.found.get(path) or (path if is_absolute else self.relative(path))

    def relative(self, path: str) -> str:
        inside = path.removeprefix(os.path.join(self._cwd, ""))
        return inside if inside != path else os.path.relpath(os.path.join(self._cwd, path), self._cwd)

    def file_of(self, document: LocatedValue) -> str:
        """Returns the file of one of `documents`, and nothing for any other value."""
        return self._files.get(id(document), "")

    def originals(self, path: str) -> list[str]:
        """Returns the real files or the real folder that a path stands for."""
        return self._originals.get(path) or [self.real(path)]

    def is_assembled(self, path: str) -> bool:
        return path in self._originals

    def map(self, work: Callable[[_Item], _Done], items: Sequence[_Item]) -> list[_Done]:
        """Does planning work for each item. Under `berth fetch` that may download, so it is then done side by side."""
        if not self.options.download:
            return list(map(work, items))
        with ThreadPoolExecutor(self.options.jobs) as pool:
            return list(pool.map(work, items))

    def assemble(self, contents: Mapping[str, list[str]]) -> str:
        """Makes a folder that holds the given files under other names, and returns it. Raises RenderError.

        A name with one file is a link to it, so that findings point there. Several files are merged as Helm values.
        """
        folder = self._assembled.enter_context(scratch_folder())
        self.boundary.add(folder)
        for name, originals in contents.items():
            if not is_inside(path := os.path.normpath(os.path.join(folder, name)), folder) or path == folder:
                raise RenderError("a file is copied to a place outside its artifact")
            try:
                self._add_to_assembly(path, originals, folder)
            except (OSError, ValueError):
                raise RenderError(f"{show(name)} cannot be made in its artifact") from None
        return folder

    def _add_to_assembly(self, path: str, originals: list[str], folder: str) -> None:
        if os.path.realpath(parent := os.path.dirname(path)) != parent:  # an earlier file has this folder's name
            raise NotADirectoryError
        os.makedirs(parent, exist_ok=True)
        self._originals[path] = originals
        for ours, theirs in zip(ancestors(parent), ancestors(os.path.dirname(originals[-1])), strict=False):
            if is_inside(ours, folder):
                self._originals.setdefault(ours, [theirs])
        if len(originals) == 1:
            os.symlink(originals[0], path)
            return
        layers = [Layer(document) for original in originals for document in self.documents(original)]
        self._documents[path] = [values := merged(layers, self.shown(originals[-1]))]
        with open(path, "x", encoding="utf-8", errors="replace") as file:
            json.dump(values.value, file, ensure_ascii=False)

    def is_excluded(self, path: str) -> bool:
        patterns = self.options.exclude
        return bool(patterns) and not self.cache.entry_of(path) and files.is_matched(self.shown(path), patterns)

    def new_render(self, via: str, file: str, folder: str) -> Render:
        return Render(self.cache.with_addresses(via), file, self.cache.with_addresses(folder), next(_NUMBERS))

    def renumbered(self, render: Render) -> Render:
        return render._replace(number=next(_NUMBERS))

    def new_time_limit(self) -> TimeLimit:
        return TimeLimit(self.options.policy.manifests.render.timeout_seconds)

    def refusal(self, path: str) -> str:
        """Says why a file or a folder may not be read. Returns nothing if it may, or if it is merely missing."""
        if path in self._readable:
            return ""
        is_special = not os.path.isfile(path) and os.path.exists(path) and not os.path.isdir(path)
        if not (refusal := self.boundary.refusal(self.real(path)) or (files.NOT_A_FILE if is_special else "")):
            self._readable.add(path)
        return refusal

    def may_read(self, path: str) -> bool:
        return bool(path) and not self.refusal(path)

    def require_readable(self, path: str) -> None:
        if refusal := self.refusal(path):
            raise RenderError(f"{self.shown(path)} is not read: {refusal}", REFUSED)

    def size(self, path: str) -> int:
        """Returns the size of a file that may be read. Raises RenderError, as do `text` and `documents`."""
        if path not in self._sizes:
            self.require_readable(path)
            if not os.path.isfile(path):
                raise RenderError(f"{self.shown(path)} is missing")
            self._sizes[path] = os.path.getsize(path)
        return self._sizes[path]

    def text(self, path: str) -> str:
        if path not in self._texts:
            limits.require_size(self.shown(path), self.size(path), limits.OUTPUT)
            with self._reading(path):
                self._texts[path] = read_text(path)
        return self._texts[path]

    def documents(self, path: str) -> list[LocatedValue]:
        if path not in self._documents:
            limits.require_size(self.shown(path), self.size(path), limits.PARSED_FILE)
            with self._reading(path):
                self._documents[path] = list(map(written, parse_documents(self.text(path), self.shown(path))))
            self._files |= dict.fromkeys(map(id, self._documents[path]), self.shown(path))
        return self._documents[path]

    def pieces(self, path: str) -> list[tuple[int, str]]:
        """Returns the number of each document's first line, with its text."""
        if path not in self._pieces:
            self._pieces[path] = list(split(self.text(path)))
        return self._pieces[path]

    def require(self, *names: str) -> str:
        """Returns the path of the first of these programs that is on PATH."""
        if not self.options.render:
            raise RenderError("--no-render is given", NOT_RENDERED)
        for name in names:
            if program := self._programs[name]:
                return program
        raise RenderError(f"{' or '.join(names)} must be on PATH", NOT_RENDERED)

    @contextmanager
    def _reading(self, path: str) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise RenderError(f"cannot read {self.shown(path)}: {error.strerror}") from None
        except ParseError as error:
            raise RenderError(f"{self.shown(path)}:{error.line}: {error.message}") from None


def resolve(folder: str, path: str) -> str:
    """Returns the real path of what a file in the folder names. YAML can spell characters that no path may have."""
    return os.path.realpath(os.path.join(folder, re.sub("[\0\ud800-\udfff]", "?", path[:_LONGEST_PATH])))
