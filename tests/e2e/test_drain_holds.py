"""What holds a drain, beside the real `kubectl drain` and the real admission chain. No operator runs."""

import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from tests.support.explaining import budget, daemon_set, job, wants
from tests.support.holding import EVICTIONS, admission_policy, cnpg, member, webhook, with_metadata
from tests.support.objects import deployment, expr, namespace, node, pod
from tests.support.played.kubelet import Kubelet
from tests.support.process import until
from webhook.model.labels import NAMESPACE_NAME

KRUISE = "apps.kruise.io/v1alpha1/DaemonSet/web"


def on(name):
    return {"nodeSelector": {"case": name}}


# Each has a namespace of its name, and the nodes NAME-1, which is drained, and NAME-2. Then: its objects, how many pods
# they make, berth's verdict, whether it is at risk, and whether kubectl ends.
DRAINS = {
    "finalizer": (
        [with_metadata(pod(nodeName="finalizer-1"), finalizers=["example.com/keep"])],
        1,
        "unknown",
        None,
        False,
    ),
    "job": ([job(**on("job"))], 1, "drains", False, True),
    "daemon": ([daemon_set(**on("daemon")), budget(minAvailable=2)], 2, "drains", False, True),
    "kruise": ([member("web", KRUISE, "kruise-1"), budget(minAvailable=1)], 1, "hangs", False, False),
    "orphan": ([member("web", "DaemonSet/gone", "orphan-1"), budget(minAvailable=1)], 1, "hangs", False, False),
    "unscaled": (
        [member("web", "example.com/v1/App/a", "unscaled-1"), budget(maxUnavailable=1)],
        1,
        "hangs",
        False,
        False,
    ),
    "lone": (cnpg("lone-1"), 1, "hangs", False, False),
    "primary": (cnpg("primary-1", "primary-2"), 2, "drains", True, False),
    "returns": (
        [deployment(**on("returns"), **wants(cpu="1"), tolerations=[{"operator": "Exists"}])],
        1,
        "drains",
        True,
        True,
    ),
    "webhook": ([deployment(**on("webhook"))], 1, "drains", True, False),
}


def only_in(name, **more):
    return {"matchLabels": {NAMESPACE_NAME: name}, **more}


def create(plane, obj, space=None):
    metadata = {**obj["metadata"], **({"namespace": space} if space else {})}
    owners = [{**owner, "uid": "1"} for owner in metadata.get("ownerReferences", ())]
    plane.create({**obj, "metadata": {**metadata, "ownerReferences": owners}})


def drain(plane, name, seconds):
    """A budget that was never counted makes the client repeat one request for 100 s, unless that has a timeout too."""
    flags = "--ignore-daemonsets", "--force", f"--timeout={seconds}s", f"--request-timeout={seconds}s"
    return plane.kubectl("drain", f"{name}-1", *flags, check=False).returncode == 0


def is_settled(plane, name, pods):
    running = [made for made in plane.list("v1", "Pod", name) if made["status"]["phase"] == "Running"]
    statuses = [entry["status"] for entry in plane.list("policy/v1", "PodDisruptionBudget", name)]
    failed = any(c["reason"] == "SyncFailed" for status in statuses for c in status.get("conditions", ()))
    return len(running) == pods and (failed or all(status["currentHealthy"] for status in statuses))


@pytest.fixture
def _cluster(plane):
    plane.start_scheduler()
    plane.start_controllers(
        *(f"{name}-controller" for name in ("deployment", "replicaset", "daemonset", "job", "disruption"))
    )
    with closing(Kubelet(plane)):
        yield
    plane.reset()


@pytest.mark.usefixtures("_cluster")
def test_kubectl_ends_as_was_said(plane, folder):
    create(plane, webhook(namespaceSelector=only_in("webhook")))
    for name, (objects, *_) in DRAINS.items():
        plane.create(namespace(name))
        plane.create(node(f"{name}-1", labels={"case": name}))
        for obj in objects:
            create(plane, obj, name)
    for name, (_, pods, *_) in DRAINS.items():  # the second node comes once the first has its pod, and is smaller
        until(lambda name=name: any(made["spec"].get("nodeName") for made in plane.list("v1", "Pod", name)), name)
        plane.create(node(f"{name}-2", labels={"case": name}, allocatable={"cpu": "1"}))
        until(lambda name=name, pods=pods: is_settled(plane, name, pods), name)

    said = {found["name"]: found for found in folder.report("drain", "--kubeconfig", plane.kubeconfig)[1]["nodes"]}
    with ThreadPoolExecutor(len(DRAINS)) as pool:  # one that should end gets time, and does not use it
        ended = list(pool.map(lambda name: drain(plane, name, 60 if DRAINS[name][4] else 3), DRAINS))
    found = [
        (said[f"{name}-1"]["verdict"], said[f"{name}-1"]["atRisk"], end)
        for name, end in zip(DRAINS, ended, strict=True)
    ]
    assert dict(zip(DRAINS, found, strict=True)) == {name: case[2:] for name, case in DRAINS.items()}
    assert not any(entry["fixes"] for entry in said.values())
    hosts = until(
        lambda: [made["spec"]["nodeName"] for made in plane.list("v1", "Pod", "returns") if "nodeName" in made["spec"]],
        "a node",
    )
    assert hosts == ["returns-1"]

    # The switchover, as the operator leaves the labels.
    for name, role in (("db-0", "replica"), ("db-1", "primary")):
        plane.patch(pod(name, namespace="primary"), {"metadata": {"labels": {"cnpg.io/instanceRole": role}}})
    assert drain(plane, "primary", 60)

    # Some minutes on, the pod with the finalizer is overdue, and berth's patch ends the drain.
    saved = json.loads(folder.run("snapshot", "--kubeconfig", plane.kubeconfig)[1])
    saved["berthSnapshot"]["time"] = f"{datetime.now(UTC) + timedelta(minutes=5):%Y-%m-%dT%H:%M:%SZ}"
    folder.write("later.json", saved)
    (stuck,) = folder.report("drain", "finalizer-1", "--cluster", "later.json")[1]["nodes"]
    assert stuck["verdict"] == "hangs"
    plane.kubectl("patch", "pod", "web", "-n", "finalizer", "--type=json", "-p", json.dumps(stuck["fixes"][0]["patch"]))
    assert drain(plane, "finalizer", 60)


RULES = [
    *({"resources": [name]} for name in ("pods/eviction", "pods/*", "*/eviction", "*/*", "*", "pods", "pods/exec")),
    *({"operations": [name]} for name in ("*", "DELETE", "CONNECT")),
    *({"apiGroups": [name]} for name in ("*", "policy")),
    *({"apiVersions": [name]} for name in ("*", "v1beta1")),
    *({"scope": name} for name in ("Namespaced", "Cluster")),
]
LABELLED, UNLABELLED = {"matchLabels": {"app": "web"}}, {"matchExpressions": [expr("app", "DoesNotExist")]}


def hooks():
    """Yields functions that make the objects for a namespace of a given name."""
    for rule in RULES:
        yield lambda name, rule=rule: [webhook(name, rule=rule, namespaceSelector=only_in(name))]
        yield lambda name, rule=rule: admission_policy(name, rule, namespaceSelector=only_in(name))
    for selector in (LABELLED, UNLABELLED):
        yield lambda name, selector=selector: [webhook(name, objectSelector=selector, namespaceSelector=only_in(name))]
        yield lambda name, selector=selector: admission_policy(
            name, objectSelector=selector, namespaceSelector=only_in(name)
        )
    for names in (["web"], ["other"]):
        rules = [{**EVICTIONS, "resourceNames": names}]
        for field in ("resourceRules", "excludeResourceRules"):
            yield lambda name, given={field: rules}: admission_policy(
                name, bound_to={**given, "namespaceSelector": only_in(name)}
            )
    yield lambda name: [webhook(name, "Mutating", namespaceSelector=only_in(name))]
    yield lambda name: [webhook(name, namespaceSelector=only_in(name, matchExpressions=[expr("team", "Exists")]))]
    yield lambda name: admission_policy(name, actions=["Warn"], namespaceSelector=only_in(name))
    yield lambda name: admission_policy(name, namespaceSelector=only_in(name))[:1]
    yield lambda name: admission_policy(name, namespaceSelector=only_in(name))


@pytest.fixture
def _no_policy_left(plane):
    """The API server takes a moment to forget a policy, and one of them refuses every node."""
    yield
    plane.reset()
    until(lambda: plane.post(node("probe"), dry_run=True).ok, "the API server to let go")


@pytest.mark.usefixtures("_no_policy_left")
def test_a_webhook_or_a_policy_is_named_exactly_when_the_api_server_asks_it(plane, folder):
    cases = {f"hook-{i}": make(f"hook-{i}") for i, make in enumerate(hooks())}
    for name in cases:
        for obj in (namespace(name), node(name), pod(namespace=name, nodeName=name)):
            plane.create(obj)
    for obj in (obj for objects in cases.values() for obj in objects):
        plane.create(obj)

    def is_refused(name):
        eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "web", "namespace": name}}
        return not plane.http.post(
            plane.url_of(pod(namespace=name)) + "/eviction", json=eviction, params={"dryRun": "All"}
        ).ok

    until(lambda: is_refused(list(cases)[-1]), "the API server to pick up the last policy")
    said = {
        found["name"]: found["atRisk"] for found in folder.report("drain", "--kubeconfig", plane.kubeconfig)[1]["nodes"]
    }
    assert said == {name: is_refused(name) for name in cases}
    assert 15 < sum(said.values()) < len(cases) - 15
