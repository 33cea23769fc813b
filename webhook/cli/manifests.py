"""`berth manifests`."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

import yaml

from webhook.errors import BerthError
from webhook.install import registration
from webhook.policy_file import load_policy


def configure(parser: ArgumentParser) -> None:
    parser.add_argument("--policy", metavar="FILE")
    parser.add_argument("--url", required=True, metavar="https://HOST:PORT")
    parser.add_argument("--ca-file", required=True, metavar="FILE")


def run(args: Namespace) -> int:
    try:
        ca = Path(args.ca_file).read_bytes()
    except OSError as error:
        raise BerthError(f"cannot read {args.ca_file}: {error.strerror}") from None
    objects = registration.configurations(load_policy(args.policy), registration.by_url(args.url, ca))
    yaml.safe_dump_all(objects, sys.stdout, sort_keys=False)
    return 0
