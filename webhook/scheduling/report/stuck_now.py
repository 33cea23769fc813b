"""Quotes what Kubernetes says of a workload that lacks pods. That outweighs a forecast that finds nothing wrong."""

from collections.abc import Iterable

from webhook.model.messages import without_secrets
from webhook.model.paths import Obj, dig, sequence, text
from webhook.scheduling.simulate.verdict.outcome import Outcome
from webhook.scheduling.state.pods import PodInfo


def replica_failure(obj: Obj | None) -> str:
    """Returns a sentence that quotes a controller's ReplicaFailure, or an empty string if it has none."""
    if (condition := _condition(obj, "ReplicaFailure", "True")) is None:
        return ""
    if quoted := without_secrets(condition.get("message")):
        return f"its controller cannot create pods, and says: {quoted}"
    return "its controller says that it cannot create pods, for a cause that berth does not model; see its events"


def scheduler_refusal(pods: Iterable[PodInfo]) -> str:
    """Returns a sentence that quotes the scheduler, for a pod that it could neither place nor nominate."""
    for pod in pods:
        condition = _condition(pod.obj, "PodScheduled", "False")
        if condition and not pod.nominated_node and text(condition.get("reason")) != "SchedulingGated":
            quoted = without_secrets(condition.get("message")) or text(condition.get("reason"))
            return f"berth finds a place for it, but the scheduler last said of {pod.name}: {quoted}"
    return ""


def why_stuck_now(outcome: Outcome) -> str:
    stored = outcome.workload.stored(outcome.state)
    return replica_failure(stored) or scheduler_refusal(pod for pod in outcome.own if pod.obj and not pod.bound)


def _condition(obj: Obj | None, type_: str, status: str) -> Obj | None:
    conditions = sequence(dig(obj, "status", "conditions"))
    return next((item for item in conditions if (dig(item, "type"), dig(item, "status")) == (type_, status)), None)
