"""`--cluster`, `--kubeconfig`, `--context` and `-n`, for every command that reads a cluster."""

import gc
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from collections.abc import Iterable
from typing import TYPE_CHECKING

from webhook.cli.progress import Progress
from webhook.errors import BerthError
from webhook.model import labels
from webhook.model.cluster import Cluster
from webhook.model.paths import show

if TYPE_CHECKING:
    from webhook.kube.client import Api
    from webhook.kube.snapshot import Name


def add_cluster_arguments(parser: ArgumentParser, *, snapshot: bool = True) -> None:
    source = parser.add_mutually_exclusive_group()
    if snapshot:
        source.add_argument(
            "--cluster",
            metavar="SNAPSHOT",
            help="a file or folder of `berth snapshot` or `kubectl get -o yaml|json` output; default: live",
        )
    source.add_argument("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, else ~/.kube/config")
    parser.add_argument("--context", metavar="NAME", help="default: the kubeconfig's current context")


def add_namespace_arguments(parser: ArgumentParser, purpose: str, *, all_namespaces: bool = False) -> None:
    """`-n`, and on request `-A`. Read the first with `namespace_of`."""
    scope = parser.add_mutually_exclusive_group()
    scope.add_argument("-n", "--namespace", type=_namespace, help=purpose)
    if all_namespaces:
        scope.add_argument("-A", "--all-namespaces", action="store_true", help="every namespace")


def namespace_of(args: Namespace) -> str:
    """The namespace in effect: `-n`, else that of a live cluster's context, else `default`."""
    named: str | None = getattr(args, "namespace", None)
    return named or ("default" if _snapshot_path(args) is not None else connect(args).context.namespace)


def connect(args: Namespace) -> "Api":
    """The command's one connection: a kubeconfig may be a pipe, and a credential plugin may ask for a login."""
    from webhook.kube.client import Api

    if "connection" not in args:
        args.connection = Api(getattr(args, "kubeconfig", None), getattr(args, "context", None))
    api: Api = args.connection
    return api


def open_cluster(
    args: Namespace, kinds: Iterable[str] | None = None, *, namespaces: Iterable[str] = (), names: "Iterable[Name]" = ()
) -> Cluster:
    """Every object keeps its apiVersion and kind. The other arguments matter only for a live cluster.

    `kinds` limits what is listed. A kind that may not be listed across the cluster is listed in the namespace in
    effect and in `namespaces`; failing that, its `names` (kind, namespace, name) are asked for one by one.
    """
    # Millions of small objects arrive, none of them garbage, and the collector would walk them again and again.
    gc.disable()
    try:
        with Progress() as progress:
            if (path := _snapshot_path(args)) is not None:
                cluster = _stored(path, progress)
            else:
                cluster = _live(args, kinds, namespaces, names, progress)
            # Manifests are to be held against it. That nodes were forbidden has been said.
            if getattr(args, "paths", None) and path is not None and not cluster.knows("Node"):
                progress.warn("the snapshot holds no nodes, so nothing can be said of scheduling")
        # A frozen cycle is never freed, which saves taking it all apart when the command ends.
        kept: list[object] = [cluster]
        kept.append(kept)
        gc.freeze()
        gc.set_threshold(50_000)
        return cluster
    finally:
        gc.enable()


def _snapshot_path(args: Namespace) -> str | None:
    path: str | None = getattr(args, "cluster", None)
    if path is not None and getattr(args, "context", None):
        raise BerthError("--context chooses a live cluster, so it does not go with the snapshot in --cluster")
    return path


def _stored(path: str, progress: Progress) -> Cluster:
    from webhook.manifests.snapshot import load_snapshot

    progress(f"reading {path}")
    return load_snapshot(path)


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
