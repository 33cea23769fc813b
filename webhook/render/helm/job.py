"""Renders one chart with one set of values."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from typing import Any

from webhook.manifests.boundary import CHART_FILE
from webhook.model.paths import Obj, Path, listed, value_at
from webhook.render.binding import ClusterApis
from webhook.render.entries import FAILED, REFUSED, InputEntry, Manifest, Render, Values
from webhook.render.errors import RenderError
from webhook.render.helm.chart import MissingDependency
from webhook.render.helm.template import ChartRelease, template
from webhook.render.helm.tracing import HelmTracer
from webhook.render.jobs import JobOutput, is_checked
from webhook.render.layers import Layer, merged
from webhook.render.limits import TimeLimit
from webhook.render.located import LocatedValue
from webhook.render.workspace import Workspace


class HelmJob:
    """`layers` go over the chart's defaults. `asked_by` is the release, the values file or the Chart.yaml."""

    def __init__(
        self,
        workspace: Workspace,
        release: ChartRelease,
        layers: list[Layer],
        render: Render,
        asked_by: LocatedValue,
        sources: Collection[str] = (),
    ) -> None:
        self._workspace, self._layers, self._asked_by = workspace, layers, asked_by
        self.release, self.render, self.namespace, self.sources = release, render, release.namespace, sources
        self.is_from_policy = self.has_only_defaults = False

    @property
    def reads(self) -> Collection[str]:
        return {*self.sources, *(path for _, chart in self.release.chart.family() for path in chart.reads)}

    @property
    def claimed_by(self) -> Sequence[Sequence[str]]:
        values = list(filter(None, (self._workspace.file_of(layer.source) for layer in self._layers)))
        own = [os.path.join(self.render.folder, name) for name in (CHART_FILE, "values.yaml")]
        return [values, own[:1]] if values else [own]

    def texts(self) -> Iterator[str]:
        chart = self.release.chart
        yield from (self.release.name, chart.name)
        yield from (text.decode(errors="replace") for text in chart.template_texts())
        with suppress(RenderError):  # which the render meets too
            yield from (repr(layer.source.value) for layer in (*self._layers, *chart.defaults()))

    def copy(self, render: Render) -> "HelmJob":
        job = copy(self)
        job.render = render
        return job

    def render_for(self, cluster: ClusterApis) -> None:
        self.release = self.release._replace(cluster=cluster)

    def assumed_output(self) -> JobOutput:
        chart = self.release.chart
        templates = [template for _, member in chart.family() for template in member.templates]
        return JobOutput([], True, self.sources, self._workspace.originals(chart.folder), templates)

    def run(self) -> JobOutput:
        with self._workspace.new_time_limit() as time_limit:
            return self.inflate(time_limit)[0]

    def inflate(self, time_limit: TimeLimit) -> tuple[JobOutput, list[Obj]]:
        """Also returns the Secrets and CRDs, which are not checked, but which a patch may be meant for."""
        chart, layers = self.release.chart, self._layers
        own = Values(merged(layers, self.render.file), "Values", chart.name, self.namespace, self.render)
        gaps = [entry for _, member in chart.family() for entry in member.files.refused]
        named_by = {entry: where for _, member in chart.family() for entry, where in member.named_by.items()}
        missing: list[MissingDependency] = []
        try:
            layers = [*chart.defaults(own=self.release.own_defaults), *layers]
            everything = merged(layers, self.render.file)
            if not self._layers:  # the defaults of a downloaded chart are nobody's to edit here
                ours = [layer for layer in layers if not self._workspace.cache.entry_of(layer.source.locate().file)]
                own = own._replace(located=merged(ours, self.render.file))
            missing = list(self._missing(everything.value))
            values = own.located.value if self._layers else {}
            objects, output = template(self._workspace, self.release, values, time_limit)
        except RenderError as error:
            if missing and error.group == FAILED:  # its templates often call theirs
                names = listed(list(dict.fromkeys(dependency.entry.text("name") for dependency in missing)))
                error = RenderError(
                    "; ".join(filter(None, (f"it may need {names} ({error.reason})", missing[0].advice)))
                )
            gaps += [dependency.gap for dependency in missing if dependency.gap.group == REFUSED]
            failure = error.unchecked(self._asked_by, self.render.via)
            return JobOutput([failure, own, *gaps], covered=self.sources, named_by=named_by), []
        documents = [document for document in objects if is_checked(document.obj)]
        tracer, entries = HelmTracer(self._workspace, self.release, layers, documents), list[InputEntry]()
        for index, document in enumerate(documents):
            file = self._workspace.shown(tracer.template_of(index))
            manifest = Manifest(document.obj, partial(tracer.locate, index), file)
            # The lines of the output mean nothing to a reader.
            manifest.duplicates = [duplicate._replace(line=0) for duplicate in document.duplicates()]
            entries.append(manifest)
        own = own._replace(
            rendered=[document.obj for document in documents],
            mentions=lambda word: chart.mentions(word) or re.search(rf"\b{re.escape(word)}\b", output) is not None,
            complete=not any(member.missing for _, member in chart.family()),
        )
        entries += [own, *gaps, *(dependency.gap for dependency in missing)]
        templates = set(map(chart.template_file, re.findall(r"(?m)^# Source: (.+)", output)))
        folders = self._workspace.originals(chart.folder)
        others = [document.obj for document in objects if not is_checked(document.obj)]
        return JobOutput(entries, True, self.sources, folders, templates, named_by), others

    def _missing(self, values: Any) -> Iterator[MissingDependency]:
        for prefix, chart in self.release.chart.family():
            yield from (missing for missing in chart.missing if _is_enabled(missing.entry, prefix, values))


def _is_enabled(dependency: LocatedValue, prefix: Path, values: Any) -> bool:
    """The first of a dependency's conditions that is set decides whether Helm includes it."""
    paths = [(*prefix, *name.strip().split(".")) for name in dependency.text("condition").split(",")]
    conditions = (value_at(values, path) for path in paths)
    return next((condition for condition in conditions if isinstance(condition, bool)), True)
