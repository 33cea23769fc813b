"""Models the StatefulSet controller."""

from webhook.model.paths import dig, mapping, sequence, text, value_at
from webhook.scheduling.controllers.workload import CURRENT, MOST_REPLICAS, Workload
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.mounts import CLAIM, Mount, mounts_of
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.spreads import spreads_of
from webhook.scheduling.state.templates import TemplateInfo

POD_NAME, POD_INDEX = "statefulset.kubernetes.io/pod-name", "apps.kubernetes.io/pod-index"


class StatefulSet(Workload):
    """Asks for members with lasting names and their own claims. Each is removed before its successor is made."""

    has_named_pods = True

    @property
    def starts_in_order(self) -> bool:
        return self.spec.get("podManagementPolicy") != "Parallel"

    def template(self, state: ClusterState, revision: str = CURRENT) -> TemplateInfo:
        template = super().template(state, revision)
        template.has_mounts |= bool(self._claim_templates())
        terms = [*template.terms.affinity, *template.terms.anti, *(spread.term for spread in spreads_of(template))]
        for key in (POD_NAME, POD_INDEX):
            if self.replicas() > 1 and any(r.key == key for term in terms for r in term.selector or ()):
                message = f"a selector reads {key}, which differs for each pod; that is not modelled"
                template.uncertainties += (Uncertainty(self.path, message, total=True),)
        return template

    def next_pod(self, state: ClusterState, template: TemplateInfo) -> PodInfo:
        """Returns the first member that is not running."""
        names = self._names(max(1, min(self.replicas(), MOST_REPLICAS)))
        absent = (name for name in names if not getattr(state.pods.stored((self.namespace, name)), "node", ""))
        return self._pods_named(template, [next(absent, names[0])])[0]

    def _with_own_labels(self, labels: dict[str, str], revision: str) -> dict[str, str]:
        first = self._names(1)[0]
        return {**labels, POD_NAME: first, POD_INDEX: first.rpartition("-")[2], "controller-revision-hash": revision}

    def _names(self, count: int) -> list[str]:
        start = self.number(("spec", "ordinals", "start"), 0)
        return [f"{self.name}-{i}" for i in range(start, start + count)]

    def _claim_templates(self) -> list[Mount]:
        """Returns a mount for each claim template, named after its volume. The member's name is added later."""
        at = (*self.path[:-2], "volumeClaimTemplates")
        return [
            Mount(CLAIM, text(dig(written, "metadata", "name")), (*at, i), {}, mapping(written))
            for i, written in enumerate(sequence(value_at(self.obj, at)))
        ]

    def _pods_named(self, template: TemplateInfo, names: list[str]) -> list[PodInfo]:
        """Returns the members of these names. A claim template replaces the pod's own volume of the same name."""
        claims = {mount.name: mount for mount in self._claim_templates()}
        volumes = [
            None if text(dig(volume, "name")) in claims else volume for volume in sequence(template.spec.get("volumes"))
        ]
        shared = mounts_of(volumes, template.path)

        def own(pod: str) -> list[Mount]:
            return [mount._replace(name=self._claim_name(mount.name, pod)) for mount in claims.values()]

        return [PodInfo(name, template, (*own(name), *shared)) for name in names]

    def _claim_name(self, claim: str, pod: str) -> str:
        return f"{claim}-{pod}"
