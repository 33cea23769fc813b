"""`berth check` beside conftest, and beside helm and kustomize, in one interleaved run: `python -m bench.check`.

berth runs all of its rules; conftest runs two (peers/conftest.rego). Each time is that of a whole command, and
each memory figure the peak of its largest process.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from itertools import cycle
from pathlib import Path
from typing import Any, NamedTuple

from bench import rendering
from bench.manifests import FAULTY_ONE_IN, OBJECTS_IN_A_FILE, app, repository
from tests.support.process import ROOT, tool

_REAL_FILES = 1000
_BERTH = [str(Path(sys.executable).with_name("berth")), "check", "--format", "json"]


class Run(NamedTuple):
    seconds: float
    megabytes: float


def run(program: str, path: Path, scratch: Path) -> tuple[Run, int, Any]:
    """Returns the cost, the exit status and the report."""
    command = {
        "berth": _BERTH,
        "conftest": [tool("conftest"), "test", "--output", "json", "-p", str(ROOT / "bench/peers/conftest.rego")],
    }[program]
    with open(scratch / "output", "w+") as output:
        start = time.perf_counter()
        process = subprocess.Popen([*command, str(path)], stdout=output)
        _, status, usage = os.wait4(process.pid, 0)
        seconds = time.perf_counter() - start
        process.returncode = os.waitstatus_to_exitcode(status)
        output.seek(0)
        cost = Run(seconds, usage.ru_maxrss / (1 << 20 if sys.platform == "darwin" else 1 << 10))
        return cost, process.returncode, json.load(output)


def measure(program: str, path: Path, apps: int, scratch: Path) -> Run:
    """Fails unless the program read everything and found exactly the planted faults."""
    cost, status, report = run(program, path, scratch)
    found = len(report["findings"]) if program == "berth" else sum(len(file.get("failures", ())) for file in report)
    planted = len(range(1, apps, FAULTY_ONE_IN))
    if (found, status) != (planted, int(planted > 0)) or (
        program == "berth" and report["objects"] != OBJECTS_IN_A_FILE * apps
    ):
        sys.exit(f"{program} on {path.name}: {found} findings and exit status {status}; planted {planted}")
    return cost


def compare(
    first: tuple[str, Path, int], second: tuple[str, Path, int], rounds: int, scratch: Path
) -> tuple[Run, Run, float]:
    print(f"{first[0]} on {first[1].name}, {second[0]} on {second[1].name}", file=sys.stderr)
    return medians([(measure(*first, scratch), measure(*second, scratch)) for _ in range(rounds)])


def medians(pairs: list[tuple[Run, Run]]) -> tuple[Run, Run, float]:
    """Returns the median run of each side, and the median of the rounds' ratios of the second's time to the first's."""
    base, other = (Run(*map(statistics.median, zip(*runs, strict=True))) for runs in zip(*pairs, strict=True))
    return base, other, statistics.median(b.seconds / a.seconds for a, b in pairs)


def compare_real(source: Path, rounds: int, scratch: Path) -> str:
    """Repeats a folder's manifests to 1,000 files. Fails unless both programs read all of them."""
    print(f"berth and conftest on {_REAL_FILES:,} files from {source}", file=sys.stderr)
    found = sorted(path for path in source.rglob("*") if path.suffix in (".yaml", ".yml", ".json") and path.is_file())
    if not found:
        sys.exit(f"{source} holds no manifests")
    for index, path in zip(range(_REAL_FILES), cycle(found)):
        target = scratch / "real" / str(index // len(found)) / path.relative_to(source)
        target.parent.mkdir(parents=True, exist_ok=True)
        shutil.copyfile(path, target)
    pairs = []
    for _ in range(rounds):
        ours, _, report = run("berth", scratch / "real", scratch)
        theirs, _, results = run("conftest", scratch / "real", scratch)
        read = report["files"], len({result["filename"] for result in results})
        if read != (_REAL_FILES, _REAL_FILES) or report["unreadable"]:
            sys.exit(f"of {_REAL_FILES} files, berth and conftest read {read}; {report['unreadable'][:3]}")
        pairs.append((ours, theirs))
    return row(f"{_REAL_FILES:,} real files ({len(found):,} distinct)", *medians(pairs), 7, 0)


def row(label: str, ours: Run, theirs: Run, ratio: float, target: float, aim: float) -> str:
    costs = [f"{cost.seconds:.3f} s, {cost.megabytes:.0f} MB" for cost in (ours, theirs)]
    goals = [f"{goal}: {verdict(ratio >= goal)}" if goal else "none" for goal in (target, aim)]
    return f"| {' | '.join([label, *costs, f'{ratio:.2f}', *goals])} |"


def verdict(met: bool) -> str:
    return "met" if met else "missed"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--files", type=int, default=2000)
    parser.add_argument("--rounds", type=int, default=5)
    real = "a folder of real manifests to measure too; default: $BERTH_BENCH_MANIFESTS"
    parser.add_argument("--real", metavar="DIR", default=os.environ.get("BERTH_BENCH_MANIFESTS"), help=real)
    args = parser.parse_args()
    os.environ["KUBECONFIG"] = os.devnull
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
            (f"{files:,} files", many, files, rounds, 7, 15),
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
            rows.append(
                row(label, *compare(("berth", path, apps), ("conftest", path, apps), times, scratch), target, aim)
            )
        if args.real:
            rows.append(compare_real(Path(args.real), rounds * 3, scratch))
        tenfold = repository(scratch / "tenfold", files * 10)
        base, ten, ratio = compare(("berth", many, files), ("berth", tenfold, files * 10), rounds, scratch)
        rendered = rendering.compare(rounds, scratch)
    growth = ten.megabytes / base.megabytes
    flat = verdict(growth <= 1.5)
    rows += [
        "",
        f"| Ten times the input | {files:,} files | {files * 10:,} files | Ratio | Target |",
        "|---|---|---|---|---|",
        f"| Time | {base.seconds:.2f} s | {ten.seconds:.2f} s | {ratio:.1f} | at most 11: {verdict(ratio <= 11)} |",
        f"| Peak memory | {base.megabytes:.0f} MB | {ten.megabytes:.0f} MB | {growth:.2f} | at most 1.5: {flat} |",
        "",
        *rendered,
    ]
    print("\n".join(rows))


if __name__ == "__main__":
    main()
