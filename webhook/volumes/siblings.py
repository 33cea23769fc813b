"""Chooses a member's zone from where the rest of its StatefulSet already is."""

import math
from collections import Counter
from collections.abc import Iterable, Mapping

from webhook.volumes.inventory import Claim, Node, Volume
from webhook.volumes.zones import ClaimName, rotation

ZONE_ANNOTATION = "berth.internal/zone"
_IN_FLIGHT = 64  # So many members below a new one are taken to be on their way.

Members = Mapping[int, tuple[str, ...]]  # It maps an ordinal to its zones. A replicated disk has several.


def siblings_of(claim: Claim, claims: Iterable[Claim]) -> list[Claim]:
    """Returns the other claims of this claim's StatefulSet, of any class. Each has an ordinal."""
    if claim.ordinal is None:
        return []
    neighbours = [c for c in claims if c.namespace == claim.namespace and c.ordinal is not None and not c.deleting]
    # Both a template's name and a set's may hold dashes, so the names alone cannot always tell.
    first, _, rest = claim.stem.partition("-")
    last = claim.stem.rpartition("-")[2]
    possible = {stem for stem in {other.stem for other in neighbours} if stem.rpartition("-")[2] == last}
    certain = {stem for stem in possible if stem.partition("-")[2] == rest}

    def same_set(other: Claim) -> bool:
        if claim.labels and other.labels:  # the controller copies its set's selector onto every claim
            shared = claim.labels.keys() & other.labels.keys()
            return bool(shared) and all(claim.labels[key] == other.labels[key] for key in shared)
        return other.stem.partition("-")[0] != first  # data-orders-db and data-users-db are two sets

    return [
        other
        for other in neighbours
        if (other.stem in certain or (other.stem in possible and same_set(other)))
        and (other.ordinal != claim.ordinal or other.key != claim.key)
    ]


def members_of(siblings: Iterable[Claim], volumes: Mapping[str, Volume], nodes: Mapping[str, Node]) -> Members:
    members: dict[int, tuple[str, ...]] = {}
    for claim in siblings:
        volume = volumes.get(claim.volume_name)
        zones = (volume.zones if volume else ()) or claim.selected_zones or _zone_promised(claim, nodes)
        if zones and claim.ordinal is not None:
            held = members.setdefault(claim.ordinal, zones)
            if held != zones:  # where its claims have no zone in common, every worker must choose alike
                members[claim.ordinal] = tuple(zone for zone in held if zone in zones) or min(held, zones)
    return members


def _zone_promised(claim: Claim, nodes: Mapping[str, Node]) -> tuple[str, ...]:
    node = nodes.get(claim.selected_node)
    zone = (node.zone if node else "") or claim.annotations.get(ZONE_ANNOTATION)
    return (zone,) if zone else ()


def load(members: Members) -> Counter[str]:
    return Counter([zones[0] for zones in members.values() if len(zones) == 1])


def new_member_zone(name: ClaimName, members: Members, room: Mapping[str, float]) -> str:
    """Returns the zone for a member that has none yet.

    `room` says how many more claims each candidate zone can take, and at least one zone must have some.
    """
    held, open_zones = load(members), [zone for zone in rotation(name, room) if room[zone] > 0]
    if name.ordinal is None:
        return open_zones[0]
    ordinals = [name.ordinal, *members]
    share = math.ceil((max(ordinals) - min(ordinals) + 1) / len(room))
    fair = [zone for zone in open_zones if not held[zone]] or [zone for zone in open_zones if held[zone] < share]
    planned = _planned(name, name.ordinal, members, room)
    return planned if planned in fair else min(open_zones, key=held.__getitem__)


def _planned(name: ClaimName, last: int, members: Members, room: Mapping[str, float]) -> str:
    """Returns the zone that this member would get if the set were created in order.

    Members created at the same moment cannot see each other. Each works out the same plan, so they do not collide.
    """
    held, left, zone = load({o: zones for o, zones in members.items() if o < last}), dict(room), ""
    for ordinal in range(max(last - _IN_FLIGHT, 0), last + 1):
        if ordinal not in members:
            open_zones = [zone for zone in rotation(name._replace(ordinal=ordinal), left) if left[zone] > 0]
            if not open_zones:
                return ""
            zone = min(open_zones, key=held.__getitem__)
            held[zone] += 1
            left[zone] -= 1
    return zone
