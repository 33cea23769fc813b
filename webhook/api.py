"""berth's Python API. This is the only module whose names are kept from one release to the next.

>>> from webhook.api import check_objects
>>> pod = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "web"}, "spec": {"nodeSelector": {"gpu": True}}}
>>> [(finding.rule, finding.field) for finding in check_objects([pod])]
[('node-selector-invalid', 'spec.nodeSelector.gpu')]
"""

import io
import json
import os
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from webhook import signals
from webhook.checker.clusters import Snapshot
from webhook.checker.results import Finding
from webhook.checker.run import check_paths, policy_at, require_namespace
from webhook.checker.scan import Scan
from webhook.errors import BerthError
from webhook.manifests.boundary import require_no_way_out
from webhook.manifests.reader import Document, Unreadable, read_stream
from webhook.render.options import ReadOptions, cores

__all__ = ["BerthError", "Finding", "check", "check_objects"]

_Path = str | os.PathLike[str]


class _Unchecked(NamedTuple):
    file: str
    line: int
    reason: str


class _Findings(list[Finding]):
    """A list that also says what could not be checked."""

    unchecked: list[_Unchecked]


def check(
    *paths: _Path,
    policy: _Path | None = None,
    namespace: str = "",
    exclude: Iterable[str] = (),
    baseline: _Path | None = None,
    cluster: _Path | None = None,
    allow_empty: bool = False,
    render: bool = True,
    strict: bool = False,
    cache_dir: _Path | None = None,
) -> _Findings:
    """The errors and warnings that `berth check` reports with these flags. Raises BerthError where it exits with 2."""
    if not paths and not allow_empty:
        raise BerthError("no paths to check")
    snapshot = None
    if cluster is not None:
        from webhook.manifests.snapshot import load_snapshot

        require_no_way_out(os.fspath(cluster), "snapshot")
        snapshot = Snapshot([os.fspath(cluster)], load_snapshot(os.fspath(cluster)))
    patterns = [exclude] if isinstance(exclude, str) else list(exclude)
    with signals.cleaning_up_on_signals():
        report = check_paths(
            [os.fspath(path) for path in paths],
            ReadOptions(policy_at(_text(policy)), namespace, patterns, render, cores(), cache_dir=_text(cache_dir)),
            baseline=_text(baseline),
            snapshot=snapshot,
            allow_empty=allow_empty,
            strict=strict,
            fork=False,  # the caller may have threads
        )
    if report.errors:
        raise BerthError("\n".join(map(str, report.errors)))
    found = _Findings(report.findings)
    found.unchecked = [_Unchecked(*entry[:3]) for entry in report.unchecked]
    return found


def check_objects(
    objects: Iterable[Mapping[str, Any]], *, policy: _Path | None = None, namespace: str = ""
) -> list[Finding]:
    """The same for objects in memory, which are left as they are. A finding's `file` is empty and its `line` is 0."""
    require_namespace(namespace)
    scan = Scan(policy_at(_text(policy)), namespace)
    for index, obj in enumerate(objects):
        if not isinstance(obj, Mapping):
            raise BerthError(f"objects[{index}]: not a mapping")
        try:
            data = json.dumps(obj, default=_plain).encode()
        except (TypeError, ValueError, RecursionError) as error:
            raise BerthError(f"objects[{index}]: not plain JSON: {error}") from None
        for entry in read_stream(io.BytesIO(data), ""):
            if not isinstance(entry, Document):
                why = entry.message if isinstance(entry, Unreadable) else "needs apiVersion and kind"
                raise BerthError(f"objects[{index}]: {why}")
            scan.add([entry])
    return [finding._replace(line=0) for finding in scan.finish().findings]


def _text(path: _Path | None) -> str | None:
    return None if path is None else os.fspath(path)


def _plain(value: Any) -> Any:
    if isinstance(value, Mapping):
        return dict(value)
    if hasattr(value, "isoformat"):  # PyYAML makes dates of what kubectl leaves as text
        return value.isoformat()
    raise TypeError(f"it holds a {type(value).__name__}")
