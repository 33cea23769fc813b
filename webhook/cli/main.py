"""The `berth` command, which kubectl runs as `kubectl berth`. Only the module of the chosen command is imported."""

import argparse
import gc
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from typing import Any

from webhook import __version__, signals
from webhook.cli import output
from webhook.errors import BerthError
from webhook.manifests.boundary import require_no_way_out

_COMMANDS = {
    "check": "run the rules on files, folders or standard input",
    "fetch": "download the charts and bases that manifests name, for the other commands to render",
    "explain": "say whether each workload can be scheduled, where, and why not",
    "pending": "say what is Pending or could not be created, and why",
    "drain": "say beforehand whether draining nodes would hang or strand pods",
    "outage": "say what the loss of a zone or of some nodes would take down",
    "capacity": "say how many nodes are needed: which can go, or how many to add",
    "audit": "run the rules on what a cluster already stores",
    "snapshot": "print a cluster's state, cut down to what placement reads",
    "patch": "print volumes as the webhook would store them",
    "zone": "print the zone that Kubernetes' hash chooses for a claim",
    "limits": "list each node's attach limits, their source and their use",
    "rules": "list every rule with its default, its reason and its remedy",
    "serve": "run the admission webhook",
    "monitor": "watch a cluster, and tell of trouble through metrics and Events",
    "certs": "write a CA and a serving certificate",
    "manifests": "print the install as YAML",
    "completion": "print a shell's completion script",
}
_LEADING_FLAGS = ("--kubeconfig", "--context", "--namespace", "-n")  # kubectl takes these before the command too


class _Parser(argparse.ArgumentParser):
    """Wherever there is `--format`, kubectl's `-o` and `--output` mean the same."""

    def add_argument(self, *flags: str, **options: Any) -> argparse.Action:
        if "--format" in flags:
            flags = ("-o", "--format", "--output")
            # Or the help would list the choices once for each spelling.
            options |= {"metavar": "FORMAT", "help": "one of %(choices)s; default: %(default)s"}
        return super().add_argument(*flags, **options)


def main(argv: Sequence[str] | None = None) -> int:
    arguments = _command_first(list(sys.argv[1:] if argv is None else argv))
    name = arguments[0] if arguments and arguments[0] in _COMMANDS else ""
    speaker = f"berth {name}".rstrip()
    output.prepare()
    try:
        try:
            with signals.cleaning_up_on_signals():
                return _run(name, arguments)
        finally:  # also after --help or wrong usage, which leave by SystemExit
            sys.stdout.flush()
            sys.stderr.flush()
    except BerthError as error:
        output.print_last_line(f"{speaker}: {error}")
        return 2
    except BrokenPipeError:  # as in `berth rules | head`
        output.print_last_line("")
        return 141
    except OSError as error:  # or Python would exit with 1, which means findings
        output.print_last_line(f"{speaker}: {output.describe(error)}")
        return 2
    except KeyboardInterrupt:
        return 130


def overview(program: str, *, with_flags: bool = False) -> argparse.ArgumentParser:
    """The parser that knows every command. To know their flags too, it must import them all."""
    parser = _Parser(
        program,
        description="Guards placement in Kubernetes: where pods and volumes may go.",
        epilog="Exit status: 0 clean, 1 findings, 2 wrong usage, or input or output that failed.",
    )
    parser.add_argument("--version", action="version", version=f"berth {__version__}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    for name, summary in _COMMANDS.items():
        command = commands.add_parser(name, help=summary, description=summary)
        if with_flags:
            import_module(f"webhook.cli.{name}").configure(command)
    return parser


def _run(name: str, arguments: list[str]) -> int:
    program = "kubectl berth" if os.path.basename(sys.argv[0]).startswith("kubectl-") else "berth"
    if not name:
        overview(program).parse_args(arguments[:1])  # prints help, the version or an error, and exits
    gc.disable()  # what imports make is no garbage, and looking for some only delays the start
    try:
        command = import_module(f"webhook.cli.{name}")
        parser = _Parser(f"{program} {name}", description=_COMMANDS[name], allow_abbrev=False)
        command.configure(parser)
        args = parser.parse_intermixed_args(arguments[1:])
    finally:
        gc.enable()
    for path in getattr(args, "cluster", None) or ():
        require_no_way_out(path, "snapshot")
    status: int = command.run(args)
    return status


def _command_first(arguments: list[str]) -> list[str]:
    """`--context prod audit` becomes `audit --context prod`."""
    position = 0
    while position < len(arguments) and arguments[position].partition("=")[0] in _LEADING_FLAGS:
        position += 1 if "=" in arguments[position] else 2
    return [*arguments[position : position + 1], *arguments[:position], *arguments[position + 1 :]]
