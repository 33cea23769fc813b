"""Knows where each tool that collects a bundle puts a cluster's objects, and what it records about its own run.

must-gather has them in `cluster-scoped-resources/` and `namespaces/`, its version in the ClusterOperator
`kube-apiserver`, and its time in `timestamp`. troubleshoot.sh has `cluster-resources/` and
`cluster-info/cluster_version.json`. Sonobuoy has `resources/`, `serverversion.json` and `meta/run.log`.
"""

import json
import re
from collections.abc import Collection, Sequence
from contextlib import suppress
from datetime import UTC, datetime
from typing import BinaryIO, NamedTuple

from webhook.manifests.dumps.contents import Contents
from webhook.manifests.dumps.relevance import kind_named
from webhook.model.paths import count, dig, sequence, show, text


class Layout(NamedTuple):
    tool: str
    marker: str  # matches a path that only this tool writes; its first group is the bundle's root
    folders: tuple[str, ...]  # below the root, those that hold what the API server listed
    pods: str = ""  # matches the path of a namespace's pods; its first group is the namespace


_LAYOUTS = (
    Layout(
        "troubleshoot.sh",
        r"(.*/|)cluster-resources/(?:groups|resources)\.json",
        ("cluster-resources/",),
        r"(?:.*/|)cluster-resources/pods/([^/]+)\.json",
    ),
    Layout(
        "must-gather",
        r"(.*/|)cluster-scoped-resources/.*",
        ("cluster-scoped-resources/", "namespaces/"),
        r"(?:.*/|)namespaces/([^/]+)/core/pods\.yaml",
    ),
    Layout("Sonobuoy", r"(.*/|)meta/query-time\.json", ("resources/",)),
)
_CLUSTER_INFO_DUMP = {"NodeList", "EventList", "ReplicationControllerList", "PodList"}  # lists that it always prints
_IN_EVERY_CLUSTER = {"default", "kube-system", "kube-public", "kube-node-lease"}

_GIT_VERSION = r'"gitVersion": *"(v1\.[^"]+)"'
_VERSION_IN = {  # by a pattern for the file's path
    r"serverversion\.json|cluster-info/cluster_version\.json": _GIT_VERSION,  # Sonobuoy; troubleshoot.sh
    r"[^/]*version[^/]*": r'serverVersion"?:[^}]*?gitVersion"?: *"?(v1\.[\w.+-]+)',  # `kubectl version -o json|yaml`
    r"clusteroperators(?:/kube-apiserver)?\.yaml": r"- name: kube-apiserver\s+version: (1\.\d+\.\d+)",  # must-gather
}
_TIME_IN = {
    "timestamp": r"^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d)[.\d]* ([+-]\d{4})",  # must-gather
    r"meta/run\.log": r'"time":"([\d-]{10}T[\d:]{8})[.\d]*(Z|[+-]\d\d:\d\d)"',  # Sonobuoy
}
_RECORDS = (*_VERSION_IN, *_TIME_IN, r"meta/query-time\.json", r"cluster-resources/[^/]+-errors\.json")
_IS_RECORD = re.compile(rf"(?:.*/|)(?:{'|'.join(_RECORDS)})").fullmatch
_MAX_RECORD_BYTES = 1 << 26


class Bundle:
    """Collects what one folder, archive or file says about how it was made. Any of that may stay empty."""

    def __init__(self) -> None:
        self.version = ""
        self.times: list[str] = []
        self.listed: set[str] = set()  # kinds that were asked for. Sonobuoy writes no file for one that has no objects
        self.refused: dict[str, set[str]] = {}  # for each kind that could not be listed, the namespaces where it failed
        self._pods_listed_in: set[str] = set()
        self._roots: dict[str, Layout] = {}

    def notice(self, path: str, stream: BinaryIO) -> None:
        """Takes note of one file. It is called for each, in any order."""
        for layout in _LAYOUTS:
            if marker := re.fullmatch(layout.marker, path):
                self._roots[marker[1]] = layout
            if layout.pods and (pods := re.fullmatch(layout.pods, path)):
                self._pods_listed_in.add(pods[1])
        if path.rpartition("/")[2].startswith("replication-controllers."):  # `kubectl cluster-info dump`
            self._pods_listed_in.update(path.split("/")[-2:-1])
        if _IS_RECORD(path):
            stream.seek(0)
            with suppress(ValueError, RecursionError):  # berth can do without any of these
                self._read_record(path, stream.read(_MAX_RECORD_BYTES).decode())

    def why_not_stored(self, path: str) -> str:
        """Returns why a file's objects do not count, as with a manifest copied from a node, or else an empty string."""
        root = max((root for root in self._roots if path.startswith(root)), key=len, default=None)
        if root is None or path.removeprefix(root).startswith(self._roots[root].folders):
            return ""
        layout = self._roots[root]
        return f"{layout.tool} keeps the cluster's own objects in {' and '.join(layout.folders)}"

    def missing_pods(self, files: Sequence[Contents], namespaces: Collection[str]) -> str:
        """Returns a phrase that says that some namespaces' pods were not collected, or else an empty string."""
        covered = self._pods_listed_in
        if covered and (missing := sorted(set(namespaces) - covered) or sorted(_IN_EVERY_CLUSTER - covered)):
            return f"holds the pods of only {count(len(covered), 'namespace')} (not {show(missing[0])}, for one)"
        for file in files:  # on standard output, an empty list does not say which namespace it is for
            if file.lists.keys() >= _CLUSTER_INFO_DUMP and file.lists["PodList"] < len(_IN_EVERY_CLUSTER):
                return f"holds the pods of only {count(file.lists['PodList'], 'namespace')}"
        return ""

    def _read_record(self, path: str, content: str) -> None:
        def search(patterns: dict[str, str]) -> re.Match[str] | None:
            matching = (pattern for file, pattern in patterns.items() if re.fullmatch(rf"(?:.*/|)(?:{file})", path))
            return next(filter(None, (re.search(pattern, content) for pattern in matching)), None)

        if found := search(_VERSION_IN):
            self.version = "v" + found[1].removeprefix("v")
        elif found := search(_TIME_IN):
            self.times.append(f"{datetime.fromisoformat(found[1] + found[2]).astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}")
        elif path.endswith("-errors.json"):  # a list of messages, or a message for each namespace
            errors = json.loads(content)
            if errors and (kind := kind_named(path.rpartition("/")[2].removesuffix("-errors.json"))):
                self.refused[kind] = set(errors) if isinstance(errors, dict) else set()
        elif path.endswith("query-time.json"):
            for query in sequence(json.loads(content)):
                kind, namespace = kind_named(text(dig(query, "queryobj"))), text(dig(query, "namespace"))
                if kind and dig(query, "error") is not None:
                    self.refused.setdefault(kind, set()).add(namespace)
                elif kind and kind != "Node":  # it also records a query of the kubelets under that name
                    self.listed.add(kind)
                    self._pods_listed_in.update([namespace] if kind == "Pod" and namespace else [])
