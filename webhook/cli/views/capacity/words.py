"""What every format of `berth capacity` says in the same words."""

import shlex
from collections.abc import Sequence
from typing import NamedTuple

from webhook.model.amounts import format_amount
from webhook.model.paths import count
from webhook.scheduling.report.capacity.report import ADD, REMOVE, STAY, CapacityReport
from webhook.scheduling.simulate.work import Certainty
from webhook.scheduling.state.nodes import UNLIMITED

_ALWAYS = ("cpu", "memory", "pods")
_GIB = 1000 << 30


class Total(NamedTuple):
    requested: int
    allocatable: int


def purposes(files: Sequence[str], peak: bool, survives_zone: bool) -> list[str]:
    """Returns what the nodes are sized for, beside the pods that exist."""
    asked = {"for the manifests": files, "for the peak": peak, "to survive the loss of any zone": survives_zone}
    return list(filter(asked.get, asked))


def headline(report: CapacityReport, asked: Sequence[str]) -> str:
    *first, last = ["", *["for the pods that are Pending"] * report.adds_for_pending, *asked]
    purpose = f" {', '.join(first[1:])}{' and ' * bool(first[1:])}{last}".rstrip()
    sized, going, new = report.nodes_to(REMOVE, STAY), len(report.remove), report.nodes_to(ADD)
    if report.retires:
        said = f"{count(new, 'new node')} can replace {_of(going, sized)}"
        purpose = purpose and f", with room{purpose}"
    elif new:
        said = f"Add {count(new, 'node')} to the {sized:,}{purpose}"
        said, purpose = said + (f", and then {going:,} can go" if going else ""), ""
    else:
        said = f"{_of(going, sized)} can go" if going else f"Keep {_of(sized, sized)}, and add none"
        purpose = purpose and f", with room{purpose}"
    unplaced = f", but no number of such nodes would hold {count(len(report.unplaced), 'workload')}" * bool(
        report.unplaced
    )
    return f"{said[0].upper()}{said[1:]}{purpose}{unplaced}."


def _of(some: int, total: int) -> str:
    if some == total:
        return f"all {total:,} nodes" if total > 1 else "the node"
    return f"{f'{some:,}' if some else 'none'} of the {count(total, 'node')}"


def how_sure(report: CapacityReport) -> str:
    kind = "new node" if report.retires else "node"
    if report.needed == report.at_least:
        bound = f"No plan could do with fewer than {count(report.needed, kind)}."
    else:
        bound = f"This plan has {count(report.needed, kind)}, and none could have fewer than {report.at_least:,}."
    sure = {
        Certainty.PROVEN: "It is proven to hold, whatever order Kubernetes chooses.",
        Certainty.SAMPLED: f"It is sampled: it held in each of {count(report.orders_tried + 1, 'order')} of events.",
        Certainty.UNEXAMINED: "It is unexamined: it is likely to hold, and no more can be said.",
    }
    return f"{bound} {sure[report.certainty]}"


def totals(report: CapacityReport) -> dict[str, tuple[Total, Total]]:
    """Returns each resource that is asked for, before and after, on the sized and the new nodes."""
    asked = {resource for node in report.nodes for resource in (*node.before, *node.after)}
    old, new = ([node for node in report.nodes if node.action != absent] for absent in (ADD, REMOVE))
    found = {}
    for resource in (*_ALWAYS, *sorted(asked.difference(_ALWAYS))):
        before, after = (
            Total(
                sum(getattr(node, when).get(resource, 0) for node in nodes),
                sum(node.allocatable.get(resource, 0) for node in nodes),
            )
            for when, nodes in (("before", old), ("after", new))
        )
        if max(before.allocatable, after.allocatable) < UNLIMITED:
            found[resource] = before, after
    return found


def share(resource: str, total: Total) -> str:
    used, room = (rounded(resource, amount) for amount in total)
    return f"{used} of {room} ({total.requested / total.allocatable:.0%})" if total.allocatable else "none"


def rounded(resource: str, amount: int) -> str:
    if resource == "cpu":
        return f"{amount / 1000:,.1f}".removesuffix(".0")
    if resource == "pods":
        return f"{amount // 1000:,}"
    is_bytes = resource in ("memory", "ephemeral-storage")
    return f"{amount / _GIB:,.1f}".removesuffix(".0") + "Gi" if is_bytes else format_amount(resource, amount)


def about_commands(report: CapacityReport) -> str:
    return f"{'Once the new nodes are Ready, drain' if report.add else 'Drain'} these and then delete them:"


def commands(report: CapacityReport) -> list[str]:
    """kubectl cordons all of the nodes that it is given, and then drains them in that order."""
    flags = " --delete-emptydir-data" * report.deletes_empty_dirs
    names = shlex.join(report.remove)
    return [f"kubectl cordon {names}", f"kubectl drain --ignore-daemonsets{flags} {names}"] if report.remove else []
