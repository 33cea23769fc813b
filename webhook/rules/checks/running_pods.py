"""Finds running pods that are no longer where their required placement would put them."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from webhook.model.findings import WARNING, Problem
from webhook.rules.rule import IN_AUDIT, Rule

if TYPE_CHECKING:
    from webhook.scheduling.controllers.ownership import WorkloadKey
    from webhook.scheduling.state.cluster_state import ClusterState


def _unmet(state: "ClusterState") -> Iterator[tuple["WorkloadKey", Problem]]:
    from webhook.scheduling.report.unmet_placement import unmet_placement

    return unmet_placement(state)


PLACEMENT_NO_LONGER_HOLDS = Rule(
    "placement-no-longer-holds",
    WARNING,
    "A running pod's nodeSelector, or its required affinity or anti-affinity, is no longer met. Kubernetes checks "
    "these only when it schedules a pod. Only `berth audit` and the monitor report this, and they evict nothing.",
    "Undo the change to the labels or to the other pods. If it was meant, restart these pods once `berth explain` "
    "finds a place for them.",
    order=265,
    stages=(IN_AUDIT,),
    on_running_pods=_unmet,
)
