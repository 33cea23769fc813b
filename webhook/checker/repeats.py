"""Reports a mistake once, however many overlays or values files inherit it."""

from collections import Counter
from collections.abc import Hashable, Iterable

from webhook.checker.results import Result
from webhook.model.paths import listed
from webhook.rules.catalog import FORECAST_RULES


def same_mistakes(results: Iterable[Result]) -> Iterable[list[Result]]:
    """Groups the results that one edit would mend, in the order of each group's first result."""
    groups: dict[Hashable, list[Result]] = {}
    in_object: Counter[Hashable] = Counter()  # one object's findings are different mistakes, as a rule
    for index, result in enumerate(results):
        key: Hashable = index
        if result.mistake is not None:
            in_object[result.order, result.mistake] += not result.is_whole_block
            # What a forecast says depends on the render's replicas and namespace, so two messages are two findings.
            message = result.finding.message if result.finding.rule in FORECAST_RULES else ""
            key = result.mistake, in_object[result.order, result.mistake], message
        groups.setdefault(key, []).append(result)
    return groups.values()


def as_one(results: list[Result]) -> Result:
    """Returns the gravest result, naming the renders of all. A chart's defaults stand for its other values."""
    chosen = min(results, key=lambda result: (result.finding.severity, not result.finding.via))  # "error" comes first
    vias = dict.fromkeys(filter(None, (result.finding.via for result in (chosen, *results))))
    shown = [via for via in vias if " with " not in via or via.partition(" with ")[0] not in vias]
    return chosen._replace(finding=chosen.finding.with_via(listed(shown)), copies=tuple(results))
