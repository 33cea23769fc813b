"""What is asked, and the form of an answer."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from webhook.model.labels import HOSTNAME
from webhook.scheduling.simulate.baseline import Baseline
from webhook.scheduling.simulate.capacity.demand import Demands
from webhook.scheduling.simulate.scale_up.new_nodes import NewNode, copy_of
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeInfo, NodeSet

CONTROL_PLANE = ("node-role.kubernetes.io/control-plane", "node-role.kubernetes.io/master")


class CapacityQuestion(NamedTuple):
    baseline: Baseline
    sized: NodeSet
    models: Sequence[NewNode]  # the nodes that may be added, each any number of times
    model_of: Mapping[str, NewNode]  # for each sized node, the model that it is like; empty if they are all retired
    demands: Demands
    survives_zone: bool

    @property
    def state(self) -> ClusterState:
        return self.baseline.state

    @property
    def retires(self) -> bool:
        """Whether the models replace the sized nodes."""
        return not self.model_of

    @classmethod
    def of(
        cls, state: ClusterState, sized: NodeSet, replacements: Sequence[NewNode], demands: Demands, survives_zone: bool
    ) -> "CapacityQuestion":
        model_of = {} if replacements else _models_like(state, sized)
        models = replacements or list({id(model): model for model in model_of.values()}.values())
        models = [model for model in models if replacements or not is_control_plane(model.labels)]
        return cls(Baseline(state), sized, models, model_of, demands, survives_zone)


class Plan(NamedTuple):
    add: tuple[NewNode, ...] = ()
    remove: tuple[str, ...] = ()  # in the order of their drains
    # To find how many nodes could hold it all, pods are deleted and no budget is asked.
    is_forced: bool = False

    def without(self, names: "set[str] | Mapping[str, object]") -> "Plan":
        return self._replace(remove=tuple(name for name in self.remove if name not in names))


def is_control_plane(labels: Mapping[str, str]) -> bool:
    return any(key in labels for key in CONTROL_PLANE)


def _models_like(state: ClusterState, sized: NodeSet) -> dict[str, NewNode]:
    """Nodes that differ only in their own names and ids, or by a little memory, share the first of them as a model."""
    nodes, models = state.nodes, dict[object, NewNode]()
    ids = {key for key in nodes.labels if nodes.with_key(key).bit_count() > 3 and nodes.has_one_node_each(key)}
    ids = ids - {nodes.zone_key} | {HOSTNAME}

    def model_of(node: NodeInfo) -> NewNode:
        new = copy_of(nodes, node)
        labels = frozenset((key, None if key in ids else value) for key, value in new.labels.items())
        size = frozenset((resource, f"{amount:.1e}") for resource, amount in new.allocatable.items())
        return models.setdefault((labels, tuple(new.taints), size), new)

    return {name: model_of(nodes.by_name[name]) for name in nodes.names(sized)}
