"""Works out the labels that a pool's new node can have, given what a pod asks for."""

from collections.abc import Callable, Collection, Iterator, Mapping
from itertools import islice, product

from webhook.model import labels
from webhook.model.products import karpenter
from webhook.model.satisfiability import allowed_values, by_key
from webhook.model.selectors import Requirement, Selector, parse_int
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.state.nodes import NodeIndex
from webhook.scheduling.state.spreads import spreads_of
from webhook.volumes.topology import ZONE_KEYS

# The kubelet, a cloud or an autoscaler sets these on every node.
WELL_KNOWN = frozenset(
    {*labels.BETA_TO_GA.values(), labels.HOSTNAME, labels.WINDOWS_BUILD, karpenter.CAPACITY_TYPE}
    | {"karpenter.sh/initialized", "karpenter.sh/registered"}
)
_PROVIDERS = ("k8s.aws", "amazonaws.com", "azure.com", "gke.io", "google.com", "k8s.gcp", "kwok.sh")
_UNSEEN = "another"  # This stands for a value that no node has yet.
_VALUES = 8  # At most so many values are tried for one topology key.


def is_automatic(key: str) -> bool:
    """Says whether some platform sets this label by itself."""
    domain = key.rpartition("/")[0]
    return key in WELL_KNOWN or any(f".{domain}".endswith(f".{provider}") for provider in _PROVIDERS)


def normalised(selector: Selector, zone_keys: Collection[str] = ZONE_KEYS) -> Selector:
    """Returns the selector with the GA key in place of each beta key, and in place of each of the `zone_keys`."""
    return tuple(requirement._replace(key=_ga_key(requirement.key, zone_keys)) for requirement in selector)


def with_aliases(chosen: dict[str, str], zone_keys: Collection[str]) -> dict[str, str]:
    aliases = {key: _ga_key(key, zone_keys) for key in (*zone_keys, *labels.BETA_TO_GA)}
    return {**{key: chosen[ga_key] for key, ga_key in aliases.items() if ga_key in chosen}, **chosen}


def zone_ids_of(nodes: NodeIndex) -> dict[str, str]:
    """Returns the ID of each zone that has a node with both labels."""
    named = (nodes.first(with_id).labels for with_id in nodes.labels.get(labels.ZONE_ID, {}).values())
    return {found[labels.ZONE]: found[labels.ZONE_ID] for found in named if labels.ZONE in found}


def zones_by_id(selector: Selector, zone_ids: Mapping[str, str]) -> Selector:
    """Returns what the selector's requirements on the zone ID mean for the zone."""
    if not (requirements := by_key(selector).get(labels.ZONE_ID)):
        return ()
    met = [zone for zone, zone_id in zone_ids.items() if all(r.accepts(zone_id) for r in requirements)]
    if met and (named := allowed_values(requirements)) and named.issubset(zone_ids.values()):
        return (Requirement(labels.ZONE, "In", tuple(met)),)
    unmet = tuple(zone for zone in zone_ids if zone not in met)
    return (Requirement(labels.ZONE, "NotIn", unmet),) if unmet else ()


def label_sets(
    cycle: CycleState, selector: Selector, can_have: Callable[[str], bool], zone_ids: Mapping[str, str]
) -> Iterator[dict[str, str]]:
    """Yields each label set that a new node could have, varying the topology keys that the node `can_have`.

    The selector has the pool's requirements and the pod's, and holds no contradiction.
    """
    nodes, wanted = cycle.state.index.nodes, by_key(selector)
    wanted.pop(labels.HOSTNAME, None)
    varied = [key for key in topology_keys(cycle) if can_have(key)]
    has_zone_id = labels.ZONE_ID in varied or labels.ZONE_ID in wanted
    of_zone_id = wanted.pop(labels.ZONE_ID, [])
    varied = [labels.ZONE if key == labels.ZONE_ID else key for key in varied]
    choices = {key: _values(nodes, key, wanted.get(key, []))[:_VALUES] for key in varied}
    for key in sorted({*wanted, labels.OS, labels.ARCH, labels.ZONE} - choices.keys()):
        if not all(requirement.accepts(None) for requirement in wanted.get(key, ())):
            choices[key] = _values(nodes, key, wanted[key])[:1]
        elif key in WELL_KNOWN and key in nodes.labels and (values := _values(nodes, key, wanted.get(key, []))):
            choices[key] = values[:1]
    for combination in islice(product(*choices.values()), _VALUES**2):
        chosen = dict(zip(choices, combination, strict=True))
        if (zone := chosen.get(labels.ZONE, "")) in zone_ids:
            chosen[labels.ZONE_ID] = zone_ids[zone]
        elif has_zone_id:
            unclaimed = sorted((allowed_values(of_zone_id) or set()).difference(zone_ids.values()))
            chosen[labels.ZONE_ID] = unclaimed[0] if unclaimed else f"{_UNSEEN}-{zone}"
        if all(requirement.accepts(chosen.get(labels.ZONE_ID)) for requirement in of_zone_id):
            yield chosen


def label_guess(key: str, value: str) -> str:
    return f"that it can make a node with {f'another {key}' if value.startswith(_UNSEEN) else f'{key}={value}'}"


def outside_region(nodes: NodeIndex, asked: Selector) -> str:
    """Returns the cluster's region if every zone that is asked for lies outside it, and otherwise an empty string.

    That can be told only where the zones are named after their region.
    """
    regions, zones = list(nodes.labels.get(labels.REGION, ())), allowed_values(by_key(asked).get(labels.ZONE, []))
    if len(regions) != 1 or not zones or not all(z.startswith(regions[0]) for z in nodes.labels.get(labels.ZONE, ())):
        return ""
    return "" if any(zone.startswith(regions[0]) for zone in zones) else regions[0]


def topology_keys(cycle: CycleState) -> list[str]:
    """Returns the topology keys of the affinity and spread terms that bear on the pod, apart from the hostname."""
    template = cycle.template
    terms = [*template.terms.affinity, *template.terms.anti, *(spread.term for spread in template.parsed(spreads_of))]
    terms += [term for other in cycle.state.pods.with_terms_for(template) for term in other.terms.anti]
    return sorted({_ga_key(term.key, ZONE_KEYS) for term in terms} - {labels.HOSTNAME})


def _ga_key(key: str, zone_keys: Collection[str]) -> str:
    return labels.ZONE if key in zone_keys else labels.BETA_TO_GA.get(key, key)


def _values(nodes: NodeIndex, key: str, requirements: list[Requirement]) -> list[str]:
    """Returns the values to try for a key. Linux comes first, then values that nodes have, from the commonest down."""
    present = nodes.labels.get(key, {})
    values = sorted(present, key=lambda value: (value != "linux", -present[value].bit_count(), value))
    if (named := allowed_values(requirements)) is not None:
        return [*(value for value in values if value in named), *sorted(named - present.keys())]
    bounds = [parse_int(r.values[0]) or 0 for r in requirements if r.operator in ("Gt", "Lt")]
    unseen = [str(bound + step) for bound in bounds for step in (-1, 1)] or [
        f"{_UNSEEN}-{i}" for i in range(1, _VALUES)
    ]
    return [value for value in (*values[: _VALUES * 8], *unseen) if all(r.accepts(value) for r in requirements)]
