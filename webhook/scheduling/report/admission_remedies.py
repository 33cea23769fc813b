"""Proposes edits for a constraint that admission adds, which the workload's own manifest therefore cannot drop."""

from collections.abc import Iterator

from webhook.model.amounts import format_amount
from webhook.model.paths import dig, sequence, show
from webhook.scheduling.admission import vertical_autoscaler
from webhook.scheduling.admission.namespace_defaults import selector_of
from webhook.scheduling.framework.edits import Cost, Edit, changed
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.simulate.verdict.outcome import Outcome
from webhook.scheduling.state.requests import requests_of


def at_the_source(outcome: Outcome, reason: Reason) -> Iterator[Edit]:
    if reason.kind == "resource":
        yield from _cap_recommendation(outcome)
    if reason.path[-2:-1] != ("nodeSelector",) or not outcome.template.source_of(reason.path):
        return
    key = str(reason.path[-1])
    if outcome.template.daemon and (value := dig(outcome.template.spec, "nodeSelector", key)) is not None:
        says = f"add the nodeSelector {key}: {value}, so that it wants no pod on the other nodes"
        yield Edit(Cost.SOFTEN, says, ((reason.path, value),))
    namespace = outcome.state.get("Namespace", outcome.template.namespace)
    if (selector := selector_of(namespace)) is None or outcome.template.source_of(reason.path) != str(selector):
        return
    rest = ",".join(f"{other}={value}" for other, value in selector.labels.items() if other != key)
    edited = {**changed(namespace, ("metadata", "annotations", selector.annotation), rest), "kind": "Namespace"}
    says = f"move it to another namespace, or take {key}={selector.labels[key]} out of {selector}"
    yield Edit(Cost.SETTING, says, apply=lambda state: state.put(edited))


def _cap_recommendation(outcome: Outcome) -> Iterator[Edit]:
    """Yields an edit that caps a VerticalPodAutoscaler at the size of the running pods, which is known to fit."""
    template = outcome.template
    autoscaler = vertical_autoscaler.autoscaler_of(outcome.state, template.namespace, template.made_for)
    written = requests_of(outcome.workload.pod_spec)
    fitting = next((pod.template.requests for pod in outcome.own if pod.bound), written)
    caps = {
        resource: format_amount(resource, fitting[resource])
        for resource in ("cpu", "memory")
        if 0 < fitting.get(resource, 0) < template.requests.get(resource, 0)
    }
    if autoscaler is None or not caps:
        return
    at = ("spec", "resourcePolicy", "containerPolicies")
    policies = [{**policy, "maxAllowed": caps} for policy in sequence(dig(autoscaler, *at)) or [{"containerName": "*"}]]
    capped = {**changed(autoscaler, at, policies), "kind": vertical_autoscaler.KIND}
    bounds = " and ".join(f"{resource}: {amount}" for resource, amount in caps.items())
    whose = f"{vertical_autoscaler.KIND} {show(autoscaler['metadata']['name'])}"
    says = f"set a maxAllowed that a node can hold, such as {bounds}, in {whose}"
    yield Edit(Cost.SETTING, says, apply=lambda state: state.put(capped))
