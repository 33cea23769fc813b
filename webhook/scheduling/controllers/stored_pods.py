"""Presents pods that exist, or that a controller is about to make again, as a workload to be judged."""

from collections.abc import Sequence

from webhook.model.owners import Owner, controller_of
from webhook.model.paths import Obj, Path, dig, mapping, sequence, text
from webhook.model.resources import RESOURCES
from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.admission.mutations import Mutations
from webhook.scheduling.admission.namespace_defaults import selector_of
from webhook.scheduling.admission.webhooks import SOURCE, describe_sidecar
from webhook.scheduling.controllers.origin import by_webhooks, origin_of, spec_before_defaults
from webhook.scheduling.controllers.ownership import workload_owner
from webhook.scheduling.controllers.workload import CURRENT, Workload
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NOT_READY, UNREACHABLE
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo
from webhook.scheduling.state.terms import terms_of

_COMPUTED = ("priority", "preemptionPolicy", "overhead")  # a new pod gets these afresh
_DEFAULT_TOLERATIONS = [
    {"key": key, "operator": "Exists", "effect": "NoExecute", "tolerationSeconds": 300}
    for key in (NOT_READY, UNREACHABLE)
]


class StoredPods(Workload):
    """Stands for some pods of one template. Its object mimics their workload's, so that a fix points into that.

    Unedited, they are judged by their own spec, which has whatever admission gave them. Edited, or `made_again`, they
    go through admission once more.
    """

    count_field = ""
    has_named_pods = True

    def __init__(self, state: ClusterState, pods: Sequence[PodInfo], *, made_again: bool = False) -> None:
        self._pods, self._stored, self._made_again = pods, pods[0].template, made_again
        self._owner = workload_owner(state, self._stored)
        self._example = next(iter(state.index.pods.of(self._stored)), pods[0])  # a successor has no object
        origin = origin_of(state, self._example) if self._example.obj else None
        self._has_origin = origin is not None and origin.is_exact
        spec = origin.template["spec"] if origin and origin.is_exact else self._as_written()
        metadata = mapping(origin.template.get("metadata")) if origin else {}
        obj: Obj = {"metadata": {**metadata, "labels": self._stored.labels}, "spec": spec}
        kind, name = self._owner[1:] if self._owner else ("Pod", pods[0].name)
        obj = {"spec": {"template": obj}, "metadata": {}} if self._owner else obj
        super().__init__({**obj, "kind": kind, "metadata": {**obj["metadata"], "name": name}}, self._stored.namespace)
        self._unedited, self._state = self.obj, state

    def _as_written(self) -> Obj:
        """Guesses at the pods' template, for when it was not read."""
        spec = spec_before_defaults(self._example) if self._made_again else self._stored.spec
        tolerations = [kept for kept in sequence(spec.get("tolerations")) if kept not in _DEFAULT_TOLERATIONS]
        spec = {**spec, "tolerations": tolerations or None}
        left_out = _COMPUTED if self._made_again else ()
        return {field: value for field, value in spec.items() if value is not None and field not in left_out}

    @property
    def path(self) -> Path:
        return ("spec", "template", "spec") if self._owner else ("spec",)

    def is_stored(self, state: ClusterState) -> bool:
        return True

    def owner_of_spec(self, state: ClusterState) -> Owner | None:
        row = RESOURCES.get(self.kind)
        if self._owner is None or (row and self._owner.group in ("", row.group)):
            return controller_of(dig(self.stored(state), "metadata"))
        return self._owner

    def patched_object(self, state: ClusterState) -> Obj | None:
        return self.stored(state)

    def replicas(self) -> int:
        return len(self._pods)

    def template(self, state: ClusterState, revision: str = CURRENT) -> TemplateInfo:
        template = super().template(state, revision)
        template.has_mounts = self._stored.has_mounts
        if template.stored:
            template.written = self.pod_spec
        if template.stored and self.obj is self._unedited:  # they may have been resized in place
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
        """Applies an edit to every pod of the workload, since those that run bear on where these may go."""
        if self.obj is self._unedited or self._owner is None:
            return
        edited = self.template(state)
        for old in list(state.pods.templates(self.namespace)):
            if old.terminating or old.ended or workload_owner(state, old) != self._owner:
                continue
            terms = terms_of(dig(edited.spec, "affinity"), old.namespace, old.labels, stored=edited.stored)
            new = TemplateInfo(old.namespace, old.labels, edited.spec, old.owner, edited.requests, terms)
            new.has_mounts, new.made_for, new.stored = old.has_mounts, old.made_for, edited.stored
            for pod in list(state.pods.of(old)):
                state.remove_pod(pod)
                state.add_pod(pod.on(pod.node, new))

    def _observed(self, state: ClusterState) -> Mutations | None:
        return by_webhooks(state, self._example, self.pod_spec) if self._has_origin else Mutations()

    def _prepare(self, draft: Draft) -> None:
        is_edited = self.obj is not self._unedited
        draft.owner = self._stored.owner
        draft.stored = not self._made_again and not (is_edited and self._has_origin)
        if not draft.stored:
            draft.tolerate(*(added for added in sequence(self._stored.spec.get("tolerations")) if _is_built_in(added)))
            return
        if not is_edited:
            draft.spec = self._stored.spec
        observed = self._observed(self._state) or Mutations()
        draft.resizes += [describe_sidecar(sidecar) for field, sidecar in observed.containers if field == "containers"]
        added = [*observed.fields, *(("nodeSelector", key) for key in observed.node_selector)]
        draft.sources |= {(*self.path, *path): SOURCE for path in added}
        selector = selector_of(self._state.cluster.get("Namespace", self.namespace))
        for key in selector.labels if selector else ():
            if not self._has_origin or key not in mapping(self.pod_spec.get("nodeSelector")):
                draft.sources[*self.path, "nodeSelector", key] = str(selector)


def _is_built_in(toleration: Obj) -> bool:
    """Says whether a DaemonSet's controller or the API server may have added it."""
    return text(dig(toleration, "key")).startswith("node.kubernetes.io/")
