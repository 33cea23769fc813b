"""The scheduler's node-affinity and inter-pod-affinity scores."""

from collections import Counter
from collections.abc import Collection
from typing import NamedTuple

from webhook.scheduling.nodes import Host, Mask
from webhook.scheduling.pod import Pod
from webhook.scheduling.residents import Resident
from webhook.scheduling.scene import Scene

_WEIGHT = 2  # of each of the two plugins in the default profile


class Score(NamedTuple):
    host: Host
    node_affinity: int  # 0 to 100
    pod_affinity: int

    @property
    def total(self) -> int:
        return _WEIGHT * (self.node_affinity + self.pod_affinity)


def rank(scene: Scene, pod: Pod, mask: Mask, gone: Collection[Resident] = ()) -> list[Score]:
    """The best first, and equals by name. Each score is scaled among these nodes."""
    hosts = list(scene.nodes.each(mask))
    liked: Counter[Host] = Counter()
    for term, weight in pod.preferred:
        liked.update(dict.fromkeys(scene.nodes.each(scene.nodes.matching([term]) & mask), weight))
    most = max([1, *liked.values()])
    weights = _domain_weights(scene, pod, gone)
    keys = {key for key, _ in weights}
    drawn = [sum(weights[key, host.labels.get(key)] for key in keys) for host in hosts] if keys else [0] * len(hosts)
    low = min(drawn, default=0)
    span = max(drawn, default=0) - low
    scores = [
        Score(host, 100 * liked.get(host, 0) // most, int(100 * ((points - low) / span)) if span else 0)
        for host, points in zip(hosts, drawn, strict=True)
    ]
    return sorted(scores, key=lambda score: (-score.node_affinity - score.pod_affinity, score.host.name))


def _domain_weights(scene: Scene, pod: Pod, gone: Collection[Resident]) -> Counter[tuple[str, str | None]]:
    weights: Counter[tuple[str, str | None]] = Counter()

    def add(resident: Resident, key: str, weight: int) -> None:
        if weight and key in resident.host.labels and resident not in gone:
            weights[key, resident.host.labels[key]] += weight

    for term, weight in pod.terms.incoming().weighted:
        for resident in scene.selected(term):
            add(resident, term.key, weight)
    for term, holders in scene.index.pods.holders(pod.group.labels):
        for resident in holders if scene.selects(term, pod.group) else ():
            hard = scene.policy.hard_pod_affinity_weight * resident.terms.affinity.count(term)
            add(resident, term.key, hard + sum(weight for other, weight in resident.terms.weighted if other == term))
    return weights
