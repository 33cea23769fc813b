"""GitLab's Code Quality report, which a merge request shows beside its diff."""

import json
from collections import Counter
from collections.abc import Iterator
from hashlib import sha256
from typing import NamedTuple

from webhook.checker.reports import ReportOptions
from webhook.checker.reports.places import path_of, repository_path
from webhook.checker.reports.ranking import rank
from webhook.checker.reports.text import sentence, unchecked_reason
from webhook.checker.results import Report
from webhook.model.findings import ERROR
from webhook.model.paths import printable


class _Issue(NamedTuple):
    check: str
    severity: str
    path: str
    line: int
    description: str
    identity: tuple[str, ...]  # has no line, so that GitLab does not call a moved finding new


def render(report: Report, options: ReportOptions) -> str:
    """GitLab drops an entry whose fingerprint it has seen, and stops reading at one that lacks a field."""
    seen: Counter[tuple[str, ...]] = Counter()
    entries = []
    for issue in _issues(report):
        seen[key := (issue.check, issue.path, *issue.identity)] += 1
        entries.append(
            {
                "description": printable(issue.description),
                "check_name": issue.check,
                "fingerprint": sha256(json.dumps([key, seen[key]]).encode()).hexdigest(),
                "severity": issue.severity,
                "location": {"path": printable(issue.path), "lines": {"begin": issue.line or 1}},
            }
        )
    return json.dumps(entries, indent=2) + "\n"


def _issues(report: Report) -> Iterator[_Issue]:
    for file, line, message in report.unreadable:
        yield _Issue("input-error", "blocker", repository_path(file), line, f"Could not be read: {message}", ())
    for result in sorted(report.results, key=lambda result: rank(result.finding)):
        finding = result.finding
        severity = "major" if finding.severity == ERROR else "minor"
        identity = finding.cluster, finding.subject, result.fingerprint
        yield _Issue(finding.rule, severity, path_of(finding), finding.line, sentence(finding), identity)
    if weakening := report.weakening:
        yield _Issue("weaker-check", "minor", repository_path(weakening.file), 0, weakening.note, (weakening.note,))
    for gap in report.unchecked:
        severity, description = "blocker" if report.strict else "info", f"Not checked: {unchecked_reason(gap)}"
        path = repository_path(gap.file)
        yield _Issue("not-checked", severity, path, gap.line, description, (gap.cluster, gap.group[0]))
