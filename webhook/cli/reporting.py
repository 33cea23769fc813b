"""What `berth check` and `berth audit` share: the flags for a report, and printing it."""

import os
import sys
from argparse import ArgumentParser, Namespace

from webhook.checker import reports
from webhook.checker.results import Report
from webhook.model.findings import ERROR, WARNING


def add_report_arguments(parser: ArgumentParser, formats: tuple[str, ...]) -> None:
    parser.add_argument("--policy", metavar="FILE", help="the policy file that the webhook uses")
    parser.add_argument("-o", "--format", choices=formats, default="text", help="default: text")
    parser.add_argument(
        "--fail-on", choices=(ERROR, WARNING), default=ERROR, help="the least severity that exits 1; default: error"
    )


def print_report(report: Report, args: Namespace, command: str) -> int:
    """Prints the report and its input errors, and returns the exit status."""
    colour = sys.stdout.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"
    for entry in report.errors:
        print(f"berth {command}: {entry}", file=sys.stderr)
    sys.stdout.write(reports.render(report, args.format, reports.ReportOptions(args.fail_on, colour)))
    return report.status(args.fail_on)
