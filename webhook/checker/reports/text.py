"""The report that people read in a terminal."""

from collections import Counter

from webhook.checker.reports import ReportOptions
from webhook.checker.results import BASELINED, IGNORED, Finding, Report, Result
from webhook.model.findings import AUDIT, ERROR, EXEMPT, WARNING
from webhook.model.paths import count, printable
from webhook.render.entries import FROM_TEMPLATE

_STYLES = {ERROR: "1;31", WARNING: "1;33", "clean": "32", "place": "1", "quiet": "2"}
_SUPPRESSED = {BASELINED: "in the baseline", IGNORED: "ignored", EXEMPT: "exempt", AUDIT: "in audit mode"}
_UNCHECKED_SHOWN = 5


def render(report: Report, options: ReportOptions) -> str:
    blocks = [_block(result, options.colour) for result in report.results]
    if report.unchecked and not report.strict:  # or they are on standard error, all of them
        rows = [f"Not checked: {entry}" for entry in report.unchecked[:_UNCHECKED_SHOWN]]
        if more := len(report.unchecked[_UNCHECKED_SHOWN:]):
            rows.append(f"Not checked: {more:,} more; --format json lists all")
        blocks += [_styled(row, "quiet", options.colour) + "\n" for row in (*rows, "")]
    worst = ERROR if report.errors or report.count(ERROR) else WARNING if report.results else "clean"
    return "".join(blocks) + _styled(summary(report), worst, options.colour) + "\n"


def summary(report: Report) -> str:
    counts = [count(n, severity) for severity in (ERROR, WARNING) if (n := report.count(severity))]
    line = f"{' and '.join(counts) or 'No findings'} in {count(report.objects, 'object')}"
    line += f" ({count(report.files, 'file')})." if report.files else "."
    if report.unreadable:
        line += f" The check is incomplete: {count(len(report.unreadable), 'input error')}."
    if groups := Counter(entry.group for entry in report.unchecked):
        line += f" Not checked: {', '.join(f'{n:,} {words[n > 1]}' for words, n in groups.most_common())}."
    if report.skipped:
        line += f" Skipped {count(report.skipped, 'document')} without apiVersion and kind."
    if hidden := [
        f"{report.suppressed[why]:,} {words}" for why, words in _SUPPRESSED.items() if report.suppressed[why]
    ]:
        line += f" Not shown: {', '.join(hidden)}."
    if report.fixed:
        line += f" Fixed since the baseline: {report.fixed:,}; renew it with --write-baseline."
    return f"{line} {report.snapshot_age.sentence}" if report.snapshot_age else line


def sentence(finding: Finding) -> str:
    """Puts a whole finding on one line, for the formats that have only a message."""
    message = finding.message if finding.message.endswith((".", "?")) else finding.message + "."
    via = f" Via {finding.via}." if finding.via else ""
    return printable(f"{finding.subject}: {finding.field}: {message} {finding.remedy}{via}")


def _block(result: Result, colour: bool) -> str:
    finding = result.finding
    # GitHub's runner takes a line that starts with "::" for a command.
    file = "./" + finding.file if finding.file.lstrip().startswith("::") else finding.file
    place = _styled(f"{file}:{finding.line}: " if finding.line else f"{file}: ", "place", colour) if file else ""
    severity = _styled(finding.severity, finding.severity, colour)
    is_piped = finding.via.startswith(FROM_TEMPLATE)
    subject = finding.subject + (f" (from {finding.via.removeprefix(FROM_TEMPLATE)})" if is_piped else "")
    rows = [f"{place}{severity} [{finding.rule}] {printable(subject)}"]
    if result.excerpt.strip():
        rows.append(_styled(f"  {finding.line} | {result.excerpt.strip()}", "quiet", colour))
    rows += [printable(f"  {finding.field}: {finding.message}"), printable(f"  Fix: {finding.remedy}")]
    if finding.via and not is_piped:
        rows.append(printable(f"  Via: {finding.via}"))
    return "\n".join(rows) + "\n\n"


def _styled(words: str, style: str, colour: bool) -> str:
    return f"\x1b[{_STYLES[style]}m{printable(words)}\x1b[0m" if colour else printable(words)
