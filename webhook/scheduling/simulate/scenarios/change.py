"""A change to something other than a workload, and the running workloads that could then not replace their pods.

Kubernetes checks quotas, limits, classes and nodes only when a pod is created or scheduled. So such a change breaks
nothing at once, and the trouble shows at the next restart. `check`, admission and the monitor all ask here.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from webhook.model.cluster import Key
from webhook.model.paths import Obj, dig, mapping, sequence
from webhook.model.products.karpenter import POOL_LABEL
from webhook.scheduling.admission import resource_quota
from webhook.scheduling.controllers.ownership import WorkloadKey, key_of_workload
from webhook.scheduling.controllers.stored_pods import StoredPods
from webhook.scheduling.errors import Refused
from webhook.scheduling.framework.edits import changed
from webhook.scheduling.simulate.scale_up.new_nodes import add_nodes, described_by
from webhook.scheduling.simulate.verdict.judge import judge
from webhook.scheduling.simulate.verdict.outcome import BLOCKED, NEVER, QUOTA, Outcome
from webhook.scheduling.simulate.verdict.same_nodes import fits_much_as_it_runs
from webhook.scheduling.simulate.work import Ask, Work
from webhook.scheduling.state.claims import class_name
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.mounts import EPHEMERAL
from webhook.scheduling.state.nodes import NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo

_NAMED_BY = {"PriorityClass": "priorityClassName", "RuntimeClass": "runtimeClassName"}
_ASK = Ask(Work(0), risks=False, details=False)


class Change(NamedTuple):
    """One object that is created, updated or deleted."""

    kind: str
    key: Key
    old: Obj | None
    new: Obj | None
    before: ClusterState
    after: ClusterState
    replaced: frozenset[WorkloadKey] = frozenset()  # workloads that are applied along with it, and judged themselves
    at_admission: bool = False

    @classmethod
    def to(cls, state: ClusterState, kind: str, key: Key, old: Obj | None, new: Obj | None) -> "Change":
        """It does not matter whether `state` has the object as it was, or as it will be."""
        return cls(kind, key, old, new, _with(state, kind, key, old), _with(state, kind, key, new))

    @property
    def cordons(self) -> bool:
        was, now = (dig(node, "spec", "unschedulable") is True for node in (self.old, self.new))
        return self.old is not None and now and not was


class Harm(NamedTuple):
    """A running workload, and what its pods' successors would meet."""

    key: WorkloadKey
    successors: StoredPods
    trouble: Outcome | Refused


def harms_of(change: Change) -> Iterator[Harm]:
    """Yields each workload that could replace its pods before the change, and cannot after it."""
    before, after, seen = change.before, change.after, set(change.replaced)
    if change.cordons and change.at_admission:  # what a cordon leads to is a drain, which has a rule of its own
        if _placement_of(change.old) == _placement_of(change.new):
            return
        after = _with(before, "Node", change.key, changed(change.new or {}, ("spec", "unschedulable"), False))
    if change.kind == "NodePool":  # Karpenter replaces the nodes of a pool that has changed
        before, after = before.fork(), after.fork()
        for state in (before, after):
            state.remove_nodes(_members(change))
    # Editing a node changes nothing that a quota counts, so whatever a quota refuses now it refused before.
    is_edit = change.kind == "Node" and change.old is not None and change.new is not None and not after.new_nodes
    for template in sorted(
        _suspects(change), key=lambda template: min(pod.key for pod in change.before.pods.of(template))
    ):
        pods = sorted((pod for pod in change.before.pods.of(template) if pod.bound), key=lambda pod: pod.name)
        if not pods or (key := key_of_workload(before, pods[0])) in seen:
            continue
        successors, trouble = _replacing(after, pods, change.kind, asks_quotas=not is_edit)
        if trouble and not _replacing(before, pods, change.kind)[1]:
            seen.add(key)
            yield Harm(key, successors, trouble)


def _replacing(
    state: ClusterState, pods: list[PodInfo], kind: str, *, asks_quotas: bool = True
) -> tuple[StoredPods, Outcome | Refused | None]:
    """Returns the pods' successors, and what is sure to keep them from running."""
    state.tick()
    if pods[0].template.daemon:
        pods = [_tied_to_its_node(pod) for pod in pods[:1]]
    successors = StoredPods(state, pods, made_again=True)
    try:
        template = successors.template(state)
        shortage, is_limited = None, asks_quotas and resource_quota.is_limited(state, template)
        if is_limited:
            without = state.without(successors.own_pods(state))
            shortage = resource_quota.shortage(without, successors.pods(state, template))
        is_alike = template.requests == pods[0].template.requests
        if not shortage and is_alike and kind in ("ResourceQuota", "LimitRange", "PriorityClass"):
            return successors, None
        is_within_quota = not shortage and not (is_limited and successors.new_objects(state))
        if is_within_quota and fits_much_as_it_runs(state, pods, template):
            return successors, None
        outcome = judge(state, successors, _ASK)
    except Refused as refusal:
        return successors, refusal
    if shortage:
        return successors, outcome._replace(verdict=BLOCKED, cause=QUOTA, quota=shortage, emptied=None)
    return successors, outcome if outcome.verdict in (NEVER, BLOCKED) else None


def _placement_of(node: Obj | None) -> tuple[Obj, list[Obj]]:
    return mapping(dig(node, "metadata", "labels")), sequence(dig(node, "spec", "taints"))


def _tied_to_its_node(pod: PodInfo) -> PodInfo:
    tied = pod.on(pod.node)
    tied.only_node = pod.node
    return tied


def _with(state: ClusterState, kind: str, key: Key, obj: Obj | None) -> ClusterState:
    fork = state.fork()
    if kind != "Node":
        written = obj and {**obj, "metadata": {**obj["metadata"], "namespace": key[0]}}
        # A budget's status was counted for its old spec, or not yet at all.
        fork.replace(kind, key, {**written, "status": {}} if written and kind == "PodDisruptionBudget" else written)
        fork.known_missing |= frozenset() if obj else {(kind, key[1])}
    elif obj and key[1] in fork.nodes.by_name:
        fork.replace_node(obj)
    elif obj:
        add_nodes(fork, [described_by(obj)], names=[key[1]])
    elif key[1] in fork.nodes.by_name:
        fork.remove_nodes(fork.nodes.named(key[1]))
    return fork


def _suspects(change: Change) -> set[TemplateInfo]:
    """Returns the templates that the change can bear on. A pod with no controller is never replaced."""
    pods, (namespace, name) = change.before.pods, change.key
    found: Iterable[TemplateInfo] = ()
    if change.kind in ("ResourceQuota", "LimitRange"):
        found = pods.templates(namespace)
    elif change.kind in _NAMED_BY:
        found = (template for template in pods.templates() if template.spec.get(_NAMED_BY[change.kind]) == name)
    elif change.kind == "StorageClass":
        found = (template for template in pods.templates() if template.has_mounts and _makes_claims(change, template))
    elif change.kind in ("Node", "NodePool"):
        names = [name] if change.kind == "Node" else change.before.nodes.names(_members(change))
        on_nodes = [pod.template for node in names for pod in pods.on(node)]
        # A DaemonSet wants no pod on a node that it no longer selects.
        found = (template for template in (*on_nodes, *_spread_over_new_domain(change)) if not template.permanent)
    is_replaced = (t for t in found if t.owner and t.owner.kind != "Node" and not t.terminating and not t.ended)
    return {template for template in is_replaced if not template.made_for}


def _members(change: Change) -> NodeSet:
    return change.before.nodes.labels.get(POOL_LABEL, {}).get(change.key[1], 0)


def _makes_claims(change: Change, template: TemplateInfo) -> bool:
    pod = next(iter(change.before.pods.of(template)))
    claims = (mount.claim_template for mount in pod.mounts if mount.source == EPHEMERAL and mount.claim_template)
    return any(class_name(change.before, claim) == change.key[1] for claim in claims)


def _spread_over_new_domain(change: Change) -> list[TemplateInfo]:
    """A node that pods cannot use still makes its zone count, with no pods in it."""
    known = change.before.nodes.labels
    labels = mapping(dig(change.new, "metadata", "labels")) if change.kind == "Node" else {}
    keys = {key for key, value in labels.items() if key in known and value not in known[key]}
    return [
        template
        for template in (change.before.pods.templates() if keys else ())
        if any(
            dig(spread, "topologyKey") in keys for spread in sequence(template.spec.get("topologySpreadConstraints"))
        )
    ]
