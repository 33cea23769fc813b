import pytest

from tests.support.explaining import (
    apart,
    beside,
    daemon_set,
    deployed,
    fixes_of,
    mounting,
    nodes_in,
    one,
    rolling,
    state_with,
    wants,
    with_spec,
)
from tests.support.generated import bound, named
from tests.support.objects import deployment, volume
from webhook.forecast import Forecast, silent
from webhook.policy import Policy
from webhook.scheduling.report.disruption.drain import together
from webhook.scheduling.report.disruption.outage import OutageCase, outages

TWO = nodes_in("aa")
WIKI = deployment(**mounting("data"))


def disk(mode="ReadWriteOnce", source=None):
    return bound("data", volume(source=source, accessModes=[mode]), accessModes=[mode])


# name: the workload, the cluster, the verdict, the rollout
CASES = {
    "an update may get another node": (WIKI, [*TWO, *disk()], "fits", "may-hang"),
    "and must, where the first is full": (
        deployment(**mounting("data"), **wants(cpu="5")),
        [*TWO, *disk()],
        "fits",
        "deadlock",
    ),
    "Recreate": (with_spec(WIKI, strategy={"type": "Recreate"}), [*TWO, *disk()], "fits", ""),
    "the old pod goes first": (rolling(WIKI, 0, 1), [*TWO, *disk()], "fits", "finishes"),
    "one node": (WIKI, [*TWO[:1], *disk()], "fits", "finishes"),
    "ReadWriteMany": (with_spec(WIKI, replicas=2), [*TWO, *disk("ReadWriteMany")], "fits", "finishes"),
    "nothing is attached for NFS": (
        WIKI,
        [*TWO, *disk(source={"nfs": {"server": "s", "path": "/"}})],
        "fits",
        "finishes",
    ),
    "replicas may be parted": (with_spec(WIKI, replicas=2), [*TWO, *disk()], "unknown", ""),
    "replicas must be parted": (deployment(replicas=2, **mounting("data"), **apart()), [*TWO, *disk()], "never", ""),
    "replicas are kept together": (
        deployment(replicas=2, **mounting("data"), **beside("web")),
        [*TWO, *disk()],
        "fits",
        "finishes",
    ),
    "another workload has it": (
        WIKI,
        [*TWO, *disk(), *deployed(deployment("api", **mounting("data")), "n1")],
        "unknown",
        "",
    ),
}


@pytest.mark.parametrize(("workload", "objects", "verdict", "rollout"), CASES.values(), ids=CASES)
def test_verdict(workload, objects, verdict, rollout):
    found = one(workload, objects)
    assert (found.verdict, found.rollout) == (verdict, rollout)


def test_the_fix_for_an_update_is_recreate():
    assert "Recreate" in fixes_of(one(WIKI, [*TWO, *disk(), *deployed(WIKI, "n1")]))[0]


def waiting(objects):
    """The last pod has a node, and has not started."""
    return [*objects[:-1], {**objects[-1], "status": {"phase": "Pending"}}]


PAIR = with_spec(WIKI, replicas=2)
# name: the cluster; what a drain of n1 and the loss of n1 do
DISRUPTIONS = {
    "the dead node keeps the disk": ([*TWO, *disk(), *deployed(WIKI, "n1")], "drains", "down"),
    "ReadWriteMany": ([*TWO, *disk("ReadWriteMany"), *deployed(WIKI, "n1")], "drains", "recovers"),
    "a driver that attaches nothing": (
        [
            *TWO,
            *disk(),
            *deployed(WIKI, "n1"),
            named("storage.k8s.io/v1", "CSIDriver", "disk.example.com", spec={"attachRequired": False}),
        ],
        "drains",
        "recovers",
    ),
    "two replicas move to the one other node": ([*TWO, *disk(), *deployed(PAIR, "n1", "n1")], "drains", "down"),
    "a DaemonSet's pod keeps the disk": (
        [*TWO, *disk(), *deployed(WIKI, "n1"), *deployed(daemon_set("backup", **mounting("data")), "n1")],
        "strands",
        "down",
    ),
    "a pod that waits for the disk is no survivor": (
        [*TWO, *disk(), *waiting(deployed(PAIR, "n1", "n2"))],
        "drains",
        "down",
    ),
}


@pytest.mark.parametrize(("objects", "drained", "lost"), DISRUPTIONS.values(), ids=DISRUPTIONS)
def test_disruptions(objects, drained, lost):
    state = state_with(objects)
    (outage,) = outages(state, [OutageCase("n1", state.nodes.named("n1"))], silent)
    (web,) = (workload for workload in outage.workloads if workload.key.name == "web")
    assert (together(state, ["n1"]).nodes[0].verdict, web.verdict) == (drained, lost)
    assert ("multi-attach" in [reason.kind for reason in web.reasons]) == (lost == "down")


def test_a_disk_that_is_still_attached_to_a_node_with_no_pod():
    spec = {"attacher": "disk.example.com", "nodeName": "n1", "source": {"persistentVolumeName": "disk"}}
    stale = named("storage.k8s.io/v1", "VolumeAttachment", "csi-1", spec=spec, status={"attached": True})
    state = state_with([*TWO, *disk(), *waiting(deployed(WIKI, "n2")), stale])
    (stuck,) = Forecast(state, [], Policy(), "default").stuck(None)
    assert (stuck.verdict, stuck.reasons[0].kind) == ("blocked", "multi-attach")
    assert "n1" in stuck.reasons[0].message
