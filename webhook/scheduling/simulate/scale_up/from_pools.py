"""The nodes that the pools can add for a pod, and why each pool cannot."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.model import labels
from webhook.model.amounts import describe_amount
from webhook.model.paths import listed, show
from webhook.model.satisfiability import allowed_values, contradiction
from webhook.model.selectors import Requirement, Selector, parse_int
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.framework.wording import spelled
from webhook.scheduling.simulate.scale_up import ScaleUp, scale_up
from webhook.scheduling.simulate.scale_up.conceivable import ways_for
from webhook.scheduling.simulate.scale_up.new_nodes import NewNode, daemons_share
from webhook.scheduling.simulate.scale_up.node_labels import label_sets, missing_label, normalised, outside_region
from webhook.scheduling.simulate.scale_up.node_pools import NODES, NodeType, Pool, capacity_of, pools_of, used_by
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import UNLIMITED
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.requests import PODS, Amounts, add_amounts, is_extended

_MIB = 1000 << 20
# The labels by which a requirement bounds a node's size: the resource, and its unit.
_SIZE_LABELS = {
    f"{prefix}{resource}": (resource, unit)
    for prefix in ("karpenter.k8s.aws/instance-", "eks.amazonaws.com/instance-", "karpenter.azure.com/sku-")
    for resource, unit in (("cpu", 1000), ("memory", _MIB))
}
_WAYS = 16
_MOST_PODS = 110  # on a node, unless more is known


class PoolRefusal(NamedTuple):
    """Why one pool cannot add a node for a pod."""

    pool: Pool
    why: str
    limit: str = ""  # the resource whose limit is reached


class FromPools:
    """A Source. `refusals` are for the pod that it was last asked about. No node is added in a `lost_zone`."""

    def __init__(self, lost_zone: str = "") -> None:
        self.refusals: dict[str, PoolRefusal] = {}
        self._avoided = (Requirement(labels.ZONE, "NotIn", (lost_zone,)),) if lost_zone else ()

    def options(self, cycle: CycleState, pod: PodInfo, wanted: int) -> Iterator[NewNode]:
        self.refusals = {}
        if cycle.template.daemon or cycle.template.node_name:
            return
        guessed: list[NewNode] = []
        for pool in pools_of(cycle.state):
            for node in self._of_pool(cycle, pod, pool, wanted):
                self.refusals[pool.name] = PoolRefusal(pool, "a new node of it would not pass either")
                if node.guesses:
                    guessed.append(node)
                else:
                    yield node
        yield from sorted(guessed, key=lambda node: len(node.guesses))

    def affordable(self, state: ClusterState, nodes: Sequence[NewNode]) -> list[NewNode]:
        pools = {pool.name: pool for pool in pools_of(state)}
        used = {name: used_by(state, pools[name]) for name in {node.pool for node in nodes}}
        found = []
        for node in nodes:
            size = _counts_for(node)
            if not _exceeded(pools[node.pool], used[node.pool], size):
                add_amounts(used[node.pool], size)
                found.append(node)
        return found

    def _of_pool(self, cycle: CycleState, pod: PodInfo, pool: Pool, wanted: int) -> Iterator[NewNode]:
        def refuse(why: str, limit: str = "") -> None:
            if limit or pool.name not in self.refusals:
                self.refusals[pool.name] = PoolRefusal(pool, why, limit)

        if untolerated := [taint for taint in pool.taints if not cycle.template.tolerates(taint)]:
            refuse(f"the pod does not tolerate its taint {untolerated[0]}")
            return
        used, given = used_by(cycle.state, pool), normalised(pool.labels)
        for _, (way, named) in zip(range(_WAYS), ways_for(cycle, pod), strict=False):
            asked = (*normalised(way), *self._avoided)
            if why := _why_not(cycle, pool, asked, named):
                refuse(why)
                continue
            for node_type in _best_first(pool.types, cycle.template.requests, wanted):
                selector = (*given, *node_type.labels, *asked)
                if contradiction(selector):
                    refuse(f"it makes only {_type_names(pool)}")
                    continue
                for chosen, guesses in label_sets(cycle, selector, (*given, *node_type.labels)):
                    node = NewNode(pool.name, chosen, pool.taints, {}, node_type.like, guesses)
                    sized = _sized(cycle, pool, node_type, node, selector, used, wanted)
                    if isinstance(sized, PoolRefusal):
                        refuse(*sized[1:])
                        break
                    yield sized


def from_pools(
    cycle: CycleState, pods: Sequence[PodInfo], lost_zone: str = "", *, partly: bool = False
) -> tuple[ScaleUp | None, list[PoolRefusal]]:
    """The nodes that give every one of the pods a place, or with `partly` some of them. Else why the pools cannot."""
    if not pools_of(cycle.state):
        return None, []
    source = FromPools(lost_zone)
    done = scale_up(cycle, pods, source)
    helped = done.placed and (partly or not done.left)
    return (done, []) if helped else (None, list(source.refusals.values()))


def _why_not(cycle: CycleState, pool: Pool, asked: Selector, named: Selector) -> str:
    given = normalised(pool.labels)
    if any(r.operator == "In" for r in (*named, *(r for r in asked if r.key == labels.HOSTNAME))):
        return "the pod is tied to a node by its name"
    if missing := missing_label(asked, given):
        return f"its nodes lack the label {missing.key}"
    if clash := contradiction(given + asked):
        has = spelled(tuple(requirement for requirement in clash if requirement in given))
        return f"its nodes have {has}" if set(clash) & set(given) else f"no node can have {spelled(clash)}"
    if pool.obj is not None and (region := outside_region(cycle.state.index.nodes, given + asked)):
        return f"it makes nodes only in {region}"
    return ""


def _best_first(types: list[NodeType], requests: Amounts, wanted: int) -> list[NodeType]:
    """Known sizes first: the smallest that holds all of the pods, or else the largest."""

    def merit(node_type: NodeType) -> tuple[bool, int, int]:
        room = node_type.allocatable or {}
        holds = min(room.get(resource, UNLIMITED) // amount for resource, amount in requests.items())
        return node_type.allocatable is None, -min(holds, wanted), room.get("cpu", 0)

    return sorted(types, key=merit)


def _sized(
    cycle: CycleState, pool: Pool, node_type: NodeType, node: NewNode, selector: Selector, used: Amounts, wanted: int
) -> NewNode | PoolRefusal:
    requests, share = cycle.template.requests, daemons_share(cycle.state, node)
    known = node_type.allocatable
    if known is None:
        room, unlisted = {PODS: _MOST_PODS * 1000, **_ceilings(selector)}, UNLIMITED
    else:  # every node has these, so a pool that leaves one out has not said how much
        room, unlisted = dict.fromkeys(("cpu", "memory", "ephemeral-storage"), UNLIMITED) | known, 0
    needs = {resource: amount + share.get(resource, 0) for resource, amount in requests.items()}
    for resource, amount in needs.items():
        if (has := room.get(resource, UNLIMITED if resource == PODS else unlisted)) < amount:
            return PoolRefusal(pool, _too_small(pool, resource, has, share.get(resource, 0), requests[resource]))
    least = capacity_of(node_type.like) if node_type.like else {**needs, **(known or {}), NODES: 1000}
    if resource := _exceeded(pool, used, least):
        have, limit = (describe_amount(resource, amounts.get(resource, 0)) for amounts in (used, pool.limits))
        return PoolRefusal(pool, f"it has used {have} of its limit of {limit} {resource}", resource)
    # A size that is not known is taken to be just large enough, within the pool's limits.
    for resource, amount in requests.items():
        if room.get(resource, unlisted) == UNLIMITED or (known is None and resource != PODS):
            left = pool.limits.get(resource, UNLIMITED) - used.get(resource, 0)
            room[resource] = min(room.get(resource, UNLIMITED), left, share.get(resource, 0) + amount * wanted)
    if known is not None:
        return node._replace(allocatable=room)
    size = listed([f"{describe_amount(r, n)} of {r}" for r, n in needs.items() if r != PODS or is_extended(r)], 4)
    what = f"a node of type {node_type.name}, of which the cluster has none," if node_type.name else "one of its nodes"
    guesses = (f"that {what} can hold {size}",) if size else ()
    return node._replace(allocatable=room, guesses=(*guesses, *node.guesses))


def _counts_for(node: NewNode) -> Amounts:
    return capacity_of(node.like) if node.like else {**node.allocatable, NODES: 1000}


def _exceeded(pool: Pool, used: Amounts, more: Amounts) -> str:
    return next((r for r, limit in pool.limits.items() if used.get(r, 0) + more.get(r, 0) > limit), "")


def _ceilings(selector: Selector) -> Amounts:
    ceilings: Amounts = {}
    for key, (resource, unit) in _SIZE_LABELS.items():
        requirements = [requirement for requirement in selector if requirement.key == key]
        bounds = [(parse_int(r.values[0]) or 0) - 1 for r in requirements if r.operator == "Lt"]
        if values := allowed_values(requirements):
            bounds.append(max(parse_int(value) or 0 for value in values))
        if bounds:
            ceilings[resource] = min(bounds) * unit
    return ceilings


def _type_names(pool: Pool) -> str:
    names = [node_type.name for node_type in pool.types]
    return f"{listed(names)} nodes" if all(names) else f"other nodes than {show(pool.name)} allows"


def _too_small(pool: Pool, resource: str, has: int, share: int, request: int) -> str:
    names = [node_type.name for node_type in pool.types]
    nodes = f"its {listed(names)} nodes" if all(names) else "its nodes"
    if not has:
        return f"{nodes} have no {resource}"
    taken = f", of which DaemonSets take {describe_amount(resource, share)}" if share and has >= request else ""
    return f"{nodes} have at most {describe_amount(resource, has)} of {resource}{taken}"
