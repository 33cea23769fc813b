"""Workflow commands, which GitHub Actions shows as annotations on a pull request."""

from webhook.checker.reports import ReportOptions
from webhook.checker.reports.ranking import rank
from webhook.checker.reports.text import described, sentence, summary
from webhook.checker.results import Report
from webhook.manifests import files
from webhook.manifests.reader import STDIN_NAME
from webhook.model.paths import printable


def render(report: Report, options: ReportOptions) -> str:
    rows = [_command("error", e.file if e.line else "", e.line, "input", str(e)) for e in report.unreadable]
    level = "error" if report.strict else "notice"
    rows += [_command(level, entry.file, entry.line, "not checked", described(entry)) for entry in report.unchecked]
    if weakening := report.weakening:
        rows.append(_command("warning", weakening.file, 0, "weaker check", weakening.note))
    # GitHub shows only a step's first annotations of each level, so the worst come first.
    rows += [_command(f.severity, f.file, f.line, f.rule, sentence(f)) for f in sorted(report.findings, key=rank)]
    rows += [_command("notice", "", 0, "note", note) for note in report.notes[bool(weakening) :]]
    return "".join(rows) + summary(report) + "\n"


def _command(level: str, file: str, line: int, title: str, message: str) -> str:
    place = f"file={_property(files.relative(file))}," if file and file != STDIN_NAME else ""
    place += f"line={line}," if place and line else ""
    return f"::{level} {place}title={title}::{_data(message)}\n"


def _data(words: str) -> str:
    return printable(words).replace("%", "%25")


def _property(words: str) -> str:
    return _data(words).replace(":", "%3A").replace(",", "%2C")
