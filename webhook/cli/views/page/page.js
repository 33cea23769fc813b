// Draws the report that page/__init__.py describes. Text reaches the page only through `fill`, as text nodes.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);
const verdicts = Object.keys(report.verdicts); // the worst first
const narrow = matchMedia("(max-width: 60rem)"); // as in page.css
const AT_RISK = "at risk";
const TONES = {
  hangs: "bad",
  held: "bad",
  down: "bad",
  strands: "warn",
  pending: "warn",
  degraded: "warn",
  lost: "warn",
  unknown: "unknown",
  [AT_RISK]: "risk",
  drains: "good",
  moves: "good",
  recovers: "good",
};
// A list is drawn only so far, and then on request, which keeps 5,000 nodes as quick as 12.
const FIRST = { nodes: 6, workloads: 15, pods: 30, causes: 3 };
const MORE = 100;

const view = { words: [], verdict: "", selected: null, opener: null };

// The report, with objects in place of numbers

const { nodes, workloads } = report;
for (const workload of workloads) {
  workload.pods = [];
  workload.text = `${workload.name} ${workload.kind}/${workload.name.split("/")[1]}`.toLowerCase();
}
for (const node of nodes) {
  node.labels = node.labels.map((number) => report.labels[number]);
  node.text = [node.name, ...node.labels, ...node.taints].join(" ").toLowerCase();
  node.pods = node.pods.map(([name, number, outcome, remark]) => {
    const pod = { name, node, workload: workloads[number], outcome, remark };
    pod.workload.pods.push(pod);
    return pod;
  });
}
nodes.sort((a, b) => verdicts.indexOf(a.verdict) - verdicts.indexOf(b.verdict) || b.atRisk - a.atRisk);
// A cloud's names end in one long domain, which lists can do without.
const hosts = nodes.map((node) => node.name.replace(/\.[a-z].*/, ""));
const distinctHosts = new Set(hosts).size === nodes.length;
nodes.forEach((node, index) => (node.shortName = distinctHosts ? hosts[index] : node.name));
const zones = [...new Set(nodes.map((node) => node.zone))].sort((a, b) => !a - !b || a.localeCompare(b));

// Small parts

// `name` is a tag and any classes, as in "span.badge.bad". Children that are empty or false are left out.
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  return fill(made, children);
}

function fill(parent, ...children) {
  parent.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return parent;
}

const each = (name, contents) => contents.map((content) => element(name, content));
const button = (name, onclick, ...children) => Object.assign(element(`button.${name}`, children), { onclick });
const tone = (verdict) => TONES[verdict] ?? "idle";
const number = (value) => value.toLocaleString("en");
const counted = (value, nouns) => `${number(value)} ${value === 1 ? nouns.slice(0, -1) : nouns}`;
const sentence = (words) => words[0].toUpperCase() + words.slice(1);
const badge = (verdict) => element(`span.badge.${tone(verdict)}`, verdict);
const badges = (item) => element("span.badges", badge(item.outcome ?? item.verdict), item.atRisk && badge(AT_RISK));
const hasVerdict = (item, verdict) => (verdict === AT_RISK ? item.atRisk : item.verdict === verdict);
const isWorkload = (item) => "kind" in item;
// A workload has a row for each outage, and counts once.
const distinct = (items) => new Set(items.map((item) => `${item.kind}/${item.name}`)).size;

// A button that opens a node's or a workload's details.
function opener(item, name, ...children) {
  const made = button(name, () => openDetails(item, made), children);
  made.item = item;
  made.setAttribute("aria-current", item === view.selected);
  return made;
}

// Draws the first items into `list`. Returns a button for the rest, if there are any.
function paged(list, items, first, draw) {
  const more = button("more", () => {
    const [next] = add(MORE);
    (next.querySelector("button") ?? Object.assign(next, { tabIndex: -1 })).focus();
  });
  const add = (count) => {
    const drawn = items.slice(list.children.length, list.children.length + count).map(draw);
    list.append(...drawn);
    const left = items.length - list.children.length;
    fill(more, left > MORE ? `Show ${MORE} more of ${number(left)}` : `Show ${left} more`);
    if (!left) more.remove();
    return drawn;
  };
  add(items.length > first + 2 ? first : items.length); // a button would take as much room as the last two
  return list.children.length < items.length && more;
}

function table(headings, items, first, cells) {
  const body = element("tbody");
  const more = paged(body, items, first, (item) => element("tr", each("td", cells(item))));
  const head = element("thead", element("tr", each("th", headings)));
  return [element("div.table", element("table", head, body)), more];
}

// The filter. A word that matches a node, a workload or a pod shows the nodes and workloads that go with it.

function matching() {
  let shown = { nodes, workloads };
  for (const word of view.words) {
    const named = new Set([...nodes, ...workloads].filter((item) => item.text.includes(word)));
    const has = (words) => words?.toLowerCase().includes(word);
    const found = (pod) => named.has(pod.node) || named.has(pod.workload) || has(pod.name) || has(pod.remark);
    shown = narrowed(shown, (item) => named.has(item) || item.pods.some(found));
  }
  return view.verdict ? narrowed(shown, (item) => hasVerdict(item, view.verdict)) : shown;
}

function narrowed(shown, keeps) {
  return { nodes: shown.nodes.filter(keeps), workloads: shown.workloads.filter(keeps) };
}

// The overview

function drawHeader() {
  document.title = `${report.title} - berth`;
  fill(byId("source"), element("b", `berth ${report.command}`), each("span", report.source));
  fill(byId("title"), report.title);
  fill(byId("about-nodes"), report.aboutNodes);
  if (report.findings.length) fill(byId("findings"), element("ul", each("li", report.findings)));
  if (report.notes.length) fill(byId("notes"), element("h2", "Notes"), element("ul", each("li", report.notes)));
  const meanings = { ...report.verdicts, [AT_RISK]: "The scheduler's choices decide" };
  for (const [verdict, meaning] of Object.entries(meanings)) {
    const total = distinct(report[report.counted].filter((item) => hasVerdict(item, verdict)));
    const evenIfNone = ["bad", "warn", "good"].includes(tone(verdict));
    if (meaning && (total || evenIfNone)) byId("verdicts").append(verdictButton(verdict, meaning, total));
  }
}

function verdictButton(verdict, meaning, total) {
  const toggle = () => {
    view.verdict = view.verdict === verdict ? "" : verdict;
    drawOverview();
  };
  const parts = [element("strong", number(total)), badge(verdict), element("small", meaning)];
  return Object.assign(button(tone(verdict), toggle, parts), { value: verdict, disabled: !total });
}

function drawOverview() {
  const shown = matching();
  const totals = Object.entries(shown).map(([nouns, items]) => {
    const [some, all] = [distinct(items), distinct(report[nouns])];
    return some < all ? `${number(some)} of ${counted(all, nouns)}` : counted(all, nouns);
  });
  const columns = zones.map((zone) => zoneColumn(zone, shown.nodes));
  fill(byId("shown"), totals.join(", "));
  fill(byId("zones"), columns);
  fill(byId("workloads"), workloadTable(shown.workloads));
  for (const choice of byId("verdicts").children) choice.setAttribute("aria-pressed", choice.value === view.verdict);
  for (const group of [byId("zones"), byId("workloads")]) tabStop(group, group.querySelector("button"));
}

function zoneColumn(zone, shown) {
  const own = shown.filter((node) => node.zone === zone);
  const counts = [];
  const bar = element("div.bar");
  for (const verdict of verdicts) {
    const total = own.filter((node) => node.verdict === verdict).length;
    if (!total) continue;
    counts.push(`${number(total)} ${verdict}`);
    bar.appendChild(element(`i.${tone(verdict)}`)).style.flexGrow = total;
  }
  const heading = element("h3", zone || "No zone", element("small", counted(own.length, "nodes")));
  const list = element("ul");
  const more = paged(list, own, FIRST.nodes * (zones.length === 1 ? 3 : 1), nodeTile);
  return element("section.zone", heading, element("p.counts", counts.join(", ")), bar, list, more);
}

function nodeTile(node) {
  const parts = [element("span.name", node.shortName), badges(node), element("small", node.summary)];
  return element("li", opener(node, `node.${tone(node.verdict)}`, parts));
}

function workloadTable(shown) {
  if (!shown.length) return element("p.empty", workloads.length ? "No workload matches." : "None to show.");
  return table(["Verdict", "Workload", ...report.workloadColumns], shown, FIRST.workloads, (workload) => [
    badges(workload),
    [opener(workload, "link", workload.name), " ", element("small", workload.kind), each("em", workload.remarks)],
    ...workload.cells,
  ]);
}

// One node or workload

function openDetails(item, from) {
  if (from.closest("main")) view.opener = from;
  drawDetails(item);
  document.body.classList.add("open");
  coverOverview();
  byId("details").focus({ preventScroll: true });
}

function closeDetails() {
  document.body.classList.remove("open");
  coverOverview();
  (view.opener?.isConnected ? view.opener : byId("filter")).focus();
}

// In a narrow window the details lie over the rest, which Tab must then not reach.
function coverOverview() {
  document.querySelector("main").inert = narrow.matches && document.body.classList.contains("open");
}

function drawDetails(item) {
  view.selected = item;
  for (const shown of document.querySelectorAll("main [aria-current]")) {
    shown.setAttribute("aria-current", shown.item === item);
  }
  const causes = element("div");
  const moreCauses = paged(causes, item.causes, FIRST.causes, (index) => causeCard(item, report.causes[index]));
  fill(
    byId("details"),
    button("close", closeDetails, "Close"),
    element("p.kind", item.kind ?? "Node", item.zone && ` in ${item.zone}`),
    element("h2", element("span.name", item.name), badges(item)),
    isWorkload(item) && workloadFacts(item),
    item.certainty && element("p.remark", sentence(`certainty: ${item.certainty}`)),
    each("p.remark", item.remarks.map(sentence)),
    causes,
    moreCauses,
    item.pods.length && podTable(item),
    !isWorkload(item) && [tags("Taints", item.taints), tags("Labels", item.labels)],
  ).scrollTop = 0;
}

function workloadFacts(workload) {
  const facts = element("dl");
  report.workloadColumns.forEach((name, column) => {
    // A cause follows in full.
    if (name !== "Cause") facts.append(element("div", element("dt", name), element("dd", workload.cells[column])));
  });
  return facts;
}

function causeCard(item, [title, when, reasons, fixes]) {
  const told = reasons.map(([message, details, field]) => [message, each("small", details), field && fieldPath(field)]);
  const tried = [element("h4", fixes.length > 1 ? "Fixes" : "Fix"), element("ul", each("li", fixes))];
  return element(
    "article.cause",
    element("h3", title, isWorkload(item) && when && element("small", when)),
    element("ul", each("li", told)),
    fixes.length && element("div.fixes", tried),
  );
}

// It may wrap before a dot.
function fieldPath(field) {
  const steps = field.split(/(?=\.)/).map((step) => [step, element("wbr")]);
  return element("code", steps);
}

function podTable(item) {
  const rank = (pod) => report.outcomes.indexOf(pod.outcome);
  const pods = [...item.pods].sort((a, b) => rank(a) - rank(b));
  const cells = (pod) => [
    badge(pod.outcome),
    [pod.name, element("small", pod.remark)],
    isWorkload(item) ? opener(pod.node, "link", pod.node.shortName) : opener(pod.workload, "link", pod.workload.name),
  ];
  const headings = ["Verdict", "Pod", isWorkload(item) ? "Node" : "Workload"];
  return [element("h3", `${report.podsTitle} (${number(pods.length)})`), table(headings, pods, FIRST.pods, cells)];
}

function tags(title, values) {
  return values.length && [element("h3", title), element("ul.tags", each("li", values))];
}

// The keyboard. The nodes are one stop for Tab, and so are the workloads; the arrows move within each.

function tabStop(group, chosen) {
  for (const control of group.querySelectorAll("button")) control.tabIndex = control === chosen ? 0 : -1;
}

function moveWithin(group, event) {
  const lists = group.id === "zones" ? [...group.children] : [group];
  const columns = lists.map((list) => [...list.querySelectorAll("button")]).filter((column) => column.length);
  const x = columns.findIndex((column) => column.includes(event.target));
  if (x < 0 || event.altKey || event.ctrlKey || event.metaKey) return;
  const y = columns[x].indexOf(event.target);
  const targets = {
    ArrowUp: [x, y - 1],
    ArrowDown: [x, y + 1],
    ArrowLeft: [x - 1, y],
    ArrowRight: [x + 1, y],
    Home: [x, 0],
    End: [x, Infinity],
  };
  if (!(event.key in targets)) return;
  const clamped = (list, index) => list[Math.max(0, Math.min(index, list.length - 1))];
  const [toX, toY] = targets[event.key];
  event.preventDefault();
  clamped(clamped(columns, toX), toY).focus();
}

for (const group of [byId("zones"), byId("workloads")]) {
  group.addEventListener("keydown", (event) => moveWithin(group, event));
  group.addEventListener("focusin", (event) => event.target.matches("button") && tabStop(group, event.target));
}

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape" && document.body.classList.contains("open")) closeDetails();
  if (event.key === "/" && event.target !== byId("filter") && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    closeDetails();
    byId("filter").focus();
  }
});

byId("filter").addEventListener("input", () => {
  view.words = byId("filter").value.toLowerCase().split(/\s+/).filter(Boolean);
  drawOverview();
});

narrow.addEventListener("change", coverOverview);

drawHeader();
drawOverview();
drawDetails(report[report.counted][0] ?? nodes[0]);
