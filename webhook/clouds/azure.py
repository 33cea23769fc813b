"""Finds the zone of an Azure managed disk, through the Azure SDK."""

import json
import os
import re
from functools import lru_cache
from typing import Any

import yaml
from azure import identity
from azure.core import exceptions
from azure.mgmt.compute import ComputeManagementClient

from webhook.clouds import base, config
from webhook.clouds.base import Answer, Failure, Query
from webhook.errors import BerthError
from webhook.model.disks import Topology
from webhook.model.selectors import Requirement

_ID = re.compile(
    r"/subscriptions/([\w-]+)/resourcegroups/([\w().-]*[\w()-])/providers/microsoft\.compute/disks/(\w[\w.-]*)"
).fullmatch
_CLOUDS = {  # the resource manager, and the host that gives tokens for it
    "azurepubliccloud": ("https://management.azure.com", "login.microsoftonline.com"),
    "azurechinacloud": ("https://management.chinacloudapi.cn", "login.chinacloudapi.cn"),
    "azureusgovernmentcloud": ("https://management.usgovcloudapi.net", "login.microsoftonline.us"),
}
_IN_NO_ZONE = Requirement("topology.disk.csi.azure.com/zone", "In", ("",))  # as the driver labels such a node
_TRANSPORT: dict[str, Any] = {
    "connection_timeout": base.SOCKET_SECONDS,
    "read_timeout": base.SOCKET_SECONDS,
    "retry_total": 0,
}


class ManagedDisks:
    noun = "Azure disk"
    permission = "Microsoft.Compute/disks/read"

    def __init__(self, data: bytes | None) -> None:
        settings = _settings(data)
        cloud = settings.get("cloud", "AzurePublicCloud").lower()
        if cloud not in _CLOUDS:
            raise BerthError("cloud: must be AzurePublicCloud, AzureChinaCloud or AzureUSGovernmentCloud")
        endpoint, authority = _CLOUDS[cloud]
        self._endpoint = config.url(settings.get("resourcemanagerendpoint", endpoint), "resourceManagerEndpoint")
        self._scope = f"{endpoint}/.default"
        try:
            self._credential = _credential(settings, os.environ.get("AZURE_AUTHORITY_HOST") or authority)
        except (ValueError, TypeError, OSError) as error:
            raise BerthError(f"unusable credentials: {error}") from None
        self._disks = lru_cache(maxsize=16)(self._connect)

    def query(self, disk_id: str, zones: tuple[str, ...]) -> Query | None:
        if disk_id.lower().startswith(("https://", "http://")):
            return None  # an unmanaged disk is a blob, which has no zone
        if not _ID(disk_id.lower()):
            form = "/subscriptions/S/resourceGroups/G/providers/Microsoft.Compute/disks/N"
            raise Failure(base.MALFORMED, f"expected {form}")
        return Query(disk_id)

    def fetch(self, query: Query) -> Answer:
        _, _, subscription, _, group, *_, name = query.id.split("/")
        try:
            disk = self._disks(subscription).get(group, name)
        except exceptions.ClientAuthenticationError as error:
            raise Failure(base.UNAVAILABLE if _is_outage(error) else base.FORBIDDEN, error.message) from None
        except exceptions.HttpResponseError as error:
            # With no status, the body broke off.
            status, detail = error.status_code or 503, error.message.split("\nCode:")[0]
            raise Failure.of_status(status, detail, about_disk=error.error is not None) from None
        except (exceptions.ServiceRequestTimeoutError, exceptions.ServiceResponseTimeoutError) as error:
            raise Failure(base.TIMED_OUT, error.message) from None
        except (exceptions.ServiceRequestError, exceptions.ServiceResponseError) as error:
            raise Failure(base.UNAVAILABLE, error.message) from None
        region = disk.location.lower().replace(" ", "")
        if disk.sku and (disk.sku.name or "").upper().endswith("_ZRS"):  # any node of the region can attach it
            return Answer(Topology((), (region,)))
        if not disk.zones:
            note = "is in no availability zone, so it cannot attach to a node that is in one"
            return Answer(Topology((), (region,)), zoneless=True, note=note, driver_requires=(_IN_NO_ZONE,))
        return Answer(Topology(tuple(sorted(f"{region}-{zone}" for zone in disk.zones)), (region,)))

    def _connect(self, subscription: str) -> Any:
        endpoint = self._endpoint.rstrip("/")
        return ComputeManagementClient(
            self._credential, subscription, base_url=endpoint, credential_scopes=[self._scope], **_TRANSPORT
        ).disks


def _raise_if_throttled(response: Any) -> None:
    """Raises for a 429 from the token service. The SDK would drop the status, and report bad credentials."""
    if response.http_response.status_code == 429:
        raise exceptions.HttpResponseError(response=response.http_response)


def _is_outage(error: BaseException | None) -> bool:
    """The SDK reports a token service that is down or throttles as a failure to authenticate."""
    while error is not None:
        unreachable = isinstance(error, exceptions.ServiceRequestError | exceptions.ServiceResponseError)
        status = getattr(error, "status_code", None) or 0
        if unreachable or status == 429 or status >= 500 or "HTTP Error: 5" in str(error):
            return True
        error = error.__cause__
    return False


def _settings(data: bytes | None) -> config.Section:
    """Reads azure.json. As in Kubernetes, the file may also be YAML, and its keys may be in any case."""
    text = config.decode(data)
    try:
        document = json.loads(text) if text.lstrip().startswith("{") else yaml.safe_load(text)
    except json.JSONDecodeError as error:
        raise BerthError(f"line {error.lineno}: not valid JSON: {error.msg}") from None
    except (yaml.YAMLError, ValueError, RecursionError):
        raise BerthError("not valid JSON or YAML") from None
    if not isinstance(document, dict | None):
        raise BerthError("must be a JSON object, as azure.json is")
    return {str(key).lower(): str(value) for key, value in (document or {}).items() if value not in (None, "")}


def _credential(settings: config.Section, authority: str) -> Any:
    """Returns the credential that the config names, or else the SDK's default chain of credentials."""
    tenant, client = settings.get("tenantid", ""), settings.get("aadclientid", "")
    # The authority is the admin's own choice: asking the public cloud about it fails in a private one.
    options = {"authority": authority, "disable_instance_discovery": True, **_TRANSPORT}
    options["raw_response_hook"] = _raise_if_throttled
    if config.flag(settings, "usefederatedworkloadidentityextension"):
        return identity.WorkloadIdentityCredential(
            tenant_id=os.environ.get("AZURE_TENANT_ID") or tenant,
            client_id=os.environ.get("AZURE_CLIENT_ID") or client,
            token_file_path=os.environ.get("AZURE_FEDERATED_TOKEN_FILE") or settings.get("aadfederatedtokenfile"),
            **options,
        )
    if config.flag(settings, "usemanagedidentityextension"):
        assigned = settings.get("userassignedidentityid")
        if assigned and assigned.startswith("/"):
            return identity.ManagedIdentityCredential(identity_config={"resource_id": assigned}, **_TRANSPORT)
        return identity.ManagedIdentityCredential(client_id=assigned, **_TRANSPORT)
    if secret := settings.get("aadclientsecret"):
        return identity.ClientSecretCredential(tenant, client, secret, **options)
    if path := settings.get("aadclientcertpath"):
        password = settings.get("aadclientcertpassword")
        return identity.CertificateCredential(tenant, client, path, password=password, **options)
    return identity.DefaultAzureCredential(**options)
