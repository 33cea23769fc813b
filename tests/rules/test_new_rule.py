"""A rule of any sort is one new file. A copy of the package gets that file, and nothing else."""

import json
import re
import shutil
import subprocess
import sys

import pytest

from tests.support.objects import node, pod
from tests.support.process import ROOT, until
from tests.support.server import Server
from webhook.rules import catalog

NEW_FILE = """
from webhook.model.findings import WARNING, Problem
from webhook.rules.rule import AT_ADMISSION, IN_AUDIT, Rule

PODS = frozenset({("", "Pod")})


def _pinned(site, policy):
    if site.spec.get("nodeName"):
        yield Problem((*site.path, "nodeName"), "it is pinned")


def _on_cordoned_node(subject):
    if subject.state.cluster.get("Node", subject.obj["spec"]["nodeName"])["spec"]["unschedulable"]:
        yield Problem(("spec", "nodeName"), "its node is cordoned")


ALONE = Rule("new-alone", WARNING, "A.", "B.", on_site=_pinned)
WITH_CLUSTER = Rule("new-with-cluster", WARNING, "A.", "B.", in_cluster=_on_cordoned_node, types=PODS)
AUDITED = WITH_CLUSTER._replace(name="new-audit", stages=(IN_AUDIT,))
ADMITTED = WITH_CLUSTER._replace(name="new-admission", stages=(AT_ADMISSION,))
ADMITTED_ALONE = ALONE._replace(name="new-admission-alone", stages=(AT_ADMISSION,))
"""
POD = pod("p", nodeName="n1")
NODE = {**node("n1"), "spec": {"unschedulable": True}}


@pytest.fixture(scope="module")
def copy(tmp_path_factory):
    folder = tmp_path_factory.mktemp("copy")
    shutil.copytree(ROOT / "webhook", folder / "webhook")
    (folder / "webhook/rules/checks/new.py").write_text(NEW_FILE)
    (folder / "pod.json").write_text(json.dumps(POD))
    (folder / "node.json").write_text(json.dumps(NODE))
    (folder / "policy.yaml").write_text("rules: {new-alone: off}")
    return folder


def new_among(names):
    return {name for name in names if name.startswith("new-")}


COMMANDS = {
    "check pod.json": {"new-alone"},
    "check pod.json --cluster node.json": {"new-alone", "new-with-cluster"},
    "check pod.json --cluster node.json --policy policy.yaml": {"new-with-cluster"},
    "audit --cluster pod.json --cluster node.json": {"new-alone", "new-with-cluster", "new-audit"},
}


@pytest.mark.slow
@pytest.mark.parametrize(("command", "expected"), COMMANDS.items(), ids=COMMANDS)
def test_each_command_runs_the_rules_of_its_stage(copy, command, expected):
    printed = subprocess.check_output([sys.executable, "-m", "webhook", *command.split(), "-o", "json"], cwd=copy)
    assert new_among(finding["rule"] for finding in json.loads(printed)["findings"]) == expected


@pytest.mark.slow
def test_the_webhook_runs_the_rules_of_admission(copy, plane, monkeypatch):
    monkeypatch.chdir(copy)  # `python -m` imports the package of the working folder
    plane.create(NODE)
    with Server(
        copy / "certs", "--kubeconfig", plane.kubeconfig, policy="scheduling: {warnAtAdmission: true}"
    ) as server:

        def warned():
            return new_among(re.findall(r"new-[a-z-]+", " ".join(server.admit("/validate", POD)["warnings"])))

        until(lambda: "new-with-cluster" in warned(), "the cluster to be read")
        assert warned() == {"new-alone", "new-with-cluster", "new-admission", "new-admission-alone"}


def test_no_two_rules_share_a_name():
    assert set(catalog._defined()) == set(catalog.RULES.values())


def test_a_small_check_does_not_import_scheduling(copy):
    program = "import sys; from webhook.cli.main import main; main(['check', 'pod.json']); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", program], cwd=copy, text=True).split()
    assert "webhook.rules.checks.forecasts" in loaded
    assert [name for name in loaded if name.startswith("webhook.scheduling")] == []
