"""Talks to one vCenter: inventory and disks through pyVmomi, and tags, which pyVmomi lacks, through the REST API."""

import hashlib
import ssl
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import Any, NamedTuple
from urllib.parse import quote

import urllib3
from pyVmomi import SoapStubAdapter, vim, vmodl

from webhook.clouds import base
from webhook.clouds.base import Failure
from webhook.model.paths import Obj, listed, show

_VIM_VERSION = "vim.version.version12"  # 6.7, which every later vCenter speaks
_CNS_VERSION = "vsan.version.version11"
_PAGE = 200  # small enough that parsing one does not hold up admission requests
_Collector = vmodl.query.PropertyCollector


class Server(NamedTuple):
    host: str
    port: int
    user: str
    password: str
    tls: ssl.SSLContext
    datacenters: frozenset[str]  # none means all


class Datastore(NamedTuple):
    ref: Any
    name: str
    url: str
    browser: Any
    hosts: frozenset[str]


class VcenterInventory(NamedTuple):
    """A vCenter's hosts and datastores, and the parent of each entity. Entities go by their managed object ids."""

    parents: dict[str, str]
    hosts: list[str]
    datastores: list[Datastore]

    def lineage(self, entity: str) -> Iterator[str]:
        while entity:
            yield entity
            entity = self.parents.get(entity, "")


class _Pinned(ssl.SSLContext):
    """pyVmomi checks a thumbprint only after verification fails, and then leaves verification off for good."""

    thumbprint = ""

    def wrap_socket(self, *args: Any, **options: Any) -> ssl.SSLSocket:
        connection = super().wrap_socket(*args, **options)
        digest = hashlib.new("sha1" if len(self.thumbprint) == 40 else "sha256", connection.getpeercert(True) or b"")
        if digest.hexdigest() != self.thumbprint:
            connection.close()
            raise ssl.SSLError(1, f"the certificate's thumbprint is {digest.hexdigest()}, not the configured one")
        return connection


def tls(ca_file: str | None, thumbprint: str, *, insecure: bool) -> ssl.SSLContext:
    context: ssl.SSLContext
    if thumbprint and not insecure:
        context = _Pinned(ssl.PROTOCOL_TLS_CLIENT)
        context.thumbprint = thumbprint.lower()
    else:
        context = ssl.create_default_context(cafile=ca_file or None)
    if thumbprint or insecure:
        context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    return context


class Session:
    def __init__(self, server: Server) -> None:
        self.server = server
        self._soap, self._cns = self._stub("/sdk", _VIM_VERSION), self._stub("/vsanHealth", _CNS_VERSION)

    def open(self) -> None:
        self._content = vim.ServiceInstance("ServiceInstance", self._soap).RetrieveContent()
        self._content.sessionManager.Login(self.server.user, self.server.password)
        self._cns.cookie = self._soap.cookie

    def close(self) -> None:
        with suppress(Exception):  # it expires anyway, and the answer stands
            self._content.sessionManager.Logout()
        self._soap.DropConnections()
        self._cns.DropConnections()

    def inventory(self) -> VcenterInventory:
        kinds = [vim.Folder, vim.Datacenter, vim.ComputeResource, vim.HostSystem, vim.Datastore]
        view = self._content.viewManager.CreateContainerView(self._content.rootFolder, kinds, True)
        contents = _Collector.TraversalSpec(type=vim.view.ContainerView, path="view", skip=False)
        wanted = {vim.ManagedEntity: ["name", "parent"], vim.Datastore: ["summary.url", "browser", "host"]}
        found = list(self._properties(_Collector.ObjectSpec(obj=view, skip=True, selectSet=[contents]), wanted))
        parents = {ref._moId: values["parent"]._moId for ref, values in found if values.get("parent")}
        inventory = VcenterInventory(parents, [ref._moId for ref, _ in found if isinstance(ref, vim.HostSystem)], [])
        names = self.server.datacenters
        chosen = {ref._moId for ref, values in found if isinstance(ref, vim.Datacenter) and values["name"] in names}
        for ref, values in found:
            if isinstance(ref, vim.Datastore) and (not names or chosen.intersection(inventory.lineage(ref._moId))):
                hosts = frozenset(mount.key._moId for mount in values.get("host", ()))
                inventory.datastores.append(
                    Datastore(ref, values["name"], values["summary.url"], values["browser"], hosts)
                )
        return inventory

    def has_file(self, store: Datastore, path: str) -> bool:
        folder, _, name = path.rpartition("/")
        spec = vim.host.DatastoreBrowser.SearchSpec(matchPattern=[name])
        task = store.browser.Search(f"[{store.name}] {folder}".rstrip(), spec)
        deadline = time.monotonic() + base.SOCKET_SECONDS
        while time.monotonic() < deadline:
            ((_, values),) = self._properties(_Collector.ObjectSpec(obj=task), {vim.Task: ["info"]})
            info = values["info"]
            if info.state == "success":
                return any(file.path == name for file in info.result.file)
            if isinstance(info.error, vim.fault.FileNotFound):
                return False
            if info.error:
                raise info.error
            time.sleep(0.1)
        raise TimeoutError(f"the search of datastore {store.name} did not end")

    def datastore_urls(self, volume_id: str, stores: list[Datastore]) -> set[str]:
        wanted = vim.cns.QueryFilter(volumeIds=[vim.cns.VolumeId(id=volume_id)])
        if volumes := vim.cns.VolumeManager("cns-volume-manager", self._cns).Query(wanted).volumes:
            return {volume.datastoreUrl for volume in volumes}
        # The CSI driver registers a hand-made disk only after its PersistentVolume is stored.
        missed = []
        for store in stores:
            try:
                self._content.vStorageObjectManager.RetrieveVStorageObject(vim.vslm.ID(id=volume_id), store.ref)
            except vim.fault.InaccessibleDatastore:
                missed.append(store.name)
            except (vim.fault.NotFound, vim.fault.InvalidDatastore):
                pass
            else:
                return {store.url}
        if missed:
            raise Failure(base.UNAVAILABLE, f"it is on no datastore that can be reached, and {listed(missed)} cannot")
        return set()

    def _properties(self, start: Any, wanted: dict[Any, list[str]]) -> Iterator[tuple[Any, Obj]]:
        specs = [_Collector.PropertySpec(type=kind, pathSet=paths) for kind, paths in wanted.items()]
        collector, spec = self._content.propertyCollector, _Collector.FilterSpec(objectSet=[start], propSet=specs)
        page = collector.RetrievePropertiesEx([spec], _Collector.RetrieveOptions(maxObjects=_PAGE))
        while page:
            for found in page.objects:
                yield found.obj, {value.name: value.val for value in found.propSet}
            page = collector.ContinueRetrievePropertiesEx(page.token) if page.token else None

    def _stub(self, path: str, version: str) -> Any:
        server = self.server
        return SoapStubAdapter(
            server.host,
            server.port,
            path=path,
            version=version,
            sslContext=server.tls,
            httpConnectionTimeout=base.SOCKET_SECONDS,
        )


@contextmanager
def session(server: Server) -> Iterator[Session]:
    """Opens a new session for each look-up, since look-ups are rare and an idle session would have expired."""
    opened = Session(server)
    try:
        opened.open()
        yield opened
    finally:
        opened.close()


def tags(server: Server, categories: tuple[str, ...]) -> list[dict[str, str]]:
    """Returns, for each category, the name of the tag that each entity carries."""
    with _Tagging(server) as api:
        ids = {api.call("GET", "category", key)["name"]: key for key in api.call("GET", "category")}
        found: list[dict[str, str]] = []
        for category in categories:
            if category not in ids:
                raise Failure(base.ERROR, f"{server.host} shows berth no tag category {show(category)}")
            found.append({})
            for tag in api.call("POST", "tag", action="list-tags-for-category", body={"category_id": ids[category]}):
                name = api.call("GET", "tag", tag)["name"]
                for entity in api.call("POST", "tag-association", tag, action="list-attached-objects"):
                    found[-1][entity["id"]] = name
        return found


class _Tagging:
    def __init__(self, server: Server) -> None:
        self._pool = urllib3.HTTPSConnectionPool(
            server.host,
            server.port,
            timeout=base.SOCKET_SECONDS,
            retries=False,
            ssl_context=server.tls,
            cert_reqs=server.tls.verify_mode,
        )
        self._headers = urllib3.make_headers(basic_auth=f"{server.user}:{server.password}")

    def __enter__(self) -> "_Tagging":
        self._headers = {"vmware-api-session-id": self._request("POST", "/api/session")}
        return self

    def __exit__(self, *_: object) -> None:
        with self._pool, suppress(Failure, urllib3.exceptions.HTTPError):
            self._request("DELETE", "/api/session")

    def call(self, method: str, kind: str, key: str = "", *, action: str = "", body: Obj | None = None) -> Any:
        path = f"/api/cis/tagging/{kind}" + (f"/{quote(key, safe=':')}" if key else "")
        return self._request(method, path + (f"?action={action}" if action else ""), body)

    def _request(self, method: str, path: str, body: Obj | None = None) -> Any:
        response = self._pool.request(method, path, headers=self._headers, json=body)
        if response.status >= 300:
            raise Failure.of_status(response.status, f"{method} {path}: {response.status}")
        return response.json() if response.data else None
