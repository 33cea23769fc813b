import json
from urllib.parse import unquote
from xml.etree import ElementTree

import pytest

from tests.support.checking import BAD_POD, GOOD_POD, WARNED_POD
from tests.support.objects import pod
from tests.support.process import ROOT, berth
from webhook.checker import reports
from webhook.checker.audit import audit, live_documents
from webhook.model.cluster import Cluster
from webhook.policy import Policy
from webhook.rules.catalog import RULES

HOSTILE = 'x\n::error::forged\r\x1b[2J\0\u202e\ud800 ]]></failure><a b="&"> %0A [link](https://example.com) {0}'
HOSTILE_FILE = "::a,b:c %41\n<&>#.json"


@pytest.fixture
def mixed(folder):
    folder.write("a b/bad.yaml", BAD_POD)
    folder.write("broken.yaml", "apiVersion: v1\n b: 2\n")
    folder.write("unknown.yaml", BAD_POD.replace("true", "${GPU}"))
    folder.write("warned.yaml", WARNED_POD)
    return lambda name, *flags: folder.run("check", ".", "--format", name, *flags)[1]


@pytest.fixture
def hostile(folder):
    folder.write(HOSTILE_FILE, pod(HOSTILE, namespace=HOSTILE, nodeSelector={HOSTILE: "a"}))
    return lambda name: folder.run("check", ".", "--format", name)[1]


def test_text(folder):
    folder.write("web.yaml", BAD_POD)
    first, excerpt, message, remedy, _, summary = folder.run("check", "web.yaml", "-n", "shop")[1].splitlines()
    assert first == "web.yaml:9: error [node-selector-invalid] Pod shop/web"
    assert excerpt == "  9 | gpu: true"
    assert message.startswith("  spec.nodeSelector.gpu: must be a string")
    assert remedy.startswith("  Fix: ")
    assert "quote" in remedy.lower()
    assert summary == "1 error in 1 object (1 file)."


def test_json(mixed):
    report = json.loads(mixed("json"))
    assert list(report["findings"][0]) == "rule severity file line kind namespace name field message remedy".split()  # noqa: SIM905
    assert [(f["severity"], f["file"], f["line"]) for f in report["findings"]] == [
        ("error", "a b/bad.yaml", 9),
        ("warning", "warned.yaml", 9),
    ]
    assert (report["objects"], [(e["file"], e["line"]) for e in report["unreadable"]]) == (3, [("broken.yaml", 2)])
    assert [list(entry.values())[:2] for entry in report["unchecked"]] == [["unknown.yaml", 9]]


def test_sarif(mixed):
    log = json.loads(mixed("sarif"))
    (run,) = log["runs"]
    result, (invocation,) = run["results"][0], run["invocations"]
    assert log["version"] == "2.1.0"
    assert run["tool"]["driver"]["rules"][result["ruleIndex"]]["id"] == result["ruleId"] == "node-selector-invalid"
    assert [entry["level"] for entry in run["results"]] == ["error", "warning"]
    place = {"artifactLocation": {"uri": "a%20b/bad.yaml"}, "region": {"startLine": 9}}
    assert result["locations"][0]["physicalLocation"] == place
    assert invocation["executionSuccessful"], "or GitHub would drop the findings too"
    assert [entry["level"] for entry in invocation["toolExecutionNotifications"]] == ["error", "warning"]


def test_sarif_gives_an_object_of_a_live_cluster_a_place():
    report = audit(live_documents([pod(nodeSelector={"a": 1}, nodeName="n")]), Cluster(), Policy(), lambda _: None)
    (result,) = json.loads(reports.render(report, "sarif", reports.ReportOptions("error")))["runs"][0]["results"]
    assert result["locations"][0]["physicalLocation"] == {"artifactLocation": {"uri": "cluster/default/Pod/web"}}


@pytest.mark.parametrize(("fail_on", "last"), [("error", "system-out"), ("warning", "failure")])
def test_junit_fails_where_the_command_does(mixed, fail_on, last):
    (suite,) = ElementTree.fromstring(mixed("junit", "--fail-on", fail_on))
    assert [case[0].tag for case in suite] == ["error", "skipped", "failure", last]
    assert [suite.get(name) for name in ("tests", "errors", "failures")] == ["4", "1", str(1 + (last == "failure"))]


def test_a_clean_junit_report_has_a_passing_case(folder):
    folder.write("a.yaml", GOOD_POD)
    (suite,) = ElementTree.fromstring(folder.run("check", ".", "--format", "junit")[1])
    assert (suite.get("tests"), suite.get("failures")) == ("1", "0")


def test_github(mixed):
    assert [row.split("::")[1] for row in mixed("github").splitlines()[:-1]] == [
        "error file=broken.yaml,line=2,title=input",
        "notice file=unknown.yaml,line=9,title=not checked",
        "error file=a b/bad.yaml,line=9,title=node-selector-invalid",
        "warning file=warned.yaml,line=9,title=deprecated-topology-label",
    ]


def test_hostile_text_stays_on_its_line(hostile):
    rows = hostile("text").split("\n")
    assert all(row.isprintable() and not row.lstrip().startswith("::") for row in rows)
    assert len(rows) == 7


def test_hostile_text_makes_one_annotation(hostile):
    command, _ = hostile("github").splitlines()
    _, properties, message = command.split("::", 2)
    assert properties.split(",")[0] == r"error file=%3A%3Aa%2Cb%3Ac %2541\n<&>#.json"
    assert "%250A" in message
    assert command.isprintable()


def test_hostile_text_makes_no_xml(hostile):
    root = ElementTree.fromstring(hostile("junit"))
    assert [element.tag for element in root.iter()] == ["testsuites", "testsuite", "testcase", "failure"]
    assert '</failure><a b="&">' in root.find(".//failure").text


def test_hostile_text_is_kept_in_json_and_makes_no_link_in_sarif(hostile):
    assert json.loads(hostile("json"))["findings"][0]["name"] == HOSTILE
    (result,) = json.loads(hostile("sarif"))["runs"][0]["results"]
    assert "](" not in result["message"]["text"]
    assert unquote(result["locations"][0]["physicalLocation"]["artifactLocation"]["uri"]) == HOSTILE_FILE


def test_a_name_that_the_locale_cannot_spell():
    done = berth("check", "-", stdin=BAD_POD.replace("web", "wéb"), env={"PYTHONIOENCODING": "ascii"})
    assert (done.returncode, done.stderr, r"w\xe9b" in done.stdout) == (1, "", True)


def test_rules_lists_every_rule(folder):
    assert [rule["name"] for rule in folder.report("rules")[1]["rules"]] == list(RULES)
    shown = " ".join(folder.run("rules")[1].split())
    assert all(f"{r.name} ({r.default}) {r.reason} Fix: {r.remedy}" in shown for r in RULES.values())


def test_the_page_of_rules_is_fresh(folder):
    assert (ROOT / "docs/rules.md").read_text() == folder.run("rules", "--format", "markdown")[1], "run `make generate`"
