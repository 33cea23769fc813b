"""Does the arithmetic of a PodDisruptionBudget as the disruption controller does (pkg/controller/disruption)."""

import re
from typing import Any, NamedTuple

from webhook.model.paths import Obj, dig
from webhook.model.selectors import Selector, parse_label_selector

_PERCENT = re.compile(r"([0-9]{1,3})%").fullmatch
# In these kinds, `spec.replicas` is the number of pods. Each has a scale subresource.
REPLICATED = {
    *(("apps", kind) for kind in ("Deployment", "StatefulSet", "ReplicaSet")),
    *(("apps.kruise.io", kind) for kind in ("CloneSet", "StatefulSet")),
    ("", "ReplicationController"),
    ("argoproj.io", "Rollout"),
}


class Amount(NamedTuple):
    """Holds a number of pods, or a percentage of them."""

    number: int
    percent: bool = False

    def of(self, total: int, *, round_up: bool = True) -> int:
        if not self.percent:
            return self.number
        return (self.number * total + (99 if round_up else 0)) // 100

    def __str__(self) -> str:
        return f"{self.number}%" if self.percent else str(self.number)


def parse_pod_amount(value: Any) -> Amount | None:
    """Parses a number of pods or a percentage, and returns None for what the API server refuses."""
    if type(value) is int and value >= 0:
        return Amount(value)
    found = _PERCENT(value) if isinstance(value, str) else None
    return Amount(int(found[1]), percent=True) if found else None


class Budget(NamedTuple):
    """Holds a PodDisruptionBudget's spec, in which at most one of the two amounts is set.

    In its methods, `scale` is the sum of the replicas that the selected pods' controllers ask for. A pod with no
    controller adds nothing to it, and it is None if some controller, such as a DaemonSet or a Job, has no replica
    count.
    """

    selector: Selector
    min_available: Amount | None
    max_unavailable: Amount | None

    @property
    def needs_scale(self) -> bool:
        return self.min_available is None or self.min_available.percent

    def desired_healthy(self, scale: int) -> int:
        """Returns how many pods must stay healthy.

        Both percentages round up, so 50% of 3 keeps 2 pods as minAvailable, and lets 2 go as maxUnavailable.
        """
        if self.max_unavailable is not None:
            return max(0, scale - self.max_unavailable.of(scale))
        return self.min_available.of(scale) if self.min_available else 0

    def disruptions_allowed(self, healthy: int, scale: int | None) -> int:
        """Returns how many pods may be evicted.

        That is 0 if the controller expects no pods, or cannot tell how many to expect.
        """
        if self.min_available is None and self.max_unavailable is None:
            return 0
        if self.needs_scale and not scale:
            return 0
        return max(0, healthy - self.desired_healthy(scale or 0))


def parse_budget(obj: Obj) -> Budget | None:
    """Returns None for a budget that selects no pod whatever its labels, or that the API server refuses."""
    selector = parse_label_selector(dig(obj, "spec", "selector"))
    # An empty selector is the whole namespace only since policy/v1.
    if selector is None or (not selector and obj.get("apiVersion") == "policy/v1beta1"):
        return None
    written = [dig(obj, "spec", key) for key in ("minAvailable", "maxUnavailable")]
    amounts = [parse_pod_amount(value) for value in written]
    if None not in written or amounts.count(None) != written.count(None):
        return None
    return Budget(selector, *amounts)
