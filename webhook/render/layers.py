"""Merges Helm's values from several sources, of which the later win."""

from collections.abc import Sequence
from functools import partial
from typing import Any, NamedTuple

from webhook.model.paths import Path, mapping, sequence
from webhook.render.located import LocatedValue, Position, existing


class Layer(NamedTuple):
    """A value that is set at `prefix`: a values file at the top, a subchart's under its name, a `--set` at its key."""

    source: LocatedValue
    prefix: Path = ()


def merged(layers: Sequence[Layer], file: str) -> LocatedValue:
    """Mappings are merged, and anything else is replaced. What no layer writes is said to be in `file`."""
    value: Any = {}
    for layer in layers:
        value = _set(value, layer.prefix, layer.source.value)
    return LocatedValue(value, partial(_locate, layers, value, file))


def last_to_write(layers: Sequence[Layer], path: Path) -> int:
    """Returns the index of the last layer that sets the path, or -1."""
    for index in reversed(range(len(layers))):
        source, prefix = layers[index]
        inside = path[len(prefix) :]
        if path[: len(prefix)] == prefix[: len(path)] and existing(source.value, inside) == inside:
            return index
    return -1


def _locate(layers: Sequence[Layer], value: Any, file: str, path: Path, key: bool) -> Position:
    path = existing(value, path)
    index = last_to_write(layers, path)
    if index < 0:
        return Position(file)
    source, prefix = layers[index]
    return source.locate(path[len(prefix) :], key=key)


def _set(old: Any, prefix: Path, new: Any) -> Any:
    """Returns `old` with `new` laid over it at the prefix, and changes neither."""
    if not prefix:
        if isinstance(old, dict) and isinstance(new, dict):
            return {**old, **{key: _set(old.get(key), (), value) for key, value in new.items()}}
        return new
    step = prefix[0]
    if isinstance(step, str):
        return {**mapping(old), step: _set(mapping(old).get(step), prefix[1:], new)}
    items = [*sequence(old), *[None] * (step + 1 - len(sequence(old)))]
    items[step] = _set(items[step], prefix[1:], new)
    return items
