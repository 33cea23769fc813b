"""Runs the manual's console examples.

`...` on a line of its own stands for any lines, and within a line for any text. Output that is shortened in either way
may also stop early.
"""

import os
import re
import shutil
import subprocess
import sys

from tests.support.process import ROOT, tool

PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md"), ROOT / "deploy/helm/berth/README.md"])
_NEXT = "\x1e"  # printed before each command


def blocks(path):
    """Yields each console block of a page, after its line number."""
    text = path.read_text()
    for found in re.finditer(r"(?ms)^```console\n(.*?)^```", text):
        yield text.count("\n", 0, found.start()) + 1, found[1]


def examples(block):
    """Returns each command with the output that is shown for it."""
    assert block.startswith("$ ")
    return [tuple(part.split("\n", 1)) for part in re.split(r"(?m)^\$ ", block)[1:]]


def needs_a_cluster(block):
    return re.match(r"\$ (helm|kubectl (?!berth))", block) is not None


def matches(shown, printed):
    lines = [*shown.rstrip("\n").splitlines(), *(["..."] if "..." in shown else [])]
    parts = (r"(?:.*\n)*" if line.strip() == "..." else re.escape(line + "\n") for line in lines)
    return re.fullmatch("".join(parts).replace(re.escape("..."), ".*"), printed) is not None


def checkout(folder):
    """Copies in what the examples use of a checkout."""
    for name in ("examples", "deploy"):
        shutil.copytree(ROOT / name, folder / name)


def run(commands, folder, kubeconfig=os.devnull):
    """Runs the commands in one shell, and returns what each printed."""
    programs = [os.path.dirname(program) for program in (sys.executable, tool("kubectl"), tool("helm"))]
    path = os.pathsep.join([*programs, os.defpath])
    done = subprocess.run(
        ["sh", "-c", "".join(f"printf '{_NEXT}'\n{command}\n" for command in commands)],
        cwd=folder,
        env={**os.environ, "PATH": path, "HOME": str(folder), "KUBECONFIG": str(kubeconfig)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    return done.stdout.split(_NEXT)[1:]
