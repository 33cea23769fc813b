"""Nodes, indexed by label and taint. A set of nodes is an int with a bit for each, so set algebra is one step."""

from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any

from webhook.model.paths import Obj, dig, mapping, sequence, show, text
from webhook.model.selectors import Labels, NodeTerm, Requirement, Selector, is_live, parse_node_term
from webhook.policy.scheduling import Taint
from webhook.scheduling.faults import Refused
from webhook.scheduling.load import PODS, Amounts, amounts, rounded

if TYPE_CHECKING:
    from webhook.scheduling.residents import Resident

Mask = int

UNLIMITED = 1 << 90
FILTERING = ("NoSchedule", "NoExecute")


class Host:
    """A node with its pods. Its `bit` is 0 while pods name it and the node itself is not known."""

    __slots__ = ("allocatable", "bit", "labels", "mounts", "name", "pods", "special", "taints", "unlisted", "used")

    def __init__(self, name: str) -> None:
        self.name = name
        self.bit = 0
        self.labels: Labels = {}
        self.taints: tuple[Taint, ...] = ()
        self.allocatable: Amounts = {}
        self.unlisted = 0  # how much it has of any other resource
        self.used: Amounts = {}
        self.pods: set[Resident] = set()
        self.special: set[Resident] = set()  # those with host ports or volumes
        self.mounts = 0  # no fewer than the disks that its pods attach

    def capacity(self, resource: str) -> int:
        return self.allocatable.get(resource, self.unlisted)


class Nodes:
    def __init__(self) -> None:
        self.hosts: dict[str, Host] = {}
        self.all: Mask = 0
        self.cordoned: Mask = 0
        self.unsized: Mask = 0
        self.labels: dict[str, dict[str, Mask]] = {}
        self.taints: dict[Taint, Mask] = {}
        self._keys: dict[str, Mask] = {}
        self._slots: list[Host] = []
        self._vacant: list[int] = []

    def put(self, name: str, node: Obj | None) -> None:
        """None removes the node."""
        host = self.hosts.get(name) or self.hosts.setdefault(name, Host(name))
        if host.bit:
            self._toggle(host)
            self.cordoned &= ~host.bit
            self._vacant.append(host.bit.bit_length() - 1)
            host.bit, host.labels = 0, {}
        if node is None:
            self.forget(host)
            return
        room = dig(node, "status", "allocatable") or dig(node, "status", "capacity")
        host.allocatable = {r: rounded(r, n) for r, n in amounts(room, ("status", "allocatable")).items()}
        # A node written by hand often leaves out the pod count, or all of its status.
        host.allocatable.setdefault(PODS, UNLIMITED)
        host.unlisted = 0 if room else UNLIMITED
        host.labels = labels_of(node.get("metadata"))
        host.taints = taints_of(dig(node, "spec", "taints"))
        slot = self._vacant.pop() if self._vacant else len(self._slots)
        self._slots[slot : slot + 1], host.bit = [host], 1 << slot
        self._toggle(host)
        if dig(node, "spec", "unschedulable") is True:
            self.cordoned |= host.bit

    def forget(self, host: Host) -> None:
        if not host.bit and not host.pods:
            del self.hosts[host.name]

    def each(self, mask: Mask) -> Iterator[Host]:
        if mask and not mask & (mask - 1):
            yield self.first(mask)
            return
        bits = bin(mask)[:1:-1]
        slot = bits.find("1")
        while slot >= 0:
            yield self._slots[slot]
            slot = bits.find("1", slot + 1)

    def first(self, mask: Mask) -> Host:
        return self._slots[(mask & -mask).bit_length() - 1]

    def names(self, mask: Mask) -> list[str]:
        return sorted(host.name for host in self.each(mask))

    def named(self, name: str) -> Mask:
        return self.hosts[name].bit if name in self.hosts else 0

    def with_key(self, key: str) -> Mask:
        return self._keys.get(key, 0)

    def domains(self, key: str, mask: Mask) -> Mask:
        """Every node that shares a value of this key with one of these."""
        return union(domain for domain in self.labels.get(key, {}).values() if domain & mask)

    def meeting(self, requirement: Requirement) -> Mask:
        key, operator, values = requirement
        by_value = self.labels.get(key, {})
        if operator in ("In", "NotIn"):
            found = union(by_value.get(value, 0) for value in values)
        elif operator in ("Exists", "DoesNotExist"):
            found = self.with_key(key)
        else:
            found = union(mask for value, mask in by_value.items() if requirement.accepts(value))
        return self.all & ~found if operator in ("NotIn", "DoesNotExist") else found

    def selected(self, selector: Selector | None) -> Mask:
        mask = 0 if selector is None else self.all
        for requirement in selector or ():
            mask &= self.meeting(requirement)
        return mask

    def matching(self, terms: Iterable[NodeTerm], *, by_name: bool = True) -> Mask:
        """The nodes that meet any term. Volumes are not matched by name."""
        found = 0
        for term in filter(is_live, terms):
            mask = self.selected(term.expressions)
            for field in term.fields if by_name else ():
                mask &= self.named(field.values[0]) if field.operator == "In" else ~self.named(field.values[0])
            found |= mask
        return found

    def _toggle(self, host: Host) -> None:
        bit = host.bit
        self.all ^= bit
        if host.unlisted:
            self.unsized ^= bit
        for key, value in host.labels.items():
            _flip(self.labels.setdefault(key, {}), value, bit)
            _flip(self._keys, key, bit)
            if key not in self._keys:
                del self.labels[key]
        for taint in host.taints:
            _flip(self.taints, taint, bit)


def _flip(masks: dict[Any, Mask], key: Any, bit: Mask) -> None:
    if mask := masks.get(key, 0) ^ bit:
        masks[key] = mask
    else:
        del masks[key]


def union(masks: Iterable[Mask]) -> Mask:
    total = 0
    for mask in masks:
        total |= mask
    return total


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
