"""Finds anti-affinity or spread that was meant for a workload's own pods and misses them.

Avoiding another app is legitimate. So a selector is suspect only if it narrowly misses the workload's labels, and it is
reported only if it selects nothing in the whole input.
"""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple, Self

from webhook.model import labels
from webhook.model.findings import WARNING, Problem
from webhook.model.paths import Obj, Path, dig, mapping, printable, sequence, show, text
from webhook.model.selectors import Labels, Requirement, Selector, matches, parse_label_selector
from webhook.model.sites import Site
from webhook.model.spelling import squashed, within
from webhook.rules.inventory import Scope, WorkloadInventory, WorkloadRecord
from webhook.rules.placement_schema import CONSTRAINT, POD_TERM
from webhook.rules.rule import Collector, Locate, Rule

_KUSTOMIZE = "kustomize.config.k8s.io"

# Other operators add labels of their own to the pods, so their templates do not tell.
_UNDERSTOOD = {("argoproj.io", "Rollout"), *(("apps.kruise.io", k) for k in ("CloneSet", "StatefulSet", "DaemonSet"))}
_ADDED_LATER = {
    *("pod-template-hash", "rollouts-pod-template-hash", "controller-revision-hash", "pod-template-generation"),
    *("job-name", "controller-uid", labels.ZONE, labels.REGION),
}
_ADDED_PREFIXES = ("statefulset.kubernetes.io/", "apps.kubernetes.io/", "batch.kubernetes.io/", "apps.kruise.io/")

# The pods that have a label, in one namespace or, under None, in any.
_Index = dict[tuple[tuple[str, str], str | None], list[Labels]]


class SuspectSelector(NamedTuple):
    problem: Problem
    selector: Selector | None
    namespace: str


class OwnPodsCollector(Collector):
    def __init__(self) -> None:
        self._suspects: list[tuple[SuspectSelector, Any]] = []
        self._common_labels: set[tuple[str, str]] = set()

    def add_site(
        self, site: Site, workload: WorkloadRecord, locate: Locate, is_patch: bool, refused: set[Path]
    ) -> None:
        for suspect in _suspects(site, workload.scope.namespace, workload.labels):
            # A patch's base may have the selector.
            if suspect.selector or not (is_patch or suspect.problem.path in refused):
                self._suspects.append((suspect, locate(suspect.problem.path)))

    def add_object(self, obj: Obj, scope: Scope, name: str, locate: Locate, is_patch: bool) -> None:
        self._common_labels.update(_common_labels(obj))

    def absorb(self, later: Self) -> None:
        self._suspects += later._suspects
        self._common_labels |= later._common_labels

    def problems(self, inventory: WorkloadInventory) -> Iterator[tuple[Any, Problem]]:
        confirmed = _confirmed([suspect for suspect, _ in self._suspects], inventory, self._common_labels)
        for (suspect, place), is_confirmed in zip(self._suspects, confirmed, strict=True):
            if is_confirmed:
                yield place, suspect.problem


def _common_labels(kustomization: Obj) -> Iterator[tuple[str, str]]:
    """Yields the labels that a kustomization may put on any template, for when it could not be rendered."""
    sets = [kustomization.get("commonLabels"), *(dig(e, "pairs") for e in sequence(kustomization.get("labels")))]
    return ((key, value) for pairs in sets for key, value in mapping(pairs).items() if isinstance(value, str))


def _confirmed(
    suspects: Sequence[SuspectSelector], inventory: WorkloadInventory, common: set[tuple[str, str]]
) -> list[bool]:
    """Says for each suspect whether it selects no workload at all."""
    selectors = [
        s.selector and tuple(r for r in s.selector if r.operator != "In" or common.isdisjoint(_pairs(r)))
        for s in suspects
    ]
    wanted = {pair for selector in selectors for r in selector or () for pair in _pairs(r)}
    index: _Index = defaultdict(list)
    if wanted:
        for namespace, pairs in {
            (workload.scope.namespace, tuple(workload.labels.items())) for workload in inventory.workloads()
        }:
            for pair in wanted.intersection(pairs):
                index[pair, namespace].append(found := dict(pairs))
                index[pair, None].append(found)
    return [
        selector is None or not _selects(selector, suspect.namespace, index)
        for suspect, selector in zip(suspects, selectors, strict=True)
    ]


def overwritten(path: Path, before: Any, after: Any, where: str) -> Problem:
    """Reports the converse: a selector for other pods, which Kustomize has pointed at the workload's own."""
    message = f"Kustomize turns {path[-1]}: {show(before)} in this selector ({where}) into {show(after)}"
    return Problem(path, printable(f"{message}, so it misses the pods that it was written for"), before)


def _suspects(site: Site, namespace: str, own: Labels) -> Iterator[SuspectSelector]:
    if not site.location.pod_spec or not (site.kind.builtin or (site.kind.group, site.kind.kind) in _UNDERSTOOD):
        return
    terms = [(part, False) for part in site.pod_terms("podAntiAffinity")]
    terms += [(part, True) for part in site.constraints()]
    name = text(dig(site.obj, "metadata", "name"))
    for (path, term), is_spread in terms:
        # A term with a stray key has a finding already, which is the likelier cause.
        if not term or not isinstance(term, dict) or term.keys() - (CONSTRAINT if is_spread else POD_TERM).keys():
            continue
        if not _reaches(term, namespace) or _matches_own_labels(term.get("labelSelector"), own):
            continue
        effect = "they are not spread" if is_spread else "they are not kept apart"
        if term.get("labelSelector") is None:
            if term.get("topologyKey") and not term.get("matchLabelKeys") and not term.get("mismatchLabelKeys"):
                remedy = f"Add a labelSelector with matchLabels from the pods' labels, {show(own)}."
                yield SuspectSelector(
                    Problem(path, f"with no labelSelector it selects no pods, so {effect}", None, remedy),
                    None,
                    namespace,
                )
            continue
        selector = tuple(r for r in parse_label_selector(term["labelSelector"]) or () if not _added_later(r.key))
        if miss := _near_miss(selector, own, name, is_spread):
            message = printable(f"selects none of this workload's own pods, so {effect}: {miss}")
            yield SuspectSelector(Problem((*path, "labelSelector"), message, sorted(selector)), selector, namespace)


def _matches_own_labels(selector: Any, own: Labels) -> bool:
    """Recognises the usual, correct selector without the cost of parsing it."""
    pairs = dig(selector, "matchLabels")
    return isinstance(pairs, dict) and len(selector) == 1 and all(own.get(key) == pairs[key] for key in pairs)


def _near_miss(selector: Selector, own: Labels, name: str, is_spread: bool) -> str:
    """Describes what the selector wants beside what the pods have.

    It returns an empty string if the selector matches, or seems to mean another app.
    """
    failing = [r for r in selector if not r.accepts(own.get(r.key))]
    # A label that has a variable in it, or helm's stand-in for a release's name, may yet turn out to match.
    is_unsettled = any(word in own.get(r.key, "") for r in failing for word in ("${", labels.UNNAMED_RELEASE))
    if is_unsettled or any(r.operator != "In" for r in failing):
        return ""
    # Spreading is of one's own pods, and so is a selector that names the workload: a label that they lack is a slip.
    met = [r for r in selector if r.operator == "In" and r not in failing]
    ours = bool(met) and (is_spread or any(name in r.values for r in met))
    misses = []
    for r in failing:
        wanted = f"it wants {r.key}={r.values[0]}" if len(r.values) == 1 else f"it wants {r.key} In {show(r.values)}"
        if near := _lookalike(r, own):
            misses.append(f"{wanted}, and they have {near}={own[near]}")
        elif name in r.values or (ours and r.key not in own) or (met and _is_renamed(r, own)):
            have = f"{r.key}={own[r.key]}" if r.key in own else f"no such label, only {show(own)}"
            misses.append(f"{wanted}, and they have {have}")
        else:
            return ""
    return "; ".join(misses[:3])


def _lookalike(wanted: Requirement, own: Labels) -> str:
    """Returns the key of a pod label that has nearly the wanted value, or has that value under another key."""
    if wanted.key in own:
        return wanted.key if any(_is_typo(value, own[wanted.key]) for value in wanted.values) else ""
    same_value = [key for key, value in own.items() if value in wanted.values]
    alike = [key for key in same_value if within(_name_part(key), _name_part(wanted.key), 1 + (len(wanted.key) > 7))]
    # `primary: "true"` says nothing of `logging: "true"`, nor `part-of: shop` of the app called shop.
    telling = [key for key in same_value if _name_part(key) != "partof" and _is_name(own[key])]
    return next(iter(alike + telling), "")


def _is_renamed(wanted: Requirement, own: Labels) -> bool:
    """Says whether one value is the other with a word more, as `cluster-metrics` is to `metrics`."""
    words = set(re.split(r"[-_.]", own.get(wanted.key, "")))
    others = [set(re.split(r"[-_.]", value)) for value in wanted.values]
    return any(words < other or other < words for other in others)


def _is_typo(value: str, other: str) -> bool:
    """Says whether two values differ only by a slip.

    web-1 and web-2 are two apps, and so are cache-a and cache-b, api and app, or job and jobs.
    """
    if squashed(value) == squashed(other):
        return True
    words, other_words = re.split(r"[-_.]", value), re.split(r"[-_.]", other)
    differing = [(a, b) for a, b in zip(words, other_words, strict=False) if a != b]
    if len(words) != len(other_words) or len(differing) != 1 or not "".join(differing[0]).isalpha():
        return False
    a, b = sorted(differing[0], key=len)
    swapped_or_doubled = set(a) == set(b)
    return len(a) >= (3 if swapped_or_doubled else 5) and within(a, b, 1)


def _is_name(value: str) -> bool:
    return len(value) > 1 and value not in ("true", "false", "yes", "no", "enabled", "default") and not value.isdigit()


def _reaches(term: Obj, namespace: str) -> bool:
    """Says whether a term looks in the workload's own namespace, and in no other."""
    return term.get("namespaceSelector") is None and all(n == namespace for n in sequence(term.get("namespaces")))


def _selects(selector: Selector, namespace: str, index: _Index) -> bool:
    postings = [_pods_with(r, namespace, index) for r in selector if r.operator == "In"]
    if not postings:
        return True
    fewest = min(postings, key=lambda lists: sum(map(len, lists)))
    return any(matches(selector, found) for posting in fewest for found in posting)


def _pods_with(requirement: Requirement, namespace: str, index: _Index) -> list[list[Labels]]:
    """Returns the label sets that have one of a requirement's values.

    An object that names no namespace may be applied to any.
    """
    namespaces = (namespace, "") if namespace else (None,)
    return [index.get((pair, space), []) for pair in _pairs(requirement) for space in namespaces]


def _pairs(requirement: Requirement) -> list[tuple[str, str]]:
    return [(requirement.key, value) for value in requirement.values]


def _name_part(key: str) -> str:
    return squashed(key.rpartition("/")[2])


def _added_later(key: str) -> bool:
    return key in _ADDED_LATER or key.startswith(_ADDED_PREFIXES)


MISSES_OWN_PODS = Rule(
    "selector-misses-own-pods",
    WARNING,
    "Anti-affinity or spread was evidently meant for the workload's own pods and does not select them. "
    "Only `berth check` and `berth audit` look for this, since it takes the other workloads to tell.",
    "Make the labelSelector match the pod template's labels.",
    order=180,
    collector=OwnPodsCollector,
    types=frozenset((_KUSTOMIZE, kind) for kind in ("Kustomization", "Component")),
)

OVERWRITTEN = Rule(
    "selector-overwritten",
    WARNING,
    "A Kustomize label transformer gives another value to a label in an affinity or spread selector, which then "
    "misses the pods that it was written for. Only `berth check` can see this.",
    "Use labels with includeTemplates in place of commonLabels or includeSelectors, or write the selector with "
    "matchExpressions, which Kustomize leaves alone.",
    order=190,
)
