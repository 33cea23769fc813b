"""Tells the objects that a change edits from those that it leaves alone."""

import json
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence

from webhook.checker.locating import ObjectNames, names_of
from webhook.checker.results import Result
from webhook.model.paths import listed
from webhook.model.resources import RESOURCES
from webhook.policy import Policy
from webhook.render.binding import UNBOUND
from webhook.render.entries import InputEntry, Manifest, bears_on_placement
from webhook.rules.catalog import FORECAST_RULES


def differing(old: Iterable[Manifest], new: Iterable[Manifest], part: Callable[[Manifest], object]) -> list[Manifest]:
    """Returns the objects of either side that the other lacks, going by a part of each."""
    before, after = (
        [(json.dumps(found, default=str), manifest) for manifest in side if (found := part(manifest))]
        for side in (old, new)
    )
    counts = Counter(key for key, _ in before)
    counts.subtract(key for key, _ in after)
    return [manifest for key, manifest in (*before, *after) if counts[key]]


class Edits:
    """Knows only of objects that bear on placement. `namespace` is for those that name none."""

    def __init__(self, old: Sequence[InputEntry], new: Sequence[InputEntry], policy: Policy, namespace: str) -> None:
        self._namespace = namespace
        before, after = ([entry for entry in side if isinstance(entry, Manifest)] for side in (old, new))
        shared = set(before).intersection(after)
        self._old, self._new = (
            [manifest for manifest in side if manifest not in shared and bears_on_placement(manifest, policy)]
            for side in (before, after)
        )
        self.manifests = set(differing(self._old, self._new, lambda manifest: (manifest.cluster, manifest.obj)))

    def has_any_for(self, cluster: str) -> bool:
        return any(manifest.cluster == cluster for manifest in self.manifests)

    def with_cause(self, result: Result) -> Result:
        """A workload that the change leaves alone can be short of room only because of something else in it."""
        finding = result.finding
        if finding.rule not in FORECAST_RULES:
            return result
        edited = [m for m in (*self._new, *self._old) if m in self.manifests and m.cluster == finding.cluster]
        names = dict.fromkeys(map(self._names, edited))
        if not names or (finding.kind, finding.namespace, finding.name) in names:
            return result
        titles = [f"{kind} {space}/{name}" if space else f"{kind} {name}" for kind, space, name in names]
        message = f"{finding.message.removesuffix('.')}; the change leaves it alone, and edits {listed(titles)}"
        named = finding._replace(message=message).with_via(finding.via).with_cluster(finding.cluster)
        return result._replace(finding=named)

    def unbound(self) -> Iterator[tuple[str, list[str]]]:
        """Yields each cluster with what it has lost, and that is still there under a path which no cluster claims."""
        were_unbound = Counter(self._names(m) for m in self._old if m.cluster == UNBOUND)
        arrived = Counter(self._names(m) for m in self._new if m.cluster == UNBOUND) - were_unbound
        kept = {(m.cluster, self._names(m)) for m in self._new}
        lost: dict[str, dict[str, None]] = {}
        for manifest in self._old:
            names = self._names(manifest)
            if manifest.cluster != UNBOUND and names in arrived and (manifest.cluster, names) not in kept:
                lost.setdefault(manifest.cluster, {})[manifest.title] = None
        yield from ((cluster, list(titles)) for cluster, titles in lost.items())

    def _names(self, manifest: Manifest) -> ObjectNames:
        row = RESOURCES.get(manifest.obj["kind"])
        return names_of(manifest.obj, self._namespace if row is None or row.namespaced else "")
