"""Workflow commands, which GitHub Actions shows as annotations on a pull request."""

from webhook.checker.reports import ReportOptions
from webhook.checker.reports.text import sentence, summary
from webhook.checker.results import Report
from webhook.manifests import files
from webhook.manifests.reader import STDIN_NAME
from webhook.model.paths import printable


def render(report: Report, options: ReportOptions) -> str:
    rows = [_command("error", e.file if e.line else "", e.line, "input", str(e)) for e in report.unreadable]
    level = "error" if report.strict else "notice"
    rows += [_command(level, entry.file, entry.line, "not checked", str(entry)) for entry in report.unchecked]
    rows += [_command(f.severity, f.file, f.line, f.rule, sentence(f)) for f in report.findings]
    return "".join(rows) + summary(report) + "\n"


def _command(level: str, file: str, line: int, title: str, message: str) -> str:
    place = f"file={_property(files.relative(file))}," if file and file != STDIN_NAME else ""
    place += f"line={line}," if place and line else ""
    return f"::{level} {place}title={title}::{_data(message)}\n"


def _data(words: str) -> str:
    return printable(words).replace("%", "%25")


def _property(words: str) -> str:
    return _data(words).replace(":", "%3A").replace(",", "%2C")
