"""`berth certs`."""

import sys
from argparse import ArgumentParser, Namespace
from datetime import UTC, datetime
from pathlib import Path

from webhook.tls.folder import renew


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--dir", required=True, type=Path, help="where to write; a CA that is there is kept")
    parser.add_argument(
        "--host",
        required=True,
        nargs="+",
        action="extend",
        metavar="NAME_OR_IP",
        help="each name or address by which the API server calls berth",
    )


def run(args: Namespace) -> int:
    leaf = renew(args.dir, args.host, datetime.now(UTC))
    until = leaf.certificate.not_valid_after_utc.date()
    print(f"{args.dir / 'tls.crt'} is valid for {', '.join(args.host)} until {until}", file=sys.stderr)
    return 0
