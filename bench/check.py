"""`berth check` beside conftest, on the same files in one interleaved run: `python -m bench.check`.

berth runs all of its rules; conftest runs two (peers/conftest.rego). Each time is that of a whole command, and
each memory figure the peak of its largest process.
"""

import argparse
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

from tests.support.process import ROOT, tool

# Names, images, ports and settings differ from app to app, as in a real repository: berth parses a repeated row once.
_APP = """\
# {name}: owned by team-{team}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {name}
  namespace: team-{team}
  labels:
    app.kubernetes.io/name: {name}
    app.kubernetes.io/version: "{version}"
  annotations:
    example.com/commit: {digest:040x}
spec:
  replicas: {replicas}
  selector:
    matchLabels:
      app.kubernetes.io/name: {name}
  template:
    metadata:
      labels:
        app.kubernetes.io/name: {name}
        app.kubernetes.io/version: "{version}"
    spec:
      serviceAccountName: {name}
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - key: dedicated
          value: team-{team}
          effect: NoSchedule
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - key: kubernetes.io/arch
                    operator: In
                    values: [amd64, arm64]
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: topology.kubernetes.io/zone
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: {name}
{fault}      containers:
        - name: {name}
          image: registry.example.com/team-{team}/{name}:{version}
          args: ["--port={port}", "--log-format=json"]
          ports:
            - name: http
              containerPort: {port}
          env:
{env}          resources:
            requests:
              cpu: {cpu}m
              memory: {memory}Mi
            limits:
              memory: {memory}Mi
          readinessProbe:
            httpGet:
              path: /ready
              port: http
---
apiVersion: v1
kind: Service
metadata:
  name: {name}
  namespace: team-{team}
spec:
  selector:
    app.kubernetes.io/name: {name}
  ports:
    - name: http
      port: 80
      targetPort: {port}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {name}
  namespace: team-{team}
data:
  settings.ini: |
    [server]
    name = {name}
    port = {port}
    workers = {replicas}
"""
_FAULT = "              namespaceSelector: {}\n"
_ANCHORED = "  labels:\n", "  labels: &labels\n"  # an anchor is enough to send a document to libyaml
_FAULTY_ONE_IN = 50


class Run(NamedTuple):
    seconds: float
    megabytes: float


def app(index: int) -> str:
    draw = random.Random(index)
    settings = [(draw.randrange(200), draw.getrandbits(32)) for _ in range(4)]
    return _APP.format(
        name=f"app-{index}",
        team=draw.randrange(40),
        version=f"{draw.randrange(5)}.{draw.randrange(30)}.{draw.randrange(10)}",
        digest=draw.getrandbits(160),
        replicas=draw.randint(1, 3),
        port=draw.randint(3000, 9999),
        cpu=draw.randrange(50, 2000, 50),
        memory=draw.randrange(64, 4096, 64),
        env="".join(
            f'            - name: SETTING_{key}\n              value: "{value:x}"\n' for key, value in settings
        ),
        fault=_FAULT if index % _FAULTY_ONE_IN == 1 else "",
    )


def repository(folder: Path, apps: int, *, anchors: bool = False) -> Path:
    for index in range(apps):
        path = folder / f"group-{index // 100}" / f"app-{index}.yaml"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(app(index).replace(*_ANCHORED, 1) if anchors else app(index))
    return folder


def measure(program: str, path: Path, apps: int, scratch: Path) -> Run:
    """Fails unless the program read everything and found exactly the planted faults."""
    command = {
        "berth": [str(Path(sys.executable).with_name("berth")), "check", "--format", "json"],
        "conftest": [tool("conftest"), "test", "--output", "json", "-p", str(ROOT / "bench/peers/conftest.rego")],
    }[program]
    with open(scratch / "output", "w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen([*command, str(path)], stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        report = json.load(output)
    found = len(report["findings"]) if program == "berth" else sum(len(file.get("failures", ())) for file in report)
    planted = len(range(1, apps, _FAULTY_ONE_IN))
    if (found, process.returncode) != (planted, int(planted > 0)) or (
        program == "berth" and report["objects"] != 3 * apps
    ):
        sys.exit(f"{program} on {path.name}: {found} findings and exit status {process.returncode}; planted {planted}")
    return Run(seconds, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10))


def compare(
    first: tuple[str, Path, int], second: tuple[str, Path, int], rounds: int, scratch: Path
) -> tuple[Run, Run, float]:
    """The median run of each, and the median of the rounds' ratios of the second's time to the first's."""
    print(f"{first[0]} on {first[1].name}, {second[0]} on {second[1].name}", file=sys.stderr)
    pairs = [(measure(*first, scratch), measure(*second, scratch)) for _ in range(rounds)]
    one, other = (Run(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*pairs, strict=True))
    return one, other, statistics.median(b.seconds / a.seconds for a, b in pairs)


def verdict(met: bool) -> str:
    return "met" if met else "missed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    files, rounds = args.files, args.rounds
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        many, small, stream = repository(scratch / "many", files), scratch / "small.yaml", scratch / "stream.yaml"
        small.write_text(app(0))
        with stream.open("w") as file:  # a child's peak memory starts from ours, so hold little
            file.writelines("---\n" + app(index) for index in range(files))
        subprocess.run([sys.executable, "-m", "compileall", "-q", ROOT / "webhook"], check=True)  # as pip does
        rows = ["| Input | berth | conftest | Times as fast | Target | Aim |", "|---|---|---|---|---|---|"]
        for label, path, apps, times, target, aim in (
            (f"{files:,} files", many, files, rounds, 6, 15),
            (
                f"{files:,} files, each with an anchor",
                repository(scratch / "anchors", files, anchors=True),
                files,
                rounds,
                6,
                15,
            ),
            (f"One file of {stream.stat().st_size / 1e6:.1f} MB", stream, files, rounds, 0, 0),
            ("One small file", small, 1, rounds * 8, 0.4, 1),
        ):
            ours, theirs, ratio = compare(("berth", path, apps), ("conftest", path, apps), times, scratch)
            costs = [f"{run.seconds:.3f} s, {run.megabytes:.0f} MB" for run in (ours, theirs)]
            goals = [f"{goal}: {verdict(ratio >= goal)}" if goal else "none" for goal in (target, aim)]
            rows.append(f"| {' | '.join([label, *costs, f'{ratio:.2f}', *goals])} |")
        tenfold = repository(scratch / "tenfold", files * 10)
        one, ten, ratio = compare(("berth", many, files), ("berth", tenfold, files * 10), rounds, scratch)
    growth = ten.megabytes / one.megabytes
    flat = verdict(growth <= 1.5)
    rows += [
        "",
        f"| Ten times the input | {files:,} files | {files * 10:,} files | Ratio | Target |",
        "|---|---|---|---|---|",
        f"| Time | {one.seconds:.2f} s | {ten.seconds:.2f} s | {ratio:.1f} | at most 11: {verdict(ratio <= 11)} |",
        f"| Peak memory | {one.megabytes:.0f} MB | {ten.megabytes:.0f} MB | {growth:.2f} | at most 1.5: {flat} |",
    ]
    print("\n".join(rows))


if __name__ == "__main__":
    main()
