import json

import pytest

from tests.support.autoscaling import drain_of, group, outage_of, status, status_map
from tests.support.explaining import cluster_of, deployed, fixes_of, one, wants
from tests.support.objects import deployment, node, pod
from webhook.autoscaler_status import reduced_status
from webhook.forecast import explain, state_of
from webhook.manifests.snapshot import load_snapshot, snapshot_lines
from webhook.model.products.cluster_autoscaler import NodeGroupStatus, status_of
from webhook.model.resources import AUTOSCALER_STATUS
from webhook.policy import parse_policy
from webhook.scheduling.report.disruption.drain import together

NODE_GROUP, GKE_POOL = "eks.amazonaws.com/nodegroup", "cloud.google.com/gke-nodepool"
APPS, APPS_2 = (f"eks-{name}-0ac4d1f2-1111-2222-3333-444455556666" for name in ("apps", "apps-2"))
GCE = "https://www.googleapis.com/compute/v1/projects/private-project/zones/{}/instanceGroups/{}-grp"

TEXT = """Cluster-autoscaler status at 2026-01-01 10:00:00.5 +0000 UTC:
Cluster-wide:
  Health:      Healthy (ready=2 unready=0 notStarted=0 longNotStarted=0 registered=2 longUnregistered=0)
               LastProbeTime:      2026-01-01 10:00:00.1 +0000 UTC m=+10.5
  ScaleUp:     NoActivity (ready=2 registered=2)

NodeGroups:
  Name:        apps
  Health:      Healthy (ready=2 unready=0 (resourceUnready=0) registered=2 cloudProviderTarget=3 (minSize=1, maxSize=5))
               LastProbeTime:      2026-01-01 10:00:00.1 +0000 UTC m=+10.5
  ScaleUp:     Backoff (ready=2 cloudProviderTarget=3)
  ScaleDown:   NoCandidates (candidates=0)
"""
YAML = f"""time: 2026-01-01 10:00:00.5 +0000 UTC
autoscalerStatus: Running
nodeGroups:
- name: {GCE.format("b", "apps")}
  health:
    status: Healthy
    nodeCounts:
      registered: {{total: 2, unready: {{total: 0}}}}
    cloudProviderTarget: 3
    maxSize: 5
  scaleUp:
    status: Backoff
    backoffInfo: {{errorCode: QUOTA_EXCEEDED, errorMessage: a private message}}
"""
BACKOFF = "is in backoff after a failed scale-up"
FORMATS = {
    "text": (TEXT, [NodeGroupStatus("apps", "", 3, 2, 5, BACKOFF)]),
    "text from Windows": (TEXT.replace("\n", "\r\n"), [NodeGroupStatus("apps", "", 3, 2, 5, BACKOFF)]),
    "YAML": (YAML, [NodeGroupStatus("apps-grp", "b", 3, 2, 5, f"{BACKOFF} (QUOTA_EXCEEDED)")]),
    "initializing": ("autoscalerStatus: Initializing", []),
    "cut short": ("nodeGroups: [{name: a", []),
    "of other types": ("nodeGroups: [{name: [], health: {maxSize: {}}}]", [NodeGroupStatus("", "", 0, 0, None, "")]),
    "nested without end": ("[" * 100_000, []),
    "missing": (None, []),
}


@pytest.mark.parametrize(("text", "groups"), FORMATS.values(), ids=FORMATS)
def test_the_status_is_read_in_either_format(text, groups):
    kept = reduced_status(status_map(text))
    assert status_of(kept).groups == groups
    assert reduced_status(kept) == kept


def test_a_snapshot_keeps_only_what_is_needed_of_it(tmp_path):
    (dump := tmp_path / "dump.json").write_text(json.dumps([node("n1"), status_map(YAML, "autoscaling")]))
    saved = "".join(snapshot_lines(load_snapshot(str(dump))))
    assert "QUOTA_EXCEEDED" in saved
    assert "private" not in saved


def members(*zones, name="apps", first=1, **more):
    return [node(f"n{i}", zone, labels={NODE_GROUP: name}, **more) for i, zone in enumerate(zones, first)]


def web(**more):
    return deployed(deployment(**wants(cpu="5"), **more), "n1")


OTHER = members("a", name="apps-2", first=2, allocatable={"cpu": "1"})
ALONE = [*members("a"), *web()]
RUNS = pod("ca", namespace="kube-system", labels={"app.kubernetes.io/name": "aws-cluster-autoscaler"}, nodeName="n2")
# name: the cluster, the verdict on the drain of n1, words of a reason or a fix
DRAINS = {
    "no autoscaler": (ALONE, "strands", ""),
    "room to grow": ([*ALONE, *OTHER, status(group(APPS, 1, 2), group(APPS_2, 1, 1))], "drains", ""),
    "at its maximum": ([*ALONE, status(group(APPS, 1, 1))], "strands", f'size of node group "{APPS}" to 2'),
    "only smaller nodes": ([*ALONE, *OTHER, status(group(APPS_2, 1, 9))], "strands", "too little cpu"),
    "in backoff": ([*ALONE, status(group(APPS, 1, 2, "Backoff"))], "unknown", "backoff"),
    "its last node is coming": ([*ALONE, status(group(APPS, 2, 2, registered=1))], "unknown", "will join"),
    "stopped": (
        [*ALONE, status(group(APPS, 1, 2), clusterWide={"health": {"status": "Unhealthy"}})],
        "strands",
        "stops scaling",
    ),
    "a group at zero": ([*ALONE, status(group(APPS, 1, 1), group("big", 0, 4))], "unknown", "since it has none"),
    "a group that must stay at zero": ([*ALONE, status(group(APPS, 1, 1), group("big", 0, 0))], "strands", ""),
    "a group at zero is not the pod's": (
        [*members("a"), *web(nodeSelector={NODE_GROUP: "apps"}), status(group(APPS, 1, 1), group("big", 0, 4))],
        "strands",
        "maximum size",
    ),
    "the only group, by any name": ([*ALONE, status(group("asg-7", 1, 2))], "drains", ""),
    "one of two groups": ([*ALONE, *OTHER, status(group("x", 1, 2), group("y", 1, 1))], "unknown", "n1 is in that"),
    "the cloud chooses the zone": (
        [*members("a", "b"), *web(nodeSelector={"topology.kubernetes.io/zone": "a"}), status(group(APPS, 2, 3))],
        "unknown",
        "next node is like n1",
    ),
    "an expendable pod": ([*members("a"), *web(priority=-20), status(group(APPS, 1, 2))], "strands", "below -10"),
    "it runs, and has no status": ([*ALONE, *OTHER, RUNS], "unknown", "was not read"),
}


@pytest.mark.parametrize(("objects", "verdict", "words"), DRAINS.values(), ids=DRAINS)
def test_whether_a_node_group_grows(objects, verdict, words):
    found, said = drain_of(objects)
    assert found == verdict, said
    assert words in said


@pytest.mark.parametrize(
    ("name", "node_name", "labels"),
    [
        (GCE.format("a", "gke-prod-apps-1a2b3c4d"), "gke-prod-apps-1a2b3c4d-x1y2", {}),
        ("aks-apps-12345678-vmss", "aks-apps-12345678-vmss00000a", {}),
        ("eksctl-prod-nodegroup-apps-NodeGroup-AB12", "ip-1", {"alpha.eksctl.io/nodegroup-name": "apps"}),
        ("apps.prod.example.com", "i-1", {"kops.k8s.io/instancegroup": "apps"}),
    ],
)
def test_a_group_is_known_by_its_clouds_naming(name, node_name, labels):
    objects = [node(node_name, "a", labels=labels), node("n2", "a"), status(group(name, 1, 2))]
    found = one(deployment(replicas=3, **wants(cpu="5")), objects)
    assert (found.verdict, sum(found.scale_up.values())) == ("unknown", 1)
    assert "can add" in found.reasons[0].message


def test_a_group_grows_only_to_its_maximum():
    objects = [*members("a"), status(group(APPS, 1, 3))]
    assert one(deployment(replicas=3, **wants(cpu="5")), objects).scale_up == {APPS: 2}
    found = one(deployment(replicas=4, **wants(cpu="5")), objects)
    assert (found.verdict, fixes_of(found)[0]) == ("never", f'raise the maximum size of node group "{APPS}" to 4')


def test_the_policy_file_describes_a_group_at_zero():
    objects, large = [*members("a"), status(group("big", 0, 4))], deployment(**wants(cpu="20"))
    policy = {"scheduling": {"nodePools": [{"name": "big", "allocatable": {"cpu": 16}}]}}
    assert (one(large, objects).verdict, one(large, objects, policy=policy).verdict) == ("unknown", "never")


def test_a_status_that_is_no_longer_written_is_not_trusted():
    cluster = cluster_of([*ALONE, status(group(APPS, 1, 2), time="2026-01-01 10:00:00.123456789 +0100 CET")])
    for cluster.read_at, verdict in (("2026-01-01T09:05:00Z", "drains"), ("2026-01-01T10:05:00Z", "unknown")):
        assert together(state_of(cluster, parse_policy(None)), ["n1"]).nodes[0].verdict == verdict


@pytest.mark.parametrize(("lost", "verdict"), [(1, "recovers"), (4, "down")])
def test_it_stops_when_too_many_nodes_are_down(lost, verdict):
    others = [*members("b", name="apps-2", first=9), pod("hog", nodeName="n9", **wants(cpu="8"))]
    objects = [*members(*"a" * lost), *others, *web(), status(group(APPS, lost, 9), group(APPS_2, 1, 9))]
    assert outage_of(objects) == {"web": verdict}


def on_gke(name, pool="pool-1"):
    return [node(name, "a", labels={GKE_POOL: pool})]


LARGE, CLASS = wants(cpu="30"), {"nodeSelector": {"cloud.google.com/compute-class": "Balanced"}}
TEAM = {"nodeSelector": {"team": "x"}}
GKE = {
    "Autopilot": (on_gke("gk3-prod-pool-1-ab-cd"), LARGE, "unknown"),
    "Autopilot with no node": ([status(group(GCE.format("a", "gk3-prod-pool-1-ab"), 0, 0))], LARGE, "unknown"),
    "a label of one's own": (on_gke("gk3-prod-pool-1-ab-cd"), TEAM, "never"),
    "workload separation": (on_gke("gk3-a"), {**TEAM, "tolerations": [{"key": "team", "value": "x"}]}, "unknown"),
    "Windows": (on_gke("gk3-a"), {"nodeSelector": {"kubernetes.io/os": "windows"}}, "never"),
    "Standard": (on_gke("gke-prod-pool-1-ab-cd"), LARGE, "never"),
    "auto-provisioning": (on_gke("gke-prod-nap-e2-ab-cd", "nap-e2-standard-8-x"), LARGE, "unknown"),
    "a compute class": (on_gke("gke-prod-pool-1-ab-cd"), CLASS, "unknown"),
}


@pytest.mark.parametrize(("objects", "asks", "verdict"), GKE.values(), ids=GKE)
def test_gke_may_create_a_pool(objects, asks, verdict):
    assert one(deployment(**asks), objects).verdict == verdict


@pytest.mark.parametrize(("asks", "verdict"), [({"replicas": 2, **wants(cpu="5")}, "unknown"), (TEAM, "never")])
def test_without_the_right_to_read_the_status_a_managed_pool_may_grow(asks, verdict):
    cluster = cluster_of(on_gke("gke-prod-pool-1-ab-cd"))
    cluster.withheld.add(AUTOSCALER_STATUS)
    assert explain([deployment(**asks)], cluster, parse_policy(None))[0].verdict == verdict
