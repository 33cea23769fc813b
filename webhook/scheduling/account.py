"""A verdict in words: what the checker, the webhook and `berth explain` all say."""

from webhook.model.paths import count, printable
from webhook.scheduling.reasons import Reason, reasons_for
from webhook.scheduling.rollout import Deadlock
from webhook.scheduling.verdict import ANY_NODE, BLOCKED, FITS, NEVER, SCALE_UP, Outcome
from webhook.scheduling.workload import Workload

ROLLOUT = "rollout-deadlock"


def replicas_of(workload: Workload, outcome: Outcome) -> int:
    return len(outcome.members) if workload.kind == "DaemonSet" else workload.replicas()


def headline(workload: Workload, outcome: Outcome) -> str:
    replicas = replicas_of(workload, outcome)
    fit = f"{outcome.placeable:,} of {replicas:,} fit"
    if outcome.verdict == FITS:
        return fit
    if outcome.verdict == BLOCKED:
        return f"{fit} now; all would if other workloads' pods left"
    if outcome.verdict != NEVER:
        return f"{fit} now; a node pool may add room" if outcome.cause == SCALE_UP else f"{fit}, as far as can be told"
    if outcome.cause == ANY_NODE:
        return f"{fit}, and {reach(outcome.cause)}"
    most = len(outcome.empty.placed) if outcome.empty else 0
    even = f"only {most:,} would" if most > outcome.placeable else "no more would" if most else "none would"
    return f"{fit}, and {even} on these nodes if they were empty; {reach(outcome.cause)}"


def reach(cause: str) -> str:
    """For `never`: whether any node at all could help."""
    return "no node that could be added would help" if cause == ANY_NODE else "other nodes could help"


def brief(workload: Workload, outcome: Outcome, reason: Reason) -> str:
    """For `never`, in one line."""
    most, replicas = len(outcome.empty.placed) if outcome.empty else 0, replicas_of(workload, outcome)
    where = "whatever nodes are added" if outcome.cause == ANY_NODE else "on these nodes, even if they were empty"
    return f"{most:,} of {replicas:,} fit {where}: {reason.message}"


def why(outcome: Outcome) -> list[Reason]:
    """For `never`, what is in the way even on empty nodes. Otherwise what is in the way now."""
    reasons = [Reason("doubt", doubt.path, printable(doubt.message)) for doubt in outcome.doubts]
    packing = outcome.empty if outcome.verdict == NEVER else outcome.now
    if packing is None or not packing.left:
        return reasons
    found = reasons_for(packing.board, packing.left[0])
    if not found and not reasons:
        return [Reason("doubt", outcome.pod.path, "the cluster has no nodes")]
    said = {reason.message for reason in reasons}
    return reasons + [reason for reason in found if reason.message not in said]


def why_stuck(stuck: Deadlock, replicas: int) -> list[Reason]:
    """The strategy first, then what keeps the new pod out."""
    limits, obstacles = stuck.limits, reasons_for(stuck.board, stuck.member)
    surge, unavailable = (
        f"{written}, which rounds to {number}" if isinstance(written, str) else str(number)
        for written, number in zip(limits.written, (limits.surge, limits.unavailable), strict=True)
    )
    if stuck.board.pod.daemon:
        rule = f"with maxSurge {limits.written[0]} each new pod must start beside the old one"
    elif not limits.unavailable:
        rule = f"no old pod may go first (maxUnavailable {unavailable})"
    else:
        rule = f"no more old pods may go (maxUnavailable {unavailable}; maxSurge {surge})"
    after = f" after {stuck.updated:,}" if stuck.updated else ""
    obstacle = f" ({obstacles[0].message})" if obstacles else ""
    message = (
        f"the rolling update of {count(replicas, 'pod')} hangs{after}: {rule}, and a new pod has no place{obstacle}"
    )
    return [Reason(ROLLOUT, limits.path, printable(message)), *obstacles]
