"""Why a pod has no place: each constraint that removes nodes, and how many."""

from typing import NamedTuple

from webhook.model.paths import Path, printable
from webhook.scheduling.board import Board
from webhook.scheduling.claims import Member
from webhook.scheduling.messages import words_for
from webhook.scheduling.nodes import Mask
from webhook.scheduling.pod import Check, intersection


class Reason(NamedTuple):
    kind: str
    path: Path
    message: str
    removes: Mask = 0
    details: tuple[str, ...] = ()
    only: Mask = 0  # the nodes that nothing else removes
    check: Check | None = None


def reasons_for(board: Board, member: Member) -> list[Reason]:
    """First a claim that is missing, then the one that removes the last nodes."""
    nodes = board.scene.nodes
    everything = nodes.all
    checks = board.checks(member)
    for check in checks:
        if check.kind == "daemon":  # the other nodes are no concern of this pod
            everything = check.passes
    checks = [check for check in checks if everything & ~check.passes]
    reasons, left = [], everything
    for check in checks:
        board.scene.tick()
        removes = nodes.all & ~check.passes
        if everything != nodes.all:
            removes &= board.pod.mask
        only = intersection([other for other in checks if other is not check], removes & everything)
        message, *details = words_for(board, member, check, only or removes & left or removes)
        reason = Reason(
            check.kind, check.path, printable(message), removes, tuple(map(printable, details)), only, check
        )
        last = bool(left) and not left & check.passes
        reasons.append((0 if check.kind == "claim" else 1 if last else 2, reason))
        left &= check.passes
    return [reason for _, reason in sorted(reasons, key=lambda entry: (entry[0], -entry[1].only.bit_count()))]
