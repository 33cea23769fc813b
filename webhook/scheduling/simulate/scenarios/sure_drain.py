"""Proves what becomes of every pod of a node, whatever the order and whichever nodes the scheduler picks.

Where it holds, a drain need not be played, which is what makes a large cluster quick.

The argument. Say that n pods leave, and none is related to another: no filter of one looks at another's domain beyond
its own node. Then a pod can cost another at most the one node that it goes to. If each has n nodes that pass, at least
one is left for it however the other n - 1 are placed. Every successor so becomes ready, each budget is back where it
began before the next eviction, and a pod is held exactly if it is held at the start.

An example: three pods leave n1, and each passes on n2, n3 and n4. The last to be scheduled finds two of them taken at
worst. Had one passed only on n2, or had two shared a spread constraint, the drain would be played instead.

A pod for which no other node has room is as sure to stay Pending, if it cannot preempt and no pool can add a node. That
changes nothing for the others, unless one of them shares its budget or its StatefulSet.

A drain in which a finalizer or an operator has a part is always played.
"""

from itertools import islice

from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.simulate.baseline import Baseline
from webhook.scheduling.simulate.budgets import BudgetHealth, is_healthy
from webhook.scheduling.simulate.controllers import REPLACE_AT_ONCE
from webhook.scheduling.simulate.drain_filters import (
    ending_with_finalizers,
    foreign_finalizers,
    is_evicted,
    stays_with_node,
)
from webhook.scheduling.simulate.eviction import refusal_by, stale_budget
from webhook.scheduling.simulate.operators import may_be_freed
from webhook.scheduling.simulate.scale_up.node_pools import pools_of
from webhook.scheduling.simulate.scenarios.drain import (
    HELD,
    LOST,
    MOVES,
    PENDING,
    STAYS,
    NodeDrain,
    PodOutcome,
    awaits_kubelet,
    pods_to_drain,
    verdict_of,
)
from webhook.scheduling.state.mounts import EPHEMERAL
from webhook.scheduling.state.nodes import UNSCHEDULABLE, NodeSet, union
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.single_node_disks import single_node_disks
from webhook.scheduling.state.templates import TemplateInfo


class _Prospects:
    """Holds what is known of where one template's pods can go."""

    def __init__(self, baseline: Baseline, pod: PodInfo) -> None:
        template = pod.template
        self.cycle = baseline.cycle(template)
        self.related = self.cycle.related()
        self.plain = not (
            self.related is None
            or template.tolerates(UNSCHEDULABLE)  # it may come back to the node
            or baseline.unschedulable.after_move(template)
            or baseline.disruptions_borne(template) is not None
            or baseline.refusal(template)
            or baseline.successor_template(pod) is not template
            or baseline.is_over_quota(pod)
            or baseline.unready_members(template)
            or baseline.uncertainty(pod, self.cycle)
        )
        self.reads_taints = any(raw.get("nodeTaintsPolicy") == "Honor" for _, raw in template.hard_spreads)
        self.fitting: NodeSet = 0  # nodes that have been seen to have room, if it has no volumes


class SureDrains:
    """Proves the drains of one baseline's nodes, each on its own."""

    def __init__(self, baseline: Baseline) -> None:
        self._baseline, self._health = baseline, BudgetHealth(baseline.budgets)
        self._prospects: dict[TemplateInfo, _Prospects] = {}

    def of(self, name: str) -> NodeDrain | None:
        baseline, state = self._baseline, self._baseline.state
        pods, bit = pods_to_drain(state, name), state.nodes.named(name)
        staying = {pod for pod in pods if stays_with_node(state, pod)}
        leaving = [pod for pod in pods if pod not in staying]
        if len(leaving) >= len(state.nodes.by_name) or len(pods) < state.pods.usage(name).count:
            return None
        if self._frees_pending_pods(bit) or awaits_kubelet(state, name) or ending_with_finalizers(state, name):
            return None
        templates = [pod.template for pod in leaving]
        outcomes = []
        for pod in pods:
            stays = pod in staying
            if (not stays or is_evicted(state, pod)) and self._needs_a_play(pod, stays=stays):
                return None
            if stays:
                outcomes.append(PodOutcome(pod, STAYS))
                continue
            replaced = pod.template.owner is not None
            if baseline.budgets.matching(pod.template) and not (replaced and is_healthy(state, pod)):
                return None
            if stale_budget(self._health, pod):
                return None
            outcome = self._sure_outcome(pod, bit, templates) if replaced else LOST
            if outcome is None:
                return None
            refusal = refusal_by(self._health, pod, is_ready=True)
            if refusal and may_be_freed(state, pod, refusal):
                return None
            outcomes.append(PodOutcome(pod, HELD, refusal) if refusal else PodOutcome(pod, outcome))
        return NodeDrain(name, verdict_of(state, outcomes), outcomes)

    def _needs_a_play(self, pod: PodInfo, *, stays: bool) -> bool:
        """Says whether an evicted pod is beyond the proof.

        A DaemonSet's pod that does not stay is an orphan, which nothing replaces.
        """
        is_unusual = bool(self._baseline.budgets.matching(pod.template)) if stays else pod.template.daemon
        return is_unusual or bool(foreign_finalizers(pod))

    def _sure_outcome(self, pod: PodInfo, bit: NodeSet, leaving: list[TemplateInfo]) -> str | None:
        baseline, template = self._baseline, pod.template
        prospects = self._prospects.get(template) or _Prospects(baseline, pod)
        if len(baseline.state.pods.of(template)) > 1:
            self._prospects[template] = prospects
        related = prospects.related
        if not prospects.plain or (pod.mounts and not self._has_plain_volumes(pod, prospects.cycle)):
            return None
        if related and sum(map(related.__contains__, leaving)) > (template in related):
            return None
        if baseline.state.nodes.all & ~bit & ~baseline.without_room(template):
            return MOVES if self._moves(prospects, pod, bit, len(leaving)) else None
        if baseline.state.can_preempt(template) or pools_of(baseline.state):
            return None
        peers = [other for other in leaving if other.owner == template.owner or self._share_a_budget(template, other)]
        is_free = template.owner and template.owner.kind in REPLACE_AT_ONCE and not baseline.budgets.matching(template)
        return PENDING if is_free or len(peers) == 1 else None

    def _share_a_budget(self, template: TemplateInfo, other: TemplateInfo) -> bool:
        matching = self._baseline.budgets.matching
        return any(mine is theirs for mine in matching(template) for theirs in matching(other))

    def _moves(self, prospects: _Prospects, pod: PodInfo, bit: NodeSet, needed: int) -> bool:
        template, related, cycle = pod.template, prospects.related, prospects.cycle
        if prospects.reads_taints:
            state = self._baseline.state.fork()
            state.cordon(bit)
            cycle = new_cycle(state, template)
        if not (pod.mounts or (related and template in related)):
            return self._has_nodes(prospects, cycle, pod, ~bit, needed)
        within = ~bit
        if self._baseline.state.can_preempt(template):
            # Its successor must have the same nodes while the pod is still terminating, or it might preempt.
            within &= cycle.candidates(pod)
            if not self._has_nodes(prospects, cycle, pod, within, needed):
                return False
        cycle.remove_pod(pod)
        enough = self._has_nodes(prospects, cycle, pod, within, needed)
        cycle.add_pod(pod)
        return enough

    def _has_plain_volumes(self, pod: PodInfo, cycle: CycleState) -> bool:
        """Says whether the proof covers the pod's volumes.

        New claims could compete for free volumes, and a disk that pods share may stay behind.
        """
        state = self._baseline.state
        is_shared = any(len(state.pods.using(claim)) > 1 for claim in pod.claims()) and single_node_disks(state, pod)
        is_new = any(mount.source == EPHEMERAL for mount in pod.mounts)
        return not is_shared and not is_new and not self._baseline.uncertainty(pod, cycle)

    def _frees_pending_pods(self, node: NodeSet) -> bool:
        """Says whether the cordon gives a place to a Pending pod whose spread honours taints."""
        for template in self._baseline.unschedulable.after_tainting():
            state = self._baseline.state.fork()
            state.cordon(node)
            cycle = new_cycle(state, template)
            if state.can_preempt(template) or any(map(cycle.has_place, self._baseline.pending[template])):
                return True
        return False

    def _has_nodes(self, prospects: _Prospects, cycle: CycleState, pod: PodInfo, within: NodeSet, needed: int) -> bool:
        candidates = cycle.candidates(pod) & within
        known = 0 if pod.mounts else candidates & prospects.fitting
        if (lacking := needed - known.bit_count()) <= 0:
            return True
        unknown = candidates & ~known & ~self._baseline.without_room(pod.template)
        if unknown.bit_count() < lacking:
            return False
        found = union(node.bit for node in islice(cycle.feasible(pod, unknown), lacking))
        prospects.fitting |= found
        return found.bit_count() == lacking
