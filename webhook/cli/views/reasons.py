"""Reasons and fixes as JSON, in the one form that every command gives them, and as short text."""

import json
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence

import msgspec

from webhook.model.paths import Obj, count, dotted, listed
from webhook.scheduling.controllers.ownership import WorkloadKey
from webhook.scheduling.report.fixes import Fix
from webhook.scheduling.report.reasons import Reason
from webhook.scheduling.report.summary import ROLLOUT

_REASONS = 3
_WORKLOADS, _OF_ONE_KIND = 8, 2  # that are explained: all of a few, or else some for each kind of cause


def as_json(document: Obj) -> str:
    return msgspec.json.format(json.dumps(document), indent=2)


def reason_json(reason: Reason) -> Obj:
    return {
        "kind": reason.kind,
        "field": dotted(reason.path),
        "message": f"{ROLLOUT}: {reason.message}" if reason.kind == ROLLOUT else reason.message,
        "nodes": reason.removes.bit_count(),
        "details": reason.details,
        "file": None,
        "line": None,
    }


def fix_json(fix: Fix) -> Obj:
    import jsonpatch  # only a fix pays for this import

    return {"message": fix.says, "patch": list(jsonpatch.make_patch(fix.before, fix.after))}


def by_cause(
    kinds: Mapping[WorkloadKey, Hashable], explain: Callable[[WorkloadKey], Iterable[str]]
) -> Iterator[Iterable[str]]:
    """Paragraphs on workloads, which come the worst first, each with the kind of its cause."""
    if len(kinds) <= _WORKLOADS:
        yield from map(explain, kinds)
        return
    groups: dict[Hashable, list[WorkloadKey]] = {}
    for key, kind in kinds.items():
        groups.setdefault(kind, []).append(key)
    for keys in groups.values():
        yield from map(explain, keys[:_OF_ONE_KIND])
        if rest := [f"{key.namespace}/{key.name}" for key in keys[_OF_ONE_KIND:]]:
            yield [f"And {count(len(rest), 'more workload')} with a cause of this kind: {listed(rest)}"]


def telling(reasons: Sequence[Reason]) -> list[Reason]:
    """Of those that remove nodes, the one that decides, and any that is all that is wrong with some node."""
    deciding = next((reason for reason in reasons if reason.removes), None)
    if deciding and deciding.kind in ("cordon", "taint"):  # the event itself: the rest say why no other node will do
        return list(reasons)
    return [
        reason for reason in reasons if not reason.aside and (reason is deciding or reason.only or not reason.removes)
    ]


def reason_lines(reasons: Sequence[Reason]) -> Iterator[str]:
    for reason in reasons[:_REASONS]:
        yield f"  - {reason.message}"
        yield from (f"    {detail}" for detail in reason.details)


def fix_lines(fixes: Sequence[str], scope: str = "") -> Iterator[str]:
    """`scope` is what they were tried for, if that is less than the heading says."""
    for says in fixes:
        yield f"  Fix{f' for {scope}' if scope else ''}: {says}"
