"""Reads snapshots into a Cluster, and writes a Cluster out as one."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime

import msgspec

from webhook.manifests.dumps.contents import HEADER
from webhook.manifests.dumps.dump import Dump
from webhook.manifests.files import STDIN
from webhook.model.cluster import Cluster
from webhook.model.resources import SNAPSHOT_FORMAT, SNAPSHOT_KINDS
from webhook.model.snapshot_age import SnapshotAge, age_of
from webhook.policy import Policy


def load_snapshot(*paths: str) -> Cluster:
    """Reads a Cluster from files, folders, archives or `-`. Every object keeps its apiVersion and kind."""
    return Dump(paths).cluster


def age_now(cluster: Cluster, paths: Sequence[str] | None, policy: Policy) -> SnapshotAge | None:
    """Returns the age of the snapshot that was read from `paths`. A live cluster has no paths, and no age."""
    if not paths:
        return None
    source = "<stdin>" if paths[0] == STDIN else paths[0]
    return age_of(cluster, source, datetime.now(UTC), policy.scheduling.max_snapshot_age_days)


def snapshot_lines(cluster: Cluster) -> Iterator[str]:
    """Yields a v1 List as JSON. It is sorted, with an object to a line, so that two snapshots compare well."""
    kinds = [kind for kind in SNAPSHOT_KINDS if cluster.knows(kind)]
    fields = {
        "version": cluster.format or SNAPSHOT_FORMAT,
        "cluster": cluster.name,
        "serverVersion": cluster.version,
        "time": cluster.read_at,
        "kinds": kinds,
        "withheld": sorted(cluster.withheld),
        "namespaces": {kind: sorted(names) for kind, names in sorted(cluster.known_namespaces.items())},
    }
    if cluster.api_versions:
        fields["apiVersions"] = sorted(cluster.api_versions)
    header = msgspec.json.encode(fields).decode()
    yield f'{{"apiVersion":"v1","kind":"List","{HEADER}":{header},"items":['
    separator = "\n"
    for kind in SNAPSHOT_KINDS:
        objects = cluster.objects(kind)
        for key in sorted(objects):
            yield separator + msgspec.json.encode(objects[key]).decode()
            separator = ",\n"
    yield "\n]}\n"
