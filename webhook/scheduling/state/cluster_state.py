"""The one type through which every what-if is asked."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, TypeVar

from webhook.model.cluster import Key, key_of
from webhook.model.labels import NAMESPACE_NAME
from webhook.model.paths import Obj, dig, mapping
from webhook.model.selectors import Labels, matches
from webhook.policy.scheduling import SchedulingPolicy, Taint
from webhook.scheduling.errors import OutOfTime, StaleState
from webhook.scheduling.state.copy_on_write import CopyOnWrite, replaced_whole
from webhook.scheduling.state.free_resources import Levels
from webhook.scheduling.state.index import ClusterIndex
from webhook.scheduling.state.mounts import EPHEMERAL
from webhook.scheduling.state.nodes import UNSCHEDULABLE, NodeInfo, NodeSet, taints_of
from webhook.scheduling.state.pods import PodIndex, PodInfo
from webhook.scheduling.state.templates import TemplateInfo
from webhook.scheduling.state.terms import PodTerm

T = TypeVar("T")

_CLAIM = "PersistentVolumeClaim"
_FORKED = ("_pods", "permanent_pods", "storage", "plugin_data", "_put", "_bound", "_taken", "_made_claims", "_deleted")


class ClusterState:
    """A cluster as it might be: the index, and the changes that have been made to this state and its ancestors.

    To try something, `fork` and change the fork. To revert, drop it. A fork costs some microseconds whatever the size
    of the cluster, and parent and fork may both go on changing. None of them writes to the index, and one that is used
    after the index has changed raises StaleState.
    """

    def __init__(
        self, index: ClusterIndex, policy: SchedulingPolicy, expired: Callable[[], bool] | None = None
    ) -> None:
        self.index, self.policy, self._expired = index, policy, expired
        self.cluster, self.features = index.cluster, index.features
        self.nodes = index.nodes
        self._generation, self.lowest_priority = index.generation, index.lowest_priority
        self._pods, self.permanent_pods = index.pods.fork(), index.permanent_pods.fork()
        self.storage = index.storage.fork()
        self.more_may_come = False  # a claim or a partner that is missing may be next in the same `kubectl apply`
        # What is said of a workload may be read by someone who sees only its namespace.
        self.known_missing: frozenset[tuple[str, str]] = frozenset()  # classes that are not expected even so
        self.hides_other_namespaces = policy.hides_other_namespaces
        self.before_emptying: ClusterState | None = None  # set where the pods that can leave have left
        self.partner_nodes: NodeSet = 0  # where to assume a pod that meets required affinity, and takes no room
        self.assumed: Sequence[PodInfo] = ()  # Pending pods that have been given the node that they are about to get
        # Objects that were put or removed, by kind and key; the volume that each claim took, and the other way round.
        self._put: CopyOnWrite[str, dict[Key, Obj | None]] = CopyOnWrite(dict).fork()
        self._bound: CopyOnWrite[Key, str | None] = CopyOnWrite(replaced_whole).fork()
        self._taken: CopyOnWrite[str, Key | None] = CopyOnWrite(replaced_whole).fork()
        self._made_claims: CopyOnWrite[Key, Obj | None] = CopyOnWrite(replaced_whole).fork()
        self._deleted: CopyOnWrite[str, set[PodInfo]] = CopyOnWrite(set).fork()  # pods with volumes, by node
        # For plugins, under keys of their own. A value is replaced whole, and never changed in place.
        self.plugin_data: CopyOnWrite[Hashable, Any] = CopyOnWrite(replaced_whole).fork()
        self._free = index.free.for_new_state(index.nodes, index.pods)
        self._changed_for_good: NodeSet = 0  # nodes that differ from the index's even when emptied
        self._memo: dict[Hashable, Any] = {}
        self._lasting_memo: dict[Hashable, Any] = {}

    @property
    def pods(self) -> PodIndex:
        if self._generation != self.index.generation:
            raise StaleState("the cluster has changed since this state was made")
        return self._pods

    @property
    def new_nodes(self) -> NodeSet:
        """The nodes that what-ifs have added."""
        return self.nodes.all >> self.index.nodes.slots << self.index.nodes.slots

    def fork(self) -> "ClusterState":
        other = object.__new__(ClusterState)
        other.__dict__.update(self.__dict__)
        other._free = self._free.fork(self.nodes, self.pods)
        for name in _FORKED:
            setattr(other, name, getattr(self, name).fork())
        return other

    def emptied(self) -> "ClusterState":
        """A fork with only the pods that never leave their node, and with no volume attached or taken."""
        other = self.fork()
        other.before_emptying, other.assumed = self, ()
        other._free = self.index.free_when_emptied.for_new_state(self.index.nodes, self.index.permanent_pods)
        other._free.changed |= self._changed_for_good
        other._pods = self.permanent_pods.fork()
        other._bound, other._taken = CopyOnWrite(replaced_whole).fork(), CopyOnWrite(replaced_whole).fork()
        return other

    def tick(self) -> None:
        """Long loops call this now and then."""
        if self._expired is not None and self._expired():
            raise OutOfTime

    def memo(self, key: Hashable, make: Callable[[], T], *, lasting: bool = False) -> T:
        """For what depends on objects and on the nodes' labels, but not on pods, taints or cordons. Forks share it.

        What is `lasting` does not depend on which nodes have been added or removed either.
        """
        memo = self._lasting_memo if lasting else self._memo
        if key not in memo:
            memo[key] = make()
        found: T = memo[key]
        return found

    # Pods

    def add_pod(self, pod: PodInfo) -> None:
        self.pods.add(pod)
        self.lowest_priority = min(self.lowest_priority, pod.template.priority)
        if pod.template.permanent:
            self.permanent_pods.add(pod)
            self._changed_for_good |= self.nodes.named(pod.node)
        self._free.changed |= self.nodes.named(pod.node)
        for mount in pod.mounts:
            if mount.claim_template is not None and not pod.obj:
                self._made_claims[pod.template.namespace, mount.claim(pod.name)] = mount.claim_template
        for claim, volume in pod.bindings.items():
            self.bind(claim, volume)

    def remove_pod(self, pod: PodInfo) -> None:
        """As the scheduler takes a pod away to see what would fit: its disks stay attached."""
        self.pods.remove(pod)
        if pod.template.permanent:
            self.permanent_pods.remove(pod)
            self._changed_for_good |= self.nodes.named(pod.node)
        self._free.changed |= self.nodes.named(pod.node)
        for mount in pod.mounts:
            if mount.source == EPHEMERAL and pod.node:
                self.unbind((pod.template.namespace, mount.claim(pod.name)))

    def delete_pod(self, pod: PodInfo) -> None:
        """The pod is gone, and its disks have been detached."""
        self.remove_pod(pod)
        if pod.mounts and pod.node:
            self._deleted[pod.node].add(pod)

    def without(self, pods: Iterable[PodInfo]) -> "ClusterState":
        """Returns a fork from which these pods are gone."""
        fork = self.fork()
        for pod in pods:
            fork.delete_pod(pod)
        return fork

    def deleted_from(self, node: str) -> Iterable[PodInfo]:
        return self._deleted.read(node) or ()

    def free(self, node: NodeInfo, resource: str) -> int:
        return node.capacity(resource) - self.pods.usage(node.name).requested.get(resource, 0)

    def free_levels(self, resource: str) -> Levels:
        return self._free.levels(resource, self.nodes, self.pods)

    def capacities(self, resource: str) -> Levels:
        def group() -> Levels:
            levels: dict[int, NodeSet] = {}
            for node in self.nodes.by_name.values():
                levels[node.capacity(resource)] = levels.get(node.capacity(resource), 0) | node.bit
            return levels

        return self.memo(("capacities", resource), group)

    def can_preempt(self, template: TemplateInfo) -> bool:
        """Whether such a pod may preempt, and some pod may have a lower priority."""
        return template.priority > self.lowest_priority and template.may_preempt

    def may_name(self, other: TemplateInfo, namespace: str) -> bool:
        """Says whether a message about something in this namespace may name the other template's pods."""
        return not self.hides_other_namespaces or other.namespace == namespace

    def selects(self, term: PodTerm, template: TemplateInfo) -> bool:
        if term.scope is None:
            return template.namespace in term.namespaces and matches(term.selector, template.labels)
        return term.selects(template.namespace, self.namespace_labels(template.namespace), template.labels)

    def selected_templates(self, term: PodTerm) -> Iterator[TemplateInfo]:
        for count, template in enumerate(self.pods.candidates(term), 1):
            if count % 256 == 0:
                self.tick()
            if self.selects(term, template):
                yield template

    def selected(self, term: PodTerm) -> Iterator[PodInfo]:
        """The pods on known nodes that a term selects."""
        for template in self.selected_templates(term):
            yield from self.on_nodes(self.pods.of(template))

    def hosts_of(self, template: TemplateInfo) -> list[NodeInfo]:
        """Returns the node of each of the template's pods that has a known one."""
        known = self.nodes.by_name
        return [known[pod.node] for pod in self.pods.of(template) if pod.node in known]

    def on_nodes(self, pods: Iterable[PodInfo]) -> list[PodInfo]:
        known = self.nodes.by_name
        return [pod for pod in pods if pod.node in known]

    # Nodes

    def cordon(self, nodes: NodeSet) -> None:
        self.taint(nodes, UNSCHEDULABLE)
        self.nodes.cordoned |= nodes

    def uncordon(self, nodes: NodeSet) -> None:
        self.nodes = self.nodes.copy(labels=False)
        self.nodes.untaint(nodes, UNSCHEDULABLE)
        self.nodes.cordoned &= ~nodes

    def taint(self, nodes: NodeSet, taint: Taint) -> None:
        self.nodes = self.nodes.copy(labels=False)
        self.nodes.taint(nodes, taint)

    def add_nodes(self, objects: Iterable[Obj]) -> list[NodeInfo]:
        self.nodes, self._memo = self.nodes.copy(labels=True), {}
        added = [self.nodes.add(obj) for obj in objects]
        for node in added:
            self._free.changed |= node.bit
            self._changed_for_good |= node.bit
        return added

    def replace_node(self, obj: Obj) -> None:
        """Gives a node other labels, taints or room. It keeps its pods, and its bit in every set."""
        self.nodes, self._memo, self._lasting_memo = self.nodes.copy(labels=True), {}, {}
        old = self.nodes.by_name[obj["metadata"]["name"]]
        # What a what-if has done to the node stays, unless the object itself changes that.
        added = set(self.nodes.taints_on(old)) - set(taints_of(dig(old.obj, "spec", "taints")))
        self.nodes.remove(old)
        node = self.nodes.add(obj)
        for taint in added:
            self.nodes.taint(node.bit, taint)
        self.nodes.cordoned |= node.bit if UNSCHEDULABLE in added else 0
        self._free.changed |= node.bit
        self._changed_for_good |= node.bit

    def remove_nodes(self, nodes: NodeSet) -> None:
        """Their pods go with them."""
        self.nodes, self._memo = self.nodes.copy(labels=True), {}
        self._free.changed |= nodes
        self._changed_for_good |= nodes
        for node in list(self.nodes.each(nodes)):
            for pod in list(self.pods.on(node.name)):
                self.remove_pod(pod)
            self.nodes.remove(node)

    # Other objects

    def put(self, obj: Obj) -> None:
        """Adds or replaces an object of any kind but Node and Pod."""
        self.replace(obj["kind"], key_of(obj), obj)

    def replace(self, kind: str, key: Key, obj: Obj | None) -> None:
        """With None, the object is removed."""
        self._put[kind][key], self._memo, self._lasting_memo = obj, {}, {}
        if kind == "PersistentVolume":
            self.storage.put_volume(key[1], obj)
        elif kind == "CSINode":
            self.storage.put_csi_node(key[1], obj)

    def get(self, kind: str, name: str, namespace: str = "") -> Obj | None:
        put = self._put.read(kind)
        return put[namespace, name] if put and (namespace, name) in put else self.cluster.get(kind, name, namespace)

    def objects(self, kind: str, namespace: str = "") -> list[Obj]:
        """Returns them in the order of their names. For a kind that has namespaces, it returns those of one."""

        def merge() -> list[Obj]:
            put = {key: obj for key, obj in (self._put.read(kind) or {}).items() if key[0] == namespace}
            objects = {**self.cluster.in_namespace(kind, namespace), **put}
            return [obj for key in sorted(objects) if (obj := objects[key]) is not None]

        return self.memo((kind, namespace), merge, lasting=True)

    @property
    def has_put_objects(self) -> bool:
        return bool(self._put.entries()) or self.nodes is not self.index.nodes

    def namespaces_of(self, kind: str) -> set[str]:
        """Returns the namespaces that have had objects of this kind."""
        return {namespace for namespace, _ in (*self.cluster.objects(kind), *(self._put.read(kind) or ()))}

    def was_put(self, kind: str, key: Key) -> bool:
        return key in (self._put.read(kind) or ())

    def listed(self, kind: str, namespace: str = "") -> bool:
        """Whether an object that is not found does not exist."""
        return self.cluster.knows(kind, namespace)

    def complete(self, kind: str, namespace: str = "") -> bool:
        """Whether an object that is not found will also be missing when the pods come."""
        return self.listed(kind, namespace) and not self.more_may_come

    def lacks_class(self, kind: str, name: str) -> bool:
        """Says whether a class that is not found will also be missing when the pods come."""
        return self.complete(kind) or (kind, name) in self.known_missing

    def namespace_labels(self, name: str) -> Labels:
        def read() -> Labels:
            return {**mapping(dig(self.get("Namespace", name), "metadata", "labels")), NAMESPACE_NAME: name}

        return self.memo(("labels of", name), read, lasting=True)

    # Claims

    def claim(self, key: Key) -> Obj | None:
        """A stored one, or else the template from which a controller makes it for a pod that was added."""
        return self.get(_CLAIM, key[1], key[0]) or self._made_claims.read(key)

    def made_claims(self, namespace: str) -> list[Obj]:
        """The templates of those that controllers would have to make."""
        made = self._made_claims.entries().items()
        return [
            claim for (space, name), claim in made if claim and space == namespace and not self.get(_CLAIM, name, space)
        ]

    def bind(self, claim: Key, volume: str) -> None:
        self._bound[claim], self._taken[volume] = volume, claim

    def unbind(self, claim: Key) -> None:
        if volume := self._bound.read(claim):
            self._bound[claim] = self._taken[volume] = None

    def volume_taken_by(self, claim: Key) -> str | None:
        """The free volume that a claim has taken in this what-if."""
        return self._bound.read(claim)

    def is_taken(self, volume: str) -> bool:
        return self._taken.read(volume) is not None
