"""The way in: from paths to the objects that would be applied."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

from webhook.manifests import files, reader
from webhook.manifests.boundary import CHART_FILE, KUSTOMIZATION_FILES, Boundary, folders_up, is_inside, is_project
from webhook.manifests.reader import Skipped, Unreadable
from webhook.model.kinds import group_kind, is_stored
from webhook.model.sites import find_sites
from webhook.policy import Policy
from webhook.render import fragments, plain, strays
from webhook.render.entries import FRAGMENT, NO_OBJECT, InputEntry, Manifest, Unchecked, bound_for
from webhook.render.options import ReadOptions
from webhook.render.remote import CACHE_LAYOUT

if TYPE_CHECKING:
    from webhook.render.jobs import RenderJob
    from webhook.render.planned import PlannedRender
    from webhook.render.planner import Planner


class ReleaseFound(Exception):
    """A file holds a release that was not looked for. What has been read so far may belong to that release."""


def read_applied(
    paths: Sequence[str], options: ReadOptions, leave_out: Callable[[str], bool] = lambda _: False
) -> Iterator[Manifest | Unchecked | Unreadable]:
    """Yields the objects under `paths` as they would be applied, and what could not be read or rendered.

    Charts, overlays and releases are rendered, and patches are left out. A Manifest's `render` is None in a plain file;
    otherwise it says which render it is of, and `alternatives.applied_together` sorts objects by that. A release's
    namespace is written into its objects.
    """
    for entry in InputReader(paths, options, leave_out).entries():
        if isinstance(entry, Unchecked | Unreadable) or (
            isinstance(entry, Manifest) and not _is_patch(entry, options.policy)
        ):
            yield entry
        elif isinstance(entry, Manifest) and not entry.is_patch:  # no overlay is known to use it
            reason = f"{entry.title} is a fragment; if it is a patch, name its overlay"
            yield Unchecked.at(entry.located, reason, FRAGMENT)
        elif isinstance(entry, Skipped) and entry.file in (*paths, reader.STDIN_NAME):  # a folder holds many such
            yield Unchecked(entry.file, 0, "a document in it lacks apiVersion or kind", NO_OBJECT)


class InputReader:
    """Reads the input in two steps. After `rendered`, `plain` has the files that are left for `read`."""

    def __init__(
        self, paths: Sequence[str], options: ReadOptions, leave_out: Callable[[str], bool] = lambda _: False
    ) -> None:
        self._paths, self._named = [path for path in paths if path != files.STDIN], frozenset(paths)
        self.options, self._boundary = options, Boundary(paths)
        found = files.find(paths, options.exclude, boundary=self._boundary, wanted=is_wanted, gitignore=True)
        self.found = [
            file for file in found if isinstance(file, OSError) or not (leave_out(file) or self._is_cached(file))
        ]
        self.plain = self.found
        self._names = [file for file in self.found if isinstance(file, str) and not self._is_stream(file)]
        self._release_files: dict[str, None] = {}  # whose releases the planner has had
        self._assumes_no_release = False
        self._data_files: Collection[str] = ()
        self._used_config_maps: Collection[str] = ()

    @property
    def file_names(self) -> list[str]:
        """Holds the files that count as input. Those in other languages are only searched for placement."""
        return [file for file in self.found if isinstance(file, str) and self._is_yaml(file)]

    @property
    def planned(self) -> "list[PlannedRender]":
        """Holds every render so far, run or deferred. It is empty unless the options have `may_defer`."""
        return self._planner.planned if "_planner" in vars(self) else []

    @property
    def overlays(self) -> "dict[str, RenderJob]":
        return self._planner.overlays if "_planner" in vars(self) else {}

    def run_deferred(self, chosen: "Sequence[PlannedRender]") -> Iterator[InputEntry]:
        return self._planner.run_deferred(chosen) if chosen else iter(())

    def entries(self) -> Iterator[InputEntry]:
        yield from self.rendered()
        for file in self.plain:
            yield from self.read(file)

    def rendered(self, *, assume_no_release: bool = False) -> Iterator[InputEntry]:
        """Yields what comes of the charts, overlays and releases.

        To look for releases, every file must be opened twice. With `assume_no_release` that is not done where there is
        no chart or overlay either, and `read` then raises ReleaseFound if it meets one.
        """
        is_rendered = self._has_charts_or_overlays()
        can_read_again = not any(map(self._is_stream, self.found))
        self._assumes_no_release = assume_no_release and not is_rendered and can_read_again
        if not self._assumes_no_release:
            self._release_files = dict.fromkeys(
                filter(plain.seems_to_hold_a_release, filter(self._is_yaml, self._names))
            )
        if is_rendered or self._release_files:
            yield from self._planner.entries(list(self._release_files))
            self._used_config_maps = self._planner.used_config_maps
            self._data_files = set(filter(self._planner.is_in_config_map, self._names))
            self.plain = [
                file for file in self.found if isinstance(file, OSError) or not self._planner.is_covered(file)
            ]

    def read(self, file: str | OSError, *, can_render: bool = True) -> Iterator[InputEntry]:
        """Yields what is in a file of `plain`, and what comes of any release in it that `rendered` has not had.

        Without `can_render`, such a release raises ReleaseFound.
        """
        releases, config_maps = [], []
        for entry in plain.read_file(
            file, self.options.policy, is_named=file in self._named, is_data=file in self._data_files
        ):
            if isinstance(entry, Manifest) and plain.is_release(entry) and file not in self._release_files:
                if self._assumes_no_release or not can_render:
                    raise ReleaseFound
                releases.append(entry)
            elif isinstance(entry, Manifest) and strays.may_hold_placement(entry):
                config_maps.append(entry)
            yield from self._bound(file, entry)
        if releases:
            yield from self._planner.entries_of(releases)
            self._used_config_maps = self._planner.used_config_maps
        for config_map in config_maps:
            if config_map.located.text("metadata", "name") not in self._used_config_maps:
                yield from (each for entry in strays.in_config_map(config_map) for each in self._bound(file, entry))

    def _bound(self, file: str | OSError, entry: InputEntry) -> Sequence[InputEntry]:
        """Returns a plain file's entry once for each cluster that claims the file."""
        binding = self.options.binding
        if binding is None or isinstance(entry, Skipped | Unreadable):
            return (entry,)
        clusters = binding.matching([file if isinstance(file, str) else file.filename])
        return [bound_for(cluster, entry) for cluster in clusters] or (entry,)

    @cached_property
    def _planner(self) -> "Planner":
        from webhook.render.planner import Planner  # plain files need neither
        from webhook.render.workspace import Workspace

        return Planner(Workspace(self._paths, self._names, self._boundary, self.options))

    def _has_charts_or_overlays(self) -> bool:
        """Looks among the files, and in the folders around them."""
        markers = (CHART_FILE, *KUSTOMIZATION_FILES)
        if self.options.policy.manifests.render.charts or any(
            name.endswith(markers) or plain.is_helmfile(name) for name in self._names
        ):
            return True
        return any(map(is_project, {above for path in self._paths for above in folders_up(os.path.realpath(path))}))

    def _is_yaml(self, file: str) -> bool:
        return file in self._named or not strays.is_other_language(file)

    def _is_cached(self, file: str) -> bool:
        """CI often keeps the cache inside the checkout."""
        if CACHE_LAYOUT not in file:
            return False
        from webhook.render.remote.cache import cache_folder

        return is_inside(os.path.realpath(file), cache_folder(self.options.cache_dir))

    def _is_stream(self, file: str | OSError) -> bool:
        return file in self._named and plain.is_stream(str(file))  # a folder's pipes are refused


def is_wanted(name: str) -> bool:
    return files.is_manifest_name(name) or strays.is_other_language(name)


def _is_patch(manifest: Manifest, policy: Policy) -> bool:
    kind = policy.manifests.kinds.get(group_kind(manifest.obj))
    if manifest.is_patch or kind is None or manifest.render or is_stored(manifest.obj):
        return manifest.is_patch
    return fragments.is_partial(kind, list(find_sites(manifest.obj, kind)))
