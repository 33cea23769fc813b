"""`berth fetch`."""

import sys
from argparse import ArgumentParser, Namespace

from webhook.checker.run import policy_at, require_namespace
from webhook.cli.options import add_cache_argument, add_version_argument, with_version
from webhook.errors import BerthError
from webhook.model.paths import printable
from webhook.policy import Policy
from webhook.render.errors import RenderError
from webhook.render.fetching.fetcher import FetchOutcome, FetchReport, fetch_paths
from webhook.render.options import ReadOptions


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("paths", nargs="*", metavar="PATH", help="files and folders, as for `berth check`")
    parser.add_argument(
        "-f", "--filename", action="append", default=[], metavar="PATH", help="the same, as kubectl spells it"
    )
    add_cache_argument(parser)
    parser.add_argument("--policy", metavar="FILE", help="the policy file, for its variables and charts")
    add_version_argument(parser)
    parser.add_argument("-n", "--namespace", default="", help="the namespace of a chart that no release installs")
    parser.add_argument(
        "--exclude", action="append", default=[], metavar="PATTERN", help="files or folders to leave out; repeatable"
    )
    parser.add_argument(
        "--base", metavar="REF", help="also download what this Git revision names, for `berth check --base`"
    )
    parser.add_argument("--jobs", type=int, default=4, metavar="N", help="downloads and renders at once; default: 4")


def run(args: Namespace) -> int:
    if not (paths := [*args.paths, *args.filename]):
        raise BerthError("name a file or a folder, as in `berth fetch .`")
    if args.jobs < 1:
        raise BerthError("--jobs must be at least 1")
    require_namespace(args.namespace)
    policy = _as_used(policy_at(args.policy), args)
    options = ReadOptions(policy, args.namespace, args.exclude, jobs=args.jobs, cache_dir=args.cache_dir)
    try:
        report = fetch_paths(paths, options, _print_outcome) if args.base is None else _with_base(paths, options, args)
    except RenderError as error:
        raise BerthError(error.reason) from None
    for entry in report.not_fetched:
        print(f"Not fetched: {entry}")
    for unreadable in report.unreadable:
        print(f"berth fetch: {unreadable}", file=sys.stderr)
    outcomes = [*report.outcomes, *report.for_the_base]
    failed = sum(bool(outcome.failure) for outcome in outcomes)
    cached = sum(outcome.was_cached for outcome in outcomes)
    print(f"{len(outcomes) - failed - cached:,} fetched, {cached:,} already in the cache, {failed:,} failed.")
    # A change that replaces a dead address must be able to pass.
    if of_the_base := sum(bool(outcome.failure) for outcome in report.for_the_base):
        print(f"Only the base needs {of_the_base:,} of those that failed, so its findings there will count as new.")
    return 2 if failed > of_the_base or report.unreadable else 0


def _as_used(policy: Policy, args: Namespace) -> Policy:
    """Fetching needs no snapshot, and a job may take those later."""
    return with_version(policy, args)._replace(clusters=())


def _with_base(paths: list[str], options: ReadOptions, args: Namespace) -> FetchReport:
    from webhook.checker.base.check import opened_base

    with opened_base(args.base, paths, args.policy, lambda policy: _as_used(policy, args)) as base:
        existing, options = base.prepare(options)
        return fetch_paths(existing, options._replace(may_defer=lambda _: False), _print_outcome, base.plan_old_side)


def _print_outcome(outcome: FetchOutcome) -> None:
    """Writes each line in one piece, since several threads print."""
    if outcome.failure:
        sys.stderr.write(printable(f"berth fetch: {outcome.address}: {outcome.failure}") + "\n")
    elif not outcome.was_cached:
        sys.stdout.write(printable(f"Fetched {outcome.address}") + "\n")
        sys.stdout.flush()
