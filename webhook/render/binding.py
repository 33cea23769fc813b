"""Decides which of the policy's `clusters` a file or a render is bound for."""

from collections.abc import Callable, Collection, Iterable, Sequence
from typing import NamedTuple

from webhook.manifests import files
from webhook.model.versions import Version
from webhook.policy.clusters import ClusterPaths

UNBOUND = ""  # in place of a cluster's name


class ClusterApis(NamedTuple):
    """What a chart is told about the cluster that it is rendered for."""

    version: Version | None = None
    api_versions: Collection[str] = ()  # beyond the built-in ones, such as monitoring.coreos.com/v1/ServiceMonitor


class Binding:
    def __init__(self, clusters: Sequence[ClusterPaths], apis: Callable[[str], ClusterApis]) -> None:
        self.patterns = [(cluster.name, pattern) for cluster in clusters for pattern in cluster.paths]
        self.apis = apis  # by a cluster's name; it reads the snapshot
        self.tried: set[str] = set()  # each path that something was rendered or read for
        self.used: set[tuple[str, str]] = set()  # each pattern that has matched, after its cluster's name

    def matching(self, paths: Iterable[str]) -> list[str]:
        """Returns the names of the clusters that claim any of the paths."""
        self.tried.update(paths := list(paths))
        matched = [entry for path in paths for entry in self.patterns if files.is_matched(path, entry[1:])]
        self.used.update(matched)
        return list(dict.fromkeys(name for name, _ in matched))


def narrowed(claims: Iterable[Sequence[str]]) -> list[str]:
    """The first list that names a cluster decides. Each later one can only choose among those."""
    names: list[str] = []
    for claim in claims:
        claimed = [name for name in claim if name != UNBOUND]
        names = [name for name in names if name in claimed] or names or claimed
    return names or [UNBOUND]
