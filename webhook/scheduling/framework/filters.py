"""Defines the extension points at which a plugin takes part in scheduling a pod.

A plugin subclasses `Filter`, and mixes in each further point that it implements: those here, `Provable` (proofs.py),
`Explains` (constraints.py) and `NewNodes` (new_nodes.py). For a point that a plugin lacks, the cycle assumes the
cautious thing. So a plugin that overrides only `fits` is right, if slow, and at worst turns `never` into `unknown`.
"""

from collections.abc import Callable, Sequence

from webhook.scheduling.framework.handle import Handle
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo, NodeSet, union
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo


class Filter:
    """Applies one of the scheduler's plugins to one template on one state.

    A node passes if it is in `eligible`, `pinned` and `mask`, which are set algebra, and then passes `fits`, which
    looks inside it and is asked only of nodes that are about to be chosen.
    """

    def __init__(self, cycle: Handle) -> None:
        self.cycle, self.state, self.template, self.nodes = cycle, cycle.state, cycle.template, cycle.state.nodes

    @classmethod
    def applies(cls, state: ClusterState, template: TemplateInfo) -> bool:
        """Returns false where upstream's PreFilter returns Skip. It may raise Refused."""
        return True

    @property
    def name(self) -> str:
        return type(self).__name__

    def eligible(self) -> NodeSet:
        """Returns the nodes that pass whatever pods there are. It is asked once."""
        return self.nodes.all

    def pinned(self, pod: PodInfo) -> NodeSet:
        """Returns the nodes that are allowed by what is particular to one replica, such as its volumes."""
        return self.nodes.all

    def mask(self, pod: PodInfo) -> NodeSet:
        """Returns the nodes that pass with the pods where they are now."""
        return self.nodes.all

    def fits(self, pod: PodInfo, node: NodeInfo) -> bool:
        return True

    def ruled_out(self, pod: PodInfo) -> NodeSet:
        """Returns nodes that are known to fail `fits`. It is asked once many nodes have failed one by one."""
        return 0

    def where(self, passes: Callable[[NodeInfo], bool]) -> NodeSet:
        self.state.tick()
        return self.nodes.all ^ union(node.bit for node in self.nodes.each(self.nodes.all) if not passes(node))


class CountsPods:
    """Lets a filter keep counts of pods, as upstream's PreFilterExtensions do. The state is changed first."""

    def add_pod(self, pod: PodInfo, node: NodeInfo) -> None:
        raise NotImplementedError

    def remove_pod(self, pod: PodInfo, node: NodeInfo) -> None:
        raise NotImplementedError


class Reserves:
    """Lets a filter record that a pod takes more than room on its node, such as a volume."""

    def reserve(self, pod: PodInfo, node: NodeInfo, placed: PodInfo) -> None:
        """Records in `placed`, or in the state's `plugin_data`, what the pod takes by going to the node."""
        raise NotImplementedError


class Scores:
    """Lets a plugin prefer some nodes."""

    @classmethod
    def score(cls, state: ClusterState, template: TemplateInfo, nodes: Sequence[NodeInfo]) -> Sequence[int] | None:
        """Returns a score from 0 to 100 for each of the nodes, or None if the plugin has no preference."""
        raise NotImplementedError


Profile = Sequence[type[Filter]]
