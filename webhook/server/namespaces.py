"""Gives a review the labels of its Namespace, for the exemptions that have a `namespaceSelector`.

A watch may be a moment behind, and one `kubectl apply` often labels a Namespace and then fills it. So wherever the
labels decide between a denial and none, the Namespace is read from the API server. The watch decides the rest, and
stands in when that read fails.
"""

from collections.abc import Callable
from typing import TYPE_CHECKING

from webhook import engine
from webhook.model.findings import ERROR
from webhook.model.paths import Obj, dig, mapping
from webhook.model.selectors import Labels
from webhook.policy import Policy
from webhook.rules.catalog import RULES
from webhook.server.review import Request
from webhook.server.verdict import Verdict

if TYPE_CHECKING:
    from webhook.kube.watch import ClusterWatch

_UNREAD = "An exemption's namespaceSelector may cover this, but berth could not read the Namespace."


def judge_with_labels(
    judge: Callable[[], Verdict], request: Request, policy: Policy, state: "ClusterWatch | None"
) -> Verdict:
    """Sets `request.namespace_labels` and calls `judge`. Calls it again if the watch turns out to be behind."""
    if not request.namespace or not policy.reads_namespace_labels:
        return judge()
    watched = request.namespace_labels = _labels(state.cluster.get("Namespace", request.namespace) if state else None)
    verdict = judge()
    context = engine.Context(request.namespace, request.actor)
    # What was refused as too large to check has no findings, and may have broken any rule.
    rules = RULES if verdict.feature else {finding.rule for finding in verdict.findings if not finding.waiver}
    at_stake = {rule for rule in rules if engine.depends_on_labels(rule, policy, context)}
    if state is not None and at_stake:
        could_deny = any(engine.severity_of(rule, policy, context) == ERROR for rule in at_stake)
        if could_deny or watched is None or not state.current("Namespace"):
            from webhook.server.fresh import Fresh

            read = _labels(Fresh(state.api, request.deadline).get("Namespace", request.namespace))
            if read is not None and read != watched:
                request.namespace_labels = read
                return judge()
    return _with_doubt(verdict, at_stake) if watched is None and at_stake else verdict


def _labels(namespace: Obj | None) -> Labels | None:
    return mapping(dig(namespace, "metadata", "labels")) if namespace else None


def _with_doubt(verdict: Verdict, rules: set[str]) -> Verdict:
    findings = [f._replace(remedy=f"{_UNREAD} {f.remedy}") if f.rule in rules else f for f in verdict.findings]
    return verdict._replace(findings=findings)
