"""Finds terms that only exclude. Terms are ORed, so "not A" or "not B" keeps out neither."""

from collections.abc import Iterator

from webhook.model import labels
from webhook.model.findings import WARNING, Problem
from webhook.model.paths import listed, printable, show
from webhook.model.selectors import Requirement, Selector
from webhook.model.sites import Site
from webhook.policy import Policy
from webhook.rules.rule import NODE_TERMS, Rule

_NEGATIVE = ("NotIn", "DoesNotExist")
_REMEDY = "To keep out both, put the requirements in one term, where they are ANDed."


def excludes_nothing(site: Site, policy: Policy) -> Iterator[Problem]:
    if len(site.required_terms) > 1:
        yield from _on_one_key(site)
        yield from _on_different_keys(site)


def _on_one_key(site: Site) -> Iterator[Problem]:
    first: dict[str, tuple[set[str], str]] = {}
    for term in site.required_terms:
        requirements = term.parsed.expressions + (() if site.is_volume else term.parsed.fields)
        if term.parsed.parsable and len(requirements) == 1 and requirements[0].operator == "NotIn":
            key, _, values = requirements[0]
            earlier, shown = first.setdefault(key, (set(values), show(values)))
            if earlier.isdisjoint(values):
                message = f"{key} NotIn {show(values)} is ORed with NotIn {shown}, so every node passes"
                yield Problem(term.path, message, requirements[0])


def _on_different_keys(site: Site) -> Iterator[Problem]:
    # Terms that ask the same of a node, and differ only in what they exclude, are the same mistake.
    first: dict[frozenset[Requirement], Selector] = {}
    for term in site.required_terms:
        requirements = term.parsed.expressions + (() if site.is_volume else term.parsed.fields)
        excluded = tuple(r for r in requirements if r.operator in _NEGATIVE)
        if not term.parsed.parsable or not excluded:
            continue
        earlier = first.setdefault(frozenset(requirements).difference(excluded), excluded)
        if _keys(earlier).isdisjoint(_keys(excluded)):
            message = f"{_shown(excluded)} is ORed with {_shown(earlier)}, so a node that fails only one of them passes"
            yield Problem(term.path, message, sorted(excluded), _REMEDY)


def _keys(selector: Selector) -> set[str]:
    """Returns the keys in their GA form, since a beta key beside its GA one is a deliberate fallback."""
    return {labels.BETA_TO_GA.get(r.key, r.key) for r in selector}


def _shown(selector: Selector) -> str:
    return listed([printable(str(requirement))[:200] for requirement in selector])


EXCLUDES_NOTHING = Rule(
    "node-selector-excludes-nothing",
    WARNING,
    "Two terms only exclude: different values of one key, or different keys. Terms are ORed, so a node that one "
    "of them excludes passes by the other.",
    "Put the NotIn and DoesNotExist requirements in one term, where they are ANDed.",
    order=110,
    on_site=excludes_nothing,
    roles=NODE_TERMS,
)
