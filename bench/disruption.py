"""`berth drain` and `berth outage` at 5,000 nodes and 150,000 pods, beside a bare `json.loads` of the same snapshot."""

import argparse
import json
import random
import statistics
import subprocess
import sys
import tempfile
from collections import Counter, defaultdict
from pathlib import Path

from bench.explain import BERTH, LOADS, NODES, PODS_PER_NODE, apart, node, row, run, template, typed
from webhook.model.labels import ZONE
from webhook.model.resources import SNAPSHOT_KINDS
from webhook.model.sites import PREFERRED, REQUIRED

RUNNING = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
SIZES = (3, 3, 6, 12, 30, 60, 90)


def constraints(number, app):
    """Of five workloads, one has required anti-affinity, one preferred, and one a required spread over zones."""
    spread = {**apart(app, ZONE), "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    preferred = {PREFERRED: [{"weight": 100, "podAffinityTerm": apart(app, ZONE)}]}
    return [
        {"affinity": {"podAntiAffinity": {REQUIRED: [apart(app)]}}},
        {"affinity": {"podAntiAffinity": preferred}},
        {"topologySpreadConstraints": [spread]},
        {},
        {},
    ][number % 5]


def disk(name, space, zone):
    affinity = {
        "required": {"nodeSelectorTerms": [{"matchExpressions": [{"key": ZONE, "operator": "In", "values": [zone]}]}]}
    }
    modes, volume = {"accessModes": ["ReadWriteOnce"]}, f"pv-{name}"
    source = {
        "csi": {"driver": "disk.example.com", "volumeHandle": volume},
        "claimRef": {"namespace": space, "name": name},
    }
    yield typed("v1", "PersistentVolume", {"name": volume}, spec={**modes, **source, "nodeAffinity": affinity})
    metadata = {"name": name, "namespace": space, "annotations": {"pv.kubernetes.io/bind-completed": "yes"}}
    yield typed(
        "v1", "PersistentVolumeClaim", metadata, spec={**modes, "volumeName": volume}, status={"phase": "Bound"}
    )


def workload(number, hosts):
    """Half have a budget, and one in 200 a budget that allows nothing. Some of the smallest are StatefulSets."""
    app, space, stateful = f"app-{number}", f"team-{number % 100}", len(hosts) == 3 and number % 3 == 0
    pattern, selector = (
        template(app, f"{50 + number % 40 * 10}m", **constraints(number, app)),
        {"matchLabels": {"app": app}},
    )
    kind, metadata = "StatefulSet" if stateful else "Deployment", {"name": app, "namespace": space, "uid": app}
    yield typed("apps/v1", kind, metadata, spec={"replicas": len(hosts), "selector": selector, "template": pattern})
    if number % 2 == 0:
        yield typed(
            "policy/v1",
            "PodDisruptionBudget",
            metadata,
            spec={"selector": selector, "maxUnavailable": int(number % 200 > 0)},
        )
    owner = {"kind": "StatefulSet", "name": app} if stateful else {"kind": "ReplicaSet", "name": f"{app}-5d8f7c9b6"}
    for i, host in enumerate(hosts):
        name, spec = f"{owner['name']}-{i}", {**pattern["spec"], "nodeName": f"node-{host:05}"}
        own = {"statefulset.kubernetes.io/pod-name": name} if stateful else {"pod-template-hash": "5d8f7c9b6"}
        if stateful:
            yield from disk(f"data-{name}", space, f"zone-{host % 3}")
            spec["volumes"] = [{"name": "data", "persistentVolumeClaim": {"claimName": f"data-{name}"}}]
        references = [{"apiVersion": "apps/v1", **owner, "controller": True}]
        metadata = {
            "name": name,
            "namespace": space,
            "labels": pattern["metadata"]["labels"] | own,
            "ownerReferences": references,
        }
        yield typed("v1", "Pod", metadata, spec=spec, status=RUNNING)


def write_snapshot(path, nodes):
    chance, items, pods, number = random.Random(nodes), [node(i) for i in range(nodes)], 0, 0
    zones = [range(zone, nodes, 3) for zone in range(3)]
    while pods < nodes * PODS_PER_NODE:
        size = chance.choice(SIZES)
        items += workload(number, [host for zone in zones for host in chance.sample(zone, size // 3)])
        pods, number = pods + size, number + 1
    items.sort(key=lambda item: item["kind"])
    header = {"version": 2, "kinds": list(SNAPSHOT_KINDS)}
    path.write_text(
        json.dumps({"apiVersion": "v1", "kind": "List", "berthSnapshot": header, "items": items}, separators=(",", ":"))
    )


def write_hard_cases(source, full, open_budgets):
    """Where no proof spares a drain from being played: nodes with 300m to spare, and an upgrade that never stops."""
    snapshot, used, kinds = json.loads(source.read_text()), Counter(), defaultdict(list)
    for item in snapshot["items"]:
        kinds[item["kind"]].append(item)
    for budget in kinds["PodDisruptionBudget"]:
        budget["spec"]["maxUnavailable"] = 1
    open_budgets.write_text(json.dumps(snapshot))
    for pod in kinds["Pod"]:
        used[pod["spec"]["nodeName"]] += int(pod["spec"]["containers"][0]["resources"]["requests"]["cpu"][:-1])
    for budget in kinds["Node"]:
        budget["status"]["allocatable"]["cpu"] = f"{used[budget['metadata']['name']] + 300}m"
    full.write_text(json.dumps(snapshot))


def hard_cases(folder, source):
    full, open_budgets = folder / "full.json", folder / "open.json"
    write_hard_cases(source, full, open_budgets)
    for title, arguments in {
        "`drain`, with every node nearly full": ["drain", "--cluster", full],
        "`outage`, with every node nearly full": ["outage", "--cluster", full],
        "`drain --rolling`, through every node": ["drain", "--rolling", "--cluster", open_budgets],
    }.items():
        loads = float(run([sys.executable, "-c", LOADS, arguments[-1]]).output)
        seconds = run([*BERTH, *arguments]).seconds
        row(
            f"A tenth of the cluster, once: {title}",
            "at most 10x",
            f"{seconds / loads:.1f}x ({seconds:.1f} s)",
            seconds <= 10 * loads,
        )


def verdicts(command, output):
    said = json.loads(output)
    judged = (
        said["nodes"]
        if command == "drain"
        else [workload for outage in said["outages"] for workload in outage["workloads"]]
    )
    return ", ".join(f"{n:,} {verdict}" for verdict, n in Counter(entry["verdict"] for entry in judged).most_common())


def measure(folder, nodes, rounds):
    large, small = folder / "large.json", folder / "small.json"
    for path, size in ((large, nodes), (small, nodes // 10)):
        subprocess.run([sys.executable, "-m", "bench.disruption", "--write", path, "--nodes", str(size)], check=True)
    commands = {"loads": [sys.executable, "-c", LOADS, large]}
    for name in ("drain", "outage"):
        command = [*BERTH, name, "--format", "json", "--cluster"]
        commands |= {name: [*command, large], f"{name}, small": [*command, small]}
    runs = [{name: run(command) for name, command in commands.items()} for _ in range(rounds)]

    def median(value):
        return statistics.median(map(value, runs))

    size = large.stat().st_size / 1e6
    print(f"{nodes:,} nodes, {nodes * PODS_PER_NODE:,} pods, {size:.0f} MB; medians of {rounds} interleaved rounds.\n")
    print("| Measure | Target | Measured | |\n|---|---|---|---|")
    row("`json.loads` of the snapshot", "", f"{median(lambda trial: float(trial['loads'].output)):.2f} s")
    for name in ("drain", "outage"):
        ratio = median(lambda trial, name=name: trial[name].seconds / float(trial["loads"].output))
        seconds = median(lambda trial, name=name: trial[name].seconds)
        title = f"`{name}` ({verdicts(name, runs[0][name].output)}), to `json.loads`"
        row(title, "at most 10x", f"{ratio:.1f}x ({seconds:.1f} s)", ratio <= 10)
        row("the same", "aim: 3x", f"{ratio:.1f}x", ratio <= 3)
        growth = median(lambda trial, name=name: trial[name].seconds / trial[f"{name}, small"].seconds)
        row("the same, to a tenth of the cluster", "at most 15x", f"{growth:.1f}x", growth <= 15)
    hard_cases(folder, small)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--nodes", type=int, default=NODES)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--write", type=Path, metavar="FILE", help="only write a snapshot")
    args = parser.parse_args()
    if args.write:
        write_snapshot(args.write, args.nodes)
        return
    with tempfile.TemporaryDirectory() as folder:
        measure(Path(folder), args.nodes, args.rounds)


if __name__ == "__main__":
    main()
