"""Restates what was found for a custom resource's groups in terms of the resource itself."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice

from webhook.model.paths import dotted, listed, printable
from webhook.scheduling.controllers.custom.group import Group
from webhook.scheduling.controllers.custom.resource import TEMPLATE
from webhook.scheduling.controllers.workload import Workload
from webhook.scheduling.errors import Refused
from webhook.scheduling.report.explanation import FIXES, Explanation
from webhook.scheduling.report.fixes import Fix
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.simulate.verdict.judge import Depth, judge
from webhook.scheduling.simulate.verdict.outcome import BLOCKED, FITS, NEVER, UNKNOWN, Outcome
from webhook.scheduling.simulate.work import least_sure

_WORST_FIRST = (NEVER, BLOCKED, UNKNOWN, FITS)
MAY_ADD = "Its operator may add more than berth knows of, such as sidecars, volumes or other pods."


class Several(Explanation):
    """Explains a resource that has several templates. Its nodes and zones are those of the group that fares worst."""

    groups: Sequence[tuple[str, Explanation]] = ()  # each with its name


def as_written(found: Explanation, outcome: Outcome | None = None) -> Explanation:
    """Returns the explanation with the resource's own fields in place of the stand-in's."""
    group = found.workload
    if not isinstance(group, Group):
        return found
    return found._replace(
        reasons=[_reason(group, reason) for reason in found.reasons],
        filters=[_reason(group, reason) for reason in found.filters],
        fixes=list(islice(written_fixes(group, found.fixes, outcome), FIXES)),
    )


def written_fixes(workload: Workload, fixes: Iterable[Fix], outcome: Outcome | None = None) -> Iterator[Fix]:
    """Yields the fixes as edits of the custom resource.

    Given an outcome, it adds those that only its operator offers.
    """
    if not isinstance(workload, Group):
        return iter(fixes)
    return chain((_fix(workload, fix) for fix in fixes), _operators_fixes(workload, outcome) if outcome else ())


def as_one(found: Sequence[Explanation]) -> Explanation:
    """Merges the explanations of an object's workloads into one entry."""
    groups = [(part.workload.made.name, part) for part in found if isinstance(part.workload, Group)]
    if not groups:
        return found[0]
    if len(groups) == 1:
        return found[0]._replace(notes=[*found[0].notes, MAY_ADD])
    ranked = sorted(found, key=lambda part: (_WORST_FIRST.index(part.verdict), not part.cause, -part.replicas))
    worst, short = ranked[0], [printable(name) for name, part in groups if part.verdict != FITS]
    replicas, placeable = sum(part.replicas for part in found), sum(part.placeable for part in found)
    merged = worst._replace(
        headline=f"{placeable:,} of {replicas:,} fit" + (f"; see {listed(short)}" if short else ""),
        replicas=replicas,
        placeable=placeable,
        reasons=[reason for part in ranked for reason in part.reasons],
        fixes=worst.fixes if len(short) == 1 else (),  # a fix mends one group
        notes=[*(f"{printable(name)}: {note}" for name, part in groups for note in part.notes), MAY_ADD],
        certainty=least_sure(*(part.certainty for part in found)),
        at_risk=any(part.at_risk for part in found),
        other_victims=[victim for part in found for victim in part.other_victims],
        victims=[victim for part in found for victim in part.victims],
        scale_up=dict(sum((Counter(part.scale_up) for part in found), Counter[str]())),
    )
    several = Several(*merged)
    several.groups = groups
    return several


def _reason(group: Group, reason: Reason) -> Reason:
    details = reason.details
    if group.made.template_of and reason.path[: len(TEMPLATE)] == TEMPLATE:
        details += (printable(f"in the template of {group.made.template_of}: {dotted(reason.path[len(TEMPLATE) :])}"),)
    return reason._replace(path=group.written_path(reason.path), details=details)


def _fix(group: Group, fix: Fix) -> Fix:
    edited, edits = group, []
    for edit in fix.edits:
        after, says = edit.edited(edited.obj), edit.says
        if edit.changes:
            for general, own in group.made.words.items():
                says = says.replace(general, own)
        edits.append(edit._replace(says=says, changes=tuple(edited.changes_for(after))))
        edited = edited.edited(after)
    return Fix(tuple(edits), group.resource.obj, edited.resource.obj)


def _operators_fixes(group: Group, outcome: Outcome) -> Iterator[Fix]:
    if outcome.verdict not in (NEVER, BLOCKED):
        return
    for edit in group.made.fixes:
        before = group.resource.obj
        try:
            edited = group.read_from(edit.edited(before)).without_preempting()
            tried = judge(outcome.state, edited, outcome.ask, depth=Depth.WHETHER)
        except Refused:
            continue
        if tried.verdict == FITS:
            yield Fix((edit,), before, edit.edited(before))
