"""Defines the extension point at which a plugin deals with nodes that do not exist yet."""

from collections.abc import Iterable, Sequence

from webhook.model.selectors import NodeTerm
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.framework.constraints import Constraint, Explains, constraints_of
from webhook.scheduling.framework.filters import CountsPods, Filter, Reserves
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo, NodeSet
from webhook.scheduling.state.pods import PodInfo


class NewNodes:
    """Marks a filter as right about a node that a what-if adds. The defaults suit one that reads only the Node."""

    @classmethod
    def add_node(cls, state: ClusterState, node: NodeInfo, like: NodeInfo | None) -> None:
        """Gives a new node what else belongs to it. `like` is the node of which it is a copy, if there is one."""

    def node_terms(self, pod: PodInfo) -> Iterable[tuple[NodeTerm, ...]]:
        """Yields tuples of terms. Any node for the pod would have to meet one term of each tuple."""
        return ()

    def needs_more_than_a_node(self, pod: PodInfo) -> bool:
        """Says whether the pod lacks something that is set up along with a node, so that its terms prove nothing."""
        return False

    def fails_on_any_node(self, pods: Sequence[PodInfo]) -> bool:
        """Says whether these pods could not all run, whatever nodes were added."""
        return False


class AssumedOnNewNodes(Filter, CountsPods, Reserves, Explains):
    """Wraps a filter that lacks `NewNodes`. Every new node passes it, and the answer is uncertain."""

    def __init__(self, inner: Filter, new: NodeSet) -> None:
        super().__init__(inner.cycle)
        self._inner, self._new = inner, new

    @property
    def name(self) -> str:
        return self._inner.name

    def fits(self, pod: PodInfo, node: NodeInfo) -> bool:
        inner = self._inner
        passes_sets = node.bit & inner.eligible() & inner.pinned(pod) & inner.mask(pod)
        return bool(node.bit & self._new) or (bool(passes_sets) and inner.fits(pod, node))

    def add_pod(self, pod: PodInfo, node: NodeInfo) -> None:
        if isinstance(self._inner, CountsPods):
            self._inner.add_pod(pod, node)

    def remove_pod(self, pod: PodInfo, node: NodeInfo) -> None:
        if isinstance(self._inner, CountsPods):
            self._inner.remove_pod(pod, node)

    def reserve(self, pod: PodInfo, node: NodeInfo, placed: PodInfo) -> None:
        if isinstance(self._inner, Reserves) and not node.bit & self._new:
            self._inner.reserve(pod, node, placed)

    def constraints(self, pod: PodInfo) -> Iterable[Constraint]:
        for constraint in constraints_of(self._inner, pod):
            constraint.passes |= self._new
            yield constraint

    def uncertainties(self, pod: PodInfo) -> Iterable[Uncertainty]:
        yield Uncertainty(self.template.path, f"{self.name} cannot say whether a new node would pass")
