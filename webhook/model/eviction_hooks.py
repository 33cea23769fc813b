"""Finds which admission webhooks and policies the API server asks about an eviction.

It follows k8s.io/apiserver's pkg/admission/plugin/webhook/predicates. The object of that request is the Eviction and
not the pod, and kubectl gives it no labels. So an objectSelector is held against no labels at all.
"""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

from webhook.model.paths import Obj, dig, sequence, text
from webhook.model.selectors import Labels, matches, parse_label_selector

CONFIGURATIONS = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")
POLICY, BINDING = "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"
HOOK_KINDS = (*CONFIGURATIONS, POLICY, BINDING)
_SELECTORS = ("namespaceSelector", "objectSelector")
_RESOURCES = ("pods/eviction", "pods/*", "*/eviction", "*/*")  # a bare `*` covers no subresource


class EvictionHook(NamedTuple):
    """Describes a webhook, or a policy with one of its bindings, that may refuse an eviction."""

    kind: str
    name: str  # of the configuration or the policy
    webhook: str  # its name within the configuration, or empty for a policy
    criteria: tuple[Obj, ...]  # each has a policy's `matchConstraints` form, and a request must meet them all
    fails_closed: bool
    has_conditions: bool  # it has matchConditions, which berth does not evaluate

    def is_asked(self, namespace_labels: Labels, pod_name: str, *, has_all_labels: bool) -> bool:
        """Says whether the hook sees a pod's eviction.

        If the Namespace was not read, a requirement on an unknown label is taken to be met.
        """
        for criteria in self.criteria:
            namespaces, objects = (parse_label_selector(dig(criteria, field)) or () for field in _SELECTORS)
            known = tuple(needed for needed in namespaces if has_all_labels or needed.key in namespace_labels)
            if not (matches(known, namespace_labels) and matches(objects, {}) and _rules_cover(criteria, pod_name)):
                return False
        return True


def covers_evictions(rule: Any) -> bool:
    wanted = {
        "operations": ("CREATE", "*"),
        "apiGroups": ("", "*"),
        "apiVersions": ("v1", "*"),
        "resources": _RESOURCES,
    }
    in_scope = dig(rule, "scope") != "Cluster"
    return in_scope and all(any(item in wanted[field] for item in sequence(dig(rule, field))) for field in wanted)


def is_for_evictions(webhook: Any) -> bool:
    return any(map(covers_evictions, sequence(dig(webhook, "rules"))))


def eviction_hooks(objects: Callable[[str], Sequence[Obj]]) -> Iterator[EvictionHook]:
    """Yields the cluster's eviction hooks. `objects` returns the cluster's objects of a kind."""
    for kind in CONFIGURATIONS:
        for configuration in objects(kind):
            for webhook in filter(is_for_evictions, sequence(configuration.get("webhooks"))):
                criteria = {**webhook, "resourceRules": webhook["rules"]}
                yield _hook(kind, configuration, text(webhook.get("name")), webhook, criteria)
    policies = {text(dig(policy, "metadata", "name")): policy for policy in objects(POLICY)}
    for binding in objects(BINDING):
        policy = policies.get(text(dig(binding, "spec", "policyName")))
        constraints = dig(policy, "spec", "matchConstraints")
        denies = "Deny" in sequence(dig(binding, "spec", "validationActions"))
        if policy and denies and any(map(covers_evictions, sequence(dig(constraints, "resourceRules")))):
            yield _hook(POLICY, policy, "", policy["spec"], constraints, dig(binding, "spec", "matchResources"))


def _hook(kind: str, holder: Obj, webhook: str, settings: Obj, *criteria: Obj) -> EvictionHook:
    name, fails_closed = text(dig(holder, "metadata", "name")), settings.get("failurePolicy") != "Ignore"
    return EvictionHook(kind, name, webhook, criteria, fails_closed, bool(settings.get("matchConditions")))


def _rules_cover(criteria: Obj, pod_name: str) -> bool:
    def covers(rule: Any) -> bool:
        names = sequence(dig(rule, "resourceNames"))
        return covers_evictions(rule) and (not names or pod_name in names)

    rules, excluded = (sequence(dig(criteria, field)) for field in ("resourceRules", "excludeResourceRules"))
    return (not rules or any(map(covers, rules))) and not any(map(covers, excluded))
