// The nodes are one stop for Tab, and so are the workloads. The arrows move within each.

const CONTROLS = "a, button";
const groups = [byId("zones"), byId("workloads")];

function tabStop(group, chosen = group.querySelector('[aria-current="true"]') ?? group.querySelector(CONTROLS)) {
  for (const control of group.querySelectorAll(CONTROLS)) control.tabIndex = control === chosen ? 0 : -1;
}

function moveWithin(group, event) {
  const lists = group.querySelector(".zone") ? [...group.querySelectorAll(".zone")] : [group];
  const columns = lists.map((list) => [...list.querySelectorAll(CONTROLS)]).filter((column) => column.length);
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
  if (event.key === " " && event.target.item) {
    event.preventDefault();
    event.target.click();
  }
  if (!(event.key in targets)) return;
  const clamped = (list, index) => list[Math.max(0, Math.min(index, list.length - 1))];
  const [toX, toY] = targets[event.key];
  event.preventDefault();
  clamped(clamped(columns, toX), toY).focus();
}

for (const group of groups) {
  group.addEventListener("keydown", (event) => moveWithin(group, event));
  group.addEventListener("focusin", (event) => event.target.matches(CONTROLS) && tabStop(group, event.target));
}

document.addEventListener("keydown", (event) => {
  const inFilter = event.target === byId("filter");
  if (event.key === "Escape" && !inFilter && (isCovered() || byId("details").contains(event.target))) closeDetails();
  if (event.key === "/" && !inFilter && !event.ctrlKey && !event.metaKey) {
    event.preventDefault();
    if (isCovered()) closeDetails();
    byId("filter").focus();
  }
});
