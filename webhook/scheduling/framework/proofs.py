"""Defines the extension point at which a filter helps to prove how many replicas fit."""

from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import ClassVar, NamedTuple

from webhook.scheduling.framework.counts import SpreadCounts
from webhook.scheduling.framework.filters import Filter
from webhook.scheduling.state.nodes import UNLIMITED, NodeIndex, NodeInfo, NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo

NodeKey = Callable[[NodeInfo], Hashable]


class Bounds(NamedTuple):
    """Holds one filter's bounds on how many more pods can be placed. Each may be too high, and never too low."""

    total: int = UNLIMITED
    per_node: Callable[[Sequence[NodeInfo]], Iterable[int]] | None = None
    within: Callable[[NodeSet], int] | None = None  # for a set of nodes together
    one_per_domain: Sequence[str] = ()  # topology keys
    spreads: Sequence[SpreadCounts] = ()


class Provable:
    """Lets a filter help with proofs.

    Every default is the cautious one, and an instance of this class stands in for a filter that does not implement it.
    """

    # Whether a node may pass only because some other pod is there. Such a filter has no part in proving `never`.
    needs_other_pods: ClassVar[bool] = True
    # Whether placing one replica can open a node for another.
    opens_nodes = True
    # Whether it may treat one replica differently from another, beyond `pinned`. See `pod_key`.
    tells_replicas_apart: ClassVar[bool] = True
    # Whether it keeps the replicas on different nodes. Only fixes are sized by this.
    one_per_node = False

    def related(self) -> Iterable[TemplateInfo] | None:
        """Returns the templates whose pods bear on other nodes than their own, or None if any template might."""
        return None

    def reach(self) -> NodeSet:
        """Returns the nodes that are in `mask` now, or may come to be as more replicas are placed."""
        return -1

    def bounds(self, pods: Sequence[PodInfo]) -> Bounds:
        return Bounds()

    def allows(self, hosts: Sequence[NodeInfo]) -> bool:
        """Whether replicas that the state has, one for each of `hosts`, could have been placed there one by one.

        It must hold for any order, unless the filter `opens_nodes`. Then one order is enough.
        """
        return False

    def partitions(self, nodes: NodeSet) -> list[NodeSet] | None:
        """Returns parts of these nodes, if all replicas must end up in the same part."""
        return None

    def pod_key(self, pod: PodInfo) -> Hashable:
        """Returns a key that is equal for replicas that can stand in for each other."""
        return pod

    def node_key(self, pods: Sequence[PodInfo]) -> NodeKey | None:
        """Returns a function that gives equal keys to nodes that can stand in for each other, or None if no two can.

        Such nodes must also have equal `per_node` bounds.
        """
        return None

    def hides_choices(self, pods: Sequence[PodInfo]) -> bool:
        """Says whether `reserve` chooses among things that differ, so that trying every node may miss a placement."""
        return False


class LocalFilter(Filter, Provable):
    """Marks a filter that looks at a single node and its pods, and that more pods can only make stricter."""

    needs_other_pods = False
    opens_nodes = False

    def related(self) -> Iterable[TemplateInfo] | None:
        return ()


class TemplateFilter(LocalFilter):
    """Marks a local filter that treats all replicas alike, and whose `bounds` say exactly what each node can take."""

    tells_replicas_apart = False

    def node_key(self, pods: Sequence[PodInfo]) -> NodeKey | None:
        return any_node


def needs_other_pods(plugin: type[Filter]) -> bool:
    return plugin.needs_other_pods if issubclass(plugin, Provable) else True


def any_node(_: NodeInfo) -> None:
    """Serves as the NodeKey of a filter to which all nodes are alike."""


def domain_key(nodes: NodeIndex, node: NodeInfo, key: str) -> Hashable:
    """Returns the node's domain for a NodeKey. All nodes that are alone in their domain get the same value."""
    value = node.labels.get(key)
    return True if value is not None and nodes.labels[key][value] == node.bit else value
