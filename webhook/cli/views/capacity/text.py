"""`berth capacity`, for a person: the answer, the room before and after, what holds each node, and the commands."""

from collections.abc import Iterator, Sequence

from webhook.cli.views.capacity import words
from webhook.cli.views.reasons import fix_lines, reason_lines
from webhook.cli.views.tables import paragraphs, table
from webhook.model.paths import count, listed
from webhook.scheduling.report.capacity.report import ADD, REMOVE, STAY, CapacityReport, UnplacedWorkload

_CAUSES, _OF_ONE_KIND = 12, 2  # of staying, that are told: all of a few, or else some of each kind
_UNPLACED = 10


def report(found: CapacityReport, notes: Sequence[str], purposes: Sequence[str]) -> str:
    rest = [str(workload.key) for workload in found.unplaced[_UNPLACED:]]
    return paragraphs(
        [words.headline(found, purposes), words.how_sure(found)],
        _totals(found),
        _additions(found),
        *map(_unplaced, found.unplaced[:_UNPLACED]),
        [f"And {count(len(rest), 'more workload')}, which -o html and -o json explain: {listed(rest)}"] if rest else (),
        _staying(found),
        _commands(found),
        [*found.notes, *notes],
    )


def _totals(found: CapacityReport) -> Iterator[str]:
    rows = [("REQUESTED", "BEFORE", "AFTER")]
    for name, (before, after) in words.totals(found).items():
        rows.append((name, words.share(name, before), words.share(name, after)))
    return table([*rows, ("nodes", f"{found.nodes_to(STAY, REMOVE):,}", f"{found.nodes_to(STAY, ADD):,}")])


def _additions(found: CapacityReport) -> Iterator[str]:
    rows = [(f"{added.nodes:,}", added.like, added.zone) for added in found.add]
    yield from table([("ADD", "LIKE", "ZONE"), *rows]) if rows else ()


def _unplaced(workload: UnplacedWorkload) -> Iterator[str]:
    yield f"{workload.key}: {count(workload.pods, 'pod') if workload.pods else 'it'} would not run"
    yield from reason_lines([reason for reason in workload.reasons if not reason.aside])
    yield from fix_lines([fix.says for fix in workload.fixes])


def _staying(found: CapacityReport) -> Iterator[str]:
    kinds: dict[str, dict[str, list[str]]] = {}
    for node in (node for node in found.nodes if node.action == STAY):
        kinds.setdefault(node.reasons[0].kind, {}).setdefault(node.reasons[0].message, []).append(node.name)
    rows, most = [], _CAUSES if sum(map(len, kinds.values())) <= _CAUSES else _OF_ONE_KIND
    for causes in kinds.values():
        ranked = sorted(causes, key=lambda cause: -len(causes[cause]))
        rows += [(listed(causes[cause]), cause) for cause in ranked[:most]]
        if rest := [name for cause in ranked[most:] for name in causes[cause]]:
            rows.append((listed(rest), "other causes of this kind, which -o html and -o json list"))
    yield from table([("STAYS", "BECAUSE"), *rows]) if rows else ()


def _commands(found: CapacityReport) -> Iterator[str]:
    if commands := words.commands(found):
        yield words.about_commands(found)
        yield from (f"  {command}" for command in commands)
