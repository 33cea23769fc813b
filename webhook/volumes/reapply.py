"""Lets a volume's original manifest be applied again, though berth added to its immutable affinity.

The nodes and the policy may have changed since, so berth's additions are recognised, and not made anew.
"""

from typing import Any

from webhook.model.disks import Topology
from webhook.model.paths import Obj, dig, sequence
from webhook.model.selectors import Requirement, parse_node_term
from webhook.volumes.keys import REGION, STANDARD_KEYS, ZONE
from webhook.volumes.topology import TERMS_PATH, by_labels, has_no_affinity

_MOST_ADDED = 7  # a zone, a region, and vSphere's five categories


def differs_by_our_additions(volume: Obj, stored: Obj, *, looked_up: bool) -> bool:
    """Says whether the stored affinity is the volume's own with nothing more than berth's additions.

    If the volume is `looked_up`, the cloud may have supplied places that its labels do not show.
    """
    # Either set of labels may have been edited since.
    labelled = [by_labels(source).topology for source in (stored, volume)]
    added = _additions(volume, stored)
    # Beside a zone, a region goes only into the term that berth writes whole.
    if not has_no_affinity(volume) and labelled[0].zones and any(r.key in REGION.keys for r in added):
        return False
    return bool(added) and all(_is_ours(requirement, labelled, looked_up) for requirement in added)


def _additions(volume: Obj, stored: Obj) -> set[Requirement]:
    """Returns the requirements that were appended to the stored terms, or none if the terms differ in any other way."""
    sent = [{}] if has_no_affinity(volume) else sequence(dig(volume, *TERMS_PATH))
    kept = sequence(dig(stored, *TERMS_PATH))
    if len(sent) != len(kept):
        return set()
    endings: list[Any] = []
    for short, long in zip(sent, kept, strict=True):
        own, whole = sequence(dig(short, "matchExpressions")), sequence(dig(long, "matchExpressions"))
        if whole[: len(own)] != own or dig(short, "matchFields") != dig(long, "matchFields"):
            return set()
        endings += [item for item in whole[len(own) :] if item not in endings]
        if len(endings) > _MOST_ADDED:  # every term gets the same few
            return set()
    return set(parse_node_term({"matchExpressions": endings}).expressions)


def _is_ours(requirement: Requirement, labelled: list[Topology], looked_up: bool) -> bool:
    key, operator, values = requirement
    if operator != "In":
        return False
    if looked_up and (key in STANDARD_KEYS or key.startswith("topology.")):
        return True
    if ZONE.is_named_by(key):
        return any(values == topology.zones for topology in labelled)
    return REGION.is_named_by(key) and any(values == topology.regions for topology in labelled)
