"""The report that scripts read. Keys may be added; none is ever renamed or removed."""

import json

from webhook.checker.reports import ReportOptions
from webhook.checker.results import BASELINED, IGNORED, Report
from webhook.model.findings import AUDIT, EXEMPT
from webhook.model.snapshot_age import age_json


def render(report: Report, options: ReportOptions) -> str:
    document = {
        "objects": report.objects,
        "files": report.files,
        "skipped": report.skipped,
        "suppressed": {why: report.suppressed[why] for why in (AUDIT, EXEMPT, IGNORED, BASELINED)},
        "unreadable": [entry._asdict() for entry in report.unreadable],
        "unchecked": [{"file": file, "line": line, "reason": reason} for file, line, reason, *_ in report.unchecked],
        "snapshot": age_json(report.snapshot_age),
        "findings": [finding._asdict() | ({"via": finding.via} if finding.via else {}) for finding in report.findings],
    }
    return json.dumps(document, indent=2) + "\n"
