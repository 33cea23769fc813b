"""`berth capacity` beside a search through every plan, on small generated clusters."""

import os
from collections import Counter
from itertools import combinations_with_replacement, permutations

import pytest

from tests.support.explaining import state_with
from tests.support.played.cases import priority_classes
from tests.support.played.sizing import Sizing
from webhook.forecast import Forecast, silent
from webhook.policy import Policy
from webhook.scheduling.controllers import workload_of
from webhook.scheduling.simulate.capacity import shrink
from webhook.scheduling.simulate.capacity.demand import demands_of
from webhook.scheduling.simulate.capacity.play import PlanFailure
from webhook.scheduling.simulate.capacity.question import CapacityQuestion, Plan
from webhook.scheduling.simulate.capacity.search import PlanSearch
from webhook.scheduling.simulate.scale_up.new_nodes import described_by

CASES = int(os.environ.get("BERTH_DIFFERENTIAL_PLANS", "24"))


def question_of(case):
    """Its workloads are placed as berth expects the scheduler to place them."""
    is_workload = {"Deployment", "StatefulSet", "DaemonSet", "Pod"}.__contains__
    empty = state_with([*priority_classes(), *(obj for obj in case.objects if not is_workload(obj["kind"]))])
    workloads = [obj for obj in case.objects if is_workload(obj["kind"])]
    state, _ = Forecast(empty, workloads, Policy(), case.name).applied()
    for obj in workloads:
        if obj["kind"] == "Deployment":
            state.put(obj)
    inputs = [workload_of(obj, case.name) for obj in case.inputs]
    demands = demands_of(state, inputs, Policy().manifests.kinds, peak=case.mode == "peak")
    return CapacityQuestion.of(
        state, state.nodes.all, list(map(described_by, case.models)), demands, case.mode == "zone"
    )


def better_plans(question, plan):
    """Yields every plan of the same sort with fewer nodes, the smallest first."""
    if plan.add:
        for count in range(len(plan.add)):
            for add in combinations_with_replacement(question.models, count):
                yield plan._replace(add=add)
    else:
        free = sorted(set(question.state.nodes.by_name) - shrink.fixed_holds(question).keys())
        for count in range(len(free), len(plan.remove), -1):
            yield from (Plan(remove=order) for order in permutations(free, count))


@pytest.mark.slow
def test_it_is_seldom_beaten_and_never_by_a_plan_below_its_bound():
    gaps = Counter()
    for seed in range(CASES):
        question = question_of(Sizing(seed, nodes=(3, 5)))
        search = PlanSearch(question, silent)
        answer = search.answer()
        found = answer.checked.plan
        if question.retires:
            sized = tuple(question.state.nodes.by_name)
            found = found._replace(remove=sized, is_forced=len(found.remove) < len(sized))

        def nodes(plan, question=question):
            return question.sized.bit_count() + len(plan.add) - len(plan.remove)

        possible = (plan for plan in better_plans(question, found) if not shrink.last_for_volumes(question, plan))
        best = next((plan for plan in possible if not isinstance(search.check(plan), PlanFailure)), found)
        assert answer.at_least <= nodes(best), seed
        gaps[nodes(found) - nodes(best)] += 1
    print(f"nodes above the best plan: {dict(sorted(gaps.items()))}")
    assert gaps[0] >= 0.9 * CASES
