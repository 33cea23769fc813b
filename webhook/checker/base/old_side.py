"""The repository as it was at the base: its files, its policy and its snapshots."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from contextlib import chdir, contextmanager
from functools import cache

from webhook.checker.base.revision import Revision
from webhook.checker.clusters import Clusters, Snapshot, binding_for, with_clusters
from webhook.errors import BerthError
from webhook.manifests import files
from webhook.manifests.boundary import CHART_FILE, KUSTOMIZATION_FILES, Boundary, ancestors, is_inside
from webhook.policy import Policy
from webhook.render.binding import UNBOUND
from webhook.render.gitops.repository import git_remotes
from webhook.render.inputs import InputReader, is_wanted
from webhook.render.jobs import RenderJob
from webhook.render.options import Mirror, ReadOptions
from webhook.render.planned import PlannedRender


class OldSide:
    """Its copy lies at the repository's own path below `root`, so that a relative path means the same on both sides."""

    options: ReadOptions  # once it is open
    _clusters: Clusters  # of the new side

    def __init__(
        self,
        revision: Revision,
        root: str,
        paths: Sequence[str],
        policy_file: str | None,
        with_flags: Callable[[Policy], Policy],
    ) -> None:
        self.revision, self._root, self.paths, self._cwd = revision, root, paths, os.getcwd()
        self.policy_file, self._with_flags = policy_file, with_flags
        self.notes: list[str] = []
        self.new_clusters: list[str] = []
        self.changes_everything = revision.has_changed_links
        self.snapshot_of = cache(self._read_snapshot)
        self.changes = cache(self._changes)

    def open(self, inputs: InputReader, clusters: Clusters, may_defer: Callable[[PlannedRender], bool]) -> InputReader:
        """Makes the copy, and returns its reader. `inputs` is the new side, which has been planned."""
        options, self._clusters = inputs.options, clusters
        self.new_clusters = [entry.name for entry in options.policy.clusters]
        policy = self._policy(options.policy)
        self.changes_everything = self.changes_everything or policy != options.policy
        self.options = with_clusters(options, binding_for(policy, self.snapshot_of), self.snapshot_of)._replace(
            policy=policy,
            may_defer=may_defer,
            cache_dir=options.cache_dir and os.path.abspath(options.cache_dir),
            mirror=None if self.changes_everything else Mirror(self._root, dict(self._unchanged_overlays(inputs))),
            remotes=git_remotes(self.revision.top),
        )
        read = {*(path for planned in inputs.planned for path in planned.reads), *self._snapshot_paths()}
        self.revision.copy_to(self._root, self._may_be_read(read, inputs.file_names))
        os.makedirs(self._root + self._cwd, exist_ok=True)
        snapshots = [self._root + os.path.join(self._cwd, path) for path in self._snapshot_paths()]
        named = list(map(self._earlier_name, self.paths))
        with self.entered():
            paths = list(filter(os.path.lexists, dict.fromkeys(named)))
            is_snapshot = files.is_in_snapshot(list(map(os.path.normpath, snapshots)), ())
            return InputReader(paths, self.options, is_snapshot)

    @contextmanager
    def entered(self) -> Iterator[None]:
        with chdir(self._root + self._cwd):
            yield

    def edited_snapshots(self) -> list[str]:
        return list(filter(self._was_other, dict.fromkeys(self._snapshot_paths())))

    def _earlier_name(self, path: str) -> str:
        """A shell or a hook names only the paths that there are now."""
        if self.revision.has(absolute := os.path.abspath(path)) or not os.path.exists(path):
            return path
        earlier = self.revision.earlier_name(absolute)
        return os.path.relpath(earlier) if earlier else path

    def _unchanged_overlays(self, inputs: InputReader) -> Iterator[tuple[str, RenderJob]]:
        """One that reads from outside the repository, as from the cache, has no path in the copy, and is left out."""
        top, is_changed = os.path.join(self.revision.top, ""), self.revision.is_changed
        for file, job in inputs.overlays.items():
            if all(path.startswith(top) and not is_changed(path) for path in job.reads):
                yield file, job

    def _changes(self, cluster: str) -> bool:
        """Says whether all that is bound for a cluster may be judged otherwise, whatever became of its own files."""
        return self.changes_everything or any(map(self._was_other, self._old_paths(cluster)))

    def _policy(self, new: Policy) -> Policy:
        """A policy from outside the repository holds for both sides."""
        if self.policy_file is None:
            return new
        from webhook.policy_file import load_policy  # PyYAML takes long to import

        path = self._real(self.policy_file)
        if not is_inside(path, self.revision.top) or not self.revision.is_changed(path):
            return new
        if not self.revision.has(path):
            if self.revision.git.ignores(os.path.relpath(path, self.revision.top)):
                return new
            self.notes.append(f"The base has no {self.policy_file}, so it was judged by the default policy.")
            return self._with_flags(Policy())
        self.revision.copy_to(apart := os.path.join(self._root, ".policy"), path.__eq__)
        try:
            if not os.path.islink(apart + path):
                return self._with_flags(load_policy(apart + path))
        except BerthError:
            pass
        self.notes.append(f"The base's {self.policy_file} cannot be read, so it was judged by the default policy.")
        return self._with_flags(Policy())

    def _read_snapshot(self, name: str) -> Snapshot | None:
        """One that the base does not hold, as when the job has just taken it, is the same on both sides."""
        if not (paths := self._old_paths(name)):
            return None
        from webhook.manifests.snapshot import load_snapshot

        with chdir(self._cwd):
            if paths == self._clusters.paths_of(name) and not any(map(self._was_other, paths)):
                return self._clusters.snapshot_of(name)
            sources = [self._root + self._real(p) if self.revision.has(self._real(p)) else p for p in paths]
            boundary = Boundary([".", self._root + self.revision.top])
            try:
                if name == UNBOUND or not any(boundary.refusal(os.path.realpath(source)) for source in sources):
                    return Snapshot(paths, load_snapshot(*sources))
            except BerthError:
                pass
        self.notes.append(f"The base's {paths[0]} cannot be read, so all that needs that cluster counts as new.")
        return None

    def _old_paths(self, name: str) -> list[str]:
        if name == UNBOUND:
            return self._clusters.paths_of(name)
        return [entry.snapshot for entry in self.options.policy.clusters if entry.name == name]

    def _snapshot_paths(self) -> list[str]:
        names = UNBOUND, *(entry.name for entry in self.options.policy.clusters)
        return [path for name in names for path in self._old_paths(name)]

    def _was_other(self, snapshot: str) -> bool:
        return self.revision.has(path := self._real(snapshot)) and self.revision.is_changed(path)

    def _may_be_read(self, read: Collection[str], names: Sequence[str]) -> Callable[[str], bool]:
        """A large repository holds much else, which is not worth copying."""
        projects = self.revision.folders_with((CHART_FILE, *KUSTOMIZATION_FILES))
        reached = {*projects, *(os.path.normpath(os.path.join(self._cwd, path)) for path in (*read, *names))}
        reached.update(os.path.realpath(path) for path in (*names, *self._snapshot_paths()) if os.path.islink(path))
        return lambda path: is_wanted(os.path.basename(path)) or not reached.isdisjoint(ancestors(path))

    def _real(self, path: str) -> str:
        return os.path.realpath(os.path.join(self._cwd, path))
