"""Place a workload's replicas: first as the scheduler would, then by search, and say how many are proven not to fit."""

from collections.abc import Hashable, Iterator, Mapping, Sequence
from itertools import groupby
from typing import NamedTuple

from webhook.scheduling.board import Board
from webhook.scheduling.ceiling import Ceiling
from webhook.scheduling.claims import Member
from webhook.scheduling.nodes import Host, Mask, union
from webhook.scheduling.residents import Resident
from webhook.scheduling.scores import rank
from webhook.scheduling.search import STEPS, Choices, Search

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
    hasty: bool = False  # all that is asked is whether every replica fits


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
        # Where the ceiling has settled that some replica is left out, the search only improves the count.
        steps = STEPS if any(bound >= len(members) for bound, _ in bounds) else 0 if taste.hasty else STEPS // 4
        search, most = Search(board, members, ceiling.caps, ordered, steps // (4 if taste.hasty else 1)), first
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
            if member.shape() not in failed and (host := chooser.choose(member)):
                placed.append((member, board.place(member, host)))
                if board.skews:
                    failed.clear()
            elif ordered:
                return placed
            else:
                stuck.append(member)
                failed.add(member.shape())
        # Under a spread constraint, one member's place can open a domain for another.
        waiting = stuck if len(stuck) < len(waiting) and board.skews else []
    return placed


def _undo(board: Board, placed: Placed) -> Choices:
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
        board, shape = self._board, member.shape()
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
