// The nodes, as a column for each zone or as the steps of an upgrade. `whole` draws them for print.

const SHORTEST_FOLD = 8;
const MOST_PRINTED_TILES = 60; // of more nodes than this, those with no trouble are only named
const barScale = Math.max(1, ...report.zones.map((zone) => Object.values(zone.bar).reduce((a, b) => a + b, 0)));
const isOnlyNamed = (node) => nodes.length > MOST_PRINTED_TILES && !isTroubled(node) && !node.loads.length;

function nodeOverview(shown, whole) {
  if (isUpgrade) return stepList(shown, whole);
  return element(
    "div.zones",
    report.zones.map((zone) => zoneColumn(zone, shown, whole)),
  );
}

function zoneColumn(zone, shown, whole) {
  const inZone = (node) => node.zone === zone.name;
  const own = shown.filter(inZone);
  const bar = element("div.bar");
  for (const [verdict, total] of Object.entries(zone.bar)) {
    bar.appendChild(element(`i.${tone(verdict)}`)).style.width = `${(100 * total) / barScale}%`;
  }
  const size = element("small", someOf(own.length, nodes.filter(inZone).length, "nodes"));
  const list = element("ul");
  const first = whole ? Infinity : FIRST.nodes * (report.zones.length === 1 ? 3 : 1);
  const more = paged(list, whole ? own.filter((node) => !isOnlyNamed(node)) : own, first, nodeTile);
  return element(
    "section.zone",
    element(
      "header",
      element("h3", zone.name || "No zone", size),
      element("p.counts", zone.summary),
      element("p.harm", zone.detail),
    ),
    bar,
    element("div", list, whole ? namesByVerdict(own.filter(isOnlyNamed)) : more),
  );
}

function nodeTile(node) {
  const parts = [element("span.name", node.shortName), badges(node), element("small", node.summary)];
  const loads = loadBars(node.loads.filter((load) => load.isMain));
  return element("li", linkTo(node, `node.${toneOf(node)}`, parts, loads));
}

function namesByVerdict(named) {
  return verdictRanks.map((verdict) => {
    const own = named.filter((node) => node.verdict === verdict).map((node) => node.shortName);
    return own.length && element("p.names", badge(verdict), " ", own.join(", "));
  });
}

function stepList(shown, whole) {
  const steps = shown.filter((node) => node.step).sort((a, b) => a.step - b.step);
  const rows = steps.length > FIRST.steps ? folded(steps) : steps;
  const list = element("ol.steps");
  const draw = (row) => (Array.isArray(row) ? foldedSteps(row, whole) : stepRow(row));
  const more = paged(list, rows, whole ? Infinity : FIRST.steps, draw);
  const others = shown.filter((node) => !node.step).map((node) => node.shortName);
  const some = others.slice(0, FIRST.places).join(", ") + (others.length > FIRST.places ? " and others" : "");
  return [
    steps.length ? list : element("p.empty", "No step matches."),
    more,
    others.length && element("p.others", `${counted(others.length, "nodes")} outside the upgrade: ${some}`),
  ];
}

// A long run of steps in which nothing goes wrong becomes one row.
function folded(steps) {
  const runs = [];
  const isPlain = (node) => !isTroubled(node) && node !== view.selected;
  for (const node of steps) {
    const last = runs.at(-1)?.at(-1);
    if (last && isPlain(last) && isPlain(node) && last.verdict === node.verdict) runs.at(-1).push(node);
    else runs.push([node]);
  }
  return runs.flatMap((run) => (run.length < SHORTEST_FOLD ? run : [run]));
}

function stepRow(node) {
  const parts = [
    element("span.step", number(node.step)),
    element("span.name", node.shortName),
    element("span.where", node.zone),
    badges(node),
    element("small", node.summary),
  ];
  const stops = node.step === report.stopsAt && element("p.stop", "The upgrade stops here");
  return element("li", linkTo(node, `node.${toneOf(node)}`, parts), stops);
}

function foldedSteps(run, whole) {
  const [first, last] = [run[0], run.at(-1)];
  const unfold = () => {
    const rest = run.slice(MORE);
    const drawn = [...run.slice(0, MORE).map(stepRow), ...(rest.length ? [foldedSteps(rest)] : [])];
    row.replaceWith(...drawn);
    drawn[0].firstChild.focus();
  };
  const parts = [
    element("span.step", "\u22ee"),
    element("span.name", `Steps ${number(first.step)} to ${number(last.step)}`),
    element("span.where", counted(run.length, "nodes")),
    element("span.badges", badge(first.verdict)),
    whole ? element("small.names", run.map((node) => node.shortName).join(", ")) : element("small.link", "Show them"),
  ];
  const name = `node.${tone(first.verdict)}`;
  const row = element("li.folded", whole ? element(`div.${name}`, parts) : button(name, unfold, parts));
  return row;
}
