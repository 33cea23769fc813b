"""For people."""

from webhook.checker.reports import Options
from webhook.checker.results import BASELINED, IGNORED, Finding, Report, Result
from webhook.model.findings import AUDIT, ERROR, EXEMPT, WARNING
from webhook.model.paths import count, printable

_STYLES = {ERROR: "1;31", WARNING: "1;33", "clean": "32", "place": "1", "quiet": "2"}
_SUPPRESSED = {BASELINED: "in the baseline", IGNORED: "ignored", EXEMPT: "exempt", AUDIT: "in audit mode"}


def render(report: Report, options: Options) -> str:
    blocks = [_block(result, options.colour) for result in report.results]
    worst = ERROR if report.unreadable or report.count(ERROR) else WARNING if report.results else "clean"
    return "".join(blocks) + _styled(summary(report), worst, options.colour) + "\n"


def summary(report: Report) -> str:
    counts = [count(n, severity) for severity in (ERROR, WARNING) if (n := report.count(severity))]
    line = f"{' and '.join(counts) or 'No findings'} in {count(report.objects, 'object')}"
    line += f" ({count(report.files, 'file')})." if report.files else "."
    if report.unreadable:
        line += f" The check is incomplete: {count(len(report.unreadable), 'input error')}."
    if report.skipped:
        line += f" Skipped {count(report.skipped, 'document')} without apiVersion and kind."
    if hidden := [
        f"{report.suppressed[why]:,} {words}" for why, words in _SUPPRESSED.items() if report.suppressed[why]
    ]:
        line += f" Not shown: {', '.join(hidden)}."
    if report.fixed:
        line += f" Fixed since the baseline: {report.fixed:,}; renew it with --write-baseline."
    return line


def sentence(finding: Finding) -> str:
    """A whole finding on one line, for the formats that have only a message."""
    message = finding.message if finding.message.endswith((".", "?")) else finding.message + "."
    return printable(f"{finding.subject}: {finding.field}: {message} {finding.remedy}")


def _block(result: Result, colour: bool) -> str:
    finding = result.finding
    # GitHub's runner takes a line that starts with "::" for a command.
    file = "./" + finding.file if finding.file.lstrip().startswith("::") else finding.file
    place = _styled(f"{file}:{finding.line}: ", "place", colour) if file else ""
    severity = _styled(finding.severity, finding.severity, colour)
    subject = finding.subject + (f" (from {result.template})" if result.template else "")
    rows = [f"{place}{severity} [{finding.rule}] {printable(subject)}"]
    if result.excerpt.strip():
        rows.append(_styled(f"  {finding.line} | {result.excerpt.strip()}", "quiet", colour))
    rows += [printable(f"  {finding.field}: {finding.message}"), printable(f"  Fix: {finding.remedy}")]
    return "\n".join(rows) + "\n\n"


def _styled(words: str, style: str, colour: bool) -> str:
    return f"\x1b[{_STYLES[style]}m{printable(words)}\x1b[0m" if colour else printable(words)
