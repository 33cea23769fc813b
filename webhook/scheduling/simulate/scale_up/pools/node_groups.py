"""Models cluster-autoscaler's node groups. It takes a group's next node to be like one that the group has."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import islice
from math import ceil

from webhook.model import labels
from webhook.model.paths import Obj, count, show
from webhook.model.products import cluster_autoscaler, karpenter
from webhook.model.products.cluster_autoscaler import GROUP_LABELS, NodeGroupStatus, Status
from webhook.model.resources import AUTOSCALER_STATUS
from webhook.model.selectors import Requirement
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.framework.wording import spelled
from webhook.scheduling.simulate.scale_up.new_nodes import NewNode, copy_of, daemons_share
from webhook.scheduling.simulate.scale_up.pools.described import DescribedPool
from webhook.scheduling.simulate.scale_up.pools.node_labels import topology_keys, zone_ids_of
from webhook.scheduling.simulate.scale_up.pools.pool import NODES, NodeRequest, Pool, PoolFix, PoolRefusal
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeIndex, NodeInfo, NodeSet, union
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.requests import Amounts
from webhook.scheduling.state.templates import TemplateInfo

_STALE = timedelta(minutes=30)  # cluster-autoscaler writes its status every ten seconds.
_UNREADY_NODES, _UNREADY_SHARE = 3, 0.45  # By default it stops scaling once both are exceeded.
_MODELS = 12  # At most so many of a group's nodes are tried as models for a pod.
_LIKE_THOSE = "and cluster-autoscaler takes a new one to be like them"
_NOT_IN_A_GROUP = (karpenter.POOL_LABEL, "node-role.kubernetes.io/control-plane")


@dataclass(eq=False, kw_only=True)
class _Scaled(Pool):
    """Applies the rules that hold for every group of cluster-autoscaler."""

    config_map: Obj | None = None
    position: int = 0  # This is the group's index in the status.
    is_stopped: bool = False

    def refusal_of(self, cycle: CycleState, pod: PodInfo) -> PoolRefusal | None:
        nodes, cutoff = cycle.state.nodes, cluster_autoscaler.EXPENDABLE_BELOW
        unready = nodes.unreachable.bit_count()
        if self.is_stopped or unready > max(_UNREADY_NODES, _UNREADY_SHARE * nodes.all.bit_count()):
            return PoolRefusal(self, "cluster-autoscaler stops scaling while so many nodes are not ready")
        if cycle.template.priority < cutoff:
            return PoolRefusal(self, f"by default cluster-autoscaler adds no node for a priority below {cutoff}")
        return None

    def raised_limit(self, state: ClusterState, resource: str, requests: Amounts, pods: int) -> PoolFix | None:
        if self.config_map is None:
            return None
        holds, nodes = 1, state.index.nodes
        if self.members:
            share = daemons_share(state, copy_of(nodes, model := nodes.first(self.members)))
            holds = min((model.capacity(name) - share.get(name, 0)) // amount for name, amount in requests.items())
        size = self.used(state).get(NODES, 0) // 1000 + ceil(pods / max(1, holds))
        raised = cluster_autoscaler.with_max_size(self.config_map, self.position, size)
        says = f"raise the maximum size of node group {show(self.name)} to {size:,}"
        return PoolFix(says, ({**raised, "kind": AUTOSCALER_STATUS},))


@dataclass(eq=False, kw_only=True)
class NodeGroup(_Scaled):
    """Models a node group that has nodes, whose new nodes are copies of those."""

    models: NodeSet  # These are its members, or all the nodes that might be if its members cannot be told.

    def nodes_for(self, request: NodeRequest) -> Iterator[NewNode | PoolRefusal]:
        cycle, nodes = request.cycle, request.cycle.state.index.nodes
        suitable = self.models
        for requirement in request.asked:
            if requirement.key != labels.HOSTNAME and not (suitable := suitable & nodes.meeting(requirement)):
                yield PoolRefusal(self, f"none of its nodes has {spelled((requirement,))}, {_LIKE_THOSE}")
                return
        keys = (labels.INSTANCE_TYPE, *topology_keys(cycle))
        kinds = _one_of_each_kind(nodes, suitable, keys)
        for model in islice(kinds, _MODELS):
            node = copy_of(nodes, model)._replace(pool=self.name, guesses=self.guesses)
            if not self.members:
                node = node._replace(guesses=(*self.guesses, f"that {model.name} is in that group"))
            elif suitable != self.models or kinds[1:]:  # the cloud chooses the zone and the instance type
                node = node._replace(guesses=(*self.guesses, f"that its next node is like {model.name}"))
            yield self._refusal(request, node, model) or node

    def _refusal(self, request: NodeRequest, node: NewNode, model: NodeInfo) -> PoolRefusal | None:
        template = request.cycle.template
        if untolerated := [taint for taint in node.taints if not template.tolerates(taint)]:
            return PoolRefusal(self, f"the pod does not tolerate its taint {untolerated[0]}")
        if short := [name for name, amount in template.requests.items() if model.capacity(name) < amount]:
            return PoolRefusal(self, f"its nodes, such as {model.name}, have too little {short[0]} for one pod")
        if refusal := self.over_limit(request.used, {NODES: 1000}):
            return refusal._replace(why=f"it is at its maximum size of {count(self.limits[NODES] // 1000, 'node')}")
        return None


@dataclass(eq=False, kw_only=True)
class EmptyGroup(_Scaled, DescribedPool):
    """Models a group of which no node is known, so that its nodes may be of any size and have any label."""

    def sets_label(self, key: str, template: TemplateInfo) -> bool:
        return True


def status_maps(state: ClusterState) -> list[Obj]:
    """Returns each cluster-autoscaler's ConfigMap: from a snapshot, from a watch, or as a fix has changed it."""
    stored = {**state.cluster.objects("ConfigMap"), **state.cluster.objects(AUTOSCALER_STATUS)}
    namespaces = sorted(namespace for namespace, name in stored if name == AUTOSCALER_STATUS)
    return [
        state.get(AUTOSCALER_STATUS, AUTOSCALER_STATUS, space) or stored[space, AUTOSCALER_STATUS]
        for space in namespaces
    ]


def node_groups(state: ClusterState) -> Iterator[Pool]:
    """Yields the groups that the status lists, but for those that the policy file describes under the same name."""
    nodes, declared = state.index.nodes, {pool.name for pool in state.policy.node_pools}
    for config_map in status_maps(state):
        status = cluster_autoscaler.status_of(config_map)
        members = _members(nodes, status.groups)
        others = unclaimed_nodes(nodes) & ~union(members)
        untold = [group for group, own in zip(status.groups, members, strict=True) if group.registered and not own]
        for position, (group, own) in enumerate(zip(status.groups, members, strict=True)):
            if untold == [group] and others.bit_count() == group.registered:
                own = others
            pool: _Scaled
            if own or (group.registered and others):
                pool = NodeGroup(name=group.name, members=own, models=own or others)
            else:
                pool = _empty_group(nodes, group)
            pool.config_map, pool.position, pool.is_stopped = config_map, position, status.is_unhealthy
            pool.limits = {} if group.max_size is None else {NODES: group.max_size * 1000}
            pool.already_used = {NODES: min(group.target, group.registered) * 1000}
            pool.guesses = (*_guesses(state, status, group), *pool.guesses)
            if group.name not in declared:
                yield pool


def unclaimed_nodes(nodes: NodeIndex) -> NodeSet:
    """Returns the nodes that could be in a node group."""
    return nodes.all & ~union(map(nodes.with_key, _NOT_IN_A_GROUP))


def _members(nodes: NodeIndex, groups: list[NodeGroupStatus]) -> list[NodeSet]:
    """Returns each group's nodes.

    Nodes with the same group labels and the same stem of their names are looked up once.
    """
    alike: dict[tuple[str | None, ...], NodeSet] = {}
    for node in nodes.each(unclaimed_nodes(nodes)):
        key = (*map(node.labels.get, GROUP_LABELS), cluster_autoscaler.stem_of(node.name))
        alike[key] = alike.get(key, 0) | node.bit
    firsts = [(nodes.first(same), same) for same in alike.values()]
    return [union(same for node, same in firsts if group.has(node.name, node.labels)) for group in groups]


def _empty_group(nodes: NodeIndex, group: NodeGroupStatus) -> EmptyGroup:
    """Returns the pool for a group that has no nodes.

    Its nodes cannot have a label that names another group, except on GKE, where one pool has a group in each zone.
    """
    others = [
        Requirement(key, "NotIn", taken)
        for key in GROUP_LABELS.keys() - {cluster_autoscaler.GKE_POOL}
        if (taken := tuple(value for value in nodes.labels.get(key, ()) if not group.has("", {key: value})))
    ]
    zone = [Requirement(labels.ZONE, "In", (group.zone,))] if group.zone else []
    guess = "what that group's nodes are like, since it has none; scheduling.nodePools in the policy file can say"
    return EmptyGroup(name=group.name, labels=(*sorted(others), *zone), zone_ids=zone_ids_of(nodes), guesses=(guess,))


def _guesses(state: ClusterState, status: Status, group: NodeGroupStatus) -> Iterator[str]:
    if group.trouble:
        yield f"when cluster-autoscaler will use that group again, since it {group.trouble}"
    elif group.max_size is not None and group.registered < group.target >= group.max_size:
        yield f"that the {count(group.target - group.registered, 'node')} which that group waits for will join"
    if group.max_size is None:
        yield "that the group is below its maximum size"
    if _is_stale(status.time, state.cluster.read_at):
        yield f"that cluster-autoscaler still runs, since its status dates from {status.time[:16]}"


def _is_stale(written: str, read_at: str) -> bool:
    try:
        day, time, offset, *_ = written.split()
        return datetime.fromisoformat(read_at) - datetime.fromisoformat(f"{day}T{time}{offset}") > _STALE
    except (ValueError, TypeError):  # either time is not known
        return False


def _one_of_each_kind(nodes: NodeIndex, among: NodeSet, keys: tuple[str, ...]) -> list[NodeInfo]:
    """Returns one node for each combination of size and values of these keys, with the largest first."""
    kinds = {(node.capacity("cpu"), *map(node.labels.get, keys)): node for node in reversed(list(nodes.each(among)))}
    return sorted(kinds.values(), key=lambda node: (-node.capacity("cpu"), node.name))
