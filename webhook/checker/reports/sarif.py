"""SARIF 2.1.0, for code scanning."""

import json
import os
import re
from pathlib import Path
from urllib.parse import quote

from webhook import __version__
from webhook.checker.reports import ReportOptions
from webhook.checker.reports.places import path_of, repository_path
from webhook.checker.reports.ranking import rank
from webhook.checker.reports.text import sentence, severity_counts, subject, summary, unchecked_reason
from webhook.checker.results import Report, Result
from webhook.model.paths import Obj, printable
from webhook.rules.catalog import RULES
from webhook.rules.rule import Rule

MAX_RESULTS = 25_000  # GitHub refuses a run that has more


def render(report: Report, options: ReportOptions) -> str:
    results, notifications = report.results, _notifications(report)
    if len(results) > MAX_RESULTS:
        results = sorted(results, key=lambda result: rank(result.finding))
        left_out = severity_counts(result.finding for result in results[MAX_RESULTS:])
        words = f"Left out {left_out}, since GitHub takes {MAX_RESULTS:,} results. --format json lists everything."
        notifications.insert(0, {"level": "warning", "message": _message(words)})
    run = {
        "tool": {"driver": {"name": "berth", "version": __version__, "rules": list(map(_rule, RULES.values()))}},
        # GitHub drops the whole upload for an execution that failed. The run did end, and the exit status says how.
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "results": list(map(_result, results[:MAX_RESULTS])),
    }
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return json.dumps(log, indent=2) + "\n"


def _notifications(report: Report) -> list[Obj]:
    def at(file: str, line: int, level: str, words: str) -> Obj:
        return {"level": level, "message": _message(words), "locations": [_physical(repository_path(file), line)]}

    level = "error" if report.strict else "warning"
    notes = [*report.notes, *([summary(report)] if report.base or report.snapshot_age else [])]
    return [
        *(at(entry.file, entry.line, "error", entry.message) for entry in report.unreadable),
        *(at(gap.file, gap.line, level, f"Not checked: {unchecked_reason(gap)}") for gap in report.unchecked),
        *({"level": "note", "message": _message(note)} for note in notes),
    ]


def _rule(rule: Rule) -> Obj:
    return {
        "id": rule.name,
        "shortDescription": {"text": rule.reason.split(". ")[0].removesuffix(".") + "."},
        "fullDescription": {"text": rule.reason},
        "help": {"text": rule.remedy},
        "defaultConfiguration": {"level": rule.default},
    }


def _result(result: Result) -> Obj:
    finding = result.finding
    location = _physical(path_of(finding), finding.line)
    location["logicalLocations"] = [{"fullyQualifiedName": printable(finding.subject), "kind": "resource"}]
    return {
        "ruleId": finding.rule,
        "ruleIndex": list(RULES).index(finding.rule),
        "level": finding.severity,
        "message": _message(sentence(finding)),
        "locations": [location],
        "partialFingerprints": {"berth/v1": f"{printable(subject(finding))} {result.fingerprint}"},
        **({"properties": {"cluster": printable(finding.cluster)}} if finding.cluster else {}),
    }


def _physical(path: str, line: int) -> Obj:
    uri = Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(path))
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, **({"region": {"startLine": line}} if line else {})}}


def _message(words: str) -> Obj:
    """Even in plain text a viewer makes a link of `[a](b)`, and takes `{0}` for a placeholder."""
    return {"text": re.sub(r"\{\d+\}", r"{\g<0>}", printable(words).replace("](", "] ("))}
