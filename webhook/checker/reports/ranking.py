"""The order of findings in the reports that may have to leave some out."""

from webhook.checker.results import Finding
from webhook.model.findings import ERROR

# Among findings of one severity, harm to what runs comes first, then pods that will not run, then later trouble.
GRAVEST_RULES = (
    "harms-running-workload",
    "preempts-others",
    "unschedulable",
    "no-room",
    "rollout-deadlock",
    "budget-blocks-drain",
)
_RANKS = {rule: rank for rank, rule in enumerate(GRAVEST_RULES)}


def rank(finding: Finding) -> tuple[bool, int]:
    """Sorts the worst finding first."""
    return finding.severity != ERROR, _RANKS.get(finding.rule, len(_RANKS))
