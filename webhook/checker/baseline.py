"""The findings that a repository already had, so that only new ones fail it."""

import json
import os
from collections import Counter
from collections.abc import Collection
from pathlib import Path
from typing import Any

from webhook.atomic import replace_files
from webhook.checker.results import BASELINED, Report, Result
from webhook.errors import BerthError
from webhook.manifests.boundary import require_no_way_out
from webhook.manifests.reader import STDIN_NAME
from webhook.model.paths import dig, printable, show

VERSION = 1
_HEADER = "berthBaseline"
_FIELDS = ("file", "kind", "namespace", "name", "rule", "fingerprint")

_BaselineKey = tuple[str, ...]  # the _FIELDS: no line and no message, so that it outlives edits and upgrades


class BaselineFile:
    """A baseline names files from its own folder, so that it works whatever the working folder is."""

    def __init__(self, path: str) -> None:
        self._path = path
        self._known: Counter[_BaselineKey] = Counter()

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
        self._known = Counter(self._entry_key(entry, i) for i, entry in enumerate(entries))

    def apply(self, report: Report, files: Collection[str]) -> None:
        """Each entry excuses one finding. Only in the files that were read can an entry be seen to be fixed."""
        left, new = self._known.copy(), []
        for result in report.results:
            if left[key := self._key(result)] > 0:
                left[key] -= 1
                report.suppressed[BASELINED] += 1
            else:
                new.append(result)
        report.results = new
        read = set(map(self._name, files)) - {self._name(entry.file) for entry in report.unreadable}
        report.fixed = sum(count for key, count in left.items() if key[0] in read)

    def write(self, report: Report) -> None:
        """Writes the findings sorted and one to a line, so that the file's changes read well in review."""
        require_no_way_out(os.path.dirname(self._path) or ".", "the baseline's folder")
        rows = [json.dumps(dict(zip(_FIELDS, key, strict=True))) for key in sorted(map(self._key, report.results))]
        body = ",".join(f"\n  {row}" for row in rows)
        try:
            replace_files({Path(self._path): f'{{"{_HEADER}": {VERSION}, "findings": [{body}\n]}}\n'.encode()})
        except OSError as error:
            raise self._error(f"cannot write it: {error.strerror}") from None

    def _key(self, result: Result) -> _BaselineKey:
        finding = result.finding
        return self._name(finding.file), *result.written_names, finding.rule, result.fingerprint

    def _entry_key(self, entry: Any, index: int) -> _BaselineKey:
        key = tuple(dig(entry, field) for field in _FIELDS)
        if not all(isinstance(value, str) for value in key):
            raise self._error(f"findings[{index}] needs text for each of {', '.join(_FIELDS)}")
        return key

    def _name(self, file: str) -> str:
        if file in ("-", STDIN_NAME):
            return STDIN_NAME
        return os.path.relpath(file or ".", os.path.dirname(self._path) or ".").replace(os.sep, "/")

    def _error(self, message: str) -> BerthError:
        return BerthError(printable(f"baseline {self._path}: {message}"))
