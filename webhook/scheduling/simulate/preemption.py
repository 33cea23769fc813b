"""Chooses the pods that make way for one of higher priority (defaultpreemption/default_preemption.go).

It knows no filter. It takes pods off a node, asks the cycle again, and puts them back.
"""

from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager
from itertools import chain
from typing import NamedTuple

from webhook.model.cluster import Key
from webhook.model.paths import dig, text
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.simulate.budgets import BudgetHealth
from webhook.scheduling.simulate.choices import Choices
from webhook.scheduling.state.nodes import NodeInfo, NodeSet
from webhook.scheduling.state.pods import PodInfo

CANDIDATES = 100  # the scheduler stops at about so many nodes, and starts at a random one
_NOW = "~"  # sorts after every time


class Preemption(NamedTuple):
    """Holds the victims on one node, with the most important first."""

    node: NodeInfo
    victims: list[PodInfo]
    violated: list[Key]  # These are the budgets that the victims' evictions break.
    others: list[PodInfo]  # pods that the scheduler might as well choose
    among_some: bool = False  # Not every node was compared, so the scheduler might choose yet other victims.

    @property
    def merit(self) -> tuple[int, int, int, int, str]:
        """Returns the key by which the scheduler compares nodes for preemption. It takes the highest."""
        priorities = [pod.template.priority for pod in self.victims]
        total = sum(priority + 2**31 for priority in priorities)
        return -len(self.violated), -priorities[0], -total, -len(priorities), _start_time(self.victims[0])


class Preemptor:
    """Chooses victims during one play, and evicts none."""

    def __init__(self, budgets: BudgetHealth, choices: Choices) -> None:
        self._budgets, self._choices = budgets, choices
        self._last: NodeSet = 0  # each search goes on from the node at which the last one stopped

    def choose(
        self,
        cycle: CycleState,
        pod: PodInfo,
        within: NodeSet,
        with_nominees: Callable[[NodeInfo], AbstractContextManager[None]],
    ) -> Preemption | None:
        found: list[Preemption] = []
        among_some, choices = False, self._choices
        for node in self._in_turn(cycle, within & cycle.eligible & cycle.pinned(pod)):
            if len(found) >= choices.candidates and any(not candidate.violated for candidate in found):
                among_some = choices.had_choices = True
                break
            self._last = node.bit
            if lower := _enough_lower_pods(cycle, node):
                choices.steps += 1 + len(lower) // 4
                with with_nominees(node):
                    found += filter(None, [self._on_node(cycle, pod, node, lower)])
        if not found:
            return None
        top = max(candidate.merit for candidate in found)
        best = sorted((candidate for candidate in found if candidate.merit == top), key=lambda c: c.node.name)
        # A pod of the cluster that has preempted already waits for its victims to go.
        best = [candidate for candidate in best if candidate.node.name == pod.nominated_node] or best
        chosen = choices.one_of(best)
        others = [other for candidate in best for other in (*candidate.victims, *candidate.others)]
        choices.had_choices |= bool(chosen.others)
        return chosen._replace(others=[other for other in others if other not in chosen.victims], among_some=among_some)

    def _in_turn(self, cycle: CycleState, nodes: NodeSet) -> Iterator[NodeInfo]:
        passed = max(0, 2 * self._last - 1)
        return chain(cycle.state.nodes.each(nodes & ~passed), cycle.state.nodes.each(nodes & passed))

    def _on_node(self, cycle: CycleState, pod: PodInfo, node: NodeInfo, lower: list[PodInfo]) -> Preemption | None:
        """Takes away every pod of lower priority, and gives back each that leaves room, the most important first."""
        lower = sorted(self._choices.shuffled(sorted(lower, key=lambda other: other.key)), key=_importance)
        if not self._choices.exact_victims:
            return _with_any_victims(cycle, pod, node, lower)
        for other in lower:
            cycle.remove_pod(other)
        helps = cycle.passes(pod, node)
        violating, victims = self._violations(lower) if helps else {}, []
        for other in sorted(lower, key=lambda other: other not in violating):
            cycle.add_pod(other)
            if helps and not cycle.passes(pod, node):
                cycle.remove_pod(other)
                victims.append(other)
        for other in victims:
            cycle.add_pod(other)
        if not victims:
            return None
        # Among equals the scheduler's order is arbitrary.
        ranks = set(map(_importance, victims))
        equals = [other for other in lower if other not in victims and _importance(other) in ranks]
        violated = [violating[other] for other in victims if other in violating]
        return Preemption(node, sorted(victims, key=lower.index), violated, equals)

    def _violations(self, pods: list[PodInfo]) -> dict[PodInfo, Key]:
        """Returns the budget that each pod's eviction would break.

        The scheduler passes over pods that have no labels, and budgets with an empty selector.
        """
        spent, violating = Counter[Key](), {}
        for pod in pods:
            for status in self._budgets.matching(pod.template) if pod.template.labels else ():
                spent[status.key] += 1
                if status.budget.selector and spent[status.key] > self._budgets.allowed_by_status(status):
                    violating[pod] = status.key
        return violating


def _enough_lower_pods(cycle: CycleState, node: NodeInfo) -> list[PodInfo]:
    """Returns the node's pods that may be victims, or none if together they hold too little to make room.

    Workloads that are applied together are placed by priority, and do not evict each other.
    """
    state, template = cycle.state, cycle.template
    state.tick()
    lower = [
        other
        for other in state.pods.on(node.name)
        if other.template.priority < template.priority and not (template.made_for and other.template.made_for)
    ]
    for resource, amount in template.requests.items():
        lacking = amount - state.free(node, resource)
        if lacking > 0 and sum(other.template.requests.get(resource, 0) for other in lower) < lacking:
            return []
    return lower


def _with_any_victims(cycle: CycleState, pod: PodInfo, node: NodeInfo, lower: list[PodInfo]) -> Preemption | None:
    victims: list[PodInfo] = []
    while lower and not cycle.passes(pod, node):
        victims.insert(0, lower.pop())
        cycle.remove_pod(victims[0])
    helps = victims and cycle.passes(pod, node)
    for victim in victims:
        cycle.add_pod(victim)
    return Preemption(node, victims, [], []) if helps else None


def _importance(pod: PodInfo) -> tuple[int, str]:
    return -pod.template.priority, _start_time(pod)


def _start_time(pod: PodInfo) -> str:
    return text(dig(pod.obj, "status", "startTime")) or _NOW
