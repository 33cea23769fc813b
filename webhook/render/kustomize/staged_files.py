"""Holds the files that kustomize is run on in memory, in two forms: as they are, and with marks."""

import json
import os
import shutil
from collections.abc import Iterator
from typing import Any, NamedTuple

from webhook.model.paths import Obj
from webhook.render.limits import TimeLimit


class InOneForm(NamedTuple):
    """An item of a list that is in only one of the two forms."""

    marked: bool
    value: Any


class StagedFiles:
    """Each kustomization has a folder, and they all lie side by side. Every name is made here."""

    def __init__(self) -> None:
        self.shown: dict[str, str] = {}  # what the user calls each folder and file
        self._folders = 0
        self._kustomizations: dict[str, Obj] = {}
        self._texts: dict[str, str] = {}
        self._only: dict[str, bool] = {}
        self._copies: dict[str, str] = {}

    def new_folder(self, shown: str) -> str:
        name, self._folders = f"k{self._folders}", self._folders + 1
        self.shown[name] = shown
        return name

    def new_file(self, folder: str, shown: str, text: str) -> str:
        name = self._new_name(shown)
        self._texts[f"{folder}/{name}"] = text
        return name

    def new_file_only(self, marked: bool, folder: str, shown: str, text: str) -> InOneForm:
        name = self.new_file(folder, shown, text)
        self._only[f"{folder}/{name}"] = marked
        return InOneForm(marked, name)

    def new_copy(self, folder: str, shown: str, path: str) -> str:
        """Adds a file that need not be text."""
        name = self._new_name(shown)
        self._copies[f"{folder}/{name}"] = path
        return name

    def set_text(self, file: str, text: str) -> None:
        self._texts[file] = text

    def set_kustomization(self, folder: str, kustomization: Obj) -> None:
        self._kustomizations[folder] = kustomization

    def texts(self) -> Iterator[str]:
        """Yields each kustomization and each file, and a resource's documents one by one."""
        yield from (text for file, text in self._texts.items() if self._only.get(file, True))
        for kustomization in self._kustomizations.values():
            yield to_json({key: in_form(value, False) for key, value in kustomization.items() if value})

    def write(self, target: str, time_limit: TimeLimit, *, marked: bool) -> None:
        texts = {file: text for file, text in self._texts.items() if self._only.get(file, marked) == marked}
        for folder, kustomization in self._kustomizations.items():
            os.mkdir(os.path.join(target, folder))
            # With no key at all, kustomize would refuse one that had only a remote base.
            keys = {"resources": [], **{key: in_form(value, marked) for key, value in kustomization.items() if value}}
            if marked:
                keys["buildMetadata"] = ["originAnnotations"]
            texts[f"{folder}/kustomization.yaml"] = to_json(keys)
        for file, text in texts.items():
            time_limit.check("copying its files")
            with open(os.path.join(target, file), "w", encoding="utf-8", errors="replace") as stream:
                stream.write(text)
        for file, path in self._copies.items():
            time_limit.check("copying its files")
            shutil.copyfile(path, os.path.join(target, file))

    def _new_name(self, shown: str) -> str:
        name = f"f{len(self.shown)}.yaml"
        self.shown[name] = shown
        return name


def in_form(value: Any, marked: bool) -> Any:
    if not isinstance(value, list):
        return value
    items = [item if isinstance(item, InOneForm) else InOneForm(marked, item) for item in value]
    return [item.value for item in items if item.marked == marked]


def to_json(value: Any) -> str:
    """JSON is YAML, but for the way in which it escapes characters beyond the first plane."""
    return json.dumps(value, ensure_ascii=False)
