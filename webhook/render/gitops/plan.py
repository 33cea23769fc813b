"""What one release comes to, and the steps that Flux, Argo CD and Helmfile have in common."""

import os
from collections.abc import Iterator, Sequence
from functools import partial

from webhook.manifests.boundary import is_inside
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
from webhook.render.gitops.repository import Checkout, Repository, content_of
from webhook.render.helm.job import HelmJob
from webhook.render.helm.template import ChartRelease
from webhook.render.jobs import RenderJob
from webhook.render.layers import Layer, merged
from webhook.render.located import LocatedValue, Position, placed
from webhook.render.remote.addresses import Address, git_address
from webhook.render.variables import Variables
from webhook.render.workspace import resolve


class ReleasePlan:
    """Collects the jobs that render a release, and what can already be said without running them."""

    def __init__(self, release: Manifest, repository: Repository, *, is_trial: bool = False) -> None:
        """A trial is made only to see which files the release takes in, and looks at nothing outside the repository."""
        self._is_trial = is_trial
        self.release, self.repository, self.workspace = release, repository, repository.workspace
        self.spec = release.located.child("spec")
        self.jobs: list[RenderJob] = []
        self.entries: list[InputEntry] = []
        self.variables: Variables | None = None  # for what the jobs give
        self.values_files: set[str] = set()
        self.reads: set[str] = set()  # the files and folders that planning has looked at, found or not
        self.referred_objects: list[Manifest] = []
        self.inputs: list[object] = [release.file, release.obj]  # two plans with equal inputs are the same plan
        self.waits = False  # for an object that another render may yet give
        self.advice = ""  # what to do about the source that could not be had

    @property
    def subject(self) -> str:
        """Names the release as kubectl and Flux print it: `HelmRelease shop/api`."""
        names = [dig(self.release.obj, "metadata", key) for key in ("namespace", "name")]
        return f"{self.release.obj['kind']} {'/'.join(str(name) for name in names if name)}"

    def leave(self, reason: str, group: Cause) -> None:
        """Lists the release as unchecked."""
        self.entries.append(Unchecked.at(self.release.located, "; ".join(filter(None, (reason, self.advice))), group))
        self.advice = ""

    def referred(self, reference: LocatedValue, *, may_wait: bool = True) -> LocatedValue | None:
        """Finds the object that a reference names by its kind, name and namespace."""
        kind, name, namespace = (reference.text(key) for key in ("kind", "name", "namespace"))
        return self.depend_on(self.repository.referred(self.release, kind, name, namespace), may_wait=may_wait)

    def depend_on(self, found: Manifest | None, *, may_wait: bool = True) -> LocatedValue | None:
        self.waits = self.waits or (may_wait and (found is None or found.render is None))
        self.inputs.append(found and content_of(found))
        self.referred_objects += [found] if found else []
        return found.located if found else None

    def fetched(self, address: Address) -> str:
        """Returns the cache's entry for an address. For a miss it returns nothing, and notes the advice."""
        if self._is_trial:
            return ""
        if not (entry := self.workspace.cache.find(address)[1]):
            self.advice = address.advice
        return entry

    def git_checkout(self, path: str, url: str, ref: str, *, is_ours: bool = False) -> Checkout | None:
        """Finds a path of a Git repository: in the working tree if that is the repository, or else in the cache."""
        if found := self.repository.checkout(self.release, path, url, is_ours=is_ours):
            return found
        if is_ours or not url or self.repository.is_ours(self.release, url):
            return None
        return self.inside(self.fetched(git_address(url, ref)), path)

    def inside(self, root: str, path: str) -> Checkout | None:
        if not root:
            return None
        self.workspace.require_readable(found := resolve(root, path.strip("/")))
        return Checkout(root, found) if is_inside(found, root) and os.path.exists(found) else None

    def new_render(self, what: str, folder: str) -> Render:
        origin = self.release.render.folder if self.release.render else self.release.file
        shown = self.workspace.shown(folder)
        return self.workspace.new_render(f"{what} {shown} with {self.subject} from {origin}", self.release.file, shown)

    def values_file(self, path: str, entry: LocatedValue, *, optional: bool = False) -> list[Layer]:
        if not self.use_file(path, entry, optional=optional):
            return []
        return [Layer(document) for document in self.workspace.documents(path)]

    def use_file(self, path: str, entry: LocatedValue, *, optional: bool = False) -> bool:
        """Says whether a file of values can be read. If not, the entry that names it is listed as unchecked."""
        if refusal := path and self.workspace.refusal(path):
            self.entries.append(Unchecked.at(entry, f"this values file is not read: {refusal}", REFUSED))
            return False
        self.reads.update(filter(None, [path]))
        if os.path.isfile(path):
            self.values_files.update(self.workspace.originals(path))
            return True
        if not optional or self.advice:
            reason = "; ".join(filter(None, ("this values file is not in this repository", self.advice)))
            self.entries.append(Unchecked.at(entry, reason, REMOTE_VALUES))
            self.advice = ""
        return False

    def chart_release(self, folder: str, name: str, namespace: str) -> ChartRelease:
        return ChartRelease(self.repository.charts.load(folder), name, namespace)

    def chart_job(self, release: ChartRelease, layers: list[Layer]) -> HelmJob:
        render = self.new_render("chart", release.chart.folder)
        return HelmJob(self.workspace, release, layers, render, self.release.located)

    def remote_chart(self, layers: Sequence[Layer], advice: str) -> None:
        self.advice = advice
        self.leave("its chart is not in this repository", REMOTE_CHART)
        self.values_alone(layers)

    def take_advice(self) -> str:
        advice, self.advice = self.advice, ""
        return advice

    def values_alone(self, layers: Sequence[Layer]) -> None:
        """Has the values judged by their shape, since there is no chart to render them with."""
        release = self.release
        name, namespace = (release.located.text("metadata", key) for key in ("name", "namespace"))
        self.entries.append(Values(merged(layers, release.file), release.obj["kind"], name, namespace, release.render))

    def setting(self, key: str, value: object) -> LocatedValue:
        """Makes a field for the kustomization that is written nowhere."""
        return placed({key: value}, Position(self.release.file))


def settings(spec: LocatedValue, names: dict[str, str]) -> Iterator[LocatedValue]:
    """Yields fields of a release, each as the field of the kustomization that it sets."""
    for theirs, ours in names.items():
        field = spec.child(theirs)
        if field.value:
            yield LocatedValue({ours: field.value}, partial(_locate_under, 1, field))


def label_setting(pairs: LocatedValue, *, selectors: bool = False, templates: bool = False) -> LocatedValue:
    """Makes an entry of the kustomization's `labels`, which is added to those that it has."""
    entry = {"pairs": pairs.value, "includeSelectors": selectors, "includeTemplates": templates}
    return LocatedValue({"labels": [entry]}, partial(_locate_under, 3, pairs))


def _locate_under(depth: int, field: LocatedValue, path: Path, key: bool) -> Position:
    return field.locate(path[depth:], key=key)
