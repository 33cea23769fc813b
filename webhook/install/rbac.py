"""The rights of berth's service account: only what the features that are on need."""

from collections.abc import Iterable

from webhook.install.options import OWN_SECRET, Options, resource
from webhook.model.forecast_scope import SCALED_KINDS
from webhook.model.labels import BERTH, MONITOR
from webhook.model.paths import Obj
from webhook.model.resources import (
    AUTOSCALER_STATUS,
    FORECAST,
    FORECAST_IF_ALLOWED,
    MONITORED_KINDS,
    RESOURCES,
    ZONE_SPREAD,
    kinds_for,
)

_API = "rbac.authorization.k8s.io"


def _allow(kinds: Iterable[str], *verbs: str, name: str = "", subresource: str = "") -> list[Obj]:
    groups: dict[str, list[str]] = {}
    for kind in kinds:
        groups.setdefault(RESOURCES[kind].group, []).append(RESOURCES[kind].plural + subresource)
    named = {"resourceNames": [name]} if name else {}
    return [{"apiGroups": [g], "resources": plurals, **named, "verbs": list(verbs)} for g, plurals in groups.items()]


_READ = ("get", "list", "watch")
RULES = {
    "inject": _allow(["ValidatingWebhookConfiguration", "MutatingWebhookConfiguration"], *_READ, "update", name=BERTH),
    # RBAC cannot limit `create` by name.
    "secret": _allow(["Secret"], "create") + _allow(["Secret"], "get", "update", name=OWN_SECRET),
    "nodes": _allow(["Node"], *_READ),
    "namespaces": _allow(["Namespace"], *_READ),
    "limitsConfigMap": _allow(["ConfigMap"], *_READ, name="berth-volume-limits"),
    "zoneSpread": _allow(kinds_for(ZONE_SPREAD), *_READ),
    "forecast": _allow(kinds_for(FORECAST, FORECAST_IF_ALLOWED), "list", "watch")
    + _allow(["ConfigMap"], "list", "watch", name=AUTOSCALER_STATUS)
    # For what was written a moment before a review.
    + _allow(["PriorityClass", "RuntimeClass", "StorageClass"], "get")
    + _allow(SCALED_KINDS, "get", subresource="/scale"),
}
MONITOR_RULES = [
    *_allow((kind for kind in MONITORED_KINDS if kind != AUTOSCALER_STATUS), "list", "watch"),
    *_allow(["ConfigMap"], "list", "watch", name=AUTOSCALER_STATUS),
    *_allow(["Event"], "create", "get", "update"),
]


def objects(options: Options) -> list[Obj]:
    on = {
        "inject": options.own_certificates,
        "nodes": True,  # a volume's affinity is written only by keys that the nodes carry
        "namespaces": any(exemption.namespace_selector for exemption in options.policy.exemptions),
        "zoneSpread": options.policy.volumes.spread_classes,
        "forecast": options.policy.scheduling.warn_at_admission,
    }
    return [
        resource("v1", "ServiceAccount", options.namespace, automountServiceAccountToken=True),
        *_grant(options, BERTH, "", [rule for feature, wanted in on.items() if wanted for rule in RULES[feature]]),
        *_grant(options, BERTH, options.namespace, RULES["secret"] if options.own_certificates else []),
        *_grant(
            options, "berth-volume-limits", "kube-system", RULES["limitsConfigMap"] if options.attach_limits else []
        ),
    ]


def of_monitor(options: Options) -> list[Obj]:
    account = resource("v1", "ServiceAccount", options.namespace, MONITOR, automountServiceAccountToken=True)
    return [account, *_grant(options, MONITOR, "", MONITOR_RULES, account=MONITOR)]


def _grant(options: Options, name: str, namespace: str, rules: list[Obj], account: str = BERTH) -> list[Obj]:
    if not rules:
        return []
    kind = "Role" if namespace else "ClusterRole"
    role = {"apiGroup": _API, "kind": kind, "name": name}
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": options.namespace}]
    return [
        resource(f"{_API}/v1", kind, namespace, name, rules=rules),
        resource(f"{_API}/v1", f"{kind}Binding", namespace, name, roleRef=role, subjects=subjects),
    ]
