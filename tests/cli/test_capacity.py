"""`berth capacity` as a command."""

import json

import jsonpatch
import pytest

from tests.support.disrupting import READY, deployed, snapshot
from tests.support.explaining import (
    apart,
    autoscaler,
    budget,
    daemon_set,
    karpenter,
    nodes_in,
    quota,
    running,
    stateful_set,
    wants,
)
from tests.support.generated import bound, named
from tests.support.objects import deployment, expr, node, pod, term, volume
from tests.support.process import ROOT
from webhook.cli.main import main
from webhook.model.labels import ARCH, HOSTNAME, ZONE

SMALL = {"labels": {"pool": "app", ARCH: "amd64"}, "allocatable": {"cpu": "4"}}
SIX = nodes_in("aabbcc", **SMALL)
SPREAD_OUT = [*SIX, *deployed("web", "n1", "n2", "n3", "n4", "n5", "n6"), *deployed("api", "n1", "n3")]
ARM = [node(f"arm-{zone}", zone, labels={"pool": "app", ARCH: "arm64"}) for zone in "abc"]
GPU = node("gpu", "a", allocatable={"cpu": "64", "nvidia.com/gpu": "1"}, labels={"pool": "gpu"})


@pytest.fixture
def run(tmp_path, capsys):
    """A list among the arguments is written to a file."""

    def run(objects, *args, status=0, **known):
        (tmp_path / "cluster.json").write_text(snapshot(objects, **known))
        files = {i: tmp_path / f"input-{i}.yaml" for i, arg in enumerate(args) if isinstance(arg, list)}
        for i, path in files.items():
            path.write_text("\n---\n".join(map(json.dumps, args[i])))
        args = [str(files.get(i, arg)) for i, arg in enumerate(args)]
        command = args if args[:1] in (["drain"], ["outage"], ["explain"]) else ["capacity", *args]
        assert main([*command, "--cluster", str(tmp_path / "cluster.json")]) == status
        done = capsys.readouterr()
        return done.err if status == 2 else done.out

    return run


@pytest.fixture
def ask(run):
    return lambda objects, *args, **more: json.loads(run(objects, *args, "-o", "json", **more))


def added(plan):
    return {(entry["like"], entry["zone"]): entry["nodes"] for entry in plan["add"]}


def holds(plan):
    return {entry["name"]: entry["reasons"][0]["kind"] for entry in plan["stay"]}


def test_it_removes_what_it_can_evenly_over_the_zones_and_proves_it(ask):
    plan = ask(SPREAD_OUT)
    assert (len(plan["remove"]), plan["add"], plan["atLeast"], plan["certainty"]) == (4, [], 2, "proven")
    assert len({entry["zone"] for entry in plan["stay"]}) == 2
    assert set(holds(plan).values()) == {"resource"}
    assert plan["resources"]["cpu"]["after"] == {"requested": "8", "allocatable": "8"}


def test_the_text_leads_with_the_answer_and_ends_with_the_commands(run):
    first, table, stays, commands = run(SPREAD_OUT).strip().split("\n\n")
    assert first.startswith("4 of the 6 nodes can go.\n")
    assert "8 of 24 (33%)" in table
    assert "8 of 8 (100%)" in table
    assert "no node that it may use has that much free" in stays
    assert commands.splitlines()[-1].startswith("  kubectl drain --ignore-daemonsets n")


def test_a_perfect_packing_is_not_counted_on(ask):
    """The scheduler spreads the small pods over both nodes that would stay, and the large one then fits on neither."""
    pods = [*deployed("small", "n3", "n3", cpu="500m"), *deployed("large", "n3", cpu="2")]
    pinned = [obj for name in ("n1", "n2") for obj in deployed(name, name, cpu="2", nodeSelector={HOSTNAME: name})]
    plan = ask([*SIX[:3], *pods, *pinned])
    assert (plan["remove"], plan["atLeast"]) == ([], 2)
    assert "1 node above the lower bound" in plan["notes"][0]


LOCAL = volume("local", terms=[term(expr(HOSTNAME, "In", "n1"))], claimRef={"namespace": "default", "name": "data"})
NIGHTLY = named(
    "batch/v1",
    "CronJob",
    "nightly",
    "default",
    spec={"jobTemplate": {"spec": deployment(nodeSelector={HOSTNAME: "n1"})["spec"]}},
)
HELD = {
    "bare-pod": [pod("debug", nodeName="n1") | {"status": READY}],
    "volume": bound("data", LOCAL),
    "budget": [*deployed("only", "n1"), budget("only", minAvailable=1)],
    "control-plane": [node("n1", "a", labels={"node-role.kubernetes.io/control-plane": ""})],
    "node-label": [NIGHTLY],
}


@pytest.mark.parametrize(("kind", "objects"), HELD.items(), ids=HELD)
def test_what_holds_a_node(ask, kind, objects):
    plan = ask([*SIX[:2], *objects])
    assert (plan["remove"], holds(plan)) == (["n2"], {"n1": kind})


def test_replicas_that_repel_each_other_raise_the_bound(ask):
    plan = ask([*SIX, *deployed("web", "n1", "n2", "n3", "n4", cpu="100m", **apart())])
    assert (len(plan["remove"]), plan["atLeast"]) == (2, 4)
    assert set(holds(plan).values()) == {"anti-affinity"}


def test_data_that_goes_with_a_node_is_named(ask):
    volumes = [{"name": "scratch", "emptyDir": {}}, {"name": "cache", "hostPath": {"path": "/cache"}}]
    plan = ask([*SIX[:2], *deployed("web", "n1", volumes=volumes), *deployed("big", "n2", cpu="2")])
    assert plan["remove"] == ["n1"]
    assert "--delete-emptydir-data" in plan["commands"][1]
    assert [
        source for source in ("emptyDir", "hostPath") if any(source in n and "on n1" in n for n in plan["notes"])
    ] == [
        "emptyDir",
        "hostPath",
    ]


def test_the_peak_counts_every_maximum_and_the_daemon_sets_of_new_nodes(ask):
    scaled = [*SPREAD_OUT, autoscaler(1, 20, "web"), autoscaler(1, 16, "api")]
    plan = ask(scaled, "--peak", status=1)
    assert (added(plan), plan["remove"], plan["atLeast"]) == ({("n1", "a"): 1, ("n3", "b"): 1, ("n5", "c"): 1}, [], 9)
    agent = daemon_set("agent", **wants(cpu="1"))
    plan = ask([*scaled, agent, *running(agent, "n1", "n2", "n3", "n4", "n5", "n6")], "--peak", status=1)
    assert sum(added(plan).values()) == 6


def test_an_autoscaler_of_nodes_is_not_counted_on(ask):
    plan = ask([*SPREAD_OUT, autoscaler(1, 26, "web"), karpenter()], "--peak", status=1)
    assert sum(added(plan).values()) == 1


def test_manifests_get_nodes_of_the_kind_and_in_the_zone_that_they_need(ask):
    inputs = [deployment("new", replicas=4, nodeSelector={ZONE: "b"}, **wants(cpu="3"))]
    assert added(ask([*SPREAD_OUT, GPU], "-f", inputs, "-l", "pool=app", status=1)) == {("n3", "b"): 3}
    plan = ask(
        [*SIX, GPU, *deployed("busy", "gpu", cpu="64")], "-f", [deployment(replicas=8, **wants(cpu="4"))], status=1
    )
    assert [like for like, _ in added(plan)] == ["n3", "n5"]


def test_a_manifest_that_changes_nothing_moves_nothing(ask):
    small, *_ = objects = [*deployed("small", "n1", "n1", "n1", "n1"), *deployed("large", "n2", cpu="4")]
    plan = ask([*SIX[:2], *objects], "-f", [small, objects[-2]])
    assert (plan["add"], plan["remove"]) == ([], [])


def test_pending_pods_count_with_the_members_that_would_follow(run, ask):
    members = stateful_set("db", replicas=3, **wants(cpu="3"))
    objects = [SIX[0], *deployed("web", "n1", cpu="2"), members, *running(members, None)]
    assert sum(added(ask(objects, status=1)).values()) == 3
    assert run(objects, status=1).startswith("Add 3 nodes to the 1 for the pods that are Pending")


def test_what_no_node_would_help_is_unplaced_unless_it_is_meant_for_other_nodes(ask):
    inputs = [deployment("many", replicas=5, **wants(cpu="1")), deployment("zonal", replicas=4, **apart("zonal", ZONE))]
    inputs[0]["metadata"]["namespace"] = "team"
    waiting = deployed("train", None, cpu="100", nodeSelector={"pool": "gpu"})
    plan = ask([*SIX, GPU, *waiting, quota({"pods": "2"}, space="team")], "-l", "pool=app", "-f", inputs, status=1)
    found = {entry["name"]: (entry["pods"], entry["reasons"][0]["kind"]) for entry in plan["unplaced"]}
    assert found == {"many": (3, "quota"), "zonal": (1, "anti-affinity")}
    assert any("other nodes" in note and "Deployment default/train" in note for note in plan["notes"])


def test_surviving_a_zone_keeps_room_and_says_what_room_cannot_save(ask):
    plan = ask([*SPREAD_OUT, *deployed("pinned", "n1", cpu="0", nodeSelector={ZONE: "a"})], "--survive-zone")
    assert sorted(entry["zone"] for entry in plan["stay"]) == ["a", "b", "c"]
    assert plan["atLeast"] == 3
    assert any("default/pinned" in note and "berth outage" in note for note in plan["notes"])
    lopsided = [*nodes_in("aab", **SMALL), *deployed("web", *["n1", "n2"] * 3)]
    assert added(ask(lopsided, "--survive-zone", status=1)) == {("n3", "b"): 1}


def test_replacing_says_how_many_and_what_cannot_move_with_a_fix_that_works(ask):
    old, *pods = deployed("old", "n2", cpu="200m", nodeSelector={ARCH: "amd64"})
    plan = ask([*SPREAD_OUT, old, *pods], "--with", ARM, status=1)
    assert (sum(added(plan).values()), plan["atLeast"], holds(plan)) == (1, 1, {"n2": "unplaced"})
    (unplaced,) = plan["unplaced"]
    assert unplaced["name"] == "old"
    assert f"{ARCH}=amd64" in unplaced["reasons"][0]["message"]
    assert "if its images are built for arm64" in unplaced["fixes"][0]["message"]
    assert not any("like n" in fix["message"] for fix in unplaced["fixes"])
    fixed = jsonpatch.apply_patch(old, unplaced["fixes"][0]["patch"])
    plan = ask([*SPREAD_OUT, fixed, *(p | {"status": READY} for p in running(fixed, "n2"))], "--with", ARM)
    assert (len(plan["remove"]), sum(added(plan).values()), plan["unplaced"]) == (6, 2, [])


def test_a_model_with_no_zone_is_had_in_each_zone_that_needs_it(ask):
    zonal = deployed("web", "n1", "n3", "n5", **apart("web", ZONE))
    plan = ask([*SIX, *zonal], "--with", [node("any")])
    assert (added(plan), len(plan["remove"])) == ({("any", zone): 1 for zone in "abc"}, 6)


UNSIZED = {"apiVersion": "v1", "kind": "Node", "metadata": {"name": "new"}}
ERRORS = {
    "a selector that matches nothing": (["-l", "pool=none"], 'no node matches the selector "pool=none"'),
    "a bad selector": (["-l", "pool in app"], "pool in app"),
    "no such file": (["--with", "absent.yaml"], "absent.yaml"),
    "no Node": (["--with", []], "holds no Node"),
    "another kind": (["--with", [*ARM, deployment()]], "Deployment/web is not a Node"),
    "no size": (["--with", [UNSIZED]], "Node/new cannot be used: status.allocatable is missing"),
    "a bad size": (["--with", [node("new", allocatable={"cpu": "lots"})]], "status.allocatable.cpu"),
    "one name twice": (["--with", [ARM[0], ARM[0]]], "Node/arm-a is there twice"),
    **{
        f"no size in {command}": ([command, "-f", [UNSIZED, deployment()]], "Node/new cannot be used")
        for command in ("drain", "outage", "explain")
    },
}


@pytest.mark.parametrize(("args", "message"), ERRORS.values(), ids=ERRORS)
def test_errors(run, args, message):
    assert message in run(SPREAD_OUT, *args, status=2)


def test_one_zone_cannot_be_survived(run):
    assert "two zones" in run(SIX[:2], "--survive-zone", status=2)


def test_nodes_among_the_manifests_count_and_a_kind_that_is_not_used_is_named(run, ask):
    names = [f"n{number}" for number in range(1, 6)]
    run(SPREAD_OUT, "drain", *names, status=1)
    notes = ask(SPREAD_OUT, "drain", *names, "-f", [ARM[0], named("storage.k8s.io/v1", "CSINode", "arm-a")])["notes"]
    assert "CSINode/arm-a" in notes[0]
    assert len(ask(SPREAD_OUT, "-f", ARM[:1])["remove"]) == 6


def test_what_was_not_read_is_not_taken_for_fine(ask):
    assert set(holds(ask(SIX, known=("Node",))).values()) == {"uncertainty"}
    plan = ask(SPREAD_OUT, known=("Node", "Pod"))
    assert plan["certainty"] == "unexamined"
    assert "PodDisruptionBudgets were not read, and one could hold a drain." in plan["notes"]


def test_the_example_cluster(capsys):
    assert main(["capacity", "--cluster", str(ROOT / "examples/shop/cluster.json"), "-l", "pool=db", "-o", "json"]) == 0
    plan = json.loads(capsys.readouterr().out)
    assert (plan["atLeast"], plan["remove"], plan["unplaced"]) == (3, [], [])


@pytest.mark.slow
def test_a_large_pod_that_may_come_last_gets_nodes_and_is_not_given_up(ask):
    nodes = nodes_in("ab" * 8, allocatable={"cpu": "8"})
    first, *others = (each["metadata"]["name"] for each in nodes)
    objects = [*nodes, *deployed("small", *others * 4), *deployed("large", first, cpu="7")]
    plan = ask(objects, "--survive-zone", status=1)
    assert plan["unplaced"] == []
    # Zone a's 28 small pods go to the emptiest nodes first, and must leave one of zone b's new nodes with 7 CPUs free.
    assert sum(entry["nodes"] for entry in plan["add"] if entry["zone"] == "b") > 28 / 2


def pending_with(**spec):
    owner, pod = deployed("stuck", "n1", **spec)
    del pod["spec"]["nodeName"]
    return [owner, {**pod, "status": {"phase": "Pending"}}]


def test_pending_pods_that_a_manifest_replaces_are_not_unplaced(ask):
    objects = [*SPREAD_OUT, *pending_with(nodeSelector={"pool": "apps"})]
    assert [entry["name"] for entry in ask(objects, status=1)["unplaced"]] == ["stuck"]
    assert ask(objects, "-f", [deployment("stuck", nodeSelector={"pool": "app"})])["unplaced"] == []


def test_a_selection_is_not_blamed_for_a_pending_pod_that_asks_for_none_of_it(ask):
    plan = ask([*SPREAD_OUT, GPU, *pending_with(nodeSelector={"pool": "apps"})], "-l", "pool=app")
    assert plan["unplaced"] == []
    assert any("default/stuck" in note for note in plan["notes"])


def test_a_pod_that_comes_back_to_its_cordoned_node_still_needs_a_place_in_the_end(ask):
    tolerant = {"tolerations": [{"key": "node.kubernetes.io/unschedulable", "operator": "Exists"}], **apart("web")}
    nodes = [node(f"n{i}", "a", allocatable={"cpu": cpu}) for i, cpu in enumerate("4488", 1)]
    plan = ask([*nodes, *deployed("queue", "n1", cpu="100m", **tolerant), *deployed("web", "n2", "n3")])
    assert "n1" not in plan["remove"] or len(plan["remove"]) == 1  # or web could take both of the nodes that stay
    assert plan["remove"]
