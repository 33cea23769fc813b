"""A quick proof that running pods could be replaced, which does not place each of their successors.

The argument. A successor that asks for what its pod has can take that pod's place, so the pod stands in for it. Only
the pods whose nodes have gone or no longer suit them are taken away, and get successors elsewhere. If every filter then
says that the replicas could have come to be where they are, that is a placement for all of them.
"""

from collections.abc import Sequence

from webhook.scheduling.placement.greedy import PlacementOptions, greedy
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo


def fits_much_as_it_runs(state: ClusterState, pods: Sequence[PodInfo], successor: TemplateInfo) -> bool:
    """For stored pods of one template. False proves nothing, and quotas are left out. Raises Refused."""
    if not _stands_in(pods[0].template, successor) or not _only_filters_decide(state, successor):
        return False
    cycle, nodes = new_cycle(state.fork(), successor), state.nodes.by_name
    staying, moving, present = [], [], state.pods.of(pods[0].template)
    for pod in pods:
        if pod not in present or pod.node not in nodes:
            moving.append(PodInfo(pod.name, successor))
        elif nodes[pod.node].bit & cycle.eligible:
            staying.append(nodes[pod.node])
        else:
            cycle.remove_pod(pod)
            moving.append(PodInfo(pod.name, successor))
    moved = greedy(cycle, moving, PlacementOptions(), state.nodes.all).values()
    return len(moved) == len(moving) and cycle.allows([*staying, *(nodes[pod.node] for pod in moved)])


def _stands_in(old: TemplateInfo, new: TemplateInfo) -> bool:
    return (old.requests, old.labels, old.terms.anti) == (new.requests, new.labels, new.terms.anti)


def _only_filters_decide(state: ClusterState, template: TemplateInfo) -> bool:
    """A verdict also asks whether pods can start and be scored, and lets them go ahead of Pending ones."""
    if template.daemon or template.has_mounts or template.spec.get("runtimeClassName"):
        return False
    can_be_scored = all(term.parsable for term, _ in template.preferred_node_terms)
    return can_be_scored and all(pod.template.priority >= template.priority for pod in state.assumed)
