"""How long a large volume, or a claim in a large cluster, holds a worker."""

import gc
import json
import tempfile
import time
from statistics import median
from unittest.mock import patch

from tests.support.objects import claim, expr, node, review, term, volume
from tests.support.storage import EBS, csinode, pooled, storage_class
from webhook import log
from webhook.kube import client, watch
from webhook.model.annotations import SELECTED_NODE
from webhook.model.cluster import Cluster
from webhook.model.labels import HOSTNAME, REGION, ZONE
from webhook.model.resources import trim
from webhook.server.service import Service
from webhook.server.settings import Settings

NODES, CLAIMS, TERMS = 5_000, 10_000, 5_000
BOUND_MS, ROUNDS = 100, 7
ZONES = ["a", "b", "c"]


class Watched:
    """Stands in for the watches and the API server. A list costs what decoding and trimming its pages would."""

    def __init__(self):
        self.cluster, self.api, self._stored = Cluster(), self, {}

    def add(self, objects):
        for obj in objects:
            text = json.dumps(obj)
            self.cluster.put(obj["kind"], trim(obj["kind"], json.loads(text)))
            scope = (obj["kind"].lower() + "s", obj["metadata"].get("namespace"))
            self._stored.setdefault(scope, []).append(text)

    def items(self, path, keep, **_):
        *_, namespace, plural = path.split("/")
        found = self._stored.get((plural, namespace if "/namespaces/" in path else None), [])
        return [keep(json.loads(text)) for text in found]

    def get(self, *_, **__):
        return {}

    def follow(self, *_, **__):
        pass

    def synced(self, *_):
        return True

    settled = current = tried = synced


def nodes():
    for i in range(NODES):
        others = {f"example.com/label-{n}": "value" for n in range(15)}
        yield node(f"node-{i}", ZONES[i % 3], labels={REGION: "r", **others})
        yield csinode(f"node-{i}", {EBS: 26})


def member(name, class_name, namespace="default", **spec):
    made = claim(name, namespace=namespace, storageClassName=class_name, **spec)
    made["metadata"]["labels"] = {"app": name.split("-")[1]}
    return made


def bound(i, name, class_name, namespace="default"):
    made = member(name, class_name, namespace, volumeName=f"pv-{i}")
    made["metadata"]["annotations"] = {SELECTED_NODE: f"node-{i % NODES}"}
    reference = {"namespace": namespace, "name": name, "uid": str(i)}
    held = volume(f"pv-{i}", terms=[term(expr(ZONE, "In", ZONES[i // 2 % 3]))], claimRef=reference)
    held["spec"]["storageClassName"], held["status"] = class_name, {"phase": "Bound"}
    return made, held


def many_sets(class_name):
    for i in range(CLAIMS):
        yield from bound(i, f"data-set{i // 5}-{i % 5}", class_name, f"team-{i // 100}" if i >= 100 else "default")


def one_set(class_name):
    for i in range(CLAIMS):
        yield from bound(i, f"{('data', 'logs')[i % 2]}-db-{i // 2}", class_name)


def stock(count):
    return [pooled(f"free-{i}", ZONES[i % 3]) for i in range(count)]


def waiting(count):
    for i in range(count):
        yield member(f"data-db-{i}", "pool", selector={"matchLabels": {ZONE: ZONES[i % 3]}})


def large_volume(*beside):
    terms = [term(expr(HOSTNAME, "In", f"node-{i}"), *beside) for i in range(TERMS)]
    return volume(labels={ZONE: "a", REGION: "r"}, terms=terms)


def cases():
    """A name, the cluster's claims and volumes, and a review that must be answered with a patch."""
    yield f"volume, {TERMS:,} terms: created", [], review(large_volume())
    yield f"volume, {TERMS:,} terms: applied again", [], review(large_volume(), old=large_volume(expr(ZONE, "In", "a")))
    for name, objects, new in (
        ("provisioner, 100 namespaces", many_sets("dynamic"), member("data-set1-5", "dynamic")),
        ("provisioner, one StatefulSet", one_set("dynamic"), member("data-db-5000", "dynamic")),
        ("pool, 100 namespaces", [*many_sets("pool"), *stock(3_000)], member("data-set1-5", "pool")),
        ("pool, one StatefulSet", [*one_set("pool"), *stock(3_000)], member("data-db-5000", "pool")),
        ("pool, empty in two zones", [*many_sets("pool"), *stock(1)], member("data-set0-5", "pool")),
        ("pool, all claims unbound", [*waiting(CLAIMS), *stock(CLAIMS + 3)], member("data-db-10000", "pool")),
    ):
        yield f"claim: {name}", objects, review(new, dryRun=True)


def worker(objects):
    state = Watched()
    with tempfile.NamedTemporaryFile("w") as policy, patch.object(client, "Api"):
        policy.write("zoneSpread: {storageClasses: [dynamic, pool]}")
        policy.flush()
        with patch.object(watch, "ClusterWatch", return_value=state):
            service = Service(Settings(policy=policy.name, in_cluster=True, attach_limits=False))
    service.start()
    state.add([*nodes(), storage_class("dynamic", EBS), storage_class("pool"), *objects])
    return service


def milliseconds(service, body):
    """CPU time, from the review's bytes to the answer's. A worker that waits for the API server answers others."""
    with patch.object(log, "event"):
        started = time.process_time()
        _, reply = service.answer("mutate", body, "")
        spent = (time.process_time() - started) * 1000
    if b'"patch"' not in reply:
        raise SystemExit(f"no patch, so nothing was measured: {reply}")
    return spent


def main():
    print(f"{NODES:,} nodes and {CLAIMS:,} claims; CPU time of {ROUNDS} reviews, the first included\n")
    print(f"| Review | Median ms | Worst ms | At most {BOUND_MS} ms |\n|---|---|---|---|")
    for name, objects, sent in cases():
        service, body = worker(objects), json.dumps(sent).encode()
        gc.collect()
        times = [milliseconds(service, body) for _ in range(ROUNDS)]
        met = "met" if max(times) <= BOUND_MS else "MISSED"
        print(f"| {name} | {median(times):.0f} | {max(times):.0f} | {met} |", flush=True)


if __name__ == "__main__":
    main()
