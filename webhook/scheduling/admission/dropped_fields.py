"""Drops the fields that the cluster's version drops in silence, because their feature gate is off."""

from typing import Any

from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.state.cluster_state import ClusterState

_LABEL_KEYS = ("matchLabelKeys", "mismatchLabelKeys")


def admit(state: ClusterState, draft: Draft) -> None:
    features, spec = state.features, draft.spec
    if not features.pod_level_resources and spec.pop("resources", None):
        draft.notes.append(f"Kubernetes {features.modelled} drops a pod's own `resources`, so they do not count.")
    if not features.affinity_label_keys and (kept := _without_label_keys(spec.get("affinity"))) != spec.get("affinity"):
        spec["affinity"] = kept
        draft.notes.append(
            f"Kubernetes {features.modelled} drops matchLabelKeys and mismatchLabelKeys from pod affinity."
        )


def _without_label_keys(value: Any) -> Any:
    if isinstance(value, list):
        return list(map(_without_label_keys, value))
    if not isinstance(value, dict):
        return value
    dropped = _LABEL_KEYS if "topologyKey" in value else ()
    return {key: _without_label_keys(inner) for key, inner in value.items() if key not in dropped}
