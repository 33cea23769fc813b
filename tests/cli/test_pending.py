"""`berth pending` as a command. Its verdicts are tested in tests/scheduling, and its examples with the manual."""

import pytest

from tests.support.explaining import nodes_in
from tests.support.objects import namespace, pod
from tests.support.process import ROOT

# name: the arguments, the workloads listed
SCOPES = {
    "all": (["-A"], ["reports", "search"]),
    "one namespace": (["-n", "shop"], ["search"]),
    "none in it": (["--namespace", "data"], []),
    "the default": ([], []),
}


@pytest.mark.parametrize(("arguments", "names"), SCOPES.values(), ids=SCOPES)
def test_scopes(folder, saved, arguments, names):
    status, report = folder.report("pending", saved(), *arguments)
    assert ([entry["name"] for entry in report["pending"]], status) == (names, 1 if names else 0)


def test_only_all_namespaces_has_that_column(folder, saved):
    headings = [folder.run("pending", saved(), flag)[1].split()[0] for flag in ("-A", "-nshop")]
    assert headings == ["NAMESPACE", "WORKLOAD"]
    assert folder.run("pending", saved(), "-n", "data") == (0, 'Nothing is Pending in namespace "data".\n', "")


def test_json(folder, saved):
    reports, search = folder.report("pending", saved(), "-A")[1]["pending"]
    assert reports.items() >= {"kind": "Deployment", "namespace": "batch", "pods": [], "missing": 1}.items()
    assert (len(search["pods"]), search["missing"], search["verdict"]) == (2, 0, "never")
    assert search["reasons"][0]["field"] == "spec.template.spec.nodeSelector.pool"
    assert [step["value"] for step in search["fixes"][0]["patch"]] == ["app"]


def test_a_pod_that_has_a_node(folder, saved):
    starting = {**pod("web\x1b", nodeName="n1"), "status": {"phase": "Pending"}}
    status, out, _ = folder.run("pending", saved([namespace("default"), *nodes_in("a"), starting]))
    assert (status, out.splitlines()[1].split()) == (1, [r"Pod/web\x1b", "1", "0", "fits"])
    assert "Cause: not a matter of placement: it has node n1" in out


def test_what_was_not_read_is_not_called_fine(folder, saved):
    assert folder.run("pending", saved(), "-n", "shpo") == (
        2,
        "",
        'berth pending: the cluster has no namespace "shpo"\n',
    )
    nodes_only = saved(nodes_in("a"), known=["Node"])
    assert folder.run("pending", nodes_only, "-A") == (2, "", "berth pending: the snapshot lists no pods\n")
    status, out, _ = folder.run("pending", "-A", "--cluster", ROOT / "tests/formats/snapshot-v1.json")
    assert (status, "Pods that could not be created may be missed" in out) == (0, True)
