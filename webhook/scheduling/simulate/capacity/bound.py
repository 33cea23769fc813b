"""A lower bound on the sized nodes that any plan needs. It may be too low, and is never too high.

Pods that can use only some set of nodes need enough of them for each resource, for their largest pods, and for replicas
that repel each other. Sets that share no node add up.
"""

from collections import Counter
from collections.abc import Callable, Sequence
from functools import partial

from webhook.scheduling.simulate.capacity.question import CapacityQuestion, Plan
from webhook.scheduling.simulate.scale_up.new_nodes import add_nodes
from webhook.scheduling.state.claims import claims_of
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo, NodeSet, union
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo
from webhook.scheduling.state.volume_affinity import nodes_for

_MOST_SETS = 40  # that are looked at with the pods of their subsets
_LARGEST = 4  # sizes of pod that are counted


def lower_bound(question: CapacityQuestion, ended: ClusterState, plan: Plan) -> int:
    """`ended` is the state after a play of the plan, which has every pod that can be placed."""
    return _Bound(question, ended, may_add=bool(plan.add)).nodes()


class _Bound:
    def __init__(self, question: CapacityQuestion, ended: ClusterState, *, may_add: bool) -> None:
        self._question, self._ended, self._state = question, ended, question.state.fork()
        # These stand for any number of nodes. They are also in the sets of a plan that adds none, which does no harm.
        self._models = union(node.bit for node in add_nodes(self._state, question.models))
        self._sized = 0 if question.retires else question.sized
        self._others = question.state.nodes.all & ~question.sized
        self._may_add, self._usable = may_add, self._sized | self._others | self._models
        self._pods = [
            pod for template in ended.pods.templates() if not template.permanent and not template.terminating
            for pod in ended.pods.of(template) if pod.node
        ]  # fmt: skip

    def nodes(self) -> int:
        groups: dict[NodeSet, list[PodInfo]] = {}
        meant: dict[TemplateInfo, NodeSet] = {}
        for pod in self._pods:
            if pod.template not in meant:
                meant[pod.template] = pod.template.meant_nodes(self._state.nodes) & self._usable
            groups.setdefault(self._reach(pod, meant[pod.template]), []).append(pod)
        largest = sorted(groups, key=lambda nodes: -len(groups[nodes]))[:_MOST_SETS]
        needs = {nodes: self._needed(nodes, pods) for nodes, pods in groups.items() if nodes not in largest}
        for nodes in sorted({*largest, union(groups)}, key=int.bit_count):
            pods = [pod for part, pods in groups.items() if not part & ~nodes for pod in pods]
            parts = sorted((part for part in needs if not part & ~nodes), key=int.bit_count)
            needs[nodes] = max(self._needed(nodes, pods), self._sum(needs, parts), self._sum(needs, parts[::-1]))
        return max(needs[union(groups)], self._for_zones(groups))

    def _reach(self, pod: PodInfo, nodes: NodeSet) -> NodeSet:
        """A pod may stay where it is, whatever it selects."""
        own = self._state.nodes.named(pod.node) & self._usable if pod.bound else 0
        if own and (pod.template.owner is None or own & self._others):
            return own
        for use in claims_of(self._state, pod) if pod.mounts else ():
            if volume := use.volume_name and self._state.get("PersistentVolume", use.volume_name):
                nodes &= nodes_for(self._state, volume)
        return nodes | own

    def _sum(self, needs: dict[NodeSet, int], parts: list[NodeSet]) -> int:
        total = taken = 0
        for nodes in parts:
            if needs[nodes] and not nodes & taken & ~self._others:
                total, taken = total + needs[nodes], taken | nodes
        return total

    def _needed(self, nodes: NodeSet, pods: Sequence[PodInfo]) -> int:
        if not nodes & ~self._others:
            return 0
        templates, found = Counter(pod.template for pod in pods), [self._repelling(nodes, pods)]
        for resource in {resource for template in templates for resource in template.requests}:
            sizes: Counter[int] = Counter()
            for template, count in templates.items():
                sizes[template.requests.get(resource, 0)] += count
            room = partial(self._room, resource)
            found.append(self._to_hold(sum(size * count for size, count in sizes.items()), nodes, room))
            for least in filter(None, sorted(sizes, reverse=True)[:_LARGEST]):
                count = sum(count for size, count in sizes.items() if size >= least)
                found.append(self._to_hold(count, nodes, partial(self._room, resource, unit=least)))
        return max(found)

    def _room(self, resource: str, node: NodeInfo, unit: int = 1) -> int:
        """A DaemonSet that is being changed is left out, since it may shrink."""
        taken = 0 if self._changes_daemons else self._state.permanent_pods.usage(node.name).requested.get(resource, 0)
        return max(0, node.capacity(resource) - taken) // unit

    @property
    def _changes_daemons(self) -> bool:
        return any(demand.template.daemon for demand in self._question.demands.applied)

    def _to_hold(self, amount: int, nodes: NodeSet, room: Callable[[NodeInfo], int]) -> int:
        """Returns how many of the roomiest nodes it takes. Those that are not sized cost nothing."""
        each = self._state.nodes.each
        amount -= sum(map(room, each(nodes & self._others)))
        model = max(map(room, each(nodes & self._models)), default=0) if self._may_add else 0
        rooms = sorted((found for found in map(room, each(nodes & self._sized)) if found > model), reverse=True)
        for count, found in enumerate(rooms):
            if amount <= 0:
                return count
            amount -= found
        return len(rooms) + (-(-amount // model) if model and amount > 0 else 0)

    def _repelling(self, nodes: NodeSet, pods: Sequence[PodInfo]) -> int:
        """Replicas that keep each other off a node can never come to share one, though some may do so already."""
        state, groups, most = self._state, dict[object, list[PodInfo]](), 0
        for pod in pods:
            if pod.template.terms.anti:
                groups.setdefault((pod.template.namespace, pod.template.owner, pod.template.terms.anti), []).append(pod)
        for replicas in groups.values():
            templates = {pod.template for pod in replicas}
            terms = (term for term in replicas[0].template.terms.anti if not nodes & ~state.nodes.with_key(term.key))
            if any(all(state.selects(term, template) for template in templates) for term in terms):
                now = [pod.node for template in templates for pod in state.pods.of(template) if pod.node]
                most = max(most, len(replicas) - (len(now) - len(set(now))) - (nodes & self._others).bit_count())
        return most

    def _for_zones(self, groups: dict[NodeSet, list[PodInfo]]) -> int:
        """The zone with the most nodes can be lost, and pods that could run in any zone must fit on the rest."""
        usable = union(groups) & ~self._others
        zones = {zone: nodes for zone, nodes in self._state.nodes.zones().items() if nodes & usable}
        if not self._question.survives_zone or len(zones) < 2 or "" in zones:
            return 0
        free = [
            pod
            for nodes, pods in groups.items()
            for pod in pods
            if _is_free_to_move(pod) and all(self._holds(pod, nodes & zone & self._models) for zone in zones.values())
        ]
        return -(-self._needed(union(groups), free) * len(zones) // (len(zones) - 1))

    def _holds(self, pod: PodInfo, nodes: NodeSet) -> bool:
        requests = pod.template.requests.items()
        return any(all(self._room(r, node) >= n for r, n in requests) for node in self._state.nodes.each(nodes))


def _is_free_to_move(pod: PodInfo) -> bool:
    template = pod.template
    is_replaced = template.owner is not None and template.owner.kind in ("ReplicaSet", "Deployment")
    return is_replaced and not (pod.mounts or template.hard_spreads or template.terms.affinity or template.terms.anti)
