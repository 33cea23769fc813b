"""Models the scheduling queue (pkg/scheduler/backend/queue, and schedule_one.go).

It takes pods by priority, and binds each or nominates it to a node. A pod that gets neither is tried again once an
event could help it. The replicas of a template wait together, since they meet the same filters.
"""

import heapq
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from functools import partial
from itertools import count
from typing import NamedTuple

from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.framework.filters import Profile
from webhook.scheduling.simulate.baseline import Baseline, cycle_of
from webhook.scheduling.simulate.choices import Choices
from webhook.scheduling.simulate.preemption import Preemption, Preemptor
from webhook.scheduling.simulate.requeue import Unschedulable
from webhook.scheduling.simulate.wanted import WantedPod
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo, NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo

_LIVE_CYCLES = 3  # Few cycles are kept, since each must be told of every pod that comes or goes.
_INTERLEAVED = 50  # With more templates waiting, each one's replicas are scheduled in a row, which is quicker.
_ENDLESS = 3  # a pod that has had to preempt its victims' successors so often is taken to do so for ever


class Decision(NamedTuple):
    """Records that a pod got a node, or was nominated to one by a `preemption`, whose victims the caller deletes."""

    wanted: WantedPod
    preemption: Preemption | None = None


@dataclass(eq=False, slots=True)
class _Replicas:
    """Holds the waiting pods of one template."""

    template: TemplateInfo
    pods: deque[WantedPod] = field(default_factory=deque)
    is_active: bool = False


class SchedulingQueue:
    """Schedules the waiting pods of one play.

    Every change to the state's pods must go through the queue, so that it can keep its cycles current and retry pods.
    """

    def __init__(self, baseline: Baseline, state: ClusterState, choices: Choices, preemptor: Preemptor | None) -> None:
        self.state, self._baseline, self._choices, self._preemptor = state, baseline, choices, preemptor
        self.closed: NodeSet = 0  # nodes that are down
        # These templates are not filtered by the scheduler's own profile.
        self.profiles: Mapping[TemplateInfo, Profile] = {}
        self.terminating: dict[PodInfo, TemplateInfo] = {}  # pods that will end, each with the template that it had
        self.retried: list[WantedPod] = []  # the cluster's Pending pods, once an event has concerned them
        self._replicas: dict[TemplateInfo, _Replicas] = {}
        self._active: list[tuple[int, float, int, _Replicas]] = []
        self._backoff: dict[_Replicas, None] = {}
        self._unschedulable = Unschedulable()
        self._hints = [self._unschedulable]
        self._adopted: set[TemplateInfo] = set()
        self._nominees: dict[str, list[WantedPod]] = {}
        self._cycles: dict[TemplateInfo, CycleState] = {}
        self._unplaced_templates: set[TemplateInfo] = set()
        self._freed: NodeSet = 0  # nodes that may have more room than in the baseline
        self._arrivals, self._pods_added = count(), 0

    def include_pending(self) -> None:
        """Lets the cluster's Pending pods compete, each from the first event that could help it."""
        if self._baseline.unschedulable.hints:
            self._hints.append(self._baseline.unschedulable)

    def add(self, wanted: Sequence[WantedPod]) -> None:
        """Queues pods of one template that have no node yet."""
        template = wanted[0].pod.template
        if not self.state.pods.of(template):  # A new template may concern a plugin that a cycle has skipped.
            self._cycles.clear()
            self._unplaced_templates.add(template)
        for new in wanted:
            new.created = True
            if new.pod not in self.state.pods:
                self.state.add_pod(new.pod)
        self._pods_added += len(wanted)
        self._choices.had_choices |= self._pods_added > 1
        replicas = self._replicas.get(template) or self._replicas.setdefault(template, _Replicas(template))
        replicas.pods.extendleft(reversed(self._choices.shuffled(wanted)))
        self._activate(replicas)

    def waiting(self) -> dict[TemplateInfo, list[WantedPod]]:
        return {template: list(replicas.pods) for template, replicas in self._replicas.items()}

    def waiting_of(self, template: TemplateInfo) -> list[WantedPod]:
        return list(self._replicas[template].pods) if template in self._replicas else []

    def cycle(self, template: TemplateInfo) -> CycleState:
        if template not in self._cycles:
            if len(self._cycles) == _LIVE_CYCLES:
                del self._cycles[next(iter(self._cycles))]
            self._cycles[template] = cycle_of(self.state, template, self.profiles.get(template))
        return self._cycles[template]

    # Events

    def _add_pod(self, pod: PodInfo) -> None:
        self.state.add_pod(pod)
        self._count(pod, 1)
        if pod.template in self._unplaced_templates:
            self._unplaced_templates.remove(pod.template)
            for hints in self._hints if pod.template.made_for else self._hints[:1]:
                self.retry(hints.after_first_of(self.state, pod.template))

    def begin_termination(self, pod: PodInfo) -> PodInfo:
        terminating = pod.on(pod.node, self.state.memo(pod.template, pod.template.as_terminating, lasting=True))
        self.state.remove_pod(pod)
        self._count(pod, -1)
        self._add_pod(terminating)
        return terminating

    def delete_pod(self, pod: PodInfo) -> None:
        self.state.delete_pod(pod)
        if node := self._count(pod, -1):
            self._freed |= node.bit
            before = self.terminating.pop(pod, None)
            for hints in self._hints:
                if hints.hints:
                    self.retry(hints.after_leaving(self.state, pod, node))
                    self.retry(hints.after_move(before) if before else ())

    def withdraw_pending(self, pod: PodInfo) -> None:
        """Deletes a pod that was Pending before the scenario."""
        queued = (wanted for wanted in self.waiting_of(pod.template) if wanted.pod is pod)
        if wanted := next(queued, None):
            self._withdraw(wanted)
        else:
            self.state.remove_pod(pod)

    def nodes_tainted(self) -> None:
        self._cycles.clear()
        for hints in self._hints:
            self.retry(hints.after_tainting())

    def retry_all(self) -> None:
        """Retries every waiting pod, as is needed when nodes have come or gone."""
        self._cycles.clear()
        for hints in self._hints:
            self.retry(hints.hints)

    def bind(self, wanted: WantedPod, placed: PodInfo) -> None:
        self._add_pod(placed)
        self._withdraw(wanted)
        wanted.pod = placed

    def _withdraw(self, wanted: WantedPod) -> None:
        """Takes a pod out of the queue, and its Pending form out of the state."""
        replicas = self._replicas[wanted.pod.template]
        replicas.pods.remove(wanted)
        self._nominate(wanted, "")
        self.state.remove_pod(wanted.pod)
        if not replicas.pods:
            del self._replicas[replicas.template]
            self._unschedulable.remove(replicas.template)

    # Scheduling

    def decisions(self) -> Iterator[Decision]:
        """Tries pods until every one that is left has failed. The caller may add and delete pods meanwhile."""
        while self._active or self._backoff:
            if not self._active:
                self._activate(replicas := next(iter(self._backoff)))
                del self._backoff[replicas]
                continue
            replicas = heapq.heappop(self._active)[-1]
            decision = self._try_in_turn(replicas)
            replicas.is_active = False
            if decision and replicas.pods:
                self._activate(replicas, at_once=self._choices.in_a_row or len(self._active) > _INTERLEAVED)
            elif replicas.pods:
                self._unschedulable.remove(replicas.template)
                self._unschedulable.add(self.cycle(replicas.template))
            if decision:
                yield decision

    def _try_in_turn(self, replicas: _Replicas) -> Decision | None:
        failed: set[int] = set()  # These are the shapes of the replicas that have failed.
        for _ in range(len(replicas.pods)):
            wanted, cycle = replicas.pods[0], self.cycle(replicas.template)
            shape, awaits_victims = cycle.shape(wanted.pod), self._awaits_victims(wanted)
            if shape not in failed or wanted.nominated_node:
                if decision := self._try(cycle, wanted, may_preempt=not awaits_victims):
                    return decision
                if not awaits_victims and wanted.repeated_preemptions < _ENDLESS:
                    failed.add(shape)
                    if shape < 0 and not self._nominees:  # they are all alike
                        break
            replicas.pods.rotate(-1)
        return None

    def _try(self, cycle: CycleState, wanted: WantedPod, *, may_preempt: bool) -> Decision | None:
        self._choices.steps += 1
        self.state.tick()
        pod = wanted.pod
        if wanted.predecessor and (uncertainty := self._baseline.uncertainty(pod, cycle)):
            self._withdraw(wanted)
            wanted.uncertainty = uncertainty
            return Decision(wanted)
        if node := self._node_for(cycle, wanted):
            self.bind(wanted, cycle.reserve(pod, node))
            return Decision(wanted)
        if not may_preempt or self._preemptor is None or not self.state.can_preempt(pod.template):
            return None
        self._nominate(wanted, "")
        if wanted.repeated_preemptions == _ENDLESS:
            return None
        preemption = self._preemptor.choose(cycle, pod, ~self.closed, partial(self._with_nominees, cycle, wanted))
        if preemption is None:
            return None
        wanted.repeated_preemptions += all(victim not in self._baseline.state.pods for victim in preemption.victims)
        for other in list(self._nominees.get(preemption.node.name, ())):
            if other.pod.template.priority < pod.template.priority:
                self._nominate(other, "")
                self.retry([other.pod.template])
        self._nominate(wanted, preemption.node.name)
        return Decision(wanted, preemption)

    def _node_for(self, cycle: CycleState, wanted: WantedPod) -> NodeInfo | None:
        pod, nodes = wanted.pod, self.state.nodes
        within = nodes.all & ~self.closed & ~(self._baseline.without_room(pod.template) & ~self._freed)
        node = next(cycle.feasible(pod, nodes.named(wanted.nominated_node)), None) if wanted.nominated_node else None
        while within and (node := node or self._choices.node(cycle, pod, within)):
            if node.name not in self._nominees:
                return node
            with self._with_nominees(cycle, wanted, node):
                if cycle.passes(pod, node):
                    return node
            within, node = within & ~node.bit, None
        return None

    @contextmanager
    def _with_nominees(self, cycle: CycleState, wanted: WantedPod, node: NodeInfo) -> Iterator[None]:
        """Counts the pods that are nominated to a node as being on it, while the context lasts.

        A nominated pod counts on its own node alone, and only against pods of the same or a lower priority.
        """
        others = (other.pod for other in self._nominees.get(node.name, ()) if other is not wanted)
        nominees = [pod.on(node.name) for pod in others if pod.template.priority >= cycle.template.priority]
        for pod in nominees:
            cycle.add_pod(pod)
        yield
        for pod in nominees:
            cycle.remove_pod(pod)

    def _awaits_victims(self, wanted: WantedPod) -> bool:
        pods = self.state.pods.on(wanted.nominated_node) if wanted.nominated_node and self.terminating else ()
        return any(pod in self.terminating and pod.template.priority < wanted.pod.template.priority for pod in pods)

    def _nominate(self, wanted: WantedPod, node: str) -> None:
        if before := wanted.nominated_node:
            self._nominees[before].remove(wanted)
            if not self._nominees[before]:
                del self._nominees[before]
        wanted.nominated_node = node
        if node:
            self._nominees.setdefault(node, []).append(wanted)

    def _count(self, pod: PodInfo, delta: int) -> NodeInfo | None:
        """Tells the cycles and the waiting pods that a pod has come or gone. Returns its node, if that is known."""
        if node := self.state.nodes.by_name.get(pod.node):
            for cycle in self._cycles.values():
                cycle.count(pod, delta)
            for hints in self._hints:
                self.retry(hints.after_move(pod.template))
        return node

    def retry(self, templates: Iterable[TemplateInfo]) -> None:
        for template in list(templates):
            if template not in self._adopted and len(self._hints) > 1 and template in self._hints[1].hints:
                self._adopt(template)
            if replicas := self._replicas.get(template):
                self._unschedulable.remove(template)
                if not self._choices.backs_off:
                    self._activate(replicas)
                elif not replicas.is_active:
                    self._backoff[replicas] = None

    def _adopt(self, template: TemplateInfo) -> None:
        self._adopted.add(template)
        pods = [pod for pod in self._baseline.pending.get(template, ()) if pod in self.state.pods]
        if adopted := [WantedPod(pod, was_waiting=True, created=True) for pod in pods]:
            self._choices.had_choices = True
            self.retried += adopted
            self._replicas.setdefault(template, _Replicas(template)).pods.extend(adopted)

    def _activate(self, replicas: _Replicas, *, at_once: bool = False) -> None:
        if replicas.pods and not replicas.is_active:
            replicas.is_active = True
            turn = -1 if at_once else self._choices.turn(replicas.pods[0].was_waiting)
            heapq.heappush(self._active, (-replicas.template.priority, turn, next(self._arrivals), replicas))
