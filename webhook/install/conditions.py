"""CEL for `matchConditions`: which built-in objects are worth a call.

The API server has validated an object before it calls a validating webhook, so fields that only an `*-invalid` rule
reads, such as tolerations, need no call.
"""

import json

from webhook.model import labels
from webhook.model.disks import DRIVERS
from webhook.model.kinds import BUILTIN, VOLUME
from webhook.volumes.siblings import ZONE_ANNOTATION

WORKLOADS = [kind for kind in BUILTIN.values() if kind is not VOLUME]


def pod_of(root: str) -> str:
    """The pod, or the pod template, of the built-in workload `root`."""
    paths = {kind.kind: ".".join((root, *kind.locations[0].path[:-1])) for kind in WORKLOADS}
    usual = paths["Deployment"]
    return "".join(f"request.kind.kind == '{k}' ? {path} : " for k, path in paths.items() if path != usual) + usual


def _has_key(path: str, *keys: str) -> str:
    return f"has({path}) && {json.dumps(keys)}.exists(key, key in {path})"


_ZONE_LABELS = _has_key("object.metadata.labels", labels.ZONE, labels.REGION, labels.BETA_ZONE, labels.BETA_REGION)
_PROVISIONED = _has_key("object.metadata.annotations", "pv.kubernetes.io/provisioned-by")

WORKLOAD = (
    f"[{pod_of('object')}].exists(pod, has(pod.spec.affinity) || has(pod.spec.topologySpreadConstraints)"
    f" || {_has_key('pod.spec.nodeSelector', *labels.BETA_TO_GA)}"
    f" || has(pod.metadata) && {_has_key('pod.metadata.annotations', labels.LEGACY_AFFINITY)})"
)
# Any workload may lack room, but a controller's pods were forecast with their owner.
WORKLOAD_WITH_FORECAST = f"request.kind.kind != 'Pod' || !has(object.metadata.ownerReferences) || {WORKLOAD}"
VOLUME_CHECK = f"has(object.spec.nodeAffinity) || {_ZONE_LABELS}"
# This hook fails closed. A CSI provisioner's volumes bring their own affinity, and never wait for berth.
VOLUME_CREATE = " || ".join(
    [
        _ZONE_LABELS,
        *(f"has(object.spec.{driver.in_tree})" for driver in DRIVERS),
        f"has(object.spec.csi) && has(object.spec.csi.driver)"
        f" && object.spec.csi.driver in {json.dumps([driver.csi for driver in DRIVERS])} && !({_PROVISIONED})",
    ]
)
VOLUME_UPDATE = (
    "has(oldObject.spec.nodeAffinity)"
    " && (!has(object.spec.nodeAffinity) || object.spec.nodeAffinity != oldObject.spec.nodeAffinity)"
)
CLAIM_UPDATE = (
    f"{_has_key('oldObject.metadata.annotations', ZONE_ANNOTATION)} && has(oldObject.spec.selector)"
    " && (!has(object.spec.selector) || object.spec.selector != oldObject.spec.selector)"
)
