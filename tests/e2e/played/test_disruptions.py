"""`drain` and `outage` beside the real eviction API, controllers and scheduler."""

import time
from collections import Counter

from tests.support.explaining import quota
from tests.support.played.batch import (
    ATTACH_DETACH,
    WANTED,
    Batch,
    answer,
    by_app,
    has_node,
    in_batches,
    is_going,
    runs,
)
from tests.support.played.cases import UNREACHABLE, Case
from tests.support.played.kubelet import key_of, readiness
from tests.support.played.tally import Tally
from tests.support.process import until

CONTROLLERS = (
    "deployment",
    "replicaset",
    "statefulset",
    "daemonset",
    "disruption",
    "resourcequota",
    "taint-eviction",
    "persistentvolume-binder",
    ATTACH_DETACH,
)
APPS = ("web", "db", "api", "queue")
CORDONED = {"unschedulable": True, "taints": [{"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}]}
DOWN = {"taints": [{"key": UNREACHABLE, "effect": effect} for effect in ("NoSchedule", "NoExecute")]}


def generated(seed):
    case = Case(seed)
    apps = APPS[: case.random.randint(2, 4)]
    for i, app in enumerate(apps):
        case.objects += case.workload(app, apps[:i])
    case.objects += [case.budget(f"budget-{i}", apps) for i in range(case.pick(0, 1, 1, 1, 2))]
    for obj in case.objects:
        if obj["kind"] == "PersistentVolumeClaim":
            del obj["metadata"]["annotations"]  # the real controller binds it
    return case


def owner_kind(pod):
    return next((owner["kind"] for owner in pod["metadata"].get("ownerReferences", ())), "")


def replicas(pods):
    """A StatefulSet's are known by name, a DaemonSet's by node, and any other workload's by number."""

    def identity(pod):
        own = {"StatefulSet": pod["metadata"]["name"], "DaemonSet": pod["spec"]["nodeName"]}
        return pod["metadata"]["labels"]["app"], own.get(owner_kind(pod))

    return Counter(map(identity, filter(owner_kind, pods)))


def overran_quota(batch, name, before):
    """The quota controller's count can overwrite a newer one. The pod that this lets in is nobody's to foretell."""
    pods = [pod for pod in batch.kubelet.pods(name) if not is_going(pod)]
    is_over = any(
        len(pods) > int(entry["spec"]["hard"]["pods"]) for entry in batch.plane.list("v1", "ResourceQuota", name)
    )
    return is_over and bool(
        {pod["metadata"]["uid"] for pod in pods if has_node(pod)} - {pod["metadata"]["uid"] for pod in before}
    )


def as_object(pod):
    return {**pod, "apiVersion": "v1", "kind": "Pod"}


def set_spec(batch, nodes, spec):
    batch.each(
        lambda name: batch.plane.patch(
            {"apiVersion": "v1", "kind": "Node", "metadata": {"name": name}}, {"spec": spec}
        ),
        nodes,
    )


def set_readiness(batch, pods, ready):
    batch.each(lambda pod: batch.plane.patch(as_object(pod), {"status": readiness(ready)}, "status", check=False), pods)


def unsettle(batch, cases):
    """Some pods crash, and some quotas are set at or below what is in use."""
    crashing, quotas = [], []
    for case in cases:
        pods = sorted(filter(runs, batch.kubelet.pods(case.name)), key=key_of)
        if pods and case.chance(0.15):
            crashing.append(case.pick(*pods))
        if case.chance(0.1):
            quotas.append(
                [quota({"pods": str(max(0, len(batch.kubelet.pods(case.name)) - case.pick(0, 1)))}, space=case.name)]
            )
    set_readiness(batch, crashing, False)
    batch.create(*quotas)


def play_drains(batch, cases, tally):
    """One node of each case, as kubectl drains it: cordon, and ask for each eviction until it is granted."""
    files, nodes = (
        batch.snapshots(case.name for case in cases),
        {case.name: case.pick(*case.node_names()) for case in cases},
    )
    said = {name: answer("drain", node, "--cluster", files[name])["nodes"][0] for name, node in nodes.items()}
    before = {name: list(filter(has_node, batch.kubelet.pods(name))) for name in nodes}
    left = [pod for name, node in nodes.items() for pod in before[name] if pod["spec"]["nodeName"] == node]
    left = [pod for pod in left if owner_kind(pod) != "DaemonSet"]
    evicted = Counter(key_of(pod)[0] for pod in left)

    def evict():
        left[:] = [
            pod for pod, refused in zip(left, batch.each(batch.is_refused_eviction, left), strict=True) if refused
        ]

    def real(name):
        if any(key_of(pod)[0] == name for pod in left):
            return "hangs"
        now = list(filter(has_node, batch.kubelet.pods(name)))
        were, are = (filter(runs, pods) for pods in (before[name], now))
        return "strands" if replicas(before[name]) - replicas(now) or replicas(were) - replicas(are) else "drains"

    set_spec(batch, nodes.values(), CORDONED)
    batch.come_to_rest(evict)
    for name in evicted:  # an empty node proves nothing
        if overran_quota(batch, name, before[name]):
            tally.seen["quotas overrun"] += 1
            continue
        node, end = said[name], real(name)
        # A pod that may come back to the node does not hold kubectl, so that risk excuses no other end.
        risks = {reason["kind"] for pod in node["podsAtRisk"] for reason in pod["reasons"]}
        is_open = node["atRisk"] is not False and risks != {"tolerates-cordon"}
        tally.add(
            end,
            node["certainty"],
            is_open=is_open,
            agrees=end == node["verdict"] or (is_open and end in node["otherVerdicts"]),
            story=f"berth drain {nodes[name]} --cluster {files[name]}: {node['verdict']}, but it {end}",
        )
    set_spec(batch, nodes.values(), {"unschedulable": None, "taints": None})


def play_outages(batch, cases, tally):
    """One zone of each case, tainted as the node controller would, with no kubelet left to answer."""
    files, zones = batch.snapshots(case.name for case in cases), {case.name: case.pick(*case.zones) for case in cases}
    said = {
        name: answer("outage", "--zone", zone, "--cluster", files[name])["outages"][0] for name, zone in zones.items()
    }
    dead = batch.kubelet.dead = {node for case in cases for node in case.node_names(zones[case.name])}
    before = {name: list(filter(has_node, batch.kubelet.pods(name))) for name in zones}
    lost = [pod for pods in before.values() for pod in pods if pod["spec"]["nodeName"] in dead]

    def is_due(pod):
        on_dead = pod["spec"].get("nodeName") in dead and not is_going(pod)
        return on_dead and any(
            toleration["key"] == UNREACHABLE and "tolerationSeconds" in toleration
            for toleration in pod["spec"]["tolerations"]
        )

    batch.pause_scheduler()  # or it races the deletions, which in a real cluster are minutes apart from any scheduling
    set_spec(batch, dead, DOWN)
    set_readiness(batch, lost, False)
    until(lambda: not any(map(is_due, batch.kubelet.pods())), "the pods to be evicted", 300)
    time.sleep(2)  # a pod that never ends stops counting against a quota once its grace period is over
    batch.restart()
    batch.come_to_rest()
    for name, outage in said.items():
        if overran_quota(batch, name, before[name]):
            continue
        had, told = by_app(filter(runs, before[name])), {workload["name"]: workload for workload in outage["workloads"]}
        has = by_app(pod for pod in batch.kubelet.pods(name) if runs(pod) and pod["spec"]["nodeName"] not in dead)
        command = f"berth outage --zone {zones[name]} --cluster {files[name]}"
        for app, workload in told.items():
            least, most = workload["runningRange"]
            tally.add(
                workload["verdict"],
                workload["certainty"],
                is_open=workload["atRisk"] is not False,
                agrees=least <= has[app] <= most,
                story=f"{command}: {least} to {most} of {app}, but {has[app]} run",
            )
            tally.seen["multi-attach"] += any(reason["kind"] == "multi-attach" for reason in workload["reasons"])
        for app in had.keys() - told.keys():
            if has[app] < had[app]:
                certainty = "sampled" if outage["ordersTried"] else "proven"
                tally.add("unlisted", certainty, is_open=False, agrees=False, story=f"{command}: {app} lost a pod")


def test_drains_and_outages_end_as_was_said(plane, tmp_path):
    drains, outages = Tally("drains"), Tally("workloads in outages")

    def play(seeds):
        cases = list(map(generated, seeds))
        with Batch(plane, tmp_path, *CONTROLLERS) as batch:
            batch.create(*(case.objects for case in cases))
            batch.settle()
            unsettle(batch, cases)
            for _ in range(2 if WANTED else 1):
                batch.come_to_rest()
                play_drains(batch, cases, drains)
            batch.come_to_rest()
            play_outages(batch, cases, outages)
        drains.show()
        outages.show()

    in_batches(play, lambda: min(drains.played, outages.played) >= (WANTED or 100), 140)
    drains.check("drains", "strands", "hangs")
    outages.check("recovers", "degraded", "down")
    assert outages.seen["multi-attach"]
    assert drains.seen["quotas overrun"] <= 1 + drains.played / 50
