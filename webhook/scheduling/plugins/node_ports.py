"""Models NodePorts (nodeports/node_ports.go)."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from webhook.model.paths import dotted
from webhook.scheduling.errors import Refused
from webhook.scheduling.framework.constraints import Case, Constraint, Explains, Stage
from webhook.scheduling.framework.edits import REMOVE, Cost, Edit
from webhook.scheduling.framework.handle import Handle
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.framework.proofs import (
    Bounds,
    TemplateFilter,
)
from webhook.scheduling.framework.wording import pods_in_words
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.index import unreadable
from webhook.scheduling.state.nodes import NodeInfo, NodeSet, union
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.ports import Port, host_ports
from webhook.scheduling.state.templates import TemplateInfo


class NodePorts(TemplateFilter, Explains, NewNodes):
    """No pod on the node may hold one of the pod's host ports."""

    def __init__(self, cycle: Handle) -> None:
        super().__init__(cycle)
        self._ports = _filtered_ports(self.state, self.template)
        self.one_per_node = bool(self._ports)

    @classmethod
    def applies(cls, state: ClusterState, template: TemplateInfo) -> bool:
        return bool(template.parsed(host_ports))

    def fits(self, pod: PodInfo, node: NodeInfo) -> bool:
        others = self.state.pods.on(node.name)
        return not any(self._holds(other.template, port) for other in others for port in self._ports)

    def ruled_out(self, pod: PodInfo) -> NodeSet:
        return union(self._nodes_of(self._holders(port)) for port in self._ports)

    def bounds(self, pods: Sequence[PodInfo]) -> Bounds:
        if not self._ports:
            return Bounds()
        taken = self.ruled_out(pods[0])
        return Bounds(per_node=lambda nodes: [0 if node.bit & taken else 1 for node in nodes])

    def constraints(self, pod: PodInfo) -> Iterator[Constraint]:
        for port in self._ports:
            holders = self._holders(port)
            passes = self.nodes.all & ~self._nodes_of(holders)
            yield _HostPort(self.cycle, (*self.template.path, *port.path), passes, port, holders)

    def notes(self, pod: PodInfo) -> Iterator[str]:
        if self._ports != self.template.parsed(host_ports):
            version = self.state.features.modelled
            yield f"The scheduler of Kubernetes {version} overlooks a sidecar's hostPort, so two pods may clash."

    def _holders(self, port: Port) -> list[PodInfo]:
        self.state.tick()
        templates = [template for template in self.state.pods.templates() if self._holds(template, port)]
        return self.state.on_nodes(pod for template in templates for pod in self.state.pods.of(template))

    def _nodes_of(self, pods: list[PodInfo]) -> NodeSet:
        return union(self.nodes.named(pod.node) for pod in pods)

    def _holds(self, template: TemplateInfo, port: Port) -> bool:
        try:
            return any(map(port.clashes, _filtered_ports(self.state, template)))
        except Refused as fault:
            pod = next(iter(self.state.pods.of(template)))
            raise unreadable("Pod", pod.key, f"{dotted(fault.path)}: {fault.message}") from None


def _filtered_ports(state: ClusterState, template: TemplateInfo) -> list[Port]:
    ports = template.parsed(host_ports)
    if not ports or state.features.filters_sidecar_ports:
        return ports
    return [port for port in ports if port.path[0] == "containers"]


@dataclass(eq=False)
class _HostPort(Constraint):
    kind, stage = "host-port", Stage.ROOM
    port: Port
    holders: list[PodInfo]

    def describe(self, focus: NodeSet) -> list[str]:
        holders = pods_in_words(self._on(focus), self.cycle)
        return [f"host port {self.port.number}/{self.port.protocol} is taken by {holders}"]

    def edits(self, case: Case) -> Iterator[Edit]:
        if self.path[-1] == "hostPort":
            yield Edit(Cost.DROP, f"remove hostPort {self.port.number}, and use a Service", ((self.path, REMOVE),))

    def blockers(self, nodes: NodeSet, movable: Callable[[PodInfo], bool]) -> list[PodInfo]:
        return self._on(nodes & -nodes)

    def _on(self, nodes: NodeSet) -> list[PodInfo]:
        return [pod for pod in self.holders if self.cycle.state.nodes.named(pod.node) & nodes]
