"""Defines what a plugin or a constraint may see of the cycle that runs it (upstream's framework.Handle)."""

from abc import ABC, abstractmethod
from collections import Counter

from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet
from webhook.scheduling.state.templates import TemplateInfo


class Handle(ABC):
    """Gives a view of a cycle, in which the pods of one template are being scheduled on one state."""

    state: ClusterState
    template: TemplateInfo
    eligible: NodeSet  # the nodes that pass whatever pods there are
    added: Counter[str]  # how many pods have come to each node through this cycle

    @abstractmethod
    def reach(self) -> NodeSet:
        """Returns the nodes that are candidates now, or may come to be as more replicas are placed."""

    @property
    @abstractmethod
    def one_per_node(self) -> bool:
        """Says whether some filter keeps the replicas on different nodes."""
