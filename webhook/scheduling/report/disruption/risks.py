"""Explains why a pod puts a drain at risk: another order ended otherwise, or something beside Kubernetes decides."""

from collections.abc import Iterator

from webhook.model.eviction_hooks import HOOK_KINDS, EvictionHook
from webhook.model.paths import printable, show
from webhook.model.products.eviction_webhooks import known_webhook
from webhook.scheduling.report.disruption.budget_words import unknown_scale_words
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.simulate.baseline import Baseline
from webhook.scheduling.simulate.budgets import KIND, may_lack_scale
from webhook.scheduling.simulate.drain_filters import is_evicted
from webhook.scheduling.simulate.eviction import eviction_hooks_of, hooks_asked_about
from webhook.scheduling.simulate.scenarios.drain import HELD, LOST, MOVES, PENDING, PodOutcome
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import UNSCHEDULABLE
from webhook.scheduling.state.templates import TemplateInfo

# These are the kinds of the reasons for a risk.
OPERATOR, WEBHOOK, RETURNS, BUDGET, OTHER_ORDER = "operator", "webhook", "tolerates-cordon", "budget", "other-order"
_OUTCOMES = {
    MOVES: "it had a place",
    PENDING: "its replacement did not run",
    HELD: "a budget held it",
    LOST: "nothing made it again",
}


def other_order_reason(outcomes: list[str]) -> Reason:
    ending = ", or ".join(_OUTCOMES.get(outcome, "its outcome was not known") for outcome in outcomes)
    return Reason(OTHER_ORDER, (), f"in another order of events, or with other nodes chosen, {ending}")


def has_no_risk(baseline: Baseline, template: TemplateInfo) -> bool:
    """Says whether `outside_risks` can find nothing for such a pod, unless an operator got it past a budget."""
    if eviction_hooks_of(baseline.state) or template.tolerates(UNSCHEDULABLE):
        return False
    is_custom = template.owner is not None and may_lack_scale(template.owner)
    return not any(is_custom or status.manager for status in baseline.budgets.matching(template))


def outside_risks(baseline: Baseline, drained: PodOutcome, node: str) -> Iterator[Reason]:
    state, pod, template = baseline.state, drained.pod, drained.pod.template
    if drained.preemptor or not is_evicted(state, pod):
        return
    if drained.relies_on:
        operator, status = drained.relies_on
        managed = f", which is managed by {status.manager}," if status.manager else ""
        message = f"PodDisruptionBudget {show(status.key[1])}{managed} holds it until the operator acts on the cordon"
        details = operator.behaviour, f"If the drain hangs, do not edit the budget. {operator.remedy}"
        yield Reason(OPERATOR, (), printable(message), details=details)
    for hook in hooks_asked_about(state, pod):
        yield from _of_hook(hook, drained)
    if drained.outcome == MOVES and template.tolerates(UNSCHEDULABLE) and _may_use(state, drained, node):
        message = f"it tolerates {UNSCHEDULABLE.key}, so its replacement may be put on the cordoned node again"
        effect = "kubectl then ends with the pod still there, and a tool that waits for an empty node never does."
        remedy = "Tolerate only the taints that it needs, each by its key."
        yield Reason(RETURNS, ("spec", "template", "spec", "tolerations"), message, details=(effect, remedy))
    for status in baseline.budgets.matching(template):
        name, manager, owner = f"PodDisruptionBudget {show(status.key[1])}", status.manager, template.owner
        if manager and state.was_put(KIND, status.key):
            message = f"{name} is managed by {manager}, which would undo the change"
            yield Reason(BUDGET, ("spec",), printable(message), details=(printable(manager.remedy),))
        if owner and may_lack_scale(owner) and status.budget.needs_scale and not status.has_counted_scale:
            message = f"it is not known whether {name} can count its replicas"
            yield Reason(BUDGET, ("spec",), printable(message), details=(unknown_scale_words(owner),))


def unseen_holds(state: ClusterState) -> Iterator[str]:
    """Yields notes on what could hold any drain, and was not read."""
    if not state.cluster.has_fields_of(3):
        yield "The snapshot is too old to show finalizers, budgets' owners or webhooks, which could hold a drain."
    elif unseen := [kind for kind in HOOK_KINDS if not state.listed(kind)]:
        yield f"An eviction could be refused at admission, since these kinds were not read: {', '.join(unseen)}."
    yield from {known.note: None for hook in eviction_hooks_of(state) if (known := known_webhook(hook)) and known.note}


def _of_hook(hook: EvictionHook, drained: PodOutcome) -> Iterator[Reason]:
    name = f"{hook.kind} {show(hook.name)}"
    name = f"webhook {show(hook.webhook)} of {name}" if hook.webhook else name
    asked = f"{name} is asked about pods/eviction{' if its matchConditions hold' * hook.has_conditions}"
    details, known = [], known_webhook(hook)
    if known is None:
        message = f"{asked}, and may refuse it"
    elif known.concerns(drained.pod.template.labels):
        message, details = f"{asked}, and is {known.name}", [known.behaviour]
    elif hook.fails_closed:
        message = f"{asked}, and {known.name} normally lets such a pod go"
    else:
        return
    if hook.webhook and hook.fails_closed:
        details.append("Its failurePolicy is Fail, so the eviction also fails while the webhook does not answer.")
    yield Reason(WEBHOOK, (), printable(message), details=tuple(details))


def _may_use(state: ClusterState, drained: PodOutcome, node: str) -> bool:
    template, nodes = drained.pod.template, state.nodes
    return bool(nodes.named(node) & template.selected_nodes(nodes) & template.tolerated_nodes(nodes))
