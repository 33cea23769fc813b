// Every change goes into the address, which holds all that is needed to draw the page again.

const narrow = matchMedia("screen and (max-width: 60rem)"); // as in narrow.css
const main = document.querySelector("main");
const isCovered = () => narrow.matches && isChosen(view.place);
const linkInOverview = (item) =>
  groups.flatMap((group) => [...group.querySelectorAll("a")]).find((a) => a.item === item);
let openedFrom = null; // the link in the overview that led to the details
let isTyping = false;

function go(changes, { replaces = false } = {}) {
  const place = { ...view.place, ...changes };
  const address = addressOf(place);
  try {
    if (address !== addressOf(view.place)) history[replaces ? "replaceState" : "pushState"](null, "", address);
  } catch (error) {
    // A browser refuses very quick changes, and any in a viewer that gives the page no address.
    if (error.name !== "SecurityError") throw error;
  }
  isTyping = false;
  draw(place);
}

// What was chosen stays chosen only if the new filter shows it.
function refilter(changes, options) {
  const place = { ...view.place, ...changes };
  const shown = isChosen(place) && filtered(place.filter, place.verdict);
  const stays = shown && [shown.nodes, shown.workloads].some((items) => items.includes(view.selected));
  go(stays ? changes : { ...changes, ...NOTHING_CHOSEN }, options);
}

function draw(place) {
  const before = view.place;
  const isRefiltered = before?.filter !== place.filter || before.verdict !== place.verdict;
  const shown = isRefiltered ? filtered(place.filter, place.verdict) : view.shown;
  const selected = isChosen(place)
    ? chosenIn(place)
    : (shown[report.leadsWith][0] ?? shown.nodes[0] ?? shown.workloads[0]);
  Object.assign(view, { place, shown, selected });
  document.title = [isChosen(place) && selected?.name, report.title, "berth"].filter(Boolean).join(" - ");
  if (isRefiltered) drawOverview();
  for (const group of groups) {
    for (const link of group.querySelectorAll("a")) link.setAttribute("aria-current", link.item === selected);
    tabStop(group);
  }
  drawDetails();
  cover();
}

// In a narrow window the details lie over the rest, which Tab must then not reach.
function cover() {
  document.body.classList.toggle("open", isChosen(view.place));
  main.inert = isCovered();
}

function closeDetails() {
  const item = view.selected;
  if (isCovered()) go(NOTHING_CHOSEN);
  ((openedFrom?.isConnected && openedFrom) || linkInOverview(item) || byId("filter")).focus();
}

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link?.item || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  if (main.contains(link)) openedFrom = link;
  go(choosing(link.item));
  byId("details").focus({ preventScroll: true });
});

// All the keys of one filter are one step for Back.
byId("filter").addEventListener("input", () => {
  refilter({ filter: byId("filter").value }, { replaces: isTyping });
  isTyping = true;
});
byId("filter").addEventListener("blur", () => (isTyping = false));

byId("clear").addEventListener("click", () => {
  refilter({ filter: "", verdict: "" });
  byId("filter").focus();
});

// Back, Forward, or an address that the reader has edited
addEventListener("popstate", () => {
  const wasInDetails = byId("details").contains(document.activeElement);
  isTyping = false;
  draw(readPlace());
  if (isCovered() || (wasInDetails && isChosen(view.place))) byId("details").focus({ preventScroll: true });
  else if (wasInDetails) openedFrom?.focus({ preventScroll: true });
});

narrow.addEventListener("change", cover);

drawHeader();
draw(readPlace());
if (printing.matches) drawPrint();
if (isCovered()) byId("details").focus();
// After a reload the browser itself goes back to where the reader was.
if (isChosen(view.place) && performance.getEntriesByType("navigation")[0]?.type === "navigate") {
  linkInOverview(view.selected)?.scrollIntoView({ block: "nearest" });
}
