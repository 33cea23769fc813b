"""Writes attach limits into a CSINode, where the scheduler reads them."""

from collections.abc import Callable
from typing import Any

from webhook.model import labels
from webhook.model.paths import Obj, dig, mapping, sequence, text
from webhook.volumes.limits import CONFIG_MAP, DRIVER, ENVIRONMENT, TABLE, Limit, Limits
from webhook.volumes.place import labels_of

# The driver's name completes this label. Its value, such as `ConfigMap-12`, has the count so that a stale one shows.
SOURCE_PREFIX = "attach-limit.berth.internal/"


def counts(csinode: Obj | None) -> dict[str, int | None]:
    """Returns each driver's count, and leaves out entries that the API server will refuse."""
    return {entry["name"]: _count(entry) for entry in sequence(dig(csinode, "spec", "drivers")) if _sound(entry)}


def stored_limit(csinode: Obj | None, driver: str, count: int | None) -> Limit | None:
    if count is None:
        return None
    recorded = labels_of(csinode).get(SOURCE_PREFIX + driver)
    return Limit(count, next((s for s in (ENVIRONMENT, CONFIG_MAP, TABLE) if recorded == f"{s}-{count}"), DRIVER))


def reported(csinode: Obj, stored: Obj | None) -> dict[str, int | None]:
    """Returns the counts that drivers have just reported. A kubelet sends the other entries back as they are stored."""
    before = counts(stored)
    return {driver: own for driver, own in counts(csinode).items() if driver not in before or before[driver] != own}


def capped(
    csinode: Obj,
    stored: Obj | None,
    node: Obj | None,
    limits: Limits | None,
    is_mutable: Callable[[str], bool] = lambda _: False,
) -> Obj:
    """Returns the CSINode as it should be stored. `stored` is None on CREATE. With no `limits`, no new cap is added.

    `is_mutable` tells whether the API server is sure to let this driver's count change. It is asked only where the
    limits have changed since the count was stored.
    """
    before, fresh, decided = counts(stored), reported(csinode, stored), {}
    for driver, own in counts(csinode).items():
        kept = stored_limit(stored, driver, before.get(driver))
        wanted = stored_limit(None, driver, own) if limits is None else limits.resolve(driver, own, node)
        is_ours = kept is not None and kept.source != DRIVER
        if driver not in before:
            decided[driver] = wanted
        elif driver in fresh and (not is_ours or _is_below(own, kept)):
            # The driver has changed its count. The API server will judge that as it would without berth.
            decided[driver] = wanted
        elif _disks(wanted) == _disks(kept):
            decided[driver] = kept
        else:
            # The change would be berth's own, and must never be the reason why a kubelet is refused.
            decided[driver] = wanted if is_mutable(driver) else kept
    return _with_sources(_with_counts(csinode, decided), decided)


def _is_below(count: int | None, limit: Limit | None) -> bool:
    return count is not None and limit is not None and count < limit.disks


def _disks(limit: Limit | None) -> int | None:
    return limit.disks if limit else None


def _with_counts(csinode: Obj, decided: dict[str, Limit | None]) -> Obj:
    def limited(entry: Any) -> Any:
        limit = decided[entry["name"]] if _sound(entry) else None
        return {**entry, "allocatable": {**mapping(entry.get("allocatable")), "count": limit.disks}} if limit else entry

    if not decided:
        return csinode
    return {**csinode, "spec": {**csinode["spec"], "drivers": list(map(limited, csinode["spec"]["drivers"]))}}


def _with_sources(csinode: Obj, decided: dict[str, Limit | None]) -> Obj:
    held = labels_of(csinode)
    wanted = {key: value for key, value in held.items() if not key.startswith(SOURCE_PREFIX)}
    for driver, limit in decided.items():
        if limit and limit.source != DRIVER and labels.is_key(SOURCE_PREFIX + driver):
            wanted[SOURCE_PREFIX + driver] = f"{limit.source}-{limit.disks}"
    return (
        csinode if wanted == held else {**csinode, "metadata": {**mapping(csinode.get("metadata")), "labels": wanted}}
    )


def _count(entry: Obj) -> Any:
    return dig(entry, "allocatable", "count")


def _sound(entry: Any) -> bool:
    if not text(dig(entry, "name")) or not isinstance(entry.get("allocatable"), dict | None):
        return False
    count = _count(entry)
    return count is None or (type(count) is int and count >= 0)
