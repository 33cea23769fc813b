"""Finds beta label keys, and the old affinity annotation."""

import json
from collections.abc import Iterator

from webhook.model.findings import ERROR, WARNING, Problem
from webhook.model.kinds import POD
from webhook.model.labels import BETA_REGION, BETA_TO_GA, BETA_ZONE, LEGACY_AFFINITY
from webhook.model.paths import Obj, Path, compact, dig, mapping, show
from webhook.model.sites import Site, find_sites
from webhook.model.versions import Features
from webhook.policy import Policy
from webhook.rules.checks import anti_affinity, node_logic, node_syntax, pod_syntax
from webhook.rules.rule import NODE_LABELS, Rule

_DENIALS = (
    anti_affinity.ALL_NAMESPACES,
    node_syntax.INVALID,
    pod_syntax.AFFINITY_INVALID,
    node_logic.UNSATISFIABLE,
    node_logic.PREFERRED_UNPARSABLE,
)


def beta_label(site: Site, policy: Policy) -> Iterator[Problem]:
    # Where the policy has berth write beta keys into volumes, they are not the user's mistake.
    chosen = (BETA_ZONE, BETA_REGION) if site.is_volume and policy.volumes.beta_keys else ()
    for path, key in _beta_keys(site):
        if key not in chosen:
            yield Problem(
                path, f"{key} is deprecated, and newer nodes may not carry it", key, f"Use {BETA_TO_GA[key]}."
            )


def _beta_keys(site: Site) -> Iterator[tuple[Path, str]]:
    if part := site.parts.get("nodeSelector"):
        yield from (((*part.path, key), key) for key in mapping(part.value) if key in BETA_TO_GA)
    for terms in filter(None, (site.required_terms, site.preferred_terms)):
        beta = [(t, i, r) for t in terms for i, r in enumerate(t.parsed.expressions) if r.key in BETA_TO_GA]
        holder = {r: t for t in terms for r in t.parsed.expressions} if beta else {}
        for term, i, r in beta:
            # The same requirement on the GA key in another term is a deliberate fallback for old nodes.
            if holder.get(r._replace(key=BETA_TO_GA[r.key]), term) is term:
                yield (*term.path, "matchExpressions", i, "key"), r.key
    for path, key in site.topology_keys():
        if key in BETA_TO_GA:
            yield (*path, "topologyKey"), key


def affinity_annotation(site: Site, policy: Policy) -> Iterator[Problem]:
    raw = dig(site.metadata.value, "annotations", LEGACY_AFFINITY)
    if raw is None:
        return
    path, message = (*site.metadata.path, "annotations", LEGACY_AFFINITY), "no scheduler reads this annotation any more"
    try:
        affinity = json.loads(raw)
        remedy = _conversion(affinity, site.features, policy) if isinstance(affinity, dict) else ""
    except (ValueError, TypeError, RecursionError):
        remedy = ""
    if not remedy:
        message += f", and {show(raw)} is not a JSON object"
    yield Problem(path, message, raw, remedy)


def _conversion(affinity: Obj, features: Features, policy: Policy) -> str:
    (site,) = find_sites({"spec": {"affinity": affinity}}, POD, features=features)
    for _, term in site.pod_terms("podAffinity") + site.pod_terms("podAntiAffinity"):
        if dig(term, "namespaces") == []:  # In the annotation, an empty list meant every namespace.
            del term["namespaces"]
            term["namespaceSelector"] = {}
    denied = [
        rule.name
        for rule in _DENIALS
        if rule.mode_in(policy) == ERROR and any(not problem.mild for problem in rule.site_problems(site, policy))
    ]
    verdict = f"would be denied by {', '.join(denied)}" if denied else "would be admitted"
    return f"Its equivalent {verdict}: spec.affinity: {compact(affinity)}"


BETA_LABEL = Rule(
    "deprecated-topology-label",
    WARNING,
    "A selector or topologyKey uses a beta zone, region, OS, architecture or instance-type key. "
    "Newer nodes may not carry it.",
    "Use the GA key.",
    order=150,
    on_site=beta_label,
    roles=NODE_LABELS,
)

AFFINITY_ANNOTATION = Rule(
    "legacy-affinity-annotation",
    WARNING,
    "No scheduler reads the annotation scheduler.alpha.kubernetes.io/affinity any more.",
    "Move it to spec.affinity.",
    order=170,
    on_site=affinity_annotation,
)
