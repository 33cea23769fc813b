"""Flux's HelmRelease and Kustomization, as helm-controller and kustomize-controller read them."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from hashlib import sha256

from webhook.manifests.boundary import ancestors, is_inside
from webhook.manifests.ignoring import IgnoreRules
from webhook.manifests.source import ParseError
from webhook.model.paths import Path, dig, mapping, show, value_at
from webhook.render.entries import NOT_RUN, REMOTE_SOURCE, REMOTE_VALUES, InputEntry, Unchecked
from webhook.render.gitops import flux_sources, globs
from webhook.render.gitops.plan import ReleasePlan, label_setting, settings
from webhook.render.gitops.repository import Checkout
from webhook.render.gitops.values import set_path, set_value, values_in
from webhook.render.helm.chart import is_chart
from webhook.render.helm.job import HelmJob
from webhook.render.jobs import RenderJob
from webhook.render.kustomize import patches
from webhook.render.kustomize.fields import kustomization_file
from webhook.render.kustomize.job import KustomizeJob
from webhook.render.layers import Layer, merged
from webhook.render.located import LocatedValue
from webhook.render.plain import looks_like_manifest
from webhook.render.variables import Variables
from webhook.render.workspace import resolve
from webhook.rules.placement_schema import heading

_SETTINGS = {"targetNamespace": "namespace", **{name: name for name in ("namePrefix", "nameSuffix", "patches")}}
_LONGEST_NAME = 53  # of a Helm release
_ALWAYS_IGNORED = (".github/", ".circleci/", ".gitlab-ci.yml", ".sops.yaml", ".flux.yaml")  # of source-controller's


def helm_release(plan: ReleasePlan) -> None:
    spec, metadata = plan.spec, plan.release.located.child("metadata")
    layers, chart, reference = _values(plan), spec.child("chart", "spec"), spec.child("chartRef")
    if reference.text("kind") == "HelmChart" and (found := plan.referred(reference)):
        chart = found.child("spec")
    if not chart.text("chart") and not reference.value:  # it is a patch for a HelmRelease
        plan.values_alone(layers)
        return
    checkout = flux_sources.chart_checkout(plan, chart) if chart.value else flux_sources.referred_chart(plan, reference)
    renderers = spec.child("postRenderers").items()
    if checkout is None or not is_chart(checkout.path):
        plan.remote_chart(layers, plan.take_advice())
        for renderer in renderers:
            plan.entries += _patches_alone(renderer.child("kustomize", "patches"))
        return
    files, optional = [], dig(chart.value, "ignoreMissingValuesFiles") is True
    for entry in chart.child("valuesFiles").items():
        files += plan.values_file(resolve(checkout.root, entry.text().lstrip("/")), entry, optional=optional)
    target = spec.text("targetNamespace")
    name = _shortened(spec.text("releaseName") or "-".join(filter(None, (target, metadata.text("name")))))
    release = plan.chart_release(checkout.path, name, target or metadata.text("namespace"))
    job = plan.chart_job(release._replace(own_defaults=not files), files + layers)
    plan.jobs.append(_post_rendered(plan, job, renderers))


def kustomization(plan: ReleasePlan) -> None:
    spec = plan.spec
    if not spec.child("sourceRef").value:  # it is a patch for a Kustomization
        return
    checkout = flux_sources.checkout(plan, spec.child("sourceRef"), spec.text("path"))
    if checkout is None or not os.path.isdir(checkout.path):
        plan.leave("its source is not a folder of this repository", REMOTE_SOURCE)
        plan.entries += _patches_alone(spec.child("patches"))
        return
    folder, extra = checkout.path, list(settings(spec, _SETTINGS))
    components = [entry.text() for entry in spec.child("components").items()]
    if dig(spec.value, "ignoreMissingComponents") is True:
        plan.reads.update(resolve(folder, name) for name in components)
        components = [name for name in components if os.path.exists(resolve(folder, name))]
    extra.append(plan.setting("components", components))
    if (labels := spec.child("commonMetadata", "labels")).value:
        extra.append(label_setting(labels))
    is_overlay = bool(kustomization_file(folder))
    if not is_overlay:
        extra.append(plan.setting("resources", _manifests_under(plan, checkout)))
    plan.variables = _variables(plan)
    render = plan.new_render("overlay" if is_overlay else "folder", folder)
    plan.jobs.append(job := KustomizeJob(plan.repository.charts, render, plan.release.located))
    job.stage_folder(folder, extra)


def _shortened(name: str) -> str:
    if len(name) <= _LONGEST_NAME:
        return name
    return f"{name[: _LONGEST_NAME - 13]}-{sha256(name.encode(errors='replace')).hexdigest()[:12]}"


def _post_rendered(plan: ReleasePlan, job: HelmJob, renderers: list[LocatedValue]) -> RenderJob:
    """Flux's only post-renderer is Kustomize. Of its settings, `images` does not bear on placement."""
    extra: list[LocatedValue] = []
    for renderer in renderers:
        extra += settings(renderer.child("kustomize"), {"patches": "patches"})
        if removed := mapping(renderer.child("kustomize").value).keys() - {"patches", "images"}:
            reason = f"berth does not apply a post-renderer's {show(min(removed))}, which Flux has removed"
            plan.entries.append(Unchecked.at(renderer, reason, NOT_RUN))
    if not extra:
        return job
    patched = KustomizeJob(plan.repository.charts, job.render, plan.release.located)
    patched.stage_chart(job, extra, with_hooks=plan.spec.text("postRenderStrategy") != "nohooks")
    return patched


def _values(plan: ReleasePlan) -> list[Layer]:
    """Follows ChartValuesFromReferences in Flux's pkg/chartutil.

    `values` is merged in before each entry with a targetPath, and once more at the end. Such an entry still wins where
    it writes into a mapping that only `values` had, since Go then shares that mapping between the two.
    """
    inline = [Layer(plan.spec.child("values"))] if plan.spec.child("values").value else []
    layers, winning = list[Layer](), list[Layer]()
    for reference in plan.spec.child("valuesFrom").items():
        path = set_path(reference.text("targetPath"))
        if (data := _data(plan, reference, path)) is None:
            continue
        if not path:
            layers += values_in(data)
            continue
        layer, earlier = Layer(data._replace(value=_typed(data.text(), reference)), path), merged(layers, "").value
        if not all(isinstance(value_at(earlier, path[:length]), dict) for length in range(1, len(path))):
            winning.append(layer)
        layers += [*inline, *winning, layer]
    return [*layers, *inline, *winning]


def _data(plan: ReleasePlan, reference: LocatedValue, path: Path) -> LocatedValue | None:
    """Returns the string that an entry of valuesFrom names. If that is not known and may matter, it is listed."""
    found, key = _config_map(plan, reference), reference.text("valuesKey") or "values.yaml"
    if found and key in mapping(found.child("data").value):
        return found.child("data", key)
    is_known_to_lack = found and dig(reference.value, "optional") is True
    if not is_known_to_lack and (not path or any(heading(str(step)) for step in path)):
        reason = f"the values in {reference.text('kind')} {show(reference.text('name'))} are not known"
        plan.entries.append(Unchecked.at(reference, reason, REMOTE_VALUES))
    return None


def _typed(text: str, reference: LocatedValue) -> object:
    if dig(reference.value, "literal") is True:
        return text
    is_quoted = re.fullmatch(r"""(?s)(['"]).*\1""", text) is not None
    return set_value(text.strip("'\"") if is_quoted else text, as_string=is_quoted)


def _variables(plan: ReleasePlan) -> Variables:
    post_build = plan.spec.child("postBuild")
    config_maps = [_config_map(plan, reference) for reference in post_build.child("substituteFrom").items()]
    sources = [*(found.child("data") for found in config_maps if found), post_build.child("substitute")]
    values = {name: _on_one_line(source.child(name)) for source in sources for name in mapping(source.value)}
    is_run = bool(values) or post_build.text("substituteStrategy") == "Always"
    return Variables(values, complete=is_run and all(config_maps), retype=True)


def _on_one_line(value: LocatedValue) -> LocatedValue:
    return value._replace(value=value.value.replace("\n", "")) if isinstance(value.value, str) else value


def _config_map(plan: ReleasePlan, reference: LocatedValue) -> LocatedValue | None:
    """A Secret is never read, even if it is in the repository."""
    return plan.referred(reference) if reference.text("kind") == "ConfigMap" else None


def _patches_alone(entries: LocatedValue) -> Iterator[InputEntry]:
    for entry in entries.items():
        with suppress(ParseError):  # what it belongs to is reported as unchecked
            for document in entry.child("patch").parsed():
                yield from patches.alone(document)


def _manifests_under(plan: ReleasePlan, checkout: Checkout) -> list[str]:
    """Returns what Flux lists in the kustomization that it writes for a folder that has none."""
    workspace, folder = plan.workspace, checkout.path
    plan.reads.add(folder)
    rules = {os.path.dirname(checkout.root): IgnoreRules().with_patterns(checkout.root, _ALWAYS_IGNORED)}
    projects: dict[str, str] = {}  # for each folder, the outermost chart or kustomization that holds it

    def visit(inner: str) -> None:
        above = os.path.dirname(inner)
        rules[inner] = rules[above].with_file(inner, ".sourceignore")
        is_project = inner != folder and is_inside(inner, folder) and (kustomization_file(inner) or is_chart(inner))
        projects[inner] = projects.get(above) or (inner if is_project else "")

    listed = []
    for path in (os.path.join(folder, inside) for inside in globs.files_under(workspace, folder)):
        if not path.endswith((".yaml", ".yml", "Kustomization")) or workspace.is_excluded(path):
            continue
        parent = os.path.dirname(path)
        for inner in reversed([above for above in ancestors(parent) if is_inside(above, checkout.root)]):
            if inner not in rules:
                visit(inner)
        if rules[parent].matches(path, is_folder=False):
            continue
        if project := projects[parent]:
            listed += [project] if kustomization_file(project) else []
        elif workspace.refusal(path) or looks_like_manifest(path):
            listed.append(path)
    return list(dict.fromkeys(listed))
