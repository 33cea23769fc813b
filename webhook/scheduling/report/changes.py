"""Reports as problems what a change to a quota, a class, a node or a budget does to the workloads that run."""

from collections.abc import Iterator

from webhook.model.budgets import parse_budget
from webhook.model.findings import Problem
from webhook.model.paths import Path, count, dig, listed, mapping, printable, show
from webhook.model.products.budget_operators import overlap_remedy
from webhook.scheduling.controllers.ownership import WorkloadKey, key_of_workload
from webhook.scheduling.errors import Refused
from webhook.scheduling.report.summary import why
from webhook.scheduling.simulate.budgets import Budgets
from webhook.scheduling.simulate.drain_filters import is_evicted
from webhook.scheduling.simulate.scenarios.change import Change, Harm, harms_of
from webhook.scheduling.state.terms import PodTerm

_PATHS: dict[str, Path] = {
    "ResourceQuota": ("spec", "hard"),
    "LimitRange": ("spec", "limits"),
    "RuntimeClass": ("scheduling",),
    "NodePool": ("spec",),
}
_REMEDIES = {
    "ResourceQuota": "Relax the quota, or first size the pods, as a LimitRange can.",
    "LimitRange": "Widen the LimitRange, or change the workload first.",
    "Node": "Change the workload first, or keep a node that it can use.",
    "NodePool": "Change the workload first, or keep a pool that can make nodes for it.",
}


def harmed_workloads(change: Change) -> Iterator[Problem]:
    for harm in harms_of(change):
        message = f"{harm.key} runs now, and could not replace its pods: {cause_of(harm)}"
        remedy = _REMEDIES.get(change.kind, "Change the workload first.")
        yield Problem(_path(change), printable(message), str(harm.key), remedy)


def cause_of(harm: Harm) -> str:
    return harm.trouble.message if isinstance(harm.trouble, Refused) else why(harm.trouble)[0].message


def _path(change: Change) -> Path:
    if change.kind != "Node":
        return _PATHS.get(change.kind, ("metadata", "name"))
    old, new = (mapping(dig(node, "metadata", "labels")) for node in (change.old, change.new))
    return ("spec", "taints") if old == new else ("metadata", "labels")


def blocked_drains(change: Change) -> Iterator[Problem]:
    """Judges a budget against the pods that it selects, as if all of them were healthy."""
    state, budget = change.after, parse_budget(change.new or {})
    if budget is None:
        return
    templates = state.selected_templates(PodTerm(budget.selector, frozenset({change.key[0]})))
    running = (template for template in templates if not (template.terminating or template.ended))
    evicted = [template for template in running if is_evicted(state, next(iter(state.pods.of(template))))]
    pods = [pod for template in evicted for pod in state.pods.of(template)]
    keys = sorted({key_of_workload(state, pod) for pod in pods})
    if not keys or not change.replaced.isdisjoint(keys):
        return
    budgets = Budgets(state)
    for template in evicted:
        if others := [status.key[1] for status in budgets.matching(template) if status.key != change.key]:
            whose = _names([key_of_workload(state, next(iter(state.pods.of(template))))])
            message = f"the budget {show(others[0])} also selects the running pods of {whose}"
            both = [status for status in budgets.matching(template) if status.key[1] in (change.key[1], others[0])]
            remedy = overlap_remedy([status.key[1] for status in both if not status.manager])
            yield Problem(
                ("spec", "selector"), f"{message}, and the API server evicts no pod that has two", others[0], remedy
            )
            return
    status = budgets.matching(evicted[0])[0]
    amount = budget.min_available or budget.max_unavailable
    if amount is not None and not budget.disruptions_allowed(max(len(pods), status.scale or 0), status.scale):
        field = "minAvailable" if budget.min_available else "maxUnavailable"
        message = f"{field}: {amount} allows no eviction of the {count(len(pods), 'running pod')} of {_names(keys)}"
        can_scale = all(key.kind in ("Deployment", "StatefulSet", "ReplicaSet") for key in keys)
        remedy = "Use maxUnavailable: 1, or run more replicas." if can_scale else "Give minAvailable as a lower number."
        yield Problem(("spec", field), message, f"{field}: {amount}", remedy)


def _names(keys: list[WorkloadKey]) -> str:
    return printable(listed([f"{key.kind}/{key.name}" for key in keys]))
