// Small parts. Text reaches the page only through `fill`, as text nodes.

// A list is drawn only so far, and then on request, which keeps 5,000 nodes as quick as 12.
const FIRST = { nodes: 6, steps: 40, workloads: 15, pods: 30, causes: 3, places: 6 };
const MORE = 100;
const FARTHEST = 1000; // a list grows by itself to show what is selected, but no farther than this

// `name` is a tag and any classes, as in "span.badge.bad". Children that are empty or false are left out.
function element(name, ...children) {
  const [tag, ...classes] = name.split(".");
  const made = document.createElement(tag);
  made.classList.add(...classes);
  return fill(made, children);
}

function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat(Infinity)) if (child) parent.append(child);
  return parent;
}

const each = (name, contents) => contents.map((content) => element(name, content));
const button = (name, onclick, ...children) => Object.assign(element(`button.${name}`, children), { onclick });
const number = (value) => value.toLocaleString("en");
const counted = (value, nouns) => `${number(value)} ${value === 1 ? nouns.slice(0, -1) : nouns}`;
const someOf = (some, all, nouns) => (some < all ? `${number(some)} of ` : "") + counted(all, nouns);
const sentence = (words) => words[0].toUpperCase() + words.slice(1);
const badge = (word) => element(`span.badge.${tone(word)}`, word);
const badges = (item) => element("span.badges", [item.outcome || item.verdict, ...item.flags].map(badge));
const bullets = (title, lines) => lines.length && [element("h2", title), element("ul", each("li", lines))];

// A link to a node's or a workload's details.
function linkTo(item, name, ...children) {
  const made = element(`a.${name}`, children);
  made.item = item;
  made.href = addressOf({ ...view.place, ...choosing(item) });
  made.setAttribute("aria-current", item === view.selected);
  return made;
}

// Draws the first items into `list`, and on to the one at `through`. Returns a button for the rest, if there are any.
function paged(list, items, first, draw, through = items.indexOf(view.selected)) {
  const more = button("more", () => {
    const [next] = add(MORE);
    (next.querySelector("a, button") ?? Object.assign(next, { tabIndex: -1 })).focus();
  });
  let done = 0;
  const add = (count) => {
    const drawn = items.slice(done, done + count).map((item) => list.appendChild(draw(item)));
    done += drawn.length;
    const left = items.length - done;
    fill(more, left > MORE ? `Show ${MORE} more of ${number(left)}` : `Show ${left} more`);
    if (!left) more.remove();
    return drawn;
  };
  const wanted = Math.max(first, through < FARTHEST ? through + 1 : 0);
  add(items.length > wanted + 2 ? wanted : items.length); // a button would take as much room as the last two
  return done < items.length && more;
}

function table(headings, items, first, cells) {
  const body = element("tbody");
  const more = paged(body, items, first, (item) => element("tr", each("td", cells(item))));
  const head = element("thead", element("tr", each("th", headings)));
  return [element("div.table", element("table", head, body)), more];
}
