"""`berth explain`."""

from argparse import ArgumentParser, ArgumentTypeError, Namespace

from webhook.cli.cluster import add_cluster_arguments, add_namespace_arguments, namespace_of
from webhook.cli.named import split_arguments, stored_object
from webhook.cli.progress import Progress
from webhook.cli.simulation import Inputs, add_simulation_arguments, open_state, policy_of, read_alternatives
from webhook.cli.views.explain import json, text
from webhook.cli.views.explain.sources import Explained
from webhook.errors import BerthError
from webhook.forecast import MAX, Forecast, state_of
from webhook.manifests.snapshot import age_now
from webhook.model.paths import Obj
from webhook.policy import Policy
from webhook.render.alternatives import applied_together
from webhook.render.entries import FRAGMENT, Manifest, Unchecked
from webhook.scheduling.controllers.inputs import is_workload
from webhook.scheduling.errors import Uncertainty
from webhook.scheduling.report.notes import assumptions
from webhook.scheduling.simulate.verdict.outcome import BLOCKED, NEVER
from webhook.scheduling.state.cluster_state import ClusterState

_APART = "Each chart, overlay or release is placed on its own, so none takes room from another."


def configure(parser: ArgumentParser) -> None:
    parser.add_argument(
        "paths",
        nargs="*",
        metavar="PATH",
        help="a file, folder, chart, overlay or - for standard input; or KIND/NAME, or KIND NAME, in the cluster",
    )
    add_simulation_arguments(parser, ("text", "json"), files="the same as PATH")
    add_cluster_arguments(parser)
    add_namespace_arguments(parser, "for KIND/NAME, and for manifests that name none; default: the context's")
    parser.add_argument("--replicas", type=_replicas, metavar="N|max", help="try this count, or find the most that fit")


def run(args: Namespace) -> int:
    policy = policy_of(args)
    paths, named = split_arguments(args.paths, policy.manifests.kinds)
    args.paths = paths = [*paths, *args.files]
    if not paths and not named:
        raise BerthError("nothing to explain: give a PATH, -f PATH, KIND/NAME or KIND NAME")
    with Progress() as progress:
        inputs = read_alternatives(paths, args, policy, progress)
        has_workloads = any(is_workload(manifest.obj, policy.manifests.kinds) for manifest in inputs.manifests)
        if not (named or has_workloads or any(entry.group == FRAGMENT for entry in inputs.unchecked)):
            for note in inputs.notes:
                progress.warn(note)
            if inputs.failed:
                return 2
            raise BerthError("the input holds no workload: no Pod, Deployment, StatefulSet, DaemonSet, Job or the like")
        namespace = namespace_of(args)
        builtin = [(kind.kind, namespace, name) for kind, name in named if kind.builtin]
        state = open_state(args, policy, progress, inputs, builtin)
        stored = [stored_object(args, state.cluster, kind, name, namespace) for kind, name in named]
        state = state_of(state.cluster, policy)  # a custom resource has been added to the cluster
        found = _explained(state, inputs, stored, args, policy, progress)
    notes = [_APART] if len({entry.source.render for entry in found if entry.source}) > 1 else []
    age = age_now(state.cluster, args.cluster, policy)
    notes += [*assumptions(state), *([age.sentence] if age else [])]
    unchecked = [*Unchecked.if_too_old(age), *inputs.unchecked]
    if args.format == "json":
        print(json.report(found, notes, unchecked, age))
    else:
        print(text.report(found, notes, unchecked))
    return 2 if inputs.failed else int(any(entry.explanation.verdict in (NEVER, BLOCKED) for entry in found))


def _explained(
    state: ClusterState, inputs: Inputs, stored: list[Obj], args: Namespace, policy: Policy, progress: Progress
) -> list[Explained]:
    """In the order of the input. Each render has its own forecast, and the stored objects go with the plain files."""
    groups = {group[-1].render: group for group in applied_together(inputs.manifests)}
    if stored:  # they may need the input's claims and classes, even if it has no workload
        groups.setdefault(
            None,
            [manifest for manifest in inputs.manifests if manifest.render is None and manifest not in inputs.undecided],
        )
    for manifest in inputs.undecided:
        groups.setdefault(manifest.render, []).append(manifest)
    found = []
    for render, group in groups.items():
        objects = [manifest.obj for manifest in group] + (stored if render is None else [])
        undecided = {
            i: Uncertainty(*inputs.undecided[manifest])
            for i, manifest in enumerate(group)
            if manifest in inputs.undecided
        }
        forecast = Forecast(state, objects, policy, namespace_of(args), progress, undecided)
        sources = dict(enumerate(group))
        found += [
            Explained(explanation, sources.get(explanation.position))
            for explanation in forecast.explanations(args.replicas)
        ]
    order: dict[Manifest | None, int] = {manifest: i for i, manifest in enumerate(inputs.manifests)}
    return sorted(found, key=lambda entry: order.get(entry.source, len(order)))


def _replicas(written: str) -> int:
    if written != "max" and not (written.isascii() and written.isdigit() and int(written) < 2**31):
        raise ArgumentTypeError(f"{written!r} is neither a whole number nor max")
    return MAX if written == "max" else int(written)
