"""Verdicts under each Kubernetes version. Rows for 1.35 and later follow upstream's source, and met no real cluster."""

import pytest

from tests.support.explaining import apart, explained, job, mounting, nodes_in, spread, stateful_set, wants, with_spec
from tests.support.generated import CSI, STORAGE, bound, csi_node, named, storage_class
from tests.support.objects import claim, deployment, expr, namespace, node, pod, required, term, volume
from webhook.model.labels import HOSTNAME, NAMESPACE_NAME, ZONE
from webhook.model.sites import REQUIRED

ONE, TWO, GPU = nodes_in("a"), nodes_in("aa"), "example.com/gpu"


def container(**fields):
    return {"containers": [{"name": "app", "image": "app", **fields}]}


def tainted(value):
    return [node("n1", taints=[{"key": "sla", "value": value, "effect": "NoSchedule"}])]


def holding(status, **spec):
    """A pod on n1 that is being resized."""
    return [*ONE, {**pod("old", nodeName="n1", **spec), "status": {"phase": "Running", **status}}]


def disks(count):
    return {"volumes": [{"name": f"d{i}", "gcePersistentDisk": {"pdName": f"d{i}"}} for i in range(count)]}


ABOVE_900 = deployment(tolerations=[{"key": "sla", "operator": "Gt", "value": "900"}])
BAD_VALUE, IN_A = term(expr("pool", "NotIn", "a b")), term(expr(ZONE, "In", "a"))
SEVEN_CPUS = {"resources": {"requests": {"cpu": "7"}}}
DEVICES = named("resource.k8s.io/v1", "DeviceClass", "gpu", spec={"extendedResourceName": GPU})
RESTARTS_ALL = container(restartPolicy="Never", restartPolicyRules=[{"action": "RestartAllContainers"}])
BY_ZONE_LABEL = {"topologyKey": HOSTNAME, "labelSelector": {"matchLabels": {"app": "db", ZONE: "a"}}}
NEW_DISK = [*ONE, storage_class("disks"), claim(storageClassName="disks")]
INSISTS = named(STORAGE, "CSIDriver", CSI, spec={"preventPodSchedulingIfMissing": True})
ATTACHED = named(
    *(STORAGE, "VolumeAttachment", "left"),
    spec={"attacher": CSI, "nodeName": "n1", "source": {"persistentVolumeName": "left"}},
)
SIDECAR = {"name": "proxy", "image": "app", "restartPolicy": "Always", "ports": [{"containerPort": 80, "hostPort": 80}]}
NOT_MINE = term(expr(NAMESPACE_NAME, "NotIn", "default"))

# The input, whose last object is asked about; the cluster; and the verdict under each version.
ROWS = {
    "Gt": ([ABOVE_900], tainted("950"), {"1.34": "never", "1.35": "fits"}),
    "Gt and a lower taint": ([ABOVE_900], tainted("900"), {"1.35": "never"}),
    "Gt and a taint with a leading zero": ([ABOVE_900], tainted("0950"), {"1.35": "never"}),
    "a bad label value": ([deployment(affinity=required(BAD_VALUE, IN_A))], ONE, {"1.32": "fits", "1.33": "never"}),
    "a bad label value in the only term": ([deployment(affinity=required(BAD_VALUE))], ONE, {"1.32": "never"}),
    "affinity's label keys clash": (
        [deployment(**apart(matchLabelKeys=["app"]))],
        TWO,
        {"1.30": "fits", "1.31": "never"},
    ),
    "spread's label keys clash": (
        [deployment(**spread(ZONE, matchLabelKeys=["app"]))],
        ONE,
        {"1.33": "never", "1.34": "never"},
    ),
    "a StatefulSet's template": (
        [stateful_set(tolerations=[{"key": "k", "operator": "Exists", "value": "v"}])],
        ONE,
        {"1.33": "never", "1.34": "never"},
    ),
    "a volume that has left its label's zone": (
        [pod(**mounting("data"))],
        [*nodes_in("ab"), *bound("data", volume(labels={ZONE: "b"}, terms=[IN_A]))],
        {"1.35": "never"},
    ),
    "a pod's own resources": (
        [deployment(resources={"requests": {"cpu": "9"}})],
        ONE,
        {"1.33": "fits", "1.34": "never"},
    ),
    "a container is resized": (
        [pod(**wants(cpu="2"))],
        holding({"containerStatuses": [{"name": "app", **SEVEN_CPUS}]}, **wants(cpu="1")),
        {"1.32": "fits", "1.33": "blocked"},
    ),
    "a pod is resized": (
        [pod(**wants(cpu="2"))],
        holding(SEVEN_CPUS, resources={"requests": {"cpu": "1"}}),
        {"1.35": "fits", "1.36": "blocked"},
    ),
    "a gang by schedulingGroup": ([job(schedulingGroup={"podGroupName": "g"})], ONE, {"1.37": "unknown"}),
    "a gang by workloadRef": ([job(workloadRef={"name": "w", "podGroup": "g"})], ONE, {"1.35": "unknown"}),
    "a gang by the Job": ([with_spec(job(), scheduling={"schedulingPolicy": {"gang": {}}})], ONE, {"1.37": "unknown"}),
    "a resource claim": ([pod(resourceClaims=[{"name": "g", "resourceClaimName": "g"}])], ONE, {"1.34": "unknown"}),
    "a DeviceClass serves a resource": ([pod(**wants(**{GPU: "1"}))], [*ONE, DEVICES], {"1.36": "unknown"}),
    "no DeviceClass serves it": ([pod(**wants(**{GPU: "1"}))], ONE, {"1.36": "never"}),
    "a DeviceClass by its name": (
        [pod(**wants(**{"deviceclass.resource.kubernetes.io/gpu": "1"}))],
        [*ONE, DEVICES],
        {"1.36": "unknown"},
    ),
    "RestartAllContainers": ([pod(**RESTARTS_ALL)], ONE, {"1.35": "unknown", "1.36": "unknown"}),
    "hostNetwork in a user namespace": ([pod(hostNetwork=True, hostUsers=False)], ONE, {"1.36": "unknown"}),
    "a partner by the zone that binding labels it with": (
        [pod("db"), pod(affinity={"podAffinity": {REQUIRED: [BY_ZONE_LABEL]}})],
        ONE,
        {"1.34": "never", "1.35": "unknown"},
    ),
    "a count has fallen to 0": ([pod(**mounting("data"))], [*NEW_DISK, csi_node("n1", {CSI: 0})], {"1.35": "never"}),
    "a disk is still attached": (
        [pod(**mounting("data"))],
        [*NEW_DISK, csi_node("n1", {CSI: 1}), volume("left"), ATTACHED],
        {"1.31": "fits", "1.32": "blocked"},
    ),
    "many in-tree disks": ([pod(**disks(17))], ONE, {"1.30": "unknown", "1.31": "fits"}),
    "many in-tree disks, and a CSINode": ([pod(**disks(17))], [*ONE, csi_node("n1", {})], {"1.30": "fits"}),
    "more in-tree disks than the node allows": (
        [pod(**disks(2))],
        nodes_in("a", allocatable={"attachable-volumes-gce-pd": "1"}),
        {"1.30": "unknown"},
    ),
    "a sidecar's hostPort": (
        [deployment(replicas=2, initContainers=[SIDECAR])],
        ONE,
        {"1.33": "fits", "1.34": "never"},
    ),
    "a StatefulSet's new fields": (
        [with_spec(stateful_set(evictionResponders=[{"name": "example.com/r"}]), updateStrategy={"type": "Recreate"})],
        ONE,
        {"1.37": "fits"},
    ),
    "a namespaceSelector that only excludes": (
        [deployment(replicas=2, **apart(namespaceSelector=NOT_MINE))],
        [*ONE, namespace("default")],
        {"1.33": "fits", "1.34.3": "never", "1.34.4": "unknown", "1.37": "unknown"},
    ),
    "spread with an empty selector": (
        [deployment(replicas=3, **spread(ZONE, labelSelector={}))],
        [*ONE, node("n2", "b", taints=[{"key": "k", "effect": "NoSchedule"}])],
        {"1.37": "fits", "1.38": "unknown"},
    ),
    "a missing PriorityClass": ([deployment(priorityClassName="none")], ONE, {"1.30": "never", "1.37": "never"}),
}


def under(version, inputs, cluster):
    return explained(inputs, cluster, policy={"kubernetesVersion": version})[-1]


@pytest.mark.parametrize(("inputs", "cluster", "expected"), ROWS.values(), ids=ROWS)
def test_verdicts_by_version(inputs, cluster, expected):
    assert {version: under(version, inputs, cluster).verdict for version in expected} == expected


@pytest.mark.parametrize(
    ("row", "version", "words"),
    [
        ("Gt", "1.35", "only with the feature gate TaintTolerationComparisonOperators"),
        ("a pod's own resources", "1.33", "Kubernetes 1.33 drops a pod's own `resources`"),
        ("affinity's label keys clash", "1.30", "Kubernetes 1.30 drops matchLabelKeys"),
        ("a sidecar's hostPort", "1.33", "overlooks a sidecar's hostPort"),
    ],
)
def test_a_fit_that_rests_on_the_version_says_so(row, version, words):
    assert any(words in note for note in under(version, *ROWS[row][:2]).notes)


@pytest.mark.parametrize(("version", "works"), [("1.30", False), ("1.31", True)])
def test_label_keys_end_a_rollout_deadlock_and_are_offered_only_where_they_are_kept(version, works):
    mended = deployment(replicas=2, **apart(matchLabelKeys=["pod-template-hash"]))
    assert under(version, [mended], TWO).rollout == ("finishes" if works else "deadlock")
    fixes = under(version, [deployment(replicas=2, **apart())], TWO).fixes
    assert any("matchLabelKeys" in fix.says for fix in fixes) == works


@pytest.mark.parametrize(
    ("row", "version"),
    [("a StatefulSet's template", "1.33"), ("a bad label value", "1.33"), ("spread's label keys clash", "1.34")],
)
def test_a_stored_workload_whose_pods_are_refused_never_fits(row, version):
    (workload,), cluster, _ = ROWS[row]
    stored = {**workload, "metadata": {**workload["metadata"], "uid": "1"}}
    assert under(version, [stored], [*cluster, stored]).verdict == "never"


@pytest.mark.parametrize(
    ("version", "drivers", "is_scheduled"), [("1.36", [INSISTS], True), ("1.37", [INSISTS], False), ("1.37", [], True)]
)
def test_only_a_driver_that_insists_keeps_the_scheduler_from_a_node_without_it(version, drivers, is_scheduled):
    found = under(version, [pod(**mounting("data"))], [*NEW_DISK, csi_node("n1", {}), *drivers])
    assert bool(found.ranking) == is_scheduled


def test_a_resize_counts_by_container_until_the_sums_are_compared():
    sizes = {"a": ("2", "500m"), "b": ("500m", "2")}  # what each asks for, and what it has
    resized = pod("resized", nodeName="n1")
    resized["spec"]["containers"] = [{"name": n, "resources": {"requests": {"cpu": s[0]}}} for n, s in sizes.items()]
    statuses = [{"name": name, "resources": {"requests": {"cpu": size[1]}}} for name, size in sizes.items()]
    objects = [node("n1", allocatable={"cpu": "4"}), {**resized, "status": {"containerStatuses": statuses}}]
    new = pod(containers=[{"name": "app", "resources": {"requests": {"cpu": "1"}}}])
    assert [under(version, [new], objects).verdict for version in ("1.36", "1.37")] == ["blocked", "fits"]
