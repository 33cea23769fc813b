"""Adds nodes to a fork until the remaining pods have a place. They come from node pools, or copy existing nodes."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple, Protocol

from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.framework.new_nodes import AssumedOnNewNodes
from webhook.scheduling.placement.greedy import Placed, PlacementOptions, greedy
from webhook.scheduling.simulate.scale_up.new_nodes import NewNode, add_nodes
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo

_ONE_AT_A_TIME = 12  # after so many nodes, more of the same are added in bulk
_PODS_AT_ONCE = 1000


class Source(Protocol):
    """Supplies the nodes that a scale-up may add."""

    def options(self, cycle: CycleState, pod: PodInfo, wanted: int) -> Iterator[NewNode]:
        """Yields nodes that might take the pod, the best first. `wanted` is how many such pods are waiting."""

    def affordable(self, state: ClusterState, nodes: Sequence[NewNode]) -> list[NewNode]:
        """Returns those of the nodes that can be added together without passing a limit."""


class ScaleUp(NamedTuple):
    """Holds the nodes that were added, and the pods that then did or did not get a place."""

    cycle: CycleState  # Its state is a fork that has the new nodes and the placed pods.
    nodes: list[NewNode]
    placed: Placed
    left: list[PodInfo]

    def by_pool(self) -> dict[str, int]:
        return dict(Counter(node.pool for node in self.nodes))

    @property
    def guesses(self) -> list[str]:
        """Returns what had to be assumed of the new nodes."""
        assumed = [f"that a new node passes {plugin.name}" for plugin in self.cycle.implementing(AssumedOnNewNodes)]
        return [*dict.fromkeys(guess for node in self.nodes for guess in node.guesses), *assumed]


def scale_up(cycle: CycleState, pods: Sequence[PodInfo], source: Source) -> ScaleUp:
    """Adds nodes for the pods, and stops at the first pod that no new node helps.

    The cycle's state is left as it was.
    """
    done = ScaleUp(cycle, [], {}, list(pods))
    while done.left:
        step = _in_bulk(done, source) if len(done.nodes) >= _ONE_AT_A_TIME else None
        if step is None:
            options = source.options(done.cycle, done.left[0], len(done.left))
            step = next(filter(None, (_with(done, [node]) for node in options)), None)
        if step is None:
            break
        done = step
    return done


def _in_bulk(done: ScaleUp, source: Source) -> ScaleUp | None:
    """Adds many nodes in one step, but no more than the remaining pods will fill, going by the nodes added so far."""
    wanted = len(done.left) * len(done.nodes) // len(done.placed) // 2
    nodes = source.affordable(done.cycle.state, done.nodes[:wanted])
    step = _with(done, nodes) if len(nodes) > 1 else None
    as_useful = step and (len(step.placed) - len(done.placed)) * len(done.nodes) >= len(nodes) * len(done.placed)
    return step if as_useful else None


def _with(done: ScaleUp, nodes: list[NewNode]) -> ScaleUp | None:
    state = done.cycle.state.fork()
    state.tick()
    add_nodes(state, nodes)
    cycle = CycleState(state, done.cycle.template, done.cycle.profile)
    placed = greedy(cycle, done.left[: _PODS_AT_ONCE * len(nodes)], PlacementOptions(), state.nodes.all)
    if not placed:
        return None
    return ScaleUp(cycle, done.nodes + nodes, done.placed | placed, [pod for pod in done.left if pod not in placed])
