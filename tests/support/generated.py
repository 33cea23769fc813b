"""Seeded clusters and pods that exercise every scheduler filter. All of it is valid, and has no defaults applied."""

import random

from tests.support.objects import claim, expr, namespace, node, pod, volume
from webhook.model.labels import BETA_REGION, BETA_ZONE, HOSTNAME, NAMESPACE_NAME, REGION, ZONE
from webhook.model.sites import PREFERRED, REQUIRED

NAMESPACES = {"shop": {"team": "a", "tier": "prod"}, "blog": {"team": "b"}, "lab": {"team": "a"}, "limited": {}}
ZONES, APPS, GPU = ("a", "b", "c"), ("web", "db", "cache", "api", "queue"), "example.com/gpu"
EBS, EBS_ZONE, CSI = "ebs.csi.aws.com", "topology.ebs.csi.aws.com/zone", "disk.example.com"
TAINTS = [
    {"key": "dedicated", "value": "batch", "effect": "NoSchedule"},
    {"key": "dedicated", "value": "db", "effect": "NoExecute"},
    {"key": "spot", "effect": "NoSchedule"},
    {"key": "slow", "effect": "PreferNoSchedule"},
    {"key": "node.kubernetes.io/unreachable", "effect": "NoExecute"},
]
STORAGE = "storage.k8s.io/v1"


def named(api_version, kind, name, space=None, **fields):
    metadata = {"name": name, **({"namespace": space} if space else {}), **fields.pop("metadata", {})}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def storage_class(name, provisioner=CSI, mode="WaitForFirstConsumer", zones=(), **fields):
    if zones:
        fields["allowedTopologies"] = [{"matchLabelExpressions": [{"key": ZONE, "values": list(zones)}]}]
    return named(STORAGE, "StorageClass", name, provisioner=provisioner, volumeBindingMode=mode, **fields)


def csi_node(name, limits, **fields):
    drivers = [{"name": driver, "nodeID": name, "allocatable": {"count": n}} for driver, n in limits.items()]
    return named(STORAGE, "CSINode", name, spec={"drivers": drivers}, **fields)


def bound(name, disk, space="default", **spec):
    """A claim and its volume, as the volume controller leaves them."""
    entry = claim(name, namespace=space, volumeName=disk["metadata"]["name"], storageClassName="", **spec)
    entry["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
    disk["spec"]["claimRef"] = {"namespace": space, "name": name}
    return [{**disk, "status": {"phase": "Bound"}}, entry]


def fixtures():
    """What every generated cluster has."""
    limits = [{"type": "Container", "defaultRequest": {"cpu": "700m"}, "default": {"memory": "1Gi", "cpu": "8"}}]
    default = {"annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}
    scheduling = {"nodeSelector": {"disk": "ssd"}, "tolerations": [{"key": "spot", "operator": "Exists"}]}
    return [
        *(namespace(name, labels) for name, labels in NAMESPACES.items()),
        named("v1", "LimitRange", "defaults", "limited", spec={"limits": limits}),
        named(
            *("node.k8s.io/v1", "RuntimeClass", "sandbox"),
            handler="sandbox",
            overhead={"podFixed": {"cpu": "600m", "memory": "500Mi"}},
            scheduling=scheduling,
        ),
        storage_class("anywhere", metadata=default),
        storage_class("zonal", zones=("a", "c")),
        storage_class("in-tree", "kubernetes.io/aws-ebs"),
        storage_class("at-once", mode="Immediate"),
        storage_class("local", "kubernetes.io/no-provisioner"),
        storage_class("tracked", "tracked.example.com"),
        named(STORAGE, "CSIDriver", "tracked.example.com", spec={"storageCapacity": True}),
        *(
            named(
                *(STORAGE, "CSIStorageCapacity", zone, "shop"),
                storageClassName="tracked",
                nodeTopology={"matchLabels": {ZONE: zone}},
                capacity=size,
            )
            for zone, size in (("a", "2Gi"), ("b", "20Gi"))
        ),
    ]


class Generator(random.Random):
    def chance(self, probability):
        return self.random() < probability

    def some(self, items, most=2):
        return self.sample(list(items), self.randint(1, most))

    def maybe(self, **options):
        """Each option is a probability and a function that makes the value."""
        return {key: make() for key, (probability, make) in options.items() if self.chance(probability)}

    def cluster(self):
        self.nodes = [f"n{i}" for i in range(self.randint(6, 18))]
        self.claims = {space: [] for space in NAMESPACES}
        objects = [self.node(name) for name in self.nodes]
        for name in self.nodes:
            migrated = {"annotations": {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}}
            limits = {driver: self.randint(0, 3) for driver in self.some((CSI, EBS))}
            objects += [csi_node(name, limits, metadata=migrated if self.chance(0.6) else {})] * self.chance(0.8)
        for i in range(45):
            objects += self.claim(f"claim-{i}")
        objects += [self.free_volume(f"free-{i}") for i in range(12)]
        disks = [obj["metadata"]["name"] for obj in objects if obj["kind"] == "PersistentVolume"]
        for i, disk in enumerate(self.sample(disks, 6)):
            spec = {"attacher": CSI, "nodeName": self.choice(self.nodes), "source": {"persistentVolumeName": disk}}
            objects.append(named(STORAGE, "VolumeAttachment", f"attachment-{i}", spec=spec))
        return objects + [self.resident(f"old-{i}") for i in range(len(self.nodes) * 3)]

    def node(self, name):
        zone = self.choice(ZONES)
        labels = self.maybe(
            **{ZONE: (0.85, lambda: zone), BETA_ZONE: (0.25, lambda: self.choice((zone, "b")))},
            **{REGION: (0.8, lambda: self.choice(("r1", "r1", "r2"))), EBS_ZONE: (0.6, lambda: zone)},
            disk=(0.7, lambda: self.choice(("ssd", "hdd"))),
            cores=(0.7, lambda: self.choice(("2", "08", "16", "many"))),
            rack=(0.75, lambda: self.choice(("r1", "r2", "r3", "r4", ""))),
        )
        room = {
            "cpu": self.choice(("2", "3500m", "8")),
            "memory": self.choice(("4Gi", "6e9", "16000M")),
            "pods": self.choice(("4", "110", "110", "110")),
            **self.maybe(**{GPU: (0.4, lambda: "2"), "ephemeral-storage": (0.8, lambda: "10Gi")}),
            **self.maybe(**{"hugepages-2Mi": (0.4, lambda: "64Mi")}),
        }
        spec = self.maybe(unschedulable=(0.1, lambda: True), taints=(0.25, lambda: self.some(TAINTS)))
        return node(name, labels=labels, allocatable=room, **spec)

    def claim(self, name):
        space, size = self.choice(list(NAMESPACES)), {"requests": {"storage": self.choice(("1Gi", "5Gi"))}}
        self.claims[space].append(name)
        modes = [self.choice(("ReadWriteOnce",) * 4 + ("ReadWriteOncePod", "ReadWriteMany"))]
        if self.chance(0.55):
            disk, entry = bound(name, self.bound_volume(f"for-{name}"), space, accessModes=modes)
            if self.chance(0.05):
                del entry["metadata"]["annotations"]
            return [entry] if self.chance(0.04) else [disk, entry]
        classes = ("local", "local", "local", "zonal", "in-tree", "at-once", "tracked", "missing", "")
        spec = self.maybe(
            storageClassName=(0.9, lambda: self.choice(classes)),
            selector=(0.15, lambda: {"matchLabels": {"fast": "yes"}}),
            volumeMode=(0.1, lambda: "Block"),
        )
        entry = claim(name, namespace=space, accessModes=modes, resources=size, **spec)
        if self.chance(0.1):
            entry["metadata"]["annotations"] = {"volume.kubernetes.io/selected-node": self.choice(self.nodes)}
        if spec.get("storageClassName") == "local" and self.chance(0.25):
            disk = self.free_volume(f"for-{name}")
            disk["spec"]["claimRef"] = {"namespace": space, "name": name}
            return [disk, entry]
        return [entry]

    def bound_volume(self, name):
        zones = {key: (0.2, lambda: "__".join(self.some(ZONES))) for key in (ZONE, BETA_ZONE)}
        labels = self.maybe(**zones, **{BETA_REGION: (0.1, lambda: "r1")})
        source = self.choice(
            [
                {"csi": {"driver": CSI, "volumeHandle": name}},
                {"csi": {"driver": EBS, "volumeHandle": f"vol-{self.randrange(4)}"}},
                {"awsElasticBlockStore": {"volumeID": f"aws://a/vol-{self.randrange(8)}"}},
                {"nfs": {"server": "nfs", "path": "/"}},
            ]
        )
        zonal = [{"matchExpressions": [expr(self.choice((ZONE, BETA_ZONE, EBS_ZONE)), "In", *self.some(ZONES))]}]
        terms = self.choice([None, zonal, zonal, [self.node_term() for _ in range(self.randint(1, 2))]])
        return volume(name, labels=labels, terms=terms, source=source)

    def free_volume(self, name):
        place = self.choice([expr(HOSTNAME, "In", self.choice(self.nodes)), expr(ZONE, "In", self.choice(ZONES))])
        disk = volume(
            name,
            labels=self.maybe(fast=(0.4, lambda: "yes")),
            terms=[{"matchExpressions": [place]}],
            source={"local": {"path": "/disk"}},
            storageClassName=self.choice(("local", "local", "local", "zonal")),
            capacity={"storage": f"{self.randint(1000, 9000)}Mi"},
            accessModes=["ReadWriteOnce", *["ReadWriteMany"] * self.chance(0.3)],
            **self.maybe(volumeMode=(0.15, lambda: "Block")),
        )
        return {**disk, "status": {"phase": "Available" if self.chance(0.9) else "Released"}}

    def resident(self, name):
        entry = self.pod(name, busy=0.5, nodeName=self.choice(self.nodes))
        entry["spec"].pop("runtimeClassName", None)
        if self.chance(0.08):
            entry["status"] = {"phase": self.choice(("Succeeded", "Failed"))}
        elif self.chance(0.1):
            held = {"requests": {"cpu": "1500m"}}
            state = {"name": "c0", "image": "app", "imageID": "", "ready": True, "restartCount": 0, "resources": held}
            entry["status"] = {"phase": "Running", "containerStatuses": [state]}
        elif self.chance(0.1):
            entry["metadata"]["finalizers"] = ["example.com/hold"]  # for the test to leave it terminating
        return entry

    def pod(self, name, busy=1.0, **fixed):
        space = self.choice(("shop", "shop", "shop", "blog", "lab", "limited"))
        labels = {"app": self.choice(APPS), **self.maybe(track=(0.6, lambda: self.choice(("blue", "green"))))}
        options = {
            "nodeSelector": (
                0.1,
                lambda: dict(self.some([("disk", "ssd"), (ZONE, "a"), ("rack", ""), (REGION, "r1")])),
            ),
            "tolerations": (0.5, lambda: [self.toleration() for _ in range(self.randint(1, 3))]),
            "affinity": (0.65, self.affinity),
            "topologySpreadConstraints": (0.3, lambda: list(map(self.spread, self.some((ZONE, HOSTNAME, "rack"))))),
            "volumes": (0.35 / busy**2, lambda: self.volumes(space)),
            "initContainers": (0.25, lambda: [self.container(f"i{i}", init=True) for i in range(self.randint(1, 3))]),
            "runtimeClassName": (0.04, lambda: "sandbox"),
        }
        spec = self.maybe(**{key: (probability * busy, make) for key, (probability, make) in options.items()})
        spec["containers"] = [self.container(f"c{i}", busy=busy) for i in range(self.randint(1, 2))]
        if self.chance(0.04):
            spec["hostNetwork"] = True
            for container in spec["containers"] + spec.get("initContainers", []):
                container.pop("ports", None)
            spec["containers"][0]["ports"] = [{"containerPort": self.choice((80, 53))}]
        elif space != "limited" and self.chance(0.05):
            spec["resources"] = self.choice(({"requests": {"cpu": "3"}}, {"limits": {"memory": "5Gi"}}))
            for container in spec["containers"] + spec.get("initContainers", []):
                container["resources"] = self.choice(({}, {"requests": {"memory": "100Mi"}}))
        return pod(name, namespace=space, labels=labels, **spec, **fixed)

    def unrelated_pod(self, name):
        """Only what is on a node bears on it there, and it bears on no other node."""
        entry = self.pod(name)
        for field in ("affinity", "topologySpreadConstraints"):
            entry["spec"].pop(field, None)
        return entry

    def choosy_pod(self, name):
        """Many nodes pass for it, and it has opinions about them."""

        def weighted(key, make):
            return {PREFERRED: [{"weight": self.randint(1, 100), key: make()} for _ in range(self.randint(0, 3))]}

        affinity = {
            "nodeAffinity": weighted("preference", self.node_term),
            "podAffinity": weighted("podAffinityTerm", self.pod_term),
            "podAntiAffinity": weighted("podAffinityTerm", self.pod_term),
        }
        if self.chance(0.4):
            affinity["podAffinity"][REQUIRED] = [self.pod_term()]
        labels = {"app": self.choice(("new", "new", *APPS)), "track": self.choice(("blue", "green"))}
        space = self.choice(("shop", "shop", "blog", "lab"))
        return pod(name, namespace=space, labels=labels, affinity=affinity, tolerations=[{"operator": "Exists"}])

    def container(self, name, *, init=False, busy=1.0):
        sizes = {"cpu": ("100m", 0.25, "0.5", 1, "1500m", "0"), "memory": ("64Mi", "1e8", "0.9Gi", 500000000)}
        wanted = self.maybe(**{r: (0.5 * busy, lambda r=r: self.choice(sizes[r])) for r in sizes})
        wanted |= self.maybe(**{"ephemeral-storage": (0.05, lambda: "4Gi")})
        resources = {self.choice(("requests", "requests", "limits")): wanted}
        if self.chance(0.06):
            extra = self.choice([{GPU: 1}, {"hugepages-2Mi": "40Mi"}] if "cpu" in wanted else [{GPU: "2"}])
            resources["limits"] = {**resources.get("limits", {}), **extra}
        container = {"name": name, "image": "app", "resources": resources}
        if name in ("c0", "i1") and self.chance(0.2):
            port = {"containerPort": 80, "hostPort": self.choice((80, 53))}
            addresses = ("0.0.0.0", "10.0.0.1", "10.0.0.2")
            port |= self.maybe(protocol=(0.3, lambda: "UDP"), hostIP=(0.4, lambda: self.choice(addresses)))
            container["ports"] = [port]
        return container | self.maybe(restartPolicy=(0.4 * init, lambda: "Always"))

    def toleration(self):
        taint = self.choice([*TAINTS, {"key": "node.kubernetes.io/unschedulable", "effect": "NoSchedule"}])
        effect = self.maybe(effect=(0.5, lambda: taint["effect"]))
        by_key, by_value = {"key": taint["key"], "operator": "Exists"}, {"key": taint["key"], "value": "batch"}
        return self.choice([dict(taint), by_key | effect, by_value | effect, {"operator": "Exists"} | effect])

    def volumes(self, space):
        def one():
            return self.choices(
                [
                    {"persistentVolumeClaim": {"claimName": self.choice(self.claims[space] or ["none"])}},
                    {"persistentVolumeClaim": {"claimName": "none"}},
                    {"awsElasticBlockStore": {"volumeID": f"vol-{self.randrange(4)}", "readOnly": self.chance(0.5)}},
                    {"gcePersistentDisk": {"pdName": f"pd-{self.randrange(2)}", "readOnly": self.chance(0.5)}},
                    {"emptyDir": {}},
                ],
                (30, 0.5, 3, 3, 2),
            )[0]

        return [{"name": f"v{i}", **one()} for i in range(self.choice((1, 1, 2)))]

    def affinity(self):
        def weighted(key, make):
            return lambda: [{"weight": self.randint(1, 100), key: make()} for _ in range(self.randint(1, 2))]

        def pod_terms(probability):
            required = (probability, lambda: [self.pod_term() for _ in range(self.choice((1, 1, 2)))])
            return lambda: self.maybe(
                **{REQUIRED: required, PREFERRED: (0.5, weighted("podAffinityTerm", self.pod_term))}
            )

        required = (0.7, lambda: {"nodeSelectorTerms": [self.node_term(0.1) for _ in range(self.randint(1, 3))]})
        preferred = (0.5, weighted("preference", self.node_term))
        return self.maybe(
            nodeAffinity=(0.45, lambda: self.maybe(**{REQUIRED: required, PREFERRED: preferred})),
            podAffinity=(0.45, pod_terms(0.6)),
            podAntiAffinity=(0.5, pod_terms(0.7)),
        )

    def node_term(self, unparsable=0.0):
        def requirement():
            return self.choice(
                [
                    expr(ZONE, self.choice(("In", "NotIn")), *self.some(ZONES)),
                    expr("disk", self.choice(("In", "NotIn")), "ssd"),
                    expr(self.choice(("rack", BETA_ZONE)), self.choice(("Exists", "DoesNotExist"))),
                    expr("cores", self.choice(("Gt", "Lt")), "x" if self.chance(unparsable) else self.choice("289")),
                ]
            )

        return self.maybe(
            matchExpressions=(0.85, lambda: [requirement() for _ in range(self.choice((1, 1, 2)))]),
            matchFields=(0.2, lambda: [expr("metadata.name", self.choice(("In", "NotIn")), self.choice(self.nodes))]),
        )

    def selector(self):
        if self.chance(0.05):
            return self.choice(({}, {"labelSelector": {}}))
        by_expression = [expr("app", self.choice(("In", "NotIn")), *self.some(APPS, 3)), expr("app", "Exists")]
        selector = self.choice(
            [{"matchLabels": {"app": self.choice((*APPS, "new"))}}] * 2
            + [{"matchExpressions": [self.choice(by_expression)]}]
        )
        return {"labelSelector": selector, **self.maybe(matchLabelKeys=(0.25, lambda: ["track"]))}

    def pod_term(self):
        term = {"topologyKey": self.choice((HOSTNAME, HOSTNAME, ZONE, "rack")), **self.selector()}
        if "matchLabelKeys" in term and self.chance(0.4):
            term["mismatchLabelKeys"] = term.pop("matchLabelKeys")
        scopes = [
            {},
            {"matchLabels": {"team": "a"}},
            {"matchLabels": {NAMESPACE_NAME: "blog"}},
            {"matchExpressions": [expr("tier", "DoesNotExist")]},
        ]
        return term | self.maybe(
            namespaces=(0.2, lambda: self.sample(list(NAMESPACES), self.randint(0, 2))),
            namespaceSelector=(0.25, lambda: self.choice(scopes)),
        )

    def spread(self, key):
        hard = self.chance(0.9)
        return {
            "topologyKey": key,
            "maxSkew": self.choice((1, 1, 2)),
            "whenUnsatisfiable": "DoNotSchedule" if hard else "ScheduleAnyway",
            **self.selector(),
            **self.maybe(
                minDomains=(0.25 * hard, lambda: self.randint(1, 5)),
                nodeAffinityPolicy=(0.4, lambda: self.choice(("Honor", "Ignore"))),
                nodeTaintsPolicy=(0.4, lambda: self.choice(("Honor", "Ignore"))),
            ),
        }
