"""The smallest changes that work. Each is applied to a copy, and the workload is judged again."""

import copy
from collections.abc import Iterator
from typing import NamedTuple

from webhook.model.paths import Obj, Path, printable
from webhook.scheduling.edits import DROP, Edit, changed, edits_for, fewer_replicas, rollout_edits
from webhook.scheduling.faults import Refused
from webhook.scheduling.reasons import Reason, reasons_for
from webhook.scheduling.rollout import Deadlock, deadlock
from webhook.scheduling.scene import Scene
from webhook.scheduling.verdict import FITS, UNKNOWN, Outcome, judge
from webhook.scheduling.workload import Workload

_TRIES = 24
_STEPS = 6  # in one fix


class Fix(NamedTuple):
    edits: tuple[Edit, ...]
    manifest: Obj  # after them

    @property
    def says(self) -> str:
        return printable(", and ".join(edit.says for edit in self.edits))

    @property
    def path(self) -> Path:
        return next((path for edit in self.edits for path, _ in edit.changes), ())


class _Trial(NamedTuple):
    scene: Scene
    workload: Workload
    outcome: Outcome
    edits: tuple[Edit, ...] = ()

    def after(self, edit: Edit) -> "_Trial | None":
        scene, obj = copy.copy(self.scene), self.workload.obj
        for path, value in edit.changes:
            obj = changed(obj, path, value)
        if edit.volume is not None:
            scene.edited = {**scene.edited, edit.volume["metadata"]["name"]: edit.volume}
        scene.evicted |= frozenset(edit.evict)
        scene.uncordoned |= edit.uncordon
        workload = Workload(obj, self.workload.namespace)
        try:
            return _Trial(scene, workload, judge(scene, workload, quick=True), (*self.edits, edit))
        except Refused:
            return None

    def candidates(self, reasons: list[Reason] | None = None) -> list[Edit]:
        """For the reason that decides, and for any other that alone removes a node."""
        packing = self.outcome.empty or self.outcome.now
        if not packing.left:
            return []
        first, *rest = reasons or reasons_for(packing.board, packing.left[0]) or [Reason("", (), "")]
        chosen = [first, *(reason for reason in rest if reason.only)]
        found = [edit for reason in chosen for edit in edits_for(self.workload, self.outcome, packing.board, reason)]
        return sorted([*found, *fewer_replicas(self.workload, self.outcome)], key=lambda edit: edit.cost)

    def stuck(self) -> Deadlock | None:
        return deadlock(self.scene, self.workload, self.outcome)


def placement_fixes(scene: Scene, workload: Workload, outcome: Outcome, reasons: list[Reason]) -> Iterator[Fix]:
    """After each, every replica fits and the next update can finish. The least drastic comes first."""
    start, found = _Trial(scene, workload, outcome), False
    unfinished: list[_Trial] = []
    for edit in start.candidates(reasons)[:_TRIES]:
        if edit.cost > DROP and found:
            break
        trial = start.after(edit)
        if trial and trial.outcome.verdict != FITS and not found and not unfinished and edit.cost <= DROP:
            unfinished.append(trial)
            trial = _continued(trial) if edit.cost == 0 else None  # a typo is to be mended whatever else is
        if trial and (fix := _finished(trial)):
            found = True
            yield fix
    for trial in () if found else unfinished:
        if (longer := _continued(trial)) and (fix := _finished(longer)):
            yield fix


def rollout_fixes(scene: Scene, workload: Workload, outcome: Outcome, stuck: Deadlock) -> Iterator[Fix]:
    yield from _unstuck(_Trial(scene, workload, outcome), stuck)


def _continued(trial: "_Trial | None") -> "_Trial | None":
    """Where one change is not enough, go on with the smallest for whatever is in the way next."""
    while trial and trial.outcome.verdict not in (FITS, UNKNOWN) and len(trial.edits) < _STEPS:
        tried = [trial.after(edit) for edit in trial.candidates()[:3] if edit.cost <= DROP]
        trial = min(filter(None, tried), key=lambda one: one.outcome.verdict != FITS, default=None)
    return trial


def _finished(trial: _Trial) -> Fix | None:
    if trial.outcome.verdict != FITS or not trial.outcome.members:
        return None
    stuck = trial.stuck()
    return next(_unstuck(trial, stuck), None) if stuck else Fix(trial.edits, trial.workload.obj)


def _unstuck(start: _Trial, stuck: Deadlock) -> Iterator[Fix]:
    for edit in rollout_edits(start.workload, stuck):
        trial = start.after(edit)
        if trial and trial.outcome.verdict == FITS and trial.stuck() is None:
            yield Fix(trial.edits, trial.workload.obj)
