"""Finds pod affinity terms and topology spread constraints that the API server refuses or drops."""

from collections import Counter
from collections.abc import Iterator
from typing import Any

from webhook.model import labels
from webhook.model.findings import ERROR, WARNING, Problem
from webhook.model.kinds import POD
from webhook.model.paths import Obj, Path, dig, mapping, sequence, show, text
from webhook.model.sites import PREFERRED, REQUIRED, Part, Site
from webhook.policy import Policy
from webhook.rules.rule import POD_TERMS, REFUSED, SPREAD, Rule
from webhook.rules.syntax import Validator

_ACTIONS = ("DoNotSchedule", "ScheduleAnyway")
_KEEP_ONE = "Keep it in one of the two."
_LABEL_KEYS = ("matchLabelKeys", "mismatchLabelKeys")
_NEEDS_KEY = f"Name a node label, such as {labels.HOSTNAME} or {labels.ZONE}."


def affinity_invalid(site: Site, policy: Policy) -> list[Problem]:
    check = Validator()
    for role in ("podAffinity", "podAntiAffinity"):
        if part := site.parts.get(role):
            affinity = check.mapping(part.value, part.path) or {}
            for term, at in check.mappings(affinity.get(REQUIRED), (*part.path, REQUIRED)):
                _term(check, site, term, at)
            for weighted, at in check.mappings(affinity.get(PREFERRED), (*part.path, PREFERRED)):
                check.weight(weighted, at)
                inner = check.mapping(weighted.get("podAffinityTerm"), (*at, "podAffinityTerm"))
                if inner is not None:
                    _term(check, site, inner, (*at, "podAffinityTerm"))
    return check.problems


def spread_invalid(site: Site, policy: Policy) -> list[Problem]:
    check, part = Validator(), site.parts["topologySpreadConstraints"]
    constraints = check.mappings(part.value, part.path)
    pairs = [(text(c.get("topologyKey")), text(c.get("whenUnsatisfiable"))) for c, _ in constraints]
    last = {pair: i for i, pair in enumerate(pairs)}
    for i, (constraint, at) in enumerate(constraints):
        _constraint(check, site, constraint, at)
        if last[pairs[i]] != i:
            message = f"a later constraint has the same topologyKey and whenUnsatisfiable, {show(pairs[i])}"
            check.report(at, message, pairs[i], "Keep one of the two.", (*at, "{topologyKey, whenUnsatisfiable}"))
    return check.problems


def template_clash(site: Site, policy: Policy) -> Iterator[Problem]:
    if site.kind is POD:
        return
    merged = _pod_terms(site) if site.features.affinity_label_keys else []
    if site.features.merges_spread_label_keys:
        merged += site.constraints()
    for path, term in merged:
        if isinstance(term, dict) and term.get("matchLabelKeys"):
            refused = _repeats(term, {})  # Repeats within the template itself are reported as invalid.
            for i, key in _repeats(term, mapping(dig(site.metadata.value, "labels"))).items():
                if i not in refused:
                    message = f"{show(key)} is also in labelSelector, so the API server will refuse every pod"
                    yield Problem((*path, "matchLabelKeys", i), message, key)


def dropped_label_keys(site: Site, policy: Policy) -> Iterator[Problem]:
    if site.features.affinity_label_keys:
        return
    for path, term in _pod_terms(site):
        for name in _LABEL_KEYS:
            if keys := dig(term, name):
                message = (
                    f"Kubernetes {site.features.modelled} drops {name} from a pod affinity term, so it has no effect"
                )
                yield Problem((*path, name), message, keys)


def _pod_terms(site: Site) -> list[Part]:
    return site.pod_terms("podAffinity") + site.pod_terms("podAntiAffinity")


def _term(check: Validator, site: Site, term: Obj, path: Path) -> None:
    for selector in ("labelSelector", "namespaceSelector"):
        if selector in term:
            check.label_selector(term[selector], (*path, selector))
    for name, at in check.strings(term["namespaces"], (*path, "namespaces")) if "namespaces" in term else ():
        if not labels.is_namespace(name):
            remedy = "Use at most 63 lowercase letters, digits and '-'."
            if "*" in name:
                remedy = "There are no wildcards here. Choose namespaces with namespaceSelector; {} means all."
            check.report(at, f"{show(name)} is not a valid namespace name", name, remedy, (*path, "namespace"))
    if term.get("topologyKey") in (None, ""):
        check.report((*path, "topologyKey"), "can not be empty", "", _NEEDS_KEY)
    else:
        check.label_key(term["topologyKey"], (*path, "topologyKey"))
    if not site.features.affinity_label_keys:  # they are decoded, and then dropped
        for name in _LABEL_KEYS:
            check.strings(term.get(name), (*path, name))
    elif "matchLabelKeys" in term or "mismatchLabelKeys" in term:
        matched = _label_keys(check, term, path, "matchLabelKeys")
        mismatched = {key for key, _ in _label_keys(check, term, path, "mismatchLabelKeys")}
        for key, at in matched:
            if key in mismatched:
                message = f"{show(key)} exists in both matchLabelKeys and mismatchLabelKeys"
                check.report(at, message, key, _KEEP_ONE)
        _report_repeats(check, site, term, path, _LABEL_KEYS)


def _constraint(check: Validator, site: Site, constraint: Obj, path: Path) -> None:
    _positive(check, constraint.get("maxSkew"), (*path, "maxSkew"))
    if check.string(constraint.get("topologyKey"), (*path, "topologyKey")) == "":
        check.report((*path, "topologyKey"), "can not be empty", "", _NEEDS_KEY)
    action = constraint.get("whenUnsatisfiable")
    check.one_of(action, (*path, "whenUnsatisfiable"), _ACTIONS, "whenUnsatisfiable")
    if (domains := constraint.get("minDomains")) is not None:
        _positive(check, domains, (*path, "minDomains"))
        if action != "DoNotSchedule":
            message = f"can only be used if whenUnsatisfiable is DoNotSchedule, not {show(action or '')}"
            check.report((*path, "minDomains"), message, [domains, action], "Remove minDomains, or use DoNotSchedule.")
    for name in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
        if constraint.get(name) is not None:
            check.one_of(constraint[name], (*path, name), ("Honor", "Ignore"), name)
    check.label_selector(constraint.get("labelSelector"), (*path, "labelSelector"))
    if "matchLabelKeys" not in constraint:
        return
    # While a cluster is upgraded, its kubelets can make it seem older than the API server that stored a pod.
    if site.features.merges_spread_label_keys or (site.kind is POD and site.stored):
        _label_keys(check, constraint, path, "matchLabelKeys")
        _report_repeats(check, site, constraint, path, ("matchLabelKeys",))
    else:
        _unmerged_label_keys(check, constraint, path)


def _unmerged_label_keys(check: Validator, constraint: Obj, path: Path) -> None:
    """Checks matchLabelKeys as before 1.34, when the selector could hold none of the keys, even in a template."""
    selector = constraint.get("labelSelector")
    selected = _key_uses(mapping(selector))
    for key, at in _label_keys(check, constraint, path, "matchLabelKeys"):
        if selector is None:
            check.label_key(key, at)
        elif key in selected:
            check.report(at, f"{show(key)} exists in both matchLabelKeys and labelSelector", key, _KEEP_ONE)


def _positive(check: Validator, value: Any, path: Path) -> None:
    number = check.integer(value, path)
    if number is not None and number <= 0:
        check.report(path, f"{number} must be greater than zero", number, f"Set {path[-1]} to 1 or more.")


def _label_keys(check: Validator, term: Obj, path: Path, name: str) -> list[tuple[str, Path]]:
    keys = check.strings(term.get(name), (*path, name))
    if keys and term.get("labelSelector") is None:
        remedy = "Add a labelSelector; {} selects every pod."
        check.report((*path, name), "must not be specified when labelSelector is not set", term[name], remedy)
    else:
        for key, at in keys:
            check.label_key(key, at)
    return keys


def _report_repeats(check: Validator, site: Site, term: Obj, path: Path, merged: tuple[str, ...]) -> None:
    # The API server adds a new Pod's own labels to the selector before it validates. Templates are left alone.
    unmerged = site.kind is POD and not site.stored
    own = mapping(dig(site.metadata.value, "labels")) if unmerged else {}
    for i, key in _repeats(term, own, merged).items():
        message = f"{show(key)} exists in both matchLabelKeys and labelSelector"
        check.report((*path, "matchLabelKeys", i), message, key, _KEEP_ONE, (*path, i))


def _repeats(term: Obj, own_labels: Obj, merged: tuple[str, ...] = ("matchLabelKeys",)) -> dict[int, str]:
    """Returns, by index, the matchLabelKeys that the selector holds twice once the pod's labels are merged in."""
    selector = term.get("labelSelector")
    if not isinstance(selector, dict):
        return {}
    uses = _key_uses(selector)
    uses.update(key for name in merged for key in map(text, sequence(term.get(name))) if key in own_labels)
    last = {text(key): i for i, key in enumerate(sequence(term.get("matchLabelKeys")))}
    return {i: key for key, i in last.items() if uses[key] > 1}


def _key_uses(selector: Obj) -> Counter[str]:
    uses = Counter(mapping(selector.get("matchLabels")).keys())
    uses.update(text(dig(item, "key")) for item in sequence(selector.get("matchExpressions")))
    return uses


AFFINITY_INVALID = Rule(
    "pod-affinity-invalid",
    ERROR,
    f"A pod affinity or anti-affinity term is malformed. {REFUSED}",
    "Correct the term as the message says.",
    order=20,
    on_site=affinity_invalid,
    roles=POD_TERMS,
    is_syntax=True,
)

SPREAD_INVALID = Rule(
    "topology-spread-invalid",
    ERROR,
    f"A topology spread constraint is malformed. {REFUSED}",
    "Correct the constraint as the message says.",
    order=30,
    on_site=spread_invalid,
    roles=SPREAD,
    is_syntax=True,
)

LABEL_KEYS_CLASH = Rule(
    "match-label-keys-clash",
    WARNING,
    "A template has a key in both matchLabelKeys and labelSelector. The API server stores the template "
    "and then refuses each of its pods.",
    "Remove the key from matchLabelKeys or from labelSelector.",
    order=120,
    on_site=template_clash,
    roles=POD_TERMS | SPREAD,
    stops_pods=True,
)

FIELD_DROPPED = Rule(
    "field-dropped",
    WARNING,
    "The cluster's Kubernetes version drops this field in silence: matchLabelKeys and mismatchLabelKeys in a pod "
    "affinity term on 1.30.",
    "Upgrade to Kubernetes 1.31, or put what the term must select in its labelSelector.",
    order=130,
    on_site=dropped_label_keys,
    roles=POD_TERMS,
)
