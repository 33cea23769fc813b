"""Builds one kustomization."""

import os
from collections.abc import Sequence
from functools import cached_property, partial

from webhook.manifests.reader import Document
from webhook.model.labels import UNNAMED_RELEASE
from webhook.model.paths import dig, text
from webhook.render import programs
from webhook.render.entries import FAILED, REMOTE_CHART, TOO_LARGE, InputEntry, Manifest, Render, Unchecked, Values
from webhook.render.errors import RenderError
from webhook.render.helm.chart import ChartLoader, is_chart
from webhook.render.helm.job import HelmJob
from webhook.render.helm.template import ChartRelease
from webhook.render.jobs import JobOutput, is_checked, objects_of
from webhook.render.kustomize import messages, patches
from webhook.render.kustomize.staged_files import to_json
from webhook.render.kustomize.staging import TOP, HelmChart, StagedBuild, StagedResource
from webhook.render.kustomize.tracing import KustomizeTracer, ObjectHistory, take_history
from webhook.render.layers import Layer, merged
from webhook.render.limits import TimeLimit
from webhook.render.located import LocatedValue
from webhook.render.workspace import resolve


class KustomizeJob:
    """`extra` has what Flux or Argo CD adds to the kustomization. `asked_by` is that object, or the kustomization."""

    namespace = ""

    def __init__(
        self,
        loader: ChartLoader,
        folder: str,
        render: Render,
        asked_by: LocatedValue,
        extra: Sequence[LocatedValue] = (),
    ) -> None:
        self._loader, self._workspace, self._asked_by, self.render = loader, loader.workspace, asked_by, render
        self._time_limit = self._workspace.new_time_limit()
        self._stage, self._error = StagedBuild(self._workspace, self._time_limit), None
        try:
            with self._time_limit:
                self._stage.add(folder, extra)
        except RenderError as error:
            self._error = error
        is_too_large = self._error is not None and self._error.group == TOO_LARGE
        self.sources = self._stage.top_files if is_too_large else self._stage.sources
        self._count = 0  # of the objects that it builds

    def has_patch(self, path: str) -> bool:
        return path in self._stage.top_files

    def run(self) -> JobOutput:
        with self._time_limit:
            return self._run()

    def _run(self) -> JobOutput:
        stage = self._stage
        entries: list[InputEntry] = [*stage.left_out]
        if self._error:
            return self._unbuilt([*entries, self._error.unchecked(self._asked_by, self.render.via)])
        if self._asked_by.text("kind") == "Component":  # no kustomization uses it, and it cannot be built alone
            return self._unbuilt(entries)
        try:
            for chart in stage.charts:
                entries += self._helm_chart(chart)
            documents = self._build(self._time_limit, marked=False)
        except RenderError as error:
            # Something left out is the likely cause, as when a patch is for an object of a remote base.
            if not _has_gaps(entries) or error.group != FAILED:
                entries.append(error.unchecked(self._asked_by, self.render.via))
            return self._unbuilt(entries)
        self._count = len(documents)
        for index, document in enumerate(documents):
            take_history(document.obj)  # a generated ConfigMap always has its mark
            tracer = KustomizeTracer(document.obj, stage, partial(self._history, index), self.render.file)
            manifest = Manifest(document.obj, tracer.locate)
            manifest.overwritten = list(tracer.overwritten())
            entries.append(manifest)
        if stage.patches and _has_gaps(entries):
            applied = {mark for history in self._histories for mark in history.marks}
            unapplied = [patch for patch in stage.patches if patch.mark not in applied]
            entries += [entry for patch in unapplied for entry in patches.alone(patch.document)]
        return JobOutput(entries, succeeded=True, covered=stage.sources)

    def _unbuilt(self, entries: list[InputEntry]) -> JobOutput:
        """Its resources are left to be read as plain files, or built with their own kustomizations."""
        own = [patch for patch in self._stage.patches if patch.folder == TOP]
        entries += [entry for patch in own for entry in patches.alone(patch.document)]
        if self._asked_by.text("apiVersion").startswith("kustomize.config.k8s.io/"):
            entries += patches.alone(self._asked_by)  # for the labels that it would add
        return JobOutput(entries, covered=self._stage.top_files)

    def _history(self, index: int) -> ObjectHistory | None:
        return self._histories[index] if self._histories else None

    @cached_property
    def _histories(self) -> list[ObjectHistory]:
        """Holds a history for each object, or none at all if the second build fails."""
        try:
            with self._workspace.new_time_limit() as time_limit:
                histories = [take_history(document.obj) for document in self._build(time_limit, marked=True)]
        except RenderError:
            return []
        return histories if len(histories) == self._count else []

    def _build(self, time_limit: TimeLimit, *, marked: bool) -> list[Document]:
        program = self._workspace.require("kustomize", "kubectl")
        with programs.scratch_folder() as scratch:
            self._stage.tree.write(scratch, time_limit, marked=marked)
            verb = "kustomize" if os.path.basename(program) == "kubectl" else "build"
            command = [program, verb, os.path.join(scratch, TOP)]
            try:
                output = programs.run(command, programs.offline_environment(scratch), scratch, time_limit)
            except programs.ProgramError as error:
                raise RenderError(messages.reason(str(error), self._stage.tree.shown)) from None
        return [document for document in objects_of(output, time_limit) if is_checked(document.obj)]

    def _helm_chart(self, chart: HelmChart) -> list[InputEntry]:
        """Stages the chart's output as a resource, and returns the other entries that come of it."""
        entry, section, staged = chart
        name, layers = entry.text("name"), self._values(chart, [entry.child("valuesFile")])
        if dig(entry.value, "valuesInline"):
            layers.append(Layer(entry.child("valuesInline")))
        layers += self._values(chart, entry.child("additionalValuesFiles").items())
        home = resolve(section.folder, text(dig(section.get("helmglobals"), "chartHome")) or "charts")
        folders = [resolve(home, f"{name}-{entry.text('version')}/{name}"), resolve(home, name)]
        if not (folder := next(filter(is_chart, folders), "")):
            values = Values(merged(layers, self.render.file), "Values", name, render=self.render)
            return [Unchecked.at(entry, f"the chart {name} is not in this repository", REMOTE_CHART), values]
        namespace = entry.text("namespace") or text(section.get("namespace"))
        release = ChartRelease(self._loader.load(folder), entry.text("releaseName") or UNNAMED_RELEASE, namespace)
        output, others = HelmJob(self._workspace, release, layers, self.render, entry).inflate(self._time_limit)
        manifests = [item for item in output.entries if isinstance(item, Manifest)]
        objects = "".join(f"---\n{to_json(obj)}\n" for obj in (*(manifest.obj for manifest in manifests), *others))
        self._stage.tree.set_text(staged, objects)
        self._stage.resources[staged] = StagedResource(objects, lambda: [manifest.located for manifest in manifests])
        return [item for item in output.entries if not isinstance(item, Manifest)]

    def _values(self, chart: HelmChart, entries: list[LocatedValue]) -> list[Layer]:
        paths = [path for entry in entries if os.path.isfile(path := resolve(chart.section.folder, entry.text()))]
        layers = [Layer(document) for path in paths for document in self._workspace.documents(path)]
        self._stage.sources.update(paths)
        self._stage.top_files.update(paths)
        return layers


def _has_gaps(entries: list[InputEntry]) -> bool:
    return any(isinstance(entry, Unchecked) for entry in entries)
