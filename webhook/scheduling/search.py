"""Depth first through every order of placement, trying only one of any nodes or members that are alike."""

from collections import Counter
from collections.abc import Hashable, Sequence

from webhook.scheduling.board import Board
from webhook.scheduling.ceiling import Caps, Ceiling
from webhook.scheduling.claims import Member
from webhook.scheduling.nodes import Host, Mask

# About a step for each node or member looked at: a count, not a time, so that a verdict is the same on every machine.
STEPS = 200_000
_DEPTH = 400

Choices = list[tuple[Member, Host]]


class Search:
    def __init__(self, board: Board, members: Sequence[Member], caps: Caps, ordered: bool, steps: int) -> None:
        self._board, self._members, self._caps, self._ordered, self._steps = board, members, caps, ordered, steps
        shapes: dict[Hashable, int] = {}
        self._shapes = {member: shapes.setdefault(member.shape(), len(shapes)) for member in members}
        supplies = {claim.supply for member in members for claim in member.unbound}
        self._tangled = any(supply.tangled for supply in supplies)
        limited = any(disk.driver in board.scene.index.limits for member in members for disk, _ in member.disks)
        # Then what a node can take depends on who is there, and `caps` does not say it all.
        self._personal = any(supply.by_mask for supply in supplies) or (limited and not _uniform(members))
        self._classes: dict[Host, int] = {}
        self._path: Choices = []
        self._best: Choices = []
        self._seen: set[Hashable] = set()

    def improve(self, best: Choices, cell: Mask, bound: int) -> tuple[Choices, bool]:
        """The best placement known, and whether this cell has no better one."""
        self._best, self._seen = best, set()
        if len(best) >= bound or (self._ordered and self._hopeless(list(self._members), cell)):
            return best, True
        if bound > _DEPTH or self._steps <= 0:
            return best, False
        self._classes = self._classes or self._classify()
        self._descend(list(self._members), cell, bound)
        return self._best, len(self._best) >= bound or (self._steps > 0 and not self._tangled)

    def _classify(self) -> dict[Host, int]:
        board, masks = self._board, {member.mask for member in self._members}
        keys = [*board.own_keys, *(tally.key for tally in board.attracts), *(skew.key for skew in board.skews)]
        classes: dict[Hashable, int] = {}

        def domain(host: Host, key: str) -> str | bool | None:
            value = host.labels.get(key)
            return True if value is not None and board.scene.nodes.labels[key][value] == host.bit else value

        def mark(host: Host) -> Hashable:
            if self._personal:
                return host
            counts = tuple(skew.counts.get(host.labels[skew.key], 0) for skew in board.skews)
            reached = tuple(bool(mask & host.bit) for mask in masks)
            return self._caps[host], tuple(domain(host, key) for key in keys), counts, reached

        return {host: classes.setdefault(mark(host), len(classes)) for host in self._caps}

    def _hopeless(self, waiting: list[Member], cell: Mask) -> bool:
        """Whether no way on from here can beat the best."""
        needed = len(self._best) + 1 - len(self._path)
        rest = waiting[:needed] if self._ordered else waiting
        self._steps -= len(self._caps) * (1 + len(self._board.skews)) + len(rest)
        return len(rest) < needed or Ceiling(self._board, rest).within(cell) < needed

    def _descend(self, waiting: list[Member], cell: Mask, bound: int) -> None:
        board, path, shapes = self._board, self._path, self._shapes
        board.scene.tick()
        if len(path) > len(self._best):
            self._best = list(path)
        loads = Counter(host for _, host in path)
        state = (
            frozenset(Counter((self._classes[host], count) for host, count in loads.items()).items()),
            tuple(sorted(map(shapes.__getitem__, waiting))),
            frozenset(Counter((shapes[member], host) for member, host in path).items()) if self._personal else None,
        )
        self._steps -= 5 + len(self._members) // 4
        if state in self._seen:
            return
        self._seen.add(state)
        if self._hopeless(waiting, cell):
            return
        for member in {shapes[one]: one for one in (waiting[:1] if self._ordered else reversed(waiting))}.values():
            tried = set()
            for host in sorted(board.scene.nodes.each(board.open(member) & cell), key=loads.__getitem__):
                self._steps -= 1
                if self._steps <= 0 or len(self._best) >= bound:
                    return
                mark = self._classes.get(host), loads[host]
                if host in self._classes and mark not in tried and board.room.admits(member, host):
                    tried.add(mark)
                    resident = board.place(member, host)
                    path.append((member, host))
                    self._descend([other for other in waiting if other is not member], cell, bound)
                    path.pop()
                    board.lift(resident)


def _uniform(members: Sequence[Member]) -> bool:
    """Whether each member attaches as many volumes of each driver as the others, and shares none."""
    disks = [disk for member in members for disk, _ in member.disks]
    drivers = {tuple(sorted(disk.driver for disk, _ in member.disks)) for member in members}
    return len(drivers) == 1 and len(set(disks)) == len(disks)
