"""Words a forecast as a problem, for the rules that report forecasts."""

from collections.abc import Iterator

from webhook.model.findings import Extent, Problem
from webhook.model.paths import count, printable, show
from webhook.scheduling.controllers.custom.group import Group
from webhook.scheduling.controllers.workload import Workload
from webhook.scheduling.errors import OutOfTime, Refused
from webhook.scheduling.report.custom_resources import written_fixes
from webhook.scheduling.report.explanation import diagnose
from webhook.scheduling.report.fixes import Fix, checked, refusal_fixes
from webhook.scheduling.report.operating_systems import mixed_systems
from webhook.scheduling.report.summary import in_one_line, victims_in_words
from webhook.scheduling.simulate.scenarios.rollout import DEADLOCK
from webhook.scheduling.simulate.verdict.outcome import NEVER, Outcome
from webhook.scheduling.simulate.work import Ask, Work
from webhook.scheduling.state.cluster_state import ClusterState

_CORRECT = "Correct the field as the message says."
_EXPLAIN = "Run `berth explain` for every constraint in the way."
_TOO_LARGE = "Request less, or add nodes that offer that much."


def shortfall(outcome: Outcome) -> Problem:
    """Says why some replicas have no place. Raises Refused."""
    reasons, fixes, *_ = diagnose(outcome)
    otherwise = _TOO_LARGE if reasons[0].kind == "resource" and outcome.verdict == NEVER else _EXPLAIN
    remedy = _remedy(written_fixes(outcome.workload, fixes, outcome), otherwise)
    recorded = next((reason for reason in reasons if reason.is_recorded), reasons[0])
    extent = Extent(outcome.replicas - outcome.placeable, outcome.verdict == NEVER and not outcome.placeable)
    return Problem(recorded.path, in_one_line(outcome, reasons[0]), recorded.kind, remedy, extent=extent)


def deadlock(outcome: Outcome) -> Problem | None:
    """Says why the next rolling update of a workload that fits cannot make progress, if it cannot. Raises Refused."""
    reasons, fixes, rollout, *_ = diagnose(outcome)
    if rollout != DEADLOCK:
        return None
    remedy = _remedy(written_fixes(outcome.workload, fixes, outcome))
    return Problem(reasons[0].path, reasons[0].message, reasons[-1].kind, remedy)


def operating_systems(outcome: Outcome) -> Iterator[Problem]:
    if found := mixed_systems(outcome):
        reason, edit = found
        yield Problem(
            reason.path, reason.message, None, _remedy(written_fixes(outcome.workload, checked(outcome, edit)))
        )


def preemption(outcome: Outcome) -> Problem:
    message = f"it runs only by preempting {count(len(outcome.victims), 'pod')}: {victims_in_words(outcome)}"
    path = (*outcome.template.path, "priorityClassName")
    return Problem(path, message, "preempts", extent=Extent(len(outcome.victims)))


def runs_already(outcome: Outcome) -> bool:
    """Says whether the workload is stored and all its pods run. It then needs no room, however they would be placed."""
    return outcome.workload.is_stored(outcome.state) and sum(pod.bound for pod in outcome.own) >= len(outcome.pods)


def refusal(state: ClusterState, workload: Workload, fault: Refused) -> Problem:
    message = printable(f"no pod can be made of it: {fault.message}")
    fixes = written_fixes(workload, refusal_fixes(state, workload, fault, Ask(Work(), risks=False)))
    return Problem(fault.path, message, "refused", _remedy(fixes, _CORRECT))


def on_the_object(workload: Workload, problem: Problem) -> Problem:
    """Moves a problem to the custom resource's own field, and names the group if the resource has several."""
    if not isinstance(workload, Group):
        return problem
    message = problem.message if workload.is_alone else f"in {show(workload.made.name)}, {problem.message}"
    if workload.made.template_of:
        message += f"; its template is that of {printable(workload.made.template_of)}"
    return problem._replace(path=workload.written_path(problem.path), message=message)


def _remedy(fixes: Iterator[Fix], otherwise: str = _EXPLAIN) -> str:
    """Returns the first fix as a sentence, or `otherwise`. The rule's own remedy is a guess, so it is never offered."""
    try:
        fix = next(fixes, None)
    except OutOfTime:  # the finding is worth having without it
        fix = None
    return f"{fix.says[0].upper()}{fix.says[1:]}." if fix else otherwise
