"""What every render of one run shares: the repository's files, and the programs."""

import os
import re
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from functools import cache
from itertools import count

from webhook.manifests import files
from webhook.manifests.boundary import Boundary
from webhook.manifests.reader import parse_documents, read_text
from webhook.manifests.source import ParseError
from webhook.manifests.yaml_stream import split
from webhook.render import limits
from webhook.render.entries import NOT_RENDERED, REFUSED, Render
from webhook.render.errors import RenderError
from webhook.render.limits import TimeLimit
from webhook.render.located import LocatedValue, written
from webhook.render.options import ReadOptions

_LONGEST_PATH = 4096


class Workspace:
    """Every file of a render is read through this, which keeps to the boundary and the limits.

    Paths are real and absolute here, and get back the user's spelling from `shown`.
    """

    def __init__(self, paths: Sequence[str], found: Sequence[str], boundary: Boundary, options: ReadOptions) -> None:
        self.options, self.boundary = options, boundary
        self.found: dict[str, str] = {}  # each file of the input, with the name that it was found by
        self._real_folder = cache(os.path.realpath)
        for name in found:
            self.found.setdefault(self.real(name), name)
        self.named = [path for path in map(os.path.realpath, paths) if not boundary.refusal(path)]
        self._absolute = bool(paths) and all(map(os.path.isabs, paths))
        self._texts: dict[str, str] = {}
        self._documents: dict[str, list[LocatedValue]] = {}
        self._pieces: dict[str, list[tuple[int, str]]] = {}
        self.inclusions: dict[str, int] = {}  # how many kustomizations each folder is known to include, at least
        self._numbers = count(1)
        self._programs = {name: shutil.which(name) for name in ("helm", "kustomize", "kubectl")}

    def real(self, file: str) -> str:
        """Does what `os.path.realpath` does, which is too slow to call for each of thousands of files."""
        folder, name = os.path.split(file)
        return os.path.realpath(file) if os.path.islink(file) else os.path.join(self._real_folder(folder), name)

    def shown(self, path: str) -> str:
        return self.found.get(path) or (path if self._absolute else os.path.relpath(path))

    def is_excluded(self, path: str) -> bool:
        return files.is_matched(self.shown(path), self.options.exclude)

    def new_render(self, via: str, file: str, folder: str) -> Render:
        return Render(via, file, folder, next(self._numbers))

    def new_time_limit(self) -> TimeLimit:
        return TimeLimit(self.options.policy.manifests.render.timeout_seconds)

    def refusal(self, path: str) -> str:
        """Says why a file or a folder may not be read. Returns nothing if it may, or if it is merely missing."""
        is_special = os.path.exists(path) and not os.path.isfile(path) and not os.path.isdir(path)
        return self.boundary.refusal(self.real(path)) or (files.NOT_A_FILE if is_special else "")

    def may_read(self, path: str) -> bool:
        return bool(path) and not self.refusal(path)

    def require_readable(self, path: str) -> None:
        if refusal := self.refusal(path):
            raise RenderError(f"{self.shown(path)} is not read: {refusal}", REFUSED)

    def size(self, path: str) -> int:
        """Returns the size of a file that may be read. Raises RenderError, as do `text` and `documents`."""
        self.require_readable(path)
        if not os.path.isfile(path):
            raise RenderError(f"{self.shown(path)} is missing")
        return os.path.getsize(path)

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
