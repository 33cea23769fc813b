// Requests against allocatable, before and after.

const percent = (part) => (part > 0 && part < 0.005 ? "<1%" : `${Math.round(part * 100)}%`);

function track(share, when) {
  if (!share) return element("span.track.absent");
  const filled = element("i");
  filled.style.width = `${Math.min(100, share.part * 100)}%`;
  return element(`span.track.${when}`, filled);
}

// For a node's tile: each resource's two bars, one above the other.
function loadBars(loads) {
  const change = (before, after) => {
    if (before && after) return `${percent(before.part)} to ${percent(after.part)}`;
    return before ? `was ${percent(before.part)}` : after ? percent(after.part) : "none";
  };
  const rows = loads.map(({ resource, before, after }) => [
    element("span.resource", resource),
    element("span.pair", track(before, "before"), track(after, "after")),
    element("span.change", change(before, after)),
  ]);
  return loads.length && element("span.loads", rows);
}

const loadKey = () => report.loads.length && ["before", "after"].map((when) => element(`span.key.${when}`, when));

function loadTable(loads) {
  const meter = (share, when) =>
    element(
      "span.meter",
      element("b", share ? percent(share.part) : "\u2013"),
      track(share, when),
      element("small", share?.words),
    );
  const rows = loads.map(({ resource, before, after }) => [
    element("b", resource),
    meter(before, "before"),
    meter(after, "after"),
  ]);
  return loads.length && element("div.amounts", each("small", ["Requested", "Before", "After"]), rows);
}

function commandList() {
  if (!report.commands.length) return [];
  const text = report.commands.join("\n");
  const copy = button("copy", async () => {
    try {
      await navigator.clipboard.writeText(text);
      fill(copy, "Copied");
    } catch {
      getSelection().selectAllChildren(lines); // a page that is served without TLS has no clipboard
      fill(copy, "Selected");
    }
  });
  const lines = element("pre", text);
  return [
    element("h2", "Commands"),
    element("p.about", report.aboutCommands),
    element("div.commands", lines, fill(copy, "Copy")),
  ];
}
