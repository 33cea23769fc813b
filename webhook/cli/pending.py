"""`berth pending`."""

from argparse import ArgumentParser, Namespace

from webhook.cli.cluster import add_cluster_arguments, add_namespace_arguments, namespace_of
from webhook.cli.progress import Progress
from webhook.cli.simulation import add_simulation_arguments, open_state, policy_of
from webhook.cli.views import pending as view
from webhook.errors import BerthError
from webhook.forecast import Forecast
from webhook.manifests.snapshot import age_now
from webhook.model.paths import show
from webhook.model.snapshot_age import age_notes
from webhook.scheduling.report.notes import assumptions


def configure(parser: ArgumentParser) -> None:
    add_namespace_arguments(parser, "default: the context's", all_namespaces=True)
    add_simulation_arguments(parser, ("text", "json"))
    add_cluster_arguments(parser)


def run(args: Namespace) -> int:
    policy = policy_of(args)
    with Progress() as progress:
        state = open_state(args, policy, progress)
        cluster, namespace = state.cluster, None if args.all_namespaces else namespace_of(args)
        where = "all namespaces" if namespace is None else f"namespace {show(namespace)}"
        if not cluster.knows("Pod", namespace or ""):
            forbidden = "Pod" in cluster.withheld
            raise BerthError(
                f"forbidden: not allowed to list pods in {where}" if forbidden else "the snapshot lists no pods"
            )
        is_missing = (
            namespace and cluster.format and cluster.knows("Namespace") and not cluster.get("Namespace", namespace)
        )
        if is_missing and not state.pods.templates(namespace):
            raise BerthError(f"the cluster has no {where}")
        found = Forecast(state, [], policy, "default", progress).stuck(namespace)
    notes = list(assumptions(state))
    if unseen := [kind for kind in ("Deployment", "StatefulSet") if not cluster.knows(kind, namespace or "")]:
        notes.append(
            f"Pods that could not be created may be missed, since these kinds are not listed: {', '.join(unseen)}."
        )
    age = age_now(cluster, args.cluster, policy)
    notes += age_notes(age)
    print(view.as_document(found, notes, age) if args.format == "json" else view.as_text(found, namespace, notes))
    return int(bool(found))
