"""Defines well-known label keys, and the syntax of keys, values and names."""

import re
from functools import lru_cache

BERTH = "berth"  # the name, and the app.kubernetes.io/name, of what the install creates
MONITOR = "berth-monitor"  # the same for the monitor's pods, and the source of its Events
UNNAMED_RELEASE = "release-name"  # what `helm template` calls a release that was given no name
OS = "kubernetes.io/os"
HOSTNAME = "kubernetes.io/hostname"
NAMESPACE_NAME = "kubernetes.io/metadata.name"
ZONE = "topology.kubernetes.io/zone"
REGION = "topology.kubernetes.io/region"
ZONE_ID = "topology.k8s.aws/zone-id"
OS, ARCH = "kubernetes.io/os", "kubernetes.io/arch"
WINDOWS_BUILD = "node.kubernetes.io/windows-build"
BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
BETA_REGION = "failure-domain.beta.kubernetes.io/region"
INSTANCE_TYPE = "node.kubernetes.io/instance-type"
BETA_INSTANCE_TYPE = "beta.kubernetes.io/instance-type"
CORDON_TAINT = "node.kubernetes.io/unschedulable"
LEGACY_AFFINITY = "scheduler.alpha.kubernetes.io/affinity"

BETA_TO_GA = {
    BETA_ZONE: ZONE,
    BETA_REGION: REGION,
    BETA_INSTANCE_TYPE: INSTANCE_TYPE,
    "beta.kubernetes.io/os": OS,
    "beta.kubernetes.io/arch": ARCH,
}

# Lengths are checked first, which bounds the backtracking.
_NAME = re.compile(r"[A-Za-z0-9](?:[-A-Za-z0-9_.]*[A-Za-z0-9])?").fullmatch
_PART = r"[a-z0-9](?:[-a-z0-9]*[a-z0-9])?"
_SUBDOMAIN = re.compile(rf"{_PART}(?:\.{_PART})*").fullmatch

NAME_SYNTAX = "at most 63 letters, digits, '-', '_' or '.', starting and ending with a letter or digit"


def is_value(value: str) -> bool:
    return not value or (len(value) <= 63 and _NAME(value) is not None)


def is_key(key: str) -> bool:
    return len(key) <= 253 + 1 + 63 and _is_key(key)


@lru_cache(maxsize=2048)  # a cluster uses few keys
def _is_key(key: str) -> bool:
    prefix, slash, name = key.rpartition("/")
    return bool(name) and is_value(name) and (not slash or is_subdomain(prefix))


def is_subdomain(name: str) -> bool:
    """Says whether a name is a DNS subdomain, as a node's name must be."""
    return len(name) <= 253 and _SUBDOMAIN(name) is not None


def is_namespace(name: str) -> bool:
    return len(name) <= 63 and "." not in name and _SUBDOMAIN(name) is not None
