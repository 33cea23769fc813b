"""Custom resources that embed core/v1 placement."""

from webhook.model.kinds import Kind, pod_spec, table

CUSTOM = table(
    Kind("argoproj.io", "Rollout", "rollouts", (pod_spec("spec.template.spec"),)),
)
