"""Models the API server's admission, as far as it changes or refuses a pod in a way that bears on placement."""

from webhook.scheduling.admission import (
    default_tolerations,
    dropped_fields,
    limit_ranger,
    namespace_defaults,
    priority,
    resource_quota,
    runtime_class,
    vertical_autoscaler,
    webhooks,
)
from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.errors import Refused
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.mounts import mounts_of
from webhook.scheduling.state.requests import requests_of
from webhook.scheduling.state.templates import TemplateInfo, WorkloadId
from webhook.scheduling.state.terms import terms_of

_FOR_NEW_PODS = (
    dropped_fields.admit,
    limit_ranger.admit,
    namespace_defaults.admit,
    priority.admit,
    runtime_class.admit,
)
# These change nothing in a pod that has been through them, and a stored pod may have been written by hand.
_FOR_ALL_PODS = (default_tolerations.admit,)


def admit(state: ClusterState, draft: Draft, made_for: WorkloadId | None = None) -> TemplateInfo:
    """Returns the template of the pods as they would be stored. Raises Refused for a spec that can never be a pod."""
    written, draft.spec = draft.spec, dict(draft.spec)
    try:
        if not draft.stored:  # Kubernetes' own plugins run again after a webhook has changed the pod
            webhooks.admit(state, draft)
            vertical_autoscaler.admit(state, draft, made_for)
        for plugin in _FOR_ALL_PODS if draft.stored else (*_FOR_NEW_PODS, *_FOR_ALL_PODS):
            plugin(state, draft)
        requests = requests_of(draft.spec)
    except Refused as fault:
        raise fault.under(draft.path) from None
    terms = terms_of(draft.spec.get("affinity"), draft.namespace, draft.labels, stored=draft.stored)
    template = TemplateInfo(draft.namespace, draft.labels, draft.spec, draft.owner, requests, terms)
    template.written, template.path, template.made_for, template.stored = written, draft.path, made_for, draft.stored
    template.added_selector = tuple(draft.added_selector)
    template.uncertainties, template.notes = tuple(draft.uncertainties), tuple(draft.notes)
    template.sources, template.resizes = draft.sources, tuple(draft.resizes)
    template.has_mounts = bool(mounts_of(draft.spec.get("volumes"), ()))
    template.selected_nodes(state.nodes)  # refuses a malformed selector
    for role, required in (("podAffinity", terms.affinity), ("podAntiAffinity", terms.anti)):
        if keyless := [i for i, term in enumerate(required) if not term.key]:
            raise Refused(template.term_path(role, keyless[0]), "the term has no topologyKey", ruled=True)
    if not draft.stored:
        resource_quota.require_values(state, template)
    return template
