"""Finds whether the verdict on a workload holds in other orders than the likely one."""

from collections.abc import Iterator

from webhook.scheduling.controllers.statefulset import StatefulSet
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.framework.wording import pods_named
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.simulate.baseline import Baseline
from webhook.scheduling.simulate.choices import Choices
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.simulate.verdict.judge import candidates_for, competing
from webhook.scheduling.simulate.verdict.outcome import FITS, NEVER, QUOTA, UNKNOWN, Outcome
from webhook.scheduling.simulate.wanted import WantedPod
from webhook.scheduling.simulate.work import Certainty, OtherOrders, least_sure
from webhook.scheduling.state.pods import PodInfo


def examined(outcome: Outcome) -> Outcome:
    """Returns the outcome with its certainty, and with whatever other orders have shown."""
    if outcome.verdict == UNKNOWN:
        return outcome
    if outcome.verdict == NEVER or outcome.cause == QUOTA or not outcome.pods:
        return outcome._replace(certainty=Certainty.PROVEN)
    ahead = [pod for pod in outcome.start.assumed if pod in outcome.start.pods and not pod.nominated_node]
    preempts = bool(outcome.preemptions or outcome.overtaken_by)
    if not preempts and not ahead and (outcome.verdict != FITS or _fits_in_any_order(outcome)):
        return outcome
    has_successors = any(victim.template.owner for victim in outcome.victims)
    if preempts and not ahead and outcome.certainty == Certainty.PROVEN and not has_successors:
        return outcome
    state = outcome.start.fork()
    for pod in ahead:
        state.remove_pod(pod)
        state.add_pod(pod.on(""))
    for pod in outcome.own if _is_replaced_in_turn(outcome) else ():
        state.add_pod(pod)
    baseline = Baseline(state, least_priority=outcome.template.priority)
    orders = OtherOrders(outcome.ask.work, len(outcome.pods) + len(ahead) + 5 * len(outcome.victims))
    for choices in orders:
        outcome = _with_play(outcome, *_play(outcome, baseline, choices, ahead))
        if outcome.verdict == UNKNOWN:
            break
    earlier = outcome.certainty if not preempts else Certainty.PROVEN
    return outcome._replace(certainty=least_sure(earlier, orders.certainty))


def _fits_in_any_order(outcome: Outcome) -> bool:
    """Says whether the replicas are sure to fit however they are placed.

    That is so if they are alike and have at most one constraint across nodes.

    Each placement takes one slot of its node and one of its domain, and closes no other. A spread only ever opens
    domains as it grows. With two such constraints, a node can use up a slot of each, and a better node neither.
    """
    cycle, pods = new_cycle(outcome.start, outcome.template), outcome.pods
    if len(pods) == 1:
        return True
    return not outcome.now.searched and sum(_constraints_across_nodes(cycle, pods)) <= 1


def _constraints_across_nodes(cycle: CycleState, pods: list[PodInfo]) -> Iterator[int]:
    """Yields counts of constraints, for the caller to add up. Whatever the proof does not cover counts as two."""
    if not cycle.template.daemon and len(set(map(cycle.shape, pods))) > 1:
        yield 2
    for proof in cycle.proofs:
        bounds = proof.bounds(pods[:1])
        yield len(bounds.spreads) + sum(not cycle.state.nodes.has_one_node_each(key) for key in bounds.one_per_domain)
        yield 2 * bool(proof.needs_other_pods or proof.hides_choices(pods) or proof.partitions(cycle.reach()))


def _is_replaced_in_turn(outcome: Outcome) -> bool:
    return isinstance(outcome.workload, StatefulSet) and bool(outcome.own)


def _play(
    outcome: Outcome, baseline: Baseline, choices: Choices, ahead: list[PodInfo]
) -> tuple[Simulation, list[WantedPod]]:
    choices.candidates = candidates_for(len(outcome.pods))
    simulation = competing(baseline, choices, outcome.now.cycle)
    simulation.queue.retry({pod.template: None for pod in ahead})
    old = {pod.name: pod for pod in outcome.own} if _is_replaced_in_turn(outcome) else {}
    wanted: list[WantedPod] = []
    for pods in [[pod] for pod in outcome.pods] if old or outcome.workload.starts_in_order else [outcome.pods]:
        if (namesake := old.get(pods[0].name)) and namesake in simulation.state.pods:
            simulation.delete(namesake, replace=False)
            simulation.settle(scales_up=False)
        wanted += simulation.submit(pods)
        simulation.settle(scales_up=False)
        if not wanted[-1].pod.node:
            break
    return simulation, wanted


def _with_play(outcome: Outcome, simulation: Simulation, wanted: list[WantedPod]) -> Outcome:
    runs = all(simulation.latest(new).pod.node for new in wanted)
    own = [done for done in simulation.preempted if done.preemptor.pod.template is outcome.template]
    victims = [victim for done in own for victim in done.successors if victim.obj]
    rivals = [other.pod for other in simulation.retried() if other.pod.node] if own else []
    # A successor that wins only while the preemptor backs off is a risk, and no reason to doubt the verdict.
    if outcome.verdict == FITS and not runs and not rivals and not simulation.choices.backs_off:
        for done in own:
            for victim, successor in done.successors.items():
                if successor and successor.pod.node and victim.obj:
                    named = pods_named(outcome.state, outcome.template, [victim], str)
                    message = f"it may never run: it must preempt {named}, whose replacement can take another node"
                    doubt = Uncertainty(outcome.template.path, f"{message} and keep it out again")
                    return outcome.unknown(doubt)._replace(at_risk=True, certainty=Certainty.SAMPLED)
    known = {pod.key for pod in (*outcome.victims, *outcome.other_victims)}
    return outcome._replace(
        at_risk=outcome.at_risk or runs != (outcome.verdict == FITS),
        other_victims=[*outcome.other_victims, *(victim for victim in victims if victim.key not in known)],
        rivals=list({pod.key: pod for pod in (*outcome.rivals, *rivals)}.values()),
    )
