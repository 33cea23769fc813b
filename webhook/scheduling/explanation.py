"""Everything that `berth explain` says of each workload, as values."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from webhook.model import labels
from webhook.model.cluster import Cluster
from webhook.model.paths import Obj, dig, listed, printable, sequence, show
from webhook.policy.scheduling import SchedulingPolicy
from webhook.scheduling import batch
from webhook.scheduling.account import headline, replicas_of, why, why_stuck
from webhook.scheduling.board import Board
from webhook.scheduling.faults import Refused
from webhook.scheduling.fixes import Fix, placement_fixes, rollout_fixes
from webhook.scheduling.nodes import Mask
from webhook.scheduling.pools import KARPENTER_POOL
from webhook.scheduling.reasons import Reason, reasons_for
from webhook.scheduling.residents import controller_of
from webhook.scheduling.rollout import deadlock, limits_of
from webhook.scheduling.scene import Scene
from webhook.scheduling.scores import Score, rank
from webhook.scheduling.verdict import ANY_NODE, BLOCKED, FITS, NEVER, NOT_KNOWN, UNKNOWN, Outcome, judge
from webhook.scheduling.workload import Workload

_FIXES = 3


class Zone(NamedTuple):
    name: str  # empty for nodes that have none
    nodes: int
    passing: int  # for one new pod
    placed: int
    obstacle: int | None  # the reason, by position, that removes the most of its nodes


class Explanation(NamedTuple):
    position: int  # in the input
    workload: Workload
    verdict: str
    cause: str
    headline: str
    replicas: int
    placeable: int = 0
    ranking: Sequence[Score] = ()  # the nodes for one new pod, on the cluster as it stands
    filters: Sequence[Reason] = ()  # what removes the others
    reasons: Sequence[Reason] = ()
    stuck: str = ""  # the name of the replica that the reasons are about, where replicas differ
    rollout: str = ""  # "finishes" or "deadlock"; empty where there is no such question
    fixes: Sequence[Fix] = ()
    zones: Sequence[Zone] = ()
    notes: Sequence[str] = ()


def explain(
    objects: Sequence[Obj],
    cluster: Cluster,
    policy: SchedulingPolicy,
    *,
    namespace: str = "default",
    faults: Mapping[int, Refused] | None = None,
    progress: Callable[[str], None] = lambda _: None,
) -> list[Explanation]:
    """In the order of the input. `faults` are those that the caller has found, by position."""
    progress("indexing the cluster")
    scene, workloads = batch.stage(objects, cluster, policy, namespace), batch.workloads_of(objects, namespace)
    done, standing = {}, {}
    for position, workload in workloads.items():
        progress(f"filtering nodes for {workload.title}")
        try:
            if faults and position in faults:
                raise faults[position]
            standing[position] = _one_new_pod(scene, workload)
        except Refused as fault:
            done[position] = _refused(position, workload, fault)
    for position in batch.in_order(scene, {position: workloads[position] for position in standing}):
        workload = workloads[position]
        progress(f"placing {workload.title} ({len(done) + 1:,} of {len(workloads):,})")
        try:
            outcome = judge(scene, workload, realistic=True)
            done[position] = _explained(scene, position, workload, outcome, *standing[position])
            batch.commit(scene, workload, outcome)
        except Refused as fault:
            done[position] = _refused(position, workload, fault)
    return [done[position] for position in workloads]


def _one_new_pod(scene: Scene, workload: Workload) -> tuple[list[Score], list[Reason]]:
    pod = workload.pod(scene)
    itself = workload.own(scene) if workload.kind == "Pod" else []
    filters = reasons_for(Board(scene, pod, itself), workload.next_member(scene, pod))
    mask = scene.nodes.all
    for reason in filters:
        mask &= ~reason.removes
    return rank(scene, pod, mask, itself), filters


def _refused(position: int, workload: Workload, fault: Refused) -> Explanation:
    try:
        replicas = workload.replicas()
    except Refused:
        replicas = 0
    reason = Reason("refused", fault.path, printable(fault.message))
    if workload.template.get("spec") is None:
        reason = Reason("doubt", workload.path, "there is no pod spec; if this is a patch, explain the built manifest")
        return Explanation(position, workload, UNKNOWN, NOT_KNOWN, "it is a fragment", replicas, reasons=[reason])
    words = "the API server would refuse it or its pods, so no node would help"
    return Explanation(position, workload, NEVER, ANY_NODE, words, replicas, reasons=[reason])


def _explained(
    scene: Scene, position: int, workload: Workload, outcome: Outcome, ranking: list[Score], filters: list[Reason]
) -> Explanation:
    replicas, reasons, rollout = replicas_of(workload, outcome), why(outcome), ""
    fixes: Iterator[Fix] = iter(())
    if outcome.verdict in (NEVER, BLOCKED):
        fixes = placement_fixes(scene, workload, outcome, reasons)
    elif outcome.verdict == FITS and replicas and limits_of(workload, replicas):
        stuck = deadlock(scene, workload, outcome)
        rollout = "deadlock" if stuck else "finishes"
        if stuck:
            reasons, fixes = why_stuck(stuck, replicas), rollout_fixes(scene, workload, outcome, stuck)
    left = (outcome.empty if outcome.verdict == NEVER and outcome.empty else outcome.now).left
    return Explanation(
        position,
        workload,
        outcome.verdict,
        outcome.cause,
        headline(workload, outcome),
        replicas,
        outcome.placeable,
        ranking,
        filters,
        reasons,
        left[0].name if left and workload.kind in ("StatefulSet", "DaemonSet") else "",
        rollout,
        list(islice(fixes, _FIXES)),
        _zones(scene, outcome, ranking, reasons),
        list(dict.fromkeys(map(printable, _notes(scene, workload, outcome)))),
    )


def _zones(scene: Scene, outcome: Outcome, ranking: list[Score], reasons: list[Reason]) -> list[Zone]:
    nodes = scene.nodes
    key = labels.ZONE if labels.ZONE in nodes.labels else labels.BETA_ZONE
    masks: dict[str, Mask] = dict(sorted(nodes.labels.get(key, {}).items()))
    if unlabelled := nodes.all & ~nodes.with_key(key):
        masks[""] = masks.get("", 0) | unlabelled
    passing = Counter(score.host.labels.get(key, "") for score in ranking)
    placed = Counter(r.host.labels.get(key, "") for _, r in outcome.now.placed if outcome.placeable)

    def obstacle(mask: Mask) -> int | None:
        sizes = [(reason.removes & mask).bit_count() for reason in reasons]
        return sizes.index(max(sizes)) if any(sizes) else None

    return [Zone(name, mask.bit_count(), passing[name], placed[name], obstacle(mask)) for name, mask in masks.items()]


def _notes(scene: Scene, workload: Workload, outcome: Outcome) -> Iterator[str]:
    pod, short = outcome.pod, outcome.verdict in (NEVER, BLOCKED)
    if workload.stored and pod.node_name and outcome.own:
        yield f"It is on node {pod.node_name} already."
        return
    if workload.ended:
        yield "It has finished."
    elif workload.kind == "DaemonSet" and not outcome.members:
        yield "No node is eligible, so it would run no pods."
    if workload.stored and short and (owner := controller_of(workload.metadata)):
        yield f"A pod's placement cannot be edited: make the change in what owns it, {'/'.join(owner)} or its owner."
    if short and not scene.listed("NodePool") and scene.nodes.with_key(KARPENTER_POOL):
        yield "Some nodes are Karpenter's, and the snapshot lists no NodePools. With them, new nodes would count."
    if pod.bypasses:
        yield "nodeName bypasses the scheduler: only the kubelet's checks apply, not cordons, NoSchedule or other pods."
    if outcome.own and not outcome.own[0].planned:
        yield f"It replaces its own {len(outcome.own):,} running pod{'s' * (len(outcome.own) > 1)}."
    if outcome.now.lucky and outcome.verdict == FITS:
        yield "Only some placements hold every replica. The scheduler takes one pod at a time, and may miss them."
    if outcome.verdict == BLOCKED and (pod.spec.get("priorityClassName") or pod.spec.get("priority")):
        yield "With its priority it may preempt other pods, which is not modelled."
    if short and outcome.placeable and workload.kind in ("Job", "CronJob"):
        yield "A Job whose pods do not need each other still completes, with fewer of them at a time."
    if short and workload.kind == "StatefulSet" and workload.spec.get("podManagementPolicy") != "Parallel":
        held = outcome.members[outcome.members.index(outcome.now.left[0]) + 1 :] if outcome.now.left else []
        if held and not outcome.own:
            yield f"Members start in order, so this also holds back {listed([member.name for member in held])}."
    for member in outcome.members:
        yield from member.notes
    yield from _shared_claims(scene, outcome)


def _shared_claims(scene: Scene, outcome: Outcome) -> Iterator[str]:
    for mount in outcome.pod.mounts if len(outcome.members) > 1 else ():
        claim = (
            scene.claim((outcome.pod.group.namespace, mount.name)) if mount.source == "persistentVolumeClaim" else None
        )
        if sequence(dig(claim, "spec", "accessModes")) == ["ReadWriteOnce"]:
            yield (
                f"The replicas share the ReadWriteOnce claim {show(mount.name)}. The scheduler does not mind, "
                "but those on a second node may fail to attach it."
            )
