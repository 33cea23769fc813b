"""Reads OpenKruise's CloneSet, StatefulSet and DaemonSet."""

import re
from collections.abc import Iterator
from itertools import chain, count

from webhook.model.paths import Path, show
from webhook.scheduling.controllers.custom.resource import (
    CLAIMS,
    SELECTOR,
    TEMPLATE,
    CustomResource,
    NotPlain,
    Pods,
    numbered,
)
from webhook.scheduling.controllers.statefulset import POD_INDEX, POD_NAME

_PER_POD = ("apps.kruise.io/", "lifecycle.apps.kruise.io/", "pod-template-hash", POD_NAME, POD_INDEX)
_RANGE = re.compile(r"([0-9]{1,6})(?:-([0-9]{1,6}))?").fullmatch


def clone_set(resource: CustomResource) -> Iterator[Pods]:
    pods = _pods(resource)
    resource.copy_count(pods, ("spec", "replicas"))
    if resource.get(*CLAIMS):  # a pod keeps its name, and so its claims, through an update
        resource.copy(pods, CLAIMS, CLAIMS)
        pods.put(("spec", "podManagementPolicy"), "Parallel", pods.at)
        running = resource.running(pods.is_own)
        pods.names = lambda: chain(running, numbered(f"{resource.name}-new"))
    yield pods


def stateful_set(resource: CustomResource) -> Iterator[Pods]:
    pods = _pods(resource)
    resource.copy_count(pods, ("spec", "replicas"))
    for path in (CLAIMS, ("spec", "podManagementPolicy")):
        resource.copy(pods, path, path)
    start = resource.number(("spec", "ordinals", "start"), 0)
    reserved = {ordinal for at in resource.items("spec", "reserveOrdinals") for ordinal in _ordinals(resource, at)}
    pods.names = lambda: (f"{resource.name}-{i}" for i in count(start) if i not in reserved)
    yield pods


def daemon_set(resource: CustomResource) -> Iterator[Pods]:
    pods = _pods(resource)
    pods.one_per_node = True
    yield pods


def _pods(resource: CustomResource) -> Pods:
    pods = Pods(("spec",), resource.as_owner, resource.owned_by(resource.as_owner), unknown_labels=_PER_POD)
    pods.revision_label = "controller-revision-hash"
    resource.copy(pods, SELECTOR, SELECTOR)
    resource.copy_template(pods, TEMPLATE)
    return pods


def _ordinals(resource: CustomResource, at: Path) -> range:
    if (found := _RANGE(str(resource.get(*at)))) is None:
        raise NotPlain(at, f"{show(resource.get(*at))} is neither an ordinal nor a range such as 1-3")
    return range(int(found[1]), int(found[2] or found[1]) + 1)
