// One finding: where it is, its reasons and its fixes.

const placeOf = (pod) => `${pod.name} on ${pod.node.shortName}`;

// Names the first `most` of the pods and nodes that it is about.
function causeCard(cause, pods, ownNodes, most) {
  const places = [...pods.map(placeOf), ...ownNodes.map((node) => node.shortName)];
  const rest = places.length > most ? ` and ${number(places.length - most)} more` : "";
  const told = cause.reasons.map(([message, details, field]) => [message, each("small", details), fieldPath(field)]);
  const fixes = cause.fixes.map((fix, index) => [index && element("b.or", "or "), fix]);
  return element(
    `article.cause.${cause.tone}`,
    element("h3", cause.title),
    places.length && element("p.places", places.slice(0, most).join(", ") + rest),
    element("ul", each("li", told)),
    fixes.length &&
      element(
        "div.fixes",
        element("h4", fixes.length > 1 ? "Alternative fixes" : "Fix"),
        element("ul", each("li", fixes)),
      ),
  );
}

// It may wrap before a dot.
function fieldPath(field) {
  const steps = field.split(/(?=\.)/).map((step) => [step, element("wbr")]);
  return field && element("code", steps);
}

const worstCausesFirst = (some) => [...some].sort((a, b) => TONES.indexOf(a.tone) - TONES.indexOf(b.tone));
