"""Count every decision, and log those that deny, warn, audit or patch. No object's contents are logged."""

from functools import cache, lru_cache

from prometheus_client import Counter, Histogram

from webhook import log
from webhook.model.findings import AUDIT, ERROR, EXEMPT, WARNING
from webhook.server import metrics
from webhook.server.review import Request
from webhook.server.verdict import ALLOW, Verdict

_OUTCOMES = {ERROR: "denied", WARNING: "warned", AUDIT: "audited", EXEMPT: "exempt"}
_RANK = ("denied", "patched", "warned", "existing", "controller", "audited")


@cache
def _series(route: str, outcome: str) -> tuple[Counter, Histogram]:
    return metrics.REQUESTS.labels(route, outcome), metrics.LATENCY.labels(route)


@cache
def _decisions(rule: str, outcome: str) -> Counter:
    return metrics.DECISIONS.labels(rule, outcome)


@lru_cache(maxsize=256)
def _summary(decided: frozenset[tuple[str, str]]) -> tuple[str, list[dict[str, str]]]:
    """The outcome of a request as a whole, and its rules as the log lists them."""
    outcomes = {outcome for _, outcome in decided}
    outcome = next((o for o in _RANK if o in outcomes), "allowed")
    rules = [{"rule": rule, "outcome": result} for rule, result in sorted(decided)]
    return "warned" if outcome in ("existing", "controller") else outcome, rules


def count(route: str, outcome: str, seconds: float) -> None:
    requests, latency = _series(route, outcome)
    requests.inc()
    latency.observe(seconds)


def decision(route: str, request: Request, verdict: Verdict) -> str:
    """Returns the outcome of the request as a whole."""
    if verdict is ALLOW:
        return "allowed"
    decided = {(f.rule, f.waiver or _OUTCOMES[f.severity]) for f in verdict.findings}
    if verdict.refusal or verdict.patch or verdict.notes:
        decided.add((verdict.feature, "denied" if verdict.refusal else "patched" if verdict.patch else "warned"))
    if verdict.withheld:
        decided.add((verdict.feature, "audited"))
    for rule, outcome in decided:
        _decisions(rule, outcome).inc()
    outcome, rules = _summary(frozenset(decided))
    if outcome != "allowed":
        log.event(
            "info",
            "decision",
            outcome=outcome,
            route=route,
            uid=request.uid[:128],
            operation=request.operation,
            kind=request.group_kind[1][:128],
            namespace=request.namespace[:63],
            name=request.name[:253],
            user=request.actor.username[:253],
            dryRun=request.dry_run,
            rules=rules,
            **({"would": verdict.withheld} if verdict.withheld else {}),
        )
    return outcome
