"""Decides which charts the input holds, and with which values each is rendered when no release says."""

import os
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from webhook.manifests import files
from webhook.manifests.boundary import CHART_FILE, ancestors, is_inside
from webhook.manifests.reader import Unreadable
from webhook.model.labels import UNNAMED_RELEASE
from webhook.model.paths import count, listed
from webhook.policy.manifests import ChartValues
from webhook.render.entries import NOT_RENDERED, REFUSED, InputEntry, Unchecked
from webhook.render.errors import RenderError
from webhook.render.helm.chart import Chart, ChartLoader, chart_above, is_part_of_chart
from webhook.render.helm.job import HelmJob
from webhook.render.helm.template import ChartRelease
from webhook.render.jobs import JobOutput, RenderJob
from webhook.render.layers import Layer


class Charts:
    def __init__(self, loader: ChartLoader) -> None:
        self._loader, self._workspace = loader, loader.workspace
        workspace = self._workspace
        self.own_files: set[str] = set()  # which mean nothing without helm
        self._charts: dict[str, Chart] = {}
        self._whole: set[str] = set()  # the charts of which more than a values file is in the input
        self._templates_used: set[str] = set()
        self._rendered: set[str] = set()
        self._default_failures: dict[str, Unchecked] = {}
        self._without_helm: dict[str, Unchecked] = {}
        self._errors: list[InputEntry] = []
        folders = {os.path.dirname(path): None for path in workspace.found if os.path.basename(path) == CHART_FILE}
        folders |= dict.fromkeys(filter(workspace.may_read, map(chart_above, workspace.named)))
        self._found: dict[str, list[str]] = {folder: [] for folder in folders}  # the input's files in each chart
        for path in workspace.found if folders else ():
            self._found.get(next(filter(folders.__contains__, ancestors(path)), ""), []).append(path)
        if workspace.options.download:  # so that their dependencies are downloaded side by side
            workspace.map(self._preload, list(self._found))
        for folder, paths in self._found.items():
            self._add(folder, [path for path in paths if is_part_of_chart(path, folder) or path.endswith(".tpl")])
        self._subcharts = {
            member.folder
            for chart in self._charts.values()
            for _, member in chart.family()
            if member is not chart and is_inside(member.folder, chart.folder)
        }

    def default_jobs(self) -> list[HelmJob]:
        return self._with_defaults([chart for chart in self._installable() if chart.folder not in self._subcharts])

    def subchart_jobs(self) -> list[HelmJob]:
        """A subchart that its parent never enables is rendered alone."""
        subcharts = [chart for chart in self._installable() if chart.folder in self._subcharts and chart.templates]
        return self._with_defaults([chart for chart in subcharts if self._templates_used.isdisjoint(chart.templates)])

    def values_jobs(self, covered: Collection[str]) -> list[HelmJob]:
        """Leaves out the `covered` files, which releases have named, since such a file may be one of several layers."""
        workspace, jobs = self._workspace, []
        for entry in workspace.options.policy.manifests.render.charts:
            folder, paths = os.path.realpath(entry.path), [os.path.realpath(path) for path in entry.values]
            if folder in self._whole or not workspace.found.keys().isdisjoint(paths) or not os.path.isdir(folder):
                jobs += self._from_policy(entry, folder, paths)
        named = {path for job in jobs for path in job.sources}
        for folder, chart in self._charts.items():
            # Where only a template has been named, the values files that it may be given are still to be tried.
            inside = (
                files.find([folder], boundary=workspace.boundary, gitignore=True)
                if folder in self._whole
                else self._found[folder]
            )
            paths = [path for path in inside if isinstance(path, str) and path not in covered and path not in named]
            if not chart.is_library:
                wanted = chart.values_files(path for path in paths if not workspace.is_excluded(path))
                jobs += [self._job(ChartRelease(chart), [path]) for path in wanted]
        return jobs

    def sift(self, job: RenderJob, output: JobOutput) -> list[InputEntry]:
        """Returns the entries of an output, without the failures that `failures` will report once all is known."""
        self._templates_used.update(output.templates)
        self._rendered.update(output.charts)
        if output.succeeded or not isinstance(job, HelmJob):
            return output.entries
        chart, workspace = job.release.chart, self._workspace
        failure, *others = output.entries
        assert isinstance(failure, Unchecked)
        if failure.group == NOT_RENDERED and workspace.options.render:
            self._without_helm.setdefault(job.render.folder, failure)
        elif job.has_only_defaults:
            self._default_failures[chart.folder] = failure
        elif failure.group != NOT_RENDERED or chart.folder not in self._whole:
            return output.entries
        return others

    def failures(self) -> Iterator[InputEntry]:
        yield from self._errors
        # Many charts demand a value on purpose. That is no gap if some other values did render.
        yield from (failure for folder, failure in self._default_failures.items() if folder not in self._rendered)
        if self._without_helm:
            charts = f"{count(len(self._without_helm), 'chart')} ({listed(list(self._without_helm))})"
            message = f"cannot render {charts}: put helm 3.16 or later on PATH, or pass --no-render"
            yield Unreadable(next(iter(self._without_helm.values())).file, 0, message)

    def _preload(self, folder: str) -> None:
        with suppress(RenderError):  # `_add` meets it again
            self._loader.load(folder)

    def _add(self, folder: str, own_files: list[str]) -> None:
        workspace = self._workspace
        try:
            chart = self._loader.load(folder)
        except RenderError as error:
            file = workspace.shown(os.path.join(folder, CHART_FILE))
            reason = workspace.cache.with_addresses(f"the chart will not render: {error.reason}")
            self._errors.append(Unchecked(file, 0, reason, error.group))
        else:
            manifests = [path for path in chart.templates if path.endswith((".yaml", ".yml", ".json"))]
            if manifests and all(map(workspace.is_excluded, manifests)):
                return  # which is how a chart is left out
            self._charts[folder] = chart
            self.own_files.update(workspace.real(path) for path in chart.files.paths if path.endswith(".tpl"))
            if own_files or any(is_part_of_chart(os.path.join(path, "a"), folder) for path in workspace.named):
                self._whole.add(folder)
        self.own_files.update(own_files)

    def _installable(self) -> list[Chart]:
        return [chart for folder, chart in self._charts.items() if folder in self._whole and not chart.is_library]

    def _with_defaults(self, charts: list[Chart]) -> list[HelmJob]:
        jobs = [self._job(ChartRelease(chart), []) for chart in charts]
        for job in jobs:
            job.has_only_defaults = True
        return jobs

    def _from_policy(self, entry: ChartValues, folder: str, paths: list[str]) -> list[HelmJob]:
        try:
            self._workspace.text(os.path.join(folder, CHART_FILE))
            release = ChartRelease(self._loader.load(folder), entry.release_name or UNNAMED_RELEASE, entry.namespace)
            job = self._job(release, paths)
            job.is_from_policy = True
            return [job]
        except RenderError as error:
            reason = f"the policy's render.charts names it, but {error.reason}"
            is_refused = error.group == REFUSED
            self._errors.append(
                Unchecked(entry.path, 0, reason, REFUSED) if is_refused else Unreadable(entry.path, 0, reason)
            )
            return []

    def _job(self, release: ChartRelease, paths: Sequence[str]) -> HelmJob:
        workspace, chart = self._workspace, release.chart
        documents = [document for path in paths for document in workspace.documents(path)]
        names = [os.path.relpath(p, chart.folder) if is_inside(p, chart.folder) else workspace.shown(p) for p in paths]
        folder, asked_by = workspace.shown(chart.folder), documents[-1] if documents else chart.metadata
        via = f"chart {folder}" + (f" with {' and '.join(names)}" if names else "")
        render = workspace.new_render(via, asked_by.locate().file, folder)
        return HelmJob(workspace, release, list(map(Layer, documents)), render, asked_by, paths)
