"""Admission of a CSINode: cap each driver's count. A CSINode is never denied."""

import os
import re
from contextlib import suppress

from webhook import limits_file, log
from webhook.errors import BerthError
from webhook.kube.client import ApiError
from webhook.kube.paths import path_of
from webhook.kube.watch import ClusterWatch
from webhook.model import labels
from webhook.model.cluster import key_of
from webhook.model.findings import AUDIT
from webhook.model.paths import Obj, dig, show, text
from webhook.model.resources import LIMITS_CONFIG_MAP
from webhook.policy import Policy
from webhook.server import metrics
from webhook.server.fresh import Fresh
from webhook.server.review import Request
from webhook.server.verdict import Verdict, diff
from webhook.volumes import csinode, limits

FEATURE = "attach-limits"
_NAMESPACE, _NAME = LIMITS_CONFIG_MAP
_ALWAYS_MUTABLE_FROM = 36  # the minor version of Kubernetes
_RESERVED_SECONDS = 1  # of the request's time, for the answer


class AttachLimits:
    def __init__(self, state: ClusterWatch) -> None:
        self._state = state
        self._limits = limits.Limits(environment=limits.parse_environment(os.environ.get(limits.VARIABLE)))
        self._malformed = False  # the ConfigMap, at present
        state.cluster.listen(self._changed)

    def prepare(self) -> None:
        self._state.follow("Node")
        self._state.follow("ConfigMap", namespace=_NAMESPACE, field_selector=f"metadata.name={_NAME}")

    def ready(self) -> bool:
        return self._state.synced("Node", "ConfigMap")

    def admit(self, request: Request, policy: Policy) -> Verdict:
        new, fresh = csinode.reported(request.object, request.old), Fresh(self._state.api, request.deadline)
        if new and not self._state.synced("ConfigMap") and (found := fresh.get("ConfigMap", _NAME, _NAMESPACE)):
            self._adopt(found)
        by_type = [driver for driver, own in new.items() if self._limits.needs_type(driver, own)]
        node, notes = self._state.cluster.get("Node", request.name), []
        if by_type and not limits.instance_type(node):
            # A count may be set only once, so a node too new for the watch is worth a read.
            node = fresh.get("Node", request.name) if labels.is_subdomain(request.name) else None
            if not limits.instance_type(node):
                notes = [f"the machine type of node {show(request.name)} is unknown, so limits by type do not apply"]

        def is_mutable(driver: str) -> bool:
            # With the limits or the machine type unknown, a stored cap must not be taken for a withdrawn one.
            informed = self._state.synced("ConfigMap") and not self._malformed and node is not None and not notes
            return informed and self._is_mutable(driver, request.deadline)

        capped = csinode.capped(request.object, request.old, node, self._limits, is_mutable)
        if policy.mode != AUDIT:
            return Verdict(patch=diff(request.object, capped), notes=notes, feature=FEATURE)
        # A cap that is already stored must be put back, or the API server would refuse the kubelet's update.
        kept = csinode.capped(request.object, request.old, node, None) if request.old else request.object
        withheld = "patch" if csinode.counts(kept) != csinode.counts(capped) else ""
        return Verdict(patch=diff(request.object, kept), feature=FEATURE, withheld=withheld)

    def _is_mutable(self, driver: str, deadline: float) -> bool:
        """Whether MutableCSINodeAllocatableCount is on, as far as that shows. No API says it outright."""
        deadline -= _RESERVED_SECONDS
        with suppress(ApiError):
            version = self._state.api.get("/version", deadline=deadline)
            minor = re.match(r"\d+", text(version.get("emulationMinor") or version.get("minor")))
            if minor and int(minor[0]) >= _ALWAYS_MUTABLE_FROM:
                return True
            # The API server drops this field while the gate is off.
            found = self._state.api.get(path_of("CSIDriver", driver), deadline=deadline)
            return dig(found, "spec", "nodeAllocatableUpdatePeriodSeconds") is not None
        return False

    def _changed(self, kind: str, old: Obj | None, new: Obj | None) -> None:
        if kind == "ConfigMap" and key_of(new or old or {}) == LIMITS_CONFIG_MAP:
            self._adopt(new)

    def _adopt(self, config_map: Obj | None) -> None:
        try:
            self._limits = self._limits._replace(entries=limits_file.entries_of(config_map))
            self._malformed = False
            log.event("info", "attach limits loaded", entries=len(self._limits.entries))
        except BerthError as error:
            self._malformed = True
            metrics.RELOAD_ERRORS.labels("limits").inc()
            log.event("error", "attach limits not reloaded; the last good ones stay in use", error=str(error))
