"""Words the likely drain of a node that is being cordoned, as problems."""

from collections.abc import Hashable, Iterator
from contextlib import suppress
from functools import partial

from webhook.model.findings import Problem
from webhook.model.paths import printable
from webhook.scheduling.controllers.ownership import key_of_workload
from webhook.scheduling.errors import OutOfTime
from webhook.scheduling.report.disruption.drain_trouble import Play, Troubles, cause_of
from webhook.scheduling.simulate.baseline import Baseline
from webhook.scheduling.simulate.scenarios.drain import HELD, PENDING, PodOutcome, drain
from webhook.scheduling.simulate.scenarios.sure_drain import SureDrains
from webhook.scheduling.state.cluster_state import ClusterState

_PATH = ("spec", "unschedulable")
_MOST = 3  # At most so many causes are reported.


def drain_problems(state: ClusterState, name: str) -> Iterator[Problem]:
    """Yields the problems of a node's drain, starting with pods that hold it.

    Fixes are tried last, if there is time.
    """
    baseline = Baseline(state)
    play = Play(baseline, partial(drain, names=[name]), SureDrains(baseline).of(name))
    (node,) = play.nodes
    causes: dict[Hashable, PodOutcome] = {}
    for drained in (drained for outcome in (HELD, PENDING) for drained in node.pods if drained.outcome == outcome):
        causes.setdefault(cause_of(drained), drained)
    shown, without_fixes = list(causes.values())[:_MOST], Troubles(baseline, steps=0)
    troubles = [without_fixes.of(play, node, drained) for drained in shown]
    with suppress(OutOfTime):
        for number, drained in enumerate(shown):
            troubles[number] = Troubles(baseline).of(play, node, drained)
    remedy = f"Run `berth drain {printable(name)}` for the rest."
    for drained, (reasons, fixes, _) in zip(shown, troubles, strict=True):
        workload = key_of_workload(state, drained.pod)
        harm = f"hang on {workload}" if drained.outcome == HELD else f"strand {workload}"
        fix = f"{fixes[0].says[0].upper()}{fixes[0].says[1:]}." if fixes else remedy
        yield Problem(_PATH, printable(f"a drain would {harm}: {reasons[0].message}"), str(workload), fix)
    if len(causes) > _MOST:
        yield Problem(_PATH, f"a drain has {len(causes) - _MOST} more such troubles", None, remedy)
