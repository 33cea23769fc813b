"""Finds which unschedulable pods an event could help, as the scheduler's queueing hints do."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import UNSCHEDULABLE, NodeInfo, NodeSet
from webhook.scheduling.state.partners import is_partner
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.spreads import spreads_of
from webhook.scheduling.state.templates import TemplateInfo


class Hint(NamedTuple):
    """Records the nodes and templates that mattered when a template's pods last failed."""

    eligible: NodeSet
    related: set[TemplateInfo] | None


class Unschedulable:
    """Holds the templates whose pods have failed.

    Each `after_` method yields those to retry, and may yield too many.
    """

    def __init__(self) -> None:
        self.hints: dict[TemplateInfo, Hint] = {}
        # Templates that any pod might help are filed under None.
        self._by_related: dict[TemplateInfo | None, dict[TemplateInfo, None]] = {}
        self._wanted: NodeSet = 0  # the nodes that any of them is eligible for
        self._wanted_though_cordoned: NodeSet = 0

    def add(self, cycle: CycleState) -> None:
        template, related = cycle.template, cycle.related()
        self.hints[template] = Hint(cycle.eligible, related)
        self._wanted |= cycle.eligible
        if template.tolerates(UNSCHEDULABLE):
            self._wanted_though_cordoned |= cycle.eligible
        for other in [None] if related is None else related:
            self._by_related.setdefault(other, {})[template] = None

    def remove(self, template: TemplateInfo) -> None:
        if (hint := self.hints.pop(template, None)) is not None:
            for other in [None] if hint.related is None else hint.related:
                del self._by_related[other][template]

    def after_move(self, template: TemplateInfo) -> Iterable[TemplateInfo]:
        """Returns the templates to retry after a pod of this one has come to a node, left one or begun to terminate."""
        return [*self._by_related.get(template, ()), *self._by_related.get(None, ())] if self._by_related else ()

    def after_first_of(self, state: ClusterState, new: TemplateInfo) -> Iterator[TemplateInfo]:
        """Yields the templates to retry after the first pod of a new template has come.

        Only affinity and spread gain.
        """
        for template in self.hints:
            spreads = template.parsed(spreads_of) if template.hard_spreads else ()
            if is_partner(state, template, new) or any(state.selects(spread.term, new) for spread in spreads):
                yield template

    def after_leaving(self, state: ClusterState, pod: PodInfo, node: NodeInfo) -> Iterator[TemplateInfo]:
        """Yields the templates to retry after a pod has freed its room on a node, and its claims."""
        wanted = self._wanted_though_cordoned if node.bit & state.nodes.cordoned else self._wanted
        if node.bit & wanted:
            for template, hint in self.hints.items():
                if node.bit & hint.eligible and (state.can_preempt(template) or has_room(state, template, node)):
                    yield template
        for claim in pod.claims() if pod.mounts else ():
            yield from (other.template for other in state.pods.using(claim) if other.template in self.hints)

    def after_tainting(self) -> Iterator[TemplateInfo]:
        """Yields the templates whose spread honours taints, since it no longer counts a tainted node or its pods."""
        for template in self.hints:
            if template.hard_spreads and any(spread.honors_taints for spread in template.parsed(spreads_of)):
                yield template


def has_room(state: ClusterState, template: TemplateInfo, node: NodeInfo) -> bool:
    return all(state.free(node, resource) >= amount for resource, amount in template.requests.items())
