"""Counts what each PodDisruptionBudget has left as pods come and go (pkg/controller/disruption)."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from webhook.model.budgets import REPLICATED, Budget, parse_budget
from webhook.model.cluster import Key, key_of
from webhook.model.owners import Owner
from webhook.model.paths import Obj, dig, sequence
from webhook.model.products.budget_operators import BudgetManager, manager_of
from webhook.model.selectors import matches
from webhook.scheduling.controllers.ownership import stored_owner, workload_owner
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo
from webhook.scheduling.state.terms import PodTerm

KIND = "PodDisruptionBudget"
_NO_SCALE = ("DaemonSet", "Job", "CronJob", "Node")


class BudgetStatus(NamedTuple):
    """Holds one budget's counts, as its controller would have them."""

    key: Key
    obj: Obj
    budget: Budget
    healthy: int
    scale: int | None
    manager: BudgetManager | None

    @property
    def term(self) -> PodTerm:
        return PodTerm(self.budget.selector, frozenset({self.key[0]}))

    @property
    def has_counted_scale(self) -> bool:
        """Says whether the stored status shows that the controller finds a scale for all of the pods' owners."""
        return self.budget.needs_scale and bool(dig(self.obj, "status", "expectedPods")) and not _has_failed(self.obj)

    @property
    def desired(self) -> int:
        """Returns how many healthy pods the budget needs.

        That stays at 0 if the controller cannot count the replicas.
        """
        return 0 if self.scale is None and self.budget.needs_scale else self.budget.desired_healthy(self.scale or 0)

    def allowed(self, change: int = 0) -> int:
        """Returns how many evictions the budget allows once it has `change` more healthy pods."""
        return self.budget.disruptions_allowed(self.healthy + change, self.scale)

    @property
    def stored_allowance(self) -> int:
        """Returns the evictions that the stored status allows. The scheduler and the Eviction API obey that number."""
        stored = dig(self.obj, "status", "disruptionsAllowed")
        return stored if type(stored) is int else self.allowed()


class Budgets:
    """Holds the budgets of one state, which must not change. Each is counted when it is first asked for."""

    def __init__(self, state: ClusterState, like: "Budgets | None" = None) -> None:
        """Reuses the parsed budgets of `like`, whose state shares most of this one's objects."""
        self._state = state
        self._by_identity: dict[int, tuple[Obj, Budget | None]] = like._by_identity if like else {}
        self._parsed: dict[str, dict[tuple[str, str] | None, list[tuple[Obj, Budget]]]] = {}
        self._matching: dict[TemplateInfo, list[BudgetStatus]] = {}
        self._statuses: dict[Key, BudgetStatus] = {}

    def matching(self, template: TemplateInfo) -> list[BudgetStatus]:
        if template not in self._matching:
            by_label = self._in_namespace(template.namespace)
            found = [entry for label in (None, *template.labels.items()) for entry in by_label.get(label, ())]
            statuses = [self._status(obj, budget) for obj, budget in found if matches(budget.selector, template.labels)]
            self._matching[template] = sorted(statuses, key=lambda status: status.key)
        return self._matching[template]

    def is_stale(self, status: BudgetStatus) -> bool:
        """Says whether the stored status, which the Eviction API obeys, disagrees with the pods and may stay wrong.

        When a pod that has several budgets changes, the controller counts only one of them again.
        """
        if (status.stored_allowance > 0) == (status.allowed() > 0):
            return False
        return any(len(self.matching(template)) > 1 for template in self._state.selected_templates(status.term))

    def _in_namespace(self, namespace: str) -> dict[tuple[str, str] | None, list[tuple[Obj, Budget]]]:
        """Returns a namespace's budgets, each filed under a label that it requires, or else under None."""
        if namespace not in self._parsed:
            by_label = self._parsed[namespace] = {}
            for obj in self._state.objects(KIND, namespace):
                if id(obj) not in self._by_identity:
                    self._by_identity[id(obj)] = obj, parse_budget(obj)
                if budget := self._by_identity[id(obj)][1]:
                    needed = [
                        (r.key, r.values[0]) for r in budget.selector if r.operator == "In" and len(r.values) == 1
                    ]
                    by_label.setdefault(needed[-1] if needed else None, []).append((obj, budget))
        return self._parsed[namespace]

    def _status(self, obj: Obj, budget: Budget) -> BudgetStatus:
        key, state = key_of(obj), self._state
        if key not in self._statuses:
            templates = list(state.selected_templates(PodTerm(budget.selector, frozenset({key[0]}))))
            healthy = sum(is_healthy(state, pod) for template in templates for pod in state.pods.of(template))
            scale = _scale(state, obj, templates) if budget.needs_scale else None
            stored = state.cluster.objects(KIND).get(key)  # a manifest that replaces it does not change its owner
            manager = manager_of(stored, owners_known=state.cluster.has_fields_of(3)) if stored else manager_of(obj)
            self._statuses[key] = BudgetStatus(key, obj, budget, healthy, scale, manager)
        return self._statuses[key]


class BudgetHealth:
    """Tracks how each budget's healthy pods have changed during one play."""

    def __init__(self, budgets: Budgets) -> None:
        self.matching, self.is_stale = budgets.matching, budgets.is_stale
        self.changes: Counter[Key] = Counter()
        self._relabelled: dict[Key, TemplateInfo] = {}

    def labelled(self, pod: PodInfo) -> TemplateInfo:
        """Returns the template whose labels the pod has now."""
        return self._relabelled.get(pod.key, pod.template) if self._relabelled else pod.template

    def swap_labels(self, pod: PodInfo, other: PodInfo) -> None:
        """Swaps two pods' labels, as a database's switchover does.

        Both must be ready, so that no count changes. A successor of the same name keeps the new labels.
        """
        self._relabelled[pod.key], self._relabelled[other.key] = self.labelled(other), self.labelled(pod)

    def of(self, pod: PodInfo) -> list[BudgetStatus]:
        return self.matching(self.labelled(pod))

    def count(self, pod: PodInfo, delta: int) -> None:
        for status in self.of(pod):
            self.changes[status.key] += delta

    def allowed_by_status(self, status: BudgetStatus) -> int:
        return status.stored_allowance + self.changes[status.key]


def is_healthy(state: ClusterState, pod: PodInfo) -> bool:
    """Says whether a budget counts the pod as healthy. A pod that a what-if has placed is taken to become ready."""
    if not pod.node or pod.terminating:
        return False
    if not pod.bound:
        return True
    status = pod.obj.get("status")
    for condition in sequence(dig(status, "conditions")):
        if dig(condition, "type") == "Ready":
            return bool(condition.get("status") == "True")
    # Only a list that berth made shows for certain that there is no such condition.
    return state.cluster.format < 2 and dig(status, "phase") in (None, "Running")


def may_lack_scale(owner: Owner) -> bool:
    """Says whether the owner is a custom resource that is not known to have a scale subresource."""
    return owner.group not in ("", "apps", "batch") and owner[:2] not in REPLICATED


def _has_failed(budget: Obj) -> bool:
    return any(dig(condition, "reason") == "SyncFailed" for condition in sequence(dig(budget, "status", "conditions")))


def _scale(state: ClusterState, obj: Obj, templates: Iterable[TemplateInfo]) -> int | None:
    """Returns the replicas that the pods' controllers ask for. If a controller was not read, its pods are counted."""
    asked: dict[tuple[str, str], int] = {}
    guessed = False
    for template in templates:
        if (owner := workload_owner(state, template)) is None:
            continue
        if owner.kind != "Deployment" and template.owner:  # a ReplicaSet stands for a Deployment, and for nothing else
            owner = template.owner
        if owner.kind in _NO_SCALE:
            return None
        replicas = (
            None if template.made_for else dig(stored_owner(state, owner, template.namespace), "spec", "replicas")
        )
        if type(replicas) is int:
            asked[owner[1:]] = replicas
        elif not template.terminating and not template.ended:
            guessed = guessed or not template.made_for
            asked[owner[1:]] = asked.get(owner[1:], 0) + len(state.pods.of(template))
    if guessed and _has_failed(obj):
        return None
    expected = dig(obj, "status", "expectedPods")
    return expected if guessed and type(expected) is int and expected else sum(asked.values())
