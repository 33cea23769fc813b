"""Seeded objects whose placement is mostly right and now and then wrong, in every way that we know."""

import random

from tests.support.objects import pod_spec, volume
from webhook.model.sites import PREFERRED, REQUIRED

KINDS = (
    *("Pod", "Pod", "Pod", "PodTemplate", "ReplicationController", "ReplicaSet", "Deployment", "StatefulSet"),
    *("DaemonSet", "Job", "CronJob", "PersistentVolume"),
)
_KEYS = ["app", "tier", "kubernetes.io/hostname", "topology.kubernetes.io/zone", "A_b.c", "x" * 63, "a" * 253 + "/b"]
_BAD_KEYS = ["", "a b", "/a", "a/", "a/b/c", "Up.io/a", "x" * 64, "a" * 254 + "/b", "-a", "a\n", "é", "a..b/c", None]
_VALUES = ["a", "b", "", "7", "007", "A-b_c.d", "x" * 63, "9" * 20, None]
_BAD_VALUES = ["a b", "-1", "a,b", "x" * 64, "a/b", "a\n", "_a", "٣", "{{x}}"]
_NAMES = ["n1", "n-2.example.com", "a" * 253, "0"]
_BAD_NAMES = ["", "N1", "a, b", "a_b", "a" * 254, "a.", "n1\n", None]
_WRONG_TYPES = [True, 5, 1.5, "text", [], ["a"], [1], {}, {"a": "b"}, 2**31, 2**63]


def workload(kind, spec, labels):
    """An object of a built-in kind around a pod spec."""
    template = {"metadata": {"labels": labels}, "spec": spec}
    head = {"kind": kind, "metadata": {"name": "web", "namespace": "default"}}
    if kind == "Pod":
        return {"apiVersion": "v1", **head, "metadata": {**head["metadata"], "labels": labels}, "spec": spec}
    if kind == "PodTemplate":
        return {"apiVersion": "v1", **head, "template": template}
    if kind == "ReplicationController":
        return {"apiVersion": "v1", **head, "spec": {"template": template}}
    if kind in ("Job", "CronJob"):
        job = {"template": {**template, "spec": {**spec, "restartPolicy": "Never"}}}
        outer = job if kind == "Job" else {"schedule": "@daily", "jobTemplate": {"spec": job}}
        return {"apiVersion": "batch/v1", **head, "spec": outer}
    return {"apiVersion": "apps/v1", **head, "spec": {"selector": {"matchLabels": labels}, "template": template}}


class Fuzzer:
    def __init__(self, seed):
        self.random = random.Random(seed)

    def object(self):
        self.faults = self.random.choice([0, 0.01, 0.03, 0.1])
        self.mistypes = self.random.choice([0, 0, 0, 0.02])
        kind = self.random.choice(KINDS)
        if kind == "PersistentVolume":
            source = self.random.choice([None, {"local": {"path": "/mnt"}}])
            affinity = self.some(nodeAffinity=lambda: self.either(self.volume_affinity(), {}))
            return volume(source=source, **affinity)
        placement = self.some(
            nodeSelector=self.label_map,
            affinity=lambda: self.some(
                nodeAffinity=self.node_affinity, podAffinity=self.pod_affinity, podAntiAffinity=self.pod_affinity
            ),
            tolerations=lambda: self.several(self.toleration),
            topologySpreadConstraints=lambda: self.several(self.spread),
        )
        return workload(kind, pod_spec(**placement), {"app": "web"})

    def typed(self, value):
        return self.random.choice(_WRONG_TYPES) if self.random.random() < self.mistypes else value

    def either(self, good, bad):
        return self.typed(bad if self.random.random() < self.faults else good)

    def pick(self, good, bad):
        return self.either(self.random.choice(good), self.random.choice(bad))

    def some(self, chance=0.45, **makers):
        chosen = {key: make for key, make in makers.items() if self.random.random() < chance}
        return {key: None if self.random.random() < 0.05 else self.typed(make()) for key, make in chosen.items()}

    def several(self, make, least=0):
        return [self.either(make(), None) for _ in range(self.random.randint(least, 2))]

    def key(self):
        return self.pick(_KEYS, _BAD_KEYS)

    def value(self):
        return self.pick(_VALUES, _BAD_VALUES)

    def label_map(self):
        return {key: self.value() for key in self.several(self.key) if isinstance(key, str)}

    def requirement(self, operators=("In", "NotIn", "Exists", "DoesNotExist")):
        operator = self.random.choice(operators)
        count = {"In": 2, "NotIn": 1, "Gt": 1, "Lt": 1}.get(operator, 0)
        if self.random.random() < self.faults:
            count = self.random.randint(0, 2)
        values = [self.value() for _ in range(count)]
        operator = self.pick([operator], ["in", "", "Equals", "Gt", None])
        return {"key": self.key(), "operator": operator, "values": self.typed(values or self.random.choice([None, []]))}

    def field(self):
        names = self.either([self.pick(_NAMES, _BAD_NAMES)], self.random.choice([None, [], ["n1", "N2"]]))
        key = self.pick(["metadata.name"], ["metadata.namespace", "", "spec.unschedulable", None])
        return {"key": key, "operator": self.pick(["In", "NotIn"], ["Exists", "Gt", "in", None]), "values": names}

    def node_term(self):
        operators = ("In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt")
        return self.some(
            0.6,
            matchExpressions=lambda: self.several(lambda: self.requirement(operators)),
            matchFields=lambda: self.several(self.field),
        )

    def node_selector(self):
        return self.pick([{"nodeSelectorTerms": self.several(self.node_term, 1)}], [{}, {"nodeSelectorTerms": []}])

    def volume_affinity(self):
        return {"required": self.node_selector()}

    def weighted(self, name, make):
        return self.several(
            lambda: {"weight": self.pick([1, 50, 100], [0, 101, -1, None]), name: self.either(make(), None)}
        )

    def node_affinity(self):
        return self.some(
            0.6, **{REQUIRED: self.node_selector, PREFERRED: lambda: self.weighted("preference", self.node_term)}
        )

    def selector(self):
        return self.some(matchLabels=self.label_map, matchExpressions=lambda: self.several(self.requirement))

    def pod_term(self):
        return {
            "topologyKey": self.key(),
            **self.some(0.9, labelSelector=self.selector),
            **self.some(
                0.25,
                namespaceSelector=self.selector,
                namespaces=lambda: self.several(lambda: self.pick(["a", "a-1"], ["*", "a.b", "A", "", "a" * 64])),
                matchLabelKeys=lambda: self.several(self.key),
                mismatchLabelKeys=lambda: self.several(self.key),
            ),
        }

    def pod_affinity(self):
        makers = {
            REQUIRED: lambda: self.several(self.pod_term),
            PREFERRED: lambda: self.weighted("podAffinityTerm", self.pod_term),
        }
        return self.some(**makers)

    def spread(self):
        def policy():
            return self.pick(["Honor", "Ignore"], ["", "honor"])

        return {
            "maxSkew": self.pick([1, 2**31 - 1], [0, -1, None]),
            "topologyKey": self.pick([*_KEYS, "not a key"], ["", None]),
            "whenUnsatisfiable": self.pick(["DoNotSchedule", "DoNotSchedule", "ScheduleAnyway"], ["", "Never", None]),
            **self.some(0.9, labelSelector=self.selector),
            **self.some(
                0.25,
                minDomains=lambda: self.pick([1, 3], [0, -2]),
                nodeAffinityPolicy=policy,
                nodeTaintsPolicy=policy,
                matchLabelKeys=lambda: self.several(self.key),
            ),
        }

    def toleration(self):
        exists = self.random.random() < 0.5
        effect = self.pick(["", "NoSchedule", "PreferNoSchedule", "NoExecute", None], ["noschedule", "NoAdmit"])
        timed = effect == "NoExecute" or self.random.random() < self.faults
        return {
            "key": self.pick([*_KEYS, ""] if exists else _KEYS, _BAD_KEYS),
            "operator": self.pick(["Exists"] if exists else ["Equal", "", None], ["exists", "Gt", "In"]),
            "value": self.pick(["", None], ["a"]) if exists else self.value(),
            "effect": effect,
            **self.some(0.7 * timed, tolerationSeconds=lambda: self.random.choice([0, -1, 2**40])),
        }
