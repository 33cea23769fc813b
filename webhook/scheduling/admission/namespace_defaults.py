"""Models PodNodeSelector and PodTolerationRestriction, which apply a namespace's annotations to its pods.

Neither plugin is on by default. An annotation is taken to count unless the namespace's pods show that it does not.
"""

import json
from typing import NamedTuple

from webhook.model.annotations import DEFAULT_TOLERATIONS, NODE_SELECTORS
from webhook.model.paths import Obj, dig, mapping, sequence, show, text
from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.errors import Refused
from webhook.scheduling.state.cluster_state import ClusterState


class NamespaceSelector(NamedTuple):
    namespace: str
    annotation: str
    labels: dict[str, str]

    def __str__(self) -> str:
        return f"the annotation {self.annotation} of namespace {show(self.namespace)}"


def admit(state: ClusterState, draft: Draft) -> None:
    namespace = state.get("Namespace", draft.namespace)
    if not dig(namespace, "metadata", "annotations"):
        return
    if (selector := selector_of(namespace)) and not _is_disproven(state, draft.namespace):
        for key, value in mapping(draft.spec.get("nodeSelector")).items():
            if selector.labels.get(key, value) != value:
                message = f"it conflicts with {key}={selector.labels[key]} in {selector}, so no pod is created"
                raise Refused(("nodeSelector", key), message)
        draft.select(selector.labels, str(selector))
    try:
        draft.tolerate(*sequence(json.loads(text(dig(namespace, "metadata", "annotations", DEFAULT_TOLERATIONS)))))
    except (ValueError, RecursionError):
        return


def selector_of(namespace: Obj | None) -> NamespaceSelector | None:
    for annotation in NODE_SELECTORS:
        pairs = (part.partition("=") for part in text(dig(namespace, "metadata", "annotations", annotation)).split(","))
        if labels := {key.strip(): value.strip() for key, equals, value in pairs if equals}:
            return NamespaceSelector(dig(namespace, "metadata", "name"), annotation, labels)
    return None


def _is_disproven(state: ClusterState, namespace: str) -> bool:
    """Says whether the stored namespace has the annotation, and has pods, and none of them has its selector."""
    stored, templates = selector_of(state.cluster.get("Namespace", namespace)), state.index.pods.templates(namespace)
    if stored is None or not templates:
        return False
    return not any(stored.labels.items() <= mapping(other.spec.get("nodeSelector")).items() for other in templates)
