"""CEL for `matchConditions`: which volumes and claims are worth a call."""

import json
from collections.abc import Collection

from webhook.install.conditions import has_key
from webhook.model import labels
from webhook.model.disks import CSI_DRIVERS, DRIVERS, VSPHERE_PREFIX, Driver
from webhook.volumes import asking
from webhook.volumes.siblings import ZONE_ANNOTATION
from webhook.volumes.topology import SEPARATOR

_ZONE_LABELS = has_key("object.metadata.labels", labels.ZONE, labels.REGION, labels.BETA_ZONE, labels.BETA_REGION)
_CSI = "has(object.spec.csi) && has(object.spec.csi.driver) && has(object.spec.csi.volumeHandle)"
_CSI_PROVISIONED = f"has(object.spec.csi) && {has_key('object.spec.csi.volumeAttributes', asking.PROVISIONER_IDENTITY)}"
_IN_TREE_PROVISIONED = (
    f"!has(object.spec.csi) && {has_key('object.metadata.annotations', asking.PROVISIONED_BY)}"
    " && has(object.spec.claimRef) && has(object.spec.claimRef.uid)"
)
_LEFT_ALONE = " || ".join(
    [
        f"has(object.spec.nodeAffinity) && ({_CSI_PROVISIONED} || {_IN_TREE_PROVISIONED})",
        *(
            f"{_CSI} && object.spec.csi.driver == '{driver}' && object.spec.csi.volumeHandle.startsWith('{start}')"
            for driver, start in asking.HANDLES_IN_NO_ZONE.items()
        ),
    ]
)


def _hand_written_disk(drivers: Collection[Driver]) -> str:
    in_tree = dict.fromkeys(f"has(object.spec.{driver.in_tree})" for driver in drivers)
    names = json.dumps([driver.csi for driver in drivers])
    return " || ".join([*in_tree, f"{_CSI} && object.spec.csi.driver in {names} && !({_CSI_PROVISIONED})"])


def _label(*keys: str) -> str:
    """CEL for the places that the first of these labels names, as a list."""
    value = "".join(f"object.metadata.?labels[?'{key}'].orValue(" for key in keys) + "''" + ")" * len(keys)
    return f"{value}.split('{SEPARATOR}').filter(name, name != '')"


_ON_AZURE = (
    "has(object.spec.azureDisk) || has(object.spec.azureFile)"
    " || object.spec.?csi.?driver.orValue('').endsWith('.csi.azure.com')"
)
_ZONES = f"{_label(labels.ZONE, labels.BETA_ZONE)}.filter(name, !(name.matches('^[0-9]+$') && ({_ON_AZURE})))"
_REGIONS = _label(labels.REGION, labels.BETA_REGION)
# One host is narrower than any zone. With no label, only the cloud knows the place, and any zone is taken to be it.
_CONFINES = (
    f"e.?operator.orValue('') == 'In' && has(e.key) && has(e.values) && (e.key == '{labels.HOSTNAME}'"
    f" ? size(e.values) == 1 : (e.key.matches('[/-]' + place.word + '$') || e.key.startsWith('{VSPHERE_PREFIX}'))"
    " && (size(place.names) == 0 || e.values.all(value, value in place.names)))"
)
_TERMS = "object.spec.?nodeAffinity.?required.?nodeSelectorTerms.orValue([])"
_OPEN_TERM = (
    "size(term.?matchExpressions.orValue([])) + size(term.?matchFields.orValue([])) > 0"
    f" && !term.?matchExpressions.orValue([]).exists(e, {_CONFINES})"
)
_PLACE = (
    f"size(zones) == 0 && size({_REGIONS}) > 0"
    f" ? {{'word': dyn('region'), 'names': dyn({_REGIONS})}} : {{'word': dyn('zone'), 'names': dyn(zones)}}"
)

VOLUME_CHECK = f"has(object.spec.nodeAffinity) || {_ZONE_LABELS}"
VOLUME_CREATE = f"({_ZONE_LABELS} || {_hand_written_disk(CSI_DRIVERS.values())}) && !({_LEFT_ALONE})"
# Whether a volume that passes VOLUME_CREATE could go where its disk is not, unless berth patches it. Only then does
# its creation fail closed. A `local` volume is on one node. `%(lookedUp)s` is LOOKED_UP for the install's cloud.
MUST_CONFINE = (
    f"!has(object.spec.local) && [{_ZONES}].exists(zones, [{_PLACE}].exists(place,"
    f" (size(place.names) > 0 || %(lookedUp)s) && (size({_TERMS}) == 0 || {_TERMS}.exists(term, {_OPEN_TERM}))))"
)
LOOKED_UP = {
    provider: _hand_written_disk([driver for driver in CSI_DRIVERS.values() if driver.provider == provider])
    for provider in (driver.provider for driver in DRIVERS)
}
VOLUME_UPDATE = (
    "has(oldObject.spec.nodeAffinity)"
    " && (!has(object.spec.nodeAffinity) || object.spec.nodeAffinity != oldObject.spec.nodeAffinity)"
)
CLAIM_UPDATE = (
    f"{has_key('oldObject.metadata.annotations', ZONE_ANNOTATION)} && has(oldObject.spec.selector)"
    " && (!has(object.spec.selector) || object.spec.selector != oldObject.spec.selector)"
)
MUST_NOT_BE_MISSED = f"({VOLUME_CREATE}) && ({MUST_CONFINE})"
MAY_BE_MISSED = f"request.operation == 'UPDATE' ? {VOLUME_UPDATE} : ({VOLUME_CREATE}) && !({MUST_CONFINE})"
