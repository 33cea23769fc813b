"""The validating half of the webhook: the rules, within the bounds on one review's work."""

import time
from typing import TYPE_CHECKING

from webhook import engine
from webhook.model.kinds import Kind
from webhook.policy import Policy
from webhook.rules.rule import AT_ADMISSION
from webhook.server import bulk
from webhook.server.review import Request
from webhook.server.verdict import ALLOW, WARNINGS_KEPT, Verdict, unchecked

if TYPE_CHECKING:
    from webhook.server.forecasts.reviews import AdmissionForecasts

_TOO_LARGE = f"the object's placement holds more than {bulk.MAX_VALUES:,} values, which is too many to check"
_BUSY = "berth is too busy to check this much placement in time; try again"
_SHARE = 2 / 3  # of the request's time: the API server's clock started before ours


def validate(request: Request, kind: Kind, policy: Policy, forecasts: "AdmissionForecasts | None") -> Verdict:
    context = context_of(request)
    if request.length > bulk.NOT_WORTH_COUNTING:
        size, old_size = bulk.size_of(request.object, kind), bulk.Size()
        if size.too_large:
            return too_large(request, kind, policy)
        if request.old is not None:
            old_size = bulk.size_of(request.old, kind)
        if old_size.too_large:  # what is not read excuses nothing
            context = context._replace(old={})
        if not size.ordinary or not old_size.ordinary:
            if forecasts:
                forecasts.skip(request)
            return _bulky(request, kind, policy, context)
    findings = engine.evaluate(request.object, kind, policy, context)
    if forecasts and Verdict(findings).allowed:
        findings += forecasts.findings(request, policy, context)
    return Verdict(findings) if findings else ALLOW


def only_forecast(request: Request, policy: Policy, forecasts: "AdmissionForecasts | None") -> Verdict:
    """For a deletion, and for a kind that holds no placement."""
    findings = forecasts.findings(request, policy, context_of(request)) if forecasts else []
    return Verdict(findings) if findings else ALLOW


def too_large(request: Request, kind: Kind, policy: Policy) -> Verdict:
    return unchecked(_TOO_LARGE, deny=_could_be_denied(request, kind, policy))


def _bulky(request: Request, kind: Kind, policy: Policy, context: engine.Context) -> Verdict:
    def judged() -> Verdict | RecursionError:
        try:
            return Verdict(engine.evaluate(request.object, kind, policy, context, most_warnings=WARNINGS_KEPT))
        except RecursionError as error:  # raised on the thread, gevent would also print it
            return error

    verdict = bulk.in_background(judged, (request.deadline - time.monotonic()) * _SHARE)
    if isinstance(verdict, RecursionError):
        raise verdict
    if verdict is None:
        return unchecked(_BUSY, deny=_could_be_denied(request, kind, policy))
    return verdict


def _could_be_denied(request: Request, kind: Kind, policy: Policy) -> bool:
    """If not, there is nothing to gain by refusing what cannot be checked, and an old object must go on."""
    if request.old is not None and bulk.same_placement(request.object, request.old, kind):
        return False
    return engine.can_deny(request.object, kind, policy, context_of(request))


def context_of(request: Request) -> engine.Context:
    return engine.Context(
        request.namespace,
        request.actor,
        stored=True,
        old=request.old,
        stage=AT_ADMISSION,
        namespace_labels=request.namespace_labels,
    )
