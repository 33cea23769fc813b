"""What every command says of the snapshot that it answers from. Times count back from now, so no test goes stale."""

import json
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.explaining import cluster_of, deployed, nodes_in, stateful_set
from tests.support.objects import deployment, pod, volume
from webhook import api
from webhook.checker import reports
from webhook.manifests.snapshot import snapshot_lines
from webhook.model.cluster import Cluster
from webhook.model.snapshot_age import age_of

OBJECTS = [*nodes_in("ab"), *deployed(deployment(), "n1")]
COMMANDS = [
    *(("check", "web.json", "--format", name) for name in reports.FORMATS if name != "codequality"),
    *(("audit", "--format", name) for name in ("text", "json", "policyreport")),
    *((name, "--format", form) for name in ("drain", "outage", "capacity") for form in ("text", "json", "html")),
    *(
        (*name, "--format", form)
        for name in (["explain", "web.json"], ["pending"], ["limits"])
        for form in ("text", "json")
    ),
    ("patch", "volume.json"),
]


def ago(days):
    return f"{datetime.now(UTC) - timedelta(days=days, hours=1):%Y-%m-%dT%H:%M:%SZ}"


def write(folder, time):
    cluster = cluster_of(OBJECTS)
    cluster.read_at = time
    folder.write_all({"web.json": deployment(), "volume.json": volume("disk")})
    folder.write("cluster.json", "".join(snapshot_lines(cluster)))


@pytest.mark.parametrize("command", COMMANDS, ids=" ".join)
@pytest.mark.parametrize(("days", "is_too_old"), [(29, False), (30, True)])
def test_every_answer_gives_the_age(folder, command, days, is_too_old):
    write(folder, time := ago(days))
    status, out, err = folder.run(*command, "--cluster", "cluster.json")
    said = " ".join((out + err).split())
    assert (status, "maxSnapshotAgeDays" in said) == (0, is_too_old)
    if command[-1] == "json":
        expected = {"time": time, "timeIsLowerBound": False, "ageDays": days, "tooOld": is_too_old}
        assert json.loads(out)["snapshot"] == expected
    else:
        assert f"taken at {time}, {days} days ago" in said


def test_an_old_snapshot_fails_a_strict_check_unless_the_policy_allows_it(folder):
    write(folder, ago(45))
    check = ("check", "web.json", "--cluster", "cluster.json", "--strict")
    status, report = folder.report(*check)
    assert (status, [entry["file"] for entry in report["unchecked"]]) == (2, ["cluster.json"])
    assert len(api.check("web.json", cluster="cluster.json").unchecked) == 1
    folder.write("policy.yaml", "scheduling: {maxSnapshotAgeDays: 60}")
    assert folder.run(*check, "--policy", "policy.yaml")[0] == 0


def test_a_dump_is_at_most_as_old_as_its_newest_timestamp(folder):
    first, second = nodes_in("ab")
    first["metadata"]["creationTimestamp"], second["metadata"]["creationTimestamp"] = ago(400), ago(40)
    folder.write("nodes.json", {"apiVersion": "v1", "kind": "List", "items": [first, second]})
    _, report = folder.report("audit", "--cluster", "nodes.json")
    assert (report["snapshot"]["ageDays"], report["snapshot"]["timeIsLowerBound"]) == (40, True)
    assert "may be up to 40 days old" in report["unchecked"][0]["reason"]


def test_a_snapshot_with_no_time_has_no_age(folder):
    write(folder, "")
    status, report = folder.report("check", "web.json", "--cluster", "cluster.json", "--strict")
    assert (status, report["snapshot"]) == (0, None)


@pytest.mark.parametrize(("minutes", "words"), [(-5, "0 minutes"), (90, "90 minutes"), (47 * 60, "47 hours")])
def test_a_short_age_has_a_smaller_unit(minutes, words):
    cluster = Cluster()
    cluster.read_at = "2026-01-31T09:30:00Z"
    now = datetime(2026, 1, 31, 9, 30, tzinfo=UTC) + timedelta(minutes=minutes)
    assert age_of(cluster, "c.json", now, 30).sentence.endswith(f", {words} ago.")


def test_pods_on_nodes_that_the_dump_lacks_are_called_out(folder):
    ended = {**pod("ended", nodeName="deleted"), "status": {"phase": "Succeeded"}}
    folder.write("c.json", {"kind": "List", "items": [*OBJECTS, pod("stray", nodeName="other"), ended]})
    notes = folder.report("drain", "--cluster", "c.json")[1]["notes"]
    assert sum("lacks 1 node (other) on which it has 1 pod" in note for note in notes) == 1


@pytest.mark.parametrize(("hosts", "loses"), [("n1 n2", False), ("n1 n1 n2", True), ("n1 n1 n2 n2", True)])
def test_only_three_members_or_more_have_a_majority_to_lose(folder, hosts, loses):
    members = deployed(stateful_set(replicas=len(hosts.split())), *hosts.split())
    folder.write("c.json", {"kind": "List", "items": [*nodes_in("ab"), *members]})
    (outage,) = folder.report("outage", "n1", "--cluster", "c.json")[1]["outages"]
    assert outage["workloads"][0]["losesMajority"] is loses
