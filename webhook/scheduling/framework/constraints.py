"""Defines the extension point at which a filter says why nodes fail, and what might make them pass."""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from enum import IntEnum
from typing import Any, ClassVar, NamedTuple

from webhook.model.paths import Obj, Path, value_at
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.framework.edits import Edit
from webhook.scheduling.framework.filters import Filter
from webhook.scheduling.framework.handle import Handle
from webhook.scheduling.state.nodes import NodeSet
from webhook.scheduling.state.pods import PodInfo


class Stage(IntEnum):
    """Orders constraints in a report, with the most lasting first. Within a stage they follow the profile.

    A baseline records the path of a workload's first reason, so this order must hold. It is not upstream's.
    """

    NODE = 0
    VOLUMES = 1
    ROOM = 2
    ROOM_FOR_VOLUMES = 3
    OTHER_PODS = 4


OUT_OF_SERVICE = 1  # This position puts a cordon or the like after what says which nodes a pod is meant for.


class Case(NamedTuple):
    """Holds the workload for which an edit is sought."""

    manifest: Obj
    pods: Sequence[PodInfo]
    running: Sequence[PodInfo]  # its pods that have a node now
    start: Callable[[], Handle]  # a new cycle on the cluster as it is, before any of the pods is placed


@dataclass(eq=False)
class Constraint:
    """Holds one thing that a pod asks of a node, and the nodes that pass. A plugin has a subclass for each."""

    kind: ClassVar[str] = "other"
    stage: ClassVar[Stage] = Stage.OTHER_PODS
    beyond_nodes: ClassVar[bool] = False  # it fails on any node that could be added
    chooses_nodes: ClassVar[bool] = False  # like a selector, it says which nodes the pod is meant for

    cycle: Handle
    path: Path  # in the workload
    passes: NodeSet
    position: int = field(default=0, kw_only=True)  # within its stage
    message: str = field(default="", kw_only=True)

    @property
    def by_design(self) -> bool:
        """Says whether the constraint only keeps the pod off nodes that it was never meant for."""
        return False

    def describe(self, focus: NodeSet) -> list[str]:
        """Returns the message, and then any details. `focus` is the failing nodes that matter most."""
        return [self.message]

    def edits(self, case: Case) -> Iterable[Edit]:
        """Yields changes that might satisfy the constraint. None is offered until it has been tried."""
        return ()

    def blockers(self, nodes: NodeSet, movable: Callable[[PodInfo], bool]) -> Iterable[PodInfo]:
        """Returns the pods that would have to leave for one of these nodes to pass."""
        return ()

    @property
    def failing(self) -> str:
        nodes = self.cycle.state.nodes
        return nodes.listed(nodes.all & ~self.passes)

    def written(self, case: Case) -> Any:
        return value_at(case.manifest, self.path)


class Explains:
    """Lets a filter word its own reasons, uncertainties and notes."""

    def constraints(self, pod: PodInfo) -> Iterable[Constraint]:
        """Yields each reason for which a node can fail, made from the filter's own predicates."""
        raise NotImplementedError

    def uncertainties(self, pod: PodInfo) -> Iterable[Uncertainty]:
        return ()

    def doubt_of_failure(self, pod: PodInfo) -> Uncertainty | None:
        """For a pod that has no place, returns what could give it one and is missing from the snapshot."""
        return None

    def notes(self, pod: PodInfo) -> Iterable[str]:
        return ()


def constraints_of(plugin: Filter, pod: PodInfo) -> Iterable[Constraint]:
    if isinstance(plugin, Explains):
        return plugin.constraints(pod)
    passes = plugin.eligible() & plugin.pinned(pod) & plugin.mask(pod)
    passes &= plugin.where(lambda node: plugin.fits(pod, node))
    return [Constraint(plugin.cycle, plugin.template.path, passes, message=f"does not pass {plugin.name}")]
