"""How many pods a quota lets be, beside the real API server and controllers."""

from tests.support.explaining import job, quota, stateful_set, with_spec
from tests.support.generated import named, storage_class
from tests.support.objects import deployment, namespace, repels
from tests.support.played.batch import WANTED, Batch, answer, by_app, command_line, in_batches
from tests.support.played.cases import PRIORITIES, Case
from tests.support.played.tally import Tally
from tests.support.process import until
from webhook.model.labels import HOSTNAME

GPU = "example.com/gpu"
LINES = {
    "pods": ("2", "4", "7"),
    "count/pods": ("3", "6"),
    "cpu": ("1", "2500m"),
    "requests.cpu": ("1500m", "3"),
    "limits.cpu": ("3", "6"),
    "memory": ("1Gi", "3G"),
    "limits.memory": ("2Gi", "4Gi"),
    "requests.ephemeral-storage": ("2Gi",),
    f"requests.{GPU}": ("0", "2"),
    "persistentvolumeclaims": ("1", "3"),
    "requests.storage": ("2Gi",),
}
SCOPED_LINES = ("pods", "cpu", "requests.cpu", "limits.cpu", "memory", "limits.memory")


def generated_quota(case, name):
    scope = case.pick(
        *[None] * 6,
        "BestEffort",
        "NotBestEffort",
        "Terminating",
        "NotTerminating",
        "CrossNamespacePodAffinity",
        "PriorityClass",
        "PriorityClass",
    )
    lines = (
        ["pods"]
        if scope == "BestEffort"
        else case.random.sample(SCOPED_LINES if scope else list(LINES), case.pick(1, 1, 2))
    )
    spec = {"scopes": [scope]} if scope else {}
    if scope == "PriorityClass":
        operator = case.pick("In", "NotIn", "Exists", "DoesNotExist")
        values = case.random.sample(list(PRIORITIES), 2) if operator.endswith("In") else []
        spec = {"scopeSelector": {"matchExpressions": [{"scopeName": scope, "operator": operator, "values": values}]}}
    return quota({line: case.pick(*LINES[line]) for line in lines}, name, case.name, **spec)


def generated(seed):
    """With one node that has room for everything."""
    case = Case(seed, nodes=(1, 1))
    case.nodes[0]["status"]["allocatable"] |= {
        "cpu": "900",
        "memory": "900Gi",
        "ephemeral-storage": "900Gi",
        GPU: "900",
    }
    case.objects = [namespace(case.name), *case.nodes]
    case.objects += [generated_quota(case, f"quota-{i}") for i in range(case.pick(1, 1, 2))]
    if case.chance(0.4):
        limit = case.pick(
            {"default": {"cpu": "1", "memory": "512Mi"}},
            {"defaultRequest": {"cpu": "200m", "memory": "100Mi"}},
            {"max": {"cpu": "1", "memory": "1Gi"}, "min": {"cpu": "200m"}},
        )
        case.objects.append(
            named("v1", "LimitRange", "defaults", case.name, spec={"limits": [{"type": "Container", **limit}]})
        )
    return case


def container(case, name):
    sizes = {"cpu": case.pick("100m", "250m", "500m"), "memory": case.pick("128Mi", "400M", "512Mi")}
    larger = {"cpu": case.pick("500m", "1", "1500m"), "memory": case.pick("512Mi", "1Gi")}
    resources = case.pick(*[{"requests": sizes, "limits": larger}] * 5, {"limits": larger}, {"requests": sizes}, {})
    if case.chance(0.15):
        resources["limits"] = resources.get("limits", {}) | case.pick({GPU: "1"}, {"ephemeral-storage": "1Gi"})
    return {"name": name, "image": "app", "resources": resources}


def workload(case, name):
    spec = {
        "containers": [container(case, f"app-{i}") for i in range(case.pick(1, 1, 1, 2))],
        "nodeSelector": {"case": case.name},
    }
    if case.chance(0.25):
        spec["initContainers"] = [container(case, "init") | case.pick({}, {"restartPolicy": "Always"})]
    if case.chance(0.4):
        spec["priorityClassName"] = case.pick(*PRIORITIES, *PRIORITIES, "missing")
    if case.chance(0.15):
        spec["affinity"] = repels(
            "other", HOSTNAME, **case.pick({}, {"namespaces": ["other"]}, {"namespaceSelector": {}})
        )
    replicas, kind = case.random.randint(1, 4), case.pick("Deployment", "Deployment", "StatefulSet", "Job")
    if kind == "Job":
        return job(name, namespace=case.name, parallelism=replicas, activeDeadlineSeconds=case.pick(None, 9000), **spec)
    if kind == "StatefulSet":
        members = stateful_set(
            name, namespace=case.name, replicas=replicas, storage_class=case.pick(None, "any"), **spec
        )
        return with_spec(members, podManagementPolicy="Parallel")
    return deployment(name, namespace=case.name, replicas=replicas, **spec)


def play_round(batch, cases, name, tally):
    files, workloads = batch.snapshots(case.name for case in cases), {case.name: workload(case, name) for case in cases}
    commands = {
        space: ("explain", batch.file(space, workload), "--cluster", files[space])
        for space, workload in workloads.items()
    }
    said = {space: answer(*command)["workloads"][0] for space, command in commands.items()}

    batch.create(*([new] for new in workloads.values()))
    batch.come_to_rest()
    for space, found in said.items():
        made = by_app(batch.kubelet.pods(space))[name]
        tally.add(
            "all" if found["verdict"] == "fits" else "some" if found["placeable"] else "none",
            found["certainty"],
            is_open=found["atRisk"] is not False,
            agrees=(found["placeable"], found["verdict"] == "fits") == (made, made == found["replicas"]),
            story=f"{command_line(commands[space])}: {found['verdict']} {found['placeable']}, but {made} exist",
        )


def test_as_many_pods_are_created_as_was_said(plane, tmp_path):
    tally = Tally("workloads under quotas")

    def are_counted():
        return all(
            "used" in resourcequota["status"]
            for resourcequota in plane.http.get(f"{plane.url}/api/v1/resourcequotas").json()["items"]
        )

    def play(seeds):
        cases = list(map(generated, seeds))
        with Batch(plane, tmp_path, "deployment", "replicaset", "statefulset", "job", "resourcequota") as batch:
            batch.create([storage_class("any")])
            batch.create(*(case.objects for case in cases))
            until(are_counted, "the quotas to be counted")
            # While pods are being created, its count can overwrite a newer one, and so let too many be.
            batch.controllers.remove("resourcequota")
            batch.restart()
            for i in range(3 if WANTED else 2):
                play_round(batch, cases, f"app-{i}", tally)
        tally.show()

    in_batches(play, lambda: tally.played >= (WANTED or 100), 170 if WANTED else 50)
    tally.check("all", "some", "none")
