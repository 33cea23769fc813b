"""Finds the zones of a zonal or regional Compute Engine disk, through Google's API client."""

import json
import re
from collections.abc import Iterator
from contextlib import closing
from http.client import HTTPException
from typing import Any

import google.auth
import google.auth.transport.requests  # the credentials chain would import it during a request
import httplib2
from google.auth import exceptions
from google_auth_httplib2 import AuthorizedHttp
from googleapiclient import discovery
from googleapiclient.errors import HttpError

from webhook.clouds import base, config
from webhook.clouds.base import Answer, Failure, Query
from webhook.model import labels
from webhook.model.disks import Topology
from webhook.model.paths import Obj, dig, sequence

_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]  # IAM narrows it; federated credentials need this one
_UNSPECIFIED, _MULTI_ZONE = "UNSPECIFIED", "multi-zone"
_NAME = r"[a-z](?:[-a-z0-9]{0,61}[a-z0-9])?"
_HANDLE = re.compile(
    rf"projects/({_UNSPECIFIED}|[a-z0-9][-a-z0-9.:]{{0,127}})/(zones|regions)/({_UNSPECIFIED}|{_NAME})/disks/({_NAME})"
).fullmatch
_THROTTLED = ("rateLimitExceeded", "userRateLimitExceeded")


class PersistentDisks:
    noun = "GCE disk"
    permission = "compute.disks.get, and compute.disks.list to search by name"

    def __init__(self, data: bytes | None) -> None:
        settings = config.Ini(data).section("global")
        self._project = settings.get("project-id", "")
        self._region = _region_of(settings.get("local-zone", ""))
        endpoint = settings.get("api-endpoint")
        options = {"api_endpoint": config.url(endpoint, "api-endpoint").rstrip("/") + "/"} if endpoint else None
        # Given an `http`, the client looks for no credentials. Each request brings its own.
        compute = discovery.build(
            "compute", "v1", http=httplib2.Http(), client_options=options, static_discovery=True, cache_discovery=False
        )
        self._zonal, self._regional = compute.disks(), compute.regionDisks()
        self._credentials: Any = None

    def query(self, disk_id: str, zones: tuple[str, ...]) -> Query:
        handle = disk_id if "/" in disk_id else f"projects/{_UNSPECIFIED}/zones/{_UNSPECIFIED}/disks/{disk_id}"
        if not (found := _HANDLE(handle)):
            raise Failure(base.MALFORMED, "expected a disk's name, or projects/P/zones/Z/disks/N or its regional form")
        return Query(handle, zones if found[3] == _UNSPECIFIED else ())

    def fetch(self, query: Query) -> Answer:
        _, project, scope, place, _, name = query.id.split("/")
        self._sign_in()
        project = self._project if project == _UNSPECIFIED else project
        if not project:
            raise Failure(base.ERROR, "no project: set project-id under [global] in the cloud config")
        if place == _MULTI_ZONE:  # copies of one disk, under one name
            zones = {zone for found in self._search(project, name) if len(found) == 1 for zone in found}
            if not zones:
                raise Failure(base.NOT_FOUND, f"in any zone of project {project}")
        elif place == _UNSPECIFIED:
            zones = self._by_name(project, name, query.zones, regional=scope == "regions")
        else:
            zones = self._get(project, scope, place, name)
        return Answer(Topology(tuple(sorted(zones)), tuple(sorted(set(map(_region_of, zones))))))

    def _by_name(self, project: str, name: str, claimed: tuple[str, ...], *, regional: bool) -> set[str]:
        """Finds a disk by its name, which is unique only within a zone. The `claimed` zones are tried first."""
        missed = None
        if claimed and all(re.fullmatch(_NAME, zone) and _region_of(zone) for zone in claimed):
            try:
                if len(claimed) == 1 and not regional:
                    return self._get(project, "zones", claimed[0], name)
                if (zones := self._get(project, "regions", _region_of(claimed[0]), name)) == set(claimed):
                    return zones
            except Failure as failure:
                # A zone that does not exist is a 400. The search tells the user where the disk really is.
                if failure.kind not in (base.NOT_FOUND, base.ERROR):
                    raise
                missed = failure
        try:
            found = [zones for zones in self._search(project, name) if len(zones) > 1 or not regional]
        except Failure as failure:
            raise (missed if missed and len(claimed) == 1 and failure.kind == base.FORBIDDEN else failure) from None
        return self._choose_namesake(found, claimed, project)

    def _choose_namesake(self, found: list[set[str]], claimed: tuple[str, ...], project: str) -> set[str]:
        if not found:
            raise Failure(base.NOT_FOUND, f"in any zone of project {project}")
        matching = [zones for zones in found if zones.intersection(claimed)]
        found = matching or [zones for zones in found if _region_of(min(zones)) == self._region] or found
        if len(found) == 1:
            return found[0]
        places = " and ".join(sorted("__".join(sorted(zones)) for zones in found))
        if claimed and not matching:
            raise Failure(base.NOT_FOUND, f"in {', '.join(claimed)}; there are disks of that name in {places}")
        raise Failure(base.AMBIGUOUS, f"found in multiple zones: {places}; choose one with the label {labels.ZONE}")

    def _get(self, project: str, scope: str, place: str, name: str) -> set[str]:
        if scope == "zones":
            return _zones(self._execute(self._zonal.get(project=project, zone=place, disk=name)))
        return _zones(self._execute(self._regional.get(project=project, region=place, disk=name)))

    def _search(self, project: str, name: str) -> Iterator[set[str]]:
        request = self._zonal.aggregatedList(project=project, filter=f'name = "{name}"')
        while request is not None:
            page = self._execute(request)
            scopes = page.get("items", {})
            missed = [place for place, scope in scopes.items() if dig(scope, "warning", "code") == "UNREACHABLE"]
            if missed := page.get("unreachables") or missed:  # a namesake could be there
                raise Failure(base.UNAVAILABLE, f"cannot search {', '.join(missed)}")
            for scope in scopes.values():
                yield from (_zones(disk) for disk in scope.get("disks", ()) if disk["name"] == name)
            request = self._zonal.aggregatedList_next(request, page)

    def _sign_in(self) -> None:
        """Loads the credentials on first use, since they and the project may come from the metadata service."""
        if self._credentials is None:
            try:
                self._credentials, project = google.auth.default(_SCOPES)
            except exceptions.GoogleAuthError as error:
                raise Failure(base.FORBIDDEN, error) from None
            self._project = self._project or project or ""

    def _execute(self, request: Any) -> Obj:
        try:
            # httplib2's connections cannot be shared between threads.
            with closing(httplib2.Http(timeout=base.SOCKET_SECONDS)) as http:
                answer: Obj = request.execute(AuthorizedHttp(self._credentials, http))
                return answer
        except HttpError as error:
            raise _refusal(error) from None
        except exceptions.RefreshError as error:
            # A metadata server that cannot be reached is not marked as retryable.
            transient = error.retryable or isinstance(error.__cause__, exceptions.TransportError)
            raise Failure(base.UNAVAILABLE if transient else base.FORBIDDEN, error.args[0]) from None
        except exceptions.OAuthError as error:  # from the exchange of a federated token
            raise Failure(base.FORBIDDEN, error.args[0]) from None
        except TimeoutError as error:
            raise Failure(base.TIMED_OUT, error) from None
        except (OSError, HTTPException, httplib2.HttpLib2Error, exceptions.TransportError) as error:
            raise Failure(base.UNAVAILABLE, error) from None


def _zones(disk: Obj) -> set[str]:
    return {url.rpartition("/")[2] for url in disk.get("replicaZones") or [disk["zone"]]}


def _region_of(zone: str) -> str:
    return zone.rpartition("-")[0]


def _refusal(error: Any) -> Failure:
    detail = f"{error.status_code}: {error.reason}"
    try:
        body = dig(json.loads(error.content), "error")
    except ValueError:
        body = None
    # Google says 403 for too many requests, as it does for too few permissions.
    if any(dig(item, "reason") in _THROTTLED for item in sequence(dig(body, "errors"))):
        return Failure(base.THROTTLED, detail)
    return Failure.of_status(error.status_code, detail, about_disk=body is not None)
