"""Finds the sizes of node that a pool can add, as far as the cluster's nodes and the pool's requirements tell."""

from collections.abc import Callable
from typing import NamedTuple

from webhook.model import labels
from webhook.model.products.instance_types import Facts, as_selector
from webhook.model.products.karpenter import TYPE_PREFIXES
from webhook.model.satisfiability import allowed_values, by_key, contradiction
from webhook.model.selectors import Requirement, Selector, parse_int
from webhook.scheduling.state.nodes import UNLIMITED, NodeIndex, NodeInfo, NodeSet
from webhook.scheduling.state.requests import Amounts

SIZE_UNITS = {"cpu": 1000, "memory": 1000 << 20}  # A label that ends in one of these names counts in this unit.


class NodeType(NamedTuple):
    """Describes one size of node. With no name and no allocatable, it stands for any size that the pool allows."""

    labels: Selector = ()
    allocatable: Amounts | None = None  # None where it is not known
    like: NodeInfo | None = None
    name: str = ""


def types_of(
    nodes: NodeIndex, selector: Selector, members: NodeSet = 0, of_name: Callable[[str], Facts] = lambda _: {}
) -> list[NodeType]:
    """Returns the instance types that the selector names, or else the pool's own sizes and one unknown size.

    `of_name` tells what the name of an instance type says of its other labels.
    """

    def like(node: NodeInfo) -> NodeType:
        name = node.labels.get(labels.INSTANCE_TYPE, "")
        own = {
            key: (value,)
            for key, value in node.labels.items()
            if key in (labels.ARCH, labels.INSTANCE_TYPE) or key.startswith(TYPE_PREFIXES)
        }
        return NodeType(as_selector(of_name(name) | own), node.allocatable, node, name)

    named = allowed_values(by_key(selector).get(labels.INSTANCE_TYPE, []))
    if named is not None:
        found = []
        for name in sorted(named):
            wanted = Requirement(labels.INSTANCE_TYPE, "In", (name,))
            alike = nodes.meeting(wanted) & ~nodes.unsized
            found.append(like(nodes.first(alike & members or alike)) if alike else NodeType((wanted,), name=name))
        return found
    sizes = {
        (node.labels.get(labels.INSTANCE_TYPE), node.capacity("cpu")): node
        for node in nodes.each(members & ~nodes.unsized)
    }
    still_allowed = [known for known in map(like, sizes.values()) if not contradiction(selector + known.labels)]
    return [*still_allowed, NodeType()]


def best_first(types: list[NodeType], requests: Amounts, wanted: int) -> list[NodeType]:
    """Sorts known sizes before unknown ones. The smallest that holds all the pods comes first, or else the largest."""

    def merit(node_type: NodeType) -> tuple[bool, int, int]:
        room = node_type.allocatable or {}
        holds = min(room.get(resource, UNLIMITED) // amount for resource, amount in requests.items())
        return node_type.allocatable is None, -min(holds, wanted), room.get("cpu", 0)

    return sorted(types, key=merit)


def size_bounds(selector: Selector) -> tuple[Amounts, Amounts]:
    """Returns the least and the most CPU and memory that a machine which meets the selector can have."""
    floors: Amounts = {"cpu": 1000, "memory": 1}
    ceilings: Amounts = {}
    grouped = by_key(selector)
    for resource, unit in SIZE_UNITS.items():
        requirements = [r for prefix in TYPE_PREFIXES for r in grouped.get(prefix + resource, ())]
        listed = [parse_int(value) or 0 for value in allowed_values(requirements) or ()]
        above = [(parse_int(r.values[0]) or 0) + 1 for r in requirements if r.operator == "Gt"]
        below = [(parse_int(r.values[0]) or 0) - 1 for r in requirements if r.operator == "Lt"]
        if listed or above:
            floors[resource] = (min(listed) if listed else max(above)) * unit
        if listed or below:
            ceilings[resource] = (max(listed) if listed else min(below)) * unit
    return floors, ceilings
