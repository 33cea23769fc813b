import json
import os
import pty
import subprocess

import jsonpatch
import pytest
import yaml

from tests.support.explaining import apart, nodes_in, wants
from tests.support.objects import deployment, node, pod, repels
from tests.support.process import BERTH, berth
from webhook.cli.main import main

FOUR = """\
apiVersion: apps/v1
kind: Deployment
metadata: {name: web}
spec:
  replicas: 4
  template:
    metadata: {labels: {app: web}}
    spec:
      containers: [{name: app, image: app}]
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector: {matchLabels: {app: web}}
"""
FIELD = "spec.template.spec.affinity.podAntiAffinity.requiredDuringSchedulingIgnoredDuringExecution[0]"


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "nodes.yaml").write_text(yaml.safe_dump_all(nodes_in("aab")))

    def running(manifest, *flags, command="explain"):
        (tmp_path / "web.yaml").write_text(manifest if isinstance(manifest, str) else yaml.safe_dump(manifest))
        status = main([command, "web.yaml", "--cluster", "nodes.yaml", *flags])
        return status, *capsys.readouterr()

    return running


def test_text(run):
    status, out, err = run(FOUR, "-n", "shop")
    assert (status, err) == (1, "")
    for line in (
        "Deployment shop/web (web.yaml:1)",
        "never: 3 of 4 fit",
        f"removes 3 of 3 nodes; web.yaml:13 {FIELD}",
        "a         2         2         2  reason 1",
        "- set replicas: 3, and set strategy.rollingUpdate.maxUnavailable: 1 (web.yaml:5)",
        "The snapshot lists no pods, so the nodes are taken to be empty.",
    ):
        assert line in out


def test_json_and_its_patches(run):
    (said,) = json.loads(run(FOUR, "--format", "json")[1])["workloads"]
    expected = {"kind": "Deployment", "namespace": "default", "name": "web", "verdict": "never", "replicas": 4}
    assert said.items() >= {**expected, "placeable": 3, "nodes": ["n1", "n2", "n3"], "cause": "these-nodes"}.items()
    assert said["reasons"][0].items() >= {"field": FIELD, "nodes": 3, "file": "web.yaml", "line": 13}.items()
    assert said["reasons"][0]["message"].endswith("(other nodes could help)")
    *edits, more_nodes = said["fixes"]
    assert [run(jsonpatch.apply_patch(yaml.safe_load(FOUR), fix["patch"]))[0] for fix in edits] == [0, 0]
    assert more_nodes == {"message": "add a node like n1 in zone a", "patch": []}


@pytest.mark.parametrize(
    ("manifest", "status", "words"),
    [
        (deployment(replicas=3, **apart()), 0, "1 fits, 1 with a rollout-deadlock"),
        (deployment(schedulerName="volcano"), 0, "1 unknown"),
        (yaml.safe_dump_all(deployment(name, replicas=2, **wants(cpu=5)) for name in "ab"), 1, "1 fits, 1 blocked"),
        (deployment(nodeSelector={"spot": True}), 1, "the API server would refuse"),
        (deployment(tolerations=[{"operator": "Sometimes"}]), 1, "tolerations[0]"),
        ("apiVersion: apps/v1\nkind: Deployment\nmetadata: {name: web}\nspec: {replicas: 2}\n", 0, "is a fragment"),
        (deployment(containers=[{"name": "cut-down"}]), 0, "1 fits"),
        (FOUR + "---\na: [\n", 2, "3 of 4 fit"),
        ("apiVersion: v1\nkind: Service\nmetadata: {name: web}\n", 2, "the input holds no workload"),
        ("apiVersion: argoproj.io/v1alpha1\nkind: Rollout\nmetadata: {name: web}\n", 0, "there is no pod spec"),
    ],
)
def test_exit_status(run, manifest, status, words):
    code, out, err = run(manifest)
    assert code == status
    assert words in out + err


def test_a_bad_snapshot_names_the_object(run, tmp_path):
    (tmp_path / "nodes.yaml").write_text(yaml.safe_dump(node("n1", allocatable={"memory": "4GB"})))
    status, out, err = run(FOUR)
    assert (status, out) == (2, "")
    assert 'cannot use Node n1 of the cluster: status.allocatable.memory: "4GB" is not a quantity' in err


def test_a_snapshot_without_nodes_does_not_pass_in_silence(run, tmp_path):
    (tmp_path / "nodes.yaml").write_text(yaml.safe_dump(deployment("other")))
    assert "the snapshot holds no nodes" in run(FOUR, command="check")[2]


def test_names_stay_text(run):
    hostile = deployment("web\x1b[2J\nforged", nodeSelector={"a": "b"})
    hostile["spec"]["template"]["metadata"]["labels"] = {}
    assert "Deployment default/web\\x1b[2J\\nforged (" in run(hostile)[1]


def test_check_reports_the_verdict_with_its_line(run):
    status, out, _ = run(FOUR, "--format", "json", command="check")
    assert status == 0
    assert [(f["rule"], f["severity"], f["line"]) for f in json.loads(out)["findings"]] == [
        ("unschedulable", "warning", 13)
    ]


def test_check_says_when_it_has_no_verdict(run):
    status, out, _ = run(deployment(schedulerName="volcano"), "--format", "json", command="check")
    (entry,) = json.loads(out)["unchecked"]
    assert (status, "whether Deployment/web will run is not known" in entry["reason"]) == (0, True)


def test_the_snapshot_may_be_a_pipe(tmp_path):
    (tmp_path / "web.yaml").write_text(FOUR)
    done = berth("explain", tmp_path / "web.yaml", "--cluster", "-", stdin=yaml.safe_dump_all(nodes_in("aabbc")))
    assert (done.returncode, done.stderr) == (0, "")


def test_progress_shows_on_a_terminal_and_is_wiped(run):
    run(FOUR)
    reader, terminal = pty.openpty()
    command = [*BERTH, "explain", "web.yaml", "--cluster", "nodes.yaml", "--format", "json"]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=terminal)
    shown = os.read(reader, 65536)
    os.close(reader)
    os.close(terminal)
    assert b"reading nodes.yaml" in shown
    assert shown.endswith(b"\r\x1b[K")
    assert json.loads(done.stdout)["workloads"]


def test_a_mistyped_kind_is_not_left_out_in_silence(run, tmp_path):
    status, _, errors = run(FOUR + "---\n" + FOUR.replace("Deployment", "deployment"))
    assert (status, 'web.yaml:17: there is no kind "deployment"' in errors) == (2, True)
    (tmp_path / "nodes.yaml").write_text(yaml.safe_dump_all([node("n1"), {**node("n2"), "kind": "node"}]))
    status, _, errors = run(FOUR)
    assert (status, "did you mean Node in v1?" in errors) == (2, True)


def test_a_dumped_pods_merged_label_key_is_no_refusal(run):
    selector = {"matchExpressions": [{"key": "app", "operator": "In", "values": ["web"]}]}
    dumped = pod(affinity=repels("web", "kubernetes.io/hostname", labelSelector=selector, matchLabelKeys=["app"]))
    assert run(dumped)[0] == 1
    dumped["metadata"]["uid"] = "1"
    assert run(dumped)[0] == 0


def test_a_name_that_the_locale_cannot_spell(tmp_path):
    (tmp_path / "nodes.json").write_text(json.dumps(node("zo\u00eb")))
    done = berth("explain", "-", "--cluster", tmp_path / "nodes.json", stdin=FOUR, env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, "zo\\xeb" in done.stdout) == (1, True)
