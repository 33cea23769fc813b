"""Models DefaultTolerationSeconds, and ExtendedResourceToleration if the policy says that it runs."""

from webhook.model.paths import dig, sequence
from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NOT_READY, UNREACHABLE
from webhook.scheduling.state.requests import is_extended, requests_of


def admit(state: ClusterState, draft: Draft) -> None:
    written = sequence(draft.spec.get("tolerations"))
    spoken_of = {
        str(dig(toleration, "key") or "")
        for toleration in written
        if dig(toleration, "effect") in (None, "", "NoExecute")
    }
    for key in (NOT_READY, UNREACHABLE):
        if spoken_of.isdisjoint(("", key)):
            draft.tolerate({"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300})
    if state.policy.extended_resource_toleration:
        for resource in filter(is_extended, requests_of(draft.spec)):
            draft.tolerate({"key": resource, "operator": "Exists", "effect": "NoSchedule"})
