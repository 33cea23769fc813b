"""Whether a rolling update can finish, played out as the controller plays it."""

import re
from typing import Any, NamedTuple

from webhook.model.paths import Path, dig, show
from webhook.scheduling import pools
from webhook.scheduling.board import Board
from webhook.scheduling.claims import Claims, Member
from webhook.scheduling.faults import Refused
from webhook.scheduling.packing import Taste, greedy, pack
from webhook.scheduling.pod import Pod
from webhook.scheduling.residents import Resident
from webhook.scheduling.scene import Scene
from webhook.scheduling.verdict import Outcome
from webhook.scheduling.workload import TEMPLATE_HASH, Workload

_PERCENT = re.compile(r"[0-9]{1,9}%").fullmatch
_VICTIMS_TRIED = 50


class Limits(NamedTuple):
    path: Path  # of the strategy
    surge: int
    unavailable: int
    written: tuple[Any, Any]


class Deadlock(NamedTuple):
    limits: Limits
    board: Board  # as the update sticks
    member: Member  # the new pod that has no place
    updated: int


def limits_of(workload: Workload, replicas: int) -> Limits | None:
    """None where old pods go before new ones come. maxSurge rounds up, and a Deployment's maxUnavailable down."""
    if workload.kind not in ("Deployment", "DaemonSet"):
        return None
    daemon = workload.kind == "DaemonSet"
    path = ("spec", "updateStrategy" if daemon else "strategy")
    if dig(workload.obj, *path, "type") not in (None, "", "RollingUpdate"):
        return None
    written, counts = [], []
    for field, default in zip(("maxSurge", "maxUnavailable"), (0, 1) if daemon else ("25%", "25%"), strict=True):
        value = dig(workload.obj, *path, "rollingUpdate", field)
        written.append(default if value is None else value)
        counts.append(_scaled(written[-1], replicas, daemon or field == "maxSurge", (*path, "rollingUpdate", field)))
    surge, unavailable = counts
    if daemon and not surge:
        return None
    return Limits(path, surge, unavailable if surge or unavailable else 1, (written[0], written[1]))


def _scaled(value: Any, replicas: int, up: bool, path: Path) -> int:
    if type(value) is int and value >= 0:
        return value
    if not isinstance(value, str) or not _PERCENT(value):
        raise Refused(path, f"must be a whole number or a percentage, not {show(value)}")
    return (int(value[:-1]) * replicas + (99 if up else 0)) // 100


def deadlock(scene: Scene, workload: Workload, outcome: Outcome) -> Deadlock | None:
    """For replicas that fit: the update from the pods that run now, and then the one after it."""
    limits = limits_of(workload, len(outcome.members))
    if limits is None or not outcome.members:
        return None
    running = [resident for resident in outcome.own if not resident.leaving and not resident.planned]
    complete = len(running) == len(outcome.members)
    found = _update(scene, workload, outcome, limits, running) if complete else None
    if found is None and not (complete and _alike(outcome.pod, running)):
        found = _update(scene, workload, outcome, limits, [resident for _, resident in outcome.now.placed])
        if found and not running and _avoidable(scene, outcome):
            return None
    return None if found is None or pools.helpers(found.board, [found.member]) else found


def _alike(pod: Pod, old: list[Resident]) -> bool:
    """Whether each old pod that goes makes the very room that a new one needs."""
    terms = [*pod.terms.affinity, *pod.terms.anti, *(spread.term for spread in pod.spreads)]
    if any(r.key == TEMPLATE_HASH for term in terms for r in term.selector or ()):
        return False
    return all(r.load == pod.load and r.terms[:2] == pod.terms[:2] and r.host.bit & pod.mask for r in old)


def _update(scene: Scene, workload: Workload, outcome: Outcome, limits: Limits, old: list[Resident]) -> Deadlock | None:
    pod = workload.pod(scene, "next")
    board = Board(scene, pod, outcome.own)
    waiting = workload.members(scene, pod, "-next") if pod.mounts else outcome.members
    shared = {claim.key for member in waiting for claim in member.unbound}
    board.room.bind({key: held for key, held in outcome.now.board.room.bound.items() if key in shared})
    for resident in old:  # a pod's own claims go with it, and those that the replicas share stay
        bindings = outcome.now.board.bindings.get(resident, {})
        board.bindings[resident] = {key: held for key, held in bindings.items() if key not in shared}
        board.enter(resident)
    if pod.daemon:  # on each node the new pod starts beside the old one
        stuck = (member for member in waiting if not _has_place(board, member))
        return next((Deadlock(limits, board, member, 0) for member in stuck), None)
    if _alike(pod, old) and (limits.unavailable or _has_place(board, waiting[0])):
        return None
    return _roll(board, list(old), waiting, limits)


def _roll(board: Board, old: list[Resident], waiting: list[Member], limits: Limits) -> Deadlock | None:
    replicas, updated = len(waiting), 0
    while waiting:
        before = len(old), updated
        # The controller first removes pods that share a node with more of the Deployment's.
        old.sort(key=lambda resident: len(board.room.added[resident.host]))
        ranks = {resident: len(board.room.added[resident.host]) for resident in old}
        while old and len(old) + updated > replicas - limits.unavailable:
            _retire(board, old, ranks, waiting[0])
        created = waiting[: replicas + limits.surge - len(old) - updated]
        placed = len(greedy(board, created, Taste(), board.scene.nodes.all))
        waiting, updated = waiting[placed:], updated + placed
        if (len(old), updated) == before:
            # With no old pod left, it is the order of placement that failed, and the replicas are known to fit.
            return Deadlock(limits, board, waiting[0], updated) if old else None
    return None


def _retire(board: Board, old: list[Resident], ranks: dict[Resident, int], member: Member) -> None:
    """Among equals the controller goes by age, so assume the luckiest choice: a deadlock must hold even then."""
    for resident in reversed(old[-_VICTIMS_TRIED:]):
        if ranks[resident] == ranks[old[-1]]:
            board.lift(resident)
            if _has_place(board, member):
                old.remove(resident)
                return
            board.enter(resident)
    board.lift(old.pop())


def _has_place(board: Board, member: Member) -> bool:
    board.scene.tick()
    mask, nodes = board.open(member), board.scene.nodes
    while mask:
        host = nodes.first(mask)
        if board.room.admits(member, host):
            return True
        mask ^= host.bit
    return False


def _avoidable(scene: Scene, outcome: Outcome) -> bool:
    """Whether the replicas could have been placed so as to leave room for one more."""
    board = outcome.now.board
    if outcome.pod.daemon or not (len(board.own_keys) + len(board.skews) > 1 or board.attracts_own):
        return False
    for key in board.own_keys:  # the usual case: no placement makes more domains
        domains = scene.nodes.labels.get(key, {}).values()
        everywhere = not outcome.pod.mask & ~scene.nodes.with_key(key)
        if everywhere and sum(bool(mask & outcome.pod.mask) for mask in domains) <= len(outcome.members):
            return False
    more = Claims(scene, outcome.pod).member("one-more", {})
    return not pack(Board(scene, outcome.pod, outcome.own), [*outcome.members, more], Taste()).left
