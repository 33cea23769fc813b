"""Collects every node pool that an autoscaler can grow."""

from collections.abc import Iterator

from webhook.scheduling.simulate.scale_up.pools.described import DescribedPool
from webhook.scheduling.simulate.scale_up.pools.karpenter_objects import karpenter_pools
from webhook.scheduling.simulate.scale_up.pools.node_groups import node_groups
from webhook.scheduling.simulate.scale_up.pools.node_labels import normalised, zone_ids_of
from webhook.scheduling.simulate.scale_up.pools.node_types import NodeType, types_of
from webhook.scheduling.simulate.scale_up.pools.pool import NODES, Pool
from webhook.scheduling.simulate.scale_up.pools.unlisted import unlisted_pools
from webhook.scheduling.state.cluster_state import ClusterState


def pools_of(state: ClusterState) -> list[Pool]:
    """Returns the cluster's node pools in the order in which they are tried."""

    def read() -> list[Pool]:
        return [*_declared(state), *karpenter_pools(state), *node_groups(state), *unlisted_pools(state)]

    return state.memo("pools", read, lasting=True)


def _declared(state: ClusterState) -> Iterator[Pool]:
    nodes = state.index.nodes
    for pool in state.policy.node_pools:
        selector = normalised(pool.labels)
        yield DescribedPool(
            name=pool.name,
            labels=selector,
            taints=pool.taints,
            types=[NodeType(allocatable=dict(pool.allocatable))] if pool.allocatable else types_of(nodes, selector),
            zone_ids=zone_ids_of(nodes),
            limits={NODES: pool.max_nodes * 1000},
            stays_in_region=False,
        )
