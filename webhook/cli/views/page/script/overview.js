// All that is beside the details.

function drawHeader() {
  fill(byId("source"), element("b", `berth ${report.command}`), each("span", report.source));
  fill(byId("title"), report.title);
  fill(byId("findings"), report.findings.length && element("ul", each("li", report.findings)));
  fill(byId("assumed"), bullets("Assumed", report.assumed));
  fill(byId("totals"), loadTable(report.loads));
  fill(byId("commands"), commandList());
  fill(byId("about-nodes"), report.aboutNodes, loadKey());
  fill(byId("notes"), bullets("Notes", report.notes));
  fill(byId("verdicts"), Object.entries(report.verdicts).map(verdictButton));
}

function verdictButton([verdict, { meaning, counts, always }]) {
  const total = distinct(report[counts].filter((item) => has(item, verdict)));
  if (!meaning || !(total || always)) return null;
  const toggle = () => refilter({ verdict: view.place.verdict === verdict ? "" : verdict });
  const unit = element("span.unit", total === 1 ? counts.slice(0, -1) : counts);
  const parts = [element("strong", number(total)), unit, badge(verdict), element("small", meaning)];
  const disabled = !total && !filtered("", verdict).workloads.length;
  return Object.assign(button(tone(verdict), toggle, parts), { value: verdict, disabled });
}

function drawOverview() {
  const { shown, place } = view;
  const totals = ["nodes", "workloads"].map((nouns) => someOf(distinct(shown[nouns]), distinct(report[nouns]), nouns));
  if (byId("filter").value !== place.filter) byId("filter").value = place.filter;
  byId("clear").hidden = !place.filter && !place.verdict;
  fill(byId("shown"), totals.join(", "));
  fill(byId("hint"), shown.hint);
  fill(byId("zones"), nodeOverview(shown.nodes));
  fill(byId("workloads"), workloadTable(shown.workloads, FIRST.workloads));
  for (const choice of byId("verdicts").children) choice.setAttribute("aria-pressed", choice.value === place.verdict);
}

function workloadTable(shown, first) {
  if (!shown.length) return element("p.empty", workloads.length ? "No workload matches." : "None to show.");
  const used = report.workloadColumns.map((_, column) => shown.some((workload) => workload.cells[column]));
  const kept = (cells) => cells.filter((_, column) => used[column]);
  return table(["Verdict", "Workload", ...kept(report.workloadColumns)], shown, first, (workload) => [
    badges(workload),
    [linkTo(workload, "link", workload.name), " ", element("small", workload.kind), each("em", workload.remarks)],
    ...kept(workload.cells),
  ]);
}
