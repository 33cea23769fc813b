"""`berth patch`."""

import sys
from argparse import ArgumentParser, Namespace

from webhook import engine
from webhook.checker.run import policy_at
from webhook.cli.cluster import open_cluster, say_age
from webhook.cli.options import add_snapshot_argument
from webhook.errors import BerthError
from webhook.manifests.files import STDIN
from webhook.manifests.reader import Document, Skipped, Unreadable, read
from webhook.manifests.writer import to_yaml
from webhook.model.findings import ERROR, WARNING
from webhook.model.kinds import group_kind
from webhook.model.paths import Obj, Path, dig, dotted, printable, show
from webhook.model.selectors import Labels
from webhook.policy import Policy
from webhook.rules.checks.volume import TOPOLOGY_CONFLICT, wrong_type
from webhook.volumes import affinity
from webhook.volumes.place import labels_of

_AFFINITY = ("spec", "nodeAffinity")


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="+", metavar="PATH", help="files, folders, or - for standard input")
    parser.add_argument("--policy", metavar="FILE")
    cluster = parser.add_argument_group("the cluster, so that only keys that its nodes carry are written")
    add_snapshot_argument(cluster, "read the nodes of this saved cluster")
    add = cluster.add_argument
    add("--kubeconfig", metavar="FILE", help="read the live nodes of this file's context")
    add("--context", metavar="NAME", help="read the live nodes of this context")


def run(args: Namespace) -> int:
    policy, status, objects, skipped = policy_at(args.policy), 0, 0, 0
    nodes = _node_labels(args, policy)
    for entry in read(args.paths):
        if isinstance(entry, Unreadable):
            print(f"berth patch: {entry}", file=sys.stderr)
            status = 2
        elif isinstance(entry, Skipped):
            skipped += 1
        else:
            objects += 1
            is_volume = group_kind(entry.obj) == ("", "PersistentVolume")
            stored = _as_stored(entry, policy, nodes) if is_volume else entry.obj
            if stored is None:
                status = max(status, 1)
            else:
                sys.stdout.write(to_yaml(stored))
    if skipped:
        print(f"berth patch: left out {skipped} document(s) that are no Kubernetes objects", file=sys.stderr)
    if not objects and not status:
        raise BerthError("found no Kubernetes objects")
    return status


def _node_labels(args: Namespace, policy: Policy) -> list[Labels]:
    if args.cluster is None and args.kubeconfig is None and args.context is None:
        return []
    if args.cluster is not None and args.kubeconfig is not None:
        raise BerthError("--cluster is a snapshot, so it does not go with --kubeconfig")
    if STDIN in (args.cluster or ()) and STDIN in args.paths:
        raise BerthError("standard input can hold the volumes or the cluster, not both")
    cluster = open_cluster(args, ["Node"])
    if not cluster.knows("Node"):
        raise BerthError("no nodes could be read, so the keys that they carry are not known")
    say_age(args, cluster, policy)
    return [labels_of(node) for node in cluster.objects("Node").values()]


def _as_stored(document: Document, policy: Policy, nodes: list[Labels]) -> Obj | None:
    """None for a volume that would be denied."""
    volume = document.obj

    def say(path: Path, level: str, message: str) -> None:
        where = f"{document.file}:{document.line(path)}: {level}: volume {show(dig(volume, 'metadata', 'name'))}"
        print(printable(f"{where}: {message}"), file=sys.stderr)

    if fault := wrong_type(volume):
        say(fault.path, ERROR, f"{dotted(fault.path)}: {fault.message}")
        return None
    plan = affinity.on_create(volume, beta_keys=policy.volumes.beta_keys, nodes=nodes)
    findings = engine.judge(((TOPOLOGY_CONFLICT.name, p) for p in plan.conflicts), policy, engine.Context())
    for finding in findings:
        if finding.severity in (ERROR, WARNING):
            say(
                finding.path, finding.severity, f"[{finding.rule}] {finding.field}: {finding.message}. {finding.remedy}"
            )
    for note in plan.notes:
        say((), WARNING, note)
    if dig(volume, *_AFFINITY) not in (None, dig(plan.volume, *_AFFINITY)):
        reminder = "this changes its nodeAffinity, which is immutable once stored. A volume that exists without "
        say(_AFFINITY, WARNING, reminder + "the change must be created anew; set its reclaim policy to Retain first.")
    return None if any(finding.severity == ERROR for finding in findings) else plan.volume
