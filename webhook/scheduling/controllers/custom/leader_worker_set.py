"""Reads a LeaderWorkerSet (pkg/controllers and pkg/webhooks/pod_webhook.go)."""

from collections.abc import Iterator
from itertools import count

from webhook.model.owners import Owner
from webhook.scheduling.controllers.autoscaler import autoscaler_for, scaling_note
from webhook.scheduling.controllers.custom.resource import CLAIMS, CustomResource, Pods
from webhook.scheduling.controllers.statefulset import POD_INDEX, POD_NAME
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.state.templates import TemplateInfo

_PREFIX = "leaderworkerset.sigs.k8s.io/"
_NAME, _WORKER_INDEX = _PREFIX + "name", _PREFIX + "worker-index"
_AT = ("spec", "leaderWorkerTemplate")


def leader_worker_set(resource: CustomResource) -> Iterator[Pods]:
    """Yields the leaders and the workers.

    Each replica is `size` pods. The one with index 0 leads, and is like the rest unless it has a template of its own.
    """
    size = resource.number((*_AT, "size"), 1)
    if resource.get(*_AT, "leaderTemplate") is None:
        yield _pods(resource, "worker", range(size))
        return
    leaders = _pods(resource, "leader", range(1))
    leaders.labels = {**leaders.labels, _WORKER_INDEX: "0"}
    yield leaders
    if size > 1:
        yield _pods(resource, "worker", range(1, size))


def _pods(resource: CustomResource, role: str, indexes: range) -> Pods:
    name = resource.name

    def is_own(template: TemplateInfo) -> bool:
        leads = template.labels.get(_WORKER_INDEX) == "0"
        return template.labels.get(_NAME) == name and (0 in indexes if leads else role == "worker")

    pods = Pods((*_AT, f"{role}Template"), Owner("apps", "StatefulSet", name), is_own, role, labels={_NAME: name})
    pods.revision_label, pods.unknown_labels = _PREFIX + "template-revision-hash", (_PREFIX, POD_NAME, POD_INDEX)
    pods.names = lambda: (f"{name}-{i}-{j}" if j else f"{name}-{i}" for i in count() for j in indexes or range(1))
    resource.copy_template(pods, pods.at)
    resource.copy(pods, CLAIMS, (*_AT, "volumeClaimTemplates"))
    pods.put(("spec", "podManagementPolicy"), "Parallel", pods.at)
    replicas = resource.number(("spec", "replicas"), 1)
    autoscaler = autoscaler_for(resource.state, resource.namespace, resource.kind.kind, name)
    if autoscaler and (note := scaling_note(autoscaler, replicas)):
        replicas = autoscaler.settled(replicas)
        pods.notes.append(note)
    pods.count = replicas * len(indexes)
    for key in ("exclusive-topology", "subgroup-exclusive-topology"):
        if resource.get(*(at := ("metadata", "annotations", _PREFIX + key))):
            pods.uncertainties.append(Uncertainty(at, "a topology domain for each group of pods is not modelled"))
    return pods
