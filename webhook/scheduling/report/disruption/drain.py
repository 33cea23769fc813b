"""Builds what `berth drain` says of each node."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Hashable, Iterator, Sequence
from functools import cache, partial
from typing import NamedTuple

from webhook.model.cluster import Key
from webhook.model.paths import dig, listed, printable, sequence
from webhook.scheduling.controllers.ownership import WorkloadKey, key_of_workload
from webhook.scheduling.report.disruption.drain_trouble import Play, Trouble, Troubles, cause_of
from webhook.scheduling.report.disruption.karpenter_notes import karpenter_notes
from webhook.scheduling.report.disruption.risks import (
    RETURNS,
    has_no_risk,
    other_order_reason,
    outside_risks,
    unseen_holds,
)
from webhook.scheduling.report.disruption.stranded import JOB_FAILS
from webhook.scheduling.report.fixes import Fix
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.simulate.baseline import Baseline
from webhook.scheduling.simulate.choices import Choices
from webhook.scheduling.simulate.scenarios.drain import (
    HANGS,
    HELD,
    LOST,
    MOVES,
    STAYS,
    NodeDrain,
    Script,
    awaits_kubelet,
    budgets_unseen,
    drain,
    upgrade,
)
from webhook.scheduling.simulate.scenarios.sure_drain import SureDrains
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.simulate.verdict.outcome import UNKNOWN
from webhook.scheduling.simulate.work import Certainty, OtherOrders, Work, least_sure
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo


class PodReport(NamedTuple):
    """Reports on one pod of a drained node, or on a pod that is preempted for such a pod's successor."""

    namespace: str
    name: str
    workload: WorkloadKey
    outcome: str
    reasons: Sequence[Reason] = ()
    fixes: Sequence[Fix] = ()
    loses_empty_dir: bool = False
    preempted_for: str = ""


class PodAtRisk(NamedTuple):
    """Names a pod that may make a node's drain end differently than is likely."""

    namespace: str
    name: str
    workload: WorkloadKey
    other_outcomes: list[str]
    reasons: list[Reason]


class NodeReport(NamedTuple):
    """Holds a node's likely verdict, and any other that another order, a webhook or an operator could give."""

    name: str
    zone: str
    verdict: str
    pods: list[PodReport]
    reasons: list[Reason]  # These belong to no one pod.
    other_verdicts: list[str]
    scale_up: dict[str, int]
    certainty: Certainty
    orders_tried: int  # The likely order is not counted.
    pods_at_risk: list[PodAtRisk]

    @property
    def fixes(self) -> list[Fix]:
        return list({fix.says: fix for pod in self.pods for fix in pod.fixes}.values())


class Upgrade(NamedTuple):
    """Records how a rolling upgrade ends."""

    surge: int
    stops_at: str
    least_surge: int | None  # The upgrade ends with this surge. It is None if no such surge was found.
    not_reached: list[str]
    is_certain: bool  # no node on the way is unknown, at risk or unexamined


class DrainReport(NamedTuple):
    """Holds the reports on the nodes, in the order in which they were played."""

    nodes: list[NodeReport]
    notes: list[str]
    upgrade: Upgrade | None = None


def each_on_its_own(state: ClusterState, progress: Callable[[str], None]) -> DrainReport:
    reporter, names = _Reporter(state), state.nodes.names(state.nodes.all)
    sure, reports, unproven = SureDrains(reporter.baseline), {}, []
    for number, name in enumerate(names, 1):
        progress(f"draining {name} ({number:,} of {len(names):,})")
        if found := sure.of(name):
            reports[name] = reporter.proven(found)
        else:
            unproven.append(name)
    work = Work(questions=len(unproven))
    for number, name in enumerate(unproven, 1):
        progress(f"playing the drain of {name} ({number:,} of {len(unproven):,})")
        (reports[name],) = reporter.play(partial(drain, names=[name]), work)
    return DrainReport([reports[name] for name in names], reporter.notes())


def together(state: ClusterState, names: Sequence[str]) -> DrainReport:
    reporter = _Reporter(state)
    found = SureDrains(reporter.baseline).of(names[0]) if len(names) == 1 else None
    nodes = [reporter.proven(found)] if found else reporter.play(partial(drain, names=names), Work())
    return DrainReport(nodes, reporter.notes())


def rolling(state: ClusterState, names: Sequence[str], surge: int, progress: Callable[[str], None]) -> DrainReport:
    def script(extra: int) -> Script:
        def tell(position: int) -> None:
            progress(f"upgrading with a surge of {extra}: {names[position]} ({position + 1:,} of {len(names):,})")

        return partial(upgrade, names=names, surge=extra, progress=tell)

    @cache
    def ends(extra: int) -> bool:
        if extra == surge:
            return not stops_at
        return all(node.verdict != HANGS for node in script(extra)(Simulation(reporter.baseline, Choices())))

    reporter = _Reporter(state)
    nodes = reporter.play(script(surge), Work())
    stops_at = nodes[-1].name if nodes[-1].verdict == HANGS else ""
    least = _least(ends, len(names) if stops_at else surge)
    is_certain = all(node.certainty != Certainty.UNEXAMINED and not node.other_verdicts for node in nodes)
    upgraded = Upgrade(surge, stops_at, least, list(names[len(nodes) :]), is_certain)
    return DrainReport(nodes, reporter.notes(), upgraded)


def _least(ends: Callable[[int], bool], most: int) -> int | None:
    """Returns the least surge with which the upgrade ends, or None.

    A small surge is the usual answer and each try is a whole upgrade, so the search doubles before it bisects.
    """
    fails, works = -1, 0
    while not ends(works):
        if works == most or (works == 1 and not ends(most)):
            return None
        fails, works = works, min(most, 2 * works or 1)
    return bisect_left(range(works), True, fails + 1, key=ends)


class _Reporter:
    def __init__(self, state: ClusterState) -> None:
        self.baseline, self._state = Baseline(state, many_plays=True), state
        self._troubles = Troubles(self.baseline)
        self._keys: dict[TemplateInfo, WorkloadKey] = {}
        self._has_no_risk = cache(partial(has_no_risk, self.baseline))
        self._waited: list[str] = []
        self._names: list[str] = []  # These nodes have been reported.
        self._unexamined = self._without_fixes = 0

    def proven(self, node: NodeDrain) -> NodeReport:
        play = Play(self.baseline, partial(drain, names=[node.name]), node)
        return self._node(play, node, [], Certainty.PROVEN, 0)

    def play(self, script: Script, work: Work) -> list[NodeReport]:
        play = Play(self.baseline, script)
        likely = play.played[0]
        verdicts = {node.name: node.verdict for node in play.nodes}
        # It collects the plays that ended otherwise.
        others: dict[str, list[NodeDrain]] = {name: [] for name in verdicts}
        orders = OtherOrders(work, likely.choices.steps, had_choices=likely.choices.had_choices)
        for choices in orders:
            for node in script(Simulation(self.baseline, choices)):
                if verdicts.get(node.name, node.verdict) != node.verdict:
                    others[node.name].append(node)
        self._unexamined += len(play.nodes) * (orders.certainty == Certainty.UNEXAMINED)
        return [self._node(play, node, others[node.name], orders.certainty, orders.tried) for node in play.nodes]

    def notes(self) -> list[str]:
        notes = list(karpenter_notes(self._state, self._names))
        if self._waited:
            notes.append(f"These stay Pending until the next new node is there: {listed(self._waited)}.")
        if self._unexamined:
            notes.append(
                f"{self._unexamined:,} of the drains were played only as they are likely to go, so a risk may have "
                "been missed. Name fewer nodes to have other orders tried."
            )
        if self._without_fixes:
            notes.append(f"No fixes were tried for {self._without_fixes:,} of the nodes. Name a node to get them.")
        return [*notes, *unseen_holds(self._state)]

    def _node(
        self, play: Play, node: NodeDrain, others: list[NodeDrain], certainty: Certainty, orders: int
    ) -> NodeReport:
        self._names.append(node.name)
        state, pods, troubles = self._state, [], dict[Hashable, Trouble]()
        for drained in node.pods:
            pod, trouble = drained.pod, Trouble([], [])
            if drained.outcome not in (MOVES, STAYS, LOST):
                if (cause := cause_of(drained)) not in troubles:
                    troubles[cause] = self._troubles.of(play, node, drained)
                trouble = troubles[cause]
            elif drained.outcome == LOST and pod.template.owner and not pod.template.daemon:
                trouble = Trouble([Reason("unreplaced", ("spec", "backoffLimit"), JOB_FAILS)], [])
            elif drained.successor and drained.successor.outwaited_its_node:
                self._waited.append(printable("/".join(pod.key)))
            key = self._key_of(pod)
            loses = drained.outcome not in (STAYS, HELD) and _has_empty_dir(pod)
            preemptor = "/".join(drained.preemptor.key) if drained.preemptor else ""
            pods.append(PodReport(key.namespace, pod.name, key, drained.outcome, *trouble[:2], loses, preemptor))
        self._without_fixes += not all(trouble.fixes_tried for trouble in troubles.values())
        added = Counter(new.pool for drained in node.pods if drained.successor for new in drained.successor.new_nodes)
        zone, verdicts = state.nodes.zone_of(state.nodes.by_name[node.name]), {other.verdict for other in others}
        outside = self._outside_risks(node) if node.verdict != HANGS else {}
        if outside:
            verdicts, certainty = verdicts | {HANGS}, least_sure(certainty, Certainty.SAMPLED)
        certainty = Certainty.UNEXAMINED if node.verdict == UNKNOWN else certainty
        reasons, at_risk = list(self._unseen(node)), self._at_risk(node, others, outside)
        return NodeReport(
            node.name, zone, node.verdict, pods, reasons, sorted(verdicts), dict(added), certainty, orders, at_risk
        )

    def _key_of(self, pod: PodInfo) -> WorkloadKey:
        key = self._keys.get(pod.template) or key_of_workload(self._state, pod)
        if pod.template.owner:
            self._keys[pod.template] = key
        return key

    def _outside_risks(self, node: NodeDrain) -> dict[Key, list[Reason]]:
        doubtful = (
            drained for drained in node.pods if drained.relies_on or not self._has_no_risk(drained.pod.template)
        )
        found = ((drained.pod, list(outside_risks(self.baseline, drained, node.name))) for drained in doubtful)
        return {pod.key: reasons for pod, reasons in found if reasons}

    def _at_risk(self, node: NodeDrain, others: list[NodeDrain], outside: dict[Key, list[Reason]]) -> list[PodAtRisk]:
        if not others and not outside:
            return []
        pods = {drained.pod.key: drained.pod for play in (*others, node) for drained in play.pods}
        likely, *rest = ({drained.pod.key: drained.outcome for drained in play.pods} for play in (node, *others))
        found = []
        for key, pod in sorted(pods.items()):
            # A pod that a play does not list was not disturbed in it, which is as good as having moved.
            differing = sorted({play.get(key, MOVES) for play in rest} - {likely.get(key, MOVES)})
            reasons = [*([other_order_reason(differing)] if differing else []), *outside.get(key, ())]
            feared = {STAYS if reason.kind == RETURNS else HELD for reason in outside.get(key, ())}
            if reasons:
                found.append(PodAtRisk(*key, self._key_of(pod), sorted({*differing, *feared}), reasons))
        return found

    def _unseen(self, node: NodeDrain) -> Iterator[Reason]:
        cluster = self._state.cluster
        if not self._state.listed("Pod"):
            lack = (
                "pods may not be listed in every namespace"
                if "Pod" in cluster.withheld
                else "the snapshot lists no pods"
            )
            yield Reason("uncertainty", (), f"{lack}, so what runs on the node is not known")
        if awaits_kubelet(self._state, node.name):
            message = "it is unreachable, so no kubelet confirms that its pods have ended, and kubectl waits for that"
            yield Reason("uncertainty", (), f"{message} until the node is back or deleted")
        if node.verdict != HANGS and budgets_unseen(self._state, node.pods):
            lack = "the snapshot does not list the kind PodDisruptionBudget; `berth snapshot` makes one that does"
            if "PodDisruptionBudget" in cluster.withheld:
                lack = "PodDisruptionBudgets may not be listed"
            yield Reason("uncertainty", (), f"a budget could hold a pod, and {lack}")


def _has_empty_dir(pod: PodInfo) -> bool:
    spec = pod.obj["spec"] if pod.obj else pod.template.spec
    return "volumes" in spec and any(dig(volume, "emptyDir") is not None for volume in sequence(spec["volumes"]))
