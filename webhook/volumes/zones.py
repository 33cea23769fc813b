"""Reproduces Kubernetes' own choice of zones for a claim's name, bit for bit."""

import re
from collections.abc import Iterable
from typing import NamedTuple

_UINT32 = 1 << 32
_FNV_OFFSET, _FNV_PRIME = 2166136261, 16777619
_INDEXED = re.compile(r"(.*)-0*([0-9]{1,10})", re.DOTALL).fullmatch


class ClaimName(NamedTuple):
    """Splits a claim's name at its ordinal. A StatefulSet names its claims TEMPLATE-SET-ORDINAL."""

    stem: str
    ordinal: int | None

    @classmethod
    def of(cls, name: str) -> "ClaimName":
        found = _INDEXED(name)
        return cls(found[1], int(found[2])) if found and int(found[2]) < _UINT32 else cls(name, None)

    @property
    def hashed(self) -> str:
        """Returns the part of the name that is hashed.

        For a member that is the set's last word, so all its claims agree.
        """
        return self.stem if self.ordinal is None else self.stem.rpartition("-")[2]

    def position(self, offset: int, count: int) -> int:
        return (fnv1(self.hashed) + offset) % _UINT32 % count


def fnv1(text: str) -> int:
    """Returns the 32-bit FNV-1 hash, which differs from the commoner FNV-1a."""
    value = _FNV_OFFSET
    for byte in _bytes(text):
        value = (value * _FNV_PRIME) % _UINT32 ^ byte
    return value


def choose_zones(name: str, zones: Iterable[str], replicas: int = 1) -> list[str]:
    """Returns the zones that Kubernetes chooses for a name, sorted.

    Kubernetes chooses at random for an empty name, while this hashes it like any other.
    """
    ordered, parsed = sorted(set(zones), key=_bytes), ClaimName.of(name)
    first = (parsed.ordinal or 0) * replicas % _UINT32
    if first + replicas >= _UINT32:  # the bound of Kubernetes' loop overflows, and it chooses nothing
        return []
    # Going round twice reaches every zone, even where the sum wraps on the way.
    chosen = {parsed.position(first + step, len(ordered)) for step in range(min(replicas, 2 * len(ordered)))}
    return [ordered[position] for position in sorted(chosen)]


def rotation(name: ClaimName, choices: Iterable[str]) -> list[str]:
    """Returns all the choices in turn, starting with the one that Kubernetes would make."""
    ordered = sorted(set(choices), key=_bytes)
    start = name.position(name.ordinal or 0, len(ordered)) if ordered else 0
    return ordered[start:] + ordered[:start]


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")
