"""`berth outage`."""

from argparse import ArgumentParser, Namespace

from webhook.cli.disruption import add_disruption_arguments, chosen_nodes, disrupted_state
from webhook.cli.progress import Progress
from webhook.cli.views.outage import html, json, text
from webhook.cli.views.reasons import as_json
from webhook.errors import BerthError
from webhook.model.paths import count, listed, show
from webhook.scheduling.report.disruption.outage import OutageCase, outages
from webhook.scheduling.simulate.scenarios.outage import DEGRADED, DOWN
from webhook.scheduling.state.nodes import NodeIndex, union


def configure(parser: ArgumentParser) -> None:
    add_disruption_arguments(parser, "that go down together; default: each zone in turn")
    parser.add_argument("--zone", metavar="ZONE", help="the one zone that goes down")


def run(args: Namespace) -> int:
    if args.zone is not None and (args.nodes or args.selector is not None):
        raise BerthError("give --zone, or nodes, or -l, but only one of them")
    with Progress() as progress:
        state, notes, basis = disrupted_state(args, progress)
        if not state.listed("Pod") and not state.cluster.objects("Pod") and not args.files:
            raise BerthError("no pods could be read, so what an outage takes down is not known")
        for name in args.nodes:
            if name and name in state.nodes.zones() and name not in state.nodes.by_name:
                raise BerthError(f"{show(name)} is a zone, not a node; give it with --zone")
        if not state.listed("Pod") and "Pod" in state.cluster.withheld:
            notes.append("Pods may not be listed in every namespace, so other workloads may lose pods too.")
        if names := chosen_nodes(args, state):
            dead = union(map(state.nodes.named, names))
            zone = next((name for name, nodes in state.nodes.zones().items() if nodes == dead), "")
            cases = [OutageCase(args.selector or listed(names), dead, zone)]
        else:
            cases = _zones(state.nodes, args.zone, notes)
        reports = list(outages(state, cases, progress))
    if args.format == "html":
        print(html.report(reports, notes, basis, state), end="")
    elif args.format == "json":
        print(as_json(json.document(reports, notes, basis.age)))
    else:
        print(text.report(reports, notes, complete=state.listed("Pod")))
    return int(any(workload.verdict in (DEGRADED, DOWN) for report in reports for workload in report.workloads))


def _zones(nodes: NodeIndex, only: str | None, notes: list[str]) -> list[OutageCase]:
    zones = nodes.zones()
    unlabelled = zones.pop("", 0)
    if not zones:
        raise BerthError("no node has a zone label; name the nodes that go down, or select them with -l")
    if only is not None and only not in zones:
        raise BerthError(f"no node is in zone {show(only)}; the zones are {listed(list(map(show, zones)), 8)}")
    if unlabelled and only is None:
        notes.append(
            f"{count(unlabelled.bit_count(), 'node')} with no zone never went down: {nodes.listed(unlabelled)}."
        )
    return [OutageCase(name, zone, name) for name, zone in zones.items() if only in (None, name)]
