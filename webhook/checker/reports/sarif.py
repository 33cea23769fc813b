"""SARIF 2.1.0, for code scanning."""

import json
import os
import re
from pathlib import Path
from urllib.parse import quote

from webhook import __version__
from webhook.checker.reports import ReportOptions
from webhook.checker.reports.text import sentence
from webhook.checker.results import Finding, Report, Result
from webhook.manifests import files
from webhook.manifests.reader import STDIN_NAME
from webhook.model.paths import Obj, printable
from webhook.rules.catalog import RULES
from webhook.rules.rule import Rule


def render(report: Report, options: ReportOptions) -> str:
    notifications = [
        {"level": "error", "message": _message(entry.message), "locations": [_physical(entry.file, entry.line)]}
        for entry in report.unreadable
    ]
    level = "error" if report.strict else "warning"
    notifications += [
        {"level": level, "message": _message(f"Not checked: {reason}"), "locations": [_physical(file, line)]}
        for file, line, reason, *_ in report.unchecked
    ]
    if report.snapshot_age:
        notifications.append({"level": "note", "message": _message(report.snapshot_age.sentence)})
    run = {
        "tool": {"driver": {"name": "berth", "version": __version__, "rules": list(map(_rule, RULES.values()))}},
        # GitHub drops the whole upload for an execution that failed. The run did end, and the exit status says how.
        "invocations": [{"executionSuccessful": True, "toolExecutionNotifications": notifications}],
        "results": list(map(_result, report.results)),
    }
    log = {"$schema": "https://json.schemastore.org/sarif-2.1.0.json", "version": "2.1.0", "runs": [run]}
    return json.dumps(log, indent=2) + "\n"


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
    subject = printable(finding.subject)
    location = _physical(finding.file or _stored_at(finding), finding.line)
    location["logicalLocations"] = [{"fullyQualifiedName": subject, "kind": "resource"}]
    return {
        "ruleId": finding.rule,
        "ruleIndex": list(RULES).index(finding.rule),
        "level": finding.severity,
        "message": _message(sentence(finding)),
        "locations": [location],
        "partialFingerprints": {"berth/v1": f"{subject} {result.fingerprint}"},
    }


def _stored_at(finding: Finding) -> str:
    """GitHub refuses a result that has no file, so an object of a live cluster gets a path made of its names."""
    return "/".join(filter(None, ("cluster", finding.namespace, finding.kind, finding.name)))


def _physical(file: str, line: int) -> Obj:
    path = "stdin" if file == STDIN_NAME else files.relative(file)
    uri = Path(path).as_uri() if os.path.isabs(path) else quote(os.fsencode(path))
    return {"physicalLocation": {"artifactLocation": {"uri": uri}, **({"region": {"startLine": line}} if line else {})}}


def _message(words: str) -> Obj:
    """Even in plain text a viewer makes a link of `[a](b)`, and takes `{0}` for a placeholder."""
    return {"text": re.sub(r"\{\d+\}", r"{\g<0>}", printable(words).replace("](", "] ("))}
