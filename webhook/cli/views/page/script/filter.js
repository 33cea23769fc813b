// What the filter and the chosen verdict leave of the nodes, the workloads and their pods.

const labelKeys = new Set(report.labels.map(([key]) => key));
const taintValue = (node, key) =>
  node.taints.map((taint) => /^([^=]*)=?(.*):/.exec(taint)).find((parts) => parts[1] === key)?.[2];
const isTaintKey = (key) => !labelKeys.has(key) && nodes.some((node) => taintValue(node, key) !== undefined);

// Returns the nodes and workloads that a term names, and a test for pods.
function matcher({ word, key, accepts }) {
  let named;
  const part = word?.toLowerCase();
  if (word) {
    // A label's whole key asks whether the node has that label, as in a selector.
    const byLabel = labelKeys.has(word) ? (node) => node.labels.has(word) : (node) => node.labelText.includes(part);
    named = new Set([...nodes.filter(byLabel), ...[...nodes, ...workloads].filter((item) => item.text.includes(part))]);
  } else {
    const value = isTaintKey(key) ? (node) => taintValue(node, key) : (node) => node.labels.get(key);
    named = new Set(nodes.filter((node) => accepts(value(node))));
  }
  return { named, takes: (pod) => named.has(pod.node) || named.has(pod.workload) || (word && pod.text.includes(part)) };
}

function filtered(text, verdict) {
  const terms = parseTerms(text);
  const matchers = terms.map(matcher);
  const ofWorkloads = report.verdicts[verdict]?.counts === "workloads";
  const judged = (pod) => !verdict || has(ofWorkloads ? pod.workload : pod, verdict);
  const keepsPod = (pod) => judged(pod) && matchers.every(({ takes }) => takes(pod));
  // The verdict's count is of one kind. The other kind is shown for any pod with the verdict, and not only its worst.
  const keepsNode = (node) =>
    matchers.every(({ named, takes }) => named.has(node) || node.pods.some(takes)) &&
    (!verdict || (ofWorkloads && node.pods.length ? node.pods.some(keepsPod) : has(node, verdict)));
  const keepsWorkload = (workload) =>
    workload.pods.length
      ? workload.pods.some(keepsPod)
      : (!verdict || has(workload, verdict)) && matchers.every(({ named }) => named.has(workload));
  return {
    nodes: nodes.filter(keepsNode),
    workloads: workloads.filter(keepsWorkload),
    keepsPod,
    hint: terms.map(hint).find(Boolean),
  };
}

// A selector's key is never a part of a longer one, which would otherwise look like an empty cluster.
function hint({ word, key }) {
  if (word) return /[()=!<>]/.test(word) && !word.includes(":") && `"${word}" is no selector, and is taken as a word.`;
  if (labelKeys.has(key) || isTaintKey(key)) return "";
  const meant = [...labelKeys].find((own) => own.toLowerCase().split("/").pop() === key.toLowerCase());
  return `No node has the label ${key}.${meant ? ` Did you mean ${meant}?` : ""}`;
}
