"""Models the Eviction API (pkg/registry/core/pod/storage/eviction.go)."""

from enum import Enum, auto
from typing import NamedTuple

from webhook.model.eviction_hooks import EvictionHook, eviction_hooks
from webhook.model.paths import dig
from webhook.scheduling.simulate.budgets import BudgetHealth, Budgets, BudgetStatus
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo


class Why(Enum):
    """Lists the reasons for which an eviction is refused."""

    OVERLAP = auto()  # more than one budget selects the pod, whatever they allow
    UNREADY = auto()  # the pod is not ready, and the budget does not let such pods go either
    NONE_LEFT = auto()


class RefusedEviction(NamedTuple):
    why: Why
    budgets: list[BudgetStatus]
    change: int = 0  # The first budget has gained so many healthy pods since the drain began.


def refusal_of(simulation: Simulation, pod: PodInfo) -> RefusedEviction | None:
    """Returns the API's answer to an eviction of the pod at this moment, or None if it is granted."""
    health = simulation.controllers.budgets
    if not health.of(pod) or not simulation.has_started(pod):
        return None
    is_ready = simulation.is_ready(pod)
    refusal = refusal_by(health, pod, is_ready)
    if refusal and simulation.controllers.is_refused_for_good():
        # A budget no longer expects the replicas of a workload that has no pod at all.
        now = Budgets(simulation.state, like=simulation.baseline.budgets).matching(health.labelled(pod))[0]
        refusal = refusal_by(health, pod, is_ready, now)
    if is_ready and (stale := stale_budget(health, pod)) and simulation.choices.one_of((False, True)):
        return None if refusal else RefusedEviction(Why.NONE_LEFT, [stale])
    return refusal


def stale_budget(health: BudgetHealth, pod: PodInfo) -> BudgetStatus | None:
    """Returns the pod's only budget if its stored status may make the API answer the other way.

    The status is counted afresh once any of its pods changes.
    """
    budgets = health.of(pod)
    is_stale = len(budgets) == 1 and not health.changes[budgets[0].key] and health.is_stale(budgets[0])
    return budgets[0] if is_stale else None


def refusal_by(
    health: BudgetHealth, pod: PodInfo, is_ready: bool, now: BudgetStatus | None = None
) -> RefusedEviction | None:
    """Returns the refusal that the pod's budgets give, or None if they let it go.

    `now` is the pod's budget counted afresh, for when the replicas that it expects may have changed.
    """
    budgets = health.of(pod)
    if not budgets or pod.terminating or (pod.bound and dig(pod.obj, "status", "phase") == "Pending"):
        return None
    if len(budgets) > 1:
        return RefusedEviction(Why.OVERLAP, budgets)
    status = budgets[0]._replace(scale=now.scale) if now else budgets[0]
    change = health.changes[status.key]
    if status.allowed(change) > 0:
        return None
    if is_ready:
        return RefusedEviction(Why.NONE_LEFT, [status], change)
    always = dig(status.obj, "spec", "unhealthyPodEvictionPolicy") == "AlwaysAllow"
    may_go = always or status.healthy + change >= status.desired > 0
    return None if may_go else RefusedEviction(Why.UNREADY, [status], change)


def eviction_hooks_of(state: ClusterState) -> list[EvictionHook]:
    return state.memo("eviction hooks", lambda: list(eviction_hooks(state.objects)), lasting=True)


def hooks_asked_about(state: ClusterState, pod: PodInfo) -> list[EvictionHook]:
    """Returns the admission webhooks and policies that see the pod's eviction before any budget does."""
    if not (hooks := eviction_hooks_of(state)):
        return []
    namespace = pod.template.namespace
    labels, is_complete = state.namespace_labels(namespace), state.get("Namespace", namespace) is not None
    return [hook for hook in hooks if hook.is_asked(labels, pod.name, has_all_labels=is_complete)]
