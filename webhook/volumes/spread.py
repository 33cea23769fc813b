"""Pins a new claim to a zone, so that a StatefulSet's members are spread over the zones."""

import math
from collections import Counter, defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from webhook.model import labels
from webhook.model.annotations import SELECTED_NODE
from webhook.model.cluster import Cluster
from webhook.model.disks import csi_driver
from webhook.model.paths import Obj, dig, mapping, sequence, show, text
from webhook.model.selectors import Labels, parse_label_selector
from webhook.volumes import pool, siblings
from webhook.volumes.inventory import Claim, Inventory, Node, Volume
from webhook.volumes.place import annotation
from webhook.volumes.topology import ZONE_KEYS
from webhook.volumes.zones import ClaimName, rotation

_NO_PROVISIONER = "kubernetes.io/no-provisioner"


class View(NamedTuple):
    """Holds the cluster as one claim's choice sees it. The separate objects may be fresher than those in `cluster`."""

    cluster: Cluster
    storage_class: Obj  # empty for a class that exists only as a name on volumes
    claims: Collection[Obj]
    volumes: Collection[Obj]
    inventory: Inventory | None = None  # This summarises `cluster`, if the caller keeps such a summary.


class Choice(NamedTuple):
    claim: Obj  # This is the claim as it should be stored. The input is never changed.
    note: str = ""
    pool_short: bool = False  # more volumes might have made for a better choice


def is_open(claim: Obj) -> bool:
    """Says whether the claim leaves its place open. An invalid selector is the API server's to refuse."""
    spec = claim.get("spec")
    if not isinstance(spec, dict) or annotation(claim, SELECTED_NODE):
        return False
    if any(spec.get(field) for field in ("volumeName", "dataSource", "dataSourceRef")):
        return False
    selector = () if spec.get("selector") is None else parse_label_selector(spec["selector"])
    return selector is not None and not any(r.key in ZONE_KEYS or r.key == labels.HOSTNAME for r in selector)


def binds_late(storage_class: Obj) -> bool:
    """Says whether the class waits for a pod. The scheduler then chooses the zone, and it knows the pod's needs."""
    return storage_class.get("volumeBindingMode") == "WaitForFirstConsumer"


def choose(claim: Obj, view: View, *, seed: str = "", beta_keys: bool = False) -> Choice:
    """Pins an open claim of an Immediate class to a zone, if it can.

    `seed` stands in for a name that is yet to be generated.
    """
    new, inventory = Claim.of(claim), view.inventory or Inventory(view.cluster)
    claims = (inventory.claims | {other.key: other for other in map(Claim.of, view.claims)}).values()
    every_volume = inventory.volumes | {volume.name: volume for volume in map(Volume.of, view.volumes)}
    volumes = [volume for volume in every_volume.values() if volume.class_name == new.class_name]
    if any(volume.reserved and volume.claim == new.key for volume in volumes):
        return Choice(claim)  # a volume names this claim, and will get it whatever it selects
    name = ClaimName.of(new.key[1] or seed)
    subject = f"claim {show(new.key[1])}" if new.key[1] else "the claim"
    related = siblings.siblings_of(new, claims)
    nodes = _nodes_by_zone(view.storage_class, inventory)
    provisioner = _Provisioner(view.storage_class, inventory, nodes, name, related)
    supply: _Pool | _Provisioner = provisioner
    # No provisioner serves a claim with a selector, and a pool's class may name one that does not exist.
    if not provisioner.exists or claim["spec"].get("selector") is not None:
        if volumes or view.storage_class.get("provisioner", _NO_PROVISIONER) == _NO_PROVISIONER:
            try:
                supply = _Pool(pool.free_volumes(new, volumes, claims), nodes, beta_keys)
            except pool.TooVaried:
                return Choice(claim, f"{subject} is not pinned to a zone: too many unlike claims wait for its pool")
        elif provisioner.exists:
            return Choice(claim)
    zone, note = _zone(name, siblings.members_of(related, every_volume, inventory.nodes), nodes, supply)
    short = bool(note) and isinstance(supply, _Pool)
    if not zone:
        return Choice(claim, f"{subject} is not pinned to a zone: {note}", short)
    pinned = _with(supply.pin(claim, zone), ("metadata", "annotations", siblings.ZONE_ANNOTATION), zone)
    return Choice(pinned, note and f"{subject} {note}", short)


def on_update(claim: Obj, stored: Obj) -> Obj:
    """Restores the pinned zone if the original manifest is applied again.

    A selector is immutable, and is applied as a whole.
    """
    kept, zone = dig(stored, "spec", "selector"), annotation(stored, siblings.ZONE_ANNOTATION)
    if zone and dig(claim, "spec", "selector") != kept:
        for key in (labels.ZONE, labels.BETA_ZONE):
            pinned = _with(claim, ("spec", "selector", "matchLabels", key), zone)
            if pinned["spec"]["selector"] == kept:
                return pinned
    return claim


def _zone(
    name: ClaimName, members: siblings.Members, nodes: Mapping[str, list[Node]], supply: "_Pool | _Provisioner"
) -> tuple[str, str]:
    """Returns the chosen zone, or an empty string if there is none, and what to warn of."""
    if name.ordinal is not None and (home := members.get(name.ordinal)):
        # Its pod can run nowhere else, so the health of the zone's nodes does not matter.
        zone = next((zone for zone in rotation(name, home) if supply.serves(zone)), "")
        return zone, "" if zone else f"its member's other claims are in {_listed(home)}, with no {supply.lacking}"
    room = {zone: supply.room(zone) for zone, found in nodes.items() if any(node.usable for node in found)}
    if not room:
        return "", "no zone that its class allows has a ready, schedulable, untainted node"
    if not any(room.values()):
        return "", f"there is no {supply.lacking} in {_listed(room)}"
    zone, held = siblings.new_member_zone(name, members, room), siblings.load(members)
    if held[zone] and (unused := [other for other in room if not held[other]]):
        return zone, f"shares zone {show(zone)} with another member: there is no {supply.lacking} in {_listed(unused)}"
    return zone, ""


class _Pool:
    """Supplies claims from volumes that were made beforehand. A selector on their zone label pins a claim."""

    lacking = "Available volume that fits and carries the zone label"

    def __init__(self, free: Sequence[Volume], zones: Collection[str], beta_keys: bool) -> None:
        self._zones = zones
        self._keys = (labels.BETA_ZONE, labels.ZONE) if beta_keys else (labels.ZONE, labels.BETA_ZONE)
        self._stock = {key: Counter([volume.labels.get(key) for volume in free]) for key in self._keys}

    def room(self, zone: str) -> float:
        return max(self._stock[key][zone] for key in self._keys)

    def serves(self, zone: str) -> bool:
        return zone in self._zones and self.room(zone) > 0

    def pin(self, claim: Obj, zone: str) -> Obj:
        key = next(key for key in self._keys if self._stock[key][zone])
        return _with(claim, ("spec", "selector", "matchLabels", key), zone)


class _Provisioner:
    """Supplies claims from a CSI driver, which makes the disk where the selected node is."""

    def __init__(
        self,
        storage_class: Obj,
        inventory: Inventory,
        nodes: Mapping[str, list[Node]],
        name: ClaimName,
        related: list[Claim],
    ) -> None:
        driver = csi_driver(text(storage_class.get("provisioner")))
        running = {node for node, drivers in inventory.drivers.items() if driver in drivers}
        self.exists, self.lacking = bool(running), f"usable node whose CSINode lists {show(driver)}"
        self._nodes = {zone: [node for node in found if node.name in running] for zone, found in nodes.items()}
        self._name, self._related = name, related

    def room(self, zone: str) -> float:
        return math.inf if any(node.usable for node in self._nodes[zone]) else 0

    def serves(self, zone: str) -> bool:
        return bool(self._nodes.get(zone))

    def pin(self, claim: Obj, zone: str) -> Obj:
        found = [node for node in self._nodes[zone] if node.usable] or self._nodes[zone]
        # Some drivers make a disk on the node itself: a member keeps to one node, and members avoid each other's.
        own = {other.selected_node for other in self._related if other.ordinal == self._name.ordinal}
        used = Counter([other.selected_node for other in self._related])
        ordered = rotation(self._name, (node.name for node in found))
        node = min(ordered, key=lambda node: (node not in own, used[node]))
        return _with(claim, ("metadata", "annotations", SELECTED_NODE), node)


def _nodes_by_zone(storage_class: Obj, inventory: Inventory) -> dict[str, list[Node]]:
    """Returns the nodes that are within the class's allowedTopologies, by zone."""
    terms = [sequence(dig(t, "matchLabelExpressions")) for t in sequence(storage_class.get("allowedTopologies"))]
    zones = defaultdict(list)
    for node in inventory.nodes.values():
        if node.zone and (not terms or any(_within(term, node.labels) for term in terms)):
            zones[node.zone].append(node)
    return dict(zones)


def _within(term: list[Obj], found: Labels) -> bool:
    # Provisioners translate the beta keys of an old class, so its nodes need not carry them.
    return bool(term) and all(
        found.get(r["key"], found.get(labels.BETA_TO_GA.get(r["key"], ""))) in r["values"] for r in term
    )


def _with(obj: Obj, path: tuple[str, ...], value: str) -> Obj:
    return {**obj, path[0]: _with(mapping(obj.get(path[0])), path[1:], value) if path[1:] else value}


def _listed(zones: Iterable[str]) -> str:
    return ", ".join(map(show, sorted(zones)))
