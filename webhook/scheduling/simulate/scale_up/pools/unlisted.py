"""Models autoscalers whose pools are not listed. Whatever they might add is a guess, which makes `never` `unknown`."""

from collections.abc import Iterator
from dataclasses import dataclass

from webhook.model import labels
from webhook.model.products import cluster_autoscaler
from webhook.model.products.cluster_autoscaler import AKS_POOL, COMPUTE_CLASS, GKE_POOL
from webhook.model.products.karpenter import POOL_LABEL
from webhook.model.resources import AUTOSCALER_STATUS
from webhook.model.selectors import Requirement
from webhook.scheduling.simulate.scale_up.pools.described import DescribedPool
from webhook.scheduling.simulate.scale_up.pools.karpenter_pool import KIND
from webhook.scheduling.simulate.scale_up.pools.node_groups import EmptyGroup, NodeGroup, status_maps, unclaimed_nodes
from webhook.scheduling.simulate.scale_up.pools.node_labels import zone_ids_of
from webhook.scheduling.simulate.scale_up.pools.pool import Pool
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet
from webhook.scheduling.state.templates import TemplateInfo


@dataclass(eq=False, kw_only=True)
class _GkePools(DescribedPool):
    """Models the node pool that GKE creates to suit a pod.

    It gets a custom label only if the pod tolerates that key.
    """

    only_for: str = ""  # a label that the pod must select

    def is_meant_for(self, template: TemplateInfo) -> bool:
        required = [requirement for term in template.node_terms or () for requirement in term.expressions]
        required += [requirement for _, requirement in template.node_selector]
        return not self.only_for or any(r.key == self.only_for and not r.accepts(None) for r in required)

    def sets_label(self, key: str, template: TemplateInfo) -> bool:
        return super().sets_label(key, template) or any(toleration.key == key for toleration in template.tolerations)


@dataclass(eq=False, kw_only=True)
class _UnreadNodePool(DescribedPool):
    def sets_label(self, key: str, template: TemplateInfo) -> bool:
        return key not in cluster_autoscaler.GROUP_LABELS


def unlisted_pools(state: ClusterState) -> Iterator[Pool]:
    nodes = state.index.nodes
    groups = [group.name for found in status_maps(state) for group in cluster_autoscaler.status_of(found).groups]
    yield from _of_gke(state, groups)
    if not state.listed(KIND):
        guess = "what Karpenter can add, since the snapshot does not list the kind NodePool"
        for name in sorted(nodes.labels.get(POOL_LABEL, ())):
            if state.get(KIND, name) is None:
                own = (Requirement(POOL_LABEL, "In", (name,)),)
                yield _UnreadNodePool(name=name, labels=own, zone_ids=zone_ids_of(nodes), guesses=(guess,))
    if groups or state.policy.node_pools:  # the policy file is then the user's account of the groups
        return
    if status_maps(state) or _runs_cluster_autoscaler(state):
        guess = f"which node groups cluster-autoscaler has, since {AUTOSCALER_STATUS} was not read or lists none"
        yield EmptyGroup(name="cluster-autoscaler", zone_ids=zone_ids_of(nodes), guesses=(guess,))
    elif AUTOSCALER_STATUS in state.cluster.withheld and (managed := _managed_nodes(state)):
        guess = f"that cluster-autoscaler runs, since the ConfigMap {AUTOSCALER_STATUS} may not be read"
        yield NodeGroup(name="cluster-autoscaler", models=managed, guesses=(guess,))


def may_hide_an_autoscaler(state: ClusterState) -> bool:
    """Says whether cluster-autoscaler could run, though this dump or older snapshot shows no sign of it."""
    return (
        state.cluster.format < 3 and not state.more_may_come and bool(_managed_nodes(state)) and not status_maps(state)
    )


def _managed_nodes(state: ClusterState) -> NodeSet:
    """Returns the nodes of GKE and AKS, which run cluster-autoscaler where none of its pods can be seen."""
    nodes = state.index.nodes
    return (nodes.with_key(GKE_POOL) | nodes.with_key(AKS_POOL)) & unclaimed_nodes(nodes)


def _of_gke(state: ClusterState, groups: list[str]) -> Iterator[Pool]:
    nodes = state.index.nodes
    linux = (Requirement(labels.OS, "In", ("linux",)),)
    guesses = ("that GKE would create a node pool for this pod",)
    prefix = cluster_autoscaler.AUTO_CREATED_PREFIX
    if any(name.startswith(cluster_autoscaler.AUTOPILOT_PREFIX) for name in (*groups, *nodes.by_name)):
        yield _GkePools(name="GKE Autopilot", labels=linux, guesses=guesses)
    elif any(pool.startswith(prefix) for pool in nodes.labels.get(GKE_POOL, ())):
        yield _GkePools(name="GKE auto-provisioning", labels=linux, guesses=guesses)
    elif nodes.with_key(GKE_POOL):
        yield _GkePools(name="GKE compute class", labels=linux, guesses=guesses, only_for=COMPUTE_CLASS)


def _runs_cluster_autoscaler(state: ClusterState) -> bool:
    return any(not template.ended for template in state.index.pods.with_label(cluster_autoscaler.marks_its_pod))
