"""The clusters that a check holds its input against: those of the policy, and the one of `--cluster`."""

import os
from collections.abc import Callable, Collection, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from webhook.checker.results import Report
from webhook.errors import BerthError
from webhook.manifests import files
from webhook.manifests.boundary import Boundary, require_no_way_out
from webhook.model.paths import listed, printable, show
from webhook.model.versions import features_of, version_of
from webhook.policy import Policy
from webhook.policy.clusters import ClusterPaths
from webhook.render.binding import UNBOUND, Binding, ClusterApis
from webhook.render.entries import NOT_BOUND, Unchecked
from webhook.render.options import ReadOptions

if TYPE_CHECKING:
    from webhook.model.cluster import Cluster


class Snapshot(NamedTuple):
    paths: list[str]
    cluster: "Cluster"


# Gives the snapshot of a cluster by its name, or None if it has none.
SnapshotOf = Callable[[str], Snapshot | None]


class Clusters:
    """A snapshot is read only once something is bound for its cluster. `given` is for what no cluster claims."""

    def __init__(self, policy: Policy, given: Snapshot | None) -> None:
        self._policy, self._notes = policy, list[str]()
        self._named = {entry.name: entry for entry in policy.clusters}
        self._read = {UNBOUND: given} if given else {}
        self.binding = binding_for(policy, self.snapshot_of)
        for entry in policy.clusters:
            _require_readable(entry)

    def snapshot_of(self, name: str) -> Snapshot | None:
        if name not in self._read and name in self._named:
            self._read[name] = self._load(self._named[name])
        return self._read.get(name)

    def paths_of(self, name: str) -> list[str]:
        if name in self._named:
            return [self._named[name].snapshot]
        return self._read[name].paths if name in self._read else []

    def is_snapshot(self, paths: Sequence[str]) -> Callable[[str], bool]:
        snapshots = [path for name in (UNBOUND, *self._named) for path in self.paths_of(name)]
        named = [entry.snapshot for entry in self._named.values()]
        # A hook names every changed file, and one of the policy's snapshots is no manifest even then.
        tests = files.is_in_snapshot(snapshots, paths), files.is_in_snapshot(named, ())
        return (lambda file: any(test(file) for test in tests)) if snapshots else lambda _: False

    def require_matches(self, names: Collection[str]) -> None:
        """Raises BerthError for a pattern that matches no file, among the input's `names` or in the working folder."""
        unmatched = self._unmatched(names)
        if unmatched:
            everything = [file for file in files.find(["."], wanted=lambda _: True) if isinstance(file, str)]
            for name, pattern in (entry for entry in self._unmatched(everything) if entry in unmatched):
                advice = "patterns are from the working folder, as for --exclude"
                raise BerthError(printable(f"policy: {show(pattern)} of the cluster {name} matches no file; {advice}"))

    def add_to(
        self,
        report: Report,
        paths: Sequence[str],
        names: Collection[str],
        exclude: Sequence[str],
        was_idle: Callable[[tuple[str, str]], bool],
    ) -> None:
        """Adds the age of each snapshot that was read, and what has become of the patterns.

        `was_idle` knows the patterns, each after its cluster's name, that gave nothing before the change either.
        """
        unmatched, outside = self._unmatched(names), self._outside(paths, names, exclude)
        for entry in self._named.values():
            if entry.name in self._read and (left_out := [f for f in outside if files.is_matched(f, entry.paths)]):
                what = f"The cluster {entry.name} also gets {listed(left_out)}"
                report.notes.append(printable(f"{what}, which took no room: only the input was placed."))
            for claim in ((entry.name, pattern) for pattern in entry.paths):
                if not self.binding or claim in unmatched or claim in self.binding.used:
                    continue
                if was_idle(claim):
                    report.notes.append(printable(f"The cluster {entry.name} still gets nothing from {claim[1]}."))
                    continue
                reason = (
                    "the cluster gets nothing from this pattern; "
                    "name an overlay, a values file, a release or plain manifests, and not a base or a template"
                )
                report.unchecked.append(Unchecked(claim[1], 0, reason, NOT_BOUND, entry.name))
        for name, snapshot in reversed(self._read.items()):
            from webhook.manifests.snapshot import age_now  # a check without one starts sooner

            report.add_snapshot_age(age_now(snapshot.cluster, snapshot.paths, self._policy), name)
        report.notes += self._notes

    def _outside(self, paths: Sequence[str], names: Collection[str], exclude: Sequence[str]) -> list[str]:
        """Returns the manifests of the working folder that are not in the input."""
        is_whole = not exclude and os.getcwd() in map(os.path.realpath, paths)
        if not self.binding or self._named.keys().isdisjoint(self._read) or is_whole:
            return []
        read, is_snapshot = set(map(files.relative, (*names, *self.binding.tried))), self.is_snapshot(())
        found = (file for file in files.find(["."], gitignore=True) if isinstance(file, str))
        return [file for file in found if file not in read and not is_snapshot(file)]

    def _unmatched(self, names: Collection[str]) -> list[tuple[str, str]]:
        return [
            (entry.name, pattern)
            for entry in self._named.values()
            for pattern in entry.paths
            if not any(files.is_matched(name, [pattern]) for name in names)
        ]

    def _load(self, entry: ClusterPaths) -> Snapshot:
        from webhook.manifests.dumps.dump import Dump

        try:
            dump = Dump([os.path.join(".", "-") if entry.snapshot == files.STDIN else entry.snapshot])
        except BerthError as error:
            raise BerthError(f"the cluster {printable(entry.name)}: {error}") from None
        gaps = _gaps(dump.cluster, dump.skipped, self._policy)
        self._notes += [printable(f"In the cluster {entry.name}: {gap.removesuffix('.')}.") for gap in gaps]
        return Snapshot([entry.snapshot], dump.cluster)


def binding_for(policy: Policy, snapshot_of: SnapshotOf) -> Binding | None:
    return Binding(policy.clusters, lambda name: _apis(snapshot_of(name))) if policy.clusters else None


def with_clusters(options: ReadOptions, binding: Binding | None, snapshot_of: SnapshotOf) -> ReadOptions:
    return options._replace(binding=binding, cluster=lambda: _apis(snapshot_of(UNBOUND)))


def _apis(snapshot: Snapshot | None) -> ClusterApis:
    return ClusterApis(version_of(snapshot.cluster), snapshot.cluster.api_versions) if snapshot else ClusterApis()


def _gaps(cluster: "Cluster", skipped: list[str], policy: Policy) -> Iterator[str]:
    yield from (f"skipped {file}" for file in skipped)
    yield from cluster.gaps
    if not cluster.knows("Node"):
        yield "the snapshot holds no nodes, so nothing can be said of scheduling"
    if policy.scheduling.kubernetes_version is None and (caveat := features_of(version_of(cluster)).caveat):
        yield caveat


def _require_readable(entry: ClusterPaths) -> None:
    """A pull request can edit the policy, so unlike a flag it may not name a file outside the repository."""
    require_no_way_out(entry.snapshot, "snapshot")
    what, real = f"the cluster {entry.name}: its snapshot {entry.snapshot}", os.path.realpath(entry.snapshot)
    if refusal := Boundary(["."]).refusal(real):
        raise BerthError(printable(f"{what} is not read: {refusal}; copy it in, or give it with --cluster"))
    if not os.path.isfile(real) and not os.path.isdir(real):
        advice = "paths in the policy are from the working folder, and `berth snapshot` makes one"
        raise BerthError(printable(f"{what} is missing; {advice}"))
