"""Replica counts and rollout verdicts beside the real controller manager and scheduler."""

import json
import time
from itertools import count

import pytest

from tests.support.explaining import (
    apart,
    daemon_set,
    job,
    mounting,
    port,
    rolling,
    spread,
    stateful_set,
    wants,
    with_spec,
)
from tests.support.generated import CSI, bound, csi_node
from tests.support.objects import deployment, expr, namespace, node, required, term, volume
from tests.support.process import berth, until
from webhook.model.labels import HOSTNAME, ZONE

CONTROLLERS = ("deployment", "replicaset", "statefulset", "daemonset", "job")
ONE_EACH = deployment(replicas=3, **apart())
HASHED = deployment(replicas=3, **apart(matchLabelKeys=["pod-template-hash"]))
LARGE = deployment(replicas=3, **wants(cpu="5"))
IN_A = required(term(expr(ZONE, "In", "a")))
TAINTED = "c!"


def members(replicas, **spec):
    return with_spec(stateful_set(replicas=replicas, storage_class="", **spec), podManagementPolicy="Parallel")


# name: the zone of each node, the workload, the zone of each member's disk, replicas placed
COUNTS = {
    "hosts": ("aab", deployment(replicas=4, **apart()), "", 3),
    "zones": ("aab", deployment(replicas=3, **apart(key=ZONE)), "", 2),
    "cpu": ("ab", deployment(replicas=6, **wants(cpu="3")), "", 4),
    "ports": ("ab", deployment(replicas=3, **port(80)), "", 2),
    "spread": ("abb", deployment(replicas=7, **spread(ZONE)), "", 7),
    "spread-and-hosts": ("abbb", deployment(replicas=4, **spread(ZONE), **apart()), "", 3),
    "two-spreads": ("abbb", deployment(replicas=6, **spread(ZONE, HOSTNAME)), "", 3),
    "min-domains": ("ab", deployment(replicas=4, **spread(ZONE, minDomains=3)), "", 2),
    "tainted-zone": (["a", "b", TAINTED], deployment(replicas=4, **spread(ZONE)), "", 2),
    "replica-set": ("ab", {**deployment(replicas=3, **apart()), "kind": "ReplicaSet"}, "", 2),
    "job": ("ab", job(parallelism=5, completions=3, **apart()), "", 2),
    "daemons": (["a", "a", "b", TAINTED], daemon_set(**apart(key=ZONE)), "", 2),
    "daemons-spread": ("aaab", daemon_set(**spread(ZONE)), "", 4),
    "disks": ("aaabb", members(5, **apart()), "babab", 4),
    "disks-in-order": ("ab", stateful_set(replicas=3, storage_class="", **spread(ZONE)), "aab", 1),
    "disks-in-parallel": ("ab", members(3, **spread(ZONE)), "aab", 3),
    "attach-limit": ("a", members(4), "aaaa", 3),
}
# name: the zone of each node, the workload as installed, the workload as updated, whether the update finishes
ROLLOUTS = {
    "plain": ("aab", ONE_EACH, ONE_EACH, False),
    "four": ("aabb", *[deployment(replicas=4, **apart())] * 2, True),
    "rounds-down": ("aab", *[rolling(ONE_EACH, "100%", "33%")] * 2, False),
    "one-may-go": ("aab", *[rolling(ONE_EACH, 1, "34%")] * 2, True),
    "both-zero": ("aab", *[rolling(ONE_EACH, 0, "10%")] * 2, True),
    "rounds-up": ("aab", *[rolling(ONE_EACH, "1%", "10%")] * 2, False),
    "recreate": ("aab", *[with_spec(ONE_EACH, strategy={"type": "Recreate"})] * 2, True),
    "spare-node": ("aabb", ONE_EACH, ONE_EACH, True),
    "label-keys": ("aab", HASHED, HASHED, True),
    "label-keys-late": ("aab", ONE_EACH, HASHED, False),
    "term-removed": ("aab", ONE_EACH, deployment(replicas=3), False),
    "no-room": ("aab", LARGE, LARGE, False),
    # The old pods share a node. One new pod takes the other, and the room that one old pod leaves is too little.
    "sticks-midway": (
        "ab",
        deployment(replicas=2, affinity=IN_A, **wants(cpu="4")),
        with_spec(LARGE, replicas=2),
        False,
    ),
    "sole-claim": ("ab", *[deployment(**mounting("sole"))] * 2, False),
    "daemon-port": ("ab", *[rolling(daemon_set(**port(80)), 1, 0)] * 2, False),
    "daemon-surge": ("ab", *[rolling(daemon_set(), 1, 0)] * 2, True),
}


class Cases:
    """Each case has a namespace and nodes of its own, so that all of them run at once."""

    def __init__(self, plane, folder):
        self.plane, self.folder, self.files = plane, folder, count()

    def prepare(self, name, zones, disks=""):
        objects = [namespace(name), *bound("sole", volume(f"{name}-sole"), name, accessModes=["ReadWriteOncePod"])]
        for i, zone in enumerate(zones):
            taints = [{"key": "closed", "effect": "NoSchedule"}] * (zone == TAINTED)
            objects += [
                node(f"{name}-{i}", zone[0], labels={"case": name}, taints=taints),
                csi_node(f"{name}-{i}", {CSI: 3}),
            ]
        for i, zone in enumerate(disks):
            objects += bound(f"data-web-{i}", volume(f"{name}-{i}", terms=[term(expr(ZONE, "In", zone))]), name)
        for obj in objects:
            self.plane.create(obj)

    def own(self, name, workload, image="app"):
        obj = json.loads(json.dumps(workload))
        obj["metadata"]["namespace"] = name
        obj["spec"]["template"]["spec"]["nodeSelector"] = {"case": name}
        obj["spec"]["template"]["spec"]["containers"][0]["image"] = image
        return obj

    def explain(self, workloads):
        path = self.folder / f"{next(self.files)}.json"
        path.write_text(json.dumps(list(workloads)))
        done = berth("explain", path, "--kubeconfig", self.plane.kubeconfig, "--format", "json")
        assert done.returncode in (0, 1), done.stderr
        return {said["namespace"]: said for said in json.loads(done.stdout)["workloads"]}

    def play_kubelet(self):
        """Every pod, after starting those that are bound and finishing those that are going."""
        pods = self.plane.http.get(f"{self.plane.url}/api/v1/pods").json()["items"]
        for pod in pods:
            pod |= {"apiVersion": "v1", "kind": "Pod"}
            if pod["metadata"].get("deletionTimestamp"):
                self.plane.http.delete(self.plane.url_of(pod), params={"gracePeriodSeconds": 0})
            elif pod["spec"].get("nodeName") and pod["status"]["phase"] == "Pending":
                ready = [{"type": "Ready", "status": "True", "lastTransitionTime": "2020-01-01T00:00:00Z"}]
                self.plane.patch(pod, {"status": {"phase": "Running", "conditions": ready}}, "status", check=False)
        return pods

    def settle(self, reached):
        """The pods, once `reached` holds, each is running or refused, and all is quiet for longer than a backoff."""
        last = {"seen": None, "since": 0}

        def quiet():
            time.sleep(0.15)
            pods = self.play_kubelet()
            seen = [pod["metadata"]["resourceVersion"] for pod in pods]
            if seen != last["seen"]:
                last.update(seen=seen, since=time.monotonic())
            decided = all(pod["status"].get("conditions") for pod in pods)
            return decided and reached(pods) and time.monotonic() - last["since"] > 3 and pods

        return until(quiet, "the controllers to come to rest", 150)


def placed(pods, name, image="app"):
    own = [
        pod for pod in pods if pod["metadata"]["namespace"] == name and pod["spec"]["containers"][0]["image"] == image
    ]
    return sum(bool(entry["spec"].get("nodeName")) for entry in own)


def refused(pods, name):
    return any(pod["metadata"]["namespace"] == name and not pod["spec"].get("nodeName") for pod in pods)


@pytest.fixture(scope="module")
def outcome(plane, tmp_path_factory):
    cases = Cases(plane, tmp_path_factory.mktemp("rollouts"))
    for name, (zones, _, disks, _) in COUNTS.items():
        cases.prepare(name, zones, disks)
    for name, (zones, *_) in ROLLOUTS.items():
        cases.prepare(name, zones)
    installs = {name: cases.own(name, case[1]) for name, case in (COUNTS | ROLLOUTS).items()}
    before = cases.explain(installs.values())
    plane.start_scheduler(podInitialBackoffSeconds=1, podMaxBackoffSeconds=1)
    plane.start_controllers(*(f"{name}-controller" for name in CONTROLLERS))
    for obj in installs.values():
        plane.create(obj)

    def at_rest(pods, name, image, least):
        count = placed(pods, name, image)
        return count >= least and (refused(pods, name) or count == before[name]["replicas"])

    least = {name: COUNTS[name][3] if name in COUNTS else before[name]["replicas"] for name in installs}
    installed = cases.settle(lambda pods: all(at_rest(pods, name, "app", least[name]) for name in installs))
    updates = {name: cases.own(name, case[2], "next") for name, case in ROLLOUTS.items()}
    running = cases.explain(updates.values())
    for obj in updates.values():
        plane.patch(obj, {"spec": {"template": {"spec": {"affinity": None} | obj["spec"]["template"]["spec"]}}})
    least = {name: least[name] * finishes for name, (*_, finishes) in ROLLOUTS.items()}
    updated = cases.settle(lambda pods: all(at_rest(pods, name, "next", least[name]) for name in updates))
    return before, installed, running, updated


@pytest.mark.parametrize("name", COUNTS)
def test_as_many_replicas_are_placed_as_was_said(outcome, name):
    before, installed, _, _ = outcome
    assert before[name]["placeable"] == placed(installed, name) == COUNTS[name][3]
    assert before[name]["verdict"] == ("never" if refused(installed, name) else "fits")


@pytest.mark.parametrize("name", ROLLOUTS)
def test_an_update_hangs_exactly_where_was_said(outcome, name):
    before, installed, running, updated = outcome
    _, first, second, finishes = ROLLOUTS[name]
    assert placed(installed, name) == before[name]["replicas"]
    assert (placed(updated, name, "next") == running[name]["replicas"]) == finishes
    assert (running[name]["verdict"], running[name]["rollout"] != "deadlock") == ("fits", finishes)
    if first == second:  # it could be told before the first install
        assert (before[name]["rollout"] != "deadlock") == finishes
