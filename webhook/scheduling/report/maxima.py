"""Finds whether autoscaled workloads fit at their maxima, each alone and all together."""

from collections.abc import Sequence
from typing import NamedTuple

from webhook.model.amounts import describe_amount
from webhook.scheduling.controllers.autoscaler import Autoscaler, autoscaler_of
from webhook.scheduling.controllers.workload import Workload
from webhook.scheduling.errors import Refused
from webhook.scheduling.simulate.verdict.judge import Depth, judge
from webhook.scheduling.simulate.verdict.outcome import Outcome
from webhook.scheduling.simulate.work import Ask
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet
from webhook.scheduling.state.requests import Amounts

_RESOURCES = ("cpu", "memory")


class MaximaTogether(NamedTuple):
    """Records how several autoscaled workloads fare when all are at their maxima at once."""

    workloads: int
    replicas: int
    placeable: int
    requests: Amounts
    allocatable: Amounts  # of the nodes that any of them may use

    @property
    def note(self) -> str:
        tried = f"The maxima of {self.workloads:,} autoscaled workloads were tried together"
        if self.placeable >= self.replicas:
            return f"{tried}, and all {self.replicas:,} pods fit."
        short = f"{tried}, and only {self.placeable:,} of {self.replicas:,} pods fit as the cluster is now."
        resource = max(_RESOURCES, key=lambda name: self.requests[name] / (self.allocatable[name] or 1))
        if self.requests[resource] <= self.allocatable[resource]:
            return short
        need, have = (describe_amount(resource, amounts[resource]) for amounts in (self.requests, self.allocatable))
        return f"{short} They need {need} of {resource}, and the nodes that they may use have {have}."


class AtMaximum(NamedTuple):
    """Records how one autoscaled workload fares at its maximum."""

    autoscaler: Autoscaler
    replicas: int  # the most that it can come to
    placeable: int  # So many of those fit while every other workload stays as it is.
    together: MaximaTogether | None = None


def at_maximum(outcome: Outcome) -> AtMaximum | None:
    if (autoscaler := autoscaler_of(outcome.state, outcome.workload)) is None:
        return None
    most = autoscaler.peak(outcome.replicas)
    placeable = judge(outcome.state, outcome.workload.scaled_to(most), outcome.ask, depth=Depth.HOW_MANY).placeable
    return AtMaximum(autoscaler, most, placeable)


def maxima_together(state: ClusterState, workloads: Sequence[Workload], ask: Ask) -> MaximaTogether:
    """Grows each workload to its count in turn, without preempting. `state` has their pods as they are before.

    Higher priorities go first, then those with the fewest nodes to choose from, and then the largest pods.
    """

    def rank(workload: Workload) -> tuple[int, int, int, str, str]:
        template = workload.template(state)
        choices, cpu = template.meant_nodes(state.nodes).bit_count(), template.requests.get("cpu", 0)
        return -template.priority, choices, -cpu, workload.namespace, workload.title

    grown, placeable, requests = state.fork(), 0, dict.fromkeys(_RESOURCES, 0)
    usable: NodeSet = 0
    for workload in sorted(workloads, key=rank):
        try:
            outcome = judge(grown, workload, ask, depth=Depth.HOW_MANY)
        except Refused:
            continue
        grown = grown.without(outcome.own)
        for pod in list(outcome.now.placed.values())[: outcome.placeable]:
            grown.add_pod(pod)
        placeable += outcome.placeable
        usable |= outcome.template.meant_nodes(state.nodes)
        for resource in _RESOURCES:
            requests[resource] += outcome.template.requests.get(resource, 0) * workload.replicas()
    allocatable = {name: sum(node.capacity(name) for node in state.nodes.each(usable)) for name in _RESOURCES}
    replicas = sum(workload.replicas() for workload in workloads)
    return MaximaTogether(len(workloads), replicas, placeable, requests, allocatable)
