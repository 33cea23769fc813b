import json

import pytest
import yaml

from tests.support.explaining import wants
from tests.support.generated import Generator, fixtures, named
from tests.support.objects import deployment, node, pod
from tests.support.process import ROOT
from webhook.errors import BerthError
from webhook.forecast import explain
from webhook.manifests.snapshot import load_snapshot, snapshot_lines
from webhook.model.resources import SNAPSHOT_KINDS, trim
from webhook.policy import Policy

SAMPLE = ROOT / "tests/formats/snapshot-v1.json"
OBJECTS = [*fixtures(), *Generator(0).cluster(), deployment()]
LIST = {"apiVersion": "v1", "kind": "List", "items": OBJECTS}


class Quoting(yaml.SafeDumper):
    """PyYAML leaves "6e9" bare, which kubectl reads as a number."""


Quoting.add_representer(str, lambda dumper, text: dumper.represent_scalar("tag:yaml.org,2002:str", text, '"'))


def load(tmp_path, content, name="snapshot"):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return load_snapshot(str(tmp_path / name))


def test_version_1_opens_whole():
    cluster = load_snapshot(str(SAMPLE))
    assert (cluster.knows("PersistentVolumeClaim"), cluster.knows("StorageClass")) == (True, False)
    assert explain([pod(**wants(cpu="2"))], cluster, Policy())[0].verdict == "blocked"
    assert (cluster.format, cluster.withheld) == (1, {"CSINode"})
    assert json.loads("".join(snapshot_lines(cluster)))["items"] == json.loads(SAMPLE.read_text())["items"]


def test_version_2_opens_and_is_written_back_as_it_was():
    sample = SAMPLE.with_name("snapshot-v2.json")
    cluster = load_snapshot(str(sample))
    assert (cluster.name, cluster.version, cluster.read_at) == (
        "staging",
        "v1.33.4-eks-113cf36",
        "2026-12-01T09:30:00Z",
    )
    assert [cluster.knows("ResourceQuota", namespace) for namespace in ("batch", "shop", "")] == [True, False, False]
    assert "".join(snapshot_lines(cluster)) == sample.read_text()


def test_version_3_opens_whole_with_its_optional_kinds():
    sample = SAMPLE.with_name("snapshot-v3.json")
    cluster = load_snapshot(str(sample))
    assert (cluster.format, cluster.withheld) == (3, {"ScaledObject"})
    assert "autoscaling.k8s.io/v1/VerticalPodAutoscaler" in cluster.api_versions
    (resized,) = explain([deployment("metrics", namespace="shop")], cluster, Policy())
    assert resized.verdict == "never"
    assert "".join(snapshot_lines(cluster)) == sample.read_text()


@pytest.mark.parametrize(
    "content",
    [
        pytest.param(json.dumps(LIST, indent=4), id="kubectl -o json"),
        pytest.param(yaml.dump(LIST, Dumper=Quoting), id="kubectl -o yaml"),
        pytest.param("\n".join(map(json.dumps, OBJECTS)), id="a JSON stream"),
        pytest.param(yaml.dump_all(OBJECTS, Dumper=Quoting), id="YAML documents"),
        pytest.param(json.dumps(LIST).encode("utf-16"), id="a PowerShell redirect"),
    ],
)
def test_every_form_keeps_all_that_placement_reads(tmp_path, content):
    cluster = load(tmp_path, content)
    for obj in OBJECTS:
        kind, metadata = obj["kind"], obj["metadata"]
        assert trim(kind, cluster.get(kind, metadata["name"], metadata.get("namespace", ""))) == trim(kind, obj)


def test_a_folder_with_the_api_servers_typed_lists(tmp_path):
    bare = {key: value for key, value in node("n1").items() if key not in ("apiVersion", "kind")}
    (tmp_path / "nodes.json").write_text(json.dumps({"apiVersion": "v1", "kind": "NodeList", "items": [bare]}))
    (tmp_path / "pods.json").write_text(json.dumps({"apiVersion": "v1", "kind": "PodList", "items": []}))
    (tmp_path / "README.md").write_text("{ not: [ a snapshot")
    cluster = load_snapshot(str(tmp_path))
    assert cluster.get("Node", "n1")["kind"] == "Node"
    assert [kind for kind in SNAPSHOT_KINDS if cluster.knows(kind)] == ["Node", "Pod"]


@pytest.mark.parametrize("dump", [json.dumps, yaml.safe_dump])
def test_look_alikes_and_other_config_maps_are_left_out(tmp_path, dump):
    limits = named("v1", "ConfigMap", "berth-volume-limits", "kube-system", data={"limits.yaml": "[]"})
    others = [named("longhorn.io/v1beta2", "Node", "n2", "storage"), named("v1", "ConfigMap", "other")]
    cluster = load(tmp_path, dump({**LIST, "items": [node("n1"), named("v1", "Pod", "bare"), limits, *others]}))
    assert list(cluster.objects("Node")) == [("", "n1")]
    assert list(cluster.objects("Pod")) == [("default", "bare")]
    assert [obj["data"] for obj in cluster.objects("ConfigMap").values()] == [limits["data"]]


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("", "holds no nodes"),
        ('{"apiVersion": "v1", "kind": "List", "items": []}', "holds no nodes"),
        (SAMPLE.read_text()[:400], "snapshot:2: "),
        (SAMPLE.read_text().replace('"version":1', '"version":4'), "has version 4, and this berth reads 1 to 3"),
        ("apiVersion: v1\nkind: Node\nmetadata: {name: 7}", "a Node has no metadata.name"),
        ("a: [", "snapshot:"),
    ],
)
def test_bad_input_is_named(tmp_path, content, words):
    with pytest.raises(BerthError) as raised:
        load(tmp_path, content)
    assert words in str(raised.value)
