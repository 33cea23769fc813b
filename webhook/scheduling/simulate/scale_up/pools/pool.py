"""Defines what all node pools have in common."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from webhook.model.amounts import describe_amount, parse_amount
from webhook.model.paths import Obj, dig, mapping
from webhook.model.selectors import Selector
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.simulate.scale_up.new_nodes import ORIGIN, NewNode
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import UNLIMITED, NodeInfo, NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.requests import Amounts, add_amounts
from webhook.scheduling.state.templates import TemplateInfo

NODES = "nodes"  # This limit counts nodes, in thousandths like any other amount.


class NodeRequest(NamedTuple):
    """Holds what a pod needs of a new node."""

    cycle: CycleState
    asked: Selector  # one way to meet the node terms of the pod and of its volumes
    wanted: int  # how many such pods are waiting
    used: Amounts  # So much of the pool's limits is used already.


class PoolFix(NamedTuple):
    """Describes a change that lifts a pool's refusal."""

    says: str
    objects: tuple[Obj, ...]  # These are the objects as the cluster would then have them.

    def apply(self, state: ClusterState) -> None:
        for obj in self.objects:
            state.put(obj)


class PoolRefusal(NamedTuple):
    """Says why one pool cannot add a node for a pod."""

    pool: "Pool"
    why: str
    limit: str = ""  # the resource whose limit is reached
    fix: PoolFix | None = None  # This is set only if the cause is not a limit.


@dataclass(eq=False, kw_only=True)
class Pool:
    """Describes the nodes that an autoscaler can add, and its limits."""

    name: str
    limits: Amounts = field(default_factory=dict)
    members: NodeSet = 0  # the cluster's nodes that are known to be its own
    already_used: Amounts = field(default_factory=dict)  # The cluster's nodes use so much of its limits.
    # Every node of the pool rests on these guesses. Each is worded to follow "it is not known".
    guesses: tuple[str, ...] = ()

    def is_meant_for(self, template: TemplateInfo) -> bool:
        """Says whether the pool should be tried, and mentioned in the report, for such a pod."""
        return True

    def refusal_of(self, cycle: CycleState, pod: PodInfo) -> PoolRefusal | None:
        """Returns why it adds no node at all for such a pod, if that is so."""
        return None

    def nodes_for(self, request: NodeRequest) -> Iterator[NewNode | PoolRefusal]:
        """Yields the nodes that might take the pod, the best first, and a refusal for each that cannot be had."""
        raise NotImplementedError

    def raised_limit(self, state: ClusterState, resource: str, requests: Amounts, pods: int) -> PoolFix | None:
        """Returns a fix that raises a limit enough for so many more pods, if the cluster holds that setting."""
        return None

    def used(self, state: ClusterState) -> Amounts:
        """Returns what counts against its limits. A new node of unknown size counts for the least that it could be."""
        used = self._used_by_members(state)
        for node in state.nodes.each(state.new_nodes):
            new: NewNode = node.obj[ORIGIN]
            is_copy = new.like is not None and new.pool == new.like.name and new.like.bit & self.members
            if new.pool == self.name or is_copy:
                requested = state.pods.usage(node.name).requested
                add_amounts(used, capacity_of(new.like) if new.like else {**requested, NODES: 1000})
        return used

    def over_limit(self, used: Amounts, more: Amounts) -> PoolRefusal | None:
        for resource, limit in self.limits.items():
            if used.get(resource, 0) + more.get(resource, 0) > limit:
                have, most = (describe_amount(resource, amount) for amount in (used.get(resource, 0), limit))
                return PoolRefusal(self, f"it has used {have} of its limit of {most} {resource}", resource)
        return None

    def _used_by_members(self, state: ClusterState) -> Amounts:
        used = dict(self.already_used)
        for node in state.index.nodes.each(self.members & ~state.nodes.all):
            add_amounts(used, capacity_of(node), -1)
        return used


def capacity_of(node: NodeInfo) -> Amounts:
    return {**node.allocatable, **amounts_in(dig(node.obj, "status", "capacity")), NODES: 1000}


def amounts_in(written: object) -> Amounts:
    parsed = {str(resource): parse_amount(value) for resource, value in mapping(written).items()}
    return {resource: UNLIMITED if amount is None else amount for resource, amount in parsed.items()}
