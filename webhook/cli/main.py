"""The `berth` command. Only the module of the chosen command is imported."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module

from webhook import __version__
from webhook.errors import BerthError

_COMMANDS = {
    "check": "run the rules on files, folders or standard input",
    "explain": "say whether each workload can be scheduled, where, and why not",
    "audit": "run the rules on what a cluster already stores",
    "snapshot": "print a cluster's state, cut down to what placement reads",
    "patch": "print volumes as the webhook would store them",
    "zone": "print the zone that Kubernetes' hash chooses for a claim",
    "limits": "list each node's attach limits, their source and their use",
    "rules": "list every rule with its default, its reason and its remedy",
    "serve": "run the admission webhook",
    "certs": "write a CA and a serving certificate",
    "manifests": "print the install as YAML",
}


def main(argv: Sequence[str] | None = None) -> int:
    arguments = list(sys.argv[1:] if argv is None else argv)
    if not arguments or arguments[0] not in _COMMANDS:
        _overview().parse_args(arguments[:1])  # prints help, the version or an error, and exits
    name = arguments[0]
    command = import_module(f"webhook.cli.{name}")
    parser = argparse.ArgumentParser(f"berth {name}", description=_COMMANDS[name], allow_abbrev=False)
    command.configure(parser)
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # the locale may not be able to spell a name
    try:
        status: int = command.run(parser.parse_intermixed_args(arguments[1:]))
        sys.stdout.flush()
    except BerthError as error:
        print(f"berth {name}: {error}", file=sys.stderr)
        return 2
    except BrokenPipeError:  # as in `berth rules | head`
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except KeyboardInterrupt:
        return 130
    return status


def _overview() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        "berth",
        description="Guards placement in Kubernetes: where pods and volumes may go.",
        epilog="Exit status: 0 clean, 1 findings, 2 wrong usage or input that could not be read.",
    )
    parser.add_argument("--version", action="version", version=f"berth {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        commands.add_parser(name, help=summary)
    return parser
