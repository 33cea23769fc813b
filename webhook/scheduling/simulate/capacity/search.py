"""Finds a plan that holds in every order that is tried, with as few nodes as it can."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from typing import NamedTuple

from webhook.scheduling.controllers.ownership import WorkloadKey
from webhook.scheduling.simulate.capacity import shrink
from webhook.scheduling.simulate.capacity.bound import lower_bound
from webhook.scheduling.simulate.capacity.growth import has_unused_devices, models_in_time, top_up
from webhook.scheduling.simulate.capacity.orders import Order
from webhook.scheduling.simulate.capacity.play import Phase, PlanFailure, PlanPlay
from webhook.scheduling.simulate.capacity.proof import is_sure
from webhook.scheduling.simulate.capacity.question import CapacityQuestion, Plan
from webhook.scheduling.simulate.capacity.shrink import Hold
from webhook.scheduling.simulate.scale_up.new_nodes import NewNode
from webhook.scheduling.simulate.wanted import WantedPod
from webhook.scheduling.simulate.work import Certainty, Work

_STEPS_OF_A_CHECK = 6_000  # for the other orders of one plan
_LEAST_ORDERS, _MOST_ORDERS = 2, 60
_STEPS_TO_IMPROVE = 12_000
_STEPS_TO_SHRINK = 12_000
_STEPS_OF_A_PLAY = 10  # beside its pods
# For one workload. If it still fails in some order after the most, it is not room that it lacks.
_PLAIN_TOP_UPS, _MOST_TOP_UPS = 3, 14


class Checked(NamedTuple):
    """A plan that held."""

    plan: Plan
    play: PlanPlay  # the first order's
    certainty: Certainty
    orders: int  # beside the first


class Unplaced(NamedTuple):
    """Pods of one workload that no number of new nodes would hold."""

    failure: PlanFailure
    pods: list[WantedPod]


class CapacityAnswer(NamedTuple):
    checked: Checked
    at_least: int
    holds: dict[str, Hold]  # for each sized node that stays
    unplaced: dict[WorkloadKey, Unplaced]
    last_lack: PlanFailure | None  # what the last of the added nodes is for
    adds_for_pending: bool


class PlanSearch:
    def __init__(self, question: CapacityQuestion, progress: Callable[[str], None]) -> None:
        self._question, self._progress = question, progress
        self._excused: dict[tuple[Phase, WorkloadKey], int] = {}
        self._unplaced: dict[WorkloadKey, Unplaced] = {}
        self._holds = shrink.fixed_holds(question)
        self._top_ups: Counter[tuple[Phase, WorkloadKey]] = Counter()
        self._guessed_from: dict[tuple[Phase, WorkloadKey], int] = {}  # a position among the added nodes
        self._hard_orders: list[int] = []  # those that have found fault with some plan, the latest first
        self._work = Work(_STEPS_TO_IMPROVE)
        self._last_lack: PlanFailure | None = None
        self._adds_for_pending = False
        self._added_for_future: set[int] = set()  # the ids of models

    def answer(self) -> CapacityAnswer:
        question = self._question
        sized = question.state.nodes.names(question.sized)
        best, least = self._replaced(sized) if question.retires else self._resized(sized)
        holds = {name: self._holds.get(name, shrink.NotTried()) for name in sized if name not in set(best.plan.remove)}
        return CapacityAnswer(best, least, holds, self._unplaced, self._last_lack, self._adds_for_pending)

    def _resized(self, sized: list[str]) -> tuple[Checked, int]:
        """Returns the best plan and the lower bound, as `_replaced` does."""
        enough = self._grown(Plan())
        least = lower_bound(self._question, enough.play.state, enough.plan)
        free = [name for name in sized if name not in self._holds]
        return self._shrunk(self._trimmed(enough, least - len(sized)), free, least), least

    def _replaced(self, sized: list[str]) -> tuple[Checked, int]:
        """The new nodes are counted as if every old one could go, so that they rest on none that is held for now."""
        question = self._question
        leaving = [name for name in sized if not isinstance(self._holds.get(name), shrink.ControlPlane)]
        enough = self._grown(Plan(remove=tuple(leaving), is_forced=True))
        least = lower_bound(question, enough.play.state, enough.plan)
        add = self._trimmed(enough, least).plan.add
        for old in (wanted.predecessor for found in self._unplaced.values() for wanted in found.pods):
            if old and old.node in sized:
                self._holds.setdefault(old.node, shrink.HasUnplaced(old))
        order = list(shrink.in_turn(question.state, [n for n in sized if n not in self._holds], shrink.RANKINGS[1]))
        self._work = Work(_STEPS_TO_IMPROVE)
        return self._with_more_removed(self._repaired(Plan(add, tuple(order))), order), least

    def check(self, plan: Plan) -> Checked | PlanFailure:
        """Plays the plan in as many orders as its size allows, unless the first play leads to a proof."""
        self._progress(f"playing a plan that adds {len(plan.add):,} nodes and removes {len(plan.remove):,}")
        first = self._play(plan, 0)
        if first.failure:
            return first.failure
        if not self._excused and (not first.choices.had_choices or is_sure(self._question, plan, first)):
            return Checked(plan, first, Certainty.PROVEN, 0)
        count = min(_MOST_ORDERS, _STEPS_OF_A_CHECK // (first.choices.steps + _STEPS_OF_A_PLAY))
        count = max(count, _LEAST_ORDERS) if count else 0
        for number in sorted(range(1, count + 1), key=lambda number: number not in self._hard_orders):
            if failure := self._play(plan, number).failure:
                self._hard_orders.append(number)
                return failure
        return Checked(plan, first, Certainty.SAMPLED if count else Certainty.UNEXAMINED, count)

    def _play(self, plan: Plan, number: int) -> PlanPlay:
        play = PlanPlay(self._question, plan, Order(number), self._excused)
        self._work.spend(play.choices.steps + _STEPS_OF_A_PLAY)
        return play

    def _grown(self, plan: Plan) -> Checked:
        too_few = len(plan.add)
        while isinstance(result := self.check(plan), PlanFailure):
            too_few = len(plan.add)
            plan = self._with_nodes_for(result, plan) or self._excusing(result, plan)
        # A guess may have gone too far, so the last step is halved until it is small.
        while self._guessed_from and (step := len(result.plan.add) - too_few) > 1 + self._count(result.plan) // 50:
            fewer = self.check(plan._replace(add=plan.add[: too_few + step // 2]))
            if isinstance(fewer, PlanFailure):
                too_few, self._last_lack = too_few + step // 2, fewer
            else:
                result = fewer
        return result

    def _with_nodes_for(self, failure: PlanFailure, plan: Plan) -> Plan | None:
        """Adds the nodes that the waiting pods need, and guesses at more where that has not been enough.

        The scheduler spreads small pods over every new node, so one large pod that comes last may need many.
        """
        by_key = {(failure.phase, key): pods for key, pods in failure.by_workload().items()}
        self._top_ups.update(by_key.keys())
        keys = [key for key in by_key if self._top_ups[key] <= _MOST_TOP_UPS]
        waiting, models = [w for key in keys for w in by_key[key]], self._outside(failure, self._question.models)
        repeats = max((self._top_ups[key] for key in keys), default=0) - _PLAIN_TOP_UPS
        more = needed = top_up(failure.simulation, waiting, models)
        if needed and repeats > 0:
            most = (self._question.sized.bit_count() + len(plan.add)) // 4
            more = needed * max(1, min(2**repeats, most // len(needed)))
        elif not needed and plan.is_forced and repeats <= 0:  # a pod that lacked room has held its siblings back
            more = models_in_time(failure.state, waiting, models)
        if not more:
            return None
        if more != needed:
            self._guessed_from = dict.fromkeys(keys, len(plan.add)) | self._guessed_from
        self._last_lack = failure
        self._adds_for_pending |= failure.phase is Phase.PENDING
        self._added_for_future.update(map(id, more if failure.phase != Phase.PENDING else ()))
        return plan._replace(add=(*plan.add, *more))

    def _outside(self, failure: PlanFailure, models: Sequence[NewNode]) -> list[NewNode]:
        key = self._question.state.nodes.zone_key
        return [model for model in models if not failure.zone or model.labels.get(key) != failure.zone]

    def _excusing(self, failure: PlanFailure, plan: Plan) -> Plan:
        """Gives up on the waiting pods, and takes back the guesses that were made for them."""
        kept = len(plan.add)
        for key, pods in failure.by_workload().items():
            self._excused[failure.phase, key] = len(pods)
            self._unplaced.setdefault(key, Unplaced(failure, pods))
            kept = min(kept, self._guessed_from.pop((failure.phase, key), kept))
        if kept < len(plan.add):  # other workloads may have counted on those nodes
            self._top_ups = Counter({key: count for key, count in self._top_ups.items() if key in self._excused})
        return plan._replace(add=plan.add[:kept])

    def _trimmed(self, best: Checked, least: int) -> Checked:
        """Does without one of the added nodes, or puts one in the place of two, for as long as that holds."""
        self._work = Work(_STEPS_TO_IMPROVE)
        smaller = _with_one_fewer(best.plan.add, self._question.models)
        while len(best.plan.add) > least and self._affords(best) and (add := next(smaller, None)) is not None:
            result = self.check(best.plan._replace(add=add))
            if isinstance(result, PlanFailure):
                self._last_lack = result
            else:
                best, smaller = result, _with_one_fewer(add, self._question.models)
        return best

    def _affords(self, like: Checked) -> bool:
        return self._work.affords(4 * like.play.choices.steps)

    def _shrunk(self, enough: Checked, free: list[str], least: int) -> Checked:
        question, best, self._work = self._question, enough, Work(_STEPS_TO_IMPROVE)
        # To swap a node for one just like it may pack the pods better, but is no answer to "will the peak fit?".
        growing = self._added_for_future & set(map(id, enough.plan.add))
        self._holds |= {name: shrink.MoreNeeded() for name in free if id(question.model_of[name]) in growing}
        free = [name for name in free if name not in self._holds]
        fixed, best_holds = dict(self._holds), None
        for ranking in shrink.RANKINGS:
            order = list(shrink.in_turn(question.state, free, ranking))
            held = shrink.drain_in_turn(question, enough.play.state, order, Work(_STEPS_TO_SHRINK), self._progress)
            self._holds = {**fixed, **held}
            found = self._with_more_removed(
                self._repaired(Plan(enough.plan.add, tuple(order)).without(held)), order, least
            )
            if best_holds is None or len(found.plan.remove) > len(best.plan.remove):
                best, best_holds = found, self._holds
            if self._count(best.plan) <= least or not self._affords(best):
                break
        self._holds = best_holds or fixed
        return best

    def _count(self, plan: Plan) -> int:
        return self._question.sized.bit_count() + len(plan.add) - len(plan.remove)

    def _repaired(self, plan: Plan) -> Checked:
        """Keeps nodes, or where they are retired adds others, until the plan holds."""
        while True:
            for_data = shrink.last_for_volumes(self._question, plan)
            self._holds |= for_data
            if not isinstance(result := self.check(plan := plan.without(for_data)), PlanFailure):
                return result
            if self._question.retires and (grown := self._with_nodes_for(result, plan)):
                plan = grown
            elif kept := self._to_keep(result, plan):
                self._holds |= dict.fromkeys(kept, result)
                plan = plan.without(kept)
            else:
                plan = self._with_nodes_for(result, plan) or self._excusing(result, plan)

    def _to_keep(self, failure: PlanFailure, plan: Plan) -> set[str]:
        if failure.nodes or not plan.remove:
            return {node.name for node in failure.nodes}
        model_of, kept = self._question.model_of, set[str]()
        leaving = list({id(model_of[name]): model_of[name] for name in plan.remove if name in model_of}.values())
        for model in top_up(failure.simulation, failure.waiting, self._outside(failure, leaving)):
            kept.update([name for name in plan.remove if model_of[name] is model and name not in kept][-1:])
        return kept or set(plan.remove[-1 - len(plan.remove) // 10 :])

    def _with_more_removed(self, best: Checked, order: Sequence[str], least: int = 0) -> Checked:
        """Tries each node that stays once more, since what held it may have been another node's drain."""
        for name in order:
            if self._count(best.plan) <= least or not self._affords(best):
                break
            if name in best.plan.remove:
                continue
            plan = best.plan._replace(remove=(*best.plan.remove, name))
            if for_data := shrink.last_for_volumes(self._question, plan):
                self._holds[name] = next(iter(for_data.values()))
            elif isinstance(result := self.check(plan), PlanFailure):
                self._holds[name] = result
            else:
                best = result
        return best


def _with_one_fewer(add: tuple[NewNode, ...], models: Sequence[NewNode]) -> Iterator[tuple[NewNode, ...]]:
    """Yields each such set once, the nearest first."""

    def without_one(nodes: tuple[NewNode, ...]) -> Iterator[tuple[NewNode, ...]]:
        last = {id(model): position for position, model in enumerate(nodes)}
        return (nodes[:position] + nodes[position + 1 :] for position in sorted(last.values(), reverse=True))

    # One node fewer is no reason to pay for devices that nobody asked for.
    devices = {resource for model in add for resource in model.allocatable}
    seen, models = set(), [model for model in models if not has_unused_devices(model.allocatable, devices)]
    swapped = ((*rest, model) for fewer in without_one(add) for rest in without_one(fewer) for model in models)
    for nodes in chain(without_one(add), swapped):
        if (key := tuple(sorted(map(id, nodes)))) not in seen:
            seen.add(key)
            yield nodes
