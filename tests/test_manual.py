"""Every console example in the README and in docs/ prints what it shows.

A block's commands run in one shell, in a folder that holds a copy of examples/. `...` on a line of its own stands for
any lines, and within a line for any text. Output that is shortened in either way may also stop early.
"""

import os
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.process import ROOT, tool

pytestmark = pytest.mark.slow

# Blocks that need more than examples/, by their page and how they start, with the test that runs them.
ELSEWHERE = {
    ("docs/kubectl.md", "$ KUBECONFIG="): "tests/e2e/test_rights.py",
    ("docs/ci.md", "$ berth check .\n"): "tests/render/test_repository.py",
}
_NEXT = "\x1e"  # printed before each command


def blocks():
    for path in (ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))):
        page, text = str(path.relative_to(ROOT)), path.read_text()
        for found in re.finditer(r"(?ms)^```console\n(.*?)^```", text):
            if not any(page == other and found[1].startswith(start) for other, start in ELSEWHERE):
                line = text.count("\n", 0, found.start()) + 1
                yield pytest.param(found[1], id=f"{page}:{line}")


def pattern(shown):
    lines = [*shown.rstrip("\n").splitlines(), *(["..."] if "..." in shown else [])]
    parts = (r"(?:.*\n)*" if line.strip() == "..." else re.escape(line + "\n") for line in lines)
    return "".join(parts).replace(re.escape("..."), ".*")


@pytest.mark.parametrize("block", list(blocks()))
def test_example(block, tmp_path):
    assert block.startswith("$ ")
    examples = [part.split("\n", 1) for part in re.split(r"(?m)^\$ ", block)[1:]]
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    path = os.pathsep.join([os.path.dirname(sys.executable), os.path.dirname(tool("kubectl")), os.defpath])
    script = "".join(f"printf '{_NEXT}'\n{command}\n" for command, _ in examples)
    done = subprocess.run(
        ["sh", "-c", script],
        cwd=tmp_path,
        env={**os.environ, "PATH": path, "HOME": str(tmp_path)},
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    for (command, shown), printed in zip(examples, done.stdout.split(_NEXT)[1:], strict=True):
        assert re.fullmatch(pattern(shown), printed), f"$ {command}\n{printed}"
