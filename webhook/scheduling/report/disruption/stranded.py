"""Explains, in `explain`'s words, why some pods' successors do not run."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.model.paths import listed, printable, show
from webhook.scheduling.controllers.stored_pods import StoredPods
from webhook.scheduling.errors import Refused
from webhook.scheduling.framework.edits import Cost, Edit
from webhook.scheduling.report import remedies
from webhook.scheduling.report.fixes import Fix, placement_fixes
from webhook.scheduling.report.reasons import Reason, as_values, uncertain
from webhook.scheduling.report.summary import quota_reason, why
from webhook.scheduling.simulate.scale_up.from_pools import from_pools
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.simulate.verdict.judge import Depth, judge
from webhook.scheduling.simulate.wanted import WantedPod
from webhook.scheduling.simulate.work import Ask, Work
from webhook.scheduling.state.claims import ClaimUse
from webhook.scheduling.state.nodes import NodeSet

_SPEC = ("spec", "template", "spec")
OUT_OF_SERVICE = "once the nodes are known to be down, taint them node.kubernetes.io/out-of-service or delete them"
JOB_FAILS = (
    "its Job fails, since an evicted pod counts against backoffLimit unless a podFailurePolicy ignores DisruptionTarget"
)


class Stranded(NamedTuple):
    """Holds why successors do not run. Each fix is tried when it is asked for, on the state in which the play ended."""

    reasons: list[Reason]
    fixes: Iterator[Fix]
    workload: StoredPods | None = None


def why_stranded(simulation: Simulation, successors: Sequence[WantedPod], avoided: NodeSet = 0) -> Stranded:
    """Explains why these successors, all of one template, do not run. No fix adds a node like the `avoided` ones."""
    first = successors[0]
    if first.uncertainty:
        return Stranded(uncertain([first.uncertainty]), iter(()))
    if first.unattached:
        return _unattached(simulation, first, first.unattached)
    if first.waits_for is not None:
        member = f"{first.pod.name.rpartition('-')[0]}-{first.waits_for}"
        message = f"it is not created again while {member} is not ready, since the members start in order"
        return Stranded([Reason("order", ("spec", "podManagementPolicy"), printable(message))], iter(()))
    if isinstance(first.refusal, Refused):
        message = printable(f"the API server would refuse its successor: {first.refusal.message}")
        return Stranded([Reason("refused", first.refusal.path, message)], iter(()))
    if first.refusal:
        edit = remedies.raise_quota(first.refusal, len(successors))
        return Stranded([quota_reason(first.refusal, _SPEC)], iter([Fix((edit,), {}, {})]))
    workload = StoredPods(simulation.state, [wanted.pod for wanted in successors])
    outcome = judge(simulation.state, workload, Ask(Work(0), risks=False), depth=Depth.WHETHER)
    if not outcome.now.left:
        message = "only a node that is down would take it"
        return Stranded([Reason("uncertainty", workload.path, message)], iter(()))
    outcome = outcome._replace(pool_refusals=from_pools(outcome.now.cycle, outcome.now.left, simulation.lost_zone)[1])
    reasons = why(outcome)
    fixes = (fix for fix in placement_fixes(outcome, reasons, avoided) if all(map(_outlasts_the_event, fix.edits)))
    return Stranded(as_values(reasons), fixes, workload)


def _unattached(simulation: Simulation, wanted: WantedPod, use: ClaimUse) -> Stranded:
    holders = simulation.attachments.holders(simulation.state, use)
    node, names = holders[0].node, listed(sorted(pod.name for pod in holders))
    is_down = simulation.state.nodes.named(node) & simulation.state.nodes.unreachable
    why = f"{names} never ends there" if is_down else f"it is in use by {names}"
    message = f"claim {show(use.key[1])} is ReadWriteOnce, and its disk stays attached to {node}, since {why}"
    detail = f"the replacement gets {wanted.pod.node}, and waits there with a Multi-Attach error"
    reason = Reason("multi-attach", (*_SPEC, "volumes"), printable(message), details=(printable(detail),))
    fix = Fix((Edit(Cost.SETTING, f"{OUT_OF_SERVICE}, so that the disk is detached"),), {}, {})
    return Stranded([reason], iter([fix] if is_down else ()))


def _outlasts_the_event(edit: Edit) -> bool:
    """Says whether an edit is worth offering after a drain or an outage.

    It is no help to undo the drain, to shuffle pods that have just moved, or to give up a requirement for good.
    """
    return edit.cost < Cost.DISRUPT and not edit.only_after_the_fact
