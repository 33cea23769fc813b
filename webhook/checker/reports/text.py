"""The report that people read in a terminal."""

import re
from collections import Counter
from collections.abc import Iterable

from webhook.checker.reports import ReportOptions
from webhook.checker.results import AT_BASE, BASELINED, IGNORED, Finding, Report, Result
from webhook.manifests.reader import Unreadable
from webhook.model.findings import AUDIT, ERROR, EXEMPT, WARNING
from webhook.model.paths import count, printable
from webhook.render.entries import FROM_TEMPLATE, Unchecked

_STYLES = {ERROR: "1;31", WARNING: "1;33", "clean": "32", "place": "1", "quiet": "2"}
_SUPPRESSED = {
    AT_BASE: "already in the base revision",
    BASELINED: "in the baseline",
    IGNORED: "ignored",
    EXEMPT: "exempt",
    AUDIT: "in audit mode",
}
_UNCHECKED_SHOWN = 5


def render(report: Report, options: ReportOptions) -> str:
    blocks = [_block(result, options.colour) for result in report.results]
    rows = []
    if not report.strict:  # or they are on standard error, all of them
        rows += [f"Not checked: {described(entry)}" for entry in report.unchecked[:_UNCHECKED_SHOWN]]
        if more := len(report.unchecked[_UNCHECKED_SHOWN:]):
            rows.append(f"Not checked: {more:,} more; --format json lists all")
    rows += [f"Note: {note}" for note in report.notes]
    if rows:
        blocks += [_styled(row, "quiet", options.colour) + "\n" for row in (*rows, "")]
    worst = ERROR if report.errors or report.count(ERROR) else WARNING if report.results else "clean"
    return "".join(blocks) + _styled(summary(report), worst, options.colour) + "\n"


def summary(report: Report) -> str:
    parts = [f"{severity_counts(report.findings) or 'No findings'} in {objects_read(report)}."]
    if report.base:
        parts.append(f"Only what is new or worse since {base_name(report)} counts.")
    if report.unreadable:
        parts.append(f"The check is incomplete: {count(len(report.unreadable), 'input error')}.")
    if report.unchecked:
        parts.append(f"Not checked: {unchecked_counts(report)}.")
    parts += not_shown(report)
    if report.snapshot_age:
        parts.append(report.snapshot_age.sentence)
    return " ".join(parts)


def severity_counts(findings: Iterable[Finding]) -> str:
    counts = Counter(finding.severity for finding in findings)
    return " and ".join(count(counts[severity], severity) for severity in (ERROR, WARNING) if counts[severity])


def objects_read(report: Report) -> str:
    return count(report.objects, "object") + (f" ({count(report.files, 'file')})" if report.files else "")


def base_name(report: Report) -> str:
    """Shortens a commit's full hash, which is how CI names the base."""
    return report.base[:12] if re.fullmatch("[0-9a-f]{40,64}", report.base) else printable(report.base)


def unchecked_counts(report: Report) -> str:
    groups = Counter(entry.group for entry in report.unchecked)
    return ", ".join(f"{n:,} {words[n > 1]}" for words, n in groups.most_common())


def not_shown(report: Report) -> list[str]:
    """Returns sentences on what was read and is in no list."""
    parts = []
    if report.skipped:
        parts.append(f"Skipped {count(report.skipped, 'document')} without apiVersion and kind.")
    if hidden := [f"{n:,} {words}" for why, words in _SUPPRESSED.items() if (n := report.suppressed[why])]:
        parts.append(f"Not shown: {', '.join(hidden)}.")
    if report.fixed:
        parts.append(f"Fixed since the baseline: {report.fixed:,}; renew it with --write-baseline.")
    return parts


def sentence(finding: Finding) -> str:
    """Puts a whole finding on one line, for the formats that have only a message."""
    message = finding.message if finding.message.endswith((".", "?")) else finding.message + "."
    via = f" Via {finding.via}." if finding.via else ""
    return printable(f"{subject(finding)}: {finding.field}: {message} {finding.remedy}{via}")


def subject(finding: Finding) -> str:
    return f"{finding.subject} in cluster {finding.cluster}" if finding.cluster else finding.subject


def unchecked_reason(entry: Unchecked) -> str:
    return f"in cluster {entry.cluster}: {entry.reason}" if entry.cluster else entry.reason


def described(entry: Unchecked | Unreadable) -> str:
    """Puts an entry on one line, with its place."""
    return str(entry._replace(reason=unchecked_reason(entry)) if isinstance(entry, Unchecked) else entry)


def _block(result: Result, colour: bool) -> str:
    finding = result.finding
    # GitHub's runner takes a line that starts with "::" for a command.
    file = "./" + finding.file if finding.file.lstrip().startswith("::") else finding.file
    place = _styled(f"{file}:{finding.line}: " if finding.line else f"{file}: ", "place", colour) if file else ""
    severity = _styled(finding.severity, finding.severity, colour)
    is_piped = finding.via.startswith(FROM_TEMPLATE)
    title = subject(finding) + (f" (from {finding.via.removeprefix(FROM_TEMPLATE)})" if is_piped else "")
    rows = [f"{place}{severity} [{finding.rule}] {printable(title)}"]
    if result.excerpt.strip():
        rows.append(_styled(f"  {finding.line} | {result.excerpt.strip()}", "quiet", colour))
    rows += [printable(f"  {finding.field}: {finding.message}"), printable(f"  Fix: {finding.remedy}")]
    if finding.via and not is_piped:
        rows.append(printable(f"  Via: {finding.via}"))
    return "\n".join(rows) + "\n\n"


def _styled(words: str, style: str, colour: bool) -> str:
    return f"\x1b[{_STYLES[style]}m{printable(words)}\x1b[0m" if colour else printable(words)
