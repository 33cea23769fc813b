"""`berth outage`, for a person. Outages that do the same to a workload share its row."""

from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import NamedTuple

from webhook.cli.views.outage import words
from webhook.cli.views.reasons import by_cause, fix_lines, reason_lines, telling
from webhook.cli.views.tables import paragraphs, table
from webhook.model.paths import count, listed
from webhook.scheduling.controllers.ownership import WorkloadKey
from webhook.scheduling.report.disruption.outage import OutageReport, WorkloadReport
from webhook.scheduling.simulate.scenarios.outage import RECOVERS

_ROWS = 20


class _Row(NamedTuple):
    workload: WorkloadReport  # in the first of the outages
    outages: list[str]


def report(outages: Sequence[OutageReport], notes: Sequence[str], *, complete: bool) -> str:
    alike: dict[Hashable, _Row] = {}
    for outage, workload in words.worst_first(outages):
        fate = (
            workload.key,
            workload.verdict,
            workload.replicas,
            workload.surviving,
            workload.running,
            workload.running_range,
            workload.certainty,
        )
        alike.setdefault((fate, *(reason.kind for reason in workload.reasons)), _Row(workload, [])).outages.append(
            outage.name
        )
    rows, ranked = list(alike.values()), words.by_harm(outages)
    return paragraphs(
        _table(rows, len(outages)),
        *_causes(rows, len(outages)),
        [line for outage in ranked for line in words.room(outage)],
        [*words.notes(outages), *notes, *(words.totals(outage, complete=complete) for outage in ranked)],
    )


def _table(rows: list[_Row], outages: int) -> Iterator[str]:
    if not rows:
        return
    cells = [["VERDICT", "WORKLOAD", "WITHOUT", "REPLICAS", "SURVIVING", "RUNNING", "CERTAINTY", ""]]
    for workload, names in rows[:_ROWS]:
        without = "any zone" if len(names) == outages else listed(names, 2)
        counts = [f"{number:,}" for number in (workload.replicas, workload.surviving, workload.running)]
        cells.append(
            [
                workload.verdict,
                str(workload.key),
                without,
                *counts,
                words.certainty(workload),
                "; ".join(words.remarks(workload)),
            ]
        )
    yield from table(cells if outages > 1 else [row[:2] + row[3:] for row in cells])
    if len(rows) > _ROWS:
        yield f"And {count(len(rows) - _ROWS, 'more row')}; -o html and -o json have them all."


def _causes(rows: list[_Row], outages: int) -> Iterator[Iterable[str]]:
    """Each workload's, in its worst outage."""
    worst: dict[WorkloadKey, _Row] = {}
    for row in rows:
        if row.workload.reasons and row.workload.verdict != RECOVERS:
            worst.setdefault(row.workload.key, row)

    def explain(key: WorkloadKey) -> list[str]:
        workload, names = worst[key]
        heading = f"{key}, without {names[0]}" if outages > 1 else str(key)
        return [heading, *reason_lines(telling(workload.reasons)), *fix_lines([fix.says for fix in workload.fixes])]

    return by_cause({key: row.workload.reasons[0].kind for key, row in worst.items()}, explain)
