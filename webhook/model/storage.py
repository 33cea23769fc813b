"""Reads claims and volumes as the binder and the scheduler read them."""

from typing import NamedTuple

from webhook.model.amounts import parse_amount
from webhook.model.annotations import BETA_CLASS
from webhook.model.paths import Obj, dig, mapping, sequence, text
from webhook.model.selectors import Selector, matches, parse_label_selector


def class_of(obj: Obj) -> str | None:
    """Returns a claim's or a volume's class, or None if it names none.

    The old annotation wins, even when it is empty.
    """
    for value in (dig(obj, "metadata", "annotations", BETA_CLASS), dig(obj, "spec", "storageClassName")):
        if isinstance(value, str):
            return value
    return None


class VolumeSpec(NamedTuple):
    """Holds what a volume offers, or what a claim asks of one."""

    size: int
    access_modes: frozenset[str]
    volume_mode: str
    attributes_class: str

    @classmethod
    def of_volume(cls, volume: Obj) -> "VolumeSpec":
        return cls._read(mapping(volume.get("spec")), "capacity")

    @classmethod
    def _read(cls, spec: Obj, *size_path: str) -> "VolumeSpec":
        return cls(
            parse_amount(dig(spec, *size_path, "storage")) or 0,
            frozenset(map(text, sequence(spec.get("accessModes")))),
            text(spec.get("volumeMode")) or "Filesystem",
            text(spec.get("volumeAttributesClassName")),
        )


class ClaimSpec(NamedTuple):
    """Holds what a claim asks of a volume of its class. Claims that ask the same are equal."""

    wanted: VolumeSpec
    selector: Selector | None

    @classmethod
    def of(cls, claim: Obj) -> "ClaimSpec":
        spec = mapping(claim.get("spec"))
        selector = () if spec.get("selector") is None else parse_label_selector(spec["selector"])
        return cls(VolumeSpec._read(spec, "resources", "requests"), selector)

    def met_by(self, offered: VolumeSpec, volume: Obj, *, reserved: bool = False) -> bool:
        """Says whether a volume meets the claim.

        One that is `reserved` for it by its claimRef need not match the selector.
        """
        wanted = self.wanted
        if offered.size < wanted.size or not offered.access_modes >= wanted.access_modes or offered[2:] != wanted[2:]:
            return False
        return reserved or matches(self.selector, mapping(dig(volume, "metadata", "labels")))


def is_available(volume: Obj) -> bool:
    """Says whether any claim may take a volume. A manifest has no phase, and is Available once it is applied."""
    if dig(volume, "spec", "claimRef") or dig(volume, "metadata", "deletionTimestamp"):
        return False
    return (dig(volume, "status", "phase") or "Available") == "Available"
