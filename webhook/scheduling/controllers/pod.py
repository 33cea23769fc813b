"""Models a pod that is judged on its own."""

from webhook.model.owners import controller_of
from webhook.model.paths import dig, text
from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.controllers.workload import Workload
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import ENDED, PodInfo
from webhook.scheduling.state.templates import TemplateInfo
from webhook.scheduling.state.terms import PodTerm


class Pod(Workload):
    """Stands for one pod, which is either a manifest or a stored pod that has been through admission."""

    count_field = ""

    @property
    def admitted(self) -> bool:
        return "uid" in self.metadata

    @property
    def ended(self) -> bool:
        return dig(self.obj, "status", "phase") in ENDED

    def replicas(self) -> int:
        return int(not self.ended)

    def pods(self, state: ClusterState, template: TemplateInfo, suffix: str = "") -> list[PodInfo]:
        pods = super().pods(state, template, suffix)
        for pod in pods:
            pod.nominated_node = text(dig(self.obj, "status", "nominatedNodeName"))
        return pods

    def own_pods(self, state: ClusterState) -> list[PodInfo]:
        stored = state.pods.stored((self.namespace, self.name))
        alike = state.selected_templates(PodTerm(self._template_labels(), frozenset({self.namespace})))
        earlier = [pod for template in alike if template.made_for == self.id for pod in state.pods.of(template)]
        return [stored, *earlier] if stored and not stored.ended else earlier

    def _prepare(self, draft: Draft) -> None:
        owner = controller_of(self.metadata)
        # A DaemonSet's pod is tied to its node by its own spec, and is judged like any other.
        draft.stored, draft.owner = self.admitted, None if owner and owner.kind == "DaemonSet" else owner
        if self.admitted and type(draft.spec.get("priority")) is not int:  # it was written by hand
            draft.stored = not draft.spec.get("priorityClassName")

    def _names(self, count: int) -> list[str]:
        return [self.name] * count
