"""Words what a plan costs, what it rests on, and what keeps it above its lower bound."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from webhook.model.paths import count, dig, listed, printable, sequence
from webhook.scheduling.controllers.ownership import WorkloadKey, key_of_workload
from webhook.scheduling.report.disruption.risks import outside_risks, unseen_holds
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.simulate.baseline import pending_by_template
from webhook.scheduling.simulate.capacity.play import Phase
from webhook.scheduling.simulate.capacity.question import CapacityQuestion
from webhook.scheduling.simulate.capacity.search import CapacityAnswer, Unplaced
from webhook.scheduling.simulate.scale_up.new_nodes import daemons_for
from webhook.scheduling.simulate.scale_up.node_pools import pools_of
from webhook.scheduling.simulate.scenarios.drain import pods_to_drain
from webhook.scheduling.state.pods import PodInfo

_CLOSE = 1.05
_NAMED = 5
_CAUSES = {
    "resource": "their pods' requests, since the free room is in smaller pieces",
    "budget": "a PodDisruptionBudget",
    "spread": "a topology spread constraint",
    "anti-affinity": "pod anti-affinity",
    "volume-affinity": "the affinity of a volume",
}
_LOCAL = {
    "emptyDir": "lose what is in their emptyDir volumes",
    "hostPath": "leave behind what is in their hostPath volumes",
}


def gap(needed: int, least: int, holding: Sequence[Reason], lack: Sequence[Reason]) -> Iterator[str]:
    """Yields a note on why the plan is well above its lower bound, if it is.

    `holding` has a reason for each node that stays, and `lack` has one for the last node that is added.
    """
    if needed <= least * _CLOSE:
        return
    said = [f"This is {count(needed - least, 'node')} above the lower bound, which counts on a perfect packing."]
    kinds = Counter(reason.kind for reason in holding)
    for kind, nodes in kinds.most_common(2):
        example = next(reason.message for reason in holding if reason.kind == kind)
        cause = _CAUSES.get(kind, f"a constraint of the kind {kind}")
        said.append(f"Of the nodes that stay, {nodes:,} cannot go because of {cause}. For example, {example}.")
    yield " ".join([*said, *(f"With fewer new nodes, {reason.message}." for reason in lack)])


def local_data(question: CapacityQuestion, answer: CapacityAnswer) -> dict[str, str]:
    """Returns a note for each kind of volume whose data is on a node that is to go."""
    state, found = question.state, dict[str, set[str]]()
    for name in answer.checked.plan.remove:
        for pod in pods_to_drain(state, name):
            for source in local_sources(pod):
                found.setdefault(source, set()).add(f"{'/'.join(pod.key)} on {name}")
    return {source: f"These pods {_LOCAL[source]}: {_some(pods)}." for source, pods in sorted(found.items())}


def local_sources(pod: PodInfo) -> list[str]:
    """Returns the kinds of its volumes whose data stays with the node when the pod moves."""
    volumes = [] if pod.template.permanent else sequence(dig(pod.obj, "spec", "volumes"))
    return [source for source in _LOCAL if any(dig(volume, source) is not None for volume in volumes)]


def drain_risks(question: CapacityQuestion, answer: CapacityAnswer) -> Iterator[str]:
    """Yields a note for each operator, webhook or the like that has a say in the plan's drains."""
    risks: dict[str, set[str]] = {}
    for drain in answer.checked.play.drains:
        for drained in (drained for drained in drain.pods if drained.pod.obj):
            for reason in outside_risks(question.baseline, drained, drain.name):
                risks.setdefault(reason.message, set()).add("/".join(drained.pod.key))
    yield from (f"A drain is at risk through {_some(pods)}: {message}." for message, pods in risks.items())


def doubts(question: CapacityQuestion, answer: CapacityAnswer) -> Iterator[str]:
    """Yields a note for each part of the answer that could not be worked out."""
    state, baseline, demands = question.state, question.baseline, question.demands
    unknown = (pods[0] for template, pods in pending_by_template(state).items() if template not in baseline.pending)
    if keys := {key_of_workload(state, pod) for pod in unknown}:
        yield f"The Pending pods of these are not counted, since berth cannot tell where they may go: {_some(keys)}."
    for demand in {demand.key: demand for demand in (*demands.applied, *demands.peak)}.values():
        if doubt := baseline.uncertainty(demand.next_pod(state)):
            yield printable(f"{demand.key} is counted, though {doubt.message}.")
    if answer.checked.plan.remove and not state.listed("PodDisruptionBudget"):
        yield "PodDisruptionBudgets were not read, and one could hold a drain."
    if demands.unread:
        yield f"These are not counted at their peak, since berth could not read their pods: {_some(demands.unread)}."


def is_elsewhere(question: CapacityQuestion, found: Unplaced) -> bool:
    """Says whether the unplaced pods are Pending now, and ask for none of a selection of the nodes."""
    nodes = question.state.nodes
    meant = found.pods[0].pod.template.meant_nodes(nodes)
    return found.failure.phase is Phase.PENDING and question.sized != nodes.all and not meant & question.sized


def others(question: CapacityQuestion, answer: CapacityAnswer) -> Iterator[str]:
    state, play, plan = question.state, answer.checked.play, answer.checked.plan
    if play.beyond_room:
        yield (
            f"More nodes would not bring back all that these lose with some zone: {_some(play.beyond_room)}. "
            "`berth outage` says why."
        )
    if elsewhere := [key for key, found in answer.unplaced.items() if is_elsewhere(question, found)]:
        yield f"These have Pending pods that ask for other nodes, and `berth pending` says why: {_some(elsewhere)}."
    if question.retires and (lacking := _daemon_sets_left_behind(question)):
        yield f"These run on the old nodes, and would not run on the new ones: {_some(lacking)}."
    if pools_of(state) and (plan.add or plan.remove):
        yield "The cluster has an autoscaler, and the answer counts on no node that it would add."
    if plan.remove:
        yield from unseen_holds(state)


def _daemon_sets_left_behind(question: CapacityQuestion) -> set[WorkloadKey]:
    state = question.state
    on_new = {(t.namespace, t.owner.name) for new in question.models for t in daemons_for(state, new) if t.owner}
    on_old = (pod for name in state.nodes.names(question.sized) for pod in state.permanent_pods.on(name))
    keys = {key_of_workload(state, pod) for pod in on_old if pod.template.daemon}
    return {key for key in keys if (key.namespace, key.name) not in on_new}


def _some(items: Iterable[object]) -> str:
    return printable(listed(sorted(map(str, items)), _NAMED))
