"""Finds the nodes that the pools can add for a pod, and why each of the other pools cannot."""

from collections.abc import Iterator, Sequence
from itertools import islice

from webhook.model import labels
from webhook.model.selectors import Requirement
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.simulate.scale_up import ScaleUp, scale_up
from webhook.scheduling.simulate.scale_up.conceivable import ways_for
from webhook.scheduling.simulate.scale_up.new_nodes import NewNode
from webhook.scheduling.simulate.scale_up.node_pools import pools_of
from webhook.scheduling.simulate.scale_up.pools.pool import NODES, NodeRequest, Pool, PoolRefusal, capacity_of
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.requests import add_amounts

_FAILS_FILTERS = "a new node of it would not pass either"
_WAYS = 16  # At most so many ways to meet a pod's node terms are tried.
_NODES = 48  # So many of a pool's nodes are tried for a pod, and as many again that rest on a guess.


class FromPools:
    """Supplies new nodes from the cluster's pools, and none in a `lost_zone`.

    Its `refusals` are for the pod that it was last asked about.
    """

    def __init__(self, lost_zone: str = "") -> None:
        self.refusals: dict[str, PoolRefusal] = {}
        self._avoided = (Requirement(labels.ZONE, "NotIn", (lost_zone,)),) if lost_zone else ()

    def options(self, cycle: CycleState, pod: PodInfo, wanted: int) -> Iterator[NewNode]:
        self.refusals = {}
        if cycle.template.daemon or cycle.template.node_name:
            return
        guessed: list[NewNode] = []
        for pool in pools_of(cycle.state):
            cycle.state.tick()
            sure, unsure = 0, list[NewNode]()
            for node in self._of_pool(cycle, pod, pool, wanted):
                if node.guesses:
                    unsure.append(node)
                elif (sure := sure + 1) <= _NODES:
                    yield node
            guessed += sorted(unsure, key=lambda node: len(node.guesses))[:_NODES]
        # Among groups of which nothing is known, one that is named after a label that the pod selects is likeliest.
        yield from sorted(guessed, key=lambda node: (len(node.guesses), -_named_after_labels(cycle, node)))

    def affordable(self, state: ClusterState, nodes: Sequence[NewNode]) -> list[NewNode]:
        pools = {pool.name: pool for pool in pools_of(state)}
        used = {name: pools[name].used(state) for name in {node.pool for node in nodes}}
        found = []
        for node in nodes:
            size = capacity_of(node.like) if node.like else {**node.allocatable, NODES: 1000}
            if not pools[node.pool].over_limit(used[node.pool], size):
                add_amounts(used[node.pool], size)
                found.append(node)
        return found

    def _of_pool(self, cycle: CycleState, pod: PodInfo, pool: Pool, wanted: int) -> Iterator[NewNode]:
        """Yields the pool's nodes for the pod, and records one refusal.

        A reached limit is kept in preference to other refusals, since it came nearest to a node.
        """
        offered = False
        for found in self._answers(cycle, pod, pool, wanted):
            if isinstance(found, NewNode):
                offered = True
                self.refusals[pool.name] = PoolRefusal(pool, _FAILS_FILTERS)
                yield found
            elif found.limit or not (offered or (pool.name in self.refusals and self.refusals[pool.name].limit)):
                self.refusals[pool.name] = found

    def _answers(self, cycle: CycleState, pod: PodInfo, pool: Pool, wanted: int) -> Iterator[NewNode | PoolRefusal]:
        if not pool.is_meant_for(cycle.template):
            return
        if refusal := pool.refusal_of(cycle, pod):
            yield refusal
            return
        used = pool.used(cycle.state)
        for asked, named in islice(ways_for(cycle, pod), _WAYS):
            if any(r.operator == "In" for r in (*named, *(r for r in asked if r.key == labels.HOSTNAME))):
                yield PoolRefusal(pool, "the pod is tied to a node by its name")
            else:
                yield from pool.nodes_for(NodeRequest(cycle, asked + self._avoided, wanted, used))


def from_pools(
    cycle: CycleState, pods: Sequence[PodInfo], lost_zone: str = "", *, partly: bool = False
) -> tuple[ScaleUp | None, list[PoolRefusal]]:
    """Returns the scale-up that places all the pods, or with `partly` some of them, and the pools' refusals.

    Where nodes were found without a guess, no refusal matters. Those that can be lifted come first.
    """
    if not pools_of(cycle.state):
        return None, []
    source = FromPools(lost_zone)
    done = scale_up(cycle, pods, source)
    refusals = sorted(source.refusals.values(), key=lambda refusal: not (refusal.limit or refusal.fix))
    if not done.placed or (done.left and not partly):
        return None, refusals
    return done, [refusal for refusal in refusals if done.guesses and refusal.why != _FAILS_FILTERS]


def _named_after_labels(cycle: CycleState, node: NewNode) -> int:
    return sum(value in node.pool for _, requirement in cycle.template.node_selector for value in requirement.values)
