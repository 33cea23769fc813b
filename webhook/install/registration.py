"""The webhook configurations: what the API server sends to berth, and what it does when berth is down."""

import base64
from collections.abc import Iterable, Iterator

from webhook.install import all_namespaces, conditions, namespace_groups, volume_conditions
from webhook.install.options import PORT, Options, resource
from webhook.model import forecast_scope
from webhook.model.annotations import CA_FROM
from webhook.model.findings import ERROR
from webhook.model.kinds import VOLUME, Kind
from webhook.model.labels import BERTH
from webhook.model.paths import Obj
from webhook.model.resources import RESOURCES
from webhook.model.revisions import REVISION
from webhook.model.selectors import Selector
from webhook.rules.checks.anti_affinity import ALL_NAMESPACES

API_VERSION = "admissionregistration.k8s.io/v1"
_WRITES = ("CREATE", "UPDATE")


def configurations(options: Options) -> list[Obj]:
    objects = [
        resource(API_VERSION, "ValidatingWebhookConfiguration", webhooks=[*_validating(options), *_forecasts(options)]),
        resource(API_VERSION, "MutatingWebhookConfiguration", webhooks=_mutating(options)),
    ]
    # AKS otherwise edits each namespaceSelector, and the next `helm upgrade` conflicts with that edit.
    annotations = {"admissions.enforcer/disabled": "true"}
    if not options.url:
        annotations[CA_FROM] = f"{options.namespace}/{options.secret}"
    if options.cert_manager:
        annotations["cert-manager.io/inject-ca-from"] = f"{options.namespace}/{BERTH}"
    for obj in objects:
        obj["metadata"]["annotations"] = annotations
    return objects


def rules(kinds: Iterable[Kind]) -> list[Obj]:
    groups: dict[str, list[str]] = {}
    for kind in kinds:
        groups.setdefault(kind.group, []).append(kind.plural)
    return [_rule(group, plurals, *_WRITES) for group, plurals in groups.items()]


def workload_rules() -> list[Obj]:
    """Everything from which Kubernetes' own controllers copy a pod. A revision's template cannot be updated."""
    return [*rules(conditions.WORKLOADS), _rule(REVISION.group, [REVISION.plural], "CREATE")]


def _validating(options: Options) -> list[Obj]:
    custom = [kind for kind in options.policy.manifests.kinds.values() if not kind.builtin]
    hooks = [
        ("workloads", workload_rules(), conditions.WORKLOAD),
        ("volumes", rules([VOLUME]), volume_conditions.VOLUME_CHECK),
        # No condition: a CEL error on an untyped field would skip the very object that needs a look.
        ("custom-resources", rules(custom), ""),
    ]
    failure_policy = options.failure_policy if options.policy.mode == ERROR else "Ignore"
    workloads, *others = [
        _hook(options, name, "/validate", matched, condition, failure_policy) for name, matched, condition in hooks
    ]
    if not _only_all_namespaces_fails_closed(options):
        return [workloads, *others]
    # A workload goes to one of the two and never to both, so that it is judged, logged and counted once.
    added = all_namespaces.added_keys_for_webhook(options.policy)
    workloads["matchConditions"].append({"name": "adds-no-all-namespaces-term", "expression": f"size({added}) == 0"})
    return [workloads, *others, *_adding_a_term(options)]


def _forecasts(options: Options) -> list[Obj]:
    """These send what no rule needs to see, so they fail open whatever the failure policy is."""
    if not options.policy.scheduling.warn_at_admission:
        return []
    # A NodePool's writes are sent already, as a custom resource.
    operations = {**forecast_scope.CHANGES, "NodePool": ("DELETE",)}
    changes = {kind: _rule(RESOURCES[kind].group, [RESOURCES[kind].plural], *operations[kind]) for kind in operations}
    nodes = changes.pop("Node")
    workloads = rules(kind for kind in conditions.WORKLOADS if kind.kind != "PodTemplate")
    hooks = (
        ("forecast-workloads", workloads, conditions.FORECAST_WORKLOAD),
        ("forecast-changes", list(changes.values()), conditions.FORECAST_CHANGE),
        ("forecast-nodes", [nodes], conditions.FORECAST_NODE),
    )
    return [_hook(options, name, "/validate", matched, condition, "Ignore") for name, matched, condition in hooks]


def _adding_a_term(options: Options) -> Iterator[Obj]:
    """Yields the webhooks for a workload that adds an all-namespaces term. They fail closed, unless a label exempts."""
    policy = options.policy
    added = all_namespaces.added_keys_for_webhook(policy)

    def hook(name: str, selector: Selector, condition: str, failure_policy: str) -> Obj:
        made = _hook(options, name, "/validate", workload_rules(), condition, failure_policy)
        for key, operator, values in selector:
            listed = {"values": list(values)} if values else {}
            made["namespaceSelector"]["matchExpressions"].append({"key": key, "operator": operator, **listed})
        return made

    for index, group in enumerate(namespace_groups.divide(all_namespaces.exemptions_of(policy))):
        suffix = f"-{index}" if index else ""
        denied = "[]" if group.is_exempt else all_namespaces.added_keys_for_webhook(policy, group.exemptions)
        if not group.is_exempt:
            yield hook(all_namespaces.RULE + suffix, group.selector, f"size({denied}) > 0", "Fail")
        if group.exemptions:
            yield hook(
                f"exempt-by-label{suffix}", group.selector, f"size({added}) > 0 && size({denied}) == 0", "Ignore"
            )


def _only_all_namespaces_fails_closed(options: Options) -> bool:
    denies = ALL_NAMESPACES.mode_in(options.policy) == ERROR
    return denies and options.anti_affinity_failure_policy == "Fail" and options.failure_policy != "Fail"


def _volume_patches(options: Options) -> list[Obj]:
    """Two webhooks, of which only the second fails closed. In the other order, a patched volume would go to both.

    The first also takes the new volumes that need no confining. Do not give those a webhook with a new name: after
    `kubectl apply` it would have no CA bundle until a replica wrote one, and volumes would miss their patch.
    """
    policy = options.policy
    closed = options.volume_failure_policy if policy.mode == ERROR and policy.volumes.patch else "Ignore"
    # A server outside the cluster may have been given any provider.
    providers = volume_conditions.LOOKED_UP if options.url else filter(None, [options.cloud_provider])
    looked_up = {"lookedUp": " || ".join(volume_conditions.LOOKED_UP[name] for name in providers) or "false"}
    hooks = []
    for name, operations, condition, failure_policy in (
        ("volume-updates", _WRITES, volume_conditions.MAY_BE_MISSED, "Ignore"),
        ("volume-affinity", ("CREATE",), volume_conditions.MUST_NOT_BE_MISSED, closed),
    ):
        matched = [_rule("", [VOLUME.plural], *operations)]
        hook = _hook(options, name, "/mutate", matched, condition % looked_up, failure_policy)
        hooks.append({**hook, "timeoutSeconds": 10, "reinvocationPolicy": "IfNeeded"})  # a cloud may take seconds
    return hooks


def _mutating(options: Options) -> list[Obj]:
    def hook(name: str, rule: Obj, condition: str = "") -> Obj:
        return _hook(options, name, "/mutate", [rule], condition, "Ignore")

    hooks = _volume_patches(options)
    if options.url or options.policy.volumes.spread_classes:
        hooks.append(hook("zone-spread", _rule("", ["persistentvolumeclaims"], "CREATE")))
        hooks.append(
            hook("claim-updates", _rule("", ["persistentvolumeclaims"], "UPDATE"), volume_conditions.CLAIM_UPDATE)
        )
    if options.url or options.attach_limits:
        hooks.append(hook("attach-limits", _rule("storage.k8s.io", ["csinodes"], *_WRITES)))
    return hooks


def _hook(options: Options, name: str, route: str, matched: list[Obj], condition: str, failure_policy: str) -> Obj:
    service = {"name": BERTH, "namespace": options.namespace, "path": route, "port": PORT}
    client: Obj = {"url": options.url.rstrip("/") + route} if options.url else {"service": service}
    if options.ca_bundle:
        client["caBundle"] = base64.b64encode(options.ca_bundle).decode()
    return {
        "name": f"{name}.berth.internal",
        "admissionReviewVersions": ["v1", "v1beta1"],
        "clientConfig": client,
        "rules": matched,
        "namespaceSelector": options.namespace_selector,
        **({"matchConditions": [{"name": "has-something-to-check", "expression": condition}]} if condition else {}),
        "failurePolicy": failure_policy,
        "sideEffects": "None",
        "timeoutSeconds": 3,
    }


def _rule(group: str, resources: list[str], *operations: str) -> Obj:
    # The default scope is spelt out, or `kubectl apply` would see a change every time.
    return {
        "apiGroups": [group],
        "apiVersions": ["*"],
        "operations": list(operations),
        "resources": resources,
        "scope": "*",
    }
