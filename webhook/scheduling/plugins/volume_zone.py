"""Models VolumeZone (volumezone/volume_zone.go)."""

from collections.abc import Iterator

from webhook.model import labels
from webhook.model.paths import Obj, dig, mapping, text
from webhook.model.selectors import NodeTerm, Requirement
from webhook.scheduling.framework.bound_volumes import BoundVolume
from webhook.scheduling.framework.constraints import Constraint, Explains
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.framework.proofs import (
    TemplateFilter,
)
from webhook.scheduling.framework.wording import spelled
from webhook.scheduling.state.claims import ClaimUse, usable_claims
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet, node_term, union
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo
from webhook.volumes.topology import SEPARATOR

_KEYS = (labels.ZONE, labels.REGION, labels.BETA_ZONE, labels.BETA_REGION)


class VolumeZone(TemplateFilter, Explains, NewNodes):
    """The node must meet a bound volume's zone and region labels. A node with no such label meets them all."""

    @classmethod
    def applies(cls, state: ClusterState, template: TemplateInfo) -> bool:
        return template.has_mounts

    def pinned(self, pod: PodInfo) -> NodeSet:
        nodes = self.nodes.all
        for _, _, wanted in self._labelled(pod):
            nodes &= self._meeting(wanted)
        return nodes

    def constraints(self, pod: PodInfo) -> Iterator[Constraint]:
        for use, volume, wanted in self._labelled(pod):
            needs, passes = f"is labelled {spelled(tuple(wanted))}", self._meeting(wanted)
            yield _Zone(self.cycle, use.path, passes, use, volume, wanted, position=use.position, message=needs)

    def node_terms(self, pod: PodInfo) -> Iterator[tuple[NodeTerm, ...]]:
        for _, _, wanted in self._labelled(pod):
            yield (node_term(*map(_with_ga_key, wanted)),)

    def _labelled(self, pod: PodInfo) -> Iterator[tuple[ClaimUse, Obj, list[Requirement]]]:
        for use in usable_claims(self.state, pod):
            volume = self.state.get("PersistentVolume", use.volume_name)
            if volume and (wanted := _requirements(volume)):
                yield use, volume, wanted

    def _meeting(self, wanted: list[Requirement]) -> NodeSet:
        nodes, found = self.nodes, self.nodes.all
        for requirement in wanted:
            found &= nodes.meeting(requirement) | nodes.meeting(_with_ga_key(requirement)) & ~nodes.with_key(
                requirement.key
            )
        return found | nodes.all & ~union(map(nodes.with_key, _KEYS))


def _requirements(volume: Obj) -> list[Requirement]:
    found = mapping(dig(volume, "metadata", "labels"))
    named = [(key, tuple(piece.strip() for piece in text(found.get(key)).split(SEPARATOR))) for key in _KEYS]
    return [Requirement(key, "In", values) for key, values in named if all(values)]


def _with_ga_key(requirement: Requirement) -> Requirement:
    return requirement._replace(key=labels.BETA_TO_GA.get(requirement.key, requirement.key))


class _Zone(BoundVolume):
    kind = "volume-zone"
