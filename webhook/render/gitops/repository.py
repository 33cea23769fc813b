"""Finds what a release refers to: a path in this repository, and other objects."""

import os
import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from functools import cache
from typing import NamedTuple

from webhook.manifests.boundary import folders_up, is_checkout, is_inside, is_project
from webhook.model.paths import dig, mapping
from webhook.render.entries import Manifest
from webhook.render.helm.chart import ChartLoader
from webhook.render.plain import mentions, read_objects
from webhook.render.workspace import resolve

_SOURCES = ("GitRepository", "HelmRepository", "OCIRepository")
_REFERRED_KINDS = ("ConfigMap", "HelmChart", "ArtifactGenerator", *_SOURCES)


class Checkout(NamedTuple):
    root: str  # the top of a source
    path: str  # the file or folder in it that a release names


class Repository:
    def __init__(self, charts: ChartLoader, plain_files: Iterable[str]) -> None:
        self.charts, self.workspace = charts, charts.workspace
        self.parents: dict[int, Manifest] = {}  # by a render's number, the release that asked for it
        self.artifacts: dict[str, str] = {}  # the folder of each artifact that has been put together, by its recipe
        self.wanted_config_maps: set[str] = set()  # the names that releases have asked for
        self._plain_files = list(plain_files)
        self._rendered: dict[str, dict[str, list[Manifest]]] = {kind: {} for kind in _REFERRED_KINDS}
        self._written = cache(self._read_all)
        self._remotes = cache(self._find_remotes)

    def remember(self, manifest: Manifest) -> None:
        if (by_name := self._rendered.get(manifest.obj["kind"])) is not None:
            by_name.setdefault(manifest.located.text("metadata", "name"), []).append(manifest)

    def ancestry(self, manifest: Manifest) -> list[Manifest]:
        """Returns the manifest, the release that applies it, the release that applies that one, and so on."""
        chain = [manifest]
        while (render := chain[-1].render) and render.number in self.parents:
            chain.append(self.parents[render.number])
        return chain

    def referred(self, by: Manifest, kind: str, name: str, namespace: str = "") -> Manifest | None:
        if kind == "ConfigMap":
            self.wanted_config_maps.add(name)
        return self.nearest(by, kind, namespace, lambda by_name: by_name.get(name, []))

    def nearest(
        self, by: Manifest, kind: str, namespace: str, pick: Callable[[dict[str, list[Manifest]]], list[Manifest]]
    ) -> Manifest | None:
        """Finds the object that a release means, among those that `pick` takes from the objects of a kind.

        Each cluster may have its own of one name, so the nearest is taken, and none if the nearest differ.
        """
        if kind not in _REFERRED_KINDS:
            return None
        namespace = namespace or by.located.text("metadata", "namespace")
        ours = {release.render for release in self.ancestry(by)}

        def nearness(candidate: Manifest) -> tuple[bool, bool, int, int]:
            paths = [os.path.abspath(each.render.file if each.render else each.file) for each in (candidate, by)]
            shared_renders = ours & {ancestor.render for ancestor in self.ancestry(candidate)}
            is_beside = candidate.render == by.render
            return is_beside, candidate.cluster == by.cluster, len(shared_renders), len(os.path.commonpath(paths))

        def best(candidates: list[Manifest]) -> list[Manifest]:
            fitting = [
                c for c in candidates if not namespace or c.located.text("metadata", "namespace") in (namespace, "")
            ]
            scores = list(map(nearness, fitting))
            highest = max(scores, default=None)
            return [candidate for candidate, score in zip(fitting, scores, strict=True) if score == highest]

        found = best(pick(self._rendered[kind])) or best(pick(self._written(kind)))
        return found[0] if found and all(content_of(other) == content_of(found[0]) for other in found) else None

    def checkout(self, by: Manifest, path: str, url: str, *, is_ours: bool = False) -> Checkout | None:
        """Finds `path` of the repository at `url`, if that repository is this one. Raises RenderError.

        Files do not say which repository they are in. So it is taken to be this one if the path exists here and Git's
        remotes do not speak against it.
        """
        path = os.path.normpath(path.strip("/") or ".")
        for root in self._roots(os.path.realpath(by.file), path):
            found, names = resolve(root, path), set(map(_repository_name, self._remotes(root)))
            if not is_inside(found, root) or not os.path.exists(found):
                continue
            # The top folder exists in every repository, and so proves nothing unless it is a chart or an overlay.
            may_be_ours = not (url and names) and (path != "." or is_project(found))
            if is_ours or _repository_name(url) in names or may_be_ours:
                if path != ".":  # only a part of the top folder may be wanted
                    self.workspace.require_readable(found)
                return Checkout(root, found)
        return None

    def is_ours(self, by: Manifest, url: str) -> bool:
        """Says whether the URL is one of this checkout's remotes, so that a path which is missing here is gone."""
        roots = self._roots(os.path.realpath(by.file), ".")
        return any(_without_scheme(url) == _without_scheme(ours) for root in roots for ours in self._remotes(root))

    def _roots(self, file: str, path: str) -> list[str]:
        """Returns the folders that may be the top of the repository, the likeliest first."""
        above = list(folders_up(os.path.dirname(file)))
        named = [folder for folder in reversed(above) if folder in (*self.workspace.named, os.getcwd())]
        if is_checkout(above[-1]):
            return [above[-1], *named]
        # With no Git to tell, any folder above will do that has a chart or an overlay at that path.
        return [*named, *(folder for folder in above if is_project(resolve(folder, path)))]

    def _find_remotes(self, root: str) -> list[str]:
        given = self.workspace.options.remotes
        return git_remotes(root) if given is None else list(given)

    def _read_all(self, kind: str) -> dict[str, list[Manifest]]:
        found: dict[str, list[Manifest]] = {}
        for file in self._plain_files:
            if mentions(file, kind.encode()):
                for manifest in read_objects(file, self.workspace.options.policy):
                    if manifest.obj["kind"] == kind:
                        found.setdefault(manifest.located.text("metadata", "name"), []).append(manifest)
        return found


def content_of(manifest: Manifest) -> object:
    """Returns what a release takes from an object that it refers to."""
    spec = mapping(manifest.obj.get("spec"))
    if manifest.obj["kind"] in _SOURCES:
        return [spec.get(key) for key in ("url", "ref", "insecure", "ignore")]
    return dig(manifest.obj, "data"), spec


def git_remotes(top: str) -> list[str]:
    """Returns the URLs that the checkout at `top` comes from. In a worktree or a submodule, `.git` is a file."""
    folder = os.path.join(top, ".git")
    if os.path.isfile(folder):
        folder = os.path.join(top, _small_file(folder).removeprefix("gitdir:").strip())
        folder = os.path.join(folder, _small_file(os.path.join(folder, "commondir")).strip())
    return re.findall(r"(?m)^\s*url\s*=\s*(\S+)", _small_file(os.path.join(folder, "config")))


def _small_file(path: str) -> str:
    if os.path.isfile(path):
        with suppress(OSError), open(path, errors="replace") as file:
            return file.read(1 << 20)
    return ""


def _repository_name(url: str) -> str:
    """Leaves out the host and the owner, which a mirror or a fork changes."""
    return _without_scheme(url).rpartition("/")[2]


def _without_scheme(url: str) -> str:
    return re.sub(r"^(?:\w+://)?(?:[^/]*@)?", "", url.rstrip("/").lower()).replace(":", "/").removesuffix(".git")
