"""Holds the cluster as it is before a scenario, and caches what every play on it needs."""

import copy
from bisect import bisect_left
from collections.abc import Hashable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate
from operator import or_

from webhook.model.cluster import Key
from webhook.model.paths import Obj, dig, show
from webhook.scheduling.admission import admit, not_modelled, resource_quota, vertical_autoscaler
from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.controllers import workload_of
from webhook.scheduling.controllers.job import Job
from webhook.scheduling.controllers.ownership import stored_owner
from webhook.scheduling.controllers.stored_pods import StoredPods
from webhook.scheduling.errors import Refused, Uncertainty
from webhook.scheduling.framework.constraints import Explains
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.framework.filters import Profile
from webhook.scheduling.profiles import profile_for
from webhook.scheduling.simulate.budgets import Budgets, is_healthy
from webhook.scheduling.simulate.requeue import Unschedulable
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.index import unreadable
from webhook.scheduling.state.nodes import NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.requests import PODS
from webhook.scheduling.state.single_node_disks import unattached_pods
from webhook.scheduling.state.templates import TemplateInfo

_COMPUTED = ("priority", "preemptionPolicy", "overhead", "nodeName")  # a new pod gets these afresh
_ANY = -(1 << 31)
_KINDS = ("Deployment", "StatefulSet", "Job")


class Baseline:
    """Answers questions about a state that must not change while the baseline is in use.

    `like` is the baseline of a state that differs little, whose work it may reuse. Pending pods below `least_priority`
    take no part in its plays.

    Pending pods below the `least_priority` take no part in its plays.
    """

    def __init__(
        self,
        state: ClusterState,
        like: "Baseline | None" = None,
        *,
        many_plays: bool = False,
        least_priority: int = _ANY,
    ) -> None:
        self.state, self._like, self._many_plays, self._least_priority = state, like, many_plays, least_priority
        self.budgets: Budgets = Budgets(state, like.budgets if like else None)
        self._cycles: dict[TemplateInfo, CycleState] = {}
        self._free: dict[str, tuple[list[int], list[NodeSet]]] = {}
        self._uncertainties: dict[TemplateInfo, Uncertainty | None] = {}
        self._refusals: dict[Hashable, Refused | None] = {}
        self._over_quota: dict[Hashable, bool] = {}
        self._kept_out: dict[str, list[PodInfo]] = {}
        self._unready: dict[Key, frozenset[int] | None] = {}
        self._by_owner: dict[str, dict[str, list[TemplateInfo]]] = {}

    def cycle(self, template: TemplateInfo) -> CycleState:
        """Returns a cycle for questions about a template. The caller must undo whatever it changes through it."""
        if template in self._cycles:
            return self._cycles[template]
        cycle = cycle_of(self.state.fork(), template)
        if len(self.state.pods.of(template)) > 1:
            self._cycles[template] = cycle
        return cycle

    def without_room(self, template: TemplateInfo) -> NodeSet:
        """Returns nodes that lack room for such a pod.

        The search pays only over `many_plays`, so it is otherwise skipped.
        """
        nodes = 0
        for resource, amount in template.requests.items() if self._many_plays else ():
            if resource not in self._free:
                levels = sorted(self.state.free_levels(resource).items())
                self._free[resource] = [free for free, _ in levels], [0, *accumulate((n for _, n in levels), or_)]
            amounts, with_less = self._free[resource]
            nodes |= with_less[bisect_left(amounts, amount)]
        return nodes

    @cached_property
    def pending(self) -> dict[TemplateInfo, list[PodInfo]]:
        """Returns the Pending pods by template, leaving out those of which berth cannot tell where they could go."""
        found = pending_by_template(self.state)
        return {
            template: pods
            for template, pods in found.items()
            if template.priority >= self._least_priority and self._is_known(pods[0])
        }

    @cached_property
    def unschedulable(self) -> Unschedulable:
        if self._like:
            return self._like.unschedulable
        hints = Unschedulable()
        for template in self.pending:
            hints.add(self.cycle(template))
        return hints

    @cached_property
    def unattached(self) -> list[PodInfo]:
        found = self._like.unattached if self._like else unattached_pods(self.state)
        return [pod for pod in found if pod in self.state.pods]

    def uncertainty(self, pod: PodInfo, cycle: CycleState | None = None) -> Uncertainty | None:
        """Returns the reason why berth cannot tell whether such a pod gets a place, if there is one."""
        template = pod.template
        if pod.mounts or template not in self._uncertainties:
            found = uncertainties_of(cycle or self.cycle(template), [pod])
            self._uncertainties[template] = next(found, None) or self._beyond_the_pod(template)
        return self._uncertainties[template]

    def _is_known(self, pod: PodInfo) -> bool:
        if self._like:
            return pod.template in self._like.pending
        try:
            cycle = CycleState(self.state, pod.template, profile_for(pod.template))
        except Refused:  # it was written by hand, and could never be scheduled
            return False
        return self.uncertainty(pod, cycle) is None

    def refusal(self, template: TemplateInfo) -> Refused | None:
        """Returns why the API server would refuse such a pod today, though it once took one."""
        state, namespace, class_name = self.state, template.namespace, template.spec.get("priorityClassName")
        if not (class_name or state.objects(resource_quota.KIND, namespace) or state.objects("LimitRange", namespace)):
            return None
        key = self._admission_key(template)
        if key not in self._refusals:
            spec = {field: value for field, value in template.spec.items() if field not in _COMPUTED}
            try:
                admit(state, Draft(namespace, {}, spec, ("spec", "template", "spec"), template.owner))
                self._refusals[key] = None
            except Refused as refusal:
                self._refusals[key] = refusal
        return self._refusals[key]

    def successor_template(self, pod: PodInfo) -> TemplateInfo:
        """Returns the pod's own template, unless a VerticalPodAutoscaler would give its successor other requests."""
        state, template = self.state, pod.template

        def resized() -> TemplateInfo:
            try:
                admitted = StoredPods(state, [pod], made_again=True).template(state)
            except Refused:
                return template
            if not admitted.resizes or admitted.requests == template.requests:
                return template
            successor = copy.copy(template)
            successor.requests = admitted.requests
            return successor

        has_autoscalers = pod.obj and state.objects(vertical_autoscaler.KIND, template.namespace)
        return state.memo(("resized", template), resized, lasting=True) if has_autoscalers else template

    def is_over_quota(self, pod: PodInfo) -> bool:
        """Says whether a quota could refuse the pod's successor even with the pod itself gone.

        If not, none ever will.
        """
        if not self.state.objects(resource_quota.KIND, pod.template.namespace):
            return False
        if self.kept_out_by_quota(pod.template.namespace):
            return True
        key = self._admission_key(pod.template)
        if key not in self._over_quota:
            alike = next(iter(self.state.pods.of(pod.template)), None)
            state = self.state.without([alike] if alike else [])
            self._over_quota[key] = resource_quota.shortage(state, [PodInfo(pod.name, pod.template)]) is not None
        return self._over_quota[key]

    def kept_out_by_quota(self, namespace: str) -> list[PodInfo]:
        """Returns the pods that a quota keeps from being created. They may take the quota that another pod frees."""
        if namespace not in self._kept_out:
            has_quota = self.state.objects(resource_quota.KIND, namespace)
            stored = [obj for kind in _KINDS for obj in self.state.objects(kind, namespace)] if has_quota else []
            self._kept_out[namespace] = [pod for obj in stored for pod in _kept_out(self.state, obj, namespace)]
        return self._kept_out[namespace]

    def disruptions_borne(self, template: TemplateInfo) -> int | None:
        """Returns how many pods the template's Job may lose without failing, or None if there is no such limit."""
        owner = template.owner
        stored = stored_owner(self.state, owner, template.namespace) if owner and owner.kind == "Job" else None
        return Job({"kind": "Job", **stored}, template.namespace).disruptions_borne() if stored else None

    def unready_members(self, template: TemplateInfo) -> frozenset[int] | None:
        """Returns the ordinals that hold back later members, or None unless the owner is an ordered StatefulSet."""
        owner, state = template.owner, self.state
        if owner is None or owner.kind != "StatefulSet":
            return None
        key = template.namespace, owner.name
        if key not in self._unready:
            spec = dig(stored_owner(state, owner, key[0]), "spec")
            pods = [pod for member in self._members(key) for pod in state.pods.of(member)]
            start, replicas = dig(spec, "ordinals", "start") or 0, dig(spec, "replicas")
            wanted = range(start, start + replicas) if type(replicas) is int else map(ordinal_of, pods)
            unready = frozenset(wanted) - {ordinal_of(pod) for pod in pods if is_healthy(state, pod)}
            self._unready[key] = None if dig(spec, "podManagementPolicy") == "Parallel" else unready
        return self._unready[key]

    def _members(self, key: Key) -> list[TemplateInfo]:
        if key[0] not in self._by_owner:
            by_owner = self._by_owner[key[0]] = {}
            for template in self.state.pods.templates(key[0]):
                if template.owner and template.owner.kind == "StatefulSet":
                    by_owner.setdefault(template.owner.name, []).append(template)
        return self._by_owner[key[0]].get(key[1], [])

    def _beyond_the_pod(self, template: TemplateInfo) -> Uncertainty | None:
        state, owner = self.state, template.owner
        stored = stored_owner(state, owner, template.namespace) if owner else None
        if node := template.node_name or dig(stored, "spec", "template", "spec", "nodeName"):
            return Uncertainty(template.path, f"its template names node {show(node)}, which no scheduler can change")
        # Only a quota that is exceeded already can refuse a successor, which is too rare to suspect without cause.
        if resource_quota.KIND in state.cluster.withheld and not state.listed(resource_quota.KIND, template.namespace):
            return Uncertainty(template.path, "ResourceQuotas may not be listed, and one could refuse a new pod")
        return None

    @staticmethod
    def _admission_key(template: TemplateInfo) -> Hashable:
        """Returns a key that is equal for templates that admission treats alike.

        Templates with the same containers share one object for their requests.
        """
        spec = template.spec
        return (
            template.namespace,
            id(template.requests),
            spec.get("priorityClassName"),
            spec.get("activeDeadlineSeconds"),
        )


def pending_by_template(state: ClusterState) -> dict[TemplateInfo, list[PodInfo]]:
    found: dict[TemplateInfo, list[PodInfo]] = {}
    for pod in sorted(state.pods.on(""), key=lambda pod: pod.key):
        if not pod.ended and not pod.terminating:
            found.setdefault(pod.template, []).append(pod)
    return found


def cycle_of(state: ClusterState, template: TemplateInfo, profile: Profile | None = None) -> CycleState:
    """Returns a cycle for a stored pod's template. That can fail only if the snapshot was written by hand."""
    try:
        return CycleState(state, template, profile or profile_for(template))
    except Refused as fault:
        pod = next(iter(state.pods.of(template)), None)
        raise unreadable("Pod", pod.key if pod else (template.namespace, ""), str(fault)) from None


def uncertainties_of(cycle: CycleState, pods: Sequence[PodInfo]) -> Iterator[Uncertainty]:
    state, template = cycle.state, cycle.template
    yield from template.uncertainties
    yield from not_modelled.uncertainties(state, template)
    asked, plugins = pods if template.has_mounts else pods[:1], cycle.implementing(Explains)
    of_filters = [found for pod in reversed(asked) for plugin in plugins for found in plugin.uncertainties(pod)]
    yield from {found.path: found for found in of_filters if not found.total}.values()
    if not state.listed("Node"):
        lack = (
            "nodes may not be listed"
            if "Node" in state.cluster.withheld
            else "the snapshot does not list the kind Node"
        )
        yield Uncertainty(template.path, lack, total=True)
    if "Pod" in state.cluster.withheld:
        yield Uncertainty(template.path, "pods could not be listed, so what runs on the nodes is not known")
    if (unsized := cycle.eligible & state.nodes.unsized) and set(template.requests) != {PODS}:
        name = show(state.nodes.first(unsized).name)
        yield Uncertainty(template.path, f"node {name} has no status.allocatable to hold the requests against")
    yield from (found for found in of_filters if found.total)


def _kept_out(state: ClusterState, obj: Obj, namespace: str) -> list[PodInfo]:
    workload = workload_of(obj, namespace)
    try:
        own = [pod for pod in workload.own_pods(state) if not pod.terminating]
        missing = workload.replicas() - len(own) if workload.starts_now else 0
        if missing <= 0:
            return []
        names, template = {pod.name for pod in own}, workload.template(state)
        absent = [pod for pod in workload.pods(state, template) if pod.name not in names][:missing]
    except Refused:
        return []
    if resource_quota.shortage(state, absent[:1]) is None:
        return []
    return [PodInfo(pod.name, own[0].template, pod.mounts) for pod in absent] if own else absent


def ordinal_of(pod: PodInfo) -> int:
    suffix = pod.name.rpartition("-")[2]
    return int(suffix) if suffix.isascii() and suffix.isdigit() else 0
