"""Collects, as values, everything that `berth explain` says of one workload."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from itertools import islice
from typing import NamedTuple

from webhook.model.paths import printable
from webhook.scheduling.controllers.pod import Pod
from webhook.scheduling.controllers.workload import NEXT, Workload
from webhook.scheduling.errors import Refused, Uncertainty
from webhook.scheduling.framework.cycle import Score, rank
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.report.fixes import Fix, checked, placement_fixes, refusal_fixes, rollout_fixes
from webhook.scheduling.report.maxima import AtMaximum, at_maximum
from webhook.scheduling.report.notes import notes_on
from webhook.scheduling.report.operating_systems import mixed_systems
from webhook.scheduling.report.reasons import Reason, as_values, reasons_for
from webhook.scheduling.report.stuck_now import why_stuck_now
from webhook.scheduling.report.summary import headline, why, why_stuck
from webhook.scheduling.simulate.scenarios.rollout import (
    FINISHES,
    MAY_HANG,
    despite_shortfall,
    rollout_of,
    update_behind,
)
from webhook.scheduling.simulate.verdict.outcome import (
    ANY_NODE,
    BLOCKED,
    FITS,
    NEVER,
    NOT_KNOWN,
    QUOTA,
    UNKNOWN,
    Outcome,
)
from webhook.scheduling.simulate.work import Ask, Certainty, least_sure
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet
from webhook.scheduling.state.pods import PodInfo

FIXES = 3


class Zone(NamedTuple):
    """Holds one row of the table of zones."""

    name: str  # empty for nodes that have none
    nodes: int
    passing: int  # So many nodes pass for one new pod.
    placed: int
    obstacle: int | None  # the reason, by position, that removes the most of its nodes


class Diagnosis(NamedTuple):
    """Says what is wrong with a workload, if anything, and what would mend it."""

    reasons: list[Reason]
    fixes: Iterator[Fix]  # each is tried as it is asked for
    rollout: str = ""  # empty where there is no such question
    certainty: Certainty = Certainty.PROVEN  # This is how sure the rollout's result is.
    is_later: bool = False  # the update that applies the manifest ends, and the rollout is the one after it


class Explanation(NamedTuple):
    """Holds a verdict with its reasons and fixes, and no fork of the state."""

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
    rollout: str = ""
    fixes: Sequence[Fix] = ()
    zones: Sequence[Zone] = ()
    notes: Sequence[str] = ()
    victims: Sequence[PodInfo] = ()
    autoscaler: AtMaximum | None = None
    scale_up: Mapping[str, int] = {}  # nodes, by pool
    certainty: Certainty = Certainty.PROVEN
    at_risk: bool = False  # in another order of events, the verdict or the rollout ended otherwise
    other_victims: Sequence[PodInfo] = ()  # The scheduler may choose these instead.
    # This covers only the update that applies the manifest, while `rollout` covers the next one too.
    first_rollout: str = ""


def diagnose(outcome: Outcome) -> Diagnosis:
    """Returns the reasons and fixes for an outcome, and the result of its rollout. Raises Refused."""
    if outcome.verdict == FITS:
        if not outcome.replicas or not outcome.workload.rolling_update(outcome.replicas):
            return Diagnosis([], iter(()))
        certainty, stuck = rollout_of(outcome)
        if stuck is None:
            return Diagnosis([], iter(()), FINISHES, certainty)
        reasons = why_stuck(stuck, outcome.replicas)
        return Diagnosis(reasons, rollout_fixes(outcome, stuck), stuck.result, certainty, stuck.later)
    short = outcome.verdict in (NEVER, BLOCKED)
    if short and outcome.template.stored and (behind := update_behind(outcome)):
        deployment, stuck = behind
        return Diagnosis(why_stuck(stuck, deployment.replicas), rollout_fixes(deployment, stuck), stuck.result)
    reasons = why(outcome)
    return Diagnosis(reasons, placement_fixes(outcome, reasons) if short or outcome.shared_disk else iter(()))


def explain_outcome(standing: ClusterState, position: int, outcome: Outcome) -> Explanation:
    """Builds the explanation of an outcome.

    `standing` is the cluster without the input's other pods. Raises Refused.
    """
    workload, left = outcome.workload, outcome.deciding.left
    stuck_now = why_stuck_now(outcome) if outcome.verdict == FITS else ""
    if stuck_now and workload.is_stored(outcome.state) and not standing.has_put_objects and not outcome.victims:
        outcome, stuck_now = outcome.unknown(Uncertainty(workload.path, stuck_now)), ""
    ranking, filters = _one_new_pod(standing, workload)
    reasons, fixes, rollout, certainty, is_later = diagnose(outcome)
    first_rollout = FINISHES if is_later else rollout or despite_shortfall(outcome)
    if mixed := mixed_systems(outcome) if outcome.verdict == FITS else None:
        reasons, fixes = [*reasons, mixed[0]], fixes if reasons else checked(outcome, mixed[1])
    notes = [*notes_on(outcome, first_rollout), *[f"It is stuck now: {stuck_now}."] * bool(stuck_now)]
    victims = {pod.key for pod in outcome.victims}
    others = [*outcome.other_victims, *(pod for preemption in outcome.preemptions for pod in preemption.others)]
    return Explanation(
        position,
        workload,
        outcome.verdict,
        outcome.cause,
        headline(outcome) + ", but one may get a node of another operating system" * bool(mixed),
        outcome.replicas,
        outcome.placeable,
        ranking,
        as_values(filters),
        as_values(reasons),
        left[0].name if left and workload.has_named_pods else "",
        rollout,
        list(islice(fixes, FIXES)),
        _zones(outcome, ranking, reasons),
        list(dict.fromkeys(map(printable, notes))),
        outcome.victims,
        at_maximum(outcome),
        outcome.scale_up.by_pool() if outcome.scale_up else {},
        least_sure(outcome.certainty, certainty, Certainty.SAMPLED if mixed else Certainty.PROVEN),
        outcome.at_risk or rollout == MAY_HANG or bool(mixed),
        list({pod.key: pod for pod in others if pod.key not in victims}.values()),
        first_rollout,
    )


def explain_refusal(state: ClusterState, position: int, workload: Workload, fault: Refused, ask: Ask) -> Explanation:
    try:
        replicas = workload.replicas()
    except Refused:
        replicas = 0
    if workload.pod_spec is None:
        reason = Reason(
            "uncertainty", workload.path, "there is no pod spec; if this is a patch, explain the built manifest"
        )
        return Explanation(
            position,
            workload,
            UNKNOWN,
            NOT_KNOWN,
            "it is a fragment",
            replicas,
            reasons=[reason],
            certainty=Certainty.UNEXAMINED,
        )
    return Explanation(
        position,
        workload,
        NEVER,
        QUOTA if fault.quota else ANY_NODE,
        "the API server would refuse it or its pods, so no node would help",
        replicas,
        reasons=[Reason("refused", fault.path, printable(fault.message))],
        fixes=list(islice(refusal_fixes(state, workload, fault, ask), FIXES)),
    )


def with_limit(explanation: Explanation, beyond: Outcome) -> Explanation:
    """Adds to the explanation of the most replicas that fit what stops one more. `beyond` is the outcome for more."""
    if explanation.verdict != FITS or beyond.verdict == FITS:
        return explanation
    reasons = why(beyond)
    return explanation._replace(
        headline=f"at most {explanation.placeable:,} fit without preempting",
        reasons=as_values(reasons),
        stuck="one more",
        rollout="",
        fixes=(),
        zones=_zones(beyond, list(explanation.ranking), reasons),
    )


def _one_new_pod(state: ClusterState, workload: Workload) -> tuple[list[Score], list[Reason]]:
    template = workload.template(state, NEXT)
    itself = workload.own_pods(state) if isinstance(workload, Pod) else []
    behind = (pod for pod in state.assumed if pod.template.priority < template.priority and pod not in itself)
    state = state.without([*itself, *behind])
    cycle = new_cycle(state, template)
    filters, passing = reasons_for(cycle, workload.next_pod(state, template)), state.nodes.all
    for reason in filters:
        passing &= ~reason.removes
    return rank(state, template, cycle.profile, passing), filters


def _zones(outcome: Outcome, ranking: list[Score], reasons: list[Reason]) -> list[Zone]:
    nodes = outcome.state.nodes
    key = nodes.zone_key
    passing = Counter(score.node.labels.get(key, "") for score in ranking)
    running = list(outcome.now.placed.values())[: outcome.placeable]
    placed = Counter(nodes.by_name[pod.node].labels.get(key, "") for pod in running)

    def obstacle(zone: NodeSet) -> int | None:
        sizes = [0 if reason.aside else (reason.removes & zone).bit_count() for reason in reasons]
        return sizes.index(max(sizes)) if any(sizes) else None

    zones = nodes.zones().items()
    return [Zone(name, zone.bit_count(), passing[name], placed[name], obstacle(zone)) for name, zone in zones]
