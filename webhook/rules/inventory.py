"""Keeps a small record of each workload and autoscaler, for the rules that hold objects against each other.

The input may hold alternatives: the same Deployment in a dev and a prod folder, or in two overlays. So every record has
a scope, and an object is held against those that are nearest to it.
"""

import marshal
from collections.abc import Iterator, Sequence
from itertools import takewhile
from typing import Any, NamedTuple, Protocol, TypeVar

from webhook.model.budgets import REPLICATED
from webhook.model.kinds import BUILTIN
from webhook.model.owners import controller_of
from webhook.model.paths import Obj, dig, mapping, text
from webhook.model.selectors import Labels
from webhook.model.sites import Site

AUTOSCALERS = {("autoscaling", "HorizontalPodAutoscaler"), ("keda.sh", "ScaledObject")}


class Scope(NamedTuple):
    namespace: str
    file: str = ""
    render: int = 0  # 0 for a plain file


class WorkloadRecord(NamedTuple):
    scope: Scope
    kind: str
    name: str
    labels: Labels
    replicas: int | None  # None where the object does not say
    is_counted: bool  # false for a patch, a Job's short-lived pods, and a child whose owner is counted
    group: str = ""

    @property
    def subject(self) -> str:
        return f"{self.kind} {self.name}"


class AutoscalerRecord(NamedTuple):
    scope: Scope
    min_replicas: int | None
    max_replicas: int | None


class _Scoped(Protocol):
    @property
    def scope(self) -> Scope: ...


_Record = TypeVar("_Record", bound=_Scoped)


class WorkloadInventory:
    def __init__(self) -> None:
        self._workloads: list[bytes] = []
        self._autoscalers: dict[tuple[str, str, str], list[AutoscalerRecord]] = {}

    def add_workload(self, workload: WorkloadRecord) -> None:
        if workload.labels:
            record: Any = (*workload.scope, *workload[1:])
            self._workloads.append(marshal.dumps(record, 2))

    def add_autoscaler(self, obj: Obj, scope: Scope) -> None:
        spec, target = mapping(obj.get("spec")), dig(obj, "spec", "scaleTargetRef")
        if obj.get("kind") == "ScaledObject":  # at zero replicas no pod can hold a drain, so the minimum counts as 1
            least, most = spec.get("minReplicaCount") or 1, spec.get("maxReplicaCount", 100)
        else:
            least, most = spec.get("minReplicas") or 1, spec.get("maxReplicas")
        key = scope.namespace or "default", text(dig(target, "kind")) or "Deployment", text(dig(target, "name"))
        self._autoscalers.setdefault(key, []).append(
            AutoscalerRecord(scope, _replica_count(least), _replica_count(most))
        )

    def absorb(self, other: "WorkloadInventory") -> None:
        self._workloads += other._workloads
        for key, autoscalers in other._autoscalers.items():
            self._autoscalers.setdefault(key, []).extend(autoscalers)

    def workloads(self) -> Iterator[WorkloadRecord]:
        return map(self.workload, range(len(self._workloads)))

    def workload(self, index: int) -> WorkloadRecord:
        record = marshal.loads(self._workloads[index])
        return WorkloadRecord(Scope(*record[:3]), *record[3:])

    def autoscaler(self, workload: WorkloadRecord) -> AutoscalerRecord | None:
        key = workload.scope.namespace or "default", workload.kind, workload.name
        return next(iter(nearest(workload.scope, self._autoscalers.get(key, ()))), None)


def workload_at(site: Site, scope: Scope, *, is_patch: bool) -> WorkloadRecord:
    obj, type_ = site.obj, (site.kind.group, site.kind.kind)
    labels = {key: value for key, value in mapping(dig(site.metadata.value, "labels")).items() if type(value) is str}
    owner = controller_of(obj.get("metadata"))
    replicas = None
    if type_ in REPLICATED:
        written = dig(obj, "spec", "replicas")
        replicas = 1 if written is None else _replica_count(written)
    elif type_ == ("", "Pod") and owner is None:
        replicas = 1
    is_copy = owner is not None and (owner[:2] in BUILTIN or owner[:2] in REPLICATED)
    is_counted = not (is_patch or is_copy or type_[0] == "batch" or type_[1] == "PodTemplate")
    return WorkloadRecord(
        scope, site.kind.kind, text(dig(obj, "metadata", "name")), labels, replicas, is_counted, site.kind.group
    )


def can_meet(scope: Scope, other: Scope) -> bool:
    """Says whether two objects may be applied to one cluster.

    Two renders that name no namespace are more likely alternatives.
    """
    return scope.render == other.render or not (scope.render and other.render) or scope.namespace not in ("", "default")


def nearness(scope: Scope, other: Scope) -> tuple[bool, int]:
    """Ranks how close two objects are.

    The same render ranks highest. Among plain files, the same file comes next, and then the deepest folder in common.
    """
    if scope.render and scope.render == other.render:
        return True, 0
    steps = zip(scope.file.split("/"), other.file.split("/"), strict=False)
    return scope.render == other.render, len(list(takewhile(lambda pair: pair[0] == pair[1], steps)))


def nearest(scope: Scope, records: Sequence[_Record]) -> list[_Record]:
    if len(records) == 1:
        return [record for record in records if can_meet(scope, record.scope)]
    ranked = [(nearness(scope, record.scope), record) for record in records if can_meet(scope, record.scope)]
    best = max((rank for rank, _ in ranked), default=None)
    return [record for rank, record in ranked if rank == best]


def _replica_count(value: Any) -> int | None:
    return value if type(value) is int and value >= 0 else None
