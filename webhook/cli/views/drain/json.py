"""`berth drain --format json`."""

from collections.abc import Sequence

from webhook.cli.views.certainty import certainty_json
from webhook.cli.views.reasons import fix_json, reason_json
from webhook.model.paths import Obj
from webhook.model.snapshot_age import SnapshotAge, age_json
from webhook.scheduling.report.disruption.drain import DrainReport, NodeReport, PodAtRisk, PodReport


def document(report: DrainReport, notes: Sequence[str], age: SnapshotAge | None = None) -> Obj:
    upgrade = report.upgrade and {
        "surge": report.upgrade.surge,
        "stopsAt": report.upgrade.stops_at or None,
        "leastSurge": report.upgrade.least_surge,
        "certain": report.upgrade.is_certain,
        "notReached": report.upgrade.not_reached,
    }
    return {
        "nodes": list(map(_node, report.nodes)),
        "rolling": upgrade,
        "notes": [*report.notes, *notes],
        "snapshot": age_json(age),
    }


def _node(node: NodeReport) -> Obj:
    return {
        "name": node.name,
        "zone": node.zone,
        "verdict": node.verdict,
        **certainty_json(node.certainty, at_risk=bool(node.other_verdicts)),
        "ordersTried": node.orders_tried,
        "otherVerdicts": node.other_verdicts,
        "podsAtRisk": list(map(_pod_at_risk, node.pods_at_risk)),
        "reasons": [reason_json(reason) for reason in node.reasons],
        "fixes": list(map(fix_json, node.fixes)),
        "scaleUp": [{"pool": pool, "nodes": nodes} for pool, nodes in node.scale_up.items()],
        "pods": list(map(_pod, node.pods)),
    }


def _pod_at_risk(pod: PodAtRisk) -> Obj:
    return {
        "namespace": pod.namespace,
        "name": pod.name,
        "workload": f"{pod.workload.kind}/{pod.workload.name}",
        "otherOutcomes": pod.other_outcomes,
        "reasons": [reason_json(reason) for reason in pod.reasons],
    }


def _pod(pod: PodReport) -> Obj:
    """Most pods just move, and a cluster has many, so what does not apply is left out."""
    entry: Obj = {
        "namespace": pod.namespace,
        "name": pod.name,
        "workload": f"{pod.workload.kind}/{pod.workload.name}",
        "outcome": pod.outcome,
        "reasons": [reason_json(reason) for reason in pod.reasons],
    }
    if pod.fixes:
        entry["fixes"] = list(map(fix_json, pod.fixes))
    if pod.loses_empty_dir:
        entry["losesEmptyDir"] = True
    if pod.preempted_for:
        entry["preemptedFor"] = pod.preempted_for
    return entry
