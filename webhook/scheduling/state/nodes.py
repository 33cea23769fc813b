"""Nodes, indexed by label and taint. A set of nodes is an int with a bit for each, so set algebra is one step."""

import copy
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

from webhook.model.labels import BETA_ZONE, ZONE
from webhook.model.paths import Obj, dig, listed, mapping, sequence, show, text
from webhook.model.products.add_ons import BY_TAINT
from webhook.model.selectors import Labels, NodeTerm, Requirement, Selector, is_live, parse_node_term
from webhook.policy.scheduling import Taint
from webhook.scheduling.errors import Refused
from webhook.scheduling.state.requests import PODS, Amounts, amounts, rounded

NodeSet = int

UNLIMITED = 1 << 90
FILTERING = ("NoSchedule", "NoExecute")
UNSCHEDULABLE = Taint("node.kubernetes.io/unschedulable", "", "NoSchedule")
NOT_READY, UNREACHABLE = "node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"
_CONDITION_TAINTS = ("node.kubernetes.io/", "node.cloudprovider.", "ToBeDeleted", "karpenter.sh/", *BY_TAINT)


class NodeInfo:
    """What never changes of a node in a what-if. Its taints and its cordon are the NodeIndex's."""

    __slots__ = ("allocatable", "bit", "labels", "name", "obj", "unlisted")

    def __init__(self, obj: Obj, slot: int) -> None:
        self.obj, self.name, self.bit = obj, obj["metadata"]["name"], 1 << slot
        self.labels: Labels = labels_of(obj["metadata"])
        room = dig(obj, "status", "allocatable") or dig(obj, "status", "capacity")
        self.allocatable: Amounts = {r: rounded(r, n) for r, n in amounts(room, ("status", "allocatable")).items()}
        # A node written by hand often leaves out the pod count, or all of its status.
        self.allocatable.setdefault(PODS, UNLIMITED)
        self.unlisted = 0 if room else UNLIMITED  # how much it has of any other resource

    def capacity(self, resource: str) -> int:
        return self.allocatable.get(resource, self.unlisted)


class NodeIndex:
    """Every node, and for each label and taint the set of nodes that have it."""

    def __init__(self) -> None:
        self.by_name: dict[str, NodeInfo] = {}
        self.all: NodeSet = 0
        self.cordoned: NodeSet = 0
        self.unsized: NodeSet = 0
        self.labels: dict[str, dict[str, NodeSet]] = {}
        self.taints: dict[Taint, NodeSet] = {}  # only those that filter
        self._keys: dict[str, NodeSet] = {}
        self._slots: list[NodeInfo] = []
        self._vacant: list[int] = []
        self._in_name_order = True

    def copy(self, *, labels: bool) -> "NodeIndex":
        """One whose cordons and taints may be changed. With `labels`, nodes may be added and removed too."""
        other = copy.copy(self)
        other.taints = dict(self.taints)
        if labels:
            other.by_name, other._keys, other._slots = dict(self.by_name), dict(self._keys), list(self._slots)
            other.labels = {key: dict(values) for key, values in self.labels.items()}
            other._vacant = []  # a set that someone still holds must not come to mean another node
        return other

    def add(self, obj: Obj) -> NodeInfo:
        slot = self._vacant[-1] if self._vacant else len(self._slots)
        node = NodeInfo(obj, slot)
        del self._vacant[-1:]
        self._slots[slot : slot + 1] = [node]
        names = [other.name for other in self._slots[max(0, slot - 1) : slot + 2]]
        self._in_name_order &= names == sorted(names)
        self.by_name[node.name] = node
        self._toggle(node)
        for taint in taints_of(dig(obj, "spec", "taints")):
            self.taint(node.bit, taint)
        if dig(obj, "spec", "unschedulable") is True:
            self.cordoned |= node.bit
        return node

    def remove(self, node: NodeInfo) -> None:
        del self.by_name[node.name]
        self._toggle(node)
        self._vacant.append(node.bit.bit_length() - 1)
        self.cordoned &= ~node.bit
        for taint in self.taints_on(node):
            self.untaint(node.bit, taint)

    def taint(self, nodes: NodeSet, taint: Taint) -> None:
        if nodes:
            self.taints[taint] = self.taints.get(taint, 0) | nodes

    def untaint(self, nodes: NodeSet, taint: Taint) -> None:
        if left := self.taints.pop(taint, 0) & ~nodes:
            self.taints[taint] = left

    def taints_on(self, node: NodeInfo) -> list[Taint]:
        return sorted(taint for taint, nodes in self.taints.items() if nodes & node.bit)

    @property
    def slots(self) -> int:
        """How many nodes there have been."""
        return len(self._slots)

    @property
    def out_of_service(self) -> NodeSet:
        """The nodes that are cordoned, unwell or on their way out."""
        return self.cordoned | union(nodes for taint, nodes in self.taints.items() if is_condition(taint))

    @property
    def unreachable(self) -> NodeSet:
        return union(tainted for taint, tainted in self.taints.items() if taint.key == UNREACHABLE)

    def each(self, nodes: NodeSet) -> Iterator[NodeInfo]:
        if nodes and not nodes & (nodes - 1):
            yield self.first(nodes)
            return
        bits = bin(nodes)[:1:-1]
        slot = bits.find("1")
        while slot >= 0:
            yield self._slots[slot]
            slot = bits.find("1", slot + 1)

    def first(self, nodes: NodeSet) -> NodeInfo:
        return self._slots[(nodes & -nodes).bit_length() - 1]

    def names(self, nodes: NodeSet) -> list[str]:
        return sorted(node.name for node in self.each(nodes))

    def listed(self, nodes: NodeSet, most: int = 3) -> str:
        """The first few by name, and how many more."""
        names = [node.name for node in islice(self.each(nodes), most)] if self._in_name_order else self.names(nodes)
        return listed(names, most, total=nodes.bit_count())

    @property
    def zone_key(self) -> str:
        return ZONE if ZONE in self.labels else BETA_ZONE

    def zone_of(self, node: NodeInfo) -> str:
        return node.labels.get(self.zone_key, "")

    def zones(self) -> dict[str, NodeSet]:
        """By name. Nodes that have none are under the empty one."""
        zones = dict(sorted(self.labels.get(self.zone_key, {}).items()))
        if unlabelled := self.all & ~self.with_key(self.zone_key):
            zones[""] = zones.get("", 0) | unlabelled
        return zones

    def named(self, name: str) -> NodeSet:
        return self.by_name[name].bit if name in self.by_name else 0

    def with_key(self, key: str) -> NodeSet:
        return self._keys.get(key, 0)

    def domains(self, key: str, nodes: NodeSet) -> NodeSet:
        """Every node that shares a value of this key with one of these."""
        if self.has_one_node_each(key):
            return nodes & self.with_key(key)
        return union(domain for domain in self.labels.get(key, {}).values() if domain & nodes)

    def count_domains(self, key: str, nodes: NodeSet) -> int:
        """How many values of this key these nodes have."""
        if self.has_one_node_each(key):
            return (nodes & self.with_key(key)).bit_count()
        return sum(bool(domain & nodes) for domain in self.labels.get(key, {}).values())

    def has_one_node_each(self, key: str) -> bool:
        """Whether no two nodes share a value of this key, as with the hostname."""
        return len(self.labels.get(key, ())) == self.with_key(key).bit_count()

    def meeting(self, requirement: Requirement) -> NodeSet:
        key, operator, values = requirement
        by_value = self.labels.get(key, {})
        if operator in ("In", "NotIn"):
            found = union(by_value.get(value, 0) for value in values)
        elif operator in ("Exists", "DoesNotExist"):
            found = self.with_key(key)
        else:
            found = union(nodes for value, nodes in by_value.items() if requirement.accepts(value))
        return self.all & ~found if operator in ("NotIn", "DoesNotExist") else found

    def selected(self, selector: Selector | None) -> NodeSet:
        nodes = 0 if selector is None else self.all
        for requirement in selector or ():
            nodes &= self.meeting(requirement)
        return nodes

    def matching(self, terms: Iterable[NodeTerm], *, by_name: bool = True) -> NodeSet:
        """The nodes that meet any term. Volumes are not matched by name."""
        found = 0
        for term in filter(is_live, terms):
            nodes = self.selected(term.expressions)
            if by_name:
                for field in term.fields:
                    named = self.named(field.values[0])
                    nodes &= named if field.operator == "In" else ~named
            found |= nodes
        return found

    def _toggle(self, node: NodeInfo) -> None:
        bit = node.bit
        self.all ^= bit
        if node.unlisted:
            self.unsized ^= bit
        for key, value in node.labels.items():
            _flip(self.labels.setdefault(key, {}), value, bit)
            _flip(self._keys, key, bit)
            if key not in self._keys:
                del self.labels[key]


def _flip(sets: dict[str, NodeSet], key: str, bit: NodeSet) -> None:
    if nodes := sets.get(key, 0) ^ bit:
        sets[key] = nodes
    else:
        del sets[key]


def union(sets: Iterable[NodeSet]) -> NodeSet:
    total = 0
    for nodes in sets:
        total |= nodes
    return total


def is_condition(taint: Taint) -> bool:
    """Whether it says that a node is unwell or on its way out, and not what the node is reserved for."""
    return taint.key.startswith(_CONDITION_TAINTS)


def node_term(*requirements: Requirement) -> NodeTerm:
    return parse_node_term({"matchExpressions": [{**r._asdict(), "values": list(r.values)} for r in requirements]})


def labels_of(metadata: Any) -> dict[str, str]:
    labels = mapping(dig(metadata, "labels"))
    for key, value in labels.items():
        if not isinstance(value, str | None):
            raise Refused(("metadata", "labels", key), f"must be text, so put {show(value)} in quotes")
    return {key: value or "" for key, value in labels.items()} if None in labels.values() else labels


def taints_of(value: Any) -> tuple[Taint, ...]:
    """Only those that filter."""
    found = (Taint(*(text(dig(raw, field)) for field in Taint._fields)) for raw in sequence(value))
    return tuple(dict.fromkeys(taint for taint in found if taint.effect in FILTERING))
