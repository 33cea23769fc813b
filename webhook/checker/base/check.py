"""Checks both sides of a change.

Both are planned in full, which takes no program. A render is run if a file that it reads has changed, if only one side
has it, or if its objects bear on those that changed. One of the last kind is the same on both sides, and is run once.
"""

import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import cache

from webhook.checker import repeats
from webhook.checker.base.findings import Side, new_or_worse
from webhook.checker.base.git import Git
from webhook.checker.base.old_side import OldSide
from webhook.checker.base.reach import Reach
from webhook.checker.base.revision import Revision
from webhook.checker.clusters import Clusters
from webhook.checker.results import AT_BASE, Report, Result
from webhook.checker.scans import Scans
from webhook.errors import BerthError
from webhook.manifests.boundary import STDIN, ancestors, checkout_of, is_inside
from webhook.manifests.reader import Unreadable
from webhook.model.paths import count, listed, printable
from webhook.policy import Policy
from webhook.render.binding import UNBOUND
from webhook.render.entries import NOT_PLACED, InputEntry, Manifest, Unchecked
from webhook.render.errors import RenderError
from webhook.render.inputs import InputReader
from webhook.render.options import ReadOptions
from webhook.render.planned import PlannedRender
from webhook.render.programs import scratch_folder

_Gap = Unchecked | Unreadable


@contextmanager
def opened_base(
    name: str, paths: Sequence[str], policy_file: str | None, with_flags: Callable[[Policy], Policy]
) -> Iterator["Base"]:
    """`with_flags` gives a policy what the command's flags change of it."""
    git = Git(_repository_of(paths))
    commit, has_moved_on = git.base_commit(name)
    try:
        with scratch_folder() as root:
            old = OldSide(
                Revision(git, commit), root, [_relative(path, git.top) for path in paths], policy_file, with_flags
            )
            if has_moved_on:
                old.notes.append(f"{name} has moved on, so the base is {commit[:12]}, where HEAD parted from it.")
            yield Base(name, old)
    except RenderError as error:
        raise BerthError(f"--base: {error.reason}") from None


class Base:
    def __init__(self, name: str, old: OldSide) -> None:
        self._name, self._old, self._revision, self._cwd = name, old, old.revision, os.getcwd()
        self._old_entries: list[InputEntry] = []
        self._new_entries: list[InputEntry] = []
        self._planned: list[PlannedRender] = []  # of the new side
        self._reached: set[PlannedRender] = set()  # of both
        self._is_changed = cache(self._has_changed)

    def prepare(self, options: ReadOptions) -> tuple[Sequence[str], ReadOptions]:
        """Returns the paths and the options for the new side. Paths become relative, to be alike on both sides.

        A path that the change has deleted is no error, since a script may name every file of a diff.
        """
        exclude = [
            "./" + os.path.relpath(pattern) if os.path.isabs(pattern) else pattern for pattern in options.exclude
        ]
        paths = [
            path for path in self._old.paths if os.path.lexists(path) or not self._revision.has(os.path.abspath(path))
        ]
        return paths, options._replace(exclude=exclude, may_defer=self._may_defer)

    def _may_defer(self, planned: PlannedRender) -> bool:
        return not any(map(self._is_changed, planned.reads))

    def scan(self, inputs: InputReader, clusters: Clusters) -> Report:
        """Returns the report of the new side, as far as the change reaches."""
        new, old = self._new_entries, self._old_entries
        new += inputs.rendered()
        plain = {file: list(inputs.read(file)) for file in inputs.plain}
        new += (entry for entries in plain.values() for entry in entries)
        self._planned = inputs.planned
        earlier = self._old.open(inputs, clusters)
        with self._old.entered():
            old += earlier.rendered()
            for file in earlier.plain:
                old += plain[file] if file in plain and self._is_same(file, plain[file]) else earlier.read(file)
        self._reached = set(self._reached_among(inputs.planned, earlier.planned))
        self._run_reached(inputs, earlier)
        shared = list(inputs.run_deferred(self._bearing_on_the_change(inputs, clusters)))
        new += shared
        old += shared
        scans = Scans(inputs.options, clusters.snapshot_of)
        scans.add(new)
        for name in {entry.cluster for entry in old if isinstance(entry, Manifest)}:
            if clusters.paths_of(name) and (deleted := self._deleted(name, inputs.options.namespace)):
                scans.of(name).add_deleted(deleted)
        report = scans.finish()
        report.base = self._name
        return report

    def has_objects(self) -> bool:
        """Says whether the paths are known to be those of manifests, even if `scan` has seen none."""
        is_deferred = any(planned.is_deferred for planned in self._planned)
        return is_deferred or any(isinstance(entry, Manifest) for entry in self._old_entries)

    def keep_what_is_new(self, report: Report, results: list[Result]) -> None:
        """`results` has all that `scan` found, since a baseline may have taken some out of the report."""
        if report.results or report.unchecked or report.unreadable:
            with self._old.entered():
                scans = Scans(self._old.options, self._old.snapshot_of)
                scans.add(self._old_entries)
                earlier = scans.finish()
            self._keep_new_results(report, results, earlier)
            if report.results:
                self._note_gaps_of_the_base(report, earlier)
            self._keep_touched_gaps(report, earlier)
        report.notes[:0] = map(printable, self._old.notes)
        if deferred := sum(planned.is_deferred for planned in self._planned):
            report.notes.append(f"Not rendered, since the change cannot reach them: {count(deferred, 'render')}.")

    def _has_changed(self, file: str) -> bool:
        return self._revision.is_changed(os.path.normpath(os.path.join(self._cwd, file)))

    def _is_same(self, file: str | OSError, entries: list[InputEntry]) -> bool:
        """Says whether a plain file of the new side gives the old side the very same entries."""
        if isinstance(file, OSError) or self._old.changes_everything or self._is_changed(file):
            return False
        is_rendered = any(isinstance(entry, Manifest) and entry.render for entry in entries)
        return not is_rendered and not self._is_changed(os.path.realpath(os.path.join(self._cwd, file)))

    def _reached_among(self, new: list[PlannedRender], old: list[PlannedRender]) -> Iterator[PlannedRender]:
        counts = Counter(planned.key for planned in new)
        counts.subtract(planned.key for planned in old)
        for planned in (*new, *old):
            if counts[planned.key] or self._old.changes(planned.cluster) or not self._may_defer(planned):
                yield planned

    def _run_reached(self, inputs: InputReader, earlier: InputReader) -> None:
        self._new_entries += inputs.run_deferred([p for p in inputs.planned if p.is_deferred and p in self._reached])
        with self._old.entered():
            self._old_entries += earlier.run_deferred(
                [p for p in earlier.planned if p.is_deferred and p in self._reached]
            )

    def _bearing_on_the_change(self, inputs: InputReader, clusters: Clusters) -> list[PlannedRender]:
        deferred = [planned for planned in inputs.planned if planned.is_deferred]
        policy, chosen = inputs.options.policy, set[PlannedRender]()
        for name in (UNBOUND, *(entry.name for entry in policy.clusters)) if deferred else ():
            reach = Reach(_manifests(self._old_entries, name), _manifests(self._new_entries, name), policy)
            own = [planned for planned in deferred if planned.cluster == name]
            if reach.changes_all():
                return deferred
            if clusters.paths_of(name) and (self._old.changes(name) or reach.changes_any_of(_placed_kinds(policy))):
                chosen.update(own)
            run = [planned for planned in inputs.planned if planned.cluster == name and not planned.is_deferred]
            chosen.update(reach.related(own, run))
            if name == UNBOUND and not set(map(id, self._old_entries)).issuperset(map(id, self._new_entries)):
                chosen.update(filter(reach.may_excuse, deferred))
        return [planned for planned in deferred if planned in chosen]

    def _deleted(self, cluster: str, namespace: str) -> list[Manifest]:
        from webhook.render.together import identity_of

        old, new = (
            {identity_of(manifest, namespace or "default"): manifest for manifest in _manifests(entries, cluster)}
            for entries in (self._old_entries, self._new_entries)
        )
        # What will not render or cannot be read any more has not been deleted.
        known = {_cause(entry) for entry in self._old_entries if isinstance(entry, _Gap)}
        if any(isinstance(entry, _Gap) and _cause(entry) not in known for entry in self._new_entries):
            return []
        return [manifest for identity, manifest in old.items() if identity not in new and not manifest.is_patch]

    def _keep_new_results(self, report: Report, results: list[Result], earlier: Report) -> None:
        new, old = Side(results, self._new_entries), Side(earlier.results, self._old_entries)
        left = set(map(id, new_or_worse(new, old, self._old.new_clusters)))
        kept = [copies for result in report.results if (copies := [c for c in result.each_copy if id(c) in left])]
        report.suppressed[AT_BASE] += len(report.results) - len(kept)
        report.results = list(map(repeats.as_one, kept))

    def _note_gaps_of_the_base(self, report: Report, earlier: Report) -> None:
        """After a chart's version has been raised, the cache may lack the old one."""
        gaps: list[_Gap] = [*earlier.unchecked, *earlier.unreadable]
        still = {*map(_cause, report.unchecked), *map(_cause, report.unreadable)}
        if files := list(dict.fromkeys(gap.file for gap in gaps if _cause(gap) not in still)):
            self._old.notes.append(
                f"At {self._name}, {listed(files)} could not be checked, so all of it counts as new."
            )

    def _keep_touched_gaps(self, report: Report, earlier: Report) -> None:
        """What could not be checked is left out only if that was so before, and the change does not touch it."""
        known = {*map(_cause, earlier.unchecked), *map(_cause, earlier.unreadable)}
        reached = [planned for planned in self._planned if planned in self._reached]
        touched = {_in_cluster(gap) for planned in reached for gap in planned.gaps}
        untouched = {_in_cluster(gap) for planned in self._planned for gap in planned.gaps} - touched
        reads = {os.path.normpath(os.path.join(self._cwd, path)) for planned in reached for path in planned.reads}

        def is_kept(gap: _Gap) -> bool:
            cause, path = _in_cluster(gap), os.path.realpath(gap.file)
            if _cause(gap) not in known or cause in touched or self._is_changed(gap.file) or self._is_changed(path):
                return True
            if isinstance(gap, Unreadable) and not gap.line:  # a program, a path or a permission is missing
                return True
            if isinstance(gap, Unchecked) and gap.group == NOT_PLACED and self._old.changes(gap.cluster):
                return True
            return cause not in untouched and not reads.isdisjoint(ancestors(path))

        before = len(report.unchecked) + len(report.unreadable)
        report.unchecked = list(filter(is_kept, report.unchecked))
        report.unreadable = list(filter(is_kept, report.unreadable))
        if dropped := before - len(report.unchecked) - len(report.unreadable):
            what = f"{count(dropped, 'thing')} that could not be checked at {self._name} either"
            report.notes.append(printable(f"Not listed, since the change leaves them alone: {what}."))


def _cause(gap: _Gap) -> tuple[str, str]:
    return gap.file, gap[2]


def _in_cluster(gap: _Gap) -> tuple[str, ...]:
    return *_cause(gap), gap.cluster if isinstance(gap, Unchecked) else UNBOUND


def _manifests(entries: Iterable[InputEntry], cluster: str) -> list[Manifest]:
    return [entry for entry in entries if isinstance(entry, Manifest) and entry.cluster == cluster]


def _placed_kinds(policy: Policy) -> frozenset[tuple[str, str]]:
    from webhook.forecast import placed_kinds  # only a check with a cluster loads the scheduler

    return placed_kinds(policy)


def _relative(path: str, top: str) -> str:
    if not is_inside(os.path.abspath(path), top):  # it gets there through a link
        return os.path.relpath(os.path.realpath(path))
    return os.path.relpath(path) if os.path.isabs(path) else path


def _repository_of(paths: Sequence[str]) -> str:
    if STDIN in paths:
        raise BerthError("--base compares files with those in Git, so it cannot read standard input; name their folder")
    top = checkout_of(paths[0])
    for path in paths:
        if not checkout_of(path):
            advice = "run it in a checkout that has its .git, or use --baseline"
            raise BerthError(printable(f"--base: {path} is in no Git repository; {advice}"))
        if checkout_of(path) != top:
            raise BerthError(printable(f"--base: {paths[0]} and {path} are in two repositories; check each by itself"))
    return top
