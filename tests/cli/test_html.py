"""The page of `drain`, `outage` and `capacity`, in real browsers. In one file, its tests share each browser."""

import json
from datetime import UTC, datetime, timedelta
from urllib.parse import urlencode

import pytest
from selenium.webdriver import Keys

from tests.support.browser import ENGINES, browser
from tests.support.checking import budget
from tests.support.disrupting import FULL, TIGHT, deployed, many_held, two_zones_harmed
from tests.support.explaining import autoscaler, cluster_of, nodes_in, state_with
from tests.support.objects import node, pod
from tests.support.page import Page, squeezed
from tests.support.process import ROOT, berth, until
from webhook.manifests.snapshot import snapshot_lines
from webhook.model.labels import ARCH
from webhook.model.selector_syntax import parse_selector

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


@pytest.fixture(scope="module", params=ENGINES)
def running(request, tmp_path_factory):
    with browser(request.param, tmp_path_factory.mktemp("home")) as started:
        yield started


@pytest.fixture
def page(running, folder):
    yield Page(running, folder)
    assert running.asked == []


# Drains


def test_zones_are_columns_of_nodes_with_the_most_harm_first(page, saved):
    assert page.open("drain", saved()) == 1
    assert page.text("h1") == "Draining 12 nodes, each on its own"
    assert page.texts(".zone h3") == ["eu-1b 4 nodes", "eu-1c 4 nodes", "eu-1a 4 nodes"]
    assert page.texts(".harm")[:2] == ["Workloads: 1 held, 1 pending", "Workloads: 1 pending, 1 lost"]
    places = [zone.location for zone in page.browser.find_elements("css selector", ".zone")]
    assert (len({place["x"] for place in places}), len({place["y"] for place in places})) == (3, 1)
    assert page.texts(".zone:first-child .node") == [
        "app-b2 hangs shop/checkout",
        "db-b1 strands data/postgres",
        "app-b1 drains 3 pods",
        "app-b3 drains 2 pods",
    ]
    assert "Pod shop/debug" in page.text("#notes")
    assert page.texts("#assumed") == []


def test_a_click_shows_pods_reasons_and_fixes(page, saved):
    page.open("drain", saved())
    assert page.text(".fixes h4") == "Alternative fixes"
    assert [fix[:10] for fix in page.texts(".fixes li")] == ["run 2 repl", "or set max"]
    page.click(".node", "db-c1")
    assert page.text("#details h2") == "db-c1 strands"
    assert 'volume "pv-postgres-2"' in page.text(".cause")
    assert page.text(".fixes") == "Fix add a node like db-c1 in zone eu-1c"
    assert page.texts("#details tbody tr")[0] == "pending postgres-2 data/postgres"
    assert "dedicated=db:NoSchedule" in page.texts(".tags li")
    page.click("#details .link", "data/postgres")
    assert page.texts(".places") == [f"postgres-{i} on db-{zone}1" for i, zone in enumerate("abc")]
    page.click("#workloads .link", "shop/cache")
    assert page.texts("#details td small") == ["its emptyDir data is lost"] * 2


def test_a_node_that_loses_a_bare_pod_is_not_green(page, saved):
    page.open("drain", saved())
    colours = [page.find(".node", name).value_of_css_property("background-color") for name in ("app-c2", "app-c1")]
    assert colours[0] != colours[1]
    page.click("#verdicts button", "loses a pod")
    assert page.texts(".node") == ["app-c2 drains loses a pod loses shop/debug"]
    assert "Pod shop/debug is lost debug on app-c2 it has no controller" in page.text(".cause")


def test_at_risk_names_the_pod(page, saved):
    page.open("drain", saved(TIGHT))
    page.click("#verdicts button", "at risk")
    assert page.texts(".node") == ["n1 drains at risk through pod default/large-abc12-0"]
    assert page.text(".places") == "large-abc12-0 on n1"
    assert "may also end as: strands" in page.text("#details")


def test_unknown(page):
    assert page.open("drain", "--cluster", ROOT / "tests/formats/snapshot-v1.json") == 0
    assert page.text("#details h2") == "n1 unknown loses a pod"
    assert "does not list the kind PodDisruptionBudget" in page.text(".remark")
    assert "ResourceQuota" in page.text("#assumed")


def test_an_upgrade_is_a_list_of_steps(page, saved):
    page.open("drain", saved(FULL), "--rolling", "n2", "n1")
    assert page.texts("#findings li") == [
        "With a surge of 0, the upgrade stops at n2, node 1 of 2.",
        "The least surge that lets it end is 1.",
    ]
    assert page.texts(".steps li") == [
        "1 n2 b hangs default/web The upgrade stops here",
        "2 n1 a not reached 2 pods, not tried",
    ]
    assert page.text(".others") == "1 node outside the upgrade: n3"
    page.click(".node", "n1")
    assert "stops at step 1, n2" in page.text(".remark")
    assert page.texts("#details tbody tr") == [f"not reached web-abc12-{i} default/web" for i in (0, 1)]


def test_a_long_upgrade_folds_the_steps_that_go_well(page, saved):
    nodes = [node(f"n{i:02}", "a") for i in range(1, 61)]
    page.open("drain", saved([*nodes, *deployed("web", "n45"), budget(maxUnavailable=0)]), "--rolling")
    assert page.texts(".steps .name") == ["Steps 1 to 44", "n45", "Steps 46 to 60"]
    page.click(".folded button", "46 to 60")
    assert page.texts(".steps .name")[2:] == [f"n{i}" for i in range(46, 61)]
    page.follow("node=n20")
    assert page.texts(".steps .name")[:3] == ["Steps 1 to 19", "n20", "Steps 21 to 44"]


# Outages


def test_an_outage(page, saved):
    assert page.open("outage", saved(), "--zone", "eu-1a") == 1
    assert page.text("h1") == "Losing eu-1a"
    assert page.texts(".counts") == ["Workloads: 3 degraded, 3 recovers", "stays up", "stays up"]
    assert (
        page.texts("#workloads tbody tr")[0] == "degraded data/etcd StatefulSet loses its majority eu-1a 3 1 1 proven"
    )
    page.click("#workloads .link", "shop/web")
    assert page.texts(".fixes li")[0] == "set nodeTaintsPolicy: Honor"
    assert page.texts("#details .link") == ["app-a1", "app-a2"]


def test_zones_are_ranked_by_their_workloads_and_not_their_nodes(page, saved):
    page.open("outage", saved(two_zones_harmed()))
    assert page.text("#findings") == "The worst to lose is c."
    assert page.texts(".zone header") == [
        "c 1 node Workloads: 5 down",
        "b 3 nodes Workloads: 1 down",
        "a 1 node No workload loses a pod",
    ]
    worst, milder = (bar.size["width"] for bar in page.browser.find_elements("css selector", ".bar .bad"))
    assert worst == pytest.approx(5 * milder, abs=5)


def test_a_workload_at_risk_in_an_outage(page, saved):
    page.open("outage", saved(TIGHT))
    page.click("#verdicts button", "at risk")
    assert page.texts(".node .name") == ["n1"]
    assert "0 to 1 may run" in page.text("#details")


# Capacity

SMALL = {"labels": {"pool": "app", ARCH: "amd64"}, "allocatable": {"cpu": "4"}}
HALF_EMPTY = [*nodes_in("aab", **SMALL), node("db", "b", unschedulable=True), *deployed("web", "n1", "n2", "n3")]


def test_capacity_draws_each_nodes_load_before_and_after(page, saved, folder):
    arguments = "capacity", saved(HALF_EMPTY), "-l", "pool=app"
    plan = json.loads(folder.run(*arguments, "-o", "json")[1])
    assert page.open(*arguments) == 0
    assert page.text("h1") == "2 of the 3 nodes can go."
    assert "pool=app" in page.text("#assumed")
    assert "cpu 25% 3 of 12 75% 3 of 4" in page.text("#totals")
    assert page.text(".commands pre") == " ".join(plan["commands"])
    assert page.text("#details h2") == f"{plan['remove'][0]} remove"
    assert page.text("#details tbody tr").startswith("moves web-")
    page.click("#verdicts button", "stay")
    assert page.text(".node .name") == plan["stay"][0]["name"]
    assert page.texts(".node .change")[0] == "25% to 75%"
    bars = [page.find(f".node .{when}{part}").size["width"] for when in ("before", "after") for part in (" i", "")]
    assert [bars[0] / bars[1], bars[2] / bars[3]] == pytest.approx([0.25, 0.75], abs=0.02)
    assert plan["stay"][0]["reasons"][0]["message"] in page.text(".cause")


def test_capacity_for_the_peak_draws_the_new_nodes(page, saved):
    assert page.open("capacity", saved([*HALF_EMPTY, autoscaler(1, 16)]), "-l", "pool=app", "--peak") == 1
    assert "(--peak)" in page.text("#assumed")
    assert page.text("#details h2") == "new node 1 add"
    assert "cpu \u2013 100% 4 of 4" in page.text("#details .amounts")
    assert "pool=app" in page.texts(".tags li")


def test_capacity_says_what_cannot_move_and_what_data_is_lost(page, saved, folder):
    folder.write("arm.json", node("arm", labels={"pool": "app", ARCH: "arm64"}))
    old = deployed("old", "n1", nodeSelector={ARCH: "amd64"})
    cache = deployed("cache", "n2", volumes=[{"name": "v", "emptyDir": {}}])
    assert page.open("capacity", saved([*nodes_in("aa", **SMALL), *old, *cache]), "--with", "arm.json") == 1
    assert "arm.json" in page.text("#assumed")
    assert page.text("#details h2") == "default/old unplaced"
    assert f"{ARCH}=arm64" in page.text(".fixes")
    assert "local data is lost" in page.text(".node.good")
    assert page.text(".node.warn .name") == "n1"


# What was assumed


@pytest.mark.parametrize("command", ["drain", "outage", "capacity"])
def test_the_page_names_the_manifests_and_the_snapshots_age(page, folder, command):
    cluster = cluster_of([*nodes_in("ab"), *deployed("web", "n1")])
    cluster.read_at = f"{datetime.now(UTC) - timedelta(days=40):%Y-%m-%d}T00:00:00Z"
    folder.write_all({"cluster.json": "".join(snapshot_lines(cluster)), "new.json": node("n3", "b")})
    page.open(command, "--cluster=cluster.json", "-f", "new.json")
    assert "taken as applied (-f new.json): Node/n3. Out of date: the snapshot is 40 days old" in page.text("#assumed")
    assert f"taken at {cluster.read_at}, 40 days ago" in page.text("#source")
    if command == "capacity":
        assert page.texts("#assumed li")[0].startswith("Only the cluster's own nodes are sized.")
    else:
        page.click(".node", "n3")
        assert page.text(".kind") == "Node from the manifests in b"


# The filter

# What is typed: the nodes and the workloads that are left
FILTERS = {
    "Checkout": (["app-b2"], ["shop/checkout"]),
    "etcd-2": (["app-c3"], ["data/etcd"]),
    "pool=db eu-1a": (["db-a1"], ["data/postgres", "kube-system/logs"]),
    "dedicated=db:NoSchedule b1": (["db-b1"], ["data/postgres", "kube-system/logs"]),
    "dedicated=db b1": (["db-b1"], ["data/postgres", "kube-system/logs"]),
    "emptydir": (["app-a3", "app-c1"], ["shop/cache"]),
    "pool=ap": ([], []),
    "(.*": ([], []),
}
SELECTORS = (
    *("pool=app", "pool==apps", "pool = app", "pool=App", "pool!=app", "pool=", "pool", "!pool", "pool,!gen"),
    *("pool in (app, db)", "pool notin (app,apps)", "gen>5", "gen<10", "pool=app,gen>1", "pool!=app, pool!=db"),
)


def test_the_filter(page, saved):
    page.open("drain", saved())
    assert page.press("/", "etcd-2") == "filter"
    assert page.text("#shown") == "1 of 12 nodes, 1 of 8 workloads"
    assert {typed: page.filter(typed) for typed in FILTERS} == FILTERS
    page.filter("zone=eu-1a")
    assert page.text("#hint") == "No node has the label zone. Did you mean topology.kubernetes.io/zone?"
    page.click("#clear")
    assert (page.text("#shown"), page.place()) == ("12 nodes, 8 workloads", {})


def test_a_label_selector_means_what_it_does_after_the_flag(page, saved):
    labels = [{"pool": "app", "gen": "10"}, {"pool": "apps", "gen": "5"}, {"pool": "db", "gen": "x"}, {"pool": ""}]
    nodes = [node(f"n{i}", "a", labels=own) for i, own in enumerate([*labels, {"spool": "app"}, {}])]
    page.open("drain", saved(nodes))
    index = state_with(nodes).nodes
    expected = {selector: sorted(index.names(index.selected(parse_selector(selector)))) for selector in SELECTORS}
    assert {selector: page.filter(selector)[0] for selector in SELECTORS} == expected


def test_a_verdict_shows_every_workload_with_such_a_pod(page, saved):
    page.open("drain", saved(FULL), "n1")
    assert page.text("#workloads .badge") == "held"
    page.click("#verdicts button", "strands")
    assert page.shown() == ([], ["default/web"])
    assert page.texts("#details tbody .badge") == ["pending"]


def test_the_details_follow_the_filter_and_say_what_it_hides(page, saved):
    page.open("drain", saved())
    page.click("#workloads .link", "data/postgres")
    page.filter("eu-1b")
    assert (page.texts(".places"), page.texts("#details .link")) == (["postgres-1 on db-b1"], ["db-b1"])
    assert page.text(".filtered") == "The filter hides 2 pods and 2 findings. Show all"
    page.click(".all")
    assert len(page.texts(".cause")) == 3
    page.filter("debug")
    assert page.text("#details h2 .name") == "app-c2"
    page.filter("nothing-has-this")
    assert page.text("#details") == "Nothing matches the filter."


# The address


def test_back_reload_and_a_link_keep_the_place(page, saved):
    def seen():
        return page.text("#details h2"), page.shown(), page.find("#filter").get_property("value")

    page.open("drain", saved())
    first = seen()
    page.press("/", "pool=db")
    page.click("#verdicts button", "strands")
    page.click(".node", "db-c1")
    chosen, link = seen(), page.browser.current_url
    assert page.place() == {"node": "db-c1", "filter": "pool=db", "verdict": "strands"}
    assert page.find(".node", "db-c1").get_property("href") == link
    page.click("#details .link", "data/postgres")
    assert page.place()["workload"] == "StatefulSet/data/postgres"
    page.back()
    assert seen() == chosen
    page.browser.refresh()
    assert seen() == chosen
    page.back(-3)  # all the keys of the filter are one step
    assert seen() == first
    page.follow(link.partition("#")[2])
    assert seen() == chosen
    assert "strands" in page.text('[aria-pressed="true"]')


def test_a_link_names_the_outage_and_one_that_leads_nowhere_says_so(page, saved):
    page.open("outage", saved())
    page.follow("workload=StatefulSet/data/postgres&without=eu-1b")
    assert page.text(".places") == "postgres-1 on db-b1"
    page.browser.get(f"{page.address}#node=gone&verdict=constructor&filter=%E0%A4%A")
    until(lambda: page.text("#details") == 'This report has no node "gone".', "the edited address to be drawn", 10)


def test_a_large_cluster_is_drawn_in_parts_and_every_node_can_be_found(page, saved):
    page.open("drain", saved([*nodes_in("abc" * 120), *many_held(20)[20:]]))
    assert (len(page.texts(".node")), page.text("#shown")) == (18, "360 nodes, 20 workloads")
    page.click(".zone .more", "Show 100 more of 114")
    assert len(page.texts(".node")) == 118
    assert page.press(Keys.END) == "Show 14 more"
    assert page.filter("n359")[0] == ["n359"]
    page.follow("node=n359")
    top = page.run("return arguments[0].getBoundingClientRect().top", page.find('.node[aria-current="true"]', "n359"))
    assert 0 <= top < 800


# Keyboard, phone and paper


def test_by_keyboard_alone(page, saved):
    page.open("drain", saved())
    page.press(Keys.TAB, Keys.TAB, Keys.SPACE)
    assert page.shown()[0] == ["db-a1", "db-b1", "db-c1"]
    assert page.press(Keys.SPACE, Keys.TAB, Keys.TAB, Keys.TAB) == "filter"
    assert page.press(Keys.TAB) == "app-b2"
    assert page.press(Keys.DOWN, Keys.RIGHT, Keys.HOME) == "db-c1"
    assert page.press(Keys.ENTER) == "details"
    assert page.press(Keys.TAB) == "data/postgres"
    page.press(Keys.ENTER)
    assert page.text("#details h2") == "data/postgres pending"
    assert page.press(Keys.ESCAPE) == "db-c1"
    assert page.press(Keys.TAB, Keys.HOME) == "shop/checkout"
    assert page.press(Keys.END) == "kube-system/logs"
    assert page.press(Keys.SPACE) == "details"


def test_in_a_narrow_window_the_details_take_its_place(page, saved):
    page.open("outage", saved(), width=500)
    assert page.texts("#details") == []
    page.click(".node", "db-a1")
    assert page.text("#details h2") == "db-a1 degraded"
    assert page.find("main").get_property("inert")
    assert page.press(Keys.TAB) == "Close"
    assert page.press(Keys.ENTER) == "db-a1"
    assert page.texts("#details") == []
    page.back()
    assert page.text("#details h2") == "db-a1 degraded"
    page.back()
    assert (page.texts("#details"), page.find("main").get_property("inert")) == ([], False)


@pytest.mark.parametrize("command", ["drain", "drain --rolling", "outage", "capacity"])
def test_nothing_is_wider_than_a_phone(page, saved, command):
    too_wide = """return [...document.querySelectorAll("html, #details, .table, .node, .amounts")]
      .filter((one) => one.scrollWidth > one.clientWidth).map((one) => one.id || one.className || one.tagName)"""
    page.open(*command.split(), saved())
    page.frame(360)
    assert page.run(too_wide) == []
    page.click(".node", "db-a1")
    assert (page.text("#details h2 .name"), page.run(too_wide)) == ("db-a1", [])


def test_a_print_holds_every_finding_whole_whatever_the_screen_shows(page, saved, folder):
    arguments = "drain", saved(many_held(16))
    report = json.loads(folder.run(*arguments, "-o", "json")[1])
    page.open(*arguments)
    page.follow("node=n1&filter=app1")
    pages = page.printed()
    assert len(pages) > 1
    for drained in report["nodes"]:
        (held,) = drained["pods"]
        parts = [
            f"{held['name']} on {drained['name']}",
            *(one["message"] for one in (*held["reasons"], *held["fixes"])),
        ]
        assert len(parts) > 2
        assert any(all(squeezed(part) in text for part in parts) for text in pages), parts


@pytest.mark.parametrize("command", ["outage", "capacity"])
def test_a_print_holds_every_fix_and_command(page, saved, folder, command):
    report = json.loads(folder.run(command, saved(), "-o", "json")[1])
    found = report.get("unplaced") or [workload for outage in report["outages"] for workload in outage["workloads"]]
    fixes = [fix["message"] for workload in found for fix in workload["fixes"]]
    staying = [held["reasons"][0]["message"] for held in report.get("stay", ())]
    page.open(command, saved())
    text = "".join(page.printed())
    assert fixes
    assert [one for one in (*fixes, *staying, *report.get("commands", ())) if squeezed(one) not in text] == []


@pytest.mark.parametrize("scheme", ["light", "dark"])
def test_text_has_enough_contrast(page, saved, scheme):
    others = [node("n4", "a"), *deployed("other", "n4", cpu="8", schedulerName="x"), *deployed("held", "n3", cpu="0")]
    drain = "drain", [*TIGHT, *others, budget("held", app="held", maxUnavailable=0)]
    peak = "capacity --peak", [*HALF_EMPTY, autoscaler(1, 16)]
    badges = set()
    for command, objects in (drain, peak):
        page.open(*command.split(), saved(objects))
        page.frame(1200, scheme)
        badges.update(page.texts(".badge"))
        contrast, background = page.run(LEAST_CONTRAST)
        assert contrast >= 4.5
        assert (background < 0.5) == (scheme == "dark")
    assert {"hangs", "strands", "unknown", "drains", "at risk", "add", "stay"} <= badges


# Names stay text, and nothing is fetched


@pytest.mark.parametrize("command", ["drain", "outage"])
def test_users_text_stays_text(page, saved, command):
    marked = node(MARKUP, MARKUP, labels={"a": MARKUP}, taints=[{"key": "k", "value": MARKUP, "effect": "NoSchedule"}])
    page.open(command, saved([marked, node("n2", "b"), *deployed(MARKUP, MARKUP, schedulerName=MARKUP)]), MARKUP)
    page.click(".node", MARKUP)
    assert page.place() == {"node": MARKUP}
    page.browser.refresh()
    for part in ("h1", ".zone h3", "#details h2", "#workloads .link", ".cause h3", ".cause li", "#details td"):
        assert MARKUP in " ".join(page.texts(part)), part
    assert {f"k={MARKUP}:NoSchedule", f"a={MARKUP}"} <= set(page.texts(".tags li"))
    page.follow(urlencode({"workload": MARKUP, "filter": MARKUP}))
    assert page.text("#details") == f'This report has no workload "{MARKUP}".'
    assert page.run("return [document.images.length, document.scripts.length]") == [0, 2]


def test_users_text_stays_text_in_a_plan(page, saved):
    page.open("capacity", saved([node(MARKUP, MARKUP), node("n2", "b"), pod("bare", nodeName="n2")]))
    assert all(MARKUP in page.texts(part)[0] for part in (".commands pre", ".zone h3", "#details h2"))
    assert page.run("return [document.images.length, document.scripts.length]") == [0, 2]


def test_the_policy_forbids_requests_and_other_scripts(page, saved):
    page.open("drain", saved(nodes_in("a")))
    script = """
    const [done, broken] = [arguments[0], []];
    document.onsecuritypolicyviolation = (event) => broken.push(event.effectiveDirective) == 2 && done(broken.sort());
    document.body.append(Object.assign(new Image(), { src: "http://example.invalid/x" }));
    document.body.append(Object.assign(document.createElement("script"), { text: "document.title = 'ran'" }));
    """
    assert page.browser.execute_async_script(script) == ["img-src", "script-src-elem"]


def test_the_file_does_not_depend_on_the_locale(tmp_path):
    (tmp_path / "nodes.json").write_text(json.dumps(node("zo\u00eb")))
    arguments = "drain", "--cluster", tmp_path / "nodes.json", "-o", "html"
    in_ascii, in_utf8 = (berth(*arguments, env={"PYTHONIOENCODING": name}).stdout for name in ("ascii", "utf-8"))
    assert in_ascii == in_utf8 != ""
