"""A ReadWriteOnce disk is attached to one node at a time (pkg/controller/volume/attachdetach).

This is not in the scheduler's profile: the scheduler lets the pods part, and the second then waits for ever with a
Multi-Attach error. It is added to a cycle to ask whether pods could run, and not just be scheduled.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial

from webhook.model.paths import show
from webhook.scheduling.framework.constraints import Constraint, Explains, Stage
from webhook.scheduling.framework.handle import Handle
from webhook.scheduling.framework.new_nodes import NewNodes
from webhook.scheduling.framework.proofs import (
    TemplateFilter,
)
from webhook.scheduling.framework.wording import pods_in_words
from webhook.scheduling.state.claims import ClaimUse
from webhook.scheduling.state.nodes import NodeSet
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.single_node_disks import attached_to, single_node_disks, users_of


class AttachDetach(TemplateFilter, Explains, NewNodes):
    """Passes only the node where a ReadWriteOnce disk is in use, if it is in use anywhere."""

    def __init__(self, cycle: Handle) -> None:
        super().__init__(cycle)
        self._disks = cache(partial(single_node_disks, self.state))
        self._shared: list[ClaimUse] = []

    def mask(self, pod: PodInfo) -> NodeSet:
        self._shared = self._disks(pod)
        nodes = self.nodes.all
        for use in self._shared:
            nodes &= attached_to(self.state, use) or self.nodes.all
        return nodes

    def partitions(self, nodes: NodeSet) -> list[NodeSet] | None:
        return [node.bit for node in self.nodes.each(nodes)] if self._shared else None

    def related(self) -> None:
        return None

    def constraints(self, pod: PodInfo) -> Iterator[Constraint]:
        for use in self._disks(pod):
            yield _Attached(self.cycle, use.path, attached_to(self.state, use) or self.nodes.all, use)


@dataclass(eq=False)
class _Attached(Constraint):
    kind, stage = "multi-attach", Stage.VOLUMES
    use: ClaimUse

    def describe(self, focus: NodeSet) -> list[str]:
        users = pods_in_words(users_of(self.cycle.state, self.use), self.cycle)
        return [f"claim {show(self.use.key[1])} is ReadWriteOnce, so its disk is attached only beside {users}"]
