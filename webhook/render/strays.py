"""Finds placement that nothing renders: in stray values, inside a ConfigMap, and in languages that berth does not run.

Each is listed as unchecked, and is judged by its shape where it is YAML.
"""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any

from webhook.manifests import reader
from webhook.manifests.source import ParseError
from webhook.model.kinds import group_kind
from webhook.model.paths import dig, mapping, sequence, show
from webhook.render.entries import EMBEDDED, OTHER_LANGUAGE, STRAY_VALUES, InputEntry, Manifest, Unchecked, Values
from webhook.render.located import LocatedValue, written
from webhook.rules import by_shape

LANGUAGES = {
    ".jsonnet": "Jsonnet",
    ".libsonnet": "Jsonnet",
    ".cue": "CUE",
    ".dhall": "Dhall",
    ".pkl": "Pkl",
    ".k": "KCL",
    ".tf": "Terraform",
}
_TEMPLATES = (".gotmpl", ".tmpl", ".tpl", ".tftpl", ".template", ".j2", ".jinja", ".jinja2", ".erb")
_OTHER_SUFFIXES = (*LANGUAGES, *_TEMPLATES)

# In lower case: enough of each word that a misspelt one still shows.
_WORDS = ("nodesel", "node_sel", "node-sel", "olerat", "ffinit", "topologyspr", "topology_spr", "disruptionbudget")
# The key of a field, or a function that sets one, as in `withNodeSelector(` and `toleration {`.
_FIELD = re.compile(
    r"(?i)(?:node_?selector|tolerations?|(?<!session)(?<!session_)affinity|topology_?spread_?constraints?)"
    r"""(?:mixin)?["']?\s*(?:\+?[:=({]|\.with)|PodDisruptionBudget["'.]"""
)
_SCHEMA_KEYS = ("properties", "definitions", "$defs", "components", "items", "allOf", "anyOf", "oneOf", "paths")
_LARGEST = 8 << 20  # bytes of a file in another language that are searched


def is_other_language(name: str) -> bool:
    return name.endswith(_OTHER_SUFFIXES)


def has_placement_word(text: str) -> bool:
    lower = text.lower()
    return any(word in lower for word in _WORDS)


def in_other_language(file: str) -> Iterator[InputEntry]:
    try:
        with open(file, "rb") as stream:
            text = stream.read(_LARGEST).replace(b"\0", b"").decode("latin-1")
    except OSError as error:
        yield Unchecked(file, 0, f"cannot read it: {error.strerror}", OTHER_LANGUAGE)
        return
    if found := has_placement_word(text) and _FIELD.search(text):
        language = LANGUAGES.get(os.path.splitext(file)[1], "a template outside a chart")
        reason = f"placement in {language}, which berth does not run; pipe in what it renders to"
        yield Unchecked(file, text.count("\n", 0, found.start()) + 1, reason, OTHER_LANGUAGE)


def in_values_file(file: str) -> Iterator[InputEntry]:
    """Looks at the documents that are no objects, such as the values of a chart that a script installs."""
    with suppress(OSError, ParseError):  # reading it as a manifest has reported that
        if has_placement_word(text := reader.read_text(file)):
            documents = list(map(written, reader.parse_documents(text, file)))
            if found := _with_placement([document for document in documents if not _is_object(document)]):
                yield Unchecked(file, 0, "no chart in this repository is known to take these values", STRAY_VALUES)
                yield from (Values(values, "Values", os.path.basename(file)) for values in found)


def may_hold_placement(manifest: Manifest) -> bool:
    """Says whether it is a ConfigMap that is worth `in_config_map`."""
    if manifest.obj["kind"] != "ConfigMap" or group_kind(manifest.obj)[0] or manifest.is_patch:
        return False
    return any(
        isinstance(text, str) and has_placement_word(text) for text in mapping(manifest.obj.get("data")).values()
    )


def in_config_map(manifest: Manifest) -> Iterator[InputEntry]:
    name, namespace = (manifest.located.text("metadata", key) for key in ("name", "namespace"))
    for key in mapping(manifest.obj.get("data")):
        data = manifest.located.child("data", key)
        if not has_placement_word(data.text()):
            continue
        try:
            found = _with_placement(data.parsed())
            has_placement = bool(found)
        except ParseError:
            found, has_placement = [], _FIELD.search(data.text()) is not None
        if has_placement:
            reason = f"a ConfigMap's {show(key)} holds placement for pods that berth does not see"
            position = data.locate(key=True)
            yield Unchecked(position.file, position.line, reason, EMBEDDED)
            yield from (Values(values, "ConfigMap", name, namespace, manifest.render) for values in found)


def _with_placement(documents: list[LocatedValue]) -> list[LocatedValue]:
    values = [document._replace(value=without_descriptions(document.value)) for document in documents]
    return [document for document in values if any(by_shape.holders(document.value))]


def without_descriptions(value: Any) -> Any:
    """Leaves out what only describes values: a JSON schema, an OpenAPI document, and the cases of helm-unittest."""
    if not isinstance(value, dict):
        return value
    if any(dig(case, "asserts") for case in sequence(value.get("tests"))):
        return {}
    is_schema = value.get("type") == "object" or not value.keys().isdisjoint(("$schema", "openapi", "swagger", "$defs"))
    return {key: inner for key, inner in value.items() if key not in _SCHEMA_KEYS} if is_schema else value


def _is_object(document: LocatedValue) -> bool:
    """A bare array of objects counts too, since it has been read as manifests."""
    return any(item.text("apiVersion") and item.text("kind") for item in (document, *document.items()))
