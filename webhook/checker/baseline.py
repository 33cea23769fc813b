"""The findings that a repository already had, so that only new ones fail it."""

import json
import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any, NamedTuple

from webhook.atomic import replace_files
from webhook.checker.excusing import Gravity, excuse
from webhook.checker.results import BASELINED, Report, Result
from webhook.errors import BerthError
from webhook.manifests.boundary import require_no_way_out
from webhook.manifests.reader import STDIN_NAME
from webhook.model.findings import ERROR, WARNING
from webhook.model.paths import dig, printable, show

VERSION = 1
_HEADER = "berthBaseline"
_FIELDS = ("file", "kind", "namespace", "name", "rule", "fingerprint")
_UNCOUNTED = (
    "The baseline does not say how many pods each finding had, so it excuses one. "
    "If nothing has grown worse, renew it with --write-baseline."
)

_BaselineKey = tuple[str, ...]  # the _FIELDS: no line and no message, so that it outlives edits and upgrades


class _Entry(NamedTuple):
    """An entry of an older baseline has no severity, and no number of pods."""

    key: _BaselineKey
    cluster: str = ""  # without one it holds for each
    severity: str = ""
    pods: int = 0

    @property
    def gravity(self) -> Gravity:
        """An older entry may stand for as little as one pod, so that is all that it is known to have recorded."""
        return Gravity(self.severity, self.pods) if self.severity else Gravity(ERROR, 1)

    def excuses(self, result: Result) -> bool:
        return not Gravity.of(result).is_worse_than(self.gravity) or (not self.severity and result.extent.is_total)


class BaselineFile:
    """A baseline names files from its own folder, so that it works whatever the working folder is."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._known: list[_Entry] = []

    def load(self) -> None:
        require_no_way_out(self._path, "baseline")
        try:
            with open(self._path, "rb") as file:
                document = json.loads(file.read())
        except OSError as error:
            raise self._error(f"cannot read it: {error.strerror}; make one with --write-baseline") from None
        except (ValueError, RecursionError) as error:
            raise self._error(f"not valid JSON: {error}") from None
        version, entries = dig(document, _HEADER), dig(document, "findings")
        if version is None or not isinstance(entries, list):
            raise self._error("not a baseline; make one with --write-baseline")
        if version != VERSION:
            raise self._error(f"has version {show(version)}, and this berth reads {VERSION}")
        self._known = [self._entry(entry, i) for i, entry in enumerate(entries)]

    def apply(self, report: Report, files: Collection[str]) -> None:
        """Each entry excuses one finding. Only in the files that were read can an entry be seen to be fixed."""
        kept, found = set[int](), Counter(map(self._key, report.results))
        for cluster in {result.finding.cluster for result in report.results}:
            results = [result for result in report.results if result.finding.cluster == cluster]
            known = [(entry.key, entry) for entry in self._known if entry.cluster in ("", cluster)]
            left, _ = excuse(results, self._key, known)
            kept.update(map(id, left))
        report.suppressed[BASELINED] += len(report.results) - len(kept)
        report.results = [result for result in report.results if id(result) in kept]
        read = set(map(self._name, files)) - {self._name(entry.file) for entry in report.unreadable}
        gone = Counter(entry.key for entry in self._known) - found
        report.fixed = sum(count for key, count in gone.items() if key[0] in read)
        uncounted = {entry.key for entry in self._known if not entry.severity}
        if any(result.extent.pods > 1 and self._key(result) in uncounted for result in report.results):
            report.notes.append(_UNCOUNTED)

    def write(self, report: Report) -> None:
        """Writes the findings sorted and one to a line, so that the file's changes read well in review."""
        require_no_way_out(os.path.dirname(self._path) or ".", "the baseline's folder")
        entries = (_Entry(self._key(r), r.finding.cluster, *Gravity.of(r)) for r in report.results)
        rows = [json.dumps(_written(entry)) for entry in sorted(entries)]
        body = ",".join(f"\n  {row}" for row in rows)
        try:
            replace_files({Path(self._path): f'{{"{_HEADER}": {VERSION}, "findings": [{body}\n]}}\n'.encode()})
        except OSError as error:
            raise self._error(f"cannot write it: {error.strerror}") from None

    def _key(self, result: Result) -> _BaselineKey:
        finding = result.finding
        return self._name(finding.file), *result.written_names, finding.rule, result.fingerprint

    def _entry(self, entry: Any, index: int) -> _Entry:
        key = tuple(dig(entry, field) for field in _FIELDS)
        if not all(isinstance(value, str) for value in key):
            raise self._error(f"findings[{index}] needs text for each of {', '.join(_FIELDS)}")
        cluster, severity, pods = entry.get("cluster", ""), entry.get("severity", ""), entry.get("pods", 0)
        if not isinstance(cluster, str) or severity not in ("", ERROR, WARNING) or type(pods) is not int or pods < 0:
            wanted = "cluster must be text, severity error or warning, and pods a whole number"
            raise self._error(f"findings[{index}]: {wanted}")
        return _Entry(key, cluster, severity, pods)

    def _name(self, file: str) -> str:
        if file in ("-", STDIN_NAME):
            return STDIN_NAME
        return os.path.relpath(file or ".", os.path.dirname(self._path) or ".").replace(os.sep, "/")

    def _error(self, message: str) -> BerthError:
        return BerthError(printable(f"baseline {self._path}: {message}"))


def _written(entry: _Entry) -> dict[str, object]:
    more = {field: value for field, value in entry._asdict().items() if value and field != "key"}
    return {**dict(zip(_FIELDS, entry.key, strict=True)), **more}
