"""Explains why a node must stay."""

from webhook.model.amounts import describe_amount
from webhook.model.cluster import claim_ref
from webhook.model.paths import count, printable, show
from webhook.scheduling.controllers.ownership import key_of_workload
from webhook.scheduling.profiles import new_cycle
from webhook.scheduling.report.disruption.budget_words import budget_reason
from webhook.scheduling.report.disruption.finalizer_words import finalizer_reason
from webhook.scheduling.report.disruption.stranded import JOB_FAILS, why_stranded
from webhook.scheduling.report.reasons import Reason, as_values, reasons_for
from webhook.scheduling.simulate.capacity import shrink
from webhook.scheduling.simulate.capacity.play import Phase, PlanFailure
from webhook.scheduling.simulate.capacity.question import CapacityQuestion
from webhook.scheduling.simulate.scenarios.drain import HELD, LOST, MOVES, STAYS, NodeDrain
from webhook.scheduling.simulate.wanted import WantedPod

_WHEN = {Phase.IDLE: " for its next pod", Phase.PEAK: " at the peak"}
NOT_TRIED = "not-tried"


class HoldReasons:
    def __init__(self, question: CapacityQuestion) -> None:
        self._state = question.state
        self._lacks: dict[PlanFailure, Reason] = {}

    def of(self, name: str, hold: shrink.Hold) -> list[Reason]:
        if isinstance(hold, PlanFailure):
            drain = next((node for node in hold.nodes if node.name == name), next(iter(hold.nodes), None))
            reason = self._of_drain(hold, drain) if drain else self.of_lack(hold)
        else:
            reason = self._of_plain(hold)
        return [reason._replace(message=printable(reason.message))]

    def of_lack(self, failure: PlanFailure) -> Reason:
        if failure not in self._lacks:
            self._lacks[failure] = self._no_place(failure, min(failure.waiting, key=lambda wanted: not wanted.created))
        return self._lacks[failure]

    def _of_plain(self, hold: shrink.Hold) -> Reason:
        match hold:
            case shrink.ControlPlane():
                return Reason("control-plane", (), "it belongs to the control plane")
            case shrink.BarePod(pod):
                return Reason("bare-pod", (), f"{pod} has no controller, so nothing would make it again")
            case shrink.LastForVolume(volume):
                whose = f"volume {show(volume['metadata']['name'])} of claim {'/'.join(claim_ref(volume))}"
                return Reason("volume", (), f"no other node that stays can reach the data on {whose}")
            case shrink.NoRoom(pod, resource, others):
                few = f"no more than {count(others, 'node')} would"
                asks = f"{describe_amount(resource, pod.template.requests[resource])} of {resource}"
                key = key_of_workload(self._state, pod)
                return Reason("resource", (), f"a pod of {key} requests {asks}, and {few} have that much free")
            case shrink.HasUnplaced(pod):
                return Reason("unplaced", (), f"{key_of_workload(self._state, pod)} cannot move to the new nodes")
            case shrink.MoreNeeded():
                return Reason("resource", (), "more nodes like it are needed")
        return Reason(NOT_TRIED, (), "it was not tried, since the search had spent its work; select fewer nodes")

    def _of_drain(self, failure: PlanFailure, drain: NodeDrain) -> Reason:
        troubled = [drained for drained in drain.pods if drained.outcome not in (MOVES, STAYS)]
        if not troubled:
            return Reason("uncertainty", (), f"it is not known whether its drain ends; run `berth drain {drain.name}`")
        # A budget that waits for a successor is not the cause.
        drained = min(
            troubled,
            key=lambda drained: drained.outcome == HELD and bool(drained.refusal and drained.refusal.change < 0),
        )
        whose = key_of_workload(self._state, drained.pod)
        if drained.outcome == LOST:
            why = JOB_FAILS if drained.pod.template.owner else "nothing makes it again"
            return Reason("unreplaced", (), f"{whose} would be lost: {why}")
        if drained.finalizers or drained.refusal:
            reason = (
                budget_reason(self._state, drained.pod, drained.refusal)
                if drained.refusal
                else finalizer_reason(drained)
            )
            return reason._replace(message=f"its drain would hang on {whose}: {reason.message}")
        if drained.successor is None:
            return Reason("preempted", (), f"a pod of {whose} would be preempted, and has no other node")
        return self._no_place(failure, drained.successor)

    def _no_place(self, failure: PlanFailure, wanted: WantedPod) -> Reason:
        pod = failure.pods.get(wanted, wanted.pod)
        is_pending = wanted.created and not pod.node and not wanted.uncertainty
        reasons = as_values(reasons_for(new_cycle(failure.state.fork(), pod.template), pod)) if is_pending else []
        reasons = reasons or why_stranded(failure.simulation, [wanted]).reasons
        reason = next((reason for reason in reasons if reason.kind != "cordon" and not reason.aside), reasons[0])
        when = f" if zone {failure.zone} is lost" if failure.zone else _WHEN.get(failure.phase, "")
        lack = "may have no place" if wanted.uncertainty else "would have no place"
        message = "no other node that it may use would be left" if reason.kind == "cordon" else reason.message
        # Which pods are on which node is only one guess.
        if reason.kind == "resource" and "; the nearest miss" in message:
            message = f"it {message.partition(';')[0]}, and no node that it may use has that much free"
        return reason._replace(message=printable(f"{key_of_workload(self._state, pod)} {lack}{when}: {message}"))
