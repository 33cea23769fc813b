"""Finds a PodDisruptionBudget under which a node can never be drained."""

import marshal
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Self

from webhook.model.budgets import REPLICATED, Amount, Budget, parse_budget
from webhook.model.cluster import Cluster
from webhook.model.findings import WARNING, Problem
from webhook.model.kinds import group_kind
from webhook.model.paths import Obj, Path, count, dig, listed, mapping, printable, show
from webhook.model.products.budget_operators import OPERATORS, BudgetManager, manager_of, overlap_remedy
from webhook.model.selectors import Requirement, matches
from webhook.rules.inventory import Scope, WorkloadInventory, WorkloadRecord, can_meet, nearest
from webhook.rules.rule import Collector, Locate, Rule

if TYPE_CHECKING:
    from webhook.scheduling.simulate.scenarios.change import Change

TYPE = ("policy", "PodDisruptionBudget")
_SELECTOR: Path = ("spec", "selector")
_RESOURCE_CHECKS = {(entry.group, kind): check for entry in OPERATORS for kind, check in entry.resource_checks.items()}
_NEEDS_SCALE = (
    "Let one pod go. A percentage or maxUnavailable works only if the pods' controller has a scale subresource, as a "
    "Deployment or a StatefulSet has."
)
_IF_SCALED = (
    "If a Deployment or a StatefulSet runs the pods, use maxUnavailable: 1. If not, use a number in minAvailable."
)


class BudgetRecord(NamedTuple):
    scope: Scope
    name: str
    budget: Budget


class BudgetCollector(Collector):
    def __init__(self) -> None:
        self._budgets: list[tuple[bytes, Any, Any]] = []  # each with the places of its amount and its selector
        self._managers: dict[bytes, BudgetManager] = {}  # by a packed budget
        self._in_resources: list[tuple[Any, Problem]] = []
        self._reported_resources: set[tuple[str, str, str]] = set()  # by namespace, kind and name
        self._cluster: Cluster | None = None

    def add_object(self, obj: Obj, scope: Scope, name: str, locate: Locate, is_patch: bool) -> None:
        if is_patch:
            return
        if check := _RESOURCE_CHECKS.get(group_kind(obj)):
            for problem in check(obj):
                self._in_resources.append((locate(problem.path), problem))
                self._reported_resources.add((scope.namespace, obj["kind"], name))
        elif budget := parse_budget(obj):
            packed = _pack(BudgetRecord(scope, name, budget))
            self._budgets.append((packed, locate(_amount_path(budget)), locate(_SELECTOR)))
            if manager := manager_of(obj):
                self._managers[packed] = manager

    def add_stored(self, cluster: Cluster) -> None:
        """Takes the stored budgets' managers, since a budget that replaces an operator's is the operator's too."""
        self._cluster = cluster
        for packed, _, _ in self._budgets:
            written = _unpack(packed)
            stored = cluster.get(TYPE[1], written.name, written.scope.namespace)
            if stored and (manager := manager_of(stored, owners_known=cluster.has_fields_of(3))):
                self._managers.setdefault(packed, manager)

    def absorb(self, later: Self) -> None:
        self._budgets += later._budgets
        self._managers |= later._managers
        self._in_resources += later._in_resources
        self._reported_resources |= later._reported_resources

    def problems(self, inventory: WorkloadInventory) -> Iterator[tuple[Any, Problem]]:
        yield from self._in_resources
        budgets = [packed for packed, _, _ in self._budgets]
        managers = {i: self._managers[packed] for i, packed in enumerate(budgets) if packed in self._managers}
        for index, problem in (
            *_problems(budgets, managers, inventory),
            *_lone_primaries(budgets, managers, self._cluster),
        ):
            packed, amount, selector = self._budgets[index]
            owner = managers[index].owner if index in managers else None
            if problem.path == _SELECTOR:
                yield selector, problem
            elif not owner or (_unpack(packed).scope.namespace, *owner[1:]) not in self._reported_resources:
                yield amount, problem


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


def _problems(
    budgets: Sequence[bytes], managers: Mapping[int, BudgetManager], inventory: WorkloadInventory
) -> Iterator[tuple[int, Problem]]:
    """Yields each problem after the index of its budget among the packed `budgets`."""
    if not budgets:
        return
    index = _index(budgets, inventory)
    first_to_select: dict[int, int] = {}  # This maps a workload's hash to the first budget that selects it.
    for i, written in enumerate(map(_unpack, budgets)):
        selected = _selected(written, index, inventory)
        problem = _allows_no_eviction(written.budget, selected, inventory)
        if problem and i not in managers:
            yield i, problem
        elif problem and selected:  # an operator may keep a budget for pods that it labels only for a while
            yield i, _managed(problem, managers[i])
        for workload in filter(_is_evicted, nearest(written.scope, selected)):
            first = first_to_select.setdefault(hash((workload.scope, workload.subject)), i)
            other = written if first == i else _unpack(budgets[first])
            if other.name != written.name and can_meet(other.scope, written.scope):
                message = f"the budget {show(other.name)} also selects the pods of {printable(workload.subject)}"
                message += ", and the API server evicts no pod that has two"
                free = [record.name for index, record in ((first, other), (i, written)) if index not in managers]
                yield i, Problem(_SELECTOR, message, other.name, overlap_remedy(free))
                break


def _managed(problem: Problem, manager: BudgetManager) -> Problem:
    message = printable(f"{problem.message}; it is managed by {manager}, which would undo an edit")
    return problem._replace(message=message, remedy=printable(manager.remedy))


def _lone_primaries(
    budgets: Sequence[bytes], managers: Mapping[int, BudgetManager], cluster: Cluster | None
) -> Iterator[tuple[int, Problem]]:
    """Finds a database with no replica by its pods, since a snapshot does not hold the operator's resource."""
    for operator in OPERATORS:
        switchover, own = operator.switchover, [i for i, manager in managers.items() if manager.operator is operator]
        if cluster is None or not own or switchover is None or switchover.moves_lone_primary:
            continue
        members: Counter[tuple[str, str]] = Counter()
        for (namespace, _), pod in cluster.objects("Pod").items():
            labels = mapping(dig(pod, "metadata", "labels"))
            if switchover.role_in(labels):
                members[namespace, labels[switchover.cluster_key]] += 1
        for i in own:
            scope, _, budget = _unpack(budgets[i])
            wanted = {r.key: r.values[0] for r in budget.selector if r.operator == "In"}
            is_primary = switchover.role_in(wanted) in switchover.primary_roles
            if is_primary and members[scope.namespace, wanted[switchover.cluster_key]] == 1:
                message = "it never lets the primary be evicted, and there is no replica to take over"
                yield i, _managed(Problem(_amount_path(budget), message, "one instance"), managers[i])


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
    """Says whether a drain evicts the workload's pods. kubectl skips only Kubernetes' own DaemonSets."""
    return (workload.group, workload.kind) != ("apps", "DaemonSet") and workload.replicas != 0


def _have_scale(workloads: list[WorkloadRecord]) -> bool:
    """Says whether the disruption controller is known to find a replica count for each."""
    return bool(workloads) and all((workload.group, workload.kind) in REPLICATED for workload in workloads)


def _allows_no_eviction(budget: Budget, selected: list[WorkloadRecord], inventory: WorkloadInventory) -> Problem | None:
    evicted, path = list(filter(_is_evicted, selected)), _amount_path(budget)
    if selected and not evicted:
        return None
    amount = budget.min_available or budget.max_unavailable
    remedy = "Use maxUnavailable: 1." if _have_scale(selected) else _NEEDS_SCALE if selected else _IF_SCALED
    if amount is None:
        message = "it has neither minAvailable nor maxUnavailable, so it allows no eviction"
        return Problem(path, message, None, remedy)
    setting = f"{path[-1]}: {amount}"
    if amount == Amount(100, percent=True) if budget.min_available else amount.number == 0:
        return Problem(path, f"{setting} allows no eviction, however many pods there are", setting, remedy)
    if not evicted:
        return None
    if daemons := [workload.subject for workload in selected if workload.kind == "DaemonSet"]:
        if not budget.needs_scale:
            return None
        message = (
            f"it selects {printable(listed(daemons))}, which has no replica count, so {setting} allows no eviction"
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
    if not _have_scale(workloads):
        return Problem(path, message, setting, "Run the pods from a Deployment, with more replicas than minAvailable.")
    if is_autoscaled:
        message += " at the autoscaler's minimum"
        return Problem(path, message, setting, "Use maxUnavailable: 1, or raise the autoscaler's minimum.")
    return Problem(path, message, setting, "Use maxUnavailable: 1, or run more replicas.")


def _against_running_pods(change: "Change") -> Iterator[Problem]:
    from webhook.scheduling.report.changes import blocked_drains

    budget = parse_budget(change.new or {})
    whatever_pods = budget and _allows_no_eviction(budget, [], WorkloadInventory())
    if whatever_pods and not change.at_admission:  # in a check, the collector says so
        return
    manager = manager_of(change.new or {}) or manager_of(change.old or {})
    operator = manager.operator if manager else None
    for problem in [whatever_pods] if whatever_pods else blocked_drains(change):
        if manager is None or problem.path == _SELECTOR:
            yield problem
        # Such operators act on the cordon, so their budgets do not hold.
        elif not (operator and (operator.switchover or operator.node_pods)):
            yield _managed(problem, manager)


BLOCKS_DRAIN = Rule(
    "budget-blocks-drain",
    WARNING,
    "A PodDisruptionBudget allows no eviction with every replica healthy, or two budgets select one pod. "
    "A drain or an upgrade of its node then never ends. With a cluster, it is judged against the pods that run. "
    "A check or an audit also finds a resource from which CloudNativePG, ECK or Strimzi makes such a budget.",
    "Let one pod go, and give each pod one budget at most. Change an operator's budget through its own resource.",
    order=200,
    collector=BudgetCollector,
    on_change=_against_running_pods,
    types=frozenset({TYPE}),
    also_collects=frozenset(_RESOURCE_CHECKS),
)
