"""Checks both sides of a change.

Both are planned in full, which takes no program. A render is run if a file that it reads has changed, if only one side
has it, or if its objects bear on those that changed. One of the last kind is the same on both sides, and is run once.
"""

import os
import shutil
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from functools import cache, partial

from webhook.checker import repeats
from webhook.checker.base.edits import Edits
from webhook.checker.base.findings import Side, new_or_worse
from webhook.checker.base.gaps import Gap, Gaps, Rendered, cause_of
from webhook.checker.base.git import Git
from webhook.checker.base.old_side import OldSide
from webhook.checker.base.reach import Reach
from webhook.checker.base.revision import Revision
from webhook.checker.base.weakening import weakenings
from webhook.checker.clusters import Clusters
from webhook.checker.results import AT_BASE, Report, Result, Weakening
from webhook.checker.scans import Scans
from webhook.errors import BerthError
from webhook.manifests.boundary import STDIN, checkout_of, is_inside
from webhook.model.paths import count, listed, printable
from webhook.policy import Policy
from webhook.render.binding import UNBOUND
from webhook.render.entries import InputEntry, Manifest
from webhook.render.errors import RenderError
from webhook.render.inputs import InputReader
from webhook.render.options import ReadOptions
from webhook.render.planned import PlannedRender
from webhook.render.programs import scratch_folder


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
            _empty(root)
    except RenderError as error:
        raise BerthError(f"--base: {error.reason}") from None


class Base:
    _edits: Edits  # once both sides have been rendered

    def __init__(self, name: str, old: OldSide) -> None:
        self._name, self._old, self._revision, self._cwd = name, old, old.revision, os.getcwd()
        self._old_entries: list[InputEntry] = []
        self._new_entries: list[InputEntry] = []
        self._planned: list[PlannedRender] = []  # of the new side
        self._old_planned: list[PlannedRender] = []
        self._edited: set[PlannedRender] = set()  # of both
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

    def plan_old_side(self, inputs: InputReader) -> None:
        """Is for `berth fetch`, since planning a render downloads what it names. `inputs` has been read."""
        earlier = self._old.open(inputs, Clusters(inputs.options.policy, None), may_defer=lambda _: True)
        with self._old.entered():
            list(earlier.entries())

    def scan(self, inputs: InputReader, clusters: Clusters) -> Report:
        """Returns the report of the new side, as far as the change reaches."""
        new, old = self._new_entries, self._old_entries
        new += inputs.rendered()
        plain = {file: list(inputs.read(file)) for file in inputs.plain}
        new += (entry for entries in plain.values() for entry in entries)
        self._planned = inputs.planned
        earlier = self._old.open(inputs, clusters, self._may_defer)
        with self._old.entered():
            old += earlier.rendered()
            for file in earlier.plain:
                old += plain[file] if file in plain and self._is_same(file, plain[file]) else earlier.read(file)
        self._old_planned = earlier.planned
        self._edited = set(self._edited_among(inputs.planned, earlier.planned))
        self._run_reached(inputs, earlier)
        shared = list(inputs.run_deferred(self._bearing_on_the_change(inputs, clusters)))
        told = {entry for entry in new if isinstance(entry, Gap)}  # a planner repeats its charts' failures
        new += shared
        old += (entry for entry in shared if not (isinstance(entry, Gap) and entry in told))
        self._edits = Edits(old, new, inputs.options.policy, inputs.options.namespace)
        scans = Scans(inputs.options, clusters.snapshot_of, self._edits.manifests)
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

    def keep_what_is_new(
        self, report: Report, results: list[Result], clusters: Clusters, policy: Policy, baseline: str | None
    ) -> None:
        """`results` has all that `scan` found, since the baseline may have taken some out of the report."""
        old, weakened = self._old, list(self._weakenings(policy))
        if results or report.unchecked or report.unreadable:
            with old.entered():
                scans = Scans(old.options, old.snapshot_of, self._edits.manifests)
                scans.add(self._old_entries)
                earlier = scans.finish()
            excused = self._keep_new_results(report, results, earlier)
            if excused and baseline and self._is_edited(baseline):
                weakened.append(f"edits the baseline {baseline}, which excuses {count(excused, 'new finding')}")
            gaps = Gaps(self._name, report, earlier, self._is_changed)
            old.notes += gaps.notes_on_the_base() if report.results else ()
            if report.unchecked:
                sides = Rendered(self._old_planned, self._old_entries), Rendered(self._planned, self._new_entries)
                gaps.fail_what_broke(*sides, self._is_deleted)
            gaps.keep_touched(
                self._planned,
                self._edited,
                old.changes,
                lambda name: bool(clusters.paths_of(name)) and (old.changes(name) or self._edits.has_any_for(name)),
            )
        if weakened:
            note = printable(f"The change may weaken this check: it {'; it '.join(weakened)}.")
            report.weakening = Weakening(old.policy_file or baseline or "", note)
            old.notes.insert(0, note)
        if snapshots := old.edited_snapshots():
            old.notes.append(f"The change edits {listed(snapshots)}, so each side was held against its own snapshot.")
        report.notes[:0] = map(printable, old.notes)
        if deferred := sum(planned.is_deferred for planned in self._planned):
            report.notes.append(f"Not rendered, since the change cannot reach them: {count(deferred, 'render')}.")

    def was_idle(self, claim: tuple[str, str]) -> bool:
        """Says whether the base had a cluster's pattern too, and got nothing from it either."""
        binding = self._old.options.binding
        return binding is not None and claim in binding.patterns and claim not in binding.used

    def _weakenings(self, policy: Policy) -> Iterator[str]:
        if self._old.options.policy != policy:
            yield from weakenings(self._old.options.policy, policy)
        for cluster, titles in self._edits.unbound():
            if cluster in self._old.new_clusters:
                yield f"leaves {listed(titles)} bound for no cluster in place of {cluster}"

    def _is_edited(self, file: str) -> bool:
        return is_inside(path := os.path.realpath(file), self._revision.top) and self._is_changed(path)

    def _is_deleted(self, file: str) -> bool:
        return not os.path.lexists(file) and self._revision.has(os.path.abspath(file))

    def _has_changed(self, file: str) -> bool:
        return self._revision.is_changed(os.path.normpath(os.path.join(self._cwd, file)))

    def _is_same(self, file: str | OSError, entries: list[InputEntry]) -> bool:
        """Says whether a plain file of the new side gives the old side the very same entries."""
        if isinstance(file, OSError) or self._old.changes_everything or self._is_changed(file):
            return False
        is_rendered = any(isinstance(entry, Manifest) and entry.render for entry in entries)
        return not is_rendered and not self._is_changed(os.path.realpath(os.path.join(self._cwd, file)))

    def _edited_among(self, new: list[PlannedRender], old: list[PlannedRender]) -> Iterator[PlannedRender]:
        counts = Counter(planned.key for planned in new)
        counts.subtract(planned.key for planned in old)
        for planned in (*new, *old):
            if counts[planned.key] or not self._may_defer(planned):
                yield planned

    def _run_reached(self, inputs: InputReader, earlier: InputReader) -> None:
        def reached(side: InputReader) -> list[PlannedRender]:
            return [p for p in side.planned if p.is_deferred and (p in self._edited or self._old.changes(p.cluster))]

        new, old = reached(inputs), reached(earlier)
        self._new_entries += inputs.run_deferred(new)
        with self._old.entered():
            self._old_entries += earlier.run_deferred(old)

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
        known = {cause_of(entry) for entry in self._old_entries if isinstance(entry, Gap)}
        if any(isinstance(entry, Gap) and cause_of(entry) not in known for entry in self._new_entries):
            return []
        return [manifest for identity, manifest in old.items() if identity not in new and not manifest.is_patch]

    def _keep_new_results(self, report: Report, results: list[Result], earlier: Report) -> int:
        """Returns how many of the new ones the baseline has excused."""
        new, old = Side(results, self._new_entries), Side(earlier.results, self._old_entries)
        left = set(map(id, new_or_worse(new, old, self._old.new_clusters)))
        kept = [copies for result in report.results if (copies := [c for c in result.each_copy if id(c) in left])]
        report.suppressed[AT_BASE] += len(report.results) - len(kept)
        report.results = [self._edits.with_cause(repeats.as_one(copies)) for copies in kept]
        return sum(not left.isdisjoint(map(id, result.each_copy)) for result in results) - len(kept)


def _empty(root: str) -> None:
    """Removing a folder may wait a millisecond for the disk, so those of one depth are removed side by side."""
    by_depth: dict[int, list[str]] = {}
    for folder, _, _ in os.walk(root):
        by_depth.setdefault(folder.count(os.sep), []).append(folder)
    with ThreadPoolExecutor(8) as pool:
        for depth in sorted(by_depth, reverse=True)[:-1]:
            list(pool.map(partial(shutil.rmtree, ignore_errors=True), by_depth[depth]))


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
