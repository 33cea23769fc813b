import subprocess

import yaml

from tests.support.objects import expr, node, pod, term
from tests.support.process import berth, tool
from tests.support.storage import ebs_volume as volume
from webhook.model.labels import BETA_ZONE, HOSTNAME, ZONE


def patch(*objects):
    done = berth("patch", "-", stdin=yaml.safe_dump_all(objects, default_style='"'))
    return done.returncode, list(yaml.safe_load_all(done.stdout)), done.stderr


def test_prints_every_object_as_it_would_be_stored():
    stored = volume(labels={ZONE: "a"}, terms=[term(expr(ZONE, "In", "a"))])
    assert patch(pod(), volume(labels={ZONE: "a"})) == (0, [pod(), stored], "")
    assert patch(stored) == (0, [stored], "")


def test_says_that_stored_affinity_is_immutable():
    status, _, stderr = patch(volume(labels={ZONE: "a"}, terms=[term(expr(HOSTNAME, "In", "n1"))]))
    assert (status, "immutable" in stderr) == (0, True)


def test_a_volume_that_would_be_denied_is_left_out_and_named():
    wrong = volume("wrong", labels={ZONE: "a"}, terms=[term(expr(ZONE, "In", "b"))])
    status, printed, stderr = patch(wrong, volume("mistyped", nodeAffinity="x"), pod())
    assert (status, printed) == (1, [pod()])
    assert 'volume "wrong": [volume-topology-conflict]' in stderr
    assert 'volume "mistyped": spec.nodeAffinity: must be a mapping' in stderr


def test_with_a_cluster_it_writes_the_keys_that_the_nodes_carry(tmp_path):
    made = yaml.safe_dump(volume(labels={BETA_ZONE: "a"}))
    (tmp_path / "nodes.yaml").write_text(yaml.safe_dump(node("n1", labels={BETA_ZONE: "a"})))
    done = berth("patch", "-", "--cluster", tmp_path / "nodes.yaml", stdin=made)
    assert yaml.safe_load(done.stdout) == volume(labels={BETA_ZONE: "a"}, terms=[term(expr(BETA_ZONE, "In", "a"))])
    assert f"uses {BETA_ZONE}" in done.stderr

    (tmp_path / "nodes.yaml").write_text(yaml.safe_dump(pod()))
    done = berth("patch", "-", "--cluster", tmp_path / "nodes.yaml", stdin=made)
    assert (done.returncode, done.stdout, "no nodes could be read" in done.stderr) == (2, "", True)


def test_no_input_is_no_success():
    assert patch()[0] == berth("patch", "missing.yaml").returncode == 2


def test_kubectl_reads_back_the_same_strings():
    labels = {"a": "y", "b": "1e3", "c": "0o7", "d": "n"}
    printed = berth("patch", "-", stdin=yaml.safe_dump(pod(labels=labels), default_style='"')).stdout
    command = [tool("kubectl"), "annotate", "--local", "-f", "-", "x=x", "-o", "json"]
    assert yaml.safe_load(subprocess.check_output(command, input=printed, text=True))["metadata"]["labels"] == labels
