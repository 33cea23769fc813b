// A print holds every finding whole, whatever is filtered, selected or folded on the screen. It is drawn on demand.

function drawPrint() {
  if (byId("print").firstChild) return;
  const cards = worstCausesFirst(causes).map((cause) => causeCard(cause, cause.pods, cause.nodes, Infinity));
  const troubled = workloads.filter((workload) => isTroubled(workload) || workload.causes.length);
  const rest = distinct(workloads) - distinct(troubled);
  const section = (title, ...parts) => element("section", element("h2", title), parts);
  fill(
    byId("print"),
    section("Nodes", element("p.about", report.aboutNodes, loadKey()), nodeOverview(nodes, true)),
    cards.length && section("Findings", cards),
    element("section.remarks", bullets("Remarks", remarks())),
    troubled.length &&
      section(
        "Workloads",
        rest && element("p.about", `Not listed: ${counted(rest, "workloads")} with no finding.`),
        workloadTable(troubled, Infinity),
      ),
  );
  for (const link of byId("print").querySelectorAll("a")) {
    link.removeAttribute("href"); // on paper it leads nowhere
    link.removeAttribute("aria-current");
  }
}

// One that several nodes or pods have is said once.
function remarks() {
  const places = new Map();
  const add = (remark, place) => (places.get(remark) ?? places.set(remark, []).get(remark)).push(place);
  for (const node of nodes) {
    for (const remark of node.remarks) add(remark, node.shortName);
    for (const pod of node.pods) if (pod.remark) add(pod.remark, placeOf(pod));
  }
  const isAlike = nodes.every((node) => node.certainty === nodes[0].certainty);
  for (const node of (isAlike ? nodes.slice(0, 1) : nodes).filter((one) => one.certainty)) {
    add(`the verdict is ${node.certainty}`, isAlike ? "every node" : node.shortName);
  }
  return [...places].map(([remark, own]) => [sentence(remark), element("small", own.join(", "))]);
}

const printing = matchMedia("print");
addEventListener("beforeprint", drawPrint);
printing.addEventListener("change", drawPrint);
