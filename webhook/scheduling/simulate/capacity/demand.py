"""The pods that need room beside those that run: an input's, those of a peak, and the next of an idle workload."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from webhook.model.kinds import KindTable
from webhook.model.paths import dig
from webhook.model.products.keda import SCALED_JOB
from webhook.model.resources import RESOURCES
from webhook.scheduling.controllers.autoscaler import as_it_will_scale, autoscaler_for, autoscalers
from webhook.scheduling.controllers.inputs import workloads_among
from webhook.scheduling.controllers.ownership import WorkloadKey, key_of_workload
from webhook.scheduling.controllers.workload import Workload
from webhook.scheduling.errors import Refused
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo

_PLACEMENT = ("nodeSelector", "affinity", "topologySpreadConstraints")


class Demand(NamedTuple):
    """A workload at the count that it is to have."""

    key: WorkloadKey
    template: TemplateInfo
    workload: Workload | None  # None where only its pods were read
    replicas: int
    replaces: bool = False  # its template is not that of the pods which it has

    def own_pods(self, state: ClusterState) -> list[PodInfo]:
        pods = self.workload.own_pods(state) if self.workload else state.pods.of(self.template)
        return [pod for pod in pods if not pod.terminating]

    def changes(self, state: ClusterState) -> tuple[list[PodInfo], list[PodInfo]]:
        """Returns the pods that its controller deletes, and those that it then makes."""
        own = self.own_pods(state)
        if self.workload is None:
            return [], [PodInfo(f"{self.key.name}-new-{i}", self.template) for i in range(self.replicas - len(own))]
        wanted = self.workload.pods(state, self.template)
        if self.replaces or not own:
            return own, wanted
        if self.template.daemon:
            served = {pod.node or pod.only_node for pod in own}
            return [], [pod for pod in wanted if pod.only_node not in served]
        if self.workload.has_named_pods:
            has, needs = {pod.name for pod in own}, {pod.name for pod in wanted}
            return [pod for pod in own if pod.name not in needs], [pod for pod in wanted if pod.name not in has]
        gone = sorted(own, key=lambda pod: not pod.node)[len(wanted) :]  # a controller deletes Pending pods first
        return gone, [PodInfo(pod.name, own[-1].template, pod.mounts) for pod in wanted[len(own) :]]

    def next_pod(self, state: ClusterState) -> PodInfo:
        return self.workload.next_pod(state, self.template) if self.workload else PodInfo(self.key.name, self.template)


class Demands(NamedTuple):
    """All that is asked of the nodes beside the pods that exist."""

    applied: Sequence[Demand] = ()
    peak: Sequence[Demand] = ()
    idle: Sequence[Demand] = ()  # each needs room for one pod, though not all at once
    refused: Sequence[tuple[Workload, Refused]] = ()  # no pod can be made of these
    unread: Sequence[WorkloadKey] = ()  # autoscalers' targets of which neither the object nor a pod was found


def demands_of(state: ClusterState, inputs: Sequence[Workload], kinds: KindTable, *, peak: bool) -> Demands:
    applied, idle, at_peak = list[Demand](), list[Demand](), list[Demand]()
    refused, unread = list[tuple[Workload, Refused]](), list[WorkloadKey]()
    given = {_key_of(workload): workload for workload in inputs}
    for workload in inputs:
        try:
            demand = _demand(state, as_it_will_scale(state, workload))
            (applied if workload.starts_now else idle).append(demand)
        except Refused as fault:
            refused.append((workload, fault))
    for key, autoscaler in autoscalers(state).items() if peak else ():
        try:
            if scaled := given.get(key) or _stored(state, key, kinds):
                count = autoscaler.peak(as_it_will_scale(state, scaled).replicas())
                at_peak.append(_demand(state, scaled.scaled_to(count))._replace(replaces=False))
            elif pods := _pods_of(state, key):
                at_peak.append(Demand(key, pods[0].template, None, autoscaler.peak(len(pods))))
            else:
                unread.append(key)
        except Refused as fault:
            refused += [(scaled, fault)] if scaled and key not in given else []
    applied += (demand for demand in _unfinished(state, kinds) if demand.key not in given)
    idle += (demand for demand in _idle(state, kinds) if demand.key not in given)
    return Demands(applied, at_peak, idle, refused, unread)


def _key_of(workload: Workload) -> WorkloadKey:
    return WorkloadKey(workload.namespace, workload.kind, workload.name)


def _demand(state: ClusterState, workload: Workload) -> Demand:
    template = workload.template(state)
    new_cycle(state.fork(), template)  # it raises Refused for placement that is malformed
    replaces = not all(_is_placed_alike(template, pod.template) for pod in workload.own_pods(state))
    return Demand(_key_of(workload), template, workload, workload.replicas(), replaces)


def _is_placed_alike(new: TemplateInfo, old: TemplateInfo) -> bool:
    """Such an update ends with as much on each node as before, or at least it could."""
    is_same = all((new.spec.get(field) or None) == (old.spec.get(field) or None) for field in _PLACEMENT)
    return is_same and new.requests == old.requests and set(old.tolerations) <= set(new.tolerations)


def _stored(state: ClusterState, key: WorkloadKey, kinds: KindTable) -> Workload | None:
    obj = state.get(key.kind, key.name, key.namespace) if key.kind in RESOURCES else None
    typed = [{**obj, "apiVersion": RESOURCES[key.kind].api_version, "kind": key.kind}] if obj else []
    return next((workload for _, workload in workloads_among(typed, kinds, key.namespace, state, {})[0]), None)


def _pods_of(state: ClusterState, key: WorkloadKey) -> list[PodInfo]:
    """Returns the pods of its commonest template, unless they have volumes of their own."""
    templates = (t for t in state.pods.templates(key.namespace) if not (t.terminating or t.ended or t.has_mounts))
    groups = (list(state.pods.of(template)) for template in templates)
    own = [pods for pods in groups if key_of_workload(state, pods[0]) == key]
    return max(own, key=lambda pods: (len(pods), min(pod.name for pod in pods)), default=[])


def _unfinished(state: ClusterState, kinds: KindTable) -> Iterator[Demand]:
    """Yields the StatefulSets that will make further members once a Pending one runs."""
    for key in sorted({key_of_workload(state, pod) for pod in state.pods.on("") if not pod.ended}):
        with suppress(Refused):
            if key.kind == "StatefulSet" and (workload := _stored(state, key, kinds)):
                yield _demand(state, workload)._replace(replaces=False)


def _idle(state: ClusterState, kinds: KindTable) -> Iterator[Demand]:
    """Yields the stored workloads that have no pod now and will want one, if that pod would have a place today."""
    for kind in ("CronJob", SCALED_JOB, "Deployment", "StatefulSet"):
        for (namespace, name), obj in sorted(state.cluster.objects(kind).items()):
            if kind in ("Deployment", "StatefulSet"):
                autoscaler = dig(obj, "spec", "replicas") == 0 and autoscaler_for(state, namespace, kind, name)
                is_idle = bool(autoscaler and autoscaler.settled(0))
            else:
                is_idle = dig(obj, "spec", "suspend") is not True
            with suppress(Refused):
                if is_idle and (workload := _stored(state, WorkloadKey(namespace, kind, name), kinds)):
                    demand = _demand(state, workload)
                    if new_cycle(state.fork(), demand.template).has_place(demand.next_pod(state)):
                        yield demand
