"""The manual's examples print what they show, its links lead somewhere, and its generated pages leave nothing out."""

import re
from functools import cache

import pytest
import yaml
from markdown_it import MarkdownIt

from tests.support import manual, shop
from tests.support.process import ROOT, berth
from tools.reference import chart_values, commands, policy_keys
from tools.values_schema import values_schema
from webhook import __version__
from webhook.cli.main import overview

# Blocks that need more than a checkout, by their page and how they start, with the test that runs them. Those that
# start with kubectl or helm are run by tests/e2e/test_install_guide.py.
ELSEWHERE = {
    ("docs/kubectl.md", "$ KUBECONFIG="): "tests/e2e/test_rights.py",
    ("docs/ci.md", "$ berth check .\n"): "tests/render/test_repository.py",
}


def blocks():
    for path in manual.PAGES:
        page = str(path.relative_to(ROOT))
        for line, block in manual.blocks(path):
            is_elsewhere = any(page == other and block.startswith(start) for other, start in ELSEWHERE)
            if not is_elsewhere and not manual.needs_a_cluster(block):
                yield pytest.param(block, id=f"{page}:{line}")


@pytest.mark.slow
@pytest.mark.parametrize("block", list(blocks()))
def test_example(block, tmp_path):
    manual.checkout(tmp_path)
    examples = manual.examples(block)
    for (command, shown), printed in zip(examples, manual.run([c for c, _ in examples], tmp_path), strict=True):
        assert manual.matches(shown, printed), f"$ {command}\n{printed}"


@cache
def tokens(path):
    return MarkdownIt().enable("table").parse(path.read_text())


def anchors(path):
    """As GitHub makes them of a page's headings."""
    parsed = tokens(path)
    headings = (parsed[i + 1].content for i, token in enumerate(parsed) if token.type == "heading_open")
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def is_there(path, anchor):
    return path.exists() and (not anchor or anchor in anchors(path))


def test_every_link_leads_somewhere():
    links = [
        (page, target)
        for page in manual.PAGES
        for token in tokens(page)
        for inline in token.children or ()
        if (target := inline.attrs.get("href") or inline.attrs.get("src")) and "://" not in target
    ]
    assert len(links) > 100
    broken = [
        f"{page.relative_to(ROOT)}: {target}"
        for page, target in links
        for name, _, anchor in [target.partition("#")]
        if not is_there(page.parent / name if name else page, anchor)
    ]
    assert broken == []


def test_every_page_that_the_code_names_is_there():
    sources = [ROOT / "action.yml", ROOT / "Makefile"]
    for folder in ("webhook", "deploy", "tools", "bench", "examples"):
        sources += [path for path in (ROOT / folder).rglob("*") if path.suffix in (".py", ".yaml", ".txt", ".json")]
    # After "owner/repository: " comes a page of another project.
    mention = re.compile(r"([\w-]+/[\w-]+: )?\b(docs/[\w/-]+\.md)(?:#([\w-]+))?")
    named = {(page, at) for path in sources for other, page, at in mention.findall(path.read_text()) if not other}
    assert ("docs/monitor.md", "berthdown") in named
    assert [(page, anchor) for page, anchor in named if not is_there(ROOT / page, anchor)] == []


def test_the_readme_links_every_page():
    readme = (ROOT / "README.md").read_text()
    assert [page for page in ROOT.glob("docs/**/*.md") if f"]({page.relative_to(ROOT)}" not in readme] == []


def test_the_readme_shows_a_shipped_alert():
    name, summary = re.search(r"(?m)^(Berth\w+): (.*)", (ROOT / "README.md").read_text()).groups()
    groups = yaml.safe_load((ROOT / "deploy/alerts.yaml").read_text())["groups"]
    (rule,) = (rule for group in groups for rule in group["rules"] if rule["alert"] == name)
    labels = {"kind": "Deployment", "namespace": "shop", "name": "search"}
    assert summary == re.sub(r"{{ \$labels\.(\w+) }}", lambda found: labels[found[1]], rule["annotations"]["summary"])


@pytest.mark.slow
def test_the_readme_shows_a_real_comment():
    quoted = "\n".join(re.findall(r"(?m)^> ?(.*)", (ROOT / "README.md").read_text()))
    report = berth("check", "examples/shop/search.yaml", "--cluster", shop.SNAPSHOT, "-o", "markdown", cwd=ROOT).stdout
    assert "**Fix:**" in quoted
    assert report.startswith(quoted + "\n")


def test_every_described_policy_key_exists():
    assert {key for key, _ in policy_keys.documented_keys()} == policy_keys.MEANINGS.keys()


def test_the_guide_builds_the_image_that_the_chart_will_pull():
    tags = re.findall(r"example\.com/berth:(\S+)", (ROOT / "docs/guides/install.md").read_text())
    assert set(tags) == {__version__}


def test_every_value_of_the_chart_has_a_comment():
    described = {path for path, _ in chart_values.comments((ROOT / "deploy/helm/berth/values.yaml").read_text())}
    values = {key: found for key, found in values_schema()["properties"].items() if key != "global"}
    switches = {key for key, found in values.items() if "enabled" in found.get("properties", ())}
    inner = {(key, name) for key in switches for name in values[key]["properties"]}
    assert described == {(key,) for key in values.keys() - switches} | inner


@pytest.mark.slow
def test_every_flag_is_listed_under_its_command():
    shared, *sections = commands.page().split("\n## ")[1:]
    (parsers,) = (a.choices for a in overview("berth", with_flags=True)._actions if isinstance(a.choices, dict))
    for (name, parser), section in zip(parsers.items(), sections, strict=True):
        for flag in (action.option_strings[0] for action in parser._actions[1:] if action.option_strings):
            assert re.search(rf"`{flag}[`, ]", section), f"{name} {flag}"
            assert f"- `{flag}" in shared + section
