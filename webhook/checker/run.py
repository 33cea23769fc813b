"""One run of the checker over paths, for the command and for the Python API."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

from webhook.checker.clusters import Clusters, Snapshot, with_clusters
from webhook.checker.results import Report
from webhook.checker.scans import Scans
from webhook.errors import BerthError
from webhook.manifests import files
from webhook.manifests.boundary import require_no_way_out
from webhook.manifests.reader import STDIN_NAME, Unreadable
from webhook.model import labels
from webhook.model.paths import show
from webhook.policy import Policy
from webhook.render.binding import UNBOUND
from webhook.render.entries import BROKEN, TEMPLATE
from webhook.render.inputs import InputReader, ReleaseFound
from webhook.render.options import ReadOptions

if TYPE_CHECKING:
    from webhook.checker.base.check import Base

_FILES_WORTH_A_PROCESS = 150


def policy_at(path: str | None) -> Policy:
    if path is None:
        return Policy()
    from webhook.policy_file import load_policy  # it imports PyYAML, which takes longer than a small check

    require_no_way_out(path, "policy file")
    return load_policy(path)


def check_paths(
    paths: Sequence[str],
    options: ReadOptions,
    *,
    baseline: str | None = None,
    snapshot: Snapshot | None = None,
    base: "Base | None" = None,
    allow_empty: bool = False,
    strict: bool = False,
    fork: bool = True,
) -> Report:
    """`snapshot` is for whatever none of the policy's clusters claims."""
    require_namespace(options.namespace)
    if baseline is not None:
        from webhook.checker.baseline import BaselineFile

        known = BaselineFile(baseline)
        known.load()
    clusters = Clusters(options.policy, snapshot)
    options = with_clusters(options, clusters.binding, clusters.snapshot_of)
    if base:
        paths, options = base.prepare(options)
    inputs = InputReader(paths, options, clusters.is_snapshot(paths))
    names = [STDIN_NAME if file == files.STDIN else file for file in inputs.file_names]
    clusters.require_matches(names)
    if base:
        report = base.scan(inputs, clusters)
    else:
        try:
            report = _scan(inputs, clusters, fork=fork, assume_no_release=True)
        except ReleaseFound:
            report = _scan(inputs, clusters, fork=fork, assume_no_release=False)
    report.files, report.strict = len(names), strict
    if not (report.objects or report.unreadable or allow_empty or (base and base.has_objects())):
        _refuse_empty(report, paths)
    everything = report.results
    if baseline is not None:
        known.apply(report, () if base else names)  # what was not rendered cannot be seen to be fixed
    if base:
        base.keep_what_is_new(report, everything, clusters, options.policy, baseline)
    _sort_by_file(report, names)
    clusters.add_to(report, paths, names, options.exclude, base.was_idle if base else lambda _: False)
    return report


def _scan(inputs: InputReader, clusters: Clusters, *, fork: bool, assume_no_release: bool) -> Report:
    scans = Scans(inputs.options, clusters.snapshot_of)
    scans.add(inputs.rendered(assume_no_release=assume_no_release))
    plain, options, done = inputs.plain, inputs.options, 0
    jobs = min(options.jobs, len(plain) // _FILES_WORTH_A_PROCESS)
    if fork and jobs > 1 and not (clusters.binding or clusters.snapshot_of(UNBOUND)) and files.STDIN not in plain:
        from webhook.checker.parallel import scan_in_parallel

        done = scan_in_parallel(scans.of(UNBOUND), inputs, jobs)
    for index in range(done, len(plain)):
        scans.add(inputs.read(plain[index]))
        options.progress(f"checked {index + 1:,} of {len(plain):,} files")
    return scans.finish()


def _sort_by_file(report: Report, names: list[str]) -> None:
    """Renders come in the order in which they are run, which means nothing to a reader."""
    if report.unchecked or any(result.mistake or result.finding.cluster for result in report.results):
        ranks = {name: rank for rank, name in enumerate(names)}
        report.results.sort(key=lambda r: (ranks.get(r.finding.file, len(ranks)), r.finding.file, r.finding.line))
        report.unchecked.sort(key=lambda entry: (ranks.get(entry.file, len(ranks)), entry.file, entry.line))


def _refuse_empty(report: Report, paths: Sequence[str]) -> None:
    """With no object at all, a file that could not be read was probably the manifest."""
    if any(entry.group not in (BROKEN, TEMPLATE) for entry in report.unchecked):
        return
    if report.unchecked:
        report.unreadable, report.unchecked = [Unreadable(*entry[:3]) for entry in report.unchecked], []
        return
    where = ", ".join(STDIN_NAME if path == files.STDIN else path for path in paths[:3])
    message = "no Kubernetes objects found (each needs apiVersion and kind); --allow-empty lets that pass"
    report.unreadable.append(Unreadable(where + (", ..." if len(paths) > 3 else ""), 0, message))


def require_namespace(namespace: str) -> None:
    if namespace and not labels.is_namespace(namespace):
        raise BerthError(f"{show(namespace)} is not a valid namespace name")
