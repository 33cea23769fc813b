"""What `drain`, `outage` and `capacity` share: which nodes, and the cluster with any manifests applied."""

from argparse import ArgumentParser, Namespace
from difflib import get_close_matches

from webhook.cli.cluster import add_cluster_arguments, add_namespace_arguments, namespace_of
from webhook.cli.progress import Progress
from webhook.cli.simulation import Inputs, add_simulation_arguments, open_state, policy_of, read_inputs
from webhook.cli.views.basis import Basis
from webhook.errors import BerthError
from webhook.forecast import Forecast
from webhook.manifests.snapshot import age_now
from webhook.model.paths import printable, show
from webhook.model.selector_syntax import parse_selector
from webhook.policy import Policy
from webhook.scheduling.report.notes import assumptions
from webhook.scheduling.state.cluster_state import ClusterState
from webhook.scheduling.state.nodes import NodeSet


def add_disruption_arguments(parser: ArgumentParser, nodes: str) -> None:
    parser.add_argument("nodes", nargs="*", metavar="NODE", help=f"nodes {nodes}")
    parser.add_argument("-l", "--selector", help="choose the nodes by label, as in kubectl")
    add_simulation_arguments(parser, ("text", "json", "html"), files="manifests to apply first; repeatable")
    add_cluster_arguments(parser)
    add_namespace_arguments(parser, "for manifests that name none; default: the context's")


def disrupted_state(args: Namespace, progress: Progress) -> tuple[ClusterState, list[str], Basis]:
    """Also returns notes on what the cluster lacks and on manifests that do not fit, and what it all rests on."""
    if args.nodes and args.selector is not None:
        raise BerthError("give nodes or -l, but not both")
    policy = policy_of(args)
    inputs, state = inputs_and_state(args, policy, progress)
    applied, notes = Forecast(state, inputs.objects, policy, namespace_of(args), progress).applied()
    basis = basis_of(args, policy, inputs, state)
    return applied, [*notes, *basis.notes], basis


def basis_of(args: Namespace, policy: Policy, inputs: Inputs, state: ClusterState) -> Basis:
    return Basis(
        files=args.files,
        applied=[manifest.title for manifest in inputs.manifests],
        policy_file=args.policy,
        version=str(policy.scheduling.kubernetes_version or ""),
        caveats=[*inputs.notes, *assumptions(state)],
        age=age_now(state.cluster, args.cluster, policy),
        is_live=args.cluster is None,
    )


def inputs_and_state(args: Namespace, policy: Policy, progress: Progress) -> tuple[Inputs, ClusterState]:
    """The manifests have yet to be applied to the state."""
    inputs = read_inputs(args.files, args, policy, progress)
    if inputs.failed:
        raise BerthError("nothing was played, since some of the manifests could not be read")
    if args.files and not inputs.objects:
        raise BerthError("the manifests hold no workload, budget or other object that bears on placement")
    state = open_state(args, policy, progress, inputs)
    if not state.nodes.all:
        lack = (
            "forbidden: not allowed to list nodes" if "Node" in state.cluster.withheld else "the cluster has no nodes"
        )
        raise BerthError(lack)
    return inputs, state


def selected_nodes(selector: str, state: ClusterState) -> NodeSet:
    if not (selected := state.nodes.selected(parse_selector(selector))):
        raise BerthError(f"no node matches the selector {show(selector)}")
    return selected


def chosen_nodes(args: Namespace, state: ClusterState) -> list[str]:
    """Empty where the user has chosen none."""
    nodes = state.nodes
    if args.selector is not None:
        return nodes.names(selected_nodes(args.selector, state))
    names = list(dict.fromkeys(name.removeprefix("nodes/").removeprefix("node/") for name in args.nodes))
    for name in names:
        if name not in nodes.by_name:
            close = get_close_matches(name, nodes.by_name, 1)
            raise BerthError(
                printable(f"the cluster has no node {show(name)}{f'; did you mean {close[0]}?' if close else ''}")
            )
    return names
