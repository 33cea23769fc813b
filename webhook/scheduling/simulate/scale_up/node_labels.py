"""The labels that a pool's new node can have, given what a pod asks."""

from collections.abc import Iterator
from itertools import islice, product

from webhook.model import labels
from webhook.model.satisfiability import allowed_values, by_key, contradiction
from webhook.model.selectors import Requirement, Selector, parse_int
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.state.nodes import NodeIndex
from webhook.scheduling.state.spreads import spreads_of
from webhook.volumes.topology import ZONE_KEYS

# The kubelet sets these on every node, and a cloud or an autoscaler sets labels under these domains.
_WELL_KNOWN = frozenset(
    {*labels.BETA_TO_GA.values(), labels.HOSTNAME, "node.kubernetes.io/windows-build", "karpenter.sh/capacity-type"}
    | {"karpenter.sh/initialized", "karpenter.sh/registered"}
)
_PROVIDERS = ("k8s.aws", "amazonaws.com", "azure.com", "gke.io", "google.com", "k8s.gcp", "kwok.sh")
_UNSEEN = "another"  # a value that no node has yet
_VALUES = 8  # tried for one topology key


def normalised(selector: Selector) -> Selector:
    """A beta key, and a CSI driver's key for the zone, have the value of the GA key."""
    return tuple(requirement._replace(key=_ga_key(requirement.key)) for requirement in selector)


def missing_label(asked: Selector, pool: Selector) -> Requirement | None:
    """The first that needs a label which neither the pool nor the platform sets."""
    listed = {requirement.key for requirement in pool}
    return next((r for r in asked if not r.accepts(None) and r.key not in listed and not _is_automatic(r.key)), None)


def label_sets(cycle: CycleState, asked: Selector, pool: Selector) -> Iterator[tuple[dict[str, str], tuple[str, ...]]]:
    """Each with what it assumes. `asked` includes the pool's own requirements, and holds no contradiction."""
    nodes, wanted, listed = cycle.state.index.nodes, by_key(asked), {requirement.key for requirement in pool}
    wanted.pop(labels.HOSTNAME, None)
    varied = [key for key in _topology_keys(cycle) if key in listed or _is_automatic(key)]
    choices = {key: _values(nodes, key, wanted.get(key, []))[:_VALUES] for key in varied}
    for key in {*wanted, "kubernetes.io/os", "kubernetes.io/arch", labels.ZONE} - choices.keys():
        if not all(requirement.accepts(None) for requirement in wanted.get(key, ())):
            choices[key] = _values(nodes, key, wanted[key])[:1]
        elif key in _WELL_KNOWN and key in nodes.labels and (values := _values(nodes, key, wanted.get(key, []))):
            choices[key] = values[:1]
    zones = allowed_values([requirement for requirement in pool if requirement.key == labels.ZONE]) or ()
    for combination in islice(product(*choices.values()), _VALUES**2):
        chosen = dict(zip(choices, combination, strict=True))
        guesses = [
            f"that it can make a node with {f'another {key}' if value.startswith(_UNSEEN) else f'{key}={value}'}"
            for key, value in chosen.items()
            if value not in nodes.labels.get(key, ())
            and (value not in zones if key == labels.ZONE else key not in listed)
        ]
        yield _with_aliases(chosen), tuple(guesses)


def outside_region(nodes: NodeIndex, asked: Selector) -> str:
    """The cluster's region, if its zones are named after it and none of the zones that are asked for is."""
    regions, zones = list(nodes.labels.get(labels.REGION, ())), allowed_values(by_key(asked).get(labels.ZONE, []))
    if len(regions) != 1 or not zones or not all(z.startswith(regions[0]) for z in nodes.labels.get(labels.ZONE, ())):
        return ""
    return "" if any(zone.startswith(regions[0]) for zone in zones) else regions[0]


def _ga_key(key: str) -> str:
    return labels.ZONE if key in ZONE_KEYS else labels.BETA_TO_GA.get(key, key)


def _with_aliases(chosen: dict[str, str]) -> dict[str, str]:
    return {**{key: chosen[ga] for key in (*ZONE_KEYS, *labels.BETA_TO_GA) if (ga := _ga_key(key)) in chosen}, **chosen}


def _is_automatic(key: str) -> bool:
    domain = key.rpartition("/")[0]
    return key in _WELL_KNOWN or any(f".{domain}".endswith(f".{provider}") for provider in _PROVIDERS)


def _topology_keys(cycle: CycleState) -> list[str]:
    """Those whose value bears on whether the pod passes."""
    template = cycle.template
    terms = [*template.terms.affinity, *template.terms.anti, *(spread.term for spread in template.parsed(spreads_of))]
    terms += [term for other in cycle.state.pods.with_terms_for(template) for term in other.terms.anti]
    return sorted({_ga_key(term.key) for term in terms} - {labels.HOSTNAME})


def _values(nodes: NodeIndex, key: str, requirements: list[Requirement]) -> list[str]:
    """Values that nodes have come first, the commonest first."""
    present = nodes.labels.get(key, {})
    values = sorted(present, key=lambda value: (-present[value].bit_count(), value))
    if (named := allowed_values(requirements)) is not None:
        return [*(value for value in values if value in named), *sorted(named - present.keys())]
    bounds = [parse_int(r.values[0]) or 0 for r in requirements if r.operator in ("Gt", "Lt")]
    unseen = [str(bound + step) for bound in bounds for step in (-1, 1)] or [
        f"{_UNSEEN}-{i}" for i in range(1, _VALUES)
    ]
    fitting = [value for value in (*values[: _VALUES * 8], *unseen) if all(r.accepts(value) for r in requirements)]
    return [] if contradiction(tuple(requirements)) else fitting
