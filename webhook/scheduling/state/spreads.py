"""A pod's topology spread constraints that filter."""

from typing import Any, NamedTuple

from webhook.model.paths import Path, text
from webhook.scheduling.state.templates import TemplateInfo
from webhook.scheduling.state.terms import PodTerm, merged_selector


class Spread(NamedTuple):
    """A constraint with whenUnsatisfiable: DoNotSchedule."""

    term: PodTerm
    max_skew: int
    min_domains: int
    honors_affinity: bool
    honors_taints: bool
    path: Path


def spreads_of(template: TemplateInfo) -> list[Spread]:
    own = frozenset({template.namespace})
    return [
        Spread(
            PodTerm(
                merged_selector(raw, template.labels, stored=template.stored), own, None, text(raw.get("topologyKey"))
            ),
            _positive(raw.get("maxSkew")),
            _positive(raw.get("minDomains")),
            raw.get("nodeAffinityPolicy") != "Ignore",
            raw.get("nodeTaintsPolicy") == "Honor",
            path,
        )
        for path, raw in template.hard_spreads
    ]


def _positive(value: Any) -> int:
    return value if type(value) is int and value > 0 else 1
