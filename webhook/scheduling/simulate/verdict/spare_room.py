"""Proves quickly that there is nothing to say of a workload, which is true of most workloads in a large cluster.

The argument. Say that more nodes pass for a new pod than there are replicas, with the old pods where they are, and
that no pod bears on the answer for any node but its own. Then each new pod costs the others at most one node, and an
old pod that leaves costs them none. So every replica fits, this update ends, and a node is left for the next to begin.
"""

from itertools import islice

from webhook.model.labels import OS
from webhook.scheduling.admission import resource_quota
from webhook.scheduling.controllers.workload import NEXT, Workload
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.state.cluster_state import ClusterState


def has_room_to_spare(state: ClusterState, workload: Workload) -> bool:
    """Says whether the workload is sure to fit and to finish its updates. Raises Refused."""
    template, replicas = workload.template(state, NEXT), workload.replicas()
    if template.daemon or template.has_mounts or resource_quota.is_limited(state, template):
        return False
    systems = [nodes for nodes in state.nodes.labels.get(OS, {}).values() if nodes & template.meant_nodes(state.nodes)]
    if len(systems) > 1 or template.spec.get("runtimeClassName"):
        return False
    if not all(term.parsable for term, _ in template.preferred_node_terms):
        return False
    cycle, pod = new_cycle(state.fork(), template), workload.next_pod(state, template)
    nodes = list(islice(cycle.feasible(pod), replicas + 1))
    if len(nodes) <= replicas:
        return False
    cycle.place(pod, nodes[0])  # Placing one shows how the replicas bear on each other.
    return cycle.related() == set()
