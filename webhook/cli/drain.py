"""`berth drain`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from webhook.cli.disruption import add_disruption_arguments, chosen_nodes, disrupted_state
from webhook.cli.progress import Progress
from webhook.cli.views.drain import html, json, text
from webhook.cli.views.reasons import as_json
from webhook.errors import BerthError
from webhook.model.paths import listed
from webhook.scheduling.report.disruption import drain
from webhook.scheduling.simulate.scenarios.drain import HANGS, STRANDS


def configure(parser: ArgumentParser) -> None:
    add_disruption_arguments(parser, "to drain together, as kubectl does; default: each node on its own")
    parser.add_argument("--rolling", action="store_true", help="an upgrade: replace the nodes one at a time")
    parser.add_argument(
        "--surge", type=_count, metavar="N", help="with --rolling, new nodes that come first; default: 0"
    )
    parser.add_argument(
        "--ignore-daemonsets",
        "--delete-emptydir-data",
        "--force",
        action="store_true",
        help="kubectl's flags, which berth always takes as given",
    )


def run(args: Namespace) -> int:
    if args.surge is not None and not args.rolling:
        raise BerthError("--surge goes with --rolling")
    with Progress() as progress:
        state, notes, basis = disrupted_state(args, progress)
        names = chosen_nodes(args, state)
        if args.rolling:
            report = drain.rolling(state, names or state.nodes.names(state.nodes.all), args.surge or 0, progress)
        elif names:
            progress(f"draining {listed(names)}")
            report = drain.together(state, names)
        else:
            report = drain.each_on_its_own(state, progress)
    if args.format == "html":
        print(html.report(report, notes, basis, state, together=bool(names)), end="")
    elif args.format == "json":
        print(as_json(json.document(report, notes, basis.age)))
    else:
        print(text.report(report, notes))
    return int(any(node.verdict in (HANGS, STRANDS) for node in report.nodes))


def _count(written: str) -> int:
    if not (written.isascii() and written.isdigit()):
        raise ArgumentTypeError(f"{written!r} is not a number of nodes")
    return int(written)
