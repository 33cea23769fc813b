"""Decides when Karpenter adds a node for a pod (pkg/controllers/provisioning, and its scheduling/nodeclaim.go)."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from itertools import chain
from math import ceil

from webhook.model import labels
from webhook.model.amounts import describe_amount, format_amount, parse_amount
from webhook.model.disks import attachment_of, csi_driver
from webhook.model.paths import Obj, count, dig, listed, mapping, sequence, show, text
from webhook.model.products import cluster_autoscaler, karpenter
from webhook.model.products.instance_types import narrowed
from webhook.model.satisfiability import allowed_values, by_key
from webhook.model.selectors import Requirement, Selector
from webhook.policy.scheduling import Taint
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.framework.edits import changed
from webhook.scheduling.framework.wording import spelled
from webhook.scheduling.simulate.scale_up.new_nodes import NewNode
from webhook.scheduling.simulate.scale_up.pools.described import DescribedPool
from webhook.scheduling.simulate.scale_up.pools.karpenter_spread import PoolDomains, spread_limits
from webhook.scheduling.simulate.scale_up.pools.node_labels import normalised
from webhook.scheduling.simulate.scale_up.pools.node_types import SIZE_UNITS, NodeType, size_bounds
from webhook.scheduling.simulate.scale_up.pools.pool import NodeRequest, PoolFix, PoolRefusal, capacity_of
from webhook.scheduling.state.claims import class_name, usable_claims
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.requests import Amounts
from webhook.scheduling.state.templates import TemplateInfo

KIND = "NodePool"
_REQUIREMENTS = ("spec", "template", "spec", "requirements")
_DISK, _GIB = "ephemeral-storage", 1000 << 30


@dataclass(eq=False, kw_only=True)
class KarpenterPool(DescribedPool):
    """Holds a NodePool, with what its provider and its node class add to its requirements."""

    obj: Obj
    provider: karpenter.Provider | None
    node_class: Obj | None
    written: Selector  # the pool's own part of `labels`
    unusable: str  # why Karpenter passes it over, if it does
    once_ready: PoolFix | None  # This is set if the pool is unusable because it or its node class is not Ready.
    min_values: Mapping[str, int]
    lasting_startup_taints: tuple[Taint, ...]  # No node of the pool has been seen to lose these.
    unknown_keys: tuple[str, ...]  # The node class decides these labels, and their values are not known.
    all_domains: Sequence[PoolDomains] = ()  # These cover every pool that Karpenter uses.

    def refusal_of(self, cycle: CycleState, pod: PodInfo) -> PoolRefusal | None:
        if why := self._why_ignored(cycle.template):
            return PoolRefusal(self, why)
        if self.unusable:
            return PoolRefusal(self, self.unusable, fix=self.once_ready)
        return super().refusal_of(cycle, pod) or self._refusal_of_volumes(cycle.state, pod)

    def nodes_for(self, request: NodeRequest) -> Iterator[NewNode | PoolRefusal]:
        template, limits = request.cycle.template, list(spread_limits(request.cycle, self.all_domains))
        guesses = tuple(self._guesses_of_pod(template))
        for node in super().nodes_for(request):
            if isinstance(node, PoolRefusal):
                yield node
            elif why := next(filter(None, (limit.why_not(node.labels) for limit in limits)), ""):
                yield PoolRefusal(self, why, fix=self._without_regional_zone())
            else:
                yield node._replace(guesses=(*guesses, *self._guesses_of_zone(request, node), *node.guesses))

    def sets_label(self, key: str, template: TemplateInfo) -> bool:
        if self.provider is None:
            return super().sets_label(key, template) and key not in cluster_autoscaler.GROUP_LABELS
        return key in karpenter.WELL_KNOWN or key in self.provider.labels

    def raised_limit(self, state: ClusterState, resource: str, requests: Amounts, pods: int) -> PoolFix:
        sizes = [capacity_of(node_type.like).get(resource, 0) for node_type in self.types if node_type.like]
        each = max([*sizes, requests.get(resource, 1000), size_bounds(self.labels)[0].get(resource, 0)])
        amount = format_amount(resource, self.used(state).get(resource, 0) + each * pods)
        raised = {**changed(self.obj, ("spec", "limits", resource), amount), "kind": KIND}
        return PoolFix(f"raise limits.{resource} to {amount} in NodePool {show(self.name)}", (raised,))

    def _used_by_members(self, state: ClusterState) -> Amounts:
        """Returns what the pool's nodes use.

        On an emptied cluster that is nothing, since Karpenter would remove them.
        """
        return {} if state.before_emptying else super()._used_by_members(state)

    def _why_ignored(self, template: TemplateInfo) -> str:
        terms = template.node_terms or ()
        if any(term.fields for term in terms):
            return "Karpenter ignores a pod whose node affinity has matchFields"
        for requirement in (*(r for _, r in template.node_selector), *(r for term in terms for r in term.expressions)):
            if karpenter.is_restricted(requirement.key, self.provider):
                return f"Karpenter ignores a pod that selects nodes by the label {requirement.key}"
        return ""

    def _refusal_of_volumes(self, state: ClusterState, pod: PodInfo) -> PoolRefusal | None:
        foreign = self.provider.foreign_driver if self.provider else ""
        for use in usable_claims(state, pod) if foreign else ():
            attached = attachment_of(mapping(dig(state.get("PersistentVolume", use.volume_name), "spec")))
            provisioner = text(dig(state.get("StorageClass", class_name(state, use.obj or {})), "provisioner"))
            if (attached.driver if attached else csi_driver(provisioner)) == foreign:
                return PoolRefusal(self, f"claim {show(use.key[1])} is of {foreign}, which its nodes cannot mount")
        return None

    def _refusal_of_disk(self, template: TemplateInfo) -> PoolRefusal | None:
        if not (self.provider and self.provider.root_disk and self.node_class):
            return None
        field, sizes, written = self.provider.root_disk
        needed, listed_sizes = template.requests.get(_DISK, 0), sizes(self.node_class)
        seen = [node_type.allocatable.get(_DISK, 0) for node_type in self.types if node_type.allocatable]
        most = max([*(parse_amount(size) or 0 for size in listed_sizes), *seen], default=0)
        if not listed_sizes or needed <= most:
            return None
        where = f"{field} of {self.provider.node_class} {show(self.node_class['metadata']['name'])}"
        enough = ceil(needed / _GIB * 1.25) + 2  # the kubelet keeps a tenth free, and images take room too
        raised = {**changed(self.node_class, ("spec", field), written(enough)), "kind": self.provider.node_class}
        why = f"whatever their type, its nodes have at most {describe_amount(_DISK, most)} of {_DISK}, by {where}"
        return PoolRefusal(self, why, fix=PoolFix(f"raise the disk's size to {enough:,} GiB in {where}", (raised,)))

    def _refusal_of_types(self, request: NodeRequest, selector: Selector) -> PoolRefusal | None:
        template = request.cycle.template
        having = {resource: self._having(resource, amount) for resource, amount in template.requests.items()}
        for resource in sorted(having.keys() - {*karpenter.RESOURCES}):
            if clash := narrowed(selector + having[resource], self.implications)[1]:
                return PoolRefusal(
                    self, f"the pod requests {resource}, and no instance type has all of {spelled(clash)}"
                )
        if (refusal := self._refusal_of_disk(template)) or not self.min_values:
            return refusal
        selector, too_large = narrowed(selector + tuple(chain(*having.values())), self.implications)
        spread_over = {raw.get("topologyKey") for _, raw in template.hard_spreads}
        for key, least in () if too_large else self.min_values.items():
            values = allowed_values(by_key(selector).get(key, []))
            if key in spread_over and least > 1:
                return self._too_few_values(key, 1, "its spread constraint leaves one")
            if values and len(values) < least:
                return self._too_few_values(key, len(values), f"only {listed(sorted(values))} would do")
        return None

    def _too_few_values(self, key: str, left: int, why: str) -> PoolRefusal:
        lowered = [
            {**entry, "minValues": left} if dig(entry, "minValues") and self._key_of(entry) == key else entry
            for entry in sequence(dig(self.obj, *_REQUIREMENTS))
        ]
        says = f"lower minValues of {key} to {left} in NodePool {show(self.name)}"
        message = (
            f"its minValues demands {count(self.min_values[key], 'value')} of {key}, and for this pod {why}; "
            "Karpenter then adds no node, unless it runs with --min-values-policy=BestEffort"
        )
        return PoolRefusal(
            self, message, fix=PoolFix(says, ({**changed(self.obj, _REQUIREMENTS, lowered), "kind": KIND},))
        )

    def _without_regional_zone(self) -> PoolFix | None:
        if self.provider is None or not (zone := self.provider.regional_zone):
            return None
        excluded = {"key": labels.ZONE, "operator": "NotIn", "values": [zone]}
        edited = changed(self.obj, _REQUIREMENTS, [*sequence(dig(self.obj, *_REQUIREMENTS)), excluded])
        says = f"add the requirement {labels.ZONE} NotIn [{zone}] to NodePool {show(self.name)}"
        return PoolFix(says, ({**edited, "kind": KIND},))

    def _key_of(self, entry: Obj) -> str:
        return normalised((Requirement(text(entry.get("key")), "Exists"),), self.zone_keys)[0].key

    def _having(self, resource: str, amount: int) -> Selector:
        """Returns what the labels of an instance type must say if it has so much of a resource."""
        if self.provider is None:
            return ()
        prefix = self.provider.type_prefix
        if resource in SIZE_UNITS:
            return (Requirement(prefix + resource, "Gt", (str(amount // SIZE_UNITS[resource]),)),)
        if (maker := self.provider.devices.get(resource)) and resource.endswith("/gpu"):
            return maker, Requirement(f"{prefix}gpu-count", "Gt", (str(max(0, amount // 1000 - 1)),))
        return (maker,) if maker else ()

    def _guesses_of_pod(self, template: TemplateInfo) -> Iterator[str]:
        for taint in self.lasting_startup_taints:
            if not template.tolerates(taint):
                yield f"that anything removes its startup taint {taint}, since no node of the pool has lost it"
        for resource in template.requests:
            if self.provider and resource not in (*karpenter.RESOURCES, *self.provider.devices):
                yield f"that Karpenter knows which nodes have {resource}; it adds none unless a NodeOverlay tells it"

    def _guesses_of_zone(self, request: NodeRequest, node: NewNode) -> Iterator[str]:
        zone, seen = node.labels.get(labels.ZONE), request.cycle.state.index.nodes.labels.get(labels.ZONE, ())
        if self.provider and zone == self.provider.regional_zone and zone not in seen:
            yield (
                f"that it would add a machine outside the zones, which Karpenter counts as the zone {show(zone)} for "
                f"spread; {labels.ZONE} NotIn [{zone}] in every pool stops that"
            )

    def _guesses_of_type(self, request: NodeRequest, node_type: NodeType) -> Iterator[str]:
        def is_of_type(key: str) -> bool:
            return key in (labels.INSTANCE_TYPE, labels.ARCH) or key.startswith(karpenter.TYPE_PREFIXES)

        for key, values in by_key(self.labels + request.asked).items():
            is_asked = any(requirement.key == key for requirement in request.asked)
            if key in self.unknown_keys and is_asked and allowed_values(values) != {"linux"}:
                yield f"that its node class makes nodes with {spelled(tuple(values[-1:]))}"
            if key == karpenter.CAPACITY_TYPE and allowed_values(values) == {"reserved"}:
                yield "that its capacity reservations have room"
        # A node of the pool has already shown that its instance type meets the pool's requirements.
        is_own = node_type.like is not None and node_type.like.bit & self.members
        shown = {requirement.key for requirement in node_type.labels}
        unchecked = tuple(
            requirement
            for requirement in (*request.asked, *(() if is_own else self.labels))
            if is_of_type(requirement.key) and requirement.key not in shown and not requirement.accepts(None)
        )
        if any(requirement.key != labels.ARCH for requirement in unchecked):
            yield f"that an instance type has {spelled(unchecked)}"
        narrows = any(is_of_type(r.key) and r.key != labels.ARCH for r in request.asked)
        for key, least in self.min_values.items():
            if (narrows or not self.members) and is_of_type(key) and self._listed.get(key) is None:
                yield f"that {count(least, 'value')} of {key} suit the pod, as its minValues demands"
