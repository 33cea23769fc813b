"""The verdict on one workload."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from webhook.model.paths import show
from webhook.model.selectors import matches
from webhook.model.sites import PREFERRED
from webhook.scheduling import pools
from webhook.scheduling.board import Board
from webhook.scheduling.ceiling import Ceiling
from webhook.scheduling.claims import Member
from webhook.scheduling.load import PODS
from webhook.scheduling.nodes import Host, union
from webhook.scheduling.packing import Packing, Taste, pack
from webhook.scheduling.pod import Doubt, Pod
from webhook.scheduling.residents import Group, Resident
from webhook.scheduling.scene import Planned, Scene
from webhook.scheduling.workload import Workload

FITS, BLOCKED, NEVER, UNKNOWN = "fits", "blocked", "never", "unknown"
# Causes, which keep apart what one verdict covers.
ANY_NODE, THESE_NODES, NO_ROOM, SCALE_UP, NOT_KNOWN = "any-node", "these-nodes", "no-room", "scale-up", "not-known"


class Outcome(NamedTuple):
    verdict: str
    cause: str
    pod: Pod
    members: list[Member]
    own: list[Resident]
    now: Packing
    empty: Packing | None = None  # on empty nodes; there for `never`
    doubts: tuple[Doubt, ...] = ()  # why it is unknown, or a fault that no node can mend

    @property
    def placeable(self) -> int:
        return 0 if self.verdict == NEVER and self.empty is None else len(self.now.placed)


def judge(scene: Scene, workload: Workload, *, realistic: bool = False, quick: bool = False) -> Outcome:
    """Raises Refused. `realistic` makes the placement one that later workloads can be judged against.

    `quick` is for a caller who only asks whether it fits: what does not is called blocked, with no second look.
    """
    pod = workload.pod(scene, "current")
    members, own = workload.members(scene, pod), workload.own(scene)
    if workload.stored and pod.node_name and own:  # it runs, and no filter is asked again
        board = Board(scene, pod, own)
        return Outcome(
            FITS, "", pod, members, own, Packing(board, [(m, board.place(m, own[0].host)) for m in members], [], 1)
        )
    # Members that run already may have come in any order.
    ordered = workload.kind == "StatefulSet" and workload.spec.get("podManagementPolicy") != "Parallel" and not own
    now = _pack(Board(scene, pod, own), members, Taste(_homes(members, own), realistic, quick), ordered)
    outcome = Outcome(FITS, "", pod, members, own, now)
    doubts = tuple(dict.fromkeys(_doubts(scene, pod, members)))
    if (members or not scene.nodes.all) and any(doubt.total for doubt in doubts) and not workload.ended:
        return outcome._replace(verdict=UNKNOWN, cause=NOT_KNOWN, doubts=doubts)
    if members and (fault := _scoring_fault(scene, outcome)):
        return outcome._replace(verdict=NEVER, cause=ANY_NODE, doubts=(fault,))
    if not now.left:
        return outcome._replace(verdict=UNKNOWN, cause=NOT_KNOWN, doubts=doubts) if doubts and members else outcome
    if quick:
        return outcome._replace(verdict=BLOCKED, cause=NO_ROOM)
    outcome = _short(scene, outcome, ordered)
    if outcome.cause != ANY_NODE and (names := _pools(outcome)):
        message = f"no node has a place now, but node pool {' or '.join(map(show, names[:5]))} can add one that might"
        return outcome._replace(verdict=UNKNOWN, cause=SCALE_UP, doubts=(Doubt(pod.path, message),))
    return outcome


def _pools(outcome: Outcome) -> list[str]:
    packings = [outcome.now, *([outcome.empty] if outcome.empty else [])]
    return next((names for packing in packings if (names := pools.helpers(packing.board, packing.left))), [])


def _pack(board: Board, members: list[Member], taste: Taste, ordered: bool) -> Packing:
    """Order matters only where members differ and a spread constraint lets one make way for another."""
    return pack(board, members, taste, ordered=ordered and bool(board.skews) and len({m.mask for m in members}) > 1)


def _homes(members: list[Member], own: list[Resident]) -> dict[str, Host]:
    names = {member.name for member in members}
    homes = {resident.name: resident.host for resident in own if resident.name in names}
    others = (resident.host for resident in own if resident.name not in names)
    return homes | dict(zip((member.name for member in members if member.name not in homes), others, strict=False))


def _short(scene: Scene, outcome: Outcome, ordered: bool) -> Outcome:
    """Not every replica has a place now. Would they on empty nodes?"""
    pod, members, now = outcome.pod, outcome.members, outcome.now

    def unknown(message: str) -> Outcome:
        return outcome._replace(verdict=UNKNOWN, cause=NOT_KNOWN, doubts=(Doubt(pod.path, message),))

    tries = [_pack(board, members, Taste(), ordered) for board in _empty_boards(scene, outcome)]
    empty = max(tries, key=lambda packing: len(packing.placed))
    if not empty.left and now.proven_short:
        return outcome._replace(verdict=BLOCKED, cause=NO_ROOM)
    if not all(packing.proven_short for packing in tries):
        return unknown(f"{len(now.placed)} replicas were placed; the search neither placed more nor ruled that out")
    if doubt := _unseen_volume(empty):
        return outcome._replace(verdict=UNKNOWN, cause=NOT_KNOWN, doubts=(doubt,))
    outcome = outcome._replace(empty=empty)
    hopeless = _on_any_node(empty)
    partners = (
        [] if hopeless else [p for p in scene.planned if empty.board.attracts and empty.board.is_partner(p.group)]
    )
    if (partners or scene.more_may_come or "Pod" in scene.cluster.withheld) and _might_meet(scene, outcome, partners):
        if partners and all(partner.verdict == BLOCKED for partner in partners):
            return outcome._replace(verdict=BLOCKED, cause=NO_ROOM, empty=None)
        whose = " and ".join(partner.title for partner in partners[:3]) or "the workload that it needs"
        return unknown(f"its pod affinity can be met or not, depending on where the pods of {whose} go")
    board = empty.board
    alone = bool(board.attracts) and not board.attracts_own and not any(map(board.is_partner, _groups(scene, board)))
    return outcome._replace(verdict=NEVER, cause=ANY_NODE if hopeless or alone else THESE_NODES)


def _unseen_volume(empty: Packing) -> Doubt | None:
    """Where a node is lost for want of a volume, one that the snapshot does not show could win it back."""
    board, member = empty.board, empty.left[0]
    for host in board.scene.nodes.each(board.reach() if any(claim.unseen for claim in member.unbound) else 0):
        if (claim := board.room.unmet(member, host, {})) and claim.unseen:
            return Doubt(claim.path, claim.unseen)
    return None


def _groups(scene: Scene, board: Board) -> Iterator[Group]:
    """Those that might be partners, whether they run or are yet to."""
    yield from scene.index.pods.candidates(board.terms.affinity[0])
    yield from (planned.group for planned in scene.planned)


def _empty_boards(scene: Scene, outcome: Outcome) -> Iterator[Board]:
    """Every other pod has left, but for those that the pod's affinity needs."""
    board = Board(scene, outcome.pod, outcome.own, empty=True)
    partners = _partners(board, outcome.own)
    if len(partners) == 1:  # it has to stay, and all that it takes with it
        board.enter(partners[0])
    else:
        _attract(board, (resident.host for resident in partners))
    yield board
    if partners and board.attracts_own:
        yield Board(scene, outcome.pod, outcome.own, empty=True)


def _partners(board: Board, own: list[Resident]) -> list[Resident]:
    found = set(board.scene.selected(board.terms.affinity[0])).difference(own) if board.attracts else ()
    return [resident for resident in found if board.is_partner(resident.group)]


def _attract(board: Board, hosts: Iterable[Host]) -> None:
    """As if a partner that takes no room were on each."""
    for host in hosts:
        for tally in board.attracts:
            tally.add(host, 1)


def _might_meet(scene: Scene, outcome: Outcome, planned: list[Planned]) -> bool:
    """Whether the replicas might fit if partners that do not run yet went wherever suits them."""
    board = Board(scene, outcome.pod, outcome.own, empty=True)
    if not board.attracts:
        return False
    anywhere = scene.more_may_come or "Pod" in scene.cluster.withheld
    _attract(board, scene.nodes.each(scene.nodes.all if anywhere else union(one.reach for one in planned)))
    running = [resident.host for resident in _partners(board, outcome.own) if not resident.planned]
    _attract(board, running)
    if not anywhere and not board.attracts_own:  # each partner opens one domain at most
        most = Ceiling(board, outcome.members).in_best(
            board.attracts[0].key, len(running) + sum(one.replicas for one in planned)
        )
        if most < len(outcome.members):
            return False
    return not pack(board, outcome.members, Taste()).proven_short


def _on_any_node(empty: Packing) -> bool:
    """Whether no node that anyone could add would help."""
    board, members = empty.board, [*empty.left, *(member for member, _ in empty.placed)]
    for member in {tuple(m.places): m for m in empty.left}.values():
        # Free volumes come and go with nodes, so they prove nothing here.
        if not any(not c.supply.dynamic for c in member.unbound) and not any(pools.conceivable(board.pod, member)):
            return True
    if any(check.kind == "claim" for member in empty.left for check in member.checks):
        return True
    sole = [key for member in members for key, _ in member.sole]
    # Each replica must share a domain with a pod that it may not share that domain with.
    torn = any(term in board.terms.anti for term in board.terms.affinity)
    return len(set(sole)) < len(sole) or torn


def _scoring_fault(scene: Scene, outcome: Outcome) -> Doubt | None:
    pod = outcome.pod
    for i, (term, _) in enumerate(pod.preferred):
        if not term.parsable and not pod.daemon:
            passing = Board(scene, pod, outcome.own).passing(outcome.members[0])
            if passing.bit_count() > 1:
                message = (
                    "the scheduler cannot parse this preferred term, and fails whenever it has nodes to choose from"
                )
                return Doubt((*pod.path, "affinity", "nodeAffinity", PREFERRED, i), message)
    return None


def _doubts(scene: Scene, pod: Pod, members: list[Member]) -> Iterator[Doubt]:
    yield from pod.doubts
    yield from {doubt.path: doubt for member in reversed(members) for doubt in member.doubts}.values()
    if not scene.listed("Node"):
        yield Doubt(pod.path, "the snapshot does not list the kind Node", total=True)
    if "Pod" in scene.cluster.withheld:
        yield Doubt(pod.path, "pods could not be listed, so what runs on the nodes is not known")
    if pod.mask & scene.nodes.unsized and any(resource != PODS for resource, _ in pod.load.requests):
        name = scene.nodes.first(pod.mask & scene.nodes.unsized).name
        yield Doubt(pod.path, f"node {show(name)} has no status.allocatable to hold the requests against")
    if not scene.listed("Namespace") and _needs_namespaces(scene, pod):
        message = "a namespaceSelector reads labels of namespaces, and the snapshot does not list the kind Namespace"
        yield Doubt((*pod.path, "affinity"), message, total=True)


def _needs_namespaces(scene: Scene, pod: Pod) -> bool:
    pods, own = scene.index.pods, pod.group
    for term in (*pod.terms.affinity, *pod.terms.anti):
        groups = (own, *pods.candidates(term)) if term.scope else ()
        if any(scene.cannot_tell(term, group.namespace) and matches(term.selector, group.labels) for group in groups):
            return True
    return any(
        scene.cannot_tell(term, own.namespace) and matches(term.selector, own.labels)
        for term, holders in pods.holders(own.labels)
        if term.scope and any(term in resident.terms.anti for resident in holders)
    )
