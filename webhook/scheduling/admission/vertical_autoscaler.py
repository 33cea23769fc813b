"""Models a VerticalPodAutoscaler (kubernetes/autoscaler), which gives new pods its recommendation."""

from webhook.model.amounts import format_amount
from webhook.model.paths import Obj, dig, mapping, sequence, show
from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.framework.edits import changed
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.requests import Amounts, amounts, container_amounts, containers
from webhook.scheduling.state.templates import WorkloadId

KIND = "VerticalPodAutoscaler"


def autoscaler_of(state: ClusterState, namespace: str, workload: WorkloadId | None) -> Obj | None:
    for obj in state.objects(KIND, namespace) if workload else ():
        target = dig(obj, "spec", "targetRef")
        is_on = dig(obj, "spec", "updatePolicy", "updateMode") not in ("Off", False)  # YAML reads a bare Off as false
        if is_on and workload and (dig(target, "kind"), dig(target, "name")) == workload[:2]:
            return obj
    return None


def admit(state: ClusterState, draft: Draft, workload: WorkloadId | None) -> None:
    if (autoscaler := autoscaler_of(state, draft.namespace, workload)) is None:
        return
    name = autoscaler["metadata"]["name"]
    status = dig(state.cluster.get(KIND, name, draft.namespace) or autoscaler, "status", "recommendation")
    targets = {
        dig(item, "containerName"): dig(item, "target") for item in sequence(dig(status, "containerRecommendations"))
    }
    for path, container in containers(draft.spec):
        policy = policy_for(autoscaler, container.get("name"))
        if path[0] != "containers" or policy.get("mode") in ("Off", False):
            continue
        requests, limits = (container_amounts(container, side, path) for side in ("requests", "limits"))
        for resource, amount in _within(policy, amounts(targets.get(container.get("name")), path)).items():
            limit = limits.get(resource)
            if limit and policy.get("controlledValues") == "RequestsOnly":
                amount = min(amount, limit)
            elif limit and requests[resource]:  # the limit keeps its ratio to the request
                scaled = format_amount(resource, limit * amount // requests[resource])
                draft.spec = changed(draft.spec, (*path, "resources", "limits", resource), scaled)
            draft.spec = changed(
                draft.spec, (*path, "resources", "requests", resource), format_amount(resource, amount)
            )
            if amount != requests.get(resource):
                whose = f"container {show(container.get('name'))}"
                draft.resizes.append(
                    f"{KIND} {show(name)} sets the {resource} of {whose} to {format_amount(resource, amount)}"
                )


def policy_for(autoscaler: Obj, container: object) -> Obj:
    policies = {
        dig(item, "containerName"): item
        for item in sequence(dig(autoscaler, "spec", "resourcePolicy", "containerPolicies"))
    }
    return mapping(policies.get(container) or policies.get("*"))


def _within(policy: Obj, target: Amounts) -> Amounts:
    least, most = (amounts(policy.get(bound), ()) for bound in ("minAllowed", "maxAllowed"))
    controlled = sequence(policy.get("controlledResources", list(target)))
    return {
        resource: min(max(amount, least.get(resource, 0)), most.get(resource, 1 << 90))
        for resource, amount in target.items()
        if resource in controlled
    }
