"""Models a pool that is known by requirements on its nodes' labels, as the policy file's and Karpenter's pools are."""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property

from webhook.model import labels
from webhook.model.amounts import describe_amount
from webhook.model.paths import listed
from webhook.model.products.instance_types import Implications, narrowed
from webhook.model.satisfiability import allowed_values, by_key, contradiction
from webhook.model.selectors import Labels, Selector
from webhook.policy.scheduling import Taint
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.framework.wording import spelled
from webhook.scheduling.simulate.scale_up.new_nodes import NewNode, daemons_share
from webhook.scheduling.simulate.scale_up.pools import node_labels
from webhook.scheduling.simulate.scale_up.pools.node_types import NodeType, best_first, size_bounds
from webhook.scheduling.simulate.scale_up.pools.pool import NODES, NodeRequest, Pool, PoolRefusal, capacity_of
from webhook.scheduling.state.nodes import UNLIMITED, NodeIndex
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.requests import PODS, Amounts, is_extended
from webhook.scheduling.state.templates import TemplateInfo
from webhook.volumes.topology import ZONE_KEYS

_MOST_PODS = 110  # A node is taken to hold so many pods unless more is known.
_KNOWN_TYPES = 3  # At most so many known instance types are offered for one pod.


@dataclass(eq=False, kw_only=True)
class DescribedPool(Pool):
    """Makes up a node for each pod, of one of the pool's types and with labels that meet both the pool and the pod."""

    labels: Selector = ()  # Every node of the pool meets these requirements, which use GA keys.
    taints: tuple[Taint, ...] = ()
    types: list[NodeType] = field(default_factory=lambda: [NodeType()])
    zone_keys: Collection[str] = ZONE_KEYS  # Its nodes have these keys, with the zone as their value.
    zone_ids: Mapping[str, str] = field(default_factory=dict)  # by zone
    implications: Implications = field(default_factory=dict)
    stays_in_region: bool = True

    def refusal_of(self, cycle: CycleState, pod: PodInfo) -> PoolRefusal | None:
        untolerated = [taint for taint in self.taints if not cycle.template.tolerates(taint)]
        return PoolRefusal(self, f"the pod does not tolerate its taint {untolerated[0]}") if untolerated else None

    def nodes_for(self, request: NodeRequest) -> Iterator[NewNode | PoolRefusal]:
        request = request._replace(asked=node_labels.normalised(request.asked, self.zone_keys))
        selector = self.labels + request.asked
        selector += node_labels.zones_by_id(selector, self.zone_ids)
        why = self._why_not_labelled(request, selector)
        if refusal := PoolRefusal(self, why) if why else self._refusal_of_types(request, selector):
            yield refusal
            return
        sure, requests = 0, request.cycle.template.requests
        for node_type in best_first(self._types_for(requests), requests, request.wanted):
            if sure < _KNOWN_TYPES or node_type.allocatable is None:
                found = list(self._of_type(request, selector, node_type))
                sure += any(isinstance(node, NewNode) and not node.guesses for node in found)
                yield from found

    # A subclass may override the next three methods.

    def sets_label(self, key: str, template: TemplateInfo) -> bool:
        """Says whether a node for this pod can get a label that the pool does not list."""
        return node_labels.is_automatic(key)

    def _refusal_of_types(self, request: NodeRequest, selector: Selector) -> PoolRefusal | None:
        """Returns why no instance type that meets the selector will do. CPU and memory are checked elsewhere."""
        return None

    def _guesses_of_type(self, request: NodeRequest, node_type: NodeType) -> Iterator[str]:
        """Yields what has to be assumed of this instance type, other than its size."""
        return iter(())

    # Labels

    @cached_property
    def _listed(self) -> dict[str, set[str] | None]:
        """Returns the label keys that the pool lists, each with its allowed values, or None if those are open."""
        return {key: allowed_values(requirements) for key, requirements in by_key(self.labels).items()}

    def _can_have(self, key: str, template: TemplateInfo) -> bool:
        return key in self._listed or self.sets_label(key, template)

    def _why_not_labelled(self, request: NodeRequest, selector: Selector) -> str:
        for requirement in request.asked:
            if not requirement.accepts(None) and not self._can_have(requirement.key, request.cycle.template):
                return f"its nodes lack the label {requirement.key}"
        if clash := contradiction(self.labels + request.asked):
            own = tuple(requirement for requirement in clash if requirement in self.labels)
            return f"its nodes have {spelled(own)}" if own else f"no node can have {spelled(clash)}"
        if contradiction(selector):
            places = spelled(tuple(r for r in (*self.labels, *request.asked) if r.key in (labels.ZONE, labels.ZONE_ID)))
            return f"no zone meets {places}, since {listed([f'{i} is {zone}' for zone, i in self.zone_ids.items()])}"
        if self.stays_in_region and (region := node_labels.outside_region(request.cycle.state.index.nodes, selector)):
            return f"it makes nodes only in {region}"
        clash = narrowed(selector, self.implications)[1]
        return f"no instance type has all of {spelled(clash)}" if clash else ""

    def _of_type(self, request: NodeRequest, base: Selector, node_type: NodeType) -> Iterator[NewNode | PoolRefusal]:
        cycle = request.cycle
        selector, clash = narrowed(base + node_type.labels, {} if node_type.like else self.implications)
        if clash:
            if node_type.name and self._type_names:
                yield PoolRefusal(self, f"it makes only {self._type_names} nodes")
            return
        decided = {requirement.key for requirement in selector} - {r.key for r in request.asked}
        decided |= {requirement.key for requirement in node_type.labels}
        of_type = tuple(self._guesses_of_type(request, node_type))
        for chosen in node_labels.label_sets(
            cycle, selector, lambda key: self._can_have(key, cycle.template), self.zone_ids
        ):
            of_labels = self._guesses_of_labels(cycle.state.index.nodes, chosen, decided, node_type)
            node = NewNode(self.name, node_labels.with_aliases(chosen, self.zone_keys), self.taints, {}, node_type.like)
            sized = self._sized(request, node_type, node, selector)
            if isinstance(sized, PoolRefusal):
                yield sized
                return
            yield sized._replace(guesses=(*self.guesses, *of_type, *of_labels, *sized.guesses))

    def _guesses_of_labels(
        self, nodes: NodeIndex, chosen: Labels, decided: Collection[str], node_type: NodeType
    ) -> Iterator[str]:
        """Yields a guess for each chosen label that a new node is not sure to have.

        `decided` are the keys whose values follow from the pool or from the instance type.
        """
        for key, value in chosen.items():
            is_seen = value in nodes.labels.get(key, ())
            if key == labels.ZONE:
                is_sure = is_seen or value in (self._listed.get(key) or ())
            elif key == labels.ZONE_ID:
                is_sure = value in self.zone_ids.values()
            elif key in decided or key in self._listed:
                is_sure = True
            elif key in node_labels.WELL_KNOWN:
                is_sure = is_seen and value != "windows"
            else:
                is_sure = node_type.like is not None and node_type.like.labels.get(key) == value
            if not is_sure:
                yield node_labels.label_guess(key, value)

    # Size

    def _types_for(self, requests: Amounts) -> list[NodeType]:
        """Returns the instance types to try.

        Another pool's node shows a type's CPU and memory, but not this pool's disk.
        """
        if "ephemeral-storage" not in requests:
            return self.types
        return [
            NodeType(known.labels, name=known.name) if known.like and not known.like.bit & self.members else known
            for known in self.types
        ]

    def _sized(
        self, request: NodeRequest, node_type: NodeType, node: NewNode, selector: Selector
    ) -> NewNode | PoolRefusal:
        requests, share = request.cycle.template.requests, daemons_share(request.cycle.state, node)
        known, (floors, ceilings) = node_type.allocatable, size_bounds(selector)
        if known is None:
            room, unlisted = {PODS: _MOST_PODS * 1000, **ceilings}, UNLIMITED
        elif node_type.like:
            room, unlisted = dict(known), 0
        else:  # every node has these, so a pool that leaves one out has not said how much
            room, unlisted = dict.fromkeys(("cpu", "memory", "ephemeral-storage"), UNLIMITED) | known, 0
        needs = {resource: amount + share.get(resource, 0) for resource, amount in requests.items()}
        for resource, amount in needs.items():
            has = room.get(resource, UNLIMITED if resource == PODS else unlisted)
            # The kubelet keeps some of a machine's CPU and memory for itself.
            if has < amount or (has == amount and known is None and resource in ceilings):
                return self._too_small(resource, has, share.get(resource, 0), requests[resource])
        least = {resource: max(needs.get(resource, 0), floors.get(resource, 0)) for resource in needs | floors}
        counted = capacity_of(node_type.like) if node_type.like else {**least, **(known or {}), NODES: 1000}
        if refusal := self.over_limit(request.used, counted):
            return refusal
        # A size that is not known is taken to be just large enough, within the pool's limits.
        for resource, amount in requests.items():
            if room.get(resource, unlisted) == UNLIMITED or (known is None and resource != PODS):
                left = self.limits.get(resource, UNLIMITED) - request.used.get(resource, 0)
                enough = share.get(resource, 0) + amount * request.wanted
                room[resource] = min(room.get(resource, UNLIMITED), left, enough)
        if known is not None:
            return node._replace(allocatable=room)
        size = listed([f"{describe_amount(r, n)} of {r}" for r, n in needs.items() if r != PODS or is_extended(r)], 4)
        what = f"a node of type {node_type.name}, of which the pool has none," if node_type.name else ""
        if size:
            return node._replace(allocatable=room, guesses=(f"that {what or 'one of its nodes'} can hold {size}",))
        return node._replace(allocatable=room, guesses=(f"that {what} can be had",) if what else ())

    @cached_property
    def _type_names(self) -> str:
        """Returns the pool's instance types in words, or an empty string unless all of them have names."""
        names = [node_type.name for node_type in self.types]
        return listed(names) if all(names) else ""

    def _too_small(self, resource: str, has: int, share: int, request: int) -> PoolRefusal:
        nodes = f"its {self._type_names} nodes" if self._type_names else "its nodes"
        if not has:
            return PoolRefusal(self, f"{nodes} have no {resource}")
        taken = f", of which DaemonSets take {describe_amount(resource, share)}" if share and has >= request else ""
        reserved = ", and the kubelet keeps some for itself" if has == request + share else ""
        most = describe_amount(resource, has)
        return PoolRefusal(self, f"{nodes} have at most {most} of {resource}{taken}{reserved}")
