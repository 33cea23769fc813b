"""The GitHub Action and the pre-commit hook."""

import json
import os
import re
import shlex
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import yaml

from tests.support.checking import BAD_POD, WARNED_POD
from tests.support.process import ROOT, tool
from tests.support.remotes import Remote
from tests.support.rendering import BAD_TOLERATION, chart

ACTION = yaml.safe_load((ROOT / "action.yml").read_text())


def lint(folder, steps, inputs=None):
    workflow = {"on": {"workflow_call": {"inputs": inputs or {}}}, "jobs": {"a": {"runs-on": "ubuntu-latest"}}}
    workflow["jobs"]["a"]["steps"] = steps
    folder.write(".github/workflows/a.yml", yaml.safe_dump(workflow))
    folder.write("action.yml", (ROOT / "action.yml").read_text())
    os.makedirs(".git", exist_ok=True)
    return subprocess.run([tool("actionlint")], capture_output=True, text=True)


def test_actionlint_accepts_the_action_and_its_steps(folder):
    """It lints steps only in a workflow, and an action only where one uses it."""
    inputs = {name: {"type": "string"} for name in ACTION["inputs"]}
    done = lint(folder, [*ACTION["runs"]["steps"], {"uses": "./", "with": {"paths": "deploy"}}], inputs)
    assert done.returncode == 0, done.stdout + done.stderr
    assert "no-such-input" in lint(folder, [{"uses": "./", "with": {"no-such-input": "a"}}]).stdout


def run_action(folder, **inputs):
    step = ACTION["runs"]["steps"][-1]
    values = {
        name: inputs.get(name.replace("-", "_"), spec.get("default", "")) for name, spec in ACTION["inputs"].items()
    }
    env = {key: values[expression.split()[1].removeprefix("inputs.")] for key, expression in step["env"].items()}
    runner = folder.path / "runner"
    if not runner.exists():
        (runner / "berth/bin").mkdir(parents=True)
        (runner / "berth/bin/berth").symlink_to(Path(sys.executable).with_name("berth"))
    command = ["bash", "--noprofile", "--norc", "-eo", "pipefail", "-c", step["run"]]
    return subprocess.run(
        command, env={**os.environ, **env, "RUNNER_TEMP": str(runner)}, capture_output=True, text=True
    )


def test_the_actions_script(folder):
    folder.write("my apps/$(a).yaml", BAD_POD)
    folder.write("warned.yaml", WARNED_POD)
    os.symlink("warned.yaml", "out.sarif")
    done = run_action(folder, paths="my apps/$(a).yaml\nwarned.yaml\n", namespace="shop", sarif_file="out.sarif")
    assert (done.returncode, done.stdout.startswith("::error file=my apps/$(a).yaml,line=9,")) == (1, True)
    assert len(json.loads(Path("out.sarif").read_text())["runs"][0]["results"]) == 2
    assert run_action(folder, exclude="my apps\n").returncode == 0
    assert run_action(folder, exclude="my apps", fail_on="warning").returncode == 1


def test_the_action_renders(folder):
    folder.write_all(chart("api", BAD_TOLERATION))
    assert run_action(folder).stdout.startswith("::error file=api/templates/deployment.yaml,line=15,")
    assert [run_action(folder, render="false", strict=strict).returncode for strict in ("false", "true")] == [0, 2]


def test_the_action_fetches_if_it_is_told_to(folder):
    with closing(Remote(folder.path)) as server:
        server.files["/web.yaml"] = BAD_POD.encode()
        folder.write("app/kustomization.yaml", f"resources: ['{server.url}/web.yaml']")
        assert [run_action(folder, fetch=fetch, cache_dir=".cache").returncode for fetch in ("false", "true")] == [0, 1]


def test_the_hook_renders_the_chart_of_a_changed_file(folder):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    folder.write_all({**chart("api", BAD_TOLERATION), "api/templates/_helpers.tpl": "{{/* none */}}", "a.tpl": "{{"})
    changed = [name for name in ("api/templates/_helpers.tpl", "a.tpl") if re.search(hook["files"], name)]
    assert folder.run(*shlex.split(hook["entry"])[1:], *changed)[0] == 1


def test_the_hook_passes_other_yaml_and_fails_a_fault(folder):
    (hook,) = yaml.safe_load((ROOT / ".pre-commit-hooks.yaml").read_text())
    folder.write("values.yaml", "a: 1\n")
    folder.write("web.yaml", BAD_POD)
    arguments = shlex.split(hook["entry"])[1:]
    assert [folder.run(*arguments, name)[0] for name in ("values.yaml", "web.yaml")] == [0, 1]
