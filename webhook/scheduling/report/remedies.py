"""Proposes edits that belong to no one plugin. Each must keep the author's intent and the workload's data."""

from collections.abc import Iterator, Sequence

from webhook.model.amounts import format_amount
from webhook.model.labels import HOSTNAME
from webhook.model.paths import Obj, count, dig, mapping, sequence, show, value_at
from webhook.model.products.add_ons import BY_TAINT
from webhook.model.sites import REQUIRED
from webhook.scheduling.admission.resource_quota import Shortage
from webhook.scheduling.controllers.autoscaler import autoscaler_of
from webhook.scheduling.controllers.ownership import TEMPLATE_HASH
from webhook.scheduling.framework.edits import Cost, Edit, changed
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.simulate.scale_up import scale_up
from webhook.scheduling.simulate.scale_up.new_nodes import LikeExistingNodes, NewNode, add_nodes
from webhook.scheduling.simulate.scale_up.pools.pool import PoolRefusal
from webhook.scheduling.simulate.scenarios.rollout import StuckUpdate
from webhook.scheduling.simulate.verdict.outcome import NEVER, Outcome
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet, union
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.requests import PODS
from webhook.scheduling.state.single_node_disks import users_of
from webhook.scheduling.state.templates import NODE_AFFINITY, TemplateInfo

_EVICTED = 3
_NODE_CRITICAL = "system-node-critical"
_KEYS_OF_ONE_POD = (
    "statefulset.kubernetes.io/",
    "apps.kubernetes.io/",
    "batch.kubernetes.io/",
    "controller-",
    "job-name",
)


def general_edits(outcome: Outcome, avoided: NodeSet = 0) -> Iterator[Edit]:
    """Yields edits to quotas, pools, nodes, priority and replicas. No node like the `avoided` ones is added."""
    if outcome.quota:
        yield raise_quota(outcome.quota)
    if outcome.shared_disk:
        yield from _share_a_node(outcome)
    if outcome.now.left and outcome.template.daemon:
        yield from _exclude_nodes(outcome)
        yield from _raise_priority(outcome)
    elif outcome.now.left:
        yield from _mend_pools(outcome, outcome.pool_refusals, len(outcome.now.left))
        if outcome.ask.details:
            yield from _add_nodes(outcome, avoided)
    yield from _fewer_replicas(outcome)


def raise_quota(shortage: Shortage, times: int = 1) -> Edit:
    """Returns an edit that raises every short line of a quota, by enough for `times` the pods that met the shortage."""
    amounts = {
        short.line: format_amount(short.line.rpartition(".")[2], short.used + short.needed * times)
        for short in (shortage, *shortage.other_lines)
    }
    hard = mapping(dig(shortage.quota, "spec", "hard")) | amounts
    raised = {**changed(shortage.quota, ("spec", "hard"), hard), "kind": "ResourceQuota"}
    lines = " and ".join(f"{line} to {amount}" for line, amount in amounts.items())
    says = f"raise {lines} in ResourceQuota {show(raised['metadata']['name'])}"
    return Edit(Cost.SETTING, says, apply=lambda state: state.put(raised))


def adding(nodes: Sequence[NewNode], zone_key: str) -> str:
    alike: dict[str, list[NewNode]] = {}
    for node in nodes:
        alike.setdefault(node.pool, []).append(node)
    parts = []
    for name, same in alike.items():
        zone = same[0].labels.get(zone_key)
        parts.append(
            f"{count(len(same), 'node') if same[1:] else 'a node'} like {name}{f' in zone {zone}' if zone else ''}"
        )
    return f"add {' and '.join(parts)}"


def moves(outcome: Outcome, reason: Reason) -> Iterator[Edit]:
    """Yields an edit that moves the pods in the way, if a controller replaces each and each has another place."""
    namespace = outcome.template.namespace

    def movable(pod: PodInfo) -> bool:
        is_replaced = pod.bound and pod.template.owner is not None and not pod.template.permanent
        return is_replaced and pod not in outcome.own and outcome.state.may_name(pod.template, namespace)

    if reason.constraint is None or not reason.only or outcome.emptied or outcome.template.daemon:
        return
    pods = sorted(set(filter(movable, reason.constraint.blockers(reason.only, movable))), key=str)
    if not 0 < len(pods) <= _EVICTED:
        return
    state, moved = outcome.now.cycle.state.without(pods), []
    for pod in pods:
        cycle = new_cycle(state, pod.template)
        node = next(cycle.feasible(pod, ~union(state.nodes.named(other.node) for other in pods)), None)
        if node is None:
            return
        moved.append(cycle.place(pod, node))

    def move(fork: ClusterState) -> None:
        for old, new in zip(pods, moved, strict=True):
            fork.delete_pod(old)
            fork.add_pod(new)

    where = ", ".join(f"{old} from {old.node} to {new.node}" for old, new in zip(pods, moved, strict=True))
    yield Edit(Cost.DISRUPT, f"move {where}", apply=move)


def rollout_edits(outcome: Outcome, stuck: StuckUpdate) -> Iterator[Edit]:
    path, template = stuck.strategy.path, outcome.template
    limits = (*path, "rollingUpdate")
    if template.daemon:
        says = "set maxSurge: 0 and maxUnavailable: 1, so that each old pod goes first"
        yield Edit(Cost.SETTING, says, ((limits, {"maxSurge": 0, "maxUnavailable": 1}),))
        return
    says = "set strategy: {type: Recreate}, which stops every pod first"
    recreate = Edit(Cost.DISRUPT, says, ((path, {"type": "Recreate"}),))
    if stuck.disk:
        yield recreate
        yield _keep_together(outcome.workload.obj, template, _lasting_labels(outcome.pods[0]))
        return
    more = stuck.strategy.unavailable + 1
    yield Edit(
        Cost.SETTING, f"set strategy.rollingUpdate.maxUnavailable: {more}", (((*limits, "maxUnavailable"), more),)
    )
    if stuck.quota:
        yield raise_quota(stuck.quota)
    own = [i for i, term in enumerate(template.terms.anti) if outcome.state.selects(term, template)]
    if keys := [(*template.term_path("podAntiAffinity", i), "matchLabelKeys") for i in own]:
        says = f"add matchLabelKeys: [{TEMPLATE_HASH}] to the anti-affinity term, so that old and new pods may meet"
        changes = tuple((at, [*sequence(value_at(outcome.workload.obj, at)), TEMPLATE_HASH]) for at in keys)
        yield Edit(Cost.SOFTEN, says, changes)
    if not stuck.has_rivals:  # Recreate would hand all of the room to such rivals.
        yield recreate


def _add_nodes(outcome: Outcome, avoided: NodeSet) -> Iterator[Edit]:
    cycle, left, nodes = outcome.now.cycle, outcome.now.left, outcome.state.nodes
    # A copy of a node that an add-on has failed to set up would be stuck in the same way.
    avoided |= union(tainted for taint, tainted in nodes.taints.items() if taint.key in BY_TAINT)
    added = scale_up(cycle, left, LikeExistingNodes(avoided))
    if not added.left:
        # Where a volume ties the pod to a zone, or its own nodes are out of service, the lack of a node is the cause.
        wanted = outcome.template.meant_nodes(nodes) & cycle.pinned(left[0])
        lost_some = outcome.template.stored and wanted & nodes.out_of_service
        is_cause = cycle.pinned(left[0]) != nodes.all or not wanted & ~nodes.out_of_service or lost_some
        says = adding(added.nodes, nodes.zone_key)
        yield Edit(
            Cost.SETTING if is_cause else Cost.ADD_NODES, says, apply=lambda state: add_nodes(state, added.nodes)
        )


def _mend_pools(outcome: Outcome, refusals: Sequence[PoolRefusal], pods: int) -> Iterator[Edit]:
    for pool, _, resource, fix in refusals:
        if resource:
            fix = pool.raised_limit(outcome.now.cycle.state, resource, outcome.template.requests, pods)
        if fix:
            yield Edit(Cost.SETTING, fix.says, apply=fix.apply, scales_up=True)


def _fewer_replicas(outcome: Outcome) -> Iterator[Edit]:
    """Yields an edit that lowers the replicas to those that fit.

    It yields none if they hold data, if the count is not the manifest's, or while their nodes are out of service.
    """
    workload, template, nodes = outcome.workload, outcome.template, outcome.state.nodes
    if not 0 < outcome.placeable < outcome.replicas or not workload.count_field or workload.scale is not None:
        return
    if template.has_mounts or workload.has_named_pods or template.meant_nodes(nodes) & nodes.out_of_service:
        return
    if autoscaler_of(outcome.state, workload) is None:
        says = f"set {workload.count_path[-1]}: {outcome.placeable}"
        yield Edit(Cost.RESIZE, says, ((workload.count_path, outcome.placeable),))


def _exclude_nodes(outcome: Outcome) -> Iterator[Edit]:
    """Yields an edit that keeps a DaemonSet off nodes that can never take its pod, such as serverless ones."""
    nodes, template = outcome.state.nodes, outcome.template
    failing = union(nodes.named(pod.only_node) for pod in outcome.deciding.left)
    if outcome.verdict != NEVER and any(node.capacity(PODS) > 1000 for node in nodes.each(failing)):
        return
    served = union(nodes.named(pod.only_node) for pod in outcome.pods) & ~failing
    first = nodes.first(failing)
    marks = [
        (key, value)
        for key, value in first.labels.items()
        if key not in (HOSTNAME, nodes.zone_key) and (alike := nodes.labels[key][value]) & failing == failing
        if not alike & served and value != first.name
    ]
    if not served or not marks:
        return
    tainted = {taint.key for taint in nodes.taints_on(first)}
    key, value = min(marks, key=lambda mark: (mark[0] not in tainted, "type" not in mark[0], mark))
    at, excluded = (
        (*template.path, *NODE_AFFINITY, "nodeSelectorTerms"),
        {"key": key, "operator": "NotIn", "values": [value]},
    )
    terms = [
        {**mapping(term), "matchExpressions": [*sequence(dig(term, "matchExpressions")), excluded]}
        for term in sequence(value_at(outcome.workload.obj, at)) or [{}]
    ]
    says = f"exclude {nodes.listed(failing)} with the required node affinity {key} NotIn [{value}]"
    yield Edit(Cost.SETTING, says, ((at, terms),))


def _raise_priority(outcome: Outcome) -> Iterator[Edit]:
    """Yields an edit that lets a DaemonSet preempt. Its pod has only one node, while the others can go elsewhere."""
    state, template = outcome.state, outcome.template
    in_the_way = [
        pod for left in outcome.now.left for pod in state.pods.on(left.only_node) if not pod.template.permanent
    ]
    if outcome.verdict == NEVER or not in_the_way or template.spec.get("priorityClassName") == _NODE_CRITICAL:
        return
    highest = max(template.priority, *(pod.template.priority for pod in in_the_way))
    above = {
        obj["metadata"]["name"]: obj["value"]
        for obj in state.objects("PriorityClass")
        if type(obj.get("value")) is int and highest < obj["value"] <= 10**9 and obj.get("preemptionPolicy") != "Never"
    }
    name = min(above, key=above.__getitem__, default=_NODE_CRITICAL)
    says = f"raise its priority with priorityClassName: {name}, so that its pod preempts another on a full node"
    yield Edit(Cost.SETTING, says, (((*template.path, "priorityClassName"), name),), preempts=True)


def _share_a_node(outcome: Outcome) -> Iterator[Edit]:
    assert outcome.shared_disk
    users = sorted(users_of(outcome.start, outcome.shared_disk), key=str) or outcome.pods
    if labels := _lasting_labels(users[0]):
        yield _keep_together(outcome.workload.obj, outcome.template, labels)


def _keep_together(manifest: Obj, template: TemplateInfo, labels: dict[str, str]) -> Edit:
    """Returns an edit that requires the pod to share a node with the pods that have these labels."""
    path = (*template.path, "affinity", "podAffinity", REQUIRED)
    terms = [*sequence(value_at(manifest, path)), {"labelSelector": {"matchLabels": labels}, "topologyKey": HOSTNAME}]
    wanted = ", ".join(f"{key}={value}" for key, value in labels.items())
    return Edit(
        Cost.SOFTEN, f"add required podAffinity to {wanted} over {HOSTNAME}, to share its node", ((path, terms),)
    )


def _lasting_labels(pod: PodInfo) -> dict[str, str]:
    """Returns a pod's labels without those that a controller gives to one pod or one revision."""
    labels = pod.template.labels.items()
    return {key: value for key, value in labels if key != TEMPLATE_HASH and not key.startswith(_KEYS_OF_ONE_POD)}
