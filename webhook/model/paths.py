"""Reads fields by their paths, and shows users' values in messages."""

import json
from typing import Any

Obj = dict[str, Any]
Path = tuple[str | int, ...]

_encode = json.JSONEncoder(ensure_ascii=False, default=str).encode
_SHOWN = 100  # So many characters of a value are enough to recognise it, and fit in a terminal.


def dotted(path: Path) -> str:
    """Spells a path as the API server does, such as `spec.tolerations[0].key`."""
    text = "".join([f"[{step}]" if isinstance(step, int) else f".{step}" for step in path])
    return printable(text.removeprefix("."))


def printable(text: str) -> str:
    """Escapes what would break a line or steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def compact(value: Any) -> str:
    """Returns a value as one line of JSON, which is also YAML that can be pasted."""
    return printable(_encode(value))


def show(value: Any) -> str:
    """Quotes a value for a message, and cuts it to a readable length."""
    text = compact(value)
    return text if len(text) <= _SHOWN else text[:_SHOWN] + "..."


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: list[str], most: int = 3, *, total: int | None = None) -> str:
    """Joins the first few names, and says how many more there are.

    A caller that has only those few gives the `total`.
    """
    more = (len(names) if total is None else total) - most
    return ", ".join(names[:most]) + (f" and {more:,} more" if more > 0 else "")


def dig(value: Any, *keys: str) -> Any:
    """Returns the value under these keys, or None if a step is missing or is not a mapping."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def value_at(value: Any, path: Path) -> Any:
    for step in path:
        if isinstance(step, int):
            value = value[step] if step < len(sequence(value)) else None
        else:
            value = mapping(value).get(step)
    return value


def mapping(value: Any) -> Obj:
    """Returns the value if it is a mapping, and else an empty one.

    Do not use it on a selector, where null and {} differ.
    """
    return value if isinstance(value, dict) else {}


def sequence(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []


def text(value: Any) -> str:
    return value if isinstance(value, str) else ""
