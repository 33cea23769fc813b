"""Models NodeResourcesFit (noderesources/fit.go), with no ignored resources. Its score is in placement/greedy."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from difflib import get_close_matches

from webhook.model.amounts import describe_amount, format_amount, parse_amount
from webhook.model.paths import count, dig, listed, value_at
from webhook.model.products.add_ons import advertiser_of
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.framework.add_ons import whereabouts
from webhook.scheduling.framework.constraints import Case, Constraint, Explains, Stage
from webhook.scheduling.framework.edits import REMOVE, Cost, Edit, changed
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.framework.proofs import (
    Bounds,
    TemplateFilter,
)
from webhook.scheduling.framework.wording import is_replica, pods_named, with_hints
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.free_resources import Levels
from webhook.scheduling.state.nodes import NodeInfo, NodeSet, union
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.requests import PODS, is_extended, largest_request

_DEVICE_CLASS_PREFIX = "deviceclass.resource.kubernetes.io/"
_SMALLEST_SHARE = 4  # a request is not lowered to less than a quarter
# A request is lowered in steps of this size.
_UNITS = {"cpu": 10, "memory": 1000 << 20, "ephemeral-storage": 1000 << 20}


class NodeResourcesFit(TemplateFilter, Explains, NewNodes):
    """The node must have each request free, and room for one more pod."""

    def fits(self, pod: PodInfo, node: NodeInfo) -> bool:
        requested, allocatable = self.state.pods.usage(node.name).requested, node.allocatable
        for resource, amount in self.template.requests.items():
            if allocatable.get(resource, node.unlisted) - requested.get(resource, 0) < amount:
                return False
        return True

    def ruled_out(self, pod: PodInfo) -> NodeSet:
        return union(self._lacking(resource, amount) for resource, amount in self.template.requests.items())

    def bounds(self, pods: Sequence[PodInfo]) -> Bounds:
        def per_node(nodes: Sequence[NodeInfo]) -> Iterator[int]:
            requests = self.template.requests.items()
            counts = [[free // amount for free in _free_on(self.state, nodes, name)] for name, amount in requests]
            return map(min, zip(*counts, strict=True))

        return Bounds(per_node=per_node)

    def allows(self, hosts: Sequence[NodeInfo]) -> bool:
        usage = self.state.pods.usage
        return all(
            requested.get(resource, 0) <= node.allocatable.get(resource, node.unlisted)
            for node in hosts
            for requested in (usage(node.name).requested,)
            for resource in self.template.requests
        )

    def constraints(self, pod: PodInfo) -> Iterator[Constraint]:
        for resource, amount in self.template.requests.items():
            path = (*self.template.path, *largest_request(self.template.written, resource))
            yield _Resource(self.cycle, path, self.nodes.all & ~self._lacking(resource, amount), resource, amount)

    def uncertainties(self, pod: PodInfo) -> Iterator[Uncertainty]:
        """Yields an uncertainty for each extended resource that a DeviceClass may serve, though no node lists it."""
        state = self.state
        for resource in filter(is_extended, self.template.requests):
            classes = [c for c in state.objects("DeviceClass") if dig(c, "spec", "extendedResourceName") == resource]
            may_be_served = state.features.devices_as_extended_resources and not state.listed("DeviceClass")
            unlisted = may_be_served and not self.cycle.eligible & ~state.capacities(resource).get(0, 0)
            if classes or unlisted or resource.startswith(_DEVICE_CLASS_PREFIX):
                path = (*self.template.path, *largest_request(self.template.written, resource))
                message = f"{resource} may be served by a DeviceClass, and dynamic resource allocation is not modelled"
                yield Uncertainty(path, message, total=True)

    def _lacking(self, resource: str, amount: int) -> NodeSet:
        self.state.tick()
        return union([nodes for free, nodes in self.state.free_levels(resource).items() if free < amount])


def _free_on(state: ClusterState, nodes: Sequence[NodeInfo], resource: str) -> list[int]:
    state.tick()
    usage = state.pods.usages().get
    return [
        node.allocatable.get(resource, node.unlisted) - (used.requested.get(resource, 0) if used is not None else 0)
        for node in nodes
        for used in (usage(node.name),)
    ]


def _other_unit(resource: str, written: str) -> str:
    """Returns the request in a smaller unit, since one that is a thousand times too large is usually a slip."""
    number = written.removesuffix("Gi" if resource == "memory" else "")
    if resource not in ("cpu", "memory") or not number.isdigit() or not 100 <= int(number) < 5000:
        return ""
    return f"{number}m" if resource == "cpu" else f"{number}Mi" if number != written else ""


def _highest(levels: Levels, among: NodeSet) -> NodeSet:
    return among & levels[max(amount for amount, nodes in levels.items() if nodes & among)]


@dataclass(eq=False)
class _Resource(Constraint):
    kind, stage = "resource", Stage.ROOM
    resource: str
    amount: int

    def describe(self, focus: NodeSet) -> list[str]:
        state, resource, best = self.cycle.state, self.resource, self._nearest_miss(focus)
        if resource == PODS:
            others = (state.nodes.all & ~self.passes).bit_count() - 1
            full = f"{best.name} has reached its limit of {count(best.capacity(PODS) // 1000, 'pod')}"
            return [f"{full}, and {count(others, 'more node')} theirs" if others else full]
        wants = f"requests {describe_amount(resource, self.amount)} of {resource}"
        if not focus & ~state.capacities(resource).get(0, 0):
            lack = f"there is none on {self.failing}" if self.passes else "no node offers any"
            return with_hints(
                f"{wants}, and {lack}", [f"nodes offer {name}" for name in self._meant()] or self._why_none(focus)
            )
        whole = describe_amount(resource, best.capacity(resource))
        largest = state.nodes.first(_highest(state.capacities(resource), state.nodes.all))
        if largest.capacity(resource) < self.amount:
            has = describe_amount(resource, largest.capacity(resource))
            return [f"{wants}; the largest node, {largest.name}, has {has} in all"]
        if best.capacity(resource) < self.amount:
            return [f"{wants}; the largest of the nodes that lack it, {best.name}, has {whole} in all"]
        sizes = {pod: describe_amount(resource, size) for size, pod in self._takers(best) if size}

        def with_size(pod: PodInfo) -> str:
            return f"{'its own replica' if is_replica(pod, self.cycle.template) else pod} ({sizes[pod]})"

        named = pods_named(state, self.cycle.template, list(sizes), with_size)
        free = describe_amount(resource, max(0, state.free(best, resource)))
        taken = f", the rest taken by {named}" if named else ""
        return [f"{wants}; the nearest miss, {best.name}, has {free} of {whole} free{taken}"]

    def edits(self, case: Case) -> Iterator[Edit]:
        resource, path = self.resource, self.path
        if resource == PODS:
            yield from self._more_pods(case)
        if resource == PODS or path[-3:-2] != ("resources",):
            return
        for name in self._meant():
            sides = [side for side in ("requests", "limits") if value_at(case.manifest, (*path[:-2], side, resource))]
            places = [(*path[:-2], side) for side in sides]
            changes = [
                ((*at, key), value) for at in places for key, value in ((resource, REMOVE), (name, self.written(case)))
            ]
            yield Edit(Cost.TYPO, f"request {name} instead of {resource}", tuple(changes))
        too_large = max(self.cycle.state.capacities(resource)) < self.amount
        if too_large and (unit := _other_unit(resource, str(self.written(case)))):
            yield Edit(Cost.TYPO, f"set {resource}: {unit}, if that was meant by {self.written(case)}", ((path, unit),))
        most = self._most_for_each(case)
        lower = (parse_amount(self.written(case)) or 0) - (self.amount - most)
        if lower > 0 and self.amount // _SMALLEST_SHARE <= most < self.amount:
            sides = [str(path[-2])] if resource in _UNITS else ["requests", "limits"]  # others cannot be overcommitted
            new = format_amount(resource, lower)
            says = f"lower {resource} from {self.written(case)} to {new}, if it can run with that"
            yield Edit(Cost.RESIZE, says, tuple(((*path[:-2], side, resource), new) for side in sides))

    def blockers(self, nodes: NodeSet, movable: Callable[[PodInfo], bool]) -> Iterator[PodInfo]:
        node = self._nearest_miss(nodes)
        lacking = self.amount - self.cycle.state.free(node, self.resource)
        for size, pod in self._takers(node):
            if lacking > 0 and movable(pod):
                lacking -= size
                yield pod

    def _why_none(self, nodes: NodeSet) -> list[str]:
        state, meant = self.cycle.state, nodes & self.cycle.template.meant_nodes(self.cycle.state.nodes)
        if not is_extended(self.resource) or not meant:
            return []
        for node in state.nodes.each(meant):
            if parse_amount(dig(node.obj, "status", "capacity", self.resource)):
                found = whereabouts(state, advertiser_of(self.resource), node.bit)
                return [f"{node.name} has such devices, and none is healthy; {found}"]
        return [] if self.passes else [whereabouts(state, advertiser_of(self.resource), meant)]

    def _more_pods(self, case: Case) -> Iterator[Edit]:
        """Yields an edit that raises maxPods. A node that is meant for one pod, as on Fargate, has no such setting."""
        state = self.cycle.state
        full = self.cycle.reach() & ~self.passes
        if self.cycle.template.daemon:
            full &= union(state.nodes.named(pod.only_node) for pod in case.pods)
        nodes = [node for node in state.nodes.each(full & state.index.nodes.all) if node.capacity(PODS) > 1000]
        if not nodes:
            return
        more = 1 if self.cycle.template.daemon else -(-(len(case.pods) - self.cycle.added.total()) // len(nodes))
        old = max(node.capacity(PODS) for node in nodes) // 1000
        # One more leaves room for the surge pod of an update.
        new = max(state.pods.usage(node.name).count for node in nodes) + more + 1

        def raise_limit(fork: ClusterState) -> None:
            for node in nodes:
                fork.replace_node(changed(node.obj, ("status", "allocatable", PODS), str(new)))

        says = f"raise the kubelet's maxPods from {old} to {new} or more on {listed([node.name for node in nodes])}"
        yield Edit(Cost.SETTING, f"{says}, if its network has the addresses", apply=raise_limit)

    def _meant(self) -> list[str]:
        """Returns the offered resource that is spelt nearly the same, if no node offers the requested one."""
        nodes = self.cycle.state.nodes.by_name.values()
        offered = self.cycle.state.memo("resources", lambda: {name for node in nodes for name in node.allocatable})
        return [] if self.resource in offered else get_close_matches(self.resource, sorted(offered), 1, 0.9)

    def _nearest_miss(self, among: NodeSet) -> NodeInfo:
        """Returns the node with the most free among those that other workloads' pods fill, or else the largest node."""
        state, nodes = self.cycle.state, self.cycle.state.nodes
        capacities = state.capacities(self.resource)
        large = among & union(alike for capacity, alike in capacities.items() if capacity >= self.amount)
        for name, replicas in self.cycle.added.items():
            if nodes.by_name[name].capacity(self.resource) < self.amount * (1 + replicas):
                large &= ~nodes.named(name)
        return nodes.first(_highest(state.free_levels(self.resource), large) if large else _highest(capacities, among))

    def _takers(self, node: NodeInfo) -> list[tuple[int, PodInfo]]:
        sizes = [(pod.template.requests.get(self.resource, 0), pod) for pod in self.cycle.state.pods.on(node.name)]
        return sorted(sizes, key=lambda entry: (-entry[0], entry[1].name, entry[1].template.namespace))

    def _most_for_each(self, case: Case) -> int:
        """Returns the largest request that leaves room for every replica."""
        start, replicas, unit = case.start(), len(case.pods), _UNITS.get(self.resource, 1000)
        reach = start.reach()
        levels = [(free, (nodes & reach).bit_count()) for free, nodes in start.state.free_levels(self.resource).items()]
        each = 1 if start.template.daemon or start.one_per_node else replicas
        low, high = 0, self.amount // unit
        while low < high:
            middle = (low + high + 1) // 2
            room = sum(alike * min(each, free // (middle * unit)) for free, alike in levels if free > 0)
            low, high = (middle, high) if room >= replicas else (low, middle - 1)
        return low * unit
