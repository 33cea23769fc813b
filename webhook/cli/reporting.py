"""What `berth check` and `berth audit` share: the flags for a report, and printing it."""

import os
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from pathlib import Path

from webhook.checker import reports
from webhook.checker.reports.text import described
from webhook.checker.results import Report
from webhook.errors import BerthError
from webhook.manifests.boundary import require_no_way_out
from webhook.model.findings import ERROR, WARNING
from webhook.model.paths import printable, show


def add_report_arguments(parser: ArgumentParser, formats: tuple[str, ...]) -> None:
    parser.add_argument("--policy", metavar="FILE", help="the policy file that the webhook uses")
    parser.add_argument("-o", "--format", choices=formats, default="text", help="default: text")
    parser.add_argument(
        "--report",
        action="append",
        default=[],
        type=_format_and_file,
        metavar="FORMAT=FILE",
        help="also write the report to this file in another format; repeatable",
    )
    parser.add_argument(
        "--fail-on", choices=(ERROR, WARNING), default=ERROR, help="the least severity that exits 1; default: error"
    )


def print_report(report: Report, args: Namespace, command: str) -> int:
    """Prints the report and its input errors, and returns the exit status."""
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    for entry in report.errors:
        print(f"berth {command}: {described(entry)}", file=sys.stderr)
    sys.stdout.write(reports.render(report, args.format, reports.ReportOptions(args.fail_on, colour)))
    for name, path in args.report:
        _write(path, reports.render(report, name, reports.ReportOptions(args.fail_on)))
    return report.status(args.fail_on)


def _format_and_file(argument: str) -> tuple[str, str]:
    name, _, path = argument.partition("=")
    if name not in reports.FORMATS or Path(path).name in ("", "-"):
        raise ArgumentTypeError(f"{show(argument)} is not FORMAT=FILE with one of {', '.join(reports.FORMATS)}")
    return name, path


def _write(path: str, content: str) -> None:
    """A pull request may have put a link at that name, so the file is replaced and never written through."""
    from webhook.atomic import replace_files

    require_no_way_out(os.path.dirname(path) or ".", "the report's folder")
    try:
        replace_files({Path(path): content.encode()})
    except OSError as error:
        raise BerthError(printable(f"report {path}: cannot write it: {error.strerror}")) from None
