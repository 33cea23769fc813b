"""Replaces `${NAME}` and its other forms in a string, as Flux's pkg/envsubst does."""

import re
from collections.abc import Callable
from fnmatch import fnmatchcase

# `$$` is an escape. A default or a pattern may itself hold a variable.
_FORM = re.compile(r"\$\$|\$\{(#?)([A-Za-z_]\w*+)((?:\$\{[^{}]*+\}|[^{}]){0,1000}+)\}")
_OPERATOR = re.compile(r":?[-=+?]|\^\^?|,,?|##?|%%?|/[/#%]?|:|$")
_LONGEST_TRIMMED = 1000  # characters; trimming tries every length


def expand(text: str, value_of: Callable[[str], str | None], *, complete: bool) -> str:
    """A variable with no value is left as it is written. With `complete` there are no others, so its default holds."""

    def replacement(found: re.Match[str]) -> str:
        if found[0] == "$$":
            return "$"
        length, name, rest = found.groups()
        operator, value = _OPERATOR.match(rest), value_of(name)
        if operator is None:
            return found[0]
        argument = expand(rest[operator.end() :], value_of, complete=complete)
        if operator[0].lstrip(":") in ("-", "=", "+", "?"):  # Flux treats them all alike
            return found[0] if value is None and not complete else value or argument
        if value is None or "${" in argument:
            return found[0]
        changed = str(len(value)) if length else _changed(value, operator[0], argument)
        return found[0] if changed is None else changed

    return _FORM.sub(replacement, text)


def _changed(value: str, operator: str, argument: str) -> str | None:
    if operator in ("^", "^^", ",", ",,"):
        head = value if len(operator) == 2 else value[:1]
        return (head.upper() if "^" in operator else head.lower()) + value[len(head) :]
    if operator == ":":
        if not (numbers := re.fullmatch(r"(-?\d{1,9})(?::(\d{1,9}))?", argument)):
            return value
        return value[int(numbers[1]) :][: int(numbers[2]) if numbers[2] else None]
    if operator.startswith("/"):
        old, new, *_ = (part.replace("\\/", "/") for part in (*re.split(r"(?<!\\)/", argument, maxsplit=1), ""))
        if operator == "/#":
            return new + value.removeprefix(old) if value.startswith(old) else value
        if operator == "/%":
            return value.removesuffix(old) + new if value.endswith(old) else value
        return value.replace(old, new, -1 if operator == "//" else 1) if len(value) <= _LONGEST_TRIMMED else None
    return _trimmed(value, operator, argument) if operator else value


def _trimmed(value: str, operator: str, pattern: str) -> str | None:
    if len(value) > _LONGEST_TRIMMED:
        return None
    lengths = range(1, len(value) + 1)
    for length in reversed(lengths) if len(operator) == 2 else lengths:
        part, rest = (value[:length], value[length:]) if "#" in operator else (value[-length:], value[:-length])
        if fnmatchcase(part, pattern):
            return rest
    return value
