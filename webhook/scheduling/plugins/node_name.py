"""Models NodeName (nodename/node_name.go). The scheduler never sees such a pod, so this is the kubelet's check."""

from collections.abc import Iterator

from webhook.model.paths import show
from webhook.scheduling.framework.constraints import Case, Constraint, Explains, Stage
from webhook.scheduling.framework.edits import REMOVE, Cost, Edit
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.framework.proofs import (
    TemplateFilter,
)
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo


class NodeName(TemplateFilter, Explains, NewNodes):
    """The node must be the one that the pod names."""

    @classmethod
    def applies(cls, state: ClusterState, template: TemplateInfo) -> bool:
        return bool(template.spec.get("nodeName"))

    def eligible(self) -> NodeSet:
        return self.nodes.named(self.template.node_name)

    def constraints(self, pod: PodInfo) -> Iterator[Constraint]:
        yield _Named(self.cycle, (*self.template.path, "nodeName"), self.eligible())


class _Named(Constraint):
    kind, stage = "node-name", Stage.NODE

    def describe(self, focus: NodeSet) -> list[str]:
        name = show(self.cycle.template.node_name)
        return [f"the pod is tied to node {name}" if self.passes else f"no node is named {name}"]

    def edits(self, case: Case) -> Iterator[Edit]:
        yield Edit(Cost.DROP, "remove nodeName, and let the scheduler choose", ((self.path, REMOVE),))
