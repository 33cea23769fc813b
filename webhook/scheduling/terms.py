"""Inter-pod affinity terms and topology spread constraints, with their label keys merged as the API server does."""

from typing import Any, NamedTuple

from webhook.model.paths import Obj, Path, dig, mapping, sequence, text
from webhook.model.selectors import Labels, Requirement, Selector, matches, parse_label_selector
from webhook.model.sites import PREFERRED, REQUIRED


class PodTerm(NamedTuple):
    selector: Selector | None
    namespaces: frozenset[str]
    scope: Selector | None  # the namespaceSelector
    key: str

    def selects(self, namespace: str, namespace_labels: Labels, labels: Labels) -> bool:
        reached = namespace in self.namespaces or matches(self.scope, namespace_labels)
        return reached and matches(self.selector, labels)


class Terms(NamedTuple):
    """Required terms keep their order, so that an index leads back to the field."""

    affinity: tuple[PodTerm, ...] = ()
    anti: tuple[PodTerm, ...] = ()
    weighted: tuple[tuple[PodTerm, int], ...] = ()  # preferred terms; anti-affinity is negative

    def every(self) -> list[PodTerm]:
        return [*self.affinity, *self.anti, *(term for term, _ in self.weighted)]

    def incoming(self) -> "Terms":
        """As the scheduler reads them for the pod that it is placing."""
        return Terms(
            tuple(map(_incoming, self.affinity)),
            tuple(map(_incoming, self.anti)),
            tuple((_incoming(term), weight) for term, weight in self.weighted),
        )


def _incoming(term: PodTerm) -> PodTerm:
    # kube-scheduler 1.34 also tries the namespaceSelector on an empty set of labels, whatever the namespace.
    # So one made only of NotIn and DoesNotExist reaches every namespace, even those that it was to leave out.
    return term._replace(scope=()) if matches(term.scope, {}) else term


NO_TERMS = Terms()


class Spread(NamedTuple):
    term: PodTerm
    skew: int
    min_domains: int
    honors_affinity: bool
    honors_taints: bool
    path: Path  # from the pod's spec


def terms_of(affinity: Any, namespace: str, labels: Labels, *, stored: bool) -> Terms:
    def required(role: str) -> tuple[PodTerm, ...]:
        return tuple(_term(mapping(raw), namespace, labels, stored) for raw in sequence(dig(affinity, role, REQUIRED)))

    weighted = tuple(
        (_term(mapping(raw.get("podAffinityTerm")), namespace, labels, stored), sign * raw["weight"])
        for role, sign in (("podAffinity", 1), ("podAntiAffinity", -1))
        for raw in sequence(dig(affinity, role, PREFERRED))
        if type(dig(raw, "weight")) is int
    )
    terms = Terms(required("podAffinity"), required("podAntiAffinity"), weighted)
    return terms if any(terms) else NO_TERMS


def spreads_of(spec: Obj, namespace: str, labels: Labels, *, stored: bool) -> tuple[Spread, ...]:
    """Only the constraints that filter."""
    return tuple(
        Spread(
            PodTerm(_merged(raw, labels, stored), frozenset({namespace}), None, text(raw.get("topologyKey"))),
            _positive(raw.get("maxSkew")),
            _positive(raw.get("minDomains")),
            raw.get("nodeAffinityPolicy") != "Ignore",
            raw.get("nodeTaintsPolicy") == "Honor",
            ("topologySpreadConstraints", i),
        )
        for i, raw in enumerate(sequence(spec.get("topologySpreadConstraints")))
        if dig(raw, "whenUnsatisfiable") == "DoNotSchedule"
    )


def _positive(value: Any) -> int:
    return value if type(value) is int and value > 0 else 1


def _term(raw: Obj, namespace: str, labels: Labels, stored: bool) -> PodTerm:
    named = frozenset(map(text, sequence(raw.get("namespaces"))))
    if not named and raw.get("namespaceSelector") is None:
        named = frozenset({namespace})
    scope = parse_label_selector(raw.get("namespaceSelector"))
    return PodTerm(_merged(raw, labels, stored), named, scope, text(raw.get("topologyKey")))


def _merged(raw: Obj, labels: Labels, stored: bool) -> Selector | None:
    selector = parse_label_selector(raw.get("labelSelector"))
    if selector is None:
        return None
    # A stored pod has been merged once, with the labels that it had then.
    done = {(r.key, r.operator) for r in selector if len(r.values) == 1} if stored else set()
    return selector + tuple(
        Requirement(key, operator, (labels[key],))
        for field, operator in (("matchLabelKeys", "In"), ("mismatchLabelKeys", "NotIn"))
        for key in map(text, sequence(raw.get(field)))
        if key in labels and (key, operator) not in done
    )
