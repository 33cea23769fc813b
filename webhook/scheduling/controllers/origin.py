"""Finds the template that a stored pod was made from, and what admission did to it on the way."""

from typing import NamedTuple

from webhook.model.annotations import LIMIT_RANGER, TEMPLATE_GENERATION
from webhook.model.paths import Obj, dig, mapping, sequence, text
from webhook.scheduling.admission.mutations import Mutations, mutations_between, without_defaults
from webhook.scheduling.admission.namespace_defaults import selector_of
from webhook.scheduling.controllers.ownership import owners_of, stored_owner
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo


class Origin(NamedTuple):
    """Holds a pod's template as its controller stores it."""

    template: Obj
    is_exact: bool  # If this is false, the pod may be of an older revision.


def origin_of(state: ClusterState, pod: PodInfo) -> Origin | None:
    labels = pod.template.labels
    for depth, owner in enumerate(owners_of(state, pod.template)[:2]):
        obj = stored_owner(state, owner, pod.template.namespace)
        if isinstance(dig(obj, "spec", "template", "spec"), dict) and obj:
            revision = dig(obj, "status", "updateRevision") or dig(obj, "metadata", "annotations", TEMPLATE_GENERATION)
            is_current = revision and revision in map(
                labels.get, ("controller-revision-hash", "pod-template-generation")
            )
            return Origin(
                obj["spec"]["template"], not depth and bool(is_current or owner.kind in ("ReplicaSet", "Job"))
            )
    return None


def spec_before_defaults(pod: PodInfo) -> Obj:
    return without_defaults(pod.template.spec, text(dig(pod.obj, "metadata", "annotations", LIMIT_RANGER)))


def by_webhooks(state: ClusterState, pod: PodInfo, otherwise: Obj) -> Mutations:
    """Returns what was done to the pod by anything that berth does not model. Raises Refused.

    Where its controller was not read, it is compared with the spec `otherwise`.
    """
    origin, namespace, cluster = origin_of(state, pod), pod.template.namespace, state.cluster
    if origin is None:
        return mutations_between(otherwise, pod.template.spec, is_exact=False)._replace(tolerations=())
    found = mutations_between(origin.template["spec"], spec_before_defaults(pod), is_exact=origin.is_exact)
    if not any(found):
        return found
    by_class = dig(cluster.get("RuntimeClass", text(pod.template.spec.get("runtimeClassName"))), "scheduling")
    selector = selector_of(cluster.get("Namespace", namespace))
    explained = {*mapping(dig(by_class, "nodeSelector")), *(selector.labels if selector else ())}
    # One pod alone may have been resized in place, and a snapshot may be too old to show a LimitRange's part.
    may_be_defaults = not cluster.has_fields_of(3) and cluster.in_namespace("LimitRange", namespace)
    is_shared = len(state.index.pods.of(pod.template)) > 1
    return found._replace(
        node_selector={key: value for key, value in found.node_selector.items() if key not in explained},
        tolerations=[added for added in found.tolerations if added not in sequence(dig(by_class, "tolerations"))],
        resources={
            name: sizes
            for name, sizes in found.resources.items()
            if (is_shared or not sizes[0]) and not may_be_defaults
        },
        fields={
            path: value for path, value in found.fields.items() if not pod.template.daemon or "nodeAffinity" not in path
        },
    )
