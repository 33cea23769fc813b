"""Forecasts for one review: whether a workload will run, and what another change does to those that do."""

import time
from typing import TYPE_CHECKING

from webhook import engine, log
from webhook.forecast import Forecast
from webhook.model import forecast_scope
from webhook.model.findings import Problem, RuleFinding
from webhook.model.paths import Obj, dig, mapping
from webhook.model.resources import RESOURCES, trim
from webhook.policy import Policy
from webhook.rules.rule import AT_ADMISSION, ObjectInCluster
from webhook.scheduling.controllers import CONTROLLERS
from webhook.scheduling.errors import OutOfTime, Refused
from webhook.scheduling.simulate.scenarios.change import Change
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.server import metrics
from webhook.server.forecasts.same_apply import Facts, facts_for
from webhook.server.forecasts.watched import WatchedIndex
from webhook.server.forecasts.wording import shortened
from webhook.server.fresh import Fresh
from webhook.server.review import Request

if TYPE_CHECKING:
    from webhook.kube.watch import ClusterWatch

Found = list[tuple[str, Problem]]  # each with its rule's name

_CHANGES = {(RESOURCES[kind].group, kind): operations for kind, operations in forecast_scope.CHANGES.items()}
_WATCH_LAG = 0.004  # seconds in which the watches deliver what was written just before the request


class _Stale(Exception):
    """The watches do not show the cluster as it is."""


class AdmissionForecasts:
    def __init__(self, watch: "ClusterWatch") -> None:
        """Starts the watches."""
        self.watched = WatchedIndex(watch)
        for outcome in metrics.FORECAST_OUTCOMES:
            metrics.FORECASTS.labels(outcome)  # an alert on an increase needs the zero before it

    def findings(self, request: Request, policy: Policy, context: engine.Context) -> list[RuleFinding]:
        """For a request that no other rule denies. What goes wrong is counted, and gives no finding."""
        if not _is_in_scope(request):
            return []
        where = {"kind": request.group_kind[1], "namespace": request.namespace[:63], "name": request.name[:253]}
        outcome, found = "answered", Found()
        try:
            request = request.whole()
            if not _changes_something(request):
                return []
            found = _Review(self.watched, request, policy).problems()
        except _Stale:
            outcome = "forbidden" if self.watched.lacks_rights() else "stale"
        except OutOfTime:
            outcome = "out-of-time"
            log.event("warning", "forecast out of time", **where)
        except Exception as error:  # a guess about the future must not cost the other rules their answer
            outcome = "failed"
            log.fault("forecast failed", error, **where)
        metrics.FORECASTS.labels(outcome).inc()
        return list(map(shortened, engine.judge(found, policy, context)))

    def skip(self, request: Request) -> None:
        """For placement so bulky that it is judged on another thread, which may not read the watched state."""
        if _is_in_scope(request):
            metrics.FORECASTS.labels("too-large").inc()
            log.event("warning", "no forecast for bulky placement", kind=request.group_kind[1], name=request.name[:253])


class _Review:
    """Its budget is for the time in which it holds the worker. Waiting for the API server holds nothing."""

    def __init__(self, watched: WatchedIndex, request: Request, policy: Policy) -> None:
        self._watched, self._request, self._policy = watched, request, policy
        self._started = time.monotonic()
        self._deadline = self._started + (request.deadline - self._started) / 2
        self._left = policy.scheduling.budget_milliseconds / 1000
        group, self._kind = request.group_kind
        self._row = row if (row := RESOURCES.get(self._kind)) and row.group == group else None
        self._namespace = "" if self._row and not self._row.namespaced else request.namespace or "default"
        self._new, self._old = (
            obj and {**obj, "apiVersion": f"{group}/v1".lstrip("/"), "kind": self._kind}
            for obj in (request.object or None, request.old or request.deleted)
        )

    def problems(self) -> Found:
        """Trouble is looked for again if the watches turn out to have been behind."""
        facts = Facts()
        if self._row:
            fresh = Fresh(self._watched.watch.api, self._deadline)
            facts = facts_for(self._new or self._old or {}, self._namespace, self._state(), fresh)
        revision = self._watched.revision
        if found := self._look(facts):
            time.sleep(max(0.001, self._started + _WATCH_LAG - time.monotonic()))
            if self._watched.revision != revision:
                return self._look(facts)
        return found

    def _state(self) -> ClusterState:
        if (index := self._watched.current()) is None:
            raise _Stale
        until = min(time.monotonic() + self._left, self._deadline)
        state = ClusterState(index, self._policy.scheduling, lambda: time.monotonic() > until)
        state.more_may_come, state.hides_other_namespaces = True, bool(self._namespace)
        state.tick()
        return state

    def _look(self, facts: Facts) -> Found:
        started, state, found = time.monotonic(), self._state(), Found()
        facts.put_into(state)
        if self._new and self._request.group_kind in CONTROLLERS:
            found += self._of_workload(state, self._new)
        elif self._request.group_kind in _CHANGES:
            found += self._of_change(state, facts)
        if self._new:
            subject = ObjectInCluster(self._new, self._namespace, state, self._policy, self._old)
            found += engine.problems_in_cluster(subject, AT_ADMISSION)
        self._left -= time.monotonic() - started
        return found

    def _of_workload(self, state: ClusterState, obj: Obj) -> Found:
        if self._old:  # its pods differ from this template by what mutating webhooks add
            state.replace(self._kind, (self._namespace, self._request.name), self._old)
        mild = self._old is not None and _asks_no_more(obj, self._old)
        problems = Forecast(state, [obj], self._policy, self._namespace, at_admission=True).problems(AT_ADMISSION)
        return [(rule, problem._replace(mild=mild)) for _, rule, problem in problems]

    def _of_change(self, state: ClusterState, facts: Facts) -> Found:
        key = self._namespace, self._request.name
        try:
            change = Change.to(state, self._kind, key, self._old, self._new)
        except Refused:  # the API server would not have taken it
            return []
        change = change._replace(replaced=facts.changing, at_admission=True)
        return list(engine.problems_of_change(change, self._policy, AT_ADMISSION))


def _is_in_scope(request: Request) -> bool:
    """Says whether someone may read a warning about it. This needs only the fields that the rules read."""
    metadata, kind = request.object.get("metadata"), request.group_kind[1]
    if (kind in forecast_scope.CHILDREN and dig(metadata, "ownerReferences")) or request.sub_resource:
        return False
    if request.group_kind in CONTROLLERS:
        is_asked = request.operation == "CREATE" or (request.operation == "UPDATE" and kind != "Pod")
    elif request.group_kind in _CHANGES:
        is_asked = request.operation in _CHANGES[request.group_kind]
    else:
        is_asked = request.writes_object and request.group_kind in engine.types_held_against_cluster(AT_ADMISSION)
    return is_asked and not forecast_scope.is_component(*request.actor)


def _changes_something(request: Request) -> bool:
    new, old, kind = request.object, request.old, request.group_kind[1]
    if dig(new, "metadata", "deletionTimestamp"):
        return False
    if old is None:
        return True
    return (
        trim(kind, new) != trim(kind, old) if kind in ("Node", "RuntimeClass") else new.get("spec") != old.get("spec")
    )


def _asks_no_more(new: Obj, old: Obj) -> bool:
    """Scaling down must get through, whatever the rule's mode."""
    now, before = mapping(new.get("spec")), mapping(old.get("spec"))
    counts = [(now.get(field), before.get(field)) for field in ("replicas", "parallelism")]
    grows = any(isinstance(a, int) and isinstance(b, int) and a > b for a, b in counts)
    return not grows and all(now.get(field) == before.get(field) for field in ("template", "jobTemplate"))
