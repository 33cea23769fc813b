"""Admission of a ControllerRevision that anyone but Kubernetes' own controllers writes."""

from webhook import engine
from webhook.model.revisions import REVISION, WRITERS, misspelt_key
from webhook.policy import Policy
from webhook.rules.catalog import SYNTAX_RULES
from webhook.rules.checks.anti_affinity import ALL_NAMESPACES
from webhook.server import validation
from webhook.server.review import Request
from webhook.server.verdict import ALLOW, Verdict


def validate(request: Request, policy: Policy) -> Verdict:
    if request.old is not None or request.actor.username in WRITERS:
        return ALLOW
    verdict = validation.validate(request, REVISION, policy, None)
    # Operators keep data of any shape in revisions, and the API server refuses an invalid pod by itself.
    findings = [finding for finding in verdict.findings if finding.rule not in SYNTAX_RULES]
    problems = [(ALL_NAMESPACES.name, problem) for problem in misspelt_key(request.object)]
    findings += engine.judge(problems, policy, validation.context_of(request))
    return verdict._replace(findings=findings)
