"""Turns a volume's zone and region into labels and node affinity. A patch may only narrow where the volume goes."""

from collections.abc import Iterable, Sequence
from itertools import compress
from typing import NamedTuple

from webhook.model import labels
from webhook.model.disks import VSPHERE_PREFIX, Topology, cloud_disk
from webhook.model.findings import Problem
from webhook.model.paths import Obj, dig, mapping, show
from webhook.model.satisfiability import allowed_values
from webhook.model.selectors import Labels, NodeTerm, Requirement, Selector
from webhook.volumes import asking, reapply
from webhook.volumes.keys import STANDARD_KEYS, Keys, narrowest, unmet_labels, unseen_nodes_warning, within_reach
from webhook.volumes.place import labels_of
from webhook.volumes.topology import SEPARATOR, TERMS_PATH, has_no_affinity, locate, terms_of


class VolumePatch(NamedTuple):
    volume: Obj  # This is the volume as it should be stored. The input is never changed.
    conflicts: list[Problem]  # If there are any, `volume` is left unpatched.
    notes: list[str]


def on_create(
    volume: Obj,
    *,
    beta_keys: bool = False,
    cloud: Topology | None = None,
    driver_requires: Selector = (),
    nodes: Sequence[Labels] = (),
) -> VolumePatch:
    """Works out the labels and affinity that a new volume should be stored with.

    `cloud` and `driver_requires` are the cloud's answer, if it was asked. `nodes` holds each node's labels.
    """
    terms = terms_of(volume)
    topology, conflicts, ignored = locate(volume, cloud, driver_requires, terms)
    notes = [f"{reason}, so it is not used for node affinity" for reason in ignored]
    spec = volume.get("spec")
    if conflicts or not isinstance(spec, dict) or asking.is_left_alone(volume):
        return VolumePatch(volume, conflicts, notes)
    disk = cloud_disk(spec)
    if topology == Topology() and not driver_requires:
        if disk and cloud is None and spec.get("nodeAffinity") is None and not asking.is_provisioned(volume):
            notes.append(
                f"disk {show(disk.id)} has no zone label and no nodeAffinity, so its pod may land where it "
                f"cannot attach. Add the label {labels.ZONE}."
            )
        return VolumePatch(volume, [], notes)
    if _is_refused(volume, terms):
        return VolumePatch(volume, [], notes)
    place = _Place(topology, driver_requires)
    placed = place.placed(terms)
    open_terms = [t for t, done in zip(terms, placed, strict=True) if not done or _unmet(t, driver_requires)]
    keys = Keys(within_reach(nodes, open_terms), disk, beta_keys=beta_keys)
    if keys.unknown:
        needs_affinity = not terms or open_terms
        return VolumePatch(
            volume, [], [*notes, unseen_nodes_warning(place.level, place.names)] if needs_affinity else notes
        )
    if not terms:
        patched = _given_affinity(volume, place, keys)
    elif open_terms:
        patched = _narrowed(volume, terms, placed, place, keys)
    else:
        patched = _with_labels(volume, _as_labels(_demanded_by(terms, keys.preferred(topology))))
    return VolumePatch(patched, [], [*notes, *keys.notes, *unmet_labels(labels_of(volume), nodes)])


def _is_refused(volume: Obj, terms: list[NodeTerm]) -> bool:
    """Says whether the volume is invalid as it is, in which case the API server should see it unpatched."""
    if has_no_affinity(volume):
        # A local disk is on one node. A zone would make a refused volume valid, and wrong for good.
        return dig(volume, "spec", "local") is not None
    return not terms or not all(term.well_formed for term in terms)


class _Place:
    """Holds where a disk can attach: its zones, or else its regions, and whatever more its driver requires."""

    def __init__(self, topology: Topology, driver_requires: Selector) -> None:
        self.topology, self.driver_requires = topology, driver_requires
        self.level, self.names = narrowest(topology)

    def is_named_in(self, requirements: Selector) -> bool:
        """Says whether the requirements confine a node to the disk's zones, by any key that may name a zone."""
        if not self.names:
            return True
        keys = {r.key for r in requirements if self._may_name_it(r.key)}
        return any(_keeps_to(requirements, key, self.names) for key in keys)

    def placed(self, terms: list[NodeTerm]) -> list[bool]:
        """Says of each term whether it can do without an added zone."""
        keys = {r.key for term in terms for r in term.expressions}
        # This is the usual case where there are thousands of terms.
        if self.names and not any(map(self._may_name_it, keys)):
            return [term.empty for term in terms]
        return [term.empty or self.is_named_in(term.expressions) for term in terms]

    def _may_name_it(self, key: str) -> bool:
        return self.level.is_named_by(key) or key.startswith(VSPHERE_PREFIX)

    def requirements(self, keys: Keys) -> tuple[list[Requirement], list[Requirement]]:
        """Returns the zone and region requirements that are safe to write, and then the driver's own requirements."""
        own = keys.carried(self.driver_requires)
        first = None if self.is_named_in(tuple(own)) else keys.for_place(self.level, self.names)
        if first is None:
            return [], own
        region = keys.for_region_of(first, self.topology.regions) if all(self.topology) else None
        return [first, region] if region else [first], own


def _keeps_to(requirements: Selector, key: str, values: tuple[str, ...]) -> bool:
    allowed = allowed_values([r for r in requirements if r.key == key])
    return allowed is not None and allowed.issubset(values)


def _given_affinity(volume: Obj, place: _Place, keys: Keys) -> Obj:
    placing, own = place.requirements(keys)
    if not placing and not own:
        return volume  # Affinity can be set only once, so writing none leaves room for a better one later.
    return _with_terms(_with_labels(volume, _as_labels(placing)), [{"matchExpressions": _as_json(placing + own)}])


def _narrowed(volume: Obj, terms: list[NodeTerm], placed: list[bool], place: _Place, keys: Keys) -> Obj:
    """Adds to each term the requirements that it lacks. `placed` marks the terms that need no zone."""
    placing, own = place.requirements(keys)
    zone, written = _as_json(placing[:1]), []
    for raw, term, done in zip(dig(volume, *TERMS_PATH), terms, placed, strict=True):
        added = [] if done else zone
        if own:
            added = added + _as_json(_unmet(term, own))
        written.append({**raw, "matchExpressions": [*(raw.get("matchExpressions") or ()), *added]} if added else raw)
    harmless = _demanded_by(list(compress(terms, placed)), placing)
    return _with_terms(_with_labels(volume, _as_labels(harmless)), written)


def _unmet(term: NodeTerm, requirements: Iterable[Requirement]) -> list[Requirement]:
    """Returns the requirements that the term does not imply. An empty term matches no node, and so implies them all."""
    return [r for r in requirements if not term.empty and not _keeps_to(term.expressions, r.key, r.values)]


def _demanded_by(terms: list[NodeTerm], requirements: list[Requirement]) -> list[Requirement]:
    """Returns the requirements that every term implies.

    Only these are safe to add as labels, because the scheduler demands a volume's labels of a node too.
    """
    return [r for r in requirements if not any(_unmet(term, [r]) for term in terms)]


def _as_labels(requirements: Iterable[Requirement]) -> dict[str, str]:
    found = {}
    for key, _, names in requirements:
        value = SEPARATOR.join(names)
        # The scheduler would read a name that holds the separator as two.
        if key in STANDARD_KEYS and labels.is_value(value) and tuple(value.split(SEPARATOR)) == names:
            found[key] = value
    return found


def _with_labels(volume: Obj, wanted: dict[str, str]) -> Obj:
    held = labels_of(volume)
    missing = {key: value for key, value in wanted.items() if key not in held}
    if not missing:
        return volume
    return {**volume, "metadata": {**mapping(volume.get("metadata")), "labels": {**held, **missing}}}


def _as_json(requirements: list[Requirement]) -> list[Obj]:
    return [{"key": r.key, "operator": r.operator, "values": list(r.values)} for r in requirements]


def _with_terms(volume: Obj, terms: list[Obj]) -> Obj:
    affinity = mapping(volume["spec"].get("nodeAffinity"))
    required = {**mapping(affinity.get("required")), "nodeSelectorTerms": terms}
    return {**volume, "spec": {**volume["spec"], "nodeAffinity": {**affinity, "required": required}}}


def on_update(volume: Obj, stored: Obj, *, looked_up: bool = False) -> Obj:
    """Repeats the patch made at creation if the original manifest is applied again. Any other change is left alone."""
    kept, spec = dig(stored, "spec", "nodeAffinity"), volume.get("spec")
    if kept is None or not isinstance(spec, dict) or spec.get("nodeAffinity") == kept:
        return volume
    if not reapply.differs_by_our_additions(volume, stored, looked_up=looked_up):
        return volume
    restored = {key: value for key, value in labels_of(stored).items() if key in STANDARD_KEYS}
    return {**_with_labels(volume, restored), "spec": {**spec, "nodeAffinity": kept}}
