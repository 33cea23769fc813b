import pytest

from tests.support.autoscaling import AUTO, AZURE, conditions, drain_of, made, node_class, node_pool, outage_of
from tests.support.explaining import cluster_of, deployed, explained, fixes_of, mounting, one, spread, state_with, wants
from tests.support.generated import bound
from tests.support.objects import deployment, expr, node, pod, term, volume
from webhook.forecast import silent, state_of
from webhook.model.annotations import DO_NOT_DISRUPT
from webhook.model.labels import ARCH, HOSTNAME, INSTANCE_TYPE, OS, WINDOWS_BUILD, ZONE, ZONE_ID
from webhook.model.resources import SNAPSHOT_KINDS
from webhook.model.sites import REQUIRED
from webhook.policy import parse_policy
from webhook.scheduling.report.disruption.drain import rolling, together

EC2 = "karpenter.k8s.aws/instance-"
FAMILY, CATEGORY, CPU, CAPACITY = f"{EC2}family", f"{EC2}category", f"{EC2}cpu", "karpenter.sh/capacity-type"
SKU, AKS = "karpenter.azure.com/sku-", "kubernetes.azure.com/"
GPU = wants(**{"nvidia.com/gpu": 1})
STARTUP = {"key": "cni/not-ready", "effect": "NoSchedule"}


def selects(key, value):
    return {"nodeSelector": {key: value}}


def requires(*expressions):
    return {"affinity": {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term(*expressions)]}}}}


def at_least(values, requirement):
    return {**requirement, "minValues": values}


def subnets(*zones):
    return node_class(status={"subnets": [{"zone": zone, "zoneID": f"az-{zone}"} for zone in zones]})


def full(member=None):
    return [member or made("k1"), pod("hog", nodeName="k1", **wants(cpu="8"))]


ON_AZURE = full(made("k1", instance_type="Standard_D8s_v5", labels={f"{AKS}os-sku": "Ubuntu"}))
LARGE_DISK = wants(**{"ephemeral-storage": "100G"})
EBS_CLAIM = bound("data", volume(source={"csi": {"driver": "ebs.csi.aws.com", "volumeHandle": "vol-1"}}))
FAMILIES = expr(FAMILY, "In", "m6i", "m6a", "c6i")
WINDOWS_CLASS = node_class(spec={"amiSelectorTerms": [{"alias": "windows2022@latest"}]})
# name: what the pod asks, the pool and what else there is, the verdict on its drain, words of a reason or a fix
DRAINS = {
    "nothing": ({}, [node_pool()], "drains", ""),
    "a label of the pool": (selects("team", "x"), [node_pool(labels={"team": "x"})], "drains", ""),
    "any value of a label": (selects("team", "x"), [node_pool(expr("team", "Exists"))], "drains", ""),
    "what its node's type implies": (selects(CATEGORY, "m"), [node_pool()], "drains", ""),
    "a node group's label": (selects("eks.amazonaws.com/nodegroup", "x"), [node_pool()], "strands", "lack the label"),
    "Auto Mode's label": (selects("eks.amazonaws.com/instance-family", "m6i"), [node_pool()], "strands", "lack the"),
    "the same on Auto Mode": (
        selects("eks.amazonaws.com/instance-family", "m6i"),
        [node_pool(kind=AUTO)],
        "drains",
        "",
    ),
    "Karpenter's label on Auto Mode": (selects(FAMILY, "m6i"), [node_pool(kind=AUTO)], "strands", "lack the label"),
    "any node but Auto Mode's": (
        requires(expr("eks.amazonaws.com/compute-type", "NotIn", "auto")),
        [node_pool(kind=AUTO)],
        "strands",
        "compute-type=auto",
    ),
    "the other EBS driver's zone": (
        selects("topology.ebs.csi.aws.com/zone", "a"),
        [node_pool(kind=AUTO)],
        "strands",
        "lack the label",
    ),
    "its own EBS driver's zone": (selects("topology.ebs.csi.aws.com/zone", "a"), [node_pool()], "drains", ""),
    "not one host": (requires(expr(HOSTNAME, "NotIn", "x")), [node_pool()], "strands", "Karpenter ignores"),
    "a restricted label": (selects("karpenter.sh/initialized", "true"), [node_pool()], "strands", "Karpenter ignores"),
    "a family's other architecture": (selects(ARCH, "arm64"), [node_pool(FAMILIES)], "strands", "no instance type"),
    "an architecture not seen yet": (selects(ARCH, "arm64"), [node_pool()], "unknown", "not known"),
    "a type of another category": (
        selects(INSTANCE_TYPE, "r6i.large"),
        [node_pool(expr(CATEGORY, "In", "c", "m"))],
        "strands",
        "no instance type",
    ),
    "too old a generation": (
        selects(FAMILY, "m4"),
        [node_pool(expr(f"{EC2}generation", "Gte", "5"))],
        "strands",
        "no instance type",
    ),
    "a value that is not known": (selects(f"{EC2}hypervisor", "xen"), [node_pool()], "unknown", "not known"),
    "a GPU of a general family": (GPU, [node_pool(FAMILIES)], "strands", "requests nvidia.com/gpu"),
    "a GPU of any family": (GPU, [node_pool()], "unknown", "not known"),
    "a resource that it does not know": (wants(**{"x.io/fuse": 1}), [node_pool()], "unknown", "NodeOverlay"),
    "all of a machine's CPUs": (wants(cpu="4"), [node_pool(expr(f"{EC2}size", "In", "xlarge"))], "strands", "kubelet"),
    "more memory than its type": (
        wants(cpu="1", memory="9Gi"),
        [node_pool(expr(INSTANCE_TYPE, "In", "c7g.xlarge"))],
        "strands",
        "at most 8Gi",
    ),
    "Windows, of Linux nodes": (selects(OS, "windows"), [node_pool()], "strands", f"{OS}=linux"),
    "Linux, of a Windows class": (selects(OS, "linux"), [node_pool(), WINDOWS_CLASS], "strands", f"{OS}=windows"),
    "another Windows build": (selects(WINDOWS_BUILD, "10.0.17763"), [node_pool(), WINDOWS_CLASS], "strands", "20348"),
    "Windows, of a pool with no node": (selects(OS, "windows"), [node_pool(name="new")], "unknown", "node class"),
    "an architecture that no AMI has": (
        selects(ARCH, "arm64"),
        [node_pool(), node_class(status={"amis": [{"requirements": [expr(ARCH, "In", "amd64")]}]})],
        "strands",
        f"{ARCH}=amd64",
    ),
    "a zone with no subnet": (selects(ZONE, "b"), [node_pool(), subnets("a")], "strands", f"{ZONE}=a"),
    "a zone with a subnet": (selects(ZONE_ID, "az-b"), [node_pool(), subnets("a", "b")], "drains", ""),
    "another zone's ID": (
        selects(ZONE_ID, "az-b"),
        [node_pool(expr(ZONE, "In", "a")), subnets("a", "b")],
        "strands",
        "az-b is b",
    ),
    "more than the root disk": (LARGE_DISK, [node_pool(), node_class()], "strands", "at most 20Gi of ephemeral"),
    "a larger root disk": (
        LARGE_DISK,
        [node_pool(), node_class(spec={"blockDeviceMappings": [{"ebs": {"volumeSize": "200Gi"}}]})],
        "unknown",
        "can hold",
    ),
    "the other EBS driver's volume": (mounting("data"), [node_pool(kind=AUTO), *EBS_CLAIM], "strands", "cannot mount"),
    "its own EBS driver's volume": (mounting("data"), [node_pool(), *EBS_CLAIM], "drains", ""),
    "reserved capacity": (selects(CAPACITY, "reserved"), [node_pool()], "unknown", "reservations"),
    "not Ready": ({}, [node_pool(status=conditions(Ready="False"))], "strands", 'Fix: make NodePool "main" Ready'),
    "not yet Ready": ({}, [node_pool(status=conditions(Ready="Unknown"))], "strands", "not Ready"),
    "its class is not Ready": ({}, [node_pool(), node_class(status=conditions(Ready="False"))], "strands", "Fix: make"),
    "its class is missing": ({}, [node_pool(status={})], "strands", "does not exist"),
    "being deleted": ({}, [node_pool(metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"})], "strands", "deleted"),
    "static": ({}, [node_pool(spec={"replicas": 1})], "strands", "static"),
    "its nodes do not join": (
        {},
        [node_pool(status=conditions(Ready="True", NodeRegistrationHealthy="False"))],
        "unknown",
        "would join",
    ),
    "at its limit": ({}, [node_pool(spec={"limits": {"cpu": 8}})], "strands", "Fix: raise limits.cpu to 16"),
    "its smallest type passes its limit": (
        {},
        [node_pool(expr(CPU, "In", "8", "16"), spec={"limits": {"cpu": 12}})],
        "strands",
        "limit of 12 cpu",
    ),
    "minValues is met": ({}, [node_pool(at_least(2, FAMILIES))], "drains", ""),
    "minValues and one family": (selects(FAMILY, "m6i"), [node_pool(at_least(2, FAMILIES))], "strands", "Fix: lower"),
    "minValues and one type": (
        selects(INSTANCE_TYPE, "m6i.2xlarge"),
        [node_pool(at_least(2, expr(FAMILY, "Exists")))],
        "strands",
        "minValues",
    ),
    "minValues and one large type": (
        wants(cpu="5"),
        [node_pool(at_least(2, expr(INSTANCE_TYPE, "In", "m6i.large", "m6i.2xlarge")))],
        "strands",
        "only m6i.2xlarge",
    ),
    "minValues that cannot be counted": (
        selects(CATEGORY, "m"),
        [node_pool(at_least(9, expr(FAMILY, "Exists")))],
        "unknown",
        "minValues",
    ),
    "a startup taint that goes": ({}, [node_pool(template={"startupTaints": [STARTUP]})], "drains", ""),
    "a startup taint that stays": (
        {},
        [node_pool(template={"startupTaints": [STARTUP]}), made("k1", taints=[STARTUP])],
        "unknown",
        "startup taint",
    ),
    "Azure's own label": (selects(f"{SKU}family", "D"), [node_pool(kind=AZURE), *ON_AZURE], "drains", ""),
    "an agent pool": (selects(f"{AKS}agentpool", "x"), [node_pool(kind=AZURE), *ON_AZURE], "strands", "lack the label"),
    "another image": (selects(f"{AKS}os-sku", "AzureLinux"), [node_pool(kind=AZURE), *ON_AZURE], "strands", "Ubuntu"),
    "spot priority, on demand": (
        selects(f"{AKS}scalesetpriority", "spot"),
        [node_pool(expr(CAPACITY, "In", "on-demand"), kind=AZURE), *ON_AZURE],
        "strands",
        "no instance type",
    ),
    "a GPU of Azure's D family": (GPU, [node_pool(expr(f"{SKU}family", "In", "D"), kind=AZURE)], "strands", "gpu"),
}


@pytest.mark.parametrize(("asks", "objects", "verdict", "words"), DRAINS.values(), ids=DRAINS)
def test_whether_karpenter_adds_a_node(asks, objects, verdict, words):
    web = deployed(deployment(**{**wants(cpu="1"), **asks}), "n1")
    found, said = drain_of([node("n1", "a"), *full(), *web, *objects])
    assert found == verdict, said
    assert words in said


def zonal(replicas=3, **more):
    hosts = ["k1", "k2", "k3"][:replicas]
    return deployed(deployment(replicas=replicas, **wants(cpu="5"), **more), *hosts)


THREE = [made(f"k{i}", zone, labels={ZONE_ID: f"az-{zone}"}) for i, zone in enumerate("abc", 1)]
IN_THREE, IN_TWO = node_pool(expr(ZONE, "In", *"abc")), node_pool(expr(ZONE, "In", *"bc"))
HONORS = spread(ZONE, nodeTaintsPolicy="Honor")
OUTAGES = {
    "no constraint": ([IN_THREE, *zonal()], "recovers"),
    "the lost zone's ID": ([node_pool(), *zonal(1, **selects(ZONE_ID, "az-a"))], "down"),
    "a pool of the lost zone's ID": ([node_pool(expr(ZONE_ID, "In", "az-a")), *zonal()], "degraded"),
    "the pool still counts the lost zone": ([IN_THREE, *zonal(**HONORS)], "degraded"),
    "by its ID too": ([IN_THREE, *zonal(**spread(ZONE_ID, nodeTaintsPolicy="Honor"))], "degraded"),
    "so do its subnets": ([node_pool(), subnets(*"abc"), *zonal(**HONORS)], "degraded"),
    "it may have a fourth zone": ([node_pool(), *zonal(**HONORS)], "unknown"),
    "a skew that allows it": ([IN_THREE, *zonal(**spread(ZONE, nodeTaintsPolicy="Honor", maxSkew=2))], "recovers"),
    "no pool has the lost zone": ([IN_TWO, *zonal(**HONORS)], "recovers"),
    "another pool has it": ([IN_TWO, node_pool(expr(ZONE, "In", "a"), name="other"), *zonal(**HONORS)], "degraded"),
    "a zone that a pool lists, with no subnet": ([IN_THREE, subnets(*"bc"), *zonal(**HONORS)], "degraded"),
    "too few domains are left": ([IN_TWO, *zonal(**spread(ZONE, nodeTaintsPolicy="Honor", minDomains=3))], "degraded"),
}


@pytest.mark.parametrize(("objects", "verdict"), OUTAGES.values(), ids=OUTAGES)
def test_the_loss_of_a_zone(objects, verdict):
    assert outage_of([*THREE, *objects]) == {"web": verdict}


def test_no_workload_recovers_on_a_node_that_is_only_a_guess():
    pool = node_pool(expr(ZONE, "In", *"ab"), status=conditions(Ready="True", NodeRegistrationHealthy="False"))
    both = [obj for name in ("api", "web") for obj in deployed(deployment(name, **wants(cpu="1")), "n1")]
    assert outage_of([node("n1", "a"), *full(made("k1", "b")), pool, *both]) == {"api": "unknown", "web": "unknown"}


@pytest.mark.parametrize(
    ("requirements", "verdict", "words"),
    [
        ([], "unknown", "outside the zones"),
        ([expr("karpenter.azure.com/placement-scope", "In", "zonal")], "never", f"{ZONE} NotIn [0] to NodePool"),
        ([expr(ZONE, "NotIn", "0")], "unknown", "can add 1 node"),
    ],
)
def test_azure_counts_machines_outside_the_zones_as_a_zone(requirements, verdict, words):
    nodes = [made(f"k{zone}", zone, instance_type="Standard_D8s_v5") for zone in "abc"]
    found = one(
        deployment(replicas=4, **wants(cpu="5"), **spread(ZONE)), [*nodes, node_pool(*requirements, kind=AZURE)]
    )
    assert found.verdict == verdict
    assert any(words in said for said in (*fixes_of(found), *(reason.message for reason in found.reasons)))


def test_the_fix_for_a_small_root_disk_is_in_the_node_class():
    found = one(deployment(**LARGE_DISK), [made("k1"), node_pool(), node_class()])
    assert "119 GiB in blockDeviceMappings of EC2NodeClass" in fixes_of(found)[0]


def test_a_manifest_of_a_pool_is_as_ready_as_the_stored_one():
    manifest = {key: value for key, value in node_pool().items() if key != "status"}
    stored = [*full(), node_pool(status=conditions(Ready="False"))]
    web = deployment(**wants(cpu="1"))
    assert explained([web, manifest], stored)[0].verdict == "blocked"
    assert explained([web, manifest, node_class()], stored)[0].scale_up == {"main": 1}


def test_what_a_snapshot_lacks_is_not_known():
    objects = [made("n1"), *deployed(deployment(**wants(cpu="1")), "n1")]
    verdict, said = drain_of(objects, known=[kind for kind in SNAPSHOT_KINDS if kind != "NodePool"])
    assert (verdict, "does not list the kind NodePool" in said) == ("unknown", True)
    older = cluster_of([*objects, node_pool()])
    older.format = 2
    assert together(state_of(older, parse_policy(None)), ["n1"]).nodes[0].verdict == "unknown"


def annotated(obj, value="true"):
    return {**obj, "metadata": {**obj["metadata"], "annotations": {DO_NOT_DISRUPT: value}}}


def budgets(*entries):
    return node_pool(spec={"disruption": {"budgets": list(entries)}})


STARTED = {**pod("train", nodeName="k1"), "status": {"startTime": "2026-01-01T10:00:00Z"}}
NOTES = {
    "on a pod": ([annotated(STARTED)], "for as long as they have it: default/train on k1"),
    "with a grace period": (
        [annotated(STARTED), node_pool(template={"terminationGracePeriod": "2h"})],
        "of 2h is over",
    ),
    "on Auto Mode": ([annotated(STARTED), node_pool(kind=AUTO)], "of 24h is over"),
    "for a while yet": ([annotated(STARTED, "2h30m")], "(for 2h30m)"),
    "for a while that is over": ([annotated(STARTED, "90m")], None),
    "false": ([annotated(STARTED, "false")], None),
    "on a node of no pool": ([node("k1"), annotated(STARTED)], None),
    "on a node": ([annotated(made("k1"))], f"These nodes have {DO_NOT_DISRUPT}"),
    "a budget of zero": ([budgets({"nodes": "0"})], "disruption budget of 0 nodes, so"),
    "at some hours": ([budgets({"nodes": "0%", "schedule": "@daily", "duration": "8h"})], "for 8h from each"),
    "for consolidation alone": ([budgets({"nodes": "0", "reasons": ["Underutilized"]}, {"nodes": "1%"})], None),
}


@pytest.mark.parametrize(("objects", "words"), NOTES.values(), ids=NOTES)
def test_what_holds_karpenter_back_and_not_kubectl(objects, words):
    state = state_with([made("k1"), made("k2"), node_pool(), *objects])
    state.cluster.read_at = "2026-01-01T12:00:00Z"
    report = rolling(state, ["k1", "k2"], 0, silent)
    assert not report.upgrade.stops_at
    assert [words in note for note in report.notes] == ([True] if words else [])
