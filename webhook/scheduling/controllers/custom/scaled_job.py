"""Reads KEDA's ScaledJob (pkg/scaling/executor/scale_jobs.go)."""

from collections.abc import Iterator

from webhook.model.owners import Owner
from webhook.model.products import keda
from webhook.scheduling.controllers.autoscaler import of_scaled_job
from webhook.scheduling.controllers.custom.resource import CustomResource, Pods, labelled

_JOB = ("spec", "jobTargetRef")


def scaled_job(resource: CustomResource) -> Iterator[Pods]:
    """Yields the pods of a ScaledJob's minimum number of Jobs, or of one Job if that minimum is zero."""
    own, bounds = {keda.JOB_LABEL: resource.name}, of_scaled_job(resource.obj)
    pods = Pods(_JOB, Owner("batch", "Job", f"{resource.name}-new"), labelled(own), labels=own)
    pods.unknown_labels = ("batch.kubernetes.io/", "job-name", "controller-uid")
    resource.copy_template(pods, (*_JOB, "template"))
    parallelism = resource.number((*_JOB, "parallelism"), 1)
    pods.count = max(bounds.least, min(parallelism, resource.number((*_JOB, "completions"), parallelism)))
    pods.suspended = bounds.is_paused or not bounds.least  # like a CronJob, it then takes no room from others
    yield pods
