// The report that parts.py describes, with objects in place of numbers.

const byId = (id) => document.getElementById(id);
const report = JSON.parse(byId("report").textContent);
const { nodes, workloads, causes } = report;
const TONES = ["bad", "warn", "unknown", "risk", "new", "good", "idle"]; // the worst first
const verdictRanks = Object.keys(report.verdicts);
const outcomeRanks = Object.keys(report.outcomes);

const isWorkload = (item) => "cells" in item;
const tone = (word) => (report.verdicts[word] ?? report.outcomes[word]).tone;
const has = (item, verdict) => item.verdict === verdict || item.flags.includes(verdict);
// A node that drains and loses a pod must not look as if all were well.
const toneOf = (item) =>
  TONES.find((one) => [item.outcome || item.verdict, ...item.flags].some((word) => tone(word) === one));
const isTroubled = (item) => TONES.indexOf(toneOf(item)) <= TONES.indexOf("risk") || item.remarks.length > 0;
// A workload has a row for each outage, and counts once.
const distinct = (items) => new Set(items.map((item) => item.key)).size;

for (const cause of causes) Object.assign(cause, { pods: [], nodes: [] });

for (const workload of workloads) {
  workload.pods = [];
  workload.key = `${workload.kind}/${workload.name}`;
  workload.causes = workload.causes.map((index) => causes[index]);
  workload.text = `${workload.key} ${workload.kind}/${workload.name.split("/")[1]}`.toLowerCase();
}

for (const node of nodes) {
  node.key = node.name;
  node.labels = new Map(node.labels.map((index) => report.labels[index]));
  node.labelTexts = [...node.labels].map(([key, value]) => `${key}=${value}`);
  node.text = [node.name, ...node.taints].join(" ").toLowerCase();
  node.labelText = node.labelTexts.join(" ").toLowerCase();
  node.causes = node.causes.map((index) => causes[index]);
  for (const cause of node.causes) cause.nodes.push(node);
  node.pods = node.pods.map(([name, index, outcome, own = [], flags = [], remark = ""]) => {
    const pod = { name, node, workload: workloads[index], outcome, flags, remark, causes: own.map((i) => causes[i]) };
    pod.verdict = report.outcomes[outcome].verdict;
    pod.text = `${pod.workload.name.split("/")[0]}/${name} ${remark}`.toLowerCase();
    pod.workload.pods.push(pod);
    for (const cause of pod.causes) cause.pods.push(pod);
    return pod;
  });
}

nodes.sort((a, b) => verdictRanks.indexOf(a.verdict) - verdictRanks.indexOf(b.verdict));
const isUpgrade = nodes.some((node) => node.step);

// A cloud's names end in one long domain, which lists can do without.
const hosts = nodes.map((node) => node.name.replace(/\.[a-z].*/, ""));
const distinctHosts = new Set(hosts).size === nodes.length;
nodes.forEach((node, index) => (node.shortName = distinctHosts ? hosts[index] : node.name));
