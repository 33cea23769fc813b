// The reader's place, kept in the address: #node=NAME or #workload=KIND/NAMESPACE/NAME, with filter and verdict.

const NOTHING_CHOSEN = { node: "", workload: "", without: "" };
const FIELDS = [...Object.keys(NOTHING_CHOSEN), "filter", "verdict"];

// What is drawn now. Only main.js changes it.
const view = { place: null, shown: null, selected: null };

function readPlace() {
  const given = new URLSearchParams(location.hash.slice(1));
  const place = Object.fromEntries(FIELDS.map((field) => [field, given.get(field) ?? ""]));
  return verdictRanks.includes(place.verdict) ? place : { ...place, verdict: "" };
}

function addressOf(place) {
  const given = FIELDS.filter((field) => place[field]).map((field) => [field, place[field]]);
  return `#${new URLSearchParams(given)}`.replaceAll("%2F", "/");
}

function choosing(item) {
  return { ...NOTHING_CHOSEN, ...(isWorkload(item) ? { workload: item.key, without: item.case } : { node: item.key }) };
}

const isChosen = (place) => Boolean(place.node || place.workload);

// With no outage named, a workload is shown in its worst.
function chosenIn({ node, workload, without }) {
  if (node) return nodes.find((one) => one.key === node);
  return workloads.find((one) => one.key === workload && (!without || !one.case || one.case === without));
}
