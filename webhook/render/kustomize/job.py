"""Builds one kustomization, or patches one chart's output."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property, partial

from webhook.manifests.boundary import KUSTOMIZATION_FILES
from webhook.manifests.reader import Document
from webhook.model.paths import Obj, mapping
from webhook.render import programs
from webhook.render.binding import ClusterApis
from webhook.render.entries import FAILED, TOO_LARGE, InputEntry, Manifest, Render, Unchecked
from webhook.render.errors import RenderError
from webhook.render.helm.chart import ChartLoader
from webhook.render.helm.job import HelmJob
from webhook.render.helm.template import HelmFlags
from webhook.render.jobs import JobOutput, is_checked, objects_of
from webhook.render.kustomize import messages, patches
from webhook.render.kustomize.staged_files import to_json
from webhook.render.kustomize.staging import TOP, StagedBuild, StagedChart, StagedResource
from webhook.render.kustomize.tracing import KustomizeTracer, ObjectHistory, take_history
from webhook.render.limits import TimeLimit
from webhook.render.located import LocatedValue


class KustomizeJob:
    """`asked_by` is the kustomization or the release. Call `stage_folder` or `stage_chart` once, before `run`."""

    namespace = ""

    def __init__(self, loader: ChartLoader, render: Render, asked_by: LocatedValue) -> None:
        self._workspace, self._asked_by, self.render = loader.workspace, asked_by, render
        self._time_limit = self._workspace.new_time_limit()
        # The downloads of `berth fetch` happen during staging, and have their own limits.
        self._staging_limit = TimeLimit(3600) if self._workspace.options.download else self._time_limit
        self._stage = StagedBuild(loader, render, self._staging_limit)
        self._error: RenderError | None = None
        self._count = 0  # of the objects that it builds
        self._loader = loader
        self._stage_again: Callable[[KustomizeJob], None] = lambda _: None
        self._chart: HelmJob | None = None  # whose output it patches

    def stage_folder(self, folder: str, extra: Sequence[LocatedValue] = (), flags: HelmFlags | None = None) -> None:
        """`extra` has what Flux or Argo CD adds to the kustomization, and `flags` what Argo CD tells its charts."""
        self._stage.helm_flags = flags
        self._stage_again = lambda job: job.stage_folder(folder, extra, flags)
        self._try_staging(partial(self._stage.add, folder, extra))

    def stage_chart(self, chart: HelmJob, extra: Sequence[LocatedValue], *, with_hooks: bool) -> None:
        self.namespace, self._chart = chart.namespace, chart
        self._stage_again = lambda job: job.stage_chart(chart.copy(job.render), extra, with_hooks=with_hooks)
        self._try_staging(partial(self._stage.add_post_renderer, chart, extra, with_hooks=with_hooks))

    @property
    def sources(self) -> Collection[str]:
        is_too_large = self._error is not None and self._error.group == TOO_LARGE
        return self._stage.top_files if is_too_large else self._stage.sources

    @property
    def reads(self) -> Collection[str]:
        return self._stage.lookup.reads.union(*(chart.job.reads for chart in self._stage.charts))

    @property
    def claimed_by(self) -> Sequence[Sequence[str]]:
        if self._chart:
            return self._chart.claimed_by
        return [[os.path.join(self.render.folder, name) for name in KUSTOMIZATION_FILES]]

    def texts(self) -> Iterator[str]:
        yield from self._stage.tree.texts()
        for chart in self._stage.charts:
            yield from chart.job.texts()

    def copy(self, render: Render) -> "KustomizeJob":
        job = KustomizeJob(self._loader, render, self._asked_by)
        self._stage_again(job)
        job.namespace = self.namespace
        return job

    def render_for(self, cluster: ClusterApis) -> None:
        for chart in self._stage.charts:
            chart.job.render_for(cluster)

    def assumed_output(self) -> JobOutput:
        if self._error or self._asked_by.text("kind") == "Component":
            return JobOutput([], covered=self._stage.top_files)
        inner = [chart.job.assumed_output() for chart in self._stage.charts]
        charts = [chart for output in inner for chart in output.charts]
        templates = [template for output in inner for template in output.templates]
        return JobOutput([], True, self._stage.sources, charts, templates, data_files=self._stage.data_files)

    def has_patch(self, path: str) -> bool:
        return path in self._stage.top_files

    def run(self) -> JobOutput:
        outputs: list[JobOutput] = []
        with self._time_limit:
            output = self._run(outputs)
        named_by = {entry: where for inner in outputs for entry, where in inner.named_by.items()}
        return output._replace(
            charts=[chart for inner in outputs for chart in inner.charts],
            templates=[template for inner in outputs for template in inner.templates],
            named_by=named_by | self._stage.lookup.named_by,
        )

    def _try_staging(self, stage: Callable[[], object]) -> None:
        try:
            with self._staging_limit:
                stage()
        except RenderError as error:
            self._error = error

    def _run(self, chart_outputs: list[JobOutput]) -> JobOutput:
        stage = self._stage
        entries: list[InputEntry] = [*stage.lookup.left_out]
        if self._error:
            return self._unbuilt([*entries, self._error.unchecked(self._asked_by, self.render.via)])
        if self._asked_by.text("kind") == "Component":  # no kustomization uses it, and it cannot be built alone
            return self._unbuilt(entries)
        try:
            for chart in stage.charts:
                chart_outputs.append(self._inflate(chart))
                entries += chart_outputs[-1].entries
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
        return JobOutput(entries, succeeded=True, covered=stage.sources, data_files=stage.data_files)

    def _unbuilt(self, entries: list[InputEntry]) -> JobOutput:
        """Leaves its resources to be read as plain files, or built with their own kustomizations."""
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

    def _inflate(self, chart: StagedChart) -> JobOutput:
        """Stages a chart's objects as a resource, and returns the rest of its output."""
        output, others = chart.job.inflate(self._time_limit)
        manifests = [
            entry
            for entry in output.entries
            if isinstance(entry, Manifest)
            and (chart.with_hooks or not entry.located.text("metadata", "annotations", "helm.sh/hook"))
        ]
        objects = "".join(
            f"---\n{to_json(_annotated(obj) if chart.is_generated else obj)}\n"
            for obj in (*(manifest.obj for manifest in manifests), *others)
        )
        self._stage.tree.set_text(chart.file, objects)
        self._stage.resources[chart.file] = StagedResource(
            objects, lambda: [manifest.located for manifest in manifests]
        )
        staged = set(map(id, manifests))
        return output._replace(entries=[entry for entry in output.entries if id(entry) not in staged])


def _annotated(obj: Obj) -> Obj:
    """Marks an object as Kustomize marks those of `helmCharts`. From 5.8 on, it leaves their namespace to the chart."""
    metadata = mapping(obj.get("metadata"))
    annotations = {**mapping(metadata.get("annotations")), "internal.config.kubernetes.io/helm-generated": "true"}
    return {**obj, "metadata": {**metadata, "annotations": annotations}}


def _has_gaps(entries: list[InputEntry]) -> bool:
    return any(isinstance(entry, Unchecked) for entry in entries)
