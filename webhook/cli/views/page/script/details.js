// One node or workload. The filter applies here too, until the reader asks for all of it.

function drawDetails(whole = false) {
  const item = view.selected;
  const close = button("close", closeDetails, "Close");
  fill(byId("details"), close, item ? itemDetails(item, whole) : element("p.empty", whyNoDetails())).scrollTop = 0;
}

function whyNoDetails() {
  const { node, workload, without } = view.place;
  if (node) return `This report has no node "${node}".`;
  if (workload) return `This report has no workload "${workload}"${without && ` without ${without}`}.`;
  return "Nothing matches the filter.";
}

function itemDetails(item, whole) {
  const pods = whole ? item.pods : item.pods.filter(view.shown.keepsPod);
  const [all, own] = [item.pods, pods].map((some) => new Set([...item.causes, ...some.flatMap((pod) => pod.causes)]));
  const cards = element("div");
  const card = (cause) =>
    causeCard(
      cause,
      pods.filter((pod) => pod.causes.includes(cause)),
      [],
      FIRST.places,
    );
  const moreCards = paged(cards, worstCausesFirst(own), FIRST.causes, card);
  return [
    element("p.kind", item.kind, item.zone && ` in ${item.zone}`, item.step && `, step ${number(item.step)}`),
    element("h2", element("span.name", item.name), badges(item)),
    isWorkload(item) && workloadFacts(item),
    item.about && element("p.remark", item.about),
    item.certainty && element("p.remark", `The verdict is ${item.certainty}.`),
    each("p.remark", item.remarks.map(sentence)),
    hiddenByFilter(item.pods.length - pods.length, all.size - own.size),
    cards,
    moreCards,
    item.loads?.length && loadTable(item.loads),
    pods.length && podTable(item, pods),
    !isWorkload(item) && [tags("Taints", item.taints), tags("Labels", item.labelTexts)],
  ];
}

function hiddenByFilter(pods, findings) {
  const showAll = () => {
    drawDetails(true);
    byId("details").focus();
  };
  const said = `The filter hides ${counted(pods, "pods")}${findings ? ` and ${counted(findings, "findings")}` : ""}. `;
  return pods && element("p.remark.filtered", said, button("all", showAll, "Show all"));
}

function workloadFacts(workload) {
  // A cause follows in full.
  const fact = (name, value) => name !== "Cause" && value && element("div", element("dt", name), element("dd", value));
  return element(
    "dl",
    report.workloadColumns.map((name, column) => fact(name, workload.cells[column])),
  );
}

function podTable(item, pods) {
  const rank = (pod) => outcomeRanks.indexOf(pod.outcome);
  const sorted = [...pods].sort((a, b) => !a.causes.length - !b.causes.length || rank(a) - rank(b));
  const cells = (pod) => [
    badge(pod.outcome),
    [pod.name, element("small", pod.remark)],
    isWorkload(item) ? linkTo(pod.node, "link", pod.node.shortName) : linkTo(pod.workload, "link", pod.workload.name),
  ];
  const headings = ["Verdict", "Pod", isWorkload(item) ? "Node" : "Workload"];
  return [element("h3", `${report.podsTitle} (${number(pods.length)})`), table(headings, sorted, FIRST.pods, cells)];
}

function tags(title, values) {
  return values.length && [element("h3", title), element("ul.tags", each("li", values))];
}
