"""Turn a volume's place into labels and node affinity. A patch may only ever narrow where the volume goes."""

from typing import Any, NamedTuple

from webhook.model import labels
from webhook.model.disks import Topology, cloud_disk
from webhook.model.findings import Problem
from webhook.model.paths import Obj, dig, mapping, show
from webhook.model.satisfiability import allowed_values, by_key
from webhook.model.selectors import NodeTerm
from webhook.volumes.topology import REGION_KEYS, SEPARATOR, TERMS_PATH, ZONE_KEYS, locate, terms_of


class Plan(NamedTuple):
    volume: Obj  # as it should be stored; the input is never changed
    conflicts: list[Problem]  # with any of these, `volume` is the input
    notes: list[str]


def on_create(volume: Obj, *, beta_keys: bool = False, cloud: Topology | None = None) -> Plan:
    topology, conflicts, ignored = locate(volume, cloud)
    notes = [f"{reason}, so it is not used for node affinity" for reason in ignored]
    spec = volume.get("spec")
    if conflicts or not isinstance(spec, dict):
        return Plan(volume, conflicts, notes)
    if topology == Topology():
        if spec.get("nodeAffinity") is None and (disk := cloud_disk(spec)) and cloud is None:
            notes.append(
                f"disk {show(disk.id)} has no zone label and no nodeAffinity, so its pod may land where it "
                f"cannot attach. Add the label {labels.ZONE}."
            )
        return Plan(volume, [], notes)
    patched = _with_labels(volume, _labels(topology, beta_keys))
    affinity = _confined(volume, topology, beta_keys)
    if affinity is not None:
        patched = {**patched, "spec": {**spec, "nodeAffinity": affinity}}
    return Plan(patched, [], notes)


def on_update(volume: Obj, stored: Obj) -> Obj:
    """Repeat what creation stored, if the original manifest is applied again: affinity is immutable."""
    kept, spec = dig(stored, "spec", "nodeAffinity"), volume.get("spec")
    if kept is None or not isinstance(spec, dict) or spec.get("nodeAffinity") == kept:
        return volume
    # Either set of labels may have been edited since, and the policy's choice of keys may have changed.
    for source in (stored, volume):
        topology = locate(source).topology
        for beta_keys in (False, True):
            if topology != Topology() and _confined(volume, topology, beta_keys) == kept:
                held = mapping(dig(stored, "metadata", "labels"))
                restored = {key: held[key] for key in _labels(topology, beta_keys) if key in held}
                return {**_with_labels(volume, restored), "spec": {**spec, "nodeAffinity": kept}}
    return volume


def _keys(beta_keys: bool) -> tuple[str, str]:
    return (labels.BETA_ZONE, labels.BETA_REGION) if beta_keys else (labels.ZONE, labels.REGION)


def _labels(topology: Topology, beta_keys: bool) -> dict[str, str]:
    # No GA labels beside beta keys: the scheduler would demand them of nodes that have none.
    joined = {key: SEPARATOR.join(places) for key, places in zip(_keys(beta_keys), topology, strict=True)}
    return {key: value for key, value in joined.items() if value and labels.is_value(value)}


def _with_labels(volume: Obj, wanted: dict[str, str]) -> Obj:
    metadata = mapping(volume.get("metadata"))
    held = mapping(metadata.get("labels"))
    missing = {key: value for key, value in wanted.items() if key not in held}
    return {**volume, "metadata": {**metadata, "labels": {**held, **missing}}} if missing else volume


def _confined(volume: Obj, topology: Topology, beta_keys: bool) -> Obj | None:
    """The affinity that keeps the volume in its place, or None where the API server should judge it as it is."""
    wanted = [
        {"key": key, "operator": "In", "values": list(places)}
        for key, places in zip(_keys(beta_keys), topology, strict=True)
        if places
    ]
    spec = volume["spec"]
    affinity: Any = spec.get("nodeAffinity")
    if affinity in (None, {}, {"required": None}):
        # A local disk is on one node. A zone would make a refused volume valid, and wrong for good.
        return (
            None
            if spec.get("local") is not None
            else {"required": {"nodeSelectorTerms": [{"matchExpressions": wanted}]}}
        )
    parsed = terms_of(volume)
    if not parsed or not all(term.well_formed for term in parsed):
        return None
    terms = [
        raw
        if term.empty or _confines(term, topology)
        else {**raw, "matchExpressions": [*(raw.get("matchExpressions") or ()), wanted[0]]}
        for raw, term in zip(dig(volume, *TERMS_PATH), parsed, strict=True)
    ]
    return {**affinity, "required": {**affinity["required"], "nodeSelectorTerms": terms}}


def _confines(term: NodeTerm, topology: Topology) -> bool:
    known, word, places = (
        (ZONE_KEYS, "zone", topology.zones) if topology.zones else (REGION_KEYS, "region", topology.regions)
    )
    for key, requirements in by_key(term.expressions).items():
        # Other CSI drivers name their keys alike, and their values show whether they mean the same.
        if key in known or key.endswith("/" + word):
            values = allowed_values(requirements)
            if values is not None and values <= set(places):
                return True
    return False
