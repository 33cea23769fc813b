"""`berth audit`."""

from argparse import ArgumentParser, Namespace
from collections.abc import Iterable, Iterator

from webhook.checker import reports
from webhook.checker.audit import audit, live_documents
from webhook.checker.run import policy_at
from webhook.cli.cluster import add_cluster_arguments, add_namespace_arguments, connect, dump_of, open_cluster
from webhook.cli.options import add_version_argument, with_cluster_version, with_version
from webhook.cli.progress import Progress
from webhook.cli.reporting import add_report_arguments, print_report
from webhook.errors import BerthError
from webhook.manifests.reader import Document, FileEntry, Unreadable
from webhook.manifests.snapshot import age_now
from webhook.model.cluster import Cluster, key_of
from webhook.model.kinds import BUILTIN
from webhook.model.paths import Obj, show, text
from webhook.model.resources import RESOURCES
from webhook.policy import Policy


def configure(parser: ArgumentParser) -> None:
    add_cluster_arguments(parser)
    add_namespace_arguments(parser, "audit only this one; default: the whole cluster", all_namespaces=True)
    add_report_arguments(parser, (*reports.FORMATS, "policyreport"))
    add_version_argument(parser)


def run(args: Namespace) -> int:
    if args.namespace and args.format == "policyreport":
        raise BerthError("-n does not go with policyreport: its empty ClusterPolicyReport would replace the cluster's")
    policy = with_version(policy_at(args.policy), args)
    cluster = open_cluster(args, custom_kinds=policy.manifests.kinds)
    entries = _live(args, cluster, policy) if args.cluster is None else dump_of(args).entries()
    with Progress() as progress:
        policy = with_cluster_version(policy, cluster)
        report = audit(_in_namespace(entries, args.namespace), cluster, policy, progress)
    if args.namespace and not report.objects and _lacks(cluster, args.namespace):
        raise BerthError(f"the cluster has no namespace {show(args.namespace)}")
    report.unreadable += _forbidden(cluster, args.namespace or "")
    report.add_snapshot_age(age_now(cluster, args.cluster, policy))
    return print_report(report, args, "audit")


def _live(args: Namespace, cluster: Cluster, policy: Policy) -> Iterator[FileEntry]:
    from webhook.kube.custom import custom_objects

    for kind in BUILTIN.values():
        yield from live_documents(cluster.objects(kind.kind).values())
    missed = []
    yield from live_documents(
        custom_objects(
            connect(args),
            [kind for kind in policy.manifests.kinds.values() if not kind.builtin],
            lambda kind, error: missed.append(Unreadable(f"{kind.plural}.{kind.group}", 0, f"not audited: {error}")),
            namespace=args.namespace or "",
        )
    )
    yield from missed


def _in_namespace(entries: Iterable[FileEntry], namespace: str | None) -> Iterator[FileEntry]:
    for entry in entries:
        if not namespace or not isinstance(entry, Document) or _namespace_of(entry.obj) == namespace:
            yield entry


def _namespace_of(obj: Obj) -> str:
    """In a snapshot, a built-in object that names none is in `default`."""
    resource = RESOURCES.get(text(obj.get("kind")))
    return key_of(obj)[0] or ("default" if resource and resource.namespaced else "")


def _lacks(cluster: Cluster, namespace: str) -> bool:
    return cluster.knows("Namespace", name=namespace) and not cluster.get("Namespace", namespace)


def _forbidden(cluster: Cluster, namespace: str) -> Iterator[Unreadable]:
    """These are input errors: an audit must not pass for what it did not see."""
    for kind in BUILTIN.values():
        if kind.kind not in cluster.withheld or cluster.knows(kind.kind, namespace):
            continue
        if not namespace:
            yield Unreadable(kind.plural, 0, "not audited: not allowed to list them in all namespaces; try -n")
        elif kind.namespaced and kind.kind != "PodTemplate":  # runs no pods, and even `admin` may not list them
            yield Unreadable(kind.plural, 0, f"not audited: not allowed to list them in {show(namespace)}")
