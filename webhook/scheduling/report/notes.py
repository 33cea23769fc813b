"""Words the notes on a workload, and on what a snapshot leaves open for all workloads."""

from collections.abc import Iterator

from webhook.model.owners import controller_of
from webhook.model.paths import count, listed, show
from webhook.scheduling.admission import resource_quota
from webhook.scheduling.controllers.custom.group import Group
from webhook.scheduling.controllers.job import Job
from webhook.scheduling.controllers.pod import Pod
from webhook.scheduling.controllers.workload import NEXT
from webhook.scheduling.framework.constraints import Explains
from webhook.scheduling.placement import place_all
from webhook.scheduling.placement.greedy import PlacementOptions
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.simulate import budgets
from webhook.scheduling.simulate.scale_up.pools.unlisted import may_hide_an_autoscaler
from webhook.scheduling.simulate.scenarios.rollout import MAY_HANG
from webhook.scheduling.simulate.verdict.outcome import (
    BLOCKED,
    FITS,
    NEVER,
    NO_ROOM,
    SCALE_UP,
    THESE_NODES,
    UNKNOWN,
    Outcome,
)
from webhook.scheduling.simulate.work import Certainty
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.spreads import spreads_of


def notes_on(outcome: Outcome, first_rollout: str) -> Iterator[str]:
    workload, template = outcome.workload, outcome.template
    if isinstance(workload, Pod) and any(pod.bound for pod in outcome.own) and workload.admitted:
        yield f"It is on node {template.node_name} already."
        return
    yield from _of_controller(outcome, first_rollout)
    yield from _of_second_set(outcome)
    yield from _of_cluster(outcome)
    yield from _of_preemption(outcome)
    yield from template.notes
    yield from (f"{resize[0].upper()}{resize[1:]}." for resize in template.resizes)
    for pod in outcome.pods if template.has_mounts else outcome.pods[:1]:
        for plugin in outcome.now.cycle.implementing(Explains):
            yield from plugin.notes(pod)


def assumptions(state: ClusterState) -> Iterator[str]:
    """Yields the notes that hold for every workload."""
    cluster, features = state.cluster, state.features
    if features.caveat:
        yield features.caveat
    elif features.version and not cluster.version and state.policy.kubernetes_version is None:
        yield f"The snapshot does not give the server's version, so the newest kubelet's is used: {features.version}."
    yield from cluster.gaps
    if not cluster.knows("Pod") and "Pod" not in cluster.withheld:
        yield "The snapshot lists no pods, so the nodes are taken to be empty."
    if cluster.objects("PersistentVolumeClaim") and not cluster.knows("CSINode"):
        yield "The snapshot lists no CSINodes, so attach limits are not applied."
    unseen = [kind for kind in ("ResourceQuota", "LimitRange", "PriorityClass") if not cluster.knows(kind)]
    if unseen := [kind for kind in unseen if kind not in cluster.known_namespaces]:
        yield f"The snapshot does not list these kinds, so only those in the input count: {', '.join(unseen)}."


def _of_controller(outcome: Outcome, first_rollout: str) -> Iterator[str]:
    workload, template, left = outcome.workload, outcome.template, outcome.now.left
    short, running = outcome.verdict in (NEVER, BLOCKED), sum(pod.bound for pod in outcome.own)
    if workload.ended:
        yield "It has finished."
    elif template.daemon and not outcome.pods:
        yield "No node is eligible, so it would run no pods."
    if template.stored and short and (owner := controller_of(workload.metadata)):
        yield f"A pod's placement cannot be edited: change its owner, {owner.kind}/{owner.name}, or what owns that."
    if template.bypasses_scheduler:
        yield "nodeName bypasses the scheduler: only the kubelet's checks apply, not cordons, NoSchedule or other pods."
    if running:
        yield f"It replaces its own {count(running, 'running pod')}."
    if outcome.now.searched and outcome.verdict == FITS:
        yield "Only some placements hold every replica. The scheduler takes one pod at a time, and may miss them."
    elif (
        outcome.at_risk
        and outcome.certainty == Certainty.SAMPLED
        and outcome.verdict != UNKNOWN
        and not outcome.goes_first
        and not outcome.victims
    ):
        ending = "some replica had no place" if outcome.verdict == FITS else "every replica had a place"
        yield f"In another order of events, or with other nodes chosen, {ending}."
    if short and outcome.placeable and isinstance(workload, Job):
        yield "A Job whose pods do not need each other still completes, with fewer of them at a time."
    held = outcome.pods[outcome.pods.index(left[0]) + 1 :] if left and workload.starts_in_order else []
    if short and held and not running:
        yield f"Members start in order, so this also holds back {listed([pod.name for pod in held])}."
    if short and first_rollout == MAY_HANG:
        yield (
            "This one update may still end, since its old pods count for its spread or affinity until they go. "
            "After that, a pod that is replaced may have no place."
        )
    if outcome.verdict == FITS and _spread_counts_old_pods(outcome):
        yield (
            "During an update its old pods count for the spread constraint too, so the new ones can end up outside "
            f"maxSkew. matchLabelKeys: [{workload.revision_label}] on the constraint avoids that."
        )


def _of_second_set(outcome: Outcome) -> Iterator[str]:
    workload = outcome.workload
    if outcome.verdict != FITS or not outcome.pods or not isinstance(workload, Group):
        return
    if workload.made.doubles_in_update:
        state = outcome.now.cycle.state.fork()
        template = workload.template(state, NEXT)
        second = place_all(new_cycle(state, template), workload.pods(state, template, "-next"), PlacementOptions())
        fit = f"only {len(second.placed):,} of those fit now, so it would hang" if second.left else "those fit too"
        yield f"An update starts {count(len(outcome.pods), 'new pod')} before any old one goes, and {fit}."


def _spread_counts_old_pods(outcome: Outcome) -> bool:
    template = outcome.template
    if template.daemon or outcome.replicas < 2 or not outcome.workload.rolling_update(outcome.replicas):
        return False
    own = [spread.term for spread in template.parsed(spreads_of) if outcome.state.selects(spread.term, template)]
    return any(term.selector and all(r.key != outcome.workload.revision_label for r in term.selector) for term in own)


def _of_cluster(outcome: Outcome) -> Iterator[str]:
    state, namespace = outcome.state, outcome.template.namespace
    if outcome.cause in (NO_ROOM, THESE_NODES) and may_hide_an_autoscaler(state):
        yield "The snapshot does not hold cluster-autoscaler's status. If that runs, it may add nodes."
    if outcome.cause == SCALE_UP and state.cluster.format == 1 and state.cluster.objects("NodePool"):
        yield "This snapshot is too old to hold a NodePool's limits, so none are applied."
    for kind in (resource_quota.KIND, "LimitRange"):
        if kind in state.cluster.known_namespaces and not state.listed(kind, namespace):
            yield f"The kind {kind} may not be listed in namespace {show(namespace)}, so none is applied."
    if outcome.goes_first:
        yield "The input's other pods could take its room if they are scheduled first. Apply it before them."
    ahead = [pod for pod in state.assumed if pod in outcome.start.pods]
    if ahead and outcome.verdict == BLOCKED:
        yield f"Pods that are Pending now go first: {listed([f'{pod} on {pod.node}' for pod in ahead])}."


def _of_preemption(outcome: Outcome) -> Iterator[str]:
    state, preemptions = outcome.state, outcome.preemptions
    if not outcome.victims:
        return
    if violated := sorted({"/".join(key) for preemption in preemptions for key in preemption.violated}):
        yield f"Preemption breaks PodDisruptionBudget {listed(violated)}. The scheduler avoids that only if it can."
    if any(preemption.others or preemption.among_some for preemption in preemptions):
        yield "The scheduler's choice of victims is a tie, so it may as well evict other pods of the same priority."
    elif outcome.other_victims:
        yield f"In another order of events, these were evicted: {listed(sorted(map(str, outcome.other_victims)))}."
    if rivals := {"/".join(pod.key) for pod in (*outcome.overtaken_by, *outcome.rivals)}:
        yield f"Once its victims go, it is in a race with Pending pods, so this may differ: {listed(sorted(rivals))}."
    if not all(state.listed(budgets.KIND, pod.template.namespace) for pod in outcome.victims):
        yield "The snapshot does not list the kind PodDisruptionBudget, which can change the choice of victims."
