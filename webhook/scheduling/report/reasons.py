"""Explains why a pod has no place, by each constraint that removes nodes."""

from collections.abc import Iterable
from typing import NamedTuple

from webhook.model.paths import Path, printable
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.framework.constraints import Constraint
from webhook.scheduling.framework.cycle import CycleState
from webhook.scheduling.state.nodes import NodeSet
from webhook.scheduling.state.pods import PodInfo


class Reason(NamedTuple):
    """Describes one thing in a pod's way, in words that are safe to print."""

    kind: str
    path: Path
    message: str
    removes: NodeSet = 0
    details: tuple[str, ...] = ()
    only: NodeSet = 0  # the nodes that nothing else removes
    constraint: Constraint | None = None
    aside: bool = False  # it only removes nodes that the pod was never meant for
    is_recorded: bool = False  # A baseline records this reason's path, though another reason is shown first.


def uncertain(uncertainties: Iterable[Uncertainty]) -> list[Reason]:
    return [Reason("uncertainty", doubt.path, printable(doubt.message)) for doubt in uncertainties]


def as_values(reasons: Iterable[Reason]) -> list[Reason]:
    """Returns the reasons without their constraints, each of which would keep a fork of the state alive."""
    return [reason._replace(constraint=None) for reason in reasons]


def reasons_for(cycle: CycleState, pod: PodInfo) -> list[Reason]:
    """Returns why a pod has no place. What no node could mend comes first, and then what removes the last nodes."""
    nodes = cycle.state.nodes
    wanted = nodes.named(pod.only_node) if pod.only_node else nodes.all  # a DaemonSet's pod wants one node
    constraints = [constraint for constraint in cycle.constraints(pod) if wanted & ~constraint.passes]
    if not constraints:
        return []
    ranked, left, meant = [], wanted, cycle.template.meant_nodes(nodes) & wanted
    for constraint in constraints:
        cycle.state.tick()
        removes = (nodes.all if wanted == nodes.all else cycle.eligible) & ~constraint.passes
        only = removes & wanted
        for other in constraints:
            if other is not constraint:
                only &= other.passes
        telling = only or removes & left or removes & meant & ~nodes.out_of_service or removes & meant or removes
        message, *details = map(printable, constraint.describe(telling))
        if source := cycle.template.source_of(constraint.path):
            message = printable(f"{message}; that is not in its manifest, and comes from {source}")
        if constraint.kind == "resource":
            details += map(printable, cycle.template.resizes)
        last = bool(left) and not left & constraint.passes
        rank = 0 if constraint.beyond_nodes else 1 if last else 2
        ranked.append(
            (rank, Reason(constraint.kind, constraint.path, message, removes, tuple(details), only, constraint))
        )
        left &= constraint.passes
    first, *rest = [reason for _, reason in sorted(ranked, key=lambda entry: (entry[0], -entry[1].only.bit_count()))]
    # Where the nodes that it is meant for fail for one cause alone, that cause decides.
    if first.constraint and first.constraint.chooses_nodes and rest and rest[0].only:
        first, rest = rest[0], [first._replace(is_recorded=True), *rest[1:]]
    # What keeps it off nodes that it was never meant for is set aside, unless that is all that is wrong with some.
    by_design = [reason.constraint is not None and reason.constraint.by_design for reason in rest]
    rest = [
        reason._replace(aside=flag and bool(meant or not reason.only))
        for reason, flag in zip(rest, by_design, strict=True)
    ]
    return [first, *sorted(rest, key=lambda reason: reason.aside)]
