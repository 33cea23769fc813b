"""A comment for a pull request, or a job's summary page. Each line starts with berth's text, never with a user's."""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from webhook.checker.reports import ReportOptions
from webhook.checker.reports.markdown_text import code, prose
from webhook.checker.reports.ranking import rank
from webhook.checker.reports.text import base_name, not_shown, objects_read, severity_counts, unchecked_counts
from webhook.checker.results import Finding, Report
from webhook.manifests import files
from webhook.model.paths import count

# GitHub takes 65,536 characters. Bytes are never fewer, and the rest is for a line that the poster adds.
MAX_BYTES = 65_000
_UNFOLDED = 5  # entries of a list that show without a click
_MOST_ENTRIES = MAX_BYTES // 10  # more than can fit, since no entry is that short

_UNREADABLE, _FINDING, _UNCHECKED, _NOTE = "input error", "finding", "unchecked item", "note"


class _Entry(NamedTuple):
    kind: str
    cluster: str  # of a finding
    text: str


def render(report: Report, options: ReportOptions) -> str:
    comment = _Comment(report, options)
    sizes = range(1, len(comment.entries) + 1)
    if _size(whole := comment.with_first(len(sizes))) <= MAX_BYTES:
        return whole
    return comment.with_first(bisect_right(sizes, MAX_BYTES, key=lambda shown: _size(comment.with_first(shown))))


def _size(text: str) -> int:
    """Counts a character as its escape, which standard output writes where the locale has no such character."""
    return len(text.encode("ascii", "backslashreplace"))


class _Comment:
    def __init__(self, report: Report, options: ReportOptions) -> None:
        self._report = report
        self._head, self._foot = _head(report, options.fail_on), _foot(report)
        findings = sorted(report.findings, key=rank)
        self._clusters: dict[str, list[Finding]] = {}  # the one with the worst finding comes first
        for finding in findings:
            self._clusters.setdefault(finding.cluster, []).append(finding)
        self._counts = {cluster: severity_counts(found) for cluster, found in self._clusters.items()}
        lists = (
            [_Entry(_UNREADABLE, "", _item(e.file, e.line, e.message)) for e in report.unreadable[:_MOST_ENTRIES]],
            [_Entry(_FINDING, f.cluster, _finding(f)) for f in _taking_turns(findings)[:_MOST_ENTRIES]],
            [
                _Entry(_UNCHECKED, "", _item(gap.file, gap.line, gap.reason, gap.cluster))
                for gap in report.unchecked[:_MOST_ENTRIES]
            ],
            [_Entry(_NOTE, "", f"- Note: {prose(note)}") for note in report.notes[:_MOST_ENTRIES]],
        )
        # The start of each list is kept before the rest of any, so that a long one cannot hide the others.
        self.entries = [entry for entries in lists for entry in entries[:_UNFOLDED]]
        self.entries += [entry for entries in lists for entry in entries[_UNFOLDED:]]

    def with_first(self, number: int) -> str:
        """Returns the comment with only so many of its entries."""
        report, kept = self._report, self.entries[:number]
        rows: dict[tuple[str, str], list[str]] = {}
        for kind, cluster, text in kept:
            rows.setdefault((kind, cluster), []).append(text)
        blocks = [*self._head, *self._left_out(kept)]
        if report.unreadable:
            blocks += ["#### Could not be read", *_folded(rows.get((_UNREADABLE, ""), []))]
        for cluster, counts in self._counts.items():
            if found := rows.get((_FINDING, cluster)):
                if cluster or len(self._counts) > 1:
                    blocks.append(f"#### {'Cluster ' + code(cluster) if cluster else 'No cluster'}: {counts}")
                elif report.unreadable:
                    blocks.append("#### Findings")
                blocks += _folded(found)
        if report.unchecked:
            blocks += [f"#### Not checked: {unchecked_counts(report)}", *_folded(rows.get((_UNCHECKED, ""), []))]
        return "\n\n".join([*blocks, "---", self._foot, *_folded(rows.get((_NOTE, ""), []))]) + "\n"

    def _left_out(self, kept: list[_Entry]) -> list[str]:
        report = self._report
        left = Counter({_UNREADABLE: len(report.unreadable), _FINDING: len(report.results)})
        left.update({_UNCHECKED: len(report.unchecked), _NOTE: len(report.notes)})
        left -= Counter(entry.kind for entry in kept)
        if not left:
            return []
        what = ", ".join(count(number, kind) for kind, number in left.items())
        return [f"**Left out to fit a comment:** {what}. `--format json` lists everything."]


def _taking_turns(findings: list[Finding]) -> list[Finding]:
    """Lets the clusters take turns within each rank, so that one of them cannot fill the comment."""
    seen: Counter[tuple[object, str]] = Counter()

    def turn(finding: Finding) -> tuple[tuple[bool, int], int]:
        seen[key := (rank(finding), finding.cluster)] += 1
        return key[0], seen[key]

    return sorted(findings, key=turn)


def _head(report: Report, fail_on: str) -> list[str]:
    counts = severity_counts(report.findings) or "no findings"
    rest = f"; {len(report.unchecked):,} not checked" if report.unchecked else ""
    status = report.status(fail_on)
    sentences = ["**The check fails.**"] if status == 1 else []
    if report.weakening:
        sentences.append("**The change may weaken this check: see the first note.**")
    if report.base:
        sentences.append(f"Only what is new or worse since {code(base_name(report))} is listed.")
    return [f"### berth: {'incomplete check, ' * (status == 2)}{counts}{rest}", *filter(None, [" ".join(sentences)])]


def _foot(report: Report) -> str:
    age = [prose(report.snapshot_age.sentence)] if report.snapshot_age else []
    return " ".join([f"Read {objects_read(report)}.", *map(prose, not_shown(report)), *age])


def _finding(finding: Finding) -> str:
    place = f" at {_place(finding.file, finding.line)}" if finding.file else ""
    field = f", {code(finding.field)}" if finding.field and not finding.line else ""
    via = f", via {prose(finding.via)}" if finding.via else ""
    return (
        f"- **{finding.severity.capitalize()}: {finding.rule}**{place}{via}\\\n"
        f"  {code(finding.subject)}{field}: {prose(finding.message)}\\\n"
        f"  **Fix:** {prose(finding.remedy)}"
    )


def _item(file: str, line: int, reason: str, cluster: str = "") -> str:
    return f"- {_place(file, line)}{f' (cluster {code(cluster)})' if cluster else ''}: {prose(reason)}"


def _place(file: str, line: int) -> str:
    return code(files.relative(file) + (f":{line}" if line else ""))


def _folded(rows: Sequence[str]) -> Iterable[str]:
    if rows:
        yield "\n".join(rows[:_UNFOLDED])
    if more := rows[_UNFOLDED:]:
        yield from (f"<details><summary>{len(more):,} more</summary>", "\n".join(more), "</details>")
