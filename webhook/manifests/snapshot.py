"""Reads snapshots into a Cluster, and writes a Cluster out as one."""

from collections.abc import Iterator

import msgspec

from webhook.manifests.dumps.contents import HEADER
from webhook.manifests.dumps.dump import Dump
from webhook.model.cluster import Cluster
from webhook.model.resources import SNAPSHOT_FORMAT, SNAPSHOT_KINDS


def load_snapshot(*paths: str) -> Cluster:
    """Each path is a file, a folder, an archive or `-`. Every object keeps its apiVersion and kind."""
    return Dump(paths).cluster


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
