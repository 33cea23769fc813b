"""`berth capacity --format html`."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from webhook.cli.views.basis import Basis
from webhook.cli.views.capacity import words
from webhook.cli.views.page.builder import Page, short_name
from webhook.cli.views.page.parts import (
    Items,
    Legend,
    Load,
    NodeEntry,
    OutcomeLabel,
    Overview,
    PodEntry,
    Share,
    Tone,
    VerdictLabel,
    WorkloadEntry,
    ZoneEntry,
)
from webhook.model.paths import count, listed
from webhook.scheduling.controllers.ownership import WorkloadKey, key_of_workload
from webhook.scheduling.report.capacity.notes import local_sources
from webhook.scheduling.report.capacity.report import ADD, REMOVE, STAY, CapacityReport, NodeLoad
from webhook.scheduling.simulate.capacity.question import CapacityQuestion
from webhook.scheduling.simulate.scenarios.drain import MOVES, STAYS, pods_to_drain
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import UNLIMITED

_UNPLACED, _ENDS = "unplaced", "ends"
_OUTCOMES = {
    _UNPLACED: OutcomeLabel(Tone.BAD, _UNPLACED),
    MOVES: OutcomeLabel(Tone.GOOD, REMOVE),
    _ENDS: OutcomeLabel(Tone.IDLE, REMOVE),
    STAYS: OutcomeLabel(Tone.IDLE, STAY),
}
_MAIN = ("cpu", "memory")


class _Entry(NamedTuple):
    name: str
    workload: WorkloadKey
    outcome: str
    remark: str


class Asked(NamedTuple):
    """The command's own flags."""

    selector: str | None
    models_file: str | None
    peak: bool
    purposes: Sequence[str]


def report(found: CapacityReport, notes: Sequence[str], basis: Basis, question: CapacityQuestion, asked: Asked) -> str:
    state = question.state
    page, pods = Page(_legend(found), basis, state), _pods(found, state)
    numbers, totals = _add_workloads(page, found, pods), _totals(found)
    models = {(model.pool, model.labels.get(state.nodes.zone_key, "")): model for model in question.models}
    places = {name: place for place, name in enumerate(found.remove, 1)}
    added = 0
    for node in sorted(found.nodes, key=lambda node: places.get(node.name, 0)):
        loads = [_load(node, total) for total in totals]
        own = [
            PodEntry(pod.name, numbers[pod.workload], pod.outcome, remark=pod.remark) for pod in pods.get(node.name, ())
        ]
        if node.action == ADD:
            added += 1  # with spaces, its name cannot be that of a real node
            new = NodeEntry(
                f"new node {added}", ADD, f"like {node.like}", about=f"Add it like {node.like}.", loads=loads
            )
            page.node(new, models[node.like, node.zone])
        elif node.action == REMOVE:
            place = f"drain {places[node.name]:,} of {len(places):,}"
            said = f"{place}; local data is lost" if any(pod.remark for pod in own) else place
            page.node(NodeEntry(node.name, REMOVE, said, about=f"It is {place} in the plan.", pods=own, loads=loads))
        else:
            cause = page.cause("Why the node stays", Tone.WARN if found.retires else Tone.IDLE, node.reasons)
            gist = node.reasons[0].message.partition(": ")[0]
            page.node(NodeEntry(node.name, STAY, gist, causes=[cause], pods=own, loads=loads))
    overview = Overview(
        words.headline(found, asked.purposes),
        list(_zones(found)),
        [words.how_sure(found), *_additions(found)],
        loads=totals,
        commands=words.commands(found),
        about_commands=words.about_commands(found),
    )
    return page.html(overview, [*found.notes, *notes], list(_assumed(asked, question)))


def _legend(found: CapacityReport) -> Legend:
    tone, staying = (Tone.WARN, "It cannot be replaced") if found.retires else (Tone.IDLE, "It is needed")
    verdicts = {
        _UNPLACED: VerdictLabel(Tone.BAD, "No number of such nodes holds it", "workloads"),
        ADD: VerdictLabel(Tone.NEW, "It must be added", always=True),
        REMOVE: VerdictLabel(Tone.GOOD, "It can go", always=True),
        STAY: VerdictLabel(tone, staying, always=True),
    }
    about = "Requests, in one likely placement:"
    leads_with: Items = "workloads" if found.unplaced else "nodes"
    return Legend("capacity", verdicts, _OUTCOMES, ["Pods", "Cause"], about, "Pods now", leads_with)


def _assumed(asked: Asked, question: CapacityQuestion) -> Iterator[str]:
    if others := (question.state.nodes.all & ~question.sized).bit_count():
        which = "the cluster's own nodes" if asked.selector is None else f"nodes with {asked.selector}"
        yield f"Only {which} are sized. Pods may also use the {count(others, 'other node')}."
    if asked.models_file:
        yield f"The nodes are to be replaced by those of {asked.models_file} (--with)."
    if asked.peak:
        yield "Every autoscaled workload is at its maximum, all at once (--peak)."
    if question.survives_zone:
        yield "Room is kept for the loss of any one zone (--survive-zone)."


def _additions(found: CapacityReport) -> Iterator[str]:
    said = [f"{new.nodes:,} like {new.like}{new.zone and f' in {new.zone}'}" for new in found.add]
    if said:
        yield f"Add {listed(said, len(said))}."


def _pods(found: CapacityReport, state: ClusterState) -> dict[str, list[_Entry]]:
    """A DaemonSet's pod ends with its node."""
    pods: dict[str, list[_Entry]] = {}
    for node in (node for node in found.nodes if node.action != ADD):
        for pod in pods_to_drain(state, node.name):
            outcome = STAYS if node.action == STAY else _ENDS if pod.template.permanent else MOVES
            sources = " and ".join(local_sources(pod)) if outcome == MOVES else ""
            remark = sources and f"its {sources} data is lost"
            pods.setdefault(node.name, []).append(_Entry(pod.name, key_of_workload(state, pod), outcome, remark))
    return pods


def _add_workloads(page: Page, found: CapacityReport, pods: dict[str, list[_Entry]]) -> dict[WorkloadKey, int]:
    """Those with no place first, and then those with the most pods to move. Returns their numbers."""
    counts: dict[WorkloadKey, Counter[str]] = {}
    for _, key, outcome, _ in (pod for own in pods.values() for pod in own):
        counts.setdefault(key, Counter())[outcome] += 1
    numbers = {}
    for key, lacking, reasons, fixes in found.unplaced:
        told = [reason for reason in reasons if not reason.aside]
        said = f"{count(lacking, 'pod') if lacking else 'it'} would not run"
        cause = page.cause(f"{key}: {said}", Tone.BAD, told, fixes)
        cells = [said, told[0].message if told else ""]
        numbers[key] = page.workload(WorkloadEntry(key.kind, short_name(key), _UNPLACED, cells, causes=[cause]))
    for key in sorted(counts.keys() - numbers.keys(), key=lambda key: (-counts[key][MOVES], key)):
        own = [outcome for outcome in _OUTCOMES if counts[key][outcome]]
        cells = [", ".join(f"{counts[key][outcome]:,} {outcome}" for outcome in own), ""]
        label = MOVES if MOVES in own else own[-1]
        numbers[key] = page.workload(WorkloadEntry(key.kind, short_name(key), _OUTCOMES[label].verdict, cells, label))
    return numbers


def _totals(found: CapacityReport) -> list[Load]:
    """Beside CPU and memory, a resource is a main one if it is tighter than both, as GPUs may be."""
    shares = {name: [_share(name, total) for total in both] for name, both in words.totals(found).items()}
    peaks = {name: max((share.part for share in both if share), default=0) for name, both in shares.items()}
    tightest = max(peaks.get(name, 0) for name in _MAIN)
    main = {name for name in shares if name in _MAIN or peaks[name] > tightest}
    return [Load(name, before, after, name in main) for name, (before, after) in shares.items()]


def _load(node: NodeLoad, total: Load) -> Load:
    name, room = total.resource, node.allocatable.get(total.resource, 0)
    before = None if node.action == ADD else _share(name, words.Total(node.before.get(name, 0), room))
    after = None if node.action == REMOVE else _share(name, words.Total(node.after.get(name, 0), room))
    return Load(name, before, after, total.is_main)


def _share(resource: str, total: words.Total) -> Share | None:
    if not 0 < total.allocatable < UNLIMITED:
        return None
    used, room = (words.rounded(resource, amount) for amount in total)
    return Share(round(total.requested / total.allocatable, 4), f"{used} of {room}")


def _zones(found: CapacityReport) -> Iterator[ZoneEntry]:
    for zone in sorted({node.zone for node in found.nodes}, key=lambda zone: (not zone, zone)):
        counts = Counter(node.action for node in found.nodes if node.zone == zone)
        summary = f"{counts[STAY] + counts[REMOVE]:,} before, {counts[STAY] + counts[ADD]:,} after"
        yield ZoneEntry(zone, summary, {action: counts[action] for action in (ADD, REMOVE, STAY) if counts[action]})
