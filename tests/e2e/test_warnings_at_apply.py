"""What kubectl and Helm print with the default install, on a cluster with the real controllers and scheduler."""

import json
import subprocess

import pytest
from prometheus_client.parser import text_string_to_metric_families

from tests.support import shop
from tests.support.explaining import apart, budget, mounting, priority_class, quota, stateful_set, wants, with_spec
from tests.support.generated import named
from tests.support.installed import Install
from tests.support.objects import claim, deployment, namespace, node, pod, repels, volume
from tests.support.played.batch import Batch, by_app, runs
from tests.support.process import tool, until
from webhook.model.labels import HOSTNAME, ZONE
from webhook.server.forecasts.wording import LONGEST

ON_DB = shop.ON_DB
CLASS = named("storage.k8s.io/v1", "StorageClass", "gp3", provisioner="disk", volumeBindingMode="WaitForFirstConsumer")
PATIENT = "scheduling: {budgetMilliseconds: 1000}"  # the test machine may be busy


class Cluster:
    def __init__(self, plane, batch, replica):
        self.plane, self.batch, self.replica = plane, batch, replica

    def warnings(self, *args, stdin=None, check=True):
        lines = self.plane.kubectl(*args, stdin=stdin, check=check).stderr.splitlines()
        found = [line.removeprefix("Warning: ") for line in lines if line.startswith("Warning: [")]
        assert all(len(line) <= LONGEST for line in found), found
        return found

    def apply(self, *objects, dry_run=False):
        flags = ["--dry-run=server"] if dry_run else []
        return self.warnings("apply", "-f", "-", *flags, stdin="\n".join(map(json.dumps, objects)))

    def run(self, *workloads):
        assert self.apply(*workloads) == []
        for workload in (obj for obj in workloads if "replicas" in obj.get("spec", ())):
            name, space = workload["metadata"]["name"], workload["metadata"]["namespace"]
            until(lambda: self.running(space)[name] == workload["spec"]["replicas"], f"{name} to run")  # noqa: B023

    def running(self, space):
        return by_app(filter(runs, self.plane.list("v1", "Pod", space)))

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.replica.get("/metrics").decode().partition("\r\n\r\n")[2])
        samples = [sample for family in families for sample in family.samples if sample.name == name]
        return sum(sample.value for sample in samples if labels.items() <= sample.labels.items())


@pytest.fixture(scope="module")
def cluster(plane, tmp_path_factory):
    folder = tmp_path_factory.mktemp("warnings")
    (folder / "policy.yaml").write_text(PATIENT)
    apps = [node(f"app-{zone}", zone, labels={"pool": "app"}, allocatable={"cpu": "8"}) for zone in "abc"]
    db = node("db-a", "a", labels={"pool": "db"}, taints=ON_DB["tolerations"])
    controllers = ("deployment", "replicaset", "statefulset", "disruption", "resourcequota")
    with (
        Batch(plane, folder, *controllers) as batch,
        Install(plane, folder, "--policy", folder / "policy.yaml") as install,
    ):
        batch.create([*apps, db, CLASS, priority_class("important", 10), namespace("dev")])
        made = Cluster(plane, batch, *install.scale_up(1))
        until(lambda: made.apply(deployment(nodeSelector={"pool": "none"}), dry_run=True), "the first forecast")
        yield made
        assert made.metric("berth_forecasts_total", outcome="failed") == 0
        assert "forbidden" not in made.replica.process.log.read_text()


def in_dev(name, **spec):
    return deployment(name, namespace="dev", replicas=2, **spec)


MISTAKES = {
    "label": ([in_dev("label", nodeSelector={"pool": "apps"})], "unschedulable", "pool=apps", "Select pool=app "),
    "toleration": ([in_dev("taint", nodeSelector={"pool": "db"})], "unschedulable", "dedicated=db", "Add the tol"),
    "size": ([in_dev("big", **wants(cpu="40"))], "unschedulable", "requests 40 of cpu", "Request less"),
    "zones": (
        [with_spec(in_dev("zones", **apart("zones", ZONE)), replicas=4)],
        "unschedulable",
        f"may not share a {ZONE}",
        "Set replicas: 3",
    ),
    "budget": (
        [budget("any", space="dev", maxUnavailable=0)],
        "budget-blocks-drain",
        "no eviction",
        "maxUnavailable: 1",
    ),
    "class of a template": (
        [stateful_set("members", namespace="dev", storage_class="gp-3")],
        "unschedulable",
        'StorageClass "gp-3" does not exist',
        "Set storageClassName: gp3",
    ),
    "class of a claim": (
        [claim("up", namespace="dev", storageClassName="gp-3")],
        "storage-class-missing",
        'StorageClass "gp-3" does not exist',
        "create it with gp3",
    ),
    "priority": (
        [in_dev("priority", priorityClassName="importnat")],
        "unschedulable",
        'PriorityClass "importnat" does not exist',
        "Set priorityClassName: important",
    ),
    "runtime": (
        [in_dev("runtime", runtimeClassName="gvisor")],
        "unschedulable",
        '"gvisor" does not exist',
        "Create the Runt",
    ),
}


@pytest.mark.parametrize(("objects", "rule", "cause", "fix"), MISTAKES.values(), ids=MISTAKES)
def test_an_everyday_mistake_draws_one_line_with_its_cause_and_fix(cluster, objects, rule, cause, fix):
    (line,) = cluster.apply(*objects, dry_run=True)
    assert line.startswith(f"[{rule}] ")
    assert cause in line
    assert fix in line.partition(cause)[2]


def test_what_was_written_just_before_raises_no_alarm(cluster):
    for number in range(5):
        name = f"order-{number}"
        spec = {"namespace": name, "priorityClassName": name, **mounting("data", "later")}
        objects = [
            namespace(name),
            priority_class(name, 5),
            node(name, labels={"pool": name}),
            volume(name, storageClassName=name),
            claim(namespace=name, storageClassName=name),
            deployment(nodeSelector={"pool": name}, **spec),
            deployment("three", namespace=name, replicas=3),
            budget("three", space=name, minAvailable=2),
        ]
        assert cluster.apply(*objects) == []
        cluster.plane.kubectl("delete", "deployments,poddisruptionbudgets", "--all", "-n", name)
        cluster.plane.delete(objects[2])


def test_a_budget_is_judged_by_the_replicas_that_are_asked_for(cluster):
    alone = deployment("alone", namespace="dev")
    cluster.run(alone)
    tight = budget("alone", space="dev", minAvailable=1)
    (line,) = until(lambda: cluster.apply(tight, dry_run=True), "the pod to be seen")
    assert "minAvailable: 1 allows no eviction of the 1 running pod of Deployment/alone" in line
    assert cluster.apply(with_spec(alone, replicas=2), tight) == []


def test_the_shop_draws_warnings_only_where_it_has_trouble(cluster):
    kinds = ("Namespace", "StorageClass", "Deployment", "StatefulSet", "PodDisruptionBudget")
    broken = ("search", "checkout", "default", "kube-system", "api", "etcd", "postgres")  # or too large for these nodes
    objects = [obj for obj in shop.objects() if obj["kind"] in kinds and obj["metadata"]["name"] not in broken]
    assert len(objects) > 6
    assert cluster.apply(*objects) == []
    cluster.plane.kubectl("delete", "deployments", "--all", "-n", "shop")


def test_a_helm_upgrade_that_changes_a_quota_and_a_budget_before_their_workload(cluster, tmp_path):
    def upgrade(*objects):
        (tmp_path / "templates/all.yaml").write_text("\n---\n".join(map(json.dumps, objects)))
        env = {"HOME": str(tmp_path / "home"), "KUBECONFIG": str(cluster.plane.kubeconfig)}
        command = [tool("helm"), "upgrade", "--install", "--create-namespace", "-n", "charted", "app", tmp_path]
        done = subprocess.run(command, capture_output=True, text=True, env=env, check=True)
        return [line for line in done.stderr.splitlines() if "[" in line]

    def released(**spec):
        made = deployment(namespace="charted", **spec)
        made["spec"]["template"]["metadata"]["labels"]["app.kubernetes.io/instance"] = "app"
        return made

    (tmp_path / "templates").mkdir()
    (tmp_path / "Chart.yaml").write_text("{apiVersion: v2, name: app, version: 1.0.0}")
    assert upgrade(released()) == []
    until(lambda: cluster.running("charted"), "the pod")
    stricter = [quota({"requests.cpu": "1"}, space="charted"), budget(space="charted", minAvailable=1)]
    until(lambda: len(cluster.apply(*stricter, dry_run=True)) == 2, "both to warn when they come alone")
    runtime = named("node.k8s.io/v1", "RuntimeClass", "charted", handler="runc")
    assert upgrade(*stricter, runtime, released(replicas=2, runtimeClassName="charted", **wants(cpu="100m"))) == []


def test_changes_that_leave_a_workload_unable_to_replace_its_pods(cluster):
    spec = {"namespace": "data", "priorityClassName": "important", **ON_DB}
    cluster.run(namespace("data"), deployment("ledger", **spec))
    limits = {"limits": [{"type": "Container", "min": {"cpu": "9"}}]}
    changes = {
        "pool=db": ("label", "node", "db-a", "pool=general", "--overwrite"),
        "gpu=yes:NoSchedule": ("taint", "node", "db-a", "gpu=yes:NoSchedule"),
        '"important" does not exist': ("delete", "priorityclass", "important"),
        "limits.memory": ("create", "quota", "team", "-n", "data", "--hard=limits.memory=1Gi"),
    }
    for cause, args in changes.items():
        (line,) = until(lambda: cluster.warnings(*args, "--dry-run=server"), cause)  # noqa: B023
        assert line.startswith("[harms-running-workload] ")
        assert "Deployment data/ledger" in line
        assert cause in line
    assert "ledger" in cluster.apply(named("v1", "LimitRange", "floor", "data", spec=limits), dry_run=True)[0]
    assert cluster.warnings("label", "node", "db-a", "rack=7") == []


def test_kubectl_drain_first_prints_that_it_will_hang_or_strand_a_pod(cluster):
    spec = {"namespace": "held", "nodeSelector": {"pool": "held"}}
    cluster.batch.create([node(f"held-{suffix}", labels={"pool": "held"}) for suffix in "ab"])
    cluster.run(namespace("held"), deployment("pinned", **spec))
    (host,) = {member["spec"]["nodeName"] for member in cluster.plane.list("v1", "Pod", "held")}
    other = ({"held-a", "held-b"} - {host}).pop()
    assert cluster.warnings("cordon", host, "--dry-run=server") == []
    assert cluster.warnings("cordon", other) == []
    (line,) = until(lambda: cluster.warnings("cordon", host, "--dry-run=server"), "the first cordon to be seen")
    assert line.startswith("[cordon-will-not-drain] spec.unschedulable: a drain would strand Deployment held/pinned")
    cluster.plane.kubectl("uncordon", other)
    cluster.apply(budget("pinned", space="held", minAvailable=1))
    until(lambda: "hang" in "".join(cluster.warnings("cordon", host, "--dry-run=server")), "the budget to be seen")
    done = cluster.plane.kubectl("drain", host, "--timeout=1s", check=False)
    assert done.returncode == 1
    assert done.stderr.startswith("Warning: [cordon-will-not-drain] spec.unschedulable: a drain would hang on Deploy")


def test_a_warning_names_nothing_of_another_namespace(cluster):
    fence = repels("visitor", HOSTNAME, namespaces=["dev"])
    cluster.batch.create([node("shared", labels={"pool": "shared"}, allocatable={"cpu": "2"}), namespace("secret")])
    spec = {"namespace": "secret", "nodeSelector": {"pool": "shared"}}
    agent = {**deployment("hidden", **spec, affinity=fence, **wants(cpu="1500m")), "kind": "DaemonSet"}
    member = pod("hidden-1", **spec, nodeName="shared", affinity=fence, **wants(cpu="1500m"))
    member["metadata"]["ownerReferences"] = [
        {"apiVersion": "apps/v1", "kind": agent["kind"], "name": "hidden", "uid": "1", "controller": True}
    ]
    cluster.plane.create(member)
    for visitor in (in_dev("visitor"), in_dev("large", **wants(cpu="1"))):
        visitor["spec"]["template"]["spec"]["nodeSelector"] = {"pool": "shared"}
        (line,) = until(lambda: cluster.apply(visitor, dry_run=True), "the pod to be seen")  # noqa: B023
        assert "secret" not in line
        assert "hidden" not in line


def test_kubelets_controllers_and_status_updates_are_never_sent(cluster):
    def sent(*args, stdin=None):
        before = cluster.metric("berth_requests_total", route="validate")
        cluster.plane.kubectl(*args, stdin=stdin)
        return cluster.metric("berth_requests_total", route="validate") - before

    admin = "--as-group=system:masters"
    relabel = ("label", "node", "app-a", "rack=1", "--dry-run=server")
    assert sent(*relabel) == sent(*relabel, "--as=system:admin", admin) == 1
    assert sent(*relabel, "--as=system:serviceaccount:kube-system:kured", admin) == 1
    assert sent(*relabel, "--as=system:node:app-a", "--as-group=system:nodes", admin) == 0
    assert sent(*relabel, "--as=system:serviceaccount:kube-system:node-controller", admin) == 0
    assert sent(*relabel, "--as=system:kube-controller-manager", admin) == 0
    assert sent("annotate", "node", "app-a", "note=1") == 0
    assert sent("patch", "node", "app-a", "--subresource=status", "-p", '{"metadata": {"labels": {"a": "b"}}}') == 0
    before = cluster.metric("berth_requests_total", route="validate")
    cluster.run(deployment("plain", namespace="dev", replicas=3), quota({"pods": "50"}, space="dev"))
    assert cluster.metric("berth_requests_total", route="validate") == before + 2
    assert sent("annotate", "deployment/plain", "quota/team", "-n", "dev", "note=1") == 0
