"""`berth capacity`."""

from argparse import ArgumentParser, Namespace

from webhook.cli.cluster import add_cluster_arguments, add_namespace_arguments, namespace_of
from webhook.cli.disruption import basis_of, inputs_and_state, selected_nodes
from webhook.cli.nodes import read_models
from webhook.cli.progress import Progress
from webhook.cli.simulation import add_simulation_arguments, policy_of
from webhook.cli.views.capacity import html, json, text, words
from webhook.cli.views.reasons import as_json
from webhook.errors import BerthError
from webhook.model.paths import printable, show
from webhook.scheduling.controllers.inputs import workloads_among
from webhook.scheduling.report.capacity.report import capacity
from webhook.scheduling.simulate.capacity.demand import demands_of
from webhook.scheduling.simulate.capacity.question import CapacityQuestion
from webhook.scheduling.simulate.scale_up.new_nodes import NewNode
from webhook.scheduling.simulate.scenarios.apply import put_objects
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet


def configure(parser: ArgumentParser) -> None:
    add = parser.add_argument
    add("-l", "--selector", help="the nodes to size, by label, as in kubectl; default: all")
    add("--with", dest="models", metavar="NODES", help="a file of Nodes to replace them with, each as often as needed")
    add("--peak", action="store_true", help="put every autoscaled workload at its maximum")
    add("--survive-zone", action="store_true", help="keep room for the loss of any one zone")
    add_simulation_arguments(
        parser, ("text", "json", "html"), files="manifests that are about to be applied; repeatable"
    )
    add_cluster_arguments(parser)
    add_namespace_arguments(parser, "for manifests that name none; default: the context's")


def run(args: Namespace) -> int:
    policy = policy_of(args)
    with Progress() as progress:
        models = read_models(args.models) if args.models is not None else []
        inputs, stored = inputs_and_state(args, policy, progress)
        sized = stored.nodes.all if args.selector is None else selected_nodes(args.selector, stored)
        _require_known(args, stored, sized)
        state, kinds, namespace = stored.fork(), policy.manifests.kinds, namespace_of(args)
        put_objects(state, inputs.objects, namespace)
        workloads, unknown = workloads_among(inputs.objects, kinds, namespace, state, {})
        demands = demands_of(state, [workload for _, workload in workloads], kinds, peak=args.peak)
        question = CapacityQuestion.of(state, sized, _in_each_zone(models, state, sized), demands, args.survive_zone)
        report = capacity(question, progress)
    basis, purposes = basis_of(args, policy, inputs, state), words.purposes(args.files, args.peak, args.survive_zone)
    notes = [printable(f"{workload.title} is left out: {why.message}.") for _, workload, why in unknown]
    if args.peak and not (demands.peak or demands.unread):
        notes.append("No workload has an autoscaler, so --peak changes nothing.")
    notes += basis.notes
    if args.format == "html":
        asked = html.Asked(args.selector, args.models, args.peak, purposes)
        print(html.report(report, notes, basis, question, asked), end="")
    elif args.format == "json":
        print(as_json(json.document(report, notes, basis.age)))
    else:
        print(text.report(report, notes, purposes))
    return int(bool(report.unplaced or (report.add and not report.retires)))


def _require_known(args: Namespace, state: ClusterState, sized: NodeSet) -> None:
    """An answer from a part of the cluster would advise removing nodes that are in use."""
    nodes = state.nodes
    if "Pod" in state.cluster.withheld:
        raise BerthError("forbidden: not allowed to list pods in every namespace")
    if unsized := nodes.unsized & sized:
        raise BerthError(printable(f"node {show(nodes.first(unsized).name)} has no status.allocatable"))
    if args.peak and "HorizontalPodAutoscaler" in state.cluster.withheld:
        raise BerthError("forbidden: --peak needs to list HorizontalPodAutoscalers in every namespace")
    if args.survive_zone and not args.models and len(list(filter(None, nodes.zones()))) < 2:
        raise BerthError(f"--survive-zone needs nodes in two zones or more, by the label {nodes.zone_key}")


def _in_each_zone(models: list[NewNode], state: ClusterState, sized: NodeSet) -> list[NewNode]:
    """A model that names no zone can be had in each of those that the sized nodes are in."""
    key = state.nodes.zone_key
    zones = [zone for zone, nodes in state.nodes.zones().items() if zone and nodes & sized]
    found = []
    for model in models:
        is_open = zones and key not in model.labels
        found += [model._replace(labels={**model.labels, key: zone}) for zone in zones] if is_open else [model]
    return found
