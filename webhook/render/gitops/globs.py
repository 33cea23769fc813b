"""Matches paths as Flux and Argo CD do. Patterns come from strangers, so none of this can take exponential time."""

import os
import re
from collections.abc import Iterator
from fnmatch import fnmatchcase

from webhook.render import limits
from webhook.render.workspace import Workspace

_MOST_ALTERNATIVES = 256


def is_glob(text: str) -> bool:
    return any(character in text for character in "*?[")


def alternatives(pattern: str) -> list[str]:
    """Spells out a pattern that lists others, as in `{a.yaml,b/*}`. Raises RenderError if they are too many."""
    done, waiting = list[str](), [pattern.replace("[^", "[!")]
    while waiting:
        if len(done) + len(waiting) > _MOST_ALTERNATIVES or len(pattern) > 16 * _MOST_ALTERNATIVES:
            raise limits.exceeded("a pattern", f"{_MOST_ALTERNATIVES} alternatives")
        if found := re.search(r"\{([^{}]*)\}", text := waiting.pop()):
            waiting += [text[: found.start()] + choice + text[found.end() :] for choice in found[1].split(",")[::-1]]
        else:
            done.append(text)
    return done


def matches(path: str, pattern: str) -> bool:
    """A `*` stays within one folder, and a `**` stands for any number of folders."""
    steps = path.split("/")
    return any(_matches_steps(steps, choice.split("/")) for choice in alternatives(pattern))


def _matches_steps(steps: list[str], parts: list[str]) -> bool:
    reached = {0}  # how many steps the parts so far can stand for
    for part in parts:
        if part == "**":
            reached = set(range(min(reached, default=len(steps) + 1), len(steps) + 1))
        else:
            reached = {i + 1 for i in reached if i < len(steps) and fnmatchcase(steps[i], part)}
    return len(steps) in reached


def split_fixed_part(pattern: str) -> tuple[str, str]:
    """Splits a pattern into the folders at its start that have no wildcard, and the rest."""
    steps = pattern.split("/")
    first = next((i for i, step in enumerate(steps) if is_glob(step) or "{" in step), len(steps))
    return "/".join(steps[:first]), "/".join(steps[first:])


def files_under(workspace: Workspace, folder: str, depth: float = float("inf")) -> Iterator[str]:
    """Yields the path of each file from the folder, in order, and follows no link to a folder. Raises RenderError."""
    workspace.require_readable(folder)
    count = 0
    for parent, folders, names in os.walk(folder):
        inside = parent[len(folder) + 1 :]
        is_deepest = len(inside.split(os.sep)) + bool(inside) >= depth
        folders[:] = [] if is_deepest else sorted(name for name in folders if name != ".git")
        if (count := count + len(names) + len(folders)) > limits.FILES:
            raise limits.exceeded(workspace.shown(folder), f"{limits.FILES:,} files")
        yield from (os.path.join(inside, name) for name in sorted(names) if name != ".git")
