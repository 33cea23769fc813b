"""Defines what a rule reports.

A Problem comes from its check, and becomes a RuleFinding once the policy gives it a severity.
"""

from typing import Any, NamedTuple

from webhook.model.paths import Path, dotted

ERROR, WARNING, AUDIT, OFF = "error", "warning", "audit", "off"
EXEMPT = "exempt"  # not a mode: the severity of a finding that an exemption covers
SEVERITIES = (OFF, EXEMPT, AUDIT, WARNING, ERROR)  # from the mildest up


def milder(severity: str, other: str) -> str:
    return min(severity, other, key=SEVERITIES.index)


class Extent(NamedTuple):
    """How far a problem reaches, so that the same one can be seen to have grown."""

    pods: int = 0  # that would not run, or would be preempted
    is_total: bool = False  # none of the workload's pods would run, however many it asked for


class Problem(NamedTuple):
    path: Path
    message: str
    value: Any = None  # what offends; on UPDATE an equal value under the same rule is not new
    remedy: str = ""  # replaces the rule's general remedy
    api_path: Path = ()  # The API server reports the problem here, if that differs from `path`.
    mild: bool = False  # harmless here, so never more than a warning
    mistyped: bool = False  # the wrong JSON type, not just a wrong value
    extent: Extent = Extent()


class RuleFinding(NamedTuple):
    rule: str
    severity: str
    path: Path
    field: str
    message: str
    remedy: str
    value: Any = None
    waiver: str = ""  # why an error became a warning: "existing" or "controller"
    extent: Extent = Extent()

    @classmethod
    def of(cls, rule: str, severity: str, remedy: str, problem: Problem) -> "RuleFinding":
        if problem.mild and severity == ERROR:
            severity = WARNING
        field = dotted(problem.api_path or problem.path)
        remedy = problem.remedy or remedy
        return cls(rule, severity, problem.path, field, problem.message, remedy, problem.value, extent=problem.extent)
