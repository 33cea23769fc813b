"""Tracks a pod that a controller wants to run, through these states.

wanted --created--> Pending --bound--> on a node --disks attached--> running
   |                  |  ^
refused, or         preempts, and is nominated until its victims have ended
waits its turn
"""

from dataclasses import dataclass, field

from webhook.scheduling.admission.resource_quota import Shortage
from webhook.scheduling.errors import Refused, Uncertainty
from webhook.scheduling.simulate.scale_up.new_nodes import NewNode
from webhook.scheduling.state.claims import ClaimUse
from webhook.scheduling.state.pods import PodInfo


@dataclass(eq=False, slots=True)
class WantedPod:
    pod: PodInfo  # Once it has a node, this is the pod on that node.
    predecessor: PodInfo | None = None  # the pod that it replaces
    was_waiting: bool = False  # it was Pending, or refused by a quota, before the scenario began
    created: bool = False
    refusal: Refused | Shortage | None = None  # why it is not created
    waits_for: int | None = None  # The StatefulSet's member with this ordinal holds it back.
    nominated_node: str = ""
    repeated_preemptions: int = 0
    # If this is set, the pod is taken to run, so that no trouble rests on a guess.
    uncertainty: Uncertainty | None = None
    new_nodes: list[NewNode] = field(default_factory=list)  # A node pool added these for it.
    unattached: ClaimUse | None = None  # the claim whose disk is attached to another node
    outwaited_its_node: bool = False  # in an upgrade, it was still Pending when its predecessor's node went

    @property
    def runs(self) -> bool:
        return self.uncertainty is not None or (bool(self.pod.node) and self.unattached is None)
