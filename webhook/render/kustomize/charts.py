"""An entry of `helmCharts`, as Kustomize's HelmChartInflationGenerator reads it.

Kustomize would download the chart and run helm itself, so berth renders the chart beforehand and stages its output.
"""

import os
from typing import Any, NamedTuple

from webhook.model.labels import UNNAMED_RELEASE
from webhook.model.paths import dig, show, text
from webhook.render.entries import REMOTE_CHART, InputEntry, Render, Unchecked, Values
from webhook.render.errors import RenderError
from webhook.render.helm.chart import ChartLoader, is_chart
from webhook.render.helm.job import HelmJob
from webhook.render.helm.template import ChartRelease, HelmFlags
from webhook.render.kustomize.fields import KustomizationFields
from webhook.render.layers import Layer, merged
from webhook.render.located import LocatedValue
from webhook.render.remote.addresses import Address, chart_address
from webhook.render.remote.cache import FILE_NAME
from webhook.render.workspace import resolve

_SWITCHES = {"includecrds": "--include-crds", "skiptests": "--skip-tests", "skiphooks": "--no-hooks"}


class InflatedChart(NamedTuple):
    job: HelmJob | None
    entries: list[InputEntry]  # what there is to say instead, if there is no job
    values_files: list[str]
    reads: list[str]


def inflated_chart(
    loader: ChartLoader,
    render: Render,
    kustomization: KustomizationFields,
    entry: LocatedValue,
    namespace: str,
    given: HelmFlags | None,
) -> InflatedChart:
    """`namespace` is the nearest kustomization's. `given` has what Argo CD tells Helm. Raises RenderError."""
    fields, workspace = KustomizationFields(kustomization.folder, entry), loader.workspace
    name, version, repository = (str(fields.get(key) or "") for key in ("name", "version", "repo"))
    home = resolve(fields.folder, text(dig(kustomization.get("helmglobals"), "chartHome")) or "charts")
    folders = [resolve(home, f"{name}-{version}/{name}"), resolve(home, name)]
    folder, advice = next(filter(is_chart, folders), ""), ""
    # Kustomize once kept every version in the same folder, so that one counts if it has the right version.
    if folder == folders[1] and repository and version and loader.load(folder).metadata.text("version") != version:
        folder = ""
    if not folder and repository:
        address = chart_address(repository, name, version or (">0.0.0-0" if fields.get("devel") is True else ""))
        folder, advice = workspace.cache.find(address)[1], f"; {address.advice}"
    files: list[str] = []
    try:
        layers = _values(loader, fields, folder, files)
    except RenderError as error:  # the rest of the kustomization can still be built
        return InflatedChart(None, [error.unchecked(entry, f"the chart {name}")], files, folders)
    if not folder:
        gap = Unchecked.at(entry, f"the chart {name} is not in this repository{advice}", REMOTE_CHART)
        return InflatedChart(
            None, [gap, Values(merged(layers, render.file), "Values", name, render=render)], files, folders
        )
    own = tuple(item.text() for item in fields.items("apiversions"))
    flags = HelmFlags(
        (given and given.kube_version) or text(fields.get("kubeversion")),
        own if given is None else given.api_versions,
        asks_cluster=given is not None and given.asks_cluster,
        switches=tuple(switch for key, switch in _SWITCHES.items() if fields.get(key) is True),
    )
    release_name = text(fields.get("nametemplate")) or text(fields.get("releasename"))
    release_name = release_name if release_name and "{{" not in release_name else UNNAMED_RELEASE
    release = ChartRelease(loader.load(folder), release_name, text(fields.get("namespace")) or namespace, flags=flags)
    return InflatedChart(HelmJob(workspace, release, layers, render, entry), [], files, folders)


def _values(loader: ChartLoader, fields: KustomizationFields, chart: str, files: list[str]) -> list[Layer]:
    """Returns the layers, and adds their files to `files`. `valuesMerge` says how `valuesInline` meets `valuesFile`."""
    workspace, how = loader.workspace, fields.get("valuesmerge") or "override"
    if how not in ("override", "merge", "replace"):
        raise RenderError("valuesMerge must be override, merge or replace")

    def read(entry: LocatedValue) -> list[Layer]:
        if entry.text().startswith(("https://", "http://")):
            if not (found := workspace.cache.find(address := Address("file", entry.text()))[1]):
                raise RenderError(f"{address} is not in this repository; {address.advice}", REMOTE_CHART)
            return list(map(Layer, workspace.documents(os.path.join(found, FILE_NAME))))
        path = resolve(fields.folder, entry.text())
        if not chart and not os.path.exists(path):  # it may lie with the chart
            return []
        if not workspace.refusal(path) and not os.path.isfile(path):
            raise RenderError(f"the values file {show(entry.text())} is missing")
        files.append(path)
        return list(map(Layer, workspace.documents(path)))

    named, inline = fields.field("valuesfile"), fields.field("valuesinline")
    layers = read(named) if named and named.value else []
    if inline and inline.value:
        if how == "merge" and not layers and os.path.isfile(defaults := os.path.join(chart, "values.yaml")) and chart:
            layers = list(map(Layer, workspace.documents(defaults)))
        if how == "replace":
            layers = [Layer(inline)]
        else:
            losing, winning = (layers, [Layer(inline)]) if how == "override" else ([Layer(inline)], layers)
            together = merged([*losing, *winning], inline.locate().file)
            layers = [Layer(together._replace(value=_without_nulls(together.value, merged(winning, "").value)))]
    return layers + [layer for entry in fields.items("additionalvaluesfiles") for layer in read(entry)]


def _without_nulls(value: Any, winning: Any) -> Any:
    """Kustomize removes a key that the winning side sets to null, so that Helm keeps the chart's default."""
    if not (isinstance(value, dict) and isinstance(winning, dict)):
        return value
    kept = [key for key in value if key not in winning or winning[key] is not None]
    return {key: _without_nulls(value[key], winning.get(key)) for key in kept}
