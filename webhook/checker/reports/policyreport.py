"""PolicyReport objects (wgpolicyk8s.io/v1alpha2), which Policy Reporter and other dashboards read from a cluster."""

from collections import Counter

from webhook.checker.reports import ReportOptions
from webhook.checker.reports.text import sentence
from webhook.checker.results import Report, Result
from webhook.manifests.writer import to_yaml
from webhook.model.findings import ERROR
from webhook.model.paths import Obj, printable
from webhook.model.snapshot_age import age_notes

_RESULTS = 150  # to a report, which keeps it within the annotation that `kubectl apply` writes


def render(report: Report, options: ReportOptions) -> str:
    """A namespace with no findings gets an empty report, which replaces the one from before the fix."""
    results: dict[str, list[Obj]] = {namespace: [] for namespace in ("", *report.namespaces)}
    for result in report.results:
        results.setdefault(result.finding.namespace, []).append(_result(result))
    age = " ".join(age_notes(report.snapshot_age))
    return "".join(
        to_yaml(_report(namespace, start // _RESULTS, found[start : start + _RESULTS], age))
        for namespace, found in sorted(results.items())
        for start in range(0, len(found) or 1, _RESULTS)
    )


def _report(namespace: str, index: int, results: list[Obj], age: str) -> Obj:
    counts = Counter(result["result"] for result in results)
    return {
        "apiVersion": "wgpolicyk8s.io/v1alpha2",
        "kind": "PolicyReport" if namespace else "ClusterPolicyReport",
        "metadata": {
            "name": f"berth-{index + 1}" if index else "berth",
            **({"namespace": printable(namespace)} if namespace else {}),
            "labels": {"app.kubernetes.io/managed-by": "berth-audit"},
            **({"annotations": {"berth.internal/snapshot-age": age}} if age else {}),
        },
        "summary": {outcome: counts[outcome] for outcome in ("pass", "fail", "warn", "error", "skip")},
        "results": results,
    }


def _result(result: Result) -> Obj:
    finding = result.finding
    resource = {"apiVersion": result.api_version, "kind": finding.kind, "name": finding.name}
    resource |= {"namespace": finding.namespace, "uid": result.uid}
    return {
        "source": "berth",
        "policy": finding.rule,
        "rule": finding.rule,
        "category": "Placement",
        "result": "fail" if finding.severity == ERROR else "warn",
        "severity": "high" if finding.severity == ERROR else "medium",
        "scored": finding.severity == ERROR,
        "message": sentence(finding),
        "resources": [{key: printable(value) for key, value in resource.items() if value}],
        "properties": {"field": finding.field},
    }
