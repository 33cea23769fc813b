"""`--cluster` with archives, several sources and support bundles. The layouts follow each tool's source."""

import gzip
import io
import json
import random
import subprocess
import tarfile
import zipfile

import pytest
import yaml

from tests.support.checking import budget, resource
from tests.support.objects import deployment, node, pod
from tests.support.process import BERTH
from webhook.errors import BerthError
from webhook.manifests.dumps import members
from webhook.manifests.dumps.dump import Dump

BETA = {"beta.kubernetes.io/os": "linux"}
EVERY_NAMESPACE = ("default", "kube-system", "kube-public", "kube-node-lease")


def typed(kind, *objects, version="v1"):
    """A list as the API server sends it."""
    items = [{key: value for key, value in obj.items() if key not in ("apiVersion", "kind")} for obj in objects]
    return {"kind": f"{kind}List", "apiVersion": version, "metadata": {}, "items": items or None}


def with_metadata(obj, **fields):
    return {**obj, "metadata": {**obj["metadata"], **fields}}


def encoded(name, content):
    if isinstance(content, bytes | str):
        return content if isinstance(content, bytes) else content.encode()
    return (yaml.safe_dump(content) if ".yaml" in name else json.dumps(content, indent=2)).encode()


def packed(files, form):
    stream = io.BytesIO()
    if form == "zip":
        with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
            for name, content in files.items():
                archive.writestr(name, encoded(name, content))
    else:
        with tarfile.open(fileobj=stream, mode="w" if form == "tar" else "w:gz") as archive:
            for name, content in files.items():
                entry, data = tarfile.TarInfo(f"./{name}"), encoded(name, content)
                entry.size = len(data)
                archive.addfile(entry, io.BytesIO(data))
    return stream.getvalue()


@pytest.fixture
def save(folder):
    def write(files, form="tgz", name="dump"):
        for path, content in (files if form == "folder" else {"": packed(files, form)}).items():
            (folder.path / name / path).parent.mkdir(parents=True, exist_ok=True)
            (folder.path / name / path).write_bytes(encoded(path, content))
        return name

    return write


def names(dump, kind):
    return sorted(name for _, name in dump.cluster.objects(kind))


NODES, PODS = typed("Node", node("n1", labels=BETA)), typed("Pod", pod("p", nodeName="n1"))
PLAIN = {"nodes.json": NODES, "pods.json": PODS}
FORMS = ("folder", "tgz", "tar", "zip")


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_objects_and_true_lines(folder, save, form):
    web = yaml.safe_dump(deployment(nodeSelector=BETA))
    others = {"a/web.yaml.gz": gzip.compress(web.encode()), "a/._pods.json": b"\0\5\x16\7", "a/kubelet.log": "{ ["}
    status, out, err = folder.run("audit", "--cluster", save(PLAIN | others, form), "-o", "json")
    (finding,) = json.loads(out)["findings"]
    assert (status, err, json.loads(out)["objects"], finding["file"]) == (0, "", 3, "dump/a/web.yaml.gz")
    assert "beta.kubernetes.io/os" in web.splitlines()[finding["line"] - 1]


@pytest.mark.slow
def test_an_archive_may_come_through_a_pipe():
    done = subprocess.run([*BERTH, "audit", "--cluster", "-"], input=packed(PLAIN, "zip"), capture_output=True)
    assert (done.returncode, done.stdout) == (0, b"No findings in 2 objects.\n")


@pytest.mark.parametrize(
    "command",
    ["audit", "pending -A", "drain", "outage n1", "limits", "check web.json", "explain web.json", "patch web.json"],
)
def test_every_command_reads_every_source(folder, save, command):
    rest = {"pods.json": PODS, "more.json": typed("CSINode", version="storage.k8s.io/v1")}
    folder.write("web.json", deployment(nodeSelector=BETA))
    (folder.path / "nodes.gz").write_bytes(gzip.compress(json.dumps(NODES).encode()))
    together = folder.run(*command.split(), "--cluster", save({"nodes.json": NODES} | rest, name="all"))
    assert together[0] != 2
    for sources in (["nodes.gz", save(rest)], [save(rest), "nodes.gz"]):
        assert folder.run(*command.split(), *(f"--cluster={source}" for source in sources)) == together


def test_a_source_that_holds_nothing_is_not_hidden_by_another(folder, save):
    folder.write("empty.json", "")
    status, _, err = folder.run("audit", "--cluster", save(PLAIN), "--cluster", "empty.json")
    assert (status, "empty.json: holds no nodes" in err) == (2, True)


# The resourceVersions of a sound copy and of a later, faulty one; then whether the later one counts.
COPIES = {"equal": ("7", "7", True), "newer": ("9", "10", True), "older": ("10", "9", False), "none": ("9", None, True)}


@pytest.mark.parametrize("suffix", ["json", "yaml"])
@pytest.mark.parametrize(("first", "second", "later_counts"), COPIES.values(), ids=COPIES)
def test_an_object_stored_twice_counts_once(folder, save, suffix, first, second, later_counts):
    def copies(selector, version):
        rollout = resource("argoproj.io", "Rollout", "spec.template.spec.nodeSelector", selector)
        items = [with_metadata(obj, resourceVersion=version) for obj in (deployment(nodeSelector=selector), rollout)]
        return {"apiVersion": "v1", "kind": "List", "items": items * 2}

    save({"nodes.json": NODES, f"x.{suffix}": copies({}, first), f"y.{suffix}": copies(BETA, second)})
    report = folder.report("audit", "--cluster", "dump")[1]
    assert (report["objects"], len(report["findings"])) == (3, 2 * later_counts)
    stored = Dump(["dump"]).cluster.get("Deployment", "web", "default")
    assert stored["spec"]["template"]["spec"]["nodeSelector"] == (BETA if later_counts else {})


def redacted(obj):
    """troubleshoot.sh masks values with stars, which YAML reads as an alias."""
    return yaml.safe_dump(obj) + "zone: ***HIDDEN***:9000\n"


def cut(obj):
    return json.dumps(obj, indent=2)[:-30]


def config_map(name, namespace):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, "namespace": namespace}, "zz": "z" * 40}


EVENT = {"apiVersion": "v1", "kind": "Event", "metadata": {"name": "e"}}
EVENT["involvedObject"] = {"apiVersion": "v1", "kind": "Pod", "name": "p"}
NOT_NEEDED = {
    "widgets.yaml": redacted(resource("example.com", "Widget", "spec.a", 1)),
    "holds-a-template.yaml": redacted(resource("example.com", "Widget", "spec.template", deployment())),
    "events.json": cut(typed("Event", EVENT, EVENT)),
    "pods/event.yaml": redacted(EVENT),
    "longhorn/nodes.yaml": redacted(resource("longhorn.io", "Node", "spec.a", 1)),
    "metrics.k8s.io/pods.yaml": "a: [",
    "configmaps/shop.json": cut(typed("ConfigMap", config_map("other", "shop"))),
    "analysis.json": b"\xff\xfe\xfd",
    "metrics.json.gz": gzip.compress(b'{"status": "success"}')[:-6],
    "inner.tar.gz": packed({"nodes.json": typed("Node", node("n2"))}, "tgz"),
}
NEEDED = {
    "shop/pods.json": cut(PODS),
    "anything.json": cut(PODS),
    "one-line.json": json.dumps({"items": [EVENT, pod()]})[:-9],
    "web.yaml": redacted(deployment()),
    "windows.yaml": redacted(deployment()).encode("utf-16"),
    "mixed.yaml": yaml.safe_dump(EVENT) + "---\n" + redacted(budget()),
    "cut-between-items.yaml": yaml.safe_dump({"apiVersion": "v1", "items": [pod()]}),
    "pvcs/shop.json": b"\xff\xfe\xfd",
    "resources/cluster/storage.k8s.io_v1_csinodes.json": "[{",
    "nodepools.karpenter.sh.json": "[{",
    "configmaps/kube-system.json": cut(typed("ConfigMap", config_map("berth-volume-limits", "kube-system"))),
    "more.json.gz": gzip.compress(json.dumps(PODS).encode())[:-6],
    "nameless.json": typed("Node", {"metadata": {}}),
}


@pytest.mark.parametrize("name", NOT_NEEDED)
def test_a_damaged_file_that_is_not_needed_is_named_and_skipped(folder, save, name):
    status, out, err = folder.run("audit", "--cluster", save({name: NOT_NEEDED[name]} | PLAIN))
    assert (status, out, err.count("\n")) == (0, "No findings in 2 objects.\n", 1)
    assert err.startswith(f"berth: skipped dump/{name}:")


@pytest.mark.parametrize("name", NEEDED)
def test_a_damaged_file_that_is_needed_refuses_the_bundle(folder, save, name):
    status, _, err = folder.run("drain", "--cluster", save({name: NEEDED[name]} | PLAIN))
    assert (status, err.startswith(f"berth drain: snapshot dump/{name}:")) == (2, True), err


def test_only_audit_needs_custom_resources(folder, save):
    save(PLAIN | {"a.yaml": redacted(resource("argoproj.io", "Rollout", "spec.replicas", 1))})
    assert [folder.run(command, "--cluster", "dump")[0] for command in ("pending", "audit")] == [0, 2]


@pytest.mark.parametrize("content", ["", "Error from server (Forbidden): nope"])
def test_a_file_that_should_hold_objects_and_has_none_is_noted(folder, save, content):
    notes = folder.report("pending", "--cluster", save(PLAIN | {"pods/shop.json": content}))[1]["notes"]
    assert "dump/pods/shop.json holds no objects, so some of the kind Pod may be missing." in notes


@pytest.mark.parametrize("form", ["tgz", "tar", "zip"])
def test_a_damaged_archive_never_loses_an_object_in_silence(folder, form):
    whole, chance, refused = packed(PLAIN, form), random.Random(0), 0
    flips = chance.sample(range(len(whole)), 60) if form != "tar" else range(1536, 1536 + 148, 10)  # a header
    damaged = [whole[:at] + bytes([whole[at] ^ 0x55]) + whole[at + 1 :] for at in flips]
    for data in (*damaged, *(whole[:length] for length in range(0, min(len(whole), 2560), 32))):
        (folder.path / "dump").write_bytes(data)
        try:
            dump = Dump(["dump"])
        except BerthError:
            refused += 1
        else:
            assert (names(dump, "Node"), names(dump, "Pod")) == (["n1"], ["p"]) or dump.skipped
    assert refused > 30


BIG = json.dumps(NODES) + " " * (1 << 20)
LIMITS = {
    "a file in a tar": (packed({"nodes.json": BIG}, "tgz"), "dump/nodes.json: it unpacks to more than 1 MiB"),
    "a file in a zip": (packed({"a.json": BIG}, "zip"), "dump/a.json: it unpacks to more than 1 MiB"),
    "a file by itself": (gzip.compress(BIG.encode()), "dump: it unpacks to more than 1 MiB"),
    "a packed file in an archive": (packed({"a.json.gz": gzip.compress(BIG.encode())}, "zip"), "more than 1 MiB"),
    "all of a tar": (packed({f"{i}.log": BIG for i in range(3)}, "tgz"), "and give the folder"),
    "all of a zip": (packed({f"{i}.json": BIG[:900_000] for i in range(4)}, "zip"), "and give the folder"),
    "too many files": (packed({f"{i}.log": "" for i in range(11)}, "zip"), "or 10 files"),
    "another format": (b"\xfd7zXZ\0", "packed with xz"),
}


@pytest.fixture
def small_limits(monkeypatch):
    for name, value in {"MAX_FILE_BYTES": 1 << 20, "MAX_TOTAL_BYTES": 3 << 20, "MAX_FILES": 10}.items():
        monkeypatch.setattr(members, name, value)


@pytest.mark.parametrize(("data", "cause"), LIMITS.values(), ids=LIMITS)
def test_what_is_past_a_limit_is_refused(folder, small_limits, data, cause):
    (folder.path / "dump").write_bytes(data)
    with pytest.raises(BerthError, match=cause):
        Dump(["dump"])


def test_a_large_file_that_is_not_needed_does_not_refuse_the_bundle(save, small_limits):
    dump = Dump([save({"events.json": json.dumps(typed("Event", EVENT)) + " " * (1 << 20), "a.log": BIG} | PLAIN)])
    assert (names(dump, "Pod"), len(dump.skipped)) == (["p"], 1)


def below(root, files):
    return {f"{root}/{name}": content for name, content in files.items()}


STATIC_POD = pod("etcd", namespace="kube-system")
TROUBLESHOOT = {
    "version.yaml": {"apiVersion": "troubleshoot.sh/v1beta2", "kind": "SupportBundle", "spec": {}},
    "cluster-info/cluster_version.json": {"info": {"gitVersion": "v1.31.2+k3s1"}, "string": "v1.31.2+k3s1"},
    "host/manifests/etcd.yaml": STATIC_POD,
    "cluster-resources/groups.json": [{"name": "apps"}],
    "cluster-resources/nodes.json": NODES,
    **{f"cluster-resources/pods/{name}.json": typed("Pod") for name in EVERY_NAMESPACE},
    "cluster-resources/pods/default.json": PODS,
    "cluster-resources/leases/a.json": typed(
        "Lease", {"metadata": {"name": "n1"}, "spec": {"renewTime": "2026-03-01T09:30:00.123456Z"}}, version="x/v1"
    ),
}
OPERATOR = {"apiVersion": "config.openshift.io/v1", "kind": "ClusterOperator", "metadata": {"name": "kube-apiserver"}}
OPERATOR["status"] = {
    "versions": [{"name": "operator", "version": "4.18.1"}, {"name": "kube-apiserver", "version": "1.31.5"}]
}
MUST_GATHER = {
    "timestamp": "2026-03-01 10:30:00.5 +0100 CET m=+0.2\n2026-03-01 10:41:00.5 +0100 CET m=+660.2\n",
    "image/static-pods/etcd.yaml": STATIC_POD,
    "image/cluster-scoped-resources/core/nodes/n1.yaml": node("n1"),
    "image/cluster-scoped-resources/config.openshift.io/clusteroperators/kube-apiserver.yaml": OPERATOR,
    "image/namespaces/default/core/pods.yaml": {**PODS, "items": [pod("p", nodeName="n1")]},
    "image/namespaces/default/core/events.yaml": {**typed("Event"), "items": [dict(EVENT, note="x" * 70_000)]},
    "image/namespaces/default/pods/p/p.yaml": pod("p", nodeName="n1"),
}
SONOBUOY = {
    "serverversion.json": {"major": "1", "gitVersion": "v1.32.1"},
    "meta/run.log": '{"level":"info","msg":"Running","time":"2026-03-01T09:30:00Z"}\n',
    "meta/query-time.json": [{"queryobj": "pods", "namespace": name} for name in EVERY_NAMESPACE],
    "plugins/a/results/etcd.json": STATIC_POD,
    "resources/cluster/core_v1_nodes.json": [node("n1")],
    "resources/ns/default/Pods.json": PODS["items"],  # as early versions wrote it
}
# Then the version, the time, whether that is only a lower bound, and whether pods are known to be missing.
BUNDLES = {
    "troubleshoot.sh": (TROUBLESHOOT, "v1.31.2+k3s1", True, False),
    "must-gather": (MUST_GATHER, "v1.31.5", False, True),
    "Sonobuoy": (SONOBUOY, "v1.32.1", False, False),
}


@pytest.mark.parametrize("form", ["folder", "tgz"])
@pytest.mark.parametrize(("files", "version", "is_lower_bound", "is_partial"), BUNDLES.values(), ids=BUNDLES)
def test_a_tools_bundle(folder, save, form, files, version, is_lower_bound, is_partial):
    dump = Dump([save(files if form == "folder" else below("bundle", files), form)])
    cluster = dump.cluster
    assert (names(dump, "Node"), names(dump, "Pod")) == (["n1"], ["p"])
    assert (cluster.version, cluster.read_at) == (version, "2026-03-01T09:30:00Z")
    assert (cluster.read_at_is_lower_bound, len(cluster.gaps)) == (is_lower_bound, is_partial)
    assert ["etcd" in skipped for skipped in dump.skipped] == [True]
    assert [entry.obj["kind"] for entry in dump.entries() if hasattr(entry, "obj")].count("Pod") == 1


def test_what_a_tool_could_not_list_is_not_known(save):
    errors = {"pvs.json": "", "pvs-errors.json": ["forbidden"], "pods-errors.json": {"bank": "forbidden"}}
    cluster = Dump([save(TROUBLESHOOT | below("cluster-resources", errors))]).cluster
    assert cluster.withheld == {"Pod", "PersistentVolume"}
    assert [cluster.knows("Pod", namespace) for namespace in ("default", "bank")] == [True, False]


def test_redacted_names_of_nodes_are_noted(save):
    (gap,) = Dump([save({"nodes.json": typed("Node", node("***HIDDEN***"), node("***HIDDEN***"))})]).cluster.gaps
    assert "redacted" in gap


def test_a_kind_that_sonobuoy_asked_for_and_has_no_file_of_is_empty(save):
    queries = [{"queryobj": "poddisruptionbudgets", "namespace": "default"}, {"queryobj": "csinodes", "error": {}}]
    cluster = Dump([save(SONOBUOY | {"meta/query-time.json": queries})]).cluster
    assert [cluster.knows(kind) for kind in ("PodDisruptionBudget", "CSINode", "LimitRange")] == [True, False, False]


def test_the_time_is_never_one_that_lies_ahead(folder):
    stamps = {"creationTimestamp": "2026-01-01T00:00:00Z", "deletionTimestamp": "2027-01-01T00:00:00Z"}
    beating = {**node("n1"), "status": {"conditions": [{"lastHeartbeatTime": "2026-03-01T09:30:00Z"}]}}
    folder.write("pods.yaml", yaml.safe_dump(with_metadata(pod(), **stamps)))
    folder.write("nodes.json", beating)
    folder.write(
        "version.json", {"clientVersion": {"gitVersion": "v1.34.0"}, "serverVersion": {"gitVersion": "v1.33.2"}}
    )
    cluster = Dump(["nodes.json", "pods.yaml", "version.json"]).cluster
    assert (cluster.read_at, cluster.version) == ("2026-03-01T09:30:00Z", "v1.33.2")


def test_logs_between_lists_are_passed_over_whatever_they_hold(folder):
    marker = "==== {} logs for container c of pod default/p ====\n".format
    log = marker("START").encode() + encoded("", typed("Node", node("logged"))) + b"\n\xff no line end"
    start = encoded("", NODES) + b"\n" + log
    (folder.path / "dump").write_bytes(start + marker("END").encode() + encoded("", PODS))
    dump = Dump(["dump"])
    assert (names(dump, "Node"), names(dump, "Pod")) == (["n1"], ["p"])
    (folder.path / "dump").write_bytes(start)
    with pytest.raises(BerthError, match="cut short"):
        Dump(["dump"])


@pytest.mark.parametrize("encoding", ["utf-16", "utf-8-sig"])
def test_a_snapshot_saved_on_windows_keeps_its_header(folder, encoding):
    header = {"version": 2, "kinds": ["Node", "Pod"], "withheld": ["CSINode"], "time": "2026-03-01T09:30:00Z"}
    text = json.dumps({"apiVersion": "v1", "kind": "List", "berthSnapshot": header, "items": [node("n1")]})
    (folder.path / "dump").write_bytes(text.encode(encoding))
    cluster = Dump(["dump"]).cluster
    assert (cluster.knows("Pod"), cluster.withheld, cluster.read_at) == (True, {"CSINode"}, header["time"])
