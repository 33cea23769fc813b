"""Write attach limits into a CSINode, where the scheduler reads them."""

from typing import Any

from webhook.model import labels
from webhook.model.paths import Obj, dig, mapping, sequence, text
from webhook.volumes.limits import CONFIG_MAP, DRIVER, ENVIRONMENT, TABLE, Limit, Limits
from webhook.volumes.place import labels_of

# With a driver's name, a label such as `ConfigMap-12`. The count in it shows when the label has gone stale.
SOURCE_PREFIX = "attach-limit.berth.internal/"


def counts(csinode: Obj | None) -> dict[str, int | None]:
    """By driver. Entries that the API server will refuse are left out."""
    return {entry["name"]: _count(entry) for entry in sequence(dig(csinode, "spec", "drivers")) if _sound(entry)}


def stored_limit(csinode: Obj | None, driver: str, count: int | None) -> Limit | None:
    if count is None:
        return None
    recorded = labels_of(csinode).get(SOURCE_PREFIX + driver)
    return Limit(count, next((s for s in (ENVIRONMENT, CONFIG_MAP, TABLE) if recorded == f"{s}-{count}"), DRIVER))


def capped(csinode: Obj, stored: Obj | None, node: Obj | None, limits: Limits) -> Obj:
    """The CSINode as it should be stored. `stored` is None on CREATE."""
    before, decided = counts(stored), {}
    for driver, own in counts(csinode).items():
        if driver not in before:
            decided[driver] = limits.resolve(driver, own, node)
        else:
            # A kubelet sends the driver's own count again, which the API server would refuse as a change.
            kept = stored_limit(stored, driver, before[driver])
            decided[driver] = Limit(own, DRIVER) if own is not None and (not kept or own < kept.disks) else kept
    return _with_sources(_with_counts(csinode, decided), decided)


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
