"""`berth monitor`."""

import signal
import sys
from argparse import ArgumentParser, ArgumentTypeError, Namespace
from contextlib import suppress

from webhook import log
from webhook.cli.options import address
from webhook.errors import BerthError


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add(
        "--bind",
        type=address,
        default=":9090",
        metavar="HOST:PORT",
        help="for /metrics and the probes; with no HOST, every address; default: %(default)s",
    )
    add(
        "--interval",
        type=_seconds,
        default=10,
        metavar="SECONDS",
        help="the shortest time between two passes of a question; default: %(default)s",
    )
    add("--no-events", action="store_true", help="write no Events, and so nothing at all")
    add("--policy", metavar="FILE", help="reloaded when it changes")
    source = parser.add_mutually_exclusive_group()
    source.add_argument("--kubeconfig", metavar="FILE", help="default: $KUBECONFIG, else ~/.kube/config")
    source.add_argument("--in-cluster", action="store_true", help="use the pod's service account")
    add("--context", metavar="NAME", help="default: the kubeconfig's current context")


def run(args: Namespace) -> int:
    from webhook.kube.client import Api
    from webhook.monitor.loop import monitor

    if args.in_cluster and args.context:
        raise BerthError("--context chooses from a kubeconfig, so it does not go with --in-cluster")
    api = Api(args.kubeconfig, args.context, in_cluster=args.in_cluster)
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))  # this is how a pod is meant to end
    with log.never_waiting():
        monitor(api, args.bind, args.policy, args.interval, writes_events=not args.no_events)


def _seconds(written: str) -> float:
    with suppress(ValueError):
        if 0.1 <= float(written) <= 3600:
            return float(written)
    raise ArgumentTypeError(f"{written!r} is not a number of seconds from 0.1 to 3600")
