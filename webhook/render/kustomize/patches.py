"""Reads what a patch writes."""

import copy
import os
from collections.abc import Iterator
from functools import partial

from webhook.model.paths import Path
from webhook.render.entries import InputEntry, Manifest, Values
from webhook.render.layers import Layer, merged
from webhook.render.located import LocatedValue, Position
from webhook.rules.placement_schema import heading


def layers_of(patch: LocatedValue) -> list[Layer]:
    """A strategic merge patch is laid over the whole object, and each operation of a JSON patch at its own path."""
    if not isinstance(patch.value, list):
        return [Layer(patch)]
    layers = []
    for operation in patch.items():
        if operation.text("op") in ("add", "replace"):
            steps = [step.replace("~1", "/").replace("~0", "~") for step in operation.text("path").split("/")[1:]]
            value = LocatedValue(operation.child("value").value, partial(_in_operation, operation))
            layers.append(Layer(value, tuple(steps)))
    return layers


def alone(patch: LocatedValue) -> Iterator[InputEntry]:
    """A patch for an object that is not here is still checked for what it says."""
    file = patch.locate().file
    if patch.text("apiVersion") and patch.text("kind"):
        manifest = Manifest(copy.deepcopy(patch.value), patch.locator, file)  # checking a patch changes it
        manifest.is_patch = True
        yield manifest
        return
    for source, prefix in layers_of(patch):
        if (path := _to_whole_items(prefix)) is not None:
            yield Values(merged([Layer(source, path)], file), "Patch", os.path.basename(file))


def _in_operation(operation: LocatedValue, path: Path, key: bool) -> Position:
    return operation.locate(("path",)) if key and not path else operation.locate(("value", *path), key=key)


def _to_whole_items(pointer: Path) -> Path | None:
    """Returns the pointer as a path, or None if it leads into an item of a placement list, whose rest is unknown."""
    path = tuple(0 if step == "-" or str(step).isdigit() else step for step in pointer)
    start = next((i for i, step in enumerate(pointer) if heading(str(step))), len(path))
    return None if 0 in path[start:-1] else path
