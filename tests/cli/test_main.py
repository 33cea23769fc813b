"""What every command shares: kubectl's spellings, and output that cannot be written."""

import json
import os
import shlex
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.process import BERTH, ROOT, tool
from webhook.cli.main import overview
from webhook.rules.catalog import RULES

RULE = "anti-affinity-all-namespaces"
FULL = "cannot write: No space left on device\n"


def test_every_format_flag_is_also_o():
    commands = overview("berth", with_flags=True)._subparsers._group_actions[0].choices
    flags = {name: parser._option_string_actions for name, parser in commands.items()}
    formatted = {name for name in flags if "--format" in flags[name]}
    assert formatted >= {"check", "explain", "audit", "limits", "rules", "snapshot", "zone"}
    assert all(flags[name]["-o"] is flags[name]["--output"] is flags[name]["--format"] for name in formatted)


@pytest.mark.parametrize("flags", [["-o", "json"], ["-ojson"], ["-o=json"], ["--output=json"]], ids=" ".join)
def test_a_rule_by_name(folder, flags):
    status, out, _ = folder.run("rules", RULE, *flags)
    assert (status, [rule["remedy"] for rule in json.loads(out)["rules"]]) == (0, [RULES[RULE].remedy])


@pytest.mark.parametrize(("name", "hint"), [(RULE[:-2] + "x", RULE), ("all-namespaces", RULE), ("zzz", "lists them")])
def test_a_rule_that_does_not_exist(folder, name, hint):
    status, out, err = folder.run("rules", name)
    assert (status, out, hint in err) == (2, "", True)


@pytest.mark.parametrize("flags", [["-n", "shop"], ["--namespace=shop"]], ids=" ".join)
def test_kubectls_flags_may_come_before_the_command(folder, flags):
    folder.write("pod.yaml", (ROOT / "examples/denied.yaml").read_text())
    assert [finding["namespace"] for finding in folder.report(*flags, "check", "pod.yaml")[1]["findings"]] == ["shop"]


def test_kubectl_runs_it_as_a_plugin(tmp_path):
    env = {**os.environ, "PATH": str(Path(sys.executable).parent), "HOME": str(tmp_path)}

    def kubectl(*args):
        return subprocess.run([tool("kubectl"), "berth", *args], env=env, capture_output=True, text=True)

    assert kubectl("audit", "--help").stdout.startswith("usage: kubectl berth audit")
    done = kubectl("check", ROOT / "examples/denied.yaml")
    assert (done.returncode, RULE in done.stdout) == (1, True)


# A line of shell, in which {} is the command; then its status and standard error.
WRITES = {
    "findings": ("{} check examples/denied.yaml >/dev/full", 2, f"berth check: {FULL}"),
    "more than a buffer holds": ("{} manifests --image a >/dev/full", 2, f"berth manifests: {FULL}"),
    "help": ("{} --help >/dev/full", 2, f"berth: {FULL}"),
    "a disk that fills half way, unbuffered": (
        "ulimit -f 1; PYTHONUNBUFFERED=1 {} check examples -o sarif >$OUT",
        2,
        "berth check: cannot write: File too large\n",
    ),
    "output that is closed": ("{} rules >&-", 2, "berth rules: cannot write: Bad file descriptor\n"),
    "nowhere to say so either": ("{} rules >/dev/full 2>&1", 2, ""),
    "a usage error that cannot be said": ("{} rules --nonsense 2>/dev/full", 2, ""),
}


@pytest.mark.slow
@pytest.mark.parametrize(("line", "status", "said"), WRITES.values(), ids=WRITES)
def test_a_failed_write_is_one_line_and_status_2(tmp_path, line, status, said):
    env = {**os.environ, "OUT": str(tmp_path / "out"), "PYTHONDONTWRITEBYTECODE": "1", "PYTHONUNBUFFERED": ""}
    done = subprocess.run(line.format(shlex.join(BERTH)), shell=True, cwd=ROOT, env=env, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (status, said)


def test_a_reader_that_has_gone_is_no_error():
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as pipe:
        done = subprocess.run([*BERTH, "rules"], stdout=pipe, stderr=subprocess.PIPE)
    assert (done.returncode, done.stderr) == (141, b"")
