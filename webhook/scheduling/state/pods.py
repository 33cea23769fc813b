"""Pods, indexed by node, by label, by their affinity terms and by claim."""

from collections.abc import Callable, Collection, Iterator, Mapping, MutableSet
from typing import Any

from webhook.model.cluster import Key
from webhook.model.paths import Obj, dig
from webhook.scheduling.state.copy_on_write import CopyOnWrite, add_to, copy_of_large_set, remove_from, replaced_whole
from webhook.scheduling.state.mounts import Mount
from webhook.scheduling.state.requests import Amounts
from webhook.scheduling.state.templates import TemplateInfo
from webhook.scheduling.state.terms import NO_TERMS, PodTerm

ENDED = ("Succeeded", "Failed")
_NOTHING: Any = {}  # shared by every pod that has no object or no bindings, and never changed

Templates = MutableSet[TemplateInfo]
Label = tuple[str, str]
# What a pod must have for a term to select it: a namespace and a label. None stands for any.
Anchor = tuple[str | None, Label | None]


class PodInfo:
    """One pod: stored or yet to be made, on a node or not. It never changes; placing it makes another."""

    __slots__ = ("bindings", "mounts", "name", "node", "nominated_node", "obj", "only_node", "template")

    def __init__(
        self, name: str, template: TemplateInfo, mounts: tuple[Mount, ...] = (), node: str = "", obj: Obj = _NOTHING
    ) -> None:
        self.name, self.template, self.mounts = name, template, mounts
        self.node = node  # empty while it is Pending, and once it has ended
        self.obj = obj  # empty unless it is stored
        self.only_node = ""  # the node that a DaemonSet's controller ties it to
        self.nominated_node = ""  # where it has preempted, and waits for its victims to go
        self.bindings: Mapping[Key, str] = _NOTHING  # the free volume that each of its claims took when it was placed

    def on(self, node: str, template: TemplateInfo | None = None) -> "PodInfo":
        placed = PodInfo(self.name, template or self.template, self.mounts, node, self.obj)
        placed.only_node, placed.nominated_node = self.only_node, self.nominated_node
        return placed

    @property
    def key(self) -> Key:
        return self.template.namespace, self.name

    @property
    def terminating(self) -> bool:
        return self.template.terminating

    @property
    def ended(self) -> bool:
        return self.template.ended

    @property
    def bound(self) -> bool:
        """Whether the cluster itself has it on this node, and not just a what-if."""
        return bool(self.node) and dig(self.obj, "spec", "nodeName") == self.node

    def claims(self) -> list[Key]:
        return [(self.template.namespace, claim) for mount in self.mounts if (claim := mount.claim(self.name))]

    def __str__(self) -> str:
        template = self.template
        if template.made_for and not self.obj:
            return f"a pod of {template.made_for} in {template.namespace}"
        return f"pod {template.namespace}/{self.name}"


class NodeUsage:
    """The pods on one node, and what they take. A copy shares the index's set of pods, and keeps only what differs."""

    __slots__ = ("_changes", "_indexed", "count", "mounts", "requested")

    def __init__(self, other: "NodeUsage | tuple[()]" = ()) -> None:
        self._indexed: set[PodInfo] = other._indexed if other else set()
        self._changes: dict[PodInfo, bool] | None = dict(other._changes or ()) if other else None  # is it there?
        self.requested: Amounts = other.requested.copy() if other else {}
        self.count: int = other.count if other else 0
        self.mounts: int = other.mounts if other else 0  # no fewer than the disks that they attach

    def __bool__(self) -> bool:
        return self.count > 0

    @property
    def pods(self) -> Collection[PodInfo]:
        if not self._changes:
            return self._indexed
        return self._indexed.difference(self._changes).union(pod for pod, there in self._changes.items() if there)

    def change(self, pod: PodInfo, delta: int) -> None:
        """Add it with 1, and remove it with -1."""
        if self._changes is None:
            (self._indexed.add if delta > 0 else self._indexed.remove)(pod)
        elif self._changes.pop(pod, None) is None:
            self._changes[pod] = delta > 0
        self.count += delta
        if pod.mounts:
            self.mounts += delta * len(pod.mounts)
        requested = self.requested
        for resource, amount in pod.template.requests.items():
            requested[resource] = requested.get(resource, 0) + delta * amount


_UNUSED = NodeUsage()


class PodIndex:
    """Pods are filed by template, so that a selector is matched once for all the replicas of a workload."""

    __slots__ = ("_by_anchor", "_by_claim", "_by_label", "_by_name", "_by_namespace", "_by_node", "_by_template")

    def __init__(self) -> None:
        self._by_name: CopyOnWrite[Key, PodInfo | None] = CopyOnWrite(replaced_whole)
        self._by_node: CopyOnWrite[str, NodeUsage] = CopyOnWrite(NodeUsage)
        self._by_claim: CopyOnWrite[Key, set[PodInfo]] = CopyOnWrite(set)
        self._by_template: CopyOnWrite[TemplateInfo, set[PodInfo]] = CopyOnWrite(set)
        self._by_namespace: CopyOnWrite[str, Templates] = CopyOnWrite(copy_of_large_set)
        self._by_label: CopyOnWrite[Label, Templates] = CopyOnWrite(copy_of_large_set)
        self._by_anchor: CopyOnWrite[Anchor, Templates] = CopyOnWrite(copy_of_large_set)  # by their own terms

    def fork(self) -> "PodIndex":
        other = object.__new__(PodIndex)
        for name in self.__slots__:
            setattr(other, name, getattr(self, name).fork())
        return other

    def add(self, pod: PodInfo) -> None:
        template = pod.template
        siblings = self._by_template[template]
        if not siblings:
            for index, key in self._filings(template):
                add_to(index, key, template)
        siblings.add(pod)
        if pod.obj:
            self._by_name[template.namespace, pod.name] = pod
        self._by_node[pod.node].change(pod, 1)
        if pod.mounts:
            for claim in pod.claims():
                add_to(self._by_claim, claim, pod)

    def remove(self, pod: PodInfo) -> None:
        template = pod.template
        siblings = self._by_template[template]
        siblings.remove(pod)
        if not siblings:
            self._by_template.prune(template)
            for index, key in self._filings(template):
                remove_from(index, key, template)
        if pod.obj and self._by_name.read(pod.key) is pod:  # it may have been placed before it is taken off the queue
            self._by_name[pod.key] = None
            self._by_name.prune(pod.key)
        usage = self._by_node[pod.node]
        usage.change(pod, -1)
        if not usage.count:
            self._by_node.prune(pod.node)
        if pod.mounts:
            for claim in pod.claims():
                remove_from(self._by_claim, claim, pod)

    def __contains__(self, pod: PodInfo) -> bool:
        return pod in self.of(pod.template)

    def stored(self, key: Key) -> PodInfo | None:
        return self._by_name.read(key)

    def usage(self, node: str) -> NodeUsage:
        usage = self._by_node.read(node)
        return _UNUSED if usage is None else usage

    def usages(self) -> Mapping[str, NodeUsage]:
        """For reading many at once."""
        return self._by_node.entries()

    def on(self, node: str) -> Collection[PodInfo]:
        return self.usage(node).pods

    def of(self, template: TemplateInfo) -> Collection[PodInfo]:
        return self._by_template.read(template) or ()

    def using(self, claim: Key) -> Collection[PodInfo]:
        return self._by_claim.read(claim) or ()

    def templates(self, namespace: str | None = None) -> Collection[TemplateInfo]:
        if namespace is None:
            return [template for template, pods in self._by_template.entries().items() if pods]
        return self._by_namespace.read(namespace) or ()

    def with_label(self, test: Callable[[str, str], bool]) -> Iterator[TemplateInfo]:
        """Yields a template for each of its labels whose key and value pass the test."""
        for (key, value), templates in self._by_label.entries().items():
            if test(key, value):
                yield from templates

    def candidates(self, term: PodTerm) -> list[TemplateInfo]:
        """A few more templates than the term selects, found by its rarest label or by its namespaces."""
        if term.selector is None:
            return []
        options: list[list[Collection[TemplateInfo]]] = []
        if term.scope is None:
            options.append([self.templates(namespace) for namespace in term.namespaces])
        for key, operator, values in term.selector:
            if operator == "In":
                options.append([self._by_label.read((key, value)) or () for value in set(values)])
        parts = min(options, key=lambda parts: sum(map(len, parts))) if options else [self.templates()]
        return [template for part in parts for template in part]

    def with_terms_for(self, template: TemplateInfo) -> set[TemplateInfo]:
        """Every template that has an affinity term which might select these pods."""
        found: set[TemplateInfo] = set()
        anchors = self._by_anchor.read
        for label in (None, *template.labels.items()):
            found.update(anchors((template.namespace, label)) or (), anchors((None, label)) or ())
        return found

    def _filings(self, template: TemplateInfo) -> Iterator[tuple[CopyOnWrite[Any, Templates], Any]]:
        yield self._by_namespace, template.namespace
        for label in template.labels.items():
            yield self._by_label, label
        if template.terms is not NO_TERMS:
            for anchor in {anchor for term in template.terms.every() for anchor in _anchors(term)}:
                yield self._by_anchor, anchor


def _anchors(term: PodTerm) -> list[Anchor]:
    if term.selector is None:
        return []
    listing = [r for r in term.selector if r.operator == "In"]
    labels: list[Label | None] = [(listing[-1].key, value) for value in listing[-1].values] if listing else [None]
    namespaces: Collection[str | None] = term.namespaces if term.scope is None else [None]
    return [(namespace, label) for namespace in namespaces for label in labels]
