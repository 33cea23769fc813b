"""`berth explain` at 5,000 nodes and 150,000 pods, beside a bare `json.loads` of the same snapshot."""

import argparse
import gc
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import msgspec

from webhook.forecast import Forecast
from webhook.manifests.snapshot import load_snapshot
from webhook.model.cluster import Cluster, key_of
from webhook.model.labels import HOSTNAME, REGION, ZONE
from webhook.model.resources import trim
from webhook.model.sharing import SharedParts
from webhook.model.sites import PREFERRED, REQUIRED
from webhook.policy import Policy
from webhook.rules.rule import AT_ADMISSION
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.index import ClusterIndex

NODES, PODS_PER_NODE, REPLICAS = 5000, 30, 500
BERTH = [sys.executable, "-m", "webhook"]
# Only the call is timed: not the interpreter's start, the reading or the exit, all of which count against berth.
LOADS = """import json, os, sys, time
data = open(sys.argv[1], "rb").read()
start = time.perf_counter()
loaded = json.loads(data)
print(time.perf_counter() - start, flush=True)
os._exit(0)"""


class Run(NamedTuple):
    seconds: float
    megabytes: float
    output: str


def node(i):
    name = f"node-{i:05}"
    labels = {HOSTNAME: name, ZONE: f"zone-{i % 3}", REGION: "region", "kubernetes.io/os": "linux"}
    labels |= {"pool": "rare" if i % 20 == 7 else f"general-{i % 4}", "rack": f"rack-{i // 40}"}
    taints = [{"key": "dedicated", "value": "batch", "effect": "NoSchedule"}] if i % 25 == 0 else []
    status = {"allocatable": {"cpu": "16", "memory": "64Gi", "pods": "110"}}
    return typed("v1", "Node", {"name": name, "labels": labels}, spec={"taints": taints}, status=status)


def typed(version, kind, metadata, **fields):
    return {"apiVersion": version, "kind": kind, "metadata": metadata, **fields}


def apart(app, key=HOSTNAME):
    return {"labelSelector": {"matchLabels": {"app": app}}, "topologyKey": key}


def template(app, cpu="100m", **spec):
    container = {"name": app, "resources": {"requests": {"cpu": cpu, "memory": "256Mi"}, "limits": {"memory": "1Gi"}}}
    return {"metadata": {"labels": {"app": app, "tier": "backend"}}, "spec": {"containers": [container], **spec}}


def stored_workload(number, hosts):
    """A Deployment of 30 pods. One in five has required anti-affinity, and one in five preferred."""
    app, space = f"app-{number}", f"team-{number % 100}"
    terms = [{REQUIRED: [apart(app)]}, {PREFERRED: [{"weight": 100, "podAffinityTerm": apart(app, ZONE)}]}]
    affinity = {"affinity": {"podAntiAffinity": terms[number % 5]}} if number % 5 < 2 else {}
    pattern = template(app, f"{50 + number % 40 * 10}m", **affinity)
    spec = {"replicas": len(hosts), "selector": {"matchLabels": {"app": app}}, "template": pattern}
    yield typed("apps/v1", "Deployment", {"name": app, "namespace": space, "uid": app}, spec=spec)
    labels = {**pattern["metadata"]["labels"], "pod-template-hash": "5d8f7c9b6"}
    owner = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "name": f"{app}-5d8f7c9b6", "controller": True}
    for i, host in enumerate(hosts):
        metadata = {"name": f"{app}-5d8f7c9b6-{i:05}", "namespace": space, "labels": labels, "ownerReferences": [owner]}
        spec = {**pattern["spec"], "nodeName": f"node-{host:05}"}
        yield typed("v1", "Pod", metadata, spec=spec, status={"phase": "Running"})


def write_snapshot(path, nodes):
    chance = random.Random(nodes)
    items = [node(i) for i in range(nodes)]
    for number in range(nodes):
        items += stored_workload(number, chance.sample(range(nodes), PODS_PER_NODE))
    items.sort(key=lambda item: item["kind"])
    path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}, separators=(",", ":")))


def workload(replicas=REPLICAS, **spec):
    spread = {**apart("web", ZONE), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    affinity = {"podAntiAffinity": {REQUIRED: [apart("web")]}}
    pattern = template("web", "500m", affinity=affinity, topologySpreadConstraints=[spread], **spec)
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": "web"}}, "template": pattern}
    return typed("apps/v1", "Deployment", {"name": "web", "namespace": "team-1"}, spec=spec)


def run(command):
    """This process must be small when it calls this, since a child's peak memory starts at its parent's."""
    with tempfile.TemporaryFile("w+") as output:
        start = time.perf_counter()
        child = subprocess.Popen(list(map(str, command)), stdout=output)
        _, status, usage = os.wait4(child.pid, 0)
        seconds = time.perf_counter() - start
        child.returncode = os.waitstatus_to_exitcode(status)
        if child.returncode not in (0, 1):
            raise SystemExit(f"{command} ended with {child.returncode}")
        output.seek(0)
        return Run(seconds, usage.ru_maxrss / 1024, output.read())


def warm_warnings(snapshot, cases):
    """Milliseconds for what the webhook does for one request, with its index already built."""
    gc.disable()
    index, policy = ClusterIndex.of(load_snapshot(str(snapshot))), Policy()
    gc.freeze()
    gc.enable()
    for name, (obj, expected) in cases.items():
        times = []
        for _ in range(21):
            start = time.perf_counter()
            state = ClusterState(index, policy.scheduling)
            state.more_may_come = True
            found = list(Forecast(state, [obj], policy, "default", at_admission=True).problems(AT_ADMISSION))
            times.append(1000 * (time.perf_counter() - start))
        if [rule for _, rule, _ in found] != expected:
            raise SystemExit(f"{name}: expected {expected}, and found {found}")
        yield name, statistics.median(times)


def hold(nodes):
    """Keep what a worker's watches would, each object decoded on its own."""
    cluster, chance = Cluster(), random.Random(nodes)
    index = ClusterIndex(cluster)
    parts = SharedParts()
    cluster.listen(lambda kind, _, new: kind == "Pod" and parts.share(new))
    cluster.listen(lambda kind, _, new: index.update(kind, key_of(new), new))
    for number in range(nodes):
        for obj in (node(number), *stored_workload(number, chance.sample(range(nodes), PODS_PER_NODE))):
            if obj["kind"] != "Deployment":
                cluster.put(obj["kind"], trim(obj["kind"], msgspec.json.decode(msgspec.json.encode(obj))))


def row(what, target, measured, met=None):
    print(f"| {what} | {target} | {measured} | {'' if met is None else 'met' if met else 'missed'} |", flush=True)


def measure(folder, nodes, rounds):
    large, small = folder / "large.json", folder / "small.json"
    for path, size in ((large, nodes), (small, nodes // 10)):
        subprocess.run([sys.executable, "-m", "bench.explain", "--write", path, "--nodes", str(size)], check=True)
    rare = {"nodeSelector": {"pool": "rare"}}
    commands = {"loads": [sys.executable, "-c", LOADS, large]}
    for name, obj in (("fits", workload()), ("never", workload(**rare))):
        (folder / f"{name}.json").write_text(json.dumps(obj))
        command = [*BERTH, "explain", folder / f"{name}.json", "--format", "json", "--cluster"]
        commands |= {name: [*command, large], f"{name}, small": [*command, small]}
    runs = [{name: run(command) for name, command in commands.items()} for _ in range(rounds)]
    audit = run([*BERTH, "audit", "--cluster", large, "--format", "json"])
    held = run([sys.executable, "-m", "bench.explain", "--hold", "--nodes", nodes])

    def median(value):
        return statistics.median(map(value, runs))

    loads, size = median(lambda trial: float(trial["loads"].output)), large.stat().st_size / 1e6
    print(f"{nodes:,} nodes, {nodes * PODS_PER_NODE:,} pods, {size:.0f} MB; medians of {rounds} interleaved rounds.\n")
    print("| Measure | Target | Measured | |\n|---|---|---|---|")
    row("`json.loads` of the snapshot", "", f"{loads:.2f} s")
    for name in ("fits", "never"):
        (said,) = json.loads(runs[0][name].output)["workloads"]
        title = f"`explain`, {REPLICAS} replicas ({said['verdict']}, {said['placeable']} placed)"
        ratio = median(lambda trial, name=name: trial[name].seconds / float(trial["loads"].output))
        seconds = median(lambda trial, name=name: trial[name].seconds)
        row(f"{title}, to `json.loads`", "at most 3x", f"{ratio:.2f}x ({seconds:.2f} s)", ratio <= 3)
        row("the same", "aim: 1x", f"{ratio:.2f}x", ratio <= 1)
        growth = median(lambda trial, name=name: trial[name].seconds / trial[f"{name}, small"].seconds)
        row("the same, to a tenth of the cluster", "at most 12x", f"{growth:.1f}x", growth <= 12)
    ours, theirs = (median(lambda trial, name=name: trial[name].megabytes) for name in ("fits", "loads"))
    row("Peak memory, to `json.loads`", "", f"{ours / theirs:.2f}x ({ours:.0f} MB)")
    row(f"`audit` of {nodes:,} stored Deployments, to `json.loads`", "", f"{audit.seconds / loads:.1f}x")
    row("A process that holds the watched state and its index", "", f"{held.megabytes:.0f} MB")
    cases = {
        "no warning, 3 replicas": (workload(3), []),
        f"no warning, {REPLICAS} replicas": (workload(min(REPLICAS, nodes // 2)), []),
        "`unschedulable`, 3 replicas": (workload(3, nodeSelector={"pool": "rase"}), ["unschedulable"]),
        f"`unschedulable`, {REPLICAS} replicas": (workload(**rare), ["unschedulable"]),
        "`rollout-deadlock`, 3 replicas": (zonal(), ["rollout-deadlock"]),
    }
    for name, milliseconds in warm_warnings(large, cases):
        row(f"From warm state: {name}", "aim: under 50 ms", f"{milliseconds:.1f} ms", milliseconds < 50)
    preempting = {f"{count} replicas that preempt": (urgent(count), []) for count in (3, 30)}
    for name, milliseconds in warm_warnings(large, preempting):
        row(f"From warm state: {name}", "at most 80 ms", f"{milliseconds:.1f} ms", milliseconds <= 80)


def urgent(replicas):
    """No node has this much free."""
    obj = workload(replicas, priorityClassName="system-cluster-critical")
    obj["spec"]["template"]["spec"]["containers"][0]["resources"] = {"requests": {"cpu": "14"}}
    return obj


def zonal():
    obj = workload(3)
    obj["spec"]["template"]["spec"]["affinity"] = {"podAntiAffinity": {REQUIRED: [apart("web", ZONE)]}}
    return obj


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=NODES)
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--write", type=Path, metavar="FILE", help="only write a snapshot")
    parser.add_argument("--hold", action="store_true", help="only build the state that a worker holds")
    args = parser.parse_args()
    if args.hold:
        hold(args.nodes)
        return
    if args.write:
        write_snapshot(args.write, args.nodes)
        return
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), args.nodes, args.rounds)


if __name__ == "__main__":
    main()
