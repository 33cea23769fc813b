"""`KIND/NAME` and `KIND NAME` among a command's arguments, and the stored objects that they name."""

import os
import re
from argparse import Namespace

from webhook.cli.cluster import connect, dump_of
from webhook.errors import BerthError
from webhook.manifests.reader import Document
from webhook.model.cluster import Cluster, key_of
from webhook.model.kinds import Kind, KindTable, group_kind, qualified
from webhook.model.paths import Obj, printable, show
from webhook.model.resources import RESOURCES, WORKLOAD_KINDS
from webhook.scheduling.controllers.custom import reader_of

# As the CRDs give them.
_SHORT_NAMES = {
    ("argoproj.io", "Rollout"): "ro",
    ("apps.kruise.io", "CloneSet"): "clone",
    ("apps.kruise.io", "StatefulSet"): "asts",
    ("apps.kruise.io", "DaemonSet"): "ads",
    ("elasticsearch.k8s.elastic.co", "Elasticsearch"): "es",
    ("kibana.k8s.elastic.co", "Kibana"): "kb",
    ("leaderworkerset.x-k8s.io", "LeaderWorkerSet"): "lws",
}
_VERSION = re.compile(r"^v\d\w*(\.|$)")


def split_arguments(arguments: list[str], kinds: KindTable) -> tuple[list[str], list[tuple[Kind, str]]]:
    """Paths, and the kind and name of each stored workload. A file of the same name comes first."""
    first = arguments[0] if arguments else ""
    are_paths = all(map(os.path.lexists, arguments)) or any(map(_looks_like_path, arguments[1:]))
    if (kind := _kind(first, kinds)) and not are_paths:
        if not arguments[1:]:
            raise BerthError(f"name the {kind.kind}, as in `berth explain {first} NAME`, or see `berth pending`")
        return [], [(kind, name) for name in arguments[1:]]
    paths, named = [], []
    for argument in arguments:
        spelling, _, name = argument.partition("/")
        if (kind := _kind(spelling, kinds)) and name and not _looks_like_path(name) and not os.path.lexists(argument):
            named.append((kind, name))
        else:
            paths.append(argument)
    return paths, named


def stored_object(args: Namespace, cluster: Cluster, kind: Kind, name: str, namespace: str) -> Obj:
    """A custom resource is read on its own, and added to the cluster."""
    wanted = f"{kind.kind} {show(name)} in namespace {show(namespace)}"
    if kind.builtin:
        return _builtin(cluster, kind.kind, name, namespace, wanted)
    if args.cluster is None:
        from webhook.kube.custom import custom_object

        if (found := custom_object(connect(args), kind, name, namespace)) is None:
            raise BerthError(printable(f"the cluster has no {wanted}"))
    elif (found := _in_snapshot(args, kind, name, namespace)) is None:
        advice = "`berth snapshot` keeps no custom resources, so give its manifest, or leave --cluster out"
        raise BerthError(printable(f"the snapshot has no {wanted}; {advice}"))
    cluster.put(qualified(kind), found)
    return found


def _kind(spelling: str, kinds: KindTable) -> Kind | None:
    """As kubectl spells it, also with its version and group, as in deployments.v1.apps. Built-in kinds come first."""
    name, _, qualifier = spelling.lower().partition(".")
    group = _VERSION.sub("", qualifier)
    for type_, kind in kinds.items():
        is_explained = kind.kind in WORKLOAD_KINDS if kind.builtin else reader_of(kind) is not None
        short_name = RESOURCES[kind.kind].short_name if kind.builtin else _SHORT_NAMES.get(type_)
        if is_explained and name and name in (kind.kind.lower(), kind.plural, short_name) and group in ("", kind.group):
            return kind
    return None


def _looks_like_path(name: str) -> bool:
    return "/" in name or name == "-" or name.endswith((".yaml", ".yml", ".json"))


def _builtin(cluster: Cluster, kind: str, name: str, namespace: str, wanted: str) -> Obj:
    if (found := cluster.get(kind, name, namespace)) is not None:
        return found
    if kind in cluster.withheld and not cluster.knows(kind, namespace, name):
        raise BerthError(printable(f"forbidden: not allowed to read {wanted}"))
    if not cluster.knows(kind, namespace, name):
        raise BerthError(printable(f"the snapshot does not list the kind {kind}, so it has no {wanted}"))
    elsewhere = sorted(space for space, other in cluster.objects(kind) if other == name)
    hint = f"; there is one in {show(elsewhere[0])}, so try -n" if elsewhere else ""
    raise BerthError(printable(f"the cluster has no {wanted}{hint}"))


def _in_snapshot(args: Namespace, kind: Kind, name: str, namespace: str) -> Obj | None:
    """What kubectl has listed may hold custom resources."""
    for entry in dump_of(args).entries():
        if isinstance(entry, Document) and group_kind(entry.obj) == (kind.group, kind.kind):
            space, found = key_of(entry.obj)
            if found == name and ((space or "default") == namespace or not kind.namespaced):
                return entry.obj
    return None
