"""Chooses the node labels by which a volume is tied to its zone and region.

Platforms differ. Most nodes carry the GA keys, vSphere's CSI driver gives its nodes the beta keys or keys of its own,
and some nodes carry none. Affinity on a key that the nodes lack leaves the volume unusable, and cannot be changed.
"""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from webhook.model import labels
from webhook.model.disks import Disk, Topology
from webhook.model.paths import Obj, show
from webhook.model.selectors import Labels, NodeTerm, Requirement, Selector


class Level(NamedTuple):
    """Names one level of topology, the zone or the region, with its standard keys."""

    word: str
    ga_key: str
    beta_key: str

    @property
    def keys(self) -> tuple[str, str]:
        return self.ga_key, self.beta_key

    def is_named_by(self, key: str) -> bool:
        """Says whether a key names this level, as `topology.gke.io/zone` and `topology.csi.vmware.com/k8s-zone` do."""
        return key.endswith(self.word) and key.removesuffix(self.word).endswith(("/", "-"))


ZONE = Level("zone", labels.ZONE, labels.BETA_ZONE)
REGION = Level("region", labels.REGION, labels.BETA_REGION)
STANDARD_KEYS = ZONE.keys + REGION.keys
_ALWAYS_LABELLED = ("aws", "gce", "azure")  # the clouds whose every node carries the zone and region keys
_MOST_KEYS = 8  # each costs a pass over the nodes


def narrowest(topology: Topology) -> tuple[Level, tuple[str, ...]]:
    return (ZONE, topology.zones) if topology.zones else (REGION, topology.regions)


class Keys:
    """Makes requirements for one volume, and gathers what to warn of.

    `nodes` are the labels of the nodes that could use it. Where none is known, only a disk of a cloud that labels
    all its nodes is given requirements.
    """

    def __init__(self, nodes: Sequence[Labels], disk: Disk | None, *, beta_keys: bool) -> None:
        self._nodes, self._beta_keys = nodes, beta_keys
        self._driver_prefix = disk.driver.zone_key.removesuffix("zone") if disk else None
        self._always_labelled = disk is not None and disk.driver.provider in _ALWAYS_LABELLED
        self._is_disk = disk is not None
        self.notes: list[str] = []

    @property
    def unknown(self) -> bool:
        """Says whether nothing shows which keys the nodes carry."""
        return not self._nodes and not self._always_labelled

    def preferred(self, topology: Topology) -> list[Requirement]:
        """Returns requirements on the keys that the policy prefers, whatever the nodes carry."""
        levels = zip((ZONE, REGION), topology, strict=True)
        return [Requirement(self._standard(level)[0], "In", places) for level, places in levels if places]

    def for_place(self, level: Level, places: tuple[str, ...]) -> Requirement | None:
        """Returns a requirement that confines the volume to these places, or None if no key is safe to write."""
        standard = self._standard(level)
        if not self._nodes:
            return Requirement(standard[0], "In", places)
        # Only a node that is in the place shows that a driver's key uses the same names.
        key = self._held_by_some(standard, places) or self._held_by_some(self._drivers_keys(level), places)
        if key is None:
            key = next(filter(self._is_carried, standard), None)
            if key is None:
                self._warn_of_missing(standard[0], places)
                return None
            if not self._is_disk and not all(map(_has_standard_key, self._nodes)):
                # The scheduler lets the volume's pod go to a node with no zone, and affinity would end that.
                self.notes.append(f"no node has {key}={_shown(places)} and some have no zone, so it gets no affinity")
                return None
            self._warn_of_no_node(key, places)
        elif key != standard[0]:
            self.notes.append(f"no node in {level.word} {_shown(places)} carries {standard[0]}, so berth uses {key}")
        return Requirement(key, "In", places)

    def for_region_of(self, zone: Requirement, regions: tuple[str, ...]) -> Requirement | None:
        """Returns the region requirement to write beside a zone, or None if it would exclude a node of that zone."""
        standard = self._standard(REGION)
        if not self._nodes:
            return Requirement(standard[0], "In", regions)
        witnesses = [node for node in self._nodes if node.get(zone.key) in zone.values] or self._nodes
        for key in (*standard, *self._drivers_keys(REGION)):
            if all(node.get(key) in regions for node in witnesses):
                return Requirement(key, "In", regions)
        self.notes.append(f"not every node of its zone has {standard[0]}={_shown(regions)}, so the region is left out")
        return None

    def carried(self, requirements: Selector) -> list[Requirement]:
        """Returns those of a driver's own requirements whose keys some node carries."""
        kept = []
        for requirement in requirements:
            key, values = requirement.key, requirement.values
            if self._nodes and not self._is_carried(key):
                self._warn_of_missing(key, values)
                continue
            if self._nodes and not self._held_by_some([key], values):
                self._warn_of_no_node(key, values)
            kept.append(requirement)
        return kept

    def _standard(self, level: Level) -> list[str]:
        return [level.beta_key, level.ga_key] if self._beta_keys else [level.ga_key, level.beta_key]

    def _drivers_keys(self, level: Level) -> list[str]:
        if self._driver_prefix is None:
            return []
        every = set[str]().union(*self._nodes)
        return sorted(key for key in every if key.startswith(self._driver_prefix) and level.is_named_by(key))

    def _is_carried(self, key: str) -> bool:
        return any(key in node for node in self._nodes)

    def _held_by_some(self, keys: list[str], values: tuple[str, ...]) -> str | None:
        return next((key for key in keys if any(node.get(key) in values for node in self._nodes)), None)

    def _warn_of_missing(self, key: str, values: tuple[str, ...]) -> None:
        self.notes.append(
            f"no node that could use the volume carries {key}, so it is not tied to {_shown(values)}, and its pod "
            "may land where it cannot attach. Label the nodes, or write its nodeAffinity by a key that they have."
        )

    def _warn_of_no_node(self, key: str, values: tuple[str, ...]) -> None:
        self.notes.append(f"no node that could use the volume has {key}={_shown(values)}; its pod will wait for one")


def within_reach(nodes: Sequence[Labels], terms: Sequence[NodeTerm]) -> Sequence[Labels]:
    """Returns the nodes that these terms may match, or all nodes if they match none.

    A term is judged by one of its requirements, the host if it names one, so that the work is not terms times nodes.
    """
    wanted: dict[str, set[str]] = defaultdict(set)
    for term in terms:
        chosen = None
        for requirement in term.expressions:
            if requirement.operator == "In" and (chosen is None or requirement.key == labels.HOSTNAME):
                chosen = requirement
        if chosen is None:
            return nodes
        wanted[chosen.key].update(chosen.values)
    if len(wanted) > _MOST_KEYS:
        return nodes
    return [node for key, values in wanted.items() for node in nodes if node.get(key) in values] or nodes


def unmet_labels(volume_labels: Obj, nodes: Sequence[Labels]) -> list[str]:
    """Returns a warning for each of the volume's labels that no node can meet under the VolumeZone filter."""

    def lacks(node: Labels, key: str) -> bool:
        # A node with none of the four keys passes. A beta label falls back on the GA key, but not the reverse.
        return _has_standard_key(node) and key not in node and labels.BETA_TO_GA.get(key) not in node

    return [
        f"the scheduler demands the volume's label {key} of a node, and no node carries it. Remove the label."
        for key in STANDARD_KEYS
        if nodes and volume_labels.get(key) and all(lacks(node, key) for node in nodes)
    ]


def unseen_nodes_warning(level: Level, places: tuple[str, ...]) -> str:
    where = f"{level.word} {_shown(places)}" if places else "its disk's place"
    return (
        f"no nodes could be seen, so the volume is not tied to {where}: affinity on a key that the nodes lack would "
        "strand it for good. Let berth read the nodes, or write its nodeAffinity by a key that they have."
    )


def _has_standard_key(node: Labels) -> bool:
    return any(key in node for key in STANDARD_KEYS)


def _shown(values: tuple[str, ...]) -> str:
    return " or ".join(map(show, values[:5])) + (" and more" if values[5:] else "")
