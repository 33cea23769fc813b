"""One scan for each cluster, and one for what no cluster claims, with a single report."""

from collections.abc import Collection, Hashable, Iterable

from webhook.checker.clusters import SnapshotOf
from webhook.checker.results import Report, Result
from webhook.checker.scan import Scan
from webhook.engine import at_version
from webhook.model.paths import listed, printable
from webhook.model.versions import version_of
from webhook.render.binding import UNBOUND
from webhook.render.entries import InputEntry, Manifest, bears_on_placement
from webhook.render.options import ReadOptions


class Scans:
    """`edited` has the objects that a change edits, if one is being judged."""

    def __init__(
        self, options: ReadOptions, snapshot_of: SnapshotOf, edited: Collection[Manifest] | None = None
    ) -> None:
        self._options, self._snapshot_of, self._edited = options, snapshot_of, edited
        self._scans: dict[str, Scan] = {}
        self._unclaimed: dict[str, None] = {}  # the renders and files with objects that are bound for no cluster
        self.of(UNBOUND)

    def of(self, name: str) -> Scan:
        if name not in self._scans:
            options, snapshot = self._options, self._snapshot_of(name)
            cluster = snapshot.cluster if snapshot else None
            policy = at_version(options.policy, version_of(cluster) if cluster is not None else None)
            scan = Scan(policy, options.namespace, cluster, exclude=options.exclude, beside=self._scans.get(UNBOUND))
            scan.edited = self._edited or ()
            self._scans[name] = scan
        return self._scans[name]

    def add(self, entries: Iterable[InputEntry]) -> None:
        if not self._options.binding:
            self.of(UNBOUND).add(entries)
            return
        for entry in entries:
            name = getattr(entry, "cluster", UNBOUND)
            self.of(name).add((entry,))
            if name == UNBOUND and isinstance(entry, Manifest) and self._needs_a_cluster(entry):
                self._unclaimed[entry.render.via if entry.render else entry.file] = None

    def finish(self) -> Report:
        report = self.of(UNBOUND).finish(self._options.progress)
        unbound, report.results = report.results, []
        for name in (entry.name for entry in self._options.policy.clusters if entry.name in self._scans):
            own = self._scans[name].finish(self._options.progress)
            report.results += [_bound_for(name, result) for result in own.results]
            report.unchecked += [entry._replace(cluster=name) for entry in own.unchecked]
            report.notes += [printable(f"In the cluster {name}, {note[0].lower()}{note[1:]}") for note in own.notes]
            report.suppressed += own.suppressed
            report.objects += own.objects
        report.results = _without_repeats(report.results, unbound)
        bound = {entry[:3] for entry in report.unchecked if entry.cluster}
        report.unchecked = [entry for entry in report.unchecked if entry.cluster or entry[:3] not in bound]
        if self._unclaimed:
            how = "held against --cluster" if self._snapshot_of(UNBOUND) else "checked without one"
            what = listed(list(self._unclaimed), 6)
            report.notes.append(printable(f"Bound for none of the policy's clusters, and so {how}: {what}."))
        return report

    def _needs_a_cluster(self, manifest: Manifest) -> bool:
        is_asked_about = self._edited is None or manifest in self._edited
        return is_asked_about and bears_on_placement(manifest, self._options.policy)


def _bound_for(name: str, result: Result) -> Result:
    copies = tuple(_bound_for(name, copy) for copy in result.copies)
    return result._replace(finding=result.finding.with_cluster(name), copies=copies)


def _without_repeats(bound: list[Result], unbound: list[Result]) -> list[Result]:
    """A mistake in a base is reported for each cluster that gets it, and not once more for the other overlays."""
    if not bound:
        return unbound
    first: dict[Hashable, int] = {}
    for index, result in enumerate(bound):
        first.setdefault((result.mistake, result.finding.severity, result.finding.message), index)
    rest = []
    for result in unbound:
        key = result.mistake, result.finding.severity, result.finding.message
        if result.mistake is not None and key in first:
            kept = bound[first[key]]
            bound[first[key]] = kept._replace(copies=(*kept.each_copy, *result.each_copy))
        else:
            rest.append(result)
    return [*bound, *rest]
