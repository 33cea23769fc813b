"""Node pools that an autoscaler can grow: Karpenter's, and those that the policy file declares."""

from collections.abc import Iterator
from typing import NamedTuple

from webhook.model import labels
from webhook.model.amounts import parse_amount
from webhook.model.paths import Obj, dig, mapping, sequence, text
from webhook.model.satisfiability import allowed_values
from webhook.model.selectors import Labels, Requirement, Selector, matches, parse_int, parse_node_term
from webhook.policy.scheduling import Taint
from webhook.scheduling.simulate.scale_up.new_nodes import ORIGIN
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import UNLIMITED, NodeInfo, taints_of
from webhook.scheduling.state.requests import Amounts, add_amounts

KARPENTER_POOL = "karpenter.sh/nodepool"
NODES = "nodes"  # among a pool's limits
# Labels that go with an instance type, whichever pool a node of that type is in.
_OF_THE_TYPE = ("kubernetes.io/arch", labels.INSTANCE_TYPE)
_OF_THE_TYPE_PREFIXES = ("karpenter.k8s.aws/instance-", "eks.amazonaws.com/instance-", "karpenter.azure.com/sku-")


class NodeType(NamedTuple):
    """One size of node that a pool can add."""

    labels: Selector = ()
    allocatable: Amounts | None = None  # None where it is not known
    like: NodeInfo | None = None
    name: str = ""


class Pool(NamedTuple):
    """Nodes that can be added, and up to what."""

    name: str
    labels: Selector  # what the labels of each node meet
    taints: tuple[Taint, ...]
    types: list[NodeType]
    limits: Amounts
    obj: Obj | None = None  # a Karpenter NodePool


def pools_of(state: ClusterState) -> list[Pool]:
    """In the order that they are tried."""
    return state.memo("pools", lambda: [*_declared(state), *_karpenters(state)], lasting=True)


def used_by(state: ClusterState, pool: Pool) -> Amounts:
    """What counts against its limits. A new node of unknown size counts for the least that it could be."""
    used: Amounts = {}
    if pool.obj is not None and state.before_emptying is None:  # with the other pods gone, their nodes would go too
        add_amounts(used, state.memo(("used by", pool.name), lambda: _already_used(state, pool), lasting=True))
        for node in state.index.nodes.each(_members(state, pool.name) & ~state.nodes.all):
            add_amounts(used, capacity_of(node), -1)
    for node in state.nodes.each(state.nodes.all & ~state.index.nodes.all):
        new = node.obj[ORIGIN]
        if new.pool == pool.name or (pool.obj is not None and node.labels.get(KARPENTER_POOL) == pool.name):
            add_amounts(
                used, capacity_of(new.like) if new.like else {**state.pods.usage(node.name).requested, NODES: 1000}
            )
    return used


def capacity_of(node: NodeInfo) -> Amounts:
    return {**node.allocatable, **_amounts(dig(node.obj, "status", "capacity")), NODES: 1000}


def _already_used(state: ClusterState, pool: Pool) -> Amounts:
    counted: Amounts = {}
    for node in state.index.nodes.each(_members(state, pool.name)):
        add_amounts(counted, capacity_of(node))
    status = _amounts(dig(state.cluster.get("NodePool", pool.name), "status", "resources"))
    return {resource: max(counted.get(resource, 0), status.get(resource, 0)) for resource in counted | status}


def _members(state: ClusterState, name: str) -> int:
    return state.index.nodes.labels.get(KARPENTER_POOL, {}).get(name, 0)


def _declared(state: ClusterState) -> Iterator[Pool]:
    for pool in state.policy.node_pools:
        types = [NodeType(allocatable=dict(pool.allocatable))] if pool.allocatable else _types(state, pool.labels, 0)
        yield Pool(pool.name, pool.labels, pool.taints, types, {NODES: pool.max_nodes * 1000})


def _karpenters(state: ClusterState) -> Iterator[Pool]:
    def weight(obj: Obj) -> int:
        value = dig(obj, "spec", "weight")
        return value if type(value) is int else 0

    regions = state.index.nodes.labels.get(labels.REGION, {})
    for obj in sorted(state.objects("NodePool"), key=weight, reverse=True):
        if dig(obj, "spec", "replicas") is not None:  # it keeps a fixed number of nodes
            continue
        name, template = obj["metadata"]["name"], dig(obj, "spec", "template")
        fixed = {KARPENTER_POOL: name, **mapping(dig(template, "metadata", "labels"))}
        if len(regions) == 1:  # Karpenter works in one region
            fixed.setdefault(labels.REGION, next(iter(regions)))
        selector = (
            *(Requirement(str(key), "In", (text(value),)) for key, value in fixed.items()),
            *(r for written in sequence(dig(template, "spec", "requirements")) for r in _requirement(written)),
        )
        taints, limits = taints_of(dig(template, "spec", "taints")), _amounts(dig(obj, "spec", "limits"))
        yield Pool(name, selector, taints, _types(state, selector, _members(state, name)), limits, obj)


def _requirement(written: Obj) -> Iterator[Requirement]:
    for requirement in parse_node_term({"matchExpressions": [written]}).expressions:
        bound = parse_int(requirement.values[0]) if requirement.values else None
        if requirement.operator in ("Gte", "Lte") and bound is not None:  # Karpenter's own operators
            yield Requirement(
                requirement.key, requirement.operator[:2], (str(bound + (-1 if requirement.operator == "Gte" else 1)),)
            )
        else:
            yield requirement if requirement.well_formed else Requirement(requirement.key, "Exists")


def _types(state: ClusterState, selector: Selector, members: int) -> list[NodeType]:
    """Each instance type that it names. Else the sizes of the nodes that it has made, and any other."""
    nodes = state.index.nodes
    named = allowed_values([r for r in selector if labels.BETA_TO_GA.get(r.key, r.key) == labels.INSTANCE_TYPE])
    if named is not None:
        found = []
        for name in sorted(named):
            wanted = Requirement(labels.INSTANCE_TYPE, "In", (name,))
            alike = nodes.meeting(wanted) & ~nodes.unsized
            found.append(_like(nodes.first(alike & members or alike)) if alike else NodeType((wanted,), name=name))
        return found
    sizes = {
        (node.labels.get(labels.INSTANCE_TYPE), node.capacity("cpu")): node
        for node in nodes.each(members & ~nodes.unsized)
    }
    known = [node for node in sizes.values() if _is_still_allowed(selector, _type_labels(node))]
    return [*map(_like, known), NodeType()]


def _type_labels(node: NodeInfo) -> Labels:
    return {k: v for k, v in node.labels.items() if k in _OF_THE_TYPE or k.startswith(_OF_THE_TYPE_PREFIXES)}


def _is_still_allowed(selector: Selector, of_type: Labels) -> bool:
    return matches(tuple(requirement for requirement in selector if requirement.key in of_type), of_type)


def _like(node: NodeInfo) -> NodeType:
    selector = tuple(Requirement(key, "In", (value,)) for key, value in _type_labels(node).items())
    return NodeType(selector, node.allocatable, node, node.labels.get(labels.INSTANCE_TYPE, ""))


def _amounts(written: object) -> Amounts:
    parsed = {str(resource): parse_amount(value) for resource, value in mapping(written).items()}
    return {resource: UNLIMITED if amount is None else amount for resource, amount in parsed.items()}
