"""Strategic merge patches, which Kustomize and `kubectl patch` complete from another object."""

from typing import Any

from webhook.model.budgets import REPLICATED
from webhook.model.findings import RuleFinding
from webhook.model.kinds import VOLUME, Kind
from webhook.model.paths import Obj, dig, mapping, sequence, value_at
from webhook.model.sites import Site
from webhook.rules.catalog import SYNTAX_RULES

_SPREAD = "topologySpreadConstraints"


def is_fragment(obj: Obj, kind: Kind, sites: list[Site]) -> bool:
    """Says whether the object lacks what every whole object of its kind has."""
    spec = mapping(obj.get("spec"))
    if kind is VOLUME:
        return not (spec.get("capacity") and spec.get("accessModes"))
    if obj["apiVersion"] == "apps/v1" and "selector" not in spec:
        return True
    if kind.group == "batch" and not any(site.spec.get("restartPolicy") for site in sites):
        return True
    return not shows_pods(kind, sites)


def shows_pods(kind: Kind, sites: list[Site]) -> bool:
    """Says whether there is enough of each pod to say which labels it has and where it could run."""
    if kind.group == "apps" and not all(dig(site.metadata.value, "labels") for site in sites):
        return False
    return bool(sites) and _shows_containers(sites)


def is_partial(kind: Kind, sites: list[Site]) -> bool:
    """Says whether there is too little of a workload to place. Most operators complete their pod templates."""
    stands_alone = kind.builtin or (bool(sites) and (kind.group, kind.kind) in REPLICATED)
    has_selector = bool(sites) and bool(dig(sites[0].obj, "spec", "selector"))
    if len(sites) == 1 and sites[0].spec.get("containers"):
        # A workload that was cut down by hand, or by `berth snapshot`, may lack nothing but its images.
        labelled = has_selector and dig(sites[0].metadata.value, "labels")
        if labelled or kind.kind == "Pod" or (kind.group == "batch" and sites[0].spec.get("restartPolicy")):
            return False
    return stands_alone and not (_shows_containers(sites) if has_selector else shows_pods(kind, sites))


def _shows_containers(sites: list[Site]) -> bool:
    lists = [sequence(site.spec.get("containers")) for site in sites if site.location.pod_spec]
    return all(containers and all(dig(container, "image") for container in containers) for containers in lists)


def drop_deletions(sites: list[Site]) -> None:
    """In a patch, null removes a label from a nodeSelector; it does not ask for the empty value."""
    for site in sites:
        if part := site.parts.get("nodeSelector"):
            for key in [key for key, value in mapping(part.value).items() if value is None]:
                del part.value[key]


def excuses(obj: Obj, kind: Kind, finding: RuleFinding, *, fragment: bool) -> bool:
    """Says whether the finding is only about what the merge will supply or consume."""
    path = finding.path
    for depth, step in enumerate(path):
        if _is_directive(step) or _only_directs(value_at(obj, path[: depth + 1])):
            return True
    if not (fragment and kind.builtin and finding.rule in SYNTAX_RULES):
        return False  # a patch to a custom resource replaces its lists whole
    if len(path) > 2 and path[-3] == _SPREAD:  # the one placement list that merges item by item
        needed = {"minDomains": "whenUnsatisfiable", "matchLabelKeys": "labelSelector"}.get(str(path[-1]), path[-1])
        return needed != "topologyKey" and value_at(obj, (*path[:-1], needed)) is None
    return path[-1] in ("nodeAffinity", "required", "nodeSelectorTerms") and value_at(obj, path) is None


def _is_directive(key: Any) -> bool:
    return isinstance(key, str) and key.startswith(("$patch", "$retainKeys", "$setElementOrder/", "$deleteFrom"))


def _only_directs(value: Any) -> bool:
    return isinstance(value, dict) and "$patch" in value and (len(value) == 1 or value["$patch"] == "delete")
