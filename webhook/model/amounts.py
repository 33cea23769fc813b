"""Parses and prints resource quantities, which berth holds as whole thousandths."""

import math
import re
from fractions import Fraction
from functools import lru_cache
from typing import Any

_BINARY = {f"{letter}i": 1024**power for power, letter in enumerate("KMGTPE", 1)}
_DECIMAL = {letter: Fraction(1000) ** power for power, letter in enumerate(("n", "u", "m", "", *"kMGTPE"), -3)}
_QUANTITY = re.compile(r"([+-]?(?:[0-9]{1,40}(?:\.[0-9]{0,40})?|\.[0-9]{1,40}))(?:[eE]([+-]?[0-9]{1,2})|(\w{0,2}))")


def parse_amount(value: Any) -> int | None:
    """Returns thousandths, rounded up as the API server rounds, or None for a negative or malformed quantity."""
    if value is None:
        return 0
    return _parse(str(value)) if isinstance(value, str | int | float) else None


@lru_cache(maxsize=8192)
def _parse(written: str) -> int | None:
    found = _QUANTITY.fullmatch(written.strip())
    if found is None:
        return None
    unit = Fraction(10) ** int(found[2]) if found[2] else _BINARY.get(found[3]) or _DECIMAL.get(found[3])
    if unit is None or (number := Fraction(found[1])) < 0:
        return None
    return math.ceil(number * unit * 1000)


def format_amount(resource: str, amount: int) -> str:
    """Prints an amount exactly, in the largest unit that divides it."""
    if amount % 1000:
        return f"{amount}m"
    whole = amount // 1000
    if whole and _in_bytes(resource):
        for suffix, size in (*reversed(_BINARY.items()), ("G", 10**9), ("M", 10**6)):
            if whole % size == 0:
                return f"{whole // size}{suffix}"
    return str(whole)


def describe_amount(resource: str, amount: int) -> str:
    """Prints an amount for a person to read. An odd number of bytes is rounded down to a tenth of a MiB."""
    exact = format_amount(resource, amount)
    odd = amount >= 1000 << 20 and (exact.endswith("Ki") or (exact.isdigit() and _in_bytes(resource)))
    return f"{amount // 100 // (1 << 20) / 10}Mi" if odd else exact


def _in_bytes(resource: str) -> bool:
    return resource in ("memory", "storage", "ephemeral-storage") or resource.startswith("hugepages-")
