"""Measures how far one word is from another, to tell what a misspelt name meant."""

from collections.abc import Iterable

from webhook.model.paths import Obj, show

_CORE_GROUPS = ("", "core", "apps", "batch", "extensions")


def squashed(word: str) -> str:
    """Removes what differs between camelCase, snake_case and kebab-case."""
    return word.lower().replace("_", "").replace("-", "").replace(" ", "")


def within(word: str, other: str, edits: int) -> bool:
    """Says whether so many insertions, deletions, replacements or swaps of neighbours turn one word into another."""
    if word == other:
        return True
    if edits == 0 or abs(len(word) - len(other)) > edits:
        return False
    if len(set(word).symmetric_difference(other)) > 2 * edits:  # an edit takes one letter and adds one, at most
        return False
    same = next((i for i, (a, b) in enumerate(zip(word, other, strict=False)) if a != b), min(len(word), len(other)))
    word, other = word[same:], other[same:]
    rests = [(word[1:], other), (word, other[1:]), (word[1:], other[1:])]
    if word[:2] == other[1::-1]:
        rests.append((word[2:], other[2:]))
    return any(within(a, b, edits - 1) for a, b in rests)


def meant_type(type_: tuple[str, str], known: Iterable[tuple[str, str]]) -> tuple[str, str] | None:
    """Returns the (group, kind) behind an old or mistaken one, such as extensions/v1beta1 or `deployment`."""
    group, name = type_[0].strip().lower(), _letters(type_[1])
    groups = _CORE_GROUPS if group in _CORE_GROUPS else (group,)
    return next((candidate for candidate in known if candidate[0] in groups and candidate[1].lower() == name), None)


def no_such_type(obj: Obj, meant: tuple[str, str]) -> str:
    wanted = f"{meant[1]} in {meant[0]}" if meant[0] else f"{meant[1]} in v1"
    return f"there is no kind {show(obj.get('kind'))} in {show(obj.get('apiVersion'))}; did you mean {wanted}?"


def _letters(name: str) -> str:
    if not name.isascii():
        from unicodedata import normalize

        name = normalize("NFKC", name)
    return "".join(filter(str.isalnum, name.lower()))
