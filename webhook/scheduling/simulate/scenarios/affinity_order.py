"""Orders workloads so that each comes after those that its required pod affinity needs."""

from collections.abc import Iterator, Mapping

from webhook.scheduling.controllers.workload import Workload
from webhook.scheduling.errors import Refused
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodIndex, PodInfo
from webhook.scheduling.state.templates import TemplateInfo


def in_order(state: ClusterState, workloads: Mapping[int, Workload]) -> Iterator[int]:
    """Yields the workloads' positions in the given order, except that each waits for its affinity partners."""
    templates = _templates(state, workloads)
    needs = _partners(state, templates)
    waiting: dict[int, set[int]] = {}  # Each maps to the partners that it still waits for.
    waiters: dict[int, list[int]] = {}
    done: set[int] = set()

    def release(first: int) -> Iterator[int]:
        ready = [first]
        while ready:
            ready.sort(key=places.__getitem__, reverse=True)
            position = ready.pop()
            waiting.pop(position, None)
            done.add(position)
            yield position
            for other in waiters.get(position, ()):
                if other in waiting:
                    waiting[other].discard(position)
                    if not waiting[other]:
                        ready.append(other)

    places = {position: place for place, position in enumerate(workloads)}
    for position in workloads:
        waiting[position] = needs.get(position, set()) - done
        for partner in waiting[position]:
            waiters.setdefault(partner, []).append(position)
        if not waiting[position]:
            yield from release(position)
    while waiting:  # The rest need each other, so begin with one that has a partner already.
        able = (i for i in waiting if needs[i] & done or _has_partner(state, templates[i]))
        yield from release(next(able, next(iter(waiting))))


def _templates(state: ClusterState, workloads: Mapping[int, Workload]) -> dict[int, TemplateInfo]:
    found = {}
    for position, workload in workloads.items():
        try:
            found[position] = workload.template(state)
        except Refused:  # it will be reported in its turn
            continue
    return found


def _partners(state: ClusterState, templates: dict[int, TemplateInfo]) -> dict[int, set[int]]:
    """Returns the partners of each workload whose required affinity its own pods cannot meet."""

    def meets(template: TemplateInfo, other: TemplateInfo) -> bool:
        return all(state.selects(term, other) for term in template.terms.affinity)

    needy = {position: template for position, template in templates.items() if not meets(template, template)}
    if not needy:
        return {}
    index, positions = PodIndex(), {template: position for position, template in templates.items()}
    for template in positions:
        index.add(PodInfo("", template))
    return {
        position: {positions[other] for other in index.candidates(needing.terms.affinity[0]) if meets(needing, other)}
        for position, needing in needy.items()
    }


def _has_partner(state: ClusterState, template: TemplateInfo) -> bool:
    terms = template.terms.affinity
    return any(all(state.selects(term, pod.template) for term in terms) for pod in state.selected(terms[0]))
