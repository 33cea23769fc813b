"""`berth explain` on large inputs, and on twice as much: the time must not grow as a square."""

import json
import statistics
import tempfile
from pathlib import Path

from bench.explain import BERTH, apart, node, row, run, template, typed
from webhook.model.labels import HOSTNAME, ZONE
from webhook.model.sites import REQUIRED

ROUNDS = 3


def workload(kind, app, replicas, more=None, **spec):
    spec = {
        "replicas": replicas,
        "selector": {"matchLabels": {"app": app}},
        "template": template(app, **spec),
        **(more or {}),
    }
    return typed("apps/v1", kind, {"name": app, "namespace": "default"}, spec=spec)


def local_volumes(count):
    """StatefulSets of five members, and a free local volume for each member."""
    nodes, common = (
        list(map(node, range(1, count + 1))),
        {"accessModes": ["ReadWriteOnce"], "storageClassName": "local"},
    )
    hosts = [host["metadata"]["name"] for host in nodes if not host["spec"]["taints"]]
    storage = {"provisioner": "kubernetes.io/no-provisioner", "volumeBindingMode": "WaitForFirstConsumer"}
    cluster = [*nodes, typed("storage.k8s.io/v1", "StorageClass", {"name": "local"}, **storage)]
    for i in range(5 * count):
        term = {"matchExpressions": [{"key": HOSTNAME, "operator": "In", "values": [hosts[i % len(hosts)]]}]}
        spec = {**common, "capacity": {"storage": "10Gi"}, "local": {"path": f"/mnt/{i}"}}
        spec["nodeAffinity"] = {"required": {"nodeSelectorTerms": [term]}}
        cluster.append(
            typed("v1", "PersistentVolume", {"name": f"local-{i}"}, spec=spec, status={"phase": "Available"})
        )
    claim = {"metadata": {"name": "data"}, "spec": {**common, "resources": {"requests": {"storage": "5Gi"}}}}
    return [workload("StatefulSet", f"db-{i}", 5, {"volumeClaimTemplates": [claim]}) for i in range(count)], cluster


def pod_affinity(count):
    """Deployments in pairs, of which the first needs the second in its zone."""
    near = [{"affinity": {"podAffinity": {REQUIRED: [apart(f"app-{i + 1}", ZONE)]}}} for i in range(count)]
    return [workload("Deployment", f"app-{i}", 2, **({} if i % 2 else near[i])) for i in range(count)], list(
        map(node, range(200))
    )


def command(folder, make, count):
    paths = [folder / f"{make.__name__}-{count}-{part}.json" for part in ("input", "cluster")]
    for path, items in zip(paths, make(count), strict=True):
        path.write_text(json.dumps({"apiVersion": "v1", "kind": "List", "items": items}))
    return [*BERTH, "explain", paths[0], "--cluster", paths[1], "--format", "json"]


def main():
    print("| Measure | Target | Measured | |\n|---|---|---|---|")
    inputs = [
        ("StatefulSets with five local volumes each", local_volumes, 200),
        ("workloads with pod affinity", pod_affinity, 2000),
    ]
    with tempfile.TemporaryDirectory() as folder:
        for title, make, count in inputs:
            commands = [command(Path(folder), make, size) for size in (count, 2 * count)]
            runs = [list(map(run, commands)) for _ in range(ROUNDS)]
            if {entry["verdict"] for entry in json.loads(runs[0][0].output)["workloads"]} != {"fits"}:
                raise SystemExit(f"{title}: all of them should fit")
            row(f"`explain`, {count:,} {title}", "", f"{statistics.median(once.seconds for once, _ in runs):.1f} s")
            growth = statistics.median(twice.seconds / once.seconds for once, twice in runs)
            row("twice as many, to the same", "at most 2.6x; a square gives 4x", f"{growth:.1f}x", growth <= 2.6)


if __name__ == "__main__":
    main()
