"""What `explain`, `pending`, `drain` and `outage` share: their flags, their manifests and the cluster's state."""

import gc
from argparse import ArgumentParser, Namespace
from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

from webhook.checker.run import policy_at
from webhook.cli.cluster import connect, namespace_of, open_cluster
from webhook.cli.nodes import new_node
from webhook.cli.options import add_cache_argument, add_version_argument, with_version
from webhook.cli.progress import Progress
from webhook.errors import BerthError
from webhook.forecast import placed_kinds, state_of
from webhook.manifests import files
from webhook.manifests.reader import Unreadable
from webhook.model.cluster import Cluster, key_of
from webhook.model.kinds import KindTable, group_kind
from webhook.model.paths import Obj, Path, dig, text
from webhook.model.resources import FORECAST, RESOURCES, SIMULATED_KINDS, kinds_for
from webhook.model.sites import find_sites
from webhook.model.spelling import meant_type, no_such_type
from webhook.model.versions import parse_version, version_of
from webhook.policy import Policy
from webhook.render.alternatives import Undecided, applied_at_once, is_test, undecided_among
from webhook.render.entries import NOT_EXPLAINED, VARIABLE, Manifest, Unchecked
from webhook.render.inputs import read_applied
from webhook.render.located import walk
from webhook.render.options import ClusterApis, ReadOptions, cores
from webhook.render.plain import is_release
from webhook.rules import by_shape
from webhook.scheduling.controllers.inputs import is_workload
from webhook.scheduling.state.cluster_state import ClusterState


class Inputs(NamedTuple):
    """What was read from the manifests."""

    manifests: list[Manifest]
    undecided: Undecided  # those of them that a variable leaves open, and that so cannot be applied
    unchecked: list[Unchecked]
    failed: bool = False  # some input could not be read, which has been said

    @property
    def objects(self) -> list[Obj]:
        return [manifest.obj for manifest in self.manifests if manifest not in self.undecided]

    @property
    def notes(self) -> list[str]:
        return [f"Not checked: {entry}" for entry in self.unchecked]


def add_simulation_arguments(parser: ArgumentParser, formats: tuple[str, ...], *, files: str = "") -> None:
    """`files` is the help for -f, if the command has it."""
    if files:
        parser.add_argument("-f", "--filename", dest="files", action="append", default=[], metavar="PATH", help=files)
        parser.add_argument("--no-render", action="store_true", help="do not run helm or kustomize")
        add_cache_argument(parser)
    parser.add_argument("--format", choices=formats, default="text")
    parser.add_argument("--policy", metavar="FILE", help="the policy file, for node pools and the like")
    add_version_argument(parser)


def policy_of(args: Namespace) -> Policy:
    return with_version(policy_at(args.policy), args)


def read_alternatives(paths: list[str], args: Namespace, policy: Policy, progress: Progress) -> Inputs:
    """Two renders among them may be alternatives. An undecided workload is not among the `unchecked`."""
    if "-" in (args.cluster or ()) and "-" in paths:
        raise BerthError("standard input can be the manifests or the snapshot, not both")
    if not paths:
        return Inputs([], {}, [])
    kinds, placed = policy.manifests.kinds, placed_kinds(policy)
    manifests, unchecked, errors = list[Manifest](), list[Unchecked](), list[Unreadable]()
    for entry in read_applied(
        paths,
        ReadOptions(
            policy,
            namespace_of(args),
            render=not args.no_render,
            jobs=cores(),
            progress=progress,
            cluster=partial(_cluster_apis, args),
            cache_dir=args.cache_dir,
        ),
        leave_out=files.is_in_snapshot(args.cluster or [], paths),
    ):
        if isinstance(entry, Unreadable):
            errors.append(entry)
        elif isinstance(entry, Unchecked):
            unchecked.append(entry)
        elif (type_ := group_kind(entry.obj)) in placed or is_workload(entry.obj, kinds):
            progress(f"reading {entry.render.via if entry.render else entry.file}")
            manifests.append(entry)
        elif meant := meant_type(type_, placed):
            errors.append(Unreadable(*entry.locate(("kind",))[:2], no_such_type(entry.obj, meant)))
        elif why := _why_not_explained(entry, kinds):
            unchecked.append(Unchecked.at(entry.located, f"{entry.title} is not explained: {why}", NOT_EXPLAINED))
    for error in dict.fromkeys(errors):
        progress.warn(str(error))
    manifests = [manifest for manifest in manifests if not is_test(manifest)]
    undecided = undecided_among(manifests)
    unchecked += [
        _left_out(manifest, *why) for manifest, why in undecided.items() if not is_workload(manifest.obj, kinds)
    ]
    return Inputs(manifests, undecided, list(dict.fromkeys(unchecked)), bool(errors))


def read_inputs(paths: list[str], args: Namespace, policy: Policy, progress: Progress) -> Inputs:
    """To be applied all at once. What is left out has been said."""
    found = read_alternatives(paths, args, policy, progress)
    unchecked = [*found.unchecked, *(_left_out(manifest, *why) for manifest, why in found.undecided.items())]
    decided = [manifest for manifest in found.manifests if manifest not in found.undecided]
    manifests = applied_at_once(decided, paths, namespace_of(args)) if paths else []
    inputs = Inputs(manifests, {}, list(dict.fromkeys(unchecked)), found.failed)
    for note in inputs.notes:
        progress.warn(note)
    return inputs


def open_state(
    args: Namespace,
    policy: Policy,
    progress: Progress,
    inputs: Inputs | None = None,
    names: Iterable[tuple[str, str, str]] = (),
) -> ClusterState:
    namespaces = {text(dig(obj, "metadata", "namespace")) for obj in inputs.objects} - {""} if inputs else set()
    cluster = _cluster(args, namespaces, names)
    for manifest in inputs.manifests if inputs else ():
        if group_kind(manifest.obj) == ("", "Node") and not cluster.get("Node", key_of(manifest.obj)[1]):
            new_node(manifest)  # it refuses one that cannot be added
    progress("indexing the cluster")
    gc.disable()  # as with the cluster itself, none of it is garbage
    try:
        state = state_of(cluster, policy)
        gc.freeze()
    finally:
        gc.enable()
    return state


def _cluster(args: Namespace, namespaces: Iterable[str] = (), names: Iterable[tuple[str, str, str]] = ()) -> Cluster:
    """It is read once, since a snapshot may be a pipe."""
    if "opened_cluster" not in args:
        args.opened_cluster = open_cluster(args, SIMULATED_KINDS, namespaces=namespaces, names=names)
    cluster: Cluster = args.opened_cluster
    return cluster


def _cluster_apis(args: Namespace) -> ClusterApis:
    """What to list of a live cluster depends on the manifests, so it is asked only what it serves."""
    if args.cluster is not None:
        return ClusterApis(version_of(_cluster(args)), _cluster(args).api_versions)
    from webhook.kube.discovery import Discovery
    from webhook.kube.snapshot import server_version

    return ClusterApis(parse_version(server_version(connect(args))), Discovery(connect(args)).api_versions())


def _why_not_explained(manifest: Manifest, kinds: KindTable) -> str:
    """Returns an empty string unless the object seems to bear on pods."""
    type_, spec = group_kind(manifest.obj), manifest.obj.get("spec")
    if type_[1] in kinds_for(FORECAST) and RESOURCES[type_[1]].group == type_[0]:
        return "berth reads that kind from the cluster alone"
    if kind := kinds.get(type_):
        has_placement = not kind.builtin and any(site.parts for site in find_sites(manifest.obj, kind))
        return "its placement is for the pods of other objects" if has_placement else ""
    if not by_shape.may_hold_placement(type_[0]) or is_release(manifest):
        return ""
    has_pods = any(by_shape.holders(spec)) or any(path[-2:] == ("containers", 0) for path, _ in walk(spec))
    return "berth does not know its kind; the policy's customResources can describe it" if has_pods else ""


def _left_out(manifest: Manifest, path: Path, why: str) -> Unchecked:
    return Unchecked.at(manifest.located.child(*path), f"{manifest.title} is left out: {why}", VARIABLE)
