"""Pods that exist, or that a controller is about to make again, judged as they are."""

from collections.abc import Sequence

from webhook.model.paths import Obj, Path, dig, sequence
from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.controllers.ownership import workload_owner
from webhook.scheduling.controllers.workload import CURRENT, Workload
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NOT_READY, UNREACHABLE
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo
from webhook.scheduling.state.terms import terms_of

_DEFAULT_TOLERATIONS = [
    {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for key in (NOT_READY, UNREACHABLE)
]


class StoredPods(Workload):
    """Some pods of one template. Its object stands in for their workload's, so that a fix points into that manifest.

    A pod's own spec is the better guide to its successor, since it has what mutating webhooks add.
    """

    count_field = ""
    has_named_pods = True

    def __init__(self, state: ClusterState, pods: Sequence[PodInfo]) -> None:
        self._pods, self._stored = pods, pods[0].template
        self._owner = workload_owner(state, self._stored)
        tolerations = [
            toleration
            for toleration in sequence(self._stored.spec.get("tolerations"))
            if toleration not in _DEFAULT_TOLERATIONS
        ]
        spec = {**self._stored.spec, "tolerations": tolerations or None}
        obj: Obj = {
            "metadata": {"labels": self._stored.labels},
            "spec": {k: v for k, v in spec.items() if v is not None},
        }
        kind, name = self._owner[1:] if self._owner else ("Pod", pods[0].name)
        obj = {"spec": {"template": obj}, "metadata": {}} if self._owner else obj
        super().__init__({**obj, "kind": kind, "metadata": {**obj["metadata"], "name": name}}, self._stored.namespace)
        self._unedited = self.obj

    @property
    def path(self) -> Path:
        return ("spec", "template", "spec") if self._owner else ("spec",)

    def is_stored(self, state: ClusterState) -> bool:
        return True

    def replicas(self) -> int:
        return len(self._pods)

    def template(self, state: ClusterState, revision: str = CURRENT) -> TemplateInfo:
        template = super().template(state, revision)
        template.has_mounts = self._stored.has_mounts
        if self.obj is self._unedited:  # they may have been resized in place
            template.requests = self._stored.requests
        return template

    def pods(self, state: ClusterState, template: TemplateInfo, suffix: str = "") -> list[PodInfo]:
        found = []
        for pod in self._pods:
            mounts = tuple(mount._replace(path=(*self.path, *mount.path[-2:])) for mount in pod.mounts)
            found.append(PodInfo(pod.name, template, mounts))
            found[-1].only_node = pod.only_node
            found[-1].nominated_node = pod.nominated_node
        return found

    def own_pods(self, state: ClusterState) -> list[PodInfo]:
        current = (state.pods.stored(pod.key) if pod.obj else pod for pod in self._pods)
        return [pod for pod in current if pod and pod in state.pods]

    def roll_out(self, state: ClusterState) -> None:
        """An edit reaches every pod of the workload, and those that run bear on where these may go."""
        if self.obj is self._unedited or self._owner is None:
            return
        edited = self.template(state)
        for old in list(state.pods.templates(self.namespace)):
            if old.terminating or old.ended or workload_owner(state, old) != self._owner:
                continue
            terms = terms_of(dig(edited.spec, "affinity"), old.namespace, old.labels, stored=True)
            new = TemplateInfo(old.namespace, old.labels, edited.spec, old.owner, edited.requests, terms)
            new.has_mounts, new.made_for = old.has_mounts, old.made_for
            for pod in list(state.pods.of(old)):
                state.remove_pod(pod)
                state.add_pod(pod.on(pod.node, new))

    def _prepare(self, draft: Draft) -> None:
        draft.stored, draft.owner = True, self._stored.owner
