"""The reports for pull requests, and what every format says of clusters and of the base revision."""

import json
import os
import re
from html.parser import HTMLParser
from pathlib import Path

import cmarkgfm
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.support.checking import BAD_POD, GOOD_POD, WARNED_POD
from tests.support.process import ROOT
from webhook.checker import reports
from webhook.checker.reports import sarif
from webhook.checker.reports.markdown_text import code, prose
from webhook.checker.reports.ranking import GRAVEST_RULES
from webhook.checker.results import AT_BASE, Finding, Report, Result
from webhook.manifests.reader import Unreadable
from webhook.model.paths import printable
from webhook.render.entries import REMOTE_CHART, Unchecked
from webhook.rules.catalog import RULES

MARKUP = [
    *("@team", "#12", "GH-12", "org/repo#1", "!3", "~bug", "%next", "&4", "$5", "deadbeef12", ":smile:", "$`x`$"),
    *("https://example.com", "www.example.com", "www.", "a@example.com", "<https://example.com>", "[a](b)", "![a](b)"),
    *("<img src=x>", "</details>", "<!--", "&amp;", "*a*", "_a_", "~~a~~", "{+a+}", "[^1]", "[ ] a", "1. a", "> a"),
    *("`", "``", "` @team `", "`a`@team", "`" * 100 + " @team", "\\", "a\\", "a | b\n-|-", "\n/close", "\n\n# a", ")"),
]
# What GitHub or GitLab would make a link, a mention or an emoji of, once the Markdown is parsed.
ACTIVE = re.compile(r"[@#!~%&$<>\[\]{}*_|\\`]|\w/\w|:\w+:|[A-Z]+-\d|[0-9a-f]{7}|www\.")


class Page(HTMLParser):
    """Markdown as GitHub's own parser reads it, with raw HTML let through."""

    def __init__(self, markdown):
        super().__init__()
        self.tags, self.text, self.outside_code, self._in_code = [], "", "", False
        self.feed(cmarkgfm.github_flavored_markdown_to_html(markdown, cmarkgfm.Options.CMARK_OPT_UNSAFE))

    def handle_starttag(self, tag, _):
        self._in_code = tag == "code"
        self.tags += [tag] * (tag != "code")

    def handle_endtag(self, tag):
        self._in_code = False

    def handle_data(self, data):
        self.text += data
        self.outside_code += " " if self._in_code else data


def result(name="web", rule="no-room", severity="warning", cluster="", line=3):
    finding = Finding(rule, severity, "a.yaml", line, "Pod", "shop", name, "spec", "has no room", "Add nodes.")
    return Result(finding.with_cluster(cluster), "f", ("Pod", "shop", name), 0, "", "v1", "", "", None, False, "")


def report_of(*results, **fields):
    report = Report()
    vars(report).update(results=list(results), **fields)
    return report


def shown(report, name):
    return reports.render(report, name, reports.ReportOptions("error"))


def everywhere(text):
    """A report with this text in every place that a user can write."""
    finding = Finding("no-room", "warning", text, 0, *[text] * 6).with_via(text).with_cluster(text)
    return report_of(
        *[result()._replace(finding=finding)] * 6,
        unreadable=[Unreadable(text, 1, text)],
        unchecked=[Unchecked(text, 1, text, REMOTE_CHART, text)],
        notes=[text],
        base=text,
    )


def test_a_comment_has_the_line_the_fix_and_what_was_not_checked(folder):
    folder.write_all({"a.yaml": WARNED_POD, "b.yaml": BAD_POD, "c.yaml": BAD_POD.replace("true", "${GPU}")})
    status, comment, _ = folder.run("check", ".", "-o", "markdown")
    rows = comment.splitlines()
    assert (status, rows[0], rows[2]) == (1, "### berth: 1 error and 1 warning; 1 not checked", "**The check fails.**")
    assert rows[4] == "- **Error: node-selector-invalid** at `b.yaml:9`\\"
    assert rows[6].startswith("  **Fix:** ")
    assert rows[7].startswith("- **Warning: deprecated-topology-label** at `a.yaml:9`")
    assert "#### Not checked: 1 variable with no known value\n\n- `c.yaml:9`: no value is known for `${GPU}`" in comment


def test_a_comment_says_whether_the_check_is_complete(folder):
    folder.write("a.yaml", GOOD_POD)
    assert folder.run("check", ".", "-o", "markdown")[1].startswith("### berth: no findings\n")
    folder.write("b.yaml", "apiVersion: v1\n b: 2\n")
    comment = folder.run("check", ".", "-o", "markdown")[1]
    assert comment.startswith("### berth: incomplete check, no findings\n\n#### Could not be read\n\n- `b.yaml:2`: ")


def test_a_comment_goes_by_cluster_with_the_worst_first():
    report = report_of(
        result("a", "deprecated-topology-label", cluster="dev"),
        result("b", "budget-blocks-drain", cluster="prod"),
        result("c", "harms-running-workload", cluster="prod"),
        result("d", "misplaced-field", "error"),
    )
    found = re.findall(r"(?m)^#### (.*)|shop/(\w)", shown(report, "markdown"))
    order = ["No cluster: 1 error", "d", "Cluster `prod`: 2 warnings", "c", "b", "Cluster `dev`: 1 warning", "a"]
    assert list(map("".join, found)) == order
    assert set(GRAVEST_RULES) <= set(RULES)


@pytest.mark.parametrize("clusters", [1, 700])
def test_a_long_comment_fits_keeps_the_worst_and_counts_the_rest(clusters):
    report = report_of(
        *(result(f"{'節' * 20}{i}", cluster=f"c{i % clusters}") for i in range(700)),
        result("quiet", cluster="small"),
        result("worst" + "x" * 100_000, severity="error", cluster="c0"),
        unchecked=[Unchecked("chart.yaml", i, "it is elsewhere", REMOTE_CHART) for i in range(1, 101)],
    )
    comment = shown(report, "markdown")
    assert 30_000 < len(comment.encode()) <= 65_536
    findings, unchecked = comment.count("**Fix:**"), comment.count("chart.yaml")
    assert f"to fit a comment:** {702 - findings} findings, {100 - unchecked} unchecked items." in comment
    assert (unchecked >= 5, "shop/worst" in comment, "shop/quiet" in comment) == (True, True, clusters == 1)
    assert comment.count("<details>") == comment.count("</details>")


@pytest.mark.parametrize("text", MARKUP)
def test_users_text_makes_no_markup(text):
    comment = shown(everywhere(text), "markdown")
    page = Page(comment)
    assert page.tags == Page(shown(everywhere("a"), "markdown")).tags
    assert not ACTIVE.search(page.outside_code)
    assert not re.search(r"(?m)^\s*(/|::)", comment), "a quick action or a workflow command"


@pytest.mark.slow
@settings(max_examples=150, deadline=None)
@given(st.lists(st.sampled_from([*MARKUP, " ", " ", "word", ".", "(", ":"]) | st.text(max_size=2), max_size=5))
def test_no_text_is_lost_or_becomes_markup(parts):
    text = "".join(parts)
    for write in (code, prose):
        page = Page(f"a {write(text)} z")
        assert page.tags == ["p"]
        assert not ACTIVE.search(page.outside_code)
        assert re.sub(r"\s|`|\\x60", "", page.text) == re.sub(r"\s|`|\\x60", "", f"a{printable(text)}z")


def test_code_quality(folder):
    folder.write_all({"a.yaml": WARNED_POD, "b.yaml": BAD_POD, "c.yaml": BAD_POD.replace("true", "${GPU}")})
    folder.write("d.yaml", "apiVersion: v1\n b: 2\n")
    status, out, _ = folder.run("check", folder.path, "missing.yaml", "-o", "codequality")
    entries = json.loads(out)
    assert status == 2
    assert all(list(e) == ["description", "check_name", "fingerprint", "severity", "location"] for e in entries)
    assert sorted((*e["location"].values(), e["check_name"], e["severity"]) for e in entries) == [
        ("a.yaml", {"begin": 9}, "deprecated-topology-label", "minor"),
        ("b.yaml", {"begin": 9}, "node-selector-invalid", "major"),
        ("c.yaml", {"begin": 9}, "not-checked", "info"),
        ("d.yaml", {"begin": 2}, "input-error", "blocker"),
        ("missing.yaml", {"begin": 1}, "input-error", "blocker"),
    ]
    assert shown(report_of(), "codequality") == "[]\n"


def test_code_quality_fingerprints_are_unique_and_outlive_other_edits():
    def fingerprints(*results):
        return [entry["fingerprint"] for entry in json.loads(shown(report_of(*results), "codequality"))]

    before = fingerprints(result(), result(), result(cluster="prod"), result("api"))
    assert len(set(before)) == 4
    assert fingerprints(result(cluster="prod", line=40), result("api", line=0)) == before[2:]


def test_sarif_keeps_the_worst_and_counts_the_rest(monkeypatch):
    monkeypatch.setattr(sarif, "MAX_RESULTS", 3)
    (run,) = json.loads(shown(report_of(*[result()] * 4, result(severity="error")), "sarif"))["runs"]
    assert [entry["level"] for entry in run["results"]] == ["error", "warning", "warning"]
    assert run["invocations"][0]["toolExecutionNotifications"][0]["message"]["text"].startswith("Left out 2 warnings")


@pytest.mark.parametrize("name", reports.FORMATS)
def test_every_format_names_clusters_notes_and_the_base(name):
    gap = Unchecked("b.yaml", 1, "it is elsewhere", REMOTE_CHART, "staging")
    report = report_of(result(cluster="prod"), unchecked=[gap], notes=["They are alternatives."], base="origin/main")
    report.suppressed[AT_BASE] = 7
    out = shown(report, name)
    assert ("prod" in out, "staging" in out) == (True, True)
    if name != "codequality":  # where every entry counts as a fault
        assert ("They are alternatives." in out, "origin/main" in out) == (True, True)
        assert ('"base": 7' if name == "json" else "7 already in the base revision") in out


def test_an_audit_has_both_formats(folder):
    audit = "audit", "--cluster", ROOT / "examples/shop/cluster.json"
    findings = folder.report(*audit)[1]["findings"]
    assert folder.run(*audit, "-o", "markdown")[1].count("**Fix:**") == len(findings) > 0
    entries = json.loads(folder.run(*audit, "-o", "codequality")[1])
    assert {finding["rule"] for finding in findings} <= {entry["check_name"] for entry in entries}


def test_one_check_writes_several_reports_and_never_through_a_link(folder):
    folder.write("a.yaml", BAD_POD)
    os.symlink("a.yaml", "a=b.md")
    status, out, _ = folder.run("check", "a.yaml", "--report", "markdown=a=b.md", "--report=sarif=c.sarif")
    assert (status, out, Path("a.yaml").read_text()) == (1, folder.run("check", "a.yaml")[1], BAD_POD)
    for name, file in (("markdown", "a=b.md"), ("sarif", "c.sarif")):
        assert Path(file).read_text() == folder.run("check", "a.yaml", "-o", name)[1]


def test_a_report_that_cannot_be_written_is_an_error(folder, capsys):
    folder.write("a.yaml", GOOD_POD)
    status, _, error = folder.run("check", ".", "--report", "json=no/a.json")
    assert (status, error) == (2, "berth check: report no/a.json: cannot write it: No such file or directory\n")
    for wrong in ("json", "html=a", "json=", "json=-"):
        with pytest.raises(SystemExit):
            folder.run("check", ".", "--report", wrong)
        assert "is not FORMAT=FILE" in capsys.readouterr().err
