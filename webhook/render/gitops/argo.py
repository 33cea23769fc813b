"""Argo CD's Application, as its repository server reads it in reposerver/repository/repository.go."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from copy import copy
from fnmatch import fnmatchcase

from webhook.manifests.boundary import KUSTOMIZATION_FILES
from webhook.model.paths import dig, mapping, sequence, text
from webhook.render.binding import ClusterApis
from webhook.render.entries import NOT_RUN, REMOTE_SOURCE, InputEntry, Render, Unchecked
from webhook.render.errors import RenderError
from webhook.render.gitops import globs
from webhook.render.gitops.plan import ReleasePlan, label_setting, settings
from webhook.render.gitops.repository import Checkout
from webhook.render.gitops.values import set_path, set_value, values_in
from webhook.render.helm.chart import is_chart
from webhook.render.helm.template import HelmFlags
from webhook.render.jobs import JobOutput
from webhook.render.kustomize.fields import kustomization_file
from webhook.render.kustomize.job import KustomizeJob
from webhook.render.layers import Layer, merged
from webhook.render.located import LocatedValue, Position, placed
from webhook.render.plain import mentions, read_file
from webhook.render.remote.addresses import Address, chart_address
from webhook.render.remote.cache import FILE_NAME
from webhook.render.workspace import Workspace, resolve

_TOOLS = ("helm", "kustomize", "directory", "plugin")
_SETTINGS = {name: name for name in ("namespace", "namePrefix", "nameSuffix", "patches")}
_VARIABLE = re.compile(r"\$(?:\{(\w+)\}|([A-Za-z_]\w*|\$))")
_SKIP_MARK = b"+argocd:skip-file-rendering"


class FolderJob:
    """Reads plain manifests, which get the Application's namespace."""

    def __init__(self, workspace: Workspace, folder: str, paths: list[str], render: Render, namespace: str) -> None:
        self._workspace, self.sources, self.render, self.namespace = workspace, paths, render, namespace
        self.reads = {folder, *paths}
        self.claimed_by = [[render.folder], list(map(workspace.shown, paths))]

    def texts(self) -> Iterator[str]:
        for path in self.sources:
            with suppress(RenderError):  # which `run` reports
                yield from (text for _, text in self._workspace.pieces(path))

    def copy(self, render: Render) -> "FolderJob":
        job = copy(self)
        job.render = render
        return job

    def render_for(self, cluster: ClusterApis) -> None:
        """Plain manifests are the same for every cluster."""

    def assumed_output(self) -> JobOutput:
        return JobOutput([], succeeded=True, covered=self.sources)

    def run(self) -> JobOutput:
        workspace, entries = self._workspace, list[InputEntry]()
        for path in self.sources:
            entries += read_file(workspace.shown(path), workspace.options.policy)
        return JobOutput(entries, succeeded=True, covered=self.sources)


def application(plan: ReleasePlan) -> None:
    sources = _sources(plan.spec)
    for source in sources:
        if source.text("chart") or source.text("path") or not source.text("ref"):
            _ApplicationSource(plan, source, sources).plan()


def application_set(plan: ReleasePlan) -> None:
    plan.leave("berth does not run an ApplicationSet's generators", NOT_RUN)
    for source in _sources(plan.spec.child("template", "spec")):
        if "{{" not in source.text("helm", "values"):  # or it is no YAML yet
            plan.values_alone(_inline_values(source.child("helm")))


def _sources(spec: LocatedValue) -> list[LocatedValue]:
    """The hydrator renders its dry source and commits the result, so that source is what gets applied."""
    if (dry := spec.child("sourceHydrator", "drySource")).value:
        return [dry]
    return spec.child("sources").items() or ([spec.child("source")] if spec.child("source").value else [])


class _ApplicationSource:
    """Plans one of an Application's sources. `others` has them all, for a values file such as `$values/a.yaml`."""

    def __init__(self, plan: ReleasePlan, source: LocatedValue, others: list[LocatedValue]) -> None:
        self._plan, self._source, self._others = plan, source, others
        self._name = plan.release.located.text("metadata", "name")
        self._namespace = plan.spec.text("destination", "namespace")
        self._checkout: Checkout | None = None
        self._variables = {
            "$": "$",
            "ARGOCD_APP_NAME": self._name,
            "ARGOCD_APP_NAMESPACE": self._namespace,
            "ARGOCD_APP_PROJECT_NAME": plan.spec.text("project") or "default",
            "ARGOCD_APP_SOURCE_REPO_URL": source.text("repoURL"),
            "ARGOCD_APP_SOURCE_PATH": source.text("path"),
            "ARGOCD_APP_SOURCE_TARGET_REVISION": _revision(source),
        }

    def plan(self) -> None:
        plan = self._plan
        self._checkout = self._find(self._source, self._source.text("path"))
        if self._checkout is None or not os.path.isdir(folder := self._checkout.path):
            self._checkout = None
            if self._source.text("chart") or self._source.child("helm").value:
                advice = plan.take_advice()
                plan.remote_chart(list(self._values()), advice)
            else:
                plan.leave("its source is not in this repository", REMOTE_SOURCE)
            return
        self._merge_override_files(folder)
        tool = self._tool(folder)
        if tool == "plugin":
            plan.reads.add(folder)
            plan.leave("its source needs a plugin, and berth runs none", NOT_RUN)
        elif tool == "helm":
            self._helm(folder)
        elif tool == "kustomize":
            self._kustomize(folder)
        else:
            self._directory(folder)

    def _find(self, source: LocatedValue, path: str) -> Checkout | None:
        url, revision = source.text("repoURL"), _revision(source)
        if source.text("chart"):  # the address of an OCI registry is written without a scheme
            address = chart_address(url if "://" in url else f"oci://{url}", source.text("chart"), revision)
            return self._plan.inside(self._plan.fetched(address), "") if url else None
        if url.startswith("oci://") and path.strip("./") == "":
            return self._plan.inside(self._plan.fetched(chart_address(url, "", revision)), "")
        return self._plan.git_checkout(path, "" if url.startswith("oci://") else url, revision)

    def _merge_override_files(self, folder: str) -> None:
        layers = [Layer(self._source)]
        for name in (".argocd-source.yaml", f".argocd-source-{self._name}.yaml"):
            layers += self._plan.values_file(resolve(folder, name), self._source, optional=True)
        self._source = merged(layers, self._plan.release.file) if layers[1:] else self._source

    def _tool(self, folder: str) -> str:
        """Settings for a tool choose that tool. With none, a kustomization wins over a Chart.yaml."""
        chosen = [tool for tool in _TOOLS if any(mapping(self._source.child(tool).value).values())]
        if len(chosen) > 1:
            raise RenderError(f"its source has settings for both {chosen[0]} and {chosen[1]}")
        if chosen or self._source.child("plugin").value is not None:
            return next(iter(chosen), "plugin")
        return "kustomize" if kustomization_file(folder) else "helm" if is_chart(folder) else "directory"

    def _helm(self, folder: str) -> None:
        plan, helm, layers = self._plan, self._source.child("helm"), list(self._values())
        if not is_chart(folder):
            plan.values_alone(layers)
            raise RenderError(f"{plan.workspace.shown(folder)} has no Chart.yaml")
        name, namespace = helm.text("releaseName") or self._name, helm.text("namespace") or self._namespace
        switches = ("--skip-tests",) if dig(helm.value, "skipTests") is True else ()
        release = plan.chart_release(folder, name, namespace)._replace(flags=_flags(helm)._replace(switches=switches))
        plan.jobs.append(job := plan.chart_job(release, layers))
        job.namespace = self._namespace or namespace

    def _values(self) -> Iterator[Layer]:
        """Yields the layers in Helm's order: files, inline values, `--set`, `--set-string` and `--set-file`."""
        plan, helm = self._plan, self._source.child("helm")
        yield from self._values_files(helm)
        yield from _inline_values(helm)
        for as_string in (False, True):
            for parameter in helm.child("parameters").items():
                value, path = parameter.child("value"), set_path(parameter.text("name"))
                if path and (dig(parameter.value, "forceString") is True) == as_string:
                    if isinstance(value.value, str):
                        value = value._replace(value=set_value(self._substituted(value.value), as_string=as_string))
                    yield Layer(value, path)
        for parameter in helm.child("fileParameters").items():
            file, path = self._file(parameter.text("path")), set_path(parameter.text("name"))
            if file is not None and plan.use_file(file, parameter) and path:
                yield Layer(placed(plan.workspace.text(file), Position(plan.workspace.shown(file), 1)), path)

    def _values_files(self, helm: LocatedValue) -> Iterator[Layer]:
        """A file counts once. One that is named keeps its own place, even if a pattern before it matches it too."""
        plan, optional = self._plan, dig(helm.value, "ignoreMissingValueFiles") is True
        entries = helm.child("valueFiles").items()
        named = {entry.text(): self._file(entry.text()) for entry in entries if not self._is_glob(entry.text())}
        plan.take_advice()
        seen: set[str] = set()
        for entry in entries:
            if entry.text() in named:
                paths = [self._file(entry.text())]
            elif matches := self._matches(entry.text()):
                paths = [match for match in matches if match not in named.values()]
            else:
                paths = [None if matches is None else ""]
            for path in paths:
                if path is not None and path not in seen:
                    seen.update(filter(None, [path]))
                    yield from plan.values_file(path, entry, optional=optional)

    def _is_glob(self, name: str) -> bool:
        return globs.is_glob(name) and "://" not in name

    def _matches(self, pattern: str) -> list[str] | None:
        fixed, rest = globs.split_fixed_part(pattern)
        folder = self._file(fixed + "/" if fixed or pattern.startswith("/") else ".")
        if not folder or self._plan.workspace.refusal(folder):
            return None if folder is None else [folder]
        self._plan.reads.add(folder)
        rest = self._substituted(rest)
        inside = globs.files_under(self._plan.workspace, folder, float("inf") if "**" in rest else rest.count("/") + 1)
        return [resolve(folder, path) for path in inside if globs.matches(path, rest)]

    def _file(self, name: str) -> str | None:
        """Returns a file's path, an empty one if it is not to be had, or None if it lies with a chart that is not.

        `$values/a.yaml` is from the top of the source whose `ref` is `values`, and `/a.yaml` from the top of this one.
        """
        first, _, rest = name.partition("/")
        for source in self._others:
            if source.text("ref") and first == f"${source.text('ref')}":
                rest = self._substituted(rest)
                # A file that is missing here does not make it another repository, if its folder is here.
                url, repository = source.text("repoURL"), self._plan.repository
                local = (
                    repository.checkout(self._plan.release, path, url) for path in (rest, os.path.dirname(rest), "")
                )
                found = next(filter(None, local), None) or self._find(source, "")
                return resolve(found.root, rest) if found else ""
        if name.startswith(("https://", "http://")):
            entry = self._plan.fetched(Address("file", self._substituted(name)))
            return entry and os.path.join(entry, FILE_NAME)
        if self._checkout is None:
            return "" if name.startswith("$") else None
        name = self._substituted(name)
        return resolve(self._checkout.path if first else self._checkout.root, name.lstrip("/"))

    def _substituted(self, written: str) -> str:
        """Argo CD drops a variable that it does not know. One in braces is kept as unknown, as everywhere else."""

        def value_of(found: re.Match[str]) -> str:
            name = found[1] or found[2]
            is_unknown = found[1] or name.startswith("ARGOCD_APP_REVISION")
            return self._variables.get(name, f"${{{name}}}" if is_unknown else "")

        return _VARIABLE.sub(value_of, written)

    def _kustomize(self, folder: str) -> None:
        plan, options = self._plan, self._source.child("kustomize")
        if not kustomization_file(folder):
            raise RenderError(f"{plan.workspace.shown(folder)} has no kustomization.yaml")
        extra = list(settings(options, _SETTINGS))
        if (labels := options.child("commonLabels")).value:
            pairs = {key: self._substituted(text(value)) for key, value in mapping(labels.value).items()}
            selectors = dig(options.value, "labelWithoutSelector") is not True
            templates = dig(options.value, "labelIncludeTemplates") is True
            extra.append(self._labels(labels._replace(value=pairs), folder, selectors=selectors, templates=templates))
        counts = [(entry.text("name"), str(entry.child("count").value)) for entry in options.child("replicas").items()]
        extra.append(plan.setting("replicas", [{"name": name, "count": int(n)} for name, n in counts if _is_count(n)]))
        components = [entry.text() for entry in options.child("components").items()]
        if dig(options.value, "ignoreMissingComponents") is True:
            plan.reads.update(resolve(folder, name) for name in components)
            components = [name for name in components if os.path.exists(resolve(folder, name))]
        extra.append(plan.setting("components", components))
        job = KustomizeJob(plan.repository.charts, plan.new_render("overlay", folder), plan.release.located)
        job.stage_folder(folder, extra, _flags(options))
        job.namespace = self._namespace
        plan.jobs.append(job)

    def _labels(self, labels: LocatedValue, folder: str, *, selectors: bool, templates: bool) -> LocatedValue:
        """Does what `kustomize edit add label` does: labels with selectors join the kustomization's commonLabels."""
        if not selectors:
            return label_setting(labels, templates=templates)
        documents = self._plan.workspace.documents(kustomization_file(folder))
        own = [document.child("commonLabels") for document in documents[:1]]
        is_forced = dig(self._source.value, "kustomize", "forceCommonLabels") is True
        if not is_forced and any(mapping(given.value).keys() & labels.value.keys() for given in own):
            raise RenderError("the kustomization already has one of its commonLabels; set forceCommonLabels")
        return merged([Layer(given, ("commonLabels",)) for given in (*own, labels)], self._plan.release.file)

    def _directory(self, folder: str) -> None:
        plan, options, workspace = self._plan, self._source.child("directory"), self._plan.workspace
        include, exclude = (globs.alternatives(options.text(key)) for key in ("include", "exclude"))
        any_name = dig(options.value, "disableExtensionFilter") is True
        paths, has_jsonnet = [], False
        for inside in globs.files_under(
            workspace, folder, float("inf") if dig(options.value, "recurse") is True else 1
        ):
            path = os.path.join(folder, inside)
            is_wanted = any(fnmatchcase(inside, pattern or "*") for pattern in include)
            is_wanted = is_wanted and not any(fnmatchcase(inside, pattern) for pattern in exclude)
            is_wanted = is_wanted and (any_name or inside.endswith((".yaml", ".yml", ".json", ".jsonnet")))
            if not is_wanted or inside.endswith(KUSTOMIZATION_FILES) or workspace.is_excluded(path):
                continue
            if refusal := workspace.refusal(path):
                plan.entries.append(Unchecked.refused(workspace.shown(path), refusal))
            elif inside.endswith(".jsonnet"):
                has_jsonnet = True
            elif os.path.isfile(path) and not mentions(path, _SKIP_MARK):
                paths.append(workspace.real(path))
        plan.jobs.append(FolderJob(workspace, folder, paths, plan.new_render("folder", folder), self._namespace))
        if has_jsonnet:
            plan.leave("its source has Jsonnet, which berth does not run", NOT_RUN)


def _revision(source: LocatedValue) -> str:
    value = source.child("targetRevision").value
    return str(value) if type(value) in (int, float) else text(value)


def _is_count(written: str) -> bool:
    return re.fullmatch(r"[0-9]{1,10}", written) is not None


def _flags(options: LocatedValue) -> HelmFlags:
    api_versions = tuple(map(text, sequence(options.child("apiVersions").value)))
    return HelmFlags(options.text("kubeVersion"), api_versions, asks_cluster=not api_versions)


def _inline_values(helm: LocatedValue) -> list[Layer]:
    """`valuesObject` takes the place of `values`."""
    if helm.child("valuesObject").value:
        return [Layer(helm.child("valuesObject"))]
    return values_in(helm.child("values"))
