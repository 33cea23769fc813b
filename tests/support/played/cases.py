"""Seeded small clusters, many of them tight, with workloads, budgets, volumes and quotas."""

import random

from tests.support.explaining import budget, daemon_set, mounting, port, priority_class, stateful_set, wants, with_spec
from tests.support.generated import bound
from tests.support.objects import deployment, expr, namespace, node, pod, repels, term, volume
from webhook.model.labels import CORDON_TAINT, HOSTNAME, ZONE
from webhook.model.sites import REQUIRED

UNREACHABLE = "node.kubernetes.io/unreachable"
PRIORITIES = {"low": -5, "middle": 100, "high": 1000, "polite": 2000}


def priority_classes():
    policies = {"polite": {"preemptionPolicy": "Never"}}
    return [
        priority_class(name, value, **policies.get(name, {})) for name, value in {**PRIORITIES, "lowest": -100}.items()
    ]


class Case:
    """A namespace, and nodes that only its pods select."""

    def __init__(self, seed, nodes=(2, 5)):
        self.name, self.random = f"c{seed}", random.Random(seed)
        zones = self.pick("ab", "ab", "abc")
        self.nodes = [
            node(
                f"{self.name}-n{i}",
                zones[i] if i < len(zones) else self.pick(*zones),
                labels={"case": self.name},
                allocatable={"cpu": self.pick("4", "4", "6", "8")},
            )
            for i in range(self.random.randint(*nodes))
        ]
        for new in self.nodes:
            new["metadata"]["annotations"] = {"volumes.kubernetes.io/controller-managed-attach-detach": "true"}
        self.objects = [namespace(self.name), *self.nodes]

    def pick(self, *options):
        return self.random.choice(options)

    def chance(self, share):
        return self.random.random() < share

    @property
    def zones(self):
        return sorted({node["metadata"]["labels"][ZONE] for node in self.nodes})

    def node_names(self, zone=None):
        return [node["metadata"]["name"] for node in self.nodes if zone in (None, node["metadata"]["labels"][ZONE])]

    def spec(self, app, others=(), cpus=("250m", "500m", "1", "1", "2")):
        """Of a pod, with up to a few constraints, on itself or on `others`."""
        spec = {"nodeSelector": {"case": self.name}, **wants(cpu=self.pick(*cpus))}
        if self.chance(0.1):
            spec["nodeSelector"][ZONE] = self.pick(*self.zones)
        if self.chance(0.08):
            spec["containers"][0]["ports"] = port(self.pick(80, 81))["containers"][0]["ports"]
        if self.chance(0.3):
            spec["affinity"] = repels(self.pick(app, app, app, *others), self.pick(HOSTNAME, HOSTNAME, HOSTNAME, ZONE))
        elif others and self.chance(0.08):
            near = {"labelSelector": {"matchLabels": {"app": self.pick(*others)}}, "topologyKey": ZONE}
            spec["affinity"] = {"podAffinity": {REQUIRED: [near]}}
        if self.chance(0.3):
            spread = {
                "maxSkew": self.pick(1, 1, 2),
                "topologyKey": self.pick(ZONE, ZONE, HOSTNAME),
                "whenUnsatisfiable": "DoNotSchedule",
                "labelSelector": {"matchLabels": {"app": app}},
            }
            spread |= self.pick({}, {}, {"nodeTaintsPolicy": "Honor"}, {"minDomains": 3})
            spec["topologySpreadConstraints"] = [spread]
        return spec

    def workload(self, app, others=()):
        """With its volumes, if it has any. Its pods leave an unreachable node at once, or never."""
        spec, replicas = self.spec(app, others), self.random.randint(1, 4)
        if self.chance(0.25):
            spec["priorityClassName"] = self.pick(*PRIORITIES)
        seconds = {} if self.chance(0.04) else {"tolerationSeconds": 0}
        spec["tolerations"] = [{"key": UNREACHABLE, "operator": "Exists", "effect": "NoExecute", **seconds}]
        if random.Random(f"{self.name} {app}").random() < 0.08:  # drawn apart, so that it changes no other choice
            spec["tolerations"].append({"key": CORDON_TAINT, "operator": "Exists"})
        spec["terminationGracePeriodSeconds"] = 1
        kind = self.pick(*["Deployment"] * 12, *["StatefulSet"] * 5, "DaemonSet", "Pod")
        if kind == "StatefulSet":
            return self._stateful_set(app, replicas, spec)
        if kind == "DaemonSet":
            return [daemon_set(app, namespace=self.name, nodeSelector={"case": self.name}, **wants(cpu="250m"))]
        if kind == "Pod":
            return [pod(app, namespace=self.name, **spec)]
        if self.chance(0.15):  # a disk that attaches to one node at a time
            disk = bound(app, volume(f"{self.name}-{app}"), self.name)
            return [
                *disk,
                deployment(app, namespace=self.name, replicas=self.pick(1, 1, 1, 2), **spec, **mounting(app)),
            ]
        return [deployment(app, namespace=self.name, replicas=replicas, **spec)]

    def _stateful_set(self, app, replicas, spec):
        has_disks, objects = self.chance(0.7), []
        for i in range(replicas * has_disks):
            where = self.pick(
                *[expr(ZONE, "In", zone) for zone in self.zones] * 3, expr(HOSTNAME, "In", *self.node_names()[:1])
            )
            objects += bound(f"data-{app}-{i}", volume(f"{self.name}-{app}-{i}", terms=[term(where)]), self.name)
        members = stateful_set(
            app, namespace=self.name, replicas=replicas, storage_class="" if has_disks else None, **spec
        )
        return [*objects, with_spec(members, podManagementPolicy=self.pick("Parallel", "OrderedReady"))]

    def budget(self, name, apps):
        selected = self.random.sample(apps, min(len(apps), self.pick(1, 1, 1, 2)))
        spec = self.pick(
            {"maxUnavailable": self.pick(0, 1, 1, 1, 1, 2, "10%", "34%", "50%")},
            {"maxUnavailable": 1},
            {"minAvailable": self.pick(0, 1, 1, 2, 3, "34%", "50%", "67%")},
        )
        if self.chance(0.2):
            spec["unhealthyPodEvictionPolicy"] = "AlwaysAllow"
        selector = {} if self.chance(0.05) else {"matchExpressions": [expr("app", "In", *selected)]}
        return budget(name, selector, self.name, **spec)
