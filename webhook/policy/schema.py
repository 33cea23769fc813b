"""Strict readers for the policy file's values. Each names the key at fault."""

from collections.abc import Collection
from typing import Any

from webhook.errors import BerthError
from webhook.model.findings import OFF
from webhook.model.paths import Obj, show


class PolicyError(BerthError):
    pass


def unknown(where: str, what: str, name: Any, known: Collection[str]) -> PolicyError:
    from difflib import get_close_matches  # only a mistake pays for this import

    close = get_close_matches(str(name), known, 1)
    hint = f"did you mean {close[0]}?" if close else f"expected one of {', '.join(known)}"
    return PolicyError(f"{where}: unknown {what} {show(name)}; {hint}")


def section(value: Any, where: str, keys: Collection[str]) -> Obj:
    """A mapping with no keys but these. Null is an empty one."""
    if value is None:
        return {}
    if not isinstance(value, dict):
        raise PolicyError(f"{where}: must be a mapping, not {show(value)}")
    for key in value:
        if key not in keys:
            raise unknown(where, "key", key, keys)
    return value


def entries(value: Any, where: str) -> list[tuple[Any, str]]:
    """A list's items, each with its place. Null is an empty list."""
    if value is None:
        return []
    if not isinstance(value, list):
        raise PolicyError(f"{where}: must be a list, not {show(value)}")
    return [(item, f"{where}[{i}]") for i, item in enumerate(value)]


def string(value: Any, where: str) -> str:
    if value is None:
        raise PolicyError(f"{where}: is required")
    if not isinstance(value, str) or not value.strip():
        raise PolicyError(f"{where}: must be text, not {show(value)}")
    return value


def strings(value: Any, where: str) -> tuple[str, ...]:
    return tuple(string(*entry) for entry in entries(value, where))


def choice(value: Any, where: str, options: tuple[str, ...]) -> str:
    """One of the options; the first is the default."""
    if value is None:
        return options[0]
    if not isinstance(value, str) or value not in options:
        raise unknown(where, "value", value, options)
    return value


def mode(value: Any, where: str, options: tuple[str, ...]) -> str:
    """One of the options, with no default: a mode that was left blank is a mistake."""
    if value is None:
        raise PolicyError(f"{where}: needs a mode: {', '.join(options[:-1])} or {options[-1]}")
    if value is False and OFF in options:  # YAML reads a bare `off` as false
        return OFF
    return choice(value, where, options)


def boolean(value: Any, where: str, default: bool = False) -> bool:
    if value is None:
        return default
    if not isinstance(value, bool):
        raise PolicyError(f"{where}: must be true or false, not {show(value)}")
    return value


def integer(value: Any, where: str, default: int, low: int, high: int) -> int:
    if value is None:
        return default
    if isinstance(value, bool) or not isinstance(value, int) or not low <= value <= high:
        raise PolicyError(f"{where}: must be a whole number from {low} to {high}, not {show(value)}")
    return value
