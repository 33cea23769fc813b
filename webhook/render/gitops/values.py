"""Reads Helm values in the forms that releases give them: as a string of YAML, or as a `--set`."""

import re

from webhook.manifests.source import ParseError
from webhook.model.paths import Path
from webhook.render.errors import RenderError
from webhook.render.layers import Layer
from webhook.render.located import LocatedValue

_STEP = re.compile(r"((?:\\.|[^.\[\\])+)|\[(\d{1,3})\]")
_ITEM = re.compile(r"((?:\\.|[^,\\])*),", re.DOTALL)
_DEEPEST = 30  # steps in a path, as in Helm


def values_in(text: LocatedValue) -> list[Layer]:
    try:
        return [Layer(document) for document in text.parsed()]
    except ParseError as error:
        raise RenderError(f"the values in {text.locate().file} are {error.message}") from None


def set_path(name: str) -> Path:
    """Returns the path that the name of a `--set` stands for, such as `tolerations[0].key`."""
    if len(steps := _STEP.findall(name)) > _DEEPEST:
        raise RenderError(f"the name of a value has more than {_DEEPEST} parts")
    return tuple(int(index) if index else _unescaped(key) for key, index in steps)


def set_value(text: str, *, as_string: bool = False) -> object:
    """Types a value as `--set` does, or with `as_string` as `--set-string` does."""
    is_list = text.startswith("{") and text.endswith("}")
    items = [_unescaped(item) for item in (_ITEM.findall(f"{text[1:-1]},") if is_list else [text])]
    typed = items if as_string else list(map(_typed, items))
    return typed if is_list else typed[0]


def _typed(text: str) -> object:
    words = {"true": True, "false": False, "null": None}
    return int(text) if re.fullmatch(r"0|-?[1-9][0-9]{0,17}", text) else words.get(text.lower(), text)


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", r"\1", text)
