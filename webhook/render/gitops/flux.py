"""Flux's HelmRelease and Kustomization, as helm-controller and kustomize-controller read them."""

import os
from collections.abc import Iterator
from contextlib import suppress

from webhook.manifests.source import ParseError
from webhook.model.paths import dig, mapping, show
from webhook.render.entries import NOT_RUN, REMOTE_SOURCE, REMOTE_VALUES, InputEntry, Unchecked
from webhook.render.gitops.plan import ReleasePlan, set_path, set_value, settings, values_in
from webhook.render.gitops.repository import Checkout
from webhook.render.helm.chart import is_chart
from webhook.render.kustomize import patches
from webhook.render.kustomize.fields import kustomization_file
from webhook.render.kustomize.job import KustomizeJob
from webhook.render.layers import Layer
from webhook.render.located import LocatedValue
from webhook.render.plain import looks_like_manifest
from webhook.render.variables import Variables
from webhook.render.workspace import resolve
from webhook.rules.placement_schema import heading

_BOOTSTRAP_SOURCE = "flux-system"  # what `flux bootstrap` calls the repository that it is run for
_SETTINGS = {"targetNamespace": "namespace", **{name: name for name in ("namePrefix", "nameSuffix", "patches")}}


def helm_release(plan: ReleasePlan) -> None:
    spec, metadata = plan.spec, plan.release.located.child("metadata")
    layers, chart = list(_values(plan)), spec.child("chart", "spec")
    if spec.text("chartRef", "kind") == "HelmChart" and (found := plan.referred(spec.child("chartRef"))):
        chart = found.child("spec")
    if not chart.text("chart") and not spec.child("chartRef").value:  # a patch for one
        plan.values_alone(layers)
        return
    for renderer in spec.child("postRenderers").items():
        plan.entries.append(Unchecked.at(renderer, "berth runs no post-renderer; its patches are read alone", NOT_RUN))
        plan.entries += _patches_alone(renderer.child("kustomize", "patches"))
    checkout = _checkout(plan, chart.child("sourceRef"), chart.text("chart")) if chart.value else None
    if checkout is None or not is_chart(checkout.path):
        plan.remote_chart(layers)
        return
    files, optional = [], dig(chart.value, "ignoreMissingValuesFiles") is True
    for entry in chart.child("valuesFiles").items():
        files += plan.values_file(resolve(checkout.root, entry.text().lstrip("/")), entry, optional=optional)
    target = spec.text("targetNamespace")
    name = spec.text("releaseName") or "-".join(filter(None, (target, metadata.text("name"))))[:53].rstrip("-.")
    plan.local_chart(checkout.path, name, target or metadata.text("namespace"), files + layers, own_defaults=not files)


def kustomization(plan: ReleasePlan) -> None:
    spec = plan.spec
    if not spec.child("sourceRef").value:  # a patch for one
        return
    checkout = _checkout(plan, spec.child("sourceRef"), spec.text("path"))
    if checkout is None or not os.path.isdir(checkout.path):
        plan.leave("its source is not a folder of this repository", REMOTE_SOURCE)
        plan.entries += _patches_alone(spec.child("patches"))
        return
    folder, extra = checkout.path, list(settings(spec, _SETTINGS))
    components = [entry.text() for entry in spec.child("components").items()]
    if dig(spec.value, "ignoreMissingComponents") is True:
        components = [name for name in components if os.path.exists(resolve(folder, name))]
    extra.append(plan.setting("components", components))
    is_overlay = bool(kustomization_file(folder))
    if not is_overlay:
        extra.append(plan.setting("resources", list(_manifests_under(plan, folder))))
    plan.variables = _variables(plan)
    render = plan.new_render("overlay" if is_overlay else "folder", folder)
    plan.jobs.append(KustomizeJob(plan.repository.charts, folder, render, plan.release.located, extra))


def _values(plan: ReleasePlan) -> Iterator[Layer]:
    """`values` win over `valuesFrom`, but for an entry with a targetPath."""
    at_paths = []
    for reference in plan.spec.child("valuesFrom").items():
        path, found = set_path(reference.text("targetPath")), _config_map(plan, reference)
        if found is None:
            if not path or any(heading(str(step)) for step in path):
                reason = f"the values in {reference.text('kind')} {show(reference.text('name'))} are not known"
                plan.entries.append(Unchecked.at(reference, reason, REMOTE_VALUES))
            continue
        data = found.child("data", reference.text("valuesKey") or "values.yaml")
        if not path:
            yield from values_in(data)
        elif text := data.text():
            is_quoted = text[0] in "'\"" and text[-1] == text[0]
            at_paths.append(Layer(data._replace(value=text[1:-1] if is_quoted else set_value(text)), path))
    if plan.spec.child("values").value:
        yield Layer(plan.spec.child("values"))
    yield from at_paths


def _variables(plan: ReleasePlan) -> Variables:
    post_build = plan.spec.child("postBuild")
    config_maps = [_config_map(plan, reference) for reference in post_build.child("substituteFrom").items()]
    sources = [*(found.child("data") for found in config_maps if found), post_build.child("substitute")]
    values = {name: source.child(name) for source in sources for name in mapping(source.value)}
    return Variables(values, complete=bool(values) and all(config_maps), retype=True)


def _config_map(plan: ReleasePlan, reference: LocatedValue) -> LocatedValue | None:
    """A Secret is never read, even if it is in the repository."""
    return plan.referred(reference) if reference.text("kind") == "ConfigMap" else None


def _patches_alone(entries: LocatedValue) -> Iterator[InputEntry]:
    for entry in entries.items():
        with suppress(ParseError):  # what it belongs to is reported as unchecked
            for document in entry.child("patch").parsed():
                yield from patches.alone(document)


def _checkout(plan: ReleasePlan, source: LocatedValue, path: str) -> Checkout | None:
    """An OCI artifact or a bucket is often made from this repository, so for those the path alone decides."""
    kind, name, url = source.text("kind"), source.text("name"), ""
    if kind in ("HelmRepository", "ExternalArtifact"):  # the second is put together from other paths
        return None
    if kind == "GitRepository" and name != _BOOTSTRAP_SOURCE:
        found = plan.repository.referred(plan.release, kind, name, source.text("namespace"))
        url = found.located.text("spec", "url") if found else ""
    return plan.repository.checkout(plan.release, path, url, is_ours=name == _BOOTSTRAP_SOURCE)


def _manifests_under(plan: ReleasePlan, folder: str) -> Iterator[str]:
    """What Flux lists in the kustomization that it writes for a folder that has none."""
    for parent, folders, names in os.walk(folder):
        paths = [os.path.join(parent, name) for name in sorted(names) if name.endswith((".yaml", ".yml"))]
        paths = [path for path in paths if not plan.workspace.is_excluded(path)]
        yield from (path for path in paths if plan.workspace.refusal(path) or looks_like_manifest(path))
        inner = [os.path.join(parent, name) for name in sorted(folders) if not name.startswith(".")]
        inner = [path for path in inner if not is_chart(path) and not plan.workspace.is_excluded(path)]
        yield from filter(kustomization_file, inner)
        folders[:] = [os.path.basename(path) for path in inner if not kustomization_file(path)]
