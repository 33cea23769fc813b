"""Runs one template's filters, and keeps them current as one state changes."""

from collections import Counter
from collections.abc import Hashable, Iterator, Sequence
from functools import cache
from typing import NamedTuple, TypeVar

from webhook.scheduling.framework.constraints import Constraint, constraints_of
from webhook.scheduling.framework.filters import CountsPods, Filter, Profile, Reserves, Scores
from webhook.scheduling.framework.handle import Handle
from webhook.scheduling.framework.new_nodes import AssumedOnNewNodes, NewNodes
from webhook.scheduling.framework.proofs import Provable
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo, NodeSet, union
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo

T = TypeVar("T")

_SCORE_WEIGHT = 2  # The default profile gives this weight to each scoring plugin that is modelled.
_CAUTIOUS = Provable()


class CycleState(Handle):
    """Runs the scheduler's cycle for every replica of a template, since they all meet the same filters.

    It changes the state that it is given, so give it a fork. While it is in use, add and remove pods through it, so
    that its filters hear of them, and leave the nodes alone. Add only replicas, and pods that were there at its start:
    any other might concern a plugin that was skipped. `with_pods` are added before that is decided.
    """

    def __init__(
        self, state: ClusterState, template: TemplateInfo, profile: Profile, with_pods: Sequence[PodInfo] = ()
    ) -> None:
        for pod in with_pods:
            state.add_pod(pod)
        self.state, self.template, self.profile = state, template, profile
        self.added = Counter(pod.node for pod in with_pods)
        self._pinned: dict[PodInfo, NodeSet] = {}
        self._shapes: dict[PodInfo, int] = {}
        self._shape_numbers: dict[Hashable, int] = {}
        self.filters = [plugin(self) for plugin in profile if plugin.applies(state, template)]
        if new := state.new_nodes:
            self.filters = [f if isinstance(f, NewNodes) else AssumedOnNewNodes(f, new) for f in self.filters]
        self.eligible = state.nodes.all
        # Only the filters that override a method are asked.
        self._with: dict[str, list[Filter]] = {"pinned": [], "mask": [], "fits": []}
        for plugin in self.filters:
            self.eligible &= plugin.eligible()
            for method in _overridden(type(plugin)):  # type: ignore[arg-type]
                self._with[method].append(plugin)
        self.proofs = [plugin if isinstance(plugin, Provable) else _CAUTIOUS for plugin in self.filters]
        self._counting = self.implementing(CountsPods)
        self._particular = [proof for proof in self.proofs if proof.tells_replicas_apart]
        self.replicas_differ = bool(self._particular or self._with["pinned"])

    def implementing(self, point: type[T]) -> list[T]:
        """Returns the filters that implement an extension point."""
        return [plugin for plugin in self.filters if isinstance(plugin, point)]

    @property
    def opens_nodes(self) -> bool:
        return any(proof.opens_nodes for proof in self.proofs)

    @property
    def one_per_node(self) -> bool:
        return any(proof.one_per_node for proof in self.proofs)

    # Asking

    def pinned(self, pod: PodInfo) -> NodeSet:
        """Returns the nodes that are allowed by what is particular to this replica, such as its volumes."""
        if not self.replicas_differ and not pod.only_node:
            return self.state.nodes.all
        if pod not in self._pinned:
            nodes = self.state.nodes.named(pod.only_node) if pod.only_node else self.state.nodes.all
            for plugin in self._with["pinned"]:
                nodes &= plugin.pinned(pod)
            self._pinned[pod] = nodes
        return self._pinned[pod]

    def candidates(self, pod: PodInfo) -> NodeSet:
        """Returns the nodes that pass every test except `fits`."""
        nodes = self.eligible & self.pinned(pod)
        for plugin in self._with["mask"]:
            nodes &= plugin.mask(pod)
        return nodes

    def fits(self, pod: PodInfo, node: NodeInfo) -> bool:
        for plugin in self._with["fits"]:  # noqa: SIM110 - this is the innermost loop
            if not plugin.fits(pod, node):
                return False
        return True

    def passes(self, pod: PodInfo, node: NodeInfo) -> bool:
        return bool(self.candidates(pod) & node.bit) and self.fits(pod, node)

    def ruled_out(self, pod: PodInfo) -> NodeSet:
        return union(plugin.ruled_out(pod) for plugin in self._with["fits"])

    def feasible(self, pod: PodInfo, within: NodeSet = -1) -> Iterator[NodeInfo]:
        """Yields the nodes that pass now, and tests each only when it is asked for."""
        nodes, left, misses = self.state.nodes, self.candidates(pod) & within, 0
        while left:
            node = nodes.first(left)
            left ^= node.bit
            if self.fits(pod, node):
                yield node
                continue
            misses += 1
            if misses == 32:
                left &= ~self.ruled_out(pod)
            elif misses % 256 == 0:
                self.state.tick()

    def has_place(self, pod: PodInfo) -> bool:
        return next(self.feasible(pod), None) is not None

    def reach(self) -> NodeSet:
        nodes = self.eligible
        for proof in self.proofs:
            nodes &= proof.reach()
        return nodes

    def allows(self, hosts: Sequence[NodeInfo]) -> bool:
        """Whether it is proven that replicas which the state has on these eligible nodes could all be placed so."""
        beyond_eligible = {plugin for plugins in self._with.values() for plugin in plugins}
        asked = [proof for plugin, proof in zip(self.filters, self.proofs, strict=True) if plugin in beyond_eligible]
        # Two filters that each need some order might not agree on one.
        return sum(proof.opens_nodes for proof in asked) <= 1 and all(proof.allows(hosts) for proof in asked)

    def related(self) -> set[TemplateInfo] | None:
        """Returns the templates whose pods bear on other nodes than their own, or None if any template might."""
        found: set[TemplateInfo] = set()
        for proof in self.proofs:
            if (templates := proof.related()) is None:
                return None
            found.update(templates)
        return found

    def shape(self, pod: PodInfo) -> int:
        """Returns a number that is equal for replicas that can stand in for each other."""
        if not self.replicas_differ and not pod.only_node:
            return -1
        if pod not in self._shapes:
            key = self.pinned(pod), *(proof.pod_key(pod) for proof in self._particular)
            self._shapes[pod] = self._shape_numbers.setdefault(key, len(self._shape_numbers))
        return self._shapes[pod]

    def constraints(self, pod: PodInfo) -> list[Constraint]:
        found = [constraint for plugin in self.filters for constraint in constraints_of(plugin, pod)]
        return sorted(found, key=lambda constraint: (constraint.stage, constraint.position))

    # Changing

    def reserve(self, pod: PodInfo, node: NodeInfo) -> PodInfo:
        """Returns the pod as it would be on the node, without adding it."""
        placed = pod.on(node.name)
        for plugin in self.implementing(Reserves):
            plugin.reserve(pod, node, placed)
        return placed

    def place(self, pod: PodInfo, node: NodeInfo) -> PodInfo:
        """Puts the pod on the node, and returns it as it is there."""
        placed = self.reserve(pod, node)
        self.add_pod(placed)
        return placed

    def unplace(self, placed: PodInfo) -> None:
        self.remove_pod(placed)
        for claim in placed.bindings:
            self.state.unbind(claim)

    def add_pod(self, pod: PodInfo) -> None:
        self.state.add_pod(pod)
        self.count(pod, 1)

    def remove_pod(self, pod: PodInfo) -> None:
        self.state.remove_pod(pod)
        self.count(pod, -1)

    def count(self, pod: PodInfo, delta: int) -> None:
        """Tells the filters that the state has gained (1) or lost (-1) a pod on a node."""
        self.added[pod.node] += delta
        for plugin in self._counting:
            (plugin.add_pod if delta > 0 else plugin.remove_pod)(pod, self.state.nodes.by_name[pod.node])


@cache
def _overridden(plugin: type[Filter]) -> list[str]:
    return [name for name in ("pinned", "mask", "fits") if getattr(plugin, name) is not getattr(Filter, name)]


class Score(NamedTuple):
    """Holds one node's total from the scoring plugins."""

    node: NodeInfo
    total: int


def rank(state: ClusterState, template: TemplateInfo, profile: Profile, nodes: NodeSet) -> list[Score]:
    """Returns the nodes' scores, best first and then by name. Each plugin's scores are scaled among these nodes."""
    each: Sequence[NodeInfo] = list(state.nodes.each(nodes))
    scoring = (plugin for plugin in profile if issubclass(plugin, Scores))
    opinions = [scores for plugin in scoring if (scores := plugin.score(state, template, each))]
    totals = map(sum, zip(*opinions, strict=True)) if opinions else [0] * len(each)
    ranked = [Score(node, _SCORE_WEIGHT * total) for node, total in zip(each, totals, strict=True)]
    return sorted(ranked, key=lambda score: (-score.total, score.node.name))
