"""Resolves an unquoted YAML scalar as kubectl does: by YAML 1.1 as go-yaml reads it, and then through JSON."""

import re
from typing import Any

_WORDS: dict[str, Any] = {
    spelling: value
    for value, words in ((True, "y yes true on"), (False, "n no false off"), (None, "~ null"))
    for word in words.split()
    for spelling in (word, word.title(), word.upper())
}
_WORDS[""] = None
_WORDS |= {sign + word: float(sign + "inf") for sign in ("", "+", "-") for word in (".inf", ".Inf", ".INF")}
_WORDS |= dict.fromkeys((".nan", ".NaN", ".NAN"), float("nan"))

_NUMBER = re.compile(
    r"[-+]?(?:(0[xX][0-9a-fA-F]+|0[oO][0-7]+|0[bB][01]+|[1-9][0-9]{0,19})|(0[0-7]*)"
    r"|(?:\.[0-9]+|[0-9]+(?:\.[0-9]*)?)(?:[eE][-+]?[0-9]+)?)"
).fullmatch


def resolve(text: str) -> Any:
    if text in _WORDS:
        return _WORDS[text]
    return _number(text) if text[0] in "0123456789+-." else text


def key_text(key: Any) -> str:
    """Returns a mapping's key as a string, since JSON has no other keys."""
    if isinstance(key, str):
        return key
    return "null" if key is None else str(key).lower()


def _number(text: str) -> Any:
    digits = text.replace("_", "")
    match = None if text.startswith("._") else _NUMBER(digits)
    if match is None:
        return text
    if match.lastindex:
        whole = int(digits, 0 if match.lastindex == 1 else 8)
        if -(2**63) <= whole < 2**64:
            return whole
    try:
        number = float(digits)
    except ValueError:  # hexadecimal beyond 64 bits
        return text
    if abs(number) == float("inf"):
        return text
    return int(number) if number.is_integer() and abs(number) < 2**63 else number
