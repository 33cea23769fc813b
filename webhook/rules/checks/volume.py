"""Checks a PersistentVolume's own placement."""

from collections.abc import Iterator

from webhook.model.findings import ERROR, WARNING, Problem
from webhook.model.kinds import VOLUME
from webhook.model.labels import HOSTNAME
from webhook.model.paths import Obj, compact
from webhook.model.sites import Site, find_sites
from webhook.policy import Policy
from webhook.rules.checks import node_syntax
from webhook.rules.rule import Rule
from webhook.rules.syntax import Validator
from webhook.volumes.topology import locate

STALE_LABELS = "If the disk has moved, change its zone and region labels too: the scheduler holds a node to both."


def topology_conflict(site: Site, policy: Policy) -> list[Problem]:
    if not site.is_volume:
        return []
    conflicts = locate(site.obj, terms=[term.parsed for term in site.required_terms]).conflicts
    if not site.features.may_move_volumes:
        return conflicts
    return [
        conflict._replace(remedy=STALE_LABELS) if conflict.path == ("spec", "nodeAffinity") else conflict
        for conflict in conflicts
    ]


def wrong_type(volume: Obj) -> Problem | None:
    """Returns the first value of a wrong type, which keeps a volume from being patched.

    A value that is merely invalid does not count, since the API server refuses it by itself.
    """
    check = Validator()
    metadata = check.mapping(volume.get("metadata"), ("metadata",)) or {}
    check.mapping(metadata.get("annotations"), ("metadata", "annotations"))
    for key, value in (check.mapping(metadata.get("labels"), ("metadata", "labels")) or {}).items():
        if not isinstance(value, str) and check.string(value, ("metadata", "labels", key)) is None:
            break
    problems = check.problems + [p for site in find_sites(volume, VOLUME) for p in node_syntax.invalid(site, Policy())]
    return next((problem for problem in problems if problem.mistyped), None)


def match_fields_ignored(site: Site, policy: Policy) -> Iterator[Problem]:
    for term in site.required_terms:
        if fields := term.parsed.fields:
            effect = "they restrict nothing" if term.parsed.expressions else "this term matches every node"
            instead = [{"key": HOSTNAME, "operator": r.operator, "values": r.values[:5]} for r in fields[:5]]
            message = f"the scheduler ignores matchFields on a volume, so {effect}"
            remedy = f"Select by the node's hostname label: matchExpressions: {compact(instead)}"
            yield Problem((*term.path, "matchFields"), message, fields, remedy)


TOPOLOGY_CONFLICT = Rule(
    "volume-topology-conflict",
    ERROR,
    "A volume's affinity or labels exclude the place where its disk is, so no pod could attach it.",
    "Check that this is the right disk, then correct the labels or the affinity.",
    order=80,
    on_site=topology_conflict,
)

MATCH_FIELDS_IGNORED = Rule(
    "volume-match-fields-ignored",
    WARNING,
    "The scheduler ignores matchFields on a volume, so it pins the volume to nothing.",
    "Use matchExpressions on the label kubernetes.io/hostname.",
    order=140,
    on_site=match_fields_ignored,
    roles=frozenset({"volumeNodeAffinity"}),
)
