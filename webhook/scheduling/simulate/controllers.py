"""Models what Kubernetes' controllers do when a pod goes, starts or is refused."""

from collections import Counter
from collections.abc import Iterator
from itertools import groupby

from webhook.model.cluster import Key
from webhook.model.owners import Owner
from webhook.model.paths import dig
from webhook.scheduling.admission import resource_quota
from webhook.scheduling.controllers.ownership import stored_owner
from webhook.scheduling.simulate.baseline import Baseline, ordinal_of
from webhook.scheduling.simulate.budgets import BudgetHealth
from webhook.scheduling.simulate.choices import Choices
from webhook.scheduling.simulate.wanted import WantedPod
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.pods import PodInfo
from webhook.scheduling.state.templates import TemplateInfo

# These make a pod of a new name as soon as the old one is terminating. Others wait until it is gone.
REPLACE_AT_ONCE = ("ReplicaSet", "ReplicationController", "Deployment", "Job", "CronJob")
_SUFFIX = "'s replacement"


class Controllers:
    """Acts as the workloads' controllers and the disruption controller during one play."""

    def __init__(self, baseline: Baseline, choices: Choices) -> None:
        self._baseline, self._choices = baseline, choices
        self.budgets = BudgetHealth(baseline.budgets)
        self.uncreated: list[WantedPod] = []
        self.retried: list[WantedPod] = []  # A quota kept these pods out, and some of it has since been freed.
        self._retried_namespaces: set[str] = set()
        self._unready: dict[Key, set[int]] = {}
        self._failures: Counter[tuple[str, Owner | None]] = Counter()
        self._failed_jobs: set[tuple[str, Owner | None]] = set()

    def count_ready(self, pod: PodInfo, delta: int) -> None:
        """Records that a pod has become ready (1), or has stopped being ready (-1)."""
        self.budgets.count(pod, delta)
        if (unready := self._unready_members(pod)) is not None:
            (unready.discard if delta > 0 else unready.add)(ordinal_of(pod))

    def pod_deleted(self, pod: PodInfo, *, replace: bool) -> WantedPod | None:
        """Records that a pod was deleted, and returns the successor that its controller wants, if any."""
        template = pod.template
        if (borne := self._baseline.disruptions_borne(template)) is not None:
            self._failures[template.namespace, template.owner] += 1
            if self._failures[template.namespace, template.owner] > borne:
                self._failed_jobs.add((template.namespace, template.owner))
        if not replace or not template.owner or template.terminating or self.has_failed(template):
            return None
        name = pod.name.removesuffix(_SUFFIX) + _SUFFIX if template.owner.kind in REPLACE_AT_ONCE else pod.name
        self.uncreated.append(
            successor := WantedPod(PodInfo(name, self._baseline.successor_template(pod), pod.mounts), pod)
        )
        return successor

    def quota_freed(self, namespace: str) -> None:
        if namespace not in self._retried_namespaces:
            self._retried_namespaces.add(namespace)
            kept_out = [WantedPod(pod, was_waiting=True) for pod in self._baseline.kept_out_by_quota(namespace)]
            self.uncreated += kept_out
            self.retried += kept_out

    def has_failed(self, template: TemplateInfo) -> bool:
        """Says whether the template's Job has lost more pods than it may.

        Its other pods' room is not counted as free.
        """
        return bool(self._failed_jobs) and (template.namespace, template.owner) in self._failed_jobs

    def is_refused_for_good(self) -> bool:
        """Says whether successors are missing, and every one of them has been refused."""
        missing = [wanted for wanted in self.uncreated if wanted.predecessor]
        return bool(missing) and all(wanted.refusal for wanted in missing)

    def creatable(self, state: ClusterState) -> Iterator[list[WantedPod]]:
        """Yields the pods that can be created now, a template at a time. The caller adds each lot to the state."""
        in_turn, self.uncreated = self._choices.order(self.uncreated), []
        # Even in parallel, a StatefulSet takes its members in batches of 1, 2, 4 and so on, and stops at a refusal.
        first_batches: dict[Key, int] = {}
        for wanted in in_turn:
            if key := stateful_set_of(wanted.pod):
                first_batches[key] = min(_batch(wanted.pod), first_batches.get(key, _batch(wanted.pod)))
        held_back: dict[Key, WantedPod] = {}
        for _, run in groupby(sorted(in_turn, key=lambda w: _rank(w.pod, first_batches)), lambda w: w.pod.template):
            alike = list(run)
            ready = [wanted for wanted in alike if self._is_due(state, wanted, held_back)]
            admitted = self._admitted(state, ready) if ready else 0
            for wanted in ready[admitted:]:
                if key := stateful_set_of(wanted.pod):
                    held_back.setdefault(key, wanted)
            if admitted:
                yield ready[:admitted]
            self.uncreated += [wanted for wanted in alike if not wanted.created]

    def _is_due(self, state: ClusterState, wanted: WantedPod, held_back: dict[Key, WantedPod]) -> bool:
        pod, owner = wanted.pod, wanted.pod.template.owner
        if owner is None or owner.kind in REPLACE_AT_ONCE:
            return True
        wanted.waits_for = min((i for i in self._unready_members(pod) or () if i < ordinal_of(pod)), default=None)
        refused = held_back.get((pod.template.namespace, owner.name))
        if refused and _batch(refused.pod) < _batch(pod):
            wanted.refusal = refused.refusal
            return False
        old = wanted.predecessor
        is_ending = old and any(other.terminating and other.key == old.key for other in state.pods.on(old.node))
        return wanted.waits_for is None and not is_ending

    def _admitted(self, state: ClusterState, alike: list[WantedPod]) -> int:
        """Returns how many of these the API server takes, and tells the rest why not."""
        first, baseline = alike[0], self._baseline
        refusal = baseline.refusal(first.pod.template) if first.predecessor or first.was_waiting else None
        may_exceed = refusal is None and (first.predecessor is None or baseline.is_over_quota(first.pod))
        shortage = resource_quota.shortage(state, [wanted.pod for wanted in alike]) if may_exceed else None
        admitted = 0 if refusal else shortage.allowed if shortage else len(alike)
        for number, wanted in enumerate(alike):
            wanted.refusal = None if number < admitted else refusal or shortage
        return admitted

    def _unready_members(self, pod: PodInfo) -> set[int] | None:
        if (key := stateful_set_of(pod)) is None or (at_first := self._baseline.unready_members(pod.template)) is None:
            return None
        return self._unready.setdefault(key, set(at_first))


def stateful_set_of(pod: PodInfo) -> Key | None:
    owner = pod.template.owner
    return (pod.template.namespace, owner.name) if owner and owner.kind == "StatefulSet" else None


def _batch(member: PodInfo) -> int:
    return (ordinal_of(member) + 1).bit_length()


def _rank(pod: PodInfo, first_batches: dict[Key, int]) -> int:
    """Returns how many batches of its StatefulSet come before the pod's own."""
    return _batch(pod) - first_batches[key] if (key := stateful_set_of(pod)) else 0


def waits_for_the_end(state: ClusterState, template: TemplateInfo) -> bool:
    """Says whether the pod's controller makes a successor only once the pod has gone."""
    owner = template.owner
    if owner is None or owner.kind in ("DaemonSet", "Node"):
        return False
    policy = dig(stored_owner(state, owner, template.namespace), "spec", "podReplacementPolicy")
    return owner.kind not in REPLACE_AT_ONCE or policy == "Failed"
