"""The mutating half of the webhook: hands each kind to the feature that patches it."""

from typing import TYPE_CHECKING

from webhook.policy import Policy
from webhook.server.nodes import NodeLabels
from webhook.server.review import Request
from webhook.server.settings import Settings
from webhook.server.verdict import ALLOW, Verdict
from webhook.server.volumes import admit_volume

if TYPE_CHECKING:
    from webhook.kube.watch import ClusterWatch
    from webhook.server.claims import ZoneSpread
    from webhook.server.csinodes import AttachLimits
    from webhook.server.disks import Disks


class Mutation:
    def __init__(self, settings: Settings, state: "ClusterWatch | None") -> None:
        """Raises BerthError for bad settings. Touches no network."""
        self._nodes = NodeLabels(state)
        self._disks: Disks | None = None
        self._spread: ZoneSpread | None = None
        self._limits: AttachLimits | None = None
        # Imported only where used, for the workers' memory.
        if settings.cloud_provider:
            from webhook.server import disks

            self._disks = disks.Disks(settings.cloud_provider, settings.cloud_config)
        if state is not None:
            from webhook.server import claims, csinodes

            self._spread = claims.ZoneSpread(state)
            self._limits = csinodes.AttachLimits(state) if settings.attach_limits else None

    def prepare(self, policy: Policy) -> None:
        """Start the watches that this policy needs. Called at the start and after each reload."""
        self._nodes.prepare()
        if self._limits:
            self._limits.prepare()
        if self._spread and policy.volumes.spread_classes:
            self._spread.prepare()

    def ready(self, policy: Policy) -> bool:
        spreading = self._spread if policy.volumes.spread_classes else None
        return all(feature.ready() for feature in (self._nodes, self._limits, spreading) if feature)

    def tick(self) -> None:
        self._nodes.log_change()

    def mutate(self, request: Request, policy: Policy) -> Verdict:
        if request.group_kind == ("", "PersistentVolume"):
            return admit_volume(request, policy, self._disks, self._nodes)
        if request.group_kind == ("", "PersistentVolumeClaim") and self._spread:
            return self._spread.admit(request, policy)
        if request.group_kind == ("storage.k8s.io", "CSINode") and self._limits:
            return self._limits.admit(request, policy)
        return ALLOW
