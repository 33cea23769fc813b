"""JUnit XML, for the test tabs of GitLab, Jenkins and others. Each finding is a test case."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from webhook.checker.reports import ReportOptions
from webhook.checker.reports.text import described, sentence, subject, summary, unchecked_reason
from webhook.checker.results import Report, fails
from webhook.model.paths import printable


def render(report: Report, options: ReportOptions) -> str:
    suite = Element("testsuite", name="berth")
    names: Counter[tuple[str, str]] = Counter()

    def case(file: str, line: int, name: str) -> Element:
        names[file, name] += 1  # viewers merge cases of one name
        name += f" ({names[file, name]})" if names[file, name] > 1 else ""
        place = {"file": printable(file), "line": str(line)} if line else {}
        return SubElement(suite, "testcase", place, classname=printable(file) or "berth", name=printable(name))

    for entry in report.unreadable:
        error = SubElement(case(entry.file, entry.line, "input"), "error", message=printable(entry.message))
        error.text = str(entry)
    for gap in report.unchecked:
        tag = "error" if report.strict else "skipped"
        parent = case(gap.file, gap.line, "not checked")
        SubElement(parent, tag, message=printable(unchecked_reason(gap))).text = described(gap)
    failures = 0
    for finding in report.findings:
        parent = case(finding.file, finding.line, f"{finding.rule}: {subject(finding)}: {finding.field}")
        if fails(finding, options.fail_on):
            failures += 1
            detail = SubElement(parent, "failure", type=finding.rule, message=printable(finding.message))
        else:
            detail = SubElement(parent, "system-out")
        place = f"{finding.file}:{finding.line}: " if finding.line else finding.file and f"{finding.file}: "
        detail.text = printable(f"{place}{finding.severity}: {sentence(finding)}")
    if not names:  # a report with no case at all fails some CI systems
        SubElement(case("", 0, "placement"), "system-out").text = summary(report)
    if report.snapshot_age or report.base or report.notes:
        SubElement(suite, "system-out").text = "\n".join([*map(printable, report.notes), summary(report)])
    totals = {"tests": str(names.total()), "failures": str(failures), "errors": str(len(report.errors))}
    suite.attrib.update(totals)
    root = Element("testsuites", totals, name="berth")
    root.append(suite)
    indent(root)
    return f'<?xml version="1.0" encoding="UTF-8"?>\n{tostring(root, encoding="us-ascii").decode()}\n'
