"""The mutating half of the webhook: hands each kind to the feature that patches it."""

from typing import TYPE_CHECKING

from webhook.policy import Policy
from webhook.server.review import Request
from webhook.server.settings import Settings
from webhook.server.verdict import ALLOW, Verdict
from webhook.server.volumes import admit_volume

if TYPE_CHECKING:
    from webhook.kube.watch import ClusterState


class Mutation:
    def __init__(self, settings: Settings, state: "ClusterState | None") -> None:
        """Raises BerthError for bad settings. Touches no network."""
        self._settings, self._state = settings, state

    def prepare(self, policy: Policy) -> None:
        """Start the watches that this policy needs. Called at the start and after each reload."""

    def ready(self, policy: Policy) -> bool:
        return True

    def mutate(self, request: Request, policy: Policy) -> Verdict:
        if request.group_kind == ("", "PersistentVolume"):
            return admit_volume(request, policy)
        return ALLOW
