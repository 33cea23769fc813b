"""CEL for `matchConditions`: which built-in workloads are worth a call.

The API server has validated an object before it calls a validating webhook, so what only an `*-invalid` rule
would find, such as a malformed toleration, needs no call. Only a StatefulSet's template is not validated before 1.34.
"""

import json

from webhook.model import forecast_scope, labels
from webhook.model.fields import RULE_FIELDS
from webhook.model.kinds import BUILTIN, VOLUME
from webhook.model.revisions import REVISION, WRITERS

WORKLOADS = [kind for kind in BUILTIN.values() if kind is not VOLUME]
IS_REVISION = f"request.kind.kind == '{REVISION.kind}'"
BY_REVISION_WRITER = f"request.userInfo.username in {json.dumps(WRITERS)}"


def pod_of(root: str) -> str:
    """The pod, or the pod template, of the built-in workload `root`."""
    paths = {kind.kind: ".".join((root, *kind.locations[0].path[:-1])) for kind in WORKLOADS}
    usual = paths["Deployment"]
    return "".join(f"request.kind.kind == '{k}' ? {path} : " for k, path in paths.items() if path != usual) + usual


def has_key(path: str, *keys: str) -> str:
    return f"has({path}) && {json.dumps(keys)}.exists(key, key in {path})"


_WORTH_A_CALL = " || ".join(f"has(pod.spec.{field.name})" for field in RULE_FIELDS if field.needs_call)
# Every beta key, and every near miss of a well-known one, has a prefix. The commonest sound entries need no call.
_SOUND_KEYS = (labels.HOSTNAME, labels.ZONE, labels.REGION, labels.INSTANCE_TYPE)
_SOUND_PAIRS = (
    "kubernetes.io/os=linux",
    "kubernetes.io/os=windows",
    "kubernetes.io/arch=amd64",
    "kubernetes.io/arch=arm64",
)
_DOUBTFUL_SELECTOR = (
    "has(pod.spec.nodeSelector) && pod.spec.nodeSelector.exists(key, key.contains('/')"
    f" && !(key in {json.dumps(_SOUND_KEYS)})"
    f" && !(key + '=' + pod.spec.nodeSelector[key] in {json.dumps(_SOUND_PAIRS)}))"
)
_UNVALIDATED = "request.kind.kind == 'StatefulSet' && (has(pod.spec.tolerations) || has(pod.spec.nodeSelector))"
# Every pod has tolerations, and every DaemonSet's pod tolerates the cordon. A controller's pods get no call for them.
_TOLERATES_CORDON = (
    "request.kind.kind != 'DaemonSet' && (request.kind.kind != 'Pod' || !has(object.metadata.ownerReferences))"
    " && has(pod.spec.tolerations) && pod.spec.tolerations.exists(t,"
    f" (!has(t.key) || t.key == '{labels.CORDON_TAINT}') && (!has(t.effect) || t.effect == 'NoSchedule'))"
)

_HAS_PLACEMENT = (
    f"[{pod_of('object')}].exists(pod, {_WORTH_A_CALL}"
    f" || {_DOUBTFUL_SELECTOR}"
    f" || {_UNVALIDATED}"
    f" || {_TOLERATES_CORDON}"
    f" || has(pod.metadata) && {has_key('pod.metadata.annotations', labels.LEGACY_AFFINITY)})"
)
_UNLESS_A_REVISION = f"{IS_REVISION} ? !({BY_REVISION_WRITER}) :"

WORKLOAD = f"{_UNLESS_A_REVISION} {_HAS_PLACEMENT}"

_USER = "request.userInfo.username"
_BY_COMPONENT = (
    f"{_USER}.startsWith('{forecast_scope.KUBE_SYSTEM}') && {_USER}.endsWith('{forecast_scope.CONTROLLER_SUFFIX}')"
    f" || {_USER} in {json.dumps(forecast_scope.OTHER_COMPONENTS)}"
    f" || has(request.userInfo.groups) && '{forecast_scope.KUBELETS}' in request.userInfo.groups"
)
_IS_CHILD = f"request.kind.kind in {json.dumps(forecast_scope.CHILDREN)} && has(object.metadata.ownerReferences)"


def _differs(*fields: str) -> str:
    return " || ".join(f"object.{field} != oldObject.{field}" for field in fields)


# A workload that has placement is sent by WORKLOAD, and gets its forecast in that call.
FORECAST_WORKLOAD = (
    f"!({_IS_CHILD}) && !({_BY_COMPONENT})"
    f" && (request.operation == 'CREATE' || request.kind.kind != 'Pod' && {_differs('spec')}) && !{_HAS_PLACEMENT}"
)
FORECAST_CHANGE = (
    f"!({_BY_COMPONENT}) && (request.operation == 'DELETE' || !({_IS_CHILD})"
    f" && (request.operation == 'CREATE' || {_differs('?spec', '?scheduling', '?overhead')}))"
)
FORECAST_NODE = (
    f"!({_BY_COMPONENT}) && ({_differs('metadata.?labels', '?spec.?taints')}"
    " || object.?spec.?unschedulable.orValue(false) && !oldObject.?spec.?unschedulable.orValue(false))"
)
