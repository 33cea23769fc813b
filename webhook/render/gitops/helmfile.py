"""Helmfile's releases, as far as they are plain YAML. Its templates can run programs, so berth runs none."""

import os
from collections.abc import Iterator
from functools import partial

from webhook.manifests import source
from webhook.model.paths import Path, compact, dig, mapping, show
from webhook.render.entries import NOT_RUN, REMOTE_VALUES, InputEntry, Manifest, Unchecked
from webhook.render.errors import RenderError
from webhook.render.gitops import globs
from webhook.render.gitops.plan import ReleasePlan
from webhook.render.gitops.values import set_path, set_value
from webhook.render.helm.chart import is_chart
from webhook.render.helm.template import HelmFlags
from webhook.render.layers import Layer
from webhook.render.located import LocatedValue, Position, placed
from webhook.render.remote.addresses import chart_address
from webhook.render.workspace import Workspace, resolve

KIND = "Helmfile release"  # of the objects that stand for its releases; no object of a cluster has a space in its kind

_ADVICE = "pipe in `helmfile template`"
# Each of these changes what is applied.
_NOT_APPLIED = (
    *("inherit", "secrets", "valuesTemplate", "setTemplate", "env", "dependencies", "postRenderer"),
    *("jsonPatches", "strategicMergePatches", "transformers"),
)


def releases_in(workspace: Workspace, path: str, covered: set[str]) -> Iterator[InputEntry]:
    """Yields an object for each release of a helmfile and of those that it names, and what cannot be read of them.

    The helmfiles are added to `covered`. A file that holds a manifest is none, whatever it is called.
    """
    waiting = [path]
    while waiting:
        if (path := waiting.pop()) in covered:
            continue
        try:
            documents = workspace.documents(path)
            if any(map(_is_manifest, documents)):
                continue
            covered.add(path)
            for document in documents:
                yield from _left_out(workspace, path, document, waiting)
        except RenderError as error:
            is_template = source.TEMPLATE in error.reason
            covered.update([path] if is_template else [])
            reason = f"berth runs none of Helmfile's templates; {_ADVICE}" if is_template else error.reason
            yield Unchecked(workspace.shown(path), 0, reason, NOT_RUN if is_template else error.group)
            continue
        shared = {key: value for document in documents for key, value in mapping(document.value).items()}
        for release in (release for document in documents for release in document.child("releases").items()):
            if dig(release.value, "installed") is not False:
                metadata = {"name": release.text("name"), "namespace": release.text("namespace")}
                obj = {"apiVersion": "helmfile/v1", "kind": KIND, "metadata": metadata, "spec": release.value}
                obj["helmfile"] = {key: shared.get(key) for key in ("repositories", "apiVersions", "kubeVersion")}
                yield Manifest(obj, partial(_locate, release), workspace.shown(path))


def _is_manifest(document: LocatedValue) -> bool:
    return isinstance(document.value, list) or not mapping(document.value).keys().isdisjoint(("kind", "items"))


def _left_out(workspace: Workspace, path: str, document: LocatedValue, waiting: list[str]) -> Iterator[Unchecked]:
    """Adds the helmfiles that a document names to `waiting`, and yields what of it berth does not follow."""
    if document.child("bases").value:
        yield Unchecked.at(document.child("bases"), f"berth does not merge a helmfile's bases; {_ADVICE}", NOT_RUN)
    for entry in document.child("helmfiles").items():
        fixed, rest = globs.split_fixed_part(entry.text() or entry.text("path"))
        found = [resolve(os.path.dirname(path), fixed)]
        if rest:
            inside = globs.files_under(workspace, found[0], rest.count("/") + 1)
            found = [resolve(found[0], name) for name in inside if globs.matches(name, rest)]
        if found and all(map(os.path.isfile, found)):
            waiting += found
        else:
            yield Unchecked.at(entry, f"this helmfile is not in this repository; {_ADVICE}", NOT_RUN)


def release(plan: ReleasePlan) -> None:
    spec, shared = plan.spec, plan.release.located.child("helmfile")
    folder = os.path.dirname(os.path.realpath(plan.release.file))
    layers = list(_values(plan, folder))
    for key in (key for key in _NOT_APPLIED if spec.child(key).value):
        plan.entries.append(Unchecked.at(spec.child(key), f"berth does not apply Helmfile's {key}; {_ADVICE}", NOT_RUN))
    if any("{{" in spec.text(key) for key in ("name", "namespace", "chart", "version")):
        plan.leave(f"berth runs none of Helmfile's templates; {_ADVICE}", NOT_RUN)
        plan.values_alone(layers)
    elif is_chart(chart := _chart(plan, folder, shared)):
        api_versions = tuple(entry.text() for fields in (shared, spec) for entry in fields.child("apiVersions").items())
        flags = HelmFlags(spec.text("kubeVersion") or shared.text("kubeVersion"), api_versions)
        chart_release = plan.chart_release(chart, spec.text("name"), spec.text("namespace"))
        plan.jobs.append(plan.chart_job(chart_release._replace(flags=flags), layers))
    else:
        plan.remote_chart(layers, plan.take_advice())


def _chart(plan: ReleasePlan, folder: str, shared: LocatedValue) -> str:
    """Returns the chart's folder, or nothing. `name/chart` is from the repository of that name, if there is one."""
    chart, version = plan.spec.text("chart"), plan.spec.child("version").value
    version = "" if version is None else str(version)
    first, _, name = chart.partition("/")
    if chart.startswith("oci://"):
        return plan.fetched(chart_address(chart, "", version, plain_http=dig(plan.spec.value, "plainHttp") is True))
    for repository in shared.child("repositories").items():
        if repository.text("name") == first:
            url = repository.text("url")
            if dig(repository.value, "oci") is True:
                url = "oci://" + url.removeprefix("oci://")
            is_plain = dig(repository.value, "plainHttp") is True
            return plan.fetched(chart_address(url, name, version, plain_http=is_plain))
    plan.reads.add(local := resolve(folder, chart))
    return local if chart else ""


def _values(plan: ReleasePlan, folder: str) -> Iterator[Layer]:
    workspace = plan.workspace
    for entry in plan.spec.child("values").items():
        if isinstance(entry.value, dict):
            if "{{" in compact(entry.value) and plan.release.file.endswith(".gotmpl"):
                plan.entries.append(_template(entry, "these values are"))
            yield Layer(entry)
        elif "{{" in entry.text():
            plan.entries.append(_template(entry, "the name of this values file is"))
        elif plan.use_file(path := resolve(folder, entry.text()), entry):
            if path.endswith(".gotmpl") and "{{" in workspace.text(path):
                plan.entries.append(_template(entry, f"{show(entry.text())} is"))
            else:
                yield from map(Layer, workspace.documents(path))
    for key in ("set", "setString"):
        for entry in plan.spec.child(key).items():
            if (path_in_values := set_path(entry.text("name"))) and (value := _set(plan, folder, entry, key)):
                yield Layer(value, path_in_values)


def _set(plan: ReleasePlan, folder: str, entry: LocatedValue, key: str) -> LocatedValue | None:
    def typed(value: object) -> object:
        return set_value(value if isinstance(value, str) else compact(value), as_string=key == "setString")

    if (value := entry.child("value")).value not in (None, ""):
        return value._replace(value=typed(value.value))
    if entry.text("file") and plan.use_file(path := resolve(folder, entry.text("file")), entry):
        return placed(plan.workspace.text(path), Position(plan.workspace.shown(path), 1))
    items = [typed(item.value) for item in entry.child("values").items()]
    return entry.child("values")._replace(value=items) if items else None


def _template(entry: LocatedValue, what: str) -> Unchecked:
    return Unchecked.at(entry, f"{what} a template, which berth does not run; {_ADVICE}", REMOTE_VALUES)


def _locate(release: LocatedValue, path: Path, key: bool) -> Position:
    return release.locate(path[1:] if path[:1] == ("spec",) else (), key=key)
