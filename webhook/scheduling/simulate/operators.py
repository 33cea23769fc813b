"""Models what operators do about a pod that its budget holds, once the pod's node is cordoned."""

from typing import NamedTuple

from webhook.model.paths import dig
from webhook.model.products.budget_operators import OPERATORS, BudgetOperator, Switchover
from webhook.model.products.eviction_webhooks import EvictionWebhook, known_webhook
from webhook.model.selectors import Requirement
from webhook.scheduling.simulate.budgets import BudgetStatus, is_healthy
from webhook.scheduling.simulate.eviction import RefusedEviction, hooks_asked_about, refusal_of
from webhook.scheduling.simulate.scale_up.node_pools import pools_of
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.state.claims import usable_claims
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.terms import PodTerm


class Reliance(NamedTuple):
    """Records that a budget would have held a pod if this operator had not acted."""

    operator: BudgetOperator
    budget: BudgetStatus


class Operators:
    """Answers each eviction with the result that it has once the operators have acted."""

    def __init__(self, simulation: Simulation) -> None:
        self._simulation, self._health = simulation, simulation.controllers.budgets
        self.relied_on: dict[PodInfo, Reliance] = {}

    def refusal_of(self, pod: PodInfo) -> RefusedEviction | None:
        refusal = refusal_of(self._simulation, pod)
        if refusal is None:
            return None
        for operator in OPERATORS:
            if operator.switchover and self._switch_over(operator.switchover, pod):
                self.relied_on[pod] = Reliance(operator, refusal.budgets[0])
                return refusal_of(self._simulation, pod)
            if self._frees(operator, pod, refusal):
                self.relied_on[pod] = Reliance(operator, refusal.budgets[0])
                return None
        state = self._simulation.baseline.state
        mover = _moving_webhook(state, pod)
        is_moved = mover and _all_are_ready(state, refusal) and (not mover.migrates or self._can_migrate(pod))
        return None if is_moved else refusal

    def _can_migrate(self, pod: PodInfo) -> bool:
        state, copy = self._simulation.state, PodInfo(pod.name, pod.template, pod.mounts)
        if any("ReadWriteMany" not in use.access_modes for use in usable_claims(state, pod)):
            return False
        nodes = self._simulation.queue.cycle(pod.template).feasible(copy, ~state.nodes.cordoned)
        return next(nodes, None) is not None or bool(pools_of(state))

    def _switch_over(self, switchover: Switchover, pod: PodInfo) -> bool:
        simulation, nodes = self._simulation, self._simulation.state.nodes
        if self._is_primary(switchover, pod) and simulation.is_ready(pod):
            for replica in _other_members(simulation.state, switchover, pod):
                if simulation.is_ready(replica) and nodes.named(replica.node) & ~nodes.cordoned:
                    self._health.swap_labels(pod, replica)
                    return True
        return False

    def _frees(self, operator: BudgetOperator, pod: PodInfo, refusal: RefusedEviction) -> bool:
        """Says whether the operator deletes the pod or its budget."""
        state, switchover = self._simulation.state, operator.switchover
        if switchover and switchover.moves_lone_primary and self._is_primary(switchover, pod):
            return not _other_members(self._simulation.baseline.state, switchover, pod)
        if operator.node_pods is None or not _manages(operator, refusal):
            return False
        return not _has_attached_volume(state, pod.node, operator.node_pods.driver)

    def _is_primary(self, switchover: Switchover, pod: PodInfo) -> bool:
        return switchover.role_in(self._health.labelled(pod).labels) in switchover.primary_roles


def may_be_freed(state: ClusterState, pod: PodInfo, refusal: RefusedEviction) -> bool:
    """Says whether an operator could get the pod past its budget in any play. It errs towards yes."""
    has_role = any(entry.switchover and entry.switchover.role_in(pod.template.labels) for entry in OPERATORS)
    is_deleted = any(entry.node_pods and _manages(entry, refusal) for entry in OPERATORS)
    return has_role or is_deleted or _moving_webhook(state, pod) is not None


def _manages(operator: BudgetOperator, refusal: RefusedEviction) -> bool:
    return all(status.manager and status.manager.operator is operator for status in refusal.budgets)


def _other_members(state: ClusterState, switchover: Switchover, pod: PodInfo) -> list[PodInfo]:
    """Returns the database's other pods, Pending ones included. Its poolers and Jobs have other controllers."""
    template, key = pod.template, switchover.cluster_key
    term = PodTerm((Requirement(key, "In", (template.labels[key],)),), frozenset({template.namespace}))
    templates = (other for other in state.selected_templates(term) if other.owner == template.owner)
    members = (other for alike in templates for other in state.pods.of(alike) if other.name != pod.name)
    return sorted(members, key=lambda other: other.name)


def _all_are_ready(before: ClusterState, refusal: RefusedEviction) -> bool:
    """Says whether the budget's pods were all ready before the drain, and are again."""
    templates = before.selected_templates(refusal.budgets[0].term)
    return refusal.change >= 0 and all(is_healthy(before, pod) for alike in templates for pod in before.pods.of(alike))


def _moving_webhook(state: ClusterState, pod: PodInfo) -> EvictionWebhook | None:
    known = filter(None, map(known_webhook, hooks_asked_about(state, pod)))
    return next((webhook for webhook in known if webhook.moves_pods and webhook.concerns(pod.template.labels)), None)


def _has_attached_volume(state: ClusterState, node: str, driver: str) -> bool:
    """Says whether a disk of this driver is attached to the node.

    A ReadWriteMany volume does not count, since it is attached to its server's node and not to its users' nodes.
    """
    uses = (use for pod in state.pods.on(node) if pod.mounts for use in usable_claims(state, pod))
    volumes = (
        state.get("PersistentVolume", use.volume_name) for use in uses if "ReadWriteMany" not in use.access_modes
    )
    return any(dig(volume, "spec", "csi", "driver") == driver for volume in volumes)
