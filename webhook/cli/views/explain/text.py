"""`berth explain`, for a person."""

from collections import Counter
from collections.abc import Iterator, Sequence

from webhook.cli.views.certainty import certainty_words
from webhook.cli.views.explain.sources import Explained, position_of_fix, spelled
from webhook.model.paths import Path, count, dotted, listed, printable
from webhook.render.entries import Manifest, Unchecked
from webhook.scheduling.report.custom_resources import MAY_ADD, Several
from webhook.scheduling.report.explanation import Explanation
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.report.summary import ROLLOUT
from webhook.scheduling.simulate.scenarios.rollout import DEADLOCK, MAY_HANG
from webhook.scheduling.simulate.verdict.outcome import BLOCKED, FITS, NEVER, QUOTA, UNKNOWN
from webhook.scheduling.state.nodes import union

_REASONS, _ZONES, _NODES, _VICTIMS, _UNCHECKED = 8, 12, 6, 10, 10


def report(explained: Sequence[Explained], notes: Sequence[str], unchecked: Sequence[Unchecked]) -> str:
    blocks = ["\n".join(map(printable, _workload(*entry))) for entry in explained]
    rows = [f"Not checked: {entry}" for entry in unchecked[:_UNCHECKED]]
    if more := len(unchecked[_UNCHECKED:]):
        rows.append(f"Not checked: {more:,} more; --format json lists all")
    summary = _totals([entry.explanation for entry in explained])
    if groups := Counter(entry.group for entry in unchecked):
        summary += f". Not checked: {', '.join(f'{n:,} {words[n > 1]}' for words, n in groups.most_common())}"
    return "\n\n".join([*blocks, "\n".join([*rows, *notes, summary])])


def _totals(found: Sequence[Explanation]) -> str:
    verdicts = Counter(explanation.verdict for explanation in found)
    totals = [f"{verdicts[verdict]} {verdict}" for verdict in (FITS, BLOCKED, NEVER, UNKNOWN) if verdicts[verdict]]
    if stuck := sum(explanation.rollout == DEADLOCK for explanation in found):
        totals.append(f"{stuck} with a {ROLLOUT}")
    if risky := sum(explanation.rollout == MAY_HANG for explanation in found):
        totals.append(f"{risky} whose rollout may hang")
    return f"{count(len(found), 'workload')}: {', '.join(totals)}" if found else "No workload was explained"


def _workload(explanation: Explanation, source: Manifest | None) -> Iterator[str]:
    workload, via = explanation.workload, f", via {source.via}" if source and source.via else ""
    origin = f" ({spelled(source.locate())}{via})" if source else ""
    yield f"{workload.kind} {workload.namespace}/{workload.name}{origin}"
    if not isinstance(explanation, Several):
        yield from _verdict(explanation, source)
        return
    yield f"  {explanation.verdict}: {explanation.headline}"
    yield f"  Note: {MAY_ADD}"
    for name, group in explanation.groups:
        yield ""
        yield f"  Group {name}"
        yield from (f"  {row}".rstrip() for row in _verdict(group, source))


def _verdict(explanation: Explanation, source: Manifest | None) -> Iterator[str]:
    total = sum(zone.nodes for zone in explanation.zones)
    yield f"  {explanation.verdict}: {explanation.headline}"
    if explanation.zones:
        best = [f"{s.node.name} (score {s.total})" if s.total else s.node.name for s in explanation.ranking[:_NODES]]
        names = listed(best + [""] * (len(explanation.ranking) - len(best)), _NODES)
        yield f"  Nodes for one new pod: {len(explanation.ranking):,} of {total:,}{': ' if best else ''}{names}"
    yield from _consequences(explanation)
    if explanation.verdict != UNKNOWN:
        yield f"  Certainty: {certainty_words(explanation.certainty, at_risk=explanation.at_risk)}"
    if explanation.reasons:
        yield ""
        yield f"  {_question(explanation)}"
        yield from _reasons(explanation.reasons, source, total)
        yield from _zones(explanation)
    elif not explanation.replicas:
        yield from _reasons(explanation.filters, source, total)
    if explanation.fixes:
        yield ""
        yield f"  Fix{', any one of these' if len(explanation.fixes) > 1 else ''} (checked against this cluster):"
        for fix in explanation.fixes:
            position = position_of_fix(source, fix)
            yield f"    - {fix.says}" + (f" ({spelled(position)})" if position else "")
    for note in explanation.notes:
        yield f"  Note: {note}"


def _consequences(explanation: Explanation) -> Iterator[str]:
    if explanation.victims:
        names = [f"{pod.template.namespace}/{pod.name} on {pod.node}" for pod in explanation.victims]
        yield f"  Preempts: {listed(names, _VICTIMS)}"
    if explanation.autoscaler:
        scaler, most, placeable, together = explanation.autoscaler
        fit = "all fit" if placeable >= most else f"only {placeable:,} fit as the cluster is now"
        if placeable >= most and together and together.placeable < together.replicas:
            fit = "all fit alone, but not together with the other autoscalers' maxima"
        peak = f"at the maximum, {fit}" if most == scaler.most else f"it does not go above {most:,} at present"
        yield f"  {scaler.kind} {scaler.name}: {scaler.least:,} to {scaler.most:,} replicas; {peak}"


def _question(explanation: Explanation) -> str:
    if explanation.rollout == DEADLOCK:
        return f"{ROLLOUT}:"
    if explanation.rollout == MAY_HANG:
        return "Its next rollout may hang:"
    if (
        explanation.verdict == UNKNOWN
        or explanation.cause == QUOTA
        or not any(reason.removes for reason in explanation.reasons)
    ):
        return "Why:"
    who = explanation.stuck or ("the next replica" if explanation.placeable else "a pod")
    return f"Why {who} has no place{', even on empty nodes' if explanation.verdict == NEVER else ''}:"


def _reasons(reasons: Sequence[Reason], source: Manifest | None, total: int) -> Iterator[str]:
    aside = union(reason.removes for reason in reasons if reason.aside)
    reasons = [reason for reason in reasons if not reason.aside]
    for number, reason in enumerate(reasons[:_REASONS], 1):
        yield f"    {number}. {reason.message}"
        yield from (f"       {detail}" for detail in reason.details)
        removes = f"removes {reason.removes.bit_count():,} of {count(total, 'node')}; " if reason.removes else ""
        yield f"       {removes}{_place(source, reason.path)}"
    if len(reasons) > _REASONS:
        yield f"    and {len(reasons) - _REASONS} more; --format json lists them all"
    if aside:
        yield f"    It is not meant for {aside.bit_count():,} of the nodes, by its selectors or their taints."


def _place(source: Manifest | None, path: Path) -> str:
    return f"{spelled(source.locate(path))} {dotted(path)}" if source else dotted(path)


def _zones(explanation: Explanation) -> Iterator[str]:
    if not any(zone.name for zone in explanation.zones) or not any(reason.removes for reason in explanation.reasons):
        return
    rows = [("Zone", "Nodes", "Pass now", "Replicas", "Most removed by")]
    for zone in explanation.zones[:_ZONES]:
        obstacle = "" if zone.obstacle is None else f"reason {zone.obstacle + 1}"
        rows.append(
            (printable(zone.name) or "(none)", f"{zone.nodes:,}", f"{zone.passing:,}", f"{zone.placed:,}", obstacle)
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    yield ""
    for name, *numbers, obstacle in rows:
        cells = [number.rjust(width) for number, width in zip(numbers, widths[1:], strict=False)]
        yield f"    {name.ljust(widths[0])}  {'  '.join(cells)}  {obstacle}".rstrip()
    if len(explanation.zones) > _ZONES:
        yield f"    and {count(len(explanation.zones) - _ZONES, 'more zone')}"
