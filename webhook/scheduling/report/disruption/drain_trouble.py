"""Explains why a drain holds or strands some pods, and finds the fixes that let them move."""

from collections import Counter
from collections.abc import Hashable, Iterable
from functools import cached_property
from itertools import chain, islice
from typing import NamedTuple

from webhook.model.paths import listed
from webhook.scheduling.controllers.stored_pods import StoredPods
from webhook.scheduling.errors import Refused
from webhook.scheduling.framework.edits import Cost, Edit
from webhook.scheduling.report.disruption.budget_words import budget_fixes, budget_reason
from webhook.scheduling.report.disruption.finalizer_words import finalizer_fixes, finalizer_reason
from webhook.scheduling.report.disruption.stranded import why_stranded
from webhook.scheduling.report.fixes import Fix
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.simulate.baseline import Baseline
from webhook.scheduling.simulate.choices import Choices
from webhook.scheduling.simulate.scale_up.new_nodes import add_nodes, copy_of
from webhook.scheduling.simulate.scenarios.drain import HELD, MOVES, PENDING, NodeDrain, PodOutcome, Script
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.simulate.verdict.outcome import UNKNOWN
from webhook.scheduling.simulate.work import STEPS, Work
from webhook.scheduling.state.nodes import union
from webhook.scheduling.state.templates import TemplateInfo

_FIXES, _CANDIDATES = 2, 5  # Each limit is for one cause.
_NODES_FOR_A_CAUSE = 2  # Once half of the work is spent, fixes are tried on only so many nodes for each cause.
_STEPS_OF_REASONS, _STEPS_OF_A_TRIAL = 40, 100  # a trial also takes two for each pod

Candidate = tuple[Fix, StoredPods | None]  # a fix to try, with the pods whose template it edits


class Play:
    """Holds the likely play of a script. A drain that was proven is played only if its reasons need that."""

    def __init__(self, baseline: Baseline, script: Script, proven: NodeDrain | None = None) -> None:
        self._baseline, self.script = baseline, script
        self.nodes = [proven] if proven else self.played[1]

    @cached_property
    def played(self) -> tuple[Simulation, list[NodeDrain]]:
        simulation = Simulation(self._baseline, Choices())
        return simulation, self.script(simulation)


class Trouble(NamedTuple):
    reasons: list[Reason]
    fixes: list[Fix]
    fixes_tried: bool = True


class Troubles:
    """Explains the troubles of one report, within its budget."""

    def __init__(self, baseline: Baseline, steps: int = STEPS) -> None:
        self._baseline, self._state = baseline, baseline.state
        self._for_fixes, self._for_reasons = Work(steps // 2), Work(steps // 2)
        self._first_reasons: dict[TemplateInfo, list[Reason]] = {}
        self._nodes_tried: Counter[Hashable] = Counter()

    def of(self, play: Play, node: NodeDrain, pod: PodOutcome) -> Trouble:
        self._nodes_tried[cause_of(pod)] += 1
        is_common = self._nodes_tried[cause_of(pod)] > _NODES_FOR_A_CAUSE
        with_fixes = self._for_fixes.affords(self._for_fixes.part // 2 if is_common else 1)
        reasons: list[Reason] = []
        candidates: Iterable[Candidate] = ()
        stranded = None if pod.refusal or pod.finalizers else (node, pod)
        if pod.finalizers:
            reasons.append(finalizer_reason(pod))
            candidates = ((fix, None) for fix in finalizer_fixes(pod))
        elif pod.refusal:
            draining = union(self._state.nodes.named(other.name) for other in play.nodes)
            reasons.append(budget_reason(self._state, pod.pod, pod.refusal))
            candidates = ((fix, None) for fix in budget_fixes(self._state, pod.pod, pod.refusal, draining))
            stranded = self._spender(pod.refusal.budgets[0].key, play) if pod.refusal.change < 0 else None
        elif pod.successor is None and pod.preemptor:
            return Trouble([Reason("preempted", (), "it is a DaemonSet's pod, and has no other node")], [])
        if stranded:
            more, for_a_place = self._stranded(play, *stranded, with_fixes)
            reasons, candidates = reasons + more, chain(for_a_place, self._as_many_nodes(play), candidates)
        if not with_fixes:
            return Trouble(reasons, [], fixes_tried=False)
        working = (fix for fix, edited in islice(candidates, _CANDIDATES) if self._works(play, node, pod, fix, edited))
        fixes = sorted(islice(working, _FIXES), key=lambda fix: max(edit.cost for edit in fix.edits) >= Cost.SOFTEN)
        return Trouble(reasons, fixes)

    def _spender(self, budget: Hashable, play: Play) -> tuple[NodeDrain, PodOutcome] | None:
        """Returns the pod that spent the budget, and whose successor does not run."""
        matching = self._baseline.budgets.matching
        for node in play.nodes:
            for drained in node.pods:
                is_stranded = drained.outcome == PENDING and drained.successor
                if is_stranded and any(status.key == budget for status in matching(drained.pod.template)):
                    return node, drained
        return None

    def _as_many_nodes(self, play: Play) -> Iterable[Candidate]:
        """Yields a fix that adds a node for each drained one.

        Adding only the node that one pod lacks may not be enough.
        """
        if len(play.nodes) > 1:
            nodes, names = self._state.nodes, [node.name for node in play.nodes]
            copies = [copy_of(nodes, nodes.by_name[name]) for name in names]
            says = f"first add {len(names)} nodes like {listed(names)}"
            yield Fix((Edit(Cost.SETTING, says, apply=lambda state: add_nodes(state, copies)),), {}, {}), None

    def _stranded(
        self, play: Play, node: NodeDrain, pod: PodOutcome, with_fixes: bool
    ) -> tuple[list[Reason], Iterable[Candidate]]:
        """Returns why a pod's successor does not run, and fixes to try.

        Once the work is spent, a pod gets the reasons that were last found for its template.
        """
        template = pod.pod.template
        if not with_fixes and not self._for_reasons.affords(1) and template in self._first_reasons:
            return self._first_reasons[template], ()
        self._for_reasons.spend(_STEPS_OF_REASONS)
        simulation, nodes = play.played
        pods = next(played.pods for played in nodes if played.name == node.name)
        alike = [other.successor for other in pods if other.successor and cause_of(other) == cause_of(pod)]
        reasons, fixes, workload = why_stranded(simulation, alike)
        if reasons[0].kind != "cordon":  # That the drained node is cordoned needs no mention.
            reasons = self._first_reasons[template] = [reason for reason in reasons if reason.kind != "cordon"]
        return reasons, ((fix, workload) for fix in fixes)

    def _works(self, play: Play, node: NodeDrain, pod: PodOutcome, fix: Fix, edited: StoredPods | None) -> bool:
        """Says whether the fix lets the pods with this cause move when all is played again, and harms no other pod."""
        self._for_fixes.spend(_STEPS_OF_A_TRIAL + 2 * sum(len(played.pods) for played in play.nodes))
        state = self._state.fork()
        for edit in fix.edits:
            if edit.apply:
                edit.apply(state)
        try:
            if edited and fix.after is not fix.before:
                edited.edited(fix.after).roll_out(state)
        except Refused:
            return False
        simulation = Simulation(Baseline(state, self._baseline), Choices())
        if state.new_nodes != self._state.new_nodes:  # Pending pods would take room on the new nodes first.
            simulation.queue.retry_all()
            simulation.run()
        again = next((played for played in play.script(simulation) if played.name == node.name), None)
        troubled = (
            {drained.pod.key for drained in again.pods if drained.outcome in (HELD, PENDING, UNKNOWN)}
            if again
            else None
        )
        tolerated = {
            drained.pod.key for drained in node.pods if drained.outcome != MOVES and cause_of(drained) != cause_of(pod)
        }
        return troubled is not None and troubled <= tolerated


def cause_of(pod: PodOutcome) -> Hashable:
    """Returns a key for the cause of a pod's trouble.

    Pods of one node with the same key share their reasons and fixes.
    """
    if pod.finalizers:
        return pod.pod.key
    if pod.refusal:
        return pod.refusal.why, *(status.key for status in pod.refusal.budgets)
    return pod.outcome, pod.pod.template
