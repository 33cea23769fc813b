"""Finds the volumes of a static pool that a new claim could still get."""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence

from webhook.model.storage import ClaimSpec, VolumeSpec
from webhook.volumes.inventory import Claim, Volume

_MOST_COMPARISONS = 20_000  # This many comparisons of a claim with a volume bound the time that one review takes.


class TooVaried(Exception):
    """The waiting claims and the free volumes differ in too many ways to be matched in time."""


def free_volumes(new: Claim, volumes: Sequence[Volume], claims: Collection[Claim]) -> list[Volume]:
    """Returns the volumes of its class that fit the new claim, less those that earlier claims are about to take."""
    if new.waits_for is None:
        return []
    # A volume and its claim are bound in two writes, and either may be seen first.
    taken = {claim.volume_name for claim in claims}
    unbound = {c.key: c.waits_for for c in claims if c.waits_for and c.class_name == new.class_name}
    served = {volume.claim for volume in volumes} | {new.key} if unbound else set()
    waiting = Counter(request for key, request in unbound.items() if key not in served)
    stock = _Stock([v for v in volumes if v.offer and v.name not in taken], [new.waits_for, *waiting])
    for request in sorted(waiting, key=lambda request: not request.selector):
        stock.take(request, waiting[request])
    return stock.fitting(new.waits_for)


class _Stock:
    """Holds free volumes in the binder's order. Volumes that no waiting claim can tell apart share a group."""

    def __init__(self, volumes: list[Volume], requests: list[ClaimSpec]) -> None:
        self._comparisons = 0
        keys = list({requirement.key for request in requests for requirement in request.selector or ()})
        self._spend(len(volumes) * len(keys) // 10)  # a look-up is cheap beside a comparison
        groups = defaultdict(list)
        for volume in volumes:
            groups[volume.offer, tuple(map(volume.labels.get, keys))].append(volume)
        self._groups: list[tuple[VolumeSpec, list[Volume]]] = [
            (offer, group) for (offer, _), group in groups.items() if offer
        ]
        self._groups.sort(key=lambda entry: (len(entry[0].access_modes), entry[0].size))

    def take(self, request: ClaimSpec, count: int) -> None:
        for offer, group in self._groups:
            if self._fits(request, offer, group):
                taken = min(count, len(group))
                del group[:taken]
                count -= taken
                if not count:
                    return

    def fitting(self, request: ClaimSpec) -> list[Volume]:
        return [volume for offer, group in self._groups if self._fits(request, offer, group) for volume in group]

    def _fits(self, request: ClaimSpec, offer: VolumeSpec, group: list[Volume]) -> bool:
        self._spend(1)
        return bool(group) and request.met_by(offer, {"metadata": {"labels": group[0].labels}})

    def _spend(self, comparisons: int) -> None:
        self._comparisons += comparisons
        if self._comparisons > _MOST_COMPARISONS:
            raise TooVaried
