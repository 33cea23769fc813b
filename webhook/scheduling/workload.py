"""A workload: how many pods it wants, what they look like, and which running pods are its own."""

import zlib
from collections.abc import Iterator
from typing import Any

from webhook.model.kinds import BUILTIN, group_kind
from webhook.model.paths import Obj, Path, dig, mapping, sequence, show, text
from webhook.model.selectors import Selector, parse_label_map, parse_label_selector
from webhook.scheduling.claims import Claims, Member
from webhook.scheduling.faults import Refused
from webhook.scheduling.load import PODS
from webhook.scheduling.nodes import labels_of
from webhook.scheduling.pod import Check, Doubt, Pod
from webhook.scheduling.residents import ENDED, Resident, controller_of
from webhook.scheduling.scene import Scene
from webhook.scheduling.terms import PodTerm

KINDS = frozenset(key for key in BUILTIN if key[1] not in ("PodTemplate", "PersistentVolume"))
TEMPLATE_HASH = "pod-template-hash"
MOST_REPLICAS = 150_000  # as many pods as Kubernetes supports in a cluster
_PER_POD_LABELS = (
    "statefulset.kubernetes.io/pod-name",
    "apps.kubernetes.io/pod-index",
    "batch.kubernetes.io/job-completion-index",
)


class Workload:
    """Building one checks nothing. `pod` and `replicas` raise Refused."""

    def __init__(self, obj: Obj, namespace: str) -> None:
        self.obj, self.kind = obj, text(obj.get("kind"))
        self.metadata = mapping(obj.get("metadata"))
        self.name = text(self.metadata.get("name")) or text(self.metadata.get("generateName"))
        self.namespace = text(self.metadata.get("namespace")) or namespace
        self.title = f"{self.kind}/{self.name}"
        self.path: tuple[str, ...] = BUILTIN[group_kind(obj)].locations[0].path
        self.spec_path = self.path[:-2] or self.path  # where its counts are
        self.spec = mapping(dig(obj, *self.spec_path))
        self.template = mapping(dig(obj, *self.path[:-1]))
        self.stored = self.kind == "Pod" and "uid" in self.metadata

    @property
    def count_path(self) -> Path:
        return (*self.spec_path, "parallelism" if self.kind in ("Job", "CronJob") else "replicas")

    @property
    def ended(self) -> bool:
        conditions = sequence(dig(self.obj, "status", "conditions"))
        over = any(dig(c, "type") in ("Complete", "Failed") and c.get("status") == "True" for c in conditions)
        return (self.kind == "Job" and over) or (self.kind == "Pod" and dig(self.obj, "status", "phase") in ENDED)

    @property
    def stays(self) -> bool:
        """Whether its pods come at once, so that later workloads must count them."""
        return self.kind != "CronJob" and self.spec.get("suspend") is not True

    def replicas(self) -> int:
        """Not for a DaemonSet."""
        if self.ended or self.kind == "Pod":
            return int(not self.ended)
        count = self._number(self.count_path, 1)
        if self.kind in ("Job", "CronJob"):
            count = min(count, self._number((*self.spec_path, "completions"), count))
        return count

    def labels(self, revision: str = "next") -> dict[str, str]:
        """With those that the controller adds."""
        try:
            labels = labels_of(self.template.get("metadata"))
        except Refused as fault:
            raise Refused((*self.path[:-1], *fault.path), fault.message) from None
        mark = f"{revision}-{zlib.crc32(self.title.encode(errors='replace')):08x}"
        if self.kind == "Deployment":
            return {**labels, TEMPLATE_HASH: mark}
        if self.kind in ("Job", "CronJob") and self.spec.get("manualSelector") is not True:
            added = {"job-name": self.name if self.kind == "Job" else mark, "controller-uid": mark}
            return {**added, **{f"batch.kubernetes.io/{key}": value for key, value in added.items()}, **labels}
        if self.kind == "StatefulSet":
            first = self._names(1)[0]
            labels = {**labels, _PER_POD_LABELS[0]: first, _PER_POD_LABELS[1]: first.rpartition("-")[2]}
        return {**labels, "controller-revision-hash": mark} if self.kind in ("StatefulSet", "DaemonSet") else labels

    def pod(self, scene: Scene, revision: str = "next") -> Pod:
        spec = self.template.get("spec")
        if not isinstance(spec, dict):
            raise Refused(self.path, "is missing, or is not a mapping", ruled=True)
        daemon = self.kind == "DaemonSet"
        pod = Pod(scene, self.namespace, self.labels(revision), spec, self.path, stored=self.stored, daemon=daemon)
        if not daemon and self.replicas() > 1:
            pod.doubts += self._per_pod_doubts(pod)
        if not daemon and self.replicas() > MOST_REPLICAS:
            pod.doubts.append(Doubt(self.count_path, f"only the first {MOST_REPLICAS:,} replicas were placed"))
        return pod

    def members(self, scene: Scene, pod: Pod, suffix: str = "") -> list[Member]:
        claims, nodes = Claims(scene, pod), scene.nodes
        if self.kind == "DaemonSet":
            members = []
            for host in sorted(nodes.each(pod.mask), key=lambda host: host.name):
                members.append(claims.member(f"{self.name}-{host.name}{suffix}", {}))
                members[-1].require(Check("daemon", (*self.spec_path,), host.bit, host.name))
            return members
        templates = self._claim_templates()
        count = self.replicas()
        if count > 1000:  # one more than the nodes can hold says all there is to say
            count = min(count, MOST_REPLICAS, sum(host.capacity(PODS) // 1000 for host in nodes.each(nodes.all)) + 1)
        members = []
        for position, name in enumerate(self._names(count)):
            if position % 128 == 0:
                scene.tick()
            members.append(claims.member(name + suffix, templates))
        return members

    def next_member(self, scene: Scene, pod: Pod) -> Member:
        """One new pod. For a StatefulSet, that is the first member that is not running."""
        names = self._names(max(1, min(self.replicas(), MOST_REPLICAS)) if self.kind == "StatefulSet" else 1)
        absent = (name for name in names if (self.namespace, name) not in scene.index.pods.stored)
        return Claims(scene, pod).member(next(absent, names[0]), self._claim_templates())

    def own(self, scene: Scene) -> list[Resident]:
        """The pods that these replicas replace."""
        if self.kind == "Pod":
            stored = scene.index.pods.stored.get((self.namespace, self.name))
            found = [stored] if stored and stored.host.bit else []
        else:
            term = PodTerm(self._selector(), frozenset({self.namespace}), None, "")
            found = [r for r in scene.selected(term) if not r.planned and self._owns(scene, r)]
        found += scene.plans.get((self.namespace, self.title), ())
        return sorted(found, key=lambda resident: (resident.host.name, resident.name))

    def _names(self, count: int) -> list[str]:
        if self.kind == "Pod":
            return [self.name] * count
        if self.kind != "StatefulSet":
            return [f"{self.name}-new-{i}" for i in range(count)]
        start = self._number(("spec", "ordinals", "start"), 0)
        return [f"{self.name}-{i}" for i in range(start, start + count)]

    def _claim_templates(self) -> dict[str, tuple[Path, Obj]]:
        found = sequence(self.spec.get("volumeClaimTemplates")) if self.kind == "StatefulSet" else []
        return {
            text(dig(template, "metadata", "name")): (("spec", "volumeClaimTemplates", i), mapping(template))
            for i, template in enumerate(found)
        }

    def _number(self, path: Any, default: int) -> int:
        value = dig(self.obj, *path)
        if value is None:
            return default
        if type(value) is not int or not 0 <= value < 2**31:
            raise Refused(path, f"must be a whole number that is not negative, not {show(value)}")
        return value

    def _selector(self) -> Selector | None:
        written = self.spec.get("selector")
        if self.kind in ("Job", "CronJob") or not written:  # a Job's own selector names a uid
            return parse_label_map(dig(self.template, "metadata", "labels"))
        return parse_label_map(written) if self.kind == "ReplicationController" else parse_label_selector(written)

    def _owns(self, scene: Scene, resident: Resident) -> bool:
        owner = controller_of(resident.metadata)
        if owner is None:  # an orphan, or a snapshot written by hand
            return self.kind in ("ReplicaSet", "ReplicationController") or resident.name.startswith(f"{self.name}-")
        if (self.kind, owner[0]) not in (("Deployment", "ReplicaSet"), ("CronJob", "Job")):
            return owner == (self.kind, self.name)
        above = controller_of(dig(scene.cluster.get(*owner, self.namespace), "metadata"))
        return above == (self.kind, self.name) if above else owner[1].rpartition("-")[0] == self.name

    def _per_pod_doubts(self, pod: Pod) -> Iterator[Doubt]:
        terms = [*pod.terms.affinity, *pod.terms.anti, *(spread.term for spread in pod.spreads)]
        for key in _PER_POD_LABELS if self.kind == "StatefulSet" else ():
            if any(r.key == key for term in terms for r in term.selector or ()):
                yield Doubt(
                    self.path, f"a selector reads {key}, which differs for each pod; that is not modelled", True
                )
