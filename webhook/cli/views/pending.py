"""`berth pending`, as a table and as JSON."""

from collections.abc import Iterator, Sequence

from webhook.cli.views.reasons import as_json, fix_json, reason_json
from webhook.cli.views.tables import paragraphs, table
from webhook.model.paths import Obj, show
from webhook.model.snapshot_age import SnapshotAge, age_json
from webhook.scheduling.report.pending import StuckWorkload
from webhook.scheduling.report.summary import ROLLOUT


def as_text(found: Sequence[StuckWorkload], namespace: str | None, notes: Sequence[str]) -> str:
    """With no namespace, it is of all."""
    where = "any namespace" if namespace is None else f"namespace {show(namespace)}"
    return paragraphs(_rows(found, namespace) if found else [f"Nothing is Pending in {where}."], notes)


def as_document(found: Sequence[StuckWorkload], notes: Sequence[str], age: SnapshotAge | None) -> str:
    return as_json({"pending": list(map(_entry, found)), "notes": notes, "snapshot": age_json(age)})


def _rows(found: Sequence[StuckWorkload], namespace: str | None) -> Iterator[str]:
    """The cause and the fix are sentences, so each has a line of its own under its row."""
    cells = [
        (
            stuck.key.namespace,
            f"{stuck.key.kind}/{stuck.key.name}",
            str(len(stuck.pods)),
            str(stuck.missing),
            stuck.verdict,
        )
        for stuck in found
    ]
    cells.insert(0, ("NAMESPACE", "WORKLOAD", "PENDING", "MISSING", "VERDICT"))
    heading, *rows = table(cells if namespace is None else [row[1:] for row in cells])
    yield heading
    for row, stuck in zip(rows, found, strict=True):
        first = stuck.reasons[0]
        yield row
        yield f"  Cause: {f'{ROLLOUT}: ' if first.kind == ROLLOUT else ''}{first.message}"
        yield from (f"         {detail}" for detail in first.details)
        yield from (f"         {reason.message}" for reason in stuck.reasons[1:] if reason.kind == "node-pool")
        if stuck.fixes:
            yield f"  Fix:   {stuck.fixes[0].says}"


def _entry(stuck: StuckWorkload) -> Obj:
    return {
        "kind": stuck.key.kind,
        "namespace": stuck.key.namespace,
        "name": stuck.key.name,
        "pods": stuck.pods,
        "missing": stuck.missing,
        "verdict": stuck.verdict,
        "cause": stuck.cause or None,
        "rollout": stuck.rollout or None,
        "reasons": [reason_json(reason) for reason in stuck.reasons],
        "fixes": list(map(fix_json, stuck.fixes)),
    }
