"""Proves that a plan holds in every order, where pods ask only for room and for certain nodes.

A pod fails only if no node that it may use has room. Count how many such pods each of those nodes could take. Another
pod that comes takes away at most as many of these places as its own size covers. If places are left even after all the
others, the pod cannot fail.
"""

from collections import Counter

from webhook.scheduling.profiles import asks_only_for_room, new_cycle
from webhook.scheduling.simulate.budgets import is_healthy
from webhook.scheduling.simulate.capacity.play import PlanPlay
from webhook.scheduling.simulate.capacity.question import CapacityQuestion, Plan
from webhook.scheduling.simulate.scenarios.drain import STAYS
from webhook.scheduling.state.nodes import UNSCHEDULABLE
from webhook.scheduling.state.requests import Amounts, add_amounts

_MOST = 20_000  # templates times nodes


def is_sure(question: CapacityQuestion, plan: Plan, play: PlanPlay) -> bool:
    """`play` is one that held."""
    baseline, demands, state = question.baseline, question.demands, play.state
    drained = [result.pod for drain in play.drains for result in drain.pods if result.outcome != STAYS]
    if question.survives_zone or plan.is_forced or demands.idle or any(demand.replaces for demand in demands.applied):
        return False
    if not all(is_healthy(baseline.state, pod) and baseline.disruptions_borne(pod.template) is None for pod in drained):
        return False
    templates = {pod.template for pod in (*drained, *(wanted.pod for wanted in play.placed))}
    if len(templates) * state.nodes.all.bit_count() > _MOST:
        return False
    cycles = {template: new_cycle(state.fork(), template) for template in templates}
    if not all(asks_only_for_room(cycle) and not t.tolerates(UNSCHEDULABLE) for t, cycle in cycles.items()):
        return False
    moved = [pod for template in templates for pod in state.pods.of(template) if pod.node and not pod.bound]
    before, counts, total = state.without(moved), Counter(pod.template for pod in moved), Amounts()
    for pod in moved:
        add_amounts(total, pod.template.requests)
    for template, cycle in cycles.items():
        nodes = list(state.nodes.each(cycle.eligible))
        scarce = {r: n for r, n in template.requests.items() if any(before.free(node, r) < total[r] for node in nodes)}
        places = sum(max(0, min((before.free(node, r) // n for r, n in scarce.items()), default=1)) for node in nodes)
        rivals = (other for other in counts if scarce and cycles[other].eligible & cycle.eligible)
        taken = sum(counts[t] * max(-(-t.requests.get(r, 0) // n) for r, n in scarce.items()) for t in rivals)
        if taken > places:  # the pod itself is among those that take one
            return False
    return True
