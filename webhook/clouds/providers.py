"""Loads the one cloud that was asked for, and its SDK."""

from importlib import import_module

from webhook.clouds.base import Cloud
from webhook.errors import BerthError

_CLASSES = {
    "aws": "Ebs",
    "gce": "PersistentDisks",
    "azure": "ManagedDisks",
    "openstack": "Cinder",
    "vsphere": "Vsphere",
}
_MAX_BYTES = 1 << 20  # what a Secret holds


def load(provider: str, config_path: str | None) -> Cloud:
    """Returns the cloud's client without touching the network. Raises BerthError for a missing SDK or a bad config."""
    try:
        module = import_module(f"webhook.clouds.{provider}")
    except ImportError as error:
        raise BerthError(
            f"--cloud-provider {provider} needs its SDK ({error}); run: pip install 'berth-webhook[{provider}]'"
        ) from None
    try:
        cloud: Cloud = getattr(module, _CLASSES[provider])(_read(config_path) if config_path else None)
    except BerthError as error:
        source = f"cloud config {config_path}" if config_path else f"--cloud-provider {provider}"
        raise BerthError(f"{source}: {error}") from None
    return cloud


def _read(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            data = file.read(_MAX_BYTES + 1)
    except OSError as error:
        raise BerthError(f"cannot be read: {error.strerror}") from None
    if len(data) > _MAX_BYTES:
        raise BerthError("larger than 1 MiB")
    return data
