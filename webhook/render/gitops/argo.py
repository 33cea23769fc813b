"""Argo CD's Application, as its repository server reads it."""

import glob
import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from webhook.manifests import files
from webhook.manifests.boundary import KUSTOMIZATION_FILES
from webhook.model.paths import dig
from webhook.render.entries import NOT_RUN, REMOTE_SOURCE, REMOTE_VALUES, Render, Unchecked
from webhook.render.gitops.plan import ReleasePlan, set_path, set_value, settings, values_in
from webhook.render.gitops.repository import Checkout
from webhook.render.helm.chart import is_chart
from webhook.render.jobs import JobOutput
from webhook.render.kustomize.fields import kustomization_file
from webhook.render.kustomize.job import KustomizeJob
from webhook.render.layers import Layer
from webhook.render.located import LocatedValue
from webhook.render.plain import read_file
from webhook.render.workspace import Workspace, resolve

_SETTINGS = {name: name for name in ("namespace", "namePrefix", "nameSuffix", "patches", "components")}


class FolderJob:
    """Plain manifests, which get the Application's namespace."""

    def __init__(self, workspace: Workspace, paths: list[str], render: Render, namespace: str) -> None:
        self._workspace, self.sources, self.render, self.namespace = workspace, paths, render, namespace

    def run(self) -> JobOutput:
        policy = self._workspace.options.policy
        entries = [entry for path in self.sources for entry in read_file(self._workspace.shown(path), policy)]
        return JobOutput(entries, succeeded=True, covered=self.sources)


def application(plan: ReleasePlan) -> None:
    sources = _sources(plan.spec)
    for source in sources:
        if source.text("chart"):
            plan.remote_chart(list(_values(plan, source, sources, None)))
        elif source.text("path") or not source.text("ref"):
            _git_source(plan, source, sources)


def application_set(plan: ReleasePlan) -> None:
    plan.leave("berth does not run an ApplicationSet's generators", NOT_RUN)
    for source in _sources(plan.spec.child("template", "spec")):
        if "{{" not in source.text("helm", "values"):  # or it is no YAML yet
            plan.values_alone(_inline_values(source.child("helm")))


def _sources(spec: LocatedValue) -> list[LocatedValue]:
    return spec.child("sources").items() or ([spec.child("source")] if spec.child("source").value else [])


def _git_source(plan: ReleasePlan, source: LocatedValue, sources: list[LocatedValue]) -> None:
    checkout = plan.repository.checkout(plan.release, source.text("path"), source.text("repoURL"))
    namespace = plan.spec.text("destination", "namespace")
    if checkout is None or not os.path.isdir(checkout.path):
        if source.child("helm").value:
            plan.remote_chart(list(_values(plan, source, sources, None)))
        else:
            plan.leave("its source is not in this repository", REMOTE_SOURCE)
    elif source.child("plugin").value is not None:
        plan.leave("its source needs a plugin, and berth runs none", NOT_RUN)
    elif is_chart(checkout.path) and source.child("kustomize").value is None:
        name = source.text("helm", "releaseName") or plan.release.located.text("metadata", "name")
        layers = list(_values(plan, source, sources, checkout))
        plan.local_chart(checkout.path, name, source.text("helm", "namespace") or namespace, layers)
    elif kustomization_file(checkout.path):
        render, extra = plan.new_render("overlay", checkout.path), list(_kustomize(plan, source.child("kustomize")))
        job = KustomizeJob(plan.repository.charts, checkout.path, render, plan.release.located, extra)
        job.namespace = namespace
        plan.jobs.append(job)
    else:
        paths = list(_manifests_in(plan, checkout.path, source.child("directory")))
        plan.jobs.append(FolderJob(plan.workspace, paths, plan.new_render("folder", checkout.path), namespace))
        if glob.glob("*.jsonnet", root_dir=checkout.path):
            plan.leave("its source has Jsonnet, which berth does not run", NOT_RUN)


def _values(
    plan: ReleasePlan, source: LocatedValue, sources: list[LocatedValue], chart: Checkout | None
) -> Iterator[Layer]:
    helm = source.child("helm")
    optional = dig(helm.value, "ignoreMissingValueFiles") is True
    for entry in helm.child("valueFiles").items():
        path = _values_path(plan, entry.text(), sources, chart)
        if path or entry.text().startswith("$"):  # any other lies with the remote chart
            for match in sorted(glob.glob(path)) if "*" in entry.text() else [path]:
                yield from plan.values_file(match, entry, optional=optional)
    yield from _inline_values(helm)
    for parameter in helm.child("parameters").items():
        value = parameter.child("value")
        if dig(parameter.value, "forceString") is not True:
            value = value._replace(value=set_value(value.text()))
        if path_in_values := set_path(parameter.text("name")):
            yield Layer(value, path_in_values)
    for parameter in helm.child("fileParameters").items():
        plan.entries.append(Unchecked.at(parameter, "berth does not read fileParameters", REMOTE_VALUES))


def _values_path(plan: ReleasePlan, name: str, sources: list[LocatedValue], chart: Checkout | None) -> str:
    """`$values/a.yaml` is from the top of the source whose `ref` is `values`, and `/a.yaml` from the chart's."""
    first, _, rest = name.partition("/")
    for source in sources:
        if source.text("ref") and first == f"${source.text('ref')}":
            fixed_part = rest.partition("*")[0].rpartition("/")[0] if "*" in rest else rest
            found = plan.repository.checkout(plan.release, fixed_part, source.text("repoURL"))
            return resolve(found.root, rest) if found else ""
    if chart is None:
        return ""
    return resolve(chart.path, name) if first else resolve(chart.root, rest)


def _inline_values(helm: LocatedValue) -> list[Layer]:
    """`valuesObject` takes the place of `values`."""
    if helm.child("valuesObject").value:
        return [Layer(helm.child("valuesObject"))]
    return values_in(helm.child("values"))


def _kustomize(plan: ReleasePlan, options: LocatedValue) -> Iterator[LocatedValue]:
    yield from settings(options, _SETTINGS)
    if dig(options.value, "labelWithoutSelector") is not True:
        yield from settings(options, {"commonLabels": "commonLabels"})
    counts = [(entry.text("name"), str(entry.child("count").value)) for entry in options.child("replicas").items()]
    yield plan.setting("replicas", [{"name": name, "count": int(n)} for name, n in counts if n.isdecimal()])


def _manifests_in(plan: ReleasePlan, folder: str, options: LocatedValue) -> Iterator[str]:
    include, exclude = options.text("include"), options.text("exclude")
    for path in files.find([folder], boundary=plan.workspace.boundary):
        if isinstance(path, files.RefusedFile):
            plan.entries.append(Unchecked.refused(plan.workspace.shown(path.filename), str(path.strerror)))
        if isinstance(path, str) and not path.endswith(KUSTOMIZATION_FILES) and not plan.workspace.is_excluded(path):
            inside = os.path.relpath(path, folder).replace(os.sep, "/")
            is_reached = "/" not in inside or dig(options.value, "recurse") is True
            if is_reached and _matches(inside, include or "*") and not _matches(inside, exclude):
                yield path


def _matches(path: str, pattern: str) -> bool:
    """A pattern may list others, as in `{a.yaml,b/*}`."""
    found = re.search(r"\{([^{}]*)\}", pattern)
    if found is None:
        return fnmatchcase(path, pattern)
    return any(
        _matches(path, pattern[: found.start()] + choice + pattern[found.end() :]) for choice in found[1].split(",")
    )
