"""Copies a kustomization, with everything that it names, into the tree that kustomize is run on.

Kustomize has no offline mode: it clones or downloads whatever looks like an address. So it never sees the user's
kustomizations. Each is written anew, key by key, and every file that it names gets a name of ours. What is neither in
the repository nor in the cache, and what would run a plugin, is left out and reported.

A second form of the tree tells which patches reach which object. There, before each patch stands its twin, which
selects the same objects and only adds an annotation with a number: its mark. That form takes up to three times as long
to build, so it is built only when a line cannot be found without it.
"""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from typing import Any, NamedTuple

from webhook.manifests.boundary import KUSTOMIZATION_FILES
from webhook.manifests.reader import parse_documents
from webhook.manifests.source import ParseError
from webhook.model.paths import Obj, dig, mapping, show, text
from webhook.render import limits
from webhook.render.entries import NOT_RUN, Render, Unchecked
from webhook.render.errors import RenderError
from webhook.render.helm.chart import ChartLoader
from webhook.render.helm.job import HelmJob
from webhook.render.helm.template import HelmFlags
from webhook.render.kustomize.charts import inflated_chart
from webhook.render.kustomize.fields import KustomizationFields, kustomization_file
from webhook.render.kustomize.lookup import FileLookup
from webhook.render.kustomize.patches import layers_of
from webhook.render.kustomize.staged_files import InOneForm, StagedFiles, in_form, to_json
from webhook.render.layers import Layer
from webhook.render.limits import TimeLimit
from webhook.render.located import LocatedValue, Position, placed, written
from webhook.render.workspace import resolve

TOP = "k0"  # the folder to build; each kustomization that it includes has one beside it
MARK = "internal.config.kubernetes.io/berth-"  # kustomize keeps these when a patch replaces all annotations

_NAMES = ("/kind", "/metadata", "/metadata/name")

# These name no file, and are copied as they are.
_PLAIN_KEYS = (
    *("apiversion", "kind", "metadata", "namespace", "nameprefix", "namesuffix", "commonlabels"),
    *("commonannotations", "imagetags", "vars", "sortoptions", "generatoroptions"),
)
_PLAIN_LISTS = ("labels", "replicas", "images")
_PLAIN_TRANSFORMERS = {
    f"{name}Transformer"
    for name in ("Annotations", "ImageTag", "Label", "Namespace", "Prefix", "Suffix", "PrefixSuffix", "ReplicaCount")
}
# Read, and not handed on under these names. A validator changes nothing.
_OTHER_KEYS = ("bases", "buildmetadata", "helmcharts", "helmglobals", "helmchartinflationgenerator", "validators")


class StagedChart(NamedTuple):
    """A chart that is rendered before the build, into the staged `file`."""

    job: HelmJob
    file: str
    with_hooks: bool = True  # without, Helm's hooks pass the build by
    is_generated: bool = True  # it is an entry of `helmCharts`, and no release that is post-rendered


class StagedResource(NamedTuple):
    text: str
    objects: Callable[[], list[LocatedValue]]  # as they are written


class StagedPatch(NamedTuple):
    document: LocatedValue
    mark: int
    folder: str  # staged


class StagedBuild:
    """One build's files, and what tracing needs to know of them. `name` is always the staged folder at hand."""

    def __init__(self, loader: ChartLoader, render: Render, time_limit: TimeLimit) -> None:
        self._loader, self._workspace, self._render = loader, loader.workspace, render
        self.lookup = FileLookup(loader.workspace, time_limit)
        self._namespace = ""  # of the nearest kustomization that has one, which its charts get
        self.helm_flags: HelmFlags | None = None
        self._included = 0
        self.tree = StagedFiles()
        self.resources: dict[str, StagedResource] = {}  # by staged path, in the form with marks
        self.marked: list[list[Layer]] = []  # what each mark stands for, in the order in which kustomize applies them
        self.has_other_writers = False  # something may rename an object, or copy a field into it
        self.patches: list[StagedPatch] = []
        self.replicas: list[LocatedValue] = []
        self.selector_labels: list[LocatedValue] = []
        self.charts: list[StagedChart] = []
        self.sources: set[str] = set()  # the kustomizations, resources, patches and values files
        self.data_files: set[str] = set()  # what generators put into ConfigMaps
        self.top_files: set[str] = set()  # the first kustomization and its patches

    def add(self, folder: str, extra: Sequence[LocatedValue] = (), parents: tuple[str, ...] = ()) -> str:
        """Stages the kustomization in `folder` and returns its staged name. Raises RenderError."""
        if len(parents) > limits.DEPTH:
            raise limits.exceeded("the depth of its kustomizations", str(limits.DEPTH))
        # What earlier builds have counted is used, so that each of a long chain is refused at once.
        counts, before, namespace = self._workspace.inclusions, self._included, self._namespace
        try:
            if before + counts.get(folder, 1) > limits.INCLUSIONS:
                self._included += counts.get(folder, 1)
                raise limits.exceeded("the number of kustomizations that it includes", f"{limits.INCLUSIONS:,}")
            self._included += 1
            return self._add(folder, extra, parents)
        finally:
            self._namespace = namespace
            if not extra:
                counts[folder] = max(counts.get(folder, 1), self._included - before)

    def add_post_renderer(self, chart: HelmJob, extra: Sequence[LocatedValue], *, with_hooks: bool) -> None:
        """Stages a kustomization that has only a chart's output, and the fields in `extra`."""
        name = self.tree.new_folder("")
        staged = self._kustomization(name, KustomizationFields(chart.release.chart.folder, *extra), ())
        self.tree.set_kustomization(
            name, {**staged, "resources": [self._chart_file(name, chart, with_hooks=with_hooks, is_generated=False)]}
        )

    def _add(self, folder: str, extra: Sequence[LocatedValue], parents: tuple[str, ...]) -> str:
        file, shown = kustomization_file(folder), self._workspace.shown(folder)
        self.lookup.reads.update(os.path.join(folder, name) for name in KUSTOMIZATION_FILES)
        if folder in parents:
            raise RenderError(f"{shown} includes itself")
        if not file and not extra:
            raise RenderError(f"{shown} has no kustomization.yaml")
        name = self.tree.new_folder(shown)
        section = KustomizationFields(folder, *(self._own_documents(name, file)[:1] if file else ()), *extra)
        staged = self._kustomization(name, section, (*parents, folder))
        if unknown := section.keys.keys() - {*staged, *_OTHER_KEYS}:
            raise RenderError(f"the kustomization in {shown} has the unknown field {show(min(unknown))}")
        self.tree.set_kustomization(name, staged)
        return name

    def _kustomization(self, name: str, section: KustomizationFields, parents: tuple[str, ...]) -> Obj:
        """Stages the parts in the order in which kustomize applies them, so that the marks follow that order."""
        folder, items = section.folder, section.items
        self._namespace = text(section.get("namespace")) or self._namespace
        staged = {key: section.get(key) for key in _PLAIN_KEYS}
        staged |= {key: [item.value for item in items(key)] for key in _PLAIN_LISTS}
        staged["resources"] = self._resources(name, folder, items("resources", "bases"), parents)
        staged["resources"] += self._helm_charts(name, section)
        for key in ("crds", "configurations"):
            staged[key] = [file for entry in items(key) if (file := self._copy(name, folder, entry))]
        staged["openapi"] = (schema := section.field("openapi")) and self._with_path(name, folder, schema)
        staged["configmapgenerator"] = [
            self._config_map(name, KustomizationFields(folder, e)) for e in items("configmapgenerator")
        ]
        staged["secretgenerator"] = [
            self._secret(KustomizationFields(folder, entry)) for entry in items("secretgenerator")
        ]
        staged["generators"] = self._plugins(name, folder, items("generators", "helmchartinflationgenerator"))
        staged["components"] = self._resources(name, folder, items("components"), parents)
        staged["patchesstrategicmerge"] = self._merge_patches(name, folder, items("patchesstrategicmerge"))
        for key in ("patches", "patchesjson6902"):
            staged[key] = [
                item for entry in items(key) for item in self._patch(name, KustomizationFields(folder, entry))
            ]
        staged["replacements"] = self._replacements(name, folder, items("replacements"))
        staged["transformers"] = self._plugins(name, folder, items("transformers"))
        self.replicas += items("replicas")
        self.selector_labels += section.keys.get("commonlabels", [])
        self.selector_labels += [
            entry.child("pairs") for entry in items("labels") if dig(entry.value, "includeSelectors")
        ]
        return staged

    def _resources(self, name: str, folder: str, entries: list[LocatedValue], parents: tuple[str, ...]) -> list[Any]:
        staged: list[Any] = []
        for path in filter(None, (self.lookup.find(folder, entry, may_be_git=True) for entry in entries)):
            if os.path.isdir(path):
                staged.append(f"../{self.add(path, (), parents)}")
                continue
            self.sources.add(path)
            shown = self._workspace.shown(path)
            staged.append(self.tree.new_file_only(False, name, shown, self.lookup.text(path)))
            # Kustomize says only which file an object came from, so with marks each document gets a file.
            for line, piece in self._workspace.pieces(path):
                staged.append(file := self.tree.new_file_only(True, name, shown, piece))
                self.resources[f"{name}/{file.value}"] = StagedResource(
                    piece, cache(partial(_objects, piece, shown, line))
                )
        return staged

    def _helm_charts(self, name: str, section: KustomizationFields) -> list[str]:
        staged = []
        for entry in section.items("helmcharts"):
            chart = inflated_chart(self._loader, self._render, section, entry, self._namespace, self.helm_flags)
            self.lookup.left_out += chart.entries
            self.lookup.reads.update(chart.reads, chart.values_files)
            self.sources.update(chart.values_files)
            self.top_files.update(chart.values_files)
            if chart.job:
                self.lookup.note_if_fetched(chart.job.release.chart.folder, entry)
                staged.append(self._chart_file(name, chart.job))
        return staged

    def _chart_file(self, name: str, job: HelmJob, **options: bool) -> str:
        file = self.tree.new_file(name, job.release.chart.name, "")
        self.charts.append(StagedChart(job, f"{name}/{file}", **options))
        return file

    def _patch(self, name: str, entry: KustomizationFields) -> Iterator[Obj | InOneForm]:
        """Yields the twin of a patch, and then the patch itself."""
        staged = {key: entry.get(key) for key in ("target", "options") if entry.get(key)}
        if (field := entry.field("path")) and field.value:
            if not (path := self.lookup.find(entry.folder, field)):
                return
            documents = self._own_documents(name, path)
            staged["path"] = self._new_file(name, path, self.lookup.text(path))
        elif field := entry.field("patch"):
            documents, staged["patch"] = _inline_documents(field), field.value
        else:
            documents = []
        if "target" in staged:
            pointer = "/metadata/annotations/" + self._mark(name, documents).replace("/", "~1")
            operation = {"op": "add", "path": pointer, "value": "marked"}
            yield InOneForm(True, {"target": staged["target"], "patch": to_json([operation])})
        else:
            yield from (InOneForm(True, {"patch": twin}) for twin in self._twins(name, documents))
        self.has_other_writers = self.has_other_writers or "options" in staged
        yield staged

    def _merge_patches(self, name: str, folder: str, entries: list[LocatedValue]) -> list[Any]:
        """Each entry is a file's name, or the patch itself."""
        staged: list[Any] = []
        for entry in entries:
            if "\n" in entry.text() or entry.text().startswith("{"):
                documents, content, path = _inline_documents(entry), entry.text(), folder
            elif path := self.lookup.find(folder, entry):
                documents, content = self._own_documents(name, path), self.lookup.text(path)
            else:
                continue
            staged += [self.tree.new_file_only(True, name, "", twin) for twin in self._twins(name, documents)]
            staged.append(self._new_file(name, path, content))
        return staged

    def _twins(self, name: str, documents: list[LocatedValue]) -> Iterator[str]:
        """A patch with no target finds its object by its own kind and name, and so does its twin."""
        for document in documents:
            annotations = {self._mark(name, [document]): "marked"}
            if document.text("kind") and document.text("metadata", "name"):
                names = {key: value for key in ("name", "namespace") if (value := document.text("metadata", key))}
                type_ = {key: document.text(key) for key in ("apiVersion", "kind")}
                yield to_json({**type_, "metadata": {**names, "annotations": annotations}})

    def _mark(self, name: str, documents: list[LocatedValue]) -> str:
        mark = len(self.marked)
        self.patches += [StagedPatch(document, mark, name) for document in documents]
        self.marked.append([layer for document in documents for layer in layers_of(document)])
        operations = [operation for document in documents for operation in document.items()]
        if any(step.text("path") in _NAMES or step.text("op") in ("copy", "move") for step in operations):
            self.has_other_writers = True
        return f"{MARK}{mark}"

    def _replacements(self, name: str, folder: str, entries: list[LocatedValue]) -> list[Obj]:
        self.has_other_writers = self.has_other_writers or bool(entries)
        return [staged for entry in entries if (staged := self._with_path(name, folder, entry))]

    def _with_path(self, name: str, folder: str, entry: LocatedValue) -> Obj:
        """Stages a mapping in which only `path` can name a file. Returns nothing if that file is left out."""
        section = KustomizationFields(folder, entry)
        if (field := section.field("path")) and field.value:
            file = self._copy(name, folder, field)
            return {"path": file} if file else {}
        return {key: section.get(key) for key in section.keys}

    def _config_map(self, name: str, entry: KustomizationFields) -> Obj:
        """Its data may be Helm values or Flux's variables, so it is marked like a patch."""
        staged = {key: entry.get(key) for key in ("name", "namespace", "behavior", "literals")}
        staged["envs"] = [self._new_copy(name, path) for path in self.lookup.env_files(entry)]
        staged["files"], layers = [], []
        for key, file in entry.data_files():
            if path := self.lookup.optional_file(entry.folder, file):
                staged["files"].append(f"{key}={self._new_copy(name, path)}")
                self.data_files.add(path)
                layers.append(Layer(placed(None, Position(self._workspace.shown(path), 1)), ("data", key)))
        for literal in entry.items("literals"):
            layers.append(Layer(literal._replace(value=None), ("data", literal.text().partition("=")[0])))
        options = mapping(entry.get("options"))
        annotations = {**mapping(options.get("annotations")), f"{MARK}{len(self.marked)}": "marked"}
        self.marked.append(layers)
        return {**staged, "options": {**options, "annotations": annotations}}

    def _secret(self, entry: KustomizationFields) -> Obj:
        """Only its keys are kept, so that no message and no replacement can give away a value."""
        rows = [literal.text() for literal in entry.items("literals")]
        rows += [row for path in self.lookup.env_files(entry) for row in self.lookup.text(path).splitlines()]
        keys = {key for key, _ in entry.data_files()} | {row.partition("=")[0] for row in rows if "=" in row}
        staged = {key: entry.get(key) for key in ("name", "namespace", "behavior", "options")}
        return {**staged, "literals": [f"{key}=${{SECRET}}" for key in sorted(keys) if re.fullmatch(r"[\w.-]+", key)]}

    def _plugins(self, name: str, folder: str, entries: list[LocatedValue]) -> list[InOneForm]:
        """Of generators and transformers, only kustomize's own transformers are kept."""
        staged: list[InOneForm] = []
        for config in (config for entry in entries for config in self._configs(name, folder, entry)):
            kept = self._builtin(name, folder, config) if config.text("apiVersion") == "builtin" else None
            if kept is None:
                reason = f"berth runs no plugin, and so not {config.text('kind') or 'this one'}"
                self.lookup.left_out.append(Unchecked.at(config, reason, NOT_RUN))
                continue
            for marked in (False, True):
                for fields in in_form(kept, marked):
                    fields = {key: in_form(value, marked) for key, value in fields.items()}
                    head = {"apiVersion": "builtin", "kind": config.text("kind")}
                    content = to_json({**head, "metadata": {"name": f"t{len(staged)}"}, **fields})
                    staged.append(self.tree.new_file_only(marked, name, config.locate().file, content))
        return staged

    def _configs(self, name: str, folder: str, entry: LocatedValue) -> list[LocatedValue]:
        if "\n" in entry.text():
            return _inline_documents(entry)
        if not self.lookup.may_read(path := resolve(folder, entry.text()), entry):
            return []
        return self._own_documents(name, path) if os.path.isfile(path) else [entry]

    def _builtin(self, name: str, folder: str, config: LocatedValue) -> list[Any] | None:
        kind = config.text("kind")
        if kind == "LabelTransformer":
            self.selector_labels.append(config.child("labels"))
        if kind in _PLAIN_TRANSFORMERS:
            return [config.value]
        if kind == "PatchTransformer":
            return list(self._patch(name, KustomizationFields(folder, config)))
        if kind == "PatchStrategicMergeTransformer":
            entries = config.child("paths").items() + ([config.child("patches")] if config.text("patches") else [])
            return [{"paths": self._merge_patches(name, folder, entries)}]
        if kind == "ReplacementTransformer":
            return [{"replacements": self._replacements(name, folder, config.child("replacements").items())}]
        return None

    def _new_copy(self, name: str, path: str) -> str:
        self.lookup.count_size(path)
        return self.tree.new_copy(name, self._workspace.shown(path), path)

    def _own_documents(self, name: str, path: str) -> list[LocatedValue]:
        self.sources.update(originals := self._workspace.originals(path))
        self.lookup.reads.update(originals)
        self.lookup.count_size(path)
        documents = self._workspace.documents(path)
        if name == TOP:
            self.top_files.update(originals)
        return documents

    def _copy(self, name: str, folder: str, entry: LocatedValue) -> str:
        path = self.lookup.find(folder, entry)
        return path and self._new_file(name, path, self.lookup.text(path))

    def _new_file(self, name: str, path: str, text: str) -> str:
        return self.tree.new_file(name, self._workspace.shown(path), text)


def _objects(text: str, file: str, line: int) -> list[LocatedValue]:
    try:
        documents = list(map(written, parse_documents(text, file, line)))
    except ParseError:  # kustomize's YAML is not quite kubectl's
        return []
    return [item for document in documents for item in document.child("items").items() or [document]]


def _inline_documents(entry: LocatedValue) -> list[LocatedValue]:
    try:
        return entry.parsed()
    except ParseError as error:
        where = entry.locate().row(error.line - 1)
        raise RenderError(f"{where.file}:{where.line}: {error.message}") from None
