"""`berth outage` as a command. Its verdicts are tested in tests/scheduling, and its examples with the manual."""

import pytest

from tests.support.disrupting import FULL, TIGHT, deployed, two_zones_harmed
from tests.support.explaining import nodes_in, spread
from tests.support.objects import deployment, node, pod
from tests.support.process import ROOT
from webhook.model.labels import ZONE

# name: the arguments, each outage's name and count of nodes, the status
CHOICES = {
    "each zone": ([], {"eu-1a": 4, "eu-1b": 4, "eu-1c": 4}, 1),
    "one zone": (["--zone", "eu-1b"], {"eu-1b": 4}, 1),
    "nodes, where all recovers": (["node/app-a3", "app-b3"], {"app-a3, app-b3": 2}, 0),
    "selector": (["-l", "pool=db"], {"pool=db": 3}, 1),
}
# name: the cluster, the arguments, the error
ERRORS = {
    "no such zone": (None, ["--zone", "eu-1d"], 'the zones are "eu-1a", "eu-1b", "eu-1c"'),
    "a zone as a node": (None, ["eu-1a"], '"eu-1a" is a zone, not a node; give it with --zone'),
    "zone and nodes": (None, ["--zone", "eu-1a", "db-a1"], "only one of them"),
    "zone and selector": (None, ["--zone", "eu-1a", "-l", "pool=db"], "only one of them"),
    "no zones": ([node("n1")], [], "no node has a zone label"),
    "no nodes": ([pod()], [], "the cluster has no nodes"),
}


@pytest.mark.parametrize(("arguments", "expected", "status"), CHOICES.values(), ids=CHOICES)
def test_choosing_what_goes_down(folder, saved, arguments, expected, status):
    got, report = folder.report("outage", saved(), *arguments)
    assert ({outage["name"]: len(outage["nodes"]) for outage in report["outages"]}, got) == (expected, status)


@pytest.mark.parametrize(("objects", "arguments", "error"), ERRORS.values(), ids=ERRORS)
def test_errors(folder, saved, objects, arguments, error):
    status, out, err = folder.run("outage", saved(objects), *arguments)
    assert (status, out) == (2, "")
    assert error in err


def test_a_snapshot_without_pods_is_not_called_safe(folder, saved):
    cluster = saved(nodes_in("abc"), known=["Node"])
    assert folder.run("outage", cluster)[::2] == (
        2,
        "berth outage: no pods could be read, so what an outage takes down is not known\n",
    )
    folder.write("web.json", deployment())
    assert (
        "Without c (1 node): unknown, since not every pod was read"
        in folder.run("outage", cluster, "-f", "web.json")[1]
    )


def test_an_old_snapshot(folder):
    status, out, _ = folder.run("outage", "--cluster", ROOT / "tests/formats/snapshot-v1.json")
    assert (status, out.splitlines()[-1]) == (1, "Without a (1 node): 1 down")


def test_json(folder, saved):
    (outage,) = folder.report("outage", saved(FULL), "--zone", "a")[1]["outages"]
    (web,) = outage["workloads"]
    counts = {"replicas": 6, "surviving": 4, "running": 4, "runningRange": [4, 4], "atRisk": False}
    assert web.items() >= {"kind": "Deployment", "namespace": "default", "name": "web", **counts}.items()
    assert (web["verdict"], [pod["node"] for pod in web["pods"]]) == ("degraded", ["n1", "n1"])
    assert web["reasons"][0]["field"].endswith("requests.cpu")
    assert outage["fixes"][0]["message"].startswith("add a node like n2")


def test_a_fix_can_be_tried_with_f(folder, saved):
    cluster = saved([*nodes_in("abc"), *deployed("web", "n1", "n2", "n3", **spread(ZONE))])
    folder.write("web.json", deployment(replicas=3, **spread(ZONE, nodeTaintsPolicy="Honor")))
    assert [folder.run("outage", cluster, *more)[0] for more in ([], ["-f", "web.json"])] == [1, 0]


def test_zones_that_do_the_same_share_a_row_and_a_cause(folder, saved):
    out = folder.run("outage", saved(FULL))[1]
    assert out.splitlines()[1:3] == [
        "degraded  Deployment default/web  any zone  6         4          4        sampled",
        "",
    ]
    assert (out.count("requests 3 of cpu"), out.count("the other nodes lack the room")) == (1, 3)


def test_the_zone_with_the_most_harm_comes_first(folder, saved):
    assert folder.run("outage", saved(two_zones_harmed()))[1].splitlines()[-3:] == [
        "Without c (1 node): 5 down",
        "Without b (3 nodes): 1 down",
        "Without a (1 node): no workload loses a pod",
    ]


def test_at_risk(folder, saved):
    assert "at risk: 0 to 1 may run" in folder.run("outage", saved(TIGHT), "--zone", "a")[1].splitlines()[1]


def test_nodes_with_no_zone_are_not_passed_in_silence(folder, saved):
    status, out, _ = folder.run("outage", saved([*nodes_in("a"), node("other")]))
    assert "1 node with no zone never went down: other.\nWithout a (1 node): no workload loses a pod" in out
    assert status == 0


def test_much_trouble_stays_short(folder, saved):
    bare = [pod(f"bare{i}", nodeName="n1") for i in range(50)]
    out = folder.run("outage", saved([*nodes_in("ab"), *bare, *deployed("web", "n1", nodeSelector={ZONE: "a"})]))[1]
    assert "And 31 more rows" in out
    assert "And 48 more workloads with a cause of this kind" in out
    assert "Deployment default/web, without a" in out
    assert len(out.splitlines()) < 45
