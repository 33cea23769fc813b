"""Applies several workloads at once, with the objects that come with them, and decides which takes room first."""

from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from typing import NamedTuple

from webhook.model.cluster import Key, key_of
from webhook.model.kinds import group_kind
from webhook.model.paths import Obj, dig, mapping
from webhook.model.resources import RESOURCES
from webhook.scheduling.controllers.workload import Workload
from webhook.scheduling.errors import Refused
from webhook.scheduling.placement import Placement
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.simulate.baseline import Baseline, pending_by_template
from webhook.scheduling.simulate.choices import Choices
from webhook.scheduling.simulate.scale_up.new_nodes import add_nodes, described_by
from webhook.scheduling.simulate.scenarios.affinity_order import in_order
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.simulate.verdict.judge import judge
from webhook.scheduling.simulate.verdict.outcome import (
    BLOCKED,
    FITS,
    NEVER,
    NO_ROOM,
    PREEMPTS,
    SCALE_UP,
    Outcome,
    Planned,
)
from webhook.scheduling.simulate.work import Ask, Certainty
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo

APPLIED_KINDS = frozenset((row.group, row.kind) for row in RESOURCES.values() if row.applied)
_RETRIES = 3
_STEPS_TO_JUDGE = 10  # Judging one workload costs so many steps, beside those for its pods.

Progress = Callable[[str], None]


class _Turn(NamedTuple):
    """Records what one workload did in its turn. Unlike an Outcome it holds no fork, so many can be kept."""

    position: int
    planned: Planned | None
    verdict: str
    cause: str
    priority: int
    victims: int
    short: int  # pods that lack room
    removed: list[PodInfo]
    added: list[PodInfo]
    # For a workload that plainly fits, this makes its outcome once all the others are placed.
    fitted: Callable[[ClusterState], Outcome] | None

    def play(self, state: ClusterState) -> None:
        for pod in self.removed:
            state.delete_pod(pod)
        for pod in self.added:
            state.add_pod(pod)


def key_in(obj: Obj, namespace: str) -> Key:
    """Returns the key under which an object of a known kind is stored. `namespace` is for one that names none."""
    written, name = key_of(obj)
    return (written or namespace) if RESOURCES[obj["kind"]].namespaced else "", name


def as_applied(stored: Obj | None, obj: Obj, key: Key) -> Obj:
    """Returns what `kubectl apply` would store. It leaves alone what controllers have set on a volume or a node."""
    obj = {**obj, "metadata": {**obj["metadata"], "namespace": key[0]}}
    if stored is None or obj["kind"] not in ("PersistentVolume", "Node"):
        return obj
    labels = mapping(dig(stored, "metadata", "labels")) | mapping(dig(obj, "metadata", "labels"))
    spec = mapping(stored.get("spec")) | mapping(obj.get("spec"))
    return {**obj, "metadata": {**obj["metadata"], "labels": labels}, "spec": spec, "status": stored.get("status")}


def put_objects(state: ClusterState, objects: Sequence[Obj], namespace: str) -> None:
    """Puts the input's claims, classes, nodes and so on into the state."""
    nodes = {}
    for obj in objects:
        if group_kind(obj) not in APPLIED_KINDS or not (key := key_in(obj, namespace))[1]:
            continue
        stored = state.cluster.get(obj["kind"], key[1], key[0])
        if obj["kind"] == "Node":
            nodes[key[1]] = as_applied(stored, obj, key)
        elif stored is None or obj["kind"] != "PersistentVolumeClaim":  # a stored claim knows its volume
            state.put(as_applied(stored, obj, key))
    for name, node in nodes.items():
        with suppress(Refused):  # a Node of unknown size takes no pod
            if name in state.nodes.by_name:
                state.replace_node(node)
            else:
                add_nodes(state, [described_by(node)], names=[name])


def with_pending_scheduled(state: ClusterState) -> ClusterState:
    """Returns a fork in which Pending pods have the nodes that they are about to get: the nominated one, or any."""
    state, assumed = state.fork(), []
    for pod in (pod for pods in pending_by_template(state).values() for pod in pods):
        if pod.nominated_node in state.nodes.by_name:
            assumed.append(pod.on(pod.nominated_node))
            state.remove_pod(pod)
            state.add_pod(assumed[-1])
    simulation = Simulation(Baseline(state), Choices(), preempts=False)
    simulation.queue.retry_all()
    simulation.run()
    simulation.state.assumed = [*assumed, *(wanted.pod for wanted in simulation.retried() if wanted.pod.node)]
    return simulation.state


def each_alone(
    state: ClusterState, workloads: Mapping[int, Workload], ask: Ask, progress: Progress
) -> Iterator[tuple[int, Outcome | Refused]]:
    """Judges the cluster's own workloads, which take no room that they do not have."""
    for position, outcome, _ in _in_turn(state.fork(), workloads, ask, progress, realistic=len(workloads) == 1):
        yield position, outcome


class Applied:
    """Judges workloads that are applied together. Neither their outcomes nor `state` depends on the input's order.

    Those of higher priority go first, and among equals those with the fewest nodes to choose from. If some are then
    blocked, they are tried at the front, where nothing has taken their room, and at the back, where most is free.
    Those in `last` give way to the others of their priority, if that leaves the others fewer pods short.
    """

    def __init__(
        self,
        state: ClusterState,
        workloads: Mapping[int, Workload],
        ask: Ask,
        progress: Progress,
        last: Collection[int] = (),
    ) -> None:
        self._before, self._workloads, self._ask, self._progress = state, workloads, ask, progress
        self._refusals: dict[int, Refused] = {}
        self._only: tuple[int, Outcome | Refused] | None = None
        self._goes_first: set[int] = set()
        self._certainty = Certainty.UNEXAMINED
        order = list(workloads)
        if len(order) > 1:
            order.sort(key=lambda position: _rank(state, workloads[position]))
        self._turns, self.state = self._run(order)
        if len(order) > 1:
            self._try_other_orders(order)
            self._give_way(last)

    def outcomes(self) -> Iterator[tuple[int, Outcome | Refused]]:
        """Yields each outcome as it is asked for. A workload that plainly fits is judged among all the others' pods."""
        if self._only:
            yield self._only
            return
        yield from self._refusals.items()
        state, planned = self._before.fork(), list[Planned]()
        for turn in self._turns:
            if turn.fitted and all(pod in self.state.pods for pod in turn.added):
                outcome = turn.fitted(self.state)
            else:
                workload = self._workloads[turn.position]
                outcome = judge(state.fork(), workload, self._ask, tuple(planned), realistic=self._ask.details)
            if outcome.verdict != NEVER:
                first = turn.position in self._goes_first
                certainty = self._certainty if outcome.certainty == Certainty.PROVEN else outcome.certainty
                outcome = outcome._replace(goes_first=first, at_risk=first, certainty=certainty)
            yield turn.position, outcome
            turn.play(state)
            planned += filter(None, [turn.planned])

    def _run(self, order: Iterable[int]) -> tuple[list[_Turn], ClusterState]:
        state, turns = self._before.fork(), list[_Turn]()
        workloads = {position: self._workloads[position] for position in order}
        for position, outcome, turn in _in_turn(state, workloads, self._ask, self._progress, self._ask.details):
            if len(self._workloads) == 1:
                self._only = position, outcome
            if isinstance(outcome, Refused):
                self._refusals[position] = outcome.with_traceback(None)
            turns += filter(None, [turn])
        return turns, state

    def _try_other_orders(self, order: list[int]) -> None:
        work = self._ask.work
        steps = sum(_STEPS_TO_JUDGE + len(turn.added) for turn in self._turns)
        front: list[int] = []
        for attempt in range(_RETRIES):
            short = {turn.position for turn in self._turns if turn.cause in (NO_ROOM, SCALE_UP, PREEMPTS)} - set(front)
            front += [position for position in order if position in short]
            rest = sorted(set(order) - set(front), key={position: i for i, position in enumerate(order)}.__getitem__)
            for other in [[*front, *rest], [*rest, *front]] if attempt == 0 else [[*front, *rest]]:
                if short and other != order and work.affords(steps):
                    work.spend(steps)
                    tried = self._run(other)
                    self._turns, self.state = min((self._turns, self.state), tried, key=lambda run: _harm(run[0]))
        if self._ask.risks and work.affords(steps):
            # The scheduler takes pods of one priority as they come, which may be the other way round.
            work.spend(steps)
            fitting = sorted((t for t in reversed(self._turns) if t.verdict == FITS), key=lambda turn: -turn.priority)
            backwards, _ = self._run(turn.position for turn in fitting)
            self._goes_first = {turn.position for turn in backwards if turn.cause in (NO_ROOM, SCALE_UP)}
            self._certainty = Certainty.SAMPLED

    def _give_way(self, last: Collection[int]) -> None:
        """Moves those in `last` just behind the others that are short, and if that is not enough, behind all."""

        def short(turns: list[_Turn]) -> int:
            return sum(turn.short for turn in turns if turn.position not in last)

        for behind_all in (False, True) if any(turn.position in last for turn in self._turns) else ():
            turns = self._turns
            if not short(turns):
                return
            end = len(turns) if behind_all else max(i for i, turn in enumerate(turns, 1) if short([turn]))
            moved = sorted(turns[:end], key=lambda turn: (-turn.priority, turn.position in last))
            if moved != turns[:end]:
                tried = self._run(turn.position for turn in (*moved, *turns[end:]))
                self._turns, self.state = min((turns, self.state), tried, key=lambda run: short(run[0]))


def _in_turn(
    state: ClusterState, workloads: Mapping[int, Workload], ask: Ask, progress: Progress, realistic: bool
) -> Iterator[tuple[int, Outcome | Refused, _Turn | None]]:
    """Judges each workload against those before it, and adds its pods to the state."""
    planned: list[Planned] = []
    for number, position in enumerate(in_order(state, workloads), 1):
        workload = workloads[position]
        progress(f"placing {workload.title} ({number:,} of {len(workloads):,})")
        try:
            outcome = judge(state.fork(), workload, ask, planned, realistic=realistic)
        except Refused as refusal:
            yield position, refusal, None
        else:
            turn = _turn_of(position, outcome)
            yield position, outcome, turn
            turn.play(state)
            planned += filter(None, [turn.planned])


def _rank(state: ClusterState, workload: Workload) -> tuple[int, int, int, int, int, str, str]:
    try:
        template = workload.template(state)
        cycle, pod = new_cycle(state, template), workload.next_pod(state, template)
        choices = (cycle.eligible & cycle.pinned(pod) & ~cycle.ruled_out(pod)).bit_count()
    except Refused:
        return (0, 0, 0, 0, 0, workload.namespace, workload.title)
    cpu, memory = (template.requests.get(resource, 0) for resource in ("cpu", "memory"))
    # A DaemonSet's pod has one node, however many the DaemonSet has.
    return (-template.priority, not template.daemon, choices, -cpu, -memory, workload.namespace, workload.title)


def _harm(turns: list[_Turn]) -> tuple[list[int], int]:
    """Returns the priorities of those that do not fit, the highest first, and then the number of victims."""
    return sorted((t.priority for t in turns if t.verdict != FITS), reverse=True), sum(t.victims for t in turns)


def _turn_of(position: int, outcome: Outcome) -> _Turn:
    template, workload, placed = outcome.template, outcome.workload, outcome.now.placed
    planned, removed, added = None, list[PodInfo](), list[PodInfo]()
    if outcome.pods and (outcome.verdict != NEVER or outcome.placeable):
        planned = Planned(template, outcome.now.cycle.eligible, len(outcome.pods), outcome.verdict)
    if workload.starts_now and not workload.is_stored(outcome.state):
        removed = [*outcome.own, *outcome.victims]
        if not any(doubt.total for doubt in outcome.uncertainties):
            added = list(placed.values())[: outcome.placeable]
        # The rest are Pending, and still count against a quota.
        added += [pod for pod in outcome.pods[: outcome.quota.allowed if outcome.quota else None] if pod not in placed]
    is_plain = outcome.verdict == FITS and added and not outcome.preemptions and not outcome.overtaken_by
    fitted = _as_fitted(outcome) if is_plain else None
    short = outcome.replicas - outcome.placeable if outcome.verdict == BLOCKED else 0
    counts = template.priority, len(outcome.victims), short
    return _Turn(position, planned, outcome.verdict, outcome.cause, *counts, removed, added, fitted)


def _as_fitted(outcome: Outcome) -> Callable[[ClusterState], Outcome]:
    """Returns a function that gives a fitting workload's outcome on the final state.

    Its next update will find the cluster that way, with the pods of the later workloads too.
    """
    workload, template, pods, own, ask = outcome.workload, outcome.template, outcome.pods, outcome.own, outcome.ask
    placed, searched = outcome.now.placed, outcome.now.searched

    def among(final: ClusterState) -> Outcome:
        start = final.fork()
        for pod in placed.values():
            start.remove_pod(pod)
        state = start.fork()
        for pod in own:
            state.add_pod(pod)
        cycle = new_cycle(start.fork(), template, list(placed.values()))
        return Outcome(workload, state, start, (), pods, own, Placement(cycle, placed, [], len(pods), searched), ask)

    return among
