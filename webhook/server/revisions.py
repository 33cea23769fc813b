"""Admission of a ControllerRevision that anyone but Kubernetes' own controllers writes."""

from webhook import engine
from webhook.model.findings import Problem
from webhook.model.paths import show
from webhook.model.revisions import REVISION, WRITERS, keys_in_another_case
from webhook.policy import Policy
from webhook.rules.catalog import SYNTAX_RULES
from webhook.rules.checks.anti_affinity import ALL_NAMESPACES
from webhook.server import validation
from webhook.server.review import Request
from webhook.server.verdict import ALLOW, Verdict

_REMEDY = "Spell the key as Kubernetes' API does."


def validate(request: Request, policy: Policy) -> Verdict:
    if request.old is not None or request.actor.username in WRITERS:
        return ALLOW
    verdict = validation.validate(request, REVISION, policy, None)
    # Operators keep data of any shape in revisions, and the API server refuses an invalid pod by itself.
    findings = [finding for finding in verdict.findings if finding.rule not in SYNTAX_RULES]
    if path := next(keys_in_another_case(request.object), None):
        message = f"{show(path[-1])} is misspelt, yet the controller reads it, so this term cannot be checked"
        problem = (ALL_NAMESPACES.name, Problem(path, message, remedy=_REMEDY))
        findings += engine.judge([problem], policy, validation.context_of(request))
    return verdict._replace(findings=findings)
