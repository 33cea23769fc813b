"""The policy's keys for volumes and claims."""

from typing import NamedTuple

from webhook.model.paths import Obj
from webhook.policy import schema

KEYS = ("volumes", "zoneSpread")


class VolumePolicy(NamedTuple):
    beta_keys: bool = False
    spread_classes: tuple[str, ...] = ()
    admit_failed_lookups: bool = False


def parse(raw: Obj) -> VolumePolicy:
    volumes = schema.section(raw.get("volumes"), "volumes", ("topologyKeys", "onLookupFailure"))
    spread = schema.section(raw.get("zoneSpread"), "zoneSpread", ("storageClasses",))
    on_failure = schema.choice(volumes.get("onLookupFailure"), "volumes.onLookupFailure", ("deny", "warn"))
    return VolumePolicy(
        beta_keys=schema.choice(volumes.get("topologyKeys"), "volumes.topologyKeys", ("ga", "beta")) == "beta",
        spread_classes=schema.strings(spread.get("storageClasses"), "zoneSpread.storageClasses"),
        admit_failed_lookups=on_failure == "warn",
    )
