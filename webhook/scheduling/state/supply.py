"""Where an unbound claim can get a volume: one of those on offer, or a new one."""

from collections.abc import Collection
from functools import cached_property
from typing import Any, NamedTuple

from webhook.model.amounts import parse_amount
from webhook.model.cluster import Key
from webhook.model.labels import HOSTNAME
from webhook.model.paths import Obj, dig, mapping, sequence, text
from webhook.model.selectors import NodeTerm, parse_label_selector, parse_node_term
from webhook.model.storage import ClaimSpec, is_available
from webhook.scheduling.state.claims import class_name
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo, NodeSet, union
from webhook.scheduling.state.storage import Offer

_NO_PROVISIONER = ("", "kubernetes.io/no-provisioner")


class FreeVolume(NamedTuple):
    """These sort as the scheduler prefers them: the smallest first."""

    size: int
    name: str
    nodes: NodeSet


class Supply:
    """The volumes that suit a claim, and the nodes for which its class can make one. Claims that ask alike share it."""

    def __init__(self, state: ClusterState, storage_class: str, offers: list[Offer], size: int) -> None:
        obj = state.get("StorageClass", storage_class) or {}
        self.storage_class = storage_class
        self.unbindable = False
        self.dynamic = text(obj.get("provisioner")) not in _NO_PROVISIONER
        self.provisioned = _provisioned(state, obj, size) if self.dynamic else 0
        self.volumes = sorted(FreeVolume(offer.spec.size, offer.name, nodes_of(state, offer)) for offer in offers)
        self._local: dict[int, list[FreeVolume]] = {}  # by the position of the node's bit, which hashes better
        self._wide: list[FreeVolume] = []
        for volume in self.volumes:
            if volume.nodes & (volume.nodes - 1):
                self._wide.append(volume)
            else:
                self._local.setdefault(volume.nodes.bit_length(), []).append(volume)
        self.offered = union(volume.nodes for volume in self.volumes)
        self.nodes = self.provisioned | self.offered
        # What a new node would have to meet; None where any node will do.
        self.node_terms = _topologies(obj) or None if self.dynamic else _unpinned(offers)

    def on(self, node: NodeInfo) -> list[FreeVolume]:
        local = self._local.get(node.bit.bit_length(), [])
        return sorted([*local, *(v for v in self._wide if v.nodes & node.bit)]) if self._wide else local

    @cached_property
    def overlapping(self) -> bool:
        """Whether it matters which of a node's volumes is taken."""
        return sum(nodes.bit_count() for nodes in {volume.nodes for volume in self.volumes}) > self.offered.bit_count()


def supply_for(state: ClusterState, key: Key, claim: Obj, *, node_chosen: bool) -> Supply:
    """Once a node is chosen, the claim waits for a new volume there."""
    name, asked = class_name(state, claim), ClaimSpec.of(claim)
    size = asked.wanted.size
    if node_chosen:
        return state.memo(("provisioned", name, size), lambda: Supply(state, name, [], size))
    uids = (None, "", dig(claim, "metadata", "uid"))  # another uid is an earlier claim of the same name
    for offer in state.storage.reserved(key).values():
        meant = offer.storage_class == name and dig(offer.obj, "spec", "claimRef", "uid") in uids
        deleted = dig(offer.obj, "metadata", "deletionTimestamp")
        # The scheduler takes it without a look at its access modes, and the binder then refuses.
        any_mode = offer.spec._replace(access_modes=asked.wanted.access_modes)
        if meant and not deleted and asked.met_by(any_mode, offer.obj, reserved=True):
            supply = Supply(state, name, [offer], size)
            supply.unbindable = not asked.met_by(offer.spec, offer.obj, reserved=True)
            return supply

    def make() -> Supply:
        state.tick()
        offers = [offer for offer in _candidates(state, name, asked) if asked.met_by(offer.spec, offer.obj)]
        return Supply(state, name, offers, size)

    return state.memo(("supply", name, asked), make)


def nodes_of(state: ClusterState, offer: Offer) -> NodeSet:
    terms, nodes = offer.terms, state.nodes
    return nodes.all if terms is None else state.memo(terms, lambda: nodes.matching(terms, by_name=False))


def _candidates(state: ClusterState, storage_class: str, asked: ClaimSpec) -> Collection[Offer]:
    """The class's available volumes, or only those with a label that the claim's selector needs."""

    def by_label() -> dict[tuple[str, Any] | None, list[Offer]]:
        found: dict[tuple[str, Any] | None, list[Offer]] = {None: []}
        for offer in state.storage.offers(storage_class).values():
            if is_available(offer.obj):
                labels = mapping(dig(offer.obj, "metadata", "labels"))
                for label in (None, *((key, text(value)) for key, value in labels.items())):
                    found.setdefault(label, []).append(offer)
        return found

    index = state.memo(("offers", storage_class), by_label, lasting=True)
    needed = [(r.key, r.values[0]) for r in asked.selector or () if r.operator == "In" and len(r.values) == 1]
    return min((index.get(label, []) for label in (None, *needed)), key=len)


def _provisioned(state: ClusterState, storage_class: Obj, size: int) -> NodeSet:
    terms = _topologies(storage_class)
    nodes = state.nodes.matching(terms) if terms else state.nodes.all
    tracked = dig(state.get("CSIDriver", storage_class["provisioner"]), "spec", "storageCapacity") is True
    if tracked and state.listed("CSIStorageCapacity"):
        nodes &= union(nodes for nodes, room in capacities_of(state, storage_class["metadata"]["name"]) if room >= size)
    return nodes


def capacities_of(state: ClusterState, storage_class: str) -> list[tuple[NodeSet, int]]:
    """Returns the nodes and the largest volume of each of the class's CSIStorageCapacities."""
    return [
        (
            state.nodes.selected(parse_label_selector(capacity.get("nodeTopology"))),
            parse_amount(capacity.get("maximumVolumeSize", capacity.get("capacity"))) or 0,
        )
        for capacity in state.cluster.objects("CSIStorageCapacity").values()
        if capacity.get("storageClassName") == storage_class
    ]


def _unpinned(offers: list[Offer]) -> tuple[NodeTerm, ...] | None:
    if any(offer.terms is None for offer in offers):
        return None
    terms = (term for offer in offers for term in offer.terms or ())
    return tuple({term: None for term in terms if all(r[:2] != (HOSTNAME, "In") for r in term.expressions)})


def _topologies(storage_class: Any) -> tuple[NodeTerm, ...]:
    written = (
        sequence(dig(term, "matchLabelExpressions")) for term in sequence(dig(storage_class, "allowedTopologies"))
    )
    return tuple(
        parse_node_term({"matchExpressions": [{**mapping(raw), "operator": "In"} for raw in term]}) for term in written
    )
