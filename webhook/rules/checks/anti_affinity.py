"""Finds anti-affinity that keeps other tenants out of a whole zone or region."""

from collections.abc import Iterator
from typing import Any

from webhook.model import labels
from webhook.model.findings import ERROR, Problem
from webhook.model.paths import show
from webhook.model.selectors import parse_label_selector
from webhook.model.sites import Site
from webhook.policy import Policy
from webhook.rules.rule import Rule

# This stands for a namespace that nobody has named or labelled. No valid selector can list this value.
_STRANGER = {labels.NAMESPACE_NAME: "<any new namespace>"}


def all_namespaces(site: Site, policy: Policy) -> Iterator[Problem]:
    for path, term in site.pod_terms("podAntiAffinity", preferred=False):
        if not isinstance(term, dict) or term.get("labelSelector") is None:  # it selects no pod, so it repels none
            continue
        key, scope = term.get("topologyKey"), term.get("namespaceSelector")
        if isinstance(key, str) and key and key not in policy.node_topology_keys and reaches_all(scope):
            message = (
                f"required anti-affinity on {show(key)} with namespaceSelector {show(scope)} "
                "repels pods of all namespaces from the whole domain"
            )
            remedy = "Remove namespaceSelector to mean your own namespace, name the namespaces, make the term preferred"
            remedy += "".join(f", or use the topologyKey {node_key}" for node_key in policy.node_topology_keys[:1])
            yield Problem((*path, "topologyKey"), message, key, remedy + ".")


def reaches_all(namespace_selector: Any) -> bool:
    selector = parse_label_selector(namespace_selector)
    return selector is not None and all(r.accepts(_STRANGER.get(r.key)) for r in selector)


ALL_NAMESPACES = Rule(
    "anti-affinity-all-namespaces",
    ERROR,
    "Required anti-affinity reaches all namespaces on a key that is not a node key. "
    "One such pod keeps other tenants out of a whole zone or region.",
    "Remove namespaceSelector to mean your own namespace, name the namespaces, or make the term preferred.",
    order=50,
    on_site=all_namespaces,
    roles=frozenset({"podAntiAffinity"}),
)
