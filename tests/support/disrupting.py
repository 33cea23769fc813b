"""Small clusters for the commands that play drains and outages."""

from tests.support.checking import budget
from tests.support.explaining import cluster_of, nodes_in, running, wants
from tests.support.objects import deployment
from webhook.manifests.snapshot import snapshot_lines
from webhook.model.labels import ZONE

READY = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}


def deployed(name, *hosts, cpu="1", **spec):
    """A Deployment, and a ready pod of it on each host."""
    workload = deployment(name, replicas=len(hosts), **wants(cpu=cpu), **spec)
    return [workload, *({**pod, "status": READY} for pod in running(workload, *hosts))]


def snapshot(objects, **known):
    return "".join(snapshot_lines(cluster_of(objects, **known)))


def many_held(number):
    """Each node has a workload of its own, whose budget holds it."""
    objects = nodes_in("abc"[i % 3] for i in range(number))
    for i in range(1, number + 1):
        objects += [*deployed(f"app{i}", f"n{i}"), budget(f"app{i}", app=f"app{i}", maxUnavailable=0)]
    return objects


def two_zones_harmed():
    """Zone b's three nodes take one workload down, and zone c's one node takes five."""
    objects = [*nodes_in("abbbc"), *deployed("batch", "n2", "n3", "n4", nodeSelector={ZONE: "b"})]
    return objects + [obj for i in range(5) for obj in deployed(f"app{i}", "n5", nodeSelector={ZONE: "c"})]


# n1's pods both fit only if the small one leaves n2 to the large one.
TIGHT = [
    *nodes_in("abc"),
    *deployed("large", "n1", cpu="4"),
    *deployed("small", "n1", cpu="2"),
    *deployed("half", "n2", cpu="4"),
    *deployed("most", "n3", cpu="6"),
]
# No node has room for one more pod.
FULL = [*nodes_in("abc"), *deployed("web", "n1", "n1", "n2", "n2", "n3", "n3", cpu="3"), budget(maxUnavailable=1)]
