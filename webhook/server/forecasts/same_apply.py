"""What the rest of one `kubectl apply` or `helm install` may have changed, or may be about to change.

A watch is a moment behind, and a controller takes longer still. So the few facts that decide between a warning and a
false alarm are read from the API server.
"""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from webhook.model.budgets import parse_budget
from webhook.model.forecast_scope import SCALED_KINDS
from webhook.model.kinds import steps
from webhook.model.paths import Obj, dig, mapping, sequence, text, value_at
from webhook.model.resources import RESOURCES
from webhook.model.selectors import Requirement
from webhook.model.storage import class_of
from webhook.scheduling.controllers.autoscaler import autoscaler_for
from webhook.scheduling.controllers.ownership import WorkloadKey, key_of_workload
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.terms import PodTerm
from webhook.server.fresh import Fresh

_CLAIM = "PersistentVolumeClaim"
_RELEASE_NAME, _MANAGED_BY = "meta.helm.sh/release-name", "app.kubernetes.io/managed-by"
_RELEASE_LABELS = ("app.kubernetes.io/instance", "release")
_MOST_READS = 4  # for one review


class Facts(NamedTuple):
    """What one review knows beyond the watches."""

    found: tuple[Obj, ...] = ()  # classes that the watches have yet to deliver
    missing: frozenset[tuple[str, str]] = frozenset()  # the kind and name of each class that does not exist
    changing: frozenset[WorkloadKey] = frozenset()  # workloads whose pods are not what they are about to be

    def put_into(self, state: ClusterState) -> None:
        state.known_missing = self.missing
        for obj in self.found:
            state.put(obj)


def facts_for(obj: Obj, namespace: str, state: ClusterState, fresh: Fresh) -> Facts:
    """`state` is out of date once this returns, since the watches go on during a read."""
    named = dict.fromkeys(_classes_named(obj, namespace, state))
    unseen = [(kind, name) for kind, name in named if name and state.listed(kind) and not state.get(kind, name)]
    changing = _of_same_release(obj, state)
    counts = _selected(obj, namespace, state)
    for key, count in counts.items():
        autoscaler = autoscaler_for(state, *key)
        if key.kind not in SCALED_KINDS or (autoscaler and autoscaler.settled(count) != count):
            changing.add(key)
    found, missing = [], set()
    for kind, name in unseen[:_MOST_READS]:
        if stored := fresh.get(kind, name):
            found.append({**stored, "kind": kind})
        elif kind != "RuntimeClass" or not _release_of(obj):  # Helm creates that kind after the workloads
            missing.add((kind, name))
    for number, key in enumerate(counts if changing.isdisjoint(counts) else ()):
        if number >= _MOST_READS or fresh.replicas(key.kind, key.name, namespace) != counts[key]:
            changing.add(key)
    return Facts(tuple(found), frozenset(missing), frozenset(changing))


def _classes_named(obj: Obj, namespace: str, state: ClusterState) -> Iterator[tuple[str, str]]:
    claims = [obj] if obj["kind"] == _CLAIM else []
    if where := RESOURCES[obj["kind"]].pod_spec:
        spec = mapping(value_at(obj, steps(where)))
        yield "PriorityClass", text(spec.get("priorityClassName"))
        yield "RuntimeClass", text(spec.get("runtimeClassName"))
        claims += sequence(dig(obj, "spec", "volumeClaimTemplates"))
        for volume in sequence(spec.get("volumes")):
            mounted = state.get(_CLAIM, text(dig(volume, "persistentVolumeClaim", "claimName")), namespace)
            claims.append(mounted or dig(volume, "ephemeral", "volumeClaimTemplate"))
    for claim in claims:
        # A claim that names or selects its volume expects one that is made by hand, and so needs no class.
        if claim and not dig(claim, "spec", "volumeName") and not dig(claim, "spec", "selector"):
            yield "StorageClass", class_of(claim) or ""


def _release_of(obj: Obj) -> str:
    labels = mapping(dig(obj, "metadata", "labels"))
    rendered = next(filter(None, map(labels.get, _RELEASE_LABELS)), "") if labels.get(_MANAGED_BY) == "Helm" else ""
    return text(dig(obj, "metadata", "annotations", _RELEASE_NAME) or rendered)


def _of_same_release(obj: Obj, state: ClusterState) -> set[WorkloadKey]:
    """Helm changes a release's quotas, classes and budgets just before its workloads, and deletes them just after."""
    release = _release_of(obj) if not RESOURCES[obj["kind"]].pod_spec else ""
    selectors = [(Requirement(key, "In", (release,)),) for key in _RELEASE_LABELS if release]
    return set(_workloads(state, (PodTerm(selector, frozenset(), ()) for selector in selectors)))


def _selected(obj: Obj, namespace: str, state: ClusterState) -> dict[WorkloadKey, int]:
    """For a budget, returns the number of pods that it selects of each workload."""
    budget = parse_budget(obj) if obj["kind"] == "PodDisruptionBudget" else None
    return _workloads(state, [PodTerm(budget.selector, frozenset({namespace}))] if budget else [])


def _workloads(state: ClusterState, terms: Iterable[PodTerm]) -> dict[WorkloadKey, int]:
    counts: dict[WorkloadKey, int] = {}
    for template in (template for term in terms for template in state.selected_templates(term)):
        if not template.terminating and not template.ended:
            pods = state.pods.of(template)
            key = key_of_workload(state, next(iter(pods)))
            counts[key] = counts.get(key, 0) + len(pods)
    return counts
