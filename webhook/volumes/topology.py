"""Finds where a volume's disk is, going by its labels and its cloud, and whether anything contradicts that."""

import re
from typing import NamedTuple

from webhook.model import labels
from webhook.model.disks import CSI_DRIVERS, Topology, cloud_disk
from webhook.model.findings import Problem
from webhook.model.paths import Obj, dig, mapping, sequence, show, text
from webhook.model.selectors import NodeTerm, Requirement, Selector, parse_node_term

TERMS_PATH = ("spec", "nodeAffinity", "required", "nodeSelectorTerms")
SEPARATOR = "__"

# These keys have the same values as the GA key.
ZONE_KEYS = frozenset(
    {labels.ZONE, labels.BETA_ZONE, "topology.csi.vmware.com/k8s-zone"} | {d.zone_key for d in CSI_DRIVERS.values()}
)
REGION_KEYS = frozenset(
    {labels.REGION, labels.BETA_REGION, "topology.csi.vmware.com/region", "topology.csi.vmware.com/k8s-region"}
)
_GA_KEYS = (labels.ZONE, labels.REGION)

# In these clouds a zone's name starts with its region's.
_REGION_OF_ZONE = {
    "aws": re.compile(r"([a-z]{2}(?:-[a-z]+)+-\d+)(?:[a-z]|-.+)"),
    "gce": re.compile(r"([a-z]+-[a-z]+\d+)-[a-z]"),
}


class Located(NamedTuple):
    topology: Topology
    conflicts: list[Problem]
    ignored: list[str]  # labels that name no place, each with the reason


def locate(
    volume: Obj, cloud: Topology | None = None, driver_requires: Selector = (), terms: list[NodeTerm] | None = None
) -> Located:
    """Returns where the disk is, with any conflict among its labels, its affinity and the cloud.

    `cloud` and `driver_requires` are the cloud's answer, if it was asked. Passing `terms` saves parsing them again.
    """
    located = by_labels(volume, cloud)
    if not located.conflicts:
        located.conflicts.extend(
            _zone_outside_region(volume, located.topology)
            or _affinity_conflict(terms_of(volume) if terms is None else terms, located.topology, driver_requires)
        )
    return located


def by_labels(volume: Obj, cloud: Topology | None = None) -> Located:
    """Returns where the labels and the cloud put the disk, with any conflict among them. The affinity is not read."""
    located = Located(Topology(), [], [])
    zones = _agreed(volume, (labels.ZONE, labels.BETA_ZONE), cloud.zones if cloud else (), located)
    regions = _agreed(volume, (labels.REGION, labels.BETA_REGION), cloud.regions if cloud else (), located)
    return located._replace(topology=Topology(zones, regions))


def has_no_affinity(volume: Obj) -> bool:
    return dig(volume, "spec", "nodeAffinity") in (None, {}, {"required": None})


def terms_of(volume: Obj) -> list[NodeTerm]:
    return [parse_node_term(term) for term in sequence(dig(volume, *TERMS_PATH))]


def _agreed(volume: Obj, keys: tuple[str, str], from_cloud: tuple[str, ...], located: Located) -> tuple[str, ...]:
    places, source = from_cloud, f"the cloud, which says {show(SEPARATOR.join(from_cloud))}"
    found = mapping(dig(volume, "metadata", "labels"))
    for key in keys:
        value = text(found.get(key))
        if not value:
            continue
        named = tuple(sorted(set(value.split(SEPARATOR))))
        if "" in named or not labels.is_value(value) or not all(map(labels.is_value, named)):
            located.ignored.append(f"label {key}={show(value)} is malformed")
        elif key in ZONE_KEYS and value.isdigit() and _on_azure(volume):
            located.ignored.append(f"label {key}={show(value)} is an Azure fault domain, not a zone")
        elif not places:
            places, source = named, f"label {key}={show(value)}"
        elif named != places:
            message = f"label {key}={show(value)} contradicts {source}"
            located.conflicts.append(Problem(("metadata", "labels", key), message, [named, places]))
    return places


def _on_azure(volume: Obj) -> bool:
    spec = mapping(volume.get("spec"))
    return "azureDisk" in spec or "azureFile" in spec or text(dig(spec, "csi", "driver")).endswith(".csi.azure.com")


def _zone_outside_region(volume: Obj, topology: Topology) -> list[Problem]:
    disk = cloud_disk(mapping(volume.get("spec")))
    pattern = _REGION_OF_ZONE.get(disk.driver.provider) if disk else None
    for zone in topology.zones if topology.regions else ():
        if pattern and (match := pattern.fullmatch(zone)) and match[1] not in topology.regions:
            message = f"zone {show(zone)} is not in region {show(SEPARATOR.join(topology.regions))}"
            return [Problem(("metadata", "labels"), message, [zone, topology.regions])]
    return []


def _affinity_conflict(terms: list[NodeTerm], topology: Topology, driver_requires: Selector) -> list[Problem]:
    terms = [term for term in terms if not term.empty]
    if not terms or not all(term.well_formed for term in terms):
        return []
    tests = [(ZONE_KEYS, topology.zones), (REGION_KEYS, topology.regions)]
    tests += [(frozenset({r.key}), r.values) for r in driver_requires]
    obstacles = []
    for term in terms:
        found = next(filter(None, (_excluding(term, keys, places) for keys, places in tests)), None)
        if not found:
            return []
        obstacles.append(found)
    levels = [*((r.key, r.values) for r in driver_requires), ("zone", topology.zones), ("region", topology.regions)]
    place = " of ".join(f"{what} {show(SEPARATOR.join(names))}" for what, names in levels if names)
    wanted = " or ".join(" and ".join(f"{r.key} {r.operator} {show(r.values)}" for r in rs[:5]) for rs in obstacles[:5])
    message = f"the disk is in {place}, but the affinity requires {wanted}"
    return [Problem(("spec", "nodeAffinity"), message, [topology, sorted(obstacles)])]


def _excluding(term: NodeTerm, keys: frozenset[str], places: tuple[str, ...]) -> list[Requirement]:
    """Returns the term's requirements on these keys, if together they rule out every one of the places."""
    # A node in the right place may well lack a beta or a driver's key.
    relevant = [r for r in term.expressions if r.key in keys and (r.operator != "DoesNotExist" or r.key in _GA_KEYS)]
    if not places or any(all(r.accepts(place) for r in relevant) for place in places):
        return []
    return relevant
