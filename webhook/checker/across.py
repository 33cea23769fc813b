"""Feeds the rules that hold objects against each other. They collect while the input is read, and report last."""

from collections.abc import Iterator
from functools import partial

from webhook.checker.locating import Later, Subject, place_for_later
from webhook.model.cluster import Cluster, key_of
from webhook.model.findings import Problem
from webhook.model.paths import Path
from webhook.model.sites import Site
from webhook.rules.catalog import RULES, rules_at
from webhook.rules.inventory import AUTOSCALERS, Scope, WorkloadInventory, workload_at

TYPES = AUTOSCALERS.union(*(rule.types | rule.also_collects for rule in RULES.values() if rule.collector))


class Across:
    def __init__(self, stage: str) -> None:
        self._inventory = WorkloadInventory()
        self._collectors = {rule.name: rule.collector() for rule in rules_at(stage) if rule.collector}

    def add_site(self, subject: Subject, site: Site, *, is_patch: bool, shows_pods: bool, refused: set[Path]) -> None:
        """`refused` has the terms that the API server would refuse. Those need no second finding."""
        workload = workload_at(site, subject.scope, is_patch=is_patch)
        self._inventory.add_workload(workload)
        if shows_pods:
            locate = partial(place_for_later, subject)
            for collector in self._collectors.values():
                collector.add_site(site, workload, locate, is_patch, refused)

    def add_object(self, subject: Subject, type_: tuple[str, str]) -> None:
        """Takes an object of one of TYPES."""
        obj, is_patch, locate = subject.manifest.obj, subject.manifest.is_patch, partial(place_for_later, subject)
        if type_ in AUTOSCALERS and not is_patch:
            self._inventory.add_autoscaler(obj, subject.scope)
        for name, collector in self._collectors.items():
            if type_ in RULES[name].types or type_ in RULES[name].also_collects:
                collector.add_object(obj, subject.scope, subject.names[2], locate, is_patch)

    def add_stored(self, cluster: Cluster) -> None:
        """What a cluster has counts where the input has nothing of the name."""
        for obj in (*cluster.objects("ScaledObject").values(), *cluster.objects("HorizontalPodAutoscaler").values()):
            self._inventory.add_autoscaler(obj, Scope(key_of(obj)[0]))
        for collector in self._collectors.values():
            collector.add_stored(cluster)

    def absorb(self, other: "Across") -> None:
        self._inventory.absorb(other._inventory)
        for name, collector in self._collectors.items():
            collector.absorb(other._collectors[name])

    def problems(self) -> Iterator[tuple[Later, str, Problem]]:
        """Yields each problem that shows once all objects are known, with its place and its rule."""
        for name, collector in self._collectors.items():
            yield from ((place, name, problem) for place, problem in collector.problems(self._inventory))
