"""`berth capacity --format json`."""

from collections.abc import Sequence

from webhook.cli.views.capacity.words import commands, totals
from webhook.cli.views.reasons import fix_json, reason_json
from webhook.model.amounts import format_amount
from webhook.model.paths import Obj
from webhook.model.snapshot_age import SnapshotAge, age_json
from webhook.scheduling.report.capacity.report import STAY, CapacityReport, UnplacedWorkload


def document(report: CapacityReport, notes: Sequence[str], age: SnapshotAge | None) -> Obj:
    return {
        "remove": report.remove,
        "add": [addition._asdict() for addition in report.add],
        "needed": report.needed,
        "atLeast": report.at_least,
        "certainty": report.certainty,
        "ordersTried": report.orders_tried,
        "stay": [
            {"name": node.name, "zone": node.zone, "reasons": list(map(reason_json, node.reasons))}
            for node in report.nodes
            if node.action == STAY
        ],
        "unplaced": list(map(_unplaced, report.unplaced)),
        "resources": {
            resource: {
                when: {"requested": format_amount(resource, used), "allocatable": format_amount(resource, room)}
                for when, (used, room) in zip(("before", "after"), both, strict=True)
            }
            for resource, both in totals(report).items()
        },
        "commands": commands(report),
        "notes": [*report.notes, *notes],
        "snapshot": age_json(age),
    }


def _unplaced(workload: UnplacedWorkload) -> Obj:
    return {
        "kind": workload.key.kind,
        "namespace": workload.key.namespace,
        "name": workload.key.name,
        "pods": workload.pods,
        "reasons": list(map(reason_json, workload.reasons)),
        "fixes": list(map(fix_json, workload.fixes)),
    }
