"""The all-namespaces rule as a ValidatingAdmissionPolicy, which the API server enforces by itself."""

from webhook.install import registration
from webhook.install.all_namespaces import RULE, added_keys_for_backstop, literal
from webhook.install.options import Options, resource
from webhook.model.findings import AUDIT, ERROR, OFF, WARNING
from webhook.model.labels import BERTH
from webhook.model.paths import Obj
from webhook.rules.checks.anti_affinity import ALL_NAMESPACES

ACTIONS = {ERROR: "Deny", WARNING: "Warn", AUDIT: "Audit"}
VALIDATION = {
    "expression": "size(variables.added) == 0",
    "messageExpression": f"'[{RULE}] required anti-affinity on \"' + string(variables.added[0])"
    f" + '\" repels pods of all namespaces. Fix: {ALL_NAMESPACES.remedy}' + variables.help",
    "reason": "Forbidden",
}


def objects(options: Options) -> list[Obj]:
    mode = ALL_NAMESPACES.mode_in(options.policy)
    if mode == OFF:
        return []
    variables = {"added": added_keys_for_backstop(options.policy), "help": literal(options.policy.with_help(""))}
    spec = {
        "failurePolicy": "Fail",  # or enough terms would run the expression past its cost limit, and so pass
        "matchConstraints": {
            "resourceRules": registration.workload_rules(),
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
