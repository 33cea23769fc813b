"""One webhook replica with forecasts on, on clusters that are 88% full and have 50 pod changes a second.

PARTS names the parts to run, of: reviews churn largest.
"""

import copy
import gc
import json
import multiprocessing
import os
import random
import tempfile
import time
from contextlib import contextmanager
from itertools import cycle, islice
from pathlib import Path
from statistics import median
from typing import NamedTuple

import psutil

from bench.explain import row
from bench.realistic import generator_argument
from bench.replay import CHANGES_A_SECOND, Replay, generate
from tests.support.control_plane import session
from tests.support.explaining import deployed
from tests.support.objects import deployment, pod, review
from tests.support.process import until
from tests.support.server import Server
from webhook.install.workload import RESOURCES
from webhook.model.labels import HOSTNAME

LIMIT_MB = int(RESOURCES["limits"]["memory"].removesuffix("Gi")) * 1024
WORKLOADS, NODES, QUOTAS, PATIENCE = 500, 50, 5000, 900
PLAIN = json.dumps(review(pod(), user="system:serviceaccount:kube-system:replicaset-controller"))


class Timed(NamedTuple):
    """Some reviews' times in milliseconds, in ascending order."""

    times: list[float]
    cpu: float  # the worker's, for each of them, with whatever else it did meanwhile
    unanswered: int

    @property
    def p99(self):
        return self.times[int(0.99 * len(self.times))]

    def __str__(self):
        times = f"p99 {self.p99:.0f} ms, median {median(self.times):.1f} ms, CPU {self.cpu:.1f} ms"
        return f"{times}; {self.unanswered} of {len(self.times)} without a forecast"


def post(http, url, body):
    """Returns the milliseconds until the answer."""
    started = time.perf_counter()
    http.post(f"{url}/validate", data=body).raise_for_status()
    return (time.perf_counter() - started) * 1000


def send_plain_pods(url, ca, pipe):
    with session(ca) as http:
        post(http, url, PLAIN)  # the handshake is not a wait
        pipe.send("ready")
        waits = []
        while not pipe.poll(0.01):
            waits.append(post(http, url, PLAIN))
        pipe.send(waits)


class Replica:
    def __init__(self, replay, server):
        self.replay, self.server, self.worker = replay, server, server.worker()

    def answered(self):
        return self.server.metric("berth_forecasts_total", outcome="answered")

    def timed(self, reviews):
        bodies, answered, cpu = list(map(json.dumps, reviews)), self.answered(), sum(self.worker.cpu_times()[:2])
        times = sorted(post(self.server.http, self.server.url, body) for body in bodies)
        cpu = (sum(self.worker.cpu_times()[:2]) - cpu) * 1000 / len(bodies)
        return Timed(times, cpu, len(bodies) - int(self.answered() - answered))

    def wait_for_forecasts(self):
        def is_answered():
            time.sleep(0.5)
            return not self.timed([review(deployment("probe", namespace="team-0"))]).unanswered

        until(is_answered, "a forecast", PATIENCE)

    def wait_for_events(self):
        """It has taken in what was sent once it falls idle."""
        until(lambda: self.worker.cpu_percent(0.5) < 5, "the worker to rest", PATIENCE)

    @contextmanager
    def plain_pods(self):
        """Yields a list that gets the waits of pods which need no forecast. Their sender is a process of its own."""
        context, waits = multiprocessing.get_context("spawn"), []
        pipe, other_end = context.Pipe()
        sender = context.Process(target=send_plain_pods, args=(self.server.url, self.server.ca, other_end), daemon=True)
        with other_end:
            sender.start()
        pipe.recv()
        yield waits
        pipe.send("stop")
        waits += pipe.recv()
        sender.join()

    def megabytes(self):
        return sum(process.memory_full_info().pss for process in (self.worker, self.worker.parent())) / 2**20

    def peak_megabytes(self):
        """The kernel's own high-water marks, which no sample can miss. Shared pages count twice."""
        statuses = (Path(f"/proc/{pid}/status").read_text() for pid in (self.worker.pid, self.worker.ppid()))
        return sum(int(status.partition("VmHWM:")[2].split()[0]) for status in statuses) / 1024


@contextmanager
def replica_for(generator, nodes):
    """With no nodes, the cluster is empty."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        with Replay(generate(generator, nodes, folder) if nodes else os.devnull) as replay:
            kubeconfig = replay.write_kubeconfig(folder / "kubeconfig")
            try:
                with Server(folder / "berth", f"--kubeconfig={kubeconfig}", env={"HOME": name}) as server:
                    yield Replica(replay, server)
            finally:
                replay.shutdown()


def workload_reviews(replay):
    """Of the cluster's own workloads, in turn: an update to a new image, and a copy under a new name."""
    stored = [*replay.objects("deployments"), *replay.objects("statefulsets")]
    random.Random(1).shuffle(stored)
    for old in islice(cycle(stored), WORKLOADS // 2):
        new, name = copy.deepcopy(old), old["metadata"]["name"]
        new["spec"]["template"]["spec"]["containers"][0]["image"] += "-next"
        yield review(new, old=old)
        yield review(json.loads(json.dumps(old).replace(f'"{name}"', f'"{name}-copy"')))


def node_reviews(replay, section, **fields):
    for old in random.Random(1).sample(list(replay.objects("nodes")), NODES):
        new = copy.deepcopy(old)
        for field, value in fields.items():
            new[section][field] = old[section][field] | value if isinstance(value, dict) else value
        yield review(new, old=old)


def harmful_taints(replica, size, sent):
    """Each of the nodes first gets a pod that can run nowhere else."""
    for name in (one["request"]["object"]["metadata"]["name"] for one in sent):
        pinned = deployment(f"on-{name}", namespace="team-0", nodeSelector={HOSTNAME: name})
        replica.replay.send("ADDED", deployed(pinned, name)[1])
    replica.wait_for_events()
    with replica.replay.churn():
        timed = replica.timed(sent)
    warned = replica.server.metric("berth_decisions_total", rule="harms-running-workload", outcome="warned")
    row(f"{size}, a taint that strands a pod", "each is warned of", f"{timed}; {warned:.0f} warned", warned == NODES)


def reviews(replica, nodes):
    replay, size = replica.replay, f"{nodes:,} nodes"
    workloads = list(workload_reviews(replay))
    changes = {
        "a node's new taint": list(node_reviews(replay, "spec", taints=[{"key": "gpu", "effect": "NoSchedule"}])),
        "a node's new label": list(node_reviews(replay, "metadata", labels={"team": "a"})),
        "a node's changed label": list(node_reviews(replay, "metadata", labels={"kubernetes.io/arch": "arm64"})),
        "a cordon": list(node_reviews(replay, "spec", unschedulable=True)),
    }
    with replay.churn(), replica.plain_pods() as waits:
        timed = replica.timed(workloads)
        row(f"{size}, a workload", "p99 25 ms", timed, timed.p99 <= 25 and not timed.unanswered)
        for name, sent in changes.items():
            timed = replica.timed(sent)
            row(f"{size}, {name}", "each has a forecast", timed, not timed.unanswered)
    row(f"{size}, a plain pod's longest wait meanwhile", "100 ms", f"{max(waits):.0f} ms", max(waits) <= 100)
    harmful_taints(replica, size, changes["a node's new taint"])


def quotas(replica):
    sent = [review(deployment("small", namespace="team-0"))] * WORKLOADS
    before = replica.timed(sent).cpu
    for number in range(QUOTAS):
        metadata, spec = {"name": "pods", "namespace": f"other-{number}"}, {"hard": {"pods": "10"}}
        replica.replay.send("ADDED", {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": metadata, "spec": spec})
    replica.wait_for_events()
    after = replica.timed(sent).cpu
    measured = f"{after / before:.2f}x the CPU time ({before:.1f} to {after:.1f} ms)"
    row(f"A workload, after {QUOTAS:,} unrelated quotas", "no slower, within 20%", measured, after <= 1.2 * before)


def churn(replica, nodes):
    """The changes of an hour, as fast as the replica takes them."""
    sizes = [replica.megabytes()]
    for _ in range(4):
        for _ in range(15 * 60 * CHANGES_A_SECOND // 2):
            replica.replay.change_a_pod()
        replica.wait_for_events()
        sizes.append(replica.megabytes())
    measured = ", ".join(f"{size:.0f}" for size in sizes) + " MB"
    what = f"{nodes:,} nodes, PSS at each quarter of an hour's churn"
    row(what, "flat, within 5%", measured, sizes[-1] <= 1.05 * sizes[0])


def bytes_a_pod(replica, nodes, empty):
    """It includes the pods' share of nodes, volumes and all else."""
    megabytes = replica.megabytes()
    each = (megabytes - empty) * 1024 / len(replica.replay.stored["pods"])
    measured = f"{each:.2f} KB ({megabytes:.0f} MB, and {empty:.0f} MB with no cluster)"
    row(f"{nodes:,} nodes, PSS for each pod", "1.5 KB", measured, each <= 1.5)


def largest(replica, nodes, empty):
    replay = replica.replay
    with replay.churn():
        replica.wait_for_forecasts()
        bytes_a_pod(replica, nodes, empty)
        with replica.plain_pods() as waits:
            listed = replay.listed["pods"]
            replay.expire()
            until(lambda: replay.listed["pods"] is not listed, "a new list")
            replica.wait_for_forecasts()
    row(f"{nodes:,} nodes, a plain pod's longest wait during a relist", "", f"{max(waits):.0f} ms")
    peak = replica.peak_megabytes()
    row(f"{nodes:,} nodes, the peak over a list and a relist", f"{LIMIT_MB:,} MB", f"{peak:.0f} MB", peak <= LIMIT_MB)


def main():
    generator, parts = generator_argument(__doc__), os.environ.get("PARTS", "reviews churn largest").split()
    print(f"\nLoad average at the start: {psutil.getloadavg()[0]:.1f}, on {psutil.cpu_count()} cores")
    gc.disable()  # a search through the replayed cluster would count as the webhook's time
    print("\n| Forecasts | Target | Measured | |\n|---|---|---|---|")
    with replica_for(generator, 0) as replica:
        replica.wait_for_forecasts()
        empty = replica.megabytes()
    for nodes in (100, 1000) if "reviews" in parts else ():
        with replica_for(generator, nodes) as replica:
            replica.wait_for_forecasts()
            reviews(replica, nodes)
            if nodes == 100:
                quotas(replica)
    if "churn" in parts:
        with replica_for(generator, 1000) as replica:
            replica.wait_for_forecasts()
            bytes_a_pod(replica, 1000, empty)
            churn(replica, 1000)
    if "largest" in parts:
        with replica_for(generator, 5000) as replica:
            largest(replica, 5000, empty)


if __name__ == "__main__":
    main()
