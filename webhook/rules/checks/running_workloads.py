"""Finds a change that breaks nothing now, and after which a running workload could not replace its pods."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from webhook.model.findings import WARNING, Problem
from webhook.model.resources import RESOURCES
from webhook.rules.rule import AT_ADMISSION, IN_CHECK, Rule

if TYPE_CHECKING:
    from webhook.scheduling.simulate.scenarios.change import Change

_KINDS = ("ResourceQuota", "LimitRange", "PriorityClass", "RuntimeClass", "StorageClass", "Node", "NodePool")


def _harms(change: "Change") -> Iterator[Problem]:
    from webhook.scheduling.report.changes import harmed_workloads

    return harmed_workloads(change)


HARMS_RUNNING_WORKLOAD = Rule(
    "harms-running-workload",
    WARNING,
    "With a cluster: after this change to a quota, LimitRange, class, node or node pool, a workload that runs now "
    "could not replace its pods. Nothing shows until a pod is evicted or the workload is updated.",
    "Change the workload first.",
    order=260,
    stages=(IN_CHECK, AT_ADMISSION),
    on_change=_harms,
    types=frozenset((RESOURCES[kind].group, kind) for kind in _KINDS),
)


def _cordoned(change: "Change") -> Iterator[Problem]:
    from webhook.scheduling.report.disruption.cordon import drain_problems

    if change.cordons:
        yield from drain_problems(change.before, change.key[1])


CORDON_WILL_NOT_DRAIN = Rule(
    "cordon-will-not-drain",
    WARNING,
    "At admission: a drain of the node that is being cordoned would hang, or leave a pod with nowhere to go. "
    "`kubectl drain` cordons first, so it prints this before it evicts anything.",
    "Run `berth drain` for a fix.",
    order=262,
    stages=(AT_ADMISSION,),
    on_change=_cordoned,
    types=frozenset({("", "Node")}),
)
