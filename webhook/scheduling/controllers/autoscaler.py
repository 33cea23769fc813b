"""Reads HorizontalPodAutoscalers and KEDA's kinds, and works out how many replicas a workload will really have."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from webhook.model.paths import Obj, dig, mapping, show, text, value_at
from webhook.model.products import keda
from webhook.model.selectors import parse_int
from webhook.scheduling.controllers.ownership import WorkloadKey
from webhook.scheduling.controllers.workload import Workload
from webhook.scheduling.state.cluster_state import ClusterState

KIND = "HorizontalPodAutoscaler"


class Autoscaler(NamedTuple):
    """Holds the bounds of a workload's replicas, or of a ScaledJob's pods. An autoscaler heeds no room or quota."""

    kind: str
    name: str
    least: int  # 0 if it may scale to zero
    most: int
    scales_from_zero: bool = False  # an ordinary HPA leaves a workload alone that has no replicas
    is_paused: bool = False  # it leaves any count alone
    scales_out: bool = True  # If this is false, it only keeps the workload at its minimum.

    def __str__(self) -> str:
        return f"{self.kind} {show(self.name)}"

    def settled(self, count: int) -> int:
        """Returns how many replicas a workload that now has `count` will have whenever it has any work."""
        if self.is_paused or not (count or self.scales_from_zero):
            return count
        return min(max(count, self.least, 1), self.most)

    def peak(self, count: int) -> int:
        """Returns the most replicas that a workload which now has `count` can reach."""
        settled = self.settled(count)
        return self.most if settled and self.scales_out and not self.is_paused else settled


def autoscalers(state: ClusterState) -> dict[WorkloadKey, Autoscaler]:
    """Returns the bounds of every autoscaled workload, whether the autoscaler is the cluster's or the input's.

    `peak` of each gives its replicas at the peak. A ScaledJob is its own workload. A target need not exist.
    """
    namespaces = {name for kind in (KIND, keda.SCALED_OBJECT, keda.SCALED_JOB) for name in state.namespaces_of(kind)}
    return {key: found for namespace in sorted(namespaces) for key, found in _in_namespace(state, namespace).items()}


def autoscaler_of(state: ClusterState, workload: Workload) -> Autoscaler | None:
    is_scaled = workload.is_scalable or workload.kind == keda.SCALED_JOB
    return autoscaler_for(state, workload.namespace, workload.kind, workload.name) if is_scaled else None


def autoscaler_for(state: ClusterState, namespace: str, kind: str, name: str) -> Autoscaler | None:
    return _in_namespace(state, namespace).get(WorkloadKey(namespace, kind, name))


def as_it_will_scale(state: ClusterState, workload: Workload) -> Workload:
    """Returns the workload with the count that it will really have.

    Without `replicas` it keeps its live count, and an autoscaler then brings the count within its bounds.
    """
    if not workload.is_scalable:
        return workload
    count, source = workload.replicas(), ""
    unset = value_at(workload.obj, workload.count_path) is None
    if unset and (live := _live_count(state, workload)) is not None:
        count, source = live, f"It sets no replicas, so it keeps the {live:,} that it has."
    autoscaler = autoscaler_of(state, workload)
    if autoscaler and (note := scaling_note(autoscaler, count)):
        count, source = autoscaler.settled(count), note
    if not autoscaler and not source and (unset or not count) and not state.listed(KIND, workload.namespace):
        assumed = "It sets no replicas, so one is assumed." if unset else "An autoscaler could scale it up from zero."
        source = f"{assumed} The snapshot does not list the kind HorizontalPodAutoscaler."
    return workload.scaled_to(count, source) if source else workload


def scaling_note(autoscaler: Autoscaler, count: int) -> str:
    """Returns what the autoscaler does to a workload with so many replicas, if that needs saying."""
    settled = autoscaler.settled(count)
    if autoscaler.is_paused:
        return f"{autoscaler} is paused, so it keeps its count of {count:,}."
    if settled == count:
        return "" if count else f"{autoscaler} leaves it at zero replicas."
    if autoscaler.least == autoscaler.most:
        return f"{autoscaler} holds it at {settled:,}."
    if not count:
        return f"It has no replicas, and {autoscaler} scales it up from zero to at least {settled:,}."
    return f"{autoscaler} brings it to its {'minimum' if count < settled else 'maximum'} of {settled:,}."


def of_scaled_job(obj: Obj) -> Autoscaler:
    """Returns a ScaledJob's bounds in pods. KEDA counts Jobs, and each Job may run several pods at once."""
    job = dig(obj, "spec", "jobTargetRef")
    parallelism = _count(dig(job, "parallelism"), 1)
    pods = min(parallelism, _count(dig(job, "completions"), parallelism))
    least = _count(dig(obj, "spec", "minReplicaCount"), 0)
    most = _count(dig(obj, "spec", "maxReplicaCount"), keda.DEFAULT_MAX_REPLICAS)
    name, is_paused = text(dig(obj, "metadata", "name")), keda.is_set(obj, keda.PAUSED)
    return Autoscaler(keda.SCALED_JOB, name, min(least, most) * pods, most * pods, True, is_paused)


def _in_namespace(state: ClusterState, namespace: str) -> Mapping[WorkloadKey, Autoscaler]:
    """Returns a namespace's autoscalers by their target. A ScaledObject replaces the HPA that KEDA makes of it."""

    def read() -> Iterator[tuple[WorkloadKey, Autoscaler]]:
        for kind, reader in ((KIND, _of_hpa), (keda.SCALED_OBJECT, _of_scaled_object)):
            for obj in state.objects(kind, namespace):
                target = dig(obj, "spec", "scaleTargetRef")
                target_kind = text(dig(target, "kind")) or "Deployment"
                if found := reader(obj):
                    yield WorkloadKey(namespace, target_kind, text(dig(target, "name"))), found
        for found in map(of_scaled_job, state.objects(keda.SCALED_JOB, namespace)):
            yield WorkloadKey(namespace, found.kind, found.name), found

    return state.memo(("autoscalers", namespace), lambda: dict(read()), lasting=True)


def _of_hpa(obj: Obj) -> Autoscaler | None:
    name, most = obj["metadata"]["name"], dig(obj, "spec", "maxReplicas")
    if type(most) is not int or most < 1:
        return None
    least = _count(dig(obj, "spec", "minReplicas"), 1)
    # KEDA itself scales between zero and the minimum of the HPA that it has made.
    is_kedas = keda.OWN_HPA_LABEL in mapping(obj["metadata"].get("labels")).items()
    return Autoscaler(KIND, name, min(least, most), most, not least or is_kedas or name.startswith(keda.OWN_HPA_PREFIX))


def _of_scaled_object(obj: Obj) -> Autoscaler | None:
    """Returns a ScaledObject's bounds (controllers/keda/hpa.go and pkg/scaling/executor/scale_scaledobjects.go)."""
    name, spec = obj["metadata"]["name"], mapping(obj.get("spec"))
    held_at = parse_int(str(dig(obj, "metadata", "annotations", keda.PAUSED_REPLICAS)))
    if held_at is not None and held_at >= 0:
        return Autoscaler(keda.SCALED_OBJECT, name, held_at, held_at, scales_from_zero=True)
    least, most = _count(spec.get("minReplicaCount"), 0), _count(spec.get("maxReplicaCount"), keda.DEFAULT_MAX_REPLICAS)
    if least > most or not most:  # KEDA refuses such an object, or the API server refuses its HPA.
        return None
    scales_out = not keda.is_set(obj, keda.PAUSED_SCALE_OUT)
    from_zero = scales_out or (least > 0 and spec.get("idleReplicaCount") is None)
    return Autoscaler(keda.SCALED_OBJECT, name, least, most, from_zero, keda.is_set(obj, keda.PAUSED), scales_out)


def _count(value: Any, default: int) -> int:
    return value if type(value) is int and value >= 0 else default


def _live_count(state: ClusterState, workload: Workload) -> int | None:
    stored = workload.stored(state)
    if stored is not None and type(count := value_at(stored, workload.count_path)) is int:
        return count
    return sum(bool(pod.obj) and not pod.terminating for pod in workload.own_pods(state)) or None
