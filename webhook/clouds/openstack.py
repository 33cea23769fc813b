"""Finds the zone of an OpenStack Cinder volume, through openstacksdk."""

import os
import re
from typing import Any

import openstack
import yaml
from keystoneauth1 import exceptions as keystone
from openstack import exceptions

from webhook.clouds import base, config
from webhook.clouds.base import Answer, Failure, Query
from webhook.errors import BerthError
from webhook.model.disks import Topology

_ID = re.compile(r"[0-9A-Za-z][0-9A-Za-z-]{0,63}").fullmatch
_OPTIONS = {  # cloud.conf's keys under [Global], and the SDK's names for them
    "auth-url": "auth_url",
    "username": "username",
    "user-id": "user_id",
    "password": "password",
    "tenant-id": "project_id",
    "tenant-name": "project_name",
    "trust-id": "trust_id",
    "trustee-id": "user_id",
    "trustee-password": "password",
    "user-domain-id": "user_domain_id",
    "user-domain-name": "user_domain_name",
    "tenant-domain-id": "project_domain_id",
    "tenant-domain-name": "project_domain_name",
    "application-credential-id": "application_credential_id",
    "application-credential-name": "application_credential_name",
    "application-credential-secret": "application_credential_secret",
    "region": "region_name",
    "os-endpoint-type": "interface",
    "ca-file": "cacert",
    "cert-file": "cert",
    "key-file": "key",
}


class Cinder:
    noun = "Cinder volume"
    permission = "the reader role in the volume's project"

    def __init__(self, data: bytes | None) -> None:
        ini = config.Ini(data)
        self._ignore_zone = config.flag(ini.section("blockstorage"), "ignore-volume-az")
        if not self._ignore_zone:
            self._connection = _connect(ini.section("global"))

    def query(self, disk_id: str, zones: tuple[str, ...]) -> Query | None:
        if self._ignore_zone:  # Cinder's zones are not the nodes' zones here
            return None
        if not _ID(disk_id):
            raise Failure(base.MALFORMED, "expected a volume's UUID")
        return Query(disk_id)

    def fetch(self, query: Query) -> Answer:
        try:
            volume = self._connection.block_storage.get_volume(query.id)
        except exceptions.HttpException as error:
            # Cinder's own rate limiter says 413.
            status = 429 if error.status_code == 413 else error.status_code or 0
            from_cinder = error.response is not None and "json" in error.response.headers.get("Content-Type", "")
            raise Failure.of_status(status, f"{error.status_code}: {error.details}", about_disk=from_cinder) from None
        except keystone.NotFound as error:  # Keystone's 404 says nothing of the volume
            raise Failure(base.ERROR, f"cannot sign in: {error}") from None
        except keystone.HttpError as error:
            raise Failure.of_status(error.http_status, error) from None
        except keystone.ConnectTimeout as error:
            raise Failure(base.TIMED_OUT, error) from None
        except (keystone.ConnectionError, keystone.DiscoveryFailure, exceptions.ServiceDiscoveryException) as error:
            raise Failure(base.UNAVAILABLE, error) from None
        if volume.status is None and volume.availability_zone is None:  # the SDK makes a volume out of any body
            raise Failure(base.ERROR, "the answer is not a volume")
        zone, region = (
            _as_label(volume.availability_zone or ""),
            self._connection.config.get_region_name("block-storage"),
        )
        return Answer(Topology((zone,) if zone else (), (region,) if region else ()))


def _as_label(zone: str) -> str:
    """Returns a zone's name as Cinder's node plugin and OpenStack's cloud controller write it on a node."""
    return re.sub(r"[^\w.-]+", "-", zone, flags=re.ASCII).strip("-_.")[:63]


def _connect(settings: config.Section) -> Any:
    """Connects with the cloud config's settings, and takes what it lacks from clouds.yaml or the OS_* variables."""
    options = _options(settings)
    if path := settings.get("clouds-file"):
        os.environ["OS_CLIENT_CONFIG_FILE"] = path  # the only way to name it to `connect`
    # A stray clouds.yaml must not stand in for credentials that the file gives.
    from_yaml = "auth_url" not in options or config.flag(settings, "use-clouds")
    try:
        connection = openstack.connect(
            cloud=settings.get("cloud") if from_yaml else None,
            load_yaml_config=from_yaml,
            api_timeout=base.SOCKET_SECONDS,
            block_storage_api_version="3",
            **options,
        )
        connection.config.get_session()
    except (exceptions.SDKException, keystone.ClientException, OSError, TypeError) as error:
        raise BerthError(f"no usable credentials in the cloud config, clouds.yaml or OS_* variables: {error}") from None
    except yaml.YAMLError:
        raise BerthError("clouds.yaml is not valid YAML") from None
    if "secret-name" in settings and not {"password", "application_credential_secret"} & set(
        connection.config.get_auth_args()
    ):
        raise BerthError("secret-name: berth does not read that Secret; mount it as the config, or set OS_PASSWORD")
    return connection


def _options(settings: config.Section) -> dict[str, Any]:
    options: dict[str, Any] = {name: settings[key] for key, name in _OPTIONS.items() if settings.get(key)}
    if "auth_url" in options:
        config.url(options["auth_url"], "auth-url")
    for owner in ("user", "project"):  # one domain stands for both
        for form in ("id", "name"):
            if settings.get(f"domain-{form}") and not any(key.startswith(f"{owner}_domain") for key in options):
                options[f"{owner}_domain_{form}"] = settings[f"domain-{form}"]
    if "application_credential_secret" in options:
        options["auth_type"] = "v3applicationcredential"
    if "application_credential_secret" in options or "trust_id" in options:  # these bring their own scope
        options = {key: value for key, value in options.items() if not key.startswith("project_")}
    if config.flag(settings, "tls-insecure"):
        options["verify"] = False
    return options
