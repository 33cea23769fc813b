"""Writes users' text into Markdown so that it stays text.

Backslashes are not enough: GitHub and GitLab look for mentions, references and emoji after they have parsed the
Markdown. They leave code alone, so everything but ordinary words goes into code spans.
"""

import re
from itertools import groupby

from webhook.model.paths import printable

_LONGEST = 600  # characters of one text, so that no single name fills the comment
_COMMAND = r"`[a-z][a-z -]*`"  # as berth's own messages quote one
_SETTING = r"(?:replicas|[a-z.]+[A-Z][A-Za-z.]*): [0-9]+%?"
_WORDS = re.compile(rf"(?:{_COMMAND}|{_SETTING})[.,;:]?(?!\S)|\S+").findall
_TIME = r"[0-9]{4}(?:-[0-9]{2}){2}T[0-9]{2}(?::[0-9]{2}){2}Z"
_ORDINARY = re.compile(rf"\(?(?:[A-Za-z]+(?:-[a-z]+)*(?:'s?)?|[0-9]+(?:,[0-9]{{3}})*|{_TIME})\)*[.,;:?]?").fullmatch
_LINKED = re.compile(r"(?i)[0-9a-f]{7}|www\.").search  # a commit's hash, or the start of an address


def code(text: str) -> str:
    """Returns the whole text as one code span."""
    # GitHub's parser knows no delimiter of more than 80 backticks, so a run of them is escaped and not outdone.
    text = re.sub("``+", lambda run: r"\x60" * len(run[0]), _shortened(text))
    return f"`` {text} ``" if "`" in text else f"`{text or ' '}`"


def prose(text: str) -> str:
    """Returns a sentence with its names and values as code. It must not start a line, where `1.` makes a list."""
    parts = []
    for is_ordinary, group in groupby(_WORDS(_shortened(text)), _is_ordinary):
        words = " ".join(group)
        parts.append(words if is_ordinary else _code_before_punctuation(words))
    return " ".join(parts)


def _is_ordinary(word: str) -> bool:
    return bool(_ORDINARY(word)) and not _LINKED(word)


def _code_before_punctuation(words: str) -> str:
    body, end = (words[:-1], words[-1]) if len(words) > 1 and words[-1] in ".,;:?" else (words, "")
    if body.count(")") > body.count("(") and body.endswith(")") and len(body) > 1:
        body, end = body[:-1], ")" + end
    return (body if re.fullmatch(_COMMAND, body) else code(body)) + end


def _shortened(text: str) -> str:
    text = printable(text)
    return text if len(text) <= _LONGEST else text[: _LONGEST - 3] + "..."
