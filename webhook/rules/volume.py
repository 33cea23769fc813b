"""Rules for a PersistentVolume's own placement."""

from collections.abc import Iterator

from webhook.model.findings import Problem
from webhook.model.labels import HOSTNAME
from webhook.model.paths import compact
from webhook.model.sites import Site
from webhook.policy import Policy
from webhook.volumes.topology import locate


def topology_conflict(site: Site, policy: Policy) -> list[Problem]:
    return locate(site.obj).conflicts if site.is_volume else []


def match_fields_ignored(site: Site, policy: Policy) -> Iterator[Problem]:
    for term in site.required_terms:
        if fields := term.parsed.fields:
            effect = "they restrict nothing" if term.parsed.expressions else "this term matches every node"
            instead = [{"key": HOSTNAME, "operator": r.operator, "values": r.values[:5]} for r in fields[:5]]
            message = f"the scheduler ignores matchFields on a volume, so {effect}"
            remedy = f"Select by the node's hostname label: matchExpressions: {compact(instead)}"
            yield Problem((*term.path, "matchFields"), message, fields, remedy)
