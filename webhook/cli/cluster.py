"""Defines `--cluster`, `--kubeconfig`, `--context` and `-n`, and opens the cluster that they choose."""

import gc
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Collection, Iterable
from typing import TYPE_CHECKING

from webhook.cli.options import add_snapshot_argument
from webhook.cli.progress import Progress
from webhook.errors import BerthError
from webhook.model import labels
from webhook.model.cluster import Cluster
from webhook.model.paths import show
from webhook.model.snapshot_age import SnapshotAge, age_notes
from webhook.policy import Policy

if TYPE_CHECKING:
    from webhook.kube.client import Api
    from webhook.kube.snapshot import Name
    from webhook.manifests.dumps.dump import Dump


def add_cluster_arguments(parser: ArgumentParser, *, snapshot: bool = True) -> None:
    source = parser.add_mutually_exclusive_group()
    if snapshot:
        add_snapshot_argument(source, "read this, and not the live cluster")
    source.add_argument("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, else ~/.kube/config")
    parser.add_argument("--context", metavar="NAME", help="default: the kubeconfig's current context")


def add_namespace_arguments(parser: ArgumentParser, purpose: str, *, all_namespaces: bool = False) -> None:
    """Adds `-n`, which `namespace_of` reads, and on request `-A`."""
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("-n", "--namespace", type=_namespace, help=purpose)
    if all_namespaces:
        scope.add_argument("-A", "--all-namespaces", action="store_true", help="every namespace")


def namespace_of(args: Namespace) -> str:
    """Returns the namespace in effect: `-n`, else that of a live cluster's context, else `default`."""
    named: str | None = getattr(args, "namespace", None)
    return named or ("default" if _is_saved(args) else connect(args).context.namespace)


def connect(args: Namespace) -> "Api":
    """Connects only once for a command, since a kubeconfig may be a pipe and a plugin may ask for a login."""
    from webhook.kube.client import Api

    if "connection" not in args:
        args.connection = Api(getattr(args, "kubeconfig", None), getattr(args, "context", None))
    api: Api = args.connection
    return api


def open_cluster(
    args: Namespace,
    kinds: Iterable[str] | None = None,
    *,
    namespaces: Iterable[str] = (),
    names: "Iterable[Name]" = (),
    custom_kinds: Collection[tuple[str, str]] = (),
) -> Cluster:
    """Reads the saved or the live cluster. Every object keeps its apiVersion and kind.

    Of a live cluster, only `kinds` are listed. A kind that may not be listed across the cluster is listed in the
    namespace in effect and in `namespaces`; failing that, its `names` (kind, namespace, name) are asked for one by one.

    Of a dump, a damaged file is not skipped if it holds one of `custom_kinds` (group, kind).
    """
    # Millions of small objects arrive, none of them garbage, and the collector would walk them again and again.
    gc.disable()
    try:
        with Progress() as progress:
            if _is_saved(args):
                cluster = _saved(args, custom_kinds, progress)
            else:
                cluster = _live(args, kinds, namespaces, names, progress)
        # A frozen cycle is never freed, which saves taking it all apart when the command ends.
        kept: list[object] = [cluster]
        kept.append(kept)
        gc.freeze()
        gc.set_threshold(50_000)
        return cluster
    finally:
        gc.enable()


def say_age(args: Namespace, cluster: Cluster, policy: Policy) -> SnapshotAge | None:
    """Prints a snapshot's age on standard error, for a command whose output has no notes."""
    from webhook.manifests.snapshot import age_now

    age = age_now(cluster, args.cluster, policy)
    for note in age_notes(age):
        Progress().warn(note)
    return age


def dump_of(args: Namespace) -> "Dump":
    """Returns what `open_cluster` read from `--cluster`, which can also give whole objects and their lines."""
    dump: Dump = args.dump
    return dump


def _is_saved(args: Namespace) -> bool:
    is_saved = getattr(args, "cluster", None) is not None
    if is_saved and getattr(args, "context", None):
        raise BerthError("--context chooses a live cluster, so it does not go with the snapshot in --cluster")
    return is_saved


def _saved(args: Namespace, custom_kinds: Collection[tuple[str, str]], progress: Progress) -> Cluster:
    from webhook.manifests.dumps.dump import Dump

    dump = args.dump = Dump(args.cluster, custom_kinds, progress)
    for skipped in dump.skipped:
        progress.warn(f"skipped {skipped}")
    for gap in dump.cluster.gaps:
        progress.warn(gap)
    if getattr(args, "paths", None) and not dump.cluster.knows("Node"):
        progress.warn("the snapshot holds no nodes, so nothing can be said of scheduling")
    return dump.cluster


def _live(
    args: Namespace, kinds: Iterable[str] | None, namespaces: Iterable[str], names: "Iterable[Name]", progress: Progress
) -> Cluster:
    from webhook.kube.snapshot import take_snapshot

    api, namespaces = connect(args), [namespace_of(args), *namespaces]
    cluster = take_snapshot(api, kinds, progress, progress.warn, namespaces=namespaces, names=names)
    # Said afterwards, so that a failure, which names the context too, is one line.
    acting_as = api.context.impersonation.as_user
    progress.warn(f"read {api.context} ({api.server})" + (acting_as and f", as {show(acting_as)}"))
    return cluster


def _namespace(value: str) -> str:
    if value and not labels.is_namespace(value):
        raise ArgumentTypeError(f"{value!r} is not a namespace's name")
    return value
