"""`berth drain`, for a person: the trouble first, grouped by cause."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence

from webhook.cli.views.drain import words
from webhook.cli.views.reasons import by_cause, fix_lines, reason_lines, telling
from webhook.cli.views.tables import paragraphs, table
from webhook.model.paths import count, listed, printable
from webhook.scheduling.controllers.ownership import WorkloadKey
from webhook.scheduling.report.disruption.drain import DrainReport, NodeReport, PodAtRisk, PodReport
from webhook.scheduling.simulate.verdict.outcome import UNKNOWN

_ROWS = 6  # for one verdict
_NODES_WITH_FIXES = 3

Pods = list[tuple[str, PodReport]]  # each with the node whose drain it is


def report(found: DrainReport, notes: Sequence[str]) -> str:
    nodes = sorted(found.nodes, key=lambda node: (words.VERDICTS.index(node.verdict), not node.other_verdicts))
    return paragraphs(
        words.upgrade(found),
        _table(nodes, found.upgrade.not_reached if found.upgrade else []),
        *_workloads(nodes),
        *_risks(nodes),
        words.costs(found),
        [*_unseen(nodes), *found.notes, *notes, _totals(found)],
    )


def _table(nodes: Sequence[NodeReport], not_reached: list[str]) -> Iterator[str]:
    verdicts: dict[tuple[str, str], dict[str, list[NodeReport]]] = {}
    for node in nodes:
        verdict = f"{node.verdict}, at risk" if node.other_verdicts else node.verdict
        certainty = "" if node.verdict == UNKNOWN else node.certainty
        verdicts.setdefault((verdict, certainty), {}).setdefault(_cause(node), []).append(node)
    rows = [("VERDICT", "NODES", "CERTAINTY", "CAUSE")]
    for (verdict, certainty), causes in verdicts.items():
        ranked = sorted(causes, key=lambda cause: (not cause, -len(causes[cause])))
        own, rest = (ranked, []) if len(ranked) <= _ROWS else (ranked[: _ROWS - 1], ranked[_ROWS - 1 :])
        for cause in own:
            names = [node.name for node in causes[cause]]
            more = any(len({pod.workload for pod in words.troubled(node)}) > 1 for node in causes[cause])
            rows.append((verdict, _some(names), certainty, cause + " (and others)" * more))
        if rest:
            names = [node.name for cause in rest for node in causes[cause]]
            rows.append((verdict, _some(names), certainty, f"{len(rest):,} other causes; see -o html or -o json"))
    if not_reached:
        rows.append((words.NOT_REACHED, _some(not_reached), "", ""))
    return table(rows)


def _some(names: list[str], width: int = 36) -> str:
    """Up to three. A cloud's names are long, and one of them fills the width."""
    return listed(names, max(1, min(3, width // len(names[0] + ", "))))


def _cause(node: NodeReport) -> str:
    parts = list(map(words.trouble, words.troubled(node)[:1]))
    if node.verdict == UNKNOWN:
        parts += [reason.message for reason in node.reasons]
    return "; ".join([*parts, *words.remarks(node)])


def _workloads(nodes: Sequence[NodeReport]) -> Iterator[Iterable[str]]:
    """Those that hold a drain first, and of those the ones that hold the most."""
    found: dict[WorkloadKey, dict[str, Pods]] = {}
    kinds: dict[WorkloadKey, tuple[str, ...]] = {}
    for node in nodes:
        for pod in words.troubled(node):
            found.setdefault(pod.workload, {}).setdefault(pod.outcome, []).append((node.name, pod))
            kinds.setdefault(pod.workload, (pod.outcome, *(reason.kind for reason in pod.reasons[:1])))
    order = list(words.TROUBLES)
    ranked = sorted(
        found, key=lambda key: min((order.index(outcome), -len(pods)) for outcome, pods in found[key].items())
    )
    return by_cause({key: kinds[key] for key in ranked}, lambda key: _workload(found[key]))


def _workload(outcomes: dict[str, Pods]) -> Iterator[str]:
    """Where one pod's successor has no place and so another is held, the reasons are told once, with the first."""
    told: set[str] = set()
    for outcome in reversed(words.TROUBLES):
        if pods := outcomes.get(outcome):
            first = pods[0][1]
            yield f"{words.trouble(first)}: {_some([_where(*entry) for entry in pods], 80)}"
            yield from reason_lines([reason for reason in telling(first.reasons) if reason.message not in told])
            told |= {reason.message for reason in first.reasons}
    yield from _fixes([entry for pods in outcomes.values() for entry in pods])


def _risks(nodes: Sequence[NodeReport]) -> Iterator[Iterable[str]]:
    found: dict[WorkloadKey, list[tuple[str, PodAtRisk]]] = {}
    for node in nodes:
        for pod in node.pods_at_risk:
            found.setdefault(pod.workload, []).append((node.name, pod))

    def explain(key: WorkloadKey) -> Iterator[str]:
        places = [printable(f"{pod.name} on {node}") for node, pod in found[key]]
        yield f"{words.risk(found[key][0][1])}: {_some(places, 80)}"
        yield from reason_lines(list(dict.fromkeys(reason for _, pod in found[key] for reason in pod.reasons)))

    kinds = {key: frozenset(reason.kind for _, pod in pods for reason in pod.reasons) for key, pods in found.items()}
    return by_cause(kinds, explain)


def _where(node: str, pod: PodReport) -> str:
    return f"{pod.name} (preempted for {pod.preempted_for})" if pod.preempted_for else f"{pod.name} on {node}"


def _fixes(pods: Pods) -> Iterator[str]:
    """A fix was tried for one node's drain, so it is called the workload's only if it worked for each."""
    by_node = {node: [fix.says for fix in pod.fixes] for node, pod in pods if pod.fixes}
    common = [says for says in next(iter(by_node.values()), ()) if all(says in own for own in by_node.values())]
    everywhere = by_node.keys() == {node for node, _ in pods}
    yield from fix_lines(common, "" if everywhere or not common else _some(list(by_node)))
    particular = [(node, rest[0]) for node, own in by_node.items() if (rest := [s for s in own if s not in common])]
    for node, says in particular[: 1 if common else _NODES_WITH_FIXES]:
        yield from fix_lines([says], node)
    if not common and len(particular) > _NODES_WITH_FIXES:
        yield f"  And fixes for {count(len(particular) - _NODES_WITH_FIXES, 'more node')}."


def _unseen(nodes: Sequence[NodeReport]) -> Iterator[str]:
    """What could make a verdict worse. For `unknown`, the table has said it."""
    names: dict[str, list[str]] = {}
    for node in nodes:
        if node.verdict != UNKNOWN:
            for reason in node.reasons:
                names.setdefault(reason.message, []).append(node.name)
    return (f"On {_some(own)}, {message}." for message, own in names.items())


def _totals(found: DrainReport) -> str:
    counts = Counter(node.verdict for node in found.nodes)
    counts[words.NOT_REACHED] = len(found.upgrade.not_reached) if found.upgrade else 0
    parts = [f"{counts[verdict]:,} {verdict}" for verdict in (*words.VERDICTS, words.NOT_REACHED) if counts[verdict]]
    risky = sum(bool(node.other_verdicts) for node in found.nodes)
    return f"{count(counts.total(), 'node')}: {', '.join(parts)}{f'; {risky:,} at risk' if risky else ''}"
