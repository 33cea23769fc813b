"""The page of `drain` and `outage`, in a real browser."""

import json

import pytest
from selenium.webdriver import ActionChains, Keys

from tests.support.browser import browser, resize
from tests.support.checking import budget
from tests.support.disrupting import FULL, TIGHT, deployed, many_held
from tests.support.explaining import nodes_in
from tests.support.objects import node
from tests.support.process import ROOT, berth

pytestmark = pytest.mark.slow

MARKUP = "</script><!--<script><img src=http://example.invalid/x onerror=alert(1)>&amp;${style}\u00e9"
# The least contrast of any text with what lies behind it, as WCAG defines it.
LEAST_CONTRAST = """
const channels = (colour) => colour.match(/[\\d.]+/g).map(Number);
const linear = (value) => (value <= 10 ? value / 255 / 12.92 : ((value / 255 + 0.055) / 1.055) ** 2.4);
const light = ([r, g, b]) => 0.2126 * linear(r) + 0.7152 * linear(g) + 0.0722 * linear(b) + 0.05;
const behind = (one) => {
  const colour = channels(getComputedStyle(one).backgroundColor);
  return colour[3] === 0 ? behind(one.parentElement) : colour;
};
const withText = [...document.querySelectorAll("main *, aside *")].filter((one) => one.firstChild?.nodeType === 3);
const ratios = withText.map((one) => light(channels(getComputedStyle(one).color)) / light(behind(one)));
return [Math.min(...ratios.map((ratio) => Math.max(ratio, 1 / ratio))), light(behind(document.body))];
"""


class Page:
    def __init__(self, firefox, folder):
        self.firefox, self._folder = firefox, folder

    def open(self, *arguments, width=1280):
        """Returns the command's status."""
        status, out, _ = self._folder.run(*arguments, "-o", "html")
        self._folder.write("page.html", out)
        resize(self.firefox, width, 800)
        self.firefox.get((self._folder.path / "page.html").as_uri())
        return status

    def texts(self, selector):
        """Of the elements that can be seen, each on one line."""
        script = "return [...document.querySelectorAll(arguments[0])].filter((one) => one.checkVisibility())"
        found = self.firefox.execute_script(script + ".map((one) => one.innerText)", selector)
        return [" ".join(text.split()) for text in found]

    def text(self, selector):
        (only,) = self.texts(selector)
        return only

    def click(self, selector, words):
        next(
            find_element
            for find_element in self.firefox.find_elements("css selector", selector)
            if words in find_element.text
        ).click()

    def press(self, *keys):
        """Returns the first line of what has the focus then."""
        ActionChains(self.firefox, duration=0).send_keys(*keys).perform()
        focused = self.firefox.switch_to.active_element
        return focused.get_attribute("id") or focused.text.splitlines()[0]


@pytest.fixture(scope="module")
def firefox(tmp_path_factory):
    with browser(tmp_path_factory.mktemp("home")) as running:
        yield running


@pytest.fixture
def page(firefox, folder):
    yield Page(firefox, folder)
    assert firefox.asked == []


def test_zones_are_columns_of_nodes_with_the_worst_first(page, saved):
    assert page.open("drain", saved()) == 1
    assert page.text("h1") == "Draining 12 nodes, each on its own"
    assert page.texts(".zone h3") == ["eu-1a 4 nodes", "eu-1b 4 nodes", "eu-1c 4 nodes"]
    places = [zone.location for zone in page.firefox.find_elements("css selector", ".zone")]
    assert (len({place["x"] for place in places}), len({place["y"] for place in places})) == (3, 1)
    assert page.texts(".zone:nth-child(2) .node") == [
        "app-b2 hangs shop/checkout",
        "db-b1 strands data/postgres",
        "app-b1 drains 3 pods",
        "app-b3 drains 2 pods",
    ]
    tiles = page.firefox.find_elements("css selector", ".zone:nth-child(2) .node")
    assert len({tile.value_of_css_property("background-color") for tile in tiles}) == 3
    assert "Pod shop/debug" in page.text("#notes")


def test_a_click_shows_pods_reasons_and_fixes(page, saved):
    page.open("drain", saved())
    page.click(".node", "db-c1")
    assert page.text("#details h2") == "db-c1 strands"
    assert 'volume "pv-postgres-2"' in page.text(".cause")
    assert page.texts(".fixes li") == ["add a node like db-c1 in zone eu-1c"]
    assert page.texts("#details tbody tr")[0] == "pending postgres-2 data/postgres"
    assert "dedicated=db:NoSchedule" in page.texts(".tags li")
    page.click("#details .link", "data/postgres")
    assert page.texts(".cause h3 small") == [f"when db-{zone}1 is drained" for zone in "abc"]
    page.click("#workloads .link", "shop/cache")
    assert page.texts("#details td small") == ["its emptyDir data is lost"] * 2


# name: what is typed, the nodes and the workloads that are left
FILTERS = {
    "a workload": ("Checkout", ["app-b2"], ["shop/checkout"]),
    "a pod": ("etcd-2", ["app-c3"], ["data/etcd"]),
    "two labels": ("pool=db eu-1a", ["db-a1"], ["data/postgres", "kube-system/logs"]),
    "a remark": ("emptydir", ["app-a3", "app-c1"], ["shop/cache"]),
    "nothing": ("(.*", [], []),
}


@pytest.mark.parametrize(("typed", "nodes", "workloads"), FILTERS.values(), ids=FILTERS)
def test_the_filter(page, saved, typed, nodes, workloads):
    page.open("drain", saved())
    assert page.press("/", typed) == "filter"
    assert (page.texts(".node .name"), page.texts("#workloads .link")) == (nodes, workloads)
    assert page.text("#shown") == f"{len(nodes)} of 12 nodes, {len(workloads)} of 8 workloads"


def test_by_keyboard_alone(page, saved):
    page.open("drain", saved())
    page.press(Keys.TAB, Keys.TAB, Keys.SPACE)
    assert page.texts(".node .name") == ["db-a1", "db-b1", "db-c1"]
    assert page.press(Keys.SPACE, Keys.TAB, Keys.TAB) == "filter"
    assert page.press(Keys.TAB) == "db-a1"
    assert page.press(Keys.RIGHT, Keys.DOWN) == "db-b1"
    assert page.press(Keys.ENTER) == "details"
    assert page.press(Keys.TAB) == "data/postgres"
    page.press(Keys.ENTER)
    assert page.text("#details h2") == "data/postgres pending"
    assert page.press(Keys.ESCAPE) == "db-b1"
    assert page.press(Keys.TAB) == "shop/checkout"
    assert page.press(Keys.END) == "kube-system/logs"


def test_in_a_narrow_window_the_details_take_its_place(page, saved):
    page.open("outage", saved(), width=500)
    assert page.firefox.execute_script("return document.documentElement.scrollWidth <= innerWidth")
    assert page.texts("#details") == []
    page.click(".node", "db-a1")
    assert page.text("#details h2") == "db-a1 degraded"
    assert page.firefox.find_element("css selector", "main").get_property("inert")
    assert page.press(Keys.TAB) == "Close"
    assert page.press(Keys.ENTER) == "db-a1"
    assert page.texts("#details") == []


def test_an_outage(page, saved):
    assert page.open("outage", saved(), "--zone", "eu-1a") == 1
    assert page.text("h1") == "Losing eu-1a"
    assert page.texts(".counts") == ["3 degraded, 1 recovers", "4 stays up", "4 stays up"]
    assert (
        page.texts("#workloads tbody tr")[0] == "degraded data/etcd StatefulSet loses its majority eu-1a 3 1 1 proven"
    )
    page.click("#workloads .link", "shop/web")
    assert page.texts(".fixes li")[0] == "set nodeTaintsPolicy: Honor"
    assert page.texts("#details .link") == ["app-a1", "app-a2"]


def test_an_upgrade(page, saved):
    page.open("drain", saved(FULL), "--rolling", "n1", "n2")
    assert page.texts("#findings li") == [
        "With a surge of 0, the upgrade stops at n1, node 1 of 2.",
        "The least surge that lets it end is 1.",
    ]
    assert page.texts(".node") == ["n1 hangs step 1: default/web", "n2 not reached", "n3 not drained"]


@pytest.mark.parametrize(("command", "remark"), [("drain", "may also end as: strands"), ("outage", "0 to 1 may run")])
def test_at_risk(page, saved, command, remark):
    page.open(command, saved(TIGHT))
    page.click("#verdicts button", "at risk")
    assert page.texts(".node .name") == ["n1"]
    page.click(".node" if command == "drain" else "#workloads .link", "")
    assert remark in page.text("#details")


def test_unknown(page):
    assert page.open("drain", "--cluster", ROOT / "tests/formats/snapshot-v1.json") == 0
    assert page.text("#details h2") == "n1 unknown"
    assert "does not list the kind PodDisruptionBudget" in page.text(".remark")
    assert "ResourceQuota" in page.text("#notes")


def test_a_large_cluster_is_drawn_in_parts_and_every_node_can_be_found(page, saved):
    page.open("drain", saved([*nodes_in("abc" * 120), *many_held(20)[20:]]))
    assert (len(page.texts(".node")), page.text("#shown")) == (18, "360 nodes, 20 workloads")
    page.click(".zone .more", "Show 100 more of 114")
    assert len(page.texts(".node")) == 118
    assert page.press(Keys.END) == "Show 14 more"
    page.press("/", "n359")
    assert page.texts(".node") == ["n359 drains 0 pods"]


@pytest.mark.parametrize("command", ["drain", "outage"])
def test_users_text_stays_text(page, saved, command):
    marked = node(MARKUP, MARKUP, labels={"a": MARKUP}, taints=[{"key": "k", "value": MARKUP, "effect": "NoSchedule"}])
    page.open(command, saved([marked, node("n2", "b"), *deployed(MARKUP, MARKUP, schedulerName=MARKUP)]), MARKUP)
    page.click(".node", MARKUP)
    for part in ("h1", ".zone h3", "#details h2", "#workloads .link", ".cause h3", ".cause li", "#details td"):
        assert MARKUP in " ".join(page.texts(part)), part
    assert {f"k={MARKUP}:NoSchedule", f"a={MARKUP}"} <= set(page.texts(".tags li"))
    assert page.firefox.execute_script("return [document.images.length, document.scripts.length]") == [0, 2]


def test_the_policy_forbids_requests_and_other_scripts(page, saved):
    page.open("drain", saved(nodes_in("a")))
    script = """
    const [done, broken] = [arguments[0], []];
    document.onsecuritypolicyviolation = (event) => broken.push(event.effectiveDirective) == 2 && done(broken.sort());
    document.body.append(Object.assign(new Image(), { src: "http://example.invalid/x" }));
    document.body.append(Object.assign(document.createElement("script"), { text: "document.title = 'ran'" }));
    """
    assert page.firefox.execute_async_script(script) == ["img-src", "script-src-elem"]


def test_the_file_does_not_depend_on_the_locale(tmp_path):
    (tmp_path / "nodes.json").write_text(json.dumps(node("zo\u00eb")))
    arguments = "drain", "--cluster", tmp_path / "nodes.json", "-o", "html"
    in_ascii, in_utf8 = (berth(*arguments, env={"PYTHONIOENCODING": name}).stdout for name in ("ascii", "utf-8"))
    assert in_ascii == in_utf8 != ""


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_enough_contrast(page, folder, saved, scheme):
    others = [node("n4", "a"), *deployed("other", "n4", cpu="8", schedulerName="x"), *deployed("held", "n3", cpu="0")]
    page.open("drain", saved([*TIGHT, *others, budget("held", app="held", maxUnavailable=0)]))
    # A frame is told that the user prefers the scheme of its element.
    folder.write("frame.html", f'<iframe src="page.html" width="1200" style="color-scheme: {scheme}"></iframe>')
    page.firefox.get((folder.path / "frame.html").as_uri())
    page.firefox.switch_to.frame(0)
    assert {"hangs", "strands", "unknown", "drains", "at risk"} <= set(page.texts(".badge"))
    contrast, background = page.firefox.execute_script(LEAST_CONTRAST)
    assert contrast >= 4.5
    assert (background < 0.5) == (scheme == "dark")
