"""`berth snapshot`."""

import sys
from argparse import ArgumentParser, Namespace

from webhook.cli.cluster import add_cluster_arguments, add_namespace_arguments, connect, open_cluster
from webhook.manifests.snapshot import snapshot_lines


def configure(parser: ArgumentParser) -> None:
    add_cluster_arguments(parser, snapshot=False)
    add_namespace_arguments(parser, "where to read kinds that may not be listed everywhere; default: the context's")
    parser.add_argument("--format", choices=("json",), default="json")


def run(args: Namespace) -> int:
    from webhook.kube.discovery import Discovery

    cluster = open_cluster(args)
    cluster.api_versions = Discovery(connect(args)).api_versions()
    sys.stdout.writelines(snapshot_lines(cluster))
    return 0
