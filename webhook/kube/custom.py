"""Reads the custom resources that hold placement from a live cluster."""

from collections.abc import Callable, Iterable, Iterator
from http import HTTPStatus
from urllib.parse import quote

from webhook.kube.client import Api, ApiError
from webhook.kube.discovery import Discovery
from webhook.model.kinds import Kind
from webhook.model.paths import Obj, mapping


def custom_objects(
    api: Api, kinds: Iterable[Kind], failed: Callable[[Kind, ApiError], None], *, namespace: str = ""
) -> Iterator[Obj]:
    """Yields the objects of these kinds in one namespace, or in the whole cluster.

    A kind that cannot be listed is reported to `failed`, and does not stop the others.
    """
    discovery = Discovery(api)
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespace else ""
    for kind in kinds:
        try:
            version, namespaced = discovery.find(kind.group, kind.plural)
            if version and (namespaced or not namespace):
                for item in api.items(f"/apis/{version}{scope}/{kind.plural}", _without_managed_fields):
                    yield {"apiVersion": version, "kind": kind.kind, **item}
        except ApiError as error:
            if error.status != HTTPStatus.NOT_FOUND:  # a 404 means that the kind was uninstalled a moment ago
                failed(kind, error)


def custom_object(api: Api, kind: Kind, name: str, namespace: str) -> Obj | None:
    """Returns one object, or None if the cluster has no such object or does not serve its kind."""
    version, namespaced = Discovery(api).find(kind.group, kind.plural)
    if not version:
        return None
    scope = f"/namespaces/{quote(namespace, safe='')}" if namespaced else ""
    try:
        return _without_managed_fields(api.get(f"/apis/{version}{scope}/{kind.plural}/{quote(name, safe='')}"))
    except ApiError as error:
        if error.status != HTTPStatus.NOT_FOUND:
            raise
        return None


def _without_managed_fields(item: Obj) -> Obj:
    """Drops `managedFields`, which would take much of the memory of a list that is held whole."""
    mapping(item.get("metadata")).pop("managedFields", None)
    return item
