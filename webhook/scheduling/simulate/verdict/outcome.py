"""Defines the verdicts, their causes, and the outcome that holds them."""

from collections.abc import Sequence
from typing import NamedTuple

from webhook.scheduling.admission.resource_quota import Shortage
from webhook.scheduling.controllers.workload import Workload
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.placement import Placement
from webhook.scheduling.simulate.preemption import Preemption
from webhook.scheduling.simulate.scale_up import ScaleUp
from webhook.scheduling.simulate.scale_up.pools.pool import PoolRefusal
from webhook.scheduling.simulate.work import Ask, Certainty
from webhook.scheduling.state.claims import ClaimUse
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo

FITS, BLOCKED, NEVER, UNKNOWN = "fits", "blocked", "never", "unknown"
# A cause tells apart the cases that one verdict covers.
ANY_NODE, THESE_NODES, NO_ROOM, SCALE_UP, NOT_KNOWN = "any-node", "these-nodes", "no-room", "scale-up", "not-known"
PREEMPTS, QUOTA = "preempts", "quota"


class Planned(NamedTuple):
    """Describes a workload that was judged earlier in the same input, for the pod affinity of later ones."""

    template: TemplateInfo
    reach: NodeSet  # wherever its pods might go
    replicas: int
    verdict: str


class Outcome(NamedTuple):
    """Records what becomes of one workload. It holds forks of the state, so make a report of it and let it go."""

    workload: Workload
    state: ClusterState  # The workload was judged against this state.
    start: ClusterState  # This is the same state without the workload's own pods.
    planned: Sequence[Planned]
    pods: list[PodInfo]  # the replicas that it wants
    own: list[PodInfo]  # These are the existing pods that they replace.
    now: Placement
    ask: Ask
    verdict: str = FITS
    cause: str = ""
    emptied: Placement | None = None  # For `never`, this is the placement on emptied nodes.
    uncertainties: tuple[Uncertainty, ...] = ()  # why it is unknown, or a fault that no node can mend
    preemptions: Sequence[Preemption] = ()
    overtaken_by: Sequence[PodInfo] = ()  # Pending pods of higher priority, which take room that its victims leave
    rivals: Sequence[PodInfo] = ()  # Pending pods that got a node or preempted in some order of events
    scale_up: ScaleUp | None = None
    pool_refusals: Sequence[PoolRefusal] = ()
    quota: Shortage | None = None
    shared_disk: ClaimUse | None = None  # The scheduler may put some replicas on another node than this disk's.
    certainty: Certainty = Certainty.PROVEN
    at_risk: bool = False  # Another order of events gave another verdict.
    goes_first: bool = False  # it fits only if its pods are scheduled before others of the same input
    other_victims: Sequence[PodInfo] = ()  # These pods were preempted in other orders.

    @property
    def template(self) -> TemplateInfo:
        return self.now.cycle.template

    @property
    def replicas(self) -> int:
        return len(self.pods) if self.template.daemon else self.workload.replicas()

    @property
    def placeable(self) -> int:
        if self.verdict == NEVER and self.emptied is None and self.cause != QUOTA:
            return 0
        return min(len(self.now.placed), self.quota.allowed) if self.quota else len(self.now.placed)

    @property
    def victims(self) -> list[PodInfo]:
        return [victim for preemption in self.preemptions for victim in preemption.victims]

    @property
    def deciding(self) -> Placement:
        """Returns the placement whose first pod without a node explains the verdict."""
        return self.emptied if self.verdict == NEVER and self.emptied else self.now

    def unknown(self, *uncertainties: Uncertainty) -> "Outcome":
        return self._replace(
            verdict=UNKNOWN, cause=NOT_KNOWN, uncertainties=uncertainties, certainty=Certainty.UNEXAMINED
        )
