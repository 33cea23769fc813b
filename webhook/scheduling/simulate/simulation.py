"""Runs one play of a scenario, with the queue, the controllers and the autoscaler on a fork of their own."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from webhook.model.paths import show
from webhook.policy.scheduling import Taint
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.simulate.attach_detach import Attachments
from webhook.scheduling.simulate.baseline import Baseline
from webhook.scheduling.simulate.budgets import is_healthy
from webhook.scheduling.simulate.choices import Choices
from webhook.scheduling.simulate.controllers import REPLACE_AT_ONCE, Controllers
from webhook.scheduling.simulate.preemption import Preemption, Preemptor
from webhook.scheduling.simulate.queue import SchedulingQueue
from webhook.scheduling.simulate.scale_up.from_pools import from_pools
from webhook.scheduling.simulate.scale_up.new_nodes import NewNode, add_nodes
from webhook.scheduling.simulate.scale_up.node_pools import pools_of
from webhook.scheduling.simulate.wanted import WantedPod
from webhook.scheduling.state.nodes import NodeInfo, NodeSet
from webhook.scheduling.state.pods import PodInfo


class Preempted(NamedTuple):
    """Records one preemption that happened."""

    preemptor: WantedPod
    preemption: Preemption
    successors: dict[PodInfo, WantedPod | None]  # It covers each victim that was not terminating already.


class Simulation:
    """Plays one scenario. The scenario makes events happen, and calls `run` or `settle` to let Kubernetes answer them.

    With `alone`, other workloads stay out of it: their Pending pods are not tried again, and victims are not replaced.
    """

    def __init__(self, baseline: Baseline, choices: Choices, *, alone: bool = False, preempts: bool = True) -> None:
        self.baseline, self.choices, self.state = baseline, choices, baseline.state.fork()
        self.controllers = Controllers(baseline, choices)
        self.attachments = Attachments(baseline.state, choices)
        preemptor = Preemptor(self.controllers.budgets, choices) if preempts else None
        self.queue = SchedulingQueue(baseline, self.state, choices, preemptor)
        self.lost_zone = ""  # no node is added there
        self.has_autoscaler = True  # If this is false, no node pool adds a node.
        self.replaces_victims = self._others_compete = not alone
        self.preempted: list[Preempted] = []
        self._placed: dict[PodInfo, WantedPod] = {}
        self._after_preemption: dict[WantedPod, WantedPod] = {}
        self._stand_ins: dict[WantedPod, WantedPod] = {}
        self._unattached: list[WantedPod] = []
        # By a new node's name, this says why it is not certain that a pool adds it.
        self._guessed_nodes: dict[str, str] = {}
        if not alone:
            self.queue.include_pending()

    def include_unattached(self) -> None:
        """Lets the pods that wait for a disk start, once its node lets go of it."""
        self._unattached = [WantedPod(pod, was_waiting=True, created=True) for pod in self.baseline.unattached]
        for wanted in self._unattached:
            self._start(wanted)

    # Events

    def want(self, pods: Iterable[PodInfo]) -> list[WantedPod]:
        """Has a controller ask for these pods. They are created once their quota allows."""
        wanted = list(map(WantedPod, pods))
        self.controllers.uncreated += wanted
        return wanted

    def submit(self, pods: Sequence[PodInfo]) -> list[WantedPod]:
        """Queues pods of one template as if they had just been created."""
        wanted = list(map(WantedPod, pods))
        if wanted:
            self.queue.add(wanted)
        return wanted

    def delete(self, pod: PodInfo, *, replace: bool = True) -> WantedPod | None:
        """Deletes a pod and returns its successor.

        On a node that is down, nothing ever confirms that the pod has ended.
        """
        self.stop(pod)
        successor = self.controllers.pod_deleted(pod, replace=replace)
        if self._others_compete:
            self.controllers.quota_freed(pod.template.namespace)
        # While a pod terminates, its successor may fail for that reason alone, and then preempt.
        self.choices.had_choices |= successor is not None and self.state.can_preempt(pod.template)
        if self.queue.closed & self.state.nodes.named(pod.node):
            self.queue.begin_termination(pod)
        elif self.choices.ends_slowly and not pod.terminating:
            self.queue.terminating[self.queue.begin_termination(pod)] = pod.template
        else:
            self.queue.delete_pod(pod)
        return successor

    def stop(self, pod: PodInfo) -> None:
        """Records that a pod is no longer ready."""
        if self.is_ready(pod):
            self.controllers.count_ready(pod, -1)
        elif pod in self._placed:
            self.attachments.waiting.remove(self._placed[pod])

    def cordon(self, nodes: NodeSet) -> None:
        self.state.cordon(nodes)
        self.queue.nodes_tainted()

    def taint(self, nodes: NodeSet, taint: Taint) -> None:
        self.state.taint(nodes, taint)
        self.queue.nodes_tainted()

    def add_nodes(self, nodes: Sequence[NewNode]) -> list[NodeInfo]:
        added = add_nodes(self.state, nodes, like_in=self.baseline.state)
        self.queue.retry_all()
        return added

    def remove_nodes(self, nodes: NodeSet) -> None:
        self.state.remove_nodes(nodes)
        self.queue.retry_all()

    # Kubernetes' answer

    def run(self) -> bool:
        """Creates, schedules and starts what can be at this moment. Returns whether any pod got further."""
        moved = False
        while self._create() | self._schedule() | self._attach():
            moved = True
        return moved

    def settle(self, *, scales_up: bool = True) -> bool:
        """Goes on until nothing moves: terminating pods end, and node pools add nodes. Returns whether anything did."""
        moved = False
        while self.run() or self._end_pods() or (scales_up and self.has_autoscaler and self._scale_up()):
            moved = True
        return moved

    # What came of it

    def is_ready(self, pod: PodInfo) -> bool:
        return self._placed[pod].runs if pod in self._placed else is_healthy(self.state, pod)

    def has_started(self, pod: PodInfo) -> bool:
        return pod not in self._placed or self._placed[pod].runs

    def waiting(self) -> list[WantedPod]:
        pending = [wanted for replicas in self.queue.waiting().values() for wanted in replicas]
        return [*self.controllers.uncreated, *pending, *self.attachments.waiting]

    def retried(self) -> list[WantedPod]:
        """Returns the pods that did not run before the scenario, and that it has given another chance."""
        return [*self.queue.retried, *self.controllers.retried, *self._unattached]

    def latest(self, wanted: WantedPod) -> WantedPod:
        """Returns the last of a pod's successors, since a pod that has run may be preempted in its turn."""
        while wanted in self._after_preemption:
            wanted = self._after_preemption[wanted]
        return wanted

    def or_stand_in(self, wanted: WantedPod) -> WantedPod:
        """Returns the pod's latest successor, or a Pending replica that ran in its place.

        To a ReplicaSet, any replica is as good as another.
        """
        wanted, template = self.latest(wanted), wanted.pod.template
        if wanted.runs or not template.owner or template.owner.kind not in REPLACE_AT_ONCE:
            return wanted
        for other in self.retried():
            is_alike = (other.pod.template.namespace, other.pod.template.owner) == (template.namespace, template.owner)
            makes_up = not other.pod.bound or wanted.unattached  # a pod that had a node lacked only the disk
            last = self.latest(other)
            if is_alike and makes_up and last.runs and self._stand_ins.setdefault(other, wanted) is wanted:
                return last
        return wanted

    def _create(self) -> bool:
        created = False
        for alike in self.controllers.creatable(self.state) if self.controllers.uncreated else ():
            self.queue.add(alike)
            created = True
        return created

    def _schedule(self) -> bool:
        moved = False
        for wanted, preemption in self.queue.decisions():
            moved = True
            if preemption is None:
                self._start(wanted)
            else:
                self._preempt(wanted, preemption)
        return moved

    def _start(self, wanted: WantedPod) -> None:
        self._placed[wanted.pod] = wanted
        if self._guessed_nodes and not wanted.uncertainty and (guess := self._guessed_nodes.get(wanted.pod.node)):
            wanted.uncertainty = Uncertainty(wanted.pod.template.path, guess)
        if wanted.uncertainty or not wanted.pod.mounts or self.attachments.attach(self.state, wanted):
            self.controllers.count_ready(wanted.pod, 1)
        else:
            self.attachments.waiting.append(wanted)

    def _attach(self) -> bool:
        waiting, self.attachments.waiting = self.attachments.waiting, []
        for wanted in waiting:
            self._start(wanted)
        return len(self.attachments.waiting) < len(waiting)

    def _preempt(self, wanted: WantedPod, preemption: Preemption) -> None:
        successors = {}
        for victim in preemption.victims:
            if victim not in self.queue.terminating:
                replace = self.replaces_victims and not victim.template.permanent
                successors[victim] = successor = self.delete(victim, replace=replace)
                if victim in self._placed:
                    gone = WantedPod(victim.on(""), victim)
                    self._after_preemption[self._placed[victim]] = successor or gone
        self.preempted.append(Preempted(wanted, preemption, successors))
        self._create()

    def _end_pods(self) -> bool:
        ending = self.choices.order(list(self.queue.terminating))
        for pod in ending[: 1 + len(ending) // 8] if self.choices.one_at_a_time else ending:
            self.queue.delete_pod(pod)
        return bool(ending)

    def _scale_up(self) -> bool:
        """Lets node pools add nodes for the pods that stay Pending, and returns whether any did."""
        added_any = False
        for template in self.queue.waiting() if pools_of(self.state) else ():
            if added_any:
                self.run()  # a node that was just added may have room
            if not (waiting := self.queue.waiting_of(template)):
                continue
            self.choices.steps += len(waiting)
            cycle, by_pod = new_cycle(self.state, template), {wanted.pod: wanted for wanted in waiting}
            if (added := from_pools(cycle, list(by_pod), self.lost_zone, partly=True)[0]) is None:
                continue
            names = [node.name for node in self.add_nodes(added.nodes)]
            if added.guesses:
                pool = next((node.pool for node in added.nodes if node.guesses), added.nodes[0].pool)
                message = f"node pool {show(pool)} may add a node for it, but it is not known {added.guesses[0]}"
                self._guessed_nodes |= dict.fromkeys(names, message)
            by_pod[next(iter(added.placed))].new_nodes = added.nodes
            for pod, placed in added.placed.items():
                self.queue.bind(by_pod[pod], placed)
                if added.guesses:  # a node that is there may pass only because of the new ones
                    by_pod[pod].uncertainty = Uncertainty(template.path, message)
                self._start(by_pod[pod])
            added_any = self.choices.had_choices = True
        return added_any
