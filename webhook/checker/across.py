"""The rules that hold an object against the others. They collect while the input is read, and report at its end."""

from collections.abc import Iterator

from webhook.checker.locating import Later, Subject, place_for_later
from webhook.model.budgets import parse_budget
from webhook.model.cluster import Cluster, key_of
from webhook.model.findings import Problem
from webhook.model.kinds import group_kind
from webhook.model.paths import Path
from webhook.model.sites import Site
from webhook.rules import budgets, own_pods, shared_disks
from webhook.rules.inventory import AUTOSCALERS, Inventory, Scope, workload_at

TYPES = {budgets.TYPE, *AUTOSCALERS, *shared_disks.TYPES, own_pods.KUSTOMIZATION, own_pods.COMPONENT}


class Across:
    def __init__(self) -> None:
        self._inventory, self._storage = Inventory(), shared_disks.Storage()
        self._common_labels: set[tuple[str, str]] = set()
        self._suspects: list[tuple[own_pods.Suspect, Later]] = []
        self._budgets: list[tuple[bytes, Later, Later]] = []  # with the places of its amount and its selector
        self._mounts: list[tuple[shared_disks.Mount, Later]] = []

    def add_site(self, subject: Subject, site: Site, *, is_patch: bool, shows_pods: bool, refused: set[Path]) -> None:
        """`refused` has the terms that the API server would refuse. Those need no second finding."""
        workload = workload_at(site, subject.scope, is_patch=is_patch)
        self._inventory.add_workload(workload)
        if not shows_pods:
            return
        for suspect in own_pods.suspects(site, subject.namespace, workload.labels):
            # A patch's base may have the selector.
            if suspect.selector or not (is_patch or suspect.problem.path in refused):
                self._suspects.append((suspect, place_for_later(subject, suspect.problem.path)))
        for mount in shared_disks.mounts(site, workload):
            self._mounts.append((mount, place_for_later(subject, mount.path)))

    def add_object(self, subject: Subject) -> None:
        """Takes an object of one of TYPES: a budget, an autoscaler, a storage object or a kustomization."""
        obj, type_ = subject.manifest.obj, group_kind(subject.manifest.obj)
        if type_ in (own_pods.KUSTOMIZATION, own_pods.COMPONENT):
            self._common_labels.update(own_pods.common_labels(obj))
        elif subject.manifest.is_patch:
            return
        elif type_ in AUTOSCALERS:
            self._inventory.add_autoscaler(obj, subject.scope)
        elif type_ in shared_disks.TYPES:
            self._storage.add(obj, subject.scope)
        elif budget := parse_budget(obj):
            amount, selector = (place_for_later(subject, at) for at in (budgets.amount_path(budget), budgets.SELECTOR))
            self._budgets.append(
                (budgets.pack(budgets.Written(subject.scope, subject.names[2], budget)), amount, selector)
            )

    def add_stored(self, cluster: Cluster) -> None:
        """What a cluster has counts where the input has nothing of the name."""
        stored = shared_disks.Storage()
        for _, kind in sorted(shared_disks.TYPES):
            for obj in cluster.objects(kind).values():
                stored.add({"kind": kind, **obj}, Scope(key_of(obj)[0]))
        self._storage.fall_back_on(stored)
        for obj in cluster.objects("HorizontalPodAutoscaler").values():
            self._inventory.add_autoscaler(obj, Scope(key_of(obj)[0]))

    def absorb(self, other: "Across") -> None:
        self._inventory.absorb(other._inventory)
        self._storage.absorb(other._storage)
        self._common_labels |= other._common_labels
        self._suspects += other._suspects
        self._budgets += other._budgets
        self._mounts += other._mounts

    def problems(self) -> Iterator[tuple[Later, str, Problem]]:
        """Yields each problem that shows once all objects are known, with its place and its rule."""
        suspects = [suspect for suspect, _ in self._suspects]
        confirmed = own_pods.confirmed(suspects, self._inventory, self._common_labels)
        for (suspect, place), is_confirmed in zip(self._suspects, confirmed, strict=True):
            if is_confirmed:
                yield place, own_pods.RULE, suspect.problem
        for index, problem in budgets.problems([packed for packed, _, _ in self._budgets], self._inventory):
            _, amount, selector = self._budgets[index]
            yield selector if problem.path == budgets.SELECTOR else amount, budgets.RULE, problem
        reported = None  # one change mends all of a workload's claims
        for mount, place in self._mounts:
            shared = shared_disks.problem(mount, self._storage, self._inventory)
            if shared and mount.workload is not reported:
                reported = mount.workload
                yield place, shared_disks.RULE, shared
