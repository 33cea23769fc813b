"""The one pipeline behind `explain`, `check --cluster`, `audit`, `-f` and the warnings at admission.

It applies the input's other objects, sets aside what the API server would refuse, and judges each workload among the
rest. The callers differ only in what they say of the outcomes.
"""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import lru_cache, partial
from itertools import groupby
from operator import attrgetter

from webhook import engine
from webhook.model.cluster import Cluster, key_of
from webhook.model.findings import Problem
from webhook.model.kinds import BUILTIN, group_kind, is_stored
from webhook.model.paths import Obj
from webhook.model.resources import trim
from webhook.model.versions import Features, features_of, version_of
from webhook.policy import Policy
from webhook.rules.catalog import RULES
from webhook.rules.rule import IN_CHECK
from webhook.scheduling.controllers import CONTROLLERS
from webhook.scheduling.controllers.autoscaler import as_it_will_scale
from webhook.scheduling.controllers.custom import reader_of
from webhook.scheduling.controllers.custom.group import Group
from webhook.scheduling.controllers.inputs import Unknown, is_workload, workloads_among
from webhook.scheduling.controllers.ownership import WorkloadKey
from webhook.scheduling.controllers.statefulset import StatefulSet
from webhook.scheduling.controllers.workload import MOST_REPLICAS, Workload
from webhook.scheduling.errors import Refused, Uncertainty
from webhook.scheduling.report.custom_resources import as_one, as_written
from webhook.scheduling.report.explanation import Explanation, explain_outcome, explain_refusal, with_limit
from webhook.scheduling.report.findings import on_the_object, runs_already
from webhook.scheduling.report.maxima import maxima_together
from webhook.scheduling.report.pending import StuckWorkload, stuck_workloads
from webhook.scheduling.report.reasons import uncertain
from webhook.scheduling.report.summary import headline
from webhook.scheduling.simulate.scenarios import apply
from webhook.scheduling.simulate.scenarios.change import Change
from webhook.scheduling.simulate.scenarios.other_orders import examined
from webhook.scheduling.simulate.verdict.judge import Depth, judge
from webhook.scheduling.simulate.verdict.outcome import BLOCKED, FITS, NEVER, NOT_KNOWN, UNKNOWN, Outcome
from webhook.scheduling.simulate.verdict.spare_room import has_room_to_spare
from webhook.scheduling.simulate.work import ADMISSION_STEPS, Ask, Certainty, Work
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.index import ClusterIndex

MAX = -1  # as a number of replicas: as many as fit
_NO_ONE_COUNT = "No one field is the count of its pods, so --replicas does not apply."

Progress = Callable[[str], None]
NotKnown = Callable[[int, str, str], None]  # is told the position and title of a workload that gets no verdict, and why


def silent(_: str) -> None:
    """A Progress that shows nothing."""


def _ignore(position: int, title: str, why: str) -> None:
    """A NotKnown that says nothing."""


class Forecast:
    """Some objects, applied to a fork of a state.

    `namespace` is for those that name none. `undecided` has, by position, the objects that cannot be applied, each with
    what is not known of it. With `at_admission`, the API server has just validated the objects, and time is short.
    If room is short, the workloads at the positions in `last` are the ones to go without, where an order allows that.
    """

    def __init__(
        self,
        state: ClusterState,
        objects: Sequence[Obj],
        policy: Policy,
        namespace: str,
        progress: Progress = silent,
        undecided: Mapping[int, Uncertainty] | None = None,
        *,
        at_admission: bool = False,
        last: Collection[int] = (),
    ) -> None:
        self._policy, self._progress, self._at_admission = policy, progress, at_admission
        undecided = undecided or {}
        self.standing = state.fork()  # with the input's other objects, and none of its pods
        apply.put_objects(self.standing, [obj for i, obj in enumerate(objects) if i not in undecided], namespace)
        if not at_admission:  # there they decide nothing that is reported
            self.standing = apply.with_pending_scheduled(self.standing)
        self._objects, self._namespace, self._undecided = objects, namespace, undecided
        self.final = self.standing  # with the input's pods too, once they have been judged
        # Each comes with its object's position. A custom resource has one for each of its templates.
        self.workloads, self._unknown = workloads_among(
            objects, policy.manifests.kinds, namespace, self.standing, undecided
        )
        self._last = {number for number, (position, _) in enumerate(self.workloads) if position in last}

    def explanations(self, replicas: int | None = None) -> list[Explanation]:
        """One for each object, in the order of the input. `replicas` takes the place of every count that can be set."""
        done, beyond = dict[int, Explanation](), dict[int, Outcome]()
        ask = Ask(Work(questions=len(self.workloads)))

        def scale(number: int, workload: Workload) -> Workload:
            if replicas is not None and isinstance(workload, Group) and not workload.is_scalable:
                return workload.scaled_to(workload.replicas(), _NO_ONE_COUNT)
            if replicas is None or not workload.count_field:
                return as_it_will_scale(self.standing, workload)
            if replicas != MAX:
                return workload.scaled_to(replicas)
            beyond[number] = judge(self.standing, workload.scaled_to(MOST_REPLICAS), ask, depth=Depth.HOW_MANY)
            return workload.scaled_to(max(1, beyond[number].placeable)).without_preempting()

        for number, outcome in self._outcomes(ask, scale):
            position, workload = self.workloads[number]
            try:
                if isinstance(outcome, Refused):
                    raise outcome
                self._progress(f"explaining {workload.title} ({len(done) + 1:,} of {len(self.workloads):,})")
                found = explain_outcome(self.standing, position, examined(outcome))
                done[number] = as_written(with_limit(found, beyond[number]) if number in beyond else found, outcome)
            except Refused as fault:
                done[number] = as_written(explain_refusal(self.standing, position, workload, fault, ask))
        self._try_maxima_together(done, ask)
        by_object = groupby((done[number] for number in sorted(done)), attrgetter("position"))
        every = [*(as_one(list(same)) for _, same in by_object), *map(_explain_unknown, self._unknown)]
        return sorted(every, key=attrgetter("position"))

    def problems(self, stage: str = IN_CHECK, not_known: NotKnown = _ignore) -> Iterator[tuple[int, str, Problem]]:
        """Each with its object's position and its rule's name."""
        for position, workload, why in self._unknown:
            not_known(position, workload.title, why.message)
        rules = engine.rules_on(self._policy, stage)[::-1]  # a preemption is reported before the deadlock after it
        work = Work(ADMISSION_STEPS) if self._at_admission else Work(questions=len(self.workloads))
        ask = Ask(work, risks=False, details=not self._at_admission)
        for number, outcome in self._outcomes(ask, only_trouble=True):
            position, workload = self.workloads[number]
            try:
                if isinstance(outcome, Refused):
                    raise outcome
                if outcome.victims and ask.details:  # a victim's replacement may keep it out again
                    outcome = examined(outcome)
                found = [(rule.name, p) for rule in rules if rule.on_forecast for p in rule.on_forecast(outcome)]
                if outcome.cause == NOT_KNOWN and not runs_already(outcome):
                    not_known(position, workload.title, outcome.uncertainties[0].message)
            except Refused as fault:
                found = [
                    (rule.name, p)
                    for rule in rules
                    if rule.on_refusal
                    for p in rule.on_refusal(self.standing, workload, fault)
                ]
            yield from ((position, rule, on_the_object(workload, problem)) for rule, problem in found)

    def problems_of_changes(self, stage: str, deleted: Sequence[Obj] = ()) -> Iterator[tuple[int, str, Problem]]:
        """Yields what the input's other objects do to the workloads that run, and that the input does not replace.

        The positions of the `deleted` objects follow those of the input.
        """
        types = _changed_types(self._policy, stage)
        replaced = frozenset(WorkloadKey(workload.namespace, *workload.id[:2]) for _, workload in self.workloads)
        for position, obj in enumerate((*self._objects, *deleted)):
            is_asked = group_kind(obj) in types and position not in self._undecided
            if not is_asked or not (key := apply.key_in(obj, self._namespace))[1]:
                continue
            kind, old = obj["kind"], self.standing.cluster.get(obj["kind"], key[1], key[0])
            new = None if position >= len(self._objects) else apply.as_applied(old, obj, key)
            if trim(kind, old or {}) == trim(kind, new or {}):
                continue
            try:
                change = Change.to(self.standing, kind, key, old, new)
            except Refused:  # the API server would not take it
                continue
            for rule, problem in engine.problems_of_change(change._replace(replaced=replaced), self._policy, stage):
                yield position, rule, problem

    def stuck(self, namespace: str | None) -> list[StuckWorkload]:
        """The cluster's own workloads that lack pods: in one namespace, or with None in all."""
        return stuck_workloads(
            self.standing, namespace, self._progress, self._refuse_if_invalid, Ask(Work(), risks=False)
        )

    def applied(self) -> tuple[ClusterState, list[str]]:
        """The cluster with the input's pods where they are likely to go, and a note on each shortfall."""
        notes = {}
        for number, outcome in self._outcomes(Ask(Work(), risks=False)):
            name = _full_name(self.workloads[number][1])
            if isinstance(outcome, Refused):
                notes[number] = f"{name} is left out, since no pod can be made of it: {outcome.message}."
            elif outcome.verdict != FITS or outcome.victims:
                notes[number] = f"{name}, before anything happens: {headline(outcome)}."
        state = self.final.fork()
        for _, workload in self.workloads:
            if isinstance(workload, StatefulSet):  # how it starts its members bears on what follows
                name = workload.made.owner.name if isinstance(workload, Group) else workload.name
                metadata = {"namespace": workload.namespace, "name": name}
                state.put({**workload.obj, "kind": "StatefulSet", "metadata": metadata})
        left_out = [f"{_full_name(workload)} is left out: {why.message}." for _, workload, why in self._unknown]
        return state, [*(notes[number] for number in sorted(notes)), *left_out]

    def _outcomes(
        self,
        ask: Ask,
        scale: Callable[[int, Workload], Workload] | None = None,
        only_trouble: bool = False,
    ) -> Iterator[tuple[int, Outcome | Refused]]:
        """Each with its workload's number, in no set order. `only_trouble` may leave out those that are sure to fit."""
        state, stored, applied = self.standing, dict[int, Workload](), dict[int, Workload]()
        for number, (_, workload) in enumerate(self.workloads):
            try:
                if only_trouble and self._needs_no_place(workload):
                    continue
                is_own = workload.is_stored(state)
                if not is_own or workload.kind != "Pod":  # a template can be stored, and yet its pods refused
                    self._refuse_if_invalid(workload)
                scaled = scale(number, workload) if scale else as_it_will_scale(state, workload)
                if not (only_trouble and is_own and has_room_to_spare(state, scaled)):
                    (stored if is_own else applied)[number] = scaled
            except Refused as fault:
                yield number, fault
        yield from apply.each_alone(state, stored, ask, self._progress)
        together = apply.Applied(state, applied, ask, self._progress, self._last)
        self.final = together.state
        for number, outcome in together.outcomes():
            yield number, self._beside_its_siblings(outcome) if len(applied) > 1 else outcome

    def _try_maxima_together(self, done: dict[int, Explanation], ask: Ask) -> None:
        scaled = {number: found.autoscaler for number, found in done.items() if found.autoscaler}
        if len(scaled) > 1:
            self._progress("placing the autoscalers' maxima together")
            at_most = [done[number].workload.scaled_to(alone.replicas) for number, alone in scaled.items()]
            together = maxima_together(self.final, at_most, ask)
            for number, alone in scaled.items():
                notes = [*done[number].notes, together.note]
                done[number] = done[number]._replace(autoscaler=alone._replace(together=together), notes=notes)

    def _beside_its_siblings(self, outcome: Outcome | Refused) -> Outcome | Refused:
        """A fix for one group of a resource must leave room for the others, which may have been placed after it."""
        if isinstance(outcome, Refused) or outcome.verdict not in (NEVER, BLOCKED):
            return outcome
        if not isinstance(outcome.workload, Group) or outcome.workload.is_alone:
            return outcome
        again = judge(self.final.fork(), outcome.workload, outcome.ask, outcome.planned)
        return again if again.verdict == outcome.verdict else outcome

    def _needs_no_place(self, workload: Workload) -> bool:
        bound = workload.kind == "Pod" and bool(workload.spec.get("nodeName"))
        return (workload.ended or bound) and workload.is_stored(self.standing)

    def _refuse_if_invalid(self, workload: Workload) -> None:
        """For the first thing that the API server would, whatever the policy's modes make of it."""
        if self._at_admission:
            return
        obj, version = workload.obj, self.standing.features.version
        kind = BUILTIN["apps", "Deployment"] if isinstance(workload, Group) else BUILTIN[group_kind(obj)]
        policy = Policy(scheduling=self._policy.scheduling._replace(kubernetes_version=version))
        for rule, problem in engine.problems(obj, kind, policy, stored=is_stored(obj)):
            if (RULES[rule].is_syntax and not problem.mild) or RULES[rule].stops_pods:
                raise Refused(problem.path, problem.message, ruled=True)


def placed_kinds(policy: Policy) -> frozenset[tuple[str, str]]:
    """Those of which a verdict can be given, and those that bear on one."""
    custom = (type_ for type_, kind in policy.manifests.kinds.items() if reader_of(kind))
    return frozenset((*CONTROLLERS, *custom, *apply.APPLIED_KINDS))


def state_of(cluster: Cluster, policy: Policy) -> ClusterState:
    features = features_of(policy.scheduling.kubernetes_version or version_of(cluster))
    return ClusterState(_index_of(cluster, features), policy.scheduling)


def explain(
    objects: Sequence[Obj], cluster: Cluster, policy: Policy, *, namespace: str = "default", replicas: int | None = None
) -> list[Explanation]:
    return Forecast(state_of(cluster, policy), objects, policy, namespace).explanations(replicas)


def cluster_problems(
    objects: Sequence[Obj],
    cluster: Cluster,
    policy: Policy,
    *,
    alternatives: Sequence[Sequence[Obj]] = (),
    last: Collection[int] = (),
    stage: str = IN_CHECK,
    namespace: str = "default",
    progress: Progress = silent,
    not_known: NotKnown = _ignore,
) -> Iterator[tuple[int, str, Problem]]:
    """`objects` are all those of `placed_kinds`, in order.

    Each of the `alternatives` gets the room that those leave. Its positions follow those of the list before it.
    """
    has_workloads = [any(is_workload(obj, policy.manifests.kinds) for obj in each) for each in (objects, *alternatives)]
    if not any(has_workloads) or not any(rule.on_forecast for rule in engine.rules_on(policy, stage)):
        return
    common, start = Forecast(state_of(cluster, policy), objects, policy, namespace, progress, last=last), len(objects)
    yield from common.problems(stage, not_known)
    for alternative, is_placed in zip(alternatives, has_workloads[1:], strict=True):
        if is_placed:
            own = {position - start for position in last}
            forecast = Forecast(common.final, alternative, policy, namespace, progress, last=own)
            for position, rule, problem in forecast.problems(stage, partial(_shifted, not_known, start)):
                yield start + position, rule, problem
        start += len(alternative)


def _shifted(not_known: NotKnown, start: int, position: int, title: str, why: str) -> None:
    not_known(start + position, title, why)


def change_problems(
    objects: Sequence[Obj], cluster: Cluster, policy: Policy, namespace: str = "default", deleted: Sequence[Obj] = ()
) -> Iterator[tuple[int, str, Problem]]:
    """Yields what applying `objects`, and deleting others, does to the workloads that run."""
    if not _changed_types(policy, IN_CHECK).isdisjoint(map(group_kind, (*objects, *deleted))):
        forecast = Forecast(state_of(cluster, policy), objects, policy, namespace)
        yield from forecast.problems_of_changes(IN_CHECK, deleted)


def _changed_types(policy: Policy, stage: str) -> set[tuple[str, str]]:
    return {type_ for rule in engine.rules_on(policy, stage) if rule.on_change for type_ in rule.types}


@lru_cache(maxsize=1)
def _index_of(cluster: Cluster, features: Features) -> ClusterIndex:
    """The checker asks once for each overlay of a repository."""
    index = ClusterIndex.of(cluster, features)
    cluster.listen(lambda kind, old, new: index.update(kind, key_of(new or old or {}), new))
    return index


def _explain_unknown(unknown: Unknown) -> Explanation:
    position, workload, why = unknown
    return Explanation(
        position,
        workload,
        UNKNOWN,
        NOT_KNOWN,
        "no pod was placed",
        0,
        reasons=uncertain([why]),
        certainty=Certainty.UNEXAMINED,
    )


def _full_name(workload: Workload) -> str:
    return workload.title.replace("/", f" {workload.namespace}/", 1)
