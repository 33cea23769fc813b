"""Decides whether the line of a finding may be shown. In flow style, a line may hold a secret beside the field."""

import re
from typing import Any

from webhook.model.paths import Path, compact, value_at
from webhook.rules.placement_schema import heading

_ACTION = re.compile(r"\{\{.*?\}\}")  # of a template
_QUOTED = r"""'[^']*'|"(?:[^"\\]|\\.)*\""""
_COMMENT = re.compile(rf"({_QUOTED})|\s+#.*")
_ONE_KEY = re.compile(
    rf"""[\s-]*["']?([^\s"':]+)["']?:(?:\s*(?:{_QUOTED})|\s(?:\$\{{[^{{}}]*\}}|[^,\[{{"'])*)?,?"""
).fullmatch
_WORD = re.compile(r"""[^\s,:{}\[\]"']+""")
_SYNTAX = {"-", "~", "|", "null", "true", "false", "yes", "no", "y", "n", "on", "off"}


def safe_excerpt(row: str, obj: Any, path: Path, written_path: Path) -> str:
    """Returns the row without its comment, or nothing if it holds more than the field and the placement around it."""
    row = _COMMENT.sub(lambda found: found[1] or "", row).rstrip()
    plain = _ACTION.sub("", row).rstrip()
    keys = {str(step) for step in (*path, *written_path)}
    if (single := _ONE_KEY(plain)) and single[1] in (*keys, "apiVersion", "kind"):
        return row
    depth = next((i for i, step in enumerate(path, 1) if heading(str(step))), len(path))
    block = value_at(obj, path[:depth])
    is_placement = depth and heading(str(path[depth - 1]))
    known = " ".join(keys) + (f" {compact(block)}" if is_placement or not isinstance(block, dict | list) else "")
    return row if set(_WORD.findall(plain)) <= {*_WORD.findall(known), *_SYNTAX} else ""
