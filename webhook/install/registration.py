"""The webhook configurations: what the API server sends to berth, and what it does when berth is down."""

import base64
from collections.abc import Callable, Iterable

from webhook.model.kinds import VOLUME, Kind
from webhook.model.paths import Obj
from webhook.policy import Policy

NAME = "berth"
NAMESPACE = "berth-system"
ClientConfig = Callable[[str], Obj]  # from a route

_WRITES = ["CREATE", "UPDATE"]


def by_url(url: str, ca: bytes) -> ClientConfig:
    return lambda route: {"url": url.rstrip("/") + route, "caBundle": base64.b64encode(ca).decode()}


def configurations(policy: Policy, client: ClientConfig) -> list[Obj]:
    def hook(name: str, route: str, rules: list[Obj], failure: str = "Ignore", timeout: int = 3) -> Obj:
        excluded = {"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["kube-system", NAMESPACE]}
        return {
            "name": f"{name}.berth.internal",
            "admissionReviewVersions": ["v1", "v1beta1"],
            "clientConfig": client(route),
            "rules": rules,
            "namespaceSelector": {"matchExpressions": [excluded]},
            "failurePolicy": failure,
            "sideEffects": "None",
            "timeoutSeconds": timeout,
        }

    validating = [hook("placement", "/validate", _rules(policy.manifests.kinds.values()))]
    mutating = [
        hook("volumes", "/mutate", [_rule("", [VOLUME.plural], ["CREATE"])], "Fail", 10),
        hook("volume-updates", "/mutate", [_rule("", [VOLUME.plural], ["UPDATE"])]),
        hook("claims", "/mutate", [_rule("", ["persistentvolumeclaims"], ["CREATE"])]),
        hook("attach-limits", "/mutate", [_rule("storage.k8s.io", ["csinodes"], _WRITES)]),
    ]
    return [
        {"apiVersion": "admissionregistration.k8s.io/v1", "kind": kind, "metadata": {"name": NAME}, "webhooks": hooks}
        for kind, hooks in (("ValidatingWebhookConfiguration", validating), ("MutatingWebhookConfiguration", mutating))
    ]


def _rules(kinds: Iterable[Kind]) -> list[Obj]:
    groups: dict[str, list[str]] = {}
    for kind in kinds:
        groups.setdefault(kind.group, []).append(kind.plural)
    return [_rule(group, plurals, _WRITES) for group, plurals in groups.items()]


def _rule(group: str, resources: list[str], operations: list[str]) -> Obj:
    return {"apiGroups": [group], "apiVersions": ["*"], "operations": list(operations), "resources": resources}
