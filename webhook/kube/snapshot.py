"""Lists a live cluster once, as far as the user's rights go."""

from collections.abc import Callable, Iterable
from datetime import UTC, datetime
from functools import partial
from http import HTTPStatus

from webhook.autoscaler_status import reduced_status
from webhook.kube.client import Api, ApiError
from webhook.kube.discovery import Discovery
from webhook.kube.paths import path_of
from webhook.model.cluster import Cluster, key_of
from webhook.model.paths import Obj, listed, mapping, sequence, show, text
from webhook.model.resources import (
    AUTOSCALER_STATUS,
    LIMITS_CONFIG_MAP,
    RESOURCES,
    SNAPSHOT_FORMAT,
    SNAPSHOT_KINDS,
    trim,
)

Name = tuple[str, str, str]  # kind, namespace ("" for cluster-scoped kinds), name

_FORBIDDEN, _NOT_FOUND = HTTPStatus.FORBIDDEN, HTTPStatus.NOT_FOUND


def take_snapshot(
    api: Api,
    kinds: Iterable[str] | None,
    progress: Callable[[str], None],
    warn: Callable[[str], None],
    *,
    namespaces: Iterable[str] = (),
    names: Iterable[Name] = (),
) -> Cluster:
    """Reads `kinds` from the cluster, or every kind that a snapshot holds.

    A kind that the user may not list across the cluster goes into `Cluster.withheld`, with a warning. It is then
    listed in each of `namespaces`, and failing that, its `names` are asked for one by one. It is an error if nothing
    at all may be read.
    """
    reader, namespaces = _Reader(api, progress), sorted(set(namespaces))
    wanted = [*SNAPSHOT_KINDS, AUTOSCALER_STATUS] if kinds is None else list(kinds)
    for kind in wanted:
        if kind == AUTOSCALER_STATUS:
            reader.read_autoscaler_status()
        else:
            reader.read_kind(kind, namespaces)
    cluster = reader.cluster
    for kind, namespace, name in (*names, *(("Namespace", "", namespace) for namespace in namespaces)):
        if kind in cluster.withheld and not cluster.knows(kind, namespace, name):
            reader.read_name(kind, namespace, name)
    if reader.first_refusal and not reader.read_anything:
        tried = f"; nor may it read anything in {_namespaces(namespaces)}" if namespaces else ""
        raise ApiError(f"{reader.first_refusal}{tried}", _FORBIDDEN)
    if not reader.read_anything and not cluster.version:
        raise ApiError(f"{api.context}: {api.server} does not answer as a Kubernetes API server")
    _say_what_was_forbidden(cluster, wanted, warn)
    return cluster


def server_version(api: Api) -> str:
    """Returns the API server's version, or an empty string if the server will not say."""
    try:
        return text(api.get("/version").get("gitVersion"))
    except ApiError as error:
        if error.status not in (_FORBIDDEN, _NOT_FOUND):
            raise
        return ""


class _Reader:
    def __init__(self, api: Api, progress: Callable[[str], None]) -> None:
        self._api, self._progress, self._discovery = api, progress, Discovery(api)
        self.read_anything = False
        self.first_refusal: ApiError | None = None
        self.cluster = Cluster()
        self.cluster.format = SNAPSHOT_FORMAT
        self.cluster.name = api.context.cluster_name
        self.cluster.read_at = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        progress(f"reading {api.context}")
        self.cluster.version = server_version(api)

    def read_kind(self, kind: str, namespaces: list[str]) -> None:
        read = self._read_limits() if kind == "ConfigMap" else self._list(kind)
        if read or not self._is_served(kind):  # the API server checks rights before it looks for the kind
            self.cluster.declare(kind)
            return
        self.cluster.withheld.add(kind)
        if RESOURCES[kind].namespaced and kind != "ConfigMap":
            for namespace in namespaces:
                if self._list(kind, namespace):
                    self.cluster.known_namespaces.setdefault(kind, set()).add(namespace)

    def read_name(self, kind: str, namespace: str, name: str) -> None:
        status, found = self._get(path_of(kind, name, namespace))
        if status != _FORBIDDEN:
            self.read_anything = True
            self.cluster.known_names.setdefault(kind, set()).add((namespace, name))
        if found:
            self.cluster.put(kind, _trimmed(kind, found))

    def read_autoscaler_status(self) -> None:
        """Looks in every namespace, or else in the usual one."""
        try:
            pages = self._api.pages(path_of("ConfigMap"), {"fieldSelector": f"metadata.name={AUTOSCALER_STATUS}"})
            found = [item for page in pages for item in sequence(page.get("items"))]
        except ApiError as error:
            if error.status not in (_FORBIDDEN, _NOT_FOUND):
                raise
            status, usual = self._get(path_of("ConfigMap", AUTOSCALER_STATUS, "kube-system"))
            found = [usual] if usual else []
            if status == _FORBIDDEN:
                self.cluster.withheld.add(AUTOSCALER_STATUS)
        for config_map in found:
            self.cluster.put("ConfigMap", reduced_status(config_map))

    def _list(self, kind: str, namespace: str = "", api_version: str = "") -> bool:
        """Lists a kind into the cluster, and returns False if that is forbidden. An unserved kind has no objects."""
        try:
            items = self._api.items(
                path_of(kind, "", namespace, api_version),
                partial(_trimmed, kind),
                progress=lambda count: self._progress(f"listing {kind} in {self._api.context}: {count:,}"),
            )
        except ApiError as error:
            if error.status not in (_FORBIDDEN, _NOT_FOUND):
                raise
            if error.status == _FORBIDDEN:
                self.first_refusal = self.first_refusal or error
            elif not api_version and RESOURCES[kind].other_versions:
                return all(self._list(kind, namespace, version) for version in RESOURCES[kind].other_versions)
            return error.status == _NOT_FOUND
        self.read_anything = True
        self.cluster.fill(kind, {key_of(item): item for item in items})
        return True

    def _read_limits(self) -> bool:
        """Reads the attach limits, and returns False if that is forbidden. Other ConfigMaps may hold secrets."""
        namespace, name = LIMITS_CONFIG_MAP
        status, found = self._get(path_of("ConfigMap", name, namespace))
        if found:
            self.read_anything = True
            data = {key: value for key, value in mapping(found.get("data")).items() if key == "limits.yaml"}
            metadata = {"name": name, "namespace": namespace}
            self.cluster.put("ConfigMap", {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data})
        return status != _FORBIDDEN

    def _is_served(self, kind: str) -> bool:
        resource = RESOURCES[kind]
        try:
            return not resource.group or bool(self._discovery.find(resource.group, resource.plural)[0])
        except ApiError:  # discovery failed, so the kind cannot be ruled out
            return True

    def _get(self, path: str) -> tuple[int, Obj]:
        """Returns the HTTP status and the object, which is empty if it is forbidden or absent."""
        try:
            return HTTPStatus.OK, self._api.get(path)
        except ApiError as error:
            if error.status not in (_FORBIDDEN, _NOT_FOUND):
                raise
            return error.status, {}


def _trimmed(kind: str, obj: Obj) -> Obj:
    return {"apiVersion": RESOURCES[kind].api_version, "kind": kind, **trim(kind, obj)}


def _say_what_was_forbidden(cluster: Cluster, kinds: list[str], warn: Callable[[str], None]) -> None:
    by_scope: dict[tuple[str, ...], list[str]] = {}
    for kind in kinds:
        if kind in cluster.withheld:
            by_scope.setdefault(tuple(sorted(cluster.known_namespaces.get(kind, ()))), []).append(kind)
    for namespaces, withheld in sorted(by_scope.items()):
        outcome = f" everywhere, so they are known only in {_namespaces(namespaces)}"
        if not namespaces:
            outcome = ", so they are left out"
        warn(f"forbidden: not allowed to read these kinds{outcome}: {', '.join(withheld)}")


def _namespaces(names: Iterable[str]) -> str:
    shown = [show(name) for name in names]
    return f"namespace{'s' if len(shown) > 1 else ''} {listed(shown)}"
