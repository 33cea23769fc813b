"""What a release comes to, and the parts that Flux's and Argo CD's have in common."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import partial

from webhook.manifests.source import ParseError
from webhook.model.paths import Path, dig
from webhook.render.entries import (
    REFUSED,
    REMOTE_CHART,
    REMOTE_VALUES,
    Cause,
    InputEntry,
    Manifest,
    Render,
    Unchecked,
    Values,
)
from webhook.render.errors import RenderError
from webhook.render.gitops.repository import Repository, content_of
from webhook.render.helm.job import HelmJob
from webhook.render.helm.template import ChartRelease
from webhook.render.jobs import RenderJob
from webhook.render.layers import Layer, merged
from webhook.render.located import LocatedValue, Position, placed
from webhook.render.variables import Variables

_STEP = re.compile(r"((?:\\.|[^.\[\\])+)|\[(\d{1,3})\]")


class ReleasePlan:
    def __init__(self, release: Manifest, repository: Repository) -> None:
        self.release, self.repository, self.workspace = release, repository, repository.workspace
        self.spec = release.located.child("spec")
        self.jobs: list[RenderJob] = []
        self.entries: list[InputEntry] = []
        self.variables: Variables | None = None  # for what the jobs give
        self.values_files: set[str] = set()
        self.inputs: list[object] = [release.file, release.obj]  # two plans with the same come to the same
        self.waits = False  # for an object that another render may yet give

    @property
    def subject(self) -> str:
        """As kubectl and Flux print it: `HelmRelease shop/api`."""
        names = [dig(self.release.obj, "metadata", key) for key in ("namespace", "name")]
        return f"{self.release.obj['kind']} {'/'.join(str(name) for name in names if name)}"

    def leave(self, reason: str, group: Cause) -> None:
        self.entries.append(Unchecked.at(self.release.located, reason, group))

    def referred(self, reference: LocatedValue) -> LocatedValue | None:
        found = self.repository.referred(self.release, *(reference.text(key) for key in ("kind", "name", "namespace")))
        self.waits = self.waits or found is None or found.render is None
        self.inputs.append(found and content_of(found))
        return found.located if found else None

    def new_render(self, what: str, folder: str) -> Render:
        origin = self.release.render.folder if self.release.render else self.release.file
        shown = self.workspace.shown(folder)
        return self.workspace.new_render(f"{what} {shown} with {self.subject} from {origin}", self.release.file, shown)

    def values_file(self, path: str, entry: LocatedValue, *, optional: bool = False) -> list[Layer]:
        if refusal := path and self.workspace.refusal(path):
            self.entries.append(Unchecked.at(entry, f"this values file is not read: {refusal}", REFUSED))
            return []
        if os.path.isfile(path):
            layers = [Layer(document) for document in self.workspace.documents(path)]
            self.values_files.add(path)
            return layers
        if not optional:
            self.entries.append(Unchecked.at(entry, "this values file is not in this repository", REMOTE_VALUES))
        return []

    def local_chart(
        self, folder: str, name: str, namespace: str, layers: list[Layer], *, own_defaults: bool = True
    ) -> None:
        release, render = (
            ChartRelease(self.repository.charts.load(folder), name, namespace, own_defaults),
            self.new_render("chart", folder),
        )
        self.jobs.append(HelmJob(self.workspace, release, layers, render, self.release.located))

    def remote_chart(self, layers: Sequence[Layer]) -> None:
        self.leave("its chart is not in this repository", REMOTE_CHART)
        self.values_alone(layers)

    def values_alone(self, layers: Sequence[Layer]) -> None:
        release = self.release
        name, namespace = (release.located.text("metadata", key) for key in ("name", "namespace"))
        self.entries.append(Values(merged(layers, release.file), release.obj["kind"], name, namespace, release.render))

    def setting(self, key: str, value: object) -> LocatedValue:
        """A field for the kustomization that is written nowhere."""
        return placed({key: value}, Position(self.release.file))


def settings(spec: LocatedValue, names: dict[str, str]) -> Iterator[LocatedValue]:
    """Fields of a release, each as the field of the kustomization that it sets."""
    for theirs, ours in names.items():
        field = spec.child(theirs)
        if field.value:
            yield LocatedValue({ours: field.value}, partial(_locate_under, field))


def values_in(text: LocatedValue) -> list[Layer]:
    """Values that are given as a string of YAML."""
    try:
        return [Layer(document) for document in text.parsed()]
    except ParseError as error:
        raise RenderError(f"the values in {text.locate().file} are {error.message}") from None


def set_path(name: str) -> Path:
    """The path of a `--set`, such as `tolerations[0].key`."""
    return tuple(int(index) if index else re.sub(r"\\(.)", r"\1", key) for key, index in _STEP.findall(name))


def set_value(text: str) -> object:
    """As `--set` types it."""
    if text.startswith("{") and text.endswith("}"):
        return [set_value(item) for item in text[1:-1].split(",")]
    words = {"true": True, "false": False, "null": None}
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) else words.get(text.lower(), text)


def _locate_under(field: LocatedValue, path: Path, key: bool) -> Position:
    return field.locate(path[1:], key=key)
