"""The nodes that a bound volume's affinity allows, with in-tree disks translated as csi-translation-lib does."""

from webhook.model import labels
from webhook.model.disks import cloud_disk
from webhook.model.paths import Obj, dig, mapping, text
from webhook.model.selectors import NodeTerm, Requirement
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet, node_term, union
from webhook.scheduling.state.storage import affinity_of
from webhook.volumes.topology import SEPARATOR

# The in-tree plugins whose zones are translated, by provider.
_TRANSLATED = {"aws": "kubernetes.io/aws-ebs", "gce": "kubernetes.io/gce-pd", "openstack": "kubernetes.io/cinder"}


def nodes_for(state: ClusterState, volume: Obj) -> NodeSet:
    nodes, terms = state.nodes, affinity_of(volume)
    plain = nodes.all if terms is None else nodes.matching(terms, by_name=False)
    disk = cloud_disk(mapping(volume.get("spec")))
    if disk is None or not disk.in_tree or disk.driver.provider not in _TRANSLATED:
        return plain
    migrated = _migrated(state, _TRANSLATED[disk.driver.provider])
    translated = _translated(volume, terms, disk.driver.zone_key) if migrated else None
    return plain if translated is None else plain & ~migrated | nodes.matching(translated, by_name=False) & migrated


def migrated_terms(state: ClusterState, volume: Obj) -> list[NodeTerm] | None:
    """Returns the terms that the scheduler holds every node to, where those are not the in-tree volume's own."""
    disk = cloud_disk(mapping(volume.get("spec")))
    if disk is None or not disk.in_tree or disk.driver.provider not in _TRANSLATED:
        return None
    is_everywhere = _migrated(state, _TRANSLATED[disk.driver.provider]) == state.nodes.all
    return _translated(volume, affinity_of(volume), disk.driver.zone_key) if is_everywhere else None


def _migrated(state: ClusterState, plugin: str) -> NodeSet:
    def find() -> NodeSet:
        nodes = state.nodes.by_name.values()
        return union(node.bit for node in nodes if plugin in state.storage.csi_node(node.name).migrated)

    return state.memo(("migrated", plugin), find)


def _translated(volume: Obj, terms: tuple[NodeTerm, ...] | None, zone_key: str) -> list[NodeTerm] | None:
    """An in-tree volume's affinity as its CSI driver would have written it."""
    used = {r.key for term in terms or () for r in term.expressions}
    found = mapping(dig(volume, "metadata", "labels"))
    zone = next((key for keys in (used, found) for key in (labels.ZONE, labels.BETA_ZONE) if key in keys), None)
    if zone is None:
        return None
    renamed = {labels.BETA_REGION: labels.REGION} if zone == labels.BETA_ZONE else {}
    added: tuple[Requirement, ...] = ()
    if any(r.key == zone and r.values for term in terms or () for r in term.expressions):
        renamed[zone] = zone_key
    elif zone in found:
        added = (Requirement(zone_key, "In", tuple(text(found[zone]).split(SEPARATOR))),)
    return [
        node_term(*(r._replace(key=renamed.get(r.key, r.key)) for r in term.expressions), *added)
        if term.expressions or added
        else term
        for term in terms or [node_term()]
    ]
