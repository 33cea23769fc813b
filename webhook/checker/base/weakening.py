"""Says how a change loosens the check itself. Each side has its own policy, so no finding would show that."""

from collections.abc import Iterator

from webhook.model.findings import milder
from webhook.model.paths import listed
from webhook.policy import Policy
from webhook.rules.catalog import RULES


def weakenings(old: Policy, new: Policy) -> Iterator[str]:
    """Yields clauses whose subject is the change. An edit that may work either way is among them."""
    yield from _of_clusters(old, new)
    yield from _of_modes(old, new)
    for key, before, after in (
        ("exemptions", old.exemptions, new.exemptions),
        ("ignores", old.manifests.ignores, new.manifests.ignores),
    ):
        known = {entry._replace(reason="") for entry in before}
        if reasons := [f'"{entry.reason}"' for entry in after if entry._replace(reason="") not in known]:
            yield f"adds to or edits {key} ({listed(reasons)})"
    if kinds := [kind.kind for type_, kind in old.manifests.kinds.items() if new.manifests.kinds.get(type_) != kind]:
        yield f"drops or edits customResources ({listed(kinds)})"
    if charts := [chart.path for chart in old.manifests.render.charts if chart not in new.manifests.render.charts]:
        yield f"drops or edits render.charts ({listed(charts)})"
    if names := sorted(old.manifests.render.variables.keys() - new.manifests.render.variables.keys()):
        yield f"drops render.variables ({listed(names)})"
    if new.scheduling.max_snapshot_age_days > old.scheduling.max_snapshot_age_days:
        yield "raises scheduling.maxSnapshotAgeDays"
    if keys := [key for key, value in _assumptions(old).items() if _assumptions(new)[key] != value]:
        yield f"edits {listed(keys, len(keys))}"


def _of_clusters(old: Policy, new: Policy) -> Iterator[str]:
    named = {entry.name: entry for entry in new.clusters}
    for before in old.clusters:
        renamed = (entry for entry in new.clusters if entry.snapshot == before.snapshot)
        if not (after := named.get(before.name) or next(renamed, None)):
            yield f"drops the cluster {before.name}"
            continue
        if after.snapshot != before.snapshot:
            yield f"gives the cluster {before.name} another snapshot, {after.snapshot}"
        if patterns := [pattern for pattern in before.paths if pattern not in after.paths]:
            yield f"takes {listed(patterns)} from the paths of the cluster {before.name}"


def _of_modes(old: Policy, new: Policy) -> Iterator[str]:
    if milder(old.mode, new.mode) != old.mode:
        yield f"lowers mode to {new.mode}"
    lowered: dict[str, list[str]] = {}
    for name, rule in RULES.items():
        before, after = milder(rule.mode_in(old), new.mode), rule.mode_in(new)
        if milder(before, after) != before:
            lowered.setdefault(after, []).append(name)
    yield from (f"lowers {listed(names, 6)} to {mode}" for mode, names in lowered.items())


def _assumptions(policy: Policy) -> dict[str, object]:
    """Returns what the policy tells the checker about the clusters, by its key."""
    return {
        "nodeTopologyKeys": set(policy.node_topology_keys),
        "kubernetesVersion": policy.scheduling.kubernetes_version,
        "scheduling.nodePools": policy.scheduling.node_pools,
        "scheduling.extendedResourceToleration": policy.scheduling.extended_resource_toleration,
    }
