"""Finds the smallest changes that work. Each is applied to a fork, and the workload is judged again."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.model.paths import Obj, Path, printable, show
from webhook.scheduling.controllers.workload import Workload
from webhook.scheduling.errors import Refused, Suggestion
from webhook.scheduling.framework.constraints import Case
from webhook.scheduling.framework.edits import REMOVE, Cost, Edit
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.report import remedies
from webhook.scheduling.report.admission_remedies import at_the_source
from webhook.scheduling.report.reasons import Reason, reasons_for
from webhook.scheduling.simulate.scenarios.rollout import StuckUpdate, rollout_of
from webhook.scheduling.simulate.verdict.judge import Depth, judge
from webhook.scheduling.simulate.verdict.outcome import FITS, PREEMPTS, SCALE_UP, UNKNOWN, Outcome
from webhook.scheduling.simulate.work import Ask
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet

_TRIES = 24
_STEPS = 6  # One fix has at most so many edits.


class Fix(NamedTuple):
    """Holds edits that together make one fix, with the manifest before and after them."""

    edits: tuple[Edit, ...]
    before: Obj
    after: Obj

    @property
    def says(self) -> str:
        return printable(", and ".join(edit.says for edit in self.edits))

    @property
    def path(self) -> Path:
        return next((path for edit in self.edits for path, _ in edit.changes), ())


class _Trial(NamedTuple):
    outcome: Outcome
    original: Obj
    edits: tuple[Edit, ...] = ()
    avoided: NodeSet = 0

    @property
    def works(self) -> bool:
        scales_up = self.outcome.cause == SCALE_UP and any(edit.scales_up for edit in self.edits)
        return bool(self.outcome.pods) and (self.outcome.verdict == FITS or scales_up)

    def after(self, edit: Edit) -> "_Trial | None":
        if any(edit.undoes(earlier) for earlier in self.edits):
            return None
        last = self.outcome
        outcome = _judged(last.state, last.workload, edit, last.ask, preempts=last.cause == PREEMPTS or edit.preempts)
        return self._replace(outcome=outcome, edits=(*self.edits, edit)) if outcome else None

    def candidates(self, reasons: list[Reason] | None = None) -> list[Edit]:
        """Returns the edits to try, the cheapest first.

        They address the deciding reason, and any other reason that alone removes a node.
        """
        outcome, placement = self.outcome, self.outcome.deciding
        running = [pod for pod in outcome.own if pod.bound]
        case = Case(outcome.workload.obj, outcome.pods, running, lambda: new_cycle(outcome.start, outcome.template))
        if reasons is None:
            reasons = reasons_for(placement.cycle, placement.left[0]) if placement.left else []
        found: list[Edit] = []
        for position, reason in enumerate(reason for reason in reasons if reason.constraint):
            if reason.constraint and (position == 0 or reason.only):
                found += () if outcome.template.source_of(reason.path) else reason.constraint.edits(case)
                found += [*remedies.moves(outcome, reason), *at_the_source(outcome, reason)]
        found += remedies.general_edits(outcome, self.avoided)
        # A DaemonSet's request holds for every node, so it is not lowered to suit the fullest.
        if any(edit.preempts for edit in found):
            found = [edit for edit in found if edit.cost != Cost.RESIZE]
        return sorted(filter(outcome.workload.can_take, found), key=lambda edit: edit.cost)

    def fix(self) -> Fix:
        """Returns the trial as a fix.

        Its patch is for the object that the user edits, and is left out if it would not apply or would be undone.
        """
        workload, state = self.outcome.workload, self.outcome.state
        if not any(edit.changes for edit in self.edits):
            return Fix(self.edits, self.original, self.original)
        if owner := workload.owner_of_spec(state):
            says = f"make that change in {owner.kind} {show(owner.name)}, which makes these pods"
            return Fix((*self.edits, Edit(Cost.TYPO, says)), {}, {})
        before = after = workload.patched_object(state) or self.original
        for edit in self.edits:
            after = edit.edited(after) if edit.applies_to(after) else {}
        edits = self.edits
        if workload.is_immutable(state):
            edits += (Edit(Cost.TYPO, f"create the {workload.kind} again, since it cannot be edited"),)
        return Fix(edits, before, after or before)


def placement_fixes(outcome: Outcome, reasons: list[Reason], avoided: NodeSet = 0) -> Iterator[Fix]:
    """Yields fixes with which every replica fits. If one edits the manifest, the next update can finish too.

    The least drastic comes first. No node like the `avoided` ones is added.
    """
    start, found = _Trial(outcome, outcome.workload.obj, avoided=avoided), False
    unfinished: _Trial | None = None  # This is the first trial that was not enough by itself.
    for edit in start.candidates(reasons)[:_TRIES]:
        if edit.cost == Cost.DROP and found:
            break
        trial = start.after(edit)
        if trial and not trial.works and not found and not unfinished:
            unfinished = trial
            # A typo should be mended whatever else is wrong.
            trial = _continued(trial) if edit.cost == Cost.TYPO else None
        if trial and (fix := _finished(trial)):
            found = True
            yield fix
    if not found and (longer := _continued(unfinished)) and (fix := _finished(longer)):
        yield fix


def checked(outcome: Outcome, edit: Edit) -> Iterator[Fix]:
    """Yields the edit as a fix, if every replica fits with it."""
    trial = _Trial(outcome, outcome.workload.obj).after(edit) if outcome.workload.can_take(edit) else None
    if trial and trial.works:
        yield trial.fix()


def rollout_fixes(outcome: Outcome, stuck: StuckUpdate) -> Iterator[Fix]:
    return _unstuck(_Trial(outcome, outcome.workload.obj), stuck)


def refusal_fixes(state: ClusterState, workload: Workload, fault: Refused, ask: Ask) -> Iterator[Fix]:
    for suggestion in fault.suggestions:
        edit = _edit_of(workload, suggestion)
        outcome = _judged(state, workload, edit, ask) if workload.can_take(edit) else None
        if outcome and (longer := _continued(_Trial(outcome, workload.obj, (edit,)))) and (fix := _finished(longer)):
            yield fix


def _edit_of(workload: Workload, suggestion: Suggestion) -> Edit:
    if (obj := suggestion.put) is not None:
        return Edit(Cost.SETTING, suggestion.says, apply=lambda state: state.put(obj))
    value = REMOVE if suggestion.value is None else suggestion.value
    return Edit(Cost.TYPO, suggestion.says, (((*workload.path, *suggestion.path), value),))


def _judged(state: ClusterState, workload: Workload, edit: Edit, ask: Ask, *, preempts: bool = False) -> Outcome | None:
    """Judges the workload with an edit applied. A fix must not work by preempting, unless `preempts` allows that."""
    state = state.fork()
    if edit.apply:
        edit.apply(state)
    try:
        workload = workload.edited(edit.edited(workload.obj))
        workload.roll_out(state)
        return judge(
            state, workload, ask.for_a_fix(), depth=Depth.VERDICT if edit.scales_up or preempts else Depth.WHETHER
        )
    except Refused:
        return None


def _continued(trial: _Trial | None) -> _Trial | None:
    """Adds edits to a trial that is not enough, each time the smallest for whatever is in the way next."""
    while trial and not trial.works and trial.outcome.verdict != UNKNOWN and len(trial.edits) < _STEPS:
        tried = [trial.after(edit) for edit in trial.candidates()[:4]]
        trial = min(filter(None, tried), key=lambda step: not step.works, default=None)
    return trial


def _finished(trial: _Trial) -> Fix | None:
    if not trial.works:
        return None
    edits_manifest = any(edit.changes for edit in trial.edits)
    stuck = rollout_of(trial.outcome).stuck if edits_manifest and trial.outcome.verdict == FITS else None
    return next(_unstuck(trial, stuck), None) if stuck else trial.fix()


def _unstuck(start: _Trial, stuck: StuckUpdate) -> Iterator[Fix]:
    for edit in filter(start.outcome.workload.can_take, remedies.rollout_edits(start.outcome, stuck)):
        trial = start.after(edit)
        if trial and trial.outcome.verdict == FITS and rollout_of(trial.outcome).stuck is None:
            yield trial.fix()
