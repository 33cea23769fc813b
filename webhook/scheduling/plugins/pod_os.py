"""The kubelet rejects a pod whose spec.os is not the node's (pkg/kubelet/lifecycle/predicate.go).

The scheduler does not look at spec.os, so a pod may be rejected several times before it gets a node that passes.
"""

from collections.abc import Iterator

from webhook.model.labels import OS
from webhook.model.paths import dig, text
from webhook.model.selectors import Requirement
from webhook.scheduling.framework.constraints import Case, Constraint, Explains, Stage
from webhook.scheduling.framework.edits import Cost, Edit
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.framework.proofs import TemplateFilter
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo


class PodOS(TemplateFilter, Explains, NewNodes):
    @classmethod
    def applies(cls, state: ClusterState, template: TemplateInfo) -> bool:
        return "os" in template.spec and bool(_name(template))

    def eligible(self) -> NodeSet:
        named = self.nodes.meeting(Requirement(OS, "In", (_name(self.template),)))
        return named | self.nodes.all & ~self.nodes.with_key(OS)

    def constraints(self, pod: PodInfo) -> Iterator[Constraint]:
        yield _OtherSystem(self.cycle, (*self.template.path, "os", "name"), self.eligible())


class _OtherSystem(Constraint):
    kind, stage = "operating-system", Stage.NODE

    @property
    def by_design(self) -> bool:
        return True

    def describe(self, focus: NodeSet) -> list[str]:
        return [f"it has os.name: {_name(self.cycle.template)}, so the kubelet rejects it on {self.failing}"]

    def edits(self, case: Case) -> Iterator[Edit]:
        template = self.cycle.template
        change = (*template.path, "nodeSelector", OS), _name(template)
        yield Edit(Cost.SETTING, f"add the nodeSelector {OS}: {_name(template)}", (change,))


def _name(template: TemplateInfo) -> str:
    return text(dig(template.spec, "os", "name"))
