"""Models the controllers of Jobs and CronJobs."""

from webhook.model.paths import dig, sequence, text, value_at
from webhook.model.selectors import Selector
from webhook.scheduling.admission import kueue
from webhook.scheduling.admission.draft import Draft
from webhook.scheduling.admission.not_modelled import GANGS
from webhook.scheduling.controllers.workload import CURRENT, Workload
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.templates import TemplateInfo


class Job(Workload):
    """Asks for as many pods at once as `parallelism` says, or `completions` if that is less."""

    count_field = "parallelism"

    @property
    def ended(self) -> bool:
        conditions = sequence(dig(self.obj, "status", "conditions"))
        return any(
            dig(condition, "type") in ("Complete", "Failed") and condition.get("status") == "True"
            for condition in conditions
        )

    @property
    def starts_now(self) -> bool:
        return self.spec.get("suspend") is not True

    def replicas(self) -> int:
        if self.ended:
            return 0
        count = super().replicas()
        if self.scale is not None or self.spec.get("completions") is None:
            return count
        left = self.number((*self.path[:-2], "completions"), count) - self.number(("status", "succeeded"), 0)
        return max(0, min(count, left))

    @property
    def queue(self) -> str:
        """Returns the Kueue queue in which it waits. Kueue suspends a new Job, and resumes it once it is admitted."""
        is_admitted = self.kind == "Job" and "uid" in self.metadata and self.starts_now
        labels = value_at(self.obj, (*self.path[:-3], "metadata", "labels"))
        return "" if is_admitted or self.ended else text(dig(labels, kueue.QUEUE_LABEL))

    def template(self, state: ClusterState, revision: str = CURRENT) -> TemplateInfo:
        template = super().template(state, revision)
        if self.queue:  # its flavor may add labels and tolerations, so not even `never` can be told
            wait = kueue.wait_in(state, self.queue, template, self.replicas())
            path = (*self.path[:-3], "metadata", "labels", kueue.QUEUE_LABEL)
            template.uncertainties += (Uncertainty(path, wait.message, total=True),)
        return template

    def disruptions_borne(self) -> int | None:
        """Returns how many more evictions the Job can bear without failing, or None if no limit is known."""
        for rule in sequence(dig(self.spec, "podFailurePolicy", "rules")):
            if any(
                dig(condition, "type") == "DisruptionTarget" for condition in sequence(dig(rule, "onPodConditions"))
            ):
                if rule.get("action") == "Count":
                    break
                return 0 if rule.get("action") == "FailJob" else None
        limit, failed = self.spec.get("backoffLimit"), dig(self.obj, "status", "failed")
        return max(0, limit - (failed if type(failed) is int else 0)) if type(limit) is int else None

    def _prepare(self, draft: Draft) -> None:
        super()._prepare(draft)
        if self.spec.get("scheduling"):
            draft.uncertainties.append(Uncertainty((*self.path[:-2], "scheduling"), GANGS))

    def _with_own_labels(self, labels: dict[str, str], revision: str) -> dict[str, str]:
        if self.spec.get("manualSelector") is True:
            return labels
        added = {"job-name": self.name if self.kind == "Job" else revision, "controller-uid": revision}
        return {**added, **{f"batch.kubernetes.io/{key}": value for key, value in added.items()}, **labels}

    def _selector(self) -> Selector | None:
        return self._template_labels()  # its own selector names a uid


class CronJob(Job):
    """Stands for one run of a CronJob."""

    @property
    def starts_now(self) -> bool:
        return False
