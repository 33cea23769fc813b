"""`berth zone`."""

import json
import re
from argparse import ArgumentParser, ArgumentTypeError, Namespace

from webhook.model.paths import printable
from webhook.volumes.zones import choose_zones


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("claims", nargs="+", type=_name, metavar="CLAIM", help="a claim's name, such as data-db-0")
    add("--zones", required=True, type=_zones, metavar="A,B,C", help="the zones to choose from, in any order")
    add("--replicas", type=_replicas, default=1, metavar="N", help="zones for each claim, for replicated disks")
    add("--format", choices=("text", "json"), default="text")


def run(args: Namespace) -> int:
    chosen = {claim: choose_zones(claim, args.zones, args.replicas) for claim in args.claims}
    if args.format == "json":
        print(json.dumps({"zones": chosen}))
    else:
        width = max(len(printable(claim)) for claim in chosen)
        for claim, zones in chosen.items():
            print(f"{printable(claim):{width}}  {printable(','.join(zones)) or '(none)'}")
    return 0


def _name(value: str) -> str:
    if not value:
        raise ArgumentTypeError("is empty; for a claim with no name Kubernetes chooses at random")
    return value


def _zones(value: str) -> list[str]:
    zones = [zone.strip() for zone in value.split(",")]
    if not all(zones):
        raise ArgumentTypeError(f"{value!r} holds an empty zone")
    return zones


def _replicas(value: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", value) or not int(value):
        raise ArgumentTypeError(f"{value!r} is not a positive whole number")
    return int(value)
