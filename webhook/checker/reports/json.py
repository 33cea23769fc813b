"""The report that scripts read. Keys may be added; none is ever renamed or removed."""

import json

from webhook.checker.reports import ReportOptions
from webhook.checker.results import AT_BASE, BASELINED, IGNORED, Report
from webhook.model.findings import AUDIT, EXEMPT
from webhook.model.snapshot_age import age_json


def render(report: Report, options: ReportOptions) -> str:
    reasons = AUDIT, EXEMPT, IGNORED, BASELINED, *([AT_BASE] if report.base else [])
    document = {
        "objects": report.objects,
        "files": report.files,
        "skipped": report.skipped,
        "suppressed": {why: report.suppressed[why] for why in reasons},
        "unreadable": [entry._asdict() for entry in report.unreadable],
        "unchecked": [
            {"file": gap.file, "line": gap.line, "reason": gap.reason} | _if_set(cluster=gap.cluster)
            for gap in report.unchecked
        ],
        "snapshot": age_json(report.snapshot_age),
        **_if_set(base=report.base),
        "notes": report.notes,
        "findings": [f._asdict() | _if_set(via=f.via, cluster=f.cluster) for f in report.findings],
    }
    return json.dumps(document, indent=2) + "\n"


def _if_set(**values: str) -> dict[str, str]:
    return {key: value for key, value in values.items() if value}
