"""Defines the flags that several commands share."""

import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace, _ActionsContainer

from webhook.cli.progress import Progress
from webhook.engine import at_version
from webhook.model.cluster import Cluster
from webhook.model.versions import Version, features_of, parse_version, version_of
from webhook.policy import Policy


def add_snapshot_argument(parser: _ActionsContainer, purpose: str) -> None:
    """Adds `--cluster`, whose value is a list of paths, or None for a live cluster."""
    forms = "a snapshot, kubectl's output or a support bundle, as a file, folder, .gz, .tar.gz or .zip; repeatable"
    parser.add_argument("--cluster", action="append", metavar="SNAPSHOT", help=f"{purpose}: {forms}")


def add_version_argument(parser: ArgumentParser) -> None:
    purpose = "the Kubernetes version to follow; default: the policy's, else the cluster's, else 1.34"
    parser.add_argument("--kube-version", type=_version, metavar="1.NN", help=purpose)


def add_cache_argument(parser: ArgumentParser) -> None:
    purpose = "where `berth fetch` keeps charts and bases; default: berth under the user's cache folder"
    parser.add_argument("--cache-dir", metavar="DIR", help=purpose)


def with_version(policy: Policy, args: Namespace) -> Policy:
    if args.kube_version is None:
        return policy
    return policy._replace(scheduling=policy.scheduling._replace(kubernetes_version=args.kube_version))


def with_cluster_version(policy: Policy, cluster: Cluster | None) -> Policy:
    """Follows the cluster's version. A report has no notes, so an unknown version is said on standard error."""
    if cluster is not None:
        policy = at_version(policy, version_of(cluster))
    if caveat := features_of(policy.scheduling.kubernetes_version).caveat:
        Progress().warn(caveat)
    return policy


def address(value: str) -> str:
    found = re.fullmatch(r"(\[[0-9a-fA-F:.]+\]|[\w.-]*):(\d{1,5})", value)
    if not found or not 0 < int(found[2]) < 65536:
        raise ArgumentTypeError(f"{value!r} is not HOST:PORT")
    return value


def _version(written: str) -> Version:
    if (version := parse_version(written)) is None:
        raise ArgumentTypeError(f"{written!r} is not a version such as 1.34")
    return version
