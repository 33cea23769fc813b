"""How far one word is from another."""


def squashed(word: str) -> str:
    """Without what differs between camelCase, snake_case and kebab-case."""
    return word.lower().replace("_", "").replace("-", "").replace(" ", "")


def within(one: str, other: str, edits: int) -> bool:
    """Whether this many insertions, deletions, replacements or swaps of neighbours turn one into the other."""
    if one == other:
        return True
    if edits == 0 or abs(len(one) - len(other)) > edits:
        return False
    same = next((i for i, (a, b) in enumerate(zip(one, other, strict=False)) if a != b), min(len(one), len(other)))
    one, other = one[same:], other[same:]
    rests = [(one[1:], other), (one, other[1:]), (one[1:], other[1:])]
    if one[:2] == other[1::-1]:
        rests.append((one[2:], other[2:]))
    return any(within(a, b, edits - 1) for a, b in rests)
