"""Puts a verdict into the words that the checker, the webhook and `berth explain` all use."""

from collections.abc import Iterable

from webhook.model.paths import Path, count, listed, printable, show
from webhook.scheduling.admission.resource_quota import Shortage
from webhook.scheduling.framework.wording import pods_named
from webhook.scheduling.report.reasons import Reason, reasons_for, uncertain
from webhook.scheduling.simulate.scale_up.pools.pool import PoolRefusal
from webhook.scheduling.simulate.scenarios.rollout import MAY_HANG, StuckUpdate
from webhook.scheduling.simulate.verdict.outcome import ANY_NODE, BLOCKED, FITS, NEVER, QUOTA, SCALE_UP, Outcome
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.single_node_disks import users_of

ROLLOUT = "rollout-deadlock"
_POOLS = 4


def headline(outcome: Outcome) -> str:
    fit = f"{outcome.placeable:,} of {outcome.replicas:,} fit"
    if outcome.verdict == FITS:
        return f"{fit}, by preempting {count(len(outcome.victims), 'pod')}" if outcome.victims else fit
    if outcome.cause == QUOTA:
        return (
            f"{fit}; its quota {'could not hold them all even if unused' if outcome.verdict == NEVER else 'is used up'}"
        )
    if outcome.verdict == BLOCKED:
        return f"{fit} now; all would if other workloads' pods left"
    if outcome.verdict != NEVER:
        return f"{fit} now; a node pool may add room" if outcome.cause == SCALE_UP else f"{fit}, as far as can be told"
    if outcome.cause == ANY_NODE:
        return f"{fit}, and {could_nodes_help(outcome.cause)}"
    most = len(outcome.emptied.placed) if outcome.emptied else 0
    even = f"only {most:,} would" if most > outcome.placeable else "no more would" if most else "none would"
    return f"{fit}, and {even} on these nodes if they were {_empty(outcome)}; {could_nodes_help(outcome.cause)}"


def could_nodes_help(cause: str) -> str:
    """Says in words whether other nodes could help a workload whose verdict is `never`."""
    return "no node that could be added would help" if cause in (ANY_NODE, QUOTA) else "other nodes could help"


def in_one_line(outcome: Outcome, reason: Reason) -> str:
    """Words a verdict of `never` or `blocked`, with its reason, as one line."""
    if outcome.verdict == BLOCKED or outcome.cause == QUOTA:
        return f"{outcome.placeable:,} of {outcome.replicas:,} fit now: {reason.message}"
    most = len(outcome.emptied.placed) if outcome.emptied else 0
    where = (
        "whatever nodes are added"
        if outcome.cause == ANY_NODE
        else f"on these nodes, even if they were {_empty(outcome)}"
    )
    return f"{most:,} of {outcome.replicas:,} fit {where}: {reason.message}"


def victims_in_words(outcome: Outcome) -> str:
    named = pods_named(outcome.state, outcome.template, outcome.victims, lambda pod: f"{_key(pod)} on {pod.node}", 5)
    return printable(named)


def _key(pod: PodInfo) -> str:
    return "/".join(pod.key)


def why(outcome: Outcome) -> list[Reason]:
    """Returns the reasons for a verdict, the deciding one first.

    For `never` they are what is in the way even on empty nodes, and otherwise what is in the way now.
    """
    reasons, placement = uncertain(outcome.uncertainties), outcome.deciding
    if placement.left and not (outcome.cause == ANY_NODE and outcome.emptied is None):
        said = {reason.message for reason in reasons}
        reasons += [reason for reason in reasons_for(placement.cycle, placement.left[0]) if reason.message not in said]
        if not reasons:
            reasons = [Reason("uncertainty", outcome.template.path, "the cluster has no nodes")]
        reasons = _with_pools(reasons, outcome.pool_refusals, outcome.template.path)
    if outcome.overtaken_by and outcome.verdict == BLOCKED:
        pods = pods_named(outcome.state, outcome.template, outcome.overtaken_by, _key)
        message = f"the room that preemption frees goes to Pending pods of higher priority: {pods}"
        reasons.insert(0, Reason("overtaken", (*outcome.template.path, "priorityClassName"), printable(message)))
    if outcome.quota:
        workload = outcome.workload
        quota = quota_reason(outcome.quota, workload.count_path if workload.count_field else workload.path)
        if outcome.template.resizes and outcome.pods:
            each = outcome.quota.describe(outcome.quota.needed // len(outcome.pods))
            message = f"{quota.message}; each pod needs {each} once it is admitted"
            quota = quota._replace(message=message, details=tuple(map(printable, outcome.template.resizes)))
        reasons = [quota, *reasons] if outcome.cause == QUOTA else [*reasons, quota]
    return reasons


def why_stuck(stuck: StuckUpdate, replicas: int) -> list[Reason]:
    """Returns why an update sticks: first its strategy, and then what keeps the new pod from running."""
    strategy, template = stuck.strategy, stuck.cycle.template
    surge, unavailable = (
        f"{written}, which rounds to {number}" if isinstance(written, str) else str(number)
        for written, number in zip(strategy.written, (strategy.surge, strategy.unavailable), strict=True)
    )
    if template.daemon:
        rule = f"with maxSurge {strategy.written[0]} each new pod must start beside the old one"
    elif not strategy.unavailable:
        rule = f"no old pod may go first (maxUnavailable {unavailable})"
    else:
        rule = f"no more old pods may go (maxUnavailable {unavailable}; maxSurge {surge})"
    if stuck.quota:
        trouble, obstacles = "cannot be created", [quota_reason(stuck.quota, strategy.path)]
    elif stuck.disk:
        trouble, obstacles = f"{'may get' if stuck.result == MAY_HANG else 'gets'} another node", [_disk_reason(stuck)]
    else:
        trouble, obstacles = (
            "has no place",
            _with_pools(reasons_for(stuck.cycle, stuck.pod), stuck.pool_refusals, template.path),
        )
    hangs = "may hang" if stuck.result == MAY_HANG else "hangs"
    after = f" after {stuck.updated:,}" if stuck.updated else ""
    obstacle = f" ({obstacles[0].message})" if obstacles else ""
    update = f"{'this update ends, but the next' if stuck.later else 'the'} rolling update of {count(replicas, 'pod')}"
    message = f"{update} {hangs}{after}: {rule}, and a new pod {trouble}{obstacle}"
    return [Reason(ROLLOUT if hangs == "hangs" else MAY_HANG, strategy.path, printable(message)), *obstacles]


def _empty(outcome: Outcome) -> str:
    stay = outcome.emptied and outcome.start.permanent_pods.templates()
    return "empty but for DaemonSet and static pods" if stay else "empty"


def _with_pools(reasons: list[Reason], refusals: Iterable[PoolRefusal], path: Path) -> list[Reason]:
    pools = [
        Reason("node-pool", path, printable(f"node pool {show(r.pool.name)} cannot help: {r.why}")) for r in refusals
    ]
    return [*(r for r in reasons if not r.aside), *pools[:_POOLS], *(r for r in reasons if r.aside)]


def quota_reason(shortage: Shortage, path: Path) -> Reason:
    hard, used, needed = map(shortage.describe, (shortage.hard, shortage.used, shortage.needed))
    name = show(shortage.quota["metadata"]["name"])
    others = f", and others use {used}" if shortage.used else ""
    message = f"ResourceQuota {name} allows {shortage.line}: {hard}; it needs {needed}{others}"
    return Reason("quota", path, printable(message))


def _disk_reason(stuck: StuckUpdate) -> Reason:
    assert stuck.disk
    nodes = listed(sorted({pod.node for pod in users_of(stuck.cycle.state, stuck.disk)}))
    message = (
        f"claim {show(stuck.disk.key[1])} is ReadWriteOnce, and the old pod keeps its disk attached to {nodes}, "
        "so a new pod anywhere else waits with a Multi-Attach error"
    )
    return Reason("multi-attach", stuck.disk.path, printable(message))
