"""Reads the zones that nodes, volumes and claims name."""

from webhook.model import labels
from webhook.model.paths import Obj, dig, mapping, text
from webhook.model.satisfiability import allowed_values
from webhook.model.selectors import Selector, is_live
from webhook.volumes.topology import ZONE_KEYS, by_labels, terms_of

_KEYS = (labels.ZONE, labels.BETA_ZONE, *sorted(ZONE_KEYS - {labels.ZONE, labels.BETA_ZONE}))


def labels_of(obj: Obj | None) -> Obj:
    return mapping(dig(obj, "metadata", "labels"))


def annotation(obj: Obj | None, key: str) -> str:
    return text(dig(obj, "metadata", "annotations", key))


def node_zone(node: Obj | None) -> str:
    found = labels_of(node)
    return next((text(found[key]) for key in _KEYS if found.get(key)), "")


def selected_zones(selector: Selector) -> set[str]:
    """Returns the zones to which a selector confines its matches, or an empty set if it does not confine them."""
    zones = allowed_values([r for r in selector if r.key in ZONE_KEYS]) or set()
    return set() if "" in zones else zones  # Azure's value for a node in no zone


def volume_zones(volume: Obj) -> tuple[str, ...]:
    """Returns a volume's zones by its labels, or else by its affinity. An unconfined volume has none."""
    if zones := by_labels(volume).topology.zones:
        return zones
    by_term = [selected_zones(term.expressions) for term in terms_of(volume) if is_live(term)]
    return tuple(sorted(set().union(*by_term))) if all(by_term) else ()
