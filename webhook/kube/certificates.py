"""Keep the certificate Secret current, and its bundle in the webhook configurations."""

import base64
from datetime import datetime

from webhook.kube.client import Api, ApiError
from webhook.kube.paths import path_of
from webhook.model.annotations import CA_FROM
from webhook.model.labels import BERTH
from webhook.model.paths import Obj, dig, mapping
from webhook.tls import issue, rotation

CONFIGURATIONS = ("ValidatingWebhookConfiguration", "MutatingWebhookConfiguration")


def reconcile(api: Api, secret: str, configuration: str, wanted: rotation.Wanted, now: datetime) -> rotation.Data:
    """One pass, which returns the Secret's data. A write that loses to another replica raises ApiError 409."""
    # Read before the Secret: a replica that holds an older bundle then loses its write, and cannot undo a newer one.
    paths = [path_of(kind, configuration) for kind in CONFIGURATIONS]
    registered = {path: found for path in paths if (found := _get(api, path)) and _is_managed(found, secret)}
    namespace, name = secret.split("/")
    stored = _get(api, path_of("Secret", name, namespace))
    before = {key: base64.b64decode(value) for key, value in ((stored or {}).get("data") or {}).items()}
    injected = not any(_lacking(found, before.get(rotation.BUNDLE, b"")) for found in registered.values())
    data = rotation.advance(before, wanted, now, bundle_injected=injected)
    encoded = {key: _encode(value) for key, value in data.items()}
    if stored is None:
        metadata = {"name": name, "labels": {"app.kubernetes.io/name": configuration}}
        created = {"metadata": metadata, "type": "kubernetes.io/tls", "data": encoded}
        api.send("POST", path_of("Secret", "", namespace), created)
    elif data != before:
        api.send("PUT", path_of("Secret", name, namespace), {**stored, "data": encoded})
    for path, found in registered.items():
        if lacking := _lacking(found, data[rotation.BUNDLE]):
            for client in lacking:
                client["caBundle"] = encoded[rotation.BUNDLE]
            found = api.send("PUT", path, found)
        _release_ownership(api, path, found)
    return data


def _release_ownership(api: Api, path: str, configuration: Obj) -> None:
    """While berth is a manager of the bundles, a server-side apply of your own CA, as by Helm 4, is a conflict."""
    metadata = configuration["metadata"]
    managers = metadata.get("managedFields") or []
    others = [entry for entry in managers if entry.get("manager") != BERTH]
    if others and others != managers:
        api.send("PUT", path, {**configuration, "metadata": {**metadata, "managedFields": others}})


def _get(api: Api, path: str) -> Obj | None:
    try:
        return api.get(path, timeout=10)
    except ApiError as error:
        if error.status == 404:  # not applied yet, or deleted to turn berth off
            return None
        raise


def _is_managed(configuration: Obj, secret: str) -> bool:
    """Whether the bundle is this Secret's to keep. It is not once the install has moved to another certificate."""
    annotations = mapping(dig(configuration, "metadata", "annotations"))
    if any(key.startswith("cert-manager.io/inject-") for key in annotations):
        return False
    if CA_FROM in annotations:
        return bool(annotations[CA_FROM] == secret)
    # A registration by URL or by hand names no Secret, so only its bundles can tell.
    bundles = {hook["clientConfig"].get("caBundle") for hook in configuration.get("webhooks") or ()}
    return all(issue.holds_own_ca(base64.b64decode(bundle)) for bundle in bundles if bundle)


def _lacking(configuration: Obj, bundle: bytes) -> list[Obj]:
    clients = [hook["clientConfig"] for hook in configuration.get("webhooks") or ()]
    return [client for client in clients if client.get("caBundle") != _encode(bundle)]


def _encode(value: bytes) -> str:
    return base64.b64encode(value).decode()
