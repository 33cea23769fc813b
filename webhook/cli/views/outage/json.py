"""`berth outage --format json`."""

from collections.abc import Sequence

from webhook.cli.views.certainty import certainty_json
from webhook.cli.views.reasons import fix_json, reason_json
from webhook.model.paths import Obj
from webhook.model.snapshot_age import SnapshotAge, age_json
from webhook.scheduling.report.disruption.outage import OutageReport, WorkloadReport


def document(reports: Sequence[OutageReport], notes: Sequence[str], age: SnapshotAge | None = None) -> Obj:
    return {"outages": list(map(_outage, reports)), "notes": notes, "snapshot": age_json(age)}


def _outage(outage: OutageReport) -> Obj:
    return {
        "name": outage.name,
        "nodes": outage.nodes,
        "workloads": list(map(_workload, outage.workloads)),
        "fixes": list(map(fix_json, outage.fixes)),
        "scaleUp": [{"pool": pool, "nodes": nodes} for pool, nodes in outage.scale_up.items()],
        "ordersTried": outage.orders_tried,
        "notes": outage.notes,
    }


def _workload(workload: WorkloadReport) -> Obj:
    return {
        "kind": workload.key.kind,
        "namespace": workload.key.namespace,
        "name": workload.key.name,
        "replicas": workload.replicas,
        "surviving": workload.surviving,
        "running": workload.running,
        "verdict": workload.verdict,
        **certainty_json(workload.certainty, at_risk=workload.at_risk),
        "runningRange": workload.running_range,
        "losesMajority": workload.loses_majority,
        "pods": [{"name": pod.name, "node": pod.node} for pod in workload.lost],
        "reasons": [reason_json(reason) for reason in workload.reasons],
        "fixes": list(map(fix_json, workload.fixes)),
    }
