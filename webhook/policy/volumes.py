"""The policy's keys for volumes and claims."""

from typing import NamedTuple

from webhook.model.findings import AUDIT, ERROR
from webhook.model.paths import Obj
from webhook.policy import schema

KEYS = ("volumes", "zoneSpread")


class VolumePolicy(NamedTuple):
    beta_keys: bool = False
    spread_classes: tuple[str, ...] = ()
    admit_failed_lookups: bool = False
    patch: bool = True  # whether new volumes are patched; an earlier patch is always repeated


def parse(raw: Obj, mode: str) -> VolumePolicy:
    volumes = schema.section(raw.get("volumes"), "volumes", ("patch", "topologyKeys", "onLookupFailure"))
    spread = schema.section(raw.get("zoneSpread"), "zoneSpread", ("storageClasses",))
    on_failure = schema.choice(volumes.get("onLookupFailure"), "volumes.onLookupFailure", ("deny", "warn"))
    patch = schema.boolean(volumes.get("patch"), "volumes.patch", mode != AUDIT)
    return VolumePolicy(
        beta_keys=schema.choice(volumes.get("topologyKeys"), "volumes.topologyKeys", ("ga", "beta")) == "beta",
        spread_classes=schema.strings(spread.get("storageClasses"), "zoneSpread.storageClasses"),
        # A failed look-up is refused only so that no patch is missed.
        admit_failed_lookups=on_failure == "warn" or mode != ERROR or not patch,
        patch=patch,
    )
