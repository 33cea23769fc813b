"""Runs `helm template`."""

import json
import os
import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from webhook.manifests.boundary import is_inside
from webhook.manifests.reader import Document
from webhook.model.labels import UNNAMED_RELEASE
from webhook.model.versions import Version
from webhook.render import programs
from webhook.render.binding import ClusterApis
from webhook.render.entries import NOT_RENDERED
from webhook.render.errors import RenderError
from webhook.render.helm import messages
from webhook.render.helm.capabilities import builtin_api_versions
from webhook.render.helm.chart import Chart
from webhook.render.jobs import objects_of
from webhook.render.limits import TimeLimit
from webhook.render.workspace import Workspace

_DEFAULT_VERSION = Version(34)
_API_VERSION = re.compile(r"[\w./-]{1,200}").fullmatch
_SKIP_SCHEMA = "--skip-schema-validation"  # a schema's $ref may be a URL, which helm would fetch


class HelmFlags(NamedTuple):
    """What a release tells helm about the cluster, and which parts of the chart it wants."""

    kube_version: str = ""
    api_versions: tuple[str, ...] = ()
    asks_cluster: bool = True  # so that the cluster's API versions and kinds count too
    switches: tuple[str, ...] = ()


class ChartRelease(NamedTuple):
    """A chart, with all that helm is told about installing it except its values."""

    chart: Chart
    name: str = UNNAMED_RELEASE
    namespace: str = ""
    own_defaults: bool = True  # Flux's valuesFiles take the place of values.yaml
    flags: HelmFlags = HelmFlags()
    cluster: ClusterApis | None = None  # None means that of the workspace


def template(
    workspace: Workspace,
    release: ChartRelease,
    values: Any,
    time_limit: TimeLimit,
    edited: Mapping[str, str] | None = None,
) -> tuple[list[Document], str]:
    """Returns the objects, and the text that they came in. `edited` has other text for some of the templates."""
    program, chart = workspace.require("helm"), release.chart
    with programs.scratch_folder() as scratch:
        folder = chart.folder
        if edited or not release.own_defaults or chart.needs_copy:
            folder = _copy(release, edited or {}, os.path.join(scratch, "chart"), time_limit)
        # One file of our own, since helm would fetch a name that is a URL, and split one at its commas.
        with open(values_file := os.path.join(scratch, "values.json"), "w", encoding="utf-8", errors="replace") as file:
            file.write(json.dumps(values, ensure_ascii=False))
        flags = [_SKIP_SCHEMA, f"--values={values_file}", *_cluster_flags(workspace, release)]
        flags.append(f"--namespace={release.namespace or workspace.options.namespace or 'default'}")
        command = [program, "template", *flags, "--", release.name, folder]
        try:
            output = programs.run(command, programs.offline_environment(scratch), scratch, time_limit)
        except programs.ProgramError as error:
            if f"unknown flag: {_SKIP_SCHEMA}" in str(error):
                raise RenderError("helm is too old; 3.16 or later is needed", NOT_RENDERED) from None
            raise RenderError(messages.reason(str(error), chart, values)) from None
    return list(objects_of(output, time_limit)), output


def _cluster_flags(workspace: Workspace, release: ChartRelease) -> list[str]:
    flags, cluster = release.flags, release.cluster or workspace.cluster
    version = workspace.options.policy.scheduling.kubernetes_version or cluster.version or _DEFAULT_VERSION
    api_versions = set(flags.api_versions)
    if flags.asks_cluster:
        api_versions |= {*builtin_api_versions(version.minor), *cluster.api_versions}
    names = sorted(filter(_API_VERSION, api_versions))
    # The system limits the length of one argument, and a cluster may have thousands of kinds.
    lists = [f"--api-versions={','.join(names[i : i + 500])}" for i in range(0, len(names), 500)]
    return [f"--kube-version={flags.kube_version or version}", *lists, *flags.switches]


def _copy(release: ChartRelease, edited: Mapping[str, str], target: str, time_limit: TimeLimit) -> str:
    texts = dict(edited)
    if not release.own_defaults:
        texts[os.path.join(release.chart.folder, "values.yaml")] = ""
    copies = release.chart.copy_to(target, time_limit)
    for path, text in texts.items():
        innermost = max((folder for folder, _ in copies if is_inside(path, folder)), key=len)
        for copy in (copy for folder, copy in copies if folder == innermost):
            with open(copy + path.removeprefix(innermost), "w", encoding="utf-8") as file:
                file.write(text)
    return target
