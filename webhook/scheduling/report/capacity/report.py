"""Builds the report of `berth capacity`."""

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from itertools import chain, islice
from typing import NamedTuple

from webhook.model.paths import printable
from webhook.scheduling.controllers.ownership import WorkloadKey
from webhook.scheduling.report.capacity import notes
from webhook.scheduling.report.capacity.holds import HoldReasons
from webhook.scheduling.report.capacity.selector_fixes import selector_fixes
from webhook.scheduling.report.disruption.stranded import why_stranded
from webhook.scheduling.report.fixes import Fix, refusal_fixes
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.simulate.capacity.question import CapacityQuestion
from webhook.scheduling.simulate.capacity.search import CapacityAnswer, PlanSearch, Unplaced
from webhook.scheduling.simulate.capacity.shrink import MoreNeeded
from webhook.scheduling.simulate.scale_up.new_nodes import ORIGIN
from webhook.scheduling.simulate.work import Ask, Certainty, Work, least_sure
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo
from webhook.scheduling.state.requests import Amounts

REMOVE, STAY, ADD = "remove", "stay", "add"
_FIXES, _WORKLOADS_WITH_FIXES = 2, 20


class Addition(NamedTuple):
    like: str
    zone: str
    nodes: int


class NodeLoad(NamedTuple):
    """Holds the load of one sized or new node. `after` is how one of the orders ended."""

    name: str
    zone: str
    action: str
    like: str  # For a new node, this names its model.
    allocatable: Amounts
    before: Amounts  # requested
    after: Amounts
    reasons: Sequence[Reason] = ()  # why it stays


class UnplacedWorkload(NamedTuple):
    key: WorkloadKey
    pods: int
    reasons: Sequence[Reason]
    fixes: Sequence[Fix]


class CapacityReport(NamedTuple):
    retires: bool
    adds_for_pending: bool  # some of the new nodes are for pods that are Pending now
    add: list[Addition]
    remove: list[str]
    nodes: list[NodeLoad]
    at_least: int
    certainty: Certainty
    orders_tried: int
    unplaced: list[UnplacedWorkload]
    deletes_empty_dirs: bool
    notes: list[str]

    def nodes_to(self, *actions: str) -> int:
        return sum(node.action in actions for node in self.nodes)

    @property
    def needed(self) -> int:
        """Returns the count that `at_least` bounds. A node that was to be replaced, and must stay, is not counted."""
        return self.nodes_to(ADD) if self.retires else self.nodes_to(ADD, STAY)


def capacity(question: CapacityQuestion, progress: Callable[[str], None]) -> CapacityReport:
    answer = PlanSearch(question, progress).answer()
    plan, zone_key = answer.checked.plan, question.state.nodes.zone_key
    progress("finding the reasons")
    reasons = HoldReasons(question)
    nodes = list(_loads(question, answer, reasons))
    added = Counter((model.labels.get(zone_key, ""), model.pool) for model in plan.add)
    risks, doubts = list(notes.drain_risks(question, answer)), list(notes.doubts(question, answer))
    certainty = least_sure(
        answer.checked.certainty,
        Certainty.UNEXAMINED if doubts else Certainty.SAMPLED if risks else Certainty.PROVEN,
    )
    local_data = notes.local_data(question, answer)
    report = CapacityReport(
        question.retires,
        answer.adds_for_pending,
        [Addition(like, zone, count) for (zone, like), count in sorted(added.items())],
        list(plan.remove),
        nodes,
        answer.at_least,
        certainty,
        answer.checked.orders,
        list(_unplaced(question, answer)),
        "emptyDir" in local_data,
        [*local_data.values(), *risks, *doubts, *notes.others(question, answer)],
    )
    growing = {name for name, hold in answer.holds.items() if isinstance(hold, MoreNeeded) or question.retires}
    holding = [node.reasons[0] for node in nodes if node.reasons and node.name not in growing]
    lack = [reasons.of_lack(answer.last_lack)] if plan.add and answer.last_lack else []
    return report._replace(notes=[*notes.gap(report.needed, report.at_least, holding, lack), *report.notes])


def _loads(question: CapacityQuestion, answer: CapacityAnswer, reasons: HoldReasons) -> Iterator[NodeLoad]:
    before, after = question.state, answer.checked.play.state

    def load(node: NodeInfo, action: str, like: str = "") -> NodeLoad:
        requested = _requested(before, node), _requested(after, node)
        return NodeLoad(node.name, before.nodes.zone_of(node), action, like, node.allocatable, *requested)

    for name in before.nodes.names(question.sized):
        node, hold = before.nodes.by_name[name], answer.holds.get(name)
        yield load(node, REMOVE) if hold is None else load(node, STAY)._replace(reasons=reasons.of(name, hold))
    for number, node in enumerate(after.nodes.each(after.new_nodes & ~before.new_nodes), 1):
        yield load(node, ADD, node.obj[ORIGIN].pool)._replace(name=f"new-{number}")


def _requested(state: ClusterState, node: NodeInfo) -> Amounts:
    return {resource: amount for resource, amount in state.pods.usage(node.name).requested.items() if amount}


def _unplaced(question: CapacityQuestion, answer: CapacityAnswer) -> Iterator[UnplacedWorkload]:
    for workload, fault in question.demands.refused:
        reason = Reason("refused", fault.path, printable(f"no pod can be made of it: {fault.message}"))
        fixes = islice(refusal_fixes(question.state, workload, fault, Ask(Work(), risks=False)), _FIXES)
        key = WorkloadKey(workload.namespace, workload.kind, workload.name)
        yield UnplacedWorkload(key, 0, [reason], list(fixes))
    shown = {key: found for key, found in sorted(answer.unplaced.items()) if not notes.is_elsewhere(question, found)}
    for failure in {found.failure: None for found in shown.values()}:
        # With one of each model there, the reasons speak of them, and a fix may rely on them.
        nodes = failure.simulation.state.nodes.each(failure.simulation.state.new_nodes)
        there = {id(node.obj[ORIGIN]) for node in nodes}
        failure.simulation.add_nodes(
            [model for model in question.models if question.retires and id(model) not in there]
        )
    for number, (key, found) in enumerate(shown.items()):
        yield _explained(question, key, found, with_fixes=number < _WORKLOADS_WITH_FIXES)


def _explained(question: CapacityQuestion, key: WorkloadKey, found: Unplaced, *, with_fixes: bool) -> UnplacedWorkload:
    first = min(found.pods, key=lambda wanted: not wanted.created)
    alike = [first, *(w for w in found.pods if w is not first and w.pod.template is first.pod.template and w.created)]
    simulation = found.failure.simulation
    reasons, fixes, workload = why_stranded(simulation, alike, question.sized if question.retires else 0)
    if workload and question.retires:
        new = simulation.state.new_nodes  # What keeps it off the nodes that are not being sized needs no mention.
        reasons = [reason._replace(aside=False) for reason in reasons if reason.removes & new] or reasons
        fixes = chain(selector_fixes(simulation.state, workload, question.models), fixes)
    return UnplacedWorkload(key, len(found.pods), reasons, list(islice(fixes, _FIXES * with_fixes)))
