"""What is stuck right now: pods that are Pending, and pods that could not be created."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from webhook.model.owners import controller_of
from webhook.model.paths import Obj, dig, listed, printable, sequence, show
from webhook.scheduling.controllers import CONTROLLERS, workload_of
from webhook.scheduling.controllers.daemonset import DaemonSet
from webhook.scheduling.controllers.ownership import WorkloadKey, key_of_workload
from webhook.scheduling.controllers.stored_pods import StoredPods
from webhook.scheduling.controllers.workload import Workload
from webhook.scheduling.errors import Refused
from webhook.scheduling.report.explanation import FIXES, Diagnosis, diagnose, explain_refusal
from webhook.scheduling.report.fixes import Fix
from webhook.scheduling.report.reasons import Reason, as_values
from webhook.scheduling.report.summary import victims_in_words
from webhook.scheduling.simulate.verdict.judge import judge
from webhook.scheduling.simulate.verdict.outcome import BLOCKED, FITS, NEVER, QUOTA, UNKNOWN
from webhook.scheduling.simulate.work import Ask
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.single_node_disks import single_node_disks, users_of
from webhook.scheduling.state.templates import TemplateInfo

_MAKERS_OF_PODS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job")

Validate = Callable[[Workload], None]  # raises Refused where the API server would refuse its pods


class StuckWorkload(NamedTuple):
    """One workload that lacks pods."""

    key: WorkloadKey
    pods: list[str]
    missing: int
    verdict: str
    cause: str
    reasons: Sequence[Reason]
    fixes: Sequence[Fix] = ()
    rollout: str = ""


def stuck_workloads(
    state: ClusterState, namespace: str | None, progress: Callable[[str], None], validate: Validate, ask: Ask
) -> list[StuckWorkload]:
    """In one namespace, or with None in all."""
    pending: dict[WorkloadKey, list[PodInfo]] = {}
    existing: Counter[WorkloadKey] = Counter()  # by direct owner
    for template in state.pods.templates(namespace):
        if template.terminating or template.ended:
            continue
        if template.owner:
            existing[WorkloadKey(template.namespace, *template.owner[1:])] += len(state.pods.of(template))
        for pod in state.pods.of(template):
            if not pod.bound or dig(pod.obj, "status", "phase") == "Pending":
                pending.setdefault(key_of_workload(state, pod), []).append(pod)
    short = _short_of_pods(state, namespace, existing)
    found, keys = [], sorted(pending.keys() | short.keys())
    for number, key in enumerate(keys, 1):
        progress(f"explaining {key} ({number:,} of {len(keys):,})")
        pods = sorted(pending.get(key, ()), key=lambda pod: pod.name)
        uncreated = _uncreated(state, key, *short[key], validate, ask) if key in short else None
        waiting = _pending(state, key, pods, ask) if pods else None
        if waiting and uncreated:  # what cannot be created is the more lasting trouble, unless the rest is too
            first, second = (waiting, uncreated) if waiting.verdict == NEVER else (uncreated, waiting)
            found.append(
                first._replace(pods=waiting.pods, missing=uncreated.missing, reasons=[*first.reasons, *second.reasons])
            )
        elif only := waiting or uncreated:
            found.append(only)
    return found


def _stored(state: ClusterState, key: WorkloadKey) -> Workload | None:
    obj = state.cluster.get(key.kind, key.name, key.namespace)
    return workload_of(obj, key.namespace) if obj and key.kind in {kind for _, kind in CONTROLLERS} else None


def _pending(state: ClusterState, key: WorkloadKey, pods: list[PodInfo], ask: Ask) -> StuckWorkload:
    names, by_template = [pod.name for pod in pods], dict[TemplateInfo, list[PodInfo]]()
    for pod in pods:
        if not pod.bound:
            by_template.setdefault(pod.template, []).append(pod)
    if not by_template:
        reason = min((_on_a_node(state, pod) for pod in pods), key=lambda reason: reason.kind == "bound")
        return StuckWorkload(key, names, 0, FITS if reason.kind == "bound" else BLOCKED, "", [reason])
    try:
        outcomes = [judge(state, StoredPods(state, alike), ask) for alike in by_template.values()]
        outcome = min(outcomes, key=lambda found: (NEVER, BLOCKED, UNKNOWN, FITS).index(found.verdict))
        if outcome.verdict == FITS:
            how = f"by preempting {victims_in_words(outcome)}" if outcome.victims else "now"
            message = f"it has a place {how}; if it stays Pending, see its events and the scheduler's log"
            return StuckWorkload(key, names, 0, FITS, outcome.cause, [Reason("uncertainty", (), message)])
        diagnosis = diagnose(outcome)
        whole = None if diagnosis.rollout or outcome.verdict == UNKNOWN or key.kind == "Pod" else _stored(state, key)
        if whole:  # it says more than its pods, such as that its own replicas are in the way for good
            judged = judge(state, whole, ask)
            if judged.verdict in (NEVER, BLOCKED) and judged.cause != QUOTA:
                outcome, diagnosis = judged, diagnose(judged)
    except Refused as fault:
        return StuckWorkload(key, names, 0, NEVER, "", [Reason("refused", fault.path, printable(fault.message))])
    verdict = BLOCKED if diagnosis.rollout else outcome.verdict
    return _with(StuckWorkload(key, names, 0, verdict, outcome.cause, ()), diagnosis)


def _with(stuck: StuckWorkload, diagnosis: Diagnosis) -> StuckWorkload:
    fixes = list(islice(diagnosis.fixes, FIXES))
    return stuck._replace(reasons=as_values(diagnosis.reasons), fixes=fixes, rollout=diagnosis.rollout)


def _on_a_node(state: ClusterState, pod: PodInfo) -> Reason:
    for use in single_node_disks(state, pod):
        claim, users = show(use.key[1]), {other.node for other in users_of(state, use)} - {pod.node}
        if holders := sorted(users | (state.storage.nodes_attached_to(use.volume_name) - {pod.node})):
            why = "is in use on" if users else "is still attached to"
            message = f"it has node {pod.node}, but the disk of its ReadWriteOnce claim {claim} {why} {listed(holders)}"
            details = (
                () if users else ("no pod there uses it; see the VolumeAttachment's status, and the CSI driver's log",)
            )
            return Reason("multi-attach", use.path, printable(message), details=details)
    message = f"it has node {pod.node}; see `kubectl describe pod` for images, mounts and the like"
    return Reason("bound", ("spec", "nodeName"), printable(f"not a matter of placement: {message}"))


def _short_of_pods(
    state: ClusterState, namespace: str | None, existing: Counter[WorkloadKey]
) -> dict[WorkloadKey, tuple[int, bool]]:
    """How many pods each workload's controllers have not made, and whether one of them says that it failed to."""
    short: dict[WorkloadKey, tuple[int, bool]] = {}
    with_replica_sets = set()
    for kind in (*_MAKERS_OF_PODS, "Deployment"):
        for key, obj in _objects(state, kind, namespace):
            above = controller_of(obj["metadata"]) if kind == "ReplicaSet" else None
            top = WorkloadKey(key.namespace, *above[1:]) if above else key
            with_replica_sets.add(top if above else None)
            if kind == "Deployment" and key in with_replica_sets:
                continue
            if (missing := _missing(state, workload_of(obj, key.namespace), existing[key])) > 0:
                before, failed = short.get(top, (0, False))
                conditions = sequence(dig(obj, "status", "conditions"))
                failed |= any(
                    (dig(condition, "type"), dig(condition, "status")) == ("ReplicaFailure", "True")
                    for condition in conditions
                )
                short[top] = before + missing, failed
    return short


def _objects(state: ClusterState, kind: str, namespace: str | None) -> Iterator[tuple[WorkloadKey, Obj]]:
    for (space, name), obj in state.cluster.objects(kind).items():
        if namespace in (None, space) and state.listed("Pod", space) and not dig(obj, "metadata", "deletionTimestamp"):
            yield WorkloadKey(space, kind, name), obj


def _missing(state: ClusterState, workload: Workload, existing: int) -> int:
    try:
        if isinstance(workload, DaemonSet):
            return workload.wanted_nodes(state).bit_count() - existing
        if workload.kind == "Deployment":  # the snapshot lacks its ReplicaSets
            existing = sum(not pod.terminating for pod in workload.own_pods(state))
        return workload.replicas() - existing if workload.starts_now else 0
    except Refused:
        return 0


def _uncreated(
    state: ClusterState, key: WorkloadKey, missing: int, failed: bool, validate: Validate, ask: Ask
) -> StuckWorkload | None:
    """None where nothing shows that they cannot be: a controller takes a moment, and a StatefulSet takes turns."""
    stuck = StuckWorkload(key, [], missing, UNKNOWN, "", ())
    if (workload := _stored(state, key)) is not None:
        try:
            validate(workload)
            outcome = judge(state, workload, ask)
            diagnosis = diagnose(outcome)
        except Refused as fault:
            refusal = explain_refusal(state, 0, workload, fault, ask)
            return stuck._replace(verdict=NEVER, cause=refusal.cause, reasons=refusal.reasons, fixes=refusal.fixes)
        if any(reason.kind == "quota" for reason in diagnosis.reasons):
            return _with(stuck._replace(verdict=outcome.verdict if outcome.quota else BLOCKED, cause=QUOTA), diagnosis)
    message = "its controller says that it cannot create pods, for a cause that berth does not model; see its events"
    return stuck._replace(cause="not-known", reasons=[Reason("uncertainty", (), message)]) if failed else None
