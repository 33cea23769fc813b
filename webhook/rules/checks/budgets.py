"""Finds a PodDisruptionBudget under which a node can never be drained."""

import marshal
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from webhook.model.budgets import Amount, Budget, parse_budget
from webhook.model.findings import WARNING, Problem
from webhook.model.paths import Obj, Path, count, listed, printable, show
from webhook.model.selectors import Requirement, matches
from webhook.rules.inventory import Scope, WorkloadInventory, WorkloadRecord, can_meet, nearest
from webhook.rules.rule import Collector, Locate, Rule

if TYPE_CHECKING:
    from webhook.scheduling.simulate.scenarios.change import Change

TYPE = ("policy", "PodDisruptionBudget")
_SELECTOR: Path = ("spec", "selector")


class BudgetRecord(NamedTuple):
    scope: Scope
    name: str
    budget: Budget


class BudgetCollector(Collector):
    def __init__(self) -> None:
        self._budgets: list[tuple[bytes, Any, Any]] = []  # each with the places of its amount and its selector

    def add_object(self, obj: Obj, scope: Scope, name: str, locate: Locate, is_patch: bool) -> None:
        if not is_patch and (budget := parse_budget(obj)):
            self._budgets.append(
                (_pack(BudgetRecord(scope, name, budget)), locate(_amount_path(budget)), locate(_SELECTOR))
            )

    def absorb(self, later: Self) -> None:
        self._budgets += later._budgets

    def problems(self, inventory: WorkloadInventory) -> Iterator[tuple[Any, Problem]]:
        for index, problem in _problems([packed for packed, _, _ in self._budgets], inventory):
            _, amount, selector = self._budgets[index]
            yield selector if problem.path == _SELECTOR else amount, problem


def _pack(written: BudgetRecord) -> bytes:
    """Packs a record small, since there may be thousands of budgets and all are kept to the end."""
    selector, *amounts = written.budget
    plain: Any = tuple(written.scope), written.name, list(map(tuple, selector)), [a and tuple(a) for a in amounts]
    return marshal.dumps(plain, 2)


def _unpack(packed: bytes) -> BudgetRecord:
    scope, name, selector, amounts = marshal.loads(packed)
    budget = Budget(tuple(map(Requirement._make, selector)), *(amount and Amount(*amount) for amount in amounts))
    return BudgetRecord(Scope(*scope), name, budget)


def _amount_path(budget: Budget) -> Path:
    if budget.min_available is None and budget.max_unavailable is None:
        return ("spec",)
    return "spec", "minAvailable" if budget.min_available else "maxUnavailable"


def _problems(budgets: Sequence[bytes], inventory: WorkloadInventory) -> Iterator[tuple[int, Problem]]:
    """Yields each problem after the index of its budget among the packed `budgets`."""
    if not budgets:
        return
    index = _index(budgets, inventory)
    first_to_select: dict[int, int] = {}  # by a workload's hash, the index of a budget
    for i, written in enumerate(map(_unpack, budgets)):
        selected = _selected(written, index, inventory)
        if problem := _allows_no_eviction(written.budget, selected, inventory):
            yield i, problem
        for workload in filter(_is_evicted, nearest(written.scope, selected)):
            first = first_to_select.setdefault(hash((workload.scope, workload.subject)), i)
            other = written if first == i else _unpack(budgets[first])
            if other.name != written.name and can_meet(other.scope, written.scope):
                message = f"the budget {show(other.name)} also selects the pods of {printable(workload.subject)}"
                message += ", and the API server evicts no pod that has two"
                yield i, Problem(_SELECTOR, message, other.name, "Narrow one of the selectors, or remove one budget.")
                break


# The numbers of the workloads, by the hash of a namespace, or of a namespace and a label.
_Index = dict[int, list[int]]


def _index_keys(written: BudgetRecord) -> list[list[int]]:
    """Returns lists of index keys. Looking up the keys of any one list finds every workload that the budget selects."""
    namespace, wanted = written.scope.namespace or "default", written.budget.selector
    ways = [[hash((namespace, r.key, value)) for value in set(r.values)] for r in wanted if r.operator == "In"]
    return ways or [[hash(namespace)]]


def _index(budgets: Sequence[bytes], inventory: WorkloadInventory) -> _Index:
    index: _Index = {key: [] for written in map(_unpack, budgets) for way in _index_keys(written) for key in way}
    for number, workload in enumerate(inventory.workloads()):
        namespace = workload.scope.namespace or "default"
        for key in (hash(namespace), *(hash((namespace, *label)) for label in workload.labels.items())):
            if workload.is_counted and key in index:
                index[key].append(number)
    return index


def _selected(written: BudgetRecord, index: _Index, inventory: WorkloadInventory) -> list[WorkloadRecord]:
    """Returns the workloads that the budget selects and that would be on one cluster with it, each once."""
    way = min(_index_keys(written), key=lambda keys: sum(len(index[key]) for key in keys))
    candidates = map(inventory.workload, sorted(number for key in way for number in index[key]))
    matched = [workload for workload in candidates if matches(written.budget.selector, workload.labels)]
    if len(matched) < 2:
        return nearest(written.scope, matched)
    renders = [workload.scope.render for workload in nearest(written.scope, matched)]
    copies: dict[str, list[WorkloadRecord]] = {}
    for workload in matched:
        if workload.scope.render in renders[:1]:
            copies.setdefault(workload.subject, []).append(workload)
    return [max(nearest(written.scope, same), key=lambda workload: workload.replicas or 0) for same in copies.values()]


def _is_evicted(workload: WorkloadRecord) -> bool:
    return workload.kind != "DaemonSet" and workload.replicas != 0


def _allows_no_eviction(budget: Budget, selected: list[WorkloadRecord], inventory: WorkloadInventory) -> Problem | None:
    evicted, path = list(filter(_is_evicted, selected)), _amount_path(budget)
    if selected and not evicted:
        return None
    amount = budget.min_available or budget.max_unavailable
    if amount is None:
        message = "it has neither minAvailable nor maxUnavailable, so it allows no eviction"
        return Problem(path, message, None, "Set maxUnavailable: 1.")
    setting = f"{path[-1]}: {amount}"
    if amount == Amount(100, percent=True) if budget.min_available else amount.number == 0:
        return Problem(
            path, f"{setting} allows no eviction, however many pods there are", setting, "Use maxUnavailable: 1."
        )
    if not evicted:
        return None
    if daemons := [workload.subject for workload in selected if workload.kind == "DaemonSet"]:
        if not budget.needs_scale:
            return None
        message = (
            f"it also selects {printable(listed(daemons))}, which has no replica count, so {setting} allows no eviction"
        )
        return Problem(path, message, setting, "Narrow the selector, or give minAvailable as a number.")
    return _too_few_replicas(budget, setting, evicted, inventory)


def _too_few_replicas(
    budget: Budget, setting: str, workloads: list[WorkloadRecord], inventory: WorkloadInventory
) -> Problem | None:
    healthy = scale = 0
    is_autoscaled = False
    for workload in workloads:
        autoscaler = inventory.autoscaler(workload)
        replicas = autoscaler.min_replicas if autoscaler else workload.replicas
        if replicas is None:
            return None
        healthy += replicas
        scale += 0 if workload.kind == "Pod" else replicas
        is_autoscaled = is_autoscaled or autoscaler is not None
    if budget.disruptions_allowed(healthy, scale):
        return None
    path, names = _amount_path(budget), printable(listed([workload.subject for workload in workloads]))
    if budget.needs_scale and not scale:
        message = f"{names} has no controller to count replicas by, so {setting} allows no eviction"
        return Problem(path, message, setting, "Give minAvailable as a number, or run the pods from a Deployment.")
    message = f"{setting} allows no eviction of the {count(healthy, 'pod')} of {names}"
    if is_autoscaled:
        message += " at the autoscaler's minimum"
        return Problem(path, message, setting, "Use maxUnavailable: 1, or raise the autoscaler's minimum.")
    return Problem(path, message, setting, "Use maxUnavailable: 1, or run more replicas.")


def _against_running_pods(change: "Change") -> Iterator[Problem]:
    from webhook.scheduling.report.changes import blocked_drains

    budget = parse_budget(change.new or {})
    whatever_pods = budget and _allows_no_eviction(budget, [], WorkloadInventory())
    if not whatever_pods:
        yield from blocked_drains(change)
    elif change.at_admission:  # in a check, the collector says so
        yield whatever_pods


BLOCKS_DRAIN = Rule(
    "budget-blocks-drain",
    WARNING,
    "A PodDisruptionBudget allows no eviction with every replica healthy, or two budgets select one pod. "
    "A drain or an upgrade of its node then never ends. With a cluster, it is judged against the pods that run.",
    "Use maxUnavailable: 1, and give each pod one budget at most.",
    order=200,
    collector=BudgetCollector,
    on_change=_against_running_pods,
    types=frozenset({TYPE}),
)
