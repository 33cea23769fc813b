"""`berth check`."""

import gc
import sys
from argparse import ArgumentParser, Namespace
from contextlib import AbstractContextManager, nullcontext
from typing import TYPE_CHECKING

from webhook.checker import reports
from webhook.checker.clusters import Snapshot
from webhook.checker.results import Report
from webhook.checker.run import check_paths, policy_at
from webhook.cli.options import (
    add_cache_argument,
    add_snapshot_argument,
    add_version_argument,
    with_cluster_version,
    with_version,
)
from webhook.cli.progress import Progress
from webhook.cli.reporting import add_report_arguments, print_report
from webhook.errors import BerthError
from webhook.manifests import files
from webhook.render.options import ReadOptions, cores

if TYPE_CHECKING:
    from webhook.checker.base.check import Base


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files, folders, or - for standard input")
    parser.add_argument(
        "-f", "--filename", action="append", default=[], metavar="PATH", help="the same, as kubectl spells it"
    )
    add_report_arguments(parser, reports.FORMATS)
    add_version_argument(parser)
    parser.add_argument("-n", "--namespace", default="", help="the namespace of objects that name none")
    parser.add_argument(
        "--exclude", action="append", default=[], metavar="PATTERN", help="files or folders to leave out; repeatable"
    )
    parser.add_argument("--no-render", action="store_true", help="do not run helm or kustomize")
    add_cache_argument(parser)
    parser.add_argument("--strict", action="store_true", help="exit with 2 if anything could not be checked")
    parser.add_argument("--allow-empty", action="store_true", help="pass when the input holds no Kubernetes objects")
    add_snapshot_argument(
        parser, "also hold the input against this cluster (what the policy's `clusters` claims keeps its own)"
    )
    parser.add_argument(
        "--base",
        metavar="REF",
        help="report only what is new or worse since this Git revision, such as origin/main; uncommitted edits count",
    )
    parser.add_argument(
        "--jobs",
        type=int,
        default=0,
        metavar="N",
        help="processes for renders and for many files; default: a core each",
    )
    baseline = parser.add_mutually_exclusive_group()
    baseline.add_argument(
        "--baseline", metavar="FILE", help="report only the findings that are not in this file, or have grown worse"
    )
    baseline.add_argument("--write-baseline", metavar="FILE", help="record today's findings in this file, and pass")


def run(args: Namespace) -> int:
    gc.set_threshold(50_000)  # documents hold no cycles, so collecting often finds nothing
    paths = [*args.paths, *args.filename]
    if not paths:
        raise BerthError("name a file or a folder, as in `berth check .`, or - for standard input")
    if args.jobs < 0:
        raise BerthError("--jobs must not be negative")
    if args.base is not None and args.write_baseline is not None:
        raise BerthError("--write-baseline records every finding, so it does not go with --base")
    policy, snapshot = with_version(policy_at(args.policy), args), None
    if args.cluster is not None:
        if files.STDIN in args.cluster and files.STDIN in paths:
            raise BerthError("standard input can hold the manifests or the snapshot, not both")
        from webhook.cli.cluster import open_cluster

        snapshot = Snapshot(args.cluster, open_cluster(args))
    with_cluster_version(policy, snapshot.cluster if snapshot else None)  # for its warning; each cluster has its own
    with Progress() as progress, _base(args, paths) as base:
        render, jobs = not args.no_render, args.jobs or cores()
        report = check_paths(
            paths,
            ReadOptions(policy, args.namespace, args.exclude, render, jobs, progress, cache_dir=args.cache_dir),
            baseline=args.baseline,
            snapshot=snapshot,
            base=base,
            allow_empty=args.allow_empty,
            strict=args.strict,
        )
    if args.write_baseline is not None:
        _write_baseline(report, args.write_baseline)
    return print_report(report, args, "check")


def _base(args: Namespace, paths: list[str]) -> "AbstractContextManager[Base | None]":
    if args.base is None:
        return nullcontext()
    from webhook.checker.base.check import opened_base

    return opened_base(args.base, paths, args.policy, lambda policy: with_version(policy, args))


def _write_baseline(report: Report, path: str) -> None:
    from webhook.checker.baseline import BaselineFile

    if report.errors:
        print("berth check: the baseline was not written, since it would be incomplete", file=sys.stderr)
        return
    baseline = BaselineFile(path)
    baseline.write(report)
    baseline.load()
    baseline.apply(report, ())
