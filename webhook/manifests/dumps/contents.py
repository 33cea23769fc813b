"""Decodes one file of a dump. The rows of `model/resources.py` decide which kinds and fields are kept."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from functools import cache
from typing import TYPE_CHECKING, Any, BinaryIO, TypedDict

import msgspec

from webhook.manifests.dumps.relevance import SNAPSHOT_TYPES, GroupKind, kind_by_path
from webhook.manifests.source import Parsed, ParseError
from webhook.model.cluster import Key, key_of
from webhook.model.fields import Only
from webhook.model.kinds import group_kind
from webhook.model.paths import Obj, dig, sequence, show, text
from webhook.model.resources import AUTOSCALER_STATUS, LIMITS_CONFIG_MAP, RESOURCES, SNAPSHOT_KINDS, trim
from webhook.model.spelling import meant_type, no_such_type

if TYPE_CHECKING:
    from webhook.manifests.reader import FileEntry

HEADER = "berthSnapshot"  # says which kinds were listed, since a List cannot show that a kind has no objects

# These make up most of a must-gather's YAML, which is slow to parse.
_BULKY_KINDS = {"Event", "CustomResourceDefinition", "Secret"}.difference(SNAPSHOT_KINDS)
_BULKY_SIZES = range(1 << 16, 1 << 28)

Identity = tuple[GroupKind, Key]


class Contents:
    """Holds the objects of one file. Of an object that a Cluster does not keep, only the resourceVersion is kept."""

    def __init__(self, path: str, name: str) -> None:
        self.path, self.name = path, name
        self.objects: dict[GroupKind, dict[Key, Obj]] = {}
        self.headers: list[Any] = []
        self.lists: Counter[str] = Counter()  # by kind, such as PodList
        self.superseded: Counter[Identity] = Counter()  # how many of its copies of an object give way to another
        self.api_versions: set[str] = set()  # Its custom resources and CRDs show that these are served.
        self.newest_timestamp = ""
        self.is_bulky = False  # it holds only kinds that berth never reads, and was not parsed

    @property
    def is_empty(self) -> bool:
        return not (self.objects or self.lists or self.is_bulky)

    def read(self, stream: BinaryIO) -> None:
        """Reads the file's objects, or raises ParseError if it is damaged."""
        documents = _decoded_json(stream)
        if documents is None:
            self.is_bulky = bool(self.path) and _is_bulky(stream)
            self._add(() if self.is_bulky else self._parsed_objects(stream))
        for document in documents or ():
            kind = text(document.get("kind"))
            if not kind.endswith("List"):
                self._add([document])
                continue
            self._note_list(document)
            items = sequence(document.get("items"))
            if kind != "List":  # as the API server sends it, with no kind on the items
                typed = {"apiVersion": document.get("apiVersion"), "kind": kind.removesuffix("List")}
                items = [{**typed, **item} for item in items if isinstance(item, dict)]
            self._add(items)

    def entries(self, stream: BinaryIO, *, first_time: bool = False) -> "Iterator[FileEntry]":
        """Yields whole objects with their lines, through the parser that reads manifests."""
        from webhook.manifests.buffer import Buffer
        from webhook.manifests.json_stream import values
        from webhook.manifests.reader import entries_of

        stream.seek(0)
        kind = kind_by_path(self.path) if stream.read(64).lstrip().startswith(b"[") else ""
        stream.seek(0)

        def checked(parsed: Parsed | ParseError) -> Parsed | ParseError:
            if isinstance(parsed, ParseError) or not isinstance(value := parsed.value, dict):
                return parsed
            if parsed.item and kind and "kind" not in value and "metadata" in value:
                # Older Sonobuoy and troubleshoot.sh write a bare array, and only its file's name gives the kind.
                value.update(apiVersion=RESOURCES[kind].api_version, kind=kind)
            elif not parsed.item and "items" in value and "apiVersion" in value:
                if "kind" not in value:  # kubectl prints it after the items
                    raise ParseError(parsed.source.first_line, "this list has no kind, so it was probably cut short")
                if first_time:
                    self._note_list(value)
            return parsed

        return entries_of(map(checked, values(Buffer(stream))), self.name)

    def _parsed_objects(self, stream: BinaryIO) -> Iterator[Obj]:
        from webhook.manifests.reader import Document, Unreadable

        for entry in self.entries(stream, first_time=True):
            if isinstance(entry, Unreadable):
                raise ParseError(entry.line, entry.message)
            if isinstance(entry, Document):
                obj, kind = entry.obj, entry.obj["kind"]
                kept = {"apiVersion": obj["apiVersion"], "kind": kind, **trim(kind, obj)}
                if isinstance(kept.get("metadata"), dict) and (version := dig(obj, "metadata", "resourceVersion")):
                    kept["metadata"]["resourceVersion"] = version
                yield kept

    def _note_list(self, document: Obj) -> None:
        kind = text(document.get("kind"))
        self.lists[kind] += 1
        if HEADER in document:
            self.headers.append(document[HEADER])
        if (type_ := (group_kind(document)[0], kind.removesuffix("List"))) in SNAPSHOT_TYPES:
            self.objects.setdefault(type_, {})

    def _add(self, items: Iterable[Any]) -> None:
        version = kind = objects = None
        type_, is_kept, namespaced = ("", ""), False, False
        for item in items:
            if not isinstance(item, dict):
                raise ParseError(0, f"an item of the list is {show(item)}, not an object")
            if objects is None or item.get("kind") != kind or item.get("apiVersion") != version:
                version, kind, type_ = item.get("apiVersion"), item.get("kind"), group_kind(item)
                objects, is_kept = self.objects.setdefault(type_, {}), type_ in SNAPSHOT_TYPES
                namespaced = is_kept and RESOURCES[type_[1]].namespaced
                # A node that is left out in silence could turn a verdict into `never`.
                if not is_kept and (meant := meant_type(type_, SNAPSHOT_TYPES)):
                    raise ParseError(0, no_such_type(item, meant))
            metadata = item.get("metadata")
            if not is_kept:
                self.api_versions.update(_served(item))
                key, item = key_of(item), {"metadata": {"resourceVersion": dig(metadata, "resourceVersion")}}
            elif not isinstance(metadata, dict) or not isinstance(name := metadata.get("name"), str):
                raise ParseError(0, f"a {kind} has no metadata.name, or one that is not text")
            elif not namespaced:
                metadata.pop("namespace", None)
                key = "", name
            else:
                namespace = metadata.get("namespace")
                if not namespace or not isinstance(namespace, str):
                    namespace = metadata["namespace"] = "default"
                key = namespace, name
                if kind == "ConfigMap" and name == AUTOSCALER_STATUS:
                    from webhook.autoscaler_status import reduced_status

                    item = reduced_status(item)
                elif kind == "ConfigMap" and key != LIMITS_CONFIG_MAP:  # others may hold secrets
                    continue
            if key in objects:
                self.superseded[type_, key] += 1
            if key[1] or is_kept:  # objects with no name cannot be told to be the same
                objects[key] = item


def _served(obj: Obj) -> Iterator[str]:
    """Yields the API versions that an object shows its cluster to serve, each also as group/version/Kind."""
    pairs = [(text(obj.get("apiVersion")), text(obj.get("kind")))]
    if pairs[0][1] == "CustomResourceDefinition":
        group, kind = dig(obj, "spec", "group"), text(dig(obj, "spec", "names", "kind"))
        versions = sequence(dig(obj, "spec", "versions"))
        pairs = [(f"{group}/{dig(version, 'name')}", kind) for version in versions if dig(version, "served")]
    return (name for version, kind in pairs if "." in version for name in (version, f"{version}/{kind}"))


def identity_of(obj: Obj) -> Identity:
    """Returns the type and the key under which `Contents` files an object."""
    type_, (namespace, name) = group_kind(obj), key_of(obj)
    if type_ in SNAPSHOT_TYPES:
        namespace = (namespace or "default") if RESOURCES[type_[1]].namespaced else ""
    return type_, (namespace, name)


def _is_bulky(stream: BinaryIO) -> bool:
    if stream.seek(0, 2) not in _BULKY_SIZES:
        return False
    stream.seek(0)
    kinds = {
        kind.decode("latin-1").removesuffix("List") for kind in re.findall(rb"\nkind: *(\S+)", b"\n" + stream.read())
    }
    return bool(kinds) and kinds <= _BULKY_KINDS


def _decoded_json(stream: BinaryIO) -> list[Obj] | None:
    """Decodes a JSON file quickly.

    It returns None for what needs the slower parser: YAML, odd contents, or a fault that needs a line number.
    """
    if not stream.read(4096).lstrip().startswith((b"{", b"[")):
        return None
    stream.seek(0)
    try:
        values = _decoder().decode_lines(stream.read())
    except (msgspec.DecodeError, UnicodeError, RecursionError):
        return None
    documents = [document for value in values for document in (value if isinstance(value, list) else [value])]
    if all("kind" in document and len(document) > 1 for document in documents):
        return documents or [{"kind": "List"}]
    return None


@cache
def _decoder() -> msgspec.json.Decoder[Any]:
    """Decodes the fields that some kind's shape keeps, and skips the rest, which is most of `kubectl get`."""
    item: Any = {"apiVersion": True, "kind": True, "metadata": {"resourceVersion": True}}
    item["spec"] = {"group": True, "names": {"kind": True}, "versions": {"name": True, "served": True}}  # of a CRD
    for kind in SNAPSHOT_KINDS:
        item = _merged(item, RESOURCES[kind].shape)
    document = _mapping_type({**item, HEADER: True, "items": item})
    return msgspec.json.Decoder(document | list[document])  # type: ignore[valid-type]


def _merged(first: Any, second: Any) -> Any:
    first, second = (shape.shape if isinstance(shape, Only) else shape for shape in (first, second))
    if first is True or second is True or callable(first) or callable(second):
        return True
    return {key: _merged(first.get(key, {}), second.get(key, {})) for key in {**first, **second}}


def _mapping_type(shape: Obj) -> Any:
    fields: dict[str, Any] = {}
    for key, inner in shape.items():
        if inner is True:
            fields[key] = Any
        else:
            nested = _mapping_type(inner)
            fields[key] = nested | list[nested] | None  # type: ignore[valid-type]
    return TypedDict("Shaped", fields, total=False)  # type: ignore[operator]
