"""A pod's partners are the pods that meet every term of its required pod affinity."""

from webhook.model.selectors import matches
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo
from webhook.scheduling.state.terms import PodTerm


def is_partner(state: ClusterState, template: TemplateInfo, other: TemplateInfo) -> bool:
    terms = template.terms.affinity
    return bool(terms) and all(state.selects(as_incoming(state, term), other) for term in terms)


def partners_of(state: ClusterState, template: TemplateInfo) -> list[PodInfo]:
    """Returns the partners that are on a node."""
    terms = template.terms.affinity
    found = state.selected(as_incoming(state, terms[0])) if terms else ()
    return [pod for pod in found if is_partner(state, template, pod.template)]


def as_incoming(state: ClusterState, term: PodTerm) -> PodTerm:
    """For the pod that it is placing, kube-scheduler 1.34 also tries the namespaceSelector on an empty set of labels.

    So one made only of NotIn and DoesNotExist reaches every namespace, even those that it was to leave out.
    """
    if term.scope and state.features.negative_namespace_selector_reaches_all and matches(term.scope, {}):
        return term._replace(scope=())
    return term
