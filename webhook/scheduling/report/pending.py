"""Finds what is stuck right now: pods that are Pending, and pods that could not be created."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from itertools import islice
from typing import NamedTuple

from webhook.model.owners import controller_of
from webhook.model.paths import Obj, compact, dig, listed, printable, sequence
from webhook.scheduling.admission import kueue
from webhook.scheduling.controllers import CONTROLLERS, workload_of
from webhook.scheduling.controllers.daemonset import DaemonSet
from webhook.scheduling.controllers.job import Job
from webhook.scheduling.controllers.ownership import WorkloadKey, key_of_workload
from webhook.scheduling.controllers.stored_pods import StoredPods
from webhook.scheduling.controllers.workload import Workload
from webhook.scheduling.errors import Refused
from webhook.scheduling.framework.edits import Cost, Edit
from webhook.scheduling.report.disruption.stranded import OUT_OF_SERVICE
from webhook.scheduling.report.explanation import FIXES, Diagnosis, diagnose, explain_refusal
from webhook.scheduling.report.fixes import Fix
from webhook.scheduling.report.not_starting import not_starting
from webhook.scheduling.report.reasons import Reason, as_values
from webhook.scheduling.report.stuck_now import replica_failure, scheduler_refusal
from webhook.scheduling.report.summary import victims_in_words
from webhook.scheduling.simulate.controllers import waits_for_the_end
from webhook.scheduling.simulate.verdict.judge import judge
from webhook.scheduling.simulate.verdict.outcome import BLOCKED, FITS, NEVER, NOT_KNOWN, QUOTA, UNKNOWN
from webhook.scheduling.simulate.work import Ask
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo

_MAKERS_OF_PODS = ("ReplicaSet", "ReplicationController", "StatefulSet", "DaemonSet", "Job")

Validate = Callable[[Workload], None]  # raises Refused where the API server would refuse its pods


class StuckWorkload(NamedTuple):
    """Describes one workload that lacks running pods."""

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
    """Returns the stuck workloads of one namespace, or of all if `namespace` is None."""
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
    others = {stuck.key: stuck for stuck in (*_terminating(state, namespace), *_queued(state, namespace))}
    found, keys = [], sorted(pending.keys() | short.keys() | others.keys())
    for number, key in enumerate(keys, 1):
        progress(f"explaining {key} ({number:,} of {len(keys):,})")
        pods = sorted(pending.get(key, ()), key=lambda pod: pod.name)
        uncreated = _uncreated(state, key, *short[key], validate, ask) if key in short else None
        waiting = _pending(state, key, pods, ask) if pods else None
        # Pods that cannot be created are the more lasting trouble, unless the Pending ones can never run.
        if waiting and uncreated:
            first, second = (waiting, uncreated) if waiting.verdict == NEVER else (uncreated, waiting)
            found.append(
                first._replace(pods=waiting.pods, missing=uncreated.missing, reasons=[*first.reasons, *second.reasons])
            )
        elif only := waiting or uncreated:
            found.append(only)
        elif key in others:
            found.append(others[key])
        if key in others and found[-1] is not others[key]:
            found[-1] = found[-1]._replace(reasons=[*others[key].reasons, *found[-1].reasons])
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
        reason, fixes = min((not_starting(state, pod, ask) for pod in pods), key=lambda found: found[0].kind == "bound")
        return StuckWorkload(key, names, 0, FITS if reason.kind == "bound" else BLOCKED, "", [reason], fixes)
    try:
        outcomes = [judge(state, StoredPods(state, alike), ask) for alike in by_template.values()]
        outcome = min(outcomes, key=lambda found: (NEVER, BLOCKED, UNKNOWN, FITS).index(found.verdict))
        if outcome.verdict == FITS and not outcome.victims and (refusal := scheduler_refusal(pods)):
            return StuckWorkload(key, names, 0, UNKNOWN, NOT_KNOWN, [Reason("uncertainty", (), printable(refusal))])
        if outcome.verdict == FITS:
            how = f"by preempting {victims_in_words(outcome)}" if outcome.victims else "now"
            message = f"it has a place {how}; if it stays Pending, see its events and the scheduler's log"
            return StuckWorkload(key, names, 0, FITS, outcome.cause, [Reason("uncertainty", (), message)])
        diagnosis = diagnose(outcome)
        whole = None if diagnosis.rollout or outcome.verdict == UNKNOWN or key.kind == "Pod" else _stored(state, key)
        # The whole workload shows more than its pods do, such as that its own replicas are in the way for good.
        if whole:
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


def _terminating(state: ClusterState, namespace: str | None) -> Iterator[StuckWorkload]:
    """Yields the workloads that wait for a pod to end, which it never will."""
    found: dict[WorkloadKey, list[PodInfo]] = {}
    for template in state.pods.templates(namespace):
        if template.terminating and waits_for_the_end(state, template):
            for pod in state.pods.of(template):
                if state.nodes.named(pod.node) & state.nodes.unreachable:
                    found.setdefault(key_of_workload(state, pod), []).append(pod)
    for key, pods in found.items():
        where = listed(sorted(f"{pod.name} on {pod.node}" for pod in pods))
        message = f"{where} is Terminating on a node that is unreachable, and is not made again until it has gone"
        fix = Fix((Edit(Cost.SETTING, OUT_OF_SERVICE),), {}, {})
        names = sorted(pod.name for pod in pods)
        yield StuckWorkload(key, names, 0, BLOCKED, "", [Reason("terminating", (), printable(message))], [fix])


def _queued(state: ClusterState, namespace: str | None) -> Iterator[StuckWorkload]:
    """Yields the Jobs that Kueue keeps suspended."""
    for key, obj in _objects(state, "Job", namespace):
        job = Job(obj, key.namespace)
        with suppress(Refused):
            if not job.queue or job.starts_now:
                continue
            wait, fixes = kueue.wait_in(state, job.queue, job.template(state), job.replicas()), []
            if wait.taint:
                toleration = {field: value for field, value in wait.taint._asdict().items() if value}
                change = (*job.path, "tolerations"), [*sequence(job.pod_spec.get("tolerations")), toleration]
                edit = Edit(Cost.SETTING, f"add the toleration {compact(toleration)}", (change,))
                edited = job.edited(edit.edited(obj))
                if not kueue.wait_in(state, job.queue, edited.template(state), job.replicas()).is_lasting:
                    fixes.append(Fix((edit,), obj, edited.obj))
            reason = Reason("kueue", ("metadata", "labels", kueue.QUEUE_LABEL), printable(wait.message))
            yield StuckWorkload(key, [], job.replicas(), NEVER if wait.is_lasting else BLOCKED, QUOTA, [reason], fixes)


def _short_of_pods(
    state: ClusterState, namespace: str | None, existing: Counter[WorkloadKey]
) -> dict[WorkloadKey, tuple[int, str]]:
    """Returns how many pods each workload's controllers have not made, and what one of them says of that."""
    short: dict[WorkloadKey, tuple[int, str]] = {}
    with_replica_sets = set()
    for kind in (*_MAKERS_OF_PODS, "Deployment"):
        for key, obj in _objects(state, kind, namespace):
            above = controller_of(obj["metadata"]) if kind == "ReplicaSet" else None
            top = WorkloadKey(key.namespace, *above[1:]) if above else key
            with_replica_sets.add(top if above else None)
            if kind == "Deployment" and key in with_replica_sets:
                continue
            if (missing := _missing(state, workload_of(obj, key.namespace), existing[key])) > 0:
                before, failure = short.get(top, (0, ""))
                short[top] = before + missing, failure or replica_failure(obj)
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
    state: ClusterState, key: WorkloadKey, missing: int, failure: str, validate: Validate, ask: Ask
) -> StuckWorkload | None:
    """Explains why a workload's missing pods are not created, or returns None if nothing shows that they cannot be.

    A controller takes a moment, and a StatefulSet creates its members in turn.
    """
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
    is_quota = "quota: " in failure
    reason = Reason("quota" if is_quota else "uncertainty", (), printable(failure))
    verdict, cause = (BLOCKED, QUOTA) if is_quota else (UNKNOWN, NOT_KNOWN)
    return stuck._replace(verdict=verdict, cause=cause, reasons=[reason]) if failure else None
