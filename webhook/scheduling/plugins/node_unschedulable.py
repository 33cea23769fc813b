"""Models NodeUnschedulable (nodeunschedulable/node_unschedulable.go)."""

from collections.abc import Iterator

from webhook.scheduling.framework.constraints import OUT_OF_SERVICE, Case, Constraint, Explains, Stage
from webhook.scheduling.framework.edits import Cost, Edit
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.framework.proofs import (
    TemplateFilter,
)
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import UNSCHEDULABLE, NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo


class NodeUnschedulable(TemplateFilter, Explains, NewNodes):
    """The node must not be cordoned, unless the pod tolerates that."""

    @classmethod
    def applies(cls, state: ClusterState, template: TemplateInfo) -> bool:
        return bool(state.nodes.cordoned) and not template.tolerates(UNSCHEDULABLE)

    def eligible(self) -> NodeSet:
        return self.nodes.all & ~self.nodes.cordoned

    def constraints(self, pod: PodInfo) -> Iterator[Constraint]:
        yield _Cordon(self.cycle, (*self.template.path, "tolerations"), self.eligible(), position=OUT_OF_SERVICE)


class _Cordon(Constraint):
    kind, stage = "cordon", Stage.NODE

    def describe(self, focus: NodeSet) -> list[str]:
        return [f"cordoned: {self.failing}"]

    def edits(self, case: Case) -> Iterator[Edit]:
        nodes = self.cycle.state.nodes
        wanted = nodes.cordoned & self.cycle.template.meant_nodes(nodes)
        if wanted:
            says = f"uncordon {nodes.listed(wanted, 5)}, if the work there is over"
            yield Edit(Cost.SETTING, says, apply=lambda state: state.uncordon(wanted), only_after_the_fact=True)
