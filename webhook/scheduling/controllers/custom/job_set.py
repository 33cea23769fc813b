"""Reads a JobSet (pkg/controllers/jobset_controller.go)."""

from collections.abc import Iterator

from webhook.model.owners import Owner
from webhook.model.paths import Path, show
from webhook.scheduling.controllers.custom.resource import CustomResource, Pods, labelled
from webhook.scheduling.errors import Uncertainty

_PREFIX, _ALPHA = "jobset.sigs.k8s.io/", "alpha.jobset.sigs.k8s.io/"
_UNKNOWN_LABELS = (_PREFIX, "batch.kubernetes.io/", "job-name", "controller-uid")
_OWN_CONTROLLER = _PREFIX + "jobset-controller"


def job_set(resource: CustomResource) -> Iterator[Pods]:
    jobs = resource.items("spec", "replicatedJobs")
    needs = [need for at in jobs for need in resource.items(*at, "dependsOn")]
    awaited = {resource.text(*need, "name") for need in needs if resource.get(*need, "status") == "Complete"}
    statuses = {resource.text(*at, "name"): at for at in resource.items("status", "replicatedJobsStatus")}
    for at in jobs:
        name, job = resource.text(*at, "name"), (*at, "template", "spec")
        labels = {_PREFIX + "jobset-name": resource.name, _PREFIX + "replicatedjob-name": name}
        owner = Owner("batch", "Job", f"{resource.name}-{name}")
        pods = Pods(at, owner, labelled(labels), name, labels=labels, unknown_labels=_UNKNOWN_LABELS)
        resource.copy_template(pods, (*job, "template"))
        parallelism = resource.number((*job, "parallelism"), 1)
        done = resource.number((*statuses[name], "succeeded"), 0) if name in statuses else 0
        left = max(0, resource.number((*at, "replicas"), 1) - done)
        pods.count = left * min(parallelism, resource.number((*job, "completions"), parallelism))
        pods.suspended, pods.ends_first = resource.get("spec", "suspend") is True, name in awaited
        pods.ended = bool(resource.get("status", "terminalState"))
        pods.uncertainties += _not_modelled(resource, at)
        yield pods


def _not_modelled(resource: CustomResource, job: Path) -> Iterator[Uncertainty]:
    for annotations in (("metadata", "annotations"), (*job, "template", "metadata", "annotations")):
        if resource.get(*(at := (*annotations, _ALPHA + "exclusive-topology"))) is not None:
            # With that strategy, the pods also get a toleration.
            by_selector = resource.get(*annotations, _ALPHA + "node-selector") is not None
            yield Uncertainty(at, "a topology domain for each Job is not modelled", total=by_selector)
    if resource.get(*(at := ("spec", "volumeClaimPolicies"))):
        yield Uncertainty(at, "the claims that these make are not modelled")
    if (manager := resource.get(*(at := ("spec", "managedBy")))) not in (None, _OWN_CONTROLLER):
        yield Uncertainty(at, f"{show(manager)} runs it, perhaps on another cluster", total=True)
