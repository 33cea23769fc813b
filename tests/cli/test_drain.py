"""`berth drain` as a command. Its verdicts are tested in tests/scheduling, and its examples with the manual."""

import jsonpatch
import pytest

from tests.support.checking import budget
from tests.support.disrupting import FULL, TIGHT, deployed, many_held
from tests.support.explaining import nodes_in, wants
from tests.support.objects import deployment, node
from tests.support.process import ROOT
from webhook.model.labels import HOSTNAME

DATABASES = {"db-a1": "strands", "db-b1": "hangs", "db-c1": "hangs"}
# name: the arguments, each node's verdict, the status
CHOICES = {
    "one node": (["app-a1"], {"app-a1": "drains"}, 0),
    "as kubectl names it, twice": (["node/app-b2", "nodes/app-b2"], {"app-b2": "hangs"}, 1),
    "only stranding": (["db-a1"], {"db-a1": "strands"}, 1),
    "together": (list(DATABASES), DATABASES, 1),
    "selector": (["-l", "pool=db"], DATABASES, 1),
    "set selector": (["--selector", "pool notin (app),topology.kubernetes.io/zone=eu-1b"], {"db-b1": "strands"}, 1),
    "kubectl's flags": (
        ["app-a1", "--ignore-daemonsets", "--delete-emptydir-data", "--force"],
        {"app-a1": "drains"},
        0,
    ),
    "rolling": (["-l", "pool=db", "--rolling"], dict.fromkeys(DATABASES, "drains"), 0),
}
# name: the arguments, the error
ERRORS = {
    "near miss": (["db-a2"], 'no node "db-a2"; did you mean db-a1?'),
    "nodes and a selector": (["db-a1", "-l", "pool=db"], "give nodes or -l, but not both"),
    "nothing selected": (["-l", "pool=gpu"], 'no node matches the selector "pool=gpu"'),
    "empty selector": (["-l", ""], "cannot read the selector"),
    "bad selector": (["-l", "pool=db,a b"], 'from "a b" on'),
    "surge alone": (["--surge", "1"], "--surge goes with --rolling"),
    "no such file": (["-f", "gone.yaml"], "nothing was played"),
    "nothing in the file": (["-f", "other.json"], "the manifests hold no workload"),
}
# name: the cluster, the surge, how the output starts, the status
UPGRADES = {
    "needs a surge": (FULL, 0, "stops at n1, node 1 of 3.\nThe least surge that lets it end is 1.\n", 1),
    "has more than it needs": (FULL, 2, "ends.\nThe least surge that lets it end is 1.\n", 0),
    "needs none": (nodes_in("ab"), 0, "ends.\n\n", 0),
    "no surge helps": (many_held(2), 1, "stops at n1, node 1 of 2.\nNo surge lets it end.\n", 1),
    "strands": ([*nodes_in("ab"), *deployed("web", "n1", nodeSelector={"a": "b"})], 0, "ends, and leaves pods", 1),
    "not known": ([*nodes_in("ab"), *deployed("web", "n1", schedulerName="x")], 0, "ends as far as can be told", 0),
}


def verdicts(report):
    return {node["name"]: node["verdict"] for node in report["nodes"]}


@pytest.mark.parametrize(("arguments", "expected", "status"), CHOICES.values(), ids=CHOICES)
def test_choosing_nodes(folder, saved, arguments, expected, status):
    got, report = folder.report("drain", saved(), *arguments)
    assert (verdicts(report), got) == (expected, status)


@pytest.mark.parametrize(("arguments", "error"), ERRORS.values(), ids=ERRORS)
def test_errors(folder, saved, arguments, error):
    folder.write("other.json", {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "it"}})
    status, out, err = folder.run("drain", saved(), *arguments)
    assert (status, out) == (2, "")
    assert error in err


@pytest.mark.parametrize("surge", ["-1", "25%"])
def test_a_surge_is_a_number_of_nodes(folder, saved, capsys, surge):
    with pytest.raises(SystemExit, match="2"):
        folder.run("drain", saved(), "--rolling", "--surge", surge)
    assert "is not a number of nodes" in capsys.readouterr().err


@pytest.mark.parametrize(("objects", "surge", "start", "status"), UPGRADES.values(), ids=UPGRADES)
def test_an_upgrade_says_first_how_it_ends(folder, saved, objects, surge, start, status):
    got, out, _ = folder.run("drain", saved(objects), "--rolling", "--surge", surge)
    assert out.startswith(f"With a surge of {surge}, the upgrade {start}")
    assert got == status


def test_json(folder, saved):
    _, report = folder.report("drain", saved(FULL), "--rolling")
    assert report["rolling"] == {
        "surge": 0,
        "stopsAt": "n1",
        "leastSurge": 1,
        "notReached": ["n2", "n3"],
        "certain": True,
    }
    (first,) = report["nodes"]
    assert [(pod["namespace"], pod["name"], pod["outcome"]) for pod in first["pods"]] == [
        ("default", "web-abc12-0", "pending"),
        ("default", "web-abc12-1", "held"),
    ]
    assert first["pods"][1]["reasons"][0]["field"] == "spec.maxUnavailable"
    assert "add a node like n2 in zone b" in [fix["message"] for fix in first["fixes"]]


def test_a_fix_can_be_tried_with_f(folder, saved):
    cluster = saved(objects := many_held(2))
    (first,) = folder.report("drain", cluster, "n1")[1]["nodes"]
    (fix,) = [fix for fix in first["fixes"] if "maxUnavailable" in fix["message"]]
    held = next(obj for obj in objects if obj["kind"] == "PodDisruptionBudget")
    folder.write("budget.json", jsonpatch.apply_patch(held, fix["patch"]))
    assert verdicts(folder.report("drain", cluster, "-f", "budget.json")[1]) == {"n1": "drains", "n2": "hangs"}


def test_new_manifests_are_placed_first(folder, saved):
    new = [deployment("new", **wants(cpu="1")), budget("new", app="new", minAvailable=1)]
    for number, obj in enumerate(new):
        del obj["metadata"]["namespace"]
        folder.write(f"new/{number}.json", obj)
    status, out, _ = folder.run("drain", saved(nodes_in("ab")), "-f", "new", "-n", "shop")
    assert (status, "Deployment shop/new is held by a budget" in out) == (1, True)


def test_an_old_snapshot_gives_unknown(folder):
    status, out, _ = folder.run("drain", "--cluster", ROOT / "tests/formats/snapshot-v1.json")
    assert (status, out.splitlines()[-1]) == (0, "1 node: 1 unknown")
    assert "does not list the kind PodDisruptionBudget" in out.splitlines()[1]


def test_a_cordon_is_told_with_what_rules_out_the_other_nodes(folder, saved):
    out = folder.run("drain", saved([*nodes_in("ab"), *deployed("web", "n1", nodeSelector={HOSTNAME: "n1"})]))[1]
    assert "  - cordoned: n1\n  - needs a node with kubernetes.io/hostname=n1\n" in out


def test_at_risk(folder, saved):
    out = folder.run("drain", saved(TIGHT), "n1")[1]
    assert "sampled    Deployment default/large may fare otherwise in another order, so it may also end as: str" in out
    assert "another order: large-abc12-0 on n1\n  - in another order of events" in out
    assert out.endswith("1 node: 1 drains; 1 at risk\n")
    (found,) = folder.report("drain", saved(TIGHT), "n1")[1]["nodes"]
    assert [(pod["name"], pod["otherOutcomes"]) for pod in found["podsAtRisk"]] == [("large-abc12-0", ["pending"])]


def test_much_trouble_stays_short_and_hides_no_verdict_or_kind_of_cause(folder, saved):
    stranded = [node("odd", "a"), *deployed("odd", "odd", nodeSelector={"a": "b"})]
    out = folder.run("drain", saved([*many_held(12), *stranded, node("empty", "a")]))[1]
    table = out.partition("\n\n")[0].splitlines()
    assert [row.split()[0] for row in table[1:]] == ["hangs"] * 6 + ["strands", "drains"]
    assert "and 4 more  proven     7 other causes" in table[6]
    assert "And 10 more workloads with a cause of this kind" in out
    assert "Deployment default/odd has no place: odd-abc12-0 on odd" in out
    assert len(out.splitlines()) < 30


def test_names_cannot_steer_the_terminal(folder, saved):
    name = "n\x1b[2J\nfake"
    out = folder.run("drain", saved([node(name), *deployed("web\x1b", name)]))[1]
    assert "\x1b" not in out
    assert r"strands  n\x1b[2J\nfake  proven     Deployment default/web\x1b has no place" in out
