"""Add-ons that are missing or broken, operating systems, and workloads that are stuck with no Pending pod."""

import pytest

from tests.support.explaining import (
    cluster_of,
    daemon_set,
    deployed,
    fixes_of,
    job,
    mounting,
    nodes_in,
    one,
    stateful_set,
    with_spec,
)
from tests.support.generated import bound, named, storage_class
from tests.support.objects import claim, deployment, expr, node, pod, term, volume
from tests.support.owned import admitted, the_one_stuck, words_of
from webhook.forecast import cluster_problems
from webhook.model.labels import OS, ZONE
from webhook.policy import Policy
from webhook.scheduling.state.nodes import UNREACHABLE

EBS, GPU, UNINITIALISED = "ebs.csi.aws.com", "nvidia.com/gpu", "node.cloudprovider.kubernetes.io/uninitialized"
TAINTED = {"nodeTaints": [{"key": "reserved", "effect": "NoSchedule"}]}
TWO = nodes_in("aa")
WITH_DATA = deployment(**mounting("data"))
NEEDS_GPU = pod(containers=[{"name": "app", "resources": {"limits": {GPU: 1}}}])
MIXED = [node("n1", labels={OS: "linux"}), node("win", labels={OS: "windows"})]


def csi_nodes(*drivers):
    """Each is the name of the one driver of a node, or None."""
    annotations = {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}
    for i, driver in enumerate(drivers, 1):
        obj = named("storage.k8s.io/v1", "CSINode", f"n{i}", spec={"drivers": [{"name": driver}] if driver else []})
        yield {**obj, "metadata": {**obj["metadata"], "annotations": annotations}}


def unbound(provisioner):
    late = {"provisioner": provisioner, "volumeBindingMode": "WaitForFirstConsumer"}
    return [{**storage_class("disk"), **late}, claim(storageClassName="disk")]


def with_status(obj, **status):
    return {**obj, "status": {**obj["status"], **status}}


CAPACITY = [
    named("storage.k8s.io/v1", "CSIDriver", EBS, spec={"storageCapacity": True}),
    named(
        "storage.k8s.io/v1",
        "CSIStorageCapacity",
        "c",
        "default",
        storageClassName="disk",
        nodeTopology={},
        capacity="0",
    ),
]
IN_TREE = volume(source={"awsElasticBlockStore": {"volumeID": "vol-1"}}, terms=[term(expr(ZONE, "In", "a"))])
KATA = named("node.k8s.io/v1", "RuntimeClass", "sandbox", handler="kata")
RUNC_ONLY = [with_status(node("n1"), runtimeHandlers=[{"name": ""}, {"name": "runc"}])]
NO_CLOUD = [node("n1", taints=[{"key": UNINITIALISED, "effect": "NoSchedule"}])]
# name: the manifest, the cluster, the verdict, and words of a reason or a fix
CASES = {
    "no node has the driver": (
        WITH_DATA,
        [*TWO, *csi_nodes(None, None), *unbound(EBS)],
        "never",
        "no CSIDriver or CSINode",
    ),
    "an in-tree class needs it too": (
        WITH_DATA,
        [*TWO, *csi_nodes(None, None), *unbound("kubernetes.io/aws-ebs")],
        "never",
        EBS,
    ),
    "a provisioner that is no driver": (WITH_DATA, [*TWO, *csi_nodes(None, None), *unbound("nfs-client")], "fits", ""),
    "the nodes have it": (WITH_DATA, [*TWO, *csi_nodes(EBS, EBS), *unbound(EBS)], "fits", ""),
    "the key of a migrated volume": (
        WITH_DATA,
        [*TWO, *csi_nodes(None, None), *bound("data", IN_TREE)],
        "never",
        "needs a node with topology.ebs.csi.aws.com/zone=a",
    ),
    "no capacity": (WITH_DATA, [*TWO, *unbound(EBS), *CAPACITY], "never", "needs 1Gi, and its driver reports 0"),
    "no device plugin": (NEEDS_GPU, TWO, "never", "no pod of NVIDIA's device plugin runs"),
    "one that advertises nothing": (
        NEEDS_GPU,
        [*TWO, *deployed(daemon_set("nvidia-device-plugin"), "n2")],
        "never",
        "pod default/nvidia-device-plugin-0 on n2",
    ),
    "unhealthy devices": (NEEDS_GPU, [with_status(node("n1"), capacity={GPU: "1"})], "never", "none is healthy"),
    "no such handler": (pod(runtimeClassName="sandbox"), [*RUNC_ONLY, KATA], "never", 'no handler "kata"'),
    "handlers are not reported": (pod(runtimeClassName="sandbox"), [*TWO, KATA], "fits", ""),
    "a handler as the name": (pod(runtimeClassName="kata"), [*TWO, KATA], "never", "set runtimeClassName: sandbox"),
    "no cloud controller": (pod(), NO_CLOUD, "never", "the cloud controller manager has yet to remove"),
    "which itself must tolerate its taint": (pod("cloud-controller"), NO_CLOUD, "never", "add the toleration"),
    "only Windows nodes": (pod(os={"name": "linux"}), MIXED[1:], "never", "the kubelet rejects it on win"),
    "either system": (pod(), MIXED, "fits", "add the nodeSelector kubernetes.io/os: linux"),
}


@pytest.mark.parametrize(("workload", "objects", "verdict", "words"), CASES.values(), ids=CASES)
def test_forecasts(workload, objects, verdict, words):
    found = one(workload, objects)
    assert found.verdict == verdict
    assert words in " ".join([words_of(found), *fixes_of(found)])


def test_a_driver_that_only_some_nodes_have_is_a_risk():
    found = one(WITH_DATA, [*TWO, *csi_nodes(EBS, None), *unbound(EBS)])
    assert (found.verdict, found.at_risk) == ("fits", True)
    assert any("does not run on n2" in note for note in found.notes)


def test_nobody_else_is_told_to_tolerate_an_add_ons_taint():
    assert not any("toleration" in says for says in fixes_of(one(pod(nodeSelector={ZONE: "a"}), NO_CLOUD)))


def test_no_copy_is_advised_of_a_node_that_an_add_on_has_not_set_up():
    assert not any("add a node" in says for says in fixes_of(one(pod(), NO_CLOUD)))


@pytest.mark.parametrize(
    ("workload", "objects", "warns"),
    [
        pytest.param(deployment(), MIXED, True, id="either"),
        pytest.param(deployment(os={"name": "linux"}), MIXED, True, id="the scheduler ignores os.name"),
        pytest.param(deployment(nodeSelector={OS: "linux"}), MIXED, False, id="selected"),
        pytest.param(
            deployment(), [MIXED[0], {**MIXED[1], "spec": {"taints": TAINTED["nodeTaints"]}}], False, id="tainted"
        ),
        pytest.param(daemon_set(), [*MIXED, *deployed(daemon_set(), "n1", "win")], False, id="it runs on both"),
    ],
)
def test_the_rule_on_operating_systems(workload, objects, warns):
    rules = [rule for _, rule, _ in cluster_problems([workload], cluster_of(objects), Policy())]
    assert rules == ["operating-system-not-selected"] * warns


def test_a_pod_that_is_pending_on_a_windows_node():
    *owners, started = admitted(deployment(), "win")
    stuck = the_one_stuck([*MIXED, *owners, {**started, "status": {"phase": "Pending"}}])
    assert (stuck.verdict, stuck.reasons[0].kind) == ("blocked", "operating-system")
    assert stuck.fixes[0].after["spec"]["template"]["spec"]["nodeSelector"] == {OS: "linux"}


def test_a_member_that_is_terminating_on_a_dead_node():
    dead = node("n1", taints=[{"key": UNREACHABLE, "effect": "NoExecute"}])
    members, replicas = deployed(stateful_set("db"), "n1"), deployed(deployment(), "n1", "n2")
    for ending in (members[1], replicas[1]):
        ending["metadata"]["deletionTimestamp"] = "2026-01-01T00:00:00Z"
    stuck = the_one_stuck([dead, node("n2"), *members, *replicas])
    assert (stuck.key.name, stuck.pods, stuck.verdict, stuck.reasons[0].kind) == (
        "db",
        ["db-0"],
        "blocked",
        "terminating",
    )


def kueue(flavor, cpu="30", **queue):
    version = "kueue.x-k8s.io/v1beta1"
    group = {
        "coveredResources": ["cpu"],
        "flavors": [{"name": "big", "resources": [{"name": "cpu", "nominalQuota": cpu}]}],
    }
    return [
        named(version, "ResourceFlavor", "big", spec=flavor),
        named(version, "ClusterQueue", "all", spec={"resourceGroups": [group], **queue}),
        named(version, "LocalQueue", "lab", "default", spec={"clusterQueue": "all"}),
    ]


QUEUES = {
    "in its turn": (kueue({}), "blocked", "once there is quota"),
    "a flavor's taint": (kueue(TAINTED), "never", "does not tolerate the taint reserved"),
    "which the flavor tolerates": (kueue({**TAINTED, "tolerations": [{"operator": "Exists"}]}), "blocked", "lab"),
    "more than the quota": (kueue({}, "500m"), "never", "has a quota of 500m"),
    "which it may borrow": (kueue({}, "500m", cohort="shared"), "blocked", "lab"),
    "no such queue": (kueue({})[:2], "never", "does not exist"),
    "Kueue's kinds were not read": ([], "blocked", "lab"),
}


@pytest.mark.parametrize(("queues", "verdict", "words"), QUEUES.values(), ids=QUEUES)
def test_a_job_that_waits_for_kueue(queues, verdict, words):
    waiting = with_spec(job(containers=[{"name": "app", "resources": {"requests": {"cpu": "1"}}}]), suspend=True)
    waiting["metadata"]["labels"] = {"kueue.x-k8s.io/queue-name": "lab"}
    stuck, found = the_one_stuck([*TWO, *queues, waiting]), one(waiting, [*TWO, *queues])
    assert (stuck.verdict, stuck.missing, found.verdict) == (verdict, 1, "unknown")
    assert words in words_of(stuck) == words_of(found)
