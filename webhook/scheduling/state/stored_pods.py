"""Read a cluster's pods. This runs for every one of them, so pods that are alike share one template."""

from hashlib import blake2b
from typing import Any, NamedTuple

import msgspec

from webhook.model.annotations import MIRROR_POD
from webhook.model.cluster import Key
from webhook.model.owners import Owner, controller_of
from webhook.model.paths import Obj, dig, mapping, sequence, text
from webhook.model.selectors import parse_node_term
from webhook.model.versions import Features
from webhook.scheduling.state.mounts import mounts_of
from webhook.scheduling.state.nodes import labels_of
from webhook.scheduling.state.pods import ENDED, PodInfo
from webhook.scheduling.state.requests import Amounts, requests_of
from webhook.scheduling.state.templates import NODE_AFFINITY, TemplateInfo
from webhook.scheduling.state.terms import terms_of

_encode = msgspec.json.Encoder().encode
_CACHED_REQUESTS = 20_000


class _Extra(NamedTuple):
    """What sets a template apart besides its labels, its owner and its spec."""

    resize: Obj | None
    has_mounts: bool
    terminating: bool
    ended: bool


class PodReader:
    """Makes a PodInfo of each stored pod."""

    def __init__(self, features: Features) -> None:
        self._features = features
        self._templates: dict[bytes, TemplateInfo] = {}
        self._digests: dict[TemplateInfo, bytes] = {}
        self._requests: dict[bytes, Amounts] = {}
        # Lists are sorted by name, so a pod is usually just like the one before it.
        self._last: tuple[Any, TemplateInfo] | None = None

    def read(self, key: Key, obj: Obj) -> PodInfo:
        spec, status, metadata = obj.get("spec") or {}, obj.get("status") or {}, obj["metadata"]
        mounts = mounts_of(spec["volumes"], ("spec",)) if "volumes" in spec else ()
        shared = {**spec, "nodeName": None, "volumes": None}
        resize = self._resize(status) if "containerStatuses" in status or "resources" in status else None
        phase = metadata.get("deletionTimestamp") is not None, status.get("phase") in ENDED
        get = metadata.get
        marks = key[0], get("labels"), get("ownerReferences"), get("annotations"), shared, resize, not mounts, phase
        if self._last is None or marks != self._last[0]:
            self._last = marks, self._template(key[0], metadata, shared, _Extra(resize, bool(mounts), *phase))
        pod = PodInfo(key[1], self._last[1], mounts, "" if phase[1] else spec.get("nodeName") or "", obj)
        if not pod.node:
            pod.nominated_node = text(status.get("nominatedNodeName"))
            pod.only_node = _target_node(spec) if pod.template.daemon else ""
        return pod

    def forget(self, template: TemplateInfo) -> None:
        """Its last pod has gone."""
        del self._templates[self._digests.pop(template)]
        self._last = None

    def _resize(self, status: Obj) -> Obj:
        fields = ["containerStatuses", "initContainerStatuses"] if self._features.container_resize else []
        if self._features.pod_level_resize:
            fields += ["resources", "allocatedResources"]
        resize = {field: status[field] for field in fields if field in status}
        if self._features.resize_compares_sums:
            resize["bySums"] = True
        for condition in sequence(status.get("conditions")):
            if condition.get("reason") == "Infeasible" and condition.get("type") == "PodResizePending":
                resize["infeasible"] = True
        return resize

    def _template(self, namespace: str, metadata: Obj, spec: Obj, extra: _Extra) -> TemplateInfo:
        owner, labels = controller_of(metadata), labels_of(metadata)
        if owner is None and dig(metadata, "annotations", MIRROR_POD) is not None:
            owner = Owner("", "Node", "")
        if owner and owner.kind == "DaemonSet" and dig(spec, "affinity", "nodeAffinity"):
            # Its controller has put each pod's own node there.
            spec = {**spec, "affinity": {**mapping(spec["affinity"]), "nodeAffinity": None}}
        digest = blake2b(_encode((namespace, labels, owner, spec, extra)), digest_size=16).digest()
        if digest not in self._templates:
            terms = terms_of(spec.get("affinity"), namespace, labels, stored=True)
            template = TemplateInfo(namespace, labels, spec, owner, self._requests_of(spec, extra.resize), terms)
            template.has_mounts = extra.has_mounts
            if extra.terminating or extra.ended:
                template.terminating, template.ended, template.permanent = extra.terminating, extra.ended, False
            self._templates[digest], self._digests[template] = template, digest
        return self._templates[digest]

    def _requests_of(self, spec: Obj, resize: Obj | None) -> Amounts:
        """Each member of a StatefulSet has labels, and so a template, of its own."""
        mark = _encode([*map(spec.get, ("containers", "initContainers", "overhead", "resources")), resize])
        if mark not in self._requests:
            if len(self._requests) >= _CACHED_REQUESTS:
                self._requests.clear()
            self._requests[mark] = requests_of(spec, resize)
        return self._requests[mark]


def _target_node(spec: Obj) -> str:
    """Of a DaemonSet's pod that is Pending."""
    for term in map(parse_node_term, sequence(dig(spec, *NODE_AFFINITY, "nodeSelectorTerms"))):
        for field in term.fields:
            if field.operator == "In" and field.values:
                return field.values[0]
    return ""
