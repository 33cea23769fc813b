"""Reads the files that no render has taken in, as they are."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress

from webhook.manifests import files, reader, source
from webhook.manifests.boundary import KUSTOMIZATION_FILES
from webhook.manifests.reader import Document, Unreadable
from webhook.model.kinds import group_kind, is_stored
from webhook.policy import Policy
from webhook.render import strays, variables
from webhook.render.entries import BROKEN, FAILED, TEMPLATE, InputEntry, Manifest, Unchecked

_RELEASES = {
    ("helm.toolkit.fluxcd.io", "HelmRelease"),
    ("kustomize.toolkit.fluxcd.io", "Kustomization"),
    ("argoproj.io", "Application"),
    ("argoproj.io", "ApplicationSet"),
}
_RELEASE_KINDS = {kind for _, kind in _RELEASES}
# The key with a version after it. Grafana's `apiVersion: 1` is none.
_API_VERSION = rb"""apiVersion["']?\s*:\s*["']?[a-z{]"""
_HELMFILE = re.compile(r"(?:^|/)(?:helmfile[^/]*|[^/]*[.-]helmfile|helmfile\.d/[^/]*)\.ya?ml(?:\.gotmpl)?$").search
_BLOCK = 1 << 16


def read_file(
    file: str | OSError, policy: Policy, *, is_named: bool = False, is_data: bool = False
) -> Iterator[InputEntry]:
    """Yields what is in one of the files that `files.find` has found.

    `is_named` says that the user gave this very path. `is_data` says that a render has put the file into a ConfigMap,
    so that only its objects are still of interest.
    """
    if isinstance(file, files.RefusedFile):
        yield Unchecked.refused(file.filename, str(file.strerror))
        return
    if (
        isinstance(file, str)
        and strays.is_other_language(file)
        and (not is_named or file.endswith(tuple(strays.LANGUAGES)))
    ):
        yield from () if is_data else strays.in_other_language(file)
        return
    skipped = False
    for entry in reader.read_file(file):
        if isinstance(entry, Document):
            yield _manifest(entry, policy)
        elif isinstance(entry, Unreadable):
            yield _excused(entry, is_named=is_named) or entry
        else:
            skipped = True
            yield entry
    if skipped and not is_data and isinstance(file, str) and not is_stream(file):
        yield from strays.in_values_file(file)


def read_objects(file: str, policy: Policy) -> list[Manifest]:
    return [_manifest(entry, policy) for entry in reader.read_file(file) if isinstance(entry, Document)]


def is_release(manifest: Manifest) -> bool:
    """Says whether it is an object of Flux or Argo CD that has something rendered and applied."""
    return manifest.obj["kind"] in _RELEASE_KINDS and group_kind(manifest.obj) in _RELEASES


def is_helmfile(path: str) -> bool:
    return "helmfile" in path and _HELMFILE(path) is not None


def is_stream(file: str) -> bool:
    """Says whether the file can be read only once, as a pipe can."""
    return file in (files.STDIN, reader.STDIN_NAME) or not os.path.isfile(file)


def mentions(file: str, word: bytes) -> bool:
    """Searches the file's bytes, which is far quicker than parsing it."""
    return any(word in block for block in _blocks(file))


def looks_like_manifest(file: str) -> bool:
    return any(re.search(_API_VERSION, block) for block in _blocks(file))


def seems_to_hold_a_release(file: str) -> bool:
    """Makes a quick guess. A release that it misses is rendered later, when its file is parsed."""
    for block in _blocks(file):
        if b".toolkit.fluxcd.io/v" in block:
            return True
        if b"argoproj.io/v" in block:  # Argo Rollouts and Argo Workflows share the group
            return mentions(file, b"Application") or mentions(file, b".toolkit.fluxcd.io/v")
    return False


def _manifest(document: Document, policy: Policy) -> Manifest:
    manifest = Manifest.of(document)
    if document.mentions("${") and not is_stored(document.obj):
        variables.substitute_from_policy(manifest, policy)
    return manifest


def _excused(error: Unreadable, *, is_named: bool) -> Unchecked | None:
    """A repository has many files that are not for Kubernetes, and a broken one of those must not fail the run."""
    if not error.line or is_stream(error.file):
        return None
    # A hook names every changed file, and JSON with comments, such as tsconfig.json, is common.
    if is_named and not error.file.endswith(".json"):
        return None
    if error.message == source.TEMPLATE and not is_named:
        return Unchecked(error.file, error.line, "a template outside a chart; pipe in what it renders to", TEMPLATE)
    group = FAILED if os.path.basename(error.file) in KUSTOMIZATION_FILES else BROKEN
    return None if looks_like_manifest(error.file) else Unchecked(*error, group)


def _blocks(file: str) -> Iterator[bytes]:
    """Yields blocks that overlap, so that no word is cut. Without its zero bytes, ASCII reads the same in UTF-16."""
    with suppress(OSError), open(file, "rb", buffering=0) as stream:
        block = b""
        while more := stream.read(_BLOCK):
            yield (block := block[-100:] + more.replace(b"\0", b""))
