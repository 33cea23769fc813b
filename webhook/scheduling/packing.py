"""Place a workload's replicas: first as the scheduler would, then by search, and say how many are proven not to fit."""

from collections import Counter
from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from webhook.scheduling.board import Board
from webhook.scheduling.ceiling import Ceiling
from webhook.scheduling.claims import Member
from webhook.scheduling.nodes import Host, Mask, union
from webhook.scheduling.residents import Resident
from webhook.scheduling.scores import rank

_SEARCH_STEPS = 150_000  # nodes looked at; a count, not a time, so that a verdict is the same on every machine
_SEARCH_DEPTH = 300
_LOAD_BANDS = 20

Placed = list[tuple[Member, Resident]]


class Packing(NamedTuple):
    board: Board  # with the replicas on it
    placed: Placed
    left: list[Member]
    ceiling: int  # no more than this many fit
    lucky: bool = False  # only a search found this placement, so the scheduler may miss it

    @property
    def proven_short(self) -> bool:
        return self.ceiling < len(self.placed) + len(self.left)


class Taste(NamedTuple):
    """Which of the nodes that pass to take."""

    homes: Mapping[str, Host] = {}  # where each member runs now
    realistic: bool = False  # follow the scores and the load, since later workloads must live with the choice


def pack(board: Board, members: Sequence[Member], taste: Taste, *, ordered: bool = False) -> Packing:
    """With `ordered`, no member is placed until all before it are."""
    everywhere = board.scene.nodes.all
    placed = greedy(board, members, taste, everywhere, ordered=ordered)
    most = len(members) if placed else 0  # with no first step there is no other way
    lucky = False
    if 0 < len(placed) < len(members):
        first, best = len(placed), _undo(board, placed)
        ceiling = Ceiling(board, members)
        bounds = sorted(((ceiling.within(cell), cell) for cell in _cells(board)), key=lambda entry: -entry[0])
        search, most = _Search(board, members, ceiling, ordered), first
        for bound, cell in bounds:
            if bound <= len(best):
                break
            if cell != everywhere:
                best = max(best, _undo(board, greedy(board, members, taste, cell, ordered=ordered)), key=len)
            best, exact = search.improve(best, cell, bound)
            most = max(most, len(best) if exact else bound)
        placed, lucky = [(member, board.place(member, host)) for member, host in best], len(best) > first
    done = {member for member, _ in placed}
    return Packing(board, placed, [member for member in members if member not in done], most, lucky)


def greedy(board: Board, members: Sequence[Member], taste: Taste, within: Mask, *, ordered: bool = False) -> Placed:
    chooser, placed = _Chooser(board, taste, within), []
    waiting = list(members) if ordered else sorted(members, key=lambda member: member.mask.bit_count())
    while waiting:
        stuck: list[Member] = []
        failed: set[Hashable] = set()
        for count, member in enumerate(waiting):
            if count % 32 == 0:
                board.scene.tick()
            if _shape(member) not in failed and (host := chooser.choose(member)):
                placed.append((member, board.place(member, host)))
                if board.skews:
                    failed.clear()
            elif ordered:
                return placed
            else:
                stuck.append(member)
                failed.add(_shape(member))
        # Under a spread constraint, one member's place can open a domain for another.
        waiting = stuck if len(stuck) < len(waiting) and board.skews else []
    return placed


def _shape(member: Member) -> Hashable:
    """Members of one shape can stand in for each other."""
    if not member.mounts:
        return member.mask
    claims = tuple((claim.supply, claim.size) for claim in member.unbound)
    return member.mask, claims, tuple(disk.driver for disk, _ in member.disks), tuple(key for key, _ in member.sole)


def _undo(board: Board, placed: Placed) -> list[tuple[Member, Host]]:
    for _, resident in reversed(placed):
        board.lift(resident)
    return [(member, resident.host) for member, resident in placed]


def _cells(board: Board) -> list[Mask]:
    """Replicas that are drawn to each other all end up beside the first, so each domain is a problem of its own."""
    nodes = board.scene.nodes
    if not board.awaits_first:
        return [nodes.all]
    cells: dict[tuple[str, ...], Mask] = {}
    for host in nodes.each(board.reach()):
        values = tuple(host.labels[tally.key] for tally in board.attracts)
        cells[values] = cells.get(values, 0) | host.bit
    return list(cells.values())


class _Chooser:
    """Roughly the scheduler's choice: the best score, then a node with no replica yet, then the least loaded."""

    def __init__(self, board: Board, taste: Taste, within: Mask) -> None:
        self._board, self._taste, self._within = board, taste, within
        self._full: dict[Hashable, Mask] = {}  # a node that has no room for a shape never gains any
        self._visited: Mask = 0
        self._orders: tuple[list[Mask], list[Mask]] | None = None

    def choose(self, member: Member) -> Host | None:
        board, shape = self._board, _shape(member)
        candidates = board.open(member) & self._within & ~self._full.get(shape, 0)
        home = self._taste.homes.get(member.name)
        if home and home.bit & candidates and board.room.admits(member, home):
            return home
        for count, host in enumerate(self._in_order(candidates), 1):
            if board.room.admits(member, host):
                self._visited |= host.bit
                return host
            self._full[shape] = self._full.get(shape, 0) | host.bit
            if count % 256 == 0:
                board.scene.tick()
        return None

    def _in_order(self, candidates: Mask) -> Iterator[Host]:
        nodes = self._board.scene.nodes
        plain = not self._taste.realistic or not candidates & (candidates - 1)
        tiers, bands = ([candidates], [candidates]) if plain else self._preferences()
        for tier in tiers:
            mask = candidates & tier
            for fresh in (True, False) if mask else ():
                part = mask & ~self._visited if fresh else mask & self._visited
                if not fresh:
                    self._visited &= ~mask
                for band in bands:
                    rest = part & band
                    while rest:
                        yield (host := nodes.first(rest))
                        rest ^= host.bit

    def _preferences(self) -> tuple[list[Mask], list[Mask]]:
        if self._orders is None:
            board, bands = self._board, [0] * (_LOAD_BANDS + 1)
            scores = rank(board.scene, board.pod, board.pod.mask, board.room.gone)
            for host, _, _ in scores:
                free = sum(board.room.free(host, r) / (host.capacity(r) or 1) for r in ("cpu", "memory")) / 2
                bands[round(_LOAD_BANDS * (1 - max(free, 0)))] |= host.bit
            tiers = [union(score.host.bit for score in same) for _, same in groupby(scores, lambda score: score.total)]
            self._orders = tiers, list(filter(None, bands))
        return self._orders


class _Search:
    """Depth first through every order of placement, trying only one of any nodes or members that are alike."""

    def __init__(self, board: Board, members: Sequence[Member], ceiling: Ceiling, ordered: bool) -> None:
        self._board, self._members, self._caps, self._ordered = board, members, ceiling.caps, ordered
        self._steps = _SEARCH_STEPS
        self._tangled = any(supply.tangled for supply in {c.supply for m in members for c in m.unbound})
        self._classes: dict[Host, int] = {}
        self._path: list[tuple[Member, Host]] = []
        self._best: list[tuple[Member, Host]] = []
        self._seen: set[Hashable] = set()

    def improve(
        self, best: list[tuple[Member, Host]], cell: Mask, bound: int
    ) -> tuple[list[tuple[Member, Host]], bool]:
        """The best placement known, and whether this cell has no better one."""
        if len(best) >= bound:
            return best, True
        if bound > _SEARCH_DEPTH or self._steps <= 0:
            return best, False
        self._classes = self._classes or self._classify()
        self._best, self._seen = best, set()
        self._descend(list(self._members), cell, bound)
        return self._best, len(self._best) >= bound or (self._steps > 0 and not self._tangled)

    def _classify(self) -> dict[Host, int]:
        board, masks = self._board, {member.mask for member in self._members}
        keys = [*board.own_keys, *(tally.key for tally in board.attracts), *(skew.key for skew in board.skews)]
        distinct = any(member.disks or member.unbound for member in self._members)
        classes: dict[Hashable, int] = {}

        def domain(host: Host, key: str) -> str | bool | None:
            value = host.labels.get(key)
            return True if value is not None and board.scene.nodes.labels[key][value] == host.bit else value

        def mark(host: Host) -> Hashable:
            counts = tuple(skew.counts.get(host.labels[skew.key], 0) for skew in board.skews)
            reached = tuple(bool(mask & host.bit) for mask in masks)
            return distinct and host, self._caps[host], tuple(domain(host, key) for key in keys), counts, reached

        return {host: classes.setdefault(mark(host), len(classes)) for host in self._caps}

    def _descend(self, waiting: list[Member], cell: Mask, bound: int) -> None:
        board, path = self._board, self._path
        board.scene.tick()
        if len(path) > len(self._best):
            self._best = list(path)
        loads = Counter(host for _, host in path)
        shapes = {_shape(member): member for member in (waiting[:1] if self._ordered else reversed(waiting))}
        state = (
            frozenset(Counter((self._classes[host], count) for host, count in loads.items()).items()),
            frozenset(Counter(map(_shape, waiting)).items()),
            frozenset(Counter((_shape(m), host) for m, host in path if m.disks or m.unbound).items()),
            frozenset(board.room.taken),
        )
        self._steps -= 5 + len(self._members) // 4
        if state in self._seen:
            return
        self._seen.add(state)
        for member in shapes.values():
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
