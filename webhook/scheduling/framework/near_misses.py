"""Guesses what the author meant by a label that no node has."""

from collections.abc import Iterable, Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple

from webhook.model import labels
from webhook.model.paths import Obj, Path, dig, listed, sequence, show, value_at
from webhook.model.selectors import Requirement
from webhook.scheduling.framework.edits import Cost, Edit
from webhook.scheduling.state.nodes import NodeIndex
from webhook.volumes.topology import REGION_KEYS, ZONE_KEYS

_LISTED = 6
ROLE_KEYS = ("node-role.kubernetes.io/master", "node-role.kubernetes.io/control-plane")  # the old one, and the new


class NearMiss(NamedTuple):
    """Holds what the nodes have, in words, and the requirement that was probably meant."""

    hint: str
    instead: Requirement | None = None


def near_miss(nodes: NodeIndex, wanted: Requirement) -> NearMiss | None:
    if wanted.operator not in ("In", "Exists", "Gt", "Lt") or nodes.meeting(wanted):
        return None
    present = nodes.labels.get(wanted.key, {})
    for key in _other_keys(nodes, wanted):
        other = wanted._replace(key=key)
        if number := nodes.meeting(other).bit_count():
            beta = labels.BETA_TO_GA.get(wanted.key) == key
            lack = f"no node has this {'beta ' if beta else ''}key{' with this value' if present else ''}"
            have = f"{number:,} {'has' if number == 1 else 'have'} the {'GA ' if beta else ''}key {key}"
            return NearMiss(f"{lack}; {have}{' with that value' if wanted.values else ''}", other)
    if not present:
        return NearMiss(f"no node has the key {wanted.key}")
    values = sorted(present, key=lambda value: (-present[value].bit_count(), value))
    has = listed([f"{show(value)} ({present[value].bit_count():,})" for value in values], _LISTED)
    folded = {value.lower(): value for value in values[:2000]}
    close = get_close_matches(wanted.values[0].lower(), folded, 2, 0.75) if wanted.operator == "In" else []
    # Between two equally close values, such as two zones, there is no telling.
    sure = len(close) == 1 or (close and close[0] == wanted.values[0].lower())
    return NearMiss(
        f"the nodes' values of {wanted.key}: {has}", wanted._replace(values=(folded[close[0]],)) if sure else None
    )


def hints_for(nodes: NodeIndex, requirements: Iterable[Requirement]) -> list[str]:
    found = (near_miss(nodes, requirement) for requirement in list(requirements)[:10])
    return list(dict.fromkeys(miss.hint for miss in found if miss))


def topology_key_edits(nodes: NodeIndex, path: Path, key: str) -> Iterator[Edit]:
    """Yields an edit that corrects the topologyKey of the term or spread constraint at `path`, if it is a typo."""
    miss = near_miss(nodes, Requirement(key, "Exists"))
    if miss and miss.instead:
        yield Edit(Cost.TYPO, f"set topologyKey: {miss.instead.key}", (((*path, "topologyKey"), miss.instead.key),))


def renamed_tolerations(manifest: Obj, spec_path: Path, old: str, new: str) -> list[tuple[Path, Any]]:
    at = (*spec_path, "tolerations")
    written = enumerate(sequence(value_at(manifest, at)))
    return [((*at, i, "key"), new) for i, entry in written if dig(entry, "key") == old != new]


def _other_keys(nodes: NodeIndex, wanted: Requirement) -> list[str]:
    key = wanted.key
    twins = [other for pair in labels.BETA_TO_GA.items() if key in pair for other in pair]
    twins += [other for family in (ZONE_KEYS, REGION_KEYS, ROLE_KEYS) if key in family for other in sorted(family)]
    if key not in nodes.labels:
        name = key.rpartition("/")[2].lower()
        twins += sorted(other for other in nodes.labels if other.rpartition("/")[2].lower() == name)
        twins += get_close_matches(key, nodes.labels, 3, 0.8)
    return [other for other in twins if other != key]
