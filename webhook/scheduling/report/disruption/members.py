"""Explains an outage of a StatefulSet: whether it keeps its majority, and which disks tie members to dead nodes."""

from collections import Counter
from collections.abc import Iterator

from webhook.model.paths import dig, listed, mapping, printable, show
from webhook.scheduling.framework.edits import Cost, Edit
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.report.disruption.stranded import OUT_OF_SERVICE
from webhook.scheduling.report.fixes import Fix
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.simulate.scenarios.outage import Loss
from webhook.scheduling.simulate.simulation import Simulation
from webhook.scheduling.state.claims import usable_claims
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.terms import PodTerm


def loses_majority(loss: Loss) -> bool:
    """Says whether at most half of a StatefulSet's members run.

    A set of two never counts, since nobody runs a quorum that could lose neither member.
    """
    return loss.key.kind == "StatefulSet" and loss.replicas > 2 and 2 * loss.running <= loss.replicas


def majority_reason(simulation: Simulation, loss: Loss) -> Reason:
    lost, nodes = [pod for pod, _ in loss.unreplaced], simulation.state.nodes
    zones = {nodes.zone_of(nodes.by_name[pod.node]) for pod in lost}
    where = f"zone {zones.pop()} holds" if len(zones) == 1 and all(zones) else "the dead nodes hold"
    disks = " and their disks" if lost and all(_is_pinned(simulation, pod) for pod in lost) else ""
    message = f"it loses its majority: {where} {len(lost)} of its {loss.replicas} members{disks}"
    return Reason("majority", ("spec", "volumeClaimTemplates" if disks else "replicas"), printable(message))


def pinned_reasons(simulation: Simulation, lost: list[PodInfo]) -> list[Reason]:
    if not (names := [pod.name for pod in lost if _is_pinned(simulation, pod)]):
        return []
    message = f"a disk that only the dead nodes can attach keeps it from running anywhere else: {listed(names)}"
    return [Reason("volume-affinity", ("spec", "volumeClaimTemplates"), printable(message))]


def fixes(simulation: Simulation, loss: Loss, lost: list[PodInfo]) -> Iterator[Fix]:
    if _all_run_elsewhere(simulation, lost):
        yield Fix((Edit(Cost.SETTING, f"{OUT_OF_SERVICE}, so that the members are made again elsewhere"),), {}, {})
    if loses_majority(loss) and (moves := _rebalanced(simulation, loss, lost)):
        words = " and ".join(f"{name} to zone {zone}" for name, zone in moves)
        new_claim = ", with a new claim there whose data it gets from the other members" if lost[0].mounts else ""
        yield Fix((Edit(Cost.DISRUPT, f"beforehand, move {words}{new_claim}"),), {}, {})


def _is_pinned(simulation: Simulation, pod: PodInfo) -> bool:
    return bool(pod.mounts) and not simulation.baseline.cycle(pod.template).pinned(pod) & ~simulation.queue.closed


def _all_run_elsewhere(simulation: Simulation, lost: list[PodInfo]) -> bool:
    state, names = simulation.state.fork(), {pod.name for pod in lost}
    for pod in list(state.selected(PodTerm((), frozenset({lost[0].template.namespace})))):
        if pod.terminating and pod.name in names:
            state.delete_pod(pod)
    return all(_place(state, pod, ~simulation.queue.closed) for pod in lost)


def _rebalanced(simulation: Simulation, loss: Loss, lost: list[PodInfo]) -> list[tuple[str, str]]:
    """Returns the fewest members to move beforehand, each with its new zone, so that the set keeps its majority."""
    state = simulation.baseline.state.fork()
    nodes, owner = state.nodes, lost[0].template.owner
    templates = [t for t in state.pods.templates(loss.key.namespace) if t.owner == owner and not t.terminating]
    held = Counter(
        nodes.zone_of(nodes.by_name[pod.node])
        for template in templates
        for pod in state.on_nodes(state.pods.of(template))
    )
    moves = []
    for pod in lost[::-1][: loss.replicas // 2 + 1 - loss.running]:
        state.delete_pod(pod)
        for use in usable_claims(state, pod):
            spec = {key: value for key, value in mapping(dig(use.obj, "spec")).items() if key != "volumeName"}
            metadata = {"namespace": use.key[0], "name": use.key[1]}
            state.put({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
        zones = sorted(nodes.zones().items(), key=lambda entry: held[entry[0]])
        roomy = ((name, zone) for name, zone in zones if name and 2 * (held[name] + 1) < loss.replicas)
        name = next((name for name, zone in roomy if _place(state, pod, zone & ~simulation.queue.closed)), None)
        if name is None:
            return []
        held[name] += 1
        moves.append((show(pod.name), name))
    return moves


def _place(state: ClusterState, pod: PodInfo, within: NodeSet) -> bool:
    cycle, new = new_cycle(state, pod.template), PodInfo(pod.name, pod.template, pod.mounts)
    node = next(cycle.feasible(new, within), None)
    return node is not None and bool(cycle.place(new, node))
