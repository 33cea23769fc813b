"""Follows owner references from a pod up to the object that a person edits."""

from typing import NamedTuple

from webhook.model.owners import Owner, controller_of
from webhook.model.paths import Obj, dig
from webhook.model.resources import RESOURCES
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo

TEMPLATE_HASH, ROLLOUT_HASH = "pod-template-hash", "rollouts-pod-template-hash"
_DEEPEST = 6  # owners may go round in a circle


class WorkloadKey(NamedTuple):
    """Names a workload. A pod with no controller is a workload of its own."""

    namespace: str
    kind: str
    name: str

    def __str__(self) -> str:
        return f"{self.kind} {self.namespace}/{self.name}"


def owners_of(state: ClusterState, template: TemplateInfo) -> list[Owner]:
    """Returns the pods' controller, then that one's controller, and so on."""
    chain: list[Owner] = []
    owner = template.owner
    while owner and len(chain) < _DEEPEST:
        chain.append(owner)
        owner = _above(state, template, owner)
    return chain


def workload_owner(state: ClusterState, template: TemplateInfo) -> Owner | None:
    """Returns the controller that holds the count of replicas. A ReplicaSet stands for what owns it."""
    owner = template.owner
    return (_above(state, template, owner) or owner) if owner and owner.kind == "ReplicaSet" else owner


def key_of_workload(state: ClusterState, pod: PodInfo) -> WorkloadKey:
    owner = workload_owner(state, pod.template)
    return WorkloadKey(pod.template.namespace, *(owner[1:] if owner else ("Pod", pod.name)))


def stored_owner(state: ClusterState, owner: Owner, namespace: str) -> Obj | None:
    """Returns an owner's object, if it is of a built-in kind and was read.

    An owner that was written by hand may name no group.
    """
    builtin = owner.kind in RESOURCES and owner.group in ("", RESOURCES[owner.kind].group)
    return state.get(owner.kind, owner.name, namespace) if builtin else None


def _above(state: ClusterState, template: TemplateInfo, owner: Owner) -> Owner | None:
    if (stored := stored_owner(state, owner, template.namespace)) is not None:
        return controller_of(dig(stored, "metadata"))
    # Where the snapshot lacks it, go by the name that the controller above gives it.
    parent, _, suffix = owner.name.rpartition("-")
    if owner.kind == "ReplicaSet" and parent and template.labels.get(TEMPLATE_HASH, suffix) == suffix:
        if ROLLOUT_HASH in template.labels:
            return Owner("argoproj.io", "Rollout", parent)
        return Owner("apps", "Deployment", parent)
    if owner.kind == "Job" and parent and suffix.isdigit() and not template.made_for:
        return Owner("batch", "CronJob", parent)
    return None
