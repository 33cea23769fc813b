"""Finds the files that a kustomization names, in the repository or in the cache."""

import os
import re

from webhook.manifests.boundary import is_inside
from webhook.model.paths import show
from webhook.render import limits
from webhook.render.entries import REFUSED, REMOTE_SOURCE, InputEntry, Unchecked
from webhook.render.errors import RenderError
from webhook.render.kustomize.fields import KustomizationFields
from webhook.render.limits import TimeLimit
from webhook.render.located import LocatedValue
from webhook.render.remote.addresses import Address, is_address, kustomize_addresses, without_credentials
from webhook.render.remote.cache import FILE_NAME
from webhook.render.workspace import Workspace, resolve


class FileLookup:
    """Serves one build, and holds it to the limits of time and size. Each method may raise RenderError."""

    def __init__(self, workspace: Workspace, time_limit: TimeLimit) -> None:
        self._workspace, self._time_limit, self._size = workspace, time_limit, 0
        self.left_out: list[InputEntry] = []  # what is to be reported of the parts that the build goes without
        self.reads: set[str] = set()  # every path that was looked for
        self.named_by: dict[str, LocatedValue] = {}  # for each entry of the cache that it uses, what names that entry

    def find(self, folder: str, entry: LocatedValue, *, may_be_git: bool = False) -> str:
        """Returns the path that an entry names, here or in the cache. If there is none, the entry is reported."""
        if not self.may_read(path := resolve(folder, entry.text()), entry):
            return ""
        if entry.text() and os.path.exists(path):
            return path
        if not is_address(entry.text()):
            raise RenderError(f"{entry.locate().file} names {_file_name(entry)}, which is missing")
        choices = kustomize_addresses(entry.text()) if may_be_git else [(Address("file", entry.text()), "")]
        index, found = self._workspace.cache.find(*(address for address, _ in choices))
        (address, inside), shown = choices[index], without_credentials(entry.text())
        if not found:
            self.left_out.append(
                Unchecked.at(entry, f"{shown} is not in this repository; {address.advice}", REMOTE_SOURCE)
            )
            return ""
        path = resolve(found, FILE_NAME if address.kind == "file" else inside)
        if not is_inside(path, found) or not os.path.exists(path):
            raise RenderError(f"{entry.locate().file} names {shown}, which is missing")
        self.note_if_fetched(path, entry)
        return path

    def note_if_fetched(self, path: str, entry: LocatedValue) -> None:
        if found := self._workspace.cache.entry_of(path):
            self.named_by.setdefault(found, entry)

    def optional_file(self, folder: str, entry: LocatedValue) -> str:
        """Returns the path of a generator's file, or nothing. One that is missing is often one that Git ignores."""
        path = resolve(folder, entry.text())
        return path if self.may_read(path, entry) and os.path.isfile(path) else ""

    def env_files(self, generator: KustomizationFields) -> list[str]:
        return [path for entry in generator.env_files() if (path := self.optional_file(generator.folder, entry))]

    def may_read(self, path: str, entry: LocatedValue) -> bool:
        self._time_limit.check("reading its files")
        if not os.path.isdir(path):
            self.reads.add(path)
        if refusal := self._workspace.refusal(path):
            self.left_out.append(Unchecked.at(entry, f"{_file_name(entry)} is not read: {refusal}", REFUSED))
        return not refusal

    def text(self, path: str) -> str:
        self.count_size(path)
        return self._workspace.text(path)

    def count_size(self, path: str) -> None:
        self._size += self._workspace.size(path)
        limits.require_size("the size of its files", self._size, limits.INPUT)


def _file_name(entry: LocatedValue) -> str:
    """What is no name may be a patch or a literal in the wrong place, and so may hold a secret."""
    return show(entry.value) if re.fullmatch(r"[^:=]*", entry.text()) and isinstance(entry.value, str) else "a file"
