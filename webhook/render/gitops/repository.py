"""What a release may refer to: a path in this repository, and other objects."""

import os
import re
from collections.abc import Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from webhook.manifests.boundary import folders_up, is_inside, is_project
from webhook.model.paths import dig
from webhook.render.entries import Manifest
from webhook.render.helm.chart import ChartLoader
from webhook.render.plain import mentions, read_objects
from webhook.render.workspace import resolve

_REFERRED_KINDS = ("ConfigMap", "GitRepository", "HelmChart")


class Checkout(NamedTuple):
    root: str
    path: str


class Repository:
    def __init__(self, charts: ChartLoader, plain_files: Iterable[str]) -> None:
        self.charts, self.workspace = charts, charts.workspace
        self.parents: dict[int, Manifest] = {}  # by a render's number, the release that asked for it
        self._plain_files = list(plain_files)
        self._rendered: dict[tuple[str, str], list[Manifest]] = {}
        self._written = cache(self._read_all)
        self._remotes = cache(_remotes)

    def remember(self, manifest: Manifest) -> None:
        if manifest.obj["kind"] in _REFERRED_KINDS:
            key = manifest.obj["kind"], manifest.located.text("metadata", "name")
            self._rendered.setdefault(key, []).append(manifest)

    def ancestry(self, manifest: Manifest) -> list[Manifest]:
        """It, the release that applies it, the one that applies that, and so on."""
        chain = [manifest]
        while (render := chain[-1].render) and render.number in self.parents:
            chain.append(self.parents[render.number])
        return chain

    def referred(self, by: Manifest, kind: str, name: str, namespace: str = "") -> Manifest | None:
        """The object that a release means. Each cluster may have its own of that name, so the nearest is taken, and
        none if the nearest differ."""
        namespace = namespace or by.located.text("metadata", "namespace")
        ours = {release.render for release in self.ancestry(by)}

        def nearness(candidate: Manifest) -> tuple[bool, int, int]:
            paths = [os.path.abspath(each.render.file if each.render else each.file) for each in (candidate, by)]
            shared_path = os.path.commonpath(paths)
            return (
                candidate.render == by.render,
                len(ours & {a.render for a in self.ancestry(candidate)}),
                len(shared_path),
            )

        def nearest(candidates: list[Manifest]) -> list[Manifest]:
            fitting = [
                c for c in candidates if not namespace or c.located.text("metadata", "namespace") in (namespace, "")
            ]
            best = max(map(nearness, fitting), default=None)
            return [candidate for candidate in fitting if nearness(candidate) == best]

        found = nearest(self._rendered.get((kind, name), [])) or nearest(self._written(kind).get(name, []))
        return found[0] if found and all(content_of(other) == content_of(found[0]) for other in found) else None

    def checkout(self, by: Manifest, path: str, url: str, *, is_ours: bool = False) -> Checkout | None:
        """Where `path` of the repository at `url` is, if that is this one. Files do not say which repository they
        are in, so it is taken to be this one if the path exists here and Git's remotes do not speak against it."""
        path = os.path.normpath(path.strip("/") or ".")
        for root in self._roots(os.path.realpath(by.file), path):
            found, remotes = resolve(root, path), self._remotes(root)
            if not is_inside(found, root) or not os.path.exists(found):
                continue
            self.workspace.require_readable(found)
            if is_ours or _repository_name(url) in remotes:
                return Checkout(root, found)
            # The top folder exists in every repository, and so proves nothing unless it is a chart or an overlay.
            if not (url and remotes) and (path != "." or is_project(found)):
                return Checkout(root, found)
        return None

    def _roots(self, file: str, path: str) -> list[str]:
        """The folders that may be the top of the repository, the likeliest first."""
        above = list(folders_up(os.path.dirname(file)))
        named = [folder for folder in reversed(above) if folder in (*self.workspace.named, os.getcwd())]
        if os.path.exists(os.path.join(above[-1], ".git")):
            return [above[-1], *named]
        # With no Git to tell, any folder above will do that has a chart or an overlay at that path.
        return [*named, *(folder for folder in above if is_project(resolve(folder, path)))]

    def _read_all(self, kind: str) -> dict[str, list[Manifest]]:
        found: dict[str, list[Manifest]] = {}
        for file in self._plain_files:
            if mentions(file, kind.encode()):
                for manifest in read_objects(file, self.workspace.options.policy):
                    if manifest.obj["kind"] == kind:
                        found.setdefault(manifest.located.text("metadata", "name"), []).append(manifest)
        return found


def content_of(manifest: Manifest) -> object:
    return dig(manifest.obj, "data"), dig(manifest.obj, "spec")


def _remotes(folder: str) -> set[str]:
    """The names of the repositories that this checkout comes from."""
    with suppress(OSError), open(os.path.join(folder, ".git", "config"), errors="replace") as config:
        return set(map(_repository_name, re.findall(r"(?m)^\s*url\s*=\s*(\S+)", config.read())))
    return set()


def _repository_name(url: str) -> str:
    """Without host and owner, which a mirror or a fork changes."""
    return re.split("[/:]", url.rstrip("/"))[-1].lower().removesuffix(".git")
