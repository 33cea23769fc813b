"""`berth explain --format json`."""

from collections.abc import Sequence

from webhook.cli.views.certainty import certainty_json
from webhook.cli.views.explain.sources import Explained, position_of_fix
from webhook.cli.views.reasons import as_json, fix_json, reason_json
from webhook.model.paths import Obj
from webhook.model.snapshot_age import SnapshotAge, age_json
from webhook.render.entries import Manifest, Unchecked
from webhook.render.located import Position
from webhook.scheduling.report.custom_resources import Several
from webhook.scheduling.report.explanation import Explanation
from webhook.scheduling.report.fixes import Fix
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.report.summary import could_nodes_help
from webhook.scheduling.simulate.verdict.outcome import NEVER
from webhook.scheduling.state.pods import PodInfo


def report(
    found: Sequence[Explained], notes: Sequence[str], unchecked: Sequence[Unchecked], age: SnapshotAge | None
) -> str:
    return as_json(
        {
            "workloads": [_workload(*entry) for entry in found],
            "notes": notes,
            "snapshot": age_json(age),
            "unchecked": [{"file": file, "line": line, "reason": reason} for file, line, reason, *_ in unchecked],
        }
    )


def _workload(explanation: Explanation, source: Manifest | None) -> Obj:
    workload = explanation.workload
    found = {"kind": workload.kind, "namespace": workload.namespace, "name": workload.name}
    found |= _where(source.locate() if source else None)
    if source and source.via:
        found["via"] = source.via
    if not isinstance(explanation, Several):
        return found | _verdict(explanation, source)
    groups = [{"name": name, **_verdict(group, source)} for name, group in explanation.groups]
    return found | _verdict(explanation, source) | {"groups": groups}


def _verdict(explanation: Explanation, source: Manifest | None) -> Obj:
    reasons = [_reason(reason, source) for reason in explanation.reasons]
    if explanation.verdict == NEVER:
        reasons[0]["message"] += f" ({could_nodes_help(explanation.cause)})"
    return {
        "verdict": explanation.verdict,
        "cause": explanation.cause or None,
        **certainty_json(explanation.certainty, at_risk=explanation.at_risk),
        "summary": explanation.headline,
        "replicas": explanation.replicas,
        "placeable": explanation.placeable,
        "nodes": [score.node.name for score in explanation.ranking],
        "scores": {score.node.name: score.total for score in explanation.ranking if score.total},
        "reasons": reasons,
        "filters": [_reason(reason, source) for reason in explanation.filters],
        "rollout": explanation.rollout or None,
        "firstRollout": explanation.first_rollout or None,
        "fixes": [_fix(fix, source) for fix in explanation.fixes],
        "zones": [
            {"zone": z.name, "nodes": z.nodes, "passing": z.passing, "placed": z.placed} for z in explanation.zones
        ],
        "notes": explanation.notes,
        "victims": list(map(_victim, explanation.victims)),
        "otherVictims": list(map(_victim, explanation.other_victims)),
        "autoscaler": _autoscaler(explanation),
        "scaleUp": [{"pool": pool, "nodes": nodes} for pool, nodes in explanation.scale_up.items()],
    }


def _victim(pod: PodInfo) -> Obj:
    return {"namespace": pod.template.namespace, "name": pod.name, "node": pod.node}


def _reason(reason: Reason, source: Manifest | None) -> Obj:
    return reason_json(reason) | _where(source.locate(reason.path) if source else None)


def _fix(fix: Fix, source: Manifest | None) -> Obj:
    """A program may apply `patch` to the workload's file, and no file holds what was rendered."""
    found = fix_json(fix)
    if source and source.render and found["patch"]:
        return {**found, "patch": [], "renderedPatch": found["patch"], **_where(position_of_fix(source, fix))}
    return found


def _where(position: Position | None) -> Obj:
    return {"file": position.file, "line": position.line or None} if position else {"file": None, "line": None}


def _autoscaler(explanation: Explanation) -> Obj | None:
    if explanation.autoscaler is None:
        return None
    autoscaler, _, placeable, together = explanation.autoscaler
    found: Obj = {"minReplicas": autoscaler.least, "maxReplicas": autoscaler.most, "placeable": placeable}
    if together:
        found["together"] = {
            "workloads": together.workloads,
            "replicas": together.replicas,
            "placeable": together.placeable,
            "fits": together.placeable >= together.replicas,
        }
    return found
