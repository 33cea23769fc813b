"""Adds nodes that do not exist yet, with the DaemonSet pods that they would get."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.model.labels import HOSTNAME
from webhook.model.paths import Obj
from webhook.model.selectors import Labels
from webhook.policy.scheduling import Taint
from webhook.scheduling.controllers.daemonset import DaemonSet, wanted_nodes
from webhook.scheduling.errors import Refused
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.profiles import complete_new_node
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeIndex, NodeInfo, NodeSet, is_condition
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.requests import Amounts, add_amounts
from webhook.scheduling.state.templates import TemplateInfo

ORIGIN = "berthOrigin"  # the key under which a new node's object holds its NewNode
_KINDS_OF_NODE = 12


class NewNode(NamedTuple):
    """Describes a node that could be added. It gets its name when it is added."""

    pool: str  # For a copy of an existing node, this is that node's name.
    labels: Labels
    taints: Sequence[Taint]
    allocatable: Amounts
    like: NodeInfo | None = None  # The new node has this node's CSINode and size.
    guesses: tuple[str, ...] = ()  # what is assumed of it, and not known
    unlisted: int = 0  # how much it has of a resource that `allocatable` leaves out

    def obj(self, name: str) -> Obj:
        allocatable = {resource: f"{amount}m" for resource, amount in self.allocatable.items() if amount < 1 << 80}
        return {
            "metadata": {"name": name, "labels": {**self.labels, HOSTNAME: name}},
            "spec": {"taints": [taint._asdict() for taint in self.taints]},
            "status": {"allocatable": allocatable},
            ORIGIN: self,
        }


def copy_of(nodes: NodeIndex, node: NodeInfo) -> NewNode:
    """Returns a healthy, uncordoned copy of a node. A label that holds the node's own name is not copied."""
    own = (node.name, node.labels.get(HOSTNAME))
    labels = {key: value for key, value in node.labels.items() if value not in own or key == nodes.zone_key}
    taints = [taint for taint in nodes.taints_on(node) if not is_condition(taint)]
    return NewNode(node.name, labels, taints, {} if node.unlisted else node.allocatable, node, unlisted=node.unlisted)


def described_by(obj: Obj) -> NewNode:
    """Returns a node like one that a Node manifest describes. Raises Refused."""
    alone = NodeIndex()
    node = alone.add(obj)
    if node.unlisted:
        raise Refused(("status", "allocatable"), "is missing, so how much a new node holds is not known")
    return copy_of(alone, node)._replace(like=None)


def add_nodes(
    state: ClusterState, wanted: Sequence[NewNode], like_in: ClusterState | None = None, names: Sequence[str] = ()
) -> list[NodeInfo]:
    """Adds the nodes to the state, each with its DaemonSet pods, and returns them.

    If the state has lost the nodes that they copy, `like_in` is a state that still has those.
    """
    first = state.nodes.slots
    names = names or [f"new-node-{first + i}-{new.pool}" for i, new in enumerate(wanted)]
    added = state.add_nodes(new.obj(name) for new, name in zip(wanted, names, strict=True))
    for new, node in zip(wanted, added, strict=True):
        node.unlisted = new.unlisted
        complete_new_node(state, node, new.like)
        for template in daemons_for(like_in or state, new):
            state.add_pod(PodInfo(f"{template.owner and template.owner.name}-{node.name}", template, node=node.name))
    return added


def daemons_for(state: ClusterState, new: NewNode) -> list[TemplateInfo]:
    """Returns the templates of the DaemonSet and static pods that a new node would run.

    They come from the DaemonSets themselves, or else from the pods on the node that it copies.
    """
    alone = NodeIndex()
    alone.add(new.obj("new"))
    known = _daemon_sets(state)
    found = {key: template for key, template in known.items() if wanted_nodes(alone, template)}
    if new.like:
        for pod in state.permanent_pods.on(new.like.name):
            template, owner = pod.template, pod.template.owner
            key = template.namespace, owner.name if owner and template.daemon else pod.name
            if key not in known or (template.made_for and wanted_nodes(alone, template)):
                found[key] = template
    return list(found.values())


def daemons_share(state: ClusterState, new: NewNode) -> Amounts:
    share: Amounts = {}
    for template in daemons_for(state, new):
        add_amounts(share, template.requests)
    return share


def _daemon_sets(state: ClusterState) -> dict[tuple[str, str], TemplateInfo]:
    def read() -> dict[tuple[str, str], TemplateInfo]:
        found = {}
        for key, obj in state.cluster.objects("DaemonSet").items():
            try:
                found[key] = DaemonSet({"apiVersion": "apps/v1", "kind": "DaemonSet", **obj}, key[0]).template(state)
            except Refused:  # it makes no pods
                continue
        return found

    return state.memo("daemon sets", read, lasting=True)


class LikeExistingNodes:
    """Supplies copies of the nodes that the pods are meant for, apart from the `avoided` ones."""

    def __init__(self, avoided: NodeSet = 0) -> None:
        self._avoided = avoided

    def options(self, cycle: CycleState, pod: PodInfo, wanted: int) -> Iterator[NewNode]:
        state, template = cycle.state, cycle.template
        nodes, seen = state.nodes, set[NodeInfo]()
        meant = template.meant_nodes(nodes) & cycle.pinned(pod) & state.index.nodes.all & ~self._avoided
        # Those that only lack room come first, and then one of each kind from the rest.
        for part in (meant & cycle.candidates(pod), meant):
            for zone in nodes.zones().values():
                for node in _one_of_each_size(state, part & zone, template.requests):
                    if node not in seen and len(seen) < _KINDS_OF_NODE:
                        seen.add(node)
                        yield copy_of(nodes, node)

    def affordable(self, state: ClusterState, nodes: Sequence[NewNode]) -> list[NewNode]:
        return list(nodes)


def _one_of_each_size(state: ClusterState, among: NodeSet, requests: Amounts) -> Iterator[NodeInfo]:
    """Yields one node of each size that could hold the requests, with the commonest size first."""
    for resource, amount in requests.items():
        for capacity, alike in state.capacities(resource).items():
            if capacity < amount:
                among &= ~alike
    sizes = [alike & among for alike in state.capacities("cpu").values() if alike & among]
    return map(state.nodes.first, sorted(sizes, key=int.bit_count, reverse=True))
