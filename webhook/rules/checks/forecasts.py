"""Defines the rules that report what a forecast says of a workload."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from webhook.model.findings import WARNING, Problem
from webhook.rules.rule import IN_AUDIT, IN_CHECK, Rule

if TYPE_CHECKING:
    from webhook.scheduling.controllers.workload import Workload
    from webhook.scheduling.errors import Refused
    from webhook.scheduling.simulate.verdict.outcome import Outcome
    from webhook.scheduling.state.cluster_state import ClusterState

# Room comes and goes, and a pod that was denied cannot make an autoscaler add a node.
_NOT_AT_ADMISSION = (IN_CHECK, IN_AUDIT)


def _never_fits(outcome: "Outcome") -> Iterator[Problem]:
    from webhook.scheduling.report.findings import shortfall
    from webhook.scheduling.simulate.verdict.outcome import NEVER

    if outcome.verdict == NEVER:
        yield shortfall(outcome)


def _pods_refused(state: "ClusterState", workload: "Workload", fault: "Refused") -> Iterator[Problem]:
    from webhook.scheduling.report.findings import refusal

    if not fault.ruled:  # A fault that is `ruled` has been reported by another rule.
        yield refusal(state, workload, fault)


def _deadlocks(outcome: "Outcome") -> Iterator[Problem]:
    from webhook.scheduling.report.findings import deadlock
    from webhook.scheduling.simulate.verdict.outcome import FITS

    if outcome.verdict == FITS and (problem := deadlock(outcome)):
        yield problem


def _has_no_room(outcome: "Outcome") -> Iterator[Problem]:
    from webhook.scheduling.report.findings import runs_already, shortfall
    from webhook.scheduling.simulate.verdict.outcome import BLOCKED

    if outcome.verdict == BLOCKED and not runs_already(outcome):
        yield shortfall(outcome)


def _preempts(outcome: "Outcome") -> Iterator[Problem]:
    from webhook.scheduling.report.findings import preemption, runs_already

    if outcome.victims and not outcome.now.left and not runs_already(outcome):
        yield preemption(outcome)


def _may_land_on_either(outcome: "Outcome") -> Iterator[Problem]:
    from webhook.scheduling.report.findings import operating_systems

    return operating_systems(outcome)


UNSCHEDULABLE = Rule(
    "unschedulable",
    WARNING,
    "With a cluster: the replicas are proven not to fit on its nodes, even if they were empty.",
    "Run `berth explain` for the constraint in the way and a fix.",
    order=220,
    on_forecast=_never_fits,
    on_refusal=_pods_refused,
)

ROLLOUT_DEADLOCK = Rule(
    "rollout-deadlock",
    WARNING,
    "With a cluster: the replicas fit, and the next rolling update cannot make progress.",
    "Set maxUnavailable: 1. Before the first install, matchLabelKeys: [pod-template-hash] on the term works too, "
    "from Kubernetes 1.31.",
    order=230,
    on_forecast=_deadlocks,
)

NO_ROOM = Rule(
    "no-room",
    WARNING,
    "With a cluster: some replica has no place now, though it would if other workloads' pods left or its quota "
    "were not used up. Only `berth check` and `berth audit` report this.",
    "Run `berth explain` for what is in the way and a fix.",
    order=240,
    stages=_NOT_AT_ADMISSION,
    on_forecast=_has_no_room,
)

PREEMPTS_OTHERS = Rule(
    "preempts-others",
    WARNING,
    "With a cluster: the replicas get a place only by evicting pods of lower priority. "
    "Only `berth check` and `berth audit` report this.",
    "Add a node first, or check that those pods may go. With preemptionPolicy: Never in its class, it waits.",
    order=250,
    stages=_NOT_AT_ADMISSION,
    on_forecast=_preempts,
)

OPERATING_SYSTEM_NOT_SELECTED = Rule(
    "operating-system-not-selected",
    WARNING,
    "With a cluster: the nodes that a workload may use run more than one operating system. The scheduler looks at "
    "neither the image nor spec.os, so a pod may land where it cannot start.",
    "Add the nodeSelector kubernetes.io/os, or taint the Windows nodes.",
    order=255,
    on_forecast=_may_land_on_either,
)
