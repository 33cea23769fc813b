"""Finds the zones of a vSphere disk. It is in each zone where every host mounts its datastore."""

import os
import re
import warnings
from collections import defaultdict
from collections.abc import Callable
from http.client import HTTPException

import urllib3
from pyVmomi import vim, vmodl

from webhook.clouds import base, config, vcenter
from webhook.clouds.base import Answer, Failure, Query
from webhook.clouds.vcenter import Server, Session, VcenterInventory
from webhook.errors import BerthError
from webhook.model import labels
from webhook.model.disks import VSPHERE_PREFIX, Topology
from webhook.model.selectors import Requirement
from webhook.volumes.topology import REGION_KEYS, ZONE_KEYS

_UUID = re.compile(r"[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}").fullmatch
_PATH = re.compile(r"\[([^\[\]]+)\] *([^ ].*)").fullmatch
_MOST_CATEGORIES = 5  # as in the CSI driver

Tags = list[dict[str, str]]  # for each category, the tag that each entity carries
Domain = tuple[str, ...]  # a host's tag in each category


class Vsphere:
    noun = "vSphere disk"
    permission = "read-only access, Datastore.Browse, Datastore.FileManagement and Cns.Searchable"

    def __init__(self, data: bytes | None) -> None:
        if data is None:
            raise BerthError("needs --cloud-config, with the vCenter and the tag categories of its zones")
        ini = config.Ini(data)
        self._categories, self._uses_csi_keys = _categories(ini.section("labels"))
        self._servers = _servers(ini) if self._categories else []

    def query(self, disk_id: str, zones: tuple[str, ...]) -> Query | None:
        # A file share is mounted over the network, from any zone.
        if not self._servers or (disk_id.startswith("file:") and _UUID(disk_id.removeprefix("file:"))):
            return None
        if not _UUID(disk_id) and not _PATH(disk_id):
            raise Failure(base.MALFORMED, "expected [DATASTORE] PATH.vmdk, a UUID, or file:UUID")
        return Query(disk_id)

    def fetch(self, query: Query) -> Answer:
        failures = []
        for server in self._servers:
            try:
                return self._ask(server, query.id)
            except Failure as failure:
                failures.append(failure)
        # "Not found" holds only if every vCenter said so.
        raise min(failures, key=lambda failure: failure.kind == base.NOT_FOUND)

    def _ask(self, server: Server, disk_id: str) -> Answer:
        try:
            with vcenter.session(server) as session:
                inventory = session.inventory()
                mounting = _hosts_with(disk_id, session, inventory)
            tags = vcenter.tags(server, self._categories)
        except (vim.fault.InvalidLogin, vmodl.fault.SecurityError) as fault:
            raise Failure(base.FORBIDDEN, f"{fault.msg} {getattr(fault, 'privilegeId', None) or ''}") from None
        except (vmodl.fault.HostCommunication, vim.fault.Timedout, vim.fault.InaccessibleDatastore) as fault:
            raise Failure(base.UNAVAILABLE, fault.msg or type(fault).__name__) from None
        except vmodl.MethodFault as fault:
            raise Failure(base.ERROR, fault.msg or type(fault).__name__) from None
        except (TimeoutError, urllib3.exceptions.ReadTimeoutError) as error:
            raise Failure(base.TIMED_OUT, error) from None
        except (OSError, HTTPException, urllib3.exceptions.HTTPError) as error:
            status = re.match(r"\d{3}\b", str(error))  # how pyVmomi reports one
            raise Failure.of_status(int(status[0]) if status else 503, error) from None
        return self._answer_for(inventory, mounting, tags)

    def _answer_for(self, inventory: VcenterInventory, mounting: set[str], tags: Tags) -> Answer:
        domain_of: Callable[[list[str], Tags], Domain] = _csi_driver_tags if self._uses_csi_keys else _nearest_tags
        members: dict[Domain, set[str]] = defaultdict(set)
        for host in inventory.hosts:
            if all(domain := domain_of(list(inventory.lineage(host)), tags)):
                members[domain].add(host)
        reached = sorted(domain for domain, hosts in members.items() if hosts <= mounting)
        if not reached:
            return Answer(note="is on a datastore that no zone's hosts all mount, so it has no zone")
        if not self._uses_csi_keys:
            first = reached[0][0]
            return Answer(Topology(tuple(zone for region, zone in reached if region == first), (first,)))
        names = _covering_tags(reached, [domain for domain in members if domain not in reached])
        required = [Requirement(VSPHERE_PREFIX + c, "In", n) for c, n in zip(self._categories, names, strict=True)]
        # So that a volume's zone and region labels can be held against the answer.
        levels = (next((r.values for r in required if r.key in known), ()) for known in (ZONE_KEYS, REGION_KEYS))
        return Answer(Topology(*levels), driver_requires=tuple(required))


def _hosts_with(disk_id: str, session: Session, inventory: VcenterInventory) -> set[str]:
    """Returns the hosts that mount the disk's datastore. One datastore appears once in each datacenter that uses it."""
    if path := _PATH(disk_id):
        name = path[1].rpartition("/")[2]  # it may be prefixed with its datastore cluster
        file = path[2] if path[2].endswith(".vmdk") else path[2] + ".vmdk"
        urls = {store.url for store in inventory.datastores if store.name == name and session.has_file(store, file)}
    else:
        urls = session.datastore_urls(disk_id, inventory.datastores)
    hosts = {host for store in inventory.datastores if store.url in urls for host in store.hosts}
    if len(urls) > 1:
        raise Failure(base.AMBIGUOUS, "several datastores have that name and file; set datacenters in the cloud config")
    if not urls:
        raise Failure(base.NOT_FOUND, f"on any datastore of {session.server.host}")
    return hosts


def _nearest_tags(lineage: list[str], tags: Tags) -> Domain:
    """The host's own tag wins, then its cluster's, then its datacenter's."""
    return tuple(next((tagged[entity] for entity in lineage if entity in tagged), "") for tagged in tags)


def _csi_driver_tags(lineage: list[str], tags: Tags) -> Domain:
    """The CSI driver walks up from the host until it has every category. On the way, a higher tag replaces a lower."""
    domain: Domain = ("",) * len(tags)
    for entity in lineage:
        domain = tuple(tagged.get(entity, held) for tagged, held in zip(tags, domain, strict=True))
        if all(domain):
            break
    return domain


def _covering_tags(reached: list[Domain], others: list[Domain]) -> list[tuple[str, ...]]:
    """Chooses tags in each category that together select as many `reached` domains as they can, and no other."""
    chosen = [{tag} for tag in reached[0]]
    for domain in reached[1:]:
        wider = [names | {tag} for names, tag in zip(chosen, domain, strict=True)]
        if not any(all(tag in names for names, tag in zip(wider, other, strict=True)) for other in others):
            chosen = wider
    return [tuple(sorted(names)) for names in chosen]


def _categories(settings: config.Section) -> tuple[tuple[str, ...], bool]:
    """Returns the tag categories, and whether nodes carry them under the CSI driver's own label keys.

    If they do not, the categories are the region's and the zone's, in that order.
    """
    pair = (settings.get("region", "").strip(), settings.get("zone", "").strip())
    listed = settings.get("topology-categories", "").strip()
    if not listed:
        return pair if all(pair) else (), False
    if any(pair):
        raise BerthError("[Labels]: set topology-categories, or zone and region, not both")
    categories = tuple(dict.fromkeys(name.strip() for name in listed.split(",")))
    if len(categories) > _MOST_CATEGORIES or not all(labels.is_key(VSPHERE_PREFIX + name) for name in categories):
        raise BerthError(f"topology-categories: must be up to {_MOST_CATEGORIES} names, each {labels.NAME_SYNTAX}")
    return categories, True


def _servers(ini: config.Ini) -> list[Server]:
    shared = ini.section("global")
    named = ini.named("virtualcenter") or ({shared["server"]: {}} if shared.get("server") else {})
    if not named:
        raise BerthError('names no vCenter: add [VirtualCenter "HOST"]')
    # Where the admin has switched off the certificate's check, urllib3 would warn at every call.
    warnings.filterwarnings(
        "ignore",
        category=urllib3.exceptions.InsecureRequestWarning,
        message=r".*'(?:" + "|".join(map(re.escape, named)) + ")'",
    )
    return [_server(host, shared | own) for host, own in named.items()]


def _server(host: str, settings: config.Section) -> Server:
    user = settings.get("user") or os.environ.get("VSPHERE_USER")
    password = settings.get("password") or os.environ.get("VSPHERE_PASSWORD")
    if not user or not password:
        raise BerthError(f"{host} needs user and password, here or as VSPHERE_USER and VSPHERE_PASSWORD")
    port, thumbprint = settings.get("port") or "443", settings.get("thumbprint", "").replace(":", "")
    if not re.fullmatch(r"[0-9]{1,5}", port):
        raise BerthError("port: must be a number")
    if not re.fullmatch(r"|[0-9a-fA-F]{40}|[0-9a-fA-F]{64}", thumbprint):
        raise BerthError("thumbprint: must be a SHA-1 or SHA-256 digest")
    try:
        tls = vcenter.tls(settings.get("ca-file"), thumbprint, insecure=config.flag(settings, "insecure-flag"))
    except OSError as error:
        raise BerthError(f"ca-file: {error}") from None
    paths = (settings.get("datacenters") or settings.get("datacenter", "")).split(",")
    datacenters = frozenset(path.strip().rpartition("/")[2] for path in paths if path.strip())
    return Server(host, int(port), user, password, tls, datacenters)
