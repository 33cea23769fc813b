"""One run of the checker over paths, for the command and for the Python API."""

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from webhook.checker import files
from webhook.checker.reader import STDIN_NAME, Unreadable, read_file
from webhook.checker.results import Report
from webhook.checker.scan import Scan
from webhook.errors import BerthError
from webhook.model import labels
from webhook.model.paths import show
from webhook.policy import Policy

if TYPE_CHECKING:
    from webhook.model.cluster import Cluster


def policy_at(path: str | None) -> Policy:
    if path is None:
        return Policy()
    from webhook.policy_file import load_policy  # it imports PyYAML, which takes longer than a small check

    return load_policy(path)


def check_paths(
    paths: Sequence[str],
    policy: Policy,
    *,
    namespace: str = "",
    exclude: Sequence[str] = (),
    baseline: str | None = None,
    cluster: "Cluster | None" = None,
    allow_empty: bool = False,
    progress: Callable[[str], None] | None = None,
) -> Report:
    require_namespace(namespace)
    if baseline is not None:
        from webhook.checker.baseline import Baseline

        known = Baseline(baseline)
        known.load()
    scan, read = Scan(policy, namespace, cluster), []
    for found in files.find(paths, exclude):
        scan.add(read_file(found))
        scan.report.files += 1
        if baseline is not None and isinstance(found, str):
            read.append(found)
        if progress:
            progress(f"checked {scan.report.files:,} files")
    report = scan.finish()
    if baseline is not None:
        known.apply(report, read)
    if not (report.objects or report.unreadable or allow_empty):
        where = ", ".join(STDIN_NAME if path == files.STDIN else path for path in paths[:3])
        message = "no Kubernetes objects found (each needs apiVersion and kind); --allow-empty lets that pass"
        report.unreadable.append(Unreadable(where + (", ..." if len(paths) > 3 else ""), 0, message))
    return report


def require_namespace(namespace: str) -> None:
    if namespace and not labels.is_namespace(namespace):
        raise BerthError(f"{show(namespace)} is not a valid namespace name")
