"""Every command on a cluster that is 88% full, at 100 and 1,000 nodes: ten times the size may cost twelve times."""

import argparse
import json
import subprocess
import sys
import tempfile
from pathlib import Path

from bench.explain import BERTH, LOADS, row, run

SIZES = (100, 1000)


def commands(folder):
    return {
        "explain": ["explain", folder / "new.json"],
        "pending": ["pending", "-A"],
        "audit": ["audit"],
        "check --cluster": ["check", folder / "manifests"],
        "drain": ["drain"],
        "drain --rolling": ["drain", "--rolling"],
        "outage": ["outage"],
        "capacity": ["capacity", "--format", "json"],
    }


def generated(generator, folder):
    """Returns a folder for each size, with cluster.json, manifests/ and new.json."""
    folders = [folder / str(nodes) for nodes in SIZES]
    for nodes, target in zip(SIZES, folders, strict=True):
        subprocess.run([sys.executable, generator, str(nodes), target], check=True)
    return folders


def measure(folders):
    small, large = (
        {name: run([*BERTH, *command, "--cluster", at / "cluster.json"]) for name, command in commands(at).items()}
        for at in folders
    )
    loads = float(run([sys.executable, "-c", LOADS, folders[1] / "cluster.json"]).output)
    print("\n| Measure | Target | Measured | |\n|---|---|---|---|")
    for name, ran in large.items():
        time, memory = ran.seconds / small[name].seconds, ran.megabytes / small[name].megabytes
        measured = f"{time:.1f}x the time, {memory:.1f}x the memory ({ran.seconds:.1f} s, {ran.megabytes:.0f} MB)"
        row(f"`{name}`, to a tenth of the cluster", "at most 12x", measured, max(time, memory) <= 12)
    memory = large["check --cluster"].megabytes / large["audit"].megabytes
    row("Memory of `check --cluster`, to `audit`", "at most 1.3x", f"{memory:.2f}x", memory <= 1.3)
    for name in ("drain", "drain --rolling"):
        ratio = large[name].seconds / loads
        row(f"`{name}`, to `json.loads` ({loads:.1f} s)", "at most 10x", f"{ratio:.1f}x", ratio <= 10)
    ratio = large["capacity"].seconds / large["drain --rolling"].seconds
    row("`capacity`, to `drain --rolling`", "at most 1x", f"{ratio:.2f}x", ratio <= 1)
    plan = json.loads(large["capacity"].output)
    above, why = plan["needed"] / plan["atLeast"] - 1, any("above the lower bound" in note for note in plan["notes"])
    row("Its nodes above its lower bound", "5%, or it says why", f"{above:.1%}", above <= 0.05 or why)


def generator_argument(description):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("generator", type=Path, help="a program that takes NODES and FOLDER, and writes the cluster")
    generator = parser.parse_args().generator
    if not generator.is_file():
        print(f"Not measured: {generator} does not exist. Name a generator with GENERATOR=FILE.")
        raise SystemExit(0)
    return generator


def main():
    generator = generator_argument(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        measure(generated(generator, Path(folder)))


if __name__ == "__main__":
    main()
