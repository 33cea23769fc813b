"""The chart's README, which `helm show readme` prints: a row for each value that has a comment in values.yaml."""

import json
import re
from functools import reduce
from operator import getitem

import yaml

from tools.reference import written_from

_COMMENTED_KEY = re.compile(r"(?m)^(?P<comment>(?: *#.*\n)*)(?P<indent> *)(?P<key>\w+):")
_INTRODUCTION = f"""\
# The berth chart

{written_from("the comments in values.yaml")}

This chart installs berth's admission webhook and its monitor. The manual's
[install guide](../../../docs/guides/install.md) goes through a roll-out.

| Value | Default | Meaning |
|---|---|---|
"""


def comments(text):
    """Yields the path of each key that has a comment above it, with that comment as one line."""
    path = ()
    for found in _COMMENTED_KEY.finditer(text):
        path = (*path[: len(found["indent"]) // 2], found["key"])
        if found["comment"]:
            yield path, " ".join(line.lstrip(" #") for line in found["comment"].splitlines())


def page(text):
    values = yaml.safe_load(text)
    rows = (
        f"| `{'.'.join(path)}` | `{json.dumps(reduce(getitem, path, values))}` | {comment} |\n"
        for path, comment in comments(text)
    )
    return _INTRODUCTION + "".join(rows)
