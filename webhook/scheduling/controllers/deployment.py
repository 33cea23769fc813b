"""Models the controllers of Deployments, ReplicaSets and ReplicationControllers."""

from webhook.model.paths import dig
from webhook.model.selectors import Selector, parse_label_map
from webhook.scheduling.controllers.ownership import TEMPLATE_HASH
from webhook.scheduling.controllers.workload import RollingUpdate, Workload
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo

_STRATEGY = ("spec", "strategy")


class Deployment(Workload):
    """Asks for identical replicas, and replaces them by a rolling update unless the strategy is Recreate."""

    revision_label = TEMPLATE_HASH

    def rolling_update(self, replicas: int) -> RollingUpdate | None:
        if dig(self.obj, *_STRATEGY, "type") not in (None, "", "RollingUpdate"):
            return None
        at = (*_STRATEGY, "rollingUpdate")
        surge, surge_written = self.number_or_percent((*at, "maxSurge"), "25%", replicas, up=True)
        unavailable, written = self.number_or_percent((*at, "maxUnavailable"), "25%", replicas, up=False)
        return RollingUpdate(_STRATEGY, surge, unavailable if surge or unavailable else 1, (surge_written, written))

    def new_objects(self, state: ClusterState) -> list[str]:
        own = super().new_objects(state)
        return [*own, "count/replicasets.apps"] if own else []

    def _with_own_labels(self, labels: dict[str, str], revision: str) -> dict[str, str]:
        return {**labels, TEMPLATE_HASH: revision}


class ReplicaSet(Workload):
    """Asks for identical replicas, and takes over any pod that it selects and that has no controller."""

    def _adopts(self, orphan: PodInfo) -> bool:
        return True


class ReplicationController(ReplicaSet):
    """Acts as a ReplicaSet whose selector is a plain map."""

    def _selector(self) -> Selector | None:
        written = self.spec.get("selector")
        return parse_label_map(written) if written else self._template_labels()
