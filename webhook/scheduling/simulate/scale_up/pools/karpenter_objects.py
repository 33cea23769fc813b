"""Reads Karpenter's NodePools and their node classes."""

from collections.abc import Iterator
from typing import Any

from webhook.model import labels
from webhook.model.paths import Obj, dig, mapping, sequence, show, text
from webhook.model.products import karpenter
from webhook.model.products.instance_types import Facts, as_selector
from webhook.model.products.karpenter import POOL_LABEL, Provider
from webhook.model.satisfiability import allowed_values, by_key
from webhook.model.selectors import Requirement, Selector, parse_int, parse_node_term
from webhook.scheduling.simulate.scale_up.pools.karpenter_pool import KIND, KarpenterPool
from webhook.scheduling.simulate.scale_up.pools.karpenter_spread import PoolDomains
from webhook.scheduling.simulate.scale_up.pools.node_labels import normalised, zone_ids_of
from webhook.scheduling.simulate.scale_up.pools.node_types import types_of
from webhook.scheduling.simulate.scale_up.pools.pool import PoolFix, amounts_in, capacity_of
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeIndex, NodeSet, taints_of
from webhook.scheduling.state.requests import Amounts, add_amounts
from webhook.volumes.topology import ZONE_KEYS

_CLASS_REF = ("spec", "template", "spec", "nodeClassRef")


def karpenter_pools(state: ClusterState) -> list[KarpenterPool]:
    """Returns Karpenter's pools, with the highest weight first."""

    def weight(obj: Obj) -> int:
        value = dig(obj, "spec", "weight")
        return value if type(value) is int else 0

    pools = [_pool(state, obj) for obj in sorted(state.objects(KIND), key=weight, reverse=True)]
    domains = [_domains(state.index.nodes, pool) for pool in pools if not pool.unusable]
    for pool in pools:
        pool.all_domains = domains
    return pools


def members_of(nodes: NodeIndex, pool: str) -> NodeSet:
    return nodes.labels.get(POOL_LABEL, {}).get(pool, 0)


def provider_of(pool: Obj) -> Provider | None:
    """Returns a pool's provider, going by the kind of its node class or else by the labels in its requirements."""
    if kind := dig(pool, *_CLASS_REF, "kind"):
        return next((provider for provider in karpenter.PROVIDERS if provider.node_class == kind), None)
    keys = [text(dig(written, "key")) for written in sequence(dig(pool, "spec", "template", "spec", "requirements"))]
    return next(
        (known for known in karpenter.PROVIDERS if any(key.startswith(known.type_prefix) for key in keys)), None
    )


def _pool(state: ClusterState, obj: Obj) -> KarpenterPool:
    nodes, name, spec = state.index.nodes, obj["metadata"]["name"], dig(obj, "spec", "template", "spec")
    provider, members, written = provider_of(obj), members_of(nodes, name), sequence(dig(spec, "requirements"))
    zone_keys = (provider.zone_key,) if provider else ZONE_KEYS
    node_class = _node_class(state, provider, text(dig(obj, *_CLASS_REF, "name")))
    subnets = {text(dig(s, "zone")): text(dig(s, "zoneID")) for s in sequence(dig(node_class, "status", "subnets"))}
    fixed = {POOL_LABEL: name, **mapping(dig(obj, "spec", "template", "metadata", "labels"))}
    if len(regions := nodes.labels.get(labels.REGION, {})) == 1:  # Karpenter works in one region
        fixed.setdefault(labels.REGION, next(iter(regions)))
    own = as_selector({str(key): (text(value),) for key, value in fixed.items()})
    own = normalised((*own, *(requirement for entry in written for requirement in _requirement(entry))), zone_keys)
    of_class = _of_class(nodes, obj, provider, node_class, members)
    of_class |= {labels.ZONE: tuple(subnets)} if subnets else _azure_zones(nodes, provider, own)
    selector = own + as_selector({**provider.fixed, **of_class} if provider else of_class)
    implications = provider.implications if provider else {}
    told = {key for key, requirements in by_key(own).items() if len(allowed_values(requirements) or ()) == 1}
    startup_taints, unusable = taints_of(dig(spec, "startupTaints")), _why_unusable(state, obj, provider, node_class)
    return KarpenterPool(
        name=name,
        obj=obj,
        provider=provider,
        node_class=node_class,
        written=own,
        labels=selector,
        taints=taints_of(dig(spec, "taints")),
        types=types_of(nodes, selector, members, implications.get(labels.INSTANCE_TYPE, lambda _: {})),
        zone_keys=zone_keys,
        zone_ids=zone_ids_of(nodes) | {zone: zone_id for zone, zone_id in subnets.items() if zone_id},
        implications=implications,
        limits=amounts_in(dig(obj, "spec", "limits")),
        members=members,
        already_used=_already_used(state, name, members),
        guesses=tuple(_guesses(state, obj)),
        unusable=unusable,
        once_ready=_once_ready(obj, provider, node_class) if "not Ready" in unusable else None,
        min_values={
            requirement.key: entry["minValues"]
            for entry in written
            if type(dig(entry, "minValues")) is int
            for requirement in normalised(tuple(_requirement(entry)), zone_keys)
        },
        lasting_startup_taints=tuple(taint for taint in startup_taints if not members & ~nodes.taints.get(taint, 0)),
        unknown_keys=tuple(
            key for key in (provider.same_in_class if provider else (labels.OS,)) if key not in (*of_class, *told)
        ),
    )


def _requirement(written: Any) -> Iterator[Requirement]:
    for requirement in parse_node_term({"matchExpressions": [written]}).expressions:
        bound = parse_int(requirement.values[0]) if requirement.values else None
        if requirement.operator in ("Gte", "Lte") and bound is not None:  # Karpenter's own operators
            yield Requirement(
                requirement.key, requirement.operator[:2], (str(bound + (-1 if requirement.operator == "Gte" else 1)),)
            )
        else:
            yield requirement if requirement.well_formed else Requirement(requirement.key, "Exists")


def _node_class(state: ClusterState, provider: Provider | None, name: str) -> Obj | None:
    """Returns a node class.

    A manifest has no status, so it is taken to find the subnets of the class that it replaces.
    """
    if provider is None or (found := state.get(provider.node_class, name)) is None:
        return None
    stored = state.cluster.get(provider.node_class, name)
    return {"status": {"subnets": dig(stored, "status", "subnets")}, **found}


def _of_class(
    nodes: NodeIndex, pool: Obj, provider: Provider | None, node_class: Obj | None, members: NodeSet
) -> Facts:
    """Returns what the node class decides. Without the class, that is what the pool's nodes agree on."""
    class_name = text(dig(pool, *_CLASS_REF, "name"))
    named: Facts = {}
    if provider and class_name:
        named[f"{provider.group}/{provider.node_class.lower()}"] = (class_name,)
    if provider and node_class is not None:
        return named | provider.of_class(node_class)
    required = by_key(
        tuple(r for entry in sequence(dig(pool, *_CLASS_REF[:-1], "requirements")) for r in _requirement(entry))
    )
    for key in provider.same_in_class if provider else (labels.OS,):
        values = [value for value, having in nodes.labels.get(key, {}).items() if having & members]
        if len(values) == 1 and all(requirement.accepts(values[0]) for requirement in required.get(key, ())):
            named[key] = (values[0],)
    return named


def _why_unusable(state: ClusterState, pool: Obj, provider: Provider | None, node_class: Obj | None) -> str:
    if dig(pool, "spec", "replicas") is not None:
        return "it is static: it keeps a fixed number of nodes, and adds none for a pod"
    if dig(pool, "metadata", "deletionTimestamp"):
        return "it is being deleted"
    kind, name = provider.node_class if provider else "", text(dig(pool, *_CLASS_REF, "name"))
    # A manifest has no status. The stored pool's still holds, unless the input brings it another node class.
    stored = state.cluster.get(KIND, pool["metadata"]["name"])
    is_same = dig(stored, *_CLASS_REF) == dig(pool, *_CLASS_REF) and not state.was_put(kind, ("", name))
    conditions = _conditions(stored if is_same and "status" not in pool else pool)
    if conditions and dig(conditions, "Ready", "status") != "True":
        failed = [c for c in conditions.values() if c.get("status") != "True" and c.get("reason")]
        cause = min(failed, key=lambda condition: condition["type"] == "Ready", default=None)
        return "it is not Ready" + (f" ({cause['type']}: {text(cause['reason'])})" if cause else "")
    if dig(node_class, "metadata", "deletionTimestamp"):
        return f"its {kind} {show(name)} is being deleted"
    if dig(_conditions(node_class), "Ready", "status") not in (None, "True"):
        return f"its {kind} {show(name)} is not Ready"
    if name and node_class is None and not conditions and state.complete(kind):
        return f"its {kind} {show(name)} does not exist"
    return ""


def _once_ready(pool: Obj, provider: Provider | None, node_class: Obj | None) -> PoolFix:
    """Returns the fix that makes a pool Ready. The cause is usually its node class, and only the class says why."""

    def ready(obj: Obj, kind: str) -> Obj:
        conditions = [{"type": "Ready", "status": "True"}]
        return {**obj, "kind": kind, "status": {**mapping(obj.get("status")), "conditions": conditions}}

    name, class_name = pool["metadata"]["name"], text(dig(pool, *_CLASS_REF, "name"))
    of_class = f" {provider.node_class.lower()}/{class_name}" if provider and class_name else ""
    says = f"make NodePool {show(name)} Ready; `kubectl describe nodepool/{name}{of_class}` shows what is wrong"
    mended = [ready(node_class, provider.node_class)] if provider and node_class else []
    return PoolFix(says, (ready(pool, KIND), *mended))


def _conditions(obj: Obj | None) -> dict[str, Obj]:
    return {text(entry["type"]): entry for entry in sequence(dig(obj, "status", "conditions")) if dig(entry, "type")}


def _guesses(state: ClusterState, pool: Obj) -> Iterator[str]:
    stored = state.cluster.get(KIND, pool["metadata"]["name"])
    if stored is not None and not state.cluster.has_fields_of(3):
        yield "that the pool is Ready, which this snapshot is too old to hold"
    if dig(_conditions(stored), "NodeRegistrationHealthy", "status") == "False":
        yield "that the node would join the cluster, since the pool's NodeRegistrationHealthy is False"


def _already_used(state: ClusterState, name: str, members: NodeSet) -> Amounts:
    counted: Amounts = {}
    for node in state.index.nodes.each(members):
        add_amounts(counted, capacity_of(node))
    status = amounts_in(dig(state.cluster.get(KIND, name), "status", "resources"))
    return {resource: max(counted.get(resource, 0), status.get(resource, 0)) for resource in counted | status}


def _azure_zones(nodes: NodeIndex, provider: Provider | None, own: Selector) -> Facts:
    """Returns the zones that a pool can use, once the cluster's nodes show all that a region has."""
    if provider is None or not provider.regional_zone:
        return {}
    zones = sorted(nodes.labels.get(labels.ZONE, {}).keys() - {provider.regional_zone})
    may_be_regional = all(r.accepts("regional") for r in own if r.key == karpenter.PLACEMENT_SCOPE)
    regional = [provider.regional_zone] if may_be_regional else []
    return {labels.ZONE: (*zones, *regional)} if len(zones) >= karpenter.AZURE_ZONES else {}


def _domains(nodes: NodeIndex, pool: KarpenterPool) -> PoolDomains:
    """Returns the spread domains that a pool adds.

    Every value that it lists counts, even a zone where it has no subnet.
    """
    written = by_key(pool.written)
    values = {key: allowed for key, requirements in written.items() if (allowed := allowed_values(requirements))}
    if labels.ZONE not in values:  # it has its subnets' zones, or at least those of its nodes
        zones = allowed_values(by_key(pool.labels).get(labels.ZONE, [])) or set()
        zones |= {zone for zone, in_zone in nodes.labels.get(labels.ZONE, {}).items() if in_zone & pool.members}
        zones |= {pool.provider.regional_zone} - {""} if pool.provider else set()
        values[labels.ZONE] = {zone for zone in zones if all(r.accepts(zone) for r in written.get(labels.ZONE, ()))}
    values.setdefault(labels.ZONE_ID, {pool.zone_ids[zone] for zone in values[labels.ZONE] if zone in pool.zone_ids})
    return PoolDomains(values, pool.taints)
