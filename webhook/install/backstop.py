"""The all-namespaces rule as a ValidatingAdmissionPolicy, which holds while the webhook is down."""

import json
import re

from webhook.engine import CONTROLLERS
from webhook.install import conditions, registration
from webhook.install.options import Options, resource
from webhook.model.catalog import RULES
from webhook.model.findings import AUDIT, ERROR, OFF, WARNING
from webhook.model.labels import BERTH, NAMESPACE_NAME
from webhook.model.paths import Obj
from webhook.model.sites import REQUIRED
from webhook.policy import Policy

RULE = "anti-affinity-all-namespaces"
ACTIONS = {ERROR: "Deny", WARNING: "Warn", AUDIT: "Audit"}


def _offending_keys(root: str) -> str:
    terms = f"spec.affinity.podAntiAffinity.{REQUIRED}"
    stranger_meets = f"e.operator == 'NotIn' || e.operator == (e.key == '{NAMESPACE_NAME}' ? 'Exists' : 'DoesNotExist')"
    return (
        f"({conditions.pod_of(root)}).?{terms}.orValue([]).filter(t, !(t.topologyKey in variables.nodeKeys)"
        " && has(t.namespaceSelector) && size(t.namespaceSelector.?matchLabels.orValue({})) == 0"
        f" && t.namespaceSelector.?matchExpressions.orValue([]).all(e, {stranger_meets})).map(t, t.topologyKey)"
    )


# What does not depend on the policy. It follows the variables that do.
VARIABLES = {
    "keys": _offending_keys("dyn(object)"),
    "oldKeys": f"request.operation == 'UPDATE' ? {_offending_keys('dyn(oldObject)')} : []",
    "added": "variables.keys.filter(k, size(variables.keys.filter(o, o == k))"
    " > size(variables.oldKeys.filter(o, o == k)))",
    "byController": f"request.operation == 'CREATE' && request.kind.kind in {json.dumps(CONTROLLERS)}"
    "[?request.userInfo.username].orValue([])",
    "exempt": "variables.exemptions.exists(e, (e.namespaces == '' || request.namespace.matches(e.namespaces))"
    " && (e.users + e.groups == '' || e.users != '' && request.userInfo.username.matches(e.users)"
    " || e.groups != '' && request.userInfo.?groups.orValue([]).exists(g, g.matches(e.groups))))",
}
VALIDATION = {
    "expression": "size(variables.added) == 0 || variables.exempt || variables.byController && !variables.strict",
    "messageExpression": f"'[{RULE}] required anti-affinity on \"' + string(variables.added[0])"
    f" + '\" repels pods of all namespaces. Fix: {RULES[RULE].remedy}'",
    "reason": "Forbidden",
}


def objects(options: Options) -> list[Obj]:
    mode = options.policy.modes[RULE]
    if mode == OFF:
        return []
    variables = _from_policy(options.policy) | VARIABLES
    spec = {
        "failurePolicy": "Ignore",
        "matchConstraints": {
            "resourceRules": registration.rules(conditions.WORKLOADS),
            "namespaceSelector": options.namespace_selector,
            # The API server's defaults, spelt out so that applying again changes nothing.
            "objectSelector": {},
            "matchPolicy": "Equivalent",
        },
        "variables": [{"name": name, "expression": expression} for name, expression in variables.items()],
        "validations": [VALIDATION],
    }
    binding = {"policyName": BERTH, "validationActions": [ACTIONS[mode]]}
    return [
        resource(registration.API_VERSION, "ValidatingAdmissionPolicy", spec=spec),
        resource(registration.API_VERSION, "ValidatingAdmissionPolicyBinding", spec=binding),
    ]


def _from_policy(policy: Policy) -> dict[str, str]:
    exemptions = [
        {"groups": _regex(e.groups), "namespaces": _regex(e.namespaces), "users": _regex(e.users)}
        for e in policy.exemptions
        if not e.rules or RULE in e.rules
    ]
    values = {"nodeKeys": policy.node_topology_keys, "exemptions": exemptions, "strict": policy.strict_controllers}
    return {name: json.dumps(value, separators=(",", ":"), ensure_ascii=False) for name, value in values.items()}


def _regex(patterns: tuple[str, ...]) -> str:
    """Shell-style patterns as one RE2 expression."""
    quoted = "|".join(re.sub(r"[\\.+()|{}^$]", r"\\\g<0>", pattern) for pattern in patterns)
    return f"^({quoted.replace('*', '.*').replace('?', '.').replace('[!', '[^')})$" if patterns else ""
