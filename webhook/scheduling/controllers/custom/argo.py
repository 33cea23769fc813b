"""Reads Argo Rollouts (rollout/templateref.go and utils/replicaset)."""

from collections.abc import Iterator

from webhook.model.kinds import group_kind
from webhook.model.owners import Owner
from webhook.model.paths import dig, mapping, show
from webhook.scheduling.controllers.custom.resource import SELECTOR, TEMPLATE, CustomResource, NotPlain, Pods
from webhook.scheduling.controllers.ownership import ROLLOUT_HASH

_REFERENCE = ("spec", "workloadRef")
_REFERABLE = (("apps", "Deployment"), ("apps", "ReplicaSet"), ("", "PodTemplate"))
_CANARY, _BLUE_GREEN = ("spec", "strategy", "canary"), ("spec", "strategy", "blueGreen")


def rollout(resource: CustomResource) -> Iterator[Pods]:
    # Its pods belong to a ReplicaSet, which is what replaces one that is lost.
    owner = Owner("apps", "ReplicaSet", f"{resource.name}-new")
    pods = Pods(("spec",), owner, resource.owned_by(resource.as_owner), revision_label=ROLLOUT_HASH)
    resource.copy_count(pods, ("spec", "replicas"))
    resource.copy(pods, SELECTOR, SELECTOR)
    if resource.get(*_REFERENCE) is None:
        resource.copy_template(pods, TEMPLATE)
    else:
        _borrow_template(resource, pods)
    _strategy(resource, pods)
    yield pods


def _borrow_template(resource: CustomResource, pods: Pods) -> None:
    type_, name = group_kind(mapping(resource.get(*_REFERENCE))), resource.text(*_REFERENCE, "name")
    other = resource.find(type_, name) if type_ in _REFERABLE else None
    holder = other if type_[1] == "PodTemplate" else dig(other, "spec")
    if not isinstance(dig(holder, "template", "spec"), dict):
        lack = "which is neither in the input nor known to be in the cluster"
        raise NotPlain(_REFERENCE, f"its template is that of {type_[1] or 'the object'} {show(name)}, {lack}")
    pods.template_of = f"{type_[1]}/{name}"
    pods.put(TEMPLATE, dig(holder, "template"), _REFERENCE)
    pods.notes.append(f"Its template is that of {pods.template_of}, so that is where to change it.")
    if resource.get(*SELECTOR) is None:
        pods.put(SELECTOR, dig(holder, "selector"), _REFERENCE)
    if resource.get(*_REFERENCE, "scaleDown") == "progressively":
        is_own, is_taken_over = pods.is_own, resource.owned_by(Owner(*type_, name))
        pods.is_own, pods.takes_over = lambda template: is_own(template) or is_taken_over(template), True


def _strategy(resource: CustomResource, pods: Pods) -> None:
    """Copies a Rollout's strategy.

    A canary with no traffic routing is bounded as a Deployment's update is, and has the same defaults.
    """
    canary = resource.get(*_CANARY)
    if isinstance(canary, dict) and not canary.get("trafficRouting"):
        pods.put(("spec", "strategy"), {}, _CANARY)
        for limit in ("maxSurge", "maxUnavailable"):
            resource.copy(pods, ("spec", "strategy", "rollingUpdate", limit), (*_CANARY, limit))
        pods.words = {"strategy.rollingUpdate.": "strategy.canary."}
        if canary.get("steps"):
            pods.notes.append("Its canary steps are not played, and one of them may need room for more pods.")
    elif canary or resource.get(*_BLUE_GREEN) is not None:
        pods.doubles_in_update = dig(canary, "dynamicStableScale") is not True
    if any(resource.get(*at, "antiAffinity") for at in (_CANARY, _BLUE_GREEN)):
        pods.notes.append("Its strategy's antiAffinity between old and new pods is not modelled.")
