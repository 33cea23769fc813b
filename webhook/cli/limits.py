"""`berth limits`."""

import json
import os
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from typing import Any

from webhook import limits_file
from webhook.cli.cluster import add_cluster_arguments, open_cluster, say_age
from webhook.errors import BerthError
from webhook.model.cluster import Cluster
from webhook.model.paths import Obj, printable
from webhook.model.resources import LIMITS, LIMITS_CONFIG_MAP, kinds_for
from webhook.model.snapshot_age import age_json
from webhook.policy import Policy
from webhook.policy.scheduling import SchedulingPolicy
from webhook.scheduling.state.attachments import in_use
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.index import ClusterIndex
from webhook.volumes import csinode, limits

_HEADINGS = ("NODE", "TYPE", "DRIVER", "LIMIT", "SOURCE", "USED", "PENDING")


def configure(parser: ArgumentParser) -> None:
    add_cluster_arguments(parser)
    parser.add_argument("--format", choices=("text", "json"), default="text")


def run(args: Namespace) -> int:
    environment = limits.parse_environment(os.environ.get(limits.VARIABLE))
    cluster = open_cluster(args, kinds_for(LIMITS))
    if not cluster.knows("Node") and not cluster.knows("CSINode"):
        raise BerthError("neither nodes nor CSINodes could be read, so there are no limits to list")
    namespace, name = LIMITS_CONFIG_MAP
    status, entries = 0, tuple[limits.Entry, ...]()
    try:
        entries = limits_file.entries_of(cluster.get("ConfigMap", name, namespace))
    except BerthError as error:  # the stored limits are still worth listing
        status = 2
        print(f"berth limits: {error}", file=sys.stderr)
    if not cluster.knows("CSINode"):
        print("berth limits: no CSINodes were read, so the limits in force are not known", file=sys.stderr)
    rows = list(_rows(cluster, limits.Limits(entries, environment)))
    age = say_age(args, cluster, Policy())
    print(json.dumps({"limits": rows, "snapshot": age_json(age)}) if args.format == "json" else _table(rows))
    return status


def _rows(cluster: Cluster, configured: limits.Limits) -> Iterator[Obj]:
    state = ClusterState(ClusterIndex.of(cluster), SchedulingPolicy())
    counted = cluster.knows("Pod") or cluster.knows("VolumeAttachment")
    for _, name in sorted({*cluster.objects("Node"), *cluster.objects("CSINode")}):
        node, entry = cluster.get("Node", name), cluster.get("CSINode", name)
        counts, used = csinode.counts(entry), in_use(state, name)
        drivers: list[str | None] = [*sorted({*counts, *used})]
        for driver in drivers or [None]:
            stored = csinode.stored_limit(entry, driver, counts.get(driver)) if driver else None
            pending = configured.pending(driver, stored, node) if driver else None
            yield {
                "node": name,
                "instanceType": limits.instance_type(node) or None,
                "driver": driver,
                "limit": stored and stored.disks,
                "source": stored and stored.source,
                "used": used.get(driver or "", 0) if counted else None,
                "pending": pending and {"limit": pending.disks, "source": pending.source},
            }


def _table(rows: list[Obj]) -> str:
    def cell(value: Any) -> str:
        if isinstance(value, dict):
            return f"{value['limit']} from {value['source']}"
        return "-" if value is None else printable(str(value))

    lines = [_HEADINGS, *(tuple(map(cell, row.values())) for row in rows)]
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join("  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)
