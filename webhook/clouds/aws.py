"""Finds the zone of an AWS EBS volume, through boto3."""

import os
import re
import threading
import time
from typing import Any

import boto3
from botocore import UNSIGNED, exceptions
from botocore.config import Config
from botocore.utils import InstanceMetadataRegionFetcher

from webhook.clouds import base, config
from webhook.clouds.base import Answer, Failure, Query
from webhook.errors import BerthError
from webhook.model.disks import Topology
from webhook.model.selectors import Requirement

_ID = re.compile(r"(?:aws://[^/]*/+)?(vol-[0-9A-Za-z]{1,64})/?").fullmatch
_REGION = re.compile(r"(?:[a-zA-Z]+-)+\d+").match
_OUTPOST_KEY = "topology.ebs.csi.aws.com/outpost-id"
_ROLE_SECONDS = 1800  # half the life of an assumed role's credentials
_NO_REGION = "no region: set AWS_REGION, or Zone under [Global] in the cloud config"
_OPTIONS = Config(
    connect_timeout=base.SOCKET_SECONDS,
    read_timeout=base.SOCKET_SECONDS,
    retries={"total_max_attempts": 1},
    max_pool_connections=32,
    defaults_mode="standard",  # "auto" would ask the metadata service at start-up
)
# The error codes whose HTTP status does not tell what failed. berth retries the same codes as botocore would.
_CODES = {
    base.NOT_FOUND: "InvalidVolume.NotFound",
    base.MALFORMED: "InvalidVolumeID.Malformed InvalidParameterValue",
    base.THROTTLED: "RequestLimitExceeded RequestThrottled RequestThrottledException EC2ThrottledException "
    "Throttling ThrottlingException ThrottledException TooManyRequestsException",
    base.UNAVAILABLE: "RequestTimeout RequestTimeoutException PriorRequestNotComplete IDPCommunicationError",
    base.FORBIDDEN: "UnauthorizedOperation AuthFailure AccessDenied ExpiredToken ExpiredTokenException RequestExpired "
    "InvalidIdentityToken",
}
_KINDS = {code: kind for kind, codes in _CODES.items() for code in codes.split()}
_NO_CREDENTIALS = (
    exceptions.NoCredentialsError,
    exceptions.PartialCredentialsError,
    exceptions.CredentialRetrievalError,
    exceptions.TokenRetrievalError,
    exceptions.SSOError,
)


class Ebs:
    noun = "AWS EBS volume"
    permission = "ec2:DescribeVolumes"

    def __init__(self, data: bytes | None) -> None:
        ini = config.Ini(data)
        settings = ini.section("global")
        self._role = settings.get("rolearn")
        self._overrides = {
            (override.get("service"), override.get("region")): config.url(override.get("url", ""), "URL")
            for override in ini.named("serviceoverride").values()
        }
        self._lock, self._expires = threading.Lock(), 0.0
        self._client: Any = None
        try:
            self._session = boto3.Session()
            self._session.events.register("before-parse", _raise_for_proxy_error)
            self._region = _configured_region(settings) or os.environ.get("AWS_REGION") or self._session.region_name
            # Reads EC2's large model now, not during a request. Unsigned, it looks for no credentials.
            self._session.client(
                "ec2", self._region or "us-east-1", config=_OPTIONS.merge(Config(signature_version=UNSIGNED))
            ).get_paginator("describe_volumes")
        except (exceptions.BotoCoreError, ValueError) as error:
            raise BerthError(str(error)) from None
        if not self._region and os.environ.get("AWS_EC2_METADATA_DISABLED", "").lower() == "true":
            raise BerthError(_NO_REGION)

    def query(self, disk_id: str, zones: tuple[str, ...]) -> Query:
        if not (found := _ID(disk_id)):
            raise Failure(base.MALFORMED, "expected vol-ID or aws://ZONE/vol-ID")
        return Query(found[1])

    def fetch(self, query: Query) -> Answer:
        try:
            # Each call asks for one id, since a bad id would fail a whole batch.
            for page in self._ec2().get_paginator("describe_volumes").paginate(VolumeIds=[query.id]):
                for volume in page.get("Volumes", ()):
                    if volume["VolumeId"] == query.id:
                        return self._answer_for(volume)
        except exceptions.ClientError as error:
            raise _refusal(error.response) from None
        except _NO_CREDENTIALS as error:
            raise Failure(base.FORBIDDEN, error) from None
        except (exceptions.ConnectTimeoutError, exceptions.ReadTimeoutError) as error:
            raise Failure(base.TIMED_OUT, error) from None
        except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError) as error:
            raise Failure(base.UNAVAILABLE, error) from None
        raise Failure(base.NOT_FOUND, f"in {self._region}")

    def _answer_for(self, volume: dict[str, Any]) -> Answer:
        zone, outpost = volume["AvailabilityZone"], volume.get("OutpostArn", "").rpartition("/")[2]
        # An outpost has the name of the zone that it is anchored to, whose other nodes cannot attach its volumes.
        required = (Requirement(_OUTPOST_KEY, "In", (outpost,)),) if outpost else ()
        return Answer(Topology((zone,), (_region_of(zone) or self._region,)), driver_requires=required)

    def _ec2(self) -> Any:
        """Makes the client on first use, since the region and the credentials may come from the metadata service."""
        with self._lock:
            if self._client is None or (self._role and time.monotonic() > self._expires):
                self._region = self._region or InstanceMetadataRegionFetcher().retrieve_region()
                if not self._region:
                    raise Failure(base.ERROR, _NO_REGION)
                if self._session.get_credentials() is None:  # a client made now would stay without any
                    raise exceptions.NoCredentialsError
                self._client = self._connect("ec2", **(self._assume_role() if self._role else {}))
                self._expires = time.monotonic() + _ROLE_SECONDS
            return self._client

    def _assume_role(self) -> dict[str, str]:
        granted = self._connect("sts").assume_role(RoleArn=self._role, RoleSessionName="berth")["Credentials"]
        return {
            "aws_access_key_id": granted["AccessKeyId"],
            "aws_secret_access_key": granted["SecretAccessKey"],
            "aws_session_token": granted["SessionToken"],
        }

    def _connect(self, service: str, **credentials: str) -> Any:
        endpoint = self._overrides.get((service, self._region))
        return self._session.client(service, self._region, endpoint_url=endpoint, config=_OPTIONS, **credentials)


def _configured_region(settings: config.Section) -> str:
    zone = settings.get("zone", "")
    if zone and not _region_of(zone):
        raise BerthError("Zone: must be an availability zone, such as us-east-1a")
    return settings.get("region") or _region_of(zone)


def _region_of(zone: str) -> str:
    found = _REGION(zone)
    return found[0] if found else ""


def _raise_for_proxy_error(response_dict: dict[str, Any], **_: object) -> None:
    """botocore fails on an error that is not in AWS's form, such as a proxy's, and loses its status."""
    status = response_dict["status_code"]
    if (status == 429 or status >= 500) and b"<Code>" not in response_dict["body"]:
        raise Failure.of_status(status, f"HTTP {status}")


def _refusal(response: dict[str, Any]) -> Failure:
    error, status = response.get("Error", {}), response.get("ResponseMetadata", {}).get("HTTPStatusCode", 0)
    detail = f"{error.get('Code', status)}: {error.get('Message', '')}"
    if kind := _KINDS.get(error.get("Code")):
        return Failure(kind, detail)
    return Failure.of_status(status, detail)
