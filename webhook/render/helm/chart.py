"""A chart on disk, with its subcharts and the values files that lie beside it."""

import json
import os
import re
import shutil
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from typing import NamedTuple

from webhook.manifests.boundary import CHART_FILE, folders_up
from webhook.model.paths import Path, mapping
from webhook.render import limits
from webhook.render.entries import REFUSED, REMOTE_CHART, Unchecked
from webhook.render.errors import RenderError
from webhook.render.helm.files import ChartFiles, packaged_templates, require_within_limits
from webhook.render.layers import Layer
from webhook.render.limits import TimeLimit
from webhook.render.located import LocatedValue, Position, placed
from webhook.render.remote.addresses import chart_address
from webhook.render.strays import is_other_language, without_descriptions
from webhook.render.workspace import Workspace, resolve
from webhook.rules.placement_schema import heading

_OWN_FILES = (CHART_FILE, "requirements.yaml", "values.yaml", "values.schema.json")
_NO_VALUES_IN = ("templates", "charts", "crds", "files", "tests", "unittests")


class MissingDependency(NamedTuple):
    entry: LocatedValue  # in Chart.yaml
    gap: Unchecked
    advice: str


class ChartLoader:
    """Reads each chart once, however many releases and other charts name it."""

    def __init__(self, workspace: Workspace) -> None:
        self.workspace = workspace
        self._loaded: dict[str, Chart] = {}

    def load(self, folder: str, parents: tuple[str, ...] = ()) -> "Chart":
        """Raises RenderError if the chart or a subchart cannot be read, or is over a limit."""
        if folder in parents:
            raise RenderError(f"{self.workspace.shown(folder)} depends on itself")
        if len(parents) > limits.DEPTH:
            raise limits.exceeded("the depth of its subcharts", str(limits.DEPTH))
        if folder not in self._loaded:
            self._loaded[folder] = Chart(self, folder, parents)
        return self._loaded[folder]


class Chart:
    def __init__(self, loader: ChartLoader, folder: str, parents: tuple[str, ...]) -> None:
        self._workspace, self.folder = loader.workspace, folder
        self._workspace.require_readable(folder)
        self.metadata = self._first_document(CHART_FILE)
        self.name = self.metadata.text("name")
        self.subcharts: dict[str, Chart] = {}  # by the key that their values have: an alias, or the name
        self.archives: dict[str, str] = {}  # the packaged subcharts, by the same key
        self.missing: list[MissingDependency] = []
        self.named_by: dict[str, LocatedValue] = {}  # for each entry of the cache that it uses, the dependency
        self.reads = {folder}
        unpacked = self._unpacked_folders()
        self.files = ChartFiles(self._workspace, folder, unpacked)
        self.reads |= self.files.link_targets | set(unpacked)
        self._find_subcharts(loader, unpacked, (*parents, folder))
        inner = list(self.subcharts.values())
        self._count: int = 1 + sum(chart._count for chart in inner)
        if self._count > limits.INCLUSIONS:
            raise limits.exceeded("the number of its subcharts", f"{limits.INCLUSIONS:,}")
        self._entries: int = self.files.entries + sum(chart._entries for chart in set(inner))
        self._size: int = self.files.size + sum(chart._size for chart in set(inner))
        require_within_limits(self._workspace.shown(folder), self._entries, self._size)
        is_in_place = all(chart.folder in unpacked and not chart.needs_copy for chart in inner)
        is_in_place = is_in_place and len(set(inner)) == len(unpacked)
        self.needs_copy: bool = self.files.needs_copy or bool(self.missing) or not is_in_place

    @property
    def is_library(self) -> bool:
        return self.metadata.text("type") == "library"

    @cached_property
    def may_give_releases(self) -> bool:
        return any(group in text for text in self.template_texts() for group in (b"argoproj.io", b"fluxcd.io"))

    def family(self, prefix: Path = ()) -> Iterator[tuple[Path, "Chart"]]:
        """Yields the chart and its unpacked subcharts, innermost first, each with the place of its values."""
        for key, subchart in self.subcharts.items():
            yield from subchart.family((*prefix, key))
        yield prefix, self

    def defaults(self, *, own: bool = True) -> list[Layer]:
        return [
            Layer(document, prefix)
            for prefix, chart in self.family()
            if own or chart is not self
            for document in chart._documents("values.yaml")
        ]

    @cached_property
    def templates(self) -> list[str]:
        folder = os.path.join(self.folder, "templates", "")
        return sorted(path for path in self.files.paths if path.startswith(folder))

    def template_file(self, source: str) -> str:
        """Returns the file behind a name that helm prints, such as `shop/charts/db/templates/a.yaml`."""
        _, _, inside = source.partition("/")
        if inside.startswith("charts/"):
            inside = inside.removeprefix("charts/")
            key = inside.partition("/")[0]
            if key in self.subcharts:
                return self.subcharts[key].template_file(inside)
            return self.archives.get(key, os.path.join(self.folder, CHART_FILE))
        return os.path.join(self.folder, inside or CHART_FILE)

    def mentions(self, word: str) -> bool:
        """Says whether one of its templates, or of a subchart's, has the word in its text or its name."""
        written = word.encode(errors="replace")
        pattern = rb"(?<!\w)%s(?!\w)" % re.escape(written)
        return any(written in text and re.search(pattern, text) for text in self.template_texts())

    def values_files(self, paths: Iterable[str]) -> list[str]:
        """Picks out the values that people keep with a chart: `values-prod.yaml`, `prod.yaml`, `ci/*`, `values/*`."""
        yaml_files = [path for path in paths if not path.endswith(".json") and not is_other_language(path)]
        candidates = [path for path in yaml_files if not is_part_of_chart(path, self.folder)]
        return list(filter(self._is_values_file, candidates))

    def copy_to(self, target: str, time_limit: TimeLimit) -> list[tuple[str, str]]:
        """Makes a copy that helm can render offline, and returns the folder of each chart with that of its copy.

        A dependency that is missing becomes an empty chart.
        """
        for folder in {os.path.dirname(path) for path in self.files.paths}:
            os.makedirs(target + folder.removeprefix(self.folder), exist_ok=True)
        for path in self.files.paths:
            time_limit.check("copying the chart")
            shutil.copyfile(path, target + path.removeprefix(self.folder))
        copies = [(self.folder, target)]
        for i, subchart in enumerate(dict.fromkeys(self.subcharts.values())):
            copies += subchart.copy_to(os.path.join(target, "charts", f"unpacked-{i}"), time_limit)
        for i, name in enumerate({missing.entry.text("name") for missing in self.missing}):
            os.makedirs(empty := os.path.join(target, "charts", f"missing-{i}"))
            with open(os.path.join(empty, CHART_FILE), "w", encoding="utf-8") as file:
                json.dump({"apiVersion": "v2", "name": name, "version": "0.0.0"}, file)
        return copies

    def _unpacked_folders(self) -> list[str]:
        folder = os.path.join(self.folder, "charts")
        names = sorted(os.listdir(folder)) if os.path.isdir(folder) and not self._workspace.refusal(folder) else []
        paths = [os.path.join(folder, name) for name in names if not name.startswith(("_", "."))]
        return [path for path in paths if is_chart(path) and not self._workspace.refusal(path)]

    def _find_subcharts(self, loader: ChartLoader, unpacked: list[str], parents: tuple[str, ...]) -> None:
        by_name = {chart.name: chart for chart in (loader.load(os.path.realpath(path), parents) for path in unpacked)}
        folder = os.path.join(self.folder, "charts")
        archives = sorted(
            path for path in self.files.paths if path.endswith(".tgz") and os.path.dirname(path) == folder
        )
        packaged = {re.sub(r"(-v?\d+\.\d+.*)?\.tgz$", "", os.path.basename(path)): path for path in archives}
        self.archives = dict(packaged)
        listed = self.metadata.child("dependencies").items()
        for dependency in listed or self._first_document("requirements.yaml").child("dependencies").items():
            name = dependency.text("name")
            key = dependency.text("alias") or name
            if name in packaged:
                self.archives[key] = packaged[name]
            elif name in by_name:
                self.subcharts[key] = by_name[name]
            elif found := self._dependency_folder(dependency):
                self.subcharts[key] = loader.load(found, parents)
        self.subcharts |= {name: chart for name, chart in by_name.items() if chart not in self.subcharts.values()}

    def _dependency_folder(self, dependency: LocatedValue) -> str:
        """Finds what `helm dependency build` would bring. If that is not to be had, it is added to `missing`."""
        name, repository = dependency.text("name"), dependency.text("repository")
        advice, group = "`helm dependency build` brings it", REMOTE_CHART
        reason = f"its dependency {name} is not in this repository"
        if repository.startswith("file://"):
            self.reads.add(folder := resolve(self.folder, repository.removeprefix("file://")))
            if refusal := self._workspace.refusal(folder):
                reason, advice, group = f"its dependency {name} is not read: {refusal}", "", REFUSED
            elif is_chart(folder):
                return folder
        elif repository:
            address = chart_address(repository, name, self._locked_version(dependency))
            if is_chart(entry := self._workspace.cache.find(address)[1]):
                self.named_by[entry] = dependency
                return entry
            advice = address.advice
        gap = Unchecked.at(dependency, "; ".join(filter(None, (reason, advice))), group)
        self.missing.append(MissingDependency(dependency, gap, advice))
        return ""

    def _locked_version(self, dependency: LocatedValue) -> str:
        """Returns the version that the lock file has settled a range on, or else the version as it is written."""
        written = str(dependency.child("version").value or "")
        locked = {
            entry.text("version")
            for lock in ("Chart.lock", "requirements.lock")
            for entry in self._first_document(lock).child("dependencies").items()
            if all(entry.text(key) == dependency.text(key) for key in ("name", "repository"))
        }
        return locked.pop() if len(locked) == 1 and not chart_address("", "", written).is_pinned else written

    def _is_values_file(self, path: str) -> bool:
        *folders, name = os.path.relpath(path, self.folder).split(os.sep)
        if any(step in _NO_VALUES_IN or step.startswith(".") for step in (*folders, name)) or ".schema." in name:
            return False
        if chart_above(os.path.dirname(path)) != self.folder:
            return False
        try:
            values = [document.value for document in self._workspace.documents(path)]
            keys = {key for value in values if without_descriptions(value) == value for key in mapping(value)}
            known = {key for layer in self.defaults() for key in layer.prefix[:1] or mapping(layer.source.value)}
        except RenderError:
            return False  # it is read as a plain file, which says what is wrong
        if not keys or {"apiVersion", "kind"} <= keys - known or name.lower().startswith("kustomization."):
            return False
        if "values" in "/".join((*folders, name)).lower() or folders == ["ci"]:
            return True
        known |= {*self.archives, *(entry.text("alias") or entry.text("name") for entry, *_ in self.missing)}
        return 2 * sum(key in known or bool(heading(key)) for key in keys) > len(keys)

    def _documents(self, name: str) -> list[LocatedValue]:
        path = os.path.join(self.folder, name)
        return self._workspace.documents(path) if os.path.exists(path) else []

    def _first_document(self, name: str) -> LocatedValue:
        nothing = placed(None, Position(self._workspace.shown(os.path.join(self.folder, name))))
        return next(iter(self._documents(name)), nothing)

    def template_texts(self) -> list[bytes]:
        return [chart._own_template_text for chart in dict.fromkeys(chart for _, chart in self.family())]

    @cached_property
    def _own_template_text(self) -> bytes:
        texts, size = [], 0
        for path in self.templates:
            with suppress(RenderError):
                texts += [os.fsencode(os.path.basename(path)), self._workspace.text(path).encode()]
        for path in set(self.archives.values()):
            if size < limits.INPUT:
                texts.append(packaged_templates(path))
                size += len(texts[-1])
        return b"\n".join(texts)


def is_chart(folder: str) -> bool:
    return bool(folder) and os.path.isfile(os.path.join(folder, CHART_FILE))


def chart_above(folder: str) -> str:
    """Returns the nearest chart that is this folder or holds it, or else nothing."""
    return next(filter(is_chart, folders_up(folder)), "")


def is_part_of_chart(path: str, folder: str) -> bool:
    """Says whether the file means nothing without helm."""
    first, _, rest = path.removeprefix(os.path.join(folder, "")).partition(os.sep)
    return first == "templates" if rest else first in _OWN_FILES
