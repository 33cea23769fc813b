"""A generated repository of charts and overlays, and the bare helm and kustomize calls that render it."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from bench.manifests import app
from tests.support.process import tool
from webhook.render.options import cores

FAULTY_ONE_IN = 10  # each costs berth a search for its line
_OVERLAYS_OF_A_BASE = 4

_PLACEMENT = """\
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      containers:
"""
_LABELS = '{{- define "labels" -}}\napp.kubernetes.io/instance: {{ .Release.Name }}\n{{- end }}\n'
_PATCH = """\
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
spec:
  template:
    spec:
      tolerations:
        - {{key: {key}, operator: {operator}}}
"""
_OPERATION = """\
  - target: {{kind: Deployment}}
    patch: |-
      - op: add
        path: /spec/template/spec/tolerations
        value: [{{key: {key}, operator: {operator}}}]
"""


def repository(folder: Path, charts: int, overlays: int) -> list[list[str]]:
    """Returns the commands. A chart has its defaults and one values file. Half of the overlays have a patch file."""
    commands = []
    for index in range(charts):
        chart = folder / f"charts/chart-{index}"
        # The apps with an even number have no placement of their own, and `{{` is no template in their alerts.
        deployment, *others = app(2 * index).replace("{{ $labels.pod }}", "it").split("---\n")
        deployment = deployment.replace("      containers:\n", _PLACEMENT)
        deployment = deployment.replace("  labels:\n", '  labels:\n    {{- include "labels" . | nindent 4 }}\n', 1)
        _write(chart / "Chart.yaml", f"apiVersion: v2\nname: chart-{index}\nversion: 1.0.0\n")
        _write(chart / "values.yaml", "tolerations: []\n" + "".join(f"# Setting {i}.\ns{i}: {i}\n" for i in range(100)))
        _write(chart / "values-prod.yaml", f"tolerations:\n  - key: prod\n    operator: {_operator(index)}\n")
        _write(chart / "templates/_helpers.tpl", _LABELS)
        for i, text in enumerate((deployment, *others)):
            _write(chart / f"templates/{i}.yaml", text)
        template = [tool("helm"), "template", str(chart)]
        commands += [template, [*template, "--values", str(chart / "values-prod.yaml")]]
    for index in range(overlays):
        base, number = folder / f"apps/app-{index // _OVERLAYS_OF_A_BASE}/base", index % _OVERLAYS_OF_A_BASE
        text = app(index // _OVERLAYS_OF_A_BASE * 2)
        _write(base / "app.yaml", text)
        _write(base / "kustomization.yaml", "resources: [app.yaml]\n")
        overlay, fields = base.with_name(f"env-{number}"), {"key": f"env-{number}", "operator": _operator(index)}
        if index // _OVERLAYS_OF_A_BASE % 2:
            patch = _OPERATION.format(**fields)
        else:
            patch = "  - path: patch.yaml\n    target: {kind: Deployment}\n"
            _write(overlay / "patch.yaml", _PATCH.format(name="any", **fields))
        _write(overlay / "kustomization.yaml", f"namespace: env-{number}\nresources: [../base]\npatches:\n{patch}")
        commands.append([tool("kustomize"), "build", str(overlay)])
    return commands


def planted(charts: int, overlays: int) -> int:
    return len(range(1, charts, FAULTY_ONE_IN)) + len(range(1, overlays, FAULTY_ONE_IN))


def run_bare(commands: list[list[str]]) -> float:
    """As many at once as berth runs."""
    start = time.perf_counter()
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(lambda command: subprocess.run(command, stdout=subprocess.DEVNULL, check=True), commands))
    return time.perf_counter() - start


def _operator(index: int) -> str:
    return "exists" if index % FAULTY_ONE_IN == 1 else "Exists"


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
