"""Notes what keeps Karpenter from replacing a node that kubectl would drain (pkg/controllers/disruption/types.go)."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime

from webhook.model.annotations import DO_NOT_DISRUPT
from webhook.model.paths import Obj, dig, listed, printable, sequence, show, text
from webhook.model.products.karpenter import POOL_LABEL
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo
from webhook.scheduling.state.pods import PodInfo

_DURATION_PART = r"([0-9]{1,9}(?:\.[0-9]{1,9})?)(h|ms|m|s)"
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}


def karpenter_notes(state: ClusterState, names: Sequence[str]) -> Iterator[str]:
    """Yields notes on those of the named nodes that belong to Karpenter."""
    nodes = [node for name in names if POOL_LABEL in (node := state.nodes.by_name[name]).labels]
    if nodes and not state.cluster.has_fields_of(3):
        yield f"This snapshot is too old to show {DO_NOT_DISRUPT}, or a NodePool's disruption budgets."
    if kept := [node.name for node in nodes if _annotation(node.obj) == "true"]:
        yield printable(
            f"These nodes have {DO_NOT_DISRUPT}, so Karpenter will not replace them for drift or consolidation, "
            f"though kubectl drains them: {listed(kept)}."
        )
    by_pool: dict[str, list[NodeInfo]] = {}
    for node in nodes:
        by_pool.setdefault(node.labels[POOL_LABEL], []).append(node)
    for name, members in sorted(by_pool.items()):
        pool = state.get("NodePool", name)
        yield from map(printable, (*_of_pods(state, name, pool, members), *_of_budgets(name, pool)))


def _of_pods(state: ClusterState, name: str, pool: Obj | None, nodes: list[NodeInfo]) -> Iterator[str]:
    pods = [pod for node in nodes for pod in state.pods.on(node.name) if _is_protected(pod, state.cluster.read_at)]
    if not pods:
        return
    grace = text(dig(pool, "spec", "template", "spec", "terminationGracePeriod"))
    if not grace and dig(pool, "spec", "template", "spec", "nodeClassRef", "group") == "eks.amazonaws.com":
        grace = "24h"  # EKS Auto Mode's default
    until = f"until the terminationGracePeriod of {grace} is over" if grace else "for as long as they have it"
    which = sorted(
        f"{'/'.join(pod.key)} on {pod.node}" + ("" if (value := _annotation(pod.obj)) == "true" else f" (for {value})")
        for pod in pods
    )
    yield (
        f"kubectl evicts pods that have {DO_NOT_DISRUPT}, but Karpenter does not. Its own replacement of a node of "
        f"NodePool {show(name)} is held up by these pods {until}: {listed(which)}."
    )


def _of_budgets(name: str, pool: Obj | None) -> Iterator[str]:
    """Yields a note for each disruption budget that stops an upgrade.

    An upgrade reaches Karpenter as drift. A percentage rounds up, so only a budget of zero stops it.
    """
    for budget in sequence(dig(pool, "spec", "disruption", "budgets")):
        reasons = sequence(dig(budget, "reasons"))
        if str(dig(budget, "nodes")) in ("0", "0%") and (not reasons or "Drifted" in reasons):
            schedule, duration = text(budget.get("schedule")), text(budget.get("duration"))
            when = f" for {duration} from each {show(schedule)} (UTC)" if schedule else ""
            yield (
                f"NodePool {show(name)} has a disruption budget of 0 nodes{when}, so Karpenter replaces no drifted "
                f"node{' then' if when else ''}. kubectl does not heed that budget."
            )


def _annotation(obj: Obj | None) -> str:
    return text(dig(obj, "metadata", "annotations", DO_NOT_DISRUPT))


def _is_protected(pod: PodInfo, now: str) -> bool:
    """Says whether do-not-disrupt protects the pod now.

    The value is "true", or how long after its start the pod is protected. Karpenter ignores any other value.
    """
    if pod.terminating or not (value := _annotation(pod.obj)):
        return False
    if not re.fullmatch(f"(?:{_DURATION_PART})+", value):
        return value == "true"
    seconds = sum(float(number) * _SECONDS[unit] for number, unit in re.findall(_DURATION_PART, value))
    try:
        age = datetime.fromisoformat(now) - datetime.fromisoformat(str(dig(pod.obj, "status", "startTime")))
    except (ValueError, TypeError):  # either time is not known
        return seconds > 0
    return age.total_seconds() < seconds
