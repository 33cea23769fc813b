"""Warn at admission, from the watched state, that a workload will not be scheduled or rolled out."""

import gc
import threading
import time
from typing import TYPE_CHECKING

from webhook import engine, log
from webhook.errors import BerthError
from webhook.forecast import Forecast
from webhook.model.cluster import key_of
from webhook.model.findings import Problem
from webhook.model.owners import controller_of
from webhook.model.paths import Obj, dig, mapping
from webhook.model.resources import AUTOSCALER_STATUS, FORECAST, FORECAST_IF_ALLOWED, kinds_for
from webhook.model.sharing import SharedParts
from webhook.model.versions import Version, features_of
from webhook.policy import Policy
from webhook.rules.rule import AT_ADMISSION, ObjectInCluster
from webhook.scheduling.controllers import CONTROLLERS
from webhook.scheduling.errors import OutOfTime
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.index import ClusterIndex
from webhook.server.review import Request

if TYPE_CHECKING:
    from webhook.kube.watch import ClusterWatch

_NEEDED, _OPTIONAL = kinds_for(FORECAST), (*kinds_for(FORECAST_IF_ALLOWED), AUTOSCALER_STATUS)
_CHILDREN = ("Pod", "ReplicaSet", "Job")


class AdmissionForecasts:
    def __init__(self, state: "ClusterWatch") -> None:
        """Starts the watches."""
        self._state = state
        self._index: ClusterIndex | None = None
        self._indexed = False
        self._versions_asked: list[Version | None] = []  # the latest last
        self._parts = SharedParts()
        state.cluster.listen(self._changed)
        for kind in (*_NEEDED, *_OPTIONAL):
            state.follow(kind)

    def prepare(self, policy: Policy) -> None:
        """Index the cluster for its version. Called once that is known, and whenever it or the policy changes."""
        version = policy.scheduling.kubernetes_version
        if self._versions_asked and self._versions_asked[-1] == version:
            return
        self._versions_asked.append(version)
        self._index, self._indexed = None, False
        threading.Thread(target=self._catch_up, args=(version,), daemon=True).start()

    def problems(self, request: Request, policy: Policy) -> list[tuple[str, Problem]]:
        """Each problem with its rule's name. Called with the whole object, for what no other rule denies."""
        if self._index is None or not self._indexed or not self._is_current():
            return []
        asks = _asks(request)
        if not asks and request.group_kind not in engine.types_held_against_cluster(AT_ADMISSION):
            return []
        now = time.monotonic()
        until = now + min(policy.scheduling.budget_milliseconds / 1000, (request.deadline - now) / 2)
        state = ClusterState(self._index, policy.scheduling, lambda: time.monotonic() > until)
        state.more_may_come = True
        group, kind = request.group_kind
        obj, namespace = {**request.object, "apiVersion": f"{group}/v1", "kind": kind}, request.namespace or "default"
        try:
            forecast = Forecast(state, [obj], policy, namespace, at_admission=True)
            found = list(forecast.problems(AT_ADMISSION)) if asks else []
            held = list(
                engine.problems_in_cluster(ObjectInCluster(obj, namespace, state, policy, request.old), AT_ADMISSION)
            )
        except OutOfTime:
            log.event("warning", "forecast out of time", kind=kind, namespace=namespace, name=request.name)
            return []
        except Exception as error:  # a guess about the future must not cost the other rules their answer
            log.event("error", "forecast failed", kind=kind, name=request.name, error=type(error).__name__)
            return []
        mild = request.old is not None and _asks_no_more(request.object, request.old)
        return [(rule, problem._replace(mild=mild)) for _, rule, problem in found] + held

    def _is_current(self) -> bool:
        return self._state.synced(*_NEEDED) and self._state.settled(*_OPTIONAL)

    def _catch_up(self, asked: Version | None) -> None:
        """Another feature's watches may have filled the cluster before."""
        index = ClusterIndex(self._state.cluster, features_of(asked))
        if self._versions_asked[-1] != asked:  # it has changed again
            return
        self._index = index
        for _ in index.fill():
            time.sleep(0.001)
        self._indexed = self._index is index or self._indexed
        while not self._is_current():
            time.sleep(1)
        gc.freeze()  # a full collection over a large cluster's objects would stall every request

    def _changed(self, kind: str, old: Obj | None, new: Obj | None) -> None:
        if kind == "Pod" and new is not None:
            self._parts.share(new)
        try:
            if self._index is not None:
                self._index.update(kind, key_of(new or old or {}), new)
        except BerthError as error:  # raised here, it would stop a watch that other features share
            log.event("warning", "object left out of forecasts", error=str(error))


def _asks(request: Request) -> bool:
    """Whether someone who will see the warning is asking for pods."""
    obj, kind = request.object, request.group_kind[1]
    if request.group_kind not in CONTROLLERS or dig(obj, "metadata", "deletionTimestamp"):
        return False
    if kind in _CHILDREN and controller_of(obj.get("metadata")):
        return False
    return request.old is None or (kind != "Pod" and obj.get("spec") != request.old.get("spec"))


def _asks_no_more(new: Obj, old: Obj) -> bool:
    """Scaling down must get through, whatever the rule's mode."""
    now, before = mapping(new.get("spec")), mapping(old.get("spec"))
    counts = [(now.get(field), before.get(field)) for field in ("replicas", "parallelism")]
    grows = any(isinstance(a, int) and isinstance(b, int) and a > b for a, b in counts)
    return not grows and all(now.get(field) == before.get(field) for field in ("template", "jobTemplate"))
