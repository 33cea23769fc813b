"""Explains why a budget holds a pod, and what could be changed."""

from collections.abc import Iterator

from webhook.model.owners import Owner, owner_of
from webhook.model.paths import Obj, count, dig, listed, printable, show
from webhook.scheduling.controllers.autoscaler import autoscaler_for
from webhook.scheduling.controllers.ownership import owners_of, stored_owner, workload_owner
from webhook.scheduling.framework.edits import REMOVE, Cost, Edit, changed
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.report.fixes import Fix
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.simulate.budgets import KIND, BudgetStatus, may_lack_scale
from webhook.scheduling.simulate.eviction import RefusedEviction, Why
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet
from webhook.scheduling.state.pods import PodInfo

_AMOUNTS = ("minAvailable", "maxUnavailable")


def budget_reason(state: ClusterState, pod: PodInfo, refusal: RefusedEviction) -> Reason:
    """Returns why a budget holds the pod. The details say if the budget must not be edited, and what to do instead."""
    details = [printable(line) for status in refusal.budgets for line in _why_not_to_edit(state, status)]
    if pod.template.daemon:
        details.append(
            "kubectl skips only the pods of existing DaemonSets of apps. --pod-selector can leave others out."
        )
    return _refusal_reason(refusal)._replace(details=tuple(dict.fromkeys(details)))


def unknown_scale_words(owner: Owner) -> str:
    kind = printable(f"{owner.kind}.{owner.group}")
    return f"Unless {kind} has a scale subresource, a percentage or maxUnavailable allows no eviction of its pods."


def _why_not_to_edit(state: ClusterState, status: BudgetStatus) -> list[str]:
    """Returns sentences on why a budget must not be edited, or none if berth may offer to edit it."""
    name = show(status.key[1])
    if manager := status.manager:
        return [f"{name} is managed by {manager}, which would undo an edit.", manager.behaviour, manager.remedy]
    for template in state.selected_templates(status.term):
        if template.owner and may_lack_scale(template.owner) and not status.has_counted_scale:
            return [unknown_scale_words(template.owner)]
        if not state.cluster.has_fields_of(3) and any(map(may_lack_scale, owners_of(state, template))):
            return [f"An operator runs its pods, and the snapshot is too old to say whether it manages {name} too."]
    return []


def _refusal_reason(refusal: RefusedEviction) -> Reason:
    status, healthy = refusal.budgets[0], refusal.budgets[0].healthy + refusal.change
    field = next((name for name in _AMOUNTS if dig(status.obj, "spec", name) is not None), "")
    if refusal.why is Why.OVERLAP:
        names = listed([show(other.key[1]) for other in refusal.budgets])
        message = (
            f"PodDisruptionBudgets {names} all select it, and the API refuses to evict a pod that has more than one"
        )
        return Reason("budget", ("spec", "selector"), printable(message))
    setting = f"{field}: {dig(status.obj, 'spec', field)}" if field else "neither minAvailable nor maxUnavailable"
    budget = f"PodDisruptionBudget {show(status.key[1])} ({setting})"
    if field and status.budget.needs_scale and not status.scale:
        message = f"{budget} allows no eviction, since a pod that it selects has no controller with a count of replicas"
    else:
        message = f"{budget} allows no eviction: it needs {count(status.desired, 'healthy pod')}, and has {healthy:,}"
    if refusal.why is Why.UNREADY:
        message += "; this pod is not ready, and without AlwaysAllow such a pod may not go either"
    elif refusal.change < 0:
        message += ", since the successor of a pod that was evicted before does not run"
    return Reason("budget", ("spec", field or "selector"), printable(message))


def budget_fixes(state: ClusterState, pod: PodInfo, refusal: RefusedEviction, draining: NodeSet) -> Iterator[Fix]:
    """Yields possible fixes for a budget that holds the pod, the least drastic first. They have not been tried yet."""
    status = refusal.budgets[0]
    if refusal.why is Why.OVERLAP:
        for kept in refusal.budgets:
            if not any(_why_not_to_edit(state, other) for other in refusal.budgets if other is not kept):
                yield _only(kept, refusal.budgets)
        return
    if _why_not_to_edit(state, status):
        if not status.manager and refusal.change >= 0:  # a manager may raise the budget with the replicas
            yield from _one_more_replica(state, pod, draining)
        return
    if refusal.why is Why.UNREADY:
        yield _edited(status, "set unhealthyPodEvictionPolicy: AlwaysAllow", unhealthyPodEvictionPolicy="AlwaysAllow")
    if refusal.change < 0:  # the budget is doing its job
        return
    if status.scale is None and status.budget.needs_scale:
        least = max(0, status.healthy - 1)
        yield _edited(status, f"set minAvailable: {least}", minAvailable=least, maxUnavailable=REMOVE)
        return
    one_may_go = _edited(status, "set maxUnavailable: 1", maxUnavailable=1, minAvailable=REMOVE)
    more = _one_more_replica(state, pod, draining)
    if status.healthy > 1:
        yield one_may_go
        yield from more
    else:
        yield from more
        yield one_may_go._replace(
            edits=(_with_words(one_may_go.edits[0], ", and accept that the pod is down while it moves"),)
        )


def _with_words(edit: Edit, words: str) -> Edit:
    return edit._replace(says=edit.says + words)


def _edited(status: BudgetStatus, says: str, **fields: object) -> Fix:
    after: Obj = {**status.obj, "kind": KIND}
    for field, value in fields.items():
        if value is not REMOVE or field in after["spec"]:
            after = changed(after, ("spec", field), value)
    replaced = [field for field, value in fields.items() if value is REMOVE and field in status.obj["spec"]]
    says += f"{f' in place of {replaced[0]}' if replaced else ''} in PodDisruptionBudget {show(status.key[1])}"
    return Fix((Edit(Cost.SETTING, says, apply=lambda state: state.put(after)),), {**status.obj, "kind": KIND}, after)


def _only(kept: BudgetStatus, budgets: list[BudgetStatus]) -> Fix:
    others = [status for status in budgets if status is not kept]

    def narrow(state: ClusterState) -> None:
        for status in others:
            state.put({**changed(status.obj, ("spec", "selector"), None), "kind": KIND})

    names, only = listed([show(status.key[1]) for status in others]), show(kept.key[1])
    says = f"delete PodDisruptionBudget {names}, or narrow its selector, so that only {only} selects these pods"
    return Fix((Edit(Cost.SETTING, says, apply=narrow),), {}, {})


def _one_more_replica(state: ClusterState, pod: PodInfo, draining: NodeSet) -> Iterator[Fix]:
    """Yields a fix that adds a replica, unless the pod has volumes, since a new replica would need its own data."""
    template, owner = pod.template, workload_owner(state, pod.template)
    stored = stored_owner(state, owner, template.namespace) if owner else None
    replicas = dig(stored, "spec", "replicas")
    if owner is None or stored is None or type(replicas) is not int or pod.mounts or owner.kind == "StatefulSet":
        return
    if owner_of(stored.get("metadata")):  # its operator would set the replicas back
        return
    before = {**stored, "kind": owner.kind}
    after, its_node = changed(before, ("spec", "replicas"), replicas + 1), state.nodes.named(pod.node)

    def scale(fork: ClusterState) -> None:
        fork.put(after)
        cycle, new = new_cycle(fork, template), PodInfo(f"{pod.name}-sibling", template)
        if node := next(cycle.feasible(new, ~draining), None) or next(cycle.feasible(new, ~its_node), None):
            cycle.place(new, node)

    scaled = autoscaler_for(state, template.namespace, owner.kind, owner.name) is not None
    says = f"run {replicas + 1} replicas of {owner.kind} {show(owner.name)}{', by its autoscaler' if scaled else ''}"
    yield Fix((Edit(Cost.RESIZE, says, apply=scale),), before, before if scaled else after)
