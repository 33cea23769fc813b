"""Times a check of charts and overlays against the bare helm and kustomize calls, and `--base` against a full check.

`make bench` runs it as part of bench.check. By itself: python -m bench.rendering [ROUNDS]
"""

import json
import os
import resource
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import NamedTuple

from bench.manifests import app
from tests.support.process import tool
from webhook.render.options import cores

FAULTY_ONE_IN = 10  # each costs berth a search for its line
_CHARTS, _OVERLAYS, _OVERLAYS_OF_A_BASE = 50, 200, 4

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


class _Cost(NamedTuple):
    seconds: float
    cpu: float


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


def compare(rounds: int, scratch: Path) -> list[str]:
    """Returns a table. CPU time includes that of helm, kustomize and git, and suffers less from a busy machine."""
    return [
        "| Input | Measured | Against | Ratio of time | Ratio of CPU time | Target |",
        "|---|---|---|---|---|---|",
        _against_bare_calls(rounds, scratch / "gitops"),
        _against_full_check(rounds, scratch / "overlays"),
    ]


def _against_bare_calls(rounds: int, folder: Path) -> str:
    print("berth and the bare calls on charts and overlays", file=sys.stderr)
    commands, faults = repository(folder, _CHARTS, _OVERLAYS), planted(_CHARTS, _OVERLAYS)
    pairs = [(_timed(partial(_check, folder, faults)), _timed(partial(_run_bare, commands))) for _ in range(rounds)]
    label = f"{_CHARTS} charts and {_OVERLAYS} overlays with {faults} faults, against {len(commands)} bare calls"
    return _row(label, pairs, 1.3)


def _against_full_check(rounds: int, folder: Path) -> str:
    """The change brings a fault and another number of replicas, so both sides are rendered, traced and compared."""
    print("berth with and without --base", file=sys.stderr)
    repository(folder, 0, _OVERLAYS)
    identity = ["-c", "user.name=Bench", "-c", "user.email=bench@example.com", "-c", "commit.gpgsign=false"]
    for arguments in (["init", "-q"], ["add", "."], ["commit", "-qm", "The base"]):
        subprocess.run(["git", *identity, *arguments], cwd=folder, check=True)
    patch = folder / "apps/app-0/env-0/patch.yaml"
    patch.write_text(patch.read_text().replace("Exists", "exists").replace("\nspec:\n", "\nspec:\n  replicas: 7\n"))
    faults = planted(0, _OVERLAYS) + 1
    pairs = [
        (_timed(partial(_check, folder, 1, "--base", "HEAD")), _timed(partial(_check, folder, faults)))
        for _ in range(rounds)
    ]
    return _row(f"`--base` after a change to one of {_OVERLAYS} overlays, against a full check", pairs, 0.1)


def _check(folder: Path, faults: int, *arguments: str) -> None:
    """Fails unless berth rendered everything and found exactly the planted faults, each at a line."""
    command = [str(Path(sys.executable).with_name("berth")), "check", "--format", "json", ".", *arguments]
    environment = {**os.environ, "PATH": os.path.dirname(tool("helm")) + os.pathsep + os.environ["PATH"]}
    done = subprocess.run(command, cwd=folder, capture_output=True, env=environment)
    report = json.loads(done.stdout)
    found = sum(finding["line"] > 0 for finding in report["findings"])
    if (found, done.returncode, report["unchecked"]) != (faults, 1, []):
        sys.exit(f"berth on {folder.name}: {found} findings, status {done.returncode}, {report['unchecked']}")


def _run_bare(commands: list[list[str]]) -> None:
    """Runs as many at once as berth does."""
    with ThreadPoolExecutor(cores()) as pool:
        list(pool.map(lambda command: subprocess.run(command, stdout=subprocess.DEVNULL, check=True), commands))


def _timed(work: Callable[[], None]) -> _Cost:
    start, before = time.perf_counter(), resource.getrusage(resource.RUSAGE_CHILDREN)
    work()
    seconds, after = time.perf_counter() - start, resource.getrusage(resource.RUSAGE_CHILDREN)
    return _Cost(seconds, after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime)


def _row(label: str, pairs: list[tuple[_Cost, _Cost]], target: float) -> str:
    """Gives the median cost of each side, and the median of the rounds' ratios."""
    medians = (_Cost(*map(statistics.median, zip(*costs, strict=True))) for costs in zip(*pairs, strict=True))
    cells = [f"{cost.seconds:.2f} s, {cost.cpu:.2f} s of CPU" for cost in medians]
    ratios = [statistics.median(ours[i] / theirs[i] for ours, theirs in pairs) for i in (0, 1)]
    cells += [*(f"{ratio:.3f}" for ratio in ratios), f"at most {target}: {'met' if ratios[0] <= target else 'missed'}"]
    return f"| {' | '.join([label, *cells])} |"


def _operator(index: int) -> str:
    return "exists" if index % FAULTY_ONE_IN == 1 else "Exists"


def _write(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        print("\n".join(compare(int(sys.argv[1]) if sys.argv[1:] else 3, Path(temporary))))
